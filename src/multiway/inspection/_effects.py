"""The effects of a model's covariates, with intervals."""

from __future__ import annotations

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
from multiway._data.pairing import pairs_by_id
from multiway._estimators.linear import LinearModel, chosen_model, observations_for
from multiway._estimators.trace_norm import TraceNormClassifier, TraceNormRegressor
from multiway._evaluation.intervals import jackknife, quantile
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold
from multiway._fitting.targets import DataTerm
from multiway._fitting.task import CLASSIFICATION
from multiway._objective.named_losses import LOSSES
from multiway.inspection._balancing import control_columns, determined_by
from multiway.inspection._model import features, final_estimator

_FOLDS = 5
_MOST_BLOCKS = 40
# An effect this large over a covariate's range, in log-odds or log counts, counts as infinite.
_DIVERGED = 10.0
# An inexact balance serves until the summary's slope on a covariate is this many times its 95%
# margin, or about three standard errors. Few unrelated covariates get that far by chance.
_CLEARLY_TIED = 1.5
_TIED = "X varies with it, and these samples are too few or too alike to tell their effects apart"
_INFINITE = "it is constant, repeats other covariates, or decides some samples' outcome alone"
_LOST = "it rests on one sample or group"


@memory.explains_device_shortage
@single_threaded_blas
@pairs_by_id
def covariate_effects(
    model: object,
    X: object,
    y: ArrayLike,
    *,
    covariates: object,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> list[dict[str, Any]]:
    """Return each covariate's effect on y beside that of X, with a 95% interval.

    A model's `covariate_coef_` serves its predictions: it shares the fit with a penalised X, and
    may be shrunk to calibrate probabilities. Here y is regressed on the covariates and on the
    model's held-out summary of X, with the covariates balanced against all the entries of X, so
    that what the model misses is not credited to them. The interval is that regression's
    jackknife. The order of the samples does not matter.

    Parameters
    ----------
    model : fitted estimator, or Pipeline that ends in one
    X, y, covariates, offset : array-like
        The data that the model was fitted to. Samples that lack a covariate are left out.
    groups : array-like of shape (n_samples,), optional
        People or runs, which are then left out whole.

    Returns
    -------
    list of dict
        One for each of `covariate_names_` and each output, with these keys:

        - "covariate", and "output": the class or the target's number, or None for a lone target.
        - "effect": for each unit, or against the first category. It is on y, on the log-odds of
          the class or of a higher grade, on the log count for the Poisson loss, or on the log
          hazard, so that its exponential is a hazard ratio. It is NaN if it has no finite
          estimate, as for a site whose samples are all of one class. It is also NaN if X clearly
          varies with the covariate and has more entries than about two thirds of the samples,
          or if the covariate is a sum of entries.
        - "low" and "high": NaN too if leaving out one group loses the effect, as of a site that is
          one group.
        - "withheld": why there is no interval, or "" if there is one.
        - "coefficient": the model's own, from `covariate_coef_`.
        - "tied_to_X": whether the summary of X varies with this covariate.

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
    samples = features(model, X, groups)
    observed = observations_for(estimator, samples, y, covariates, groups, offset)
    observed = observed.with_all_covariates()
    task, y, values = observed.task, observed.y, observed.info.covariates.encoded
    order, clusters = _order_and_clusters(observed)
    summary = _held_out_summary(estimator, observed, clusters)
    controls, is_exact = control_columns(observed.X, values, order, clusters)
    adjusted, n_terms = np.hstack([values, controls]), values.shape[1]
    balanced = summary
    if is_exact:
        # No linear function of X now varies with the covariates. The summary is made of several
        # folds' functions, so it still does a little, which would bias the effects.
        basis = Basis.of(adjusted, centre=True)
        balanced = summary - values @ (basis.mixing @ basis.columns @ summary)[:n_terms] / len(y)
    regression = _Regression(estimator, observed, balanced, adjusted)

    def effects(rows: Indices) -> Floats:
        """Return `(2, outputs, covariates)`: their effects on y, and on the summary."""
        estimates = np.full((2, summary.shape[1], n_terms), np.nan)
        if not task.lacking(y, [y[rows]]):
            basis = Basis.of(values[rows], centre=True)
            estimates[0] = regression.effects(rows)[..., :n_terms]
            estimates[1] = (basis.mixing @ basis.columns @ summary[rows]).T / len(rows)
            estimates[:, :, basis.involved] = np.nan
        return estimates

    with recorded():
        effect, slope = effects(np.arange(len(y)))
        variance, n_parts = jackknife(effects, clusters, _MOST_BLOCKS)
        diverges = regression.diverges()
    if diverges:
        # An infinite effect shows as wherever the solver stopped. That is nearly the same in every
        # refit, so the jackknife would give it a narrow interval.
        effect[:, (np.abs(effect) * np.ptp(values, axis=0) > _DIVERGED).any(axis=0)] = np.nan
    half, slope_half = quantile(n_parts) * np.sqrt(variance)
    confounded = (np.abs(slope) > _CLEARLY_TIED * slope_half).any(axis=0) & (not is_exact)
    confounded[determined_by(observed.X, values, clusters.max() + 1)] = True
    effect[:, confounded] = np.nan
    causes = [confounded, np.isnan(effect).any(axis=0), np.isnan(half).any(axis=0)]
    withheld = np.select(causes, [_TIED, _INFINITE, _LOST], "")
    outputs: list[Any] = list(range(len(effect))) if len(effect) > 1 else [None]
    if task.has_classes and not task.is_ranked:
        outputs = estimator.classes_.tolist()[-len(effect) :]
    return [
        {
            "covariate": name,
            "output": output,
            "effect": float(effect[k, j]),
            "low": float(effect[k, j] - half[k, j]),
            "high": float(effect[k, j] + half[k, j]),
            "withheld": str(withheld[j]),
            "coefficient": float(estimator.covariate_coef_.reshape(effect.shape)[k, j]),
            "tied_to_X": bool(abs(slope[k, j]) > slope_half[k, j]),
        }
        for j, name in enumerate(estimator.covariate_names_)
        for k, output in enumerate(outputs)
    ]


class _Regression:
    """Regresses y on the summary of X and on unpenalised columns, under a loss like the model's."""

    def __init__(
        self, estimator: LinearModel, observed: Observations, summary: Floats, columns: Floats
    ) -> None:
        self._task, self._summary, self._columns = observed.task, summary, columns
        self._y, self._offset = observed.y, observed.info.covariates.offset
        self._loss = "logistic" if self._task == CLASSIFICATION else estimator.loss
        self._units = np.ones(summary.shape[1])
        if LOSSES[self._loss].is_shift_invariant:
            y = self._y if self._offset is None else (self._y.T - self._offset).T
            self._units = np.atleast_1d(np.where(y.std(axis=0) > 0, y.std(axis=0), 1.0))
            self._y, self._offset = y / self._units, None

    def effects(self, rows: Indices) -> Floats:
        """Return `(outputs, columns)`, from these samples."""
        y, offset = self._y[rows], None if self._offset is None else self._offset[rows]
        if self._task.is_ranked:
            values = np.hstack([self._columns, self._summary])[rows]
            return DataTerm(LOSSES[self._loss]).regress(self._task, y, values, offset)[0]
        # A slight penalty keeps the many outputs of a summary from separating the classes.
        kind = TraceNormClassifier if self._task.has_classes else TraceNormRegressor
        regression = kind(norm=0, loss=self._loss)
        regression.fit(self._summary[rows], y, covariates=self._columns[rows], offset=offset)
        return np.asarray(regression.covariate_coef_ * self._units[:, None])

    def diverges(self) -> bool:
        term = DataTerm(LOSSES[self._loss])
        if not term.loss.unbounded_offsets:
            return False
        return bool(term.regress(self._task, self._y, self._columns, self._offset)[1].diverges)


def _order_and_clusters(observed: Observations) -> tuple[Indices, Indices]:
    """Sort the samples by their values, and number the groups, or else the samples, in that order.

    Folds and blocks that are made from these depend on neither the rows' order nor groups' names.
    """
    X, groups = observed.X, observed.info.groups
    direction = np.random.default_rng(0).normal(size=(1, X.size // len(X)))
    keys = X.collect(products.forward, direction)[0], observed.info.covariates.encoded
    order = np.lexsort(np.hstack([*keys, observed.task.columns(observed.y)]).T)
    places = np.argsort(order)
    if groups is None:
        return order, places
    _, first, index = np.unique(groups[order], return_index=True, return_inverse=True)
    if len(first) < 2:
        raise ValueError("groups has one value; holding a group out needs at least two.")
    return order, np.argsort(np.argsort(first))[index][places]


def _held_out_summary(estimator: LinearModel, observed: Observations, clusters: Indices) -> Floats:
    """Return X's standardised part of each linear predictor, from refits that lacked the sample."""
    model, X, y = chosen_model(estimator, 0), observed.X, observed.y
    summary = np.zeros((len(X), estimator.coef_.size * len(X) // X.size))
    with recorded() as caught:
        # Clusters are numbered by their targets, so dealing them out gives each fold its share.
        for part in np.unique(clusters % _FOLDS):
            is_held = clusters % _FOLDS == part
            fold = Fold(np.flatnonzero(~is_held), np.flatnonzero(is_held))
            if observed.task.lacking(y, [y[fold.train]]):
                continue
            coef = model.fit(observed.with_info(sample_weight=fold.weights(np.ones(len(X))))).coef
            (term,) = X.collect(products.forward, coef.reshape(summary.shape[1], -1))
            summary[fold.validation] = (term - term.mean(axis=0))[fold.validation]
    if any(isinstance(warning, ConvergenceWarning) for warning in caught):
        warn("Some refits reached max_iter; raise it, or tol.", ConvergenceWarning)
    return np.asarray(summary / np.where(summary.any(axis=0), summary.std(axis=0), 1.0))
