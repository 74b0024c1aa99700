"""The names and labels of an array's modes: from the variables beside it, or from --axes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from multiway._algebra.symmetry import is_symmetric
from multiway._base.names import Names, first_few, split_names
from multiway._base.types import Shape, Values
from multiway._base.warnings import warn
from multiway._data.axes import Axes, Axis, sampling_rate, unknown_axes
from multiway.io._arrays.mode_order import overlap
from multiway.io._formats.files import InputError
from multiway.io._formats.stored import Stored, vector_labels
from multiway.io._formats.text_matrix import read_axis_labels

_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER})\s*\.\.\s*({_NUMBER})")
# The colon of a Windows drive is followed by a slash, which a unit never starts with.
_ITEM = re.compile(r"([^=:]+)(?:=(.+?))?(?::([^:\\/][^:]*))?")
_FORMS = "NAME, NAME=VECTOR or NAME=START..STOP, each with an optional :UNIT"
# The names under which MNE, FieldTrip and EEGLAB users keep these beside the samples.
_RATE_NAMES = ("sfreq", "fsample", "srate", "fs", "Fs")
_USUAL_NAMES = {
    "channel": ("ch_names", "chanlocs.labels", "chanList", "channels"),
    "time": ("times", "time"),
    "frequency": ("freqs", "frequencies"),
    "wavelength": ("wavelengths", "wavelength"),
    "emission": ("emission",),
    "excitation": ("excitation",),
    "temperature": ("temperatures", "temperature"),
    "day": ("days",),
    "marker": ("markers",),
    "region": ("regions",),
    "taxon": ("taxa",),
}
_NAMED_IN_WORDS = ("channel", "marker", "region", "taxon")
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
    """The variables in the struct or group of the array `name`: FieldTrip's, EEGLAB's or any."""

    def __init__(self, path: Path, variables: Mapping[str, Stored], name: str) -> None:
        self._path, self._variables, self._array = path, variables, variables[name]
        self._prefix = name[: max(name.rfind("."), name.rfind("/")) + 1]
        self._field = name.removeprefix(self._prefix)
        self.notes: list[str] = []
        """What `by_length` and `by_model` did."""

    def described(self) -> Stored:
        """Return the array with its sampling rate, its channels and the axes that are declared."""
        array, rate, notes = self._array, self._rate(), list[str]()
        facts: dict[str, Any] = {"sfreq": rate} if rate else {}
        axes = array.axes or self._dimord() or self._trials(notes) or self._eeglab()
        declared = [axis.labels for axis in axes or () if axis.name == "channel"]
        for labels in [*declared, *map(self._vector, _USUAL_NAMES["channel"])]:
            if labels is not None and labels.dtype.kind == "U" and len(labels) in array.shape:
                facts.setdefault("ch_names", tuple(labels.tolist()))
        return replace(
            array, axes=axes, facts={**facts, **array.facts}, notes=(*array.notes, *notes)
        )

    def likely_axes(self, sample_axis: int | None) -> Axes | None:
        """Return the axes of the whole array, before it is settled which is that of the samples."""
        shape = self._array.shape
        given = () if sample_axis is None else (sample_axis, sample_axis + len(shape))
        sizes = tuple(0 if k in given else size for k, size in enumerate(shape))
        return self.by_length(self.described().axes, sizes)

    def by_length(self, known: Axes | None, shape: Shape, *, advise: bool = True) -> Axes | None:
        """Label the modes that a vector with a usual name can only belong to."""
        axes = list(known or unknown_axes(len(shape)))
        labelled = {axis.name for axis in axes if axis.labels is not None}
        for name, keys in _USUAL_NAMES.items():
            vectors = ((key, self._vector(key)) for key in keys if name not in labelled)
            key, labels = next(((k, v) for k, v in vectors if v is not None), ("", None))
            if labels is None or len(labels) < 2:
                continue
            axis, size, key = self._with_unit(Axis(name, labels)), len(labels), self._prefix + key
            # With one number per sample, it may describe the samples, as the time of day does.
            is_column = axis.is_numeric and self._array.shape.count(size) > shape.count(size)
            if axis.is_numeric == (name in _NAMED_IN_WORDS) or is_column:
                continue
            modes = _free_modes(axes, shape, name, size)
            listed = " and ".join(map(str, modes))
            if len(modes) == 1:
                axes[modes[0]] = axis
                self.notes.append(f"{key} labels mode {listed}, the only one of its length.")
            elif len(modes) == 2 and self._is_symmetric(size):
                axes[modes[0]], axes[modes[1]] = axis, replace(axis, name=f"{name}_2")
                self.notes.append(f"{key} labels the modes {listed}, which are symmetric.")
            elif modes and advise:
                self.notes.append(
                    f"{key} fits the modes {listed}, so it labels none. Say which with --axes, "
                    f"where that mode's item is {name}={key}."
                )
        rate, start = self._rate(), self._number("tmin")
        if rate and start is not None and [axis.name for axis in axes] == ["channel", None]:
            axes[1] = Axis("time", start + np.arange(shape[1]) / rate, "s")
            self.notes.append(f"{self._prefix}tmin and the sampling rate give the times of mode 1.")
        return tuple(axes) if any(axis.name for axis in axes) else known

    def by_model(self, known: Axes | None, shape: Shape, fitted: Axes) -> Axes | None:
        """Label the modes for which a vector of any name holds a model's labels."""
        axes = list(known or unknown_axes(len(shape)))
        labelled = {axis.name for axis in axes if axis.name and axis.labels is not None}
        keys = [key.removeprefix(self._prefix) for key in self._variables]
        for k, axis in enumerate(fitted if len(fitted) == len(shape) else ()):
            if axis.labels is None or axis.name in labelled:
                continue
            modes = _free_modes(axes, shape, axis.name, len(axis.labels))
            key = next((key for key in keys if self._holds_labels(key, axis)), None)
            if key and (k in modes or len(modes) == 1):
                mode = k if k in modes else modes[0]
                axes[mode] = Axis(axis.name, self._vector(key))
                self.notes.append(f"{self._prefix}{key} labels mode {mode}, as in the model.")
                known = tuple(axes)
        return known

    def _holds_labels(self, key: str, axis: Axis) -> bool:
        """Tell by the vector's name, or by its words: numbers could be anything."""
        vector, size = self._get(key), 0 if axis.labels is None else len(axis.labels)
        is_fitting = vector and vector.size == size and vector.is_text != axis.is_numeric
        labels = self._vector(key) if is_fitting else None
        if labels is None:
            return False
        is_named, is_alike = key == axis.name, overlap(axis, Axis(None, labels)) > 0
        # If another dimension is as long, the vector may be about that one, such as the samples.
        is_alone = self._array.shape.count(size) == 1
        return (is_named and (is_alike or is_alone)) or (is_alike and not axis.is_numeric)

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


