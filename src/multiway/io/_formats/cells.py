"""The cells of tables and matrices: the numbers that they spell, and how names are compared."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from multiway._base.names import first_few, name_key

MISSING = "n/a"
"""How BIDS spells a missing value."""
UNDEFINED = frozenset(["NaN", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"])
"""What a failed calculation leaves in a cell."""
NEVER_A_LABEL = UNDEFINED | {MISSING, "N/A", "N/a", "nan", "NAN", "<NA>", "#NV", "#WERT!"}
"""The spellings that mean missing among words too."""
_MARKS = ("", "na", "n.a.", "null", "none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", ".")
NO_VALUE = frozenset(map(str.casefold, [*NEVER_A_LABEL, *_MARKS]))
"""How people spell a missing value among numbers, in lower case."""
UNSAVED = "a formula without a saved value"
"""The cell that stands for one."""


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


def commonest_mark(cells: Iterable[str]) -> str | None:
    """Return the usual decimal mark of the cells that are numbers with one mark only."""
    readings = ([mark for mark in ".," if parse_number(cell, mark) is not None] for cell in cells)
    proven = Counter(marks[0] for marks in readings if len(marks) == 1)
    return proven.most_common(1)[0][0] if proven else None


def cell_key(cell: str, digits: int = 12) -> str:
    """Spell alike the cells that mean the same, such as F and f, or -9999.0 and -9999,00."""
    number = parse_number(cell, ".")
    number = parse_number(cell, ",") if number is None else number
    return name_key(cell) if number is None else f"{number:.{digits}g}"


def both_readings(cell: str) -> str:
    return f"{cell!r} can be {parse_number(cell, '.'):g} or {parse_number(cell, ','):g}"


def cell_from(value: object, nan: str = "") -> str:
    """Spell a stored value as a cell: whole numbers without ".0", and NaN as `nan`."""
    if isinstance(value, float):
        return nan if math.isnan(value) else _StoredNumber(repr(value + 0.0).removesuffix(".0"))
    return "" if value is None else str(value).strip()


def quoted(names: Sequence[str]) -> str:
    """Spell out names for a message."""
    return first_few((repr(name[:60]) for name in names), 40)
