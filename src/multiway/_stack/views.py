"""Tensors in which power, coupling and shapes are linear. Each needs a mode that is a series."""

from __future__ import annotations

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.fft import dct, rfft

from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Shape
from multiway._data.axes import (
    Axes,
    Axis,
    even_step,
    is_channel,
    is_time,
    mode_names,
    sampling_rate,
    unknown_axes,
)
from multiway._data.blocks import sample_blocks
from multiway._data.labelled import labelled
from multiway._data.where import label_text
from multiway._data.wrapping import wrap, wrap_like
from multiway._fitting.blend.centred import CentredData
from multiway.preprocessing._transformer import TensorTransformer

_SHORTEST_SERIES = 8
# A mode of this length has enough frequencies to tell a rhythm from its neighbours.
_LONG_SERIES = 32
# The scales of the channels, and the levels of the shapes, come from about this many samples.
_PILOT = 32
_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
# Differences of whole numbers tie with a level, and rounding must not break those ties.
_TIE = 1e-4
# A smoothed series that is longer keeps every second point.
_THINNED = 64
_BANDS_PER_OCTAVE, _MOST_BANDS = 1.5, 9


def series_mode(centred: CentredData) -> int | None:
    """Return the mode along which the samples are series, such as of times or wavelengths.

    A fast rhythm leaves neighbours unalike, so a long last mode counts even if it shows no order.
    """
    shape = centred.covariances.shape
    axes = centred.data.observed.X.labelling.axes or unknown_axes(len(shape))
    modes = [
        mode
        for mode, *mirror in centred.mode_sets
        if not mirror and shape[mode] >= _SHORTEST_SERIES and not _has_names(axes[mode])
    ]
    is_long = shape[-1] >= max(_LONG_SERIES, *shape)
    series = [mode for mode in modes if is_time(axes[mode])] or [
        mode
        for mode in modes
        if (is_long and mode == len(shape) - 1) or centred.covariances.is_ordered(mode)
    ]
    longest = max((shape[mode] for mode in series), default=0)
    return max((mode for mode in series if 2 * shape[mode] > longest), default=None)


def _has_names(axis: Axis) -> bool:
    if is_channel(axis) or axis.labels is None or axis.is_numeric or is_time(axis):
        return is_channel(axis)
    # A header of wavelengths or of points, such as 850 nm or t12, has names that count along.
    stems = {"".join(filter(str.isalpha, label)) for label in axis.labels.tolist()}
    return len(stems) > 1


