"""The covariances and the power of epochs, `(n_epochs, n_channels, n_times)`, by frequency."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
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
from multiway._base import memory
from multiway._base.extras import require
from multiway._base.parameters import check_between
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Values
from multiway._base.warnings import warn
from multiway._data.axes import (
    Axes,
    Axis,
    describe,
    is_channel,
    is_time,
    match,
    mode_names,
    sampling_rate,
    taken,
)
from multiway._data.blocks import sample_blocks
from multiway._data.columns import to_host
from multiway._data.labelled import split_labels
from multiway._data.samples import Samples
from multiway._data.wrapping import aligned, as_given, in_memory, wrap, wrap_for_fit, wrap_like
from multiway.preprocessing._transformer import TensorTransformer

_USUAL_CYCLES = 7.0
# MNE's wavelets reach this many standard deviations to either side.
_REACH = 5
# The least power, as a share of the variance of its channel.
_FLOOR = 1e-10
# Times are often rounded, and so is a rate such as 600.615 Hz.
_SAME_RATE = 2e-3


class BandCovariances(TensorTransformer):
    """Filter epochs into frequency bands, and take the channels' covariance in each.

    Maps `(n_epochs, n_channels, n_times)` to `(n_epochs, n_bands, n_channels, n_channels)`.
    With `S` the `T` filtered time points of an epoch, less each channel's mean, a covariance
    is `S @ S.T / (T - 1)`. It equals its transpose bit for bit. The modes of the result are
    named "band", "channel" and "channel_2", unless X has its own name for the channels.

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
        """Design the filters. Only the number of channels is learned from X, and y is ignored."""
        sfreq = _check_sfreq(self.sfreq)
        check_scalar(self.order, "order", Integral, min_val=1)
        check_between("shrinkage", self.shrinkage, 1)
        bands = _check_bands(self.bands, sfreq)
        epochs = self._filterable(X)
        self._kept_times(epochs.shape[2])
        self.sos_: Floats = np.stack(
            [butter(self.order, band, "bandpass", fs=sfreq, output="sos") for band in bands]
        )
        self.n_features_in_: int = epochs.shape[1]
        self.axes_ = epochs.labelling.axes
        return self

    @single_threaded_blas
    def transform(self, X: ArrayLike) -> Any:
        """Return the covariances, in float64.

        The epochs have the channels seen in `fit`, and any number of time points. Labelled ones
        need the same start and rate, and another length brings a warning.
        """
        check_is_fitted(self)
        samples = self._filterable(_of_any_length(X, self.axes_))
        epochs = samples.loaded()
        n_epochs, n_channels, n_times = epochs.shape
        if n_channels != self.n_features_in_:
            raise ValueError(
                f"X has epochs of shape {epochs.shape[1:]}, with {n_channels} channels, but "
                f"BandCovariances was fitted on ({self.n_features_in_}, n_times)."
            )
        kept = self._kept_times(n_times)
        filters = self.sos_.copy()  # SciPy refuses read-only filters, as a memory map gives.
        covariances = np.empty((n_epochs, len(filters), n_channels, n_channels))
        for rows in sample_blocks(epochs.shape):
            # Subtract the first time point, so that a flat channel filters to exactly 0.
            signals = np.subtract(epochs[rows], epochs[rows, :, :1], dtype=np.float64)
            for band, sos in enumerate(filters):
                filtered = sosfiltfilt(sos, signals, padlen=self._padding())[..., kept]
                covariances[rows, band] = self._covariances(filtered)
        return as_given(covariances, samples, self._output_axes(samples.labelling.axes))

    def _output_axes(self, axes: Axes | None) -> Axes:
        edges = _check_bands(self.bands, _check_sfreq(self.sfreq))
        bands = Axis("band", np.array([f"{low:g}-{high:g} Hz" for low, high in edges]))
        channels = _channels_of(axes)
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
        epochs = _check_epochs(in_memory(wrap(X, estimator=self)), _check_sfreq(self.sfreq))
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
        sfreq = _check_sfreq(self.sfreq)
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


