"""Fitting factors to one problem: from several starts at one alpha, or along a path of alphas.

The start decides which optimum a solver finds.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from multiway._algebra.tensors import outer, unfold
from multiway._base.types import Floats
from multiway._objective.cp import CP
from multiway._objective.factors import Factors, Family, Random
from multiway._objective.problem import Problem
from multiway._objective.surface import Surface, Tangent
from multiway._solvers.conjugate_gradients import conjugate_gradients
from multiway._solvers.factored import damped_newton
from multiway._solvers.result import Solution

_SETTLE_TOL = 0.05
_SETTLE_MAX_ITER = 10
# From three factors on, zero is a local minimum that would swallow a term before it has turned
# towards the signal, so new terms settle under a lighter penalty.
_LIGHTER = 0.3
_DEAD = 1e-4
# Entries count as correlated if X varies this many times more along the first term than on average.
_CORRELATED = 3.0
# The ridges of the flat fits that correlated data also start from, relative to that variance.
_RIDGES = (1e-1, 1e-3)

_STARTS_PER_MODE = 4
_SWEEPS = 12

Minimiser: TypeAlias = Callable[[Tangent, float, int], tuple[Tangent, int, float]]
"""Descends from a point, given `tol` and `max_iter`; returns its end, iterations and shortfall."""


@dataclass(frozen=True)
class RankOneTerm:
    """A rank-one tensor along which the loss falls, and the step that is best without a penalty."""

    vectors: list[Floats]
    slope: float
    weight: float
    z: Floats


@dataclass(frozen=True)
class FactorSolver:
    """Fits one family to one problem."""

    problem: Problem
    family: Family
    minimise: Minimiser
    tol: float
    max_iter: int

    @functools.cached_property
    def first(self) -> RankOneTerm:
        """The steepest term at the null fit."""
        smooth = self.problem.smooth
        return steepest_term(smooth, _tensor(self.family, smooth.null.gradient), smooth.null.z)

    def natural_alpha(self) -> float:
        """Return the alpha at which the first term's penalty equals what it gains."""
        if not self.problem.has_signal:
            return 1.0
        degree = self.family.degree
        return float(self.first.slope * self.first.weight ** (1 - 2 / degree) / degree)

    def surface(self, alpha: float) -> Surface:
        return Surface(self.family, self.problem, alpha, self.natural_alpha())

    def solve(self, alpha: float, n_init: int, rng: Random) -> Solution:
        """Fit from the data's own starts and from `n_init` random ones, and keep the best."""
        if not self.problem.has_signal:
            return Solution.null(self.problem)
        surface, first = self.surface(alpha), self.first
        best = self.minimise(grown_start(surface, first), self.tol, self.max_iter)
        drawn = (random_start(surface, first, rng) for _ in range(n_init))
        for start in itertools.chain(flat_starts(surface, first), drawn):
            other = self.minimise(start, self.tol, self.max_iter)
            # Equal optima differ by up to the tolerance, which should not decide between them.
            if other[0].objective() < (1 - self.tol) * best[0].objective():
                best = other
        point, n_iter, shortfall = best
        return _solution(point.exact(), n_iter, shortfall, self.tol)

    def solve_path(self, alphas: Sequence[float]) -> Iterator[Solution]:
        """Fit at decreasing alphas, each from the terms that the last one left alive."""
        if not self.problem.has_signal:
            yield from [Solution.null(self.problem)] * len(alphas)
            return
        point = None
        for alpha in alphas:
            start = grown_start(self.surface(alpha), self.first, point)
            point, n_iter, shortfall = self.minimise(start, self.tol, self.max_iter)
            yield _solution(point, n_iter, shortfall, self.tol)


