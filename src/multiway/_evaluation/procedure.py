"""Everything that leads from labels to held-out predictions, so that any labels can take it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from multiway._base.progress import Progress
from multiway._base.types import Indices, Values
from multiway._base.warnings import recorded, routed
from multiway._estimators.pipelines import unwrap
from multiway._evaluation.held_out import FoldScorer, HeldOutPredictions, perfect_trial
from multiway._evaluation.inputs import preprocessed
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold, Trial, make_folds, resample

_MOST_ROUNDS = 5


@dataclass(frozen=True)
class Procedure:
    """The folds, the preprocessing, the tuning and the fit."""

    scorer: FoldScorer
    cv: object
    preprocessing: Any
    raw: Any
    """As `read_samples` returns it."""
    n_jobs: int | None
    verbose: int

    def preprocess(self, observed: Observations, fold: Fold) -> Fold:
        if self.preprocessing is None:
            return fold
        return preprocessed(self.preprocessing, self.raw, observed, fold)

    def run(
        self,
        labellings: Sequence[Values],
        label: str,
        is_beaten: Callable[[HeldOutPredictions], bool] | None = None,
    ) -> list[HeldOutPredictions]:
        """Cross-validate each labelling, on the folds that it would get as the true one.

        A labelling is dropped once it `is_beaten` even with perfect predictions on its remaining
        folds. Its result keeps those.
        """
        observed = self.scorer.observed
        given = [replace(observed, y=y) for y in labellings]
        splits = []
        for own in given:
            with routed() if own.y is observed.y else recorded():
                splits.append(outer_folds(self.cv, own))
        if has_fit_parameter(unwrap(self.scorer.estimator)[1], "groups"):
            check_can_tune(splits[0], observed.info.groups)
        trials: list[list[Trial]] = [[] for _ in given]

        def result(k: int) -> HeldOutPredictions:
            rest = [perfect_trial(given[k], fold) for fold in splits[k][len(trials[k]) :]]
            return HeldOutPredictions.of(given[k], splits[k], trials[k] + rest)

        active, longest = list(range(len(given))), max(map(len, splits))
        step = longest if is_beaten is None else math.ceil(longest / _MOST_ROUNDS)
        with Progress(sum(map(len, splits)), label, show=bool(self.verbose)) as bar, routed():
            for start in range(0, longest, step):
                tasks = [(k, fold) for k in active for fold in splits[k][start : start + step]]
                found = self._trials(((given[k], fold) for k, fold in tasks), bar)
                for (k, _), trial in zip(tasks, found, strict=True):
                    trials[k].append(trial)
                active = [k for k in active if is_beaten and not is_beaten(result(k))]
                bar.reach(
                    sum(map(len, splits)) - sum(len(splits[k][start + step :]) for k in active)
                )
                if not active:
                    break
        return list(map(result, range(len(given))))

    def _trials(self, tasks: Iterable[tuple[Observations, Fold]], bar: Progress) -> list[Trial]:
        folds = (replace(self.preprocess(own, fold), y=own.y) for own, fold in tasks)
        portable = self.scorer.observed.X.in_memory
        return resample([self.scorer], folds, n_jobs=self.n_jobs, portable=portable, progress=bar)[
            0
        ]


def subjects(within: Values | None, n_samples: int) -> list[Indices]:
    """Return the rows of each subject; without any, all the rows as one."""
    if within is None:
        return [np.arange(n_samples)]
    return [np.flatnonzero(within == label) for label in np.unique(within)]


def outer_folds(cv: object, observed: Observations) -> list[Fold]:
    """Return the folds of all the samples, or those of each subject in turn."""
    observed.task.check_learnable(observed.y)
    within = observed.info.within
    if within is None:
        return make_folds(cv, observed).usable
    if isinstance(cv, (list, tuple)):
        raise ValueError("With within, cv must be a number or a splitter, not a list of splits.")
    folds: list[Fold] = []
    for rows in subjects(within, len(within)):
        try:
            own = outer_folds(cv, observed.take(rows).with_info(within=None))
        except ValueError as error:
            raise ValueError(f"Within {within[rows].tolist()[0]!r}: {error}") from None
        folds += [Fold(rows[fold.train], rows[fold.validation], fold.index) for fold in own]
    return folds


def check_can_tune(folds: Sequence[Fold], groups: Values | None) -> None:
    if groups is not None and min(len(np.unique(groups[fold.train])) for fold in folds) < 2:
        raise ValueError(
            "A training fold has only one group, so tuning cannot hold another out. "
            "Nested cross-validation needs at least three groups."
        )