def _free_modes(axes: list[Axis], shape: Shape, name: str | None, size: int) -> list[int]:
    """Return the modes of this size that have no labels yet, and no other name."""
    free = (k for k, axis in enumerate(axes) if axis.labels is None and axis.name in (None, name))
    return [k for k in free if shape[k] == size]


@dataclass(frozen=True)
class NamedAxis:
    """One item of --axes, in any of the `_FORMS`."""

    text: str
    name: str
    source: str | None
    unit: str | None


def parse_axes(items: Names) -> tuple[NamedAxis, ...]:
    parsed = []
    for text in split_names(items, unique=False):
        parts = _ITEM.fullmatch(text)
        if not parts:
            raise InputError(f"--axes: {text!r} is not one of {_FORMS}.")
        source, unit = (part and part.strip() for part in parts.groups()[1:])
        parsed.append(NamedAxis(text, parts[1].strip(), source, unit))
    if len({item.name.casefold() for item in parsed}) < len(parsed):
        names = first_few(item.name for item in parsed)
        raise InputError(f"--axes gives two modes one name: {names}. Give each its own.")
    return tuple(parsed)


def name_axes(
    path: Path,
    items: Sequence[NamedAxis],
    file_axes: Axes | None,
    shape: Shape,
    beside: Mapping[str, Stored],
    *,
    again: bool,
) -> tuple[Axes, list[str]]:
    """Return the axes of samples of this shape, and notes. `file_axes` fill in the rest.

    Items that are tried `again` were written for another file, whose vectors this one may lack.
    """
    if len(items) != len(shape):
        raise InputError(
            f"--axes names {len(items)} mode(s), but the samples of {path} have shape {shape}. "
            "Give one item for each mode, in order, and none for the samples."
        )
    axes, notes = [], []
    for item, axis, size in zip(items, file_axes or unknown_axes(len(shape)), shape, strict=True):
        named = _labelled(path, item, size, beside, again)
        is_inside = find_vector(beside, item.source) is not None
        if named is not None and (is_inside or not (again and _are_comparable(named, axis))):
            if axis.labels is not None and not is_inside:
                notes.append(f"--axes replaces the file's own labels along {item.name}.")
            axes.append(replace(named, unit=named.unit or (axis.unit if is_inside else None)))
            continue
        if item.unit and axis.unit not in (None, item.unit) and not again:
            raise InputError(f"--axes {item.text}: {path} gives that mode in {axis.unit}.")
        if item.source and axis.labels is None:
            absence = (
                f"{path} has no {item.source}, so {item.name} is taken to be in the model's order."
            )
            others = [name for name, v in beside.items() if v.is_vector and v.size == size > 1]
            if others:
                warn(f"{absence} If {first_few(others)} holds its labels, say so with --axes.")
            else:
                notes.append(absence)
        axes.append(replace(axis, name=item.name, unit=axis.unit or item.unit))
    return tuple(axes), notes


