"""Keeping a long table's visits before the time from which survival counts.

Whoever has a later visit has lived until then, so a model would find survival in the mere presence
of values.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.stats import spearmanr

from multiway._base.names import first_few, name_key
from multiway._base.types import Floats, Indices, Values
from multiway._base.warnings import warn
from multiway._data.axes import Axis, is_spectral
from multiway.io._formats.files import InputError
from multiway.io._study.columns import read_ids
from multiway.io._study.long_flags import TIME_NAME, Bins, names_visits
from multiway.io._study.source import Source, find_columns
from multiway.io._tables.missing import numbers_with_gaps
from multiway.io._tables.table import Table, cells

_WHY = "Whoever has a later visit lived until then, which a model would take for a prognosis."
# Visits that go on for as long as the follow-up correlate with it by far more than this.
_TIED_TO_FOLLOW_UP, _BY_CHANCE = 0.4, 1e-3


def _is_of_visits(name: str, *, is_numeric: bool) -> bool:
    """A mode of numbers may be one of visits under any name, unless it is a spectrum's."""
    return names_visits(name) or (is_numeric and not is_spectral(Axis(name)))


def clock_of(source: Source, table: Table, modes: list[str]) -> str | None:
    """Return the column that tells when each row was measured, if survival makes that matter."""
    of_visits = [name for name in modes if _is_of_visits(name, is_numeric=table.is_numeric(name))]
    if not of_visits or (source.event is None and source.landmark is None):
        return None
    values = find_columns(table, source.values)
    beside = [name for name in table.columns if name not in (*modes, *values)]
    ids = np.zeros(len(table)) if source.is_folder else read_ids(table, source.id)
    varying = (
        n for n in beside if len(set(zip(ids, cells(table, n), strict=True))) > len(set(ids))
    )
    for name in (*of_visits, *varying):
        if TIME_NAME.search(name_key(name)) and table.is_numeric(name):
            return name
    if source.landmark is None:
        raise InputError(
            f"{source.x} does not tell when each {of_visits[0]} was. {_WHY} Add a column such as "
            "day, in the unit of the survival times, and give --landmark. If all the visits were "
            "before the time from which survival counts, --landmark alone says so."
        )
    if source.fitted is None:
        warn(
            f"Every {of_visits[0]} is taken to precede the landmark, as {source.x} has no column "
            "such as day or month that tells when it was."
        )
    return None


def are_early(source: Source, times: Floats, clock: str, bins: Bins) -> Values:
    """Tell which rows are no later than the landmark. Without one, all must be at 0 or before."""
    if source.landmark is None and np.any(times > 0):
        raise InputError(
            f"{source.x} has visits after time zero, up to {clock} {times.max():g}. {_WHY} Give "
            "--landmark TIME: survival then counts from that time, for those who are still "
            "followed, and only visits up to it are used."
        )
    landmark = source.landmark or 0
    late = [f"{centre:g}" for centre in bins.get(clock, ()) if centre > landmark]
    if late:
        raise InputError(f"--bins: {first_few(late)} is after the landmark, {landmark:g}.")
    return np.asarray(times <= landmark)


def check_follow_up(
    source: Source, table: Table, samples: Indices, axes: Sequence[Axis], places: Sequence[Indices]
) -> None:
    """Refuse visits that end when the follow-up does. Their times were then in another unit."""
    if source.event is None or source.landmark is None or source.fitted:
        return
    times = numbers_with_gaps(source, table, source.target_columns(table)[0])
    is_followed = times > source.landmark
    for axis, along in zip(axes, places, strict=True):
        counts = np.bincount(np.unique([samples, along], axis=1)[0], minlength=len(times))
        counts = counts[is_followed]
        is_of_visits = _is_of_visits(axis.name or "", is_numeric=axis.is_numeric)
        if not is_of_visits or len(set(counts)) < 2 or len(set(times[is_followed])) < 2:
            continue
        test = spearmanr(counts, times[is_followed])
        if test.statistic > _TIED_TO_FOLLOW_UP and test.pvalue < _BY_CHANCE:
            raise InputError(
                f"In {source.x}, those who were followed for longer have more visits (rank "
                f"correlation {test.statistic:.2f}), so the visits cannot all precede the "
                f"landmark. {_WHY} Give the time of each visit in the unit of the survival times, "
                "in a column such as day."
            )
