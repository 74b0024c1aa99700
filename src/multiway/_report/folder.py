"""The folder of `--results`, in which a later run replaces only what an earlier one wrote.

`contents.csv` says what each file is, and its checksum tells whether someone has changed it since.
"""

from __future__ import annotations

import csv
import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from multiway._base.names import first_few
from multiway._report.spreadsheets import table_bytes
from multiway.io._atomic import write_bytes

CONTENTS, PAGE, METHODS, FIGURES = "contents.csv", "report.html", "methods.txt", "figures"
_HEADER = ["file", "about", "sha256"]
_TENSORS = ("coefficients", "pattern", "significance")
_TABLES = (
    *("scores", "comparison", "fold_scores", "group_scores", "predictions", "confusion"),
    *("factors", "significance_by_mode", "covariates", "unusual_samples", *_TENSORS),
)
_NAMES = (PAGE, METHODS, *(f"{n}.csv" for n in _TABLES), *(f"{n}.npz" for n in _TENSORS))


class File(NamedTuple):
    about: str
    content: bytes


def check_beside(folder: Path, inputs: Sequence[Path], outputs: Sequence[Path | None]) -> None:
    """Refuse a folder among the samples, and other outputs that would take a name of its own."""
    for source in inputs:
        if source.is_dir() and folder.resolve().is_relative_to(source.resolve()):
            raise ValueError(f"--results {folder} is among the samples; write it outside {source}.")
    taken = [(folder / name).resolve() for name in ("", CONTENTS, *_NAMES)]
    for path in (*inputs, *outputs):
        if path is not None and path.resolve() in taken:
            raise ValueError(f"--results {folder} writes its own {path}; choose another name.")


def check(folder: Path) -> None:
    """Refuse a folder that cannot be written, or in which a file of the user's is in the way."""
    nearest = folder if os.path.lexists(folder) else folder.parent
    for path in (nearest, folder / FIGURES):
        if os.path.lexists(path) and not path.is_dir():
            raise ValueError(f"--results {folder}: {path} is not a folder; choose another name.")
        if path.is_dir() and not os.access(path, os.W_OK):
            raise ValueError(f"--results {folder}: no permission to write in {path}.")
    if not nearest.is_dir():
        raise ValueError(f"--results {folder}: there is no folder {nearest}; create it first.")
    _earlier(folder)


def write(folder: Path, files: Mapping[str, File]) -> None:
    """Write the files, and remove those of an earlier run, which would pass for this one's."""
    rows = _earlier(folder)
    (folder / FIGURES).mkdir(parents=True, exist_ok=True)
    try:
        for name, (about, content) in files.items():
            write_bytes(folder / name, content)
            rows[name] = [name, about, hashlib.sha256(content).hexdigest()]
        for name in set(rows) - set(files):
            (folder / name).unlink()
            del rows[name]
    finally:
        # After a failure too, so that the next run knows these files for its own.
        listed = [rows[name] for name in dict.fromkeys([*files, *rows]) if name in rows]
        columns = {key: [row[k] for row in listed] for k, key in enumerate(_HEADER)}
        write_bytes(folder / CONTENTS, table_bytes(columns))


def _earlier(folder: Path) -> dict[str, list[str]]:
    """Return the row of each file that an earlier run left, and refuse any that it did not."""
    rows: dict[str, list[str]] = {}
    foreign = [CONTENTS] if os.path.lexists(folder / CONTENTS) else []
    with suppress(OSError, ValueError, csv.Error):
        with (folder / CONTENTS).open(encoding="utf-8-sig", newline="") as file:
            header, *listed = csv.reader(file)
        if header == _HEADER and all(len(row) == len(header) for row in listed):
            rows, foreign = {row[0]: row for row in listed}, []
    drawn = [path for end in ("pdf", "svg") for path in (folder / FIGURES).glob(f"*.{end}")]
    names = [*_NAMES, *(f"{FIGURES}/{path.name}" for path in drawn)]
    present = [name for name in names if os.path.lexists(folder / name)]
    foreign += [name for name in present if not _is_unchanged(folder / name, rows.get(name))]
    if foreign:
        raise ValueError(
            f"--results {folder} holds {first_few(foreign)}, which multiway did not write, or "
            "which changed since. Move that away, or choose another folder."
        )
    return {name: rows[name] for name in present}


def _is_unchanged(path: Path, row: list[str] | None) -> bool:
    if row is None or path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == row[2]
