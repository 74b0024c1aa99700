"""What ordinary samples look like, and the distances of any sample from that."""

from __future__ import annotations

import math
from dataclasses import dataclass
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np

from multiway._algebra import maps
from multiway._algebra.arrays import flat
from multiway._algebra.tensors import outer
from multiway._base.types import Floats, Indices, Shape

DISTANCES = ("t2", "q", "size", "slice", "order")
"""Until they are reported, the last has a column for each mode."""

# A mode's basis explains this share of the variance, unless a cap on its rank comes first.
_EXPLAINED = 0.99
_MOST_RANK = 16
# A basis needs this many fibres for each of its vectors, or it would memorise single fibres.
_FIBRES_PER_VECTOR = 5
_SCALING_ROUNDS = 3
# Below this standardised mean square, the rounding of float32 bases would decide.
_LEAST_NOISE = 1e-5
# Keeps logarithms finite.
_TINY = 1e-30
# A slice at this share of its usual level, or below, counts as dead.
_DEAD = 1e-6
_LEAST_SLICE = 3
# The ridge penalty on asymmetries of unit length.
_ORDER_PENALTY = 0.3


class Measured(NamedTuple):
    distances: Floats
    """A row of `DISTANCES` for each sample."""
    gains: Floats
    """Each sample's size over the usual one."""
    weakest: Indices
    """The slice that is weakest for its kind, counting through the modes in turn."""
    weakest_gains: Floats
    """That slice's size over its usual one."""


@dataclass(frozen=True)
class Profile:
    """A multilinear principal component model of standardised samples, with their usual levels."""

    mean: Floats
    factors: list[Floats]
    """For each mode, a number per slice. Their outer product standardises the samples."""
    bases: list[Floats]
    variances: Floats
    """Of the samples' coordinates in the bases."""
    components: Floats
    """Rows: the main directions in which those coordinates, standardised, vary together."""
    strengths: Floats
    """The variances along the `components`, followed by that of every other direction."""
    levels: Floats
    """The usual logarithm of the root mean square of each slice, and last of the whole sample."""
    spreads: Floats
    """The standard deviations of those logarithms."""
    orders: list[Floats]
    """For each mode, what maps a sample's `_asymmetry` to about 1, and so its reverse's to -1."""

    @classmethod
    def of(cls, X: Floats, ranks: Shape | None = None) -> Profile:
        """Describe some samples, at given ranks or at those that they call for."""
        # Subtract one sample before averaging, so that a constant entry centres to exactly 0.
        centred = X - X[0]
        shift = centred.mean(axis=0)
        centred -= shift
        factors = _factors(centred)
        standard = np.multiply(centred, outer(factors), out=np.empty(X.shape, np.float32))
        wanted = ranks or [None] * (X.ndim - 1)
        bases = [_basis(standard, mode, rank) for mode, rank in enumerate(wanted)]
        coordinates = _coordinates(standard, bases)
        variances = np.mean(coordinates**2, axis=0)
        left = np.vecdot(flat(standard), flat(standard)).mean() - variances.sum()
        # No axis counts as quieter than the directions that the bases leave out.
        variances = np.maximum(variances, max(float(left) / X[0].size, _LEAST_NOISE))
        joint = _components(flat(coordinates / np.sqrt(variances)))

        orders = [_order(_asymmetry(X, outer(factors), mode)) for mode in range(X.ndim - 1)]
        levels = _log_levels(X, outer(factors))
        typical = np.log(np.exp(levels).mean(axis=0))
        levels = np.maximum(levels, typical + math.log(_DEAD))
        usual = levels.mean(axis=0), _spreads(levels)
        return cls(X[0] + shift, factors, bases, variances, *joint, *usual, orders)

    @property
    def ranks(self) -> Shape:
        return self.variances.shape

    def measure(self, X: Floats) -> Measured:
        """Return the distances of finite samples."""
        factors = outer(self.factors)
        standard = (X - self.mean) * factors
        coordinates = flat(_coordinates(standard, self.bases))
        within = self._t_squared(coordinates / np.sqrt(self.variances.ravel()))
        total = np.vecdot(flat(standard), flat(standard))
        off = np.maximum(total - np.vecdot(coordinates, coordinates), _LEAST_NOISE * self.mean.size)

        agreements = [_asymmetry(X, factors, k) @ weights for k, weights in enumerate(self.orders)]
        disorder = np.maximum(1 - np.array(agreements), 0) / 2
        excess = _log_levels(X, factors) - self.levels
        deficits = np.clip(-excess[:, :-1], 0, -math.log(_DEAD)) / self.spreads[:-1]
        size = np.abs(excess[:, -1]) / self.spreads[-1]
        distances = np.column_stack([within + _TINY, off, size, deficits.max(axis=1), *disorder])
        gains, weakest = np.exp(excess), deficits.argmax(axis=1)
        return Measured(distances, gains[:, -1], weakest, gains[np.arange(len(X)), weakest])

    def _t_squared(self, scores: Floats) -> Floats:
        along = scores @ self.components.T
        rest = scores - along @ self.components
        weights = 1 / self.strengths
        return np.asarray(along**2 @ weights[:-1] + np.vecdot(rest, rest) * weights[-1])


