"""The files that commands write: checking their names first, and losing no result afterwards."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy.io import savemat
from sklearn.base import BaseEstimator

from multiway._workflow.records import Record
from multiway.inspection._model import effective_coefficients, keeps_entries
from multiway.io._atomic import write_bytes
from multiway.io._formats.files import require, suffix
from multiway.io._formats.nifti import write_nifti
from multiway.io._formats.variables import FORMATS, TEXT_SUFFIXES

Writer: TypeAlias = Callable[[Path], object]

_NIFTI = (".nii", ".nii.gz")
_ENDINGS = {
    "--out": (".npz",),
    "--report": (".html", ".htm"),
    "--coefficients": (".npy", ".mat", *_NIFTI),
}
# A table under any other name is CSV. These promise a format that a table is not written in.
_NOT_TABLES = (
    *(ending for ending in FORMATS if ending not in TEXT_SUFFIXES),
    *(".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".doc", ".docx", ".odt", ".pdf", ".svg"),
    *(".json", ".jsonl", ".xml", ".yaml", ".yml", ".html", ".htm", ".gz", ".bz2", ".xz", ".zst"),
    *(".zip", ".7z", ".tar", ".parquet", ".feather", ".arrow", ".pkl", ".pickle", ".joblib"),
    *(".db", ".sqlite", ".nc", ".rds", ".rda", ".rdata", ".sav", ".dta", ".sas7bdat"),
)
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_DIGITS = 2**20, 2**14, 15
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Result:
    """What a command found, and the files that it wrote."""

    record: Record
    written: tuple[Path, ...] = ()


class NotWritten(OSError):
    """The work was done, and is in `result`, but some of its files could not be written."""

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message)
        self.result = result


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """What to write about a model."""

    model: Path | None = None
    report: Path | None = None
    coefficients: Path | None = None
    results: Path | None = None
    n_resamples: int = 0

    def check(self, inputs: Sequence[Path]) -> None:
        """Refuse what could not be written, before any long work."""
        named = {"--out": self.model, "--report": self.report, "--coefficients": self.coefficients}
        paths = {flag: path for flag, path in named.items() if path is not None}
        check_paths(paths, inputs, new_folder=self.results)
        for flag, path in paths.items():
            if not path.name.lower().endswith(_ENDINGS[flag]):
                raise ValueError(f"{flag} {path}: end the name in {' or '.join(_ENDINGS[flag])}.")
        if self.n_resamples == 1:
            raise ValueError("--stability needs at least 2 resamples; 20 give a fair picture.")
        if self.n_resamples and self.report is None and self.results is None:
            raise ValueError("--stability is for a figure; add --report or --results.")

    def check_model(self, model: BaseEstimator, reading: Record) -> None:
        """Refuse NIfTI that would not lie on the voxels."""
        as_image = self.coefficients is not None and suffix(self.coefficients) in _NIFTI
        if as_image and (reading.get("space") is None or not keeps_entries(model)):
            raise ValueError(
                f"--coefficients {self.coefficients}: only a model of a NIfTI image's voxels can "
                "be written as NIfTI. End the name in .npy or .mat."
            )


def check_paths(
    outputs: dict[str, Path], inputs: Sequence[Path], *, new_folder: Path | None = None
) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or each other."""
    seen: dict[Path, str] = {}
    for flag, path in outputs.items():
        real = path.resolve()
        for source in (source for source in inputs if source.exists()):
            if real.exists() and real.samefile(source):
                raise ValueError(f"{flag} {path} would overwrite an input; choose another name.")
            if real.is_relative_to(source.resolve()):
                raise ValueError(f"{flag} {path} is among the samples; write it outside {source}.")
        if real.is_dir():
            raise ValueError(f"{flag} {path} is a folder; give the name of a file.")
        if seen.setdefault(real, flag) != flag:
            raise ValueError(f"{seen[real]} and {flag} both name {path}; give each its own file.")
        if path.exists() and not path.is_file():
            continue
        if (
            new_folder is not None
            and not new_folder.exists()
            and real.parent == new_folder.resolve()
        ):
            continue
        if not real.parent.is_dir():
            raise ValueError(f"{flag} {path}: there is no folder {path.parent}; create it first.")
        if not os.access(real.parent, os.W_OK) or (real.exists() and not os.access(real, os.W_OK)):
            raise ValueError(f"{flag} {path}: no permission to write there; choose another place.")


