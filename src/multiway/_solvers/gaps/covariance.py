"""A Kronecker covariance of standardised samples: its estimate, and the gaps' conditional mean."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from multiway._algebra.maps import ModeMatrix
from multiway._base.types import Floats, Values

LONGEST_MODE = 192
"""A longer mode has `RANK` leading directions, and one variance for all the others."""
RANK = 64
# White noise on entries of variance 1. It keeps the system well conditioned.
_NOISE = 0.005
_TOL, _MAX_STEPS = 1e-3, 500


class ModeCovariance(NamedTuple):
    """The covariance along one mode, whose eigenvalues average 1."""

    vectors: Floats
    """Orthonormal columns."""
    values: Floats
    """Their variances, followed by that of every other direction if there are any."""


def first_subspace(size: int) -> Floats:
    """Return where to look for a mode's leading directions: everywhere, or among slow cosines."""
    if size <= LONGEST_MODE:
        return np.eye(size)
    cosines = np.cos(np.outer(np.arange(size) + 0.5, np.arange(RANK)) * np.pi / size)
    return np.asarray(cosines / np.linalg.norm(cosines, axis=0))


def sketch(Z: Floats, mode: int, subspace: Floats, other: Floats) -> tuple[Floats, Floats]:
    """Return `G @ subspace` and `other' G other`, for the samples' Gram matrix G along a mode."""
    fibres = np.moveaxis(Z, 1 + mode, -1).reshape(-1, len(subspace))
    if subspace.shape[1] == len(subspace):
        gram = fibres.T @ fibres
        return gram @ subspace, other.T @ gram @ other
    seen = fibres @ other
    return fibres.T @ (fibres @ subspace), seen.T @ seen


def cross_validated(
    subspaces: Sequence[Floats],
    images: Sequence[Floats],
    grams: Sequence[Floats],
    traces: Floats,
) -> ModeCovariance:
    """Return a mode's covariance from the `sketch` and the sum of squares of two halves of X.

    Each half's eigenvectors get the variances that the other half has along them (Abadir, Distaso
    and Zikes 2014). Chance correlations then vanish, and smooth modes keep their small variances.
    """
    size, rank = subspaces[0].shape
    if min(traces) <= 0:
        return ModeCovariance(subspaces[0], np.ones(min(size, rank + 1)))
    columns, excesses, floor = [], [], 0.0
    for half, other in ((0, 1), (1, 0)):
        strengths, rotation = np.linalg.eigh(subspaces[half].T @ images[half])
        values = np.sum(rotation * (grams[other] @ rotation), axis=0) * size / traces[other]
        # The directions in which a half does not vary are arbitrary, and share one variance.
        kept = strengths > 1e-9 * traces[half]
        rest = (size - values[kept].sum()) / max(size - kept.sum(), 1)
        columns.append(subspaces[half] @ rotation[:, kept])
        excesses.append((values[kept] - rest) / 2)
        floor += rest / 2
    stacked = np.hstack(columns)
    basis = np.linalg.qr(np.hstack(subspaces))[0]
    inside = basis.T @ stacked
    values, rotation = np.linalg.eigh(inside * np.concatenate(excesses) @ inside.T)
    values, vectors = values[::-1][:rank] + floor, basis @ rotation[:, ::-1][:, :rank]
    if rank < size:
        values = np.append(values, (size - values.sum()) / (size - rank))
    return ModeCovariance(vectors, np.maximum(values, 0))


class Precision:
    """The inverse of the modes' Kronecker product plus noise, applied in their eigenvectors.

    A long mode keeps its entries beside its leading coordinates. The entries are weighted as the
    other directions are, and the coordinates make up the difference.
    """

    def __init__(self, modes: Sequence[ModeCovariance]) -> None:
        self._vectors = [mode.vectors for mode in modes]
        variances = np.ones(())
        for mode in modes:
            variances = np.multiply.outer(variances, mode.values)
        weights = 1 / (variances + _NOISE)
        for axis, (size, rank) in enumerate(vectors.shape for vectors in self._vectors):
            if rank < size:
                leading, rest = np.split(weights, [rank], axis)
                weights = np.concatenate([leading - rest, rest.repeat(size, axis)], axis)
        self._weights = weights

    def __call__(self, Z: Floats) -> Floats:
        # Long modes come last, so that the other modes are multiplied while Z is small.
        order = sorted(enumerate(self._vectors, 1), key=lambda item: len(item[1]))
        for axis, vectors in order:
            leading = ModeMatrix(axis - 1, vectors.T)(Z)
            Z = leading if leading.shape == Z.shape else np.concatenate([leading, Z], axis)
        Z *= self._weights
        for axis, vectors in reversed(order):
            leading, rest = np.split(Z, [vectors.shape[1]], axis)
            Z = ModeMatrix(axis - 1, vectors)(leading)
            if rest.size:
                Z += rest
        return Z

    def conditional_mean(self, Z: Floats, gaps: Values, tol: float = _TOL) -> Floats:
        """Return the expected values at the gaps, where Z is zero, and zeros elsewhere.

        They minimise `z' P z`. Each sample has conjugate gradients of its own, and stops on its
        own, so its neighbours do not matter. Steps lead from the mean towards the solution.
        """
        result = np.zeros(Z.shape)
        rows = np.flatnonzero(gaps.reshape(len(Z), -1).any(axis=1))
        if not len(rows):
            return result
        mask = gaps[rows].astype(np.float64)
        residual = -self(Z[rows]) * mask
        solution, search, size = np.zeros_like(mask), residual.copy(), _dots(residual, residual)
        goal = tol**2 * size
        for _ in range(_MAX_STEPS):
            busy = (size > goal).ravel()
            if not busy.all():
                result[rows] = solution
                state: tuple[Values, ...] = (rows, mask, residual, solution, search, size, goal)
                rows, mask, residual, solution, search, size, goal = (a[busy] for a in state)
                if not len(rows):
                    break
            product = self(search)
            product *= mask
            step = size / _dots(search, product)
            solution += step * search
            product *= step
            residual -= product
            size, before = _dots(residual, residual), size
            search *= size / before
            search += residual
        result[rows] = solution
        return result


def _dots(first: Floats, second: Floats) -> Floats:
    dots = np.vecdot(first.reshape(len(first), -1), second.reshape(len(first), -1))
    return np.asarray(dots.reshape(-1, *[1] * (first.ndim - 1)))
