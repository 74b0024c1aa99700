"""What every solver returns, and the convex solvers' record of their best certified point."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from multiway._algebra.arrays import Array, Flags, namespace, ratio, select
from multiway._objective.certificate import Certificate
from multiway._objective.factors import Factors
from multiway._objective.problem import Problem

_ROUNDING = 1e-14


@dataclass(frozen=True)
class Solution:
    """The fits of a batch of problems at one alpha, for the centred samples.

    Every array has the batch as its first axis. Solvers of factors take batches of one.
    """

    coef: Array
    components: dict[int, Array]
    """The summands of `coef` under a latent norm, by the axis along which each has low rank."""
    rank_floor: Array
    """Singular values of `coef` below this are solver error, and do not count towards a rank."""
    offsets: Array
    """The coefficients of the unpenalised columns."""
    z: Array
    """The linear predictor of every sample, including those without weight."""
    objective: Array
    gap: Array
    """The duality gap. Factors have none, and give what their last step gained or promised."""
    converged: Flags
    n_iter: int
    factors: Factors | None = None
    """The CP or Tucker form of `coef`; None for zero coefficients and for convex solvers."""

    @classmethod
    def null(cls, problem: Problem) -> Solution:
        """Return the fit with zero coefficients, as if it were optimal."""
        xp, null = namespace(problem.weights), problem.null
        coef, zero = xp.zeros_like(null.gradient), xp.zeros_like(null.objective)
        return cls(coef, {}, zero, null.offsets, null.z, null.objective, zero, zero == 0, n_iter=0)

    @property
    def shortfall(self) -> Array:
        """The gap as a share of the objective, which the solver compares with `tol`."""
        return ratio(self.gap, self.objective)


PathSolver: TypeAlias = Callable[..., Iterator[Solution]]
"""A convex solver: `solve_path(problem, penalty, alphas, tol=..., max_iter=...)`."""


class Incumbent:
    """The lowest objective and the highest bound seen at one alpha, for each problem.

    It starts from zero coefficients, which are optimal where `alpha >= alpha_max`.
    """

    def __init__(self, problem: Problem, alpha: float, alpha_max: Array, tol: float) -> None:
        self._xp = namespace(alpha_max)
        self.tol = tol
        self.slack = _ROUNDING * problem.null.baseline
        self._best = Solution.null(problem)
        self._bound = self._xp.where(alpha >= alpha_max, problem.null.bound, 0.0)
        self._settled = self.converged

    @property
    def objective(self) -> Array:
        return self._best.objective

    @property
    def allowed_gap(self) -> Array:
        return self._xp.maximum(self.tol * self.objective, self.slack)

    @property
    def converged(self) -> Flags:
        return self.objective - self._bound <= self.allowed_gap

    @property
    def done(self) -> bool:
        return bool(self._xp.all(self.converged))

    def offer(self, certificate: Certificate) -> None:
        """Keep whatever the certificate improves."""
        xp, best, estimate = self._xp, self._best, certificate.estimate
        self._bound = xp.where(certificate.bound > self._bound, certificate.bound, self._bound)
        better = (certificate.objective < self.objective) & ~self._settled
        everywhere = bool(xp.all(better))

        def keep(new: Array, old: Array | float) -> Array:
            return new if everywhere else select(better, new, old)

        parts = estimate.components.items()
        self._best = replace(
            best,
            coef=keep(estimate.coef, best.coef),
            components={axis: keep(part, best.components.get(axis, 0.0)) for axis, part in parts},
            rank_floor=keep(estimate.rank_floor + 0 * best.rank_floor, best.rank_floor),
            offsets=keep(certificate.offsets, best.offsets),
            z=keep(certificate.z, best.z),
            objective=keep(certificate.objective, best.objective),
        )

    def solution(self, n_iter: int) -> Solution:
        gap = self._xp.maximum(self.objective - self._bound, 0.0)
        return replace(self._best, gap=gap, converged=self.converged, n_iter=n_iter)
