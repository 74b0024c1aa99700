"""The linear predictor as a function of the factors, with its derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from multiway._algebra.arrays import Flags
from multiway._base.types import Floats
from multiway._design.streamed import StreamedDesign
from multiway._objective.factors import Factors, Family
from multiway._objective.problem import Problem


@dataclass(frozen=True)
class Surface:
    """A family of coefficients on one problem's samples."""

    family: Family
    problem: Problem
    alpha: float
    unit: float
    """A typical curvature of the objective along a factor, in the units of alpha."""

    @cached_property
    def columns(self) -> Floats:
        """The unpenalised columns, scaled so that their coefficients have the factors' units."""
        return self.problem.unpenalised.columns * self.column_scale

    @cached_property
    def column_scale(self) -> float:
        return math.sqrt(self.unit / self.problem.smooth.null.curvature[0])

    @property
    def null_offsets(self) -> Floats:
        """The coefficients of `columns` in the fit without factors."""
        offsets: Floats = self.problem.smooth.null.offsets[0] / self.column_scale
        return offsets

    def at(self, factors: Factors, offsets: Floats, *, rough: bool = True) -> Tangent:
        """Read X, once, for these factors and `(outputs, n_terms)` coefficients of `columns`.

        If it may be `rough`, the pass is in float32 where that suits X.
        """
        design = cast(StreamedDesign, self.problem.design)
        rough = rough and len(factors.modes) > 1 and design.contracts_roughly
        partials = design.contract(self.family.partials, factors.modes, rough=rough)
        return Tangent(self, factors, offsets, partials, rough)


@dataclass(eq=False)
class Tangent:
    """The predictor at one point, and its Jacobian in a flat vector `x` of all parameters.

    Predictors and residuals are `(1, outputs, n_samples)`, as everywhere.
    """

    surface: Surface
    factors: Factors
    offsets: Floats
    partials: list[Floats]
    is_rough: bool
    """Whether X was read in float32, as it then is for the points that follow from this one."""

    def __post_init__(self) -> None:
        surface, factors, offsets = self.surface, self.factors, self.offsets
        self._family = family = surface.family
        self.features = family.features(self.partials[0], 0, factors.modes[0], factors)
        self.z: Floats = (factors.head @ self.features.T + offsets @ surface.columns)[None]
        self.x = np.concatenate([factors.ravel(), offsets.ravel()])
        sizes = [matrix.size for matrix in factors.modes] + [factors.head.size, offsets.size]
        self.owner = np.repeat(np.arange(len(sizes)), sizes)
        """For each parameter: its mode's number, one more for the head, two more for offsets."""
        head = len(factors.modes)
        self.free = (self.owner != head) | family.head_is_free
        self.ridge = surface.alpha * (self.free & (self.owner <= head))

    def objective(self) -> float:
        problem = self.surface.problem
        return float(problem.mean(problem.loss.value(self.z))[0] + self.ridge @ self.x**2 / 2)

    def on(self, surface: Surface) -> Tangent:
        """Return this point under another alpha or loss, without reading X."""
        return Tangent(surface, self.factors, self.offsets, self.partials, self.is_rough)

    def exact(self) -> Tangent:
        """Return this point in float64, which takes a pass over X if it is rough."""
        return self.surface.at(self.factors, self.offsets, rough=False) if self.is_rough else self

    def rounding(self) -> float:
        """Estimate the error that float32 leaves in the objective.

        The first and the last partial come from different products with X, so the predictors
        that they give differ by about the error of each.
        """
        if not self.is_rough:
            return 0.0
        problem, factors, last = self.surface.problem, self.factors, len(self.partials) - 1
        other = self._family.features(self.partials[last], last, factors.modes[last], factors)
        z = self.z + factors.head @ (other - self.features).T
        errors = problem.weights * (problem.loss.value(z) - problem.loss.value(self.z))
        # Errors add up at random, but for a share that all samples have in common.
        return float(np.linalg.norm(errors) + abs(errors.sum()))

    def moved(self, step: Floats) -> Tangent:
        """Return the balanced point at `x + step`."""
        factors, offsets = self._split(self.x + step)
        return self.surface.at(self._family.balance(factors), offsets, rough=self.is_rough)

    def apply(self, step: Floats) -> Floats:
        """Return the first-order change in the predictor."""
        change, offsets = self._split(step)
        features = sum(
            self._family.features(partial, mode, change.modes[mode], self.factors)
            for mode, partial in enumerate(self.partials)
        )
        moved = self.factors.head @ np.transpose(features) + change.head @ self.features.T
        z: Floats = (moved + offsets @ self.surface.columns)[None]
        return z

    def adjoint(self, values: Floats) -> Floats:
        """Apply the transpose of `apply`."""
        factors = _chain_rule(self._family, self.factors, self.partials, self.features, values[0])
        return np.concatenate([factors, (values[0] @ self.surface.columns.T).ravel()])

    def rows(self, values: Floats, chosen: Flags) -> Floats:
        """Return each sample's share of `adjoint(values)`, for whole blocks of parameters."""
        weights, n = values[0].T @ self.factors.head, values.shape[2]
        blocks = []
        for owner in np.unique(self.owner[chosen]):
            if owner < len(self.partials):
                block = self._family.gradients(self.partials[owner], owner, weights, self.factors)
            else:
                inputs = self.features if owner == len(self.partials) else self.surface.columns.T
                block = values[0].T[:, :, None] * inputs[:, None, :]
            blocks.append(block.reshape(n, -1))
        return np.hstack(blocks)

    def second_order(self, residual: Floats) -> Callable[[Floats], Floats]:
        """Return products with the part of the Hessian that Gauss-Newton leaves out.

        That part is the Hessian of `-<V, W(x)>` with V the residuals' `Problem.gradient`. Its own
        gradient is a polynomial that costs no pass over X, so central differences give the product.
        """
        family, problem = self._family, self.surface.problem
        dual = problem.design.adjoint(problem.weights * residual, rough=self.is_rough)
        dual = dual.reshape(family.n_outputs, -1)
        identity = np.eye(family.n_outputs)

        def gradient(x: Floats) -> Floats:
            factors = self.factors.like(x)
            partials = family.partials(dual, factors.modes)
            features = family.features(partials[0], 0, factors.modes[0], factors)
            return _chain_rule(family, factors, partials, features, identity)

        def product(step: Floats) -> Floats:
            penalised = self.ridge > 0
            size, result = np.linalg.norm(step[penalised]), np.zeros_like(step)
            if size > 0:
                reach = 1e-4 * (np.linalg.norm(self.x[penalised]) or size) / size
                difference = gradient(self.x - reach * step) - gradient(self.x + reach * step)
                result[: len(difference)] = difference / (2 * reach)
            return result

        return product

    def _split(self, x: Floats) -> tuple[Factors, Floats]:
        return self.factors.like(x), x[-self.offsets.size :].reshape(self.offsets.shape)


def _chain_rule(
    family: Family, factors: Factors, partials: list[Floats], features: Floats, values: Floats
) -> Floats:
    """Return the gradient in the factors of the predictor's inner product with `values`."""
    weights = values.T @ factors.head
    parts = [family.gradient(part, mode, weights, factors) for mode, part in enumerate(partials)]
    return np.concatenate([part.ravel() for part in (*parts, values @ features)])
