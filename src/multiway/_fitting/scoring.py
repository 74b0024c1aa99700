"""Predictions from a linear predictor, and their scores on a fold's validation samples."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy.special import log_softmax
from sklearn.metrics import get_scorer

from multiway._algebra.arrays import Array, asarray_like, to_numpy
from multiway._base.scikit import available_if
from multiway._base.types import Floats, Values
from multiway._base.warnings import recorded, warn
from multiway._data.covariates import Covariates
from multiway._fitting.fit import Fit
from multiway._fitting.resampling import Fold
from multiway._fitting.task import CONCORDANCE, TASKS
from multiway._fitting.training import TrainingData
from multiway._objective.losses import Loss
from multiway._objective.profiled_losses import grade_losses

Scoring: TypeAlias = str | Callable[..., float] | None
AsEstimator: TypeAlias = Callable[[Fit, Covariates], object]
"""Returns an estimator that predicts as a fit does, for samples with these covariates."""
_REMEDY = "Choose another scoring or, if it needs positive predictions, the Poisson loss."


@dataclass(frozen=True)
class Link:
    """Predicts from the linear predictor z. To a scorer, it is an estimator whose X is z."""

    loss: type[Loss]
    classes_: Values | None
    class_weight: object = None
    thresholds: Floats | None = None
    """For grades."""

    def get_params(self) -> dict[str, object]:
        return {"class_weight": self.class_weight}

    def predict(self, z: Floats) -> Values:
        if self.classes_ is None:
            return self.loss.inverse_link(z)
        return np.asarray(self.classes_[self._scores(z).argmax(axis=1)])

    @available_if(lambda self: self.classes_ is not None)
    def decision_function(self, z: Floats) -> Floats:
        return z

    @available_if(lambda self: self.loss.gives_probabilities)
    def predict_log_proba(self, z: Floats) -> Floats:
        return np.asarray(log_softmax(self._scores(z), axis=1))

    @available_if(lambda self: self.loss.gives_probabilities)
    def predict_proba(self, z: Floats) -> Floats:
        return np.asarray(np.exp(self.predict_log_proba(z)))

    def _scores(self, z: Floats) -> Floats:
        if self.thresholds is None:
            return class_scores(z)
        return -grade_losses(self.thresholds, z[:, None], np.arange(len(self.thresholds) + 1))

    def __sklearn_tags__(self) -> object:
        return TASKS[self.loss.task].estimator_tags()


class Scorer:
    """Scores fits on their validation samples; by default, by minus their loss.

    Several targets are first brought to one spread, so that they count alike whatever their units.
    """

    def __init__(self, scoring: Scoring, data: TrainingData, as_estimator: AsEstimator) -> None:
        self._scorer = check_scoring(scoring, data.term.loss, data.observed.y)
        self._data, self._as_estimator = data, as_estimator
        self._weights = data.observed.info.sample_weight
        self._needs_no_samples = needs_no_samples(scoring)
        if self._scorer and self._weights is not None and not self._takes_weights():
            warn("scoring takes no sample_weight, so validation scores are unweighted.")
            self._weights = None

    def __call__(self, z: Array, fit: Callable[[], Fit], fold: Fold) -> float:
        """Score a fit by its `(outputs, n_samples)` predictor or, if need be, as an estimator."""
        data, rows = self._data, fold.validation
        if self._scorer is None and not data.loss.is_separable:
            return -self._added_loss(z, fold)
        if self._scorer is None:
            loss = data.loss
            if data.has_several_units:
                units = asarray_like(_relative(data.target_spreads), loss.target)
                loss, z = loss.in_units(units), z / units
            losses = to_numpy(loss.value(z[None, ...]))[0, 0]
            return -float(np.average(losses[rows], weights=data.weights[rows]))
        extra = {} if self._weights is None else {"sample_weight": self._weights[rows]}
        if self._needs_no_samples:
            z = to_numpy(z)
            shifted = data.user_predictor(z[:, rows], rows).T
            trained = fold.weights(data.weights)
            thresholds = data.loss.baseline(z, trained / trained.sum()).get("thresholds")
            y, classes = data.observed.y[rows], data.classes
            if thresholds is not None and classes is not None:
                # scikit-learn's metrics take the columns of probabilities to be in sorted order.
                y, classes = data.observed.task.places(y, classes), np.arange(len(classes))
            link = Link(data.term.loss, classes, thresholds=thresholds)
            try:
                return float(self._scorer(link, squeezed(shifted), y, **extra))
            except ValueError as error:
                error.args = (f"The scoring failed on held-out predictions. {error} {_REMEDY}",)
                raise
        held = data.observed.take(rows)
        model = self._as_estimator(fit(), held.info.covariates)
        return float(self._scorer(model, held.X.unwrapped(), data.observed.y[rows], **extra))

    def _added_loss(self, z: Floats, fold: Fold) -> float:
        """Return what the validation samples add to the loss of the training part, for each.

        Alone, they would be too few for a baseline (Verweij and van Houwelingen 1993).
        """
        weights = self._data.weights
        trained = fold.weights(weights)
        held = weights * np.bincount(fold.validation, minlength=len(weights))
        before, after = (
            float(part @ self._data.loss.at(z, part / part.sum()).value[0, 0])
            for part in (trained, trained + held)
        )
        return float((after - before) / held.sum())

    def _takes_weights(self) -> bool:
        assert self._scorer is not None
        data = self._data
        if not self._needs_no_samples:
            return any(
                parameter.name == "sample_weight" or parameter.kind is parameter.VAR_KEYWORD
                for parameter in inspect.signature(self._scorer).parameters.values()
            )
        # Such a scorer accepts any keyword, and only its metric may not.
        try:
            _try_scorer(self._scorer, data.term.loss, data.observed.y, sample_weight=self._weights)
        except TypeError:
            return False
        return True


def check_scoring(scoring: object, loss: type[Loss], y: Values) -> Callable[..., float] | None:
    """Return the scorer. A named one that cannot score this y is refused before any fit."""
    if scoring is None or callable(scoring):
        return scoring
    if not isinstance(scoring, str):
        raise ValueError(f"scoring must be None, a scorer's name or a callable; got {scoring!r}.")
    scorer: Callable[..., float] = _concordance if scoring == CONCORDANCE else get_scorer(scoring)
    try:
        _try_scorer(scorer, loss, y)
    except (AttributeError, TypeError, ValueError) as error:
        advice = TASKS[loss.task].scoring_advice(y)
        cause = " ".join(str(error).split())
        if isinstance(error, AttributeError):
            cause = "It needs decision_function or predict_proba, which this model lacks."
        raise ValueError(f"The scoring {scoring!r} cannot score {advice}. {cause}") from None
    return scorer


def needs_no_samples(scoring: Scoring) -> bool:
    """Named scorers, and scikit-learn's own, only hand X on to the model."""
    return isinstance(scoring, str) or type(scoring).__module__.startswith("sklearn.metrics")


