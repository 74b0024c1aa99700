"""Centring and scaling of samples of any order."""

from __future__ import annotations

import itertools
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from multiway._base.parameters import check_flag
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Indices
from multiway._data import products
from multiway._data.axes import Axes, Axis, has_several_types
from multiway._data.columns import check_sample_weight
from multiway._data.pairing import pairs_by_id
from multiway._data.samples import Samples
from multiway._data.wrapping import (
    ReadsInPlace,
    aligned,
    as_given,
    in_memory,
    record_peaks,
    wrap,
    wrap_for_fit,
    wrap_like,
)
from multiway.preprocessing._transformer import TensorTransformer

# A spread below this fraction of an entry's mean is rounding error.
_ROUNDING = 4 * np.finfo(np.float64).eps


class TensorScaler(ReadsInPlace, TensorTransformer):
    """Centre every entry of the samples, and divide all entries by one number.

    Maps X of shape `(n_samples, n_0, ...)` to `(X - mean_) / scale_`. The entries of the
    training data then have mean 0, and their variances average 1. X on disk or on a cluster is
    read in blocks, and `transform` then returns a view that the estimators read in the same way.

    If X has several types of channel, as MNE's epochs of MEG and EEG do, each type has its own
    number.

    Parameters
    ----------
    per_entry : bool, default=False
        Divide each entry by its own standard deviation instead. This suits entries in
        different units, but changes the rank of the coefficient that is sought, and usually
        costs accuracy on covariances.

    Attributes
    ----------
    mean_ : ndarray of shape `sample_shape_`
        The mean of each entry.
    scale_ : float, or ndarray of shape `sample_shape_` with `per_entry=True` or several types
        The root of the entries' mean variance, or each entry's standard deviation. Always
        positive: a constant entry takes the common scale, and if all are constant, that is
        the largest absolute value in X (1 if X is zero).
    sample_shape_ : tuple of int
        The shape of one sample.
    axes_ : tuple of Axis or None
        What each mode of the input means, if it was labelled.
    peak_range_ : (float, float) or None
        The range of the samples' largest absolute values. New ones far outside bring a warning.
    n_features_in_ : int
        The size of the first mode.
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame with string names.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(5.0, 3.0, size=(40, 4, 6))
    >>> round(float(TensorScaler().fit_transform(X).std()), 6)
    1.0
    """

    _takes_vectors = True

    mean_: Floats
    scale_: Floats | float

    def __init__(self, *, per_entry: bool = False) -> None:
        self.per_entry = per_entry

    @single_threaded_blas
    @pairs_by_id
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the mean and the scale; y is ignored.

        `sample_weight` has a number for each sample, and an integer acts as that many copies.
        """
        check_flag("per_entry", self.per_entry)
        samples = wrap_for_fit(self, X).for_numpy()
        weights = check_sample_weight(sample_weight, len(samples))
        if not weights.all():
            samples, weights = samples.take(np.flatnonzero(weights)), weights[weights > 0]
        mean, variance = _moments(samples, weights)
        if not np.isfinite(mean).all():
            samples.require_finite()
        record_peaks(self, samples)
        constant = np.sqrt(variance) <= _ROUNDING * np.abs(mean)
        variance[constant] = 0.0
        common = _common_scale(mean, variance, samples.labelling.axes or ())
        self.sample_shape_, self.mean_ = mean.shape, mean
        self.scale_ = np.where(constant, common, np.sqrt(variance)) if self.per_entry else common
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Centre and scale samples of `sample_shape_`, in float64.

        For a Zarr, HDF5 or Dask array, or a memory map of 512 MiB or more, the result is a view
        that scales samples as they are read, and keeps float32. `np.asarray` loads it.
        """
        check_is_fitted(self)
        samples = wrap_like(self, X, self.sample_shape_, finite=False).for_numpy()
        if not samples.in_memory:
            return as_given(samples.scaled(self.mean_, self.scale_), samples)
        samples.require_finite()
        scaled = np.subtract(samples.loaded(), self.mean_, dtype=np.float64)
        scaled /= self.scale_
        return as_given(scaled, samples)

    def inverse_transform(self, X: ArrayLike) -> Any:
        """Return scaled samples of `sample_shape_` to their original units, in float64."""
        check_is_fitted(self)
        X = aligned(X, self.axes_)
        samples = in_memory(wrap(X, estimator=self))
        if samples.shape[1:] != self.mean_.shape or hasattr(X, "columns"):
            # This raises, or checks the column names. It is skipped for a plain array of the
            # right shape, as `transform` returns, because it would warn that names are missing.
            wrap_like(self, X, self.sample_shape_, far=None)
        restored = np.multiply(samples.loaded(), self.scale_, dtype=np.float64)
        restored += self.mean_
        return as_given(restored, samples)


def _common_scale(mean: Floats, variance: Floats, axes: Axes) -> Floats | float:
    """Return the root of the mean variance: of all entries, or within each type of channel."""

    def scale(entries: Any) -> float:
        # The fallbacks are in the units of X, so that new samples stay free of units too.
        return float(np.sqrt(variance[entries].mean()) or np.abs(mean[entries]).max() or 1.0)

    if not any(map(has_several_types, axes)):
        return scale(...)
    members = [_by_type(axis, size) for axis, size in zip(axes, mean.shape, strict=True)]
    scales = np.empty(mean.shape)
    for block in itertools.product(*members):
        scales[np.ix_(*block)] = scale(np.ix_(*block))
    return scales


def _by_type(axis: Axis, size: int) -> list[Indices]:
    """Return a mode's entries of each type of channel, or all of them together."""
    if axis.types is None:
        return [np.arange(size)]
    return [np.flatnonzero(axis.types == kind) for kind in np.unique(axis.types)]


def _moments(X: Samples, weights: Floats) -> tuple[Floats, Floats]:
    """Return the weighted mean and variance of each entry, in two passes over X."""
    weights = weights / weights.sum()
    # Subtract one sample before averaging, so that the mean of a constant entry is exact.
    origin = X[weights.argmax()].astype(np.float64)
    with np.errstate(invalid="ignore"):
        shift = X.scaled(origin).total(products.adjoint, weights[None])
        mean = origin + shift.reshape(origin.shape)
        squares = X.total(products.squared_deviations, weights, mean.ravel())
    return mean, squares.reshape(mean.shape)
