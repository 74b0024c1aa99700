"""Which rows of a table belong to which file of a study. Their order is never trusted."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from multiway._base.names import first_few, name_key
from multiway._base.warnings import warn
from multiway._data.ids import find_ids, holds_ids, id_key
from multiway.io._formats.cells import MISSING
from multiway.io._formats.files import InputError, existing
from multiway.io._study.members import SUBJECT_NAMES, Member, is_pattern, root_of, with_name_columns
from multiway.io._tables.reading import read_labels
from multiway.io._tables.table import Table, all_cells, cells

_SUBJECT = re.compile(r"sub-[A-Za-z0-9]+")
_KEY_NAMES = {
    "subject": (*SUBJECT_NAMES, "id"),
    "session": ("session", "session_id", "ses"),
    "task": ("task",),
    "run": ("run", "run_id"),
}


def participants_file(x: Path) -> Path | None:
    """Return the table of participants in the study's folder, or above one subject's folder."""
    root = root_of(x).absolute()
    subject = next((p for p in (root, *root.parents[:2]) if p.name.startswith("sub-")), None)
    folders = [subject.parent] if subject else []
    if x.is_dir() or is_pattern(x):
        folders.insert(0, root_of(x))
    tables = (folder / f"participants.{ending}" for folder in folders for ending in ("tsv", "csv"))
    return next(filter(Path.exists, tables), None)


@dataclass(frozen=True)
class Match:
    keys: tuple[str, ...]
    """The columns that tell a row's file."""
    rows: list[list[int]]
    """For each file."""


def _match_rows(table: Table, members: Sequence[Member], column: str | None) -> Match | None:
    """Match by a column of file names, or by subject, session and run, or by part of the path."""
    columns = table.columns if column is None else [table.find(column)]
    by_entity = _by_entities(table, members)
    # A column that numbers the rows must not pass for the numbers of subjects that have their own.
    loosely = by_entity is None or column is not None
    by_file = _by_path(table, columns, [member.spellings for member in members], loosely)
    by_entity = by_entity if column is None or by_file is None else None
    # Where subject and session tell a file together, either alone would fit too many.
    joint = by_entity.keys if by_entity and len(by_entity.keys) > 1 else ()
    others = [name for name in columns if name not in joint]
    by_part = _by_path(table, others, [member.parts for member in members], loosely)
    if by_file and not (by_entity and by_file.keys[0] in by_entity.keys):
        # File names win if most rows have just one file, so that an unlisted file does not get
        # the row of its subject's other file.
        rows = [row for file_rows in by_file.rows for row in file_rows]
        if len(rows) == len(set(rows)) > len(table) / 2:
            return by_file
    matches = [match for match in (by_file, by_entity, by_part) if match is not None]
    return max(matches, key=lambda match: sum(map(bool, match.rows)), default=None)


def _by_path(
    table: Table, columns: Iterable[str], names: list[set[str]], loosely: bool
) -> Match | None:
    best, best_merit = None, (0, 0, False, False)
    for column in columns:
        ids = [cell.replace("\\", "/").removeprefix("./") for cell in cells(table, column)]
        is_named = holds_ids(column, cells(table, column))
        rows: list[list[int]] = [[] for _ in names]
        for row, places in enumerate(find_ids(ids, names, loosely=loosely and is_named)):
            for place in places:
                rows[place].append(row)
        # Numbered files fit a column that counts the rows as well as they fit their subjects.
        is_subject = name_key(column) in SUBJECT_NAMES
        merit = sum(map(bool, rows)), len(set(ids)), is_subject, is_named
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
    index, columns = defaultdict(list), (map(id_key, cells(table, name)) for name in keys.values())
    for row, labels in enumerate(zip(*columns, strict=True)):
        index[labels].append(row)
    wanted = ([member.columns.get(entity, MISSING) for entity in keys] for member in members)
    rows = [index.get(tuple(map(id_key, labels)), []) for labels in wanted]
    return Match(tuple(keys.values()), rows) if any(rows) else None


