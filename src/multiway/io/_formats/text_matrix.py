"""A matrix in a text file or a workbook, with any labels along its top and its side."""

from __future__ import annotations

import re
import warnings
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from multiway._base.names import first_few, name_key
from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway._data.axes import Axis, is_monotonic
from multiway._data.ids import names_ids, names_people
from multiway.io._formats.cells import (
    NO_VALUE,
    both_readings,
    commonest_mark,
    is_number,
    parse_number,
    quoted,
)
from multiway.io._formats.files import InputError, suffix
from multiway.io._formats.margins import guess_margins, is_scale, margin_words, unstacked
from multiway.io._formats.rows import Row, TableClues, TableError, commonest, read_sheets
from multiway.io._formats.stored import Stored

WHOLE = "all"
"""The variable that holds a matrix of numbers together with what seemed to be its labels."""

_UNIT = r"nm|[uµ]m|cm-1|1/cm|ppm|k?Hz|m?s|min|h"
_WITH_UNIT = re.compile(rf"(\S+?) ?({_UNIT})")
_SCALE_NAME = re.compile(
    r"(?P<time>t|time|times|time ?stamp|date|datetime)|(?P<wavelength>wave ?lengths?|wl|nm|lambda)"
    r"|(?P<wavenumber>wave ?numbers?|raman shift|cm-1)|(?P<frequency>freq|frequency|hz)"
)
_ROW_NAME = re.compile(
    r"|unnamed: 0|(id|index|row|name|file|frame|sample|subject|participant|trial|channel|region)s?"
    r"([ _.]?(id|name|no|number))?"
)


def list_text(path: Path, files: ExitStack) -> dict[str, Stored]:
    values = _plain_numbers(path)
    stored = guess_margins(values) if values is not None else _read_cells(path, _rows(path))
    stored = unstacked(stored)
    if stored.axes is None:
        _check_first_row(path, stored.read())
    return {"": stored} | ({WHOLE: replace(stored.whole, part=True)} if stored.whole else {})


def without_heading(path: Path, side: Axis) -> Axis:
    """Return the rows of one sample's matrix. They are no ids, and its corner may name it."""
    if side.labels is None or side.name in (*_SCALE_NAME.groupindex, "scan"):
        return side
    if side.is_numeric and len(side.labels) > 1:
        return replace(side, name=None)
    return _axis(path, side.labels.astype(str).tolist())


def read_axis_labels(path: Path, size: int) -> Values:
    """Return the labels in a file of one row or one column, which may have a heading."""
    rows = [row.cells for row in _rows(path) if row.cells]
    if len(rows) > 1 and any(any(cells[1:]) for cells in rows):
        rows = [row.cells for row in _rows(path, delimiter="none") if row.cells]
    cells = [cell for row in rows for cell in row if cell]
    if len(cells) == size + 1 and not is_number(cells[0]) and all(map(is_number, cells[1:])):
        cells = cells[1:]
    labels = _axis(path, cells).labels
    return np.array(cells) if labels is None else labels


def _plain_numbers(path: Path) -> Values | None:
    """Read a file of nothing but numbers, which NumPy does many times faster and at any size."""
    delimiter = {".csv": ",", ".tsv": "\t"}.get(suffix(path))
    # For an empty file NumPy warns and does not raise, so turn the warning into an error.
    with suppress(ValueError, UserWarning), warnings.catch_warnings(action="error"):
        return np.loadtxt(path, delimiter=delimiter, encoding="utf-8-sig", ndmin=2)
    return None


def _rows(path: Path, delimiter: str | None = None) -> list[Row]:
    """Return the cells of a text file, or of a workbook's only sheet, as they stand."""
    remedy = "Save the matrix as CSV in UTF-8, or as .npy."
    try:
        sheets, _ = read_sheets(path, TableClues(delimiter=delimiter))
    except TableError as error:
        raise InputError(f"{error.cause} {remedy}") from None
    if len(sheets) > 1:
        raise InputError(f"{path} has several sheets: {quoted(list(sheets))}. {remedy}")
    return next(iter(sheets.values()))