def _solution(point: Tangent, n_iter: int, shortfall: float, tol: float) -> Solution:
    """Return the fit at a point, or zero coefficients if they are as good."""
    surface, objective = point.surface, np.array([point.objective()])
    solution = Solution.null(surface.problem)
    if objective < (1 - 1e-12) * solution.objective:
        solution = replace(
            solution,
            coef=surface.family.tensor(point.factors).reshape(solution.coef.shape),
            offsets=surface.column_scale * point.offsets[None],
            z=point.z,
            objective=objective,
            factors=point.factors,
        )
    converged = np.array([shortfall <= tol])
    return replace(solution, gap=shortfall * solution.objective, converged=converged, n_iter=n_iter)


def steepest_term(problem: Problem, direction: Floats, z: Floats) -> RankOneTerm:
    """Return the rank-one term that is best aligned with `direction`, seen from predictor `z`."""
    slope, vectors = best_rank_one(direction)
    moved = problem.unpenalised.remove(problem.design.forward(outer(vectors)[None]))
    curvature = problem.loss.curvature(problem.loss.residual(z))
    second_derivative = float(np.vdot(problem.weights * moved, curvature.times(moved)))
    # Huber's loss is flat where no sample is within delta.
    second_derivative = second_derivative or float(
        problem.null.curvature[0] * np.vdot(problem.weights * moved, moved)
    )
    weight = slope / second_derivative if second_derivative > 0 else 0.0
    return RankOneTerm(vectors, slope, weight, z + weight * moved)


def grown_start(surface: Surface, first: RankOneTerm, earlier: Tangent | None = None) -> Tangent:
    """Add terms up to the full rank, each from the residuals that the ones before it leave.

    A weak term that noise hides in the first residuals stands out once the strong ones are fitted.
    `earlier`, a fit at another alpha, keeps its living terms.
    """
    family, light = surface.family, _lighter(surface)
    problem, point = light.problem, None
    if earlier is not None:
        least = _DEAD * earlier.objective() / earlier.surface.alpha
        alive = family.prune(earlier.factors, least)
        if alive is not None:
            if not family.spare_rank(alive):
                return earlier.on(surface)
            point = light.at(alive, earlier.offsets)
    if point is None:
        offsets = surface.null_offsets
        point = _settled(light.at(family.add(None, first.weight, first.vectors), offsets))
    for _ in range(family.spare_rank(point.factors)):
        gradient = _tensor(family, problem.gradient(problem.loss.residual(point.z)))
        term = steepest_term(problem, family.admissible(point.factors, gradient), point.z)
        if term.weight == 0:
            break
        factors = family.add(point.factors, term.weight, term.vectors)
        point = _settled(light.at(factors, point.offsets))
    return point.on(surface)


def flat_starts(surface: Surface, first: RankOneTerm) -> Iterator[Tangent]:
    """Yield approximations of flat ridge fits, if the entries of X are correlated.

    The loss's gradient then shows where X varies most, rather than where the signal lies.
    """
    family, light = surface.family, _lighter(surface)
    problem, null = light.problem, light.problem.null
    variance = float(problem.unpenalised.length(first.z - null.z)[0] / first.weight) ** 2
    total = float(np.vdot(problem.weights, problem.design.squared_norms))
    if variance < _CORRELATED * total / null.gradient[0, 0].size:
        return
    for ridge in _RIDGES:
        rest = _tensor(family, _flat_fit(problem, ridge * variance))
        factors = None
        for _ in range(family.spare_rank(None)):
            weight, vectors = best_rank_one(family.admissible(factors, rest))
            if weight > 0:
                factors = family.add(factors, weight, vectors)
                rest = rest - weight * outer(vectors)
        if factors is not None:
            yield _settled(light.at(factors, surface.null_offsets)).on(surface)


def _flat_fit(problem: Problem, ridge: float) -> Floats:
    """Take one Newton step from the null fit, in unconstrained coefficients."""

    def hessian(coef: Floats) -> Floats:
        moved = problem.unpenalised.remove(problem.design.forward(coef))
        return problem.null.curvature * (problem.gradient(moved) + ridge * coef)

    return conjugate_gradients(hessian, problem.null.gradient, np.copy)[0]


