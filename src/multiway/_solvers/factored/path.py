"""Fitting factors to one problem: from several starts at one alpha, or along a path of alphas."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from multiway._objective.factors import Family, Random
from multiway._objective.problem import Problem
from multiway._objective.surface import Surface, Tangent
from multiway._solvers.factored import starts
from multiway._solvers.result import Solution


class Minimiser(Protocol):
    """Descends from a point; returns where it stopped, its iterations and its shortfall."""

    def __call__(
        self, point: Tangent, *, tol: float, max_iter: int
    ) -> tuple[Tangent, int, float]: ...


def natural_alpha(
    problem: Problem, family: Family, first: starts.RankOneTerm | None = None
) -> float:
    """Return the scale of the default alpha and the top of grids: above it, W nears zero.

    `first`, which is `starts.first_term(problem, family)`, saves a pass over X if it is at hand.
    """
    if not problem.has_signal:
        return 1.0
    first = first or starts.first_term(problem, family)
    # At this alpha, the first term's penalty equals what it gains.
    return float(first.slope * first.weight ** (1 - 2 / family.degree) / family.degree)


def solve(
    problem: Problem,
    family: Family,
    alpha: float,
    *,
    minimise: Minimiser,
    tol: float,
    max_iter: int,
    n_init: int,
    rng: Random,
    first: starts.RankOneTerm | None = None,
) -> Solution:
    """Fit from the data's own starts and from `n_init` random ones, and keep the best."""
    if not problem.has_signal:
        return Solution.null(problem)
    first = first or starts.first_term(problem, family)
    surface = Surface(family, problem, alpha, natural_alpha(problem, family, first))
    best = minimise(starts.grown(surface, first), tol=tol, max_iter=max_iter)
    drawn = (starts.random(surface, first, rng) for _ in range(n_init))
    for start in itertools.chain(starts.from_flat_fits(surface, first), drawn):
        other = minimise(start, tol=tol, max_iter=max_iter)
        # Equal optima differ by up to the tolerance, which should not decide between them.
        if other[0].objective() < (1 - tol) * best[0].objective():
            best = other
    point, n_iter, shortfall = best
    return _solution(point.exact(), n_iter, shortfall, tol)


def solve_path(
    problem: Problem,
    family: Family,
    alphas: Sequence[float],
    *,
    minimise: Minimiser,
    tol: float,
    max_iter: int,
) -> Iterator[Solution]:
    """Fit at decreasing alphas, each from the terms that the last one left alive."""
    if not problem.has_signal:
        yield from [Solution.null(problem)] * len(alphas)
        return
    first, point = starts.first_term(problem, family), None
    unit = natural_alpha(problem, family, first)
    for alpha in alphas:
        start = starts.grown(Surface(family, problem, alpha, unit), first, point)
        point, n_iter, shortfall = minimise(start, tol=tol, max_iter=max_iter)
        yield _solution(point, n_iter, shortfall, tol)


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