def _concordance(model: Any, X: object, y: Values, sample_weight: Floats | None = None) -> float:
    """Score a `Link` of grades or of survival times by the order of its linear predictor X."""
    return TASKS[model.loss.task].concordance(y, np.asarray(X), model.classes_, sample_weight)


def _try_scorer(scorer: Callable[..., float], loss: type[Loss], y: Values, **extra: Any) -> None:
    """Score made-up predictions, which are positive and not whole."""
    task = TASKS[loss.task]
    classes, width = task.classes(y), task.n_outputs(y)
    z = np.linspace(1.1, 1.9, len(y) * width).reshape(len(y), width)
    thresholds = np.arange(1.0, len(classes)) if task.is_ranked and classes is not None else None
    with recorded():
        scorer(Link(loss, classes, thresholds=thresholds), squeezed(z), y, **extra)


def _relative(spreads: Floats) -> Floats:
    """Return units that make the spreads equal and keep their sum of squares."""
    varies = spreads > 0
    if not varies.any():
        return np.ones_like(spreads)
    return np.where(varies, spreads / np.sqrt(np.mean(spreads[varies] ** 2)), 1.0)


def squeezed(z: Floats) -> Floats:
    """Drop the axis of a single output, as estimators do."""
    return z if z.shape[1] > 1 else z[:, 0]


def class_scores(z: Floats) -> Floats:
    """Give the first of two classes a score too."""
    return np.column_stack([np.zeros_like(z), z]) if z.ndim == 1 else z
