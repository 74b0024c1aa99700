"""Where channels lie on the scalp, as an MNE `Info`."""

from __future__ import annotations

import re
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from multiway._base.types import Floats
from multiway._data.axes import Axis, is_channel
from multiway._data.labelled import standard_montage

LEAST_SENSORS = 3
# One map shows one type. Planar gradiometers come last, since a pair of them has no sign.
SCALP_TYPES = ("eeg", "csd", "mag", "hbo", "hbr", "grad")
# In metres. Sensors this near their standard places are in the head's coordinates.
_SAME_HEAD = 0.03
# Just inside the head that MNE draws, of radius 0.095.
_EQUATOR = 0.085
_DECORATION = re.compile(r"^eeg[\s_-]*|[\s_-]+(ref|le|avg?|[am][12])$")


def is_on_scalp(axis: Axis) -> bool:
    """Tell whether an axis is one of sensors of which a map can be drawn."""
    if not is_channel(axis) or axis.labels is None or len(axis.labels) < LEAST_SENSORS:
        return False
    if axis.types is not None and not np.isin(axis.types, SCALP_TYPES).any():
        return False
    # Without MNE, the attempt to draw names the extra.
    if axis.positions is not None or find_spec("mne") is None:
        return True
    return sum(_bare(str(name)) in _standard() for name in axis.labels) >= LEAST_SENSORS


def from_positions(names: list[str], positions: Floats) -> tuple[Any, list[int]]:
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


def from_info(info: Any) -> tuple[Any, list[int]]:
    import mne

    places = [channel["loc"][:3] for channel in info["chs"]]
    rows = [row for row, place in enumerate(places) if np.isfinite(place).all() and place.any()]
    return (mne.pick_info(info, rows), rows) if rows else from_names(info["ch_names"])


def from_names(names: list[str]) -> tuple[Any, list[int]]:
    """Return an `Info` of the channels that have a standard position, and their rows."""
    positions, seen = np.full((len(names), 3), np.nan), dict[str, str]()
    for row, name in enumerate(names):
        key = _bare(name)
        if key in _standard():
            if key in seen:
                raise ValueError(f"{seen[key]!r} and {name!r} are both channel {key.upper()}.")
            seen[key], positions[row] = name, _standard()[key]
    if len(seen) < LEAST_SENSORS:
        raise ValueError(
            f"A map needs {LEAST_SENSORS} channels with positions, but {len(seen)} of the names "
            f"{names[:5]} are in the 10-05 system. Pass an mne.Info that has a montage."
        )
    return from_positions(names, positions)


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
