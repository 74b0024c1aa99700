"""Maps of values over the scalp, through MNE."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike
from scipy.ndimage import maximum_filter
from scipy.spatial import KDTree

from multiway._base.extras import require
from multiway._base.names import first_few
from multiway._base.types import Floats
from multiway._base.warnings import warn
from multiway._data.axes import Axis, find_labels, has_several_types, is_channel, taken
from multiway._data.bad_channels import standard_montage, units_per_metre
from multiway._data.columns import to_host
from multiway._data.labelled import LabelledArray, channel_axis, split_tensor
from multiway.inspection._scales import PerSD
from multiway.plot._canvas import DIVERGING, LITERAL, caption, colour_bars, grid, message
from multiway.plot._tensors import AS_GIVEN, OWN_SCALES, Tensor, slice_norms

_MOST_MAPS, _MOST_PEAKS, _FEW_SENSORS = 12, 5, 6
# A peak below this share of the largest would be an almost white map.
_WEAK = 0.2
# On a head of radius 0.095, discs this large about the 10-20 system's electrodes leave no gap.
_REACH = 0.034
_LEAST_SENSORS = 3
# One map shows one type. Planar gradiometers come last, since a pair of them has no sign.
_SCALP_TYPES = ("eeg", "csd", "mag", "hbo", "hbr", "grad")
# Sensors this near their standard places are in the head's coordinates.
_SAME_HEAD = 0.03
# Just inside the head that MNE draws, of radius 0.095.
_EQUATOR = 0.085
_DECORATION = re.compile(r"^eeg[\s_-]*|[\s_-]+(ref|le|avg?|[am][12])$")


@dataclass(frozen=True)
class _Maps:
    """A column of values for each map, and what the figure says of them."""

    values: Floats
    channels: Axis
    titles: list[str]
    meaning: str
    reaches: Floats
    """Maps for which these are equal share a colour scale."""
    notes: tuple[str, ...]
    is_per_sd: bool


def scalp_maps(
    patterns: ArrayLike, ch_names: Any = None, *, per_sd: PerSD = "auto", fig: Figure | None = None
) -> Figure:
    """Draw maps of the scalp, nose up, on one colour scale.

    Only the scalp around the sensors is coloured. This needs MNE: install `multiway[eeg]`.
    MNE imports pyplot, but opens no figure.

    Parameters
    ----------
    patterns : array-like of shape (n_channels,) or (n_channels, n_maps), or a labelled pattern
        Of an array, such as the result of `inspection.mode_patterns`, the first 12 columns are
        drawn. An activation pattern that knows its channels gets a map for each time, band or
        class, or for the strongest peaks if those are more than 12. Of a covariance, the diagonal
        is drawn: each sensor's power. Of several types of sensor, one is drawn: the first of EEG,
        magnetometers and gradiometers that is at least half as strong, per SD, as any.
    ch_names : sequence of str, or mne.Info, optional
        One channel for each row; by default those of a labelled `patterns`, with any positions.
        Names are looked up in the 10-05 system, whatever their case, padding dots (`"Fc5."`) or
        decoration (`"EEG C3-REF"`). An `Info` that has positions gives its own, in metres,
        centimetres or millimetres. Channels without a position are left out, with a warning.
    per_sd : bool or "auto", default="auto"
        For an activation pattern, as in `coefficients`.
    fig : Figure or SubFigure, optional

    Examples
    --------
    >>> figure = scalp_maps([1.0, 0.5, -1.0], ["O1", "Pz", "O2"])
    """
    mne = require("mne", "eeg", "scalp_maps")
    maps = _of_one_type(_on_channels(_read(patterns, per_sd), ch_names))
    values, names = maps.values, np.asarray(maps.channels.labels).astype(str).tolist()
    if maps.channels.positions is None:
        info, rows = _from_names(names)
    else:
        info, rows = _from_positions(names, maps.channels.positions)
    lost = [repr(name) for row, name in enumerate(names) if row not in rows]
    if lost:
        warn(f"Channels without a position on the scalp are left out: {first_few(lost, 5)}.")

    columns = values[rows, :_MOST_MAPS].T
    reaches, is_sparse = maps.reaches[: len(columns)], len(rows) <= _FEW_SENSORS
    # A map's own colour bar needs room.
    aspect, side = (1.7, 2.3) if len(set(reaches)) > 1 else (1.0, 1.8)
    fig, panels = grid(fig, max(1, len(columns)), aspect=aspect, side=side)
    if not len(columns):
        message(panels[0], "There are no patterns.")
        return fig
    for ax, column, title, reach in zip(panels, columns, maps.titles, reaches, strict=False):
        limit = np.abs(columns[reaches == reach]).max() or 1.0
        mne.viz.plot_topomap(
            column,
            info,
            axes=ax,
            names=info["ch_names"] if is_sparse else None,
            cmap=DIVERGING,
            vlim=(-limit, limit),
            contours=4 if np.ptp(column) and not is_sparse else 0,
            extrapolate="head",
            res=96,
            show=False,
        )
        _keep_near_sensors(ax)
        for name in ax.texts:
            name.set(y=name.get_position()[1] + 0.004, va="bottom", **LITERAL)
            name.set_path_effects([withStroke(linewidth=2, foreground="white")])
        ax.set_title(title, fontsize="medium", **LITERAL)
    colour_bars(fig, panels, maps.meaning)
    notes = list(maps.notes)
    if len(set(reaches)) > 1:
        notes.append(OWN_SCALES)
    if len(columns) < values.shape[1]:
        notes.append(f"The first {len(columns)} of {values.shape[1]} patterns.")
    caption(fig, *notes)
    return fig


def _keep_near_sensors(ax: Axes) -> None:
    """Clip a map to discs about its sensors. MNE's own choice, their hull, spans any gap."""
    (image,) = ax.images
    sensors = next(layer for layer in ax.collections if isinstance(layer, PathCollection))
    values: Any = image.get_array()
    left, right, bottom, top = image.get_extent()
    x, y = np.meshgrid(*map(np.linspace, (left, bottom), (right, top), values.shape[::-1]))
    distances = KDTree(sensors.get_offsets()).query(np.stack([x, y], axis=-1))[0]
    rim = (right - left) / 2 - np.hypot(x - x.mean(), y - y.mean())
    depth = np.minimum(_REACH - distances, rim)
    region = ax.contourf(x, y, depth, [0, 1])
    region.remove()
    # The mask lies just beyond the smooth outline, which would otherwise show its steps.
    image.set_data(np.ma.masked_where(depth < -2 * (x[0, 1] - x[0, 0]), values))
    for artist in (image, *(layer for layer in ax.collections if layer is not sensors)):
        artist.set_clip_path(region.get_paths()[0], ax.transData)


