"""The logarithm of all entries, or of some markers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from multiway._base.names import first_few, split_names
from multiway._base.parameters import is_integer
from multiway._base.types import Indices, Values
from multiway._data.axes import Axes, find_labels, unknown_axes
from multiway._data.wrapping import as_given, wrap_for_fit, wrap_like
from multiway.preprocessing._transformer import TensorTransformer


class Log(TensorTransformer):
    """Take the natural logarithm of skewed, positive measurements, such as concentrations.

    NaN stays NaN, so a `TensorImputer` can follow. Zero and negative values are refused, except in
    entries that are zero in every training sample, as outside a mask. Those are left as they are.

    Parameters
    ----------
    labels : sequence of str or int, optional
        The slices to transform: labels along one mode, such as the names of markers, or places
        along the first mode, from 0. By default, every entry.

    Attributes
    ----------
    logged_ : ndarray of bool, of shape `sample_shape_`
        The entries that are transformed.
    sample_shape_, axes_, n_features_in_, feature_names_in_
        As in `TensorScaler`.

    Examples
    --------
    >>> import numpy as np
    >>> Log([1]).fit_transform(np.array([[5.0, 1.0], [-2.0, np.e]]))
    array([[ 5.,  0.],
           [-2.,  1.]])
    """

    _takes_vectors = _takes_nan = True

    logged_: Values

    def __init__(self, labels: Sequence[str | int] | str | None = None) -> None:
        self.labels = labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.labels is None
        return tags

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the entries to transform, and check that they are positive; y is ignored."""
        values = wrap_for_fit(self, X, finite=False).loaded()
        self.sample_shape_ = values.shape[1:]
        chosen = np.full(self.sample_shape_, self.labels is None)
        if self.labels is not None:
            mode, places = self._slices(self.axes_ or unknown_axes(chosen.ndim))
            np.moveaxis(chosen, mode, 0)[places] = True
        self.logged_ = chosen & (values != 0).any(axis=0)
        self._check_positive(values)
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Return samples of the same shape and axes: float32 if X is, and otherwise float64."""
        check_is_fitted(self)
        samples = wrap_like(self, X, self.sample_shape_, finite=False)
        values = samples.loaded().astype(np.float32 if samples.dtype == np.float32 else np.float64)
        self._check_positive(values)
        return as_given(np.log(values, out=values, where=self.logged_), samples)

    def _slices(self, axes: Axes) -> tuple[int, Indices]:
        given = list(np.ravel(np.array(self.labels, dtype=object)))
        if given and all(map(is_integer, given)):
            if not 0 <= min(given) <= max(given) < self.sample_shape_[0]:
                last = self.sample_shape_[0] - 1
                raise ValueError(f"Log: places along the first mode run from 0 to {last}.")
            return 0, np.array(given, np.intp)
        known = {
            k: a.labels.astype(str).tolist() for k, a in enumerate(axes) if a.labels is not None
        }
        if not known:
            raise ValueError(
                "X has no labels to choose among for the logarithm. Label a mode (--axes), or take "
                "that of every entry (--log all)."
            )
        wanted = split_names(given, whole=[label for each in known.values() for label in each])
        places = {mode: find_labels(wanted, labels) for mode, labels in known.items()}
        mode = max(places, key=lambda mode: np.sum(places[mode] >= 0))
        lacking = [name for name, place in zip(wanted, places[mode], strict=True) if place < 0]
        if lacking or not wanted:
            raise ValueError(
                f"X has no {first_few(lacking) or 'empty label'} to take the logarithm of. Choose "
                f"among {first_few(known[mode], 40)}."
            )
        return mode, places[mode]

    def _check_positive(self, values: Values) -> None:
        faults = np.argwhere((values <= 0) & self.logged_)
        if len(faults):
            sample, *entry = faults[0].tolist()
            axes = self.axes_ or unknown_axes(len(entry))
            labels = (
                k if a.labels is None else a.labels[k] for a, k in zip(axes, entry, strict=True)
            )
            raise ValueError(
                f"Negative values in data, and zeros, have no logarithm. X has {len(faults)}: the "
                f"first is {values[*faults[0]]:g} at ({first_few(labels)}) in sample {sample}, "
                "counting from 0. Leave that marker as it is, or give such values the limit of "
                "detection, or mark them as missing."
            )
