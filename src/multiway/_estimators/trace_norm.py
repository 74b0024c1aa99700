"""The trace-norm estimators."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field

from numpy.typing import ArrayLike

from multiway._base.parameters import AlphaGrid
from multiway._estimators.linear import CrossValidated, LinearModel
from multiway._estimators.predictors import IntervalRegressor, LinearClassifier, LinearRegressor
from multiway._fitting.convex import MAX_ITER, ConvexModel
from multiway._fitting.fit import Fit
from multiway._fitting.observations import Observations


@dataclass(eq=False, repr=False, kw_only=True)
class _TraceNorm(LinearModel):
    _family = ConvexModel
    low_rank_outputs: bool = False
    mode_weights: Sequence[float | None] | None = None
    tol: float = 1e-4
    max_iter: int = MAX_ITER


@dataclass(eq=False, repr=False)
class _OnePenalty(_TraceNorm):
    alpha: float | None = None
    _: KW_ONLY
    norm: str | int = "scaled_latent"
    l1_ratio: float = 0.0
    ridge: float = 0.0


@dataclass(eq=False, repr=False)
class _PenaltySearch(_TraceNorm, CrossValidated):
    alphas: int | ArrayLike = 30
    _: KW_ONLY
    norm: str | int | Sequence[str | int] = "scaled_latent"
    l1_ratio: float | Sequence[float] = 0.0
    ridge: float | Sequence[float] = 0.0
    eps: float = 1e-3
    _tries_whole_grid = False

    def _solve(self, model: ConvexModel, observed: Observations) -> Fit:
        grid = AlphaGrid.of(self.alphas, self.eps, is_whole=self._tries_whole_grid)
        return model.search(observed, grid, self._tuning())


@dataclass(eq=False, repr=False)
class TraceNormRegressor(LinearRegressor, _OnePenalty):
    """Regression on tensor samples, with a convex penalty that favours a low rank.

    Minimises `sum_i w_i loss(y_i, <W, X_i> + b) + alpha * norm(W)`, where the weights w sum to
    one. X is `(n_samples, n_0, ..., n_{K-1})`, and y is `(n_samples,)` or
    `(n_samples, ...)`; several targets share their subspaces.

    Parameters
    ----------
    alpha : float, optional
        The weight of the norm. The default is free of units: 0.02 of `alpha_max`, at which W
        becomes zero.
    norm : str or int, default="scaled_latent"
        "overlapped", "scaled_overlapped", "latent", "scaled_latent", or an integer k for the
        trace norm of the mode-k unfolding alone.
    l1_ratio : float, default=0
        From 0 to 1. The norm becomes `(1 - l1_ratio) * norm(W) + l1_ratio * sum(abs(W))`, which
        gives exact zeros and approximate ranks.
    ridge : float, default=0
        Adds `ridge / 2 * sum(W**2)` times the mean variance of X's entries and the loss's mean
        curvature at the fit without X (1 for the hinge), so it is free of units.
    low_rank_outputs : bool, default=False
        Give the axis of the classes, or each axis of the targets, a term of its own. It is refused
        for one output, which includes two classes, and for an integer `norm`.
    mode_weights : sequence of float or None, optional
        The weight of each mode's term, in place of the norm's own; None leaves a mode out.
    tol : float, default=1e-4
        A fit stops when its duality gap is below this share of its objective. With the Huber loss,
        gross outliers add a near constant to the objective, and the share is then of the rest.
    max_iter : int, default=5000
        The most iterations for one alpha. A fit that stops short of `tol` keeps its best model, and
        gives a `ConvergenceWarning` with the gap.
    solver : {"auto", "dual_admm"}, default="auto"
        "dual_admm" is the slower algorithm of Wimalawarne et al., for latent and single-mode
        norms with the squared or logistic loss, and without `l1_ratio` or `ridge`.
    loss, delta, fit_intercept, impute_covariates, device, verbose
        As in `TensorRegressor`.

    Attributes
    ----------
    alpha_ : float
        The weight that was used.
    objective_, dual_gap_ : float
        The certificate: no model's objective is below `objective_ - dual_gap_`.
    ranks_ : tuple of int
        The rank of `coef_` along each mode of a sample. Singular values below 1e-6 of the largest
        do not count.
    output_ranks_ : tuple of int
        With `low_rank_outputs`: the rank along each axis of the outputs.
    components_ : ndarray of shape `(n_modes, *coef_.shape)`
        For latent norms: one tensor per mode, which add up to `coef_`. With
        `low_rank_outputs`, those of the output axes follow.
    component_ranks_ : tuple of int
        For latent norms: the rank of each component along its own mode.
    n_iter_ : int
        The solver's iterations.
    coef_, intercept_, covariate_coef_, covariate_names_, sample_shape_, axes_, peak_range_
        As in `TensorRegressor`.

    Examples
    --------
    >>> from multiway.datasets import make_low_rank_regression
    >>> X, y, _ = make_low_rank_regression(200, shape=(8, 9), ranks=(2, 2), random_state=0)
    >>> model = TraceNormRegressor(0.1, norm="overlapped").fit(X, y)
    >>> model.ranks_, model.dual_gap_ <= 1e-4 * model.objective_
    ((2, 2), True)
    """


@dataclass(eq=False, repr=False)
class TraceNormClassifier(LinearClassifier, _OnePenalty):
    """Classification of tensor samples, with a convex penalty that favours a low rank.

    Minimises `sum_i w_i loss(y_i, <W, X_i> + b) + alpha * norm(W)`, where the weights w sum to
    one. X is `(n_samples, n_0, ..., n_{K-1})`, and y holds labels of any type.

    Parameters
    ----------
    alpha, norm, l1_ratio, ridge, low_rank_outputs, mode_weights, tol, max_iter, solver
        The penalty and the solver, as in `TraceNormRegressor`.
    loss, class_weight, fit_intercept, impute_covariates, device, verbose
        As in `TensorClassifier`.

    Attributes
    ----------
    alpha_, objective_, dual_gap_, ranks_, output_ranks_, components_, component_ranks_, n_iter_
        The certificate and the ranks, as in `TraceNormRegressor`.
    classes_, coef_, intercept_, covariate_coef_, covariate_names_, sample_shape_, axes_
        As in `TensorClassifier`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 4, 5))
    >>> y = np.where(X[:, 0].sum(axis=1) > 0, "left", "right")
    >>> TraceNormClassifier(0.1, norm=0).fit(X, y).ranks_
    (1, 1)
    """


@dataclass(eq=False, repr=False)
class TraceNormRegressorCV(IntervalRegressor, _PenaltySearch):
    """`TraceNormRegressor` with alpha and the norm chosen by cross-validation.

    Every fold is solved along a warm-started path, and the best candidate is then fitted to all
    the samples. Among equal scores the first `l1_ratio`, `ridge` and norm win, and then the
    largest alpha. An `AlphaGridWarning` tells when that alpha is at an end of the grid.

    Parameters
    ----------
    alphas : int or array-like, default=30
        A count, for a geometric grid from each norm's `alpha_max` to `eps * alpha_max`, or
        the values. Of a count, only some are tried: a coarse pass stops once it is clearly past
        the best alpha, and is refined there. Its folds are solved to 100 times `tol`, but at most
        0.01. Values that are listed are all tried, at `tol`, as is the final fit in either case.
    norm : str, int or a sequence of them, default="scaled_latent"
        The norms to choose among, named as in `TraceNormRegressor`: `(0, 1, 2)` is mode-wise CV,
        and "auto" tries every distinct norm.
    l1_ratio, ridge : float or sequence of float, default=0
        As in `TraceNormRegressor`. Every pair is tried with every norm.
    eps : float, default=1e-4
        The grid's smallest alpha, as a share of its largest.
    scoring : str or callable, optional
        A scikit-learn scorer. The default is minus the validation loss, in which several
        targets count alike. A scorer that takes no sample weights goes without, with a warning.
    n_jobs : int, optional
        How many jobs share the norms and folds, through joblib. A search starts in this process,
        and moves to worker processes once they would save more than the second or two of their
        start. The folds of one norm go to threads instead, if the data are large. Scores agree with
        one job's within the folds' gap. A backend chosen with `joblib.parallel_config` is used from
        the start, but not for the folds of a count of alphas, which advance together.
    low_rank_outputs, mode_weights, tol, max_iter, solver
        As in `TraceNormRegressor`.
    cv, loss, delta, fit_intercept, impute_covariates, device, verbose
        As in `TensorRegressor`.

    Attributes
    ----------
    alpha_, norm_, l1_ratio_, ridge_
        The chosen candidate.
    cv_results_ : dict of columns
        One row per candidate that was tried, as in `GridSearchCV`. A split left out has NaN.
        `max_relative_gap` is the worst duality gap among the folds.
    best_score_ : float
        The chosen candidate's mean score. Having been chosen, it is optimistic.
    objective_, dual_gap_, ranks_, output_ranks_, components_, component_ranks_, n_iter_
        Of the fit to all the samples, as in `TraceNormRegressor`.
    coef_, intercept_, covariate_coef_, covariate_names_, sample_shape_, axes_, held_out_errors_
        As in `TensorRegressor`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(80, 4, 4, 4))
    >>> y = np.einsum("nii->n", X[:, :, 0]) + 0.5 * X[:, 0, 1, 2]  # nearly of rank 1 in mode 1
    >>> y += np.random.default_rng(1).normal(size=80)
    >>> TraceNormRegressorCV(8, norm=(0, 1, 2), eps=0.01).fit(X, y).norm_
    1
    """

    eps: float = field(default=1e-4, kw_only=True)


@dataclass(eq=False, repr=False)
class TraceNormClassifierCV(LinearClassifier, _PenaltySearch):
    """`TraceNormClassifier` with alpha and the norm chosen by cross-validation.

    Every fold is solved along a warm-started path, and the best candidate is then fitted to all
    the samples.

    Parameters
    ----------
    alphas, norm, l1_ratio, ridge, n_jobs
        The search, as in `TraceNormRegressorCV`.
    eps : float, default=1e-3
        The grid's smallest alpha, as a share of its largest.
    scoring : str or callable, optional
        A scikit-learn scorer. The default is minus the validation loss. With many classes and few
        samples of each it prefers cautious models, and "accuracy" often classifies better.
    low_rank_outputs, mode_weights, tol, max_iter, solver
        As in `TraceNormRegressor`.
    cv, loss, class_weight, fit_intercept, impute_covariates, device, verbose
        As in `TensorClassifier`.

    Attributes
    ----------
    alpha_, norm_, l1_ratio_, ridge_, cv_results_, best_score_
        What was chosen, as in `TraceNormRegressorCV`.
    objective_, dual_gap_, ranks_, output_ranks_, components_, component_ranks_, n_iter_
        Of the fit to all the samples, as in `TraceNormRegressor`.
    classes_, coef_, intercept_, covariate_coef_, covariate_names_, sample_shape_, axes_
        As in `TensorClassifier`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 4, 5))
    >>> y = np.where(X[:, 0].sum(axis=1) > 0, "left", "right")
    >>> model = TraceNormClassifierCV(8, scoring="roc_auc")
    >>> bool(model.fit(X, y, groups=np.arange(200) // 40).best_score_ > 0.95)
    True
    """
