"""Any estimator as a sweep for `resample`: fitted anew to each fold, and scored on the rest."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring
from sklearn.utils.validation import has_fit_parameter

from multiway._base.types import Floats, Indices, Values
from multiway._base.warnings import MultiwayWarning, recorded
from multiway._data.covariates import Basis
from multiway._data.samples import Samples
from multiway._data.wrapping import in_memory
from multiway._estimators.linear import LinearModel
from multiway._estimators.pipelines import (
    fit_model,
    fitted_ranks,
    for_scorers,
    reads_in_place,
    unwrap,
)
from multiway._evaluation.metrics import Predictions
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold, Predicted, Trial, scores_of
from multiway._fitting.scoring import Scoring


@dataclass(frozen=True)
class FoldScorer:
    """One estimator, with any tuning of its own. Its warnings go into its trials."""

    estimator: object
    """None stands for chance."""
    observed: Observations
    scoring: Scoring
    view: Callable[[Samples], Samples] | None = None
    """Returns what the estimator sees of all the samples, if not the samples themselves."""

    def __len__(self) -> int:
        return 1

    def trials(self, folds: Sequence[Fold]) -> Iterator[list[Trial]]:
        yield [self._trial(fold) for fold in folds]

    def _trial(self, fold: Fold) -> Trial:
        X = self.observed.X if fold.X is None else fold.X
        y = self.observed.y if fold.y is None else fold.y
        whole = replace(self.observed, X=self.view(X) if self.view else X, y=y)
        test = whole.take(fold.validation)
        with recorded() as caught:
            start = time.perf_counter()
            if self.estimator is None:
                within = whole.info.within
                if within is not None:
                    whole = whole.take(np.flatnonzero(within == within[fold.train[0]]))
                models, ranks = _constant_models(whole), None
            else:
                fitted, adjusted = self._fit(whole.take(fold.train), test)
                models, ranks = [adjusted], fitted_ranks(fitted)
            seconds = time.perf_counter() - start
            scorer, given = check_scoring(models[0], self.scoring), self._given(test.X)
            score = statistics.fmean(float(scorer(model, given, test.y)) for model in models)
            predicted = _predicted(models[0], given, test, y)
        return Trial(score, seconds=seconds, ranks=ranks, warnings=caught, predicted=predicted)

    def _fit(self, train: Observations, test: Observations) -> tuple[object, object]:
        """Return the fitted model, and that model as a scorer can use it on the test part."""
        model = clone(self.estimator)
        last, y = unwrap(model)[1], train.y
        if train.target_shape and isinstance(last, LinearModel):
            y = y.reshape(-1, *train.target_shape)
        fitted = held = None
        if train.info.covariates.levels:
            # In this basis, a category that the training part lacks gets an average effect.
            values = train.info.covariates.with_every_category()
            basis = Basis.of(values, centre=getattr(last, "fit_intercept", True))
            if len(basis.columns):
                fitted = basis.columns.T
                held = basis.transform(
                    test.info.covariates.with_every_category(train.info.covariates)
                )
        fit_model(model, self._given(train.X), y, groups=train.info.groups, covariates=fitted)
        return model, for_scorers(model, held, test.info.groups)

    def _given(self, X: Samples) -> object:
        return (X if reads_in_place(self.estimator) else in_memory(X)).unwrapped()


@dataclass(frozen=True)
class HeldOutPredictions:
    """The validation samples of each fold in turn, and what the fold's model said of them."""

    splits: Sequence[Fold]
    scores: Floats
    rows: Indices
    folds: Indices
    predictions: Predictions
    warnings: Sequence[Warning]

    @classmethod
    def of(
        cls, observed: Observations, splits: Sequence[Fold], trials: Sequence[Trial]
    ) -> HeldOutPredictions:
        said = [trial.predicted for trial in trials if trial.predicted is not None]
        if not said:
            raise ValueError("The estimator has no predict method, so it cannot be evaluated.")
        joined: list[Any] = [
            None if any(part is None for part in parts) else np.concatenate(parts)
            for parts in zip(*said, strict=True)
        ]
        rows = np.concatenate([fold.validation for fold in splits])
        classes = observed.task.classes(observed.y)
        return cls(
            splits,
            scores_of([trials])[0],
            rows,
            np.repeat(np.arange(len(splits)), [len(fold.validation) for fold in splits]),
            Predictions(observed.y[rows], joined[0], classes, *joined[1:]),
            [warning for trial in trials for warning in trial.warnings],
        )


def perfect_trial(observed: Observations, fold: Fold) -> Trial:
    """Return the truth as predictions, whose scores rank each class above any real one's."""
    y = observed.y[fold.validation]
    if not observed.task.has_classes:
        return Trial(np.nan, predicted=Predicted(y, None, None))
    scores = np.where(y[:, None] == np.unique(observed.y), np.inf, -np.inf)
    decisions = scores[:, 1] if scores.shape[1] == 2 else scores
    return Trial(np.nan, predicted=Predicted(y, scores, decisions))


def check_takes_covariates(estimator: object, observed: Observations) -> None:
    last = unwrap(estimator)[1]
    if observed.info.covariates.levels and not has_fit_parameter(last, "covariates"):
        raise ValueError(
            f"{type(last).__name__} cannot be adjusted for covariates. Give one of multiway's "
            "estimators, or a pipeline that ends in one."
        )


def brief(warning: Warning) -> str:
    """Return a fit's warning as a note has it, without a full stop."""
    if isinstance(warning, MultiwayWarning):
        return warning.brief.rstrip(".")
    return (
        "A fit ran out of iterations"
        if type(warning) is ConvergenceWarning
        else str(warning).rstrip(".")
    )


def _predicted(model: Any, X: object, test: Observations, y: Values) -> Predicted | None:
    """Return a model's predictions, with a column for each class of y even if it saw fewer."""
    if not hasattr(model, "predict"):
        return None
    values = np.asarray(model.predict(X))
    if values.size != test.y.size:
        return None
    probabilities = decisions = None
    if test.task.has_classes and hasattr(model, "classes_"):
        is_known = np.asarray(model.classes_)[:, None] == (classes := np.unique(y))
        if hasattr(model, "predict_proba"):
            probabilities = model.predict_proba(X) @ is_known
        if hasattr(model, "decision_function") and len(is_known) == len(classes):
            decisions = np.asarray(model.decision_function(X), dtype=np.float64)
            # A score for each pair of classes is of no use here.
            decisions = decisions if decisions.shape[1:] in ((), classes.shape) else None
    return Predicted(values.reshape(test.y.shape), probabilities, decisions)


def _constant_models(observed: Observations) -> list[Any]:
    """Return the best constants for all the samples: the mean, or each of the commonest classes.

    Constants learnt within folds score below chance, because what a training part has more of,
    its test part has less of.
    """
    y = observed.y
    if not observed.task.has_classes:
        return [DummyRegressor().fit(y, y)]
    return [
        DummyClassifier().fit(y, y, sample_weight=1 + 1e-9 * (y == label))
        for label in observed.task.best_constants(y)
    ]
