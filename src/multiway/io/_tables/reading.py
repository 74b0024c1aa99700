"""Reading a table of labels from text, a workbook or an array file."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from multiway._base.names import first_few, name_key
from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway.io._formats.cells import cell_from, quoted
from multiway.io._formats.containers import NETCDF_SUFFIXES
from multiway.io._formats.files import InputError, existing, is_zarr, suffix
from multiway.io._formats.rows import TableClues, read_sheets
from multiway.io._formats.stored import Stored, list_arrays, vector_labels, words
from multiway.io._formats.variables import HDF5_SUFFIXES, open_variables
from multiway.io._tables.headers import build_table
from multiway.io._tables.table import MATRIX_COLUMN, Table, matrix_of, named_columns

_MOST_COLUMNS = 1000
_MOST_OFFERED = 40


def holds_vectors(path: Path) -> bool:
    """Tell whether the file is one of arrays, whose vectors are the columns of a table."""
    endings = (".mat", ".npz", ".npy", *HDF5_SUFFIXES, *NETCDF_SUFFIXES)
    return suffix(path) in endings or is_zarr(path)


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
    empty columns at either side, lines that start with "# ", a repeated header, last rows named
    "Total" or "Mean" with any "SD" or "Max" beside them, and notes below an empty row at the end. A
    row of units under the header, a heading between samples and a sum without a name are errors.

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
    `#DIV/0!` counts as empty, as `NaN` does. Hidden and empty sheets, and those with names such as
    "Read me", are passed over. It may unpack to 1 GB, with 20 million cells a sheet.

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
    counts = [n_rows] if isinstance(n_rows, int) else n_rows
    keys = (name_key(str(name)) for name in wanted if name)
    # A small number counts columns, while a year or a wavelength is a name.
    names = frozenset(key for key in keys if not (key.isdecimal() and len(key) < 3))
    path, clues = Path(path), TableClues(n_rows=counts, wanted=names, **table_format)
    if clues.decimal not in (None, ".", ","):
        raise ValueError(f"{path}: --decimal must be '.' or ','; got {clues.decimal!r}.")
    if clues.header not in (None, True, False) or type(clues.header) is int:
        raise ValueError(f"{path}: header must be True, False or None; got {clues.header!r}.")
    if holds_vectors(path):
        return _vector_table(path, clues)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Check the path of the label table.")
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Give the file that holds the labels.")
    sheets, delimiter = read_sheets(path, clues)
    if len(sheets) > 1:
        raise ValueError(f"{path} has several sheets: {quoted(list(sheets))}. Choose with --sheet.")
    return build_table(str(path), next(iter(sheets.values())), clues, delimiter)


def read_vectors(path: Path, clues: TableClues) -> dict[str, Values]:
    """Return the variables of shape `(n,)`, `(n, 1)` or `(1, n)`, for `n > 1`, as 1-D arrays.

    Numbers keep their dtype, and text becomes `str` without padding. The array of a `.npy` file is
    named after the file. The columns of the matrices that the clues call for follow, as `y[1]`.
    """
    with open_variables(existing(path)) as variables:
        usable = {
            name or path.stem: stored
            for name, stored in variables.items()
            if (stored.is_real or stored.is_text) and stored.size and not stored.part
        }
        vectors = {n: vector_labels(path, array) for n, array in usable.items() if array.order == 1}
        for name in _matrices(usable, clues, suffix(path) == ".npy"):
            matrix = vector_labels(path, usable[name]).reshape(usable[name].shape)
            # Take the rows instead, if only they have an entry for each sample.
            is_lying = len(matrix) not in clues.n_rows and matrix.shape[1] in clues.n_rows
            columns = matrix if is_lying else matrix.T
            if len(columns) <= _MOST_COLUMNS:
                vectors |= {f"{name}[{k}]": column for k, column in enumerate(columns, 1)}
    if not vectors:
        raise InputError(
            f"{path} has no vector to use as labels: {list_arrays(variables)}. Name a column of a "
            "matrix, as in y[1], or save the labels as a vector, or in a CSV file."
        )
    skipped = {name: s for name, s in variables.items() if s.problem and s.order <= 1}
    if skipped:
        warn(f"{path}: skipped {list_arrays(skipped)}.")
    return vectors


def column_titles(path: Path, columns: list[str]) -> list[str]:
    """Return what the file calls the columns of a matrix y, in `y_names` or `target_names`."""
    parts = list(filter(None, map(MATRIX_COLUMN.fullmatch, columns)))
    if not holds_vectors(path) or len(parts) < len(columns):
        return columns
    matrix, *others = {part[1] for part in parts}
    places = [int(part[2]) for part in parts]
    with open_variables(path) as variables:
        shape = variables[matrix].shape if matrix in variables and not others else ()
        for name in (f"{matrix}_names", "target_names"):
            names = variables.get(name)
            if names and names.is_text and names.size in shape and names.size >= max(places):
                titles = words(names.load(path))
                if len(set(titles)) == len(titles):
                    return [titles[place - 1] for place in places]
    return columns


def _alias(name: str) -> str:
    """A variable inside a struct answers to its last name too."""
    return name.replace("/", ".").rpartition(".")[2]


def _matrices(arrays: dict[str, Stored], clues: TableClues, is_labels: bool) -> list[str]:
    """Return the matrices that are named or, if no vector could be the labels, any that could."""
    matrices = {name: a for name, a in arrays.items() if len(a.shape) == 2 and not a.stacked}
    wanted = clues.wanted
    numbered = {matrix_of(key) for key in wanted if MATRIX_COLUMN.fullmatch(key)}
    named = [
        name
        for name, matrix in matrices.items()
        if min(matrix.shape) <= _MOST_COLUMNS
        and {name_key(name), name_key(_alias(name))}
        & (numbered | wanted if matrix.order == 2 else numbered)
    ]
    if named or any(array.order == 1 and array.size in clues.n_rows for array in arrays.values()):
        return named
    largest = max((array.size for array in arrays.values()), default=0)
    return [
        name
        for name, matrix in matrices.items()
        if matrix.shape[0] in clues.n_rows and 1 < matrix.shape[1] <= _MOST_OFFERED
        if is_labels or matrix.size < largest
    ]


def _vector_table(path: Path, clues: TableClues) -> Table:
    """Return vectors of one length as columns: the wanted ones, or else those that fit best."""
    vectors = read_vectors(path, clues)
    lengths = {name: len(vector) for name, vector in vectors.items()}
    aliases = {name: _alias(name) for name in vectors}
    wanted = {matrix_of(key) for key in clues.wanted}

    def is_wanted(name: str) -> bool:
        return name_key(matrix_of(name)) in wanted

    asked = {name: n for name, n in lengths.items() if is_wanted(name) or is_wanted(aliases[name])}
    candidates = asked or lengths
    if len(set(map(matrix_of, asked))) > len(wanted) or not asked:
        candidates = {k: n for k, n in candidates.items() if n in clues.n_rows} or candidates
    ranked = Counter(candidates.values()).most_common()
    if asked and len(ranked) > 1:
        listed = first_few(f"{name!r} ({length})" for name, length in candidates.items())
        raise ValueError(f"{path}: {listed} differ in length. Each needs one value per sample.")
    length = max(ranked, key=lambda item: (item[0] > 1, item[1], item[0]))[0]
    kept = [name for name in vectors if lengths[name] == length]
    shared = Counter(aliases[name] for name in kept)
    short = {name: alias for name, alias in aliases.items() if shared[alias] == 1}
    names = [short[name] if name in short and is_wanted(short[name]) else name for name in kept]
    cells = [[cell_from(value, nan="NaN") for value in vectors[name].tolist()] for name in kept]
    content = named_columns(str(path), names, cells)
    columns_by_name = dict(zip([*kept, *names], [*content] * 2, strict=True))
    return Table(str(path), content, clues.decimal, aliases=columns_by_name)
