"""Cross-validation of any family of linear models that is fitted along paths of alphas."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from joblib import effective_n_jobs, parallel_config
from scipy.stats import rankdata

from multiway._algebra.arrays import to_numpy
from multiway._base import memory
from multiway._base.parallel import run_tasks
from multiway._base.progress import Progress
from multiway._base.types import Floats
from multiway._base.warnings import AlphaGridWarning, warn
from multiway._design.ridge import problem_bytes
from multiway._fitting.descent import places_to_try
from multiway._fitting.fit import Fit
from multiway._fitting.folds import Folds
from multiway._fitting.intervals import held_out_errors, judged_rows
from multiway._fitting.resampling import Fold, Trial, resample, scores_of
from multiway._fitting.scoring import AsEstimator, Scorer, Scoring
from multiway._fitting.training import TrainingData
from multiway._objective.problem import Problem
from multiway._solvers.result import Solution


@dataclass(frozen=True)
class Tuning:
    """The parameters of a search."""

    cv: object
    scoring: Scoring
    n_jobs: int | None
    verbose: bool
    as_estimator: AsEstimator


class Path(ABC):
    """One penalty or one rank on one data set, at any alpha."""

    is_certified: ClassVar[bool] = False
    """Whether the gaps of its solutions are duality gaps, which `cv_results` then shows."""
    data: TrainingData
    params: dict[str, Any]
    """What tells it from the others in a search, by the names of the estimators' parameters."""

    @abstractmethod
    def solve(self, problem: Problem, alphas: Sequence[float]) -> Iterator[Solution]: ...

    @abstractmethod
    def fit(self, alpha: float) -> Fit:
        """Fit all the samples."""

    @abstractmethod
    def warn_unconverged(self, trials: Sequence[Trial]) -> None: ...

    def batch_size(self, n_problems: int, n_jobs: int) -> int:
        """Return how many of the problems each job should advance together."""
        return 1

    def as_fit(self, solution: Solution, alpha: float) -> Fit:
        """Return the solution of the whole problem in the user's terms."""
        fit = self.data.linear_fit(solution.coef[0, ...], solution.offsets[0, ...])
        objective = float(solution.objective[0])
        return fit.adding(alpha=alpha, objective=objective, n_iter=solution.n_iter)


def as_trial(solution: Solution) -> Trial:
    """Return how a lone problem's solver ended, without a score."""
    return Trial(np.nan, float(solution.shortfall[0]), bool(solution.converged[0]))


@dataclass(frozen=True)
class _PathSweep:
    """A path at given alphas, as a sweep for `resample`."""

    path: Path
    alphas: list[float]
    scorer: Scorer

    def __len__(self) -> int:
        return len(self.alphas)

    def trials(self, folds: Sequence[Fold]) -> Iterator[list[Trial]]:
        for k, solution in enumerate(self.path.solve(self.path.data.on_folds(folds), self.alphas)):
            yield list(self._scored(solution, self.alphas[k], folds))

    def _scored(self, solution: Solution, alpha: float, folds: Sequence[Fold]) -> Iterator[Trial]:
        data = self.path.data
        shortfalls, converged = to_numpy(solution.shortfall), to_numpy(solution.converged)
        for k, fold in enumerate(folds):
            fit = partial(data.linear_fit, solution.coef[k, ...], solution.offsets[k, ...])
            z, kept = solution.z[k, ...], None
            if data.observed.task.is_numeric:
                kept = to_numpy(z)[:, judged_rows(fold, data.n_outputs)]
            yield Trial(self.scorer(z, fit, fold), shortfalls[k], converged[k], z=kept, alpha=alpha)


@dataclass(frozen=True)
class _Descent(_PathSweep):
    """Tries only the alphas that may be best, in its own order, and so needs all the folds.

    Its last rows have no trials.
    """

    n_threads: int
    """How many may share its folds."""
    n_beside: int
    """How many descents may run at once."""

    def trials(self, folds: Sequence[Fold]) -> Iterator[list[Trial]]:
        data, size = (
            self.path.data,
            self.path.batch_size(len(folds), self.n_threads * self.n_beside),
        )
        batches = [folds[start : start + size] for start in range(0, len(folds), size)]
        # Without the memory to keep every batch's solution, each starts anew at each alpha.
        held = len(folds) * self.n_beside * problem_bytes(data.observed.X.shape, data.n_outputs)
        is_warm = len(batches) == 1 or memory.fits(2 * held, data.observed.X.free_bytes)
        # Each batch reads its next alpha from this list.
        alphas: list[float] = []
        running: list[Iterator[list[Trial]]] = []
        scores: dict[int, float] = {}
        for place in places_to_try(self.alphas, scores):
            if not (running and is_warm):
                alphas = []
                running = list(map(_PathSweep(self.path, alphas, self.scorer).trials, batches))
            alphas.append(self.alphas[place])
            tasks, n_jobs = [(batch,) for batch in running], min(self.n_threads, len(batches))
            done = run_tasks(_advance, is_warm, tasks, n_jobs=n_jobs, portable=False)
            row = [trial for trials in done for trial in trials]
            defined = [trial.score for trial in row if not math.isnan(trial.score)]
            scores[place] = float(np.mean(defined)) if defined else math.nan
            yield row
        yield from ([] for _ in range(len(self) - len(scores)))


