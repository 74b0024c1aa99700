"""Filling gaps by their conditional mean under a covariance that has a factor for each mode."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from multiway._algebra.arrays import each, inner, ratio, row_blocks
from multiway._algebra.maps import ModeMatrix
from multiway._algebra.symmetry import (
    Pair,
    is_symmetric,
    square_pairs,
    symmetric_part,
    upper_triangle,
)
from multiway._algebra.tensors import outer, slice_sums
from multiway._base.types import Floats, Shape, Values
from multiway._data import blocks
from multiway._data.samples import Samples

_ROUNDS = 3
# Fills that only serve the next estimate can be rough.
_ROUGH = 1e-2
# A spread below this share of an entry's mean is the rounding error of its sum.
_ROUNDING = 1e-13
# Entries that agree to this share of their size are equal, even in float32.
_EQUAL = 1e-5
LONGEST_MODE = 192
"""A longer mode has `RANK` leading directions, and one variance for all the others."""
RANK = 64
# White noise on entries of variance 1. It keeps the system well conditioned.
_NOISE = 0.005
_TOL, _MAX_STEPS = 1e-3, 500
# A value is wild if it lies this many times an entry's usual range outside that range, which holds
# all but a tenth of its values at each end. For normal values that is 32 standard deviations.
_WILD = 12
# No value is wild if more than this share of the samples have such, and more than two.
_MOST_WILD = 0.03
# The usual range is that of as many samples as `blocks.BATCH` holds, but within these bounds.
_PILOT = (12, 200)


@dataclass(frozen=True)
class GapModel:
    """`(sample - mean) / scale` is normal, with the Kronecker product of `modes` as covariance."""

    mean: Floats
    scale: Floats
    """A product of a factor for each mode's slices; zero where an entry is constant."""
    seen: Values
    """Where any sample was observed. Elsewhere the mean is a guess, which must not spread."""
    pair: Pair | None
    """Two modes in which every sample is symmetric."""
    modes: Sequence[ModeCovariance] = ()

    @cached_property
    def precision(self) -> Precision:
        return Precision(self.modes)

    def filled(self, X: Values, dtype: np.dtype[Any]) -> Values:
        """Return a copy of the samples with their NaN filled."""
        result = np.array(X, dtype, order="C")
        for rows in row_blocks(len(X), self.mean.size, blocks.CACHE):
            gaps = np.isnan(result[rows])
            if gaps.any():
                block = _mirrored(result[rows].astype(np.float64), self.pair)
                fill = symmetric_part(self.mean + self.scale * self.standardised(block), self.pair)
                np.copyto(result[rows], np.where(np.isnan(block), fill, block), where=gaps)
        return result

    def standardised(self, block: Floats, tol: float = _TOL) -> Floats:
        """Return the standardised samples, with their gaps filled once there are `modes`."""
        varies = self.scale > 0
        gaps = np.isnan(block) | ~self.seen
        Z = np.divide(block - self.mean, self.scale, np.zeros(block.shape), where=varies & ~gaps)
        if self.modes:
            Z += self.precision.conditional_mean(Z, gaps & varies, tol)
        return Z


def fit_gap_model(X: Samples, weights: Floats) -> GapModel:
    """Fit the model to the samples of weight 1, by filling them and estimating anew in turn.

    Wild values count as gaps, since one of them would decide a mean, a scale and a covariance.
    """
    shape = X.shape[1:]
    pair = _symmetric_modes(X)
    bounds = _bounds(X, weights, pair)
    counts, sums, _ = X.total(partial(_moments, pair, bounds), weights, np.zeros(shape))
    mean = sums / np.maximum(counts, 1)
    squares = X.total(partial(_moments, pair, bounds), weights, mean)[2]
    is_constant = squares <= counts * (_ROUNDING * mean) ** 2
    scale = np.sqrt(_separable_variance(squares * ~is_constant, np.maximum(counts - 1, 0)))
    scale[is_constant & (counts > 1)] = 0
    model = GapModel(mean, symmetric_part(scale, pair), counts > 0, pair)

    halves = weights * (np.cumsum(weights) % 2 == np.arange(2)[:, None])
    subspaces = [[_first_subspace(size)] * 2 for size in shape]
    for _ in range(_ROUNDS):
        sums = X.total(partial(_half_sums, model, bounds, subspaces), halves)
        shift = sums[:, 0].sum() / weights.sum()
        for half, count in enumerate(halves.sum(axis=1)):
            # Each half is centred on its own mean, which makes the two independent.
            sums[half] -= _sums(sums[half, 0][None] / np.sqrt(max(count, 1)), subspaces, half)
        traces, images, grams = sums[:, 1], sums[:, 2::2].T, sums[:, 3::2].T
        modes = [
            _cross_validated(*sketches, traces)
            for sketches in zip(subspaces, images, grams, strict=True)
        ]
        subspaces = [[np.linalg.qr(image)[0] for image in both] for both in images]
        model = replace(model, mean=model.mean + model.scale * shift, modes=modes)
    return replace(model, mean=symmetric_part(_completed_mean(model), pair))


