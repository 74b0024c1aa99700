"""Trace-norm models: at one alpha, along a path, and chosen by cross-validation."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from multiway._algebra.spectral import rank
from multiway._base.parameters import (
    AlphaGrid,
    candidates,
    check_between,
    check_count,
    check_flag,
    check_option,
    check_positive,
)
from multiway._base.scikit import ConvergenceWarning
from multiway._base.types import Shape
from multiway._base.warnings import warn
from multiway._design.choice import convex_design
from multiway._fitting.fit import Fit
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Trial
from multiway._fitting.search import Tuning, search
from multiway._fitting.targets import DataTerm
from multiway._fitting.training import TrainingData
from multiway._objective.named_norms import (
    LATENT_NORMS,
    NORMS,
    OVERLAPPED_NORMS,
    build_penalty,
    check_norm,
    fingerprint,
    penalised_modes,
)
from multiway._objective.problem import Problem
from multiway._objective.sparse import with_l1
from multiway._solvers.convex import dual_admm, splitting
from multiway._solvers.convex.incumbent import Incumbent, PathSolver
from multiway._solvers.result import Solution

MAX_ITER = 5000
DEFAULT_SHARE = 0.02
"""The default alpha, as a share of `alpha_max`."""
_LEAST_TOL = 1e-13
_SOLVERS: dict[str, PathSolver] = {"auto": splitting.solve_path, "dual_admm": dual_admm.solve_path}


@dataclass(frozen=True, kw_only=True)
class ConvexSettings:
    """The parameters that hold for every norm and alpha of a fit."""

    term: DataTerm
    mode_weights: Sequence[float | None] | None = None
    low_rank_outputs: bool = False
    solver: str = "auto"
    tol: float = 1e-4
    max_iter: int = MAX_ITER
    device: str | None = None

    def __post_init__(self) -> None:
        check_flag("low_rank_outputs", self.low_rank_outputs)
        check_option("solver", self.solver, _SOLVERS)
        check_positive("tol", self.tol)
        check_count("max_iter", self.max_iter)

    @property
    def is_general(self) -> bool:
        """Whether the solver takes every loss and penalty, batches, and X wherever it lies."""
        return self.solver == "auto"

    def prepare(self, observed: Observations) -> TrainingData:
        design = partial(convex_design, device=self.device, needs_copy=not self.is_general)
        return TrainingData(observed, self.term, design)

    def refusal(self, norm: str | int, l1_ratio: float = 0.0, ridge: float = 0.0) -> str | None:
        """Return the reason, if there is one, why this penalty cannot be used."""
        if self.low_rank_outputs and isinstance(norm, int):
            return f"norm={norm} penalises one mode alone, so it cannot take low_rank_outputs."
        plain = self.term.loss.suits_dual_admm and not (l1_ratio or ridge)
        if not self.is_general and (norm in OVERLAPPED_NORMS or not plain):
            return (
                f"solver={self.solver!r} handles latent and single-mode norms with the squared or "
                "logistic loss, and no l1_ratio or ridge; use solver='auto'."
            )
        return None


@dataclass(frozen=True)
class ConvexModel:
    """One penalty at one alpha; by default, at one that is taken from the data."""

    settings: ConvexSettings
    norm: str | int
    l1_ratio: float = 0.0
    ridge: float = 0.0
    alpha: float | None = None

    def fit(self, observed: Observations) -> Fit:
        path = ConvexPath(self, self.settings.prepare(observed))
        return path.fit(self.alpha or DEFAULT_SHARE * path.alpha_max())


@dataclass(frozen=True)
class ConvexSearch:
    """Chooses alpha and the penalty. Each of its parameters is one value or several."""

    settings: ConvexSettings
    tuning: Tuning
    grid: AlphaGrid
    norm: object
    l1_ratio: object
    ridge: object

    def fit(self, observed: Observations) -> Fit:
        data, tuning = self.settings.prepare(observed), self.tuning
        folds = data.folds(tuning.cv)
        terms = candidates("l1_ratio", self.l1_ratio), candidates("ridge", self.ridge)
        paths = [path for pair in itertools.product(*terms) for path in self._paths(data, *pair)]
        grids = [self.grid.values(path.alpha_max) for path in paths]
        fit, trials = search(paths, grids, folds, tuning)
        assert fit.cv_results is not None
        gaps = np.array([max(trial.shortfall for trial in row) for row in trials])
        return replace(fit, cv_results=fit.cv_results | {"max_relative_gap": gaps})

    def _paths(self, data: TrainingData, l1_ratio: float, ridge: float) -> list[ConvexPath]:
        """Return a path for each norm that is asked for."""
        settings = self.settings

        def make(norm: str | int) -> ConvexPath:
            return ConvexPath(ConvexModel(settings, norm, l1_ratio, ridge), data)

        if not (isinstance(self.norm, str) and self.norm == "auto"):
            named = map(make, candidates("norm", self.norm))
            return list({path.model.norm: path for path in named}.values())
        modes = penalised_modes(data.design.sample_shape, settings.mode_weights)
        every: list[str | int] = [*NORMS, *modes]
        distinct: dict[Hashable, ConvexPath] = {}
        for path in map(make, [norm for norm in every if not settings.refusal(norm)] or NORMS):
            distinct.setdefault(path.key(self.grid.is_relative), path)
        return list(distinct.values())


class ConvexPath:
    """One penalty on one data set."""

    def __init__(self, model: ConvexModel, data: TrainingData) -> None:
        shape, settings = data.design.sample_shape, model.settings
        self.data = data
        self.model = model = ConvexModel(
            settings,
            check_norm(model.norm, len(shape)),
            check_between("l1_ratio", model.l1_ratio, 1),
            check_between("ridge", model.ridge),
        )
        reason = settings.refusal(model.norm, model.l1_ratio, model.ridge)
        if reason:
            raise ValueError(reason)
        outputs: Shape = ()
        if settings.low_rank_outputs:
            outputs = data.observed.target_shape or (data.n_outputs,)
            if data.n_outputs == 1:
                raise ValueError(
                    "low_rank_outputs needs several targets or more than two classes; "
                    "one output has no rank to lower."
                )
        self.sizes = (1, *(outputs or (data.n_outputs,)), *shape)
        """The shape of the coefficients in the solver."""
        self.mode_axes = range(len(self.sizes) - len(shape), len(self.sizes))
        self._output_axes = range(1, 1 + len(outputs))
        trace_norm = build_penalty(
            model.norm, settings.mode_weights, shape, data.n_outputs, low_rank_outputs=outputs
        )
        self.penalty = with_l1(trace_norm, model.l1_ratio, self.mode_axes[0])
        self.whole = self._posed(data.whole)
        share = data.whole.loss.informative_share(data.whole.null.z, data.targets.weights)
        self._tol = max(settings.tol * share, min(settings.tol, _LEAST_TOL))

    @property
    def params(self) -> dict[str, Any]:
        return {"norm": self.model.norm, "l1_ratio": self.model.l1_ratio, "ridge": self.model.ridge}

    @property
    def component_axes(self) -> list[int]:
        """The axes that have a component each: none, unless the norm is latent."""
        return [*self.mode_axes, *self._output_axes] if self.model.norm in LATENT_NORMS else []

    def key(self, is_grid_relative: bool = True) -> Hashable:
        """Return a value that is equal for penalties that give the same fits."""
        # On grids that start at their own alpha_max, multiples of a penalty fit alike.
        unit = max(term.weight for term in self.penalty.terms) if is_grid_relative else 1.0
        return fingerprint(self.penalty, self.sizes, unit)

    def alpha_max(self) -> float:
        """Return an alpha from which the coefficients are zero; often the least such."""
        penalty = self.penalty.for_symmetric_samples(self.whole.mirror)
        bound = float(penalty.dual_norm_bound(self.whole.null.gradient)[0])
        return bound if self.data.whole.has_signal else max(bound, 1.0)

    def batch_size(self, n_problems: int, n_jobs: int) -> int:
        if not self.model.settings.is_general:
            return 1
        return self.data.design.batch_size(n_problems, self.data.n_outputs, n_jobs)

    def solve(self, problem: Problem, alphas: Sequence[float]) -> Iterator[Solution]:
        settings, problem = self.model.settings, self._posed(problem)
        if not self.data.whole.has_signal:
            return (self._zero(problem, alpha) for alpha in alphas)
        solver = _SOLVERS[settings.solver]
        return solver(problem, self.penalty, alphas, tol=self._tol, max_iter=settings.max_iter)

    def fit(self, alpha: float) -> Fit:
        """Fit all the samples."""
        data = self.data
        (solution,) = self.solve(self.whole, [alpha])
        self.warn_unconverged([as_trial(solution)])
        data.warn_if_degenerate()
        linear = data.linear_fit(solution.coef[0, ...], solution.offsets[0, ...])
        axes, components = self.component_axes, None
        if axes:
            components = np.zeros((len(axes), *linear.coef.shape))
            for index, axis in enumerate(axes):
                if axis in solution.components:
                    components[index] = data.user_tensor(solution.components[axis][0, ...])
        return Fit(
            **vars(linear),
            alpha=alpha,
            objective=float(solution.objective[0]),
            dual_gap=float(solution.gap[0]),
            n_iter=solution.n_iter,
            ranks=coef_ranks(solution, self.mode_axes),
            output_ranks=coef_ranks(solution, self._output_axes) or None,
            components=components,
            component_ranks=component_ranks(solution, axes) or None,
        )

    def warn_unconverged(self, trials: Sequence[Trial]) -> None:
        """Report the fits, if any, whose gap is above `tol`."""
        tol, max_iter = self.model.settings.tol, self.model.settings.max_iter
        failed = [trial for trial in trials if not trial.converged or trial.shortfall > tol]
        if not failed or not self.data.whole.has_signal:
            return
        which = "The solver" if len(trials) == 1 else f"{len(failed)} of {len(trials)} fits"
        gap = max(trial.shortfall for trial in failed)
        fault = f"above tol={tol:g}"
        if gap <= tol:
            fault = "too much for an objective that is mostly outliers in y"
        stopped, remedy = f"reached max_iter={max_iter}", "raise max_iter or tol"
        if all(trial.converged for trial in failed):
            stopped, remedy = "reached the precision of float64", "raise alpha or tol"
        warn(
            f"{which} {stopped} with a relative duality gap of {gap:.2e}, {fault}. The best model "
            f"so far is kept; {remedy}.",
            ConvergenceWarning,
        )

    def _zero(self, problem: Problem, alpha: float) -> Solution:
        """Return the fit without X, as converged: its objective and gap may be mere rounding."""
        top = self.penalty.dual_norm_bound(problem.null.gradient)
        solution = Incumbent(problem, alpha, top, self._tol).solution(0)
        return replace(solution, converged=solution.converged | True)

    def _posed(self, problem: Problem) -> Problem:
        """Give a problem this penalty's ridge and the axes of its outputs."""
        outputs = self.sizes[1 : self.mode_axes[0]] if len(self._output_axes) > 1 else (-1,)
        if (problem.ridge, problem.output_shape) == (self.model.ridge, outputs):
            return problem
        return replace(problem, ridge=self.model.ridge, output_shape=outputs)


def as_trial(solution: Solution) -> Trial:
    """Return how a lone problem's solver ended, without a score."""
    return Trial(np.nan, float(solution.shortfall[0]), bool(solution.converged[0]))


def coef_ranks(solution: Solution, axes: Sequence[int]) -> Shape:
    """Return the rank of a lone problem's coefficients along each axis."""
    return tuple(int(rank(solution.coef, axis, float(solution.rank_floor[0]))[0]) for axis in axes)


def component_ranks(solution: Solution, axes: Sequence[int]) -> Shape:
    """Return the rank of each of a lone problem's components along its own axis."""
    parts, floor = solution.components, float(solution.rank_floor[0])
    return tuple(int(rank(parts[a], a, floor)[0]) if a in parts else 0 for a in axes)
