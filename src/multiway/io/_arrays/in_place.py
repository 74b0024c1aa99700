"""Samples that stay in their file, and are read from it in blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from multiway._algebra.arrays import row_blocks
from multiway._base.types import Values
from multiway._data.local import LocalSamples
from multiway.io._formats.files import reading

_SHARD_ENTRIES = 2**25


class FileSamples(LocalSamples):
    """The array that `opener` finds at `path`, with zeros where a sample's `mask` is false."""

    def __init__(
        self,
        path: Path,
        opener: Callable[[Path], Any],
        axes: Sequence[int],
        mask: Values | None = None,
    ) -> None:
        self.path = path.absolute()
        self.reopen = partial(FileSamples, self.path, opener, axes, mask=mask)
        """Unlike an open file, this can be sent to another process."""
        self._array = source = opener(path)
        if mask is not None or not isinstance(source, np.ndarray):
            inside = None if mask is None else mask[np.newaxis].transpose(np.argsort(axes))
            source = _Blocks(path, source, inside)
        super().__init__(source, axes)

    @property
    def slowness(self) -> str | None:
        """Why a pass over the samples takes longer than reading the file, if it does."""
        array = self._array
        if getattr(array, "compression", None) or getattr(array, "compressors", None):
            return "The file is compressed"
        is_fortran = isinstance(array, np.ndarray) and np.isfortran(array)
        order = range(self.ndim)[:: -1 if is_fortran else 1]
        stored, wanted = ([k for k in axes if array.shape[k] > 1] for axes in (order, self.order))
        return None if stored == wanted else "The file holds the axes in another order"

    def shards(self, at_least: int) -> list[slice]:
        """Cut the samples into about equal runs, of whole chunks where those are thin enough."""
        count = at_least * math.ceil(self.size / _SHARD_ENTRIES / at_least)
        height, chunk = math.ceil(len(self) / count), self._chunks[0]
        return list(row_blocks(len(self), 1, height // chunk * chunk or height))

    def slab(self, part: slice) -> LocalSamples:
        """Return all the samples, cut to a run of their mode 0."""
        return LocalSamples(_Slab(self.source, self.order[1], part), self.order)


class _Slab:
    """A run along one axis of a stored array, unread."""

    def __init__(self, array: Any, axis: int, part: slice) -> None:
        self._array, self._axis, self._kept = array, axis, range(part.start, part.stop)
        self.shape = (*array.shape[:axis], len(self._kept), *array.shape[axis + 1 :])
        self.dtype, self.chunks = array.dtype, getattr(array, "chunks", None)

    def __getitem__(self, key: tuple[slice, ...]) -> Any:
        kept = self._kept[key[self._axis]]
        return self._array[*key[: self._axis], slice(kept.start, kept.stop), *key[self._axis + 1 :]]


class _Blocks:
    """Slices of a stored array, masked, with errors that name the file."""

    def __init__(self, path: Path, array: Any, inside: Values | None) -> None:
        self._path, self._array = path, array
        self._inside = None if inside is None else np.broadcast_to(inside, array.shape)
        self.shape, self.dtype = array.shape, array.dtype
        self.chunks = getattr(array, "chunks", None)

    def __getitem__(self, key: tuple[slice, ...]) -> Values:
        with reading(self._path, "an array of samples"):
            block = np.asarray(self._array[key])
        if self._inside is None:
            return block
        return np.where(self._inside[key], block, block.dtype.type(0))
