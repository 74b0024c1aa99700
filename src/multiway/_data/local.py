"""Samples that this process can read: an array, a memory map, or a Zarr or HDF5 array."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from multiway._algebra.arrays import Array, row_blocks
from multiway._algebra.matmul import matmul
from multiway._base import memory
from multiway._base.types import Floats, Indices, Values
from multiway._data import blocks
from multiway._data.labelled import labelled
from multiway._data.samples import RowWork, Samples, SumWork, added, joined, unmasked


class LocalSamples(Samples):
    """`source` needs `shape`, `dtype` and slicing. `order` reorders it, as `np.transpose` does."""

    def __init__(self, source: Any, order: Sequence[int] | None = None) -> None:
        self.source = source
        self.order = tuple(range(len(source.shape)) if order is None else order)
        self.shape = tuple(int(source.shape[axis]) for axis in self.order)
        self.dtype = np.dtype(source.dtype).newbyteorder("=")
        self._is_array = isinstance(source, np.ndarray)
        chunks = getattr(source, "chunks", None)
        # Dask lists the size of every chunk.
        self._chunks = [int(np.max(chunks[axis])) if chunks else 1 for axis in self.order]

    def collect(self, work: RowWork, *arguments: Array) -> list[Values]:
        return joined([work(self._panel(rows), *arguments) for rows in self._runs()])

    def total(self, work: SumWork, values: Array, *arguments: Array) -> Values:
        return added(
            work(self._panel(rows), values[..., rows], *arguments) for rows in self._runs()
        )

    def loaded(self) -> Values:
        return self.read(slice(0, len(self))) if self._is_array else super().loaded()

    def kernel(self, centre: Array, roots: Array | None = None) -> Floats:
        # Slabs of mode 0 are thin enough for all samples at once, unless chunks are too thick.
        n_samples, n_slices = self.shape[:2]
        stride = math.prod(self.shape[2:])
        thickness = _whole_chunks(blocks.PANEL // 4 // (n_samples * stride), self._chunks[1])
        kernel = np.zeros((n_samples, n_samples))
        for slab in row_blocks(n_slices, 1, thickness):
            columns = slice(slab.start * stride, slab.stop * stride)
            runs = list(row_blocks(n_samples, columns.stop - columns.start, 2 * blocks.PANEL))

            def tile(rows: slice, slab: slice = slab, columns: slice = columns) -> Array:
                block = self.read(rows, slab).astype(np.float64, order="C")
                block = block.reshape(len(block), -1)
                block -= centre[columns]
                if roots is not None:
                    # Entries that a mask leaves out may be NaN.
                    block[:, roots[columns] == 0] = 0
                    block *= roots[columns]
                return block

            for index, rows in enumerate(runs):
                held = tile(rows)
                kernel[rows, rows] += matmul(held, held.T)
                for earlier in runs[:index]:
                    kernel[rows, earlier] += matmul(held, tile(earlier).T)
        return np.tril(kernel) + np.tril(kernel, -1).T

    def read(self, rows: slice, slab: slice = slice(None)) -> Values:
        parts = dict(zip(self.order, (rows, slab), strict=False))
        block = self.source[tuple(parts.get(axis, slice(None)) for axis in range(self.ndim))]
        # Converting a Dask array directly would drop its mask.
        block = block.compute() if hasattr(block, "compute") else block
        return unmasked(np.asanyarray(block).transpose(self.order), rows.start)

    def _panel(self, rows: slice) -> Values:
        block = np.ascontiguousarray(self.read(rows), dtype=self.dtype)
        return block.reshape(len(block), -1)

    def _runs(self) -> Iterator[slice]:
        size = math.prod(self.shape[1:])
        height = _whole_chunks(blocks.PANEL // size, self._chunks[0])
        # A panel grows to hold whole chunks, which would otherwise be decoded several times.
        height = min(height, max(1, blocks.LARGE // size))
        if self._is_array:
            view = self.source.transpose(self.order)
            height = len(self) if view.flags.c_contiguous and view.dtype.isnative else height
        return row_blocks(len(self), 1, height)


class MappedSamples(LocalSamples):
    """A memory map."""

    def for_numpy(self) -> Samples:
        # A small one may be an ordinary array that joblib has handed to a worker.
        if self.source.nbytes < 8 * blocks.LARGE:
            return ArraySamples(self.loaded()).labelled(self.labelling)
        return self


class ArraySamples(LocalSamples):
    """An ordinary NumPy array."""

    in_memory = True

    def take(self, rows: Indices) -> Samples:
        if memory.fits(self.source[0].nbytes * len(rows)):
            return ArraySamples(self.source[rows]).labelled(self.labelling.take(rows))
        return super().take(rows)

    def masked(self, mask: Values) -> Samples:
        return ArraySamples(np.where(mask, self.source, self.dtype.type(0)))

    def contiguous(self) -> Samples:
        # Gathering scattered entries would slow down every pass several times.
        if memory.fits(2 * self.source.nbytes):
            return ArraySamples(np.ascontiguousarray(self.source))
        return self

    def unwrapped(self) -> Values:
        return labelled(self.loaded(), self.labelling)

    def require_finite(self) -> None:
        # A sum reads X once and allocates nothing. It can overflow, so it only raises suspicion.
        with np.errstate(over="ignore", invalid="ignore"):
            if self.dtype.kind == "f" and not np.isfinite(self.source.sum()):
                super().require_finite()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Values:
        return np.array(self.source, dtype=dtype, copy=copy)


def _whole_chunks(count: int, chunk: int) -> int:
    return max(1, count // chunk) * chunk
