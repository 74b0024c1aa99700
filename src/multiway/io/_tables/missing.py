"""Telling the cells that stand for a missing value, by their spelling or by the user's word."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from multiway._base.names import Names, first_few, name_key, split_names
from multiway._base.types import Floats, Values
from multiway.io._formats.cells import NEVER_A_LABEL, NO_VALUE, cell_key, is_number
from multiway.io._options import MissingOptions
from multiway.io._tables.table import Table, cells

_CODE = re.compile(r"-?(9+(\.9+)?|99+[78]|777+|888+)")


def is_missing(
    options: MissingOptions, table: Table, name: str, known: Collection[str] = ()
) -> Values:
    """Tell which cells of a column are missing. Classes or categories that are `known` are not."""
    column = cells(table, name).tolist()
    values = set(column) - {""}
    declared = _among(options.missing, name, values)
    marks = {cell for cell in values if cell.casefold() in NO_VALUE}
    others = values - marks - declared - {"TRUE", "FALSE"}
    # Beside words, or beside a single number, NA and None can be labels in their own right.
    are_numbers = len(others) != 1 and all(map(is_number, others)) if marks else True
    if not (are_numbers or table.is_numeric(name)):
        marks &= NEVER_A_LABEL
    missing = declared | marks - {*known} - _among(options.not_missing, name, marks)
    return np.array([cell in missing for cell in column], dtype=bool)


def real_numbers(options: MissingOptions, table: Table, name: str) -> Floats:
    """Return a column's numbers, unless some look like a code for missing, such as -9999."""
    numbers = table.numbers(name)
    far = _codes(numbers)
    codes = sorted(far - _among(options.not_missing, name, far))
    if codes:
        listed = ",".join(codes)
        raise ValueError(
            f"{table.content[name].source}: the column {name} has {first_few(codes)}, far from its "
            f"other values. If that stands for missing, add --missing {listed} to leave those "
            f"samples out; if it is a real value, add --not-missing {listed}."
        )
    return numbers


def is_gap(options: MissingOptions, table: Table, name: str, known: Collection[str] = ()) -> Values:
    """Tell which cells are missing or empty, in a column that may have gaps."""
    return np.asarray(is_missing(options, table, name, known) | (cells(table, name) == ""))


def with_gaps(table: Table, name: str, gaps: Values, read: Callable[[Table], Values]) -> Values:
    """Read the other cells of a column. The gaps are NaN among numbers, and None among names."""
    if gaps.all():
        return np.full(len(gaps), np.nan)
    if not gaps.any():
        return read(table)
    rows = np.flatnonzero(~gaps).tolist()
    values = read(replace(table, content={**table.content, name: table.content[name].take(rows)}))
    column = np.full(len(gaps), np.nan if values.dtype.kind == "f" else None)
    column[rows] = values.tolist()
    return column


def numbers_with_gaps(options: MissingOptions, table: Table, name: str) -> Floats:
    gaps = is_gap(options, table, name)
    return with_gaps(table, name, gaps, lambda filled: real_numbers(options, filled, name))


def _codes(numbers: Floats) -> set[str]:
    levels, counts = np.unique(numbers, return_counts=True)
    texts = np.array([f"{level:.7g}" for level in levels.tolist()])
    is_code = np.array([_CODE.fullmatch(text) is not None for text in texts.tolist()])
    others = levels[~is_code]
    # Two classes, and the even steps of a design such as -9, 0, 9, are real.
    if not len(others) or not np.diff(levels, 2).any():
        return set()
    # A code lies beyond all others on its side of zero: twice as far if repeated, else ten times.
    reach = np.where(levels < 0, -others.min(), others.max())
    is_far = np.where(counts > 1, abs(levels) > 2 * reach, abs(levels) > np.maximum(10 * reach, 99))
    # 9 is a usual count, digit or dose, except beside codes such as 0 and 1.
    is_far &= (levels != 9) | ({*others} <= {0, 1, 2})
    return set(texts[is_code & is_far].tolist())


def _among(given: Names, name: str, values: set[str]) -> set[str]:
    """Return the cells that a flag lists for all columns, or for this one as in age=99."""
    # Seven digits are all that float32 keeps.
    parts = (each.rpartition("=") for each in split_names(given))
    listed = {
        cell_key(value, 7) for column, _, value in parts if name_key(column) in ("", name_key(name))
    }
    return {cell for cell in values if cell_key(cell, 7) in listed} if listed else set()