def _read_cells(path: Path, rows: list[Row]) -> Stored:
    rows, notes = _without_prose(path, rows)
    cells = _with_ids_first(_rectangle(path, rows))
    values, is_word = _numbers(path, cells)
    is_text = 2 * is_word[1:].sum(axis=0) > len(cells) - 1
    corner = name_key(cells[0][0])
    has_top = len(cells) > 1 and _is_header(values, is_word[0] & ~is_text, is_text, corner)
    top = int(has_top)
    kept = ~is_text
    if has_top and 2 * is_word[0, 1:].sum() < len(kept) - 1:
        # Beside wavelengths, a column with a name is something else, such as the target.
        _check_header(path, cells[0], values, kept)
        kept &= np.isfinite(values[0])
    elif has_top and len(kept) > 1:
        are_ids = names_ids(corner) and all(row[0].isdecimal() for row in cells[1:])
        kept[0] &= not (are_ids or _names_side(corner) or is_scale(values[1:, 0], values[1:, 1:].T))
    slips = np.argwhere(is_word[top:] & kept)
    if slips.size or not kept.any():
        row, column = slips[0] + (top, 0) if slips.size else (top, 0)
        raise InputError(
            f"{path}, row {rows[row].number}, column {column + 1}: {cells[row][column][:60]!r} is "
            "not a number. A matrix may have labels in its first row and column, and no other text."
        )
    if not has_top and kept.all():
        stored = guess_margins(values)
        return replace(stored, notes=(*notes, *stored.notes))

    side_axis = top_axis = Axis()
    if has_top:
        top_axis = _axis(path, [c for c, keep in zip(cells[0], kept, strict=True) if keep])
    if not kept[0]:
        side_axis = _side(path, [row[0] for row in cells[top:]], cells[0][0] if top else "")
    notes.append(f"Took the first {margin_words(has_top, not kept[0])} as labels.")
    others = [cells[0][k] if top else k + 1 for k in np.flatnonzero(~kept) if k]
    if others:
        notes.append(f"Left out the columns that are not part of the matrix: {first_few(others)}.")
    return replace(Stored.of(values[top:, kept]), axes=(side_axis, top_axis), notes=tuple(notes))


def _with_ids_first(cells: list[list[str]]) -> list[list[str]]:
    """Move a column such as subject to the side, in place of any that only numbers the rows."""
    is_index = name_key(cells[0][0]) in ("", "index", "unnamed: 0")
    has_index = is_index and all(row[0].isdecimal() for row in cells[1:])
    for place, (title, *ids) in enumerate(zip(*cells, strict=True)):
        # Numbers under a title such as spectrum are values.
        are_ids = not any(map(is_number, ids))
        if names_people(title) or name_key(title).endswith("id"):
            are_ids |= all(map(str.isdecimal, ids))
        if names_ids(title) and are_ids and len(set(ids)) == len(ids) > 1:
            start = int(has_index)
            return [[row[place], *row[start:place], *row[place + 1 :]] for row in cells]
    return cells


def _check_header(path: Path, header: list[str], values: Values, has_numbers: Values) -> None:
    """Refuse numbers without a heading. Warn of headings that may be damaged wavelengths."""
    is_label, side = np.isfinite(values[0]), values[1:, 0]
    # An index or a scale along the side needs no heading.
    is_side = is_monotonic(side) or not (np.nan_to_num(side) % 1).any()
    for k in np.flatnonzero(has_numbers & np.isfinite(values[1:]).any(axis=0)).tolist():
        if name_key(header[k]) in (*NO_VALUE, f"unnamed: {k}") and (k or not is_side):
            raise InputError(
                f"{path}: column {k + 1} has numbers but no heading. Give it its wavelength, or "
                "the like, if it belongs to the matrix, and otherwise a name."
            )
    places = np.flatnonzero(is_label)
    damaged = [
        f"{k + 1} ({header[k][:20]!r})"
        for k in np.flatnonzero(has_numbers & ~is_label).tolist()
        if (places < k).any() & (places > k).any()
        or 2 * sum(map(str.isdigit, header[k])) > len(header[k])
        or (header[k].startswith("#") and k > 0)
    ]
    if damaged:
        warn(
            f"{path}: the header holds numbers, such as wavelengths, but not in the columns "
            f"{first_few(damaged)}, which are left out. If they belong to the matrix, mend those "
            "cells."
        )