def _bounds(X: Samples, weights: Floats, pair: Pair | None) -> Floats:
    """Return the least and the greatest value of each entry that is not wild; NaN if unknown."""
    count = np.clip(blocks.BATCH // math.prod(X.shape[1:]), *_PILOT)
    rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(weights))[:count])
    pilot = _mirrored(X.take(rows)[:].astype(np.float64), pair)
    ordered = np.sort(pilot, axis=0)
    counts = np.count_nonzero(~np.isnan(ordered), axis=0)
    outside = np.where(counts > 3, np.ceil(counts / 10), 0).astype(int)
    low, high = np.take_along_axis(ordered, np.array([outside, counts - 1 - outside]), axis=0)
    # A range can be narrow by chance, or empty in a sparse entry, so its slices have a say.
    widths = np.nan_to_num(high - low)
    widths = np.maximum(widths, np.sqrt(_separable_variance(widths**2, 1.0 * (counts > 1))))
    widths = np.where(widths > 0, widths, widths.max() or np.inf)
    bounds = np.array([low - _WILD * widths, high + _WILD * widths])
    # What many samples have is no slip, but a kind of event, such as a spike.
    has_wild = ((pilot < bounds[0]) | (pilot > bounds[1])).reshape(len(pilot), -1).any(axis=1)
    are_rare = has_wild.sum() <= max(2, _MOST_WILD * len(pilot))
    return bounds if are_rare else np.full_like(bounds, np.nan)


def _tamed(block: Floats, bounds: Floats) -> Floats:
    return np.where((block < bounds[0]) | (block > bounds[1]), np.nan, block)


def _blocks(panel: Values, weights: Floats, shape: Shape, pair: Pair | None) -> Iterator[Floats]:
    """Yield the samples, a few at a time, each as many times as its weight."""
    chosen = np.repeat(np.arange(len(panel)), weights.astype(int))
    for rows in row_blocks(len(chosen), panel.shape[1], blocks.CACHE):
        yield _mirrored(panel[chosen[rows]].astype(np.float64).reshape(-1, *shape), pair)


def _moments(
    pair: Pair | None, bounds: Floats, panel: Values, weights: Floats, centre: Floats
) -> Floats:
    """Return each entry's count, and its sum and sum of squares about the centre."""
    result = np.zeros((3, *centre.shape))
    for block in _blocks(panel, weights, centre.shape, pair):
        observed = ~np.isnan(_tamed(block, bounds))
        deviations = np.where(observed, block - centre, 0)
        result += [observed.sum(axis=0), deviations.sum(axis=0), np.sum(deviations**2, axis=0)]
    return result


def _half_sums(
    model: GapModel, bounds: Floats, subspaces: list[list[Floats]], panel: Values, halves: Floats
) -> Values:
    """Return a row of `_sums` for each half of the filled samples."""
    shape = model.mean.shape
    result = np.stack([_sums(np.zeros((0, *shape)), subspaces, half) for half in range(2)])
    for half, weights in enumerate(halves):
        for block in _blocks(panel, weights, shape, model.pair):
            Z = model.standardised(_tamed(block, bounds), tol=_ROUGH)
            result[half] += _sums(Z, subspaces, half)
    return result


def _sums(Z: Floats, subspaces: list[list[Floats]], half: int) -> Values:
    """Return the sum, the sum of squares and each mode's `_sketch`, as objects that add up."""
    sketches = [_sketch(Z, mode, both[half], both[1 - half]) for mode, both in enumerate(subspaces)]
    return np.fromiter([Z.sum(axis=0), np.vdot(Z, Z), *itertools.chain(*sketches)], object)


def _separable_variance(squares: Floats, freedom: Floats) -> Floats:
    """Return the likeliest variances that are a product of a factor for each mode's slices.

    That is steadier than a variance for each entry, and it still follows each channel's unit.
    """
    variance = np.ones(squares.shape)
    for _ in range(100):
        before = variance
        for mode in range(squares.ndim):
            totals = slice_sums(ratio(squares, variance), mode)
            variance = variance * ratio(totals, slice_sums(freedom, mode))
        if np.allclose(variance, before, rtol=1e-6, atol=0):
            break
    return variance


