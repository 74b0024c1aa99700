"""Which rows of a table belong to which file of a study. The order of files is never trusted."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import numpy as np

from multiway._base.names import first_few
from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway.io._formats.cells import MISSING, name_key
from multiway.io._formats.files import InputError, suffix, without_suffix
from multiway.io._study.members import Member, id_key
from multiway.io._tables.table import Table, cells, named_columns

SUBJECT_NAMES = (
    *(f"{who}{end}" for who in ("participant", "subject") for end in ("_id", "id", " id", "")),
    *("sub", "subj", "patient", "patient_id", "person"),
)
_SUBJECT = re.compile(r"sub-[A-Za-z0-9]+")
_KEY_NAMES = {
    "subject": (*SUBJECT_NAMES, "id"),
    "session": ("session", "session_id", "ses"),
    "task": ("task",),
    "run": ("run", "run_id"),
}


@dataclass(frozen=True)
class Match:
    keys: tuple[str, ...]
    """The columns that tell a row's file."""
    rows: list[list[int]]
    """For each file."""


def match_rows(table: Table, members: Sequence[Member], column: str | None = None) -> Match | None:
    """Match by a column of file names, or by subject, session and run, or by part of the path."""
    columns = table.columns if column is None else [table.find(column)]
    by_file = _by_path(table, columns, [_file_names(member) for member in members])
    by_entity = _by_entities(table, members) if column is None or by_file is None else None
    by_part = _by_path(table, columns, [_path_parts(member) for member in members])
    if by_file and _names_most_rows(by_file, table) and by_file.keys[0] not in _keys(by_entity):
        # File names win, so that an unlisted file does not get the row of its subject's other file.
        return by_file
    matches = [match for match in (by_file, by_entity, by_part) if match is not None]
    return max(matches, key=lambda match: sum(map(bool, match.rows)), default=None)


def _keys(match: Match | None) -> tuple[str, ...]:
    return match.keys if match else ()


def _names_most_rows(match: Match, table: Table) -> bool:
    """Tell whether most rows have a file, and none has several."""
    rows = [row for file_rows in match.rows for row in file_rows]
    return len(rows) == len(set(rows)) > len(table) / 2


def _file_names(member: Member) -> set[str]:
    ending = suffix(member.path)
    names = {member.name, member.path.name, member.path.as_posix()}
    stems = {name[: -len(ending)] for name in names}
    return names | stems | {stem + ".hdr" for stem in stems if ending == ".img"}


def _path_parts(member: Member) -> set[str]:
    """Return the folders of a file, and the beginnings of their names and of its own."""
    parts = without_suffix(member.name).removesuffix("-epo").split("/")
    return {start for part in parts for start in accumulate(part.split("_"), "{}_{}".format)}


def _by_path(table: Table, columns: Iterable[str], names: list[set[str]]) -> Match | None:
    best, best_merit = None, (0, 0)
    for column in columns:
        index = _index(cell.replace("\\", "/").removeprefix("./") for cell in cells(table, column))
        rows = [sorted(row for name in aliases for row in index.get(name, ())) for aliases in names]
        merit = sum(map(bool, rows)), len(index)
        if any(rows) and merit > best_merit:
            best, best_merit = Match((column,), rows), merit
    return best


def _by_entities(table: Table, members: Sequence[Member]) -> Match | None:
    named = {name_key(column): column for column in table.columns}
    # A column of sub-01, sub-02, ... holds the subjects, whereas "id" may only count the rows.
    spelt = (name for name in table.columns if all(map(_SUBJECT.fullmatch, cells(table, name))))
    column = next(spelt, None)
    if column and named.keys().isdisjoint(SUBJECT_NAMES):
        named["subject"] = column
    keys = {
        entity: next(named[name] for name in names if name in named)
        for entity, names in _KEY_NAMES.items()
        if named.keys() & names and any(entity in member.columns for member in members)
    }
    # With several subjects but no column of subjects, one's rows would go to the others too.
    if not keys or ("subject" not in keys and len({m.columns.get("subject") for m in members}) > 1):
        return None
    index = _index(zip(*(map(id_key, cells(table, name)) for name in keys.values()), strict=True))
    wanted = (
        tuple(id_key(member.columns.get(entity, MISSING)) for entity in keys) for member in members
    )
    rows = [index.get(key, []) for key in wanted]
    return Match(tuple(keys.values()), rows) if any(rows) else None


def _index(keys: Iterable[object]) -> dict[object, list[int]]:
    index = defaultdict(list)
    for row, key in enumerate(keys):
        index[key].append(row)
    return index


def with_participants(members: list[Member], table: Table, path: Path) -> list[Member]:
    """Add each file's row in the table of participants to its columns."""
    match = match_rows(table, members)
    if match is None:
        warn(f"No row of {path} names a subject or a file of the study, so it is not used.")
        return members
    repeated = next((rows for rows in match.rows if len(rows) > 1), None)
    if repeated:
        who = cells(table, match.keys[0])[repeated[0]]
        raise InputError(f"{path} has {len(repeated)} rows for {who}. Give each participant one.")
    columns = {name: cells(table, name) for name in table.columns}
    if name_key(match.keys[0]) in SUBJECT_NAMES:
        columns = {"subject": columns[match.keys[0]]} | columns
    described = []
    for member, rows in zip(members, match.rows, strict=True):
        known = {name: column[rows[0]] for name, column in columns.items() if rows}
        described.append(replace(member, columns={**known, **member.columns}))
    return described


def matched(
    members: list[Member], table: Table, path: Path, column: str | None, *, is_all: bool
) -> tuple[list[Member], Match]:
    """Return the files that have rows, and those rows. `is_all` is false for a selection."""
    match = match_rows(table, members, column)
    if match is None:
        raise InputError(
            f"No column of {path} tells which file each row belongs to. Add one with names such "
            f"as {members[0].name}, or with each file's subject. It has "
            f"{first_few(table.columns, 12)}."
        )
    pairs = list(zip(members, match.rows, strict=True))
    unnamed = [member.name for member, rows in pairs if not rows]
    if unnamed:
        warn(f"Left out {len(unnamed)} files that no row of {path} names: {first_few(unnamed)}.")
    unused = np.delete(cells(table, match.keys[0]), [row for rows in match.rows for row in rows])
    if len(unused) and is_all:
        listed = first_few(dict.fromkeys(unused))
        warn(f"Left out {len(unused)} rows of {path} that have no file: {listed}.")
    kept = Match(match.keys, [rows for rows in match.rows if rows])
    return [member for member, rows in pairs if rows], kept


def stacked_table(x: Path, parts: Sequence[Mapping[str, Values]]) -> Table:
    """Join the columns of each file's samples. A column that a file lacks is missing there."""
    lengths = [len(next(iter(part.values()))) for part in parts]
    names = list(dict.fromkeys(name for part in parts for name in part))
    columns: list[list[str]] = [[] for _ in names]
    for part, length in zip(parts, lengths, strict=True):
        for name, column in zip(names, columns, strict=True):
            column.extend(part.get(name, [MISSING] * length))
    return Table(str(x), named_columns(str(x), names, columns))
