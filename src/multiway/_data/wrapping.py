"""The boundary: the one place that asks what kind of object X is, and checks it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, check_array
from sklearn.utils.validation import validate_data

from multiway._algebra.arrays import is_foreign, to_numpy
from multiway._base.types import Floats, Shape, Values
from multiway._data import magnitudes
from multiway._data.axes import Axes, match
from multiway._data.columns import to_host
from multiway._data.device import DeviceSamples, lacks_float64
from multiway._data.labelled import labelled, split_labels
from multiway._data.local import ArraySamples, LocalSamples, MappedSamples
from multiway._data.multiblock import is_dict_of_blocks
from multiway._data.samples import Samples, unmasked


class ReadsInPlace:
    """Marks an estimator or a transformer that can do without all of X in memory."""


def wrap(X: object, *, estimator: object = None, finite: bool = True) -> Samples:
    """Return X as samples `(n_samples, n_0, ...)`, without copying an array.

    X on disk, on a GPU or on a cluster stays unread. Whoever reads it calls `require_finite` on
    getting a result that is not finite. X in memory is checked now, if it must be `finite`.
    """
    X, labelling = split_labels(X)
    if estimator is not None and (labelling.blocks or is_dict_of_blocks(X)):
        raise ValueError(
            f"X is a dict of blocks, which {type(estimator).__name__} cannot take. Use "
            "TensorStackClassifier or TensorStackRegressor, with no steps before it."
        )
    if isinstance(X, Samples):
        return X
    unread = in_place(X)
    if unread is not None:
        return unread.labelled(labelling)
    X = to_numpy(X)
    if isinstance(X, (list, tuple)) or (isinstance(X, np.ndarray) and X.dtype == object):
        X = _stack(X)
    if isinstance(X, np.ma.MaskedArray):
        X = unmasked(X)
    array = check_array(
        X, allow_nd=True, ensure_all_finite=False, estimator=estimator, input_name="X"
    )
    if 0 in array.shape:
        raise ValueError(f"X has shape {array.shape}: its samples have no entries.")
    samples = ArraySamples(array if array.dtype.kind in "biuf" else array.astype(np.float64))
    if finite and not labelling.blocks:
        samples.require_finite()
    return samples.labelled(labelling)


def in_place(X: Any) -> Samples | None:
    """Return X if it is wrapped already or stays where it lies, and None for anything else."""
    if isinstance(X, Samples):
        return X
    library = type(X).__module__.partition(".")[0]
    if library == "xarray":
        values, labelling = split_labels(X)
        unread = in_place(values)
        return None if unread is None else unread.labelled(labelling)
    stored = library in ("dask", "h5py", "zarr") and hasattr(X, "chunks")
    if lacks_float64(X) or not (stored or isinstance(X, np.memmap) or is_foreign(X)):
        return None
    if np.isnan(X.shape).any():
        raise ValueError("The sizes of X's chunks are unknown; call X.compute_chunk_sizes() first.")
    if len(X.shape) < 2 or 0 in X.shape:
        raise ValueError(
            f"X has shape {tuple(X.shape)}, but needs samples along axis 0, and their entries "
            "along at least one more axis."
        )
    if is_foreign(X):
        return DeviceSamples(X)
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, but its dtype is {X.dtype}.")
    if library == "dask" and "distributed" in sys.modules:
        client = None
        with suppress(ValueError):
            client = sys.modules["distributed"].get_client()
        if client is not None:
            from multiway._data.cluster import ClusterSamples

            return ClusterSamples(X, client)
    return MappedSamples(X) if isinstance(X, np.memmap) else LocalSamples(X)


def in_memory(samples: Samples) -> Samples:
    """Load the samples, for a step that cannot read them in blocks, and check them."""
    return samples if samples.in_memory else wrap(samples.loaded()).labelled(samples.labelling)


def on_one_scale(samples: Samples, scales: dict[int, Floats] | None = None) -> Samples:
    """Divide each type of channel by these `magnitudes.type_scales`, or by the samples' own."""
    scales = magnitudes.type_scales(samples) if scales is None else scales
    if not scales:
        return samples
    shape = samples.shape[1:]
    scaled = samples.for_numpy().scaled(np.zeros(shape), magnitudes.entry_scales(scales, shape))
    return in_memory(scaled) if samples.in_memory else scaled


