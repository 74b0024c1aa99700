"""A table of labels, whose cells stay text until numbers are asked for."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from multiway._base.names import first_few, name_key
from multiway.io._formats.cells import (
    MISSING,
    UNDEFINED,
    UNSAVED,
    both_readings,
    commonest_mark,
    is_number,
    parse_number,
    quoted,
)

MATRIX_COLUMN = re.compile(r"(.+)\[(\d+)\]")


class Column(NamedTuple):
    cells: Sequence[str]
    source: str
    rows: Sequence[int]
    """The number of each cell's row in the source."""

    def take(self, rows: Sequence[int]) -> Column:
        return Column([self.cells[k] for k in rows], self.source, [self.rows[k] for k in rows])


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Named columns with one row per sample, as `read_table` returns them.

    A column is asked for by its name, in any case, or by its number from 1. Errors name the file
    and the row as an editor or a spreadsheet numbers it. `len(table)` is the number of rows.

    Attributes
    ----------
    columns : tuple of str
        The names. A column without one is named by its number: "1", "2", ... A name that occurs
        twice gets its number too: "y (2)".

    Examples
    --------
    >>> from multiway.io import read_table
    >>> np.savetxt("labels.csv", ["ID,Sex,Age", "001,F,61", "002,M,58"], "%s")
    >>> table = read_table("labels.csv")
    >>> table.columns, table.is_numeric("id"), table.is_numeric(3)
    (('ID', 'Sex', 'Age'), False, True)
    """

    source: str
    content: Mapping[str, Column]
    decimal: str | None = None
    usual_decimal: str | None = "."
    """What a mark means if no cell settles it."""
    about_files: Collection[str] = ()
    """The columns that name the samples' files or come from them, and are no default target."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """For an array file: the column that each variable's full or last name stands for."""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.content)

    def __len__(self) -> int:
        return len(next(iter(self.content.values())).cells)

    def __repr__(self) -> str:
        return f"<Table of {len(self)} rows from {self.source}: {quoted(self.columns)}>"

    def find(self, name: str | int) -> str:
        """Return the entry of `columns` that a name or a number from 1 stands for.

        Raises
        ------
        ValueError
            If no column or several match. The message lists the columns.
        """
        inner = matrix_columns(self, str(name))
        if inner:
            raise ValueError(
                f"{self.source}: {name} is a matrix. Name one of its columns: "
                f"{first_few(inner, 12)}."
            )
        name = self.aliases.get(name, name) if isinstance(name, str) else name
        if isinstance(name, str) and name in self.content:
            return name
        key = name_key(str(name))
        matches = [c for c in self.columns if isinstance(name, str) and name_key(c) == key]
        if len(matches) == 1:
            return matches[0]
        if key.isdecimal() and 1 <= int(key) <= len(self.columns):
            return self.columns[int(key) - 1]
        raise ValueError(
            f"{self.source} has {'more than one' if matches else 'no'} column {name!r}. Its "
            f"columns are {quoted(self.columns)}; give one of these, or its number from 1."
        )

    def text(self, name: str | int) -> NDArray[np.str_]:
        """Return a column as `(n_rows,)` strings, as typed but for the spaces around them.

        Raises
        ------
        ValueError
            If a cell is empty.
        """
        cells = self._filled(self.find(name))
        # Labels that look the same must be one class.
        return np.array([unicodedata.normalize("NFC", c).replace("\xa0", " ") for c in cells])

    def numbers(self, name: str | int) -> NDArray[np.float64]:
        """Return a column as `(n_rows,)` finite numbers.

        Raises
        ------
        ValueError
            If a cell is empty, is not a number, or could be two numbers, as 1,234 can.
        """
        name = self.find(name)
        cells = self._filled(name)
        # The first cells nearly always prove the mark, which saves reading the others twice.
        mark = self.decimal or commonest_mark(cells[:1000]) or commonest_mark(cells)
        mark = mark or self._unproven_mark(name)
        values = [parse_number(cell, mark) for cell in cells]
        if None in values:
            index = values.index(None)
            problem = "is not a number. Correct it, or name it with --missing if it means that"
            if is_number(cells[index]):
                problem = f"does not use the decimal mark {mark!r}. Correct it, or set --decimal"
            raise ValueError(f"{self._place(name, index)}: {cells[index][:60]!r} {problem}.")
        return np.array(values, dtype=np.float64)

    def is_numeric(self, name: str | int) -> bool:
        """Tell whether a column holds numbers rather than names.

        Ids padded with zeros, such as 001, are names. Measurements with a few gaps or slips, such
        as NA, still count as numbers, so that `numbers` reports those cells.
        """
        cells = [cell for cell in self.content[self.find(name)].cells if cell]
        numbers = [cell for cell in cells if is_number(cell)]
        if not numbers or any(re.fullmatch(r"0\d+", cell) for cell in numbers):
            return False
        measured = len(set(numbers)) > 10 or any("." in n or "," in n for n in numbers)
        return len(numbers) == len(cells) or (measured and 2 * len(numbers) > len(cells))

    def _place(self, name: str, index: int) -> str:
        column = self.content[name]
        return f"{column.source}, row {column.rows[index]}, column {name!r}"

    def _filled(self, name: str) -> Sequence[str]:
        cells = self.content[name].cells
        if UNSAVED in cells:
            raise ValueError(
                f"{self._place(name, cells.index(UNSAVED))}: the cell holds {UNSAVED}. Open the "
                "workbook in a spreadsheet program and save it, or write the values themselves."
            )
        empty = [index for index, cell in enumerate(cells) if not cell or cell in UNDEFINED]
        if empty:
            more = f" (the first of {len(empty)})" if len(empty) > 1 else ""
            raise ValueError(
                f"{self._place(name, empty[0])}: the cell is empty or undefined{more}. "
                f"Fill it in, or write {MISSING} to leave that sample out."
            )
        return cells

    def _unproven_mark(self, name: str) -> str:
        """Choose the mark of a column in which every number can be read with either."""
        cells = self.content[name].cells
        doubts = [cell for cell in cells if parse_number(cell, ".") != parse_number(cell, ",")]
        if not doubts:
            return "."
        (typed,) = set(doubts[0]) & set(".,")
        everywhere = (cell for column in self.content.values() for cell in column.cells)
        # Beside 719, 2.012 is as likely to be in the thousands.
        is_mixed = any(len(cell) == 3 for cell in cells) and max(map(len, doubts)) < 7
        usual = None if is_mixed else self.usual_decimal
        if typed == (commonest_mark(everywhere) or usual):
            return typed
        raise ValueError(
            f"{self._place(name, cells.index(doubts[0]))}: {both_readings(doubts[0])}. "
            "Give the decimal mark with --decimal . or --decimal ,"
        )


def named_columns(
    source: str, names: Sequence[str], cells: Sequence[Sequence[str]], rows: Sequence[int] = ()
) -> dict[str, Column]:
    """Return a table's content, with a distinct name for each column. Rows count from 1."""
    names = [" ".join(name.split()) or str(number) for number, name in enumerate(names, 1)]
    counts, rows = Counter(names), rows or range(1, len(cells[0]) + 1)
    return {
        name if counts[name] == 1 else f"{name} ({number})": Column(column, source, rows)
        for number, (name, column) in enumerate(zip(names, cells, strict=True), 1)
    }


