"""Activation patterns: how the data vary with what a model extracts from them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import is_classifier

from multiway._algebra.arrays import ratio
from multiway._algebra.tensors import unfold
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Shape
from multiway._data import products
from multiway._data.axes import Axis, mode_index
from multiway._data.covariates import Basis, Covariates
from multiway._data.labelled import Labelling, labelled
from multiway._data.pairing import pairs_by_id
from multiway._data.wrapping import wrap_like
from multiway._estimators.pipelines import transformed
from multiway.inspection._export import entries_of
from multiway.inspection._model import (
    features,
    final_estimator,
    model_axes,
    split_steps,
    with_output_axis,
)
from multiway.inspection._scales import PerSD, Scales, pattern_scales, scales_of_features
from multiway.inspection._spectra import mode_spectrum, mode_tensor
from multiway.preprocessing import Recentre, TangentSpace, TensorScaler

# A margin of 1 stands for about these log odds.
_HINGE_GAIN = 4.0


@single_threaded_blas
@pairs_by_id
def activation_pattern(
    model: object, X: object, *, covariates: object = None, groups: object = None
) -> Floats:
    """Return the change in a sample that goes with a unit rise of the linear predictor.

    Coefficients also cancel noise, so they can be large where there is no signal. The pattern
    `Cov(X, z) / Var(z)` of the linear predictor z shows where the signal is (Haufe et al. 2014).
    X is read in blocks, and no covariance of its entries is formed. For the Poisson loss, z is the
    logarithm of the expected count, and for survival that of the hazard.

    Each of several targets has the pattern of its own z, as if it had been fitted alone, so
    correlated targets have similar patterns. Each of several classes has the mean of the samples
    that the model gives it, less that of the others, weighted by its probability. All classes are
    then divided by one number, the mean rise of their scores, so that their sizes compare.

    Parameters
    ----------
    model : fitted estimator, or Pipeline that ends in one
    X : array-like
        Two or more samples, as the model's `fit` took them.
    covariates : array-like, data frame or dict of columns, optional
        Those of X, if the model has any. What they explain of X is removed first.
    groups : array-like of shape (n_samples,), optional
        For a step that recentres in the pipeline, if X does not carry them.

    Returns
    -------
    ndarray, shaped like `coef_`
        Zero if the predictor is constant on X. The pattern is mapped back through the
        `TensorScaler`, `Recentre` and `TangentSpace` steps that end the preprocessing, and is in
        the units of their input: for `TangentSpace`, a change of the sensors' covariance, to first
        order. Mapping stops at any other step. The array knows the model's axes and classes, and
        X's standard deviations. If the slices differ in scale, the figures of `plot` divide it by
        those, and `to_frame` adds that as a column.

    Examples
    --------
    >>> from multiway import TraceNormRegressor
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = X[:, 1].sum(axis=1)
    >>> model = TraceNormRegressor().fit(X, y)
    >>> int(activation_pattern(model, X).mean(axis=1).argmax())
    1
    """
    estimator, samples = final_estimator(model), _Residuals(model, X, covariates, groups)
    coef = with_output_axis(estimator.coef_, estimator)
    scores = samples.collect(products.forward, coef.reshape(len(coef), -1))
    if is_classifier(estimator) and len(coef) > 1:
        weights = _class_contrasts(samples.class_scores(), scores, estimator.loss)
    else:
        # The squares of targets in extreme units could underflow.
        directions = ratio(scores, np.abs(scores).max(axis=0))
        weights = ratio(directions, (directions * scores).sum(axis=0))
    pattern = samples.total(products.adjoint, weights.T).reshape(coef.shape)
    for step in samples.steps_back:
        if isinstance(step, TangentSpace):
            root = step.reference_ @ step.whitening_
            pattern = root @ pattern @ root.mT / (1 - step.shrinkage)
        elif isinstance(step, Recentre):
            pattern = step.reference_ @ step.whitening_ @ pattern
        else:
            pattern *= step.scale_
    entries = entries_of(model, pattern.reshape(estimator.coef_.shape), "pattern")
    return replace(entries, scales=samples.scales()).as_array()


@single_threaded_blas
@pairs_by_id
def mode_patterns(
    model: object,
    X: object,
    mode: int | str,
    *,
    covariates: object = None,
    groups: object = None,
    per_sd: PerSD = "auto",
) -> Floats:
    """Return the activation pattern of each of a mode's vectors, such as a map over sensors.

    A vector u of `mode_spectra` is a filter along its mode, and the model pairs it with weights
    on the other modes. Those weights reduce each sample to a vector x, and the pattern is
    `Cov(x, u @ x)`, summed over the outputs.

    Parameters
    ----------
    model, X, covariates, groups
        As in `activation_pattern`.
    mode : int or str
        The number or the name of a mode of the estimator's samples, such as "channel".
    per_sd : bool or "auto", default="auto"
        Whether to take the weights and the patterns per standard deviation of each slice. By
        default that is done if the slices differ in scale, as in `plot.factors`.

    Returns
    -------
    ndarray of shape (n_k, rank)
        Columns of unit length, in the order of `mode_spectra(model, X=X)[mode].vectors` and with
        their signs; none for an unused mode. They are mapped back as in `activation_pattern`.
        Where whitening differs between bands, each band counts by its part in the component.
        The array knows the mode's axis, for `plot.scalp_maps`.

    Examples
    --------
    >>> from multiway import TraceNormRegressor
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = X[:, 1].sum(axis=1)
    >>> model = TraceNormRegressor().fit(X, y)
    >>> int(mode_patterns(model, X, 0)[:, 0].argmax())
    1
    """
    estimator = final_estimator(model)
    shape = estimator.sample_shape_
    axes = model_axes(model)
    mode = mode_index(axes, mode)
    samples = _Residuals(model, X, covariates, groups)
    scales = scales_of_features(model, samples.features).chosen(per_sd)
    vectors, sizes = mode_spectrum(estimator, mode, scales).vectors, scales.along(mode)
    tensor = unfold(mode_tensor(estimator, mode), mode + 1)
    partners = np.moveaxis((vectors * sizes).T @ tensor, 1, 0)
    signals = samples.collect(partial(_signals, shape, mode), ratio(vectors, sizes), partners)
    # Whitening differs between bands, so the sum over the other modes has to wait for the map.
    spread = samples.total(partial(_spread, shape, mode), np.moveaxis(signals, 0, -1), partners)
    others = [size for k, size in enumerate(shape) if k != mode]
    spread = np.moveaxis(spread.reshape(len(spread), shape[mode], *others), 1, mode + 1)
    steps = samples.steps_back
    if not all(isinstance(step, TensorScaler) for step in steps):
        scales = samples.scales().chosen(per_sd)
    elif scales.per_sd:
        # Scaling changes nothing that is per SD.
        steps = []
    for step in steps:
        if isinstance(step, TensorScaler):
            spread = spread * step.scale_
        elif isinstance(step, Recentre):
            spread = step.reference_ @ step.whitening_ @ spread if mode == 0 else spread
        elif mode >= len(shape) - 2:
            root = step.reference_ @ step.whitening_
            spread = root @ spread if mode == len(shape) - 2 else spread @ root.mT
    patterns = spread.sum(axis=tuple(k + 1 for k in range(len(shape)) if k != mode)).T
    patterns = ratio(patterns, scales.along(mode))
    patterns = ratio(patterns, np.linalg.norm(patterns, axis=0))
    components = Axis("component", unit="per SD" if scales.per_sd else None)
    return labelled(patterns, Labelling((axes[mode], components)))


def _class_contrasts(decisions: Floats, scores: Floats, loss: str) -> Floats:
    """Return the samples' weights that set each class against the others.

    The classes' scores are often nearly collinear. A regression on them, jointly or one by one,
    then gives a class the pattern of another, or the wrong sign.
    """
    members = softmax(decisions * (_HINGE_GAIN if loss == "hinge" else 1.0), axis=1)
    shares = members.mean(axis=0)
    contrasts = ratio(members - shares, shares * (1 - shares))
    # What all classes' scores have in common decides nothing.
    rises = (contrasts * (scores - scores.mean(axis=1, keepdims=True))).sum(axis=0)
    return np.asarray(ratio(contrasts, rises.mean()))


class _Residuals:
    """Linear work on the samples less their mean and what the covariates explain of them.

    Those are projected out of the work's results or weights, which are small, and never out of X.
    Constant entries come out as exactly zero.
    """

    def __init__(self, model: object, X: object, covariates: object, groups: object) -> None:
        estimator = final_estimator(model)
        first, last = split_steps(model, of_pattern=True)
        self._model, self._inputs = model, transformed(first, X, groups)
        self.steps_back = last[::-1]
        self.features = samples = features(estimator, transformed(last, self._inputs, groups))
        count = len(samples)
        if count < 2:
            raise ValueError("A pattern is a covariance, so X needs at least two samples; got one.")
        # An offset is no part of what the model extracts from X, so any will do.
        offset = 0.0 if hasattr(estimator, "has_offset_") else None
        basis = Basis.of(Covariates.like(estimator, covariates, count, offset).encoded, centre=True)
        self._terms = {"covariates": covariates, "offset": offset}
        self._columns = np.vstack([np.ones(count), basis.columns]) / math.sqrt(count)
        self._differences = samples.scaled(samples[0].astype(np.float64))

    def class_scores(self) -> Floats:
        """Return a classifier's whole scores, with the intercept and the covariates."""
        classifier: Any = final_estimator(self._model)
        return np.asarray(classifier.decision_function(self.features, **self._terms))

    def scales(self) -> Scales:
        """Return the scales of the samples to which a pattern is mapped back."""
        if not self.steps_back:
            return pattern_scales(self._model, self.features)
        step = self.steps_back[-1]
        inputs = wrap_like(step, self._inputs, step.sample_shape_, finite=False, far=None)
        return pattern_scales(self._model, inputs.for_numpy())

    def collect(self, work: Callable[..., list[Floats]], *arguments: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            (values,) = self._differences.collect(work, *arguments)
        if not np.isfinite(values).all():
            self.features.require_finite()
        return self._remove(values.T).T

    def total(self, work: Callable[..., Floats], values: Floats, *arguments: Floats) -> Floats:
        return self._differences.total(work, self._remove(values), *arguments)

    def _remove(self, values: Floats) -> Floats:
        return np.asarray(values - values @ self._columns.T @ self._columns)


def _signals(
    shape: Shape, mode: int, panel: Floats, vectors: Floats, partners: Floats
) -> list[Floats]:
    """Return what each vector adds to each output, as `(n, rank, outputs)`."""
    filtered = np.moveaxis(vectors.T @ unfold(panel.reshape(-1, *shape), mode + 1), 1, 0)
    return [np.moveaxis(filtered @ partners.mT, 1, 0)]


def _spread(shape: Shape, mode: int, panel: Floats, signals: Floats, partners: Floats) -> Floats:
    """Return `(rank, n_k, rest)`: the fibres, weighted by each vector's signals and partners."""
    fibres = unfold(panel.reshape(-1, *shape), mode + 1)
    weights = np.ascontiguousarray((signals.mT @ partners).transpose(2, 0, 1))
    return np.moveaxis(weights @ np.ascontiguousarray(fibres.transpose(2, 0, 1)), 0, -1)
