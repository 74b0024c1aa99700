"""Linear maps of tensors that act on each entry, or along one mode, at a time.

They take `(n_tensors, *sample_shape)` NumPy arrays, and keep their precision.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.linalg import lapack, solveh_banded

from multiway._base.types import Floats

LONG_MODE = 256
"""Above this size, no matrix of a mode's size squared is formed."""


class Step(ABC):
    """One map, which is symmetric unless it says how it is transposed."""

    @abstractmethod
    def __call__(self, tensors: Floats) -> Floats: ...

    def transposed(self) -> Step:
        return self


def applied(steps: Sequence[Step], tensors: Floats) -> Floats:
    """Take the steps in order."""
    for step in steps:
        tensors = step(tensors)
    return tensors


def transposed(steps: Sequence[Step]) -> list[Step]:
    """Return the steps that turn coefficients of mapped samples into those of the samples."""
    return [step.transposed() for step in reversed(steps)]


@dataclass(frozen=True)
class Factors(Step):
    """Multiplies each entry by its own factor."""

    factors: Floats

    def __call__(self, tensors: Floats) -> Floats:
        return tensors * self.factors.astype(tensors.dtype, copy=False)


@dataclass(frozen=True)
class ModeMatrix(Step):
    """Multiplies every fibre of a mode by a matrix, which need not be square."""

    mode: int
    matrix: Floats

    def __call__(self, tensors: Floats) -> Floats:
        before, after = tensors.shape[: self.mode + 1], tensors.shape[self.mode + 2 :]
        matrix, size = self.matrix.astype(tensors.dtype, copy=False), self.matrix.shape[1]
        if math.prod(after) == 1:
            product = tensors.reshape(-1, size) @ matrix.T
        else:
            product = matrix @ tensors.reshape(-1, size, math.prod(after))
        return product.reshape(*before, len(matrix), *after)

    def transposed(self) -> Step:
        return ModeMatrix(self.mode, self.matrix.T)


@dataclass(frozen=True)
class _FewDirections(Step):
    """Multiplies every fibre of a mode by `I + left @ right.T`."""

    mode: int
    left: Floats
    right: Floats

    def __call__(self, tensors: Floats) -> Floats:
        change = ModeMatrix(self.mode, self.left)(ModeMatrix(self.mode, self.right.T)(tensors))
        change += tensors
        return change

    def transposed(self) -> Step:
        return _FewDirections(self.mode, self.right, self.left)


def _identity_plus(mode: int, left: Floats, right: Floats) -> Step:
    if len(left) > max(LONG_MODE, 2 * left.shape[1]):
        return _FewDirections(mode, left, right)
    return ModeMatrix(mode, np.eye(len(left)) + left @ right.T)


def stretch(mode: int, vectors: Floats, gains: Floats) -> Step:
    """Multiply a mode's components along orthonormal vectors by gains, and leave the rest."""
    return _identity_plus(mode, vectors * (gains - 1), vectors)


def rotation(mode: int, vectors: Floats) -> Step:
    """Rotate a mode, so that its first entries are its components along orthonormal vectors."""
    size, count = vectors.shape
    if size == count:
        return ModeMatrix(mode, vectors.T)
    # Householder's reflections complete the vectors to a basis, without forming it.
    packed, triangle, _ = lapack.dgeqrt(count, vectors)
    reflectors = np.tril(packed, -1) + np.eye(size, count)
    return _identity_plus(mode, -reflectors @ triangle.T, reflectors)


@dataclass(frozen=True)
class _BandedSolve(Step):
    mode: int
    bands: Floats

    def __call__(self, tensors: Floats) -> Floats:
        fibres = np.moveaxis(tensors, self.mode + 1, -1)
        columns, bands = fibres.reshape(-1, fibres.shape[-1]).T, self.bands.astype(tensors.dtype)
        solved = solveh_banded(bands, columns, check_finite=False).T.reshape(fibres.shape)
        return np.ascontiguousarray(np.moveaxis(solved, -1, self.mode + 1))


def smoother(mode: int, size: int, length: float) -> Step:
    """Return `(I + length^2 D'D)^-1`, with D the differences between a mode's neighbours."""
    bands = length**2 * np.array([np.full(size, -1.0), np.r_[1, np.full(size - 2, 2), 1]])
    bands[1] += 1
    if size > LONG_MODE:
        return _BandedSolve(mode, bands)
    matrix = solveh_banded(bands, np.eye(size))
    # Far from the diagonal, float32 would hold subnormal numbers, which are very slow.
    return ModeMatrix(mode, np.where(matrix > 1e-12, matrix, 0.0))


def merged(steps: Sequence[Step]) -> list[Step]:
    """Return the same map, with each mode's matrices multiplied together where they can be."""
    result: list[Step] = []
    places: dict[int, int] = {}
    for step in steps:
        if not isinstance(step, ModeMatrix):
            places.clear()
        elif step.mode in places:
            earlier = cast(ModeMatrix, result[places[step.mode]])
            result[places[step.mode]] = ModeMatrix(step.mode, step.matrix @ earlier.matrix)
            continue
        else:
            places[step.mode] = len(result)
        result.append(step)
    return result


def fibres(tensors: Floats, mode: int) -> Floats:
    """Return all the tensors' fibres along a mode, as columns."""
    return np.moveaxis(tensors, mode + 1, 0).reshape(tensors.shape[mode + 1], -1)


def principal_axes(tensors: Floats, mode: int) -> tuple[Floats, Floats]:
    """Return an unfolding's squared singular values, largest first, and its left vectors."""
    columns = fibres(tensors, mode)
    if len(columns) > 2 * columns.shape[1]:
        vectors, values, _ = np.linalg.svd(columns.astype(np.float64), full_matrices=False)
        return values**2, vectors
    values, vectors = np.linalg.eigh((columns @ columns.T).astype(np.float64))
    return np.maximum(values[::-1], 0), vectors[:, ::-1]


def leading_span(columns: Floats, count: int) -> Floats:
    """Return an orthonormal basis near so many leading left vectors, by subspace iteration."""
    basis = np.random.default_rng(0).normal(size=(len(columns), count)).astype(columns.dtype)
    for _ in range(2):
        basis = np.linalg.qr(columns @ (columns.T @ basis)).Q
    return basis


def leading_signs(matrix: Floats) -> Floats:
    """Return the sign of each column's largest entry; of near ties, the first counts."""
    size = np.abs(matrix)
    first = np.argmax(size >= (1 - 1e-6) * size.max(axis=0), axis=0)
    return np.where(matrix[first, np.arange(matrix.shape[1])] < 0, -1.0, 1.0)
