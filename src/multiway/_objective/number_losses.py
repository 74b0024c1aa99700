"""The losses of quantities and of counts."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from multiway._algebra.arrays import Array, inner, ratio, to_numpy
from multiway._base.types import Floats
from multiway._design.unpenalised import Unpenalised
from multiway._objective.losses import Curvature, Loss

_LARGEST_LOG = 200.0
_LEAST_COUNT = 1e-100
_POISSON_PROX_STEPS = 6
# 1.345 standard deviations, the usual choice, in median absolute deviations of a Gaussian.
_HUBER_DELTA = 1.345 / 0.6745
_DELTA_ROUNDS = 10


class _ErrorLoss(Loss):
    """A loss of the error `y - z` that is quadratic near zero."""

    task = "regression"
    is_shift_invariant = True

    def deviance(self, mean_loss: float, n_samples: int) -> float:
        # The noise's variance is unknown, and estimated from the residuals.
        variance = 2 * mean_loss / self.n_outputs
        return n_samples * self.n_outputs * math.log(variance) if variance > 0 else -math.inf

    def dual_value(self, residual: Array) -> Array:
        return self._over_outputs(residual * (self.target - residual / 2))

    def constant_fit(self, weights: Array) -> Array:
        return self._mean_target(weights)


class Squared(_ErrorLoss):
    """`(y - z)^2 / 2`."""

    is_quadratic = True
    suits_dual_admm = True

    def value(self, z: Array) -> Array:
        return self._over_outputs((self.target - z) ** 2) / 2

    def residual(self, z: Array) -> Array:
        return self.target - z

    def clip(self, residual: Array) -> Array:
        return residual

    def curvature(self, residual: Array) -> Curvature:
        return Curvature(self.xp.ones_like(residual[:, :1, :]))

    def prox(self, point: Array, step: Array, guess: Array) -> Array:
        return (point + step * self.target) / (1 + step)

    def step(self, z: Array, residual: Array, unpenalised: Unpenalised) -> Array:
        # At a step of one, the splitting treats this loss exactly.
        return self.xp.ones_like(z[:, 0, 0])


class Huber(_ErrorLoss):
    """`(y - z)^2 / 2` within `delta` of y, and linear beyond. `delta` is `(1, outputs, 1)`."""

    takes_delta = True

    def __init__(self, target: Array, delta: Array) -> None:
        super().__init__(target)
        self.delta = delta

    @classmethod
    def encode(cls, values: Floats, weights: Floats, delta: Floats | None) -> Loss:
        if delta is None:
            delta = np.array([_default_delta(row, weights) or 1.0 for row in values])
        return cls(values[None], (delta * np.ones(len(values)))[None, :, None])

    @property
    def scale(self) -> Floats:
        return np.array(to_numpy(self.delta)[0, :, 0])

    def rescaled(self, null_errors: Callable[[Loss], Floats], weights: Floats) -> Loss:
        # The covariates' effect can hide outliers, which in turn distort that effect.
        loss = self
        for _ in range(_DELTA_ROUNDS):
            delta = np.array([_default_delta(row, weights) for row in null_errors(loss)])
            if np.all(delta > 0.9 * loss.scale):
                return loss
            if np.any(delta < 1e-11 * self.scale):
                break
            loss = Huber(self.target, delta[None, :, None])
        # Most samples can be fitted exactly, so their spread falls to zero and sets no scale.
        return self

    def informative_share(self, z: Array, weights: Floats) -> float:
        # Gross outliers add a near constant, which makes any fit's relative gap small. They
        # are capped at the loss of an error of ten deltas, or at ten times the median loss.
        losses = to_numpy(self.value(z))[0, 0]
        median = np.quantile(losses, 0.5, weights=weights, method="inverted_cdf")
        capped = np.minimum(losses, 10 * max(np.square(self.scale).sum(), median))
        return float(weights @ capped / (weights @ losses)) if weights @ losses else 1.0

    def value(self, z: Array) -> Array:
        residual = self.residual(z)
        return self._over_outputs(residual * (self.target - z - residual / 2))

    def residual(self, z: Array) -> Array:
        return self.clip(self.target - z)

    def clip(self, residual: Array) -> Array:
        return self.xp.minimum(self.xp.maximum(residual, -self.delta), self.delta)

    def curvature(self, residual: Array) -> Curvature:
        return Curvature(self.xp.astype(self.xp.abs(residual) < self.delta, residual.dtype))

    def slack(self, residual: Array) -> Curvature:
        return Curvature(1 - (residual / self.delta) ** 2)

    def prox(self, point: Array, step: Array, guess: Array) -> Array:
        return point + step * self.clip((self.target - point) / (1 + step))

    def step(self, z: Array, residual: Array, unpenalised: Unpenalised) -> Array:
        return ratio(unpenalised.length(self.target - z), unpenalised.length(residual))


class Poisson(Loss):
    """The half deviance `exp(z) - y z - (y - y log y)`, which is never negative."""

    task = "regression"
    predictor = "the logarithm of the expected count"
    unbounded_offsets = "single out samples whose counts are all zero"
    needs_positive_targets = True

    def __init__(self, target: Array) -> None:
        super().__init__(target)
        # Values are computed relative to the counts, or large ones would cancel to mere rounding.
        self._count = self.xp.maximum(target, _LEAST_COUNT)
        self._log_count = self.xp.log(self._count)

    @classmethod
    def encode(cls, values: Floats, weights: Floats, delta: Floats | None) -> Loss:
        if not (values @ weights).all():
            raise ValueError(
                "A target is zero in every sample, so loss='poisson' has no finite fit."
            )
        return cls(values[None])

    @staticmethod
    def inverse_link(z: Floats) -> Floats:
        return np.exp(z)

    def value(self, z: Array) -> Array:
        error = self.xp.minimum(z, _LARGEST_LOG) - self._log_count
        return self._over_outputs(self._count * (self.xp.expm1(error) - error))

    def residual(self, z: Array) -> Array:
        return self.target - self._mean(z)

    def dual_value(self, residual: Array) -> Array:
        error = self.xp.log1p(-self.xp.minimum(residual / self._count, 1 - 1e-16))
        mean = self.target - residual
        return self._over_outputs(residual * (self._log_count - 1) - mean * error)

    def clip(self, residual: Array) -> Array:
        return self.xp.minimum(residual, self.target)

    def curvature(self, residual: Array) -> Curvature:
        return Curvature(self.target - residual)

    def prox(self, point: Array, step: Array, guess: Array) -> Array:
        xp = self.xp
        # With t = z + log(step), solve t + exp(t) = goal. The start is within 1 above the root.
        goal = point + step * self.target + xp.log(step)
        t = xp.minimum(goal, xp.log(xp.maximum(goal, 1.0)))
        for _ in range(_POISSON_PROX_STEPS):
            grown = xp.exp(t)
            t = t - (t + grown - goal) / (1 + grown)
        return t - xp.log(step)

    def constant_fit(self, weights: Array) -> Array:
        mean = self._mean_target(weights)
        return self.xp.log(self.xp.where(mean > 0, mean, 1.0))

    def step(self, z: Array, residual: Array, unpenalised: Unpenalised) -> Array:
        # Like the squared loss, this one is treated best at the inverse of its curvature.
        return ratio(1.0, inner(unpenalised.weights, self.typical_curvature(residual)))

    def _mean(self, z: Array) -> Array:
        return self.xp.exp(self.xp.minimum(z, _LARGEST_LOG))


def _default_delta(values: Floats, weights: Floats) -> float:
    """Return 1.345 robust standard deviations of the values; zero if they are constant."""

    def median(values: Floats) -> float:
        # Just past the half, so that rounding in the weights cannot choose between two neighbours.
        return float(np.quantile(values, 0.5 + 1e-9, weights=weights, method="inverted_cdf"))

    deviations = np.abs(values - median(values))
    return _HUBER_DELTA * (median(deviations) or float(weights @ deviations))
