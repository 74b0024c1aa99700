"""ADMM on the dual of a latent norm (Wimalawarne, Tomioka and Sugiyama 2016, section 3).

It takes one NumPy problem at a time. It departs from the paper in these ways:

- The step in the dual variables is solved through its own dual, which covers the multinomial loss.
- The Cholesky factor is cached for every loss, as a preconditioner where it is not exact.
- The intercept is solved exactly in that step. As a multiplier with the step beta, its convergence
  would depend on the units of X.
- It stops on the duality gap. The rule printed in the paper has its rescaling upside down, and
  omits the residuals' zero mean.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from multiway._algebra.arrays import Array
from multiway._design.dense import DenseDesign
from multiway._objective.certificate import certify
from multiway._objective.losses import Curvature, Loss
from multiway._objective.penalties import Penalty
from multiway._objective.problem import Problem
from multiway._solvers.conjugate_gradients import conjugate_gradients
from multiway._solvers.result import Incumbent, Solution

_CHECK_EVERY = 10

_MAX_STEPS = 100
_MAX_HALVINGS = 50
_STALE_AFTER = 3


def solve_path(
    problem: Problem,
    penalty: Penalty,
    alphas: Sequence[float],
    *,
    tol: float,
    max_iter: int,
    step_factor: float | None = None,
) -> Iterator[Solution]:
    """Yield the certified solution at each of the decreasing alphas.

    With the loss summed over m samples, the step is
    `step_factor * m / trace(X X') * sqrt(alpha_max / alpha)`. The factor defaults to 10 for a
    balanced logistic loss, and varies inversely with the loss's curvature.
    """
    design, loss, null = problem.design, problem.loss, problem.null
    alpha_max = penalty.dual_norm_bound(null.gradient)
    n_blocks = len(penalty.terms)

    # The step in the dual variables is itself the dual of a ridge problem, which is solved in the
    # span of the samples: there Newton's method has no domain to stay inside.
    span = _Span(problem)

    # One more than the rank is m for independent samples, and ignores repeated ones.
    count = 1 + len(span.variances)
    step_factor = step_factor or 2.5 / float(null.curvature[0])

    blocks = [np.zeros_like(null.gradient)] * n_blocks
    multipliers = [null.gradient * float(alphas[0] / max(alphas[0], alpha_max[0]))] * n_blocks
    z = null.z
    for alpha in alphas:
        best = Incumbent(problem, alpha, alpha_max, tol)
        if best.done:
            yield best.solution(0)
            continue
        step = step_factor * count / span.variances.sum() * math.sqrt(alpha_max[0] / alpha)
        newton = _RidgeNewton(
            span.features, span.penalised / (n_blocks * step), loss, problem.weights
        )
        for n_iter in range(1, max_iter + 1):
            base = design.forward(sum(blocks) - step * sum(multipliers))
            # Starting at the last predictor keeps Newton's method out of the loss's flat tails.
            _, z = newton.solve(base, span.coordinates(z - base), 1e-3 * best.allowed_gap[0])
            residual = loss.residual(z)
            gradient = problem.gradient(residual)
            inputs = [block + step * gradient for block in blocks]
            shrunk = penalty.prox(inputs, [np.array([alpha * step])] * n_blocks)
            blocks = [block.tensor for block in shrunk]
            multipliers = [(a - b) / step for a, b in zip(inputs, blocks, strict=True)]
            if n_iter % _CHECK_EVERY == 0 or n_iter == max_iter:
                estimate = penalty.estimate(shrunk)
                best.offer(certify(problem, penalty, alpha, estimate, z, residual, multipliers))
                if best.done:
                    break
        yield best.solution(n_iter)


class _Span:
    """The samples' principal components, followed by the unpenalised columns."""

    def __init__(self, problem: Problem) -> None:
        self._unpenalised = unpenalised = problem.unpenalised
        factor = unpenalised.remove(cast(DenseDesign, problem.design).row_factor().T)[0].T
        rows = factor * np.sqrt(problem.weights[0].T)
        variances, axes = np.linalg.eigh(rows.T @ rows)
        varying = variances > 1e-14 * variances[-1]
        self.variances = variances[varying]
        self.features = np.hstack([factor @ axes[:, varying], unpenalised.columns.T])
        self.penalised = np.arange(self.features.shape[1]) < len(self.variances)

    def coordinates(self, z: Array) -> Array:
        """Return the coefficients of the features that predict z."""
        products = (self._unpenalised.weights * z) @ self.features[:, : len(self.variances)]
        return np.concatenate([products / self.variances, self._unpenalised.coefficients(z)], 2)


