"""The duality gap: a proof of how far an estimate can be from the optimum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from multiway._algebra.arrays import Array, each, inner, namespace, ratio
from multiway._algebra.symmetry import symmetric_part
from multiway._objective.penalties import Estimate, Penalty
from multiway._objective.problem import Problem, repair


@dataclass(frozen=True)
class Certificate:
    """A primal point and a dual point, both evaluated in float64."""

    estimate: Estimate
    offsets: Array
    z: Array
    objective: Array
    residual: Array
    """Orthogonal to the unpenalised columns."""
    gradient: Array
    """`Problem.gradient` of those residuals."""
    dual_norms: Array
    """Its dual norm under each term, `(terms, batch)`."""
    bound: Array
    """No model has a lower objective."""


def certify(
    problem: Problem,
    penalty: Penalty,
    alpha: float,
    estimate: Estimate,
    z: Array,
    residual: Array,
    multipliers: Sequence[Array],
) -> Certificate:
    """Evaluate an estimate, and bound the optimum from below.

    `z`, `residual` and `multipliers` are a solver's guesses at the optimal predictor and dual
    variables. Bad guesses widen the gap, but never make it invalid.
    """
    xp, coef = namespace(z), estimate.coef
    loss, unpenalised, ridge = problem.loss, problem.unpenalised, problem.ridge_weight
    products = problem.design.forward(coef)
    offsets = unpenalised.coefficients(z - products)
    z = products + unpenalised.predict(offsets)
    ridge_term = ridge / 2 * inner(coef, coef)
    objective = problem.mean(loss.value(z)) + alpha * estimate.norm + ridge_term

    residual, valid = repair(loss, unpenalised, residual, problem.null.size)
    gradient = problem.gradient(residual)
    net = gradient
    if problem.ridge:
        # One term may stand for two mirrored ones, which it bounds only for a symmetric tensor.
        coef = symmetric_part(coef, problem.mirror)
        net = gradient - each(ridge, gradient) * coef
    dual_norms = penalty.dual_norms(net, multipliers, alpha)
    scale = xp.minimum(ratio(alpha, xp.max(dual_norms, axis=0), 1.0), 1.0)

    def dual(residual: Array) -> Array:
        return problem.mean(loss.dual_value(loss.clip(residual)))

    # What exceeds the dual constraints is either scaled away, or left to the ridge term.
    bound = dual(each(scale, residual) * residual)
    if problem.ridge:
        bound = bound - scale**2 * ridge / 2 * inner(coef, coef)
        left = gradient - each(scale, gradient) * net
        bound = xp.maximum(bound, dual(residual) - ratio(inner(left, left), 2 * ridge, math.inf))
    bound = xp.where(valid, bound, 0.0)
    return Certificate(estimate, offsets, z, objective, residual, gradient, dual_norms, bound)
