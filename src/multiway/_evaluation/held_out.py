"""Any estimator as a sweep for `resample`: fitted anew to each fold, and scored on the rest."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import check_scoring

from multiway._base.types import Floats, Indices, Shape, Values
from multiway._base.warnings import MultiwayWarning, recorded
from multiway._data.covariates import Basis
from multiway._data.samples import Samples
from multiway._data.wrapping import in_memory, wrap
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
from multiway._fitting.resampling import Fold, Predicted, Trial
from multiway._fitting.scoring import Scoring


@dataclass(frozen=True)
class Contender:
    """A model to be evaluated, with any tuning of its own."""

    estimator: object
    """None stands for chance."""
    key: Hashable = None
    """Equal for contenders that are the same model on these samples."""
    view: Callable[[Samples], Samples] | None = None
    """Returns what the estimator sees of all the samples, if not the samples themselves."""
    obstacle: str | None = None
    """Why it cannot be fitted, if it cannot."""

    @property
    def is_chance(self) -> bool:
        return self.estimator is None


def no_entries(X: Samples) -> Samples:
    """The view of a model that does not look at X."""
    return wrap(np.zeros((len(X), 1)))


CHANCE = Contender(None, "chance", no_entries)


@dataclass(frozen=True)
class FoldScorer:
    """Fits one model to folds, as a sweep for `resample`. Its warnings go into its trials."""

    contender: Contender
    observed: Observations
    scoring: Scoring

    def __len__(self) -> int:
        return 1

    def trials(self, folds: Sequence[Fold]) -> Iterator[list[Trial]]:
        yield [self._trial(fold) for fold in folds]

    def _trial(self, fold: Fold) -> Trial:
        X = self.observed.X if fold.X is None else fold.X
        y = self.observed.y if fold.y is None else fold.y
        view = self.contender.view
        whole = replace(self.observed, X=view(X) if view else X, y=y)
        test = whole.take(fold.validation)
        with recorded() as caught:
            start = time.perf_counter()
            if self.contender.is_chance:
                models, ranks = _constant_models(whole, fold), None
            else:
                fitted, ranks = self._fit(whole.take(fold.train), test)
                models = [fitted]
            seconds = time.perf_counter() - start
            X_test = self._as_input(test.X)
            predicted = _predicted(models[0], X_test, test, y)
        # Scorers warn of what one fold cannot define, but all the folds are scored together.
        with recorded():
            scorer = check_scoring(models[0], self.scoring)
            score = statistics.fmean(float(scorer(model, X_test, test.y)) for model in models)
        return Trial(score, seconds=seconds, ranks=ranks, warnings=caught, predicted=predicted)

    def _fit(self, train: Observations, test: Observations) -> tuple[object, Shape | None]:
        """Return the fitted model, as a scorer can use it on the test part, and its ranks."""
        model = clone(self.contender.estimator)
        last, y = unwrap(model)[1], train.y
        if train.target_shape and isinstance(last, LinearModel):
            y = y.reshape(-1, *train.target_shape)
        covariates, train_columns, test_columns = train.info.covariates, None, None
        if covariates.levels:
            # In this basis, a category that the training part lacks gets an average effect.
            centre = getattr(last, "fit_intercept", True)
            basis = Basis.of(covariates.with_every_category(), centre=centre)
            if len(basis.columns):
                train_columns = basis.columns.T
                test_columns = basis.transform(test.info.covariates.with_every_category(covariates))
        X = self._as_input(train.X)
        fit_model(model, X, y, groups=train.info.groups, covariates=train_columns)
        return for_scorers(model, test_columns, test.info.groups), fitted_ranks(model)

    def _as_input(self, X: Samples) -> object:
        return (X if reads_in_place(self.contender.estimator) else in_memory(X)).unwrapped()


@dataclass(frozen=True)
class HeldOutPredictions:
    """The validation samples of each fold in turn, and what the fold's model said of them."""

    splits: Sequence[Fold]
    trials: Sequence[Trial]
    rows: Indices
    folds: Indices
    predictions: Predictions

    @classmethod
    def of(
        cls, observed: Observations, splits: Sequence[Fold], trials: Sequence[Trial]
    ) -> HeldOutPredictions:
        predicted = [trial.predicted for trial in trials if trial.predicted is not None]
        if len(predicted) < len(trials):
            raise ValueError(
                "A model cannot be evaluated unless its predict method gives an array like y."
            )
        joined: list[Any] = [
            None if any(part is None for part in parts) else np.concatenate(parts)
            for parts in zip(*predicted, strict=True)
        ]
        values, probabilities, decisions = joined
        rows = np.concatenate([fold.validation for fold in splits])
        folds = np.repeat(np.arange(len(splits)), [len(fold.validation) for fold in splits])
        task, classes = observed.task, observed.task.classes(observed.y)
        predictions = Predictions(task, observed.y[rows], values, classes, probabilities, decisions)
        return cls(splits, trials, rows, folds, predictions)

    @property
    def scores(self) -> Floats:
        return np.array([trial.score for trial in self.trials])

    @property
    def warnings(self) -> list[Warning]:
        return [warning for trial in self.trials for warning in trial.warnings]


def perfect_trial(observed: Observations, fold: Fold) -> Trial:
    """Return the truth as predictions, whose scores rank each class above any real one's."""
    y = observed.y[fold.validation]
    if not observed.task.has_classes:
        return Trial(np.nan, predicted=Predicted(y, None, None))
    scores = np.where(y[:, None] == np.unique(observed.y), np.inf, -np.inf)
    decisions = scores[:, 1] if scores.shape[1] == 2 else scores
    return Trial(np.nan, predicted=Predicted(y, scores, decisions))


def note_of(warning: Warning) -> str | None:
    """Return a fit's warning as a note words it, or None for one of another library."""
    if isinstance(warning, MultiwayWarning):
        return warning.brief
    return "A fit ran out of iterations." if isinstance(warning, ConvergenceWarning) else None


def _predicted(model: Any, X: object, test: Observations, y: Values) -> Predicted | None:
    """Return a model's predictions, with a column for each class of y even if it saw fewer."""
    if not hasattr(model, "predict"):
        return None
    values = np.asarray(model.predict(X))
    if values.size != test.y.size:
        return None
    probabilities = decisions = None
    if test.task.has_classes and hasattr(model, "classes_"):
        classes = np.unique(y)
        is_known = np.asarray(model.classes_)[:, None] == classes
        if hasattr(model, "predict_proba"):
            probabilities = model.predict_proba(X) @ is_known
        if hasattr(model, "decision_function") and len(is_known) == len(classes):
            decisions = np.asarray(model.decision_function(X), dtype=np.float64)
            # A score for each pair of classes is of no use here.
            decisions = decisions if decisions.shape[1:] in ((), classes.shape) else None
    return Predicted(values.reshape(test.y.shape), probabilities, decisions)


def _constant_models(observed: Observations, fold: Fold) -> list[Any]:
    """Return the best constants for all the samples, or for all those of the fold's subject.

    Constants learnt within folds score below chance, because what a training part has more of,
    its test part has less of.
    """
    y, within = observed.y, observed.info.within
    if within is not None:
        y = y[within == within[fold.train[0]]]
    if not observed.task.has_classes:
        return [DummyRegressor().fit(y, y)]
    # A tiny extra weight makes each of the commonest classes win in turn.
    return [
        DummyClassifier().fit(y, y, sample_weight=1 + 1e-9 * (y == label))
        for label in observed.task.best_constants(y)
    ]
