"""How a sample's entries map to the columns of the design matrix."""

from __future__ import annotations

import math

import numpy as np

from multiway._algebra.arrays import (
    Array,
    Flags,
    asarray_like,
    cast_like,
    namespace,
    row_blocks,
    to_numpy,
)
from multiway._algebra.symmetry import Pair, is_symmetric, square_pairs
from multiway._algebra.tensors import swap

_ROUNDING = 4 * math.ulp(1.0)
# Mirrored entries may also differ by this share of their spread over the samples.
_NEGLIGIBLE = 1e-12
_FEW_SAMPLES = 15
# If more of the entries are in use, gathering them takes longer than multiplying by the zeros.
_NEARLY_ALL = 0.75


class FlatLayout:
    """One column per entry."""

    mirror: Pair | None = None

    def __init__(self, sample_shape: tuple[int, ...]) -> None:
        self.sample_shape = sample_shape
        self.n_columns = self._n_entries = math.prod(sample_shape)

    def pack(self, tensors: Array) -> Array:
        """Map `(a, ..., *sample_shape)` to `(a, b, n_columns)`."""
        return namespace(tensors).reshape(tensors, (tensors.shape[0], -1, self._n_entries))

    def unpack(self, columns: Array) -> Array:
        """Apply the adjoint of `pack`."""
        return namespace(columns).reshape(columns, (*columns.shape[:2], *self.sample_shape))


class SymmetricLayout(FlatLayout):
    """One column per pair of mirrored entries, which halves covariances and connectomes.

    The columns are an orthonormal basis of the symmetric tensors, so Gram matrices are unchanged.
    """

    def __init__(self, sample_shape: tuple[int, ...], modes: Pair, like: Array) -> None:
        super().__init__(sample_shape)
        self.mirror = modes
        entries = np.arange(self.n_columns)
        twins = np.swapaxes(entries.reshape(sample_shape), *modes).ravel()
        first, column = np.unique(np.minimum(entries, twins), return_inverse=True)
        scale = np.where(twins[first] == first, 1.0, math.sqrt(0.5))
        self.n_columns = len(first)
        self._first = asarray_like(first, like)
        self._second = asarray_like(twins[first], like)
        self._column = asarray_like(column, like)
        self._scale = asarray_like(scale, like)
        self._half_scale = asarray_like(0.5 / scale, like)

    def pack(self, tensors: Array) -> Array:
        xp = namespace(tensors)
        entries = super().pack(tensors)
        pairs = xp.take(entries, self._first, axis=2) + xp.take(entries, self._second, axis=2)
        return pairs * cast_like(self._half_scale, pairs)

    def unpack(self, columns: Array) -> Array:
        scaled = columns * cast_like(self._scale, columns)
        return super().unpack(namespace(columns).take(scaled, self._column, axis=2))


class MaskedLayout(FlatLayout):
    """No column for entries that are zero in all samples: a margin, or what a mask left out."""

    def __init__(self, sample_shape: tuple[int, ...], used: Flags, like: Array) -> None:
        super().__init__(sample_shape)
        self.n_columns = int(used.sum())
        self._entries = asarray_like(np.flatnonzero(used), like)
        self._column = asarray_like(np.maximum(np.cumsum(used) - 1, 0), like)
        self._used = asarray_like(used.astype(np.float64), like)

    def pack(self, tensors: Array) -> Array:
        return namespace(tensors).take(super().pack(tensors), self._entries, axis=2)

    def unpack(self, columns: Array) -> Array:
        entries = namespace(columns).take(columns, self._column, axis=2)
        entries *= cast_like(self._used, entries)
        return super().unpack(entries)


def find_layout(X: Array) -> FlatLayout:
    """Return the most compact layout that represents X to rounding."""
    shape = tuple(X.shape[1:])
    for first, second in square_pairs(shape):
        if _mirrors_to_rounding(X, (first + 1, second + 1)):
            return SymmetricLayout(shape, (first, second), X)
    used = np.zeros(math.prod(shape), dtype=bool)
    for rows in row_blocks(X.shape[0], len(used)):
        used |= to_numpy(namespace(X).any(X[rows, ...] != 0, axis=0)).ravel()
        if used.mean() > _NEARLY_ALL:
            return FlatLayout(shape)
    return MaskedLayout(shape, used, X) if used.any() else FlatLayout(shape)


def _mirrors_to_rounding(X: Array, axes: Pair) -> bool:
    """Tell whether mirrored entries differ by rounding only.

    Each pair is judged by its own size and spread, so no large entry or sample hides the others.
    """
    xp, spread = namespace(X), None
    for rows in row_blocks(X.shape[0], math.prod(X.shape[1:])):
        block = xp.astype(X[rows, ...], xp.float64, copy=False)
        if xp.all(block == swap(block, *axes)):
            continue
        # Most samples fail this loose test, which saves finding the spread.
        if not is_symmetric(block, axes, 4 * _ROUNDING, xp.max(xp.abs(block))):
            return False
        if spread is None:
            spread = _typical_spread(X)
        if not is_symmetric(block, axes, _ROUNDING, _NEGLIGIBLE / _ROUNDING * spread):
            return False
    return True


def _typical_spread(X: Array) -> Array:
    """Return each entry's median absolute deviation over a few of the samples."""
    xp, step = namespace(X), max(1, X.shape[0] // _FEW_SAMPLES)
    pilot = to_numpy(xp.astype(X[::step, ...], xp.float64))
    return asarray_like(np.median(np.abs(pilot - np.median(pilot, axis=0)), axis=0), X)