def _read(patterns: Any, per_sd: PerSD) -> _Maps:
    known = patterns.axes if isinstance(patterns, LabelledArray) else split_tensor(patterns)[1]
    axes = known or ()
    is_components = len(axes) == 2 and axes[1].name == "component"
    if any(map(is_channel, axes)) and not is_components:
        return _slices(Tensor.of(patterns, per_sd=per_sd))
    values = np.asarray(to_host(patterns), dtype=np.float64)
    if not np.isfinite(values).all():
        raise ValueError("patterns contains NaN or infinity.")
    count = values.shape[1] if values.ndim == 2 else 1
    kind = "component" if is_components else "pattern"
    titles = [f"{kind} {index}" for index in range(count)] if count > 1 or is_components else [""]
    channels = axes[0] if len(axes) == values.ndim > 0 else Axis()
    meaning = "pattern\n(each map has length 1)" if is_components else f"value\n({AS_GIVEN})"
    is_per_sd = is_components and axes[1].unit is not None
    notes = ("Per standard deviation (SD) of each channel.",) if is_per_sd else ()
    return _Maps(values, channels, titles, meaning, np.ones(count), notes, is_per_sd)


def _slices(tensor: Tensor) -> _Maps:
    """Return a labelled pattern's slices along its channels."""
    notes = tensor.scale_notes
    sensors = [k for k, axis in enumerate(tensor.axes) if is_channel(axis)][:2]
    slices = tensor.slices(sensors)
    others = slices.modes
    if len(sensors) == 2:
        if tensor.modes[sensors[0]].labels != tensor.modes[sensors[1]].labels:
            raise ValueError("patterns has two different modes of channels; give one slice of it.")
        slices = replace(slices, values=np.linalg.diagonal(slices.values))
        notes.append("The diagonal: each sensor's power.")
    values, channels = slices.values, tensor.axes[sensors[0]]
    chosen = np.arange(len(values))
    if len(values) > _MOST_MAPS:
        # Neighbours along a scale look alike, so only a peak among them gets a map.
        norms = slice_norms(slices.shares).reshape([mode.size for mode in others])
        window = [1 if mode.coordinates is None else 1 + 2 * -(-mode.size // 16) for mode in others]
        peaks = np.where(norms == maximum_filter(norms, window), norms, -1.0).ravel()
        chosen = slices.strongest(min(_MOST_MAPS, max(_MOST_PEAKS, 2 * others[0].size)), peaks)
        chosen = chosen[peaks[chosen] >= _WEAK * peaks.max()]
        notes.append(f"The strongest peaks among {len(values)} maps.")
    titles, reaches = list(map(slices.title, chosen)), slices.reaches[chosen]
    is_per_sd = tensor.scales is not None and tensor.scales.per_sd
    return _Maps(
        values[chosen].T, channels, titles, tensor.title(), reaches, tuple(notes), is_per_sd
    )


def _on_channels(maps: _Maps, ch_names: Any) -> _Maps:
    """Give the maps the user's channels in place of their own, with any positions in metres."""
    import mne

    if ch_names is None:
        channels = maps.channels
    elif isinstance(ch_names, mne.Info):
        channels = channel_axis(ch_names, ch_names["ch_names"])
    elif isinstance(ch_names, str) or not np.iterable(ch_names):
        raise TypeError(f"ch_names must be a sequence of names or an mne.Info; got {ch_names!r}.")
    else:
        channels = Axis("channel", np.array(list(ch_names)))
    if channels.labels is None:
        raise ValueError("patterns does not know its channels, so give ch_names.")
    values = _in_order(maps, channels.labels.astype(str).tolist())
    if channels.positions is not None:
        channels = replace(channels, positions=_in_metres(channels.positions))
    return replace(maps, values=values, channels=channels)


def _in_metres(positions: Floats) -> Floats | None:
    is_placed = np.linalg.norm(positions, axis=1) > 0
    return positions / units_per_metre(positions) if is_placed.any() else None


def _of_one_type(maps: _Maps) -> _Maps:
    """Keep one type of sensor, since their units differ, and join gradiometers in pairs."""
    channels, values, notes = maps.channels, maps.values, maps.notes
    if channels.types is None:
        return maps
    sizes = np.abs(values).max(axis=1, initial=0)
    strongest = sizes[np.isin(channels.types, _SCALP_TYPES)].max(initial=0)
    # A type without the signal would show its noise in full colour.
    strong = channels.types[2 * sizes >= strongest] if maps.is_per_sd else channels.types
    kind = next((kind for kind in _SCALP_TYPES if kind in strong), None)
    if kind and has_several_types(channels):
        rows = np.flatnonzero(channels.types == kind)
        channels, values = taken(channels, rows), values[rows]
        notes = (*notes, f"The {kind} channels.")
    if kind == "grad" and channels.positions is not None:
        _, first, site = np.unique(
            channels.positions.round(3), axis=0, return_index=True, return_inverse=True
        )
        members = site.ravel() == np.arange(len(first))[:, np.newaxis]
        channels, values = taken(channels, first), np.sqrt(members @ values**2)
        notes = (*notes, "The norm of each pair of gradiometers.")
    return replace(maps, values=values, channels=channels, notes=notes)


def _in_order(maps: _Maps, names: list[str]) -> Floats:
    """Return a row of values for each name: by their own labels, if those are the same names."""
    values, count = maps.values, len(names)
    if values.ndim not in (1, 2) or len(values) != count:
        hint = " Transpose it." if values.shape[1:] == (count,) else ""
        raise ValueError(
            f"patterns must be ({count},) or ({count}, n_maps), a row for each channel; "
            f"got shape {values.shape}.{hint}"
        )
    if maps.channels.labels is not None:
        rows = find_labels(names, maps.channels.labels.astype(str).tolist())
        values = values[rows] if np.array_equal(np.sort(rows), np.arange(count)) else values
    return values if values.ndim == 2 else values[:, np.newaxis]


def is_on_scalp(axis: Axis) -> bool:
    """Tell whether an axis is one of sensors of which a map can be drawn."""
    if not is_channel(axis) or axis.labels is None or len(axis.labels) < _LEAST_SENSORS:
        return False
    if axis.types is not None and not np.isin(axis.types, _SCALP_TYPES).any():
        return False
    # Without MNE, the attempt to draw names the extra.
    if axis.positions is not None or find_spec("mne") is None:
        return True
    return sum(_bare(str(name)) in _standard() for name in axis.labels) >= _LEAST_SENSORS


def _from_positions(names: list[str], positions: Floats) -> tuple[Any, list[int]]:
    """Return an `Info` of the channels that have a position, and their rows."""
    import mne

    rows = np.flatnonzero(np.isfinite(positions).all(axis=1)).tolist()
    places = {names[row]: positions[row] for row in rows}
    standard = _standard()
    misses = [
        place - standard[_bare(name)] for name, place in places.items() if _bare(name) in standard
    ]
    if misses and np.median(np.linalg.norm(misses, axis=1)) < _SAME_HEAD:
        places = dict(zip(places, _upright(positions[rows]), strict=True))
    montage = mne.channels.make_dig_montage(places, coord_frame="head")
    return mne.create_info(list(places), 1.0, "eeg").set_montage(montage, verbose="error"), rows


def _from_names(names: list[str]) -> tuple[Any, list[int]]:
    """Return an `Info` of the channels that have a standard position, and their rows."""
    positions, seen = np.full((len(names), 3), np.nan), dict[str, str]()
    for row, name in enumerate(names):
        key = _bare(name)
        if key in _standard():
            if key in seen:
                raise ValueError(f"{seen[key]!r} and {name!r} are both channel {key.upper()}.")
            seen[key], positions[row] = name, _standard()[key]
    if len(seen) < _LEAST_SENSORS:
        raise ValueError(
            f"A map needs {_LEAST_SENSORS} channels with positions, but {len(seen)} of the names "
            f"{names[:5]} are in the 10-05 system. Pass an mne.Info that has a montage."
        )
    return _from_positions(names, positions)


def _upright(positions: Floats) -> Floats:
    """Put sensors on a sphere whose equator passes through Fpz, T7, Oz and T8, as maps usually do.

    MNE's origin lies low between the ears, which crowds the sensors towards the nose.
    """
    front, back, left, right = (_standard()[name] for name in ("fpz", "oz", "t7", "t8"))
    frame = np.array([right - left, front - back, np.cross(right - left, front - back)])
    turned = (positions - (front + back + left + right) / 4) @ frame.T
    turned /= np.linalg.norm(frame, axis=1)
    return np.asarray(_EQUATOR * turned / np.linalg.norm(turned, axis=1, keepdims=True))


def _bare(name: str) -> str:
    return _DECORATION.sub("", name.lower().strip(". "))


@cache
def _standard() -> dict[str, Floats]:
    """Return the places of the 10-05 system in the head's coordinates, by lower-case name."""
    import mne

    montage = standard_montage()
    info = mne.create_info(montage.ch_names, 1.0, "eeg").set_montage(montage, verbose="error")
    return {channel["ch_name"].lower(): channel["loc"][:3] for channel in info["chs"]}
