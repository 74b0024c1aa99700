"""Whether a recording is whole and unbroken: truncated files, and the pauses of EDF+D."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway.io._formats.files import InputError, suffix
from multiway.io._formats.sidecars import find_event_file

LATE_SECONDS = 1.0
"""Markers may lie this far past the end, as when a format drops its last, partial record."""


def has_said(caught: list[Warning], pattern: str) -> bool:
    """MNE's warnings have no classes, so only their words tell them apart."""
    return any(re.search(pattern, str(warning)) for warning in caught)


def check_complete(mne: Any, path: Path, raw: Any, caught: list[Warning]) -> None:
    """Refuse a truncated file, which MNE reads as a shorter recording."""
    ending, rate = suffix(path), raw.info["sfreq"]
    held = declared = raw.n_times / rate
    if ending in (".edf", ".bdf"):
        header = _edf_header(path)
        declared = int(header[236:244]) * float(header[244:252])
    elif not ending.startswith(".fif"):
        raw.get_data(start=raw.n_times - 1)  # These readers trust the header until they read.
    if ending in (".vhdr", ".ahdr"):
        header, values = path.read_bytes(), Path(raw.filenames[0])
        points = re.search(rb"^DataPoints=(\d+)", header, re.MULTILINE)
        declared = int(points[1]) / rate if points else held
        if b"DataFormat=BINARY" in header and values.stat().st_size % raw.n_times:
            raise ValueError(f"{values.name} ends in the middle of a time point")
    if held < declared - 1 / rate:
        raise ValueError(f"it declares {declared:g} s of signal and holds {held:g} s")
    # Of SNIRF's markers, MNE omits those outside the signal without a word.
    may_lack_markers = ending == ".snirf" or has_said(caught, "^Omitted")
    if may_lack_markers and _last_marker(mne, path) > held + LATE_SECONDS:
        raise ValueError(f"its signal ends at {held:g} s, before its markers do")


def _last_marker(mne: Any, path: Path) -> float:
    """Return the last onset, with those that MNE omits: they may also lie before the start."""
    if suffix(path) == ".snirf":
        import h5py

        with h5py.File(path) as file:
            stimuli = (
                group.get("data", ()) for key, group in file["nirs"].items() if "stim" in key
            )
            onsets = [np.atleast_2d(data)[:, 0].max() for data in stimuli if np.size(data)]
            # The signal's own clock need not start at 0.
            return float(max(onsets, default=0) - file["nirs/data1/time"][...].flat[0])
    markers = path.with_suffix(".vmrk") if suffix(path) == ".vhdr" else path
    if suffix(markers) not in (".vmrk", ".set", ".edf", ".bdf") or not markers.exists():
        return np.inf
    return float(mne.read_annotations(markers).onset.max())


def _edf_header(path: Path) -> bytes:
    with path.open("rb") as file:
        fixed = file.read(256).replace(b"\0", b" ")
        return fixed + file.read(256 * int(fixed[252:256])).replace(b"\0", b" ")


def edf_pauses(path: Path) -> tuple[Values, float] | None:
    """Return the start of each record of a paused EDF+D or BDF+D file, and a record's length."""
    if suffix(path) not in (".edf", ".bdf"):
        return None
    header = _edf_header(path)
    if header[195:197] != b"+D":
        return None
    n, seconds = int(header[252:256]), float(header[244:252])
    labels = [header[256 + 16 * k :][:16].strip() for k in range(n)]
    points = [int(header[256 + 216 * n + 8 * k :][:8]) for k in range(n)]
    ends = np.cumsum([0, *points]) * (3 if suffix(path) == ".bdf" else 2)
    # The first annotation signal opens each record with the record's own start.
    k = next(k for k, label in enumerate(labels) if label.endswith(b"DF Annotations"))
    data = np.memmap(path, np.uint8, "r", len(header))
    records = data[: len(data) - len(data) % ends[-1]].reshape(-1, ends[-1])
    notes = records[:, ends[k] : ends[k + 1]]
    starts = np.array([float(bytes(note).partition(b"\x14")[0]) for note in notes])
    is_paused = np.any(np.abs(np.diff(starts) - seconds) > seconds / max(points) / 2)
    return (starts - starts[0], seconds) if is_paused else None


def close_pauses(mne: Any, path: Path, raw: Any) -> bool:
    """Tell if a file has pauses, and mend its annotations, which MNE leaves on the wall clock."""
    pauses = edf_pauses(path)
    if pauses is None:
        return False
    file = find_event_file(path)
    if file is not None:
        raise InputError(
            f"{path} is an EDF+D file with pauses, so the onsets of {file.name} may or may not "
            "count them. Save each continuous part as a run of its own."
        )
    (starts, seconds), marks = pauses, mne.read_annotations(path)
    half_point = 0.5 / raw.info["sfreq"]
    record = np.maximum(np.searchsorted(starts, marks.onset + half_point, side="right") - 1, 0)
    within = marks.onset - starts[record]
    is_recorded = within < seconds
    if not is_recorded.all():
        warn(f"{path}: left out {np.sum(~is_recorded)} annotations that fall into its pauses.")
    onsets = (record * seconds + np.maximum(within, 0))[is_recorded]
    moved = mne.Annotations(
        onsets, marks.duration[is_recorded], list(marks.description[is_recorded])
    )
    for cut in np.flatnonzero(np.abs(np.diff(starts) - seconds) > half_point):
        moved.append((cut + 1) * seconds, 0.0, "boundary")
    raw.set_annotations(moved)
    return True
