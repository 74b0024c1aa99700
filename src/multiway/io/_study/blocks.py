"""Reading further blocks of measurements, and pairing them with the samples of X."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from multiway._base.names import listed, name_key
from multiway._base.types import Indices, Values
from multiway._base.warnings import recorded, warn
from multiway._data.axes import Axis, taken
from multiway._data.ids import Side, beginnings, names_ids, rows_in_block, spelt
from multiway._data.labelled import Block, Labelling
from multiway._data.multiblock import LONE, has_block, side_by_side
from multiway.io._arrays.samples import LoadedSamples, load_samples
from multiway.io._formats.cells import is_number
from multiway.io._formats.files import InputError, suffix, without_suffix
from multiway.io._formats.variables import TEXT_SUFFIXES
from multiway.io._tables.reading import read_labels
from multiway.io._tables.table import all_cells


class BlockFile(NamedTuple):
    path: Path
    variable: str | None


def block_files(given: Any) -> dict[str, BlockFile]:
    """Read NAME=FILE or NAME=FILE:VARIABLE, several of those, or a dict of files by name."""
    if isinstance(given, Mapping):
        given = [f"{name}={os.fspath(file)}" for name, file in given.items()]
    files: dict[str, BlockFile] = {}
    for item in [given] if isinstance(given, str) else given or ():
        name, _, file = (part.strip() for part in str(item).partition("="))
        if not (name and file):
            raise ValueError(f"--block takes NAME=FILE, as in blood=assays.csv; got {item!r}.")
        if name in (LONE, *files):
            raise ValueError(f"--block: the name {name} is taken. The first file is called {LONE}.")
        path, _, variable = file.rpartition(":")
        has_variable = not os.path.exists(file) and os.path.exists(path)
        files[name] = (
            BlockFile(Path(path), variable) if has_variable else BlockFile(Path(file), None)
        )
    return files


def with_blocks(
    samples: LoadedSamples,
    known: Side,
    given: Any,
    *,
    by_position: bool,
    fitted: Mapping[str, Block],
) -> tuple[Values, list[str]]:
    """Join the blocks to all the samples that were read, and say how.

    `known` has the columns of X and of its table, among which are the samples' ids.
    """
    if samples.shape is None:
        raise InputError(f"The samples of {known.name} differ in shape, so they cannot be a block.")
    X = np.asarray(samples.X)
    parts, rows, how = {LONE: (X, Labelling(samples.axes))}, {LONE: np.arange(len(X))}, []
    for name, file in block_files(given).items():
        block, rows[name], paired = _paired(
            name, file, known, len(X), by_position, fitted.get(name)
        )
        parts[name] = np.asarray(block.X), Labelling(block.axes)
        has = (rows[name] >= 0) & has_block(block.X.astype(np.float32))[rows[name]]
        lacking = "" if has.all() else f"; {np.sum(~has)} of the {len(X)} samples lack it"
        read = f"Read the block {name}, of shape {block.shape}, from {file.path}"
        how.append(f"{read}, paired {paired}{lacking}.")
    return side_by_side(parts, rows, {}), how


def _paired(
    name: str, file: BlockFile, known: Side, count: int, by_position: bool, fitted: Block | None
) -> tuple[LoadedSamples, Indices, str]:
    """Return a block, each sample's row in it or -1, and how that was told."""
    hints: dict[str, Any] = {"variable": file.variable}
    is_table = suffix(file.path) in TEXT_SUFFIXES
    # A table may have further columns, with ids.
    if fitted is not None and not is_table:
        hints |= {"sample_shape": fitted.shape, "fitted": fitted.axes}
    try:
        block, failure = load_samples(file.path, n_samples=count, **hints), None
    except ValueError as error:
        block, failure = load_samples(file.path, **hints), error
    whose = f"The block {name} ({file.path})"
    if not block.shape:
        raise InputError(f"{whose} needs samples of one shape, each with several entries.")
    block = _with_id_columns(block, file.path, known) if is_table else block
    ids = Side(whose, block.ids if block.names is None else ids_of_files(block.names))
    pairing = None if by_position else rows_in_block(known, ids, "add --id none")
    if pairing is not None:
        n_spare = len(block.X) - len(set(pairing.rows.tolist()) - {-1})
        if n_spare:
            warn(f"{whose} has {n_spare} rows whose ids {known.name} lacks. They are left out.")
        return block, pairing.rows, f"by {listed(pairing.titles)}"
    if failure is not None:
        raise InputError(
            f"{whose} must have ids that {known.name} has too, or a row for each of its {count} "
            f"samples, with NaN for those that lack it. {failure}"
        )
    return block, np.arange(count), "by position"


def ids_of_files(names: Sequence[str]) -> dict[str, Values]:
    stems = [without_suffix(Path(name).name) for name in names]
    return {"file": np.array(stems), "id": np.array([beginnings(stem)[0] for stem in stems])}


def _with_id_columns(block: LoadedSamples, path: Path, known: Side) -> LoadedSamples:
    """Take from a table its columns of ids, such as a session or a record number."""
    (axis, *others), X = block.axes or (Axis(),), block.X
    if others or axis.labels is None or axis.is_numeric:
        return block
    with recorded():
        table = read_labels(path, header=True)
    ours = {name_key(title): cells for title, cells in known.columns.items()}
    ids = {}
    for title, cells in all_cells(table).items() if len(table) == len(X) else ():
        is_unique = all(len(set(c)) == len(c) > 0 for c in (cells, ours.get(name_key(title), ())))
        is_measured = any(is_number(cell) and not cell.isdecimal() for cell in spelt(cells))
        if (names_ids(title) or is_unique) and not is_measured:
            ids[title] = cells
    kept = np.flatnonzero(~np.isin(axis.labels, list(ids)))
    if not (ids and len(kept)):
        return block
    return replace(block, X=X[:, kept], axes=(taken(axis, kept),), ids={**block.ids, **ids})
