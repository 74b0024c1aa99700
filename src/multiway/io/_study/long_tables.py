"""Samples from a long table, or from a folder of them: a row for each subject and visit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base import memory
from multiway._base.names import first_few, listed, name_key, split_names
from multiway._base.types import Floats, Indices, Values
from multiway._base.warnings import warn
from multiway._data.axes import Axis, find_labels
from multiway._data.ids import id_key
from multiway.io._arrays.folders import sample_entries
from multiway.io._arrays.samples import LoadedSamples, masked
from multiway.io._formats.cells import MISSING, cell_key
from multiway.io._formats.files import InputError, natural_key
from multiway.io._study import visits
from multiway.io._study.columns import read_ids, read_names
from multiway.io._study.long_flags import MARKER_NAME, check_flags, parse_bins
from multiway.io._study.source import Source, find_columns
from multiway.io._tables.missing import is_gap, numbers_with_gaps, with_gaps
from multiway.io._tables.reading import read_labels
from multiway.io._tables.table import Column, Table, cells, joined, take

MARKER = "marker"
"""The name of the mode along which several columns of values lie."""
_SAMPLE, _CLOCK = "\0sample", "\0clock"
# A mode whose labels the samples have so seldom is one of irregular times.
_LEAST_SHARED = 0.25


def read_long(source: Source) -> tuple[LoadedSamples, Table | None]:
    """Return the samples, and a table of what is constant within each."""
    import pandas

    check_flags(source)
    if source.is_folder or not source.id:
        table, paths, how = _files(source)
        parts = [_read(source, path) for path in paths]
        root = source.x if source.is_folder else source.x.parent
        members = [np.full(len(part), k) for k, part in enumerate(parts)]
        known: Any = {"names": tuple(path.relative_to(root).as_posix() for path in paths)}
    else:
        parts, how = [_read(source, source.x)], []
        table, members, known = _subjects(source, parts[0])
    modes, values = (find_columns(parts[0], names) for names in (source.modes, source.values))
    bins, clock = parse_bins(source, parts[0], modes), visits.clock_of(source, parts[0], modes)
    frames = [
        _frame(source, *pair, modes, values, clock) for pair in zip(parts, members, strict=True)
    ]
    rows = pandas.concat(frames, ignore_index=True)
    count, n_read = int(rows[_SAMPLE].max()) + 1, len(rows)

    rows = _placed(
        source, rows, dict(zip(modes, modes, strict=True)) | ({_CLOCK: clock} if clock else {})
    )
    steps = []
    if clock:
        is_early = visits.are_early(source, rows[_CLOCK].to_numpy(), clock, bins)
        if not is_early.all():
            steps.append(
                f"left out {np.sum(~is_early):,} rows whose {clock} was after the landmark"
            )
        rows = rows[is_early]
    if rows.empty:
        raise InputError(f"{source.x} has no row left to read. See --landmark and --modes.")
    if len(parts) == 1:
        _check_repeats(source, parts[0], rows, modes, values)
    axes, places = zip(*(_mode(source, rows, name, bins.get(name)) for name in modes), strict=True)
    if table is not None:
        latest = rows[_CLOCK].max() if clock else None
        visits.check_follow_up(source, table, rows[_SAMPLE].to_numpy(), axes, places, latest)
    X, n_repeats = _averaged(source, rows[values], count, [rows[_SAMPLE], *places], axes)
    if len(values) > 1:
        axes = (Axis(MARKER, np.array(values)), *axes)

    steps += [
        f"took each {name} to the nearest of {listed(f'{c:g}' for c in centres)}"
        for name, centres in bins.items()
    ]
    if n_repeats:
        steps.append(f"averaged the repeats in {n_repeats:,} places that had several rows")
    how = [
        f"Read {n_read:,} rows of {source.x} as {count:,} sample(s) of shape {X.shape[1:]}.",
        *how,
    ]
    how += [f"{step[0].upper()}{step[1:]}." for step in steps]
    if np.isnan(X).any():
        how.append(f"{np.isnan(X).mean():.1%} of their values are missing.")
    samples = LoadedSamples(X, tuple(how), axes=axes, long_steps=tuple(steps), **known)
    return masked(source.x, samples, source.mask), table


def _read(source: Source, path: Path) -> Table:
    table_format = source.table_format()
    if source.labels is not None:
        table_format.pop("sheet", None)
    wanted = split_names(source.modes) + split_names(source.values)
    return read_labels(path, wanted=wanted, **table_format)


def _files(source: Source) -> tuple[Table | None, list[Path], list[str]]:
    if not source.is_folder:
        return source.table_of_one(), [source.x], []
    if source.labels is None:
        return None, *sample_entries(source.x, None)
    table = source.read_table(source.labels)
    column = source.files_column(table)
    return replace(table, about_files=[column]), *sample_entries(source.x, list(table.text(column)))


def _subjects(source: Source, long: Table) -> tuple[Table, list[Indices], dict[str, Any]]:
    """Return a table with a row for each subject, each long row's subject, and their ids.

    The subjects are sorted, so that the order of the rows changes no result.
    """
    keys = find_columns(long, source.id)
    for key in keys:
        gaps = np.flatnonzero(is_gap(source, long, key))
        if len(gaps):
            row = long.content[key].rows[gaps[0]]
            raise InputError(f"{source.x}, row {row}: the {key} is missing. Give every row one.")
    distinct, members = np.unique(read_ids(long, keys), return_inverse=True)
    order = sorted(range(len(distinct)), key=lambda k: natural_key(distinct[k]))
    ids, members = distinct[order], np.argsort(order)[members]

    measured = find_columns(long, source.modes) + find_columns(long, source.values)
    wanted, content = set(map(name_key, source.sample_columns)), dict[str, Column]()
    for name in long.columns:
        is_wanted = name_key(name) in wanted
        if name in measured and is_wanted:
            raise InputError(f"{name} is among --modes or --values, so it can have no other role.")
        column, conflict = _one_each(source, long, name, members)
        if conflict is None or name in keys:
            content |= {} if name in measured else {name: column}
        elif is_wanted:
            first, other = column.cells[members[conflict]], long.content[name].cells[conflict]
            raise InputError(
                f"{source.x}, row {long.content[name].rows[conflict]}: {name} is {other}, but was "
                f"{first} for the same {listed(keys)}, {ids[members[conflict]]}. A target, a group "
                "or a covariate needs one value for each subject; what changes is for --values."
            )
    table = replace(long, content=content, about_files=keys)
    if source.labels is not None and not source.labels.samefile(source.x):
        table = replace(joined(_labels_of(source, table, keys), table), about_files=keys)
    return table, [members], {"ids": {",".join(keys): ids}}


def _one_each(
    source: Source, long: Table, name: str, members: Indices
) -> tuple[Column, int | None]:
    """Return each subject's first value, and a row that contradicts it. Gaps contradict nothing."""
    (texts, path, numbers), gaps = long.content[name], is_gap(source, long, name)
    order = np.lexsort((gaps, members))
    firsts = order[np.unique(members[order], return_index=True)[1]]
    spellings = {text: cell_key(text) for text in set(texts)}
    keys = np.array([spellings[text] for text in texts])
    conflicts = np.flatnonzero(~gaps & (keys != keys[firsts][members]))
    values = [MISSING if gaps[row] else texts[row] for row in firsts]
    column = Column(values, path, [numbers[row] for row in firsts])
    return column, int(conflicts[0]) if len(conflicts) else None


