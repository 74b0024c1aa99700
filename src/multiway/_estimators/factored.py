"""The CP and Tucker estimators."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from multiway._algebra import spectral
from multiway._base.parameters import AlphaGrid
from multiway._base.threads import single_threaded_blas
from multiway._data.covariates import Basis
from multiway._data.pairing import pairs_by_id
from multiway._data.wrapping import wrap_like
from multiway._estimators.linear import CrossValidated, LinearModel, observations_for
from multiway._estimators.predictors import IntervalRegressor, LinearClassifier, LinearRegressor
from multiway._fitting.factored import CPModel, FactorModel, Rank, TuckerModel
from multiway._fitting.fit import Fit
from multiway._fitting.observations import Observations


@dataclass(eq=False, repr=False, kw_only=True)
class _Factored(LinearModel):
    n_init: int = 0
    random_state: Any = None
    tol: float = 1e-6
    max_iter: int = 1000

    @single_threaded_blas
    @pairs_by_id
    def bic(
        self, X: ArrayLike, y: ArrayLike, *, covariates: object = None, offset: object = None
    ) -> float:
        """Return the Bayesian information criterion on the training samples; lower is better.

        It is minus twice the log-likelihood, plus `log(n_samples)` for each free parameter that the
        penalty left. Compare ranks on the same data. It ignores sample weights, and is refused for
        the hinge, which is no likelihood.
        """
        z = self._linear_predictor(X, covariates, offset)
        samples = wrap_like(self, X, self.sample_shape_)
        observed = observations_for(self, samples, y, covariates, offset=offset)
        term = self._chosen_term()
        weights = term.weights(observed)
        loss = term.encode(observed.task, observed.y, weights)
        mean_loss = float(weights @ loss.value(z.reshape(len(z), -1).T[None])[0, 0])
        basis = Basis.of(observed.info.covariates.encoded, weights, centre=self.fit_intercept)
        n_offsets = loss.n_free_outputs * (self.fit_intercept + len(basis.columns))
        n_free = self._n_parameters(loss.n_free_outputs) + n_offsets
        return loss.deviance(mean_loss, len(z)) + n_free * math.log(len(z))

    def _n_parameters(self, n_outputs: int) -> int:
        """Count what the factors determine, at the ranks that are left."""
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class _OneRank(_Factored):
    rank: Rank = 2
    _: KW_ONLY
    alpha: float | None = None


@dataclass(eq=False, repr=False)
class _RankSearch(_Factored, CrossValidated):
    ranks: Sequence[Rank] = (1, 2, 3, 4)
    _: KW_ONLY
    alphas: int | ArrayLike = 10
    eps: float = 1e-3

    def _solve(self, model: FactorModel, observed: Observations) -> Fit:
        grid = AlphaGrid.of(self.alphas, self.eps)
        return model.search(observed, self.ranks, grid, self._tuning())


class _CP(_Factored):
    _family = CPModel

    def _n_parameters(self, n_outputs: int) -> int:
        terms = int(np.count_nonzero(self.weights_ > spectral.RANK_TOLERANCE * self.weights_[0]))
        sizes = [size for size in (n_outputs, *self.sample_shape_) if size > 1]
        if len(sizes) == 2:
            terms = min(terms, *sizes)
            return terms * (sum(sizes) - terms)
        return min(terms * (sum(sizes) - len(sizes) + 1), math.prod(sizes))


class _Tucker(_Factored):
    _family = TuckerModel

    def _n_parameters(self, n_outputs: int) -> int:
        core, shape = self.core_[None], self.sample_shape_
        ranks = [int(spectral.rank(core, axis)[0]) for axis in range(core.ndim)[-len(shape) :]]
        subspaces = sum(r * (size - r) for r, size in zip(ranks, shape, strict=True))
        return subspaces + n_outputs * math.prod(ranks)


@dataclass(eq=False, repr=False)
class CPRegressor(LinearRegressor, _OneRank, _CP):
    """Regression with a coefficient that is a sum of `rank` rank-one tensors (CP, or PARAFAC).

    Minimises `sum_i w_i loss(y_i, <W, X_i> + b)` plus `alpha / 2` times the sum of squares of
    the factors, where the weights w sum to one. X is `(n_samples, n_0, ..., n_{K-1})`.

    Parameters
    ----------
    rank : int, default=2
        The number of rank-one terms. It is capped where every tensor is within reach: at the
        number of coefficients over the length of the longest axis.
    alpha : float, optional
        The weight of the penalty. The default is a light one, free of units: 0.004 (for
        classifiers 0.04) of the alpha at which the strongest term just pays for its penalty.
    n_init : int, default=0
        How many random starts to try after those that are taken from the data. With
        cross-validation they serve the final fit only.
    random_state : int or RandomState, optional
        Seeds the random starts. Without any, the fit is deterministic.
    tol : float, default=1e-6
        A fit stops when a step can gain no more than this share of the objective.
    max_iter : int, default=1000
        The most Newton steps, or sweeps over the factors, from each start.
    solver : {"auto", "alternating"}, default="auto"
        "auto" takes damped Newton steps in all factors at once; "alternating" is the block
        relaxation of Kwon and Sarwate.
    loss, delta, fit_intercept, impute_covariates, device, verbose
        As in `TensorRegressor`.

    Attributes
    ----------
    weights_ : ndarray of shape (rank,)
        Decreasing, and zero for terms that the penalty removed.
    factors_ : list of ndarray of shape (n_k, rank)
        Unit columns; `tensorly.cp_to_tensor((weights_, factors_))` is `coef_`. With several
        outputs their factor comes first. The largest entry of each column is positive, except in
        the first factor, which carries the term's sign. A mode of size 1 has ones, unpenalised.
    alpha_, objective_, n_iter_
        The weight that was used, the objective that was reached, and the solver's steps.
    coef_, intercept_, covariate_coef_, covariate_names_, sample_shape_, axes_, peak_range_
        As in `TensorRegressor`.

    Examples
    --------
    >>> from multiway.datasets import make_low_rank_regression
    >>> X, y, _ = make_low_rank_regression(200, shape=(8, 9), ranks=(2, 2), random_state=0)
    >>> [factor.shape for factor in CPRegressor(2).fit(X, y).factors_]
    [(8, 2), (9, 2)]
    """


@dataclass(eq=False, repr=False)
class CPRegressorCV(IntervalRegressor, _RankSearch, _CP):
    """`CPRegressor` with the rank and alpha chosen by cross-validation.

    Parameters
    ----------
    ranks : sequence, default=(1, 2, 3, 4)
        Each item is one candidate for `rank`.
    alphas : int or array-like, default=10
        A count, for a geometric grid that starts where the strongest term just pays for its
        penalty, or the values.
    eps, scoring, n_jobs
        As in `TraceNormRegressorCV`.
    n_init, random_state, tol, max_iter, solver
        As in `CPRegressor`.
    cv, loss, delta, fit_intercept, impute_covariates, device, verbose
        As in `TensorRegressor`.

    Attributes
    ----------
    rank_, alpha_
        The chosen candidate.
    cv_results_ : dict of columns
        One row per candidate, as in `GridSearchCV`.
    best_score_ : float
        The chosen candidate's mean score. Having been chosen, it is optimistic.
    weights_, factors_, objective_, n_iter_
        Of the fit to all the samples, as in `CPRegressor`.
    coef_, intercept_, covariate_coef_, covariate_names_, sample_shape_, axes_, held_out_errors_
        As in `TensorRegressor`.

    Examples
    --------
    >>> from multiway.datasets import make_low_rank_regression
    >>> X, y, _ = make_low_rank_regression(200, shape=(8, 9), ranks=(2, 2), random_state=0)
    >>> CPRegressorCV((1, 2), alphas=4, cv=3).fit(X, y).rank_
    2
    """

    eps: float = field(default=1e-4, kw_only=True)


@dataclass(eq=False, repr=False)
class CPClassifier(LinearClassifier, _OneRank, _CP):
    """Classification with a coefficient that is a sum of `rank` rank-one tensors (CP, or PARAFAC).

    Minimises `sum_i w_i loss(y_i, <W, X_i> + b)` plus `alpha / 2` times the sum of squares of
    the factors, where the weights w sum to one. X is `(n_samples, n_0, ..., n_{K-1})`.

    With the logistic loss this is the CP-LOGIT of Kwon and Sarwate (2021), and with the hinge their
    CP-SVM. They fit no intercept, and their C is alpha for the SVM and `alpha / 2` for LOGIT.

    Parameters
    ----------
    rank, alpha, n_init, random_state, tol, max_iter, solver
        The model and the solver, as in `CPRegressor`.
    loss, class_weight, fit_intercept, impute_covariates, device, verbose
        As in `TensorClassifier`.

    Attributes
    ----------
    weights_, factors_, alpha_, objective_, n_iter_
        As in `CPRegressor`.
    classes_, coef_, intercept_, covariate_coef_, covariate_names_, sample_shape_, axes_
        As in `TensorClassifier`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 4, 5))
    >>> y = np.where(X[:, 0].sum(axis=1) > 0, "left", "right")
    >>> rows, columns = CPClassifier(1).fit(X, y).factors_
    >>> int(abs(rows).argmax())
    0
    """


@dataclass(eq=False, repr=False)
class CPClassifierCV(LinearClassifier, _RankSearch, _CP):
    """`CPClassifier` with the rank and alpha chosen by cross-validation.

    Parameters
    ----------
    ranks, alphas, n_init, random_state, tol, max_iter, solver
        As in `CPRegressorCV`.
    eps, scoring, n_jobs
        As in `TraceNormClassifierCV`.
    cv, loss, class_weight, fit_intercept, impute_covariates, device, verbose
        As in `TensorClassifier`.

    Attributes
    ----------
    rank_, alpha_, cv_results_, best_score_, weights_, factors_, objective_, n_iter_
        As in `CPRegressorCV`.
    classes_, coef_, intercept_, covariate_coef_, covariate_names_, sample_shape_, axes_
        As in `TensorClassifier`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 4, 5))
    >>> y = np.where(X[:, 0].sum(axis=1) > 0, "left", "right")
    >>> CPClassifierCV((1, 3), alphas=4, cv=3).fit(X, y).rank_
    1
    """


@dataclass(eq=False, repr=False)
class TuckerRegressor(LinearRegressor, _OneRank, _Tucker):
    """Regression with a coefficient that is a small core times a factor per mode.

    Minimises `sum_i w_i loss(y_i, <W, X_i> + b)` plus `alpha / 2` times the sum of squares of
    the factors and the core, where the weights w sum to one. X is `(n_samples, n_0, ..., n_{K-1})`.

    Parameters
    ----------
    rank : int or sequence of int, default=2
        One rank for all modes, or one per mode. Each is capped at its mode's size.
    alpha, n_init, random_state, tol, max_iter, solver
        As in `CPRegressor`.
    loss, delta, fit_intercept, impute_covariates, device, verbose
        As in `TensorRegressor`.

    Attributes
    ----------
    core_ : ndarray
        Its slices along each mode are orthogonal, and decrease in size.
    factors_ : list of ndarray of shape (n_k, r_k)
        Orthonormal columns; `tensorly.tucker_to_tensor((core_, factors_))` is `coef_`. With
        several outputs each has a core of its own, and their factor, the identity, comes first.
    alpha_, objective_, n_iter_
        As in `CPRegressor`.
    coef_, intercept_, covariate_coef_, covariate_names_, sample_shape_, axes_, peak_range_
        As in `TensorRegressor`.

    Examples
    --------
    >>> from multiway.datasets import make_low_rank_regression
    >>> X, y, _ = make_low_rank_regression(200, shape=(4, 5, 6), ranks=(2, 2, 3), random_state=0)
    >>> TuckerRegressor((2, 2, 3)).fit(X, y).core_.shape
    (2, 2, 3)
    """


@dataclass(eq=False, repr=False)
class TuckerRegressorCV(IntervalRegressor, _RankSearch, _Tucker):
    """`TuckerRegressor` with the rank and alpha chosen by cross-validation.

    Parameters
    ----------
    ranks : sequence, default=(1, 2, 3, 4)
        Each item is one candidate for `rank`: an integer, or one for each mode.
    alphas, eps, scoring, n_jobs, n_init, random_state, tol, max_iter, solver
        As in `CPRegressorCV`.
    cv, loss, delta, fit_intercept, impute_covariates, device, verbose
        As in `TensorRegressor`.

    Attributes
    ----------
    rank_ : tuple of int
        The chosen rank of each mode.
    alpha_, cv_results_, best_score_
        As in `CPRegressorCV`.
    core_, factors_, objective_, n_iter_
        Of the fit to all the samples, as in `TuckerRegressor`.
    coef_, intercept_, covariate_coef_, covariate_names_, sample_shape_, axes_, held_out_errors_
        As in `TensorRegressor`.

    Examples
    --------
    >>> from multiway.datasets import make_low_rank_regression
    >>> X, y, _ = make_low_rank_regression(200, shape=(8, 9), ranks=(2, 2), random_state=0)
    >>> TuckerRegressorCV((1, 2), alphas=4, cv=3).fit(X, y).rank_
    (2, 2)
    """

    eps: float = field(default=1e-4, kw_only=True)


@dataclass(eq=False, repr=False)
class TuckerClassifier(LinearClassifier, _OneRank, _Tucker):
    """Classification with a coefficient that is a small core times a factor per mode.

    Minimises `sum_i w_i loss(y_i, <W, X_i> + b)` plus `alpha / 2` times the sum of squares of
    the factors and the core, where the weights w sum to one. X is `(n_samples, n_0, ..., n_{K-1})`.

    Parameters
    ----------
    rank, alpha, n_init, random_state, tol, max_iter, solver
        The model and the solver, as in `TuckerRegressor`.
    loss, class_weight, fit_intercept, impute_covariates, device, verbose
        As in `TensorClassifier`.

    Attributes
    ----------
    core_, factors_, alpha_, objective_, n_iter_
        As in `TuckerRegressor`.
    classes_, coef_, intercept_, covariate_coef_, covariate_names_, sample_shape_, axes_
        As in `TensorClassifier`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 4, 5))
    >>> y = np.where(X[:, 0].sum(axis=1) > 0, "left", "right")
    >>> TuckerClassifier(1).fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.9
    True
    """


@dataclass(eq=False, repr=False)
class TuckerClassifierCV(LinearClassifier, _RankSearch, _Tucker):
    """`TuckerClassifier` with the rank and alpha chosen by cross-validation.

    Parameters
    ----------
    ranks, alphas, n_init, random_state, tol, max_iter, solver
        As in `TuckerRegressorCV`.
    eps, scoring, n_jobs
        As in `TraceNormClassifierCV`.
    cv, loss, class_weight, fit_intercept, impute_covariates, device, verbose
        As in `TensorClassifier`.

    Attributes
    ----------
    rank_, alpha_, cv_results_, best_score_, core_, factors_, objective_, n_iter_
        As in `TuckerRegressorCV`.
    classes_, coef_, intercept_, covariate_coef_, covariate_names_, sample_shape_, axes_
        As in `TensorClassifier`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 4, 5))
    >>> y = np.where(X[:, 0].sum(axis=1) > 0, "left", "right")
    >>> TuckerClassifierCV((1, 3), alphas=4, cv=3).fit(X, y).rank_
    (1, 1)
    """
