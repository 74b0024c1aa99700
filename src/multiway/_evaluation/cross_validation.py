"""The one way from labels to held-out predictions, for any models and any shuffle of the labels."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import has_fit_parameter

from multiway._base.names import first_few
from multiway._base.parameters import is_integer
from multiway._base.progress import Progress
from multiway._base.types import Indices, Values
from multiway._base.warnings import recorded, routed
from multiway._data.columns import check_same_length, to_host
from multiway._data.covariates import Basis
from multiway._data.labelled import Labelling, is_from, labelled, split_labels
from multiway._data.samples import Samples
from multiway._data.wrapping import in_memory, in_place, wrap
from multiway._estimators.pipelines import reads_in_place, steps_of, transformed_parts, unwrap
from multiway._evaluation.held_out import (
    Contender,
    FoldScorer,
    HeldOutPredictions,
    no_entries,
    note_of,
    perfect_trial,
)
from multiway._evaluation.tilt import levelled
from multiway._fitting.folds import make_folds
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold, Trial, resample
from multiway._fitting.scoring import Scoring, check_scoring
from multiway._fitting.task import Task
from multiway.io._eeg.epocher import Epocher
from multiway.io._formats.recordings import is_recording

# Shuffles that may be dropped early are looked at after each of this many parts of their folds.
_MOST_ROUNDS = 5


@dataclass(frozen=True)
class CrossValidation:
    """Checked data, and the folds, preprocessing and scoring that all models share."""

    observed: Observations
    raw: Any
    """As `read_samples` returns it."""
    preprocessing: Any
    scoring: Scoring
    cv: object
    splits: list[Fold]
    """The folds of the true labels."""
    notes: list[str]
    """What they fail to hold out: a subject, a class, or the groups."""
    n_jobs: int | None
    verbose: int

    @classmethod
    def of(
        cls,
        X: object,
        y: object,
        task: Task,
        *,
        preprocessing: object,
        scoring: Scoring,
        cv: object,
        n_jobs: int | None,
        verbose: int,
        groups: object,
        **info: object,
    ) -> CrossValidation:
        """Check the arguments of `evaluate` or `compare`. `info` is as in `Observations.read`."""
        samples, raw = read_samples(X, preprocessing)
        observed = Observations.read(samples, y, task, **info)
        covariates = observed.info.covariates
        Basis.of(covariates.encoded, centre=True).warn_if_deficient(covariates.levels)
        cv = to_host(list(cv) if isinstance(cv, Iterator) else cv)
        observed = observed.grouped(groups, cv, raw)
        splits, notes = outer_folds(cv, observed)
        splits = levelled(splits, observed)
        check_scoring(scoring or None, task.default_loss, observed.y)
        scoring = scoring or task.default_scoring(observed.y)
        return cls(observed, raw, preprocessing, scoring, cv, splits, notes, n_jobs, verbose)

    def with_default_for(self, contenders: Iterable[Contender]) -> CrossValidation:
        """Lead with a score that all these models have."""
        can_rank = all(contender.can_rank for contender in contenders)
        scoring = self.observed.task.default_scoring(self.observed.y, can_rank=can_rank)
        return self if scoring == self.scoring else replace(self, scoring=scoring)

    def without_samples(self) -> CrossValidation:
        """Return a copy that does not keep X alive."""
        stand_in = no_entries(self.observed.X)
        return replace(self, observed=replace(self.observed, X=stand_in), raw=None)

    def with_samples(self, X: object) -> CrossValidation:
        samples, raw = read_samples(X, self.preprocessing)
        check_same_length(samples.shape, len(self.observed.y))
        return replace(self, observed=replace(self.observed, X=samples), raw=raw)

    def with_targets(self, y: Values) -> CrossValidation:
        """Return the same for shuffled labels, with the folds that they would get as true ones."""
        observed = replace(self.observed, y=y)
        with recorded():
            splits = levelled(outer_folds(self.cv, observed)[0], observed)
        return replace(self, observed=observed, splits=splits)

    def preprocess(self, fold: Fold) -> Fold:
        if self.preprocessing is None:
            return fold
        return preprocessed(self.preprocessing, self.raw, self.observed, fold)

    @cached_property
    def _first_fold(self) -> Fold:
        return self.preprocess(self.splits[0])

    @property
    def model_input(self) -> Samples:
        """The samples as the first fold's models see them, which tell their shape and axes."""
        return self.observed.X if self._first_fold.X is None else self._first_fold.X

    def run(self, contenders: Sequence[Contender], label: str) -> list[HeldOutPredictions]:
        """Fit each model to each fold of the true labels."""
        self.check([contender.estimator for contender in contenders])
        folds = itertools.chain([self._first_fold], map(self.preprocess, self.splits[1:]))
        n_trials = len(self.splits) * sum(len(each.test_views) or 1 for each in contenders)
        with self._progress(n_trials, label) as bar, routed():
            rows = self._trials(contenders, folds, bar)
        results = [HeldOutPredictions.of(self.observed, self.splits, row) for row in rows]
        # Other libraries' warnings do not become notes, so they are passed on, each once.
        caught = [warning for held in results for warning in held.warnings]
        for warning in {str(w): w for w in caught if note_of(w) is None}.values():
            warnings.warn(warning, stacklevel=1)
        return results

    def run_shuffled(
        self,
        contender: Contender,
        labellings: Sequence[Values],
        is_beaten: Callable[[HeldOutPredictions], bool] | None,
    ) -> list[HeldOutPredictions]:
        """Cross-validate each labelling, on the folds that it would get as the true one.

        A labelling is dropped once it `is_beaten` even with perfect predictions on its remaining
        folds. Its result keeps those.
        """
        relabelled = list(map(self.with_targets, labellings))
        shuffled, splits = [r.observed for r in relabelled], [r.splits for r in relabelled]
        trials: list[list[Trial]] = [[] for _ in shuffled]

        def result(k: int) -> HeldOutPredictions:
            rest = [perfect_trial(shuffled[k], fold) for fold in splits[k][len(trials[k]) :]]
            return HeldOutPredictions.of(shuffled[k], splits[k], trials[k] + rest)

        active = list(range(len(shuffled)))
        n_fits, longest = sum(map(len, splits)), max(map(len, splits))
        step = longest if is_beaten is None else math.ceil(longest / _MOST_ROUNDS)
        with self._progress(n_fits, "Permutations") as bar, routed():
            for start in range(0, longest, step):
                tasks = [(k, fold) for k in active for fold in splits[k][start : start + step]]
                folds = (self.preprocess(replace(fold, y=labellings[k])) for k, fold in tasks)
                (done,) = self._trials([contender], folds, bar)
                for (k, _), trial in zip(tasks, done, strict=True):
                    trials[k].append(trial)
                active = [k for k in active if is_beaten and not is_beaten(result(k))]
                bar.reach(n_fits - sum(len(splits[k][start + step :]) for k in active))
                if not active:
                    break
        return list(map(result, range(len(shuffled))))

    def check(self, estimators: Sequence[object]) -> None:
        """Refuse, before any fit, what one of the models could not take."""
        check_finite(self.observed.X, self.preprocessing, estimators)
        info = self.observed.info
        final_steps = [unwrap(estimator)[1] for estimator in estimators if estimator is not None]
        for step, term in itertools.product(final_steps, info.covariates.keywords):
            if not has_fit_parameter(step, term):
                raise ValueError(
                    f"{type(step).__name__} cannot be adjusted for {term}. Give one of "
                    "multiway's estimators, or a pipeline that ends in one."
                )

    def _progress(self, n_fits: int, label: str) -> Progress:
        return Progress(n_fits, label, show=bool(self.verbose))

    def _trials(
        self, contenders: Sequence[Contender], folds: Iterable[Fold], bar: Progress
    ) -> list[list[Trial]]:
        sweeps = [FoldScorer(contender, self.observed, self.scoring) for contender in contenders]
        portable = self.observed.X.in_memory
        return resample(sweeps, folds, n_jobs=self.n_jobs, portable=portable, progress=bar)


