"""Predictions beside the truth, and the metrics that judge them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import get_scorer

from multiway._base.scikit import available_if
from multiway._base.types import Floats, Indices, Values
from multiway._base.warnings import recorded
from multiway._evaluation.intervals import Scale
from multiway._fitting.scoring import Scoring, needs_no_samples
from multiway._fitting.task import CLASSIFICATION, CONCORDANCE, Task, are_unequal, stray_classes

BEST_AT_TRUTH = ("accuracy", "balanced_accuracy", "roc_auc", "r2")
"""Scores that cannot fall when some predictions are replaced by the truth."""
_PROPORTIONS = ("accuracy", "f1", "precision", "recall", "jaccard", "roc_auc")
_OWN_PRIORS = ("class_weight", "priors", "class_prior")


@dataclass(frozen=True)
class Predictions:
    """What a model said of some samples, and what is true of them."""

    task: Task
    y: Values
    values: Values
    classes: Values | None = None
    """None for numbers."""
    probabilities: Floats | None = None
    decisions: Floats | None = None
    at_equal_priors: Values | None = None
    """The classes that balanced accuracy judges, if not `values`."""
    strays: Sequence[object] = ()
    """The classes that were too rare to learn."""

    def take(self, rows: Indices) -> Predictions:
        names = ("y", "values", "probabilities", "decisions", "at_equal_priors")
        columns = {name: getattr(self, name) for name in names}
        return replace(
            self, **{n: column[rows] for n, column in columns.items() if column is not None}
        )

    def each(self) -> Iterable[Predictions]:
        """Yield the predictions of each model, if these are of several."""
        yield self

    def constant(self) -> Predictions:
        """Return the best guess that is the same for all: the mean, or the commonest class."""
        values = np.broadcast_to(self.task.best_constants(self.y)[:1], self.y.shape)
        if self.classes is None:
            return replace(self, values=values)
        shares = np.mean(self.y[:, None] == self.classes, axis=0)
        probabilities = np.tile(shares, (len(self.y), 1))
        return replace(
            self, values=values, probabilities=probabilities, decisions=None, at_equal_priors=None
        )

    def without_strays(self) -> Predictions:
        """Return the predictions as if the study had only its other classes."""
        if self.classes is None or not self.strays:
            return self
        rest = self.take(np.flatnonzero(~np.isin(self.y, np.array(self.strays))))
        is_kept = ~np.isin(self.classes, np.array(self.strays))
        probabilities, decisions = (
            scores if scores is None or scores.ndim == 1 else scores[:, is_kept]
            for scores in (rest.probabilities, rest.decisions)
        )
        if probabilities is not None:
            totals = probabilities.sum(axis=1, keepdims=True, where=np.isfinite(probabilities))
            probabilities = probabilities / np.where(totals > 0, totals, 1)
        if decisions is not None and decisions.shape[1:] == (2,):
            decisions = decisions[:, 1] - decisions[:, 0]
        classes = self.classes[is_kept]
        return replace(
            rest, classes=classes, probabilities=probabilities, decisions=decisions, strays=()
        )


def decided_at_equal_priors(
    model: Any, values: Values, probabilities: Floats | None, trained_on: Values
) -> Values:
    """Return the classes that a model would predict if they had been equally common in training.

    Otherwise a model that ranks well may never predict a rare class. Its own predictions, `values`,
    stand if it was given weights or priors. `probabilities` are for its `classes_`.
    """
    if probabilities is None or not are_unequal(trained_on):
        return values
    settings = model.get_params() if hasattr(model, "get_params") else {}
    if any(name.endswith(_OWN_PRIORS) and value is not None for name, value in settings.items()):
        return values
    classes = np.asarray(model.classes_)
    shares = np.mean(trained_on[:, None] == classes, axis=0)
    is_out = np.isin(classes, stray_classes(trained_on)) | (shares == 0)
    odds = probabilities / np.where(is_out, np.inf, shares)
    # Rounding must not decide for a model that only knows the shares.
    return np.asarray(classes[odds.round(9).argmax(axis=1)])


@dataclass(frozen=True)
class Metric:
    """A number, or one for each target. It is NaN where it is undefined."""

    function: Callable[[Predictions], Any]
    scale: Scale
    by_class: bool = False
    """Whether each class counts alike, so that the rare ones limit its precision."""
    counts_strays: bool = False

    def __call__(self, predictions: Predictions) -> Floats:
        counted = predictions if self.counts_strays else predictions.without_strays()
        return np.asarray(self.function(counted) if len(counted.y) else np.nan, dtype=np.float64)

    def of_constant(self) -> Metric:
        """Return the metric of chance, which for any samples is that of their best constant."""
        return replace(self, function=lambda predictions: self(predictions.constant()))


def _accuracy(predictions: Predictions) -> float:
    return float(np.mean(predictions.y == predictions.values))


def _balanced_accuracy(predictions: Predictions) -> float:
    index = np.unique(predictions.y, return_inverse=True)[1]
    decided = predictions.at_equal_priors
    is_right = predictions.y == (predictions.values if decided is None else decided)
    return float(np.mean(np.bincount(index, is_right) / np.bincount(index)))


def _auc(predictions: Predictions) -> float:
    """Return the area under the ROC curve of each class against the rest, averaged."""
    y, classes = predictions.y, predictions.classes
    assert classes is not None
    # Probabilities can round to 0 or 1, which ties them, but only they compare among many classes.
    preferred = [predictions.probabilities, predictions.decisions]
    if len(classes) == 2:
        preferred.reverse()
    scores = next(values for values in preferred if values is not None).reshape(len(y), -1)
    members = (y[:, None] == classes)[:, -scores.shape[1] :]
    counts = members.sum(axis=0)
    pairs = counts * (len(y) - counts)
    wins = np.sum(rankdata(scores, axis=0) * members, axis=0) - counts * (counts + 1) / 2
    return float(np.mean(wins[pairs > 0] / pairs[pairs > 0])) if pairs.any() else np.nan


def _concordance(predictions: Predictions) -> float:
    """Rank grades by an ordinal model's score, or else by the expected or the predicted grade."""
    task, classes, scores = predictions.task, predictions.classes, predictions.values
    if predictions.decisions is not None:
        scores = predictions.decisions
    elif classes is not None and predictions.probabilities is not None:
        scores = np.sum(predictions.probabilities * np.arange(len(classes)), axis=1)
    elif classes is not None:
        scores = task.places(scores, classes).astype(np.float64)
    return task.concordance(predictions.y, scores, classes)