class SeriesView(TensorTransformer):
    """Maps each sample by its series along `mode`. Every other mode counts as channels."""

    _takes_vectors = True

    def __init__(self, mode: int = 0) -> None:
        self.mode = mode

    def fit(self, X: Any, y: object = None) -> Self:
        """Learn each channel's mean and spread. y is ignored."""
        samples = wrap(X, estimator=self)
        self.sample_shape_, self.axes_ = samples.shape[1:], samples.labelling.axes
        # With more modes, the series need not be the one that was sampled at that rate.
        self.sfreq_ = samples.labelling.sfreq if samples.ndim <= 3 else None
        series = self._series(samples.loaded()[:: max(1, len(samples) // _PILOT)])
        self.mean_ = series.mean(axis=(0, 2), dtype=np.float64)[:, None]
        spread = np.sqrt(np.square(series - self.mean_).mean(axis=(0, 2)))[:, None]
        self.scale_ = np.where(spread > 1e-13 * np.abs(self.mean_), spread, 1.0)
        self._learn((series - self.mean_) / self.scale_)
        return self

    @single_threaded_blas
    def transform(self, X: Any) -> Any:
        """Return the view of each sample, with labelled axes."""
        samples = wrap_like(self, X, self.sample_shape_)
        series = (self._series(samples.read(rows)) for rows in sample_blocks(samples.shape))
        view = np.concatenate([self._map((part - self.mean_) / self.scale_) for part in series])
        view = view.reshape(-1, *self.output_shape(self.sample_shape_))
        return labelled(view, replace(samples.labelling, axes=self._output_axes(self.axes_)))

    def suits(self, shape: Shape) -> bool:
        """Tell whether samples of this shape have enough channels and points for it."""
        return True

    def obstacle(self, shape: Shape) -> str | None:
        """Say why samples that it suits get it only if it is asked for."""
        return None

    @abstractmethod
    def output_shape(self, shape: Shape) -> Shape:
        """Return the shape of the view of a sample."""

    def _learn(self, series: Floats) -> None:
        """Take what else the view needs from a few standardised samples."""

    @abstractmethod
    def _map(self, series: Floats) -> Floats:
        """Return the view of standardised `(samples, channels, points)`."""

    def _series(self, samples: Floats) -> Floats:
        moved = np.moveaxis(samples, 1 + self.mode, -1)
        return moved.reshape(len(moved), -1, moved.shape[-1])

    def _sizes(self, shape: Shape) -> tuple[int, int]:
        """Return the numbers of channels and of points."""
        return math.prod(shape) // shape[self.mode], shape[self.mode]

    def _split_axes(self, axes: Axes | None) -> tuple[list[Axis], Axis]:
        """Return the axes of the channels and of the series, with the names that they have in X."""
        axes = axes or unknown_axes(len(self.sample_shape_))
        named = [
            replace(axis, name=name) for axis, name in zip(axes, mode_names(axes), strict=True)
        ]
        series = named.pop(self.mode)
        if series.labels is None and self.sfreq_:
            series = Axis("time", np.arange(self.sample_shape_[self.mode]) / self.sfreq_, "s")
        return named, series

    def _frequencies(self, cycles: Floats, series: Axis) -> Axis:
        """Label numbers of cycles along the whole series."""
        rate = sampling_rate(series)
        if rate is None:
            return Axis("frequency", cycles, "cycles per series")
        return Axis("frequency", cycles * rate / self.sample_shape_[self.mode], "Hz")


class Shapes(SeriesView):
    """How often each channel is high, rises or bends, at each scale and at any time.

    An entry is the share of a filtered series that lies above one of its usual quantiles.
    """

    def output_shape(self, shape: Shape) -> Shape:
        channels = (size for mode, size in enumerate(shape) if mode != self.mode)
        return (*channels, 3 * len(_reaches(shape[self.mode])), len(_QUANTILES))

    def _learn(self, series: Floats) -> None:
        levels = []
        for filtered in _filtered(series):
            ordered = np.sort(filtered.reshape(-1, filtered.shape[-1]), axis=0)
            levels.append(ordered[(_QUANTILES * len(ordered)).astype(int)] + _TIE)
        self.levels_ = np.array(levels)

    def _map(self, series: Floats) -> Floats:
        shares = np.empty((*self.levels_.shape[:2], *series.shape[:2]), np.float32)
        for place, filtered in enumerate(_filtered(series)):
            counter = np.min_scalar_type(len(filtered))
            for rank, level in enumerate(self.levels_[place]):
                shares[place, rank] = (filtered > level).view(np.uint8).sum(axis=0, dtype=counter)
            shares[place] /= len(filtered)
        return np.ascontiguousarray(shares.transpose(2, 3, 0, 1))

    def _output_axes(self, axes: Axes | None) -> Axes:
        channels, series = self._split_axes(axes)
        step, unit = even_step(series), series.unit
        if not (step and unit):
            step, unit = 1, "points"
        filters = [
            f"{kind} over {abs(span * step):.3g} {unit}".replace(" 1 points", " 1 point")
            for reach in _reaches(self.sample_shape_[self.mode])
            for kind, span in (("height", reach), ("slope", 2 * reach), ("bend", 2 * reach))
        ]
        return (*channels, Axis("filter", np.array(filters)), Axis("quantile", _QUANTILES))


def _reaches(n_points: int) -> list[int]:
    return [2**octave for octave in range(max(1, int(math.log2(n_points)) - 1))]


def _filtered(series: Floats) -> Iterator[Floats]:
    """Yield the series, its slope and its bend, ever more smoothed, each with its points first."""
    smooth: Any = np.ascontiguousarray(np.moveaxis(series, -1, 0), np.float32)
    step = 1
    for _ in _reaches(len(smooth)):
        places = np.arange(len(smooth))
        before, after = (smooth.take(places + by, axis=0, mode="clip") for by in (-step, step))
        bend = before + after - 2 * smooth
        yield from (smooth, after - before, bend)
        smooth = smooth + bend / 4
        if len(smooth) > _THINNED:
            smooth = smooth[::2]
        else:
            step *= 2


class WideBandCovariances(SeriesView):
    """The channels' covariance in bands that cover all frequencies, for a `TangentSpace`.

    The bands are runs of cosine coefficients, so together they cost as much as one covariance.
    """

    MOST_CHANNELS = 128

    def suits(self, shape: Shape) -> bool:
        return self._sizes(shape)[0] > 1

    def obstacle(self, shape: Shape) -> str | None:
        if self._sizes(shape)[0] > self.MOST_CHANNELS:
            return f"it is slow for over {self.MOST_CHANNELS} channels"
        return None

    def output_shape(self, shape: Shape) -> Shape:
        n_channels, n_points = self._sizes(shape)
        return len(_band_edges(n_channels, n_points)) - 1, n_channels, n_channels

    def _map(self, series: Floats) -> Floats:
        cosines, edges = dct(series, norm="ortho"), _band_edges(*series.shape[1:])
        bands = (cosines[..., low:high] for low, high in itertools.pairwise(edges))
        return np.stack([band @ band.mT / series.shape[-1] for band in bands], axis=1)

    def _output_axes(self, axes: Axes | None) -> Axes:
        channels, series = self._split_axes(axes)
        edges = self._frequencies(
            np.array(_band_edges(*self._sizes(self.sample_shape_))) / 2, series
        )
        assert edges.labels is not None
        bands = [
            f"{low:.3g}-{high:.3g} {edges.unit}" for low, high in itertools.pairwise(edges.labels)
        ]
        if len(channels) != 1:
            sizes = np.delete(self.sample_shape_, self.mode).tolist()
            names = ["/".join(map(label_text, channels, index)) for index in np.ndindex(*sizes)]
            channels = [Axis("/".join(mode_names(tuple(channels))) or "channel", np.array(names))]
        # The channels are on one scale now, whatever their types.
        first = replace(channels[0], types=None)
        return Axis("band", np.array(bands)), first, replace(first, name=f"{first.name}_2")


def _band_edges(n_channels: int, n_points: int) -> list[int]:
    """Return the first coefficient of each band, and the end. Too few would be mostly noise."""
    narrowest = min(max(n_channels / 2, 3), n_points)
    count = min(round(_BANDS_PER_OCTAVE * math.log2(n_points / narrowest)), _MOST_BANDS)
    edges = np.geomspace(n_points, narrowest, max(count, 1)).round().astype(int)
    return [0, *edges[::-1].tolist()]


class WhitenedSpectrum(SeriesView):
    """The log power at each frequency, summed over a sample's channels once they are whitened.

    A rhythm then counts alike whichever mix of channels carries it, which differs between people.
    The series are differenced first, or their slow drifts would decide the whitening.
    """

    def suits(self, shape: Shape) -> bool:
        n_channels, n_points = self._sizes(shape)
        return n_points >= max(_LONG_SERIES, 2 * n_channels)

    def output_shape(self, shape: Shape) -> Shape:
        return (shape[self.mode] // 2,)

    def _map(self, series: Floats) -> Floats:
        steps, (_, n_channels, n_points) = np.diff(series), series.shape
        steps -= steps.mean(axis=-1, keepdims=True)
        scatter = steps @ steps.mT
        # Channels may be flat, or add up to zero.
        floor = 1e-6 * np.linalg.trace(scatter) / n_channels + 1e-20
        root = np.linalg.cholesky(scatter + np.multiply.outer(floor, np.eye(n_channels)))
        waves = rfft(np.linalg.inv(root) @ steps, n_points)[..., 1:]
        return np.asarray(np.log(np.mean(waves.real**2 + waves.imag**2, axis=1) + 1e-3))

    def _output_axes(self, axes: Axes | None) -> Axes:
        (count,) = self.output_shape(self.sample_shape_)
        return (self._frequencies(np.arange(1.0, count + 1), self._split_axes(axes)[1]),)
