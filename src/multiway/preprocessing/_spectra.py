"""Corrections of each spectrum on its own, for its baseline and for its scale."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy.signal import savgol_filter
from sklearn.utils.validation import check_is_fitted

from multiway._base.parameters import check_count
from multiway._base.types import Floats, Values
from multiway._data import magnitudes
from multiway._data.axes import is_spectral, mode_index, unknown_axes
from multiway._data.wrapping import as_given, in_memory, wrap_for_fit, wrap_like
from multiway.preprocessing._transformer import TensorTransformer

_ROUNDING = 1e-12


class _AlongSpectra(TensorTransformer):
    """A map of each fibre along one mode, of which it learns only where there are values."""

    _takes_vectors = True

    _far: ClassVar[float | None]
    """The change of magnitude that brings a warning, if it would change the result."""

    mode: int | str | None
    mode_: int
    inside_: Values

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the mode, and check its length; y is ignored."""
        self.inside_ = np.asarray((wrap_for_fit(self, X).loaded() != 0).any(axis=0))
        shape = self.sample_shape_ = self.inside_.shape
        axes = self.axes_ or unknown_axes(len(shape))
        if self.mode is None:
            self.mode_ = max(range(len(shape)), key=lambda k: (is_spectral(axes[k]), shape[k], k))
        else:
            self.mode_ = mode_index(axes, self.mode)
        self._check(shape[self.mode_], axes[self.mode_].name or f"mode {self.mode_}")
        return self

    def transform(self, X: ArrayLike) -> Any:
        """Return samples of the same shape and axes, in float64."""
        check_is_fitted(self)
        samples = in_memory(wrap_like(self, X, self.sample_shape_, far=self._far))
        values = np.asarray(samples.loaded(), np.float64)
        return as_given(self._corrected(values, 1 + self.mode_), samples)

    @abstractmethod
    def _check(self, size: int, name: str) -> None: ...

    @abstractmethod
    def _corrected(self, values: Floats, axis: int) -> Floats: ...


class SavitzkyGolay(_AlongSpectra):
    """Replace each spectrum by a smoothed derivative, which removes a drifting baseline.

    A parabola is fitted to the points around each one (Savitzky and Golay 1964). The derivative is
    for one step along the mode, so the points should be evenly spaced, or nearly. It is zero where
    its window reaches an entry that is zero in every training sample, as under a mask.

    Parameters
    ----------
    mode : int or str, optional
        The mode of the spectra. By default the longest that has a name such as "wavelength", or
        else the longest.
    window : int, default=15
        An odd number of points. About the width of the narrowest peak suits.
    derivative : {0, 1, 2}, default=1
        1 removes a constant baseline and 2 a sloping one; 0 only smooths.

    Attributes
    ----------
    mode_ : int
    inside_ : ndarray of bool, of shape `sample_shape_`
        The entries that are not always zero.
    sample_shape_, axes_, peak_range_, n_features_in_, feature_names_in_
        As in `TensorScaler`.

    Examples
    --------
    >>> import numpy as np
    >>> SavitzkyGolay(0, 5).fit_transform([100 + 3 * np.arange(6.0)]).round(6)
    array([[3., 3., 3., 3., 3., 3.]])
    """

    _far = magnitudes.FAR

    def __init__(
        self, mode: int | str | None = None, window: int = 15, derivative: int = 1
    ) -> None:
        self.mode, self.window, self.derivative = mode, window, derivative

    def _check(self, size: int, name: str) -> None:
        if check_count("derivative", self.derivative, least=0) > 2:
            raise ValueError(f"derivative must be 0, 1 or 2; got {self.derivative}.")
        if check_count("window", self.window, least=3) % 2 == 0 or self.window > size:
            raise ValueError(
                f"The derivative's window must be odd, and at most the {size} points along {name}; "
                f"got {self.window}. Set window (--derivative-window), or mode (--spectral-mode)."
            )

    def _corrected(self, values: Floats, axis: int) -> Floats:
        windows = sliding_window_view(self.inside_, self.window, axis=axis - 1)
        # The points at either end share the first and the last window.
        starts = np.clip(np.arange(values.shape[axis]) - self.window // 2, 0, None)
        is_whole = windows.all(axis=-1).take(starts, axis=axis - 1, mode="clip")
        return np.asarray(
            savgol_filter(values, self.window, 2, self.derivative, axis=axis) * is_whole
        )


class StandardNormalVariate(_AlongSpectra):
    """Give each spectrum a mean of 0 and a standard deviation of 1 (Barnes et al. 1989).

    That removes differences in path length, scatter or laser power, and with them any signal that
    is only in a spectrum's overall size. A constant spectrum becomes zero. Entries that are zero in
    every training sample, as under a mask, are left out and stay zero.

    Parameters
    ----------
    mode : int or str, optional
        As in `SavitzkyGolay`.

    Attributes
    ----------
    mode_ : int
    inside_ : ndarray of bool, of shape `sample_shape_`
        The entries that are not always zero.
    sample_shape_, axes_, peak_range_, n_features_in_, feature_names_in_
        As in `TensorScaler`.

    Examples
    --------
    >>> StandardNormalVariate().fit_transform([[1.0, 2.0, 3.0], [30.0, 20.0, 10.0]])
    array([[-1.,  0.,  1.],
           [ 1.,  0., -1.]])
    """

    _far = None

    def __init__(self, mode: int | str | None = None) -> None:
        self.mode = mode

    def _check(self, size: int, name: str) -> None:
        if size < 2:
            raise ValueError(f"A spectrum needs several points, but {name} has 1 feature(s).")

    def _corrected(self, values: Floats, axis: int) -> Floats:
        counts = np.maximum(self.inside_[None].sum(axis=axis, keepdims=True), 1)
        values = values * self.inside_
        centred = (values - values.sum(axis=axis, keepdims=True) / counts) * self.inside_
        spreads = np.sqrt(np.sum(centred**2, axis=axis, keepdims=True) / np.maximum(counts - 1, 1))
        varies = spreads > _ROUNDING * np.abs(values).max(axis=axis, keepdims=True)
        return np.asarray(centred / np.where(varies, spreads, np.inf))
