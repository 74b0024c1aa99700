"""The files of a study: finding them, what their names tell, and choosing among them."""

from __future__ import annotations

import glob
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from multiway._base.names import Names, first_few, name_key, split_names
from multiway._base.warnings import warn
from multiway._data.ids import beginnings, id_key
from multiway.io._formats.cells import MISSING
from multiway.io._formats.files import InputError, natural_key, suffix, without_suffix
from multiway.io._formats.recordings import RECORDING_SUFFIXES, is_recording_file
from multiway.io._formats.variables import FORMATS

Selection: TypeAlias = Names | Mapping[str, Names]

ENTITIES = ("subject", "session", "run", "recording")
"""The columns that tell which file a sample is from."""

_IMAGES = (".nii", ".nii.gz", ".img", ".img.gz")
_COLUMNS = {"sub": "subject", "ses": "session", "acq": "acquisition", "proc": "processing"}
_ENTITY = re.compile(r"([a-z]+)-([A-Za-z0-9+]+)")
# Files that differ in one of these hold different quantities, or the same data in two forms.
_KINDS: tuple[str, ...] = ("suffix", "processing", "desc")
_OF_IMAGES = ("part", "echo", "inv", "trc", "flip", "mt", "ce", "rec", "res", "den", "hemi", "stat")
_BIDS_NAME = re.compile(r"sub-.+_[A-Za-z0-9]+")
_SIDECARS = (".json", ".tsv", ".tsv.gz", ".txt", ".html", ".svg", ".png", ".mat", ".h5")
_SIGNALS = ("eeg", "ieeg", "meg", "nirs")
_EMPTY_ROOM = ("noise", "emptyroom")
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
        tails = ("/".join(self.path.absolute().parts[-k:]) for k in (1, 2, 3))
        names = {self.name, self.path.as_posix(), *tails}
        stems = {name[: -len(ending)] for name in names}
        return names | stems | {stem + ".hdr" for stem in stems if ending == ".img"}

    @property
    def parts(self) -> set[str]:
        """The folders of the file, and the beginnings of their names and of its own."""
        parts = without_suffix(self.name).removesuffix("-epo").split("/")
        return {start for part in parts for start in beginnings(part)}

    @property
    def is_recording(self) -> bool:
        return is_recording_file(self.path)


def is_pattern(x: Path) -> bool:
    return not x.exists() and glob.has_magic(str(x))


def root_of(x: Path) -> Path:
    """Return the folder that the names of the files start from."""
    if not is_pattern(x):
        return x if x.is_dir() and suffix(x) not in RECORDING_SUFFIXES else x.parent
    return next(above for above in x.parents if not glob.has_magic(str(above)))


def find_members(x: Path) -> list[Member]:
    """Return the recordings and the brain images in a folder, or all files that fit a pattern."""
    root = root_of(x)
    if is_pattern(x):
        paths = [Path(name) for name in glob.glob(str(x), recursive=True)]
        paths = [path for path in paths if suffix(path) in FORMATS or is_recording_file(path)]
        if not paths:
            raise InputError(f"No file that can be read fits the pattern {x}.")
    else:
        paths = [x] if root != x else list(_walk(x))
        paths = paths if any(map(_is_read, paths)) else []
    if len(paths) > 1:
        present = set(paths)
        paths = [path for path in paths if not _is_part(path, present)]
    members = (Member(path, path.relative_to(root).as_posix()) for path in paths)
    return sorted(members, key=lambda member: natural_key(member.name))


def _walk(folder: Path) -> Iterable[Path]:
    """Yield the recordings and images, and any other data that BIDS names, to refuse them later."""
    paths = [p for p in folder.iterdir() if not (p.name.startswith(".") or p.name in _NOT_RAW_DATA)]
    stems = {without_suffix(path.name) for path in paths if _is_read(path)}
    for path in paths:
        stem = without_suffix(path.name)
        is_data = stem.endswith(_SIGNALS) if path.is_dir() else suffix(path) not in _SIDECARS
        if _is_read(path) or (is_data and _BIDS_NAME.fullmatch(stem) and stem not in stems):
            yield path
        elif path.is_dir():
            yield from _walk(path)


