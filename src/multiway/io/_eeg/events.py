"""A recording's events, wherever they are kept: in annotations, on triggers or in a file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.names import name_key
from multiway._base.types import Values
from multiway._data.bad_channels import channel_types
from multiway.io._formats.cells import MISSING, cell_from
from multiway.io._formats.files import InputError, reading, suffix
from multiway.io._formats.recordings import Recording
from multiway.io._formats.timeline import LATE_SECONDS
from multiway.io._tables.reading import read_labels
from multiway.io._tables.table import Table, cells, named_columns, take

# Where the signal jumps: in EEGLAB, ERPLAB, BrainVision and MNE.
# MNE exports all its annotations to BrainVision as comments.
CUT = re.compile(
    r"(comment/)?(boundary$|-99(\.0)?$|new segment|dc correction|edge|bad[ _](boundary|acq_skip)"
    r"|(recording )?(paused?|resumed?)$)",
    re.IGNORECASE,
)
BAD = re.compile("(comment/)?bad", re.IGNORECASE)
_REMARK = re.compile(
    r"n/a$|$|comment|syncstatus|time 0/|impedance|(start|end|stop) (of )?recording"
    r"|recording (start|end|stop)",
    re.IGNORECASE,
)
# GDF has numbers for a new run, for a trial with artefacts, and for the start of any trial.
_GDF_MARKS = {"32766": "New Segment", "1023": "BAD_trial", "768": "Comment/start of a trial"}
# BioSemi's Status channel keeps the state of the amplifier above its 16 trigger lines.
_TRIGGER_LINES = 2**16 - 1
# These hold all the trigger channels of a Neuromag system as one code.
_SUMS_OF_LINES = ("STI101", "STI 014")
# A trigger channel rests at a level that it holds for this share of the time.
_RESTING_SHARE = 0.8


@dataclass(frozen=True)
class Events:
    """Everything that one source marks, conditions or not, in the source's order."""

    origin: str
    names: Values
    codes: Values
    """The number behind each name, as text; empty if it has none."""
    onsets: Values
    """In seconds from the start of the recording."""
    durations: Values
    columns: Mapping[str, Values] = field(default_factory=dict)
    """What else the source says of each event, as the cells of a table."""
    meanings: Mapping[str, str] = field(default_factory=dict)
    """The usual words for the codes that a format reserves."""

    def matching(self, pattern: re.Pattern[str]) -> Values:
        words = (self.meanings.get(name, name) for name in self.names.tolist())
        return np.array([pattern.match(word) is not None for word in words], dtype=bool)

    @property
    def is_condition(self) -> Values:
        return ~(self.matching(CUT) | self.matching(BAD) | self.matching(_REMARK))


def find_events(recording: Recording) -> list[Events]:
    """Return each source of events that the recording has, the most deliberate first."""
    if not recording.is_continuous:
        return [_of_epochs(recording)]
    sources = [_annotations(recording), _triggers(recording.signal)]
    if recording.event_file is not None:
        listed, end = _from_file(recording, recording.event_file), recording.signal.times[-1]
        # A signal in memory may have been cropped on purpose.
        if recording.file_rate is None and np.any(listed.onsets > end + LATE_SECONDS):
            raise InputError(
                f"{recording.name} ends at {end:g} s, but {recording.event_file.name} has events "
                f"up to {listed.onsets.max():g} s. If the recording is truncated, copy it again; "
                "otherwise remove those events."
            )
        sources.insert(int(recording.is_annotated), listed)
    return [events for events in sources if len(events.names)]


def _of_epochs(recording: Recording) -> Events:
    epochs = recording.signal
    known = {code: name for name, code in epochs.event_id.items()}
    codes = epochs.events[:, 2]
    names = np.array([known.get(code, str(code)) for code in codes], dtype=str)
    # Without pandas, MNE gives the metadata as a list of rows.
    table = [] if epochs.metadata is None else epochs.metadata
    rows = table if isinstance(table, list) else table.to_dict("records")
    columns = _columns_beside(recording) | _as_columns(rows)
    unknown = np.full(len(names), np.nan)
    return Events("epochs", names, codes.astype(str), unknown, unknown, columns)


def _columns_beside(recording: Recording) -> dict[str, Values]:
    """Return the columns of an events.tsv that has a row for each epoch of the file."""
    path, epochs = recording.event_file, recording.signal
    if path is None or suffix(path) != ".tsv" or _is_empty(path):
        return {}
    table = read_event_table(path)
    if len(table) != len(epochs.drop_log) or np.any(np.diff(epochs.selection) <= 0):
        return {}
    return {name: cells(table, name)[epochs.selection] for name in table.columns}


def _is_empty(table: Path) -> bool:
    return len(table.read_bytes().strip().splitlines()) < 2


def _as_columns(rows: list[Mapping[str, Any]]) -> dict[str, Values]:
    def cell(value: object) -> str:
        text = cell_from(value)
        return MISSING if text in ("", "<NA>", "NaT") else text

    names = dict.fromkeys(name for row in rows for name in row)
    return {str(name): np.array([cell(row.get(name)) for row in rows], object) for name in names}


