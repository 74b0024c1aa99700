"""What solvers know of a loss. Each holds its targets as `(1 or batch, outputs, n_samples)`.

A *residual* is minus the loss's gradient in the linear predictor z, or any dual point like it.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from multiway._algebra.arrays import (
    Array,
    Namespace,
    asarray_like,
    cast_like,
    identity,
    namespace,
    ratio,
)
from multiway._base.types import Floats, Indices
from multiway._design.unpenalised import Unpenalised

_TINY = 1e-300
# Eigenvalues of a Hessian below this share of the largest count as zero.
_CUTOFF = 1e-14
# The share of the largest curvature that stands in for none.
_FLAT = 1e-9

Smooth: TypeAlias = "Loss | Envelope"
"""What Newton's method can minimise, by looking `at` one linear predictor after another."""


class Loss(ABC):
    """A convex function of each sample's linear predictor, and all that depends on which it is."""

    task: ClassVar[str]
    """The name of the `Task` that it serves."""
    predictor: ClassVar[str] = "the prediction"
    """What z is, in words."""
    unbounded_offsets: ClassVar[str | None] = None
    """What covariates do to the samples if their coefficients can have no finite optimum."""
    is_separable: ClassVar[bool] = True
    """Whether each sample's loss is its own. If not, see `profiled_losses`."""
    is_quadratic: ClassVar[bool] = False
    is_smooth: ClassVar[bool] = True
    is_shift_invariant: ClassVar[bool] = False
    """Whether it depends on `target - z` alone."""
    needs_positive_targets: ClassVar[bool] = False
    gives_probabilities: ClassVar[bool] = False
    """Whether z tells each class's probability."""
    suits_dual_admm: ClassVar[bool] = False
    takes_delta: ClassVar[bool] = False

    def __init__(self, target: Array) -> None:
        self.target = target

    @classmethod
    def encode(cls, values: Floats, weights: Floats, delta: Floats | None) -> Loss:
        """Return the loss of `(outputs, n_samples)` numbers, or of each class's indicator."""
        return cls(values[None])

    @staticmethod
    def inverse_link(z: Floats) -> Floats:
        """Return the numbers that a regression predicts."""
        return z

    def deviance(self, mean_loss: float, n_samples: int) -> float:
        """Return minus twice the log-likelihood, up to a constant."""
        return 2 * n_samples * mean_loss

    @property
    def n_outputs(self) -> int:
        return int(self.target.shape[1])

    @property
    def n_free_outputs(self) -> int:
        """How many of the outputs the data determine."""
        return self.n_outputs

    @property
    def scale(self) -> Floats | None:
        """Each output's `delta`, if the loss takes one."""
        return None

    def rescaled(self, null_errors: Callable[[Loss], Floats], weights: Floats) -> Loss:
        """Take a default `delta` from the errors that the unpenalised terms leave under a loss."""
        return self

    def informative_share(self, z: Array, weights: Floats) -> float:
        """Return the share of the loss at the null fit z that is not a near constant."""
        return 1.0

    def shifted(self, by: Floats) -> Self:
        """Return a shift-invariant loss with this subtracted from its targets."""
        moved = copy.copy(self)
        moved.target = self.target - by
        return moved

    def in_units(self, units: Floats) -> Self:
        """Return a shift-invariant loss of the targets over `(outputs, 1)` units."""
        return self._mapped(lambda array: array / units)

    def of(self, samples: Indices) -> Self:
        """Return the loss of some of the samples."""
        n_samples = self.target.shape[2]
        return self._mapped(lambda a: a[:, :, samples] if a.shape[2] == n_samples else a)

    @property
    def xp(self) -> Namespace:
        return namespace(self.target)

    def to_device_of(self, array: Array) -> Self:
        """Return this loss on the device of another array."""
        return self._mapped(lambda values: asarray_like(values, array))

    def _mapped(self, change: Callable[[Array], Array]) -> Self:
        """Return a copy with each attribute changed. A loss holds nothing but arrays."""
        loss = copy.copy(self)
        vars(loss).update({name: change(array) for name, array in vars(self).items()})
        return loss

    def at(self, z: Array, weights: Array) -> Point:
        """Return the loss at z, for `(batch, 1, n_samples)` weights that sum to one."""
        return Point(self, z)

    def held_out(self, z: Floats, weights: Floats) -> Floats:
        """Return the losses by which candidates' `(batch, outputs, n_samples)` z are compared."""
        return np.asarray(self.value(z))

    def baseline(self, z: Floats, weights: Floats) -> dict[str, Any]:
        """Return what a model needs to predict beside its linear predictor, as in `Fit.details`."""
        return {}

    @abstractmethod
    def value(self, z: Array) -> Array:
        """Return each sample's loss, summed over outputs, as `(batch, 1, n_samples)`."""

    @abstractmethod
    def residual(self, z: Array) -> Array:
        """Return minus the gradient."""

    @abstractmethod
    def dual_value(self, residual: Array) -> Array:
        """Return `-loss*(-residual)`, shaped like `value`, for residuals that `clip` keeps."""

    @abstractmethod
    def clip(self, residual: Array) -> Array:
        """Move residuals into the domain of the conjugate."""

    @abstractmethod
    def curvature(self, residual: Array) -> Curvature:
        """Return the Hessian at the point that has these residuals."""

    @abstractmethod
    def prox(self, point: Array, step: Array, guess: Array) -> Array:
        """Minimise `step * loss(z) + |z - point|^2 / 2` for each sample, starting at `guess`."""

    @abstractmethod
    def constant_fit(self, weights: Array) -> Array:
        """Return the best constant predictor, or one near it, `(batch, outputs, 1)`."""

    def slack(self, residual: Array) -> Curvature:
        """Return how freely each residual may move: zero at the edge of the conjugate's domain."""
        return self.curvature(residual)

    def typical_curvature(self, residual: Array) -> Array:
        """Return one second derivative per sample, from which steps and the ridge take a scale."""
        return self.xp.mean(self.curvature(residual).diagonal, axis=1, keepdims=True)

    def step(self, z: Array, residual: Array, unpenalised: Unpenalised) -> Array:
        """Return the splitting step: the size of the predictor over that of the residuals."""
        return ratio(unpenalised.length(unpenalised.remove(z)), unpenalised.length(residual))

    def stiffness(self, z: Array, residual: Array) -> Array | None:
        """Return a divisor of each sample's step, for a loss that one step cannot serve."""
        return None

    def envelope_residual(self, point: Array, step: float) -> Array:
        """Return the residuals at the proximal point."""
        return (self.prox(point, step * self.xp.ones_like(point), point) - point) / step

    def smooth_relative(self) -> Loss:
        """Return a smooth loss with similar minimisers."""
        return self

    def _mean_target(self, weights: Array) -> Array:
        return self.xp.sum(weights * self.target, axis=2, keepdims=True)

    def _over_outputs(self, values: Array) -> Array:
        return self.xp.sum(values, axis=1, keepdims=True)

    def _entropy(self, p: Array) -> Array:
        return -p * self.xp.log(self.xp.maximum(p, _TINY))


