"""Permutation tests."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from multiway._base import memory
from multiway._base.parameters import check_count
from multiway._base.progress import Progress
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats
from multiway._base.warnings import routed, warn
from multiway._data import blocks
from multiway._data.columns import to_host
from multiway._data.wrapping import wrap
from multiway._design.ridge import problem_bytes
from multiway._estimators.linear import LinearModel, as_estimator, model_of
from multiway._evaluation.held_out import FoldScorer, check_takes_covariates
from multiway._evaluation.labellings import Labellings, against_majority
from multiway._evaluation.metrics import Predictions
from multiway._fitting.convex import DEFAULT_SHARE, ConvexModel, ConvexPath
from multiway._fitting.observations import Observations, check_classes
from multiway._fitting.resampling import Fold, Sweep, make_folds, resample
from multiway._fitting.scoring import Scorer, Scoring, check_scoring, default_loss
from multiway._fitting.search import PathSweep
from multiway._fitting.targets import Targets
from multiway._objective.problem import Problem
from multiway._solvers.result import Solution

_ROUNDING = 1e-12
_MOST_SHARED = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class PermutationTest:
    """The result of `permutation_test`.

    Attributes
    ----------
    score : float
        With the true labels.
    null_scores : ndarray of shape (n_permutations,)
    p_value : float
        The share of all labellings, the true one included, that score at least as high. It is
        at least 0.5 for an accuracy that always guessing the commonest class would reach.
    scoring : str
        What the scores are.
    scheme : {"samples", "within groups", "whole groups"}
        What was exchanged.

    Examples
    --------
    >>> from multiway import TraceNormRegressor, permutation_test
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> test = permutation_test(TraceNormRegressor(), X, X[:, 0, 0], n_permutations=9, cv=2)
    >>> bool(test.score > test.null_scores.max()), test.scheme
    (True, 'samples')
    """

    score: float
    null_scores: Floats
    p_value: float
    scoring: str
    scheme: str

    def __str__(self) -> str:
        return (
            f"{self.scoring} {self.score:.4g}, against {self.null_scores.mean():.4g} "
            f"(std {self.null_scores.std():.2g}) in {len(self.null_scores)} permutations "
            f"{'' if self.scheme.startswith('within') else 'of '}{self.scheme}: "
            f"p = {self.p_value:.3g}"
        )


@memory.explains_device_shortage
@single_threaded_blas
def permutation_test(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    covariates: object = None,
    n_permutations: int = 199,
    cv: object = 5,
    scoring: Scoring = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> PermutationTest:
    """Test whether X predicts y better than it predicts shuffled copies of y.

    `evaluate` tests too, gives the score's interval, and is much quicker for the default model.

    Parameters
    ----------
    estimator : estimator
        A `TraceNormRegressor` or `TraceNormClassifier` shares its work between all the fits. With
        `alpha=None` they all get the default alpha of one further shuffle. An alpha that was tuned
        on these labels makes p too small. Any other estimator is fitted anew each time, with its
        tuning if it has any.
    X : array-like of shape (n_samples, n_0, ..., n_{K-1})
    y : array-like of shape (n_samples,) or (n_samples, ...)
    groups : array-like of shape (n_samples,), optional
        Folds keep groups whole. Labels are exchanged within each group or, if every group has one
        label throughout, between whole groups.
    covariates : array-like, data frame or dict of columns, optional
        Passed to the estimator. Shuffled labels keep their tie to these, so the test is of what X
        adds to them.
    n_permutations : int, default=199
        The smallest possible p is `1 / (n_permutations + 1)`.
    cv : int, splitter, iterable of splits or None, default=5
        The folds, as in the CV classes. None fits all the samples once, and scores by the share of
        the null objective that the fit removes; it is for trace norms at one alpha only.
    scoring : str or callable, optional
        A scikit-learn scorer. The default is accuracy or R squared.
    random_state : int or RandomState, default=0
    n_jobs : int, optional
    verbose : int, default=0
        If not 0, show progress on standard error.

    Returns
    -------
    PermutationTest

    Examples
    --------
    >>> from multiway import TraceNormRegressor
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> permutation_test(TraceNormRegressor(), X, X[:, 0, 0], n_permutations=19).p_value
    0.05
    """
    n_permutations = check_count("n_permutations", n_permutations)
    task = "classification" if is_classifier(estimator) else "regression"
    observed = Observations.read(wrap(X), y, task, covariates=covariates, groups=groups)
    check_takes_covariates(estimator, observed)
    if observed.has_classes:
        check_classes(observed.y)
    model = model_of(estimator) if isinstance(estimator, LinearModel) else None
    if not (isinstance(model, ConvexModel) and model.settings.term.weights(observed).all()):
        # Labellings share a design only if each gives weight to every sample.
        model = None
    if cv is None and (scoring is not None or model is None):
        raise ValueError(
            "cv=None scores by the objective, so it takes no scoring, and needs a "
            "TraceNormRegressor, or a TraceNormClassifier that gives every class weight."
        )
    if cv is not None and scoring is None:
        scoring = "accuracy" if observed.has_classes else "r2"
    check_scoring(scoring, default_loss(task), observed.y)
    cv = to_host(list(cv) if isinstance(cv, Iterator) else cv)

    drawn = Labellings.of(observed, estimator)
    first, *shuffles = drawn.draw(1 + n_permutations, check_random_state(random_state))
    spare, labellings = replace(observed, y=first), [observed.y, *shuffles]
    splits = [_folds(cv, replace(observed, y=labels)) for labels in labellings]
    folds = [fold for own in splits for fold in own]

    sweep: Sweep = FoldScorer(estimator, observed, scoring)
    size, portable, path = 1, observed.X.in_memory, None
    if model is not None:
        path = ConvexPath(model, model.settings.prepare(spare))
        scorer = Scorer(scoring, path.data, partial(as_estimator, type(estimator), estimator.loss))
        alpha = model.alpha or DEFAULT_SHARE * path.alpha_max()
        sweep = PathSweep(path, [alpha], _objective_gain if cv is None else scorer)
        size, portable = _batch_size(path, n_jobs), path.data.design.is_portable
    with Progress(len(folds), "Permutations", show=bool(verbose)) as bar, routed():
        (trials,) = resample(
            [sweep], folds, batch_size=size, n_jobs=n_jobs, portable=portable, progress=bar
        )
    if path is not None:
        path.model.settings.warn_unconverged(trials, path.data)
    # The trials of each kind of warning differ only in their numbers, so one stands for all.
    kinds = {(type(each), str(each)[:15]): each for trial in trials for each in trial.warnings}
    for warning in kinds.values():
        warn(str(warning), type(warning))

    parts = np.split([trial.score for trial in trials], np.cumsum(list(map(len, splits)))[:-1])
    if any(np.isnan(part).all() for part in parts):
        raise ValueError(f"scoring={scoring!r} is undefined (NaN) on every fold of a labelling.")
    scores = np.array(list(map(np.nanmean, parts)))
    tie = path.model.settings.tol if path and cv is None else _ROUNDING
    p_value = float(np.mean(scores >= scores[0] - tie))
    if scoring == "accuracy":
        commonest = Predictions(observed.y, observed.y, np.unique(observed.y)).constant().values
        chance = np.mean([np.mean((observed.y == commonest)[own.validation]) for own in splits[0]])
        p_value = against_majority(p_value, scoring, scores[0], float(chance))
    return PermutationTest(
        score=float(scores[0]),
        null_scores=scores[1:],
        p_value=p_value,
        scoring="objective gain" if cv is None else str(scoring),
        scheme=drawn.scheme,
    )


def _folds(cv: object, observed: Observations) -> list[Fold]:
    everything = np.arange(len(observed.y))
    folds = [Fold(everything, everything)] if cv is None else make_folds(cv, observed).usable
    return [replace(fold, y=observed.y) for fold in folds]


def _batch_size(path: ConvexPath, n_jobs: int | None) -> int:
    """Return how many fits share each pass over X."""
    if not path.model.settings.is_general:
        return 1
    data, jobs = path.data, effective_n_jobs(n_jobs)
    shape, n_outputs = data.observed.X.shape, data.n_outputs
    # While their coefficients stay in the cache together, more fits than in a search gain by it.
    in_cache = blocks.CACHE // (n_outputs * (math.prod(shape[1:]) + shape[0]))
    wanted = min(max(path.batch_size(_MOST_SHARED, jobs), in_cache), _MOST_SHARED)
    return memory.how_many(wanted, jobs * problem_bytes(shape, n_outputs))


def _objective_gain(
    problem: Problem, solution: Solution, member: int, fold: Fold, targets: Targets
) -> float:
    """Return the share of the null objective that a fit removes."""
    null = float(problem.null.objective[member])
    return 1 - float(solution.objective[member]) / null if null > 0 else 0.0