def _annotations(recording: Recording) -> Events:
    raw = recording.signal
    marks, files = raw.annotations, [Path(name) for name in raw.filenames if name is not None]
    names = np.array(list(marks.description), dtype=str)
    stimuli = (re.fullmatch(r"Stimulus/S *(\d+)", name) for name in names)  # of BrainVision
    return Events(
        "annotations",
        names,
        np.array([code[1] if code else "" for code in stimuli], dtype=str),
        marks.onset - raw.first_time,
        np.nan_to_num(marks.duration),
        _as_columns([dict(row) for row in getattr(marks, "extras", ())]),
        _GDF_MARKS if ".gdf" in map(suffix, files) else {},
    )


def _triggers(raw: Any) -> Events:
    lines = [name for name, kind in channel_types(raw).items() if kind == "stim"]
    lines = [name for name in _SUMS_OF_LINES if name in lines][:1] or lines
    lines_of: dict[tuple[int, int], str] = {}
    for line in lines:
        for point, _, code in _steps(raw, line).tolist():
            # Count an event once, even if a second trigger channel repeats it.
            lines_of.setdefault((point, code), line)
    steps = sorted(lines_of)
    points, codes = np.array(steps, dtype=int).reshape(-1, 2).T
    events = _coded("triggers", codes, (points - raw.first_samp) / raw.info["sfreq"])
    names = [f"{lines_of[point, code]}/{code}" for point, code in steps]
    # Where each kind of trial has a channel of its own, all may have the code 1.
    is_shared = len(set(names)) > len(set(codes))
    return replace(events, names=np.array(names)) if is_shared else events


def _steps(raw: Any, line: str) -> Values:
    import mne

    mask = _TRIGGER_LINES if line == "Status" else None
    steps = mne.find_events(raw, line, consecutive=True, shortest_event=1, mask=mask)
    steps = _without_rest(steps, raw.last_samp)
    # Trigger lines may switch one point apart, which shows a false code for that point. Drop it.
    return np.delete(steps, np.flatnonzero(np.diff(steps[:, 0]) == 1), axis=0)


def _without_rest(steps: Values, end: int) -> Values:
    """Drop the returns to a resting level other than zero, and take its lines out of the codes."""
    if len(steps) < 2 or not steps[1:, 1].all():
        return steps
    levels, which = np.unique(steps[:, 2], return_inverse=True)
    held = np.bincount(which, np.diff(steps[:, 0], append=end))
    rest = levels[held.argmax()]
    pulses = steps[steps[:, 2] != rest]
    if held.max() < _RESTING_SHARE * held.sum() or np.mean(pulses[:, 1] == rest) < 0.5:
        return steps
    if (pulses[:, 2] & rest == rest).all():
        pulses[:, 2] -= rest
    return np.asarray(pulses)


def _coded(origin: str, codes: Values, onsets: Values) -> Events:
    return Events(origin, codes.astype(str), codes.astype(str), onsets, np.zeros(len(codes)))


def read_event_table(path: Path) -> Table:
    """Return a BIDS table of events, or MNE's file of them with the columns sample and event."""
    if suffix(path) == ".tsv":
        return read_labels(path, header=True, delimiter="\t", decimal=".")
    import mne

    with reading(path, "a file of MNE events"):
        steps = mne.read_events(path, verbose="error")
    columns = [steps[:, column].astype(str).tolist() for column in (0, 2)]
    return Table(str(path), named_columns(str(path), ["sample", "event"], columns))


def _from_file(recording: Recording, path: Path) -> Events:
    if suffix(path) == ".tsv" and _is_empty(path):
        return _coded(path.name, np.empty(0), np.empty(0))
    table = read_event_table(path)
    if suffix(path) != ".tsv":
        raw = recording.signal
        seconds = table.numbers("sample") / (recording.file_rate or raw.info["sfreq"])
        return _coded("event file", table.text("event"), seconds - raw.first_time)
    table = take(table, np.flatnonzero(cells(table, "onset") != MISSING))
    columns = {name: cells(table, name) for name in table.columns if name_key(name) != "onset"}
    by_key = {name_key(name).replace(" ", "_"): column for name, column in columns.items()}
    unknown = np.full(len(table), MISSING)
    kinds, codes, lengths = (
        by_key.get(key, unknown) for key in ("trial_type", "value", "duration")
    )
    names = codes if (kinds == MISSING).all() else kinds
    durations, timed = np.zeros(len(table)), np.flatnonzero((lengths != MISSING) & (lengths != ""))
    if len(timed):
        durations[timed] = take(table, timed).numbers("duration")
    return Events(
        "events table",
        np.full(len(table), "event") if (names == MISSING).all() else names.astype(str),
        codes.astype(str),
        table.numbers("onset") - recording.start,
        durations,
        columns,
    )
