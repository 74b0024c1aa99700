"""The covariances of epochs' channels, in each band of frequencies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import butter, sosfiltfilt
from sklearn.covariance import shrunk_covariance
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from multiway._algebra.symmetry import symmetric_part
from multiway._base.parameters import check_between
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats
from multiway._data.axes import Axes, Axis
from multiway._data.blocks import sample_blocks
from multiway._data.columns import to_host
from multiway._data.magnitudes import type_scales
from multiway._data.samples import Samples
from multiway._data.wrapping import as_given, in_memory, wrap
from multiway.preprocessing._epochs import channels_of, check_epochs, check_sfreq, of_any_length
from multiway.preprocessing._transformer import TensorTransformer


class BandCovariances(TensorTransformer):
    """Filter epochs into frequency bands, and take the channels' covariance in each.

    Maps `(n_epochs, n_channels, n_times)` to `(n_epochs, n_bands, n_channels, n_channels)`.
    With `S` the `T` filtered time points of an epoch, less each channel's mean, a covariance
    is `S @ S.T / (T - 1)`. It equals its transpose bit for bit. The modes of the result are
    named "band", "channel" and "channel_2", unless X has its own name for the channels.

    If X has types of channel on different scales, as MNE's epochs of MEG and EEG do, each type is
    first divided by its standard deviation in `fit`.

    Parameters
    ----------
    sfreq : float
        The sampling frequency in Hz. It must be that of X, if X has times with a unit.
    bands : sequence of (low, high), or one (low, high)
        The pass bands in Hz, with `0 < low < high < sfreq / 2`. One band still gets a band
        axis. The default is the five bands from 7 to 18 Hz of Wimalawarne, Tomioka and
        Sugiyama (2016).
    order : int, default=4
        The order of the Butterworth filter, as in `scipy.signal.butter`. It runs forwards and
        backwards, so it shifts no phase. Epochs need more than `6 * order + 3` time points.
    window : (start, stop), default=None
        The part of the epoch to use, in seconds from its first time point. Both are rounded
        to the nearest time point, and `stop` is left out; None stands for that end of the
        epoch. The whole epoch is filtered first, which keeps the filter's transients outside
        the window.
    shrinkage : float, default=0.0
        From 0 to 1: replaces each covariance `C` by
        `(1 - shrinkage) * C + shrinkage * trace(C) / n_channels * I`. Leave it at 0 before
        `TangentSpace`, which has its own.

    Attributes
    ----------
    sos_ : ndarray of shape (n_bands, order, 6)
        The filters, as SciPy's second-order sections.
    scale_ : ndarray of shape (n_channels,) or None
        What each channel is divided by, if the types differ in scale.
    axes_, n_features_in_
        As in `TensorScaler`.

    Examples
    --------
    >>> import numpy as np
    >>> epochs = np.random.default_rng(0).standard_normal((10, 8, 320))
    >>> BandCovariances(160, [(8, 12), (13, 30)]).fit_transform(epochs).shape
    (10, 2, 8, 8)
    """

    def __init__(
        self,
        sfreq: float,
        bands: ArrayLike = ((7, 10), (9, 12), (11, 14), (13, 16), (15, 18)),
        *,
        order: int = 4,
        window: Sequence[float | None] | None = None,
        shrinkage: float = 0.0,
    ) -> None:
        self.sfreq = sfreq
        self.bands = bands
        self.order = order
        self.window = window
        self.shrinkage = shrinkage

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Design the filters. X tells only its channels and their scales, and y is ignored."""
        sfreq = check_sfreq(self.sfreq)
        check_scalar(self.order, "order", Integral, min_val=1)
        check_between("shrinkage", self.shrinkage, 1)
        bands = _check_bands(self.bands, sfreq)
        epochs = self._filterable(X)
        self._kept_times(epochs.shape[2])
        self.sos_: Floats = np.stack(
            [butter(self.order, band, "bandpass", fs=sfreq, output="sos") for band in bands]
        )
        self.n_features_in_: int = epochs.shape[1]
        self.scale_ = type_scales(epochs).get(0)
        self.axes_ = epochs.labelling.axes
        return self

    @single_threaded_blas
    def transform(self, X: ArrayLike) -> Any:
        """Return the covariances, in float64.

        The epochs have the channels seen in `fit`, and any number of time points. Labelled ones
        need the same start and rate, and another length brings a warning.
        """
        check_is_fitted(self)
        samples = self._filterable(of_any_length(X, self.axes_))
        epochs = samples.loaded()
        n_epochs, n_channels, n_times = epochs.shape
        if n_channels != self.n_features_in_:
            raise ValueError(
                f"X has epochs of shape {epochs.shape[1:]}, with {n_channels} channels, but "
                f"BandCovariances was fitted on ({self.n_features_in_}, n_times)."
            )
        kept = self._kept_times(n_times)
        filters = self.sos_.copy()  # SciPy refuses read-only filters, as a memory map gives.
        scale = getattr(self, "scale_", None)  # An older file has none.
        covariances = np.empty((n_epochs, len(filters), n_channels, n_channels))
        for rows in sample_blocks(epochs.shape):
            # Subtract the first time point, so that a flat channel filters to exactly 0.
            signals = np.subtract(epochs[rows], epochs[rows, :, :1], dtype=np.float64)
            if scale is not None:
                signals /= scale[:, np.newaxis]
            for band, sos in enumerate(filters):
                filtered = sosfiltfilt(sos, signals, padlen=self._padding())[..., kept]
                covariances[rows, band] = self._covariances(filtered)
        return as_given(covariances, samples, self._output_axes(samples.labelling.axes))

    def _output_axes(self, axes: Axes | None) -> Axes:
        edges = _check_bands(self.bands, check_sfreq(self.sfreq))
        bands = Axis("band", np.array([f"{low:g}-{high:g} Hz" for low, high in edges]))
        channels = channels_of(axes)
        return bands, channels, replace(channels, name=f"{channels.name}_2")

    def _covariances(self, signals: Floats) -> Floats:
        centred = signals - signals.mean(axis=-1, keepdims=True)
        covariances = centred @ centred.mT / (signals.shape[-1] - 1)
        if self.shrinkage:
            covariances = shrunk_covariance(covariances, float(self.shrinkage))
        return symmetric_part(covariances)

    def _padding(self) -> int:
        """Return the time points added at each end: SciPy's default for these filters."""
        return 6 * int(self.order) + 3

    def _filterable(self, X: object) -> Samples:
        epochs = check_epochs(in_memory(wrap(X, estimator=self)), check_sfreq(self.sfreq))
        if epochs.shape[2] <= self._padding():
            raise ValueError(
                f"The epochs are too short to filter: X of shape {epochs.shape} has "
                f"{epochs.shape[2]} time points on its last axis, and order={self.order} needs "
                f"at least {self._padding() + 1}."
            )
        return epochs

    def _kept_times(self, n_times: int) -> slice:
        """Return the time points inside the window."""
        if self.window is None:
            return slice(None)
        sfreq = check_sfreq(self.sfreq)
        try:
            first, last = self.window
            start = 0 if first is None else round(float(first) * sfreq)
            stop = n_times if last is None else round(float(last) * sfreq)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(
                f"window must be None or (start, stop) in seconds, not {self.window!r}."
            ) from None
        if not (0 <= start <= n_times and 0 <= stop <= n_times):
            raise ValueError(
                f"window={self.window!r} reaches outside the epochs, which last "
                f"{n_times / sfreq:g} s ({n_times} time points at {sfreq:g} Hz). "
                "It counts seconds from an epoch's first time point, not from the cue."
            )
        if stop - start < 2:
            raise ValueError(
                f"window={self.window!r} must be (start, stop) with at least 2 time points "
                f"between them at {sfreq:g} Hz."
            )
        return slice(start, stop)


def _check_bands(bands: Any, sfreq: float) -> Floats:
    """Return the bands as an `(n_bands, 2)` array of edges that can be filtered."""
    malformed = f"bands must be (low, high) in Hz, or a sequence of such pairs, not {bands!r}."
    try:
        edges = np.array(to_host(bands), dtype=np.float64, ndmin=2)
    except (TypeError, ValueError):
        raise ValueError(malformed) from None
    if edges.shape[1:] != (2,) or edges.size == 0 or np.isnan(edges).any():
        raise ValueError(malformed)
    for index, (low, high) in enumerate(edges):
        band = f"Band {index}, ({low:g}, {high:g}) Hz,"
        if low >= high:
            raise ValueError(f"{band} is reversed or empty: write it as (low, high).")
        if low <= 0:
            raise ValueError(f"{band} must start above 0 Hz.")
        if high >= sfreq / 2:
            raise ValueError(
                f"{band} must end below the Nyquist frequency, which is {sfreq / 2:g} Hz "
                f"for sfreq={sfreq:g}."
            )
    return edges
