"""The files of a study: a BIDS root, a folder or a pattern, and whose each file is."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from multiway._base.extras import require
from multiway._base.names import Names, first_few, split_names
from multiway._base.warnings import warn
from multiway.io._formats.cells import MISSING, name_key
from multiway.io._formats.files import InputError, natural_key, suffix, without_suffix
from multiway.io._formats.recordings import RECORDING_SUFFIXES
from multiway.io._formats.variables import FORMATS

Selection: TypeAlias = Names | Mapping[str, Names]
"""Such as `"subject=01,02,task=p300"`, or a dict."""

ENTITIES = ("subject", "session", "run", "recording")
"""The columns that tell which file a sample is from."""

_IMAGES = (".nii", ".nii.gz", ".img", ".img.gz")
_COLUMNS = {"sub": "subject", "ses": "session", "acq": "acquisition", "proc": "processing"}
_BIDS_NAME = re.compile(r"(^|[_/])(sub|ses|task|acq|run|proc|space|desc)-")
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


@dataclass(frozen=True)
class Member:
    """One file of a study."""

    path: Path
    name: str
    """Its path within the study."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Such as its subject, session and run."""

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
    columns = _bids_entities(member.path, stem) if _BIDS_NAME.search(stem) else {}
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


def _bids_entities(path: Path, stem: str) -> dict[str, str]:
    """Return the entities in the name of a file and in those of its folders."""
    mne_bids = require("mne_bids", "bids", path)
    entities: dict[str, str] = {}
    # MNE-BIDS skips folders, and would take sub-ill-01 and sub-ill-02 for one subject.
    for part in re.split("[_/]", re.sub("-(epo|raw)$", "", stem)):
        if part.count("-") == 1:
            parsed = mne_bids.get_entities_from_fname(part, on_error="ignore")
            entities |= {key: label for key, label in parsed.items() if label and key.islower()}
    return {"desc" if key == "description" else key: label for key, label in entities.items()}


def id_key(text: str) -> str:
    """Return what is left of an id without its BIDS prefix and the zeros that spreadsheets drop."""
    bare = re.sub(r"^(sub|ses|run|task)-", "", name_key(text))
    return str(int(bare)) if bare.isdecimal() else bare


def select(x: Path, members: list[Member], selection: Selection) -> list[Member]:
    """Keep the files that have one of the given values in each of the given columns."""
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
        members = [
            member for member, cell in zip(members, cells, strict=True) if id_key(cell) in keys
        ]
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
                "those count twice and the score is too high: give a pattern that fits one kind."
            )
            break
    return members
