"""Any estimator as a sweep for `resample`: fitted anew to each fold, and scored on the rest."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import exceptions
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import check_scoring

from multiway._base.scikit import ConvergenceWarning
from multiway._base.types import Floats, Indices, Values
from multiway._base.warnings import MultiwayWarning, recorded
from multiway._data.covariates import Basis, Covariates
from multiway._data.multiblock import LONE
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
from multiway._stack.members import LINEAR
from multiway._stack.model import LINEAR_RUNS, Stack, predictors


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
    test_views: Sequence[Callable[[Samples], Samples]] = ()
    """If there are any, each fitted model is scored on each of these, in place of `view`."""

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
        return len(self.contender.test_views) or 1

    def trials(self, folds: Sequence[Fold]) -> Iterator[list[Trial]]:
        yield from map(list, zip(*map(self._of_fold, folds), strict=True))

    def _of_fold(self, fold: Fold) -> list[Trial]:
        X = self.observed.X if fold.X is None else fold.X
        y = self.observed.y if fold.y is None else fold.y
        view = self.contender.view
        whole = replace(self.observed, X=view(X) if view else X, y=y)
        if self.contender.is_chance:
            return [self._of_chance(whole, fold)]
        with recorded() as caught:
            start = time.perf_counter()
            model, *terms = self._fit(whole.take(fold.train), whole.take(fold.validation))
            seconds = time.perf_counter() - start
            others = (replace(whole, X=view(X)) for view in self.contender.test_views)
            tested = others if self.contender.test_views else [whole]
            trials = [self._of_model(model, each, fold, terms) for each in tested]
        ranks = fitted_ranks(model)
        return [replace(trial, seconds=seconds, ranks=ranks, warnings=caught) for trial in trials]

    def _of_model(
        self, model: Any, whole: Observations, fold: Fold, terms: Sequence[dict[str, Any]]
    ) -> Trial:
        """`terms` are the covariates and offset of the training part, and of the validation."""
        parts = [(whole.take(fold.validation), terms[1])]
        if _is_moved(whole, fold) or whole.task.is_ranked:
            parts.append((whole.take(fold.train), terms[0]))
        if isinstance(model, Stack) and metric_of(self.scoring):
            return self._of_stack(model, whole, fold, parts)
        uses = [
            (for_scorers(model, keywords, part.info.grouping.given), self._as_input(part.X))
            for part, keywords in parts
        ]
        return self._scored(whole, fold, uses)

    def _of_chance(self, whole: Observations, fold: Fold) -> Trial:
        study, X = targets_of_study(whole, fold), np.zeros((len(fold.validation), 1))
        with recorded():
            models = _constant_models(whole.task, study)
            trials = [self._scored(whole, fold, [(model, X)], study) for model in models]
        return replace(trials[0], score=statistics.fmean(trial.score for trial in trials))

    def _of_stack(
        self,
        stack: Stack,
        whole: Observations,
        fold: Fold,
        parts: Sequence[tuple[Observations, dict[str, Any]]],
    ) -> Trial:
        """Score a stack and each of its views, which are computed only once."""
        link = stack._link()
        on_test, *on_train = (
            predictors(stack, part.X.unwrapped(), **terms) for part, terms in parts
        )
        views = {}
        for key, (z, has) in on_test.items():
            if has.any():
                own = replace(fold, validation=fold.validation[has])
                uses = [(link, z[has])]
                for train_z, train_has in (each[key] for each in on_train):
                    own = replace(own, train=fold.train[train_has])
                    uses.append((link, train_z[train_has]))
                views[key] = own.validation, self._scored(whole, own, uses)
        _, trial = views.pop(None)
        if (LONE, LINEAR) in views:
            (rows, linear), (seconds, caught) = views[LONE, LINEAR], LINEAR_RUNS[stack]
            ranks = fitted_ranks(stack.estimators_[LONE, LINEAR])
            views[LONE, LINEAR] = (
                rows,
                replace(linear, seconds=seconds, ranks=ranks, warnings=caught),
            )
        return replace(trial, views={key: view for key, view in views.items() if key})

    def _scored(
        self,
        whole: Observations,
        fold: Fold,
        uses: Sequence[tuple[Any, object]],
        trained_on: Values | None = None,
    ) -> Trial:
        """`uses` has a model and its X for the validation part, and perhaps for the training."""
        (model, X), y, rows = uses[0], whole.y, fold.validation
        trained_on = y[fold.train] if trained_on is None else trained_on
        said = _predicted(model, X, whole, rows, trained_on)
        if len(uses) > 1 and said is not None and whole.task.is_ranked:
            said = _from_training_mean(said, *uses[1])
        elif len(uses) > 1 and said is not None:
            fits = np.reshape(uses[1][0].predict(uses[1][1]), trained_on.shape)
            moved = towards_mean(said.values, trained_on, fits, targets_of_study(whole, fold))
            said = Predicted(moved, None, None)
        metric = metric_of(self.scoring)
        # Scorers warn of what one fold cannot define, but all the folds are scored together.
        with recorded():
            if metric is None:
                score = check_scoring(model, self.scoring)(model, X, y[rows])
            else:
                score = metric(paired(whole, rows, said)) if said else np.nan
        return Trial(float(score), predicted=said)

    def _fit(
        self, train: Observations, test: Observations
    ) -> tuple[Any, dict[str, Any], dict[str, Any]]:
        """Return the fitted model, and the covariates and offset that it takes for each part."""
        model = clone(self.contender.estimator)
        last, y = unwrap(model)[1], train.task.as_given(train.y)
        if train.target_shape and isinstance(last, LinearModel):
            y = y.reshape(-1, *train.target_shape)
        covariates = train.info.covariates
        train_terms: dict[str, Any] = {}
        test_terms: dict[str, Any] = {}
        if covariates.offset is not None:
            train_terms["offset"] = covariates.offset
            test_terms["offset"] = test.info.covariates.offset
        centre = getattr(last, "fit_intercept", True)
        columns = covariate_columns(covariates, test.info.covariates, centre=centre)
        if columns[0].size:
            train_terms["covariates"], test_terms["covariates"] = columns
        X = self._as_input(train.X)
        fit_model(model, X, y, grouping=train.info.grouping, **train_terms)
        return model, train_terms, test_terms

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
        rows = np.concatenate([fold.validation for fold in splits])
        folds = np.repeat(np.arange(len(splits)), [len(fold.validation) for fold in splits])
        return cls(splits, trials, rows, folds, paired(observed, rows, Predicted.joined(predicted)))

    def of_views(self, observed: Observations) -> dict[tuple[str, str], HeldOutPredictions]:
        """Return what each view of a stack said alone, on the folds that had it."""
        views: dict[tuple[str, str], list[tuple[Fold, Trial]]] = {}
        for fold, trial in zip(self.splits, self.trials, strict=True):
            for key, (rows, alone) in trial.views.items():
                views.setdefault(key, []).append((replace(fold, validation=rows), alone))
        return {key: self.of(observed, *zip(*pairs, strict=True)) for key, pairs in views.items()}

    @property
    def scores(self) -> Floats:
        return np.array([trial.score for trial in self.trials])

    @property
    def warnings(self) -> list[Warning]:
        return [warning for trial in self.trials for warning in trial.warnings]


def covariate_columns(
    train: Covariates, test: Covariates, *, centre: bool
) -> tuple[Floats, Floats]:
    """Return columns for both parts, which in the training part are orthogonal and of variance 1.

    In this basis, a category that the training part lacks gets an average effect.
    """
    if not train.levels:
        return train.encoded, test.encoded
    basis = Basis.of(train.with_every_category(), centre=centre)
    return basis.columns.T, basis.transform(test.with_every_category(train))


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
    return ConvergenceWarning.brief if isinstance(warning, exceptions.ConvergenceWarning) else None


def paired(observed: Observations, rows: Indices, predicted: Predicted) -> Predictions:
    task, y = observed.task, observed.y
    strays = stray_classes(y).tolist() if task.has_classes else []
    return Predictions(task, y[rows], classes=task.classes(y), strays=strays, **predicted._asdict())


def _predicted(
    model: Any, X: object, whole: Observations, rows: Indices, trained_on: Values
) -> Predicted | None:
    """Return a model's predictions, with a column for each class of y even if it saw fewer."""
    if not hasattr(model, "predict"):
        return None
    values, y = np.asarray(model.predict(X)), whole.y
    if values.size != y[rows].size:
        return None
    values = values.reshape(y[rows].shape)
    if not whole.task.has_classes or not hasattr(model, "classes_"):
        return Predicted(values, None, None)
    is_known = np.asarray(model.classes_)[:, None] == whole.task.classes(y)
    chances = model.predict_proba(X) if hasattr(model, "predict_proba") else None
    decisions = None
    if hasattr(model, "decision_function"):
        decisions = np.asarray(model.decision_function(X), float)
        if not whole.task.is_ranked:
            decisions = _for_each_class(decisions, is_known)
        elif not hasattr(model, "thresholds_"):
            # Only the scores of an ordinal model are in the order of the grades.
            decisions = None
    decided = decided_at_equal_priors(model, values, chances, trained_on)
    return Predicted(values, None if chances is None else chances @ is_known, decisions, decided)


