"""A batch of problems on the same samples, and their fits without coefficients."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from multiway._algebra.arrays import Array, each, inner, length, namespace
from multiway._base.types import Shape
from multiway._design.base import ContractibleDesign, Design, RidgeDesign
from multiway._design.unpenalised import Unpenalised
from multiway._objective.losses import Loss
from multiway._objective.offsets import OffsetFit, fit_offsets


@dataclass(frozen=True)
class NullFit(OffsetFit):
    """The best fit with zero coefficients."""

    gradient: Array
    """`Problem.gradient` of the residuals."""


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
        modes, first = self.design.mirror, 1 + len(self.output_shape)
        return None if modes is None else (first + modes[0], first + modes[1])

    @property
    def _mean_square(self) -> Array:
        return self.mean(
            self.design.squared_norms * namespace(self.weights).ones_like(self.weights)
        )

    @property
    def weights(self) -> Array:
        return self.unpenalised.weights

    @property
    def solvable(self) -> RidgeDesign:
        return cast(RidgeDesign, self.design)

    @property
    def contractible(self) -> ContractibleDesign:
        return cast(ContractibleDesign, self.design)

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
