"""Filling the missing entries of samples of any order."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from multiway._algebra.arrays import row_blocks
from multiway._algebra.symmetry import Pair
from multiway._base.names import first_few
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Indices, Values
from multiway._base.warnings import EmptySampleWarning, warn
from multiway._data import blocks
from multiway._data.local import MappedSamples
from multiway._data.samples import Samples
from multiway._data.wrapping import ReadsInPlace, as_given, wrap_for_fit, wrap_like
from multiway._solvers.gaps import GapModel, ModeCovariance, fit_gap_model
from multiway.preprocessing._transformer import TensorTransformer


class TensorImputer(ReadsInPlace, TensorTransformer):
    """Fill NaN with what the rest of the sample predicts along every mode.

    The samples are modelled as normal, with a mean for each entry, a scale for each slice, and a
    covariance for each mode. A gap gets its conditional mean, given the sample's observed entries,
    which are returned untouched. Gaps may be scattered entries, whole slices, or regions that no
    sample has. The masked entries of a masked array are gaps too; infinity is refused.

    There is nothing to tune, y is not used, and channels may be in different units. A wild value,
    about 30 standard deviations out, is not learnt from, so it spoils no other sample. Such values
    count as real events if over 3% of the samples have them. X on disk or on a cluster is read in
    blocks.

    Attributes
    ----------
    mean_ : ndarray of shape `sample_shape_`
        The mean of each entry, which is what a sample with nothing observed gets.
    scale_ : ndarray of shape `sample_shape_`
        The modelled standard deviation of each entry; zero where it is constant.
    missing_share_ : float
        The share of the training values that were missing.
    observed_ : ndarray of bool, of shape `sample_shape_`
        True where any training sample had a value.
    eigenvectors_, eigenvalues_ : list of ndarray
        Of each mode's covariance. A mode longer than 192 has its 64 leading vectors, and one more
        value for all the other directions.
    symmetric_modes_ : tuple of two int, or None
        Modes, counted from the end, whose exchange left the training samples as they were. A gap
        then takes the value of its mirror image, or both get the same fill.
    sample_shape_, n_features_in_, feature_names_in_
        As in `TensorScaler`.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(50, 1, 1)) + np.arange(12.0).reshape(3, 4)
    >>> X[0] = np.arange(1.0, 13.0).reshape(3, 4)
    >>> X[0, 1] = np.nan
    >>> TensorImputer().fit_transform(X)[0, 1].round(1)
    array([5., 6., 7., 8.])
    """

    _takes_vectors = _takes_nan = True

    mean_: Floats
    scale_: Floats
    observed_: Values
    missing_share_: float
    eigenvectors_: list[Floats]
    eigenvalues_: list[Floats]
    symmetric_modes_: Pair | None

    @single_threaded_blas
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the mean, the scale and the covariances from the entries of X that are not NaN.

        X is `(n_samples, n_0, ...)`, and y is ignored.
        """
        samples = wrap_for_fit(self, with_nan(X), finite=False).for_numpy()
        counts, n_entries = gap_counts(samples), math.prod(samples.shape[1:])
        has_values, self.missing_share_ = counts < n_entries, float(counts.mean() / n_entries)
        if not has_values.any():
            raise ValueError("X is NaN everywhere, so there is nothing to fill its gaps from.")
        model = fit_gap_model(samples, has_values.astype(np.float64))
        self.mean_, self.scale_, self.observed_ = model.mean, model.scale, model.seen
        self.eigenvectors_, self.eigenvalues_ = map(list, zip(*model.modes, strict=True))
        self.symmetric_modes_, self.sample_shape_ = model.pair, samples.shape[1:]
        for mode, size in enumerate(self.sample_shape_):
            unseen = np.flatnonzero(~np.moveaxis(model.seen, mode, 0).reshape(size, -1).any(axis=1))
            if len(unseen):
                warn(
                    f"Mode {mode} has no value in any sample at index {first_few(unseen, 10)}. "
                    "Such a slice is filled with constants, which tell a model nothing."
                )
        return self

    @single_threaded_blas
    def transform(self, X: ArrayLike) -> Any:
        """Fill the gaps. A sample with nothing observed gets the mean, and a warning names it.

        The result has the shape of X, and is float32 if X is and otherwise float64. For a Zarr,
        HDF5 or Dask array, or a memory map of 512 MiB or more, it is a view that the estimators
        read in blocks, and `np.asarray` loads. If X has gaps, that is a view of a temporary file as
        large as X, in the folder that `TMPDIR` names.
        """
        check_is_fitted(self)
        samples = wrap_like(self, with_nan(X), self.sample_shape_, finite=False).for_numpy()
        counts, varies = gap_counts(samples), self.scale_ > 0
        # Constant entries, such as the zeros outside a mask, tell nothing of a sample.
        if counts.max() >= varies.sum():
            empty = np.flatnonzero(are_empty(samples, varies))
            if len(empty):
                which = f"sample {first_few(empty, 10)} of {len(samples)}, counting from 0"
                warn(empty_text(which), EmptySampleWarning)
        modes = list(map(ModeCovariance, self.eigenvectors_, self.eigenvalues_))
        model = GapModel(self.mean_, self.scale_, self.observed_, self.symmetric_modes_, modes)
        dtype = np.dtype(np.float32 if samples.dtype == np.float32 else np.float64)
        fill = partial(model.filled, dtype=dtype)
        if samples.in_memory:
            return as_given(fill(samples.loaded()), samples, self.axes_)
        filled = filled_on_disk(fill, samples, dtype) if counts.any() else samples
        return as_given(filled, samples, self.axes_)


