"""A batch of problems on the same samples, and their fits without coefficients."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

from multiway._algebra.arrays import Array, Flags, each, flat, inner, length, namespace, select
from multiway._base.types import Shape
from multiway._design.base import Design
from multiway._design.unpenalised import Unpenalised
from multiway._objective.losses import Curvature, Envelope, Loss, Smooth

# Residuals count as orthogonal to the columns once their moments are this share of their length.
_ORTHOGONAL = 1e-14
_MAX_REPAIRS = 8
_STATIONARY = 1e-12
_MAX_STEPS = 60
_MAX_BISECTIONS = 60
_ENVELOPE_WIDTHS = (1.0, 0.3, 0.1, 0.03, 0.01, *[1e-3] * 3, *[1e-4] * 8)


@dataclass(frozen=True)
class Problem:
    """The data term `sum_i w_i loss(y_i, <W, X_i> + unpenalised terms)`, and a ridge."""

    design: Design
    loss: Loss
    unpenalised: Unpenalised
    ridge: float = 0.0
    """Free of units; see `ridge_weight`."""
    output_shape: Shape = (-1,)
    """The coefficients are `(batch, *output_shape, *sample_shape)`."""
    may_round: bool = False
    """Whether a solver may iterate in float32, whose rounding would count in reported ranks."""

    @cached_property
    def ridge_weight(self) -> Array:
        """The weight of `|W|^2 / 2`: `ridge` times the mean curvature and variance of an entry."""
        if not self.ridge:
            return 0 * self.null.curvature
        mean = self.design.adjoint(self.weights)
        variance = self._mean_square - inner(mean, mean)
        return self.ridge * self.null.curvature * abs(variance) / math.prod(mean.shape[1:])

    @property
    def mirror(self) -> tuple[int, int] | None:
        """Two axes of the coefficients in which every sample is symmetric."""
        modes, first = self.design.layout.mirror, 1 + len(self.output_shape)
        return None if modes is None else (first + modes[0], first + modes[1])

    @property
    def _mean_square(self) -> Array:
        ones = namespace(self.weights).ones_like(self.weights)
        return self.mean(self.design.squared_norms * ones)

    @property
    def weights(self) -> Array:
        return self.unpenalised.weights

    @property
    def smooth(self) -> Problem:
        """This problem, or one with a similar smooth loss to take starts and scales from."""
        return self if self.loss.is_smooth else self._smoothed

    @cached_property
    def _smoothed(self) -> Problem:
        return replace(self, loss=self.loss.smooth_relative())

    @cached_property
    def has_signal(self) -> bool:
        """Whether any coefficients fit better than none, beyond rounding, in the whole batch."""
        xp, null = namespace(self.weights), self.smooth.null
        left = self.unpenalised.length(null.residual)
        # Each entry's rounding error grows with its own mean, so each has its own threshold.
        rounding = 1e-15 * abs(self.design.centre) * each(left, null.gradient)
        gradient = xp.where(abs(null.gradient) > rounding, null.gradient, 0.0)
        least = 1e-14 * xp.sqrt(self._mean_square) * left
        return bool(xp.all((length(gradient) > least) & (left > 1e-10 * null.size)))

    def mean(self, values: Array) -> Array:
        """Return each problem's weighted mean of one value per sample."""
        return inner(self.weights, values)

    def gradient(self, residual: Array) -> Array:
        """Return `sum_i w_i residual_i X_i`: the gradient in W of *minus* the loss.

        It points the way in which the loss falls. Solvers and penalties keep this sign wherever
        they speak of a gradient.
        """
        shape = (residual.shape[0], *self.output_shape, *self.design.sample_shape)
        return namespace(residual).reshape(self.design.adjoint(self.weights * residual), shape)

    @cached_property
    def null(self) -> NullFit:
        fit = fit_offsets(self.loss, self.unpenalised)
        return NullFit(**vars(fit), gradient=self.gradient(fit.residual))


@dataclass(frozen=True)
class OffsetFit:
    """A fit of the unpenalised terms alone."""

    offsets: Array
    """Their coefficients, `(batch, outputs, n_terms)`."""
    z: Array
    residual: Array
    """Orthogonal to the unpenalised columns."""
    objective: Array
    bound: Array
    """No choice of the offsets does better."""
    curvature: Array
    """The loss's mean second derivative; always positive."""
    hessian: Curvature
    size: Array
    """The length of the residuals that a constant leaves."""
    baseline: Array
    """The objective of that constant."""
    drift: Array
    """How far another Newton step would move a prediction: about one if no optimum exists."""

    @property
    def diverges(self) -> bool:
        return bool(self.drift[0] > 0.1)


@dataclass(frozen=True)
class NullFit(OffsetFit):
    """The best fit with zero coefficients."""

    gradient: Array
    """`Problem.gradient` of the residuals."""


