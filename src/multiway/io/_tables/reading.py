"""Reading a table of labels from text, a workbook or an array file."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from multiway.io._formats.cells import TableClues, check_table_size, name_key, quoted
from multiway.io._formats.delimited import text_rows
from multiway.io._formats.workbooks import filled_sheets
from multiway.io._options import TableOptions
from multiway.io._tables.headers import build_table
from multiway.io._tables.table import Table
from multiway.io._tables.vectors import SUFFIXES, read_vector_table


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | int | None = None,
) -> Table:
    """Read a table with one row per sample, such as labels, groups and covariates.

    Titles, empty rows and stray spaces are set aside, and every cell stays text until it is asked
    for as a number. Each option is found from the file when it is None.

    Parameters
    ----------
    path : str or path
        CSV, TSV, space-aligned text, one label a line or `.xlsx`, of up to 100 MB; or an array
        file such as `.mat` or `.npz`, whose vectors of the commonest length are the columns.
    encoding : str, optional
        Needed for text that is not UTF-8, UTF-16 or Windows-1252.
    delimiter : str, optional
        One character, "tab", "space" for any run of spaces, or "none" for one label a line.
    decimal : {".", ","}, optional
        The decimal mark.
    header : bool, optional
        Whether the first row below any titles names the columns.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1.

    Returns
    -------
    Table

    Raises
    ------
    ValueError
        If the file is not a table, or can be read in two ways. The message names the option that
        settles it.

    Notes
    -----
    **Set aside** are titles and lines such as `Site:,Leiden` in the first 30 rows, empty rows,
    empty columns at either side, lines that start with "# ", a repeated header, a last row named
    "Total", and notes below an empty row at the end. A row of units under the header is not.

    **The header.** The first row is one if it has a word above a column of numbers, or a usual name
    such as `label` or `subject`. It is a sample if its values occur again below. In a single
    column, put an empty row between a title and the header.

    **The delimiter** is a mark that at least half of the lines have, outside quotes and numbers
    such as `1,5`. CleverCSV chooses among several, and Excel's `sep=;` line is obeyed. A file with
    no such mark has one label a line, or is aligned by spaces. Its cells can then hold single
    spaces if they are quoted, or if two or more spaces separate the columns.

    **The encoding** is found by charset-normalizer. UTF-16 needs its byte-order mark, and any 8-bit
    encoding is read as Windows-1252 unless it is named.

    **In a workbook,** a formula gives the value that Excel last saved, and an error such as
    `#DIV/0!` counts as empty. Hidden and empty sheets, and those with names such as "Read me", are
    passed over. It may unpack to 1 GB, with 20 million cells a sheet.

    Examples
    --------
    >>> np.savetxt("labels.csv", ["Pilot study", "", "ID;Dose", "001;1,5", "002;2,25"], "%s")
    >>> table = read_table("labels.csv")
    >>> table.text("id").tolist(), table.numbers("dose").tolist()
    (['001', '002'], [1.5, 2.25])
    """
    return read_labels(
        path, encoding=encoding, delimiter=delimiter, decimal=decimal, header=header, sheet=sheet
    )


def read_labels(
    path: str | os.PathLike[str],
    *,
    n_rows: Collection[int] | int = (),
    wanted: Iterable[str | None] = (),
    **table_format: Any,
) -> Table:
    """Do as `read_table`, and settle doubts by the possible numbers of rows and the names wanted.

    Neither is enforced: the caller knows best how to word a mismatch.
    """
    path, options = Path(path), TableOptions(**table_format)
    header, decimal, sheet = options.header, options.decimal, options.sheet
    if decimal not in (None, ".", ","):
        raise ValueError(f"{path}: --decimal must be '.' or ','; got {decimal!r}.")
    if header not in (None, True, False) or type(header) is int:
        raise ValueError(f"{path}: header must be True, False or None; got {header!r}.")
    counts = [n_rows] if isinstance(n_rows, int) else n_rows
    keys = (name_key(str(name)) for name in wanted if name)
    names = frozenset(key for key in keys if not key.isdecimal())
    clues = TableClues(header, decimal, counts, names)
    if path.name.lower().endswith(SUFFIXES):
        return read_vector_table(path, clues)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Check the path of the label table.")
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Give the file that holds the labels.")
    check_table_size(path)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _read_workbook(path, clues, sheet)
    if sheet is not None:
        raise ValueError(f"{path} is not an .xlsx workbook, so it has no sheets. Drop --sheet.")
    rows, delimiter = text_rows(path, clues, options.encoding, options.delimiter)
    return build_table(str(path), rows, clues, delimiter)


def _read_workbook(path: Path, clues: TableClues, sheet: str | int | None) -> Table:
    """Read the chosen sheet, or the only one that fits the clues."""
    sheets = filled_sheets(path, sheet)
    if len(sheets) < 2:
        return build_table(str(path), next(iter(sheets.values()), []), clues)
    fitting = []
    for title, rows in sheets.items():
        with suppress(ValueError):
            table = build_table(f"{path}, sheet {title!r}", rows, clues)
            has_columns = clues.wanted <= set(map(name_key, table.columns))
            if has_columns and (not clues.n_rows or len(table) in clues.n_rows):
                fitting.append(table)
    if len(fitting) == 1 and (clues.wanted or clues.n_rows):
        return fitting[0]
    raise ValueError(f"{path} has several sheets: {quoted(list(sheets))}. Choose with --sheet.")
