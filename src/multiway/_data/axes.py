"""What each mode of a sample means, and how to match the modes of new samples to a fit's."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from multiway._base.names import first_few
from multiway._base.parameters import is_integer
from multiway._base.types import Floats, Indices, Shape, Values

# Two coordinates are the same if they differ by less than this share of the smallest step.
_SAME_PLACE = 0.02
_SAME_DIRECTION = 1e-4
_MOST_LISTED = 6
# The second mode of a covariance has the name of the first, with "_2".
_CHANNEL = re.compile(r"(channel|ch_name|electrode|sensor)s?(_2)?", re.IGNORECASE)
_SPECTRAL = re.compile(
    r"wave.?(length|number)|shift|emission|excitation|freq|\b(e[mx]|wl|nm|ppm|m/?z|cm-1|hz)\b",
    re.IGNORECASE,
)
_SECONDS = dict.fromkeys(["s", "sec", "second", "seconds"], 1.0) | dict.fromkeys(
    ["ms", "msec", "millisecond", "milliseconds"], 1e-3
)


@dataclass(frozen=True, eq=False, repr=False)
class Axis:
    """The meaning of one mode of the samples. Whatever is not known is None.

    Attributes
    ----------
    name : str
        Such as "channel", "time" or "emission".
    labels : ndarray of shape (size,)
        Text, such as the names of channels, or numbers, such as times.
    unit : str
        Of labels that are numbers, such as "s", "Hz" or "nm".
    direction : ndarray of shape (3,)
        For an axis of a brain image: its unit vector in the scanner's space. The voxel with the
        labels `(a, b, c)` lies at the sum of each label times its axis's direction.
    positions : ndarray of shape (size, 3)
        For sensors: their places in metres, with NaN for those that have none.
    types : ndarray of shape (size,)
        For sensors: their types as MNE names them, such as "eeg", "mag" or "grad".

    Examples
    --------
    >>> Axis("time", [0.0, 0.1, 0.2], "s")
    <Axis time: 0 to 0.2 s, 3 points at 10 Hz>
    """

    name: str | None = None
    labels: Values | None = None
    unit: str | None = None
    direction: Floats | None = None
    positions: Floats | None = None
    types: Values | None = None

    def __post_init__(self) -> None:
        if self.labels is not None:
            object.__setattr__(self, "labels", _as_labels(self.labels))

    @property
    def is_numeric(self) -> bool:
        """Whether the labels are places on a scale."""
        return self.labels is not None and self.labels.dtype.kind != "U"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axis) and all(
            map(_is_same, vars(self).values(), vars(other).values())
        )

    def __hash__(self) -> int:
        return hash((self.name, self.unit))

    def __repr__(self) -> str:
        return f"<Axis {self.name or 'without a name'}: {describe(self)}>"


Axes: TypeAlias = tuple[Axis, ...]
"""One for each mode."""


def _is_same(first: Any, second: Any) -> bool:
    are_floats = np.asarray(first).dtype.kind == np.asarray(second).dtype.kind == "f"
    return np.array_equal(first, second, equal_nan=are_floats)


def _as_labels(given: object) -> Values:
    labels = np.asarray(given)
    if labels.dtype.kind == "S":
        labels = np.strings.decode(labels, "utf-8", "replace")
    if labels.dtype == object:
        items = [
            "/".join(map(str, item)) if isinstance(item, tuple) else item for item in labels.flat
        ]
        labels = np.array(items)
    if labels.ndim != 1:
        raise ValueError(f"An axis has one label for each entry; got shape {labels.shape}.")
    is_numeric = labels.dtype.kind in "iuf" and bool(np.isfinite(labels).all())
    return np.array(labels) if is_numeric else labels.astype(str)


def unknown_axes(order: int) -> Axes:
    return (Axis(),) * order


def mode_names(axes: Axes) -> list[str]:
    """Return what a text calls each mode."""
    return [axis.name or f"mode {mode}" for mode, axis in enumerate(axes)]


def mode_index(axes: Axes, mode: Any, what: str = "mode") -> int:
    """Return the number of a mode that is given by its number or its name."""
    names = [(axis.name or "").casefold() for axis in axes]
    if isinstance(mode, str) and mode and mode.casefold() in names:
        return names.index(mode.casefold())
    if is_integer(mode) and 0 <= mode < len(axes):
        return int(mode)
    known = ", ".join(repr(axis.name) for axis in axes if axis.name)
    also = f", or one of {known}" if known else ""
    raise ValueError(f"{what} must be an integer from 0 to {len(axes) - 1}{also}; got {mode!r}.")


def is_time(axis: Axis) -> bool:
    return (axis.name or "").casefold() in ("time", "times") or axis.unit in _SECONDS


def is_scale(axis: Axis) -> bool:
    """Tell whether the entries lie in order on a measured scale, such as of seconds or hertz."""
    if axis.labels is None or not (axis.is_numeric and axis.unit):
        return False
    return is_monotonic(axis.labels)


def is_monotonic(line: Values) -> bool:
    steps = np.diff(line.astype(np.float64))
    return bool((steps > 0).all() or (steps < 0).all())


def is_spectral(axis: Axis) -> bool:
    return bool(_SPECTRAL.search(f"{axis.name or ''} {axis.unit or ''}"))


def is_channel(axis: Axis) -> bool:
    return bool(_CHANNEL.fullmatch(axis.name or ""))


def has_several_types(axis: Axis) -> bool:
    return axis.types is not None and len(set(axis.types)) > 1


def sampling_rate(axis: Axis) -> float | None:
    """Return the rate in Hz of an axis of evenly spaced times."""
    seconds = _SECONDS.get(axis.unit or "")
    step = even_step(axis)
    return 1 / (step * seconds) if seconds and step and step > 0 else None


def even_step(axis: Axis) -> float | None:
    """Return the distance between labels that are evenly spaced."""
    if axis.labels is None or not axis.is_numeric or len(axis.labels) < 2:
        return None
    steps = np.diff(axis.labels.astype(np.float64))
    return float(steps.mean()) if np.ptp(steps) <= _SAME_PLACE * abs(steps.mean()) else None


def describe(axis: Axis) -> str:
    """Sum up the labels, for a message."""
    if axis.labels is None:
        return "no labels"
    if not axis.is_numeric:
        return _listed(axis.labels)
    unit, step = f" {axis.unit}" if axis.unit else "", even_step(axis)
    text = f"{axis.labels[0]:.6g} to {axis.labels[-1]:.6g}{unit}, {len(axis.labels)} points"
    rate = sampling_rate(axis)
    if rate:
        return f"{text} at {rate:.6g} Hz"
    return f"{text} {abs(step):.6g}{unit} apart" if step else text


def _listed(labels: Values) -> str:
    is_text = labels.dtype.kind == "U"
    return first_few(labels if is_text else (f"{label:.6g}" for label in labels), _MOST_LISTED)


@dataclass(frozen=True)
class Arrangement:
    """Mode k of the fit is mode `modes[k]` of the new samples, with its entries in `orders[k]`."""

    modes: Shape
    orders: tuple[Indices | None, ...]
    """None leaves a mode as it is."""

    @property
    def changes_nothing(self) -> bool:
        return self.modes == tuple(sorted(self.modes)) and all(o is None for o in self.orders)

    def apply(self, samples: Values) -> Values:
        """Rearrange `(n_samples, *sample_shape)` samples: a NumPy or a Dask array."""
        samples = samples.transpose(0, *(1 + mode for mode in self.modes))
        for mode, order in enumerate(self.orders):
            if order is not None:
                is_reversed = np.array_equal(order, np.arange(len(order))[::-1])
                key = slice(None, None, -1) if is_reversed else order
                samples = samples[*[slice(None)] * (1 + mode), key]
        return samples

    def axes(self, given: Axes) -> Axes:
        """Return the axes of the rearranged samples."""
        pairs = zip((given[mode] for mode in self.modes), self.orders, strict=True)
        return tuple(axis if order is None else taken(axis, order) for axis, order in pairs)


def taken(axis: Axis, entries: Indices | slice) -> Axis:
    """Return the axis of some of a mode's entries."""
    labels, positions, types = (
        array if array is None else array[entries]
        for array in (axis.labels, axis.positions, axis.types)
    )
    return replace(axis, labels=labels, positions=positions, types=types)


