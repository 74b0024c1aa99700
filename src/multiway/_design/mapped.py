"""Centred samples under a linear map: held in memory if they are few, and otherwise streamed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from multiway._algebra.arrays import row_blocks
from multiway._algebra.maps import Factors, Step, applied, transposed
from multiway._algebra.matmul import matmul
from multiway._base import memory
from multiway._base.types import Floats, Indices, Shape
from multiway._data import blocks
from multiway._design.streamed import StreamedDesign

# The samples, their map by one prior, and the temporary arrays of the next.
_COPIES = 5
# With more entries in all, products with X take most of the time, and float32 halves it.
_MOST_IN_DOUBLE = 50_000

MappedDesign: TypeAlias = "HeldDesign | _Streamed"
"""Its methods take and return `(n_vectors, n_samples)` values and tensors like the samples."""


def mapped_design(
    design: StreamedDesign, factors: Floats, *, precise: bool, may_round: bool = False
) -> MappedDesign:
    """Return the centred samples times a factor for each entry, which brings them near unit size.

    The precision never depends on where they lie, so neither does a model. `may_round` tells that
    a float32 product loses little even if it is centred afterwards.
    """
    size = design.samples.size
    dtype = np.dtype(np.float64 if precise or size <= _MOST_IN_DOUBLE else np.float32)
    may_round &= dtype == np.float32
    return _Streamed(design, dtype, (Factors(factors),), may_round).held_if_small()


def working_bytes(shape: Shape) -> float:
    """Return the least memory that a kernel of such samples takes."""
    return 8.0 * _COPIES * min(math.prod(shape), max(blocks.PANEL // 4, math.prod(shape[1:])))


class HeldDesign:
    """Samples in memory, as they are."""

    def __init__(self, array: Floats) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array.dtype
        self._flat = array.reshape(len(array), -1)
        self.n_entries = self._flat.shape[1]

    def for_iterations(self) -> MappedDesign:
        """Return the same samples for a solver that multiplies them often, and only roughly."""
        return self

    def rows(self, chosen: Indices) -> Floats:
        """Return some of the samples as an array."""
        return self._array[chosen]

    def forward(self, coef: Floats) -> Floats:
        """Return each tensor's inner product with each sample, in float64."""
        rows = coef.reshape(len(coef), -1).astype(self.dtype, copy=False)
        return np.asarray(matmul(rows, self._flat.T), np.float64)

    def adjoint(self, values: Floats) -> Floats:
        """Return, for each row of values, the sum of the samples times their values."""
        sums = matmul(values.astype(self.dtype, copy=False), self._flat)
        return sums.reshape(-1, *self.shape[1:])

    def kernel(self, steps: Sequence[Step]) -> Floats:
        """Return the inner products of the samples after further steps, in float64."""
        flat = self._after(steps).reshape(self._flat.shape)
        return matmul(flat, flat.T).astype(np.float64, copy=False)

    def _after(self, steps: Sequence[Step]) -> Floats:
        if not steps:
            return self._array
        # A few samples at a time stay in the processor's cache through all the steps.
        result = np.empty_like(self._array)
        for rows in row_blocks(len(result), self.n_entries, blocks.CACHE):
            result[rows] = applied(steps, self._array[rows])
        return result


@dataclass
class _Streamed:
    """The steps are applied to coefficients, so that X is only ever multiplied, where it lies."""

    design: StreamedDesign
    dtype: np.dtype[Any]
    steps: tuple[Step, ...]
    may_round: bool
    is_rough: bool = False

    def __post_init__(self) -> None:
        self.shape = self.design.samples.shape
        self.n_entries = math.prod(self.shape[1:])

    def held_if_small(self) -> MappedDesign:
        samples = self.design.samples
        most = blocks.LARGE if samples.in_memory else blocks.PANEL
        if samples.size > most or not memory.fits(_COPIES * self.dtype.itemsize * samples.size):
            return self
        return HeldDesign(self.rows(np.arange(len(samples))))

    def for_iterations(self) -> MappedDesign:
        return replace(self, is_rough=self.may_round)

    def rows(self, chosen: Indices) -> Floats:
        result = np.empty((len(chosen), *self.shape[1:]), self.dtype)
        for part in row_blocks(len(chosen), self.n_entries, blocks.BLOCK):
            centred = self.steps[0](self.design.rows(chosen[part]))
            result[part] = applied(self.steps[1:], centred.astype(self.dtype, copy=False))
        return result

    def forward(self, coef: Floats) -> Floats:
        scaled = self.steps[0](applied(transposed(self.steps[1:]), coef).astype(np.float64))
        return np.asarray(self.design.forward(scaled[None], rough=self.is_rough)[0])

    def adjoint(self, values: Floats) -> Floats:
        sums = self.steps[0](self.design.adjoint(values[None], rough=self.is_rough)[0])
        return applied(self.steps[1:], sums.astype(self.dtype, copy=False))

    def kernel(self, steps: Sequence[Step]) -> Floats:
        n_samples, whole = self.shape[0], replace(self, steps=(*self.steps, *steps))
        # Each block of samples costs a pass over X, so a larger X gets larger blocks.
        entries = int(np.clip(math.prod(self.shape) // 16, blocks.PANEL // 4, blocks.LARGE))
        size = memory.how_many(max(1, entries // self.n_entries), 8.0 * _COPIES * self.n_entries)
        kernel = np.empty((n_samples, n_samples))
        for rows in row_blocks(n_samples, 1, size):
            kernel[rows] = whole.forward(whole.rows(np.arange(n_samples)[rows]))
        return (kernel + kernel.T) / 2