class Morlet(TensorTransformer):
    """Take the logarithm of each channel's power at some frequencies, over time.

    Maps `(n_epochs, n_channels, n_times)` to `(n_epochs, n_channels, n_freqs, n_kept_times)`: the
    natural logarithm of the power that `mne.time_frequency.tfr_array_morlet` gives, once each
    channel has lost its mean in the epoch. Another unit adds a constant. Power is too low near
    the ends of an epoch, alike in all. This needs MNE: install `multiway[eeg]`.

    Parameters
    ----------
    sfreq : float
        The sampling frequency in Hz. It must be that of X, if X has times with a unit.
    freqs : array-like of shape (n_freqs,)
        In Hz, above 0 and below `sfreq / 2`.
    n_cycles : float or array-like of shape (n_freqs,), optional
        The width of each wavelet. More cycles resolve frequency better, and time worse. The
        default is 7, or as many as fit the epoch.
    decim : int, default=1
        Keep every `decim`-th time point of the power.

    Attributes
    ----------
    n_cycles_ : ndarray of shape (n_freqs,)
    floor_ : float
        The power of a flat channel: 1e-10 of the weakest other channel's variance in the fit.
    sample_shape_, axes_, peak_range_, n_features_in_
        As in `TensorScaler`.

    Examples
    --------
    >>> import numpy as np
    >>> epochs = np.random.default_rng(0).standard_normal((10, 8, 160))
    >>> Morlet(160, [6, 10, 20], decim=4).fit_transform(epochs).shape
    (10, 8, 3, 40)
    """

    def __init__(
        self, sfreq: float, freqs: ArrayLike, *, n_cycles: ArrayLike | None = None, decim: int = 1
    ) -> None:
        self.sfreq = sfreq
        self.freqs = freqs
        self.n_cycles = n_cycles
        self.decim = decim

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Choose the wavelets' widths, and the power of a flat channel; y is ignored."""
        sfreq, freqs = _check_sfreq(self.sfreq), self._freqs()
        check_scalar(self.decim, "decim", Integral, min_val=1)
        samples = wrap_for_fit(self, in_memory(wrap(X, estimator=self)))
        epochs = _check_epochs(samples, sfreq).loaded()
        self.sample_shape_ = epochs.shape[1:]
        self.n_cycles_ = self._cycles(freqs, sfreq, epochs.shape[2])
        runs = [_centred(epochs[rows]).var(axis=2) for rows in sample_blocks(epochs.shape)]
        variances = np.concatenate(runs).mean(axis=0)
        self.floor_ = _FLOOR * float(min(variances[variances > 0], default=1.0))
        return self

    @single_threaded_blas
    def transform(self, X: ArrayLike) -> Any:
        """Return the logarithm of the power, in float64, of epochs of `sample_shape_`."""
        check_is_fitted(self, "floor_")
        morlet = require("mne.time_frequency", "eeg", "Morlet").tfr_array_morlet
        sfreq, freqs = _check_sfreq(self.sfreq), self._freqs()
        samples = _check_epochs(in_memory(wrap_like(self, X, self.sample_shape_)), sfreq)
        epochs, decim = samples.loaded(), int(self.decim)
        shape = (*epochs.shape[:2], len(freqs), len(range(0, epochs.shape[2], decim)))
        memory.require(
            8.0 * np.prod(shape, dtype=np.float64),
            f"The power, of shape {shape},",
            "Raise decim, or take fewer frequencies.",
        )
        logarithms = np.empty(shape)
        for rows in sample_blocks(shape):
            signals = _centred(epochs[rows])
            power = morlet(
                signals, sfreq, freqs, self.n_cycles_, decim=decim, output="power", verbose="error"
            )
            floor = _FLOOR * signals.var(axis=2)[..., np.newaxis, np.newaxis]
            logarithms[rows] = np.log(np.maximum(power, np.where(floor > 0, floor, self.floor_)))
        return as_given(logarithms, samples, self._output_axes(samples.labelling.axes))

    def _output_axes(self, axes: Axes | None) -> Axes:
        times = taken(axes[1] if axes else Axis(), slice(None, None, self.decim))
        frequencies = Axis("frequency", self._freqs(), "Hz")
        return _channels_of(axes), frequencies, replace(times, name="time")

    def _freqs(self) -> Floats:
        freqs, nyquist = _positive("freqs", self.freqs), _check_sfreq(self.sfreq) / 2
        if freqs.max() >= nyquist:
            raise ValueError(
                f"freqs must be below the Nyquist frequency, {nyquist:g} Hz, but reach "
                f"{freqs.max():g} Hz."
            )
        return freqs

    def _cycles(self, freqs: Floats, sfreq: float, n_times: int) -> Floats:
        # A wavelet has a middle point and two equal sides, and a deviation of n / (2 pi f) seconds.
        side = ((n_times + 1) // 2 - 1e-6) / sfreq
        most, lasting = 2 * np.pi * freqs * side / _REACH, f"epochs of {n_times / sfreq:g} s"
        if self.n_cycles is None:
            if most.min() < 1:
                warn(
                    f"At {freqs.min():g} Hz, {lasting} hold a wavelet of only {most.min():.2g} "
                    "cycles, which mixes in far higher frequencies. Use longer epochs."
                )
            return np.minimum(_USUAL_CYCLES, most)
        cycles = _positive("n_cycles", self.n_cycles)
        if len(cycles) not in (1, len(freqs)):
            raise ValueError(f"n_cycles has {len(cycles)} values, but freqs has {len(freqs)}.")
        cycles = cycles * np.ones(len(freqs))
        worst = np.argmax(cycles / most)
        if cycles[worst] > most[worst]:
            raise ValueError(
                f"n_cycles is {cycles[worst]:g} at {freqs[worst]:g} Hz, but {lasting} hold at "
                f"most {most[worst]:.3g}. Leave n_cycles out for wavelets that fit."
            )
        return cycles


def _positive(name: str, given: object) -> Floats:
    values = np.atleast_1d(to_host(given))
    is_numbers = values.ndim == 1 and values.size and values.dtype.kind in "iuf"
    if not (is_numbers and (np.isfinite(values) & (values > 0)).all()):
        raise ValueError(f"{name} must be one or more positive numbers, not {given!r}.")
    return np.asarray(values, dtype=np.float64)


def _centred(epochs: Values) -> Floats:
    """Remove each channel's mean, whose step at the ends would show at every frequency."""
    # Subtract the first time point before averaging, so that a flat channel centres to exactly 0.
    signals: Floats = np.subtract(epochs, epochs[..., :1], dtype=np.float64)
    signals -= signals.mean(axis=-1, keepdims=True)
    return signals


def _check_sfreq(sfreq: Any) -> float:
    # Files give a number as an array of one entry.
    value = np.asarray(to_host(sfreq))
    if value.size != 1 or value.dtype.kind not in "iuf" or not 0 < value.item() < np.inf:
        raise ValueError(f"sfreq must be a positive number, in Hz, not {sfreq!r}.")
    return float(value.item())


def _check_epochs(epochs: Samples, sfreq: float) -> Samples:
    """Refuse samples that are not channels by times at this rate, as far as they tell."""
    if epochs.ndim != 3:
        message = f"X must be (n_epochs, n_channels, n_times), but has shape {epochs.shape}."
        if epochs.ndim == 2:
            message += (
                " If it is one epoch, add the sample axis with X[np.newaxis]; if it is one"
                " channel, use X[:, np.newaxis]."
            )
        raise ValueError(message)
    axes = epochs.labelling.axes
    if axes is None:
        return epochs
    if is_time(axes[0]) or is_channel(axes[1]):
        raise ValueError(
            f"X has the modes ({', '.join(mode_names(axes))}), but epochs are (channel, time). "
            "Transpose it, so that time comes last."
        )
    rate = sampling_rate(axes[1])
    if rate and abs(rate / sfreq - 1) > _SAME_RATE:
        raise ValueError(
            f"sfreq is {sfreq:g} Hz, but the times of X are {describe(axes[1])}. Give that rate, "
            "or resample X."
        )
    return epochs


def _of_any_length(X: object, fitted: Axes | None) -> Any:
    """Return epochs in the order of the fitted axes, whose times they need only begin with."""
    if fitted is None:
        return X
    channels, times = fitted
    if getattr(X, "ndim", 3) == 3:
        X = aligned(X, (channels, replace(times, labels=None)))
    given = (split_labels(X)[1].axes or (Axis(),))[-1]
    if times.labels is None or given.labels is None or getattr(X, "ndim", 3) != 3:
        return X
    if len(times.labels) != len(given.labels):
        shared = slice(min(len(times.labels), len(given.labels)))
        # If the shared times differ too, the error below describes both in full.
        with suppress(ValueError):
            match((taken(times, shared),), (taken(given, shared),))
            warn(f"The epochs span {describe(given)}, but those of the fit {describe(times)}.")
            return X
    return aligned(X, fitted)


def _channels_of(axes: Axes | None) -> Axis:
    """Return the first axis of epochs, with a name."""
    axis = axes[0] if axes else Axis()
    return replace(axis, name=axis.name or "channel")