def _completed_mean(model: GapModel) -> Floats:
    """Return the mean, with the entries that no sample has filled as a sample's would be.

    It is first taken from a level for each slice, in the mode where that leaves least. In mixed
    units this is the mode of the channels, whose offsets then do not matter.
    """
    mean, seen = model.mean, model.seen
    if seen.all():
        return mean
    candidates = []
    for mode in range(mean.ndim):
        counts = slice_sums(seen, mode)
        levels = ratio(slice_sums(mean * seen, mode), counts)
        level = np.broadcast_to(np.where(counts > 0, levels, mean[seen].mean()), mean.shape)
        left = ratio(mean - level, model.scale)[seen]
        # Slices of one entry leave nothing, and explain nothing.
        freedom = seen.sum() - np.count_nonzero(counts)
        candidates.append((left @ left / freedom if freedom else np.inf, level))
    level = min(candidates, key=lambda candidate: candidate[0])[1]
    guess = level + model.scale * replace(model, mean=level).standardised(mean[None])[0]
    return np.where(seen, mean, guess)


def _symmetric_modes(X: Samples) -> Pair | None:
    """Return two modes in which some entries were observed on both sides, and all agree.

    They are counted from the end, to suit any leading axes.
    """
    shape = X.shape[1:]
    for first, second in square_pairs(shape[::-1]):
        pair = (-1 - first, -1 - second)
        n_compared, n_asymmetric = X.total(partial(_compare_sides, shape, pair), np.ones(len(X)))
        if n_compared and not n_asymmetric:
            return pair
    return None


def _compare_sides(shape: Shape, pair: Pair, panel: Values, weights: Floats) -> Floats:
    """Return the number of entries observed on both sides, and 1 if any differ or else 0."""
    n_compared = 0
    for block in _blocks(panel, weights, shape, None):
        above, below = upper_triangle(block, pair), upper_triangle(block, (pair[1], pair[0]))
        n_compared += int(np.count_nonzero(~np.isnan(above - below)))
        typical = np.nan_to_num(np.abs(above)).mean(axis=-1)
        if not is_symmetric(block, pair, _EQUAL, np.expand_dims(typical, pair)):
            return np.array([n_compared, 1.0])
    return np.array([n_compared, 0.0])


def _mirrored(block: Floats, pair: Pair | None) -> Floats:
    """Fill gaps from their mirror images, as far as those were observed."""
    return block if pair is None else np.where(np.isnan(block), block.swapaxes(*pair), block)


class ModeCovariance(NamedTuple):
    """The covariance along one mode, whose eigenvalues average 1."""

    vectors: Floats
    """Orthonormal columns."""
    values: Floats
    """Their variances, followed by that of every other direction if there are any."""


def _first_subspace(size: int) -> Floats:
    """Return where to look for a mode's leading directions: everywhere, or among slow cosines."""
    if size <= LONGEST_MODE:
        return np.eye(size)
    cosines = np.cos(np.outer(np.arange(size) + 0.5, np.arange(RANK)) * np.pi / size)
    return np.asarray(cosines / np.linalg.norm(cosines, axis=0))


def _sketch(Z: Floats, mode: int, subspace: Floats, other: Floats) -> tuple[Floats, Floats]:
    """Return `G @ subspace` and `other' G other`, for the samples' Gram matrix G along a mode."""
    fibres = np.moveaxis(Z, 1 + mode, -1).reshape(-1, len(subspace))
    if subspace.shape[1] == len(subspace):
        gram = fibres.T @ fibres
        return gram @ subspace, other.T @ gram @ other
    seen = fibres @ other
    return fibres.T @ (fibres @ subspace), seen.T @ seen


def _cross_validated(
    subspaces: Sequence[Floats],
    images: Sequence[Floats],
    grams: Sequence[Floats],
    traces: Floats,
) -> ModeCovariance:
    """Return a mode's covariance from the `_sketch` and the sum of squares of two halves of X.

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
        weights = 1 / (outer([mode.values for mode in modes]) + _NOISE)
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

    def conditional_mean(self, Z: Floats, gaps: Values, tol: float) -> Floats:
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
        solution, search, size = np.zeros_like(mask), residual.copy(), inner(residual, residual)
        goal = tol**2 * size
        for _ in range(_MAX_STEPS):
            busy = size > goal
            if not busy.all():
                result[rows] = solution
                state: tuple[Values, ...] = (rows, mask, residual, solution, search, size, goal)
                rows, mask, residual, solution, search, size, goal = (a[busy] for a in state)
                if not len(rows):
                    break
            product = self(search)
            product *= mask
            step = each(size / inner(search, product), search)
            solution += step * search
            product *= step
            residual -= product
            size, before = inner(residual, residual), size
            search *= each(size / before, search)
            search += residual
        result[rows] = solution
        return result