def fit_offsets(loss: Loss, unpenalised: Unpenalised) -> OffsetFit:
    """Minimise the loss by Newton's method; if it has kinks, within a method of multipliers."""
    weights, xp = unpenalised.weights, loss.xp
    offsets = unpenalised.coefficients(loss.constant_fit(weights) * xp.ones_like(weights))
    start = loss.at(unpenalised.predict(offsets), weights)
    size, baseline = unpenalised.length(start.residual), inner(weights, start.value)
    if not loss.is_separable:
        return _fit_without_dual(loss, unpenalised, offsets, size, baseline)
    usual = inner(weights, loss.typical_curvature(start.residual))
    residual = xp.zeros_like(start.residual)
    for width in (None,) if loss.is_smooth else _ENVELOPE_WIDTHS:
        smooth: Smooth = loss if width is None else Envelope(loss, residual, width)
        offsets, drift = _newton(smooth, unpenalised, offsets, size)
        z = unpenalised.predict(offsets)
        residual, valid = repair(loss, unpenalised, smooth.residual(z), size)
        objective = inner(weights, loss.value(z))
        bound = xp.where(valid, inner(weights, loss.dual_value(loss.clip(residual))), 0.0)
        if xp.all(objective - bound <= _STATIONARY * objective):
            break
    curvature = xp.maximum(inner(weights, loss.typical_curvature(residual)), 1e-6 * usual)
    curvature = xp.where(curvature > 0, curvature, 1.0)
    hessian = loss.curvature(residual)
    return OffsetFit(
        offsets, z, residual, objective, bound, curvature, hessian, size, baseline, drift
    )


def _fit_without_dual(
    loss: Loss, unpenalised: Unpenalised, offsets: Array, size: Array, baseline: Array
) -> OffsetFit:
    offsets, drift = _newton(loss, unpenalised, offsets, size)
    z, weights = unpenalised.predict(offsets), unpenalised.weights
    point = loss.at(z, weights)
    objective, hessian = inner(weights, point.value), point.curvature
    curvature = inner(weights, hessian.diagonal) + _STATIONARY
    residual = unpenalised.remove(point.residual)
    return OffsetFit(
        offsets, z, residual, objective, 0 * objective, curvature, hessian, size, baseline, drift
    )


def repair(
    loss: Loss, unpenalised: Unpenalised, residual: Array, size: Array
) -> tuple[Array, Flags]:
    """Make residuals orthogonal to the columns, and tell whether they stayed in their domain.

    `size` is the length of typical residuals, which sets the scale of rounding.
    """
    xp = loss.xp
    residual = loss.clip(residual)
    for attempt in range(_MAX_REPAIRS + 1):
        moments = unpenalised.moments(residual)
        valid = _largest(moments) <= _ORTHOGONAL * (unpenalised.length(residual) + 1e-2 * size)
        if xp.all(valid):
            return residual, valid
        if attempt < _MAX_REPAIRS:
            slack = loss.slack(residual)
            change = unpenalised.predict(slack.newton_step(unpenalised, moments, least=False))
            residual = select(valid, residual, loss.clip(residual - slack.times(change)))
    return select(valid, residual, unpenalised.remove(residual)), valid


def _newton(
    loss: Smooth, unpenalised: Unpenalised, offsets: Array, size: Array
) -> tuple[Array, Array]:
    xp = namespace(offsets)
    for _ in range(_MAX_STEPS):
        z = unpenalised.predict(offsets)
        point = loss.at(z, unpenalised.weights)
        moments = unpenalised.moments(point.residual)
        step = point.curvature.without_flats().newton_step(unpenalised, moments)
        move = unpenalised.predict(step)
        active = _largest(moments) > _STATIONARY * size
        if not xp.any(active):
            break
        share = _line_search(loss, z, move, unpenalised.weights, active)
        offsets = offsets + each(share, step) * step
    return offsets, _largest(xp.where(unpenalised.weights > 0, move, 0.0))


def _line_search(loss: Smooth, z: Array, move: Array, weights: Array, active: Flags) -> Array:
    """Return how much of the move to take. Slopes stay precise where values no longer differ."""
    xp = namespace(z)

    def fall(share: Array) -> Array:
        return inner(weights * move, loss.at(z + each(share, move) * move, weights).residual)

    share = high = xp.astype(active, z.dtype)
    low = xp.zeros_like(share)
    enough = 1e-3 * fall(low)
    for _ in range(_MAX_BISECTIONS):
        slope = fall(share)
        low, high = xp.where(slope >= 0, share, low), xp.where(slope >= 0, high, share)
        is_done = (low == high) | ((slope >= 0) & (slope <= enough))
        if xp.all(is_done):
            break
        share = xp.where(is_done, share, (low + high) / 2)
    return low


def _largest(values: Array) -> Array:
    return namespace(values).max(abs(flat(values)), axis=1)