def are_empty(samples: Samples, entries: Values | None) -> Values:
    """Tell which samples are NaN in all of the flagged entries or, if none is, everywhere."""
    columns = np.flatnonzero(entries) if entries is not None and entries.any() else slice(None)
    return samples.for_numpy().collect(partial(_all_nan, columns))[0]


def _all_nan(columns: Indices | slice, panel: Values) -> list[Values]:
    runs = row_blocks(*panel.shape)
    return [np.concatenate([np.isnan(panel[rows][:, columns]).all(axis=1) for rows in runs])]


def empty_text(which: str) -> str:
    return (
        f"Nothing is observed in {which}. Such a sample is filled with the mean, so its prediction "
        "tells nothing."
    )


def with_nan(X: Any) -> Any:
    """Turn the masked entries of an array, or of a list of arrays, into NaN."""
    if isinstance(X, (list, tuple)) and any(map(np.ma.isMaskedArray, X)):
        return list(map(with_nan, X))
    if not np.ma.isMaskedArray(X):
        return X
    return np.ma.filled(X.astype(np.float64) if X.dtype.kind in "biu" else X, np.nan)


def gap_counts(samples: Samples) -> Indices:
    """Return the number of NaN in each sample, and refuse infinity."""
    counts, is_infinite = samples.collect(_survey)
    if is_infinite.any():
        index = int(is_infinite.argmax())
        entry = tuple(np.argwhere(np.isinf(samples[index]))[0].tolist())
        raise ValueError(
            f"X contains infinity, first in sample {index} at entry {entry}. Only NaN marks a gap: "
            "replace such values with NaN, drop those samples, or leave the entries out with Mask."
        )
    return counts


def _survey(panel: Values) -> list[Values]:
    runs = [panel[rows] for rows in row_blocks(*panel.shape)]
    return [
        np.concatenate([np.isnan(run).sum(axis=1) for run in runs]),
        np.concatenate([np.isinf(run).any(axis=1) for run in runs]),
    ]


def filled_on_disk(
    fill: Callable[[Values], Values], samples: Samples, dtype: np.dtype[Any]
) -> Samples:
    """Fill the samples once, as filling them on each of a solver's passes would take too long."""
    with tempfile.TemporaryFile() as file:
        try:
            for rows in row_blocks(len(samples), math.prod(samples.shape[1:]), blocks.PANEL // 2):
                file.write(fill(samples.read(rows)).data)
            file.flush()
        except OSError as error:
            error.add_note(
                f"The filled X takes {samples.size * dtype.itemsize / 1e9:.1f} GB in "
                f"{tempfile.gettempdir()}. If that is full, set TMPDIR to another folder."
            )
            raise
        # The map keeps the file, which goes when the map does.
        return MappedSamples(np.memmap(file, dtype, "r", shape=samples.shape))
