"""A ridge-penalised fit of any loss, by Newton's method with conjugate gradients."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from multiway._base.types import Floats
from multiway._objective.losses import Curvature, Envelope, Loss, Point, Smooth
from multiway._solvers.conjugate_gradients import conjugate_gradients
from multiway._solvers.priors.features import SLIGHT, Matrix, least_curvature

# A loss with kinks is solved by the method of multipliers, through envelopes of these widths.
_WIDTHS = (1.0, 0.5, 0.5, 0.5)
# Where the loss is linear in every sample, an unpenalised term has an enormous Newton step.
_MOST_HALVINGS = 70
_SUFFICIENT = 1e-4
# If no step lowers the objective, a promised gain below this share of it is mere rounding.
_ROUNDING = 1e-5
_FORCING = 3e-2


@dataclass(frozen=True)
class RidgeFit:
    """One fold's fit at one alpha. Each array has a row for each output."""

    beta: Floats
    offsets: Floats
    """The coefficients of the unpenalised columns."""
    z: Floats
    n_iter: int = 1
    converged: bool = True
    residual: Floats | None = None
    """For a loss with kinks: the multipliers, from which the next fit starts."""

    @classmethod
    def null(cls, features: Matrix, offsets: Floats) -> RidgeFit:
        beta = np.zeros((len(offsets), features.n_features))
        return cls(beta, offsets, offsets @ features.unpenalised.columns)

    def within(self, features: Matrix) -> RidgeFit:
        """Return the same fit among features that begin with its own."""
        beta = np.zeros((len(self.beta), features.n_features))
        beta[:, : self.beta.shape[1]] = self.beta
        return replace(self, beta=beta)

    def residual_under(self, loss: Loss, weights: Floats) -> Floats:
        if self.residual is not None:
            return self.residual
        return np.asarray(loss.at(self.z[None], weights[None, None]).residual[0])


def minimise(
    features: Matrix, loss: Loss, alpha: Floats, start: RidgeFit, tol: float, max_iter: int
) -> RidgeFit:
    """Stop once a step would gain under `tol` of the objective. `alpha` is `(outputs, 1)`."""
    if loss.is_smooth:
        return _descend(features, loss, alpha, start, tol, max_iter)
    residual = np.zeros_like(start.z) if start.residual is None else start.residual
    for width in _WIDTHS:
        envelope = Envelope(loss, residual[None], width)
        start = _descend(features, envelope, alpha, start, tol, max_iter)
        residual = envelope.residual(start.z[None])[0]
    return replace(start, residual=residual)


def _descend(
    features: Matrix, loss: Smooth, alpha: Floats, start: RidgeFit, tol: float, max_iter: int
) -> RidgeFit:
    weights, count = features.weights, features.n_features
    point, z, common = np.hstack([start.beta, start.offsets]), start.z, float(alpha.mean())
    is_penalised, scales = np.arange(point.shape[1]) < count, alpha / common
    ridge = alpha * is_penalised

    def objective(point: Floats, z: Floats) -> tuple[float, Point]:
        here = loss.at(z[None], weights[None, None])
        return float(weights @ here.value[0, 0] + np.vdot(ridge * point, point) / 2), here

    def hessian(curvature: Curvature, diagonal: Floats, move: Floats) -> Floats:
        return features.adjoint(curvature.times(features.forward(move)[None])[0]) + diagonal * move

    def precondition(divide: Callable[[Floats], Floats], gradient: Floats) -> Floats:
        return divide(gradient) / scales

    (value, here), n_iter, converged = objective(point, z), 0, False
    while n_iter < max_iter and not converged:
        n_iter += 1
        curvature, descent = here.curvature, features.adjoint(here.residual[0]) - ridge * point
        shared = (curvature.diagonal[0] / scales).sum(axis=0) / len(scales)
        slight = SLIGHT * least_curvature(shared @ weights, common) * scales
        system = partial(hessian, curvature, np.where(is_penalised, alpha, slight))
        divide = partial(precondition, features.preconditioner(shared, common))
        if len(z) == 1 and curvature.is_diagonal and features.has_exact_preconditioner:
            move = divide(descent)
        else:
            move, _ = conjugate_gradients(system, descent, divide, _FORCING)
        gain, change, share = float(np.vdot(descent, move)), features.forward(move), 1.0
        converged = gain <= 2 * tol * value
        for _ in range(_MOST_HALVINGS):
            moved = point + share * move, z + share * change
            lower, there = objective(*moved)
            if lower <= value - _SUFFICIENT * share * gain:
                (point, z), value, here = moved, lower, there
                break
            share /= 2
        else:
            converged = gain <= _ROUNDING * value
            break
    return RidgeFit(point[:, :count], point[:, count:], z, n_iter, converged)
