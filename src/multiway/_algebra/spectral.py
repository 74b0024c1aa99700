"""Singular values of unfoldings: norms, ranks and shrinkage.

Decomposing the Gram matrix of an unfolding's shorter side is several times faster than an SVD.
It gives the largest singular value to full precision, but small ones only to 1e-8 of the largest,
so values that enter a certificate never come from its small eigenvalues.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from multiway._algebra.arrays import Array, cast_like, in_double, namespace, on_host
from multiway._algebra.tensors import fold_wide, is_tall, unfold_wide
from multiway._base.types import Indices, Shape

RANK_TOLERANCE = 1e-6
"""Singular values below this share of the largest do not count towards a rank."""

NO_SPECTRUM = (np.empty(0),) * 3
"""The last three fields of a `Shrunk` from a proximal map that does not work on singular values."""

_TINY = 1e-300
# In Gram matrices of this size or more, only the leading eigenvectors are refined between calls.
_LEAST_TRACKED = 48
# Those are the ones whose singular values exceed this share of the threshold, and a few spares.
_APART = 0.8
_SPARE_VECTORS = 4


@dataclass(frozen=True)
class Shrunk:
    """A tensor whose singular values along `axis` were shrunk."""

    tensor: Array
    axis: int
    vectors: Array
    """Singular vectors of the unfolding's shorter side, in columns, the strongest last."""
    kept: Array
    """The share of each singular value that is left."""
    values: Array
    """Those singular values, before shrinking. Small ones may be left out with their vectors."""

    @cached_property
    def basis(self) -> Array:
        """The vectors that are left, padded with zero columns to the batch's top rank."""
        xp = namespace(self.kept)
        alive = xp.astype(self.kept > 0, self.kept.dtype)
        start = alive.shape[1] - max(1, int(xp.max(xp.sum(alive, axis=1))))
        return self.vectors[:, :, start:] * alive[:, None, start:]

    def in_double(self) -> Shrunk:
        """Return the tensor in float64, without the rounding that would raise its rank."""
        tensor = in_double(self.tensor)
        if tensor is self.tensor:
            return self
        if self.kept is NO_SPECTRUM[0]:
            return replace(self, tensor=tensor)
        basis, matrix = self.basis, unfold_wide(tensor, self.axis)
        return replace(self, tensor=_folded(basis, basis.mT @ matrix, self.axis, tensor.shape))

    def trace_norm(self) -> Array:
        """Return the trace norm. Errors in the vectors can only raise it, and at second order."""
        xp = namespace(self.kept)
        rows = self.basis.mT @ unfold_wide(self.tensor, self.axis)
        return xp.sum(xp.sqrt(xp.vecdot(rows, rows)), axis=1)


def shrink(tensor: Array, axis: int, threshold: Array, last: Shrunk | None = None) -> Shrunk:
    """Apply the proximal map of `threshold` times the trace norm along `axis`.

    Given the `last` result of an iteration, the map may be off by a share of the change since.
    """
    xp = namespace(tensor)
    matrix = unfold_wide(tensor, axis)
    gram = in_double(matrix @ matrix.mT)
    is_large = gram.shape[1] >= _LEAST_TRACKED and on_host(gram)
    tracked = _tracked(gram, threshold, last) if is_large and last is not None else None
    squares, vectors = tracked or xp.linalg.eigh(gram)
    values = xp.sqrt(xp.maximum(squares, _TINY))
    kept = xp.maximum(values - threshold[:, None], 0.0) / values
    width = max(1, xp.count_nonzero(kept, axis=1).max()) if is_large else gram.shape[1]
    if 2 * width < gram.shape[1]:
        # With so few vectors left, two thin products are faster than one square one.
        basis = vectors[:, :, -width:]
        left, matrix = basis * kept[:, None, -width:], cast_like(basis, matrix).mT @ matrix
    else:
        left = (vectors * kept[:, None, :]) @ vectors.mT
    shrunk = _folded(cast_like(left, matrix), matrix, axis, tensor.shape)
    return Shrunk(shrunk, axis, vectors, kept, values)


def _folded(left: Array, right: Array, axis: int, shape: Shape) -> Array:
    """Return the tensor whose wide unfolding is this product, in C order if that costs nothing."""
    if (axis == len(shape) - 1) != is_tall(shape, axis):
        return fold_wide((right.mT @ left.mT).mT, axis, shape)
    return fold_wide(left @ right, axis, shape)


def _tracked(gram: Array, threshold: Array, last: Shrunk) -> tuple[Array, Array] | None:
    """Refine the last leading eigenvectors by the power method, if they stand well apart."""
    xp, near = namespace(gram), _APART * threshold[:, None]
    count = int(xp.count_nonzero(last.values > near, axis=1).max()) + _SPARE_VECTORS
    if 2 * count > gram.shape[1] or count > last.vectors.shape[2] + _SPARE_VECTORS // 2:
        return None
    basis = last.vectors[:, :, -count:]
    for _ in range(2):
        basis = xp.linalg.qr(gram @ basis)[0]
    squares, turn = xp.linalg.eigh(basis.mT @ gram @ basis)
    return (squares, basis @ turn) if xp.all(squares[:, :1] < near**2) else None


def operator_norm(tensor: Array, axis: int) -> Array:
    """Return the largest singular value of the unfolding."""
    xp = namespace(tensor)
    return xp.sqrt(xp.maximum(_squared_singular_values(tensor, axis)[:, -1], 0.0))


def trace_norm(tensor: Array, axis: int) -> Array:
    """Return the sum of the unfolding's singular values."""
    xp = namespace(tensor)
    return xp.sum(xp.linalg.svdvals(unfold_wide(tensor, axis).mT), axis=1)


def rank(tensor: Array, axis: int, rank_floor: float = 0.0) -> Indices:
    """Count the unfolding's singular values above both `rank_floor` and `RANK_TOLERANCE`."""
    xp, squares = namespace(tensor), _squared_singular_values(tensor, axis)
    least = xp.maximum(RANK_TOLERANCE**2 * squares[:, -1:], rank_floor**2)
    return xp.count_nonzero(squares > least, axis=1)


def _squared_singular_values(tensor: Array, axis: int) -> Array:
    matrix = unfold_wide(tensor, axis)
    return namespace(tensor).linalg.eigvalsh(matrix @ matrix.mT)
