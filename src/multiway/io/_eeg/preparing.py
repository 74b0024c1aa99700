"""What MNE does to a signal before it is cut: projectors, bad channels, reference and filter."""

from __future__ import annotations

from typing import Any

import numpy as np

from multiway._base.names import first_few
from multiway._base.warnings import warn
from multiway.io._eeg import channels
from multiway.io._eeg.account import Account
from multiway.io._eeg.settings import Layout, filter_edges
from multiway.io._formats.files import InputError
from multiway.io._formats.recordings import Recording
from multiway.io._options import Epoching


def prepare(
    recording: Recording, steps: Epoching, layout: Layout, account: Account, ours: str
) -> None:
    """Load the channels that are needed, and mend, re-reference and filter them."""
    signal = recording.signal
    needed = list(dict.fromkeys([*layout.ch_names, *layout.reference]))
    channels.take_names(recording, needed, ours)
    channels.set_types(signal, dict(zip(layout.ch_names, layout.ch_types or (), strict=False)))
    for name, kind in channels.channel_types(signal).items():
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
        # MNE would leave a bad channel in its old reference.
        signal.info["bads"] = []
        signal.set_eeg_reference([n for n in layout.reference if n not in bads] or list(bads))
        signal.info["bads"] = bads
    signal.reorder_channels(list(layout.ch_names))
    _filter(recording, steps)


def is_projected(signal: Any, steps: Epoching) -> bool:
    return any(steps.projectors or own["active"] for own in signal.info["projs"])


def _project(recording: Recording, steps: Epoching, account: Account) -> None:
    signal = recording.signal
    account.has_projectors |= bool(signal.info["projs"])
    inactive = {k: own["desc"] for k, own in enumerate(signal.info["projs"]) if not own["active"]}
    if inactive and steps.projectors:
        recording.load()
        signal.apply_proj()
        account.name("Applied the projectors", inactive.values())
    elif inactive:
        signal.del_proj(list(inactive))
        account.name("Did not apply the inactive projectors (see --projectors)", inactive.values())


def _mend(recording: Recording, needed: list[str], steps: Epoching, account: Account) -> list[str]:
    """Interpolate the bad channels among these, unless they are to be kept. Return those left."""
    bads = [name for name in recording.signal.info["bads"] if name in needed]
    account.has_bads |= bool(bads)
    if bads and steps.bads != "keep":
        recording.load()
        mended = channels.interpolate(recording.signal, bads)
        account.count("Interpolated the channels that are marked as bad", mended)
        if bads := [name for name in bads if name not in mended]:
            warn(
                f"{recording.name}: the channels {first_few(bads)} are marked as bad, but too few "
                "sensors have positions to interpolate them. Leave them out with --channels."
            )
    account.name("Kept the channels that are marked as bad", bads)
    return bads


def _filter(recording: Recording, steps: Epoching) -> None:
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
        if all(wanted is None or np.isclose(wanted, own) for wanted, own in edges):
            return
        if low and (seconds := len(signal.times) / signal.info["sfreq"]) < 3 / low:
            warn(
                f"The epochs of {recording.name} last {seconds:g} s, too short for a filter from "
                f"{low:g} Hz, which distorts them. Give the continuous recording if you can."
            )
    signal.filter(low, high, picks="all")