def random_start(surface: Surface, first: RankOneTerm, rng: Random) -> Tangent:
    """Return Gaussian factors, scaled to predict as widely as the first term does."""
    family, light = surface.family, _lighter(surface)
    problem, factors = light.problem, family.random(rng)
    spread = problem.unpenalised.length(problem.design.forward(family.tensor(factors)[None]))
    wanted = problem.unpenalised.length(first.z - problem.null.z)
    factors = Factors([factors.modes[0] * (wanted / spread), *factors.modes[1:]], factors.head)
    point = light.at(family.balance(factors), surface.null_offsets)
    return _settled(point).on(surface)


def _lighter(surface: Surface) -> Surface:
    share = _LIGHTER if surface.family.degree > 2 else 1.0
    return replace(surface, problem=surface.problem.smooth, alpha=share * surface.alpha)


def _settled(point: Tangent) -> Tangent:
    return damped_newton.minimise(point, _SETTLE_TOL, _SETTLE_MAX_ITER)[0]


def _tensor(family: Family, gradient: Floats) -> Floats:
    return gradient.reshape(family.n_outputs, *family.shape)


def best_rank_one(tensor: Floats) -> tuple[float, list[Floats]]:
    """Return the largest inner product found with an outer product of unit vectors, and those.

    The problem is hard from order 3, and noise leaves many local maxima. Power iterations run
    side by side, from the leading singular vectors of every unfolding.
    """
    shape = tuple(size for size in tensor.shape if size > 1) or (1,)
    squeezed = tensor.reshape(shape)
    if not squeezed.any():
        return 0.0, [np.eye(size, 1)[:, 0] for size in tensor.shape]
    several = len(shape) > 2
    starts = [
        start
        for axis in range(len(shape) if several else 1)
        for start in _starts(squeezed, axis, _STARTS_PER_MODE if several else 1)
    ]
    modes = [np.stack(vectors, axis=1) for vectors in zip(*starts, strict=True)]
    family = CP(shape, 1, len(starts))
    for _ in range(_SWEEPS if several else 1):
        for axis in range(len(shape)):
            contracted = family.partials(squeezed.reshape(1, -1), modes)[axis][0].T
            values = np.linalg.norm(contracted, axis=0)
            modes[axis] = contracted / np.where(values > 0, values, 1.0)
    best = int(np.argmax(values >= (1 - 1e-9) * values.max()))
    winners = iter(matrix[:, best] for matrix in modes)
    if tensor.size == 1:
        return float(values[best]), [next(winners)] + [np.ones(1)] * (tensor.ndim - 1)
    return float(values[best]), [next(winners) if size > 1 else np.ones(1) for size in tensor.shape]


def _starts(tensor: Floats, axis: int, count: int) -> list[list[Floats]]:
    """Take leading singular vectors along `axis`, and complete each greedily in the other modes."""
    matrix = unfold(tensor[None], 1 + axis)[0]
    rest = tensor.shape[:axis] + tensor.shape[axis + 1 :]
    starts = []
    for vector in _leading_vectors(matrix, count).T:
        others = _starts((vector @ matrix).reshape(rest), 0, 1)[0] if rest else []
        starts.append([*others[:axis], vector, *others[axis:]])
    return starts


def _leading_vectors(matrix: Floats, count: int) -> Floats:
    """Return at most `count` left singular vectors, leaving out those that are only rounding."""
    tall = matrix.shape[0] > matrix.shape[1]
    squares, vectors = np.linalg.eigh(matrix.T @ matrix if tall else matrix @ matrix.T)
    vectors = vectors[:, squares > 1e-10 * squares[-1]][:, ::-1][:, :count]
    vectors = matrix @ vectors if tall else vectors
    unit: Floats = vectors / np.linalg.norm(vectors, axis=0)
    return unit
