"""Several named blocks of measurements, which travel through folds and scores as one array.

A sample that lacks a block is NaN in all of that block's entries.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from multiway._algebra.arrays import to_numpy
from multiway._base.names import first_few
from multiway._base.types import Indices, Values
from multiway._data.columns import to_host
from multiway._data.ids import INDEX, counts_rows, find_ids, sample_ids, spelt
from multiway._data.labelled import Block, Labelling, labelled, split_labels

LONE = "X"
"""The name of the block that an ordinary X is."""


def join_blocks(blocks: Mapping[Any, Any]) -> Values:
    """Pair the blocks' samples, by id where they have ids and otherwise by position.

    The samples are those of the first of the longest blocks with ids, and then any that it lacks.
    """
    if not blocks or not all(isinstance(name, str) and name for name in blocks):
        raise ValueError(f"X as a dict needs blocks with names as text; got {list(blocks)}.")
    parts = {name: _read(name, block) for name, block in blocks.items()}
    ids = {name: _ids(labelling.metadata) for name, (_, labelling) in parts.items()}
    lead = max(parts, key=lambda name: (bool(ids[name]), len(parts[name][0])))
    count, (title, samples) = len(parts[lead][0]), ids[lead] or (INDEX, [])
    rows = {}
    for name, (values, _) in parts.items():
        block_ids = ids[name]
        if block_ids:
            rows[name] = rows_by_id(samples, block_ids[1], f"The block {name!r}")
            extra = np.setdiff1d(np.arange(len(values)), rows[name])
            rows[name] = np.r_[rows[name], extra]
            samples = [*samples, *(block_ids[1][row] for row in extra)]
        elif len(values) == count:
            rows[name] = np.arange(count)
        else:
            raise ValueError(
                f"The block {name!r} has {len(values)} samples, but {lead!r} has {count}. Give "
                "each block ids, in an index or a coordinate, or NaN for the samples that lack it."
            )
    metadata: dict[str, Values] = {title: np.array(samples)} if len(samples) > count else {}
    for name, (_, labelling) in parts.items():
        if len(rows[name]) >= len(samples) and rows[name].min() >= 0:
            metadata = {**labelling.take(rows[name]).metadata, **metadata}
    return side_by_side(parts, rows, metadata)


def rows_by_id(samples: list[str], ids: list[str], whose: str) -> Indices:
    """Return each sample's row in a block with these ids, or -1. Samples may share a row."""
    if samples == ids:
        return np.arange(len(ids))
    places = find_ids(samples, [[each] for each in ids])
    repeated = [sample for sample, rows in zip(samples, places, strict=True) if len(rows) > 1]
    if repeated:
        raise ValueError(
            f"{whose} has several rows for {first_few(dict.fromkeys(repeated))}. Give each sample "
            "an id of its own, or all the blocks the same order."
        )
    if not any(places):
        raise ValueError(
            f"{whose} has ids such as {ids[0]}, and none of those of the other samples, such as "
            f"{samples[0]}. Give all the blocks the same ids."
        )
    return np.array([rows[0] if rows else -1 for rows in places])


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
        array = np.asanyarray(to_host(to_numpy(values)))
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


def _ids(columns: Mapping[str, Values]) -> tuple[str, list[str]] | None:
    """Return the title and the ids. A data frame's index counts even if it has only numbers."""
    ids = sample_ids(columns)
    for title, cells in columns.items():
        is_index = ids is None and title == INDEX and not counts_rows(spelt(cells))
        if is_index or (ids is not None and spelt(cells) == ids.tolist()):
            return title, spelt(cells)
    return None
