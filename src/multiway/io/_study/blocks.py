"""Reading further blocks of measurements, and pairing them with the samples of X."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from multiway._base.names import first_few
from multiway._base.types import Indices, Values
from multiway._base.warnings import warn
from multiway._data.ids import INDEX, Side, beginnings, counts_rows, find_ids, names_ids, spelt
from multiway._data.labelled import Block, Labelling
from multiway._data.multiblock import LONE, has_block, rows_by_id, side_by_side
from multiway.io._arrays.samples import LoadedSamples, load_samples
from multiway.io._formats.files import InputError, without_suffix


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
    if fitted is not None:
        hints |= {"sample_shape": fitted.shape, "fitted": fitted.axes}
    try:
        block, failure = load_samples(file.path, n_samples=count, **hints), None
    except ValueError as error:
        block, failure = load_samples(file.path, **hints), error
    if block.shape is None or not block.shape:
        raise InputError(
            f"--block {name}: the samples of {file.path} need one shape, with a mode or more."
        )
    whose, ids = f"The block {name} ({file.path})", _ids(block)
    link = None if by_position else _shared_ids(known, ids)
    if link is not None:
        title, samples, own = link
        rows = rows_by_id(samples, own, whose)
        spare = np.delete(own, rows[rows >= 0])
        if len(spare):
            warn(
                f"{whose} has ids that {known.name} lacks, which are left out: {first_few(spare)}."
            )
        return block, rows, f"by {title}"
    named = [cells for title, cells in ids.items() if names_ids(title) and not counts_rows(cells)]
    has_ids = any(
        names_ids(title) and not counts_rows(spelt(cells)) for title, cells in known.columns.items()
    )
    if named and not by_position and (has_ids or block.names):
        raise InputError(
            f"{whose} has ids such as {named[0][0]}, and {known.name} has none of them. Give both "
            "the same ids. If they are in the same order, add --id none."
        )
    if failure is not None:
        raise InputError(
            f"{whose} must have ids that {known.name} has too, or a row for each of its {count} "
            f"samples, with NaN for those that lack it. {failure}"
        )
    return block, np.arange(count), "by position"


def _ids(block: LoadedSamples) -> dict[str, list[str]]:
    if block.names is None:
        return {title: spelt(cells) for title, cells in block.ids.items()}
    names = [without_suffix(Path(name).name) for name in block.names]
    return {"file": names, "id": [beginnings(name)[0] for name in names]}


def _shared_ids(
    known: Side, ids: Mapping[str, list[str]]
) -> tuple[str, list[str], list[str]] | None:
    """Return the column of the samples that finds most rows of a block, its ids and the block's."""
    best, most = None, 0
    for own_title, own in ids.items():
        is_distinct = len(set(own)) == len(own)
        for title, cells in known.columns.items():
            samples = spelt(cells)
            is_namesake = title.casefold() == own_title.casefold()
            # Row numbers fit any other row numbers, and a column such as sex any other of its kind.
            is_counted = (counts_rows(own) or counts_rows(samples)) and not (
                is_namesake and title != INDEX
            )
            if (
                is_counted
                or not (names_ids(own_title) or is_distinct)
                or not (is_namesake or names_ids(title))
            ):
                continue
            found = len({rows[0] for rows in find_ids(samples, [[each] for each in own]) if rows})
            if found > most:
                best, most = (title, samples, own), found
    return best