class Point:
    """A loss at one linear predictor. Each property is computed when it is first needed."""

    def __init__(self, loss: Smooth, z: Array) -> None:
        self._loss, self._z = loss, z

    @cached_property
    def value(self) -> Array:
        return self._loss.value(self._z)

    @cached_property
    def residual(self) -> Array:
        return self._loss.residual(self._z)

    @cached_property
    def curvature(self) -> Curvature:
        return self._loss.curvature(self.residual)


class Envelope:
    """The Moreau envelope of a piecewise-linear loss, shifted by a guess at its residuals."""

    def __init__(self, loss: Loss, guess: Array, width: float) -> None:
        self._loss = loss
        self._shift = width * guess
        self._width = width

    def at(self, z: Array, weights: Array) -> Point:
        return Point(self, z)

    def value(self, z: Array) -> Array:
        residual = self.residual(z)
        nearest = z - self._shift + self._width * residual
        squares = namespace(z).sum(residual**2, axis=1, keepdims=True)
        return self._loss.value(nearest) + self._width / 2 * squares

    def residual(self, z: Array) -> Array:
        return self._loss.envelope_residual(z - self._shift, self._width)

    def curvature(self, residual: Array) -> Curvature:
        return Curvature(self._loss.curvature(residual).diagonal / self._width)


