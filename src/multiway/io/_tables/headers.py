"""Finding the header and the samples among the rows of a file."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from multiway._base.names import name_key
from multiway.io._formats.cells import NO_VALUE, is_number, quoted
from multiway.io._formats.rows import Row, TableClues, commonest
from multiway.io._tables.table import Table, named_columns

_TOP = 30
"""How many rows can be titles."""
_SAMPLE = 2000
"""How many rows show what a column holds."""
_USUAL_NAME = re.compile(
    r"(y|(id|label|target|group|run|session|subject|participant|sample|trial|file|path|name|clip"
    r"|condition|outcome|response)s?|class(es)?|category|diagnosis|filename|sex|age|site)"
    r"([ _.](id|name|label|type))?"
)
_SUMMARY = re.compile(
    r"((grand )?totals?|sum|mean|average|avg|median|overall|summe|gesamt|mittelwert|moyenne)"
    r"( ?[(±].*)?"
)
# These may be someone's name or initials, so they count only beside one of those above.
_STATISTICS = ("sd", "std", "stdev", "se", "sem", "min", "max", "n", "count")
_UNIT = re.compile(r"-?|\(.*\)|\[.*\]")
_MISSING = NO_VALUE | {"inf", "-inf"}


def build_table(source: str, rows: list[Row], clues: TableClues, delimiter: str | None) -> Table:
    """Set titles, notes and empty rows aside, and name the columns.

    `delimiter` is that of a text file, whose rows must not be longer than its header.
    """
    after_gap = {rows[i].number for i in range(1, len(rows)) if not rows[i - 1].cells}
    kept = [row for row in rows if row.cells]
    if not kept:
        raise ValueError(f"{source} is empty. It should hold one row of labels per sample.")
    if len(kept) == 1 and len(kept[0].cells) in clues.n_rows and 1 not in clues.n_rows:
        # A row vector, as MATLAB writes it.
        rows = kept = [Row(kept[0].number, [cell]) for cell in kept[0].cells]
        clues = replace(clues, header=False)
    profile = _Profile(kept, clues)
    kept = _without_notes(kept[profile.start(after_gap) :], after_gap, profile.filled)
    first = kept[0]
    has_header = clues.header
    if has_header is None:
        has_header = profile.is_header(source, first, len(kept))
    names, body = (first.cells, kept[1:]) if has_header else ([], kept)
    if len(names) > 1:
        body = [row for row in body if row.cells != names]
    if not body:
        raise ValueError(f"{source} has a header but no rows. If that is wrong, use --no-header.")
    body = _without_summary(body)
    if len(body) not in clues.n_rows:
        profile.check_samples(source, body, after_gap)
    # R's `write.table` starts each row with a name that has no entry in the header.
    has_row_names = all(len(row.cells) == len(names) + 1 and row.cells[-1] for row in body)
    if delimiter in (" ", "\t") and names and has_row_names:
        names = ["", *names]
    if delimiter is not None:
        profile.check_widths(source, body, len(names) or profile.width, delimiter)

    used = {i for cells in [names, *(r.cells for r in body)] for i, c in enumerate(cells) if c}
    span = range(min(used, default=0), max(used, default=0) + 1)
    if len(span) == 1 and len(body) not in clues.n_rows:
        # In a single column, only the number of samples tells an empty label from an empty row.
        whole = [row for row in rows if body[0].number <= row.number <= body[-1].number]
        body = whole if len(whole) in clues.n_rows else body
    columns = [[_cell(row.cells, i) for row in body] for i in span]
    numbers = [row.number for row in body]
    content = named_columns(source, [_cell(names, i) for i in span], columns, numbers)
    return Table(source, content, clues.decimal, None if delimiter == ";" else ".")


class _Profile:
    """What the columns hold, against which a row looks like a header or like a sample."""

    def __init__(self, rows: list[Row], clues: TableClues) -> None:
        self._rows, self._clues = rows[:_SAMPLE], clues
        self.width = commonest(len(row.cells) for row in self._rows)
        self.filled = commonest(row.filled for row in self._rows)
        self._counts = [Counter(_cell(row.cells, i) for row in rows) for i in range(self.width)]
        lower = self._rows[min(_TOP, len(self._rows) // 2) :]
        columns = ([_cell(row.cells, i) for row in lower] for i in range(self.width))
        present = [[c for c in cells if c.casefold() not in _MISSING] for cells in columns]
        self._numeric = [sum(map(is_number, cells)) > 0.8 * len(cells) for cells in present]
        self._digits = [sum(map(_has_digit, cells)) > 0.8 * len(cells) for cells in present]
        self._repeats = [len(c) <= min(len(rows) / 2 + 1, len(rows) - 1) for c in self._counts]

    def start(self, after_gap: set[int]) -> int:
        """Return the index of the first row below any titles."""
        top = self._rows[:_TOP]
        best, best_score, n_samples = None, (0, 0, 0, 0, False), 0
        for index, row in enumerate(top if self._clues.header is not False else []):
            if not self._is_wide(row):
                continue
            if not n_samples or (row.number in after_gap and 2 * index < len(self._rows)):
                wanted, usual, typed = self._signs_of_header(row)
                score = (wanted, usual, typed, row.filled, row.number in after_gap)
                repeated = best is not None and row.cells == top[best].cells
                clean = (best is None and not n_samples) or not any(map(is_number, row.cells))
                # Below several samples, a row of words alone is a heading between them.
                has_signs = wanted or usual or (typed and n_samples < 3)
                if has_signs and score > best_score and clean and not repeated:
                    best, best_score = index, score
            n_samples += self._is_sample(row)
        gap = next((i for i, row in enumerate(top) if i and row.number in after_gap), 0)
        if (best or 0) < gap and not any(best_score[:2]) and self._is_preamble(gap):
            return gap
        if best is not None:
            return best
        for index, row in enumerate(top[:-1]):
            apart = top[index + 1].number in after_gap or len(row.cells) < self.width
            if self._is_wide(row) or not (apart or len(row.cells[0].split()) > 1):
                return index
        return len(top) - 1

    def is_header(self, source: str, row: Row, n_rows: int) -> bool:
        """Decide whether the first of `n_rows` rows holds names."""
        if any(self._signs_of_header(row)):
            return True
        # Look at the row itself before the expected count, or a table with one row too many would
        # lose its first label and shift all the others.
        if self._is_sample(row):
            return False
        with_header, without = n_rows - 1 in self._clues.n_rows, n_rows in self._clues.n_rows
        if with_header != without:
            return with_header
        for cell, digits, repeats in zip(row.cells, self._digits, self._repeats, strict=False):
            if digits and not (repeats and _has_digit(cell)):
                return not _has_digit(cell)
        raise ValueError(
            f"{source}: row {row.number} ({quoted(row.cells)}) can be the column names or the "
            "first sample. Say which with --header or --no-header."
        )

    def check_samples(self, source: str, rows: list[Row], after_gap: set[int]) -> None:
        """Refuse a row of units, a heading, a note or a sum, which would count as a sample."""
        for row in rows:
            cells = enumerate(row.cells[: self.width])
            pairs = [(cell, k) for k, cell in cells if cell.casefold() not in _MISSING]
            # A sample may have a rare class and an odd id, so the count or its place must be odd.
            is_suspicious = (
                len(rows) - 1 in self._clues.n_rows
                or (row.number in after_gap and 2 * len(after_gap) < len(rows))
                or row.filled == 1 < self.filled
                or (row in (rows[0], rows[-1]) and any(self._numeric[k] for _, k in pairs))
            )
            is_foreign = is_suspicious and not any(self._fits(*pair) for pair in pairs)
            is_units = row is rows[0] and row.filled and all(map(_UNIT.fullmatch, row.cells))
            is_sum = row is rows[-1] and _lacks_id(rows, self.filled)
            if (is_units and not self._recurs(row)) or (pairs and (is_foreign or is_sum)):
                raise ValueError(
                    f"{source}, row {row.number} ({quoted(row.cells)}) looks like units, a "
                    "heading, a note or a sum, and not like a sample. Remove it, or correct it."
                )

    def check_widths(self, source: str, rows: list[Row], width: int, delimiter: str) -> None:
        for row in rows:
            # A short row may only lack its last cells, unless it ends as the full rows do.
            # Between spaces, nothing shows which cell is missing.
            is_shifted = len(row.cells) < width and (
                delimiter == " " or (len(row.cells) < self.width and self._ends_alike(row))
            )
            if any(row.cells[width:]) or is_shifted:
                raise ValueError(
                    f"{source}, row {row.number}: found {len(row.cells)} cells "
                    f"({quoted(row.cells)}) where the table has {width}. Fill in empty cells, put "
                    f"quotes around cells that contain {delimiter!r}, or set --delimiter."
                )

    def _ends_alike(self, row: Row) -> bool:
        last = row.cells[-1]
        return is_number(last) if self._numeric[-1] else bool(last and self._counts[-1][last])

    def _fits(self, cell: str, column: int) -> bool:
        if self._counts[column][cell] > 1:
            return True
        if self._numeric[column]:
            return is_number(cell)
        return _has_digit(cell) if self._digits[column] else not self._repeats[column]

    def _is_preamble(self, gap: int) -> bool:
        """Recognise "Site:, Leiden", or prose above a header, in the rows before an empty one."""
        above, below = self._rows[:gap], self._rows[gap]
        if 2 * gap >= len(self._rows) or not self._is_wide(below):
            return False
        if all(row.cells[0].endswith(":") and not row.cells[-1].endswith(":") for row in above):
            return True
        prose = all(" " in row.cells[0] for row in above)
        return prose and not any(map(self._is_sample, [*above, below]))

    def _is_wide(self, row: Row) -> bool:
        if self.width == 1 or self.filled == 1:
            return True
        return row.filled >= max(2, self.filled / 2) or self._is_index_header(row)

    def _is_index_header(self, row: Row) -> bool:
        """Recognise a header that leaves the first column, a data frame's index, unnamed."""
        counts = self._counts[0]
        distinct = len(counts) >= len(self._rows) and counts["0"] + counts["1"] > 0
        return distinct and not row.cells[0] and all(row.cells[1:]) and not self._recurs(row)

    def _recurs(self, row: Row) -> bool:
        """Tell whether a cell occurs again in its column, other than in a repeated header."""
        copies = 1
        if self.width > 1 and any(self._numeric) and not any(map(is_number, row.cells)):
            copies = max(1, sum(other.cells == row.cells for other in self._rows))
        pairs = zip(row.cells, self._counts, strict=False)
        return any(cell and counts[cell] > copies for cell, counts in pairs)

    def _is_sample(self, row: Row) -> bool:
        pairs = zip(row.cells, self._numeric, strict=False)
        return self._recurs(row) or any(numeric and is_number(cell) for cell, numeric in pairs)

    def _signs_of_header(self, row: Row) -> tuple[int, int, int]:
        """Count the wanted names, the usual names, and the words above columns of numbers."""
        keys = [name_key(cell) for cell in row.cells]
        wanted = len(self._clues.wanted.intersection(keys))
        words = Row(row.number, ["" if is_number(cell) else cell for cell in row.cells])
        if not wanted and self._recurs(words) and words.filled < 2 + sum(self._numeric):
            return 0, 0, 0
        typed = sum(
            numeric and key not in _MISSING and not is_number(key.lstrip("<>"))
            for key, numeric in zip(keys, self._numeric, strict=False)
        )
        # A usual name that recurs below, such as "target", is a class.
        copies = sum(other.cells == row.cells for other in self._rows)
        usual = sum(
            bool(_USUAL_NAME.fullmatch(name_key(cell))) and counts[cell] <= copies
            for cell, counts in zip(row.cells, self._counts, strict=False)
        )
        return wanted, usual, typed + (self.width > 1 and self._is_index_header(row))


