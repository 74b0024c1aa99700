"""How regressors and classifiers turn the linear predictor into what they predict."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from multiway._base.scikit import ClassifierMixin, RegressorMixin, available_if
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Values
from multiway._data.columns import to_host
from multiway._data.pairing import pairs_by_id
from multiway._estimators.linear import LinearModel
from multiway._estimators.pipelines import unwrap
from multiway._fitting.intervals import HeldOutErrors, interval
from multiway._fitting.targets import ClassWeight
from multiway._fitting.task import CLASSIFICATION, REGRESSION, Task
from multiway._objective.losses import Loss
from multiway._objective.named_losses import LOSSES


@dataclass(eq=False, repr=False, kw_only=True)
class LinearRegressor(RegressorMixin, LinearModel):
    """Predicts one or several numbers."""

    loss: str = "squared"
    delta: float | None = None

    @property
    def _task(self) -> Task:
        return REGRESSION

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = _named_loss(self).needs_positive_targets
        return tags

    def predict(
        self,
        X: ArrayLike,
        *,
        covariates: object = None,
        offset: object = None,
        unseen: str = "error",
    ) -> Floats:
        """Return predictions shaped like y; for the Poisson loss, the expected counts.

        `unseen="mean"` gives a covariate's category that `fit` did not see, such as a new site,
        the mean of the effects of those that it saw.
        """
        z = self._linear_predictor(X, covariates, offset, unseen)
        return self._link().predict(z.reshape(len(z), *getattr(self, "target_shape_", z.shape[1:])))

    @pairs_by_id
    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        covariates: object = None,
        offset: object = None,
        unseen: str = "error",
    ) -> float:
        """Return R squared, averaged over the targets."""
        pair = (
            np.asarray(to_host(y)),
            self.predict(X, covariates=covariates, offset=offset, unseen=unseen),
        )
        flat = (values.reshape(len(values), -1) for values in pair)
        return float(r2_score(*flat, sample_weight=to_host(sample_weight)))


class IntervalRegressor(LinearRegressor):
    """Predicts numbers, and bounds around them."""

    held_out_errors_: Floats
    n_held_out_groups_: int
    held_out_group_share_: Floats
    n_held_out_distinct_: float

    @single_threaded_blas
    def predict_interval(
        self,
        X: ArrayLike,
        level: float = 0.9,
        *,
        covariates: object = None,
        offset: object = None,
        unseen: str = "error",
    ) -> tuple[Floats, Floats]:
        """Return bounds that hold a share `level` of the targets of new samples.

        The bounds are the prediction, less and plus the conformal quantile of the errors on the
        validation folds. The share is an average over samples like those of the fit, or over new
        groups if it had `groups`, and holds for each target on its own. Few groups widen the
        bounds, by as much as their errors differ. With under `level / (1 - level)` groups or
        samples, the bounds also rest on roughly normal errors. Under four are refused, unless
        they are groups whose X is alike.

        Parameters
        ----------
        X : array-like of shape `(n_samples, *sample_shape_)`
        level : float, default=0.9
            Between 0 and 1.
        covariates : array, data frame or dict of columns, optional
        offset : array-like of shape (n_samples,), optional
        unseen : {"error", "mean"}, default="error"
            As in `predict`.

        Returns
        -------
        lower, upper : ndarray
            Shaped like the result of `predict`. For the Poisson loss they are never negative, and
            lie further apart around larger counts.

        Examples
        --------
        >>> from multiway import TensorRegressor
        >>> from multiway.datasets import make_low_rank_regression
        >>> X, y, _ = make_low_rank_regression(900, shape=(4, 5), ranks=(2, 2), random_state=0)
        >>> lower, upper = TensorRegressor().fit(X[:400], y[:400]).predict_interval(X[400:])
        >>> round(float(((lower <= y[400:]) & (y[400:] <= upper)).mean()), 1)
        0.9
        """
        check_intervals(self)
        predicted = self.predict(X, covariates=covariates, offset=offset, unseen=unseen)
        return self._bounds(X, predicted, level)

    def _bounds(self, X: object, predicted: Floats, level: float) -> tuple[Floats, Floats]:
        return interval(predicted, HeldOutErrors.of(vars(self)), level, self._link().loss)


def check_intervals(model: object) -> None:
    """Refuse an estimator or a pipeline that cannot give intervals, and say what would."""
    last = unwrap(model)[1]
    check_is_fitted(last)
    if is_classifier(last):
        raise ValueError("Prediction intervals are for numbers, and this model predicts classes.")
    if not isinstance(last, IntervalRegressor):
        raise ValueError(
            f"Prediction intervals come from held-out errors, and a {type(last).__name__} holds "
            "no samples out. Fit the default model, or let cross-validation choose alpha."
        )
    if not hasattr(last, "held_out_errors_"):
        raise ValueError(
            "This model was saved by an earlier release, which kept no held-out errors. "
            "Fit it again to get prediction intervals."
        )


def _named_loss(model: LinearModel) -> type[Loss]:
    """Return the loss, or else its base class: a wrong name is refused only in `fit`."""
    return LOSSES.get(str(model.loss), Loss)


def _gives_probabilities(model: LinearModel) -> bool:
    if not _named_loss(model).gives_probabilities:
        raise AttributeError(
            f"The {model.loss} loss gives no probabilities; see CalibratedClassifierCV."
        )
    return True


@dataclass(eq=False, repr=False, kw_only=True)
class LinearClassifier(ClassifierMixin, LinearModel):
    """Predicts the class with the highest score."""

    loss: str = "logistic"
    class_weight: ClassWeight = None

    @property
    def _task(self) -> Task:
        return CLASSIFICATION

    def decision_function(
        self,
        X: ArrayLike,
        *,
        covariates: object = None,
        offset: object = None,
        unseen: str = "error",
    ) -> Floats:
        """Return a score per class; for two classes or for grades, one that favours the later."""
        return self._linear_predictor(X, covariates, offset, unseen)

    @pairs_by_id
    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        covariates: object = None,
        offset: object = None,
        unseen: str = "error",
    ) -> float:
        """Return the accuracy."""
        predicted = self.predict(X, covariates=covariates, offset=offset, unseen=unseen)
        return float(accuracy_score(to_host(y), predicted, sample_weight=to_host(sample_weight)))

    def predict(
        self,
        X: ArrayLike,
        *,
        covariates: object = None,
        offset: object = None,
        unseen: str = "error",
    ) -> Values:
        """Return each sample's most likely label; `unseen="mean"` admits new categories."""
        return self._link().predict(self._linear_predictor(X, covariates, offset, unseen))

    @available_if(_gives_probabilities)
    def predict_proba(
        self,
        X: ArrayLike,
        *,
        covariates: object = None,
        offset: object = None,
        unseen: str = "error",
    ) -> Floats:
        """Return `(n_samples, n_classes)` probabilities, in the order of `classes_`."""
        return self._link().predict_proba(self._linear_predictor(X, covariates, offset, unseen))

    @available_if(_gives_probabilities)
    def predict_log_proba(
        self,
        X: ArrayLike,
        *,
        covariates: object = None,
        offset: object = None,
        unseen: str = "error",
    ) -> Floats:
        """Return the logarithm of `predict_proba`, without underflow."""
        return self._link().predict_log_proba(self._linear_predictor(X, covariates, offset, unseen))
