"""What all estimators share: reading the data, keeping a `Fit`, and its linear predictor."""

from __future__ import annotations

import copy
import math
import sys
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from multiway._algebra.arrays import Array
from multiway._base import memory
from multiway._base.parameters import check_flag
from multiway._base.scikit import BaseEstimator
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
from multiway._estimators.pipelines import for_scorers
from multiway._fitting.fit import Fit, Model
from multiway._fitting.grouping.decision import UNGROUPED
from multiway._fitting.observations import Observations
from multiway._fitting.scoring import Link, Scoring
from multiway._fitting.search import Tuning
from multiway._fitting.targets import DataTerm
from multiway._fitting.task import Task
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
