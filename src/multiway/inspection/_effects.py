"""The effects of a model's covariates, with intervals."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from multiway._base import memory
from multiway._base.scikit import ConvergenceWarning
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Indices
from multiway._base.warnings import recorded, warn
from multiway._data import products
from multiway._data.covariates import Basis
from multiway._data.wrapping import wrap
from multiway._estimators.linear import LinearModel, chosen_model, observations_for
from multiway._estimators.trace_norm import TraceNormClassifier, TraceNormRegressor
from multiway._evaluation.intervals import jackknife, quantile
from multiway._fitting.convex import ConvexModel
from multiway._fitting.folds import make_folds
from multiway._fitting.observations import Observations
from multiway._fitting.targets import DataTerm
from multiway._objective.named_losses import LOSSES
from multiway.inspection._model import features, final_estimator

_FOLDS = 5
_MOST_BLOCKS = 20
# An effect this large over a covariate's range, in log-odds or log counts, counts as infinite.
_DIVERGED = 10.0


@memory.explains_device_shortage
@single_threaded_blas
def covariate_effects(
    model: object, X: object, y: ArrayLike, *, covariates: object, groups: ArrayLike | None = None
) -> list[dict[str, Any]]:
    """Return each covariate's effect on y beside that of X, with a 95% interval.

    A model's `covariate_coef_` serves its predictions: it shares the fit with a penalised X, and
    may be shrunk to calibrate probabilities. Here y is regressed on the covariates and on the
    model's held-out summary of X, and the interval is that regression's jackknife.

    Parameters
    ----------
    model : fitted estimator, or Pipeline that ends in one
    X, y, covariates : array-like
        The data that the model was fitted to.
    groups : array-like of shape (n_samples,), optional
        People or runs, which are then left out whole.

    Returns
    -------
    list of dict
        One for each of `covariate_names_` and each output, with these keys:

        - "covariate", and "output": the class or the target's number, or None for a lone target.
        - "effect": for each unit, or against the first category. It is on y, on the log-odds of
          the class, or for the Poisson loss on the log count. It is NaN if it has no finite
          estimate, as for a site whose samples are all of one class.
        - "low" and "high": NaN if leaving out one group loses the effect, as of a site that is one.
        - "coefficient": the model's own, from `covariate_coef_`.
        - "tied_to_X": whether the summary of X varies with this covariate. What the summary misses
          of X's effect may then be in this one, and the interval does not allow for that.

    Examples
    --------
    >>> from multiway import TensorRegressor
    >>> rng = np.random.default_rng(0)
    >>> X, age = rng.normal(size=(80, 3, 4)), {"age": rng.uniform(20, 80, 80)}
    >>> y = X[:, 0].sum(axis=1) + 0.1 * age["age"] + rng.normal(size=80)
    >>> model = TensorRegressor().fit(X, y, covariates=age)
    >>> (row,) = covariate_effects(model, X, y, covariates=age)
    >>> row["low"] < 0.1 < row["high"]
    True
    """
    estimator = final_estimator(model)
    if not estimator.covariate_names_:
        raise ValueError("The model was fitted without covariates, so it has no such effects.")
    observed = observations_for(estimator, features(model, X, groups), y, covariates, groups)
    task, y, values = observed.task, observed.y, observed.info.covariates.encoded
    summary = _held_out_summary(estimator, observed)
    units = np.ones(summary.shape[1])
    regression: Any = TraceNormClassifier(norm=0)
    if not task.has_classes:
        regression = TraceNormRegressor(norm=0, loss=estimator.loss)
        if estimator.loss != "poisson":
            units = np.atleast_1d(np.where(y.std(axis=0) > 0, y.std(axis=0), 1.0))
            y = y / units

    def effects(rows: Indices) -> Floats:
        """Return `(2, outputs, covariates)`: their effects on y, and on the summary."""
        estimates = np.full((2, len(units), values.shape[1]), np.nan)
        if not task.lacking(y, [y[rows]]):
            regression.fit(summary[rows], y[rows], covariates=values[rows])
            basis = Basis.of(values[rows], centre=True)
            estimates[0] = regression.covariate_coef_ * units[:, None]
            estimates[1] = (basis.mixing @ basis.columns @ summary[rows]).T / len(rows)
            estimates[:, :, basis.involved] = np.nan
        return estimates

    everything = np.arange(len(y))
    effect, slope = effects(everything)
    summarised = replace(observed, X=wrap(summary), y=y)
    settings = ConvexModel(term=DataTerm(LOSSES[regression.loss]))
    if settings.prepare(summarised).covariates_diverge:
        # An infinite effect shows as wherever the solver stopped. That is nearly the same in every
        # refit, so the jackknife would give it a narrow interval.
        effect[:, (np.abs(effect) * np.ptp(values, axis=0) > _DIVERGED).any(axis=0)] = np.nan
    with recorded():
        clusters = everything if observed.info.groups is None else observed.info.groups
        variance, n_parts = jackknife(effects, clusters, _MOST_BLOCKS)
    half, slope_half = quantile(n_parts) * np.sqrt(variance)
    outputs: list[Any] = list(range(len(effect))) if len(effect) > 1 else [None]
    if task.has_classes:
        outputs = estimator.classes_.tolist()[-len(effect) :]
    return [
        {
            "covariate": name,
            "output": output,
            "effect": float(effect[k, j]),
            "low": float(effect[k, j] - half[k, j]),
            "high": float(effect[k, j] + half[k, j]),
            "coefficient": float(estimator.covariate_coef_.reshape(effect.shape)[k, j]),
            "tied_to_X": bool(abs(slope[k, j]) > slope_half[k, j]),
        }
        for j, name in enumerate(estimator.covariate_names_)
        for k, output in enumerate(outputs)
    ]


def _held_out_summary(estimator: LinearModel, observed: Observations) -> Floats:
    """Return X's standardised part of each linear predictor, from refits that lacked the sample."""
    model, X = chosen_model(estimator, 0), observed.X
    summary = np.zeros((len(X), estimator.coef_.size * len(X) // X.size))
    with recorded() as caught:
        for fold in make_folds(_FOLDS, observed).usable:
            coef = model.fit(observed.with_info(sample_weight=fold.weights(np.ones(len(X))))).coef
            (term,) = X.collect(products.forward, coef.reshape(summary.shape[1], -1))
            summary[fold.validation] = (term - term.mean(axis=0))[fold.validation]
    if any(isinstance(warning, ConvergenceWarning) for warning in caught):
        warn("Some refits reached max_iter; raise it, or tol.", ConvergenceWarning)
    return np.asarray(summary / np.where(summary.any(axis=0), summary.std(axis=0), 1.0))
