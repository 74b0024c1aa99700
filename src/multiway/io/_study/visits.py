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
_TIED_TO_FOLLOW_UP, _BY_CHANCE = 0.4, 0.01
# If the landmark is this many times the last visit's time, any clear correlation is suspect.
_FAR_BEYOND = 3


def clock_of(source: Source, table: Table, modes: list[str]) -> str | None:
    """Return the column that tells when each row was measured, if survival makes that matter."""
    if source.event is None and source.landmark is None:
        return None
    ids = read_ids(table, source.id) if source.id and not source.is_folder else [""] * len(table)
    clocks = [
        name
        for name in table.columns
        if TIME_NAME.search(name_key(name)) and table.is_numeric(name)
        if name not in find_columns(table, source.values)
        if name in modes or len(set(zip(ids, cells(table, name), strict=True))) > len(set(ids))
    ]
    clocks = [name for name in clocks if name in modes] or clocks
    if len(clocks) > 1:
        raise InputError(
            f"{source.x} has several columns that could tell the time of a visit: "
            f"{first_few(clocks)}. Put the one that is in the unit of the survival times in "
            "--modes, and rename any other there."
        )
    # A mode of numbers may be one of visits under any name, unless it is a spectrum's.
    of_visits = [
        name
        for name in modes
        if names_visits(name) or (table.is_numeric(name) and not is_spectral(Axis(name)))
    ]
    if clocks or not of_visits:
        return clocks[0] if clocks else None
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
    source: Source,
    table: Table,
    samples: Indices,
    axes: Sequence[Axis],
    places: Sequence[Indices],
    latest: float | None,
) -> None:
    """Refuse visits that end when the follow-up does. Their times were then in another unit.

    `latest` is the time of the last visit, if the table tells it.
    """
    if source.event is None or source.fitted:
        return
    times = numbers_with_gaps(source, table, source.target_columns(table)[0])
    landmark = source.landmark or 0
    is_doubtful = latest is None or 0 < _FAR_BEYOND * latest < landmark
    if latest and is_doubtful:
        warn(
            f"The last visit is at {latest:g}, long before the landmark, {landmark:g}. Check "
            "that visits and survival times are in one unit."
        )
    is_followed = times > landmark
    for axis, along in zip(axes, places, strict=True):
        counts = np.bincount(np.unique([samples, along], axis=1)[0], minlength=len(times))
        counts = counts[is_followed]
        if is_spectral(axis) or len(set(counts)) < 2 or len(set(times[is_followed])) < 2:
            continue
        test = spearmanr(counts, times[is_followed])
        least = 0 if is_doubtful and names_visits(axis.name or "") else _TIED_TO_FOLLOW_UP
        if test.statistic > least and test.pvalue < _BY_CHANCE:
            raise InputError(
                f"In {source.x}, those who were followed for longer have more visits (rank "
                f"correlation {test.statistic:.2f}), so the visits cannot all precede the "
                f"landmark. {_WHY} Give the time of each visit in the unit of the survival times, "
                "in a column such as day."
            )