def _labels_of(source: Source, subjects: Table, keys: list[str]) -> Table:
    """Return the rows of the second table in the order of the subjects, who must all have one."""
    assert source.labels is not None
    labels = source.read_table(source.labels)
    ours, theirs = (read_ids(table, keys).tolist() for table in (subjects, labels))
    # 007 and 7 are one id, unless a table has both.
    is_loose = all(len(set(map(id_key, ids))) == len(set(ids)) for ids in (ours, theirs))
    key = id_key if is_loose else str
    rows, known = {key(each): row for row, each in enumerate(theirs)}, set(map(key, ours))
    faults = {
        "has several rows for": [e for row, e in enumerate(theirs) if rows[key(e)] != row],
        "has no row for": [each for each in ours if key(each) not in rows],
        f"has rows that {source.x} lacks, for": [each for each in theirs if key(each) not in known],
    }
    for fault, ids in faults.items():
        if ids:
            raise InputError(
                f"{source.labels} {fault} the {listed(keys)} {first_few(dict.fromkeys(ids))}. Give "
                "it one row for each subject of the long table."
            )
    return take(labels, [rows[key(each)] for each in ours])


def _frame(
    source: Source,
    table: Table,
    members: Indices,
    modes: list[str],
    values: list[str],
    clock: str | None,
) -> Any:
    """Return the columns that make the samples: numbers, or names for a mode of names."""
    import pandas

    def labels(name: str) -> Values:
        if table.is_numeric(name):
            return numbers_with_gaps(source, table, name)
        return with_gaps(table, name, is_gap(source, table, name), partial(read_names, column=name))

    columns = {name: labels(table.find(name)) for name in modes}
    columns |= {name: numbers_with_gaps(source, table, table.find(name)) for name in values}
    if clock:
        columns[_CLOCK] = numbers_with_gaps(source, table, table.find(clock))
    return pandas.DataFrame({_SAMPLE: members, **columns})


def _placed(source: Source, rows: Any, titles: dict[str, str]) -> Any:
    """Leave out the rows that lack one of these columns, which tell where they belong."""
    for name, title in titles.items():
        if rows[name].isna().any():
            warn(f"Left out {rows[name].isna().sum()} rows of {source.x} that have no {title}.")
            rows = rows.dropna(subset=name)
    return rows


