"""From the columns of a table to y, groups and covariates, with warnings of likely slips."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from functools import partial

import numpy as np

from multiway._base.names import Names, first_few, name_key, split_names
from multiway._base.types import Indices, Values
from multiway._base.warnings import warn
from multiway._data.covariates import Columns
from multiway._data.ids import names_people
from multiway._fitting.task import TASKS, infer_task
from multiway.io._formats.cells import MISSING, NO_VALUE, is_number
from multiway.io._study.members import SUBJECT_NAMES
from multiway.io._study.outcomes import read_survival, refuse_censored
from multiway.io._study.source import Source, find_columns
from multiway.io._tables.missing import is_gap, is_missing, real_numbers, with_gaps
from multiway.io._tables.table import Table, candidates, cells

EVENTS = "events"
"""What the target is called if it is the recordings' own column "event"."""

_SESSION_NAMES = ("session", "session_id")
# As a quantity, a site's number would leave most of the sites' differences unadjusted.
_CATEGORY_NAMES = ("site", "centre", "center", "scanner", "batch", "plate", *SUBJECT_NAMES)
# Their numbers may be meant as a trend.
_ORDERED_NAMES = ("cohort", "session")
_QUANTITY = re.compile(r"dos(e|age)|conc|\bage\b|score|rating|count|amount", re.IGNORECASE)
_MEASURED = re.compile(r"[-+<>]?(?!0\d)\d[\d.,]*(\s?[%°]\D*|\s\D+)?")
_DOUBTFUL = NO_VALUE - {"", "none"} | {"missing", "n.d."}
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")
_SCIENTIFIC = re.compile(r"-?\d\.\d+e\+\d+")
# Genotypes such as Aa, and single letters but for the initials of female, yes, left and so on.
_CASE_MATTERS = re.compile(r"(([a-z])/?\2)+|(?![flmnrty])[^\W\d]")


def complete_rows(
    source: Source, table: Table, columns: list[str], known: Collection[str] = ()
) -> Indices:
    """Return the rows in which none of these columns is missing. `known` labels are not."""
    complete, known = np.ones(len(table), bool), [*known, *split_names(source.classes)]
    for name in columns:
        missing, column = is_missing(source, table, name, known), cells(table, name)
        complete &= ~missing
        marks = " or ".join(sorted(set(column[missing])))
        where = f"the column {name} of {source.labels or source.x}"
        if not complete.any():
            raise ValueError(f"No sample is left, since {where} is {marks}, which means missing.")
        if missing.any():
            warn(f"Left out {missing.sum()} samples for which {where} is {marks}: missing.")
        labels = set(column[~missing]) - {*known, *split_names(source.not_missing)}
        labels -= {"-", "--", "\N{EN DASH}"} if "+" in labels else set()  # the results of a test
        for mark in sorted(label for label in labels if label.casefold() in _DOUBTFUL):
            warn(
                f"{mark} is taken as a label in {where}. If it means missing, add --missing "
                f"'{mark}'; if not, --not-missing '{mark}'."
            )
    return np.flatnonzero(complete)


def read_targets(
    source: Source, table: Table, targets: list[str], *, named: bool
) -> tuple[str, Values]:
    """Return the task and y. Numbers that are `named`, as events are, are classes by default."""
    if source.task not in (None, *TASKS):
        raise ValueError(f"--task is one of {', '.join(TASKS)}; got {source.task!r}.")
    if source.event is not None:
        return "survival", read_survival(source, table, targets)
    if not named:
        refuse_censored(source, table, targets)
    if split_names(source.classes) and source.task == "regression":
        raise ValueError("--classes keeps some classes, so it cannot go with --task regression.")
    if len(targets) > 1:
        return "regression", _several_targets(source, table, targets)
    target, task = targets[0], source.task or "classification"
    if task == "regression" or source.exposure is not None:
        return "regression", real_numbers(source, table, target)
    if task == "ordinal" and table.is_numeric(target) and not split_names(source.classes):
        grades = real_numbers(source, table, target)
        return task, grades if (grades % 1).any() else grades.astype(np.int64)
    # As classes, 12% or 5 mg would have one sample each. As numbers, they get a message.
    amounts = set(filter(_MEASURED.fullmatch, cells(table, target)))
    is_measured = not source.task and len(amounts) > max(5, len(table) / 2)
    if not (split_names(source.classes) or named) and (is_measured or table.is_numeric(target)):
        numbers = real_numbers(source, table, target)
        task, levels = infer_task(numbers, source.task).name, np.unique(numbers)
        if task == "regression":
            return task, numbers
        is_uneven = np.ptp(levels) >= len(levels)
        if not source.task and len(levels) > 2 and (is_uneven or _QUANTITY.search(target)):
            warn(
                f"The numbers in {target}, {first_few(f'{level:g}' for level in levels)}, are "
                "taken as classes. If they are quantities, such as doses, add --task regression; "
                "if not, --task classification."
            )
    return task, _as_classes(read_names(table, target, split_names(source.classes)))


