"""CP coefficients: sums of rank-one tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from multiway._algebra.arrays import Array, namespace
from multiway._algebra.maps import leading_signs
from multiway._algebra.tensors import swap
from multiway._base.types import Floats, Shape
from multiway._objective.factors import (
    Factors,
    Family,
    Random,
    contract_last,
    contract_middle,
    split_product,
)


class CP(Family):
    """Sums of rank-one tensors. The rank is capped where every tensor is already within reach."""

    def __init__(self, shape: Shape, n_outputs: int, rank: int) -> None:
        self.shape = shape
        self.n_outputs = n_outputs
        self.head_is_free = n_outputs > 1
        self.rank = min(rank, n_outputs * math.prod(shape) // max(n_outputs, *shape))

    def partials(self, samples: Floats, modes: Sequence[Floats]) -> list[Floats]:
        return [swap(part, 0, 1) for part in _cp_partials(samples[None, ...], modes)]

    def features(self, partial: Floats, mode: int, matrix: Floats, at: Factors) -> Floats:
        return (partial.swapaxes(0, 1) @ matrix.T[:, :, None])[:, :, 0].T

    def gradients(self, partial: Floats, mode: int, weights: Floats, at: Factors) -> Floats:
        return partial * weights[:, :, None]

    def gradient(self, partial: Floats, mode: int, weights: Floats, at: Factors) -> Floats:
        return (np.ascontiguousarray(weights.T)[:, None, :] @ partial.swapaxes(0, 1))[:, 0, :]

    def tensor(self, factors: Factors) -> Floats:
        rest = _khatri_rao([factors.head, *factors.modes[:-1]])
        return np.reshape(rest.T @ factors.modes[-1].T, (self.n_outputs, *self.shape))

    def balance(self, factors: Factors) -> Factors:
        free = self._free(factors)
        if len(free) == 2:
            return self._from_free(split_product(*free))
        sizes = np.array([np.linalg.norm(matrix, axis=0) for matrix in free])
        scales = np.prod(sizes ** (1 / len(free)), axis=0) / np.where(sizes > 0, sizes, 1.0)
        return self._from_free([matrix * row for matrix, row in zip(free, scales, strict=True)])

    def prune(self, factors: Factors, least: float) -> Factors | None:
        alive = np.sum(factors.modes[0] ** 2, axis=0) > least
        return self._from_free([m[:, alive] for m in self._free(factors)]) if alive.any() else None

    def spare_rank(self, factors: Factors | None) -> int:
        return self.rank - (0 if factors is None else factors.head.shape[1])

    def admissible(self, factors: Factors | None, direction: Floats) -> Floats:
        return direction

    def add(self, factors: Factors | None, weight: float, vectors: Sequence[Floats]) -> Factors:
        free = list(vectors) if self.head_is_free else [vectors[1] * vectors[0], *vectors[2:]]
        columns = [vector[:, None] * weight ** (1 / self.degree) for vector in free]
        if factors is not None:
            columns = [np.hstack(pair) for pair in zip(self._free(factors), columns, strict=True)]
        return self._from_free(columns)

    def random(self, rng: Random) -> Factors:
        return self._from_free([rng.normal(size=(size, self.rank)) for size in self._sizes])

    def normal_form(self, factors: Factors | None) -> tuple[Floats, list[Floats]]:
        free = [np.zeros((size, self.rank)) for size in self._sizes]
        if factors is not None:
            for padded, matrix in zip(free, self._free(factors), strict=True):
                padded[:, : matrix.shape[1]] = matrix
        sizes = [np.linalg.norm(matrix, axis=0) for matrix in free]
        weights = np.prod(sizes, axis=0)
        for matrix, size in zip(free, sizes, strict=True):
            matrix /= np.where(weights > 0, size, np.inf)
            matrix[0, weights == 0] = 1.0
        # The first factor takes up the signs that the others give away.
        for matrix in free[1:]:
            signs = leading_signs(matrix)
            matrix *= signs
            free[0] *= signs
        order = np.argsort(-weights, kind="stable")
        return weights[order], [matrix[:, order] for matrix in free]

    @property
    def _sizes(self) -> tuple[int, ...]:
        return (self.n_outputs, *self.shape) if self.head_is_free else self.shape

    def _free(self, factors: Factors) -> list[Floats]:
        return [factors.head, *factors.modes] if self.head_is_free else factors.modes

    def _from_free(self, free: Sequence[Floats]) -> Factors:
        if self.head_is_free:
            return Factors(list(free[1:]), free[0])
        return Factors(list(free), np.ones((1, free[0].shape[1])))


def _khatri_rao(matrices: Sequence[Array]) -> Array:
    """Return `(rank, entries)`: each term's outer product, flattened."""
    xp = namespace(matrices[0])
    product = xp.reshape(xp.reshape(matrices[0].T, (-1,)), matrices[0].shape[::-1])
    for matrix in matrices[1:]:
        product = xp.reshape(product[:, :, None] * matrix.T[:, None, :], (matrix.shape[1], -1))
    return product


def _cp_partials(tensor: Array, modes: Sequence[Array]) -> list[Array]:
    """Map `(1 or rank, n, entries)` to one `(rank, n, n_k)` a mode, by halving the modes.

    Only the first halving reads whole samples, so any order costs two products with them.
    """
    xp, rank, (copies, n, entries) = namespace(tensor), modes[0].shape[1], tensor.shape
    if len(modes) == 1:
        return [xp.broadcast_to(tensor, (rank, n, entries))]
    sizes = np.cumprod([matrix.shape[0] for matrix in modes[:-1]])
    half = 1 + int(np.argmin(sizes + entries // sizes))
    before, after = _khatri_rao(modes[:half]), _khatri_rao(modes[half:])
    rows = xp.reshape(tensor, (copies, -1, after.shape[1]))
    matrices = xp.reshape(tensor, (copies, n, before.shape[1], -1))
    if copies == 1:
        right = swap(contract_middle(matrices[0, ...], before), 0, 1)
        left = contract_last(rows[0, ...], after)
    else:
        left, right = rows @ after[:, :, None], before[:, None, None, :] @ matrices
    return [
        *_cp_partials(xp.reshape(left, (rank, n, -1)), modes[:half]),
        *_cp_partials(xp.reshape(right, (rank, n, -1)), modes[half:]),
    ]
