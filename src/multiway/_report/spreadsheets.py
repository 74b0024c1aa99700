"""Tables as CSV or as a workbook, in which the user's text stays text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from multiway._base.extras import require
from multiway._base.names import legible
from multiway.io._atomic import write_bytes
from multiway.io._formats.files import suffix
from multiway.io._formats.variables import FORMATS, TEXT_SUFFIXES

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
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def to_csv(columns: dict[str, list[Any]], delimiter: str = ",") -> str:
    """Return a table in which no text is a formula to a spreadsheet."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    writer.writerows(map(_inert, row) for row in _rows(columns))
    return legible(text.getvalue())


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
            cell = book.active.cell(
                row, column, legible(value) if isinstance(value, str) else value
            )
            if isinstance(value, str):
                # Otherwise =1+1 is a formula, and #N/A an error.
                cell.data_type, cell.number_format = "s", "@"
    book.save(content)
    return content.getvalue()
