"""Unfoldings and mode products of a batch of tensors, and sums and products of a lone one."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from multiway._algebra.arrays import Array, namespace
from multiway._base.types import Floats, Shape, Values


def swap(tensor: Array, first: int, second: int) -> Array:
    """Exchange two axes."""
    order = list(range(tensor.ndim))
    order[first], order[second] = second, first
    return namespace(tensor).permute_dims(tensor, tuple(order))


def unfold(tensor: Array, axis: int) -> Array:
    """Return `(batch, n_axis, rest)`, with the columns in TensorLy's order."""
    xp = namespace(tensor)
    order = (0, axis, *range(1, axis), *range(axis + 1, tensor.ndim))
    return xp.reshape(xp.permute_dims(tensor, order), (tensor.shape[0], tensor.shape[axis], -1))


def fold(matrix: Array, axis: int, shape: Shape) -> Array:
    """Invert `unfold`. The size along `axis` is the matrix's, whatever `shape` has there."""
    xp = namespace(matrix)
    moved = xp.reshape(matrix, (shape[0], matrix.shape[1], *shape[1:axis], *shape[axis + 1 :]))
    return xp.permute_dims(moved, (0, *range(2, axis + 1), 1, *range(axis + 1, len(shape))))


def mode_product(tensor: Array, matrix: Array, axis: int) -> Array:
    """Multiply every fibre along `axis` by its problem's matrix."""
    return fold(matrix @ unfold(tensor, axis), axis, tensor.shape)


def is_tall(shape: Shape, axis: int) -> bool:
    """Tell whether the unfolding along `axis` has more rows than columns."""
    return shape[axis] ** 2 > math.prod(shape[1:])


def unfold_wide(tensor: Array, axis: int) -> Array:
    """Return the unfolding or its transpose, whichever has fewer rows."""
    matrix = unfold(tensor, axis)
    return matrix.mT if is_tall(tensor.shape, axis) else matrix


def fold_wide(matrix: Array, axis: int, shape: Shape) -> Array:
    """Invert `unfold_wide`."""
    return fold(matrix.mT if is_tall(shape, axis) else matrix, axis, shape)


def outer(vectors: Sequence[Floats]) -> Floats:
    """Return the outer product of NumPy vectors: one tensor, with no batch axis."""
    return functools.reduce(np.multiply.outer, vectors)


def slice_sums(tensor: Values, mode: int) -> Floats:
    """Sum each slice of one NumPy tensor along a mode, in a shape that broadcasts against it."""
    others = tuple(axis for axis in range(tensor.ndim) if axis != mode)
    return np.asarray(tensor.sum(axis=others, keepdims=True))
