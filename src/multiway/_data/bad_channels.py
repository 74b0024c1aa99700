"""Rebuilding the channels that MNE marks as bad from their neighbours."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from multiway._base.types import Floats
from multiway._data.axes import label_key

_FEWEST_NEIGHBOURS = 4
# The usual centre of the head, in metres, in MNE's head coordinates.
_HEAD_CENTRE = (0.0, 0.0, 0.04)
# In metres. Sensors lie about this far from the origin of those coordinates.
_HEAD_RADIUS = 0.1


def channel_types(signal: Any) -> dict[str, str]:
    """Return the type of each channel of MNE's signal, or of its `info`."""
    return dict(zip(signal.ch_names, signal.get_channel_types(), strict=True))


def channel_places(info: Any) -> dict[str, Floats]:
    """Return the position of each channel that has one."""
    places = {channel["ch_name"]: channel["loc"][:3] for channel in info["chs"]}
    return {
        name: place for name, place in places.items() if np.isfinite(place).all() and place.any()
    }


def units_per_metre(positions: Any) -> float:
    """Return the power of ten that gives the size of a head, since files do not say the unit."""
    distances = np.linalg.norm(positions, axis=1)
    return float(10.0 ** np.round(np.log10(np.median(distances[distances > 0]) / _HEAD_RADIUS)))


def standard_montage() -> Any:
    """Return the positions of the 10-05 system, which recent versions of MNE have renamed."""
    import mne

    renamed = "colin27_1005" in mne.channels.get_builtin_montages()
    return mne.channels.make_standard_montage("colin27_1005" if renamed else "standard_1005")


def interpolate(signal: Any, bads: Collection[str]) -> list[str]:
    """Rebuild these channels of a loaded signal, and return those for which that was possible."""
    types = channel_types(signal)
    if not any(types[name] == "eeg" for name in channel_places(signal.info)):
        _place_by_name(signal)
    located = channel_places(signal.info)
    good = [types[name] for name in located if name not in signal.info["bads"]]
    mended = [
        name
        for name in bads
        if name in located
        and types[name] in ("eeg", "mag", "grad")
        and good.count(types[name]) >= _FEWEST_NEIGHBOURS
    ]
    if mended:
        unmended = [name for name in signal.info["bads"] if name not in mended]
        unplaced = [name for name in signal.ch_names if name not in located]
        excluded = [*{*unmended, *unplaced}]
        signal.info["bads"] = [name for name in signal.info["bads"] if name in located]
        # MNE takes every position to be in metres, and only MEG's always are.
        electrodes = [place for name, place in located.items() if types[name] == "eeg"]
        has_meg = any(types[name] != "eeg" for name in mended)
        centre = np.multiply(_HEAD_CENTRE, 1.0 if has_meg else units_per_metre(electrodes))
        signal.interpolate_bads(origin=centre, exclude=excluded, verbose="error")
        signal.info["bads"] = unmended
    return mended


def interpolation_weights(info: Any) -> dict[str, Floats]:
    """Return, for each bad channel that can be rebuilt, the weight of every channel in it."""
    import mne

    if not info["bads"]:
        return {}
    # Interpolation is linear, so it turns the identity matrix into its own weights.
    identity = mne.io.RawArray(np.eye(info["nchan"]), info.copy(), verbose="error")
    mended = interpolate(identity, list(info["bads"]))
    rows = identity.get_data()
    return {name: rows[info["ch_names"].index(name)] for name in mended}


def mended_values(signal: Any, names: list[str], weights: dict[str, Floats]) -> Floats:
    """Return these channels of MNE's Raw or Epochs, which is left unchanged."""
    picks = [signal.ch_names.index(name) for name in names]
    values: Floats = signal.get_data(picks=picks, verbose="error")
    for name in weights.keys() & names:
        # A bad channel may hold NaN, which a weight of zero would not remove.
        sources = np.flatnonzero(weights[name])
        neighbours = signal.get_data(picks=sources, verbose="error")
        values[..., names.index(name), :] = weights[name][sources] @ neighbours
    return values


def _place_by_name(signal: Any) -> None:
    """Give EEG channels that have names of the 10-05 system its positions."""
    import mne

    standard = standard_montage().get_positions()
    places = {label_key(name): place for name, place in standard.pop("ch_pos").items()}
    electric = [name for name, kind in channel_types(signal).items() if kind == "eeg"]
    placed = {name: places[label_key(name)] for name in electric if label_key(name) in places}
    if placed:
        montage = mne.channels.make_dig_montage(placed, **standard)
        signal.set_montage(montage, on_missing="ignore", verbose="error")
