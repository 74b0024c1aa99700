"""Which channels of a recording are used, and what is done about their faults and their units."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from multiway._base.names import Names, first_few, split_names
from multiway._base.types import Values
from multiway._data.axes import find_labels, label_key
from multiway._data.from_mne import brain_channels, standard_montage
from multiway.io._formats.files import InputError
from multiway.io._formats.recordings import Recording

ELECTRIC = ("eeg", "seeg", "ecog", "dbs")

# Most formats have no channel types, so MNE takes everything for EEG. Each pattern is looked for
# at the start of every word of a name, as in "Left EOG", and in any case.
_TYPES_BY_NAME = {
    "eog": r"[bhlrv]{0,2}eog|[hv]eo[lrud]?\b|[lr]oc\b",
    "ecg": r"e[ck]g",
    "emg": r"emg|chin",
    "misc": r"exg|gsr|eda\b|erg\d|resp|plet|temp($|erature| (body|rectal|skin))|s[ap]o2|pulse"
    r"|phot(o|ic)|acc(el| ?[xyz])|[xyz] dir\b|gyro|aux|misc|trig|sti[m\W\d]|status|mark|event"
    r"|counter|battery|time(stamp)?s?$",
}
_FEWEST_NEIGHBOURS = 4
# The usual centre of the head, in metres, in MNE's head coordinates.
_HEAD_CENTRE = (0.0, 0.0, 0.04)


def channel_types(signal: Any) -> dict[str, str]:
    return dict(zip(signal.ch_names, signal.get_channel_types(), strict=True))


def retype_by_name(signal: Any, wanted: Names) -> None:
    """Give their proper type to the channels that pass for EEG but have names such as VEOG.

    BioSemi's spare electrodes, EXG1 to EXG8, stay EEG if they are among the `wanted` channels.
    """
    electric = [name for name, kind in channel_types(signal).items() if kind == "eeg"]
    spare = {key for key in map(label_key, split_names(wanted)) if key.startswith("exg")}
    found = {
        name: kind
        for name in electric
        for kind, pattern in _TYPES_BY_NAME.items()
        if re.search(rf"(^| )({pattern})", re.sub(r"^eeg|_", " ", name.lower()))
        and label_key(name) not in spare
    }
    if len(found) < len(electric):
        set_types(signal, found)


def set_types(signal: Any, types: dict[str, str]) -> None:
    own = channel_types(signal)
    changed = {name: kind for name, kind in types.items() if own[name] != kind}
    # MNE refuses to retype a channel that a projector refers to.
    projected = {name for p in signal.info["projs"] for name in p["data"]["col_names"]}
    if changed := {name: kind for name, kind in changed.items() if name not in projected}:
        signal.set_channel_types(changed, on_unit_change="ignore")


def choose_channels(recording: Recording, wanted: Names, what: str = "channels") -> list[str]:
    """Return the channels with these names or types, in the order given; by default the brain's."""
    types = channel_types(recording.signal)
    names, chosen = list(types), list[str]()
    for item in split_names(wanted, whole=names):
        kinds = {"meg": ("mag", "grad"), "all": set(types.values()) - {"stim"}}
        typed = [name for name in names if types[name] in kinds.get(item.lower(), [item.lower()])]
        (place,) = find_labels([item], names)
        if place < 0 and not typed:
            raise InputError(
                f"{recording.name} has no channel {item} for {what} (--{what}). Give types among "
                f"{first_few(dict.fromkeys(types.values()))}, or names among "
                f"{first_few(names, 40)}."
            )
        chosen += [item] if item in types else typed or [names[place]]
    return list(dict.fromkeys(chosen)) or brain_channels(recording.signal.info)


def take_names(recording: Recording, names: Sequence[str], ours: str) -> None:
    """Spell the recording's channels as these are spelt, or say which of them it lacks."""
    own = recording.signal.ch_names
    places = find_labels(names, own)
    if lacking := [name for name, place in zip(names, places, strict=True) if place < 0]:
        raise InputError(
            f"{recording.name} lacks the channels {first_few(lacking)} of {ours}. It has "
            f"{first_few(own, 40)}. Give recordings that have them, or fit with fewer (--channels)."
        )
    pairs = zip((own[place] for place in places), names, strict=True)
    recording.signal.rename_channels({old: new for old, new in pairs if old != new})


def interpolate(signal: Any, bads: Sequence[str]) -> list[str]:
    """Rebuild bad channels from their neighbours, and return those for which that was possible."""
    types = channel_types(signal)
    if not any(types[name] == "eeg" for name in _located(signal)):
        _place_by_name(signal)
    located = _located(signal)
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
        signal.interpolate_bads(origin=_HEAD_CENTRE, exclude=[*{*unmended, *unplaced}])
        signal.info["bads"] = unmended
    return mended


def _located(signal: Any) -> list[str]:
    places = {channel["ch_name"]: channel["loc"][:3] for channel in signal.info["chs"]}
    return [name for name, place in places.items() if np.isfinite(place).all() and place.any()]


def _place_by_name(signal: Any) -> None:
    """Give EEG channels that have names of the 10-05 system its positions."""
    import mne

    standard = standard_montage().get_positions()
    places = {label_key(name): place for name, place in standard.pop("ch_pos").items()}
    electric = [name for name, kind in channel_types(signal).items() if kind == "eeg"]
    if found := {name: places[label_key(name)] for name in electric if label_key(name) in places}:
        signal.set_montage(mne.channels.make_dig_montage(found, **standard), on_missing="ignore")


def type_scales(values: Values, types: Sequence[str]) -> Values | None:
    """Return the factor for each channel that gives its type a median deviation of 1.

    There is none if all channels have one type.
    """
    kinds, which = np.unique(types, return_inverse=True)
    if len(kinds) == 1:
        return None
    deviations = np.array([np.nanstd(values[:, channel]) for channel in range(len(types))])
    medians = np.array([np.median(deviations[which == kind]) for kind in range(len(kinds))])
    return np.asarray(1 / np.where(medians > 0, medians, 1.0)[which])