def subjects(within: Values | None, n_samples: int) -> list[Indices]:
    """Return the rows of each subject; without any, all the rows as one."""
    if within is None:
        return [np.arange(n_samples)]
    return [np.flatnonzero(within == label) for label in np.unique(within)]


def outer_folds(cv: object, observed: Observations) -> tuple[list[Fold], list[str]]:
    """Return the folds of all the samples or of each subject in turn, and whom they leave out."""
    observed.task.check_learnable(observed.y)
    within = observed.info.within
    if within is None:
        return _folds_of_one_study(cv, observed)
    if isinstance(cv, (list, tuple)):
        raise ValueError("With within, cv must be a number or a splitter, not a list of splits.")
    folds, notes, failures = [], [], []
    for rows in subjects(within, len(within)):
        name = repr(within[rows].tolist()[0])
        try:
            of_subject, strays = outer_folds(cv, observed.take(rows).with_info(within=None))
        except ValueError as error:
            failures.append(f"Within {name}: {error}")
            notes.append(f"The score leaves out the subject {name}: {error}")
            continue
        folds += [Fold(rows[fold.train], rows[fold.validation], fold.index) for fold in of_subject]
        notes += [f"Within {name}: {note}" for note in strays]
    if not folds:
        raise ValueError(failures[0])
    return folds, notes


