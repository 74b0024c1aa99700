"""What the variables beside an array say of its modes: FieldTrip, EEGLAB and usual names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from multiway._algebra.symmetry import is_symmetric
from multiway._base.types import Shape, Values
from multiway._data.axes import Axes, Axis, sampling_rate, unknown_axes
from multiway.io._arrays.mode_order import overlap
from multiway.io._formats.stored import Stored, vector_labels

# The names under which MNE, FieldTrip and EEGLAB users keep these beside the samples.
_RATE_NAMES = ("sfreq", "fsample", "srate", "fs", "Fs")
_CHANNEL_NAMES = ("ch_names", "chanlocs.labels", "chanList", "channels")
_SCALE_NAMES = {
    "time": ("times", "time"),
    "frequency": ("freqs", "frequencies"),
    "wavelength": ("wavelengths", "wavelength"),
}
_MOST_COMPARED = 8
# FieldTrip's word for an axis in `dimord`: our name for it, the field of its labels, their unit.
_DIMORD = {
    "chan": ("channel", "label", None),
    "time": ("time", "time", "s"),
    "freq": ("frequency", "freq", "Hz"),
    "rpt": ("trial", None, None),
    "subj": ("subject", None, None),
}


class Neighbours:
    """The variables in the same struct or group as the array `name`."""

    def __init__(self, path: Path, variables: Mapping[str, Stored], name: str) -> None:
        self._path, self._variables, self._array = path, variables, variables[name]
        self._prefix = name[: max(name.rfind("."), name.rfind("/")) + 1]
        self._field = name.removeprefix(self._prefix)

    def described(self) -> Stored:
        """Return the array with its sampling rate, its channels and the axes that are declared."""
        array, facts, notes = self._array, dict[str, Any](), list[str]()
        rate = self._rate()
        if rate is not None:
            facts["sfreq"] = rate
        axes = array.axes or self._dimord() or self._trials(notes) or self._eeglab()
        declared = [axis.labels for axis in axes or () if axis.name == "channel"]
        for labels in [*declared, *map(self._vector, _CHANNEL_NAMES)]:
            if labels is not None and labels.dtype.kind == "U" and len(labels) in array.shape:
                facts.setdefault("ch_names", tuple(labels.tolist()))
        facts |= array.facts
        return replace(array, axes=axes, facts=facts, notes=(*array.notes, *notes))

    def likely_axes(self, sample_axis: int | None) -> Axes | None:
        """Return the axes of the whole array, before it is settled which is that of the samples."""
        shape = self._array.shape
        given = () if sample_axis is None else (sample_axis, sample_axis + len(shape))
        sizes = tuple(0 if k in given else size for k, size in enumerate(shape))
        return self.by_length(self.described().axes, sizes)[0]

    def by_length(
        self, known: Axes | None, shape: Shape, *, advise: bool = True
    ) -> tuple[Axes | None, list[str]]:
        """Label the modes that a vector with a usual name can only belong to, and say so."""
        axes, notes = list(known or unknown_axes(len(shape))), []
        labelled = {axis.name for axis in axes if axis.labels is not None}
        for name, keys in {"channel": _CHANNEL_NAMES, **_SCALE_NAMES}.items():
            vectors = ((key, self._vector(key)) for key in keys if name not in labelled)
            key, labels = next(((k, v) for k, v in vectors if v is not None), ("", None))
            if labels is None or len(labels) < 2:
                continue
            axis = self._with_unit(Axis(name, labels))
            # With one number per sample, it may describe the samples, as the time of day does.
            is_column = axis.is_numeric and (
                self._array.shape.count(len(labels)) > shape.count(len(labels))
            )
            if axis.is_numeric == (name == "channel") or is_column:
                continue
            free = [k for k, mode in enumerate(axes) if mode.labels is None]
            modes = [k for k in free if shape[k] == len(labels) and axes[k].name in (None, name)]
            key = self._prefix + key
            if len(modes) == 1:
                axes[modes[0]] = axis
                notes.append(f"{key} labels mode {modes[0]}, the only one of its length.")
            elif len(modes) == 2 and self._is_symmetric(len(labels)):
                axes[modes[0]], axes[modes[1]] = axis, replace(axis, name=f"{name}_2")
                notes.append(
                    f"{key} labels the modes {modes[0]} and {modes[1]}, which are symmetric."
                )
            elif modes and advise:
                notes.append(
                    f"{key} fits the modes {' and '.join(map(str, modes))}, so it labels none. "
                    f"Say which with --axes, where that mode's item is {name}={key}."
                )
        return tuple(axes) if any(axis.name for axis in axes) else known, notes

    def by_model(
        self, known: Axes | None, shape: Shape, fitted: Axes
    ) -> tuple[Axes | None, list[str]]:
        """Label the modes for which a vector of any name holds a model's labels, and say so."""
        axes, notes = list(known or unknown_axes(len(shape))), []
        names = {axis.name for axis in axes if axis.labels is not None}
        keys = [key.removeprefix(self._prefix) for key in self._variables]
        for k, axis in enumerate(fitted if len(fitted) == len(shape) else ()):
            if axis.labels is None or (axis.name and axis.name in names):
                continue
            modes = [
                mode
                for mode, other in enumerate(axes)
                if shape[mode] == len(axis.labels) and other.labels is None
                if other.name in (None, axis.name)
            ]
            key = next((key for key in keys if self._holds_labels(key, axis)), None)
            if key and (k in modes or len(modes) == 1):
                mode = k if k in modes else modes[0]
                axes[mode] = Axis(axis.name, self._vector(key))
                notes.append(f"{self._prefix}{key} labels mode {mode}, as in the model.")
        return tuple(axes) if notes else known, notes

    def _holds_labels(self, key: str, axis: Axis) -> bool:
        """Tell by the vector's name, or by its words: numbers could be anything."""
        vector, size = self._get(key), 0 if axis.labels is None else len(axis.labels)
        if vector is None or vector.size != size or vector.is_text == axis.is_numeric:
            return False
        labels = self._vector(key)
        if labels is None:
            return False
        is_named, is_alike = key == axis.name, overlap(axis, Axis(None, labels)) > 0
        # If another dimension is as long, the vector may be about that one, such as the samples.
        is_alone = self._array.shape.count(size) == 1
        return (is_named and (is_alike or is_alone)) or (is_alike and vector.is_text)

    def _is_symmetric(self, size: int) -> bool:
        """Tell whether the array holds symmetric matrices of this size, such as covariances."""
        array = self._array
        axes = [k for k, n in enumerate(array.shape) if n == size]
        if array.is_large or array.stacked:
            return False
        values = array.load(self._path)

        def mirrors(pair: tuple[int, int]) -> bool:
            key = tuple(slice(None if k in pair else _MOST_COMPARED) for k in range(values.ndim))
            return is_symmetric(np.nan_to_num(values[key].astype(np.float64)), pair, 1e-5)

        return any(map(mirrors, combinations(axes, 2)))

    def _get(self, key: str | None) -> Stored | None:
        return None if key is None else self._variables.get(self._prefix + key)

    def _vector(self, key: str | None) -> Values | None:
        vector = self._get(key)
        if vector is None or vector is self._array or not vector.is_vector:
            return None
        return vector_labels(self._path, vector)

    def _number(self, key: str) -> float | None:
        scalar = self._get(key)
        is_number = scalar is not None and scalar.is_real and scalar.size == 1
        return float(np.ravel(scalar.load(self._path))[0]) if scalar and is_number else None

    def _rate(self) -> float | None:
        return next(filter(None, map(self._number, _RATE_NAMES)), None)

    def _with_unit(self, axis: Axis) -> Axis:
        """Give times in seconds, if the sampling rate shows them to be seconds or milliseconds."""
        rate, apparent = self._rate(), sampling_rate(replace(axis, unit="s"))
        if axis.name == "time" and axis.labels is not None and rate and apparent:
            for per_second in 1, 1000:
                if np.isclose(apparent * per_second, rate, rtol=1e-2):
                    return Axis("time", axis.labels / per_second, "s")
        return axis

    def _dimord(self) -> Axes | None:
        """FieldTrip's averages and spectra spell out their axes, as in rpt_chan_freq_time."""
        texts = (self._vector(key) for key in (f"{self._field}dimord", "dimord"))
        dimord = next((str(text[0]) for text in texts if text is not None), "")
        tokens, shape = dimord.split("_"), self._array.shape
        if self._array.stacked or len(tokens) < max(2, len(shape)) or "{" in dimord:
            return None
        axes: list[Axis] = []
        # MATLAB drops trailing axes of size 1.
        for token, size in zip(tokens, shape + (1,) * len(tokens), strict=False):
            name, field, unit = _DIMORD.get(token, (token, None, None))
            labels = self._vector(field)
            if labels is not None and len(labels) != size:
                return None
            repeated = any(axis.name == name for axis in axes)
            axes.append(Axis(f"{name}_2" if repeated else name, labels, unit))
        return tuple(axes[: len(shape)])

    def _trials(self, notes: list[str]) -> Axes | None:
        """FieldTrip's raw data: a cell of channels by times for each trial, and one of times."""
        array, names, cells = self._array, self._vector("label"), self._get("time")
        if self._field != "trial" or not array.stacked or len(array.shape) != 3:
            return None
        if names is None or len(names) != array.shape[1]:
            return None
        time = Axis("time", unit="s")
        if cells is not None and cells.stacked and cells.size == array.shape[0] * array.shape[2]:
            first, *others = (np.ravel(times) for times in cells.load(self._path))
            step = np.ptp(first) / len(first)
            if all(len(t) == len(first) and np.abs(t - first).max() <= step / 2 for t in others):
                time = Axis("time", first, "s")
            else:
                notes.append(
                    f"The trials differ in their times ({self._prefix}time), so they are lined up "
                    "at their first points."
                )
        return Axis("trial"), Axis("channel", names), time

    def _eeglab(self) -> Axes | None:
        """EEGLAB's `data` is channels by times by trials, from `xmin` seconds on."""
        shape, names, rate = self._array.shape, self._vector("chanlocs.labels"), self._rate()
        if self._field != "data" or not rate or self._array.stacked or len(shape) not in (2, 3):
            return None
        times, start = self._vector("times"), self._number("xmin")
        n_channels = self._number("nbchan") if names is None else len(names)
        n_times = self._number("pnts") if times is None else len(times)
        if (n_channels, n_times) != shape[:2]:
            return None
        if start is not None:
            time = Axis("time", start + np.arange(shape[1]) / rate, "s")
        else:
            time = self._with_unit(Axis("time", times))
        return (Axis("channel", names), time, Axis("trial"))[: len(shape)]
