"""Trace-norm models: at one alpha, along a path, and chosen by cross-validation."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from multiway._algebra.arrays import Array
from multiway._algebra.spectral import rank
from multiway._base.parameters import (
    AlphaGrid,
    candidates,
    check_alpha,
    check_between,
    check_flag,
)
from multiway._base.scikit import ConvergenceWarning
from multiway._base.types import Shape
from multiway._base.warnings import warn
from multiway._design.choice import convex_design
from multiway._fitting.fit import Fit, Model
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Trial
from multiway._fitting.search import Path, Tuning, as_trial, search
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
from multiway._solvers.result import Incumbent, PathSolver, Solution

MAX_ITER = 5000
# The default alpha, as a share of `alpha_max`.
_DEFAULT_SHARE = 0.02
_LEAST_TOL = 1e-13
# A fold's fit is only scored, so on a grid of our own its gap may be this many times `tol`, but no
# more than the second number.
_LOOSER, _LOOSEST = 100, 1e-2
_SOLVERS: dict[str, PathSolver] = {"auto": splitting.solve_path, "dual_admm": dual_admm.solve_path}


@dataclass(frozen=True, kw_only=True)
class ConvexModel(Model):
    """A trace-norm penalty. For `search`, `norm`, `l1_ratio` and `ridge` may be sequences."""

    solvers = _SOLVERS

    norm: str | int = "scaled_latent"
    l1_ratio: float = 0.0
    ridge: float = 0.0
    alpha: float | None = None
    mode_weights: Sequence[float | None] | None = None
    low_rank_outputs: bool = False
    max_iter: int = MAX_ITER

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("low_rank_outputs", self.low_rank_outputs)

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

    def fit(self, observed: Observations) -> Fit:
        """Fit at `alpha`; by default, at one that is taken from the data."""
        alpha = None if self.alpha is None else check_alpha(self.alpha)
        path = ConvexPath(self, self.prepare(observed))
        return path.fit(alpha or _DEFAULT_SHARE * path.alpha_max())

    def search(self, observed: Observations, grid: AlphaGrid, tuning: Tuning) -> Fit:
        """Choose alpha and the penalty, and fit them."""
        data = self.prepare(observed)
        folds = data.folds(tuning.cv)
        terms = candidates("l1_ratio", self.l1_ratio), candidates("ridge", self.ridge)
        paths = []
        for l1_ratio, ridge in itertools.product(*terms):
            paths += replace(self, l1_ratio=l1_ratio, ridge=ridge)._paths(data, grid)
        grids, loose = [grid.values(path.alpha_max) for path in paths], []
        if grid.is_relative and self.is_general and not grid.is_whole:
            tol = max(self.tol, min(_LOOSER * self.tol, _LOOSEST))
            loose = [ConvexPath(replace(path.model, tol=tol), data) for path in paths]
        return search(paths, grids, folds, tuning, loose=loose)

    def _paths(self, data: TrainingData, grid: AlphaGrid) -> list[ConvexPath]:
        """Return a path for each distinct norm that is asked for."""

        def make(norm: str | int) -> ConvexPath:
            return ConvexPath(replace(self, norm=norm), data)

        if not (isinstance(self.norm, str) and self.norm == "auto"):
            named = map(make, candidates("norm", self.norm))
            return list({path.model.norm: path for path in named}.values())
        modes = penalised_modes(data.design.sample_shape, self.mode_weights)
        every: list[str | int] = [*NORMS, *modes]
        distinct: dict[Hashable, ConvexPath] = {}
        for path in map(make, [norm for norm in every if not self.refusal(norm)] or NORMS):
            key = fingerprint(path.penalty, path.sizes, is_grid_relative=grid.is_relative)
            distinct.setdefault(key, path)
        return list(distinct.values())


class ConvexPath(Path):
    """One penalty on one data set."""

    is_certified = True

    def __init__(self, model: ConvexModel, data: TrainingData) -> None:
        self.data, shape = data, data.design.sample_shape
        self.params = {
            "norm": check_norm(model.norm, len(shape)),
            "l1_ratio": check_between("l1_ratio", model.l1_ratio, 1),
            "ridge": check_between("ridge", model.ridge),
        }
        self.model = model = replace(model, **self.params)
        reason = model.refusal(**self.params)
        if reason:
            raise ValueError(reason)
        outputs: Shape = ()
        if model.low_rank_outputs:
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
        is_latent = model.norm in LATENT_NORMS
        self._component_axes = [*self.mode_axes, *self._output_axes] if is_latent else []
        trace_norm = build_penalty(
            model.norm, model.mode_weights, shape, data.n_outputs, low_rank_outputs=outputs
        )
        self.penalty = with_l1(trace_norm, model.l1_ratio, self.mode_axes[0])
        self.whole = self._posed(data.whole)
        share = data.whole.loss.informative_share(data.whole.null.z, data.weights)
        self._tol = max(model.tol * share, min(model.tol, _LEAST_TOL))

    def alpha_max(self) -> float:
        """Return an alpha from which the coefficients are zero; often the least such."""
        penalty = self.penalty.for_symmetric_samples(self.whole.mirror)
        bound = float(penalty.dual_norm_bound(self.whole.null.gradient)[0])
        return bound if self.data.whole.has_signal else max(bound, 1.0)

    def batch_size(self, n_problems: int, n_jobs: int) -> int:
        if not self.model.is_general:
            return 1
        return self.data.design.batch_size(n_problems, self.data.n_outputs, n_jobs)

    def solve(self, problem: Problem, alphas: Sequence[float]) -> Iterator[Solution]:
        problem = self._posed(problem)
        if not self.data.whole.has_signal:
            return (self._zero(problem, alpha) for alpha in alphas)
        solver = _SOLVERS[self.model.solver]
        return solver(problem, self.penalty, alphas, tol=self._tol, max_iter=self.model.max_iter)

    def fit(self, alpha: float) -> Fit:
        (solution,) = self.solve(self.whole, [alpha])
        self.warn_unconverged([as_trial(solution)])
        self.data.warn_if_degenerate()
        fit = self.as_fit(solution, alpha)
        if self._component_axes:
            components = np.zeros((len(self._component_axes), *fit.coef.shape))
            for index, axis in enumerate(self._component_axes):
                if axis in solution.components:
                    components[index] = self.data.user_tensor(solution.components[axis][0, ...])
            fit = fit.adding(components=components)
        output_ranks = tuple(_rank(solution, solution.coef, axis) for axis in self._output_axes)
        return fit.adding(output_ranks=output_ranks or None)

    def as_fit(self, solution: Solution, alpha: float) -> Fit:
        fit, parts = super().as_fit(solution, alpha), solution.components
        part_ranks = tuple(_rank(solution, parts.get(axis), axis) for axis in self._component_axes)
        return fit.adding(
            dual_gap=float(solution.gap[0]),
            ranks=tuple(_rank(solution, solution.coef, axis) for axis in self.mode_axes),
            component_ranks=part_ranks or None,
        )

    def warn_unconverged(self, trials: Sequence[Trial]) -> None:
        """Report the fits, if any, whose gap is above `tol`."""
        tol, max_iter = self.model.tol, self.model.max_iter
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


def _rank(solution: Solution, tensor: Array | None, axis: int) -> int:
    """Return the rank along an axis of a lone problem's coefficients, or of a component."""
    return 0 if tensor is None else int(rank(tensor, axis, float(solution.rank_floor[0]))[0])
