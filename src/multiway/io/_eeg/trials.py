"""Which events of a recording get an epoch, and which rows of a table belong to those."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from multiway._base.names import first_few
from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway.io._eeg.account import Account, counted
from multiway.io._eeg.events import Choice, Events, choose, segments
from multiway.io._eeg.settings import Layout, window_points
from multiway.io._formats.files import InputError
from multiway.io._formats.recordings import ACROSS_A_CUT, Recording, Window
from multiway.io._options import Epoching

OUTSIDE = "outside the recording"


class NoEpochs(InputError):
    """A recording has none of the events, or none of their epochs is left."""


def none_left(recording: Recording, account: Account) -> NoEpochs:
    return NoEpochs(
        f"{recording.name} has no epoch left: {counted(account.dropped)}. Give a shorter "
        "window (--window), in seconds, or a higher limit for any --reject."
    )


def choose_trials(
    recording: Recording, sources: list[Events], steps: Epoching, layout: Layout | None
) -> Choice:
    if steps.segments and recording.is_continuous:
        return segments(recording, steps.segments)
    if steps.segments and layout is None:
        warn(f"--segments has no effect: {recording.name} is cut into epochs already.")
    choice = choose(sources, steps.events, layout.conditions if layout else ()) if sources else None
    if choice is not None and len(choice.rows):
        return choice
    present = counted(name for events in sources for name in events.names.tolist())
    if choice is not None and choice.absent:
        raise NoEpochs(
            f"{recording.name} has no event named {first_few(choice.absent)}. Choose events "
            f"(--events) from {present}."
        )
    marks = f", only {present}" if sources else ""
    naming = "name any of those that are classes with --events, " if sources else ""
    raise NoEpochs(
        f"{recording.name} has no annotations or triggers to cut epochs at{marks}. Give its event "
        f"file after it, {naming}or cut it at regular times with --segments."
    )


def default_window(recording: Recording, choice: Choice) -> Window:
    raw, rows = recording.signal, choice.rows
    onsets, durations = choice.events.onsets[rows], choice.events.durations[rows]
    # MNE shortens an annotation that the end of the recording interrupts.
    whole = (onsets + durations) * raw.info["sfreq"] < raw.n_times - 1
    shortest = float(durations[whole].min() if whole.any() else durations.min())
    if shortest * raw.info["sfreq"] < 2:
        raise InputError(
            f"{recording.name} has events with no duration, so the length of an epoch is unknown. "
            "Give window (--window), a start and a stop in seconds, and choose events (--events) "
            f"from {counted(choice.labels[rows])}."
        )
    return 0.0, shortest


def whole_trials(
    recording: Recording,
    sources: list[Events],
    choice: Choice,
    window: Window,
    new_rate: float,
    account: Account,
) -> tuple[Values, Any]:
    """Return the events whose epochs are whole, in time order, and where filters must stop."""
    import mne

    sfreq = recording.signal.info["sfreq"]
    points = np.round(choice.events.onsets * sfreq).astype(int)
    rows = _without_repeats(recording, choice, points, account)
    first, length = window_points(window, new_rate)
    starts = points[rows] + round(first * sfreq / new_rate)
    stops = starts + round(length * sfreq / new_rate)
    reasons, breaks = np.full(len(rows), "", dtype=object), mne.Annotations([], [], [])
    classes = set(choice.events.names[choice.rows].tolist())
    for events in sources:
        is_cut, is_bad = events.is_cut, events.is_bad
        for k in np.flatnonzero((is_cut | is_bad) & ~np.isin(events.names, list(classes))):
            begin = events.onsets[k] * sfreq
            begin = math.ceil(begin - 1e-3) if is_cut[k] else begin
            # A cut's duration is that of the signal that was removed, so only bad spans extend.
            end = begin + events.durations[k] * sfreq * is_bad[k]
            overlaps = (begin < stops - 1e-3) & (end > starts + 1e-3) & (reasons == "")
            reasons[overlaps] = ACROSS_A_CUT if is_cut[k] else f"marked {events.names[k]}"
            if is_cut[k]:
                breaks.append(begin / sfreq, (end - begin) / sfreq, "edge")
    reasons[(starts < 0) | (starts >= recording.signal.n_times)] = OUTSIDE
    account.dropped.update(reasons[reasons != ""])
    if (reasons != "").all():
        raise none_left(recording, account)
    return rows[reasons == ""], breaks


def _without_repeats(
    recording: Recording, choice: Choice, points: Values, account: Account
) -> Values:
    """Return the chosen events in time order, with one for each time point."""
    rows = choice.rows[np.argsort(points[choice.rows], kind="stable")]
    repeats = np.flatnonzero(np.diff(points[rows]) == 0)
    for earlier, later in zip(rows[repeats], rows[repeats + 1], strict=True):
        if choice.labels[earlier] != choice.labels[later]:
            raise InputError(
                f"{recording.name} has the events {first_few(choice.labels[[earlier, later]])} at "
                f"the same time, {choice.events.onsets[later]:g} s. Keep one kind with events "
                "(--events)."
            )
    account.dropped.update(["repeats of the same event"] * len(repeats))
    return np.delete(rows, repeats + 1)


def numberings(recording: Recording, choice: Choice) -> dict[int, Values]:
    """Return each event's row, or -1, in a table of each length that the user may have made.

    Epochs forget what they were once some are dropped, so call this first.
    """
    subsets = [choice.labels != "", np.ones(len(choice.labels), bool)]
    if recording.is_continuous:
        return dict(map(_numbered, [choice.events.is_condition, *subsets]))
    log, places = recording.signal.drop_log, recording.signal.selection
    # The events from which the epochs were cut, with and without those of other kinds.
    earlier = [np.ones(len(log), bool), np.array([reasons != ("IGNORED",) for reasons in log])]
    numbered = {length: rows[places] for length, rows in map(_numbered, earlier)}
    # A table with a row for each saved epoch is in the file's order, not that of the events.
    return numbered | dict(map(_numbered, subsets))


def _numbered(is_listed: Values) -> tuple[int, Values]:
    return int(is_listed.sum()), np.where(is_listed, np.cumsum(is_listed) - 1, -1)


def rows_of(kept: Values, numbered: dict[int, Values]) -> dict[int, Values]:
    """Return the rows of the kept events in each table that has them all, or only them."""
    complete = {length: rows[kept] for length, rows in numbered.items() if rows[kept].min() >= 0}
    return complete | {len(kept): np.argsort(np.argsort(kept))}
