"""Reading the sheets of an Excel workbook as rows of text."""

from __future__ import annotations

import datetime
import re
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from multiway._base.extras import require
from multiway.io._formats.cells import (
    Row,
    TableError,
    cell_from,
    make_row,
    name_key,
    quoted,
    too_large,
)
from multiway.io._formats.files import InputError

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet.worksheet import Worksheet

MAX_UNPACKED_BYTES = 10**9
MAX_CELLS = 20_000_000

_NOTES = re.compile("read[ _-]?me|notes?|instructions|about|legend|codebook")


def filled_sheets(path: Path, sheet: str | int | None) -> dict[str, list[Row]]:
    """Return the rows of the chosen sheet, or of each that may hold a table, by its title."""
    openpyxl = require("openpyxl", "excel", path)
    with path.open("rb") as file, warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it would lose on saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        try:
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            if size > MAX_UNPACKED_BYTES:
                raise too_large(path, f"unpacks to {size:,} bytes", MAX_UNPACKED_BYTES)
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                sheets = {s.title: _sheet_rows(path, s) for s in _sheets(path, book, sheet)}
        except InputError:
            raise
        except Exception as error:
            raise TableError(
                f"{path} is damaged or is not an .xlsx workbook ({error}).",
                "Save it again as .xlsx or CSV, without a password.",
            ) from error
    sheets = {title: rows for title, rows in sheets.items() if any(row.cells for row in rows)}
    return {t: rows for t, rows in sheets.items() if not _NOTES.fullmatch(name_key(t))} or sheets


def _sheets(path: Path, book: Workbook, sheet: str | int | None) -> list[Worksheet]:
    sheets: list[Worksheet] = book.worksheets
    if sheet is None:
        return [s for s in sheets if s.sheet_state == "visible"]
    key = name_key(str(sheet))
    named = [s for s in sheets if isinstance(sheet, str) and name_key(s.title) == key]
    chosen = named or [s for number, s in enumerate(sheets, 1) if str(number) == key]
    if chosen:
        return chosen
    raise InputError(
        f"{path} has no sheet {sheet!r}. Its sheets are {quoted([s.title for s in sheets])}; "
        "give one of these to --sheet, or its number from 1."
    )


def _sheet_rows(path: Path, sheet: Worksheet) -> list[Row]:
    # Some programs record a wrong extent, which would cut the table short.
    sheet.reset_dimensions()
    rows, count = [], 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        count += len(cells) or 1
        if count > MAX_CELLS:
            raise too_large(path, f"unpacks to at least {count:,} cells", MAX_CELLS)
        rows.append(make_row(number, map(_cell_text, cells)))
    width = max((len(row.cells) for row in rows), default=0)
    if width * sum(bool(row.cells) for row in rows) > MAX_CELLS:
        raise too_large(path, f"unpacks to {len(rows):,} rows of {width:,} cells", MAX_CELLS)
    return [Row(n, cells and cells + [""] * (width - len(cells))) for n, cells in rows]


def _cell_text(cell: ReadOnlyCell) -> str:
    value = None if cell.data_type == "e" else cell.value
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return cell_from(value)
