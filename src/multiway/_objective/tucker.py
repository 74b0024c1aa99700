"""Tucker coefficients: a small core times a factor for each mode."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from multiway._algebra.arrays import namespace
from multiway._algebra.maps import fibres, leading_signs
from multiway._algebra.tensors import fold, unfold
from multiway._base.types import Floats, Shape
from multiway._objective.factors import (
    Factors,
    Family,
    Random,
    contract_last,
    contract_middle,
    split_product,
)

_BALANCING_SWEEPS = 2


class Tucker(Family):
    """A small core for each output, times shared factors. Ranks are capped at the sizes."""

    head_is_free = True

    def __init__(self, shape: Shape, n_outputs: int, ranks: Sequence[int]) -> None:
        self.shape = shape
        self.n_outputs = n_outputs
        self.ranks = tuple(min(rank, size) for rank, size in zip(ranks, shape, strict=True))

    def partials(self, samples: Floats, modes: Sequence[Floats]) -> list[Floats]:
        tensors = namespace(samples).reshape(samples, (-1, *self.shape))
        parts = _tucker_partials(tensors, modes, range(len(modes)))
        return [unfold(part, 1 + mode).mT for mode, part in enumerate(parts)]

    def features(self, partial: Floats, mode: int, matrix: Floats, at: Factors) -> Floats:
        n = len(partial)
        product = (partial.reshape(-1, len(matrix)) @ matrix).reshape(n, -1, matrix.shape[1])
        features: Floats = fold(product.mT, 1 + mode, (n, *_ranks(at))).reshape(n, -1)
        return features

    def gradients(self, partial: Floats, mode: int, weights: Floats, at: Factors) -> Floats:
        gradients: Floats = unfold(weights.reshape(-1, *_ranks(at)), 1 + mode) @ partial
        return gradients

    def gradient(self, partial: Floats, mode: int, weights: Floats, at: Factors) -> Floats:
        rows = fibres(weights.reshape(-1, *_ranks(at)), mode)
        return rows @ partial.reshape(-1, partial.shape[2])

    def tensor(self, factors: Factors) -> Floats:
        tensor = _core(factors)
        for mode, matrix in enumerate(factors.modes):
            tensor = _contract(tensor, matrix.T, mode)
        return tensor

    def balance(self, factors: Factors) -> Factors:
        core, modes = _core(factors), list(factors.modes)
        for _ in range(_BALANCING_SWEEPS):
            for mode in range(len(modes)):
                modes[mode], rows = split_product(modes[mode], fibres(core, mode).T)
                core = fold(rows.T[None], 2 + mode, (1, *core.shape))[0]
            sizes = np.array([np.linalg.norm(array) for array in (*modes, core)])
            if sizes.all():
                scales = np.prod(sizes ** (1 / len(sizes))) / sizes
                *modes, core = (a * s for a, s in zip((*modes, core), scales, strict=True))
        return _factors(modes, core)

    def prune(self, factors: Factors, least: float) -> Factors | None:
        alive = [np.sum(matrix**2, axis=0) > least for matrix in factors.modes]
        if not all(mask.any() for mask in alive):
            return None
        core = _core(factors)[np.ix_(np.ones(self.n_outputs, bool), *alive)]
        return _factors([m[:, mask] for m, mask in zip(factors.modes, alive, strict=True)], core)

    def spare_rank(self, factors: Factors | None) -> int:
        # No mode's rank can exceed the product of the others'.
        total = self.n_outputs * math.prod(self.ranks)
        now = (0,) * len(self.ranks) if factors is None else _ranks(factors)
        return max(min(rank, total // rank) - r for rank, r in zip(self.ranks, now, strict=True))

    def admissible(self, factors: Factors | None, direction: Floats) -> Floats:
        for mode, matrix in enumerate([] if factors is None else factors.modes):
            if matrix.shape[1] == self.ranks[mode]:
                basis = np.linalg.qr(matrix)[0]
                direction = _contract(_contract(direction, basis, mode), basis.T, mode)
        return direction

    def add(self, factors: Factors | None, weight: float, vectors: Sequence[Floats]) -> Factors:
        size = weight ** (1 / self.degree)
        columns = [size * vector[:, None] for vector in vectors[1:]]
        if factors is None:
            return Factors(columns, size * vectors[0][:, None])
        modes, places = [], []
        for matrix, column, rank in zip(factors.modes, columns, self.ranks, strict=True):
            if matrix.shape[1] < rank:
                modes.append(np.hstack([matrix, column]))
                places.append(np.eye(matrix.shape[1] + 1)[-1])
            else:
                modes.append(matrix)
                places.append(np.linalg.lstsq(matrix, column)[0][:, 0])
        core = functools.reduce(np.multiply.outer, places, size * vectors[0])
        core[tuple(map(slice, _core(factors).shape))] += _core(factors)
        return self.balance(_factors(modes, core))

    def random(self, rng: Random) -> Factors:
        modes = [rng.normal(size=size) for size in zip(self.shape, self.ranks, strict=True)]
        return Factors(modes, rng.normal(size=(self.n_outputs, math.prod(self.ranks))))

    def normal_form(self, factors: Factors | None) -> tuple[Floats, list[Floats]]:
        """Return the higher-order SVD: orthonormal factors, and a core with orthogonal slices."""
        core = np.zeros((self.n_outputs, *self.ranks))
        modes = [np.zeros(size) for size in zip(self.shape, self.ranks, strict=True)]
        if factors is not None:
            core[tuple(map(slice, _core(factors).shape))] = _core(factors)
            for padded, matrix in zip(modes, factors.modes, strict=True):
                padded[:, : matrix.shape[1]] = matrix
        for mode in range(len(modes)):
            modes[mode], triangle = np.linalg.qr(modes[mode])
            core = _contract(core, triangle.T, mode)
        for mode, basis in enumerate(modes):
            rows = fibres(core, mode)
            rotation = np.linalg.svd(rows, full_matrices=len(rows) > rows.shape[1])[0]
            rotation = rotation * leading_signs(basis @ rotation)
            modes[mode], core = basis @ rotation, _contract(core, rotation, mode)
        return (core, [np.eye(len(core)), *modes]) if len(core) > 1 else (core[0], modes)


def _ranks(factors: Factors) -> tuple[int, ...]:
    return tuple(matrix.shape[1] for matrix in factors.modes)


def _core(factors: Factors) -> Floats:
    return factors.head.reshape(-1, *_ranks(factors))


def _factors(modes: list[Floats], core: Floats) -> Factors:
    return Factors(modes, core.reshape(len(core), -1))


def _contract(tensors: Floats, matrix: Floats, mode: int) -> Floats:
    """Contract one mode of a stack of tensors with the rows of a matrix, moving no data."""
    xp, before, after = namespace(tensors), tensors.shape[: mode + 1], tensors.shape[mode + 2 :]
    if after:
        stack = xp.reshape(tensors, (-1, matrix.shape[0], math.prod(after)))
        product = contract_middle(stack, matrix.T)
    else:
        product = contract_last(xp.reshape(tensors, (-1, matrix.shape[0])), matrix.T).T
    contracted: Floats = xp.reshape(product, (*before, matrix.shape[1], *after))
    return contracted


def _tucker_partials(tensors: Floats, modes: Sequence[Floats], left: Sequence[int]) -> list[Floats]:
    """Contract all the modes that are left but one, for each of them, by halving."""
    if len(left) == 1:
        return [tensors]
    first, second = left[: len(left) // 2], left[len(left) // 2 :]
    parts = []
    for kept, contracted in ((first, second), (second, first)):
        part = tensors
        for mode in sorted(contracted, key=lambda k: modes[k].shape[1] / modes[k].shape[0]):
            part = _contract(part, modes[mode], mode)
        parts += _tucker_partials(part, modes, kept)
    return parts
