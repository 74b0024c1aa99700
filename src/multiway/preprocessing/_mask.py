"""Hiding entries of the samples, as the first step of a model."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from multiway._base.types import Shape, Values
from multiway._data.axes import Axes, match
from multiway._data.columns import to_host
from multiway._data.labelled import Labelling, labelled, split_tensor
from multiway._data.wrapping import ReadsInPlace, as_given, wrap_for_fit, wrap_like
from multiway._estimators.pipelines import prefixed
from multiway.preprocessing._transformer import TensorTransformer


class Mask(ReadsInPlace, TensorTransformer):
    """Set the entries outside a mask to zero, even if they hold NaN or infinity.

    Samples keep their shape and dtype. X on disk or on a cluster stays there, and `transform`
    then returns a view that the estimators read in blocks, and `np.asarray` loads.

    Parameters
    ----------
    mask : array-like of a sample's shape, apart from modes of size 1
        Entries are kept where it is neither zero nor NaN. If both it and X are labelled, it is put
        in the order of X.

    Attributes
    ----------
    mask_ : ndarray of bool, of shape `sample_shape_`
        True where entries are kept.
    peak_range_ : None
        The magnitude of the samples is left to the next step.
    sample_shape_, axes_, n_features_in_, feature_names_in_
        As in `TensorScaler`.

    Examples
    --------
    >>> Mask([1, 0, 1]).fit_transform([[2.0, float("nan"), 3.0]])
    array([[2., 0., 3.]])
    """

    _takes_vectors = _takes_nan = True

    def __init__(self, mask: ArrayLike) -> None:
        self.mask = mask

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Check the mask against the shape of the samples. Their values, and y, are ignored."""
        given, axes = split_tensor(self.mask)
        values = np.asarray(np.ma.filled(to_host(given), 0))
        if values.dtype.kind not in "biuf":
            raise ValueError(
                f"mask must be an array of booleans or numbers; got {type(self.mask).__name__} of "
                f"dtype {values.dtype}. For a file, use multiway.io.read_tensor."
            )
        samples = wrap_for_fit(self, X, finite=False)
        shape, wanted = samples.shape[1:], samples.labelling.axes
        if axes is not None and wanted is not None:
            arrangement = match(
                _longer_than_1(wanted, shape), _longer_than_1(axes, values.shape), "X", "mask"
            )
            values = arrangement.apply(values.squeeze()[np.newaxis])[0]
        if [n for n in values.shape if n != 1] != [n for n in shape if n != 1]:
            raise ValueError(f"mask has shape {values.shape}, but the samples have {shape}.")
        inside = (np.nan_to_num(values) != 0).reshape(shape)
        if not inside.any():
            raise ValueError("mask keeps nothing: it is zero or NaN everywhere.")
        self.mask_, self.sample_shape_ = inside, shape
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Mask samples of `sample_shape_`. NaN within the mask is left for the next step."""
        check_is_fitted(self)
        samples = wrap_like(self, X, self.sample_shape_, finite=False).for_numpy()
        masked = samples.masked(self.mask_)
        return as_given(masked.loaded() if samples.in_memory else masked, samples)


def _longer_than_1(axes: Axes, shape: Shape) -> Axes:
    return tuple(axis for axis, size in zip(axes, shape, strict=True) if size != 1)


def with_mask(model: BaseEstimator, mask: Values, axes: Axes | None = None) -> Pipeline:
    """Put a fitted `Mask` before a model that was fitted to masked samples with these axes."""
    return prefixed(Mask(mask).fit(labelled(mask[np.newaxis], Labelling(axes))), model)