def _check_repeats(
    source: Source, table: Table, rows: Any, modes: list[str], values: list[str]
) -> None:
    """If most rows are repeats, look for a column that says they are different measurements."""
    keys = rows[[_SAMPLE, *modes]]
    if 2 * keys.duplicated(keep=False).sum() <= len(rows):
        return
    for name in (name for name in table.columns if name not in (*modes, *values)):
        n_left = keys.assign(**{name: cells(table, name)[rows.index]}).duplicated().sum()
        if 2 * n_left < keys.duplicated().sum() and MARKER_NAME.fullmatch(name_key(name)):
            raise InputError(
                f"{source.x} has rows that differ in their {name}, and they must not be averaged. "
                f"Add it: --modes {','.join([name, *modes])}."
            )
    warn(
        f"Most rows of {source.x} repeat another's sample and {listed(modes)}, and are averaged. "
        "If a further column tells them apart, add it to --modes."
    )


def _mode(source: Source, rows: Any, name: str, centres: Floats | None) -> tuple[Axis, Indices]:
    """Return a mode's axis, and each row's place along it."""
    column, fitted = rows[name], source.fitted and source.fitted.axes
    is_numeric = column.dtype.kind == "f"
    if centres is not None:
        if not is_numeric:
            raise InputError(f"--bins needs numbers, and the {name} of {source.x} is text.")
        return Axis(name, _whole(centres)), _nearest(source, name, column.to_numpy(), centres)
    given, places = np.unique(np.asarray(column, None if is_numeric else str), return_inverse=True)
    given = _whole(given) if is_numeric else given
    axis = next((a for a in fitted or () if name_key(a.name or "") == name_key(name)), None)
    if axis is None or axis.labels is None:
        n_pairs = len(rows[[_SAMPLE, name]].drop_duplicates())
        if is_numeric and n_pairs < _LEAST_SHARED * len(given) * rows[_SAMPLE].nunique():
            example = ",".join(f"{v:.3g}" for v in np.linspace(given[0], given[-1], 4))
            raise InputError(
                f"The {name} of {source.x} has {len(given):,} values, which few samples share. "
                f"Name the planned ones, as in --bins {name}={example}, and each row goes to the "
                "nearest."
            )
        axis = Axis(name, given if is_numeric else np.array(sorted(given, key=natural_key)))
    assert axis.labels is not None
    known = find_labels(*([cell_key(str(x)) for x in each] for each in (given, axis.labels)))
    if (known < 0).any():
        raise InputError(
            f"{source.x} has the {name} {first_few(given[known < 0])}, which the model lacks. It "
            f"has {first_few(axis.labels, 20)}."
        )
    return axis, known[places]


def _whole(numbers: Floats) -> Values:
    return numbers if (numbers % 1).any() or np.abs(numbers).max() > 1e15 else numbers.astype(int)


def _nearest(source: Source, name: str, numbers: Floats, centres: Floats) -> Indices:
    """A row that is halfway between two bins goes to the earlier."""
    places = np.searchsorted((centres[1:] + centres[:-1]) / 2, numbers)
    n_far = np.sum(np.abs(numbers - centres[places]) > np.diff(centres).max(initial=0))
    if n_far and len(centres) > 1:
        warn(
            f"{n_far:,} rows of {source.x} lie far beyond the bins, with a {name} from "
            f"{numbers.min():g} to {numbers.max():g}, and are averaged into the nearest. Add bins "
            "for them, or remove those rows."
        )
    empty = np.delete(centres, places)
    if len(empty) and source.fitted is None:
        raise InputError(
            f"--bins: no {name} of {source.x} is nearest to {first_few(f'{c:g}' for c in empty)}. "
            f"They run from {numbers.min():g} to {numbers.max():g}."
        )
    return places


def _averaged(
    source: Source, values: Any, count: int, places: Sequence[Indices], axes: Sequence[Axis]
) -> tuple[Floats, int]:
    """Return the samples, with NaN where they have no row, and the number of places averaged."""
    shape = (count, *(len(np.asarray(axis.labels)) for axis in axes))
    task = f"An array of shape {shape}, for {source.x},"
    memory.require(16.0 * math.prod(shape) * values.shape[1], task, "See --modes and --bins.")
    alike = values.groupby(np.ravel_multi_index(tuple(map(np.asarray, places)), shape))
    means, X = alike.mean(), np.full((math.prod(shape), values.shape[1]), np.nan)
    X[means.index] = means.to_numpy()
    X = np.ascontiguousarray(np.moveaxis(X.reshape(*shape, -1), -1, 1))
    return X if values.shape[1] > 1 else X[:, 0], int(np.sum(alike.size() > 1))