def match(fitted: Axes, given: Axes, ours: str = "the model", theirs: str = "X") -> Arrangement:
    """Find how to put the `given` axes in the `fitted` order, or say what differs.

    Only what both know is compared. `ours` and `theirs` are what a message calls the two.
    """
    modes = _match_modes(fitted, given, ours, theirs)
    orders = (
        _match_labels(axis, given[mode], axis.name or given[mode].name or f"mode {k}", ours, theirs)
        for k, (axis, mode) in enumerate(zip(fitted, modes, strict=True))
    )
    return Arrangement(modes, tuple(orders))


def _match_modes(fitted: Axes, given: Axes, ours: str, theirs: str) -> Shape:
    wanted, names = ([(axis.name or "").casefold() for axis in axes] for axes in (fitted, given))
    if len(wanted) == len(names):
        # Named modes find each other, and the rest keep their order.
        free, matched = list(range(len(names))), {}
        for mode, name in enumerate(wanted):
            alike = [other for other in free if name and names[other] == name]
            if alike:
                matched[mode] = alike[0]
                free.remove(alike[0])
        modes = tuple(matched[k] if k in matched else free.pop(0) for k in range(len(wanted)))
        pairs = zip(wanted, (names[mode] for mode in modes), strict=True)
        if all(name == other or not (name and other) for name, other in pairs):
            return modes
    have, need = (", ".join(axis.name or "?" for axis in axes) for axes in (given, fitted))
    raise ValueError(
        f"{theirs} has the modes ({have}), but {ours} has ({need}). If they mean the same, name "
        "them alike."
    )


