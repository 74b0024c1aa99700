"""Which events of a recording get an epoch, and which rows of a table belong to those."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from multiway._base.names import Names, first_few, name_key, split_names
from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway.io._eeg.events import BAD, CUT, Events
from multiway.io._eeg.settings import Account, Layout, counted, window_points
from multiway.io._formats.cells import MISSING
from multiway.io._formats.files import InputError
from multiway.io._formats.recordings import ACROSS_A_CUT, Recording, Window
from multiway.io._options import Epoching

OUTSIDE = "outside the recording"


class NoEpochs(InputError):
    """A recording has none of the events, or none of their epochs is left."""


@dataclass(frozen=True)
class Choice:
    """The events to cut epochs at."""

    events: Events
    labels: Values
    """The class of each event; empty for one that is not chosen."""
    absent: tuple[str, ...] = ()
    """What was asked for and is not there."""

    @property
    def rows(self) -> Values:
        return np.flatnonzero(self.labels != "")


def choose_trials(
    recording: Recording, sources: list[Events], steps: Epoching, layout: Layout | None
) -> Choice:
    """Choose from the source that has most of the wanted events, or else the most telling one."""
    if steps.segments and recording.is_continuous:
        return _segments(recording.signal, steps.segments)
    if recording.epoch_length and recording.is_continuous and recording.event_file is None:
        return _segments(recording.signal, recording.epoch_length)
    if steps.segments and layout is None:
        warn(f"--segments has no effect: {recording.name} is cut into epochs already.")
    names = [name for events in sources for name in events.names.tolist()]
    asked = _asked(steps.events, set(names))
    known = layout.conditions if layout else ()
    if asked is None:
        choices = [_conditions(events, known) for events in sources]
        choice = max(choices, key=_merit, default=None)
    else:
        choices = [_named(events, asked, known) for events in sources]
        choice = min(choices, key=lambda choice: len(choice.absent), default=None)
    if choice and len(choice.rows):
        first = choices[0]
        is_file = first.events.origin in ("events table", "event file")
        if asked and choice is not first and is_file and len(first.rows):
            warn(
                f"The {first.events.origin} of a recording lacks {first_few(first.absent)}, so all "
                f"its events are taken from its {choice.events.origin} instead."
            )
        return choice
    if choice and choice.absent:
        raise NoEpochs(
            f"{recording.name} has no event named {first_few(choice.absent)}. Choose events "
            f"(--events) from {counted(names)}."
        )
    marks = f", only {counted(names)}" if sources else ""
    naming = "name any of those that are classes with --events, " if sources else ""
    raise NoEpochs(
        f"{recording.name} has no annotations or triggers to cut epochs at{marks}. Give its event "
        f"file after it, {naming}or cut it at regular times with --segments."
    )


def _segments(raw: Any, seconds: float) -> Choice:
    """Return an event at the start of each whole segment."""
    onsets = seconds * np.arange(int((raw.n_times + 0.5) / raw.info["sfreq"] / seconds))
    names, durations = np.full(len(onsets), "segment"), np.full(len(onsets), seconds)
    return Choice(Events("regular times", names, np.full(len(names), ""), onsets, durations), names)


def _merit(choice: Choice) -> tuple[bool, bool]:
    """Prefer repeated events, so that one remark in the annotations does not hide the triggers."""
    labels = choice.labels[choice.rows]
    return len(set(labels)) < len(labels), len(labels) > 0


def _asked(
    wanted: Names | Mapping[str | int, str], names: Collection[str]
) -> dict[str, str] | None:
    """Return the class for each name or code, or None for every condition."""
    if isinstance(wanted, Mapping):
        return {str(old): str(new) for old, new in wanted.items()}
    items = split_names(wanted, whole=names)
    if not items or (items == ["all"] and "all" not in names):
        return None
    pairs = ((item, "", "") if item in names else item.partition("=") for item in items)
    return {old.strip(): new.strip() or old.strip() for old, _, new in pairs}


def _conditions(events: Events, known: Collection[str]) -> Choice:
    """Choose every condition. `known` are those of other recordings."""
    if events.origin == "epochs":  # They were chosen already, whatever their names.
        return Choice(events, events.names)
    chosen = events.is_condition
    keys = np.array(list(map(name_key, events.names.tolist())))
    counts = Counter(keys[chosen].tolist())
    if max(counts.values(), default=0) > 2:
        # If other events repeat, one that occurs only once is a remark and no condition.
        repeated = [key for key in counts if counts[key] > 1]
        chosen &= np.isin(keys, [*repeated, *map(name_key, known)])
    return Choice(events, np.where(chosen, events.names, ""))


def _named(events: Events, asked: Mapping[str, str], known: Collection[str]) -> Choice:
    labels, absent = np.full(len(events.names), "", dtype=object), []
    for old, new in asked.items():
        is_match = _find(events, old)
        is_match = is_match if is_match.any() else (events.names == new) & (new not in asked)
        if not is_match.any():
            absent.append(old)
        # Where target/hit is a class of its own, target stands for the other targets.
        apart = [name for name in {*asked, *known} - {old, new} if "/" in name]
        is_match &= ~np.isin(events.names, apart)
        clash = is_match & (labels != "") & (labels != new)
        if clash.any():
            raise InputError(
                f"The event {events.names[clash][0]} is both {labels[clash][0]} and {new}. Give "
                "events (--events) that exclude each other."
            )
        labels[is_match] = new
    return Choice(events, labels.astype(str), tuple(absent))


def _find(events: Events, name: str) -> Values:
    """Find a name as it is spelt, in another case, as a code, or as a part between slashes.

    As in MNE, target also finds target/hit.
    """
    names = events.names.tolist()
    if name in names:
        return _tagged(names, name)
    key, keys = _key(name), list(map(_key, names))
    # An event whose name is a number answers only to that number, and not to its code.
    pairs = zip(events.codes, keys, strict=True)
    coded = [_key(code) == key and not name_key.isdecimal() for code, name_key in pairs]
    return np.array(coded) if any(coded) and key not in keys else _tagged(keys, key)


def _tagged(names: list[str], wanted: str) -> Values:
    tags = set(wanted.split("/"))
    has_tags = [name != MISSING and tags <= set(name.split("/")) for name in names]
    return np.asarray(np.array(has_tags, dtype=bool) | (np.array(names) == wanted))


def _key(name: str) -> str:
    return re.sub(r"^(\d+)\.0*$", r"\1", "".join(name.split()).casefold())


def default_window(recording: Recording, choice: Choice) -> Window:
    if recording.epoch_length:
        return 0.0, recording.epoch_length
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
    rows = np.delete(rows, repeats + 1)

    first, length = window_points(window, new_rate)
    starts = points[rows] + round(first * sfreq / new_rate)
    stops = starts + round(length * sfreq / new_rate)
    reasons, breaks = np.full(len(rows), "", dtype=object), mne.Annotations([], [], [])
    for events in sources:
        is_cut, is_bad = events.matching(CUT), events.matching(BAD)
        is_class = np.isin(events.names, choice.events.names[choice.rows])
        for k in np.flatnonzero((is_cut | is_bad) & ~is_class):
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
    return rows[reasons == ""], breaks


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