def cells(table: Table, name: str) -> NDArray[np.object_]:
    """Return a column as it is, empty cells included."""
    return np.array(table.content[table.find(name)].cells, dtype=object)


def all_cells(table: Table) -> dict[str, NDArray[np.object_]]:
    return {name: cells(table, name) for name in table.columns}


def take(table: Table, rows: Iterable[int]) -> Table:
    """Return these rows, which keep their numbers for messages."""
    chosen = list(rows)
    content = {name: column.take(chosen) for name, column in table.content.items()}
    return replace(table, content=content)


def joined(given: Table | None, of_files: Table, keys: Sequence[str] = ()) -> Table:
    """Add what the samples' files say to the user's table, whose `keys` name those files."""
    if given is None:
        return replace(of_files, about_files=of_files.columns)
    present = set(map(name_key, given.columns))
    added = {k: column for k, column in of_files.content.items() if name_key(k) not in present}
    return replace(given, content={**given.content, **added}, about_files=(*added, *keys))


def candidates(table: Table) -> list[str]:
    """Return the columns that could be the target if none is named."""
    return [name for name in table.columns if name not in table.about_files]


def matrix_of(column: str) -> str:
    """Return y for y[1], and any other name as it is."""
    parts = MATRIX_COLUMN.fullmatch(column)
    return parts[1] if parts else column


def matrix_columns(table: Table, name: str) -> list[str]:
    """Return the columns y[1], y[2], ... if `name` is that of a matrix y, and otherwise none."""
    aliases = table.aliases
    # The exact spelling comes first, since a file may hold both a matrix Y and a vector y.
    for spelt in str, name_key:
        if spelt(name) in map(spelt, aliases):
            return []
        columns = [aliases[each] for each in aliases if spelt(matrix_of(each)) == spelt(name)]
        if columns:
            return list(dict.fromkeys(columns))
    return []