def _rmse(predictions: Predictions) -> Any:
    return np.sqrt(np.mean((predictions.values - predictions.y) ** 2, axis=0))


def _bias(predictions: Predictions) -> Any:
    return np.mean(predictions.values - predictions.y, axis=0)


def _r2(predictions: Predictions) -> Any:
    y = predictions.y
    error = np.sum((predictions.values - y) ** 2, axis=0)
    total = np.sum((y.mean(axis=0) - y) ** 2, axis=0)
    return 1 - error / np.where(np.ptp(y, axis=0) > 0, total, np.nan)


def _mean_r2(predictions: Predictions) -> float:
    each = np.atleast_1d(_r2(predictions))
    return np.nan if np.isnan(each).all() else float(np.nanmean(each))


_USUAL = {
    "accuracy": Metric(_accuracy, Scale.PROPORTION, counts_strays=True),
    "balanced_accuracy": Metric(_balanced_accuracy, Scale.PROPORTION, by_class=True),
    "roc_auc": Metric(_auc, Scale.PROPORTION, by_class=True),
    CONCORDANCE: Metric(_concordance, Scale.PROPORTION, counts_strays=True),
    "r2": Metric(_r2, Scale.BELOW_ONE),
    "rmse": Metric(_rmse, Scale.POSITIVE),
    "bias": Metric(_bias, Scale.ANY),
}


def usual_metrics(predictions: Predictions) -> dict[str, Metric]:
    """Return the metrics that suit the task, as far as the predictions allow them."""
    can_rank = predictions.probabilities is not None or predictions.decisions is not None
    names = [name for name in predictions.task.measures if can_rank or name != "roc_auc"]
    return {name: _USUAL[name] for name in names}


def r2_of(target: int) -> Metric:
    """Return the R squared of one of several targets."""
    return Metric(lambda predictions: _r2(predictions)[target], Scale.BELOW_ONE)


def metric_of(scoring: Scoring) -> Metric | None:
    """Return a scorer as a metric, or None if it needs the model itself and its samples."""
    if not isinstance(scoring, str):
        return Metric(partial(_replayed, scoring), Scale.ANY) if needs_no_samples(scoring) else None
    if scoring == "r2":
        return Metric(_mean_r2, Scale.BELOW_ONE)
    if scoring in (*CLASSIFICATION.measures, CONCORDANCE):
        return _USUAL[scoring]
    function = partial(_replayed, get_scorer(scoring))
    if any(word in scoring for word in _PROPORTIONS):
        return Metric(function, Scale.PROPORTION, by_class=True)
    if scoring.startswith(("d2_", "explained_")):
        return Metric(function, Scale.BELOW_ONE)
    return Metric(function, Scale.NEGATIVE if scoring.startswith("neg_") else Scale.ANY)


def _replayed(scorer: Any, predictions: Predictions) -> float:
    task, classes = predictions.task, predictions.classes
    if task.is_ranked and classes is not None:
        # scikit-learn's metrics take the columns of probabilities to be in sorted order.
        y, values = (task.places(labels, classes) for labels in (predictions.y, predictions.values))
        predictions = replace(predictions, y=y, values=values, classes=np.arange(len(classes)))
    # A few samples, such as those of one group, may lack a class that the scorer needs.
    with recorded():
        try:
            return float(scorer(_Replay(predictions), None, predictions.y))
        except ValueError:
            return np.nan


@dataclass(frozen=True)
class _Replay:
    """To a scorer, a model that repeats these predictions."""

    predictions: Predictions

    @property
    def classes_(self) -> Values | None:
        return self.predictions.classes

    def predict(self, _: None) -> Values:
        return self.predictions.values

    @available_if(lambda self: self.predictions.probabilities is not None)
    def predict_proba(self, _: None) -> Floats | None:
        return self.predictions.probabilities

    @available_if(lambda self: self.predictions.decisions is not None)
    def decision_function(self, _: None) -> Floats | None:
        return self.predictions.decisions

    def __sklearn_tags__(self) -> object:
        return self.predictions.task.estimator_tags()