def described(x: Path, members: list[Member], labels: Path | None) -> list[Member]:
    """Add what is known of each file from its name, and from the tables of BIDS above it.

    The nearest table comes first, since an age at a session is truer than one at enrolment.
    """
    members, participants = list(map(with_name_columns, members)), participants_file(x)
    places = defaultdict(list)
    for place, member in enumerate(members):
        for path in _tables_above(member):
            places[path].append(place)
    tables = sorted(places, key=lambda path: ("sessions" in path.name, -len(path.parts)))
    if participants:
        tables, places[participants] = [*tables, participants], list(range(len(members)))
    for path in tables:
        if labels is not None and path.samefile(existing(labels)):
            continue
        try:
            with_rows = _with_rows([members[k] for k in places[path]], path, path == participants)
        except ValueError as error:
            if path == participants:
                raise
            warn(f"{error} Until then, that table is not used.")
        else:
            for place, member in zip(places[path], with_rows, strict=True):
                members[place] = member
    return members


def _tables_above(member: Member) -> Iterable[Path]:
    for folder in member.path.absolute().parents[:3]:
        is_session = folder.name.startswith("ses-")
        whose = f"{folder.parent.name}_{folder.name}" if is_session else folder.name
        paths = [folder / f"{whose}_scans.tsv", folder / f"{whose}_sessions.tsv"]
        if folder.name.startswith("sub-"):
            paths.append(folder.parent / "sessions.tsv")
        yield from filter(Path.exists, paths)


def _with_rows(members: list[Member], path: Path, is_participants: bool) -> list[Member]:
    table = read_labels(path, header=True)
    # Without its row in scans.tsv, a file must not get that of another one of its subject.
    column = "filename" if "filename" in table.columns and not is_participants else None
    match = _match_rows(table, members, column)
    if match is None:
        if is_participants:
            warn(f"No row of {path} names a subject or a file of the study, so it is not used.")
        return members
    repeated = next((rows for rows in match.rows if len(rows) > 1), None)
    if repeated:
        who = cells(table, match.keys[-1])[repeated[0]]
        raise InputError(f"{path} has {len(repeated)} rows for {who}. Give each one row.")
    columns = all_cells(table)
    if not is_participants:
        columns = {name: column for name, column in columns.items() if name not in match.keys}
    elif name_key(match.keys[0]) in SUBJECT_NAMES:
        columns = {"subject": columns[match.keys[0]]} | columns
    with_rows = []
    for member, rows in zip(members, match.rows, strict=True):
        known = {name: column[rows[0]] for name, column in columns.items() if rows}
        with_rows.append(replace(member, columns={**known, **member.columns}))
    return with_rows


def matched(
    members: list[Member], table: Table, path: Path, column: str | None, *, is_all: bool
) -> tuple[list[Member], tuple[str, ...]]:
    """Return the files with their rows, and the key columns. `is_all` is false for a selection."""
    match = _match_rows(table, members, column)
    if match is None:
        raise InputError(
            f"No column of {path} tells which file each row belongs to. Add one with names such "
            f"as {members[0].name}, or with each file's subject. It has "
            f"{first_few(table.columns, 12)}."
        )
    members = [replace(each, rows=rows) for each, rows in zip(members, match.rows, strict=True)]
    unnamed = [member.name for member in members if not member.rows]
    if unnamed:
        warn(f"Left out {len(unnamed)} files that no row of {path} names: {first_few(unnamed)}.")
    unused = np.delete(cells(table, match.keys[0]), [row for rows in match.rows for row in rows])
    if len(unused) and is_all:
        listed = first_few(dict.fromkeys(unused))
        warn(f"Left out {len(unused)} rows of {path} that have no file: {listed}.")
    return [member for member in members if member.rows], match.keys