def _check_first_row(path: Path, values: Values) -> None:
    """Warn of a first row that would be taken for a header, were it not for a few gaps."""
    known = np.isfinite(values[0])
    gaps = np.flatnonzero(~known) + 1
    has_few_gaps = 0 < 4 * len(gaps) <= len(known)
    if has_few_gaps and is_scale(values[0, known], values[1:, known], loosely=True):
        warn(
            f"{path}: the first row looks like a header, such as wavelengths, but has no number in "
            f"the columns {first_few(gaps)}. It is kept as data; if it is a header, mend those "
            "cells."
        )


def _without_prose(path: Path, rows: list[Row]) -> tuple[list[Row], list[str]]:
    """Set aside empty rows, titles and settings above the matrix, and notes below it."""
    rows = [row for row in rows if row.cells]
    if not any(is_number(cell) for row in rows for cell in row.cells):
        raise InputError(f"{path} holds no numbers. Give a matrix, with a row on each line.")
    usual = commonest(row.filled for row in rows if any(map(is_number, row.cells)))

    def is_prose(row: Row, *, below: bool) -> bool:
        first = next(filter(None, row.cells))
        if is_number(first) or row.filled > 2:
            return False
        if first.endswith(":"):
            return True
        # A row of full width with one or two filled cells may be a sample with missing values.
        is_full = len(row.cells) >= usual
        if row.filled == 2:
            return usual > 3 and not (is_full and any(map(is_number, row.cells)))
        return not is_full or " " in first or (usual > 2 and not below)

    start = next((k for k, row in enumerate(rows) if not is_prose(row, below=False)), 0)
    stop = max((k for k, row in enumerate(rows) if not is_prose(row, below=True)), default=start)
    kept = rows[start : stop + 1]
    if len(kept) > 2 and name_key(kept[-1].cells[0]).rstrip(":") in ("total", "sum", "mean"):
        kept = kept[:-1]
    if len(kept) > 2 and _is_units(kept[1].cells) and any(map(is_number, kept[2].cells)):
        del kept[1]
    if not all(map(is_number, kept[0].cells)):
        kept = [kept[0], *(row for row in kept[1:] if row.cells != kept[0].cells)]
    skipped = sorted({row.number for row in rows} - {row.number for row in kept})
    return kept, [f"Skipped the rows outside the matrix: {first_few(skipped)}."] if skipped else []


def _is_units(cells: list[str]) -> bool:
    """Tell a row of units from a sample whose values are all missing."""
    has_words = sum(cell.casefold() not in NO_VALUE for cell in cells[1:]) > 0
    return not any(map(is_number, cells)) and (has_words or not cells[0])


def _rectangle(path: Path, rows: list[Row]) -> list[list[str]]:
    """Return the cells without empty columns at either edge."""
    cells = [row.cells for row in rows]
    extra = len(cells[0]) - len(cells[-1])
    if extra > 0 and not any(map(is_number, cells[0][: extra + 1])) and is_number(cells[0][-1]):
        cells[0] = [" ".join(cells[0][: extra + 1]), *cells[0][extra + 1 :]]  # Wavelength (nm)
    width = max(len(line) - next(k for k, c in enumerate(line[::-1]) if c) for line in cells)
    if len(cells) > 1 and len(cells[0]) == width - 1:
        cells[0] = ["", *cells[0]]  # R, and any text that is aligned by spaces, omit the corner
    for row, line in zip(rows, cells, strict=True):
        if len(line) < width:
            raise InputError(
                f"{path}, row {row.number}: found {len(line)} cell(s), where other rows have "
                f"{width}. Give every row the same number, with NaN for what is missing."
            )
    start = min(next(k for k, cell in enumerate(line) if cell) for line in cells)
    return [line[start:width] for line in cells]