def _factors(centred: Floats) -> list[Floats]:
    """Scale each mode's slices in turn to unit mean variance, so that each may have its own unit.

    A slice that never varied has no unit to go by, and no model can have used it: it gets zero.
    """
    energies = centred**2
    variances = energies.mean(axis=0)
    squares = [np.ones(size) for size in variances.shape]
    for mode in [*range(variances.ndim)] * _SCALING_ROUNDS:
        means = maps.fibres((variances * outer(squares))[None], mode).mean(axis=1)
        squares[mode] /= np.where(means > 0, means, np.inf)
    energies *= outer(squares)
    for mode, square in enumerate(squares):
        # A slice that is seldom active, such as snowfall, is scaled by its size when it is active.
        by_sample = _slice_means(energies, mode)
        square *= by_sample.mean(axis=0) ** 2 / (np.mean(by_sample**2, axis=0) + _TINY)
    return [np.sqrt(square) for square in squares]


def _slice_means(X: Floats, mode: int) -> Floats:
    """Return each sample's mean over each slice of a mode."""
    sums = np.einsum(f"{ascii_lowercase[: X.ndim]}->a{ascii_lowercase[mode + 1]}", X)
    return np.asarray(sums * (X.shape[mode + 1] / X[0].size))


def _basis(standard: Floats, mode: int, rank: int | None) -> Floats:
    """Return a mode's leading principal axes, by subspace iteration."""
    fibres = maps.fibres(standard, mode)
    size, count = fibres.shape
    # A long mode's basis must not outgrow the coefficients, and Q needs something left out.
    affordable = max(4 * standard[0].size, 4096) // size
    most = max(1, min(_MOST_RANK, affordable, (size + 1) // 2, count // _FIBRES_PER_VECTOR))
    span = maps.leading_span(fibres, min(size, (rank or most) + 6))
    variances, axes = maps.principal_axes((span.T @ fibres)[None], 0)
    total = np.vecdot(fibres, fibres).sum()
    rank = rank or min(most, 1 + int(np.sum(variances.cumsum() < _EXPLAINED * total)))
    return np.asarray(span @ axes[:, :rank], dtype=np.float32)


def _components(scores: Floats) -> tuple[Floats, Floats]:
    """Return the `components` and `strengths` of a profile.

    An interferent may lie within every mode's axes, and be unusual only in how it combines them.
    """
    count, size = scores.shape
    rank = min(_MOST_RANK, count // _FIBRES_PER_VECTOR, size // 2)
    _, singular, directions = np.linalg.svd(scores, full_matrices=False)
    variances = singular.astype(np.float64) ** 2 / count
    rest = max(variances[rank:].sum() / (size - rank), _LEAST_NOISE)
    return directions[:rank].astype(np.float32), np.maximum(np.append(variances[:rank], 0), rest)


def _asymmetry(X: Floats, factors: Floats, mode: int) -> Floats:
    """Return the first half of a mode less the mirrored second half, flat and of unit length."""
    half = (slice(None),) * mode + (slice(factors.shape[mode] // 2),)
    parts = X[:, *half] - np.flip(X, mode + 1)[:, *half]
    # Mirror images share a factor, so that reversing a sample only changes the sign.
    parts *= np.minimum(factors, np.flip(factors, mode))[half]
    parts = flat(parts)
    parts /= np.sqrt(np.vecdot(parts, parts))[:, None] + _TINY
    return parts.astype(np.float32)


def _order(asymmetries: Floats) -> Floats:
    """Tell samples from their reverses by ridge regression.

    Where samples differ much, a reversed one can be near their mean, and no general distance
    finds it.
    """
    gram = asymmetries @ asymmetries.T + _ORDER_PENALTY * np.eye(len(asymmetries))
    return np.asarray(np.linalg.solve(gram, np.ones(len(gram))).astype(np.float32) @ asymmetries)


def _log_levels(X: Floats, factors: Floats) -> Floats:
    """Return the logarithm of the scaled root mean square of each slice, and last of the sample.

    A slice that is stuck at one value is as dead as one of zeros. Tiny slices always count as one.
    """
    squares, columns = (X * factors) ** 2, []
    for axis, size in enumerate(X.shape[1:], 1):
        others = tuple(k for k in range(1, X.ndim) if k != axis)
        if X[0].size < _LEAST_SLICE * size:
            columns.append(np.ones((len(X), size)))
            continue
        first = X[:, *(slice(None) if k == axis else slice(1) for k in range(1, X.ndim))]
        columns.append(_slice_means(squares, axis - 1) * (first != X).any(axis=others))
    columns.append(flat(squares).mean(axis=1, keepdims=True))
    return np.asarray(np.log(np.hstack(columns) + _TINY) / 2)


def _spreads(levels: Floats) -> Floats:
    """Return each column's standard deviation, drawn towards that of all as if by two samples."""
    variances = levels.var(axis=0)
    pooled = (len(levels) * variances + 2 * variances.mean()) / (len(levels) + 1)
    return np.asarray(np.sqrt(pooled + 1e-6))


def _coordinates(standard: Floats, bases: list[Floats]) -> Floats:
    return maps.applied([maps.ModeMatrix(k, basis.T) for k, basis in enumerate(bases)], standard)
