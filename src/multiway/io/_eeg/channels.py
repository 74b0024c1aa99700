"""The channels of a recording: which are used, and how they are mended, referenced and filtered."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from multiway._base.names import Names, first_few, split_names
from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway._data.axes import find_labels, label_key
from multiway._data.bad_channels import channel_types, interpolate
from multiway._data.labelled import brain_channels
from multiway.io._eeg.settings import (
    ELECTRIC,
    INTERPOLATED,
    KEPT_BAD,
    PROJECTED,
    Account,
    Layout,
    Reference,
    filter_edges,
)
from multiway.io._formats.files import InputError
from multiway.io._formats.recordings import Recording
from multiway.io._formats.sidecars import set_types
from multiway.io._options import Epoching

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


def retype_by_name(signal: Any, wanted: Names) -> None:
    """Give their proper type to the channels that pass for EEG but have names such as VEOG.

    BioSemi's spare electrodes, EXG1 to EXG8, stay EEG if they are among the `wanted` channels.
    """
    electric = [name for name, kind in channel_types(signal).items() if kind == "eeg"]
    spare = {key for key in map(label_key, split_names(wanted)) if key.startswith("exg")}
    retyped = {
        name: kind
        for name in electric
        for kind, pattern in _TYPES_BY_NAME.items()
        if re.search(rf"(^| )({pattern})", re.sub(r"^eeg|_", " ", name.lower()))
        and label_key(name) not in spare
    }
    if len(retyped) < len(electric):
        set_types(signal, retyped)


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


def _take_names(recording: Recording, names: Sequence[str], ours: str) -> None:
    """Spell the recording's channels as these are spelt, or say which of them it lacks."""
    present = recording.signal.ch_names
    places = find_labels(names, present)
    lacking = [name for name, place in zip(names, places, strict=True) if place < 0]
    if lacking:
        raise InputError(
            f"{recording.name} lacks the channels {first_few(lacking)} of {ours}. It has "
            f"{first_few(present, 40)}. Give recordings that have them, or fit with fewer "
            "(--channels)."
        )
    pairs = zip((present[place] for place in places), names, strict=True)
    recording.signal.rename_channels({old: new for old, new in pairs if old != new})


def choose_references(recording: Recording, wanted: Names, used: list[str]) -> list[Reference]:
    """Return the reference of each type of electrode that is used."""
    types = channel_types(recording.signal)
    kinds = tuple(kind for kind in ELECTRIC if kind in map(types.get, used))
    if not (wanted and kinds):
        return []
    if split_names(wanted) != ["average"]:
        return [(kinds, tuple(choose_channels(recording, wanted, "reference")))]
    members = {kind: tuple(name for name in types if types[name] == kind) for kind in kinds}
    for kind in kinds:
        if len(members[kind]) == 1:
            warn(f"--reference has no effect on the only {kind} channel, which is its own average.")
    return [((kind,), names) for kind, names in members.items() if len(names) > 1]


def type_scales(epochs: Any, types: Sequence[str]) -> Values | None:
    """With several types of channel, return the factors that give each a median deviation of 1."""
    values = epochs.get_data(copy=False)
    kinds, which = np.unique(types, return_inverse=True)
    if len(kinds) == 1:
        return None
    deviations = np.array([np.nanstd(values[:, channel]) for channel in range(len(types))])
    medians = np.array([np.median(deviations[which == kind]) for kind in range(len(kinds))])
    return np.asarray(1 / np.where(medians > 0, medians, 1.0)[which])