def _several_targets(source: Source, table: Table, targets: list[str]) -> Values:
    if source.task in ("classification", "ordinal") or split_names(source.classes):
        raise ValueError(f"Classes come from one column, but --target names {first_few(targets)}.")
    y = np.column_stack([real_numbers(source, table, name) for name in targets])
    codes = [
        name for name, column in zip(targets, y.T, strict=True) if set(column) <= {-1, 0, 1, 2, 3}
    ]
    if codes and not (source.task or source.exposure):
        warn(
            f"Several targets are all taken as quantities, {first_few(codes)} too. If that holds "
            "classes, name it alone as --target; if not, add --task regression."
        )
    return y


def read_groups(source: Source, table: Table, targets: list[str]) -> Values | None:
    """Return the groups, if the user named any."""
    names = find_columns(table, source.group_columns)
    if not names:
        return None
    both = [name for name in names if name in targets]
    if both:
        raise ValueError(f"--groups and --target both name {first_few(both)}; they must differ.")
    return _as_classes(read_ids(table, names))


def unused_columns(source: Source, table: Table, used: list[str]) -> Columns:
    """Return the other columns whose values repeat, since they may tell which samples are alike."""
    others: Columns = {}
    for name in table.columns:
        column = cells(table, name)
        if name not in used and (1 < len(set(column)) < len(table) or names_people(name)):
            column[is_missing(source, table, name)] = MISSING
            others[name] = _as_classes(_spelled_alike(column.tolist()))
    return others


def read_within(source: Source, table: Table, targets: list[str]) -> Values | None:
    """Return each sample's subject, if each subject is to have models of its own."""
    names = find_columns(table, source.within)
    if not names:
        return None
    flag = f"--within {first_few(names)}"
    if set(names) & set(targets):
        raise ValueError(f"{flag} names the target; they must differ.")
    if set(names) & set(source.covariate_columns(table)):
        raise ValueError(
            f"{flag} is constant in each of its models, so it cannot be a covariate too."
        )
    subjects = read_ids(table, names)
    n_subjects = len(np.unique(subjects))
    if n_subjects < 2:
        raise ValueError(f"{flag} has only one value; leave the flag out.")
    if 2 * n_subjects > len(table):
        raise ValueError(
            f"{flag} has {n_subjects} values for {len(table)} samples, too many to fit a model to "
            "each. Leave it out, or see --groups."
        )
    return subjects


def read_ids(table: Table, columns: Names) -> Values:
    """Return a name for each combination of the columns' values."""
    parts = (read_names(table, name) for name in find_columns(table, columns))
    return np.array(["/".join(row) for row in zip(*parts, strict=True)])


def read_centres(table: Table, columns: Names) -> Values:
    """Return the sets of samples to recentre. Two people's first sessions are not one."""
    names = find_columns(table, columns)
    for finer, coarser in (("run",), _SESSION_NAMES), (("run", *_SESSION_NAMES), SUBJECT_NAMES):
        if name_key(names[0]) in finer:
            names[:0] = [name for name in table.columns if name_key(name) in coarser][:1]
    return read_ids(table, names)


def check_one_task(source: Source, table: Table, used: list[str]) -> None:
    """Warn of a study whose files are of several tasks, unless the user has shown to know it."""
    if "task" not in table.columns or "task" in (*used, *candidates(table)):
        return
    tasks = sorted(set(cells(table, "task")))
    if len(tasks) > 1 and "task" not in str(source.select):
        warn(
            f"The samples of the tasks {first_few(tasks)} are pooled. Choose one with --select "
            f"task={tasks[0]}, or name all that are meant."
        )


def read_covariates(source: Source, table: Table, targets: list[str], *, impute: bool) -> Columns:
    columns: Columns = {}
    for name in source.covariate_columns(table):
        if name in (*targets, *find_columns(table, source.event_column)):
            raise ValueError(f"{name} is the target, so it cannot be a covariate too.")
        gaps = is_gap(source, table, name) & impute
        if gaps.all():
            raise ValueError(f"The covariate {name} is missing in every sample. Leave it out.")
        columns[name] = with_gaps(table, name, gaps, partial(_covariate, source, name))
    return columns


