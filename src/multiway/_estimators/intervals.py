"""`predict_interval`, for the regressors that have held samples out while tuning."""

from __future__ import annotations

from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats
from multiway._estimators.linear import LinearRegressor
from multiway._estimators.pipelines import unwrap
from multiway._fitting.intervals import interval


class IntervalRegressor(LinearRegressor):
    """Predicts numbers, and bounds around them."""

    held_out_errors_: Floats
    n_held_out_groups_: int

    @single_threaded_blas
    def predict_interval(
        self, X: ArrayLike, level: float = 0.9, *, covariates: object = None, unseen: str = "error"
    ) -> tuple[Floats, Floats]:
        """Return bounds that hold a share `level` of the targets of new samples.

        The bounds are the prediction, less and plus the conformal quantile of the errors on the
        validation folds. The share is an average over samples like those of the fit, or over new
        groups if it had `groups`, and holds for each target on its own. A warning tells when the
        samples or the groups were too few for the level.

        Parameters
        ----------
        X : array-like of shape `(n_samples, *sample_shape_)`
        level : float, default=0.9
            Between 0 and 1.
        covariates : array, data frame or dict of columns, optional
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
        predicted = self.predict(X, covariates=covariates, unseen=unseen)
        n_groups = getattr(self, "n_held_out_groups_", None)
        return interval(predicted, self.held_out_errors_, n_groups, level, self._link().loss)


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


def predict_interval(
    model: object, X: ArrayLike, level: float = 0.9, **keywords: object
) -> tuple[Floats, Floats]:
    """Return `(lower, upper)` from any estimator or pipeline. The keywords are the last step's."""
    check_intervals(model)
    steps, last = unwrap(model)
    for step in steps:
        X = step.transform(X)
    lower, upper = last.predict_interval(X, level, **keywords)
    return lower, upper
