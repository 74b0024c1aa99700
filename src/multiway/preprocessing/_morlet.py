"""The power of epochs over time, by Morlet wavelets."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from multiway._base import memory
from multiway._base.extras import require
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats
from multiway._base.warnings import warn
from multiway._data.axes import Axes, Axis, taken
from multiway._data.blocks import sample_blocks
from multiway._data.columns import to_host
from multiway._data.wrapping import as_given, in_memory, wrap, wrap_for_fit, wrap_like
from multiway.preprocessing._epochs import centred, channels_of, check_epochs, check_sfreq
from multiway.preprocessing._transformer import TensorTransformer

_USUAL_CYCLES = 7.0
# MNE's wavelets reach this many standard deviations to either side.
_REACH = 5
# The least power, as a share of the variance of its channel.
_FLOOR = 1e-10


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
        sfreq, freqs = check_sfreq(self.sfreq), self._freqs()
        check_scalar(self.decim, "decim", Integral, min_val=1)
        samples = wrap_for_fit(self, in_memory(wrap(X, estimator=self)))
        epochs = check_epochs(samples, sfreq).loaded()
        self.sample_shape_ = epochs.shape[1:]
        self.n_cycles_ = self._cycles(freqs, sfreq, epochs.shape[2])
        runs = [centred(epochs[rows]).var(axis=2) for rows in sample_blocks(epochs.shape)]
        variances = np.concatenate(runs).mean(axis=0)
        self.floor_ = _FLOOR * float(min(variances[variances > 0], default=1.0))
        return self

    @single_threaded_blas
    def transform(self, X: ArrayLike) -> Any:
        """Return the logarithm of the power, in float64, of epochs of `sample_shape_`."""
        check_is_fitted(self, "floor_")
        morlet = require("mne.time_frequency", "eeg", "Morlet").tfr_array_morlet
        sfreq, freqs = check_sfreq(self.sfreq), self._freqs()
        samples = check_epochs(in_memory(wrap_like(self, X, self.sample_shape_)), sfreq)
        epochs, decim = samples.loaded(), int(self.decim)
        shape = (*epochs.shape[:2], len(freqs), len(range(0, epochs.shape[2], decim)))
        memory.require(
            8.0 * np.prod(shape, dtype=np.float64),
            f"The power, of shape {shape},",
            "Raise decim, or take fewer frequencies.",
        )
        logarithms = np.empty(shape)
        for rows in sample_blocks(shape):
            signals = centred(epochs[rows])
            power = morlet(
                signals, sfreq, freqs, self.n_cycles_, decim=decim, output="power", verbose="error"
            )
            floor = _FLOOR * signals.var(axis=2)[..., np.newaxis, np.newaxis]
            logarithms[rows] = np.log(np.maximum(power, np.where(floor > 0, floor, self.floor_)))
        return as_given(logarithms, samples, self._output_axes(samples.labelling.axes))

    def _output_axes(self, axes: Axes | None) -> Axes:
        times = taken(axes[1] if axes else Axis(), slice(None, None, self.decim))
        frequencies = Axis("frequency", self._freqs(), "Hz")
        return channels_of(axes), frequencies, replace(times, name="time")

    def _freqs(self) -> Floats:
        freqs, nyquist = _positive("freqs", self.freqs), check_sfreq(self.sfreq) / 2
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
