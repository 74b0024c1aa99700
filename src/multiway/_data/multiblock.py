"""Several named blocks of measurements, which travel through folds and scores as one array.

A sample that lacks a block is NaN in all of that block's entries.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from multiway._base.types import Indices, Values
from multiway._base.warnings import warn
from multiway._data.columns import to_host
from multiway._data.ids import Side, rows_in_block, spelt
from multiway._data.labelled import (
    Block,
    Labelling,
    is_from,
    labelled,
    sample_columns,
    split_labels,
)

LONE = "X"
"""The name of the block that an ordinary X is."""
_BY_POSITION = "give arrays, as from to_numpy()"


def is_dict_of_blocks(X: object) -> bool:
    # One of SciPy's sparse arrays is a dict too.
    return isinstance(X, dict) and not hasattr(X, "shape")


def join_blocks(blocks: Mapping[Any, Any]) -> Values:
    """Pair the blocks' samples, by id where they have ids and otherwise by position.

    The samples are those of the first of the longest blocks with ids, and then any that it lacks.
    """
    if not blocks or not all(isinstance(name, str) and name for name in blocks):
        raise ValueError(f"X as a dict needs blocks with names as text; got {list(blocks)}.")
    parts = {name: _read(name, block) for name, block in blocks.items()}
    ids = {name: _ids(blocks[name], labelling) for name, (_, labelling) in parts.items()}
    lead = max(parts, key=lambda name: (bool(ids[name]), len(parts[name][0])))
    count, columns, rows = len(parts[lead][0]), dict(ids[lead]), {}
    for name, (values, _) in parts.items():
        sides = Side(f"the block {lead!r}", columns), Side(f"The block {name!r}", ids[name])
        pairing = None if name == lead or not ids[name] else rows_in_block(*sides, _BY_POSITION)
        if pairing is None and len(values) != count:
            raise ValueError(
                f"The block {name!r} has {len(values)} samples, but {lead!r} has {count}. Give "
                "each block ids, in an index or a coordinate, or NaN for the samples that lack it."
            )
        rows[name] = np.arange(count) if pairing is None else pairing.rows
        extra = np.setdiff1d(np.arange(len(values)), rows[name])
        if pairing is not None and len(extra):
            rows[name], theirs = np.r_[rows[name], extra], ids[name]
            # Ids that go by different titles are the block's first column.
            added = {
                title: theirs.get(title, next(iter(theirs.values()))) for title in pairing.titles
            }
            columns = {
                title: np.array([*spelt(columns[title]), *spelt(cells[extra])])
                for title, cells in added.items()
            }
    total = max(map(len, rows.values()))
    _warn_of_order(rows, lead, is_extended=total > count)
    metadata: dict[str, Values] = columns if total > count else {}
    for name, (_, labelling) in parts.items():
        if len(rows[name]) == total and rows[name].min() >= 0:
            metadata = {**labelling.take(rows[name]).metadata, **metadata}
    return side_by_side(parts, rows, metadata)


def _warn_of_order(rows: Mapping[str, Indices], lead: str, *, is_extended: bool) -> None:
    """Say in which order the samples are, unless it is that of the first block."""
    name, first = next(iter(rows.items()))
    if is_extended or np.any(np.diff(first[first >= 0]) < 0):
        rest = ", and then those that it lacks" if is_extended else f", and not of {name!r}"
        warn(
            f"The samples are in the order of the block {lead!r}{rest}. So are the predictions, "
            "and so must be any column without ids. To set the order, put first a block with all."
        )


def side_by_side(
    parts: Mapping[str, tuple[Values, Labelling]],
    rows: Mapping[str, Indices],
    metadata: Mapping[str, Values],
) -> Values:
    """Return the blocks as one array. `rows` has each sample's row in each, or -1."""
    blocks = tuple(Block(name, X.shape[1:], known.axes) for name, (X, known) in parts.items())
    width = sum(math.prod(block.shape) for block in blocks)
    dtype = np.result_type(np.float32, *(values.dtype for values, _ in parts.values()))
    whole = np.full((max(map(len, rows.values())), width), np.nan, dtype)
    joined = labelled(whole, Labelling(None, metadata, blocks=blocks))
    for name, part in split_blocks(joined).items():
        (present,) = np.nonzero(rows[name] >= 0)
        part[present] = parts[name][0][rows[name][present]]
    return joined


def blocks_of(X: object) -> tuple[Block, ...]:
    """Return the blocks of joined samples, and none for any other X."""
    labelling = getattr(X, "labelling", None)
    return labelling.blocks if isinstance(labelling, Labelling) else ()


def split_blocks(X: Values) -> dict[str, Values]:
    """Return a view of each block of joined samples, with its own axes."""
    (values, labelling), parts, start = split_labels(X), {}, 0
    for block in labelling.blocks:
        stop = start + math.prod(block.shape)
        part = values[:, start:stop].reshape(-1, *block.shape)
        parts[block.name] = labelled(part, replace(labelling, axes=block.axes, blocks=()))
        start = stop
    return parts


def has_block(block: Values) -> Values:
    """Tell which samples have any value in a block."""
    return np.asarray(~np.isnan(np.asarray(block)).reshape(len(block), -1).all(axis=1))


def _read(name: str, block: Any) -> tuple[Values, Labelling]:
    values, labelling = split_labels(block)
    try:
        if hasattr(values, "to_numpy"):
            values = values.to_numpy(float, na_value=np.nan)
        array = np.asanyarray(to_host(values))
        if array.dtype.kind not in "biuf":
            array = array.astype(np.float64, casting="unsafe" if array.dtype == object else "safe")
    except (TypeError, ValueError) as error:
        raise ValueError(f"The block {name!r} must be an array of real numbers. {error}") from None
    if array.ndim < 2 or not array.size:
        raise ValueError(
            f"The block {name!r} has shape {array.shape}, but needs samples along axis 0, and "
            "their entries along at least one more axis."
        )
    if np.ma.isMaskedArray(array):
        array = np.ma.filled(array.astype(np.float64), np.nan)
    return array, labelling


def _ids(block: object, labelling: Labelling) -> Mapping[str, Values]:
    """Return the columns that may hold ids. A data frame has an index even if it only counts."""
    return sample_columns(block) if is_from(block, "pandas") else labelling.metadata
