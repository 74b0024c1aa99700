"""The outcomes that take more than a column of labels or numbers: survival, grades and rates."""

from __future__ import annotations

import math
import re
from shlex import quote

import numpy as np

from multiway._base.names import first_few, name_key, split_names
from multiway._base.types import Floats, Values
from multiway._fitting.task import GRADES, Grades, survival_target
from multiway.io._formats.cells import NO_VALUE, cell_key
from multiway.io._study.source import Source
from multiway.io._tables.missing import real_numbers
from multiway.io._tables.table import Table, cells

_HAPPENED = {"1", "true", "yes", "y", "dead", "died", "death", "deceased", "event"}
_CENSORED = {"0", "false", "no", "n", "alive", "living", "censored"}
_UNKNOWN = re.compile(
    r"unk(nown)?|missing|not (known|reported|available)"
    r"|n\.?[ad]\.?|\?|\.|-\d+|9+|99+[78]|777+|888+"
)
# Under these names a 1 may as well mean that the event did not happen.
_REVERSED = re.compile(r"cens|cnsr|alive|surviv|living")
_FOLLOW_UP = re.compile(
    r"(time|days|weeks|months|years)([ _.]?to[ _.]?.+)?|tte|t2\w+"
    r"|(fu|follow.?up|surv(ival)?|os|pf[si]|df[si]|dss|[re]fs|event|s)"
    r"[ _.]?(time|days|months|years)"
    r"|follow.?up|survival|os|pfs|dfs|rfs"
)
_STATUS = re.compile(
    r"(.*[ _.])?(event|(f|fu)?stat(us)?|cens(or(ed)?)?|cnsr|dead|died|death|relapse"
    r"|os|pf[si]|df[si]|dss|[re]fs)"
)

_MOST_STATUSES = 4


def check_flags(source: Source) -> None:
    """Refuse options of one kind of outcome together with those of another."""
    if source.event is None and (source.landmark is not None or source.task == "survival"):
        raise ValueError(
            "--landmark and survival need --event, the column that tells of the event."
        )
    if source.landmark is not None and not (
        math.isfinite(source.landmark) and source.landmark >= 0
    ):
        raise ValueError(f"--landmark is a time of 0 or more; got {source.landmark:g}.")
    for flag, value, task in (
        ("--event", source.event, "survival"),
        ("--exposure", source.exposure, "regression"),
    ):
        if value is not None and (source.classes or source.task not in (None, task)):
            raise ValueError(f"{flag} is for {task}; see --classes, --task and --loss.")
    if source.event is not None and source.exposure is not None:
        raise ValueError("--event is for survival times and --exposure is for counts; give one.")


def read_survival(source: Source, table: Table, targets: list[str]) -> Values:
    """Return events and times. The times count from any landmark, and are 0 for those it ends."""
    assert source.event is not None
    if len(targets) > 1 or targets == [table.find(source.event_column or "")]:
        raise ValueError("With --event, --target names one other column: the time of follow-up.")
    times = _checked(source, table, targets[0], is_zero_allowed=True)
    return survival_target(np.maximum(times - (source.landmark or 0), 0), _events(source, table))


def is_followed(source: Source, y: Values) -> Values:
    return np.ones(len(y), bool) if source.landmark is None else np.asarray(y["time"] > 0)


def _events(source: Source, table: Table) -> Values:
    name, wanted = (
        table.find(source.event_column or ""),
        split_names((source.event or "").partition("=")[2]),
    )
    column = np.array(list(map(cell_key, table.text(name))))
    present, where = sorted(set(column)), f"The column {name} of {table.content[name].source}"
    if wanted:
        absent = [value for value in wanted if cell_key(value) not in present]
        if absent and source.fitted is None:
            raise ValueError(
                f"--event: no sample has the event {first_few(absent)}. {where} has "
                f"{first_few(present)}."
            )
        real = set(
            map(
                cell_key,
                [*wanted, *(x.rpartition("=")[2] for x in split_names(source.not_missing))],
            )
        )
        unknown = [value for value in present if _UNKNOWN.fullmatch(value) and value not in real]
        if unknown:
            raise ValueError(
                f"{where} has {first_few(unknown)}. If that means missing, add --missing "
                f"{name}={quote(unknown[0])}; to count it as censored, --not-missing."
            )
        return np.isin(column, list(map(cell_key, wanted)))
    is_doubtful = _REVERSED.search(name_key(name)) or name_key(name).endswith("free")
    if is_doubtful or not set(present) <= _HAPPENED | _CENSORED:
        raise ValueError(
            f"{where} has {first_few(present)}. Say which is the event, as in --event "
            f"{name}={present[-1]}; all others then count as censored."
        )
    return np.isin(column, list(_HAPPENED))


def refuse_censored(source: Source, table: Table, targets: list[str]) -> None:
    """Refuse to fit a time of follow-up as a number, if a column seems to say who is censored."""
    if source.task or source.exposure or not _FOLLOW_UP.fullmatch(name_key(targets[0])):
        return
    for name in table.columns:
        values = set(map(cell_key, cells(table, name))) - NO_VALUE
        if name not in targets and _STATUS.fullmatch(name_key(name)) and 2 <= len(values) <= 4:
            raise ValueError(
                f"{targets[0]} looks like a time of follow-up, and {name} like its outcome. As a "
                f"number, a censored time would pass for an early event. Add --event {name}, or "
                f"--event {name}=VALUE; if no time is censored, --task regression."
            )


def read_offset(source: Source, table: Table) -> Floats | None:
    """Return the logarithm of the exposure."""
    if source.exposure is None:
        return None
    return np.log(_checked(source, table, table.find(source.exposure), is_zero_allowed=False))


def _checked(source: Source, table: Table, name: str, *, is_zero_allowed: bool) -> Floats:
    numbers = real_numbers(source, table, name)
    faults = np.flatnonzero(numbers < 0 if is_zero_allowed else numbers <= 0)
    if len(faults):
        _, path, rows = table.content[name]
        what = "a time cannot be negative" if is_zero_allowed else "an exposure must be positive"
        raise ValueError(
            f"{path}, row {rows[faults[0]]}: {name} is {numbers[faults[0]]:g}, but {what}. Correct "
            "it, or write n/a to leave that sample out."
        )
    return numbers


def grades_of(source: Source, y: Values, target: str) -> Grades:
    """Return the task with the order of --classes. Numbers need none."""
    known = {str(grade): grade for grade in np.unique(y).tolist()}
    order = split_names(source.classes, whole=known)
    if order:
        return Grades(tuple(known[name] for name in order))
    if y.dtype.kind == "U":
        raise ValueError(
            f"The grades in {target} are words: {first_few(known)}. List them from the lowest to "
            "the highest, as in --classes low,mid,high."
        )
    return GRADES


def restates_event(column: Values, event: Values) -> bool:
    """Tell whether a column is the event in other words, as a status of alive, operated or dead."""
    kinds = set(zip(column.tolist(), event.tolist(), strict=True))
    return len(kinds) == len(set(column.tolist())) <= _MOST_STATUSES
