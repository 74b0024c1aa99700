"""The default solver for factors: Newton's method on all of them at once, with damping.

Steps come from conjugate gradients, preconditioned with the Gauss-Newton matrix, which is
factorised on its shorter side: samples or parameters.

Passes over a large X are in float32, if that holds X exactly and X has no large mean. A descent
goes on in float64 once its gains are within five times the estimated rounding, and never stops in
float32 unless `tol` is above that too. The objective that is reported comes from float64.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from multiway._algebra.arrays import Flags
from multiway._base.types import Floats
from multiway._objective.losses import Curvature, Envelope, Smooth
from multiway._objective.surface import Tangent
from multiway._solvers.conjugate_gradients import conjugate_gradients

_FIRST_DAMPING = 1e-2
_LEAST_DAMPING = 1e-7
# While steps gain this share of the objective, Gauss-Newton does as well and reads X less.
_FAST = 0.2
_ROUNDING = 1e-14
_MAX_HALVINGS = 30
# A gain counts as real only if it is this many times the estimated rounding of float32.
_CLEAR = 5.0

# With many outputs, random mixtures of them give this many rows for each parameter.
_ROWS_PER_PARAMETER = 6
_ALWAYS_EXACT_BELOW = 2**20
# With several outputs, a head above this size is preconditioned separately, an output at a time.
_LARGE_HEAD = 400


def minimise(point: Tangent, tol: float, max_iter: int) -> tuple[Tangent, int, float]:
    """Find a stationary point of the objective, never a worse one than the start."""
    # The narrow envelopes of a loss that is not smooth would magnify the rounding of float32.
    descent = Descent(point if point.surface.problem.loss.is_smooth else point.exact())
    n_iter, shortfall = descent.run(tol, max_iter)
    return descent.point, n_iter, shortfall


class Descent:
    """Descends in all parameters, or in those of `block`, in which the predictor is linear.

    A block needs no pass over X, so `point` stays where it is and the move is kept in `step`.
    That point must be exact. In a full descent, a rough one is made so once rounding hides gains.
    """

    def __init__(self, point: Tangent, block: Flags | None = None) -> None:
        self.point = point
        self._linear = block is not None
        self._free = point.free if block is None else block
        self._problem = point.surface.problem
        self.step = np.zeros_like(point.x)
        self._z = point.z
        self._damping = _LEAST_DAMPING if self._linear else _FIRST_DAMPING
        self._slack = _ROUNDING * float(self._problem.null.baseline[0])

    def run(self, tol: float, max_iter: int) -> tuple[int, float]:
        """Descend; return the iterations, and the share of the objective that was last at stake."""
        loss = self._problem.loss
        if loss.is_smooth:
            return self._descend(loss, tol, max_iter)

        # The method of multipliers: smooth envelopes, shifted by the last residuals, whose
        # minimisers converge to that of the loss itself.
        best = (_objective(loss, self.point, self._z, self.step), self.point, self.step, self._z)
        residual, width, gap, n_iter = np.zeros_like(self._z), 1.0, 1.0, 0
        while n_iter < max_iter:
            envelope = Envelope(loss, residual, width)
            inner_tol = max(min(1e-2 * gap, gap**2 / width), _ROUNDING)
            used, shortfall = self._descend(envelope, inner_tol, max_iter - n_iter)
            n_iter += used
            residual, width = envelope.residual(self._z), max(width / 3, 1e-4)
            value = _objective(loss, self.point, self._z, self.step)
            if value < best[0]:
                best = (value, self.point, self.step, self._z)
            tangent = loss.dual_value(residual) - (residual * self._z).sum(axis=1, keepdims=True)
            excess = float(self._problem.mean(loss.value(self._z) - tangent)[0])
            gap = max(shortfall, (excess - self._slack) / value)
            if gap <= tol:
                break
        _, self.point, self.step, self._z = best
        return n_iter, gap

    def _descend(self, loss: Smooth, tol: float, max_iter: int) -> tuple[int, float]:
        value = _objective(loss, self.point, self._z, self.step)
        shortfall, fast, growth = np.inf, self._damping == _FIRST_DAMPING, 2.0
        n_iter = 0
        while n_iter < max_iter:
            n_iter += 1
            move, dz, expected, restrained = self._propose(loss, value, fast)
            if self._linear:
                point, z, step = self.point, self._z + dz, self.step + move
            else:
                point = self.point.moved(move)
                z, step = point.z, self.step
            gain = value - _objective(loss, point, z, step)
            shortfall = max(max(gain, expected) - self._slack, 0.0) / value
            fast = gain > _FAST * value or (fast and gain <= 0)
            if gain > 0:
                self.point, self._z, self.step, value = point, z, step, value - gain
            noise = _CLEAR * self.point.rounding() / value
            if shortfall <= tol and noise <= tol and (shortfall == 0 or not restrained):
                break
            if noise > shortfall:
                self.point = self.point.exact()
                self._z, shortfall = self.point.z, noise
                value = _objective(loss, self.point, self._z, self.step)
                continue
            # Nielsen's rule: trust the model as far as it predicted the gain.
            if gain > 0 and expected > 0:
                factor, growth = max(0.1, 1 - (2 * gain / expected - 1) ** 3), 2.0
            else:
                factor, growth = growth, 2 * growth
                self._damping = max(self._damping, 0.1 * point.surface.alpha / point.surface.unit)
            self._damping = max(self._damping * factor, _LEAST_DAMPING)
        return n_iter, shortfall

    def _propose(
        self, loss: Smooth, value: float, fast: bool
    ) -> tuple[Floats, Floats, float, bool]:
        """Return a move, its change in z, its expected gain, and whether it was held back."""
        point, free, weights = self.point, self._free, self._problem.weights
        residual = loss.residual(self._z)
        curvature = loss.curvature(residual)
        damping = self._damping * point.surface.unit
        ridge = point.ridge + damping
        second_order: Callable[[Floats], Floats] = np.zeros_like
        if not (self._linear or fast):
            second_order = point.second_order(residual)

        def hessian(step: Floats) -> Floats:
            product = point.adjoint(weights * curvature.times(point.apply(step)))
            product += ridge * step + second_order(step)
            return np.where(free, product, 0.0)

        descent = (point.adjoint(weights * residual) - point.ridge * (point.x + self.step)) * free
        precondition = _preconditioner(point, curvature, free, ridge)
        move, _ = conjugate_gradients(hessian, descent, precondition)

        # The loss need not be quadratic along the move, and searching along it reads no X.
        dz, curved = point.apply(move), float(move @ second_order(move)) / 2
        slope, held = float(descent @ move), damping * float(move @ move) / 2
        share, expected = 1.0, 0.0
        for _ in range(_MAX_HALVINGS):
            moved = _objective(loss, self.point, self._z + share * dz, self.step + share * move)
            expected = value - moved - share**2 * curved
            if expected - share**2 * held >= 0.1 * share * slope - _ROUNDING * value:
                break
            share /= 2
        return share * move, share * dz, expected, share < 0.2 or held > 0.25 * slope


def _objective(loss: Smooth, point: Tangent, z: Floats, step: Floats) -> float:
    """Return the objective a step away from a point, where the predictor is z."""
    penalty = point.ridge @ (point.x + step) ** 2 / 2
    return float(point.surface.problem.mean(loss.value(z))[0] + penalty)


def _preconditioner(
    tangent: Tangent, curvature: Curvature, free: Flags, ridge: Floats
) -> Callable[[Floats], Floats]:
    """Return products with about `(J' H J + diag(ridge))^-1`; with one output, exactly that."""
    weights = tangent.surface.problem.weights
    _, n_outputs, n_samples = tangent.z.shape
    in_head = tangent.owner == len(tangent.partials)
    apart = n_outputs > 1 and np.count_nonzero(in_head & free) > _LARGE_HEAD
    joint = free & ~in_head if apart else free
    size = int(np.count_nonzero(joint))

    n_draws = math.ceil(_ROWS_PER_PARAMETER * size / n_samples)
    mixtures = np.eye(n_outputs)[:, :, None]
    if n_draws < n_outputs and n_outputs * n_samples * size > _ALWAYS_EXACT_BELOW:
        shape = (n_draws, n_outputs, n_samples)
        mixtures = np.random.default_rng(0).choice([-1.0, 1.0], shape) / math.sqrt(n_draws)
    blocks = []
    for mixture in mixtures:
        values = np.sqrt(weights) * curvature.root_times(mixture[None])
        blocks.append(tangent.rows(values, joint)[values[0].any(axis=0)])
    invert = _ridge_inverse(np.vstack(blocks), ridge[joint])

    if apart:
        features = tangent.features
        curvatures = (weights * curvature.diagonal)[0]
        grams = np.stack([(features.T * row) @ features for row in curvatures])
        inverses = np.linalg.inv(grams + ridge[in_head][0] * np.eye(features.shape[1]))

    def apply(vector: Floats) -> Floats:
        result = np.zeros_like(vector)
        result[joint] = invert(vector[joint])
        if apart:
            result[in_head] = (inverses @ vector[in_head].reshape(n_outputs, -1, 1)).ravel()
        return result

    return apply


def _ridge_inverse(rows: Floats, ridge: Floats) -> Callable[[Floats], Floats]:
    """Factorise `rows' rows + diag(ridge)` on its shorter side. Overwrites `rows`."""
    scale = 1 / np.sqrt(ridge)
    rows *= scale
    if len(rows) == 0:
        return lambda vector: vector / ridge
    wide = len(rows) < rows.shape[1]
    gram = rows @ rows.T if wide else rows.T @ rows
    np.fill_diagonal(gram, gram.diagonal() * (1 + 1e-13) + 1)
    factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)

    def invert(vector: Floats) -> Floats:
        vector = vector * scale
        result: Floats = cho_solve(factor, rows @ vector if wide else vector, check_finite=False)
        return (vector - result @ rows if wide else result) * scale

    return invert
