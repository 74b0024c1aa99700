"""What all estimators share: reading the data, keeping a `Fit`, and predicting from it."""

from __future__ import annotations

import copy
import math
import sys
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from multiway._algebra.arrays import Array
from multiway._base import memory
from multiway._base.parameters import check_flag
from multiway._base.scikit import BaseEstimator, ClassifierMixin, RegressorMixin, available_if
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Device, Floats, Shape, Values
from multiway._data import magnitudes, products
from multiway._data.axes import Axes
from multiway._data.columns import to_host
from multiway._data.covariates import Covariates, Levels, encoded_names
from multiway._data.device import device_name
from multiway._data.labelled import split_labels
from multiway._data.pairing import pairs_by_id
from multiway._data.samples import Samples
from multiway._data.wrapping import ReadsInPlace, record_peaks, wrap_for_fit, wrap_like
from multiway._estimators.pipelines import for_scorers, unwrap
from multiway._fitting.fit import Fit, Model
from multiway._fitting.grouping.decision import UNGROUPED
from multiway._fitting.intervals import HeldOutErrors, interval
from multiway._fitting.observations import Observations
from multiway._fitting.scoring import Link, Scoring
from multiway._fitting.search import Tuning
from multiway._fitting.targets import ClassWeight, DataTerm
from multiway._fitting.task import CLASSIFICATION, REGRESSION, Task
from multiway._objective.losses import Loss
from multiway._objective.named_losses import LOSSES

_Model = TypeVar("_Model", bound="LinearModel")


# Parameters are dataclass fields, from which the constructors are made.
@dataclass(eq=False, repr=False, kw_only=True)
class _Parameters:
    fit_intercept: bool = True
    impute_covariates: bool = False
    solver: str = "auto"
    device: Device = None
    verbose: int = 0


class LinearModel(_Parameters, ReadsInPlace, BaseEstimator):
    """A model whose linear predictor is `<X_i, coef_> + intercept_`, plus the covariates' term."""

    _family: ClassVar[type[Model]]
    loss: str

    coef_: Floats
    intercept_: Floats | float
    covariate_coef_: Floats
    covariate_levels_: Levels
    covariate_names_: tuple[str, ...]
    covariate_means_: Floats
    n_imputed_: int
    has_offset_: bool
    sample_shape_: Shape
    axes_: Axes | None
    peak_range_: tuple[float, float] | None
    target_shape_: Shape
    target_names_: Values
    n_features_in_: int
    classes_: Values
    delta_: Floats | float
    thresholds_: Floats
    baseline_times_: Floats
    baseline_hazard_: Floats
    n_iter_: int
    # Each of the rest exists only where it applies.
    alpha_: float
    objective_: float
    dual_gap_: float
    ranks_: Shape
    output_ranks_: Shape
    components_: Floats
    component_ranks_: Shape
    blend_: list[dict[str, Any]]
    rank_limits_: Shape
    description_: str
    factors_: list[Floats]
    weights_: Floats
    core_: Floats
    cv_results_: dict[str, Any]
    best_score_: float
    norm_: str | int
    l1_ratio_: float
    ridge_: float
    rank_: int | Shape

    @property
    def _task(self) -> Task:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    @pairs_by_id
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        covariates: object = None,
        offset: object = None,
    ) -> Self:
        """Fit to samples X of shape `(n_samples, n_0, ..., n_{K-1})`.

        Only the ratios of the `sample_weight` matter: they are normalised to sum to one.
        `covariates`, an array or data frame with a row per sample, adds unpenalised terms.
        `offset`, a number for each sample, is added to the linear predictor as it is.
        """
        return self._fit(X, y, sample_weight=sample_weight, covariates=covariates, offset=offset)

    def _model(self, **given: Any) -> Model:
        """Return the family's model. Its fields that are not given are our parameters."""
        values: dict[str, Any] = self.get_params(deep=False) | {"term": self._term()} | given
        names = [field.name for field in fields(self._family) if field.name in values]
        return self._family(**{name: values[name] for name in names})

    def _chosen_model(self, random_state: object) -> Model:
        """Return the model in which `alpha_` takes the place of `alpha`, and so on."""
        fitted = {name[:-1]: value for name, value in vars(self).items() if name.endswith("_")}
        return self._model(**fitted, term=self._chosen_term(), random_state=random_state)

    def _solve(self, model: Any, observed: Observations) -> Fit:
        """Fit the family's model. Estimators that tune themselves search first."""
        fit: Fit = model.fit(observed)
        return fit

    def _term(self) -> DataTerm:
        delta, class_weight = getattr(self, "delta", None), getattr(self, "class_weight", None)
        return DataTerm.of(self.loss, self._task, self.fit_intercept, delta, class_weight)

    def _chosen_term(self) -> DataTerm:
        term = self._term()
        return replace(term, delta=np.atleast_1d(self.delta_)) if term.loss.takes_delta else term

    def _on_host(self) -> Self:
        """Return a copy whose parameters hold nothing of PyTorch's or CuPy's."""
        plain = copy.copy(self)
        given = self.get_params(deep=False) | {"device": device_name(self.device)}
        vars(plain).update({name: to_host(value) for name, value in given.items()})
        return plain

    @memory.explains_device_shortage
    @single_threaded_blas
    def _fit(self, X: object, y: object, groups: object = UNGROUPED, **rest: object) -> Self:
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        model = model_of(self)
        rest["impute_covariates"] = check_flag("impute_covariates", self.impute_covariates)
        observed = Observations.read(self._wrapped(X), y, self._task, **rest)
        observed = observed.for_tuning(groups, getattr(self, "cv", None))
        names = _target_names(y) if self._task.is_numeric else None
        if names is not None:
            self.target_names_ = names
        self._learn(model, observed)
        if self.verbose:
            print(self._summary(), file=sys.stderr)
        return self

    def _wrapped(self, X: object) -> Samples:
        return wrap_for_fit(self, X)

    def _learn(self, model: Any, observed: Observations) -> None:
        fit = self._on_host()._solve(model, observed)
        record_peaks(self, observed.X)
        keep_fit(self, fit)

    def _summary(self) -> str:
        """Return the line with which a verbose fit ends."""
        if hasattr(self, "description_"):
            return self.description_
        gap = f", duality gap {self.dual_gap_:.2g}" if hasattr(self, "dual_gap_") else ""
        reached = f"objective {self.objective_:.6g}{gap}"
        return f"alpha={self.alpha_:.4g}: {reached} after {self.n_iter_} iterations"

    @single_threaded_blas
    @pairs_by_id
    def _linear_predictor(
        self, X: object, covariates: object, offset: object, unseen: str = "error"
    ) -> Floats:
        check_is_fitted(self)
        samples = wrap_like(self, X, self.sample_shape_)
        terms = Covariates.like(self, covariates, len(samples), offset, unseen)
        outputs = self.coef_.shape[: self.coef_.ndim - len(self.sample_shape_)]
        coef = self.coef_.reshape(math.prod(outputs), -1)
        work = products.forward if samples.in_memory else _forward_and_peaks
        with np.errstate(invalid="ignore"):
            z, *peaks = samples.collect(work, coef)
        z = z.reshape(len(samples), *outputs)
        if not np.isfinite(z).all():
            samples.require_finite()
        if peaks:
            magnitudes.warn_if_far(peaks[0], getattr(self, "peak_range_", None))
        z += terms.encoded @ self.covariate_coef_.T + self.intercept_
        return z if terms.offset is None else (z.T + terms.offset).T

    def _link(self) -> Link:
        classes, weights = getattr(self, "classes_", None), getattr(self, "class_weight", None)
        return Link(LOSSES[self.loss], classes, weights, getattr(self, "thresholds_", None))


