"""A loss whose linear predictor has a known part, such as the logarithm of an exposure."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from multiway._algebra.arrays import Array
from multiway._base.types import Floats
from multiway._design.unpenalised import Unpenalised
from multiway._objective.losses import Curvature, Loss, Point

# What an offset leaves as it is, and solvers ask about.
_KEPT = ("is_separable", "is_smooth", "unbounded_offsets")


class OffsetLoss(Loss):
    """`loss(z + offset)`, for a `(1, 1, n_samples)` offset. Solvers see only the unknown part z."""

    def __init__(self, loss: Loss, offset: Array) -> None:
        super().__init__(loss.target)
        self._loss, self._offset = loss, offset
        vars(self).update({name: getattr(loss, name) for name in _KEPT})

    def _mapped(self, change: Callable[[Array], Array]) -> Self:
        return type(self)(self._loss._mapped(change), change(self._offset))

    def at(self, z: Array, weights: Array) -> Point:
        return self._loss.at(z + self._offset, weights)

    def held_out(self, z: Floats, weights: Floats) -> Floats:
        return self._loss.held_out(z + self._offset, weights)

    def baseline(self, z: Floats, weights: Floats) -> dict[str, Any]:
        return self._loss.baseline(z + self._offset, weights)

    def value(self, z: Array) -> Array:
        return self._loss.value(z + self._offset)

    def residual(self, z: Array) -> Array:
        return self._loss.residual(z + self._offset)

    def dual_value(self, residual: Array) -> Array:
        return self._loss.dual_value(residual) - self._over_outputs(residual * self._offset)

    def clip(self, residual: Array) -> Array:
        return self._loss.clip(residual)

    def curvature(self, residual: Array) -> Curvature:
        return self._loss.curvature(residual)

    def prox(self, point: Array, step: Array, guess: Array) -> Array:
        return self._loss.prox(point + self._offset, step, guess + self._offset) - self._offset

    def constant_fit(self, weights: Array) -> Array:
        mean = self.xp.sum(weights * self._offset, axis=2, keepdims=True)
        return self._loss.constant_fit(weights) - mean

    def slack(self, residual: Array) -> Curvature:
        return self._loss.slack(residual)

    def typical_curvature(self, residual: Array) -> Array:
        return self._loss.typical_curvature(residual)

    def step(self, z: Array, residual: Array, unpenalised: Unpenalised) -> Array:
        return self._loss.step(z + self._offset, residual, unpenalised)

    def stiffness(self, z: Array, residual: Array) -> Array | None:
        return self._loss.stiffness(z + self._offset, residual)

    def envelope_residual(self, point: Array, step: float) -> Array:
        return self._loss.envelope_residual(point + self._offset, step)

    def smooth_relative(self) -> Loss:
        return OffsetLoss(self._loss.smooth_relative(), self._offset)