def _covariate(source: Source, name: str, table: Table) -> Values:
    is_forced = name in find_columns(table, source.categorical)
    numeric = not is_forced and table.is_numeric(name) and not _are_codes(table, name)
    column = real_numbers(source, table, name) if numeric else read_names(table, name)
    values = np.unique(column).tolist()
    if numeric and name.lower() in (*_CATEGORY_NAMES, *_ORDERED_NAMES) and len(values) > 2:
        warn(
            f"The covariate {name} is taken as a quantity. If its numbers are only names, "
            f"add --categorical {name}."
        )
    elif not numeric and 2 * len(values) > len(column):
        raise ValueError(
            f"The covariate {name} has {len(values)} categories for {len(column)} samples, too "
            "many to estimate an effect for each. Leave it out, or see --groups."
        )
    elif not numeric and not is_forced and 0 < sum(map(is_number, values)) < len(values):
        warn(
            f"The covariate {name} mixes numbers with text, so all are taken as categories: "
            f"{first_few(values)}. If some stand for missing values, add --missing."
        )
    return column


def _are_codes(table: Table, column: str) -> bool:
    """Tell whether a column's numbers only name sites or the like. Two give one term either way."""
    if name_key(column).removesuffix("_id") not in _CATEGORY_NAMES:
        return False
    values = np.unique(table.numbers(column))
    return 2 < len(values) <= len(table) / 2 and bool(np.all(values % 1 == 0))


def read_names(table: Table, column: str, known: Collection[str] = ()) -> Values:
    """Return a column of classes, groups or categories, spelled as those `known` if they match."""
    text = table.text(column).tolist()
    names, seen = _spelled_alike(text, known), dict[str, tuple[str, str]]()
    for typed, name in dict(zip(text, names.tolist(), strict=True)).items():
        other, other_name = seen.setdefault(_label_key(typed), (typed, name))
        if other != typed and not (other in known and typed in known):
            fate = f"taken as {name!r}" if other_name == name else "kept apart, as case may matter"
            warn(
                f"The column {column} has both {other!r} and {typed!r}, which are {fate}. "
                "If that is wrong, rename one."
            )
            break
    return names


def _spelled_alike(labels: list[str], known: Collection[str] = ()) -> Values:
    """Give the labels that differ only in case or spaces their commonest, or known, spelling."""
    counts, variants, spelling = Counter(labels), dict[str, list[str]](), dict[str, str]()
    for label in {*counts, *known}:
        variants.setdefault(_label_key(label), []).append(label)
    for key, alike in variants.items():
        if len(alike) == 1:
            continue
        alike.sort(key=lambda label: (label not in known, -counts[label], label))
        typed = [label for label in alike if label in counts]
        has_several = len(typed) > 1 or sum(label in known for label in alike) > 1
        keeps_case = has_several and (len(variants) == 1 or _CASE_MATTERS.fullmatch(key))
        for label in set(typed) - {*known}:
            same = (x for x in alike if not keeps_case or _capitals(x) == _capitals(label))
            spelling[label] = next(same)
    return np.array([spelling.get(label, label) for label in labels])


def _capitals(label: str) -> list[bool]:
    return [letter.isupper() for letter in label if letter.isalpha()]


def _label_key(label: str) -> str:
    return name_key(label).replace(" ", "").removesuffix(".0").rstrip(".")


def _as_classes(text: Values) -> Values:
    """Return the labels as written, but integers as integers, so that 2 sorts before 10."""
    labels = [str(label) for label in text]
    # `numpy.savetxt` and MATLAB's `save -ascii` write 2 as 2.0000000e+00.
    if all(map(_SCIENTIFIC.fullmatch, labels)) and all(float(n).is_integer() for n in labels):
        labels = [f"{float(label):.0f}" for label in labels]
    return np.array(list(map(int, labels)) if all(map(_INTEGER.fullmatch, labels)) else labels)


def rows_of_classes(y: Values, source: Source, target: str) -> Indices:
    known = list(map(str, np.unique(y)))
    wanted = split_names(source.classes, whole=known)
    absent = [name for name in wanted if name not in known]
    if absent:
        raise ValueError(
            f"--classes: {target} of {source.labels or source.x} has no class {first_few(absent)}. "
            f"Choose among {first_few(known, 40)}."
        )
    return np.flatnonzero(np.isin(y.astype(str), wanted))
