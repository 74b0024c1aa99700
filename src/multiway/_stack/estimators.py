"""The stack's estimators."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from multiway._base.types import Floats
from multiway._data.multiblock import split_blocks
from multiway._data.pairing import pairs_by_id
from multiway._estimators.predictors import IntervalRegressor, LinearClassifier
from multiway._estimators.tensor import TensorClassifier, TensorRegressor
from multiway._fitting.intervals import HeldOutErrors, interval
from multiway._stack.fitting import presence
from multiway._stack.model import Stack, block_weights, shared_parameters


@dataclass(eq=False, repr=False, kw_only=True)
class TensorStackRegressor(IntervalRegressor, Stack):
    """Predicts numbers from several views of a sample, and from several blocks of measurements.

    Power, coupling between channels and shapes that may come at any time are not linear in the
    entries, but are in another tensor, a *view*. A model is fitted to each view on the same folds,
    and their held-out predictions decide the weights.

    X is an array `(n_samples, n_0, ..., n_{K-1})`, or a dict of such blocks by name. Blocks are
    paired by id if they have ids, and otherwise by position. Samples and predictions are in the
    order of the first block that has them all. A sample may lack a block, by being absent from it
    or NaN throughout; other NaN in a block are filled by a `TensorImputer`.

    Parameters
    ----------
    views : "auto" or sequence of str, default="auto"
        Some of "linear", "kernel", "shapes", "covariance" and "spectrum". The last three need a
        mode that is a series. By default, all that suit the samples' axes.
    loss, delta, cv, n_jobs, fit_intercept, impute_covariates
        As in `TensorRegressor`, for every member.
    tol, max_iter, solver, device, verbose
        As in `TensorRegressor`, for every member.
    scoring : str or callable, optional
        Tunes each member as in `TensorRegressor`, and gives `scores_`. The members' weights always
        follow the loss.

    Attributes
    ----------
    weights_ : dict of float
        By `(block, view)`, where a lone array is the block "X". They sum to one.
    scores_ : dict of float
        Each member's score on its tuning folds, by `scoring` or else as in `evaluate`. It is
        optimistic: report `Evaluation.by_view`.
    estimators_ : dict
        Each member: the default model, behind the steps that make its view. It takes its block, and
        works with `inspection` and `plot`. The kernel's holds entries of 500 training samples at
        most, and so does a saved stack.
    savings_ : dict of float
        The share of a constant's loss that each member saves on those folds.
    signals_ : dict of str
        Where the signal is, for each readable member that clearly beats a model without X.
    description_ : str
        The weights, and where the strongest view finds the signal.
    left_out_ : dict of str
        Why a view of a series is no member.
    imputers_ : dict of TensorImputer
        One for each block, if X was a dict.
    gains_ : ndarray of shape (2,)
        How far the mean is stretched where it is of different views, and of different blocks.
    nulls_ : dict of TensorRegressor
        The model without X of the samples that have each block, and under None that of all.
    held_out_errors_, block_errors_
        For `predict_interval`. A sample that lacks a block gets the errors of its heaviest one.
    sample_shape_, axes_, peak_range_
        As in `TensorRegressor`, if X was one array.
    target_shape_, target_names_, covariate_names_, covariate_levels_, n_iter_
        As in `TensorRegressor`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> blocks = {"scan": rng.normal(size=(120, 3, 4)), "blood": rng.normal(size=(120, 5))}
    >>> y = blocks["blood"][:, 0] + 0.1 * rng.normal(size=120)
    >>> model = TensorStackRegressor().fit(blocks, y)
    >>> max(model.weights_, key=model.weights_.get)
    ('blood', 'linear')
    """

    _member = TensorRegressor

    @pairs_by_id
    def _bounds(self, X: object, predicted: Floats, level: float) -> tuple[Floats, Floats]:
        lower, upper = super()._bounds(X, predicted, level)
        if hasattr(self, "block_errors_"):
            present, weights = presence(split_blocks(np.asanyarray(X))), block_weights(self)
            is_whole = np.all(
                [present.get(block, np.zeros(len(lower), bool)) for block in weights], axis=0
            )
            # The heaviest block that a sample has comes last, and stands.
            for block in sorted(weights.keys() & present.keys(), key=weights.__getitem__):
                rows = present[block] & ~is_whole
                if rows.any():
                    errors = HeldOutErrors.of(self.block_errors_[block])
                    lower[rows], upper[rows] = interval(
                        predicted[rows], errors, level, self._link().loss
                    )
        return lower, upper


@dataclass(eq=False, repr=False, kw_only=True)
class TensorStackClassifier(LinearClassifier, Stack):
    """Predicts classes from several views of a sample, and from several blocks of measurements.

    It is the classifier to `TensorStackRegressor`, which describes X. Its probabilities are
    calibrated on the members' held-out predictions.

    Parameters
    ----------
    views : "auto" or sequence of str, default="auto"
        As in `TensorStackRegressor`.
    loss : {"logistic"}, default="logistic"
    class_weight, cv, scoring, n_jobs, fit_intercept, impute_covariates
        As in `TensorClassifier`, for every member.
    tol, max_iter, solver, device, verbose
        As in `TensorClassifier`, for every member.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    weights_, scores_, savings_, estimators_, signals_, description_
        As in `TensorStackRegressor`.
    left_out_, imputers_, gains_, nulls_, n_iter_
        As in `TensorStackRegressor`.

    Examples
    --------
    >>> rng, times = np.random.default_rng(0), np.arange(64)
    >>> y = np.tile([8, 13], 40)
    >>> phases = rng.uniform(0, 2 * np.pi, size=(80, 1, 1))
    >>> waves = np.sin(2 * np.pi * y[:, None, None] * times / 64 + phases)
    >>> X = waves + rng.normal(size=(80, 3, 64))
    >>> model = TensorStackClassifier(["linear", "spectrum"]).fit(X, y)
    >>> model.signals_["X", "spectrum"]
    'the power at 8 and 13 cycles per series'
    """

    _member = TensorClassifier


def stack_of(default: TensorClassifier | TensorRegressor) -> Stack:
    """Return the stack whose linear view is this default model."""
    kind = TensorStackClassifier if isinstance(default, TensorClassifier) else TensorStackRegressor
    return kind(**shared_parameters(default))
