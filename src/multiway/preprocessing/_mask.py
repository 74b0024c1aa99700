"""Hiding entries of the samples, as the first step of a model."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from multiway._base.names import first_few
from multiway._base.types import Floats, Shape, Values
from multiway._base.warnings import warn
from multiway._data import products
from multiway._data.axes import Axes, match
from multiway._data.background import find_foreground, with_edges_filled
from multiway._data.columns import to_host
from multiway._data.labelled import Labelling, labelled, split_tensor
from multiway._data.samples import Samples
from multiway._data.wrapping import ReadsInPlace, as_given, wrap, wrap_for_fit, wrap_like
from multiway._estimators.pipelines import prefixed
from multiway.preprocessing._imputer import filled_on_disk
from multiway.preprocessing._transformer import TensorTransformer


class Mask(ReadsInPlace, TensorTransformer):
    """Set the entries outside a mask to zero, even if they hold NaN or infinity.

    Samples keep their shape and dtype. X on disk or on a cluster stays there, and `transform`
    then returns a view that the estimators read in blocks, and `np.asarray` loads.

    Parameters
    ----------
    mask : array-like of a sample's shape, apart from modes of size 1, optional
        Entries are kept where it is neither zero nor NaN. If both it and X are labelled, it is put
        in the order of X. By default `fit` finds it, and leaves out the entries that are NaN or
        infinite in every sample: outside the brain, a diagonal or a triangle. If the only other
        gaps are a ragged edge of that region, as with each subject's own brain mask, it leaves out
        those too. To have `TensorImputer` fill such an edge, give `np.isfinite(X).any(axis=0)`.

    Attributes
    ----------
    mask_ : ndarray of bool, of shape `sample_shape_`
        True where entries are kept.
    edge_fill_ : ndarray of shape `sample_shape_`, or None
        The mean of the samples, if the mask was found and has an edge. A new sample that ends
        before that edge gets it for what it lacks, with a warning, if it has half of the entries.
    peak_range_ : None
        The magnitude of the samples is left to the next step.
    sample_shape_, axes_, n_features_in_, feature_names_in_
        As in `TensorScaler`.

    Examples
    --------
    >>> Mask([1, 0, 1]).fit_transform([[2.0, float("nan"), 3.0]])
    array([[2., 0., 3.]])
    >>> Mask().fit([[2.0, float("nan"), 3.0], [4.0, float("inf"), 5.0]]).mask_
    array([ True, False,  True])
    """

    _takes_vectors = _takes_nan = True

    edge_fill_: Floats | None = None

    def __init__(self, mask: ArrayLike | None = None) -> None:
        self.mask = mask

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Check the mask against the shape of the samples, or find it in them. y is ignored."""
        samples = wrap_for_fit(self, X, finite=False)
        if self.mask is None:
            foreground = find_foreground(samples)
            self.mask_, self.edge_fill_ = foreground.inside, foreground.edge_fill
        else:
            self.mask_, self.edge_fill_ = self._given_mask(samples), None
        self.sample_shape_ = samples.shape[1:]
        return self

    def _given_mask(self, samples: Samples) -> Values:
        given, axes = split_tensor(self.mask)
        values = np.asarray(np.ma.filled(to_host(given), 0))
        if values.dtype.kind not in "biuf":
            raise ValueError(
                f"mask must be an array of booleans or numbers; got {type(self.mask).__name__} of "
                f"dtype {values.dtype}. For a file, use multiway.io.read_tensor."
            )
        shape, wanted = samples.shape[1:], samples.labelling.axes
        if axes is not None and wanted is not None:
            arrangement = match(
                _longer_than_1(wanted, shape), _longer_than_1(axes, values.shape), "X", "mask"
            )
            values = arrangement.apply(values.squeeze()[np.newaxis])[0]
        if [n for n in values.shape if n != 1] != [n for n in shape if n != 1]:
            raise ValueError(f"mask has shape {values.shape}, but the samples have {shape}.")
        inside: Values = (np.nan_to_num(values) != 0).reshape(shape)
        if not inside.any():
            raise ValueError("mask keeps nothing: it is zero or NaN everywhere.")
        return inside

    def transform(self, X: ArrayLike) -> Any:
        """Mask samples of `sample_shape_`. Other NaN than an edge's is left for the next step."""
        check_is_fitted(self)
        samples = wrap_like(self, X, self.sample_shape_, finite=False).for_numpy()
        masked = samples.masked(self.mask_)
        if self.edge_fill_ is not None:
            masked = _filled(masked, self.mask_, self.edge_fill_)
        return as_given(masked.loaded() if samples.in_memory else masked, samples)


def _filled(samples: Samples, inside: Values, mean: Floats) -> Samples:
    """Continue the samples that end before the edge of the mask, and say so."""
    (was_whole,) = samples.collect(products.are_finite)
    if was_whole.all():
        return samples
    fill = partial(with_edges_filled, inside=inside, fill=mean)
    if samples.in_memory:
        filled = wrap(fill(samples.loaded()), finite=False)
    else:
        filled = filled_on_disk(fill, samples, samples.dtype)
    rows = np.flatnonzero(filled.collect(products.are_finite)[0] & ~was_whole).tolist()
    if rows:
        most = max(np.count_nonzero(~np.isfinite(samples[row])) for row in rows)
        warn(
            f"{len(rows)} of {len(samples)} samples lack entries at the edge of the mask, up to "
            f"{most:,} of {inside.sum():,}: rows {first_few(row + 1 for row in rows)}. They get "
            "the mean of the training samples there."
        )
    return filled


def _longer_than_1(axes: Axes, shape: Shape) -> Axes:
    return tuple(axis for axis, size in zip(axes, shape, strict=True) if size != 1)


def with_mask(
    model: BaseEstimator, mask: Values, axes: Axes | None = None, edge_fill: Floats | None = None
) -> Pipeline:
    """Put a fitted `Mask` before a model that was fitted to masked samples with these axes."""
    step = Mask(mask).fit(labelled(mask[np.newaxis], Labelling(axes)))
    step.edge_fill_ = edge_fill
    return prefixed(step, model)