def find_vector(beside: Mapping[str, Stored], name: str | None) -> Stored | None:
    """Return the vector of this name. One inside a struct or a group answers to its last names."""
    if name is None:
        return None
    vectors = {key.replace("/", "."): vector for key, vector in beside.items() if vector.is_vector}
    name = name.strip("/").replace("/", ".")
    inner = [vector for key, vector in vectors.items() if key.endswith(f".{name}")]
    return vectors.get(name, inner[0] if len(inner) == 1 else None)


def _labelled(
    path: Path, item: NamedAxis, size: int, beside: Mapping[str, Stored], again: bool
) -> Axis | None:
    """Return the axis with the labels that the item points to, if it points to any."""
    if item.source is None:
        return None
    ends = _RANGE.fullmatch(item.source)
    if ends:
        if size > 1 and float(ends[1]) == float(ends[2]):
            raise InputError(f"--axes {item.text}: the first and the last label must differ.")
        return Axis(item.name, np.linspace(float(ends[1]), float(ends[2]), size), item.unit)
    vector = find_vector(beside, item.source)
    if vector is not None:
        labels = vector_labels(path, vector)
    elif Path(item.source).is_file():
        labels = read_axis_labels(Path(item.source), size)
    elif again:
        return None
    else:
        vectors = first_few(f"{n} ({v.size})" for n, v in beside.items() if v.is_vector and v.order)
        raise InputError(
            f"--axes {item.text}: {item.source} is neither a text file nor a vector of {path}, "
            f"which has {vectors or 'none'}. An item is {_FORMS}."
        )
    if len(labels) != size:
        raise InputError(
            f"--axes {item.text}: {item.source} has {len(labels)} labels, but that mode of {path} "
            f"has {size} entries. Name the modes in the order of the samples' shape."
        )
    return Axis(item.name, labels, item.unit)


def _are_comparable(named: Axis, file_axis: Axis) -> bool:
    """Tell whether the file's own labels are of the kind that the item stood in for."""
    if not named.is_numeric:
        return overlap(named, file_axis) > 0
    return file_axis.is_numeric and bool(file_axis.unit) and file_axis.unit == named.unit