def _without_notes(rows: list[Row], after_gap: set[int], filled: int) -> list[Row]:
    """Drop the lines of prose that an empty row separates from the end of the table."""
    for index in range(len(rows) - 1, 0, -1):
        row = rows[index]
        if filled < 2 or row.filled > 1 or len(_cell(row.cells, 0).split()) < 2:
            break
        if row.number in after_gap:
            rows = rows[:index]
    return rows


def _without_summary(rows: list[Row]) -> list[Row]:
    """Drop the last rows if they are named as a total, or as a mean and its like."""
    kept = rows
    for index in range(len(rows) - 1, 1, -1):
        key = name_key(next(filter(None, rows[index].cells), "")).rstrip(":")
        is_summary = _SUMMARY.fullmatch(key)
        above = (name_key(cell) for row in rows[:index] for cell in row.cells)
        if not (is_summary or key in _STATISTICS) or key in above:
            break
        if (is_summary or kept is not rows) and any(map(_has_digit, rows[index].cells)):
            kept = rows[:index]
    return kept


def _lacks_id(rows: list[Row], filled: int) -> bool:
    """Tell whether the first column names every row but the last, which may have a word there."""
    *ids, last = (row.cells[0] for row in rows)
    is_word = rows[-1].filled < filled and all(map(_has_digit, ids)) and not _has_digit(last)
    return (is_word or not last) and len({*ids, last}) == len(rows) > 3


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _cell(cells: Sequence[str], index: int) -> str:
    return cells[index] if index < len(cells) else ""
