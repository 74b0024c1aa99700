"""The files of a study, whose each is, and its rows in a table. Their order is never trusted."""

from __future__ import annotations

import glob
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path

import numpy as np

from multiway._base.extras import require
from multiway._base.names import Names, first_few, split_names
from multiway._base.warnings import warn
from multiway.io._formats.cells import MISSING, id_key, name_key
from multiway.io._formats.files import InputError, natural_key, suffix, without_suffix
from multiway.io._formats.recordings import RECORDING_SUFFIXES
from multiway.io._formats.variables import FORMATS
from multiway.io._tables.table import Table, cells

ENTITIES = ("subject", "session", "run", "recording")
"""The columns that tell which file a sample is from."""

_IMAGES = (".nii", ".nii.gz", ".img", ".img.gz")
_COLUMNS = {"sub": "subject", "ses": "session", "acq": "acquisition", "proc": "processing"}
# People name files of any format by these entities, so only the others may need MNE-BIDS.
_PLAIN_ENTITY = re.compile(r"(sub|ses|task|run)-([A-Za-z0-9+]+)")
_OTHER_ENTITY = re.compile(
    r"(^|[_/])(acq|ce|den|desc|dir|echo|hemi|label|proc|rec|recording|res|space|split)-"
)
# How people number their files outside BIDS, as in Subject3_run2 or PhysioNet's S001R06.
_NUMBERED = {
    column: re.compile(pattern, re.IGNORECASE)
    for column, pattern in {
        "subject": r"(?<![a-z])(?:sub(?:j|ject)?[ _-]?|participant[ _-]?|s(?=\d+r\d))(\d+)",
        "session": r"(?<![a-z])ses(?:s|sion)?[ _-]?(\d+)",
        "run": r"(?:(?<![a-z])run[ _-]?|(?<=\d)r)(\d+)",
    }.items()
}
_NO_SIGNAL = re.compile(
    r".*([-_](eve|ave|cov|ica|fwd|inv|trans|proj|bem|src|annot|fiducials)\.fif(\.gz)?$"
    r"|[-_]markers\.\w+$|acq-(calibration|crosstalk)|sub-emptyroom|split-(?!0*1_))"
)
_NOT_RAW_DATA = ("derivatives", "sourcedata", "code", "__MACOSX")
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
class Member:
    """One file of a study."""

    path: Path
    name: str
    """Its path within the study."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Such as its subject, session and run."""
    rows: Sequence[int] = ()
    """Those that it has in the table of labels."""

    @property
    def spellings(self) -> set[str]:
        """The names that a table may give the file."""
        ending = suffix(self.path)
        names = {self.name, self.path.name, self.path.as_posix()}
        stems = {name[: -len(ending)] for name in names}
        return names | stems | {stem + ".hdr" for stem in stems if ending == ".img"}

    @property
    def parts(self) -> set[str]:
        """The folders of the file, and the beginnings of their names and of its own."""
        parts = without_suffix(self.name).removesuffix("-epo").split("/")
        return {start for part in parts for start in accumulate(part.split("_"), "{}_{}".format)}

    @property
    def is_recording(self) -> bool:
        return suffix(self.path) in RECORDING_SUFFIXES


def is_pattern(x: Path) -> bool:
    return not x.exists() and glob.has_magic(str(x))


def root_of(x: Path) -> Path:
    """Return the folder that the names of the files start from."""
    if not is_pattern(x):
        return x if x.is_dir() and suffix(x) not in RECORDING_SUFFIXES else x.parent
    return next(above for above in x.parents if not glob.has_magic(str(above)))


def participants_file(x: Path) -> Path | None:
    """Return the table of participants in the study's folder, or above one subject's folder."""
    root = root_of(x).absolute()
    subject = next((p for p in (root, *root.parents[:2]) if p.name.startswith("sub-")), None)
    folders = [subject.parent] if subject else []
    if x.is_dir() or is_pattern(x):
        folders.insert(0, root_of(x))
    tables = (folder / f"participants.{ending}" for folder in folders for ending in ("tsv", "csv"))
    return next(filter(Path.exists, tables), None)


def find_members(x: Path) -> list[Member]:
    """Return the recordings and the brain images in a folder, or all files that fit a pattern."""
    root = root_of(x)
    if is_pattern(x):
        paths = [Path(name) for name in glob.glob(str(x), recursive=True)]
        paths = [path for path in paths if suffix(path) in (*FORMATS, *RECORDING_SUFFIXES)]
        if not paths:
            raise InputError(f"No file that can be read fits the pattern {x}.")
    else:
        paths = [x] if root != x else list(_walk(x))
    if len(paths) > 1:
        present = set(paths)
        paths = [path for path in paths if not _is_part(path, present)]
    members = (Member(path, path.relative_to(root).as_posix()) for path in paths)
    return sorted(members, key=lambda member: natural_key(member.name))


def _walk(folder: Path) -> Iterable[Path]:
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name in _NOT_RAW_DATA:
            continue
        if suffix(path) in (*RECORDING_SUFFIXES, *_IMAGES):
            yield path
        elif path.is_dir():
            yield from _walk(path)


def _is_part(path: Path, present: set[Path]) -> bool:
    """Tell whether a file holds no signal, or is read together with another."""
    if suffix(path) in RECORDING_SUFFIXES:
        whole = path.with_name(re.sub(r"-\d+(?=\.fif)", "", path.name))
        return bool(_NO_SIGNAL.match(path.name)) or (whole != path and whole in present)
    return suffix(path) == ".hdr" and path.with_suffix(".img") in present