def _advance(is_warm: bool, batch: Iterator[list[Trial]]) -> list[Trial]:
    """Return a batch's next trials. One that is not kept warm is run to its end, which frees it."""
    if is_warm:
        return next(batch)
    (trials,) = batch
    return trials


def search(
    paths: Sequence[Path],
    grids: Sequence[list[float]],
    folds: Folds,
    tuning: Tuning,
    *,
    loose: Sequence[Path] = (),
) -> Fit:
    """Score every path at each alpha of its grid, and fit the best. The grids are equally long.

    Given a `loose` version of each path, the folds solve that, and only at promising alphas.
    """
    data, usable = paths[0].data, folds.usable
    scorer = Scorer(tuning.scoring, data, tuning.as_estimator)
    n_jobs = effective_n_jobs(tuning.n_jobs)
    sweeps = [_PathSweep(path, grid, scorer) for path, grid in zip(paths, grids, strict=True)]
    size = paths[0].batch_size(len(usable), n_jobs)
    if loose:
        jobs = (n_jobs, 1) if len(paths) == 1 else (1, n_jobs)
        sweeps = [_Descent(*pair, scorer, *jobs) for pair in zip(loose, grids, strict=True)]
        size = len(usable)
    # One path's folds are split among jobs only if its products are large. Those release the GIL,
    # and threads start at once.
    suits_threads = len(paths) == 1 and size < paths[0].batch_size(len(usable), 1)
    total = sum(map(len, grids)) * len(usable)
    with (
        parallel_config(prefer="threads") if suits_threads else nullcontext(),
        Progress(None if loose else total, "Folds", show=tuning.verbose) as progress,
    ):
        rows = resample(
            sweeps,
            usable,
            batch_size=size,
            n_jobs=n_jobs if len(sweeps) > 1 or size < len(usable) else 1,
            portable=data.design.in_memory,
            may_be_short=True,
            progress=progress,
        )

    tried = [(k // len(grids[0]), row) for k, row in enumerate(rows) if row]
    tried.sort(key=lambda pair: (pair[0], -pair[1][0].alpha))
    params = [paths[index].params | {"alpha": row[0].alpha} for index, row in tried]
    rows = [row for _, row in tried]
    scores = defined_scores(scores_of(rows), tuning.scoring)
    table = results_table(params, scores_of(rows), scores, folds)
    if paths[0].is_certified:
        table["max_relative_gap"] = np.array([max(t.shortfall for t in row) for row in rows])
    best = int(table["rank_test_score"].argmin())
    index, alpha = tried[best][0], params[best]["alpha"]
    fit = paths[index].fit(alpha)
    sweeps[index].path.warn_unconverged([trial for row in rows for trial in row])
    _warn_at_grid_end(fit, alpha, grids[index])
    validated = [judged_rows(fold, data.n_outputs) for fold in usable]
    z = [trial.z for trial in rows[best] if trial.z is not None]
    return fit.adding(
        cv_results=table,
        best_score=float(table["mean_test_score"][best]),
        **paths[index].params,
        **held_out_errors(data, validated, z),
    )


def _warn_at_grid_end(fit: Fit, alpha: float, grid: Sequence[float]) -> None:
    """Say so if the chosen alpha is at an end of the grid, or leaves no coefficients."""
    best = f"The best alpha, {alpha:.4g}, is at the"
    low, high = min(grid), max(grid)
    if not fit.coef.any():
        message = (
            f"{best} large end of the grid and all coefficients are zero: no candidate "
            "predicted better than a constant."
        )
    elif low < high == alpha:
        message = f"{best} large end of the grid; try larger alphas."
    elif high > low == alpha:
        message = (
            f"{best} small end of the grid. A smaller eps or smaller alphas may score higher. "
            "Nearly separable classes and noiseless targets reach the end of any grid, and "
            "then gain little from a longer one."
        )
    else:
        return
    warn(message, AlphaGridWarning)


def defined_scores(scores: Floats, scoring: object) -> Floats:
    """Drop the folds of `(n_candidates, n_folds)` scores on which no candidate has one."""
    undefined = np.isnan(scores).all(axis=0)
    if undefined.all():
        raise ValueError(f"scoring={scoring!r} is undefined (NaN) on every fold.")
    if undefined.any():
        count = f"{undefined.sum()} of {scores.shape[1]}"
        warn(f"{count} folds are left out, because their score is NaN.")
    return scores[:, ~undefined]


def results_table(
    params: list[dict[str, Any]], by_fold: Floats, scores: Floats, folds: Folds
) -> dict[str, Any]:
    """Return `cv_results_`, from the scores on all usable folds and on those that define one."""
    by_split = np.full((len(params), folds.n_splits), np.nan)
    by_split[:, [fold.index for fold in folds.usable]] = by_fold
    table: dict[str, Any] = {"params": params}
    for name in params[0]:
        values = [candidate[name] for candidate in params]
        numeric = all(isinstance(value, float) for value in values)
        table[f"param_{name}"] = np.fromiter(values, dtype=np.float64 if numeric else object)
    table |= {f"split{index}_test_score": column for index, column in enumerate(by_split.T.copy())}
    mean = scores.mean(axis=1)
    table["mean_test_score"] = mean
    table["std_test_score"] = scores.std(axis=1)
    table["rank_test_score"] = rankdata(np.where(np.isnan(mean), np.inf, -mean), "min").astype(int)
    return table
