"""Moving residuals so that their gradient meets the dual constraints that bind.

A trace norm's constraint binds on a *face*: the leading singular vectors of its multiplier. A dual
tensor that equals the multiplier there exceeds the constraint only by the square of their
difference, and any other by the difference itself. Scaling residuals into the feasible set costs
the lower bound that excess, so after one Newton step onto the faces the gap closes several times
sooner. It is for NumPy alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from multiway._algebra.arrays import Array, cast_like, each, in_double, ratio
from multiway._algebra.spectral import Shrunk
from multiway._algebra.tensors import is_tall, unfold, unfold_wide
from multiway._base.types import Indices
from multiway._data import blocks
from multiway._design.unpenalised import Unpenalised
from multiway._objective.problem import Problem, repair

# Singular values above this share of the largest may soon bind, so they count too.
_NEARLY_BINDING = 0.9
# Only the samples with the most slack move: this many, and this many more for each equation.
_FEWEST_SAMPLES = 250
_SAMPLES_PER_EQUATION = 3
# Damping keeps the residuals from moving far for an equation on which they have little effect.
_DAMPING = 1e-4
# Polishing may cost as much as this many iterations. Costs are counted in multiplications.
_AFFORDABLE = 3.0
# The cost of a number that is read from memory several times.
_PASSES = 100.0
# The cost of a loss's proximal map, for one output of one sample.
_PROX = 1000.0
# The cost of Python's overhead in one polishing step.
_CALLS = 5e5


@dataclass(frozen=True)
class Face:
    """Singular triplets of a batch of unfoldings, as many for each as the most that any needs."""

    axis: int
    left: Array
    """`(batch, rank, mode size)`."""
    right: Array
    """`(batch, rank, outputs * other entries)`."""
    values: Array

    @classmethod
    def of(cls, multiplier: Array, shrunk: Shrunk) -> Face:
        """Take the vectors from `shrunk`, the proximal map that left this multiplier."""
        matrix = unfold_wide(multiplier, shrunk.axis)
        squares = (shrunk.values * (1 - shrunk.kept)) ** 2
        is_near = squares >= _NEARLY_BINDING**2 * squares[:, -1:]
        rank = max(1, np.count_nonzero(is_near & (squares > 1e-200), axis=1).max())
        short = cast_like(shrunk.vectors[:, :, -rank:].mT, matrix)
        long = short @ matrix
        values = np.sqrt(np.vecdot(long, long))
        long = long * ratio(1.0, values)[:, :, None]
        left, right = (long, short) if is_tall(multiplier.shape, shrunk.axis) else (short, long)
        return cls(shrunk.axis, left, right, values)

    @property
    def n_equations(self) -> int:
        return math.comb(self.values.shape[1] + 1, 2)

    def excess(self, tensor: Array) -> Array:
        """Return by how much a tensor misses the multiplier, for each equation."""
        first, second = np.triu_indices(self.values.shape[1])
        # The eigenvalues of its symmetric part are what the tensor has for singular values.
        square = self.left @ unfold(tensor, self.axis) @ self.right.mT
        reached = (square[:, first, second] + square[:, second, first]) / 2
        return np.asarray(reached - self.values[:, first] * (first == second))

    def features(self, samples: Array, n_axes: int) -> Array:
        """Return what a unit residual adds to each equation.

        The result is `(batch, equations, outputs, samples)`. The coefficients have `n_axes`.
        """
        (batch, rank, size), n_samples = self.left.shape, len(samples)
        after = math.prod(samples.shape[self.axis - n_axes + samples.ndim + 1 :])
        left = self.left.reshape(-1, size)
        if after == 1:
            reduced = left @ samples.reshape(-1, size).T
        else:
            reduced = (left @ samples.reshape(-1, size, after)).transpose(1, 0, 2)
        reduced = reduced.reshape(batch, rank, n_samples, -1)
        pairs = self.right.reshape(batch, 1, -1, reduced.shape[3]) @ reduced.mT
        pairs = pairs.reshape(batch, rank, rank, -1, n_samples)
        first, second = np.triu_indices(rank)
        return np.asarray((pairs[:, first, second] + pairs[:, second, first]) / 2)


class Polisher:
    """Polishes the residuals of one batch of problems, whose samples are at hand in NumPy."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._size = problem, math.prod(problem.design.sample_shape)
        self._held: tuple[Indices, Array, Unpenalised] | None = None

    def pays(self, faces: Sequence[Face]) -> bool:
        """Tell whether these faces can be met, and in less time than iterations would take."""
        problem, size = self._problem, self._size
        if min(face.axis for face in faces) <= len(problem.output_shape):
            return False
        batch, n_outputs, n_samples = problem.null.z.shape
        count, moved = sum(face.n_equations for face in faces), self._n_moved(faces)
        ranks = sum(face.values.shape[1] for face in faces)
        n_offsets = n_outputs * len(problem.unpenalised.columns)
        cost = count * (n_outputs * moved * (count + 2 * _PASSES) + count**2 + n_offsets**3)
        cost += moved * size * (ranks + 4)
        cost += (moved < n_samples) * _PASSES * moved * size / batch
        iteration = 2 * n_outputs * size * (n_samples + _PASSES * len(faces))
        iteration += (not problem.loss.is_quadratic) * _PROX * n_outputs * n_samples
        is_held = max(moved * size, batch * count * n_outputs * moved) <= blocks.PANEL
        return is_held and cost + _CALLS <= _AFFORDABLE * iteration

    def __call__(self, faces: Sequence[Face], coef: Array, residual: Array) -> Array:
        """Return the residuals, moved by the least as the loss's conjugate measures it."""
        problem, like = self._problem, faces[0].values
        residual, _ = repair(problem.loss, problem.unpenalised, residual, problem.null.size)
        gradient = problem.gradient(residual)
        if problem.ridge:
            gradient -= each(problem.ridge_weight, coef) * coef
        excess = np.hstack([face.excess(cast_like(gradient, like)) for face in faces])

        slack = problem.loss.slack(residual)
        freedom = (problem.weights * slack.diagonal).sum(axis=(0, 1))
        rows = np.sort(np.argsort(-freedom, kind="stable")[: self._n_moved(faces)])
        samples, unpenalised = self._moved(rows, like)
        features = np.concatenate([face.features(samples, coef.ndim) for face in faces], axis=1)
        features, weights = features.swapaxes(0, 1), cast_like(unpenalised.weights, like)
        exact, slack = slack.of(rows, residual), slack.of(rows, like)
        # The residuals must stay orthogonal to the unpenalised columns.
        moments = (weights * slack.times(features)) @ unpenalised.columns.T
        offsets = exact.identifiable(exact.newton_step(unpenalised, moments, least=False))
        features -= unpenalised.predict(offsets)

        moves = slack.times(features).swapaxes(0, 1).reshape(*excess.shape, -1)
        features *= weights
        gram = in_double(features.swapaxes(0, 1).reshape(moves.shape) @ moves.mT)
        diagonal = gram.reshape(len(gram), -1)[:, :: gram.shape[1] + 1]
        diagonal += _DAMPING * diagonal.mean(axis=1, keepdims=True) + (diagonal <= 0)
        solved = np.asarray(np.linalg.solve(gram, excess[:, :, None]))
        change = cast_like(solved.mT, like) @ moves
        residual = residual.copy()
        residual[:, :, rows] -= change.reshape(*residual.shape[:2], -1)
        return residual

    def _moved(self, rows: Indices, like: Array) -> tuple[Array, Unpenalised]:
        """Return these samples and their unpenalised terms, often those of the last call."""
        if self._held is None or not np.array_equal(rows, self._held[0]):
            whole = self._problem.unpenalised
            part = Unpenalised(whole.weights[:, :, rows], whole.columns[:, rows])
            self._held = None  # so that two sets of samples are never held at once
            samples = np.empty((len(rows), *self._problem.design.sample_shape), like.dtype)
            for block in blocks.sample_blocks(samples.shape):
                samples[block] = self._problem.design.rows(rows[block])
            self._held = rows, samples, part
        return cast_like(self._held[1], like), self._held[2]

    def _n_moved(self, faces: Sequence[Face]) -> int:
        wanted = _FEWEST_SAMPLES + _SAMPLES_PER_EQUATION * sum(face.n_equations for face in faces)
        return min(self._problem.design.n_samples, wanted)
