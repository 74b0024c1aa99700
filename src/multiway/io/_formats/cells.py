"""Rows of cells as text files and workbooks hold them, and the numbers that cells spell."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from multiway._base.names import first_few
from multiway.io._formats.files import InputError

MAX_TABLE_BYTES = 100_000_000
MISSING = "n/a"
"""How BIDS spells a missing value."""
NO_VALUE = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "."])
"""How people spell one among numbers, in lower case."""


class TableError(InputError):
    """Rows that cannot be read. The remedy names the flags for a table of labels."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


class _StoredNumber(str):
    """A cell that its file stores as a number, so that its decimal mark is not in doubt."""


def _number_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping} '\u2019\xa0\u202f\u2009]\d{{3}})+)"
    return re.compile(rf"[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?", re.ASCII)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_GROUPING = {".": re.compile(r"[^-+\deE.]"), ",": re.compile(r"[^-+\deE,]")}


def parse_number(cell: str, mark: str) -> float | None:
    """Return the finite number that `cell` spells with this decimal mark, if it spells one."""
    mark = "." if isinstance(cell, _StoredNumber) else mark
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if not _NUMBER[mark].fullmatch(cell):
        return None
    value = float(_GROUPING[mark].sub("", cell).replace(",", "."))
    return value if math.isfinite(value) else None


def is_number(cell: str) -> bool:
    """Tell whether `cell` is a number with either decimal mark."""
    return parse_number(cell, ".") is not None or parse_number(cell, ",") is not None


def read_numbers(cells: Sequence[str]) -> NDArray[np.float64]:
    """Return cells that share one decimal mark as numbers, with NaN for all that are none."""
    commas = [cell for cell in cells if "," in cell and is_number(cell)]
    mark = (commonest_mark(commas[:100]) or commonest_mark(cells)) if commas else "."
    if mark is None:
        raise ValueError(
            f"{commas[0]!r} can be {parse_number(commas[0], '.'):g} or "
            f"{parse_number(commas[0], ','):g}."
        )

    def number(cell: str) -> float | None:
        if mark == "." and "_" not in cell:
            with suppress(ValueError):
                return float(cell)
        return parse_number(cell, mark)

    return np.array(list(map(number, cells)), np.float64)


def commonest_mark(cells: Iterable[str]) -> str | None:
    """Return the usual decimal mark of the cells that are numbers with one mark only."""
    readings = ([mark for mark in ".," if parse_number(cell, mark) is not None] for cell in cells)
    proven = Counter(marks[0] for marks in readings if len(marks) == 1)
    return proven.most_common(1)[0][0] if proven else None


def cell_from(value: object) -> str:
    """Spell a stored value as a cell: whole numbers without ".0", and NaN as an empty cell."""
    if isinstance(value, float):
        return "" if math.isnan(value) else _StoredNumber(repr(value + 0.0).removesuffix(".0"))
    return "" if value is None else str(value).strip()


def name_key(name: str) -> str:
    """Return what is left of a name without its case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def quoted(names: Sequence[str]) -> str:
    """Spell out names for a message."""
    return first_few((repr(name[:60]) for name in names), 40)


def too_large(path: Path, size: str, limit: int) -> TableError:
    return TableError(
        f"{path} {size}, above the limit of {limit:,} for a label table.",
        "Copy the labels into a file of their own.",
    )


class Row(NamedTuple):
    """A row's number in its file, and its cells, of which an empty row has none."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass(frozen=True)
class TableClues:
    """What the user said about the table, and what the caller expects of it."""

    header: bool | None = None
    decimal: str | None = None
    n_rows: Collection[int] = ()
    wanted: frozenset[str] = frozenset()
    """The keys of column names."""


NO_CLUES = TableClues()


def make_row(number: int, cells: Iterable[str]) -> Row:
    """Return a row without stray spaces."""
    # `strip` returns a plain str, so keep an unchanged cell, which may be a `_StoredNumber`.
    pairs = ((cell, cell.strip().strip("\ufeff\u200b")) for cell in cells)
    kept = [cell if cell == trimmed else trimmed for cell, trimmed in pairs]
    return Row(number, kept if any(kept) else [])


def commonest(counts: Iterable[int]) -> int:
    """Return the most frequent count, or the largest of those that tie."""
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count), default=0)


def check_table_size(path: Path) -> None:
    size = path.stat().st_size
    if size > MAX_TABLE_BYTES:
        raise too_large(path, f"has {size:,} bytes", MAX_TABLE_BYTES)
