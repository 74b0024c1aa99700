"""CP and Tucker coefficients: their algebra, their gradients and their normal forms."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from multiway._algebra.arrays import Array, namespace, on_host
from multiway._algebra.maps import fibres
from multiway._algebra.tensors import fold, swap, unfold
from multiway._base.types import Floats, Shape
from multiway._data import blocks

Random: TypeAlias = np.random.RandomState | np.random.Generator

# Up to this many vectors, a product each with a cached tile beats a matrix product, which first
# repacks the tile.
_FEW_VECTORS = 4
# BLAS multiplies this many rows by a vector at once.
_LEAST_ROWS = 4
# In a smaller matrix, the calls cost more than the repacking.
_LEAST_ENTRIES = 2**12
_BALANCING_SWEEPS = 2


@dataclass(frozen=True)
class Factors:
    """One `(n_k, r_k)` matrix per mode, which turn a sample into features, and a head.

    The head is `(outputs, n_features)` and turns features into the linear predictor. It is the
    output factor of a CP model (ones, and fixed, for one output) or a Tucker model's flat core.
    """

    modes: list[Floats]
    head: Floats

    def ravel(self) -> Floats:
        return np.concatenate([matrix.T.ravel() for matrix in self.modes] + [self.head.ravel()])

    def like(self, vector: Floats) -> Factors:
        """Invert `ravel`, for a vector that starts with the entries of factors of these shapes."""
        modes, start = [], 0
        for matrix in self.modes:
            modes.append(vector[start : start + matrix.size].reshape(matrix.shape[::-1]).T)
            start += matrix.size
        return Factors(modes, vector[start : start + self.head.size].reshape(self.head.shape))


class Family(ABC):
    """Tensors `(outputs, *shape)` of bounded rank.

    A *partial* is a sample contracted with all factors but one. Features and all their first
    derivatives follow from the partials, so one pass over X serves a whole Newton step.
    """

    shape: Shape
    n_outputs: int
    head_is_free: bool

    @property
    def degree(self) -> int:
        """How many penalised factors multiply."""
        return len(self.shape) + self.head_is_free

    def penalty(self, factors: Factors) -> float:
        """Return half the sum of squares of the free factors."""
        arrays = [*factors.modes, factors.head] if self.head_is_free else factors.modes
        return sum(float(np.vdot(array, array)) for array in arrays) / 2

    @abstractmethod
    def partials(self, samples: Floats, modes: Sequence[Floats]) -> list[Floats]:
        """Contract flat `(n, entries)` samples; each result has the samples first."""

    @abstractmethod
    def features(self, partial: Floats, mode: int, matrix: Floats, at: Factors) -> Floats:
        """Return `(n, n_features)`: a mode's partial contracted with a matrix for that mode."""

    @abstractmethod
    def gradients(self, partial: Floats, mode: int, weights: Floats, at: Factors) -> Floats:
        """Return `(n, r_k, n_k)`: each sample's gradient of its features times `weights`."""

    @abstractmethod
    def gradient(self, partial: Floats, mode: int, weights: Floats, at: Factors) -> Floats:
        """Return the sum of `gradients` over the samples, without forming them."""

    @abstractmethod
    def tensor(self, factors: Factors) -> Floats:
        """Return the coefficients, `(outputs, *shape)`."""

    @abstractmethod
    def balance(self, factors: Factors) -> Factors:
        """Return factors of the same tensor with a penalty that is no larger."""

    @abstractmethod
    def prune(self, factors: Factors, least: float) -> Factors | None:
        """Drop the parts of balanced factors whose squared size is below `least`."""

    @abstractmethod
    def spare_rank(self, factors: Factors | None) -> int:
        """Return how many rank-one terms may still be added."""

    @abstractmethod
    def admissible(self, factors: Factors | None, direction: Floats) -> Floats:
        """Return the part of an `(outputs, *shape)` tensor along which the factors can grow."""

    @abstractmethod
    def add(self, factors: Factors | None, weight: float, vectors: Sequence[Floats]) -> Factors:
        """Add `weight` times the outer product of unit vectors, the outputs' first."""

    @abstractmethod
    def random(self, rng: Random) -> Factors:
        """Return Gaussian factors of full rank."""

    @abstractmethod
    def normal_form(self, factors: Factors | None) -> tuple[Floats, list[Floats]]:
        """Return the weights or core, and the factors at full rank with the outputs' first."""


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
            return self._from_free(_split_product(*free))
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
                modes[mode], rows = _split_product(modes[mode], fibres(core, mode).T)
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


def contract_middle(tensor: Array, vectors: Array) -> Array:
    """Contract `(before, size, after)` with `(rank, size)`, into `(before, rank, after)`."""
    if _is_few(tensor, vectors, tensor.shape[1] * tensor.shape[2]):
        return (vectors[:, None, :] @ tensor[:, None, :, :])[:, :, 0, :]
    return vectors @ tensor


def contract_last(rows: Array, vectors: Array) -> Array:
    """Contract `(n_rows, size)` with `(rank, size)`, into `(rank, n_rows)`."""
    (n_rows, size), rank = rows.shape, vectors.shape[0]
    if not _is_few(rows, vectors, n_rows * size):
        return vectors @ rows.T
    height = _LEAST_ROWS * max(1, blocks.CACHE // (2 * _LEAST_ROWS * size))
    whole, columns = n_rows - n_rows % height, np.ascontiguousarray(vectors)[:, :, None]
    tiles = rows[:whole].reshape(-1, 1, height, size) @ columns
    return np.hstack([tiles.swapaxes(0, 1).reshape(rank, whole), (rows[whole:] @ columns)[:, :, 0]])


def _is_few(tensor: Array, vectors: Array, entries: int) -> bool:
    """Tell whether matrices of so many entries are best multiplied by one vector at a time."""
    return on_host(tensor) and vectors.shape[0] <= _FEW_VECTORS and entries >= _LEAST_ENTRIES


def leading_signs(matrix: Floats) -> Floats:
    """Return the sign of each column's largest entry; of near ties, the first counts."""
    size = np.abs(matrix)
    first = np.argmax(size >= (1 - 1e-6) * size.max(axis=0), axis=0)
    return np.where(matrix[first, np.arange(matrix.shape[1])] < 0, -1.0, 1.0)


def _split_product(left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Return the two matrices of least total square whose product is `left @ right.T`."""
    basis, triangle = np.linalg.qr(left)
    u, values, vt = np.linalg.svd(triangle @ right.T, full_matrices=False)
    missing = ((0, 0), (0, left.shape[1] - len(values)))
    root = np.sqrt(values)
    return np.pad(basis @ u * root, missing), np.pad(vt.T * root, missing)
