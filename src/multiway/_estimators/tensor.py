"""The default model's estimators."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from multiway._base.parameters import check_option
from multiway._base.types import Floats
from multiway._base.warnings import warn
from multiway._data.columns import check_same_length, check_sample_weight
from multiway._data.pairing import pairs_by_id
from multiway._estimators.linear import CrossValidated
from multiway._estimators.predictors import IntervalRegressor, LinearClassifier
from multiway._fitting.blend.model import Blend
from multiway._fitting.blend.search import search_blend
from multiway._fitting.blend.target import Method
from multiway._fitting.fit import Fit, Model
from multiway._fitting.observations import Observations
from multiway._fitting.search import Tuning
from multiway._fitting.task import CLASSIFICATION, GRADES, SURVIVAL, Grades, Task


@dataclass(frozen=True, kw_only=True)
class _Retuned(Blend):
    """Stands in for a blend whose members cannot be fitted again."""

    tuning: Tuning

    def fit(self, observed: Observations) -> Fit:
        return search_blend(self, observed, self.tuning).fit


@dataclass(eq=False, repr=False, kw_only=True)
class _Default(CrossValidated):
    _family = Blend
    tol: float = 1e-4
    max_iter: int = 100

    def _solve(self, model: Blend, observed: Observations) -> Fit:
        return search_blend(model, observed, self._tuning()).fit

    def _chosen_model(self, random_state: object) -> Model:
        model = super()._chosen_model(random_state)
        if all(row["method"] in list(Method) for row in self.blend_):
            return model
        warn(
            "This blend's members were fitted by a method of an earlier release. Each refit tunes "
            "today's default model instead; fit the model anew to compare like with like."
        )
        # A loaded model has only a description of its `cv` and `scoring`.
        return _Retuned(**vars(model), tuning=replace(self._tuning(), cv=5, scoring=None))


@dataclass(eq=False, repr=False, kw_only=True)
class TensorRegressor(IntervalRegressor, _Default):
    """The default model for numbers: a low-rank coefficient tensor that tunes itself.

    It learns by cross-validation whether to scale, whiten or smooth each mode, blends the best
    ridge-penalised fits, and cuts the result to the smallest ranks that predict as well. X is
    `(n_samples, n_0, ..., n_{K-1})`, and y is `(n_samples,)` or `(n_samples, ...)`. The method may
    improve between releases.

    Parameters
    ----------
    loss : {"squared", "huber", "poisson"}, default="squared"
        "huber" resists outliers in y. "poisson" is for counts, whose logarithm is then linear.
    delta : float, optional
        For the Huber loss: the error, in the units of y, beyond which it grows linearly. The
        default, `delta_`, is 1.345 robust standard deviations of y, net of covariates. That
        includes what X explains, so if the noise is much smaller, set it near the noise's size.
    cv : int, splitter or iterable of splits, default=5
        An integer gives unshuffled folds, stratified for classifiers. If `fit` gets `groups`,
        none is on both sides of a split, and there are at most as many folds as groups. A split
        whose training part lacks a class, or whose score is undefined, is left out with a warning.
        Only the default model may also split a group, if that holds nearly all the samples.
    scoring : str or callable, optional
        A scikit-learn scorer; the default is minus the validation loss. Each member's weight is
        multiplied by its chance of having the best score, by a t-test over the folds, and a chance
        under 0.1 leaves it out. Alphas and ranks always follow the loss.
    n_jobs : int, optional
        Up to two threads share the later part of the search.
    fit_intercept : bool, default=True
        The intercept is never penalised.
    impute_covariates : bool, default=False
        Give a missing covariate its mean in the training samples, and a missing category their
        shares. Otherwise it is an error.
    tol : float, default=1e-4
        A member with no closed form stops when a step would gain under this share of its
        objective.
    max_iter : int, default=100
        The most Newton steps of such a member, and the most pairs of passes over a large X.
    solver : {"auto"}, default="auto"
        There is only one.
    device : {"cpu", "cuda", "cuda:N"} or torch.device, optional
        Where to multiply by X; a GPU needs PyTorch. By default, wherever X lies.
    verbose : int, default=0
        If not 0, report progress on standard error.

    Attributes
    ----------
    coef_ : ndarray of shape `sample_shape_` or `(n_outputs, *sample_shape_)`
        The weights. They have an output axis for several targets, or for more than two classes.
        The linear predictor is `<X_i, coef_> + intercept_`, plus the covariates' term.
    intercept_ : float or ndarray of shape (n_outputs,)
    covariate_coef_ : ndarray of shape (n_columns,) or (n_outputs, n_columns)
    covariate_names_ : tuple of str
        A categorical covariate has a column for each category but its first in the order of text.
    covariate_levels_
        Each covariate's categories, by which those of new samples are encoded.
    covariate_means_ : ndarray of shape (n_columns,)
        With `impute_covariates`: what stands in for a missing value.
    n_imputed_ : int
        How many training samples lacked a covariate, if any did.
    has_offset_ : bool
        Only if `fit` had an `offset`, which predictions then need too.
    sample_shape_ : tuple of int
    axes_ : tuple of Axis or None
        Each mode's name, labels and unit, if X was a DataArray, a data frame or an MNE object.
        New samples that are labelled are put in this order, or refused if they differ.
    peak_range_ : (float, float) or None
        The least and the greatest of the samples' largest absolute values. A new sample that
        is 50 times outside it, as in another unit, brings a warning.
    target_shape_ : tuple of int
        Only if y has more than two axes; `coef_` and `intercept_` list them flattened.
    target_names_ : ndarray
        Only if y is a data frame or a DataArray with several labelled columns.
    description_ : str
        What was chosen, in plain words.
    ranks_ : tuple of int
        The rank of `coef_` along each mode of a sample.
    rank_limits_ : tuple of int
        The ranks that the blend was cut to. Zeroing masked entries can raise `ranks_`.
    blend_ : list of dict
        The members, the best score first. Each has these keys:

        - "weight" and "score": its share, and its mean validation score.
        - "prior": "flat", "low_rank" or "sparse_low_rank".
        - "scaling", "mode_whitening" and "mode_smoothing": its geometry.
        - "method" and "gain": "least_squares" or "newton", and the factor that calibrates it.
        - "alphas": the ridge penalty in each step, as a share of the mapped samples' total
          variance.
        - "n_iter": the iterations of its last step.
    cv_results_ : dict of columns
        One row per fitted member, at its best alpha, as in `GridSearchCV`. Its parameters are
        `prior`, `geometry`, `method`, `alpha` and `steps`, the number of reweightings.
    best_score_ : float
        The first member's mean score. Having been chosen, it is optimistic: report `evaluate`'s.
    n_iter_ : int
        The first member's iterations.
    held_out_errors_ : ndarray of shape (n_errors, n_outputs)
        For `predict_interval`: the sorted sizes of the errors on the validation folds, or at
        most 1,000 quantiles of them. For the Poisson loss, errors of the square root.
    n_held_out_groups_ : int
        With `groups`: how many of them those errors come from.
    held_out_group_share_ : ndarray of shape (n_outputs,)
        With `groups`: the share of those errors that a group's samples have in common.
    n_held_out_distinct_ : float
        With under 16 groups: how many unrelated samples their X is worth.

    Examples
    --------
    >>> from multiway.datasets import make_low_rank_regression
    >>> X, y, _ = make_low_rank_regression(200, shape=(8, 9), ranks=(2, 2), random_state=0)
    >>> TensorRegressor().fit(X, y).ranks_
    (2, 2)
    """


@dataclass(eq=False, repr=False, kw_only=True)
class TensorClassifier(LinearClassifier, _Default):
    """The default model for classes: a low-rank coefficient tensor that tunes itself.

    It learns by cross-validation whether to scale, whiten or smooth each mode, blends the best
    ridge-penalised fits, and cuts the result to the smallest ranks that predict as well. Its
    probabilities are calibrated on the same folds. X is `(n_samples, n_0, ..., n_{K-1})`, and y
    holds labels of any type. The method may improve between releases.

    Parameters
    ----------
    loss : {"logistic", "hinge", "ordinal"}, default="logistic"
        With more than two classes: the multinomial loss, or each class's hinge against the
        rest. The hinge gives no probabilities. "ordinal" is the cumulative logit, for grades:
        y then holds numbers or an ordered category of pandas, and all share one tensor.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights. "balanced" gives every class the same total.
    cv : int, splitter or iterable of splits, default=5
        An integer gives unshuffled, stratified folds, which keep the `groups` of `fit` whole. It is
        cut to the size of the largest class.
    scoring, n_jobs, fit_intercept, impute_covariates, tol, max_iter, solver, device, verbose
        As in `TensorRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted or in the grades' order. One with no weight at all is left out.
    coef_ : ndarray of shape `sample_shape_` or `(n_classes, *sample_shape_)`
        For two classes one tensor, whose positive entries speak for `classes_[1]`. For grades one
        too, whose positive entries speak for a higher grade.
    thresholds_ : ndarray of shape (n_classes - 1,)
        For grades: the chance of `classes_[k]` or a lower one is `expit(thresholds_[k] - z)`, where
        z is `decision_function`. `intercept_` is then 0.
    description_ : str
        What was chosen, in plain words.
    ranks_, rank_limits_, blend_, cv_results_, best_score_, n_iter_
        As in `TensorRegressor`.
    intercept_, covariate_coef_, covariate_names_, sample_shape_, axes_, peak_range_
        As in `TensorRegressor`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 4, 5))
    >>> y = np.where(X[:, 0].sum(axis=1) > 0, "left", "right")
    >>> model = TensorClassifier().fit(X[:150], y[:150])
    >>> model.coef_.shape, model.score(X[150:], y[150:]) > 0.9
    ((4, 5), True)
    """

    @property
    def _task(self) -> Task:
        if check_option("loss", self.loss, ("logistic", "hinge", "ordinal")) != "ordinal":
            return CLASSIFICATION
        # A fitted model knows the order of its grades, so they may come again as plain labels.
        grades = list(getattr(self, "classes_", np.empty(0)).tolist())
        is_plain = grades == sorted(grades) and not any(isinstance(g, str) for g in grades)
        return GRADES if is_plain else Grades(tuple(grades))


@dataclass(eq=False, repr=False, kw_only=True)
class TensorSurvival(_Default):
    """The default model for survival times: Cox's proportional hazards, with a low-rank tensor.

    The logarithm of the hazard is linear in X and any covariates. The coefficients have the priors
    of `TensorRegressor`, and tied times are treated by Breslow's rule. y is a structured array of
    event and time, as `survival_target` makes and scikit-survival uses, or a data frame of those.
    X must have been measured by the time from which survival counts.

    Parameters
    ----------
    cv : int, splitter or iterable of splits, default=5
        An integer gives unshuffled folds with equal shares of the events. `groups` stay whole.
    scoring : "concordance" or callable, optional
        As in `TensorRegressor`. The default is the partial likelihood of the held-out samples.
    n_jobs, impute_covariates, tol, max_iter, solver, device, verbose
        As in `TensorRegressor`.
    fit_intercept : bool, default=True
        It must stay True: the intercept only centres the risk scores.

    Attributes
    ----------
    coef_ : ndarray of shape `sample_shape_`
        The change in the log hazard for one unit of each entry.
    intercept_ : float
        Makes the mean risk score of the training samples 0.
    covariate_coef_ : ndarray of shape (n_columns,)
        For hazard ratios with intervals, see `inspection.covariate_effects`.
    baseline_times_, baseline_hazard_ : ndarray of shape (n_times,)
        The times of the events and the end of follow-up, and at each the cumulative hazard of a
        sample whose risk score is 0.
    description_, ranks_, rank_limits_, blend_, cv_results_, best_score_, n_iter_
        As in `TensorRegressor`.
    covariate_names_, sample_shape_, axes_, peak_range_
        As in `TensorRegressor`.

    Examples
    --------
    >>> from multiway import survival_target
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 4, 5))
    >>> time = rng.exponential(np.exp(-X[:, 0].sum(axis=1)))
    >>> y = survival_target(np.minimum(time, 3), time < 3)
    >>> model = TensorSurvival().fit(X[:200], y[:200])
    >>> model.score(X[200:], y[200:]) > 0.8
    True
    >>> model.predict_survival_function(X[200:], [1, 2, 3]).shape
    (100, 3)
    """

    loss = "cox"

    @property
    def _task(self) -> Task:
        return SURVIVAL

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def predict(
        self,
        X: ArrayLike,
        *,
        covariates: object = None,
        offset: object = None,
        unseen: str = "error",
    ) -> Floats:
        """Return risk scores: the log of each sample's hazard over that of the average sample."""
        return self._linear_predictor(X, covariates, offset, unseen)

    def predict_survival_function(
        self,
        X: ArrayLike,
        times: ArrayLike,
        *,
        covariates: object = None,
        offset: object = None,
        unseen: str = "error",
    ) -> Floats:
        """Return `(n_samples, n_times)`: the chance of having had no event up to each time.

        The times must lie within the training samples' follow-up, since nothing is known beyond.
        """
        z = self._linear_predictor(X, covariates, offset, unseen)
        wanted, last = np.ravel(np.asarray(times, np.float64)), self.baseline_times_[-1]
        outside = wanted[~((wanted >= 0) & (wanted <= last))]
        if len(outside):
            raise ValueError(
                f"The times must be from 0 to {last:g}, the longest follow-up in the fit; got "
                f"{outside[0]:g}."
            )
        steps = np.searchsorted(self.baseline_times_, wanted, side="right")
        risks = np.exp(np.minimum(z, 500))
        return np.asarray(np.exp(-risks[:, None] * np.append(0, self.baseline_hazard_)[steps]))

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
        """Return Harrell's C: the share of comparable pairs whose higher risk comes first."""
        risks, truth = self._linear_predictor(X, covariates, offset, unseen), SURVIVAL.as_array(y)
        check_same_length(risks.shape, len(truth))
        weights = check_sample_weight(sample_weight, len(truth))
        return SURVIVAL.concordance(truth, risks, None, weights)


DEFAULT_MODELS = (TensorClassifier, TensorRegressor, TensorSurvival)