def write_all(record: Record, *files: tuple[Path | None, Writer]) -> Result:
    """Write each file that has a path. One that fails stops neither the others nor the record."""
    written: dict[Path, bool] = {}
    failures = []
    for path, write in files:
        if path is None:
            continue
        written[path] = False
        try:
            write(path)
            written[path] = True
        except BrokenPipeError:
            raise
        except OSError as error:
            failures.append(f"{path} was not written: {error.strerror or error}.")
        except ValueError as error:
            failures.append(str(error))
    result = Result(record, tuple(filter(written.get, written)))
    if failures:
        raise NotWritten(" ".join(failures), result)
    return result


def write_coefficients(model: BaseEstimator, reading: Record, path: Path) -> None:
    coef = effective_coefficients(model)
    if suffix(path) in _NIFTI:
        write_nifti(coef, reading["space"], path)
        return
    # Given a real file, NumPy can miss that the disk is full.
    content = io.BytesIO()
    if suffix(path) == ".npy":
        np.save(content, coef)
    else:
        savemat(content, {"coef": coef})
    write_bytes(path, content.getvalue())


def check_table_name(path: Path) -> None:
    if path.name.lower().endswith(_NOT_TABLES):
        raise ValueError(
            f"--out {path}: a table is not written as {suffix(path)}. End the name in .csv, .tsv "
            "or .xlsx; --json prints JSON."
        )
    if suffix(path) == ".xlsx":
        require("openpyxl", "excel", path)


def write_table(columns: dict[str, list[Any]], path: Path) -> None:
    """Write a workbook, tab-separated text or else CSV, as the name's ending says."""
    if suffix(path) == ".xlsx":
        write_bytes(path, _workbook(columns, path))
        return
    write_bytes(path, table_bytes(columns, "\t" if suffix(path) == ".tsv" else ","))


def table_bytes(columns: dict[str, list[Any]], delimiter: str = ",") -> bytes:
    text = to_csv(columns, delimiter)
    # Excel reads accents as UTF-8 only after a byte-order mark.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig", "replace")


def to_csv(columns: dict[str, list[Any]], delimiter: str = ",") -> str:
    """Return a table in which no text is a formula to a spreadsheet."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerows(map(_inert, row) for row in _rows(columns))
    return text.getvalue()


def _rows(columns: dict[str, list[Any]]) -> list[Iterable[object]]:
    return [list(columns), *zip(*columns.values(), strict=True)]


def _inert(cell: object) -> object:
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def _workbook(columns: dict[str, list[Any]], path: Path) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    rows, book, content = _rows(columns), Workbook(), io.BytesIO()
    if len(rows) > _SHEET_ROWS or len(columns) > _SHEET_COLUMNS:
        raise ValueError(f"{path} was not written: a sheet is too small for the table. Use .csv.")
    for row, values in enumerate(rows, 1):
        for column, value in enumerate(values, 1):
            # A spreadsheet would round a longer whole number, and that is a label.
            if isinstance(value, int) and abs(value) >= 10**_SHEET_DIGITS:
                value = str(value)
            if isinstance(value, str) and ILLEGAL_CHARACTERS_RE.search(value):
                raise ValueError(f"{path} was not written: no cell can hold {value!r}. Use .csv.")
            cell = book.active.cell(row, column, value)
            if isinstance(value, str):
                # Otherwise =1+1 is a formula, and #N/A an error.
                cell.data_type, cell.number_format = "s", "@"
    book.save(content)
    return content.getvalue()