class _RidgeNewton:
    """Minimises `sum_i w_i loss(base_i + <features_i, x>) + sum_j ridge_j x_j^2 / 2`.

    The Cholesky factor of each output's Hessian is cached, and preconditions conjugate gradients
    until they need more than a few steps. For the squared loss it is therefore computed once.
    `features` is `(n_samples, n)`, x is `(1, outputs, n)` and `weights` is `(1, 1, n_samples)`.
    """

    def __init__(self, features: Array, ridge: Array, loss: Loss, weights: Array) -> None:
        self._features = features
        self._ridge = ridge
        # Keeps steps finite along unpenalised features when the loss is flat at every sample.
        self._damped = np.where(ridge > 0, ridge, 1e-12)
        self._loss = loss
        self._weights = weights
        self._factors: list[tuple[Array, bool]] = []
        self._fresh_steps = 0

    def solve(self, base: Array, x: Array, tol: float) -> tuple[Array, Array]:
        """Return the minimiser and its predictor, stopping after a step that gains under `tol`."""
        z = base + x @ self._features.T
        value = self._objective(x, z)
        for _ in range(_MAX_STEPS):
            residual = self._loss.residual(z)
            descent = (self._weights * residual) @ self._features - self._ridge * x
            direction = self._direction(self._loss.curvature(residual), descent)
            moved = direction @ self._features.T
            gain, step = np.vdot(descent, direction), 1.0
            for _ in range(_MAX_HALVINGS):
                trial = self._objective(x + step * direction, z + step * moved)
                if trial <= value - 1e-4 * step * gain or step * gain <= 1e-13 * value:
                    break
                step /= 2
            else:
                break
            x, z, value = x + step * direction, z + step * moved, trial
            if step * gain <= max(tol, 1e-13 * value):
                break
        return x, z

    def _objective(self, x: Array, z: Array) -> float:
        return float(np.vdot(self._weights, self._loss.value(z)) + np.vdot(self._ridge * x, x) / 2)

    def _direction(self, curvature: Curvature, descent: Array) -> Array:
        fresh = not self._factors
        if fresh:
            self._factors = [self._factorise(row) for row in curvature.diagonal[0]]

        def hessian(search: Array) -> Array:
            curved = self._weights * curvature.times(search @ self._features.T)
            return curved @ self._features + self._damped * search

        direction, n_steps = conjugate_gradients(
            hessian, descent, lambda rest: curvature.identifiable(self._precondition(rest))
        )
        if fresh:
            self._fresh_steps = n_steps
        elif n_steps >= self._fresh_steps + _STALE_AFTER:
            self._factors = []
        return direction

    def _factorise(self, diagonal: Array) -> tuple[Array, bool]:
        rows = self._features * np.sqrt(self._weights[0, 0] * diagonal)[:, None]
        hessian = rows.T @ rows
        np.fill_diagonal(hessian, hessian.diagonal() * (1 + 1e-12) + self._damped)
        factor: tuple[Array, bool] = cho_factor(hessian.T, overwrite_a=True, check_finite=False)
        return factor

    def _precondition(self, vectors: Array) -> Array:
        if len(self._factors) == 1:
            columns: Array = cho_solve(self._factors[0], vectors[0].T, check_finite=False)
            return columns.T[None]
        pairs = zip(self._factors, vectors[0], strict=True)
        return np.stack([cho_solve(f, vector, check_finite=False) for f, vector in pairs])[None]