def wrap_for_fit(estimator: Any, X: object, *, finite: bool = True) -> Samples:
    """Wrap X, and record on the estimator its axes, its magnitude and scikit-learn's attributes.

    X that is not in memory stays unread, since it may yet prove too large: see `record_peaks`.
    """
    samples = wrap(X, estimator=estimator, finite=finite)
    validate_data(estimator, _with_names(X, samples), skip_check_array=True)
    estimator.axes_ = samples.labelling.axes
    estimator.peak_range_ = None
    if finite and samples.in_memory:
        record_peaks(estimator, samples)
    return samples


def record_peaks(estimator: Any, samples: Samples) -> None:
    """Keep the magnitude of the samples that were fitted, unless `wrap_for_fit` has."""
    estimator.peak_range_ = estimator.peak_range_ or magnitudes.peak_range(samples)


def aligned(X: Any, fitted: Axes | None) -> Any:
    """Return X with its modes and labels in the fitted order, or say what differs.

    X without labels, or for a fit without any, is taken as it is.
    """
    values, labelling = split_labels(X, fitted)
    if fitted is not None and labelling.axes is not None:
        arrangement = match(fitted, labelling.axes)
        labelling = replace(labelling, axes=arrangement.axes(labelling.axes))
        if not arrangement.changes_nothing:
            if values is X and hasattr(X, "columns"):
                return _safe_indexing(X, arrangement.orders[0], axis=1)
            values = arrangement.apply(values.loaded() if isinstance(values, Samples) else values)
    if values is X or not labelling:
        return values
    return wrap(values, finite=False).labelled(labelling).unwrapped()


def wrap_like(
    estimator: object,
    X: object,
    expected: Shape,
    *,
    finite: bool = True,
    far: float | None = magnitudes.FAR,
) -> Samples:
    """Wrap X in the order of the estimator's axes, and check its shape and its magnitude.

    `far` is the factor in magnitude that brings a warning. The magnitude of X that is not in memory
    is left to whoever reads it.
    """
    expected = tuple(expected)
    if getattr(X, "shape", None) != expected:
        X = aligned(X, getattr(estimator, "axes_", None))
    if getattr(X, "shape", None) == expected:
        raise _missing_sample_axis(expected)
    samples = wrap(X, estimator=estimator, finite=finite)
    if samples.shape == expected:
        raise _missing_sample_axis(expected)
    if samples.shape[1:] != expected:
        name = type(estimator).__name__
        message = (
            f"X has samples of shape {samples.shape[1:]}, but {name} was fitted on {expected}."
        )
        if samples.ndim == 2 and len(expected) == 1:
            # scikit-learn's own wording, and its account of differing column names, come first.
            try:
                validate_data(estimator, X, reset=False, skip_check_array=True)
            except ValueError as error:
                message = f"{error} {message}"
        raise ValueError(message)
    validate_data(estimator, _with_names(X, samples), reset=False, skip_check_array=True)
    fitted = getattr(estimator, "peak_range_", None)
    if far and fitted and samples.in_memory and not samples.labelling.is_far:
        (peaks,) = samples.collect(magnitudes.peaks)
        if magnitudes.warn_if_far(peaks, fitted, far):
            return samples.labelled(replace(samples.labelling, is_far=True))
    return samples


def as_given(values: Values | Samples, like: Samples, axes: Axes | None = None) -> Any:
    """Return a transformer's result with the metadata of its input, and these axes or else its own.

    An input without axes gives a result without any.
    """
    labelling = like.labelling
    if labelling.axes is not None and axes is not None:
        labelling = replace(labelling, axes=axes)
    if isinstance(values, Samples):
        return values.labelled(labelling)
    return labelled(values, labelling)


def _with_names(X: object, samples: Samples) -> object:
    return X if hasattr(type(X), "columns") else samples.unwrapped()


def _missing_sample_axis(shape: Shape) -> ValueError:
    return ValueError(
        f"X has shape {shape}, which is that of one sample. Reshape your data: "
        "add the sample axis with X[np.newaxis]."
    )


def _stack(given: Sequence[Any] | Values) -> object:
    """Turn a sequence of samples into one array, naming the first that does not fit."""
    if getattr(given, "ndim", 1) != 1 or len(given) == 0:
        return given
    samples = to_host(list(given))
    first = np.shape(samples[0])
    for index, sample in enumerate(samples):
        if np.shape(sample) != first:
            raise ValueError(
                f"Samples must all have one shape, but sample {index} has {np.shape(sample)} "
                f"and sample 0 has {first}. For clips of different lengths, "
                "use multiway.preprocessing.FrameSampler."
            )
    if any(np.ma.isMaskedArray(sample) for sample in samples):
        return np.ma.stack(samples)
    return np.asarray(samples)