def _from_training_mean(said: Predicted, model: Any, X: object) -> Predicted:
    """Measure scores that only rank from their mean in training, so that all the folds' compare."""
    if said.decisions is not None:
        return said._replace(decisions=said.decisions - np.mean(model.decision_function(X)))
    if hasattr(model, "classes_"):
        return said
    return said._replace(values=said.values - np.mean(model.predict(X)))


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


def _is_moved(observed: Observations, fold: Fold) -> bool:
    """Tell whether a fold's predictions are moved towards the mean of all the samples."""
    return fold.is_levelled and observed.task.is_numeric


def targets_of_study(observed: Observations, fold: Fold) -> Values:
    """Return all the targets, or all those of the fold's subject."""
    y, within = observed.y, observed.info.within
    return y if within is None else y[within == within[fold.train[0]]]


def _constant_models(task: Task, y: Values) -> list[Any]:
    """Return the best constants for a whole study.

    Constants learnt within folds score below chance, because what a training part has more of,
    its test part has less of.
    """
    if not task.has_classes:
        constant = task.best_constants(y)
        return [DummyRegressor().fit(constant, constant)]
    # A tiny extra weight makes each of the commonest classes win in turn.
    return [
        DummyClassifier().fit(y, y, sample_weight=1 + 1e-9 * (y == label))
        for label in task.best_constants(y)
    ]
