"""CP and Tucker models: at one rank and alpha, and chosen by cross-validation."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, TypeAlias

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import check_random_state

from multiway._base.parameters import AlphaGrid, check_alpha, check_count
from multiway._base.scikit import ConvergenceWarning
from multiway._base.types import Floats, Shape
from multiway._base.warnings import warn
from multiway._data.samples import Samples
from multiway._design.base import Design
from multiway._design.choice import factor_design
from multiway._fitting.fit import Fit, Model
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Trial
from multiway._fitting.search import Path, Tuning, as_trial, search
from multiway._fitting.training import TrainingData
from multiway._objective.cp import CP
from multiway._objective.factors import Factors, Family
from multiway._objective.problem import Problem
from multiway._objective.tucker import Tucker
from multiway._solvers.factored import alternating, damped_newton
from multiway._solvers.factored.path import FactorSolver, Minimiser
from multiway._solvers.result import Solution

Rank: TypeAlias = int | Sequence[int]

# The default alpha, as a share of the one at which the strongest term just pays for its penalty.
_DEFAULT_SHARES = {"regression": 0.004, "classification": 0.04}
_SOLVERS: dict[str, Minimiser] = {
    "auto": damped_newton.minimise,
    "alternating": alternating.minimise,
}


class Structure(ABC):
    """A checked rank on samples of one shape.

    Modes of size 1 are left out of the family, so that they do not change the penalty.
    """

    family: Family
    rank: int | Shape
    """After capping, as the user would give it."""
    n_parameters: int
    n_partials: int
    """The numbers that the solver keeps for each sample, at each point."""

    def __init__(self, rank: Rank, shape: Shape, n_outputs: int) -> None:
        self._modes = [mode for mode, size in enumerate(shape) if size > 1] or [0]
        self._sizes = tuple(shape[mode] for mode in self._modes)
        self._small_axes = [k + (n_outputs > 1) for k in range(len(shape)) if k not in self._modes]

    @abstractmethod
    def attributes(self, centre: Floats, factors: list[Floats]) -> dict[str, Any]:
        """Return details of a `Fit` from a normal form, with the modes of size 1 put back."""

    def divided(self, factors: Factors, divisors: dict[int, Floats]) -> Factors:
        """Divide the rows of some modes' factors."""
        pairs = zip(self._modes, factors.modes, strict=True)
        modes = [matrix / np.reshape(divisors.get(mode, 1.0), (-1, 1)) for mode, matrix in pairs]
        return Factors(modes, factors.head)

    def working_bytes(self, n_samples: int) -> float:
        """Return the solver's memory at its peak: tensors, partials, and a Gauss-Newton matrix."""
        n_outputs, size = self.family.n_outputs, self.n_parameters
        n_rows = min(n_outputs * n_samples, max(n_samples + 6 * size, 2**20 // size))
        tensors = 10 * n_outputs * (math.prod(self._sizes) + 3 * n_samples)
        newton = 3 * n_rows * size + min(n_rows, size) ** 2
        return 8.0 * (tensors + 6 * n_samples * self.n_partials + newton)


class CPStructure(Structure):
    def __init__(self, rank: Rank, shape: Shape, n_outputs: int) -> None:
        super().__init__(rank, shape, n_outputs)
        self.family = family = CP(self._sizes, n_outputs, check_count("rank", rank))
        self.rank = family.rank
        self.n_partials = family.rank * sum(self._sizes)
        self.n_parameters = self.n_partials + family.rank * n_outputs

    def attributes(self, centre: Floats, factors: list[Floats]) -> dict[str, Any]:
        for axis in self._small_axes:
            factors.insert(axis, np.ones((1, len(centre))))
        return {"weights": centre, "factors": factors}


class TuckerStructure(Structure):
    def __init__(self, rank: Rank, shape: Shape, n_outputs: int) -> None:
        super().__init__(rank, shape, n_outputs)
        given = rank if np.iterable(rank) else [rank] * len(shape)
        ranks = [check_count("rank", each) for each in given]
        if len(ranks) != len(shape):
            raise ValueError(
                f"rank must be one integer or {len(shape)}, one per mode of samples of shape "
                f"{shape}; got {rank!r}."
            )
        self.family = Tucker(self._sizes, n_outputs, [ranks[mode] for mode in self._modes])
        self.rank = capped = tuple(map(min, ranks, shape))
        pairs, core = list(zip(shape, capped, strict=True)), math.prod(capped)
        self.n_partials = core + sum(size * core // r for size, r in pairs)
        self.n_parameters = n_outputs * core + sum(size * r for size, r in pairs)

    def attributes(self, centre: Floats, factors: list[Floats]) -> dict[str, Any]:
        for axis in self._small_axes:
            factors.insert(axis, np.ones((1, 1)))
        return {"core": np.expand_dims(centre, self._small_axes), "factors": factors}


@dataclass(frozen=True, kw_only=True)
class FactorModel(Model):
    """Coefficients that are a product of factors."""

    solvers = _SOLVERS
    structure: ClassVar[type[Structure]]

    rank: Rank = 2
    alpha: float | None = None
    n_init: int = 0
    random_state: object = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("n_init", self.n_init, least=0)

    def fit(self, observed: Observations) -> Fit:
        """Fit at `rank` and `alpha`; by default, at an alpha that is taken from the data."""
        alpha = None if self.alpha is None else check_alpha(self.alpha)
        (one_rank,) = self.paths(observed, [self.rank])
        natural = one_rank.solver.natural_alpha()
        alpha = alpha or _DEFAULT_SHARES[observed.task.name] * natural
        fit = one_rank.fit(alpha)
        if one_rank.data.whole.has_signal and not fit.coef.any():
            warn(
                f"All coefficients are zero: no term pays for alpha={alpha:.4g}. Try alphas "
                f"below {min(alpha, natural):.4g}, or cross-validate."
            )
        return fit

    def search(self, observed: Observations, ranks: Any, grid: AlphaGrid, tuning: Tuning) -> Fit:
        """Choose the rank and alpha, and fit them."""
        candidates = list(ranks) if np.iterable(ranks) else []
        if not candidates:
            raise ValueError(f"ranks must be a sequence of candidates; got {ranks!r}.")
        paths = self.paths(observed, candidates, effective_n_jobs(tuning.n_jobs))
        alphas = grid.values(paths[0].solver.natural_alpha)
        return search(paths, [alphas] * len(paths), paths[0].data.folds(tuning.cv), tuning)

    def paths(
        self, observed: Observations, ranks: Sequence[Rank], n_jobs: int = 1
    ) -> list[FactorPath]:
        """Return a path for each distinct rank, if memory allows so many to be fitted at once."""
        data = TrainingData(observed, self.term, partial(self._design, ranks, n_jobs))
        structures = [self.structure(rank, observed.X.shape[1:], data.n_outputs) for rank in ranks]
        return list({s.rank: FactorPath(self, s, data) for s in structures}.values())

    def _design(
        self, ranks: Sequence[Rank], n_jobs: int, X: Samples, weights: Floats | None, n_outputs: int
    ) -> Design:
        structures = (self.structure(rank, X.shape[1:], n_outputs) for rank in ranks)
        most = max(structure.working_bytes(len(X)) for structure in structures)
        return factor_design(X, weights, self.device, n_jobs * most)


class CPModel(FactorModel):
    structure = CPStructure


class TuckerModel(FactorModel):
    structure = TuckerStructure


class FactorPath(Path):
    """One family and rank on one data set."""

    def __init__(self, model: FactorModel, structure: Structure, data: TrainingData) -> None:
        self.model, self.structure, self.data = model, structure, data
        self.params = {"rank": structure.rank}
        self.solver = self._solver(data.whole)

    def solve(self, problem: Problem, alphas: Sequence[float]) -> Iterator[Solution]:
        return self._solver(problem).solve_path(alphas)

    def fit(self, alpha: float) -> Fit:
        """Fit all the samples from the data's starts and `n_init` random ones; keep the best."""
        data, model, family = self.data, self.model, self.structure.family
        solution = self.solver.solve(alpha, model.n_init, check_random_state(model.random_state))
        self.warn_unconverged([as_trial(solution)])
        data.warn_if_degenerate()
        unscaled = solution.factors and self.structure.divided(solution.factors, data.type_scales)
        factors = self.structure.attributes(*family.normal_form(unscaled))
        return self.as_fit(solution, alpha).adding(**factors)

    def warn_unconverged(self, trials: Sequence[Trial]) -> None:
        """Report the fits, if any, that ran out of iterations."""
        gaps = [trial.shortfall for trial in trials if not trial.converged]
        if gaps:
            which = "The solver" if len(trials) == 1 else f"{len(gaps)} of {len(trials)} fits"
            warn(
                f"{which} reached max_iter={self.model.max_iter} before stationarity, with a "
                f"relative gap of {max(gaps):.2e} in the objective (tol={self.model.tol:g}). "
                "The best model so far is kept; raise max_iter, tol or alpha.",
                ConvergenceWarning,
            )

    def _solver(self, problem: Problem) -> FactorSolver:
        model, minimise = self.model, _SOLVERS[self.model.solver]
        return FactorSolver(problem, self.structure.family, minimise, model.tol, model.max_iter)