@dataclass(frozen=True)
class Curvature:
    """The Hessian of a loss that treats its outputs separately."""

    diagonal: Array
    """`(batch, outputs, n_samples)`, or with one output if all share it."""
    is_diagonal: ClassVar[bool] = True

    def of(self, samples: Indices, like: Array) -> Curvature:
        """Return the Hessians of some samples, in the precision of `like`."""
        return Curvature(cast_like(self.diagonal[:, :, samples], like))

    def times(self, change: Array) -> Array:
        """Multiply each sample's change in the linear predictor by its Hessian."""
        return self.diagonal * change

    def root_times(self, values: Array) -> Array:
        """Multiply each sample's values by a matrix R such that `R R'` is its Hessian."""
        return namespace(values).sqrt(self.diagonal) * values

    def identifiable(self, values: Array) -> Array:
        """Remove from `(batch, outputs, n)` values the directions that the loss cannot see."""
        return values

    def without_flats(self) -> Curvature:
        """Add a slight curvature where the loss is linear, so that Newton's step exists."""
        xp = namespace(self.diagonal)
        top = xp.max(self.diagonal, axis=2, keepdims=True)
        slight = _FLAT * xp.where(top > 0, top, 1.0)
        return Curvature(xp.where(self.diagonal > 0, self.diagonal, slight))

    def newton_step(self, unpenalised: Unpenalised, moments: Array, *, least: bool = True) -> Array:
        """Return a change in the unpenalised coefficients that cancels these residual moments.

        It is quicker if it need not be the `least`, but may hold what changes no residual.
        """
        return _solve(self._blocks(unpenalised), moments[..., None], _CUTOFF, least)[..., 0]

    def _blocks(self, unpenalised: Unpenalised) -> Array:
        columns = unpenalised.columns
        return ((unpenalised.weights * self.diagonal)[:, :, None, :] * columns) @ columns.mT


class SoftmaxCurvature(Curvature):
    """The Hessian `diag(p) - p p'`, which couples the outputs."""

    is_diagonal = False

    def __init__(self, probabilities: Array) -> None:
        super().__init__(probabilities * (1 - probabilities))
        self._probabilities = probabilities

    def of(self, samples: Indices, like: Array) -> Curvature:
        return SoftmaxCurvature(cast_like(self._probabilities[:, :, samples], like))

    def times(self, change: Array) -> Array:
        p = self._probabilities
        return p * (change - namespace(p).sum(p * change, axis=-2, keepdims=True))

    def root_times(self, values: Array) -> Array:
        xp = namespace(values)
        scaled = xp.sqrt(self._probabilities) * values
        return scaled - self._probabilities * xp.sum(scaled, axis=1, keepdims=True)

    def identifiable(self, values: Array) -> Array:
        return values - namespace(values).mean(values, axis=-2, keepdims=True)

    def without_flats(self) -> Curvature:
        return self

    def newton_step(self, unpenalised: Unpenalised, moments: Array, *, least: bool = True) -> Array:
        xp = namespace(moments)
        *_, batch, outputs, terms = moments.shape
        size = outputs * terms
        spread = self._probabilities[:, :, None, :] * unpenalised.columns
        spread = xp.reshape(spread, (batch, size, -1))
        cross = (spread * unpenalised.weights) @ spread.mT
        same = identity(outputs, moments)[:, None, :, None] > 0
        hessian = xp.where(
            same,
            self._blocks(unpenalised)[:, :, :, None, :],
            -xp.reshape(cross, (batch, outputs, terms, outputs, terms)),
        )
        hessian = xp.reshape(hessian, (batch, size, size))
        column = xp.reshape(moments, (*moments.shape[:-2], size, 1))
        return xp.reshape(_solve(hessian, column, 1e2 * _CUTOFF, least), moments.shape)


def _solve(matrix: Array, column: Array, cutoff: float, least: bool) -> Array:
    """Solve a semidefinite system, of which eigenvalues under `cutoff` of the largest are zero."""
    xp = namespace(matrix)
    if least:
        return xp.linalg.pinv(matrix, rtol=cutoff) @ column
    top = xp.max(matrix, axis=(-2, -1), keepdims=True)
    ridge = xp.where(top > 0, cutoff * top, 1.0) * identity(matrix.shape[-1], matrix)
    return xp.linalg.solve(matrix + ridge, column)