def _match_labels(fitted: Axis, given: Axis, name: str, ours: str, theirs: str) -> Indices | None:
    wanted, present = fitted.labels, given.labels
    if wanted is None or present is None:
        return None
    both = f"Along {name}, {theirs} has {describe(given)}, but {ours} has {describe(fitted)}"
    units = {_SECONDS.get(axis.unit, axis.unit) for axis in (fitted, given) if axis.unit}
    if len(units) > 1:
        raise ValueError(f"{both}: the units differ. Convert the labels to {fitted.unit}.")
    is_image = fitted.direction is not None and given.direction is not None
    if is_image and np.abs(np.subtract(fitted.direction, given.direction)).max() > _SAME_DIRECTION:  # type: ignore[arg-type]
        raise ValueError(
            f"The images of {theirs} are tilted against those of {ours}: their affines differ "
            f"along {name}. Resample them to one grid."
        )
    numbers = _numbers(wanted), _numbers(present)
    if numbers[0] is not None and numbers[1] is not None:
        places = _nearest(numbers[0], numbers[1])
    else:
        places = _named(wanted.astype(str).tolist(), present.astype(str).tolist())
    if np.array_equal(places, np.arange(len(present))):
        return None
    if np.array_equal(np.sort(places), np.arange(len(present))):
        return places
    if is_image:
        raise ValueError(f"{both}: the grids of their affines differ. Resample the images.")
    if fitted.is_numeric and is_time(fitted):
        raise ValueError(f"{both}. Give epochs with the same window and sampling rate.")
    lacking, extra = wanted[places < 0], np.delete(present, places[places >= 0])
    faults = [f"lacks {_listed(lacking)}"] if len(lacking) else []
    faults += [f"also has {_listed(extra)}"] if len(extra) else []
    raise ValueError(
        f"{both}. {theirs} {' and '.join(faults) or 'repeats labels in another order'}. Give the "
        "same labels, in any order."
    )


def _numbers(labels: Values) -> Floats | None:
    """Return labels as numbers, even if they are the text of a header."""
    try:
        numbers = labels.astype(np.float64)
    except ValueError:
        return None
    return numbers if np.isfinite(numbers).all() else None


def _nearest(wanted: Floats, present: Floats) -> Indices:
    """Return the place of each wanted coordinate, or -1."""
    steps = np.diff(np.unique(wanted))
    tolerance = _SAME_PLACE * steps.min() if len(steps) else 1e-4 * (abs(wanted[0]) or 1.0)
    if not (np.concatenate([wanted, present]) % 1).any():
        # Whole numbers may be codes, such as those of regions, and then a neighbour is no match.
        tolerance = 0.0
    if len(wanted) == len(present) and np.abs(wanted - present).max() <= tolerance:
        return np.arange(len(present))
    order = np.argsort(present, kind="stable")
    places = order[np.searchsorted(present[order], wanted - tolerance).clip(max=len(present) - 1)]
    return np.where(np.abs(present[places] - wanted) <= tolerance, places, -1)


def _named(wanted: Sequence[str], present: Sequence[str]) -> Indices:
    """Return the place of each wanted name, or -1. Exporters change case and pad with dots."""
    if list(map(label_key, wanted)) == list(map(label_key, present)) and (
        wanted == present or set(wanted) != set(present)
    ):
        return np.arange(len(present))
    return find_labels(wanted, present)


def find_labels(wanted: Sequence[str], present: Sequence[str]) -> Indices:
    """Return the place of each name, as it is spelt or else in another case or padding, or -1."""
    exact = {name: place for place, name in enumerate(present)}
    loose = {label_key(name): place for place, name in enumerate(present)}
    return np.array([exact.get(name, loose.get(label_key(name), -1)) for name in wanted], np.intp)


def label_key(name: str) -> str:
    return name.strip(". ").casefold()
