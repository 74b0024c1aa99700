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
from multiway._evaluation.metrics import Predictions, decided_at_equal_priors, metric_of
from multiway._evaluation.tilt import towards_mean
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold, Predicted, Trial
from multiway._fitting.scoring import Scoring
from multiway._fitting.task import Task, stray_classes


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

    @property
    def can_rank(self) -> bool:
        methods = ("predict_proba", "decision_function")
        return self.is_chance or any(hasattr(self.estimator, name) for name in methods)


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
        test, study = whole.take(fold.validation), _targets_of_study(whole, fold)
        with recorded() as caught:
            start = time.perf_counter()
            if self.contender.is_chance:
                models, ranks = _constant_models(whole.task, study), None
            else:
                train = whole.take(fold.train)
                fitted, on_train, ranks = self._fit(train, test)
                models = [fitted]
            seconds = time.perf_counter() - start
            X_test = self._as_input(test.X)
            trained_on = study if self.contender.is_chance else y[fold.train]
            said = [_predicted(model, X_test, test, y, trained_on) for model in models]
            is_moved = fold.is_levelled and not (whole.task.has_classes or self.contender.is_chance)
            if is_moved and said[0] is not None:
                fits = np.reshape(on_train.predict(self._as_input(train.X)), train.y.shape)
                said = [Predicted(towards_mean(said[0].values, train.y, fits, study), None, None)]
        metric = metric_of(self.scoring)
        # Scorers warn of what one fold cannot define, but all the folds are scored together.
        with recorded():
            if metric is None:
                scorer = check_scoring(models[0], self.scoring)
                scores = [float(scorer(model, X_test, test.y)) for model in models]
            else:
                scores = [float(metric(_paired(whole, fold.validation, p))) for p in said if p]
        score = statistics.fmean(scores or [np.nan])
        return Trial(score, seconds=seconds, ranks=ranks, warnings=caught, predicted=said[0])

    def _fit(self, train: Observations, test: Observations) -> tuple[Any, Any, Shape | None]:
        """Return the model as scorers can use it on the test and training parts, and its ranks."""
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
        fit_model(model, X, y, grouping=train.info.grouping, covariates=train_columns)
        on_train = for_scorers(model, train_columns, train.info.grouping.given)
        on_test = for_scorers(model, test_columns, test.info.grouping.given)
        return on_test, on_train, fitted_ranks(model)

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
        rows = np.concatenate([fold.validation for fold in splits])
        folds = np.repeat(np.arange(len(splits)), [len(fold.validation) for fold in splits])
        return cls(splits, trials, rows, folds, _paired(observed, rows, Predicted(*joined)))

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
    return Trial(np.nan, predicted=Predicted(y, scores, decisions, y))


def note_of(warning: Warning) -> str | None:
    """Return a fit's warning as a note words it, or None for one of another library."""
    if isinstance(warning, MultiwayWarning):
        return warning.brief
    return "A fit ran out of iterations." if isinstance(warning, ConvergenceWarning) else None


def _paired(observed: Observations, rows: Indices, predicted: Predicted) -> Predictions:
    task, y = observed.task, observed.y
    strays = stray_classes(y).tolist() if task.has_classes else []
    return Predictions(task, y[rows], classes=task.classes(y), strays=strays, **predicted._asdict())


def _predicted(
    model: Any, X: object, test: Observations, y: Values, trained_on: Values
) -> Predicted | None:
    """Return a model's predictions, with a column for each class of y even if it saw fewer."""
    if not hasattr(model, "predict"):
        return None
    values = np.asarray(model.predict(X))
    if values.size != test.y.size:
        return None
    values = values.reshape(test.y.shape)
    if not test.task.has_classes or not hasattr(model, "classes_"):
        return Predicted(values, None, None)
    is_known = np.asarray(model.classes_)[:, None] == np.unique(y)
    chances = model.predict_proba(X) if hasattr(model, "predict_proba") else None
    decisions = None
    if hasattr(model, "decision_function"):
        decisions = _for_each_class(np.asarray(model.decision_function(X), float), is_known)
    decided = decided_at_equal_priors(model, values, chances, trained_on)
    return Predicted(values, None if chances is None else chances @ is_known, decisions, decided)


def _for_each_class(decisions: Floats, is_known: Values) -> Floats | None:
    """Give the classes that a model has not seen its lowest score."""
    n_known, n_classes = is_known.shape
    if decisions.shape[1:] not in ((), (n_known,)):
        # A score for each pair of classes is of no use here.
        return None
    if n_known == n_classes:
        return decisions
    if decisions.ndim == 1:
        decisions = np.column_stack([-decisions, decisions])[:, -n_known:]
    return np.where(is_known.any(axis=0), decisions @ is_known, decisions.min())


def _targets_of_study(observed: Observations, fold: Fold) -> Values:
    """Return all the targets, or all those of the fold's subject."""
    y, within = observed.y, observed.info.within
    return y if within is None else y[within == within[fold.train[0]]]


def _constant_models(task: Task, y: Values) -> list[Any]:
    """Return the best constants for a whole study.

    Constants learnt within folds score below chance, because what a training part has more of,
    its test part has less of.
    """
    if not task.has_classes:
        return [DummyRegressor().fit(y, y)]
    # A tiny extra weight makes each of the commonest classes win in turn.
    return [
        DummyClassifier().fit(y, y, sample_weight=1 + 1e-9 * (y == label))
        for label in task.best_constants(y)
    ]