def with_name_columns(member: Member) -> Member:
    """Return the file with the columns that its name tells."""
    stem = without_suffix(member.name)
    columns = _entities(member.path, stem)
    if "subject" in columns:
        ending = re.search(r"_([A-Za-z0-9]+)$", stem)
        if ending:
            columns["suffix"] = ending[1]
    else:
        numbers = {column: pattern.findall(stem) for column, pattern in _NUMBERED.items()}
        columns = {column: given[-1] for column, given in numbers.items() if given} | columns
        if "/" in member.name:
            columns["folder"] = member.name.rpartition("/")[0]
    columns["recording" if member.is_recording else "file"] = member.name
    return replace(member, columns=columns)


def _entities(path: Path, stem: str) -> dict[str, str]:
    """Return the BIDS entities in the name of a file and in those of its folders."""
    entities: dict[str, str] = {}
    # MNE-BIDS skips folders, and would take sub-ill-01 and sub-ill-02 for one subject.
    for part in re.split("[_/]", re.sub("-(epo|raw)$", "", stem)):
        plain = _PLAIN_ENTITY.fullmatch(part)
        if plain:
            entities[_COLUMNS.get(plain[1], plain[1])] = plain[2]
        elif part.count("-") == 1 and _OTHER_ENTITY.search(stem):
            mne_bids = require("mne_bids", "bids", path)
            parsed = mne_bids.get_entities_from_fname(part, on_error="ignore")
            entities |= {key: label for key, label in parsed.items() if label and key.islower()}
    return {"desc" if key == "description" else key: label for key, label in entities.items()}


def select(x: Path, members: list[Member], selection: Names | Mapping[str, Names]) -> list[Member]:
    """Keep the files that a selection such as "subject=01,02,task=p300", or a dict, names."""
    for given, values in _parse(selection).items():
        known = {name_key(name): name for member in members for name in member.columns}
        column = known.get(name_key(_COLUMNS.get(given, given)))
        if column is None:
            raise InputError(
                f"--select: the files of {x} have no {given}, only {first_few(known, 20)}."
            )
        cells = [member.columns.get(column, MISSING) for member in members]
        absent = [value for value in values if id_key(value) not in map(id_key, cells)]
        if absent:
            raise InputError(
                f"--select: {x} has no {column} {first_few(absent)}. Choose among "
                f"{first_few(dict.fromkeys(cells), 20)}."
            )
        keys = set(map(id_key, values))
        members = [m for m in members if id_key(m.columns.get(column, MISSING)) in keys]
    return members


def _parse(selection: Names | Mapping[str, Names]) -> dict[str, list[str]]:
    if isinstance(selection, Mapping):
        return {key: split_names(values) for key, values in selection.items()}
    values_by_key: dict[str, list[str]] = {}
    key = ""
    for item in split_names(selection, unique=False):
        named, _, value = item.rpartition("=")
        key = named.strip() or key
        if not key:
            raise ValueError(f"--select takes COLUMN=VALUE, as in subject=01,02; got {item!r}.")
        values_by_key.setdefault(key, []).append(value.strip())
    return values_by_key


def one_kind(x: Path, members: list[Member]) -> list[Member]:
    """Return the recordings, or else the other files, and refuse a mixture such as T1w and bold."""
    members = [member for member in members if member.is_recording] or members
    versions = ("processing", "desc") if members[0].is_recording else ("space", "desc", "label")
    for column in ("suffix", *versions):
        kinds = sorted({member.columns.get(column, MISSING) for member in members})
        if len(kinds) > 1:
            raise InputError(
                f"{x} has files of several kinds, whose {column} is {first_few(kinds)}. Choose "
                f"one, as with --select {column}={kinds[0]}."
            )
    first_of: dict[str, Member] = {}
    for member in members:
        stem = re.sub(r"[-_](raw|epo)$", "", without_suffix(member.name))
        first = first_of.setdefault(stem, member)
        if first is not member:
            warn(
                f"{x} has both {first.name} and {member.name}. If they hold the same samples, "
                "those count twice: give a pattern that fits one kind."
            )
            break
    return members


@dataclass(frozen=True)
class Match:
    keys: tuple[str, ...]
    """The columns that tell a row's file."""
    rows: list[list[int]]
    """For each file."""


def _match_rows(table: Table, members: Sequence[Member], column: str | None = None) -> Match | None:
    """Match by a column of file names, or by subject, session and run, or by part of the path."""
    columns = table.columns if column is None else [table.find(column)]
    by_file = _by_path(table, columns, [member.spellings for member in members])
    by_entity = _by_entities(table, members) if column is None or by_file is None else None
    by_part = _by_path(table, columns, [member.parts for member in members])
    if by_file and not (by_entity and by_file.keys[0] in by_entity.keys):
        # File names win if most rows have just one file, so that an unlisted file does not get
        # the row of its subject's other file.
        rows = [row for file_rows in by_file.rows for row in file_rows]
        if len(rows) == len(set(rows)) > len(table) / 2:
            return by_file
    matches = [match for match in (by_file, by_entity, by_part) if match is not None]
    return max(matches, key=lambda match: sum(map(bool, match.rows)), default=None)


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
    wanted = ([member.columns.get(entity, MISSING) for entity in keys] for member in members)
    rows = [index.get(tuple(map(id_key, labels)), []) for labels in wanted]
    return Match(tuple(keys.values()), rows) if any(rows) else None


def _index(keys: Iterable[object]) -> dict[object, list[int]]:
    index = defaultdict(list)
    for row, key in enumerate(keys):
        index[key].append(row)
    return index


def with_participants(members: list[Member], table: Table, path: Path) -> list[Member]:
    """Add each file's row in the table of participants to its columns."""
    match = _match_rows(table, members)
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