def _folds_of_one_study(cv: object, observed: Observations) -> tuple[list[Fold], list[str]]:
    folds, groups = make_folds(cv, observed).usable, observed.info.grouping.given
    if not is_integer(cv):
        is_split = groups is not None and any(
            np.isin(groups[fold.validation], groups[fold.train]).any() for fold in folds
        )
        return folds, ["cv splits the groups, so the score is not for new ones."] * is_split
    if not observed.task.has_classes:
        return folds, []
    held = observed.y[np.concatenate([fold.validation for fold in folds])]
    strays = first_few(map(repr, np.setdiff1d(observed.y, held).tolist()))
    if len(np.unique(held)) < 2:
        raise ValueError(
            f"Class {strays} has a single sample or group, so it cannot be both learnt and scored."
        )
    note = f"Class {strays} is too rare to be held out, and has no score."
    return folds, [note] if strays else []


def read_samples(X: Any, preprocessing: object) -> tuple[Samples, Any]:
    """Return the samples; or a stand-in and X itself, if the preprocessing takes X as it is."""
    first = _first_step(preprocessing)
    if isinstance(first, Epocher) and is_recording(X):
        # It uses no labels, and folds can only be taken of epochs.
        X = clone(first).fit_transform(X)
    samples = in_place(X)
    if preprocessing is None or (samples is not None and reads_in_place(preprocessing)):
        return wrap(X, finite=False) if samples is None else samples, None
    raw = to_host(X) if samples is None else labelled(samples.loaded(), samples.labelling)
    if is_from(raw, "mne"):
        # scikit-learn cannot take folds of all of MNE's objects.
        raw = labelled(*split_labels(raw))
    labelling = Labelling() if isinstance(raw, list | tuple) else split_labels(raw)[1]
    # The stand-in takes no memory, and has the shape that a message about the sample axis names.
    shape = raw.shape if len(getattr(raw, "shape", ())) > 1 else (len(raw), 1)
    return wrap(np.broadcast_to(False, shape)).labelled(Labelling(None, labelling.metadata)), raw


def check_finite(samples: Samples, preprocessing: object, models: Iterable[object]) -> None:
    """Refuse NaN, unless it is in blocks, or the preprocessing or a model takes it."""
    if not (samples.labelling.blocks or any(map(_allows_nan, [preprocessing, *models]))):
        samples.require_finite()


def _first_step(model: object) -> object:
    return next(iter(steps_of(model)), None)


def _allows_nan(model: object) -> bool:
    first = _first_step(model)
    return isinstance(first, BaseEstimator) and bool(get_tags(first).input_tags.allow_nan)


def preprocessed(preprocessing: Any, raw: Any, observed: Observations, fold: Fold) -> Fold:
    """Return the fold with all its samples transformed, by a fit to its training part."""
    steps = clone(preprocessing)
    y = (observed.y if fold.y is None else fold.y)[fold.train]
    if raw is None:
        steps.fit(observed.X.take(fold.train).unwrapped(), y)
        return replace(fold, X=wrap(steps.transform(observed.X.unwrapped())))
    parts = fold.train, fold.validation
    groups = [observed.info.grouping[rows] for rows in parts]
    outputs = transformed_parts(steps, [_safe_indexing(raw, rows) for rows in parts], y, groups)
    train, test = (in_memory(wrap(output)) for output in outputs)
    whole = np.zeros((len(observed.y), *train.shape[1:]), np.result_type(train.dtype, test.dtype))
    whole[fold.train], whole[fold.validation] = train.loaded(), test.loaded()
    labelling = Labelling(train.labelling.axes, observed.X.labelling.metadata)
    return replace(fold, X=wrap(whole).labelled(labelling))