def _target_names(y: object) -> Values | None:
    """Return the labels of y's columns, if it has several."""
    axes = split_labels(y)[1].axes or ()
    names = axes[0].labels if len(axes) == 1 else None
    return names if names is not None and len(names) > 1 else None


def _forward_and_peaks(panel: Array, coef: Array) -> list[Array]:
    """Share one pass over X that is not in memory."""
    return [*products.forward(panel, coef), *magnitudes.peaks(panel)]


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


@dataclass(eq=False, repr=False, kw_only=True)
class CrossValidated(LinearModel):
    cv: Any = 5
    scoring: Scoring = None
    n_jobs: int | None = None

    @pairs_by_id
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        covariates: object = None,
        offset: object = None,
    ) -> Self:
        """Choose the best candidate on samples X, `(n_samples, n_0, ..., n_{K-1})`, and fit it.

        `sample_weight` applies to fitting and to validation. `groups` labels the samples that
        must stay on one side of a split, such as those of one run or one person; by default they
        are found as in `evaluate`. `covariates`, an array or data frame with a row per sample,
        adds unpenalised terms. `offset`, such as the logarithm of each sample's exposure, is added
        to the linear predictor as it is.
        """
        return self._fit(
            X, y, sample_weight=sample_weight, groups=groups, covariates=covariates, offset=offset
        )

    def _tuning(self) -> Tuning:
        as_estimator = partial(_as_estimator, type(self), self.loss)
        return Tuning(self.cv, self.scoring, self.n_jobs, bool(self.verbose), as_estimator)


def task_of_model(estimator: LinearModel) -> Task:
    return estimator._task


def model_of(estimator: LinearModel) -> Model:
    """Return what an estimator's parameters ask to be fitted."""
    return estimator._on_host()._model()


def chosen_model(estimator: LinearModel, random_state: object = None) -> Model:
    """Return what repeats an estimator's fit without its search, even if it came from a file."""
    return estimator._on_host()._chosen_model(random_state)


def with_fit(estimator: _Model, fit: Fit) -> _Model:
    """Return a copy of a fitted estimator that keeps a refit in place of its own fit."""
    return keep_fit(copy.copy(estimator), fit)


def _as_estimator(kind: Any, loss: str, fit: Fit, covariates: Covariates) -> object:
    """Return an estimator of this class with which a scorer can predict as the fit does."""
    estimator = kind()
    estimator.loss = loss
    return for_scorers(keep_fit(estimator, fit), covariates.keywords)


def observations_for(
    estimator: LinearModel,
    X: Samples,
    y: object,
    covariates: object,
    groups: object = UNGROUPED,
    offset: object = None,
) -> Observations:
    """Check data that should be those of a fitted estimator."""
    read = Observations.read(X, y, estimator._task)
    classes = read.task.classes(read.y)
    if classes is not None and not np.array_equal(classes, estimator.classes_):
        raise ValueError(f"y has the classes {classes}, but the model has {estimator.classes_}.")
    n_outputs = estimator.coef_.size // math.prod(estimator.sample_shape_)
    if read.task.n_outputs(read.y) != n_outputs:
        raise ValueError(f"y has {read.y[0].size} target(s), but the model has {n_outputs}.")
    known = Covariates.like(estimator, covariates, len(X), offset)
    target_shape = getattr(estimator, "target_shape_", ())
    return replace(read.with_info(covariates=known), target_shape=target_shape).grouped(groups)


def keep_fit(estimator: _Model, fit: Fit) -> _Model:
    """Give an estimator the attributes of a fit."""
    vars(estimator).update(fit.attributes())
    estimator.covariate_names_ = tuple(encoded_names(fit.covariate_levels))
    estimator.n_features_in_ = fit.sample_shape[0]
    return estimator