def prepare(
    recording: Recording, steps: Epoching, layout: Layout, account: Account, ours: str
) -> None:
    """Load the channels that are needed, and mend, re-reference and filter them."""
    signal = recording.signal
    # A reference does without a channel that the fit left out, if this recording lacks it.
    absent = set(layout.left_out or ()) - set(signal.ch_names)
    needed = [
        name for name in dict.fromkeys([*layout.ch_names, *layout.reference]) if name not in absent
    ]
    _take_names(recording, needed, ours)
    set_types(signal, dict(zip(layout.ch_names, layout.ch_types or (), strict=False)))
    for name, kind in channel_types(signal).items():
        if name not in layout.ch_names:
            why = "the trigger channels, which give the labels away"
            account.name(f"Dropped {why if kind == 'stim' else f'the {kind} channels'}", [name])
    if layout.projected not in (None, is_projected(signal, steps)):
        applied, other = (ours, recording.name) if layout.projected else (recording.name, ours)
        warn(f"Projectors are applied to the signal of {applied}, but not to that of {other}.")
    _project(recording, steps, account)
    bads = _mend(recording, needed, steps, account)
    if recording.is_continuous:
        signal.pick([signal.ch_names.index(name) for name in needed])
    recording.load()
    if layout.reference:
        _rereference(recording, steps, layout, bads)
    signal.reorder_channels(list(layout.ch_names))
    _filter(recording, steps, account)


def _rereference(recording: Recording, steps: Epoching, layout: Layout, bads: list[str]) -> None:
    signal = recording.signal
    signal.info["bads"] = []  # MNE would leave a bad channel in its old reference.
    for kinds, names in layout.references or [("auto", layout.reference)]:
        good = [name for name in names if name not in bads and name in signal.ch_names]
        if not good and steps.bads != "keep":
            raise InputError(
                f"{recording.name} marks its reference, {first_few(names)}, as bad. Choose another "
                "--reference, or use it anyway with --bads keep."
            )
        signal.set_eeg_reference(good or list(names), ch_type=kinds)
    signal.info["bads"] = bads


def is_projected(signal: Any, steps: Epoching) -> bool:
    return any(steps.projectors or projector["active"] for projector in signal.info["projs"])


def _project(recording: Recording, steps: Epoching, account: Account) -> None:
    signal = recording.signal
    account.has_projectors |= bool(signal.info["projs"])
    inactive = {
        k: projector["desc"]
        for k, projector in enumerate(signal.info["projs"])
        if not projector["active"]
    }
    if inactive and steps.projectors:
        recording.load()
        signal.apply_proj()
        account.name(PROJECTED, inactive.values())
    elif inactive:
        signal.del_proj(list(inactive))
        account.name("Did not apply the inactive projectors (see --projectors)", inactive.values())


def _mend(recording: Recording, needed: list[str], steps: Epoching, account: Account) -> list[str]:
    """Interpolate the bad channels among these, unless they are to be kept. Return those left."""
    bads = [name for name in recording.signal.info["bads"] if name in needed]
    account.has_bads |= bool(bads)
    if steps.bads == "keep":
        account.name(KEPT_BAD, bads)
    elif bads:
        recording.load()
        mended = interpolate(recording.signal, bads)
        account.count(INTERPOLATED, mended)
        bads = [name for name in bads if name not in mended]
    return bads


def _filter(recording: Recording, steps: Epoching, account: Account) -> None:
    signal, (low, high) = recording.signal, filter_edges(steps)
    if steps.filter is None:
        return
    nyquist = signal.info["sfreq"] / 2
    if (high or low or 0) >= nyquist:
        raise InputError(
            f"{recording.name} is sampled at {2 * nyquist:g} Hz, so the edges of filter (--filter) "
            f"must be below {nyquist:g} Hz."
        )
    if not recording.is_continuous:
        edges = zip((low, high), (signal.info["highpass"], signal.info["lowpass"]), strict=True)
        if all(wanted is None or np.isclose(wanted, present) for wanted, present in edges):
            return
        seconds = len(signal.times) / signal.info["sfreq"]
        if low and seconds < 3 / low:
            warn(
                f"The epochs of {recording.name} last {seconds:g} s, too short for a filter from "
                f"{low:g} Hz, which distorts them. Give the continuous recording if you can."
            )
    signal.filter(low, high, picks="all")
    account.has_filtered = True
