"""Moving residuals so that their gradient meets the dual constraints that bind.

Scaling residuals into the feasible set costs the lower bound as much as their error. After this
step of Newton's method it costs the square of the error, and the gap closes several times sooner.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from multiway._algebra.arrays import Array, cast_like, each, in_double
from multiway._base.types import Indices
from multiway._data import blocks
from multiway._design.unpenalised import Unpenalised
from multiway._objective.faces import Face
from multiway._objective.offsets import repair
from multiway._objective.problem import Problem

# Only the samples with the most slack move: this many, and this many more for each equation.
_FEWEST_SAMPLES = 250
_SAMPLES_PER_EQUATION = 3
# Equations that the residuals can hardly move are not met at any price.
_DAMPING = 1e-4
# It may do as much arithmetic as this many iterations.
_AFFORDABLE = 3.0
# The work on a number that is read from memory several times, in multiplications of a product.
_PASSES = 100.0
# Likewise, a loss's proximal map for one output of one sample, and Python's share.
_PROX = 1000.0
_CALLS = 5e5


class Polisher:
    """Polishes the residuals of one batch of problems, whose samples are at hand in NumPy."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._size = problem, math.prod(problem.design.sample_shape)
        self._held: tuple[Indices, Array, Unpenalised] | None = None

    def pays(self, faces: Sequence[Face]) -> bool:
        """Tell whether these faces can be met, and in less time than iterations would take."""
        problem, size = self._problem, self._size
        if not faces or min(face.axis for face in faces) <= len(problem.output_shape):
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
                samples[block] = self._problem.solvable.rows(rows[block])
            self._held = rows, samples, part
        return cast_like(self._held[1], like), self._held[2]

    def _n_moved(self, faces: Sequence[Face]) -> int:
        wanted = _FEWEST_SAMPLES + _SAMPLES_PER_EQUATION * sum(face.n_equations for face in faces)
        return min(self._problem.design.n_samples, wanted)