def _is_read(path: Path) -> bool:
    return suffix(path) in _IMAGES or is_recording_file(path)


def _is_part(path: Path, present: set[Path]) -> bool:
    """Tell whether a file holds no signal, or is read together with another."""
    if suffix(path) in RECORDING_SUFFIXES:
        whole = path.with_name(re.sub(r"-\d+(?=\.fif)", "", path.name))
        return bool(_NO_SIGNAL.match(path.name)) or (whole != path and whole in present)
    return suffix(path) == ".hdr" and path.with_suffix(".img") in present


def with_name_columns(member: Member) -> Member:
    """Return the file with the columns that its name tells."""
    stem = without_suffix(member.name)
    columns = _entities(stem)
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


def _entities(stem: str) -> dict[str, str]:
    """Return the BIDS entities in the name of a file and in those of its folders.

    MNE-BIDS skips folders, and would take sub-ill-01 and sub-ill-02 for one subject.
    """
    parts = map(_ENTITY.fullmatch, re.split("[_/]", re.sub("-(epo|raw)$", "", stem)))
    entities = {_COLUMNS.get(part[1], part[1]): part[2] for part in parts if part}
    # Without a subject, a name such as face-01 is not meant as BIDS.
    usual = (*_COLUMNS.values(), "task", "run", "dir", "desc", "space", "label", *_OF_IMAGES)
    return {key: label for key, label in entities.items() if key in usual or "subject" in entities}


def select(x: Path, members: list[Member], selection: Selection) -> list[Member]:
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


def _parse(selection: Selection) -> dict[str, list[str]]:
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


def one_kind(x: Path, members: list[Member], selection: Selection) -> list[Member]:
    """Return the recordings, or else the other files, and refuse a mixture such as T1w and bold."""
    unread = [] if is_pattern(x) else [member for member in members if not _is_read(member.path)]
    members = [member for member in members if not unread or _is_read(member.path)]
    recordings = [member for member in members if member.is_recording]
    members = recordings or members
    wanted = _SIGNALS if recordings else {member.columns.get("suffix") for member in members}
    for member in unread:
        if not members or member.columns.get("suffix") in wanted:
            raise InputError(
                f"{member.path} is in a format that is not read. Convert it, as to EDF, FIF or "
                "NIfTI, or choose the other files with --select."
            )
    asked = {_COLUMNS.get(column, column) for column in _parse(selection)}
    members = members if "task" in asked else _without_empty_rooms(members)
    columns = _KINDS if recordings else (*_KINDS, "space", "label")
    if not recordings and "subject" in members[0].columns:
        columns += _OF_IMAGES
    for column in columns:
        kinds = sorted({member.columns.get(column, MISSING) for member in members})
        if len(kinds) > 1 and column not in asked:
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


def _without_empty_rooms(members: list[Member]) -> list[Member]:
    """Leave out MEG without a person in it, which BIDS calls task-noise or names in a sidecar."""
    of_meg = [member for member in members if member.columns.get("suffix") == "meg"]
    names = {m.path.name for m in of_meg if m.columns.get("task", "").lower() in _EMPTY_ROOM}
    for sidecar in (m.path.with_name(f"{without_suffix(m.path.name)}.json") for m in of_meg):
        with suppress(OSError, ValueError):
            named = json.loads(sidecar.read_bytes()).get("AssociatedEmptyRoom") or []
            names.update(Path(uri).name for uri in np.atleast_1d(named))
    rooms = [member.name for member in members if member.path.name in names]
    if not 0 < len(rooms) < len(members):
        return members
    warn(f"Left out the empty room: {first_few(rooms, 3)}. To keep it, name its task in --select.")
    return [member for member in members if member.path.name not in names]