def _numbers(source: Path, cells: list[list[str]]) -> tuple[Values, Values]:
    """Return the cells as numbers or NaN, and which of them are words."""
    flat, shape = [cell for row in cells for cell in row], (len(cells), len(cells[0]))
    commas = [cell for cell in flat if "," in cell and is_number(cell)]
    mark = (commonest_mark(commas[:100]) or commonest_mark(flat)) if commas else "."
    if mark is None:
        raise InputError(
            f"{source}: {both_readings(commas[0])}. Save the numbers with a decimal point only."
        )

    def number(cell: str) -> float | None:
        if mark == "." and "_" not in cell:
            with suppress(ValueError):
                return float(cell)
        return parse_number(cell, mark)

    values = np.array(list(map(number, flat)), np.float64)
    is_word = np.isnan(values)
    is_word[is_word] = [flat[k].casefold() not in NO_VALUE for k in np.flatnonzero(is_word)]
    return values.reshape(shape), is_word.reshape(shape)


def _names_side(corner: str) -> bool:
    return bool(_ROW_NAME.fullmatch(corner) or _scale_name(corner)[0] or set(corner) & set("/\\"))


def _scale_name(heading: str) -> tuple[str | None, str | None]:
    """Return the name and the unit in a heading such as "Wavelength (nm)"."""
    parts = re.fullmatch(rf"(.+?)(?:[ _/(\[]+({_UNIT})[)\]]?)?", heading)
    scale = parts and _SCALE_NAME.fullmatch(name_key(parts[1]))
    return (scale.lastgroup, parts[2]) if parts and scale else (None, None)


def _is_header(values: Values, is_name: Values, is_text: Values, corner: str) -> bool:
    """Tell whether the first row holds labels. `is_name` marks its words above numbers."""
    numbers = np.isfinite(values[0]) & ~is_text
    line, rest = values[0, numbers], values[1:, numbers]
    if is_name[0] or is_name.sum() > numbers.sum():
        return True
    if is_name.any():
        return len(line) > 2 and is_monotonic(line)
    if is_text[0]:
        return _names_side(corner) or names_ids(corner) or is_scale(line, rest, loosely=True)
    # An empty corner may also be a missing value.
    is_ordered = is_monotonic(line) and is_monotonic(values[1:, 0]) and min(rest.shape) > 1
    return not corner and (is_ordered or is_scale(line, rest, loosely=True))


def _side(source: Path, cells: list[str], heading: str) -> Axis:
    """Return the axis of the rows: a scale, or else their ids under the name of their column."""
    if _scale_name(heading)[0]:
        return _axis(source, cells, heading)
    # A corner such as em/ex is about both modes.
    name = None if re.fullmatch(r"|unnamed: 0|.*[/\\].*", name_key(heading)) else heading
    if all(re.fullmatch(r"0|[1-9]\d{0,17}", cell) for cell in cells):
        return Axis(name, np.array(list(map(int, cells))))
    if len(cells) < 2 or names_ids(heading) or all(map(str.isdecimal, cells)):
        return Axis(name, np.array(cells))
    return replace(_axis(source, cells), name=name)


def _axis(source: Path, cells: list[str], heading: str = "") -> Axis:
    name, unit = _scale_name(heading)
    if len(cells) < 2:  # a lone label, such as that of a spectrum's one column, names the sample
        return Axis(name)
    parts = list(filter(None, map(_WITH_UNIT.fullmatch, cells)))
    has_unit = len(parts) == len(cells) and len({part[2] for part in parts}) == 1
    numbers = _numbers(source, [[part[1] for part in parts] if has_unit else cells])[0][0]
    if not np.isfinite(numbers).all():
        return Axis(name, np.array(cells))
    return Axis(name, numbers, parts[0][2] if has_unit else unit)
