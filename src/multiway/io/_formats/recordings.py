"""Opening EEG and MEG files through MNE, and mending what its readers leave to their user."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from multiway._base.extras import require
from multiway._base.names import first_few
from multiway._base.types import Values
from multiway._base.warnings import warn
from multiway._data.axes import Axis
from multiway._data.labelled import brain_channels, channel_axis, is_list_from
from multiway.io._formats.cells import cell_from
from multiway.io._formats.files import InputError, existing, reading, suffix, without_suffix
from multiway.io._formats.stored import Stored

EEG_SUFFIXES = (".fif", ".fif.gz", ".edf", ".bdf", ".gdf", ".vhdr", ".set")
# The other formats that BIDS allows for MEG.
RECORDING_SUFFIXES = (*EEG_SUFFIXES, ".ds", ".con", ".sqd")
ACROSS_A_CUT = "across a cut"

Window = tuple[float, float]

_KIND = "an EEG or MEG recording"
_BIDS_NAME = re.compile(r"(sub-.+)_(eeg|meg|ieeg)")
_EVENT_FILE = re.compile(r".*([-_]eve\.(fif|fif\.gz|txt|lst)|\.eve|events\.tsv)", re.IGNORECASE)


@dataclass(frozen=True)
class Recording:
    """A continuous or an epoched signal, which is ours to change."""

    name: str
    signal: Any
    """MNE's Raw or Epochs, loaded only when its values are needed."""
    event_file: Path | None = None
    start: float = 0.0
    """The seconds that were cropped from the beginning of the file."""
    file_rate: float | None = None
    """The rate of the file, at which an event file counts, if the signal may have another."""
    is_annotated: bool = False
    """Whether the user has set events of their own, which then come before the event file's."""

    @property
    def is_continuous(self) -> bool:
        return not hasattr(self.signal, "event_id")

    def load(self) -> None:
        with reading(Path(self.name), _KIND):
            self.signal.load_data()


def is_recording(X: object) -> bool:
    """Tell a path, or MNE's Raw or Epochs, from an array."""
    if is_list_from(X, "mne"):
        return all(map(is_recording, cast("list[object]", X)))
    is_signal = hasattr(X, "info") and hasattr(X, "load_data")
    return is_signal or isinstance(X, str | os.PathLike)


def channel_types(signal: Any) -> dict[str, str]:
    return dict(zip(signal.ch_names, signal.get_channel_types(), strict=True))


def is_event_file(path: Path) -> bool:
    return _EVENT_FILE.fullmatch(path.name) is not None


@contextmanager
def opened(given: Any, event_file: Path | None = None) -> Iterator[Recording]:
    """Yield a file's recording, or a copy of MNE's object. MNE keeps quiet until the block ends."""
    is_path = isinstance(given, str | os.PathLike)
    path = existing(given) if is_path else Path("X")
    mne = require("mne", "eeg", path)
    with mne.use_log_level("error"):  # MNE logs to standard output
        if is_path:
            with reading(path, _KIND):
                signal = _read(mne, path)
            yield Recording(str(path), signal, event_file or _event_file(path))
        else:
            yield _from_memory(mne, given)


def _from_memory(mne: Any, signal: Any) -> Recording:
    """MNE's own readers know no event files, so look beside the file that the signal came from."""
    if isinstance(signal, list | tuple):
        return Recording("X", _joined(mne, signal))
    files = [Path(name) for name in getattr(signal, "filenames", ()) if name is not None]
    if len(files) != 1 or not files[0].exists():
        return Recording("X", signal.copy())
    (path,) = files
    # MNE remembers the file of the values, and not its header.
    header = path.with_suffix(".set" if suffix(path) == ".fdt" else ".vhdr")
    path = header if suffix(path) not in RECORDING_SUFFIXES and header.exists() else path
    if _edf_pauses(path) is not None:
        raise InputError(
            f"{path} is an EDF+D file with pauses, whose events MNE misplaces. Give its path as X."
        )
    event_file = _event_file(path)
    if event_file is None:
        return Recording("X", signal.copy())
    stored = _read_raw(mne, path)
    start, rate = signal.first_time - stored.first_time, stored.info["sfreq"]
    ours, theirs = (_marks_within(raw, signal) for raw in (signal, stored))
    return Recording("X", signal.copy(), event_file, start, rate, is_annotated=ours != theirs)


def _joined(mne: Any, signals: Sequence[Any]) -> Any:
    """Return the Epochs that scikit-learn has taken apart for a fold."""
    if not all(hasattr(signal, "event_id") for signal in signals):
        raise TypeError("X is a list of recordings. Give them one at a time.")
    return mne.concatenate_epochs(list(signals))


def _marks_within(raw: Any, part: Any) -> list[tuple[float, str]]:
    """Return the times and names of the annotations in a part of a recording, bad spans aside."""
    marks, first = raw.annotations, part.first_time
    return [
        (round(onset, 4), name)
        for onset, name in zip(marks.onset, marks.description, strict=True)
        if first <= onset <= first + part.times[-1] and not name.lower().startswith("bad")
    ]


def _read_raw(mne: Any, path: Path) -> Any:
    """Open a file whose signal has been accepted already, even if MaxShield was on."""
    shielded = {"allow_maxshield": "yes"} if suffix(path).startswith(".fif") else {}
    return mne.io.read_raw(path, **shielded)


def _read(mne: Any, path: Path) -> Any:
    kind = mne.what(path) if suffix(path).startswith(".fif") else None
    if kind == "epochs":
        return mne.read_epochs(path, proj=False, preload=False)
    if kind not in (None, "raw", "unknown"):
        raise InputError(
            f"{path} is MNE's file of the kind {kind!r}, which has no single trials. Give the "
            "continuous recording, or its epochs."
        )
    bids_path = _bids_path(path)
    try:
        signal = _read_bids(mne, bids_path) if bids_path else mne.io.read_raw(path)
    except TypeError:  # how MNE says that an EEGLAB file holds epochs
        if suffix(path) != ".set":
            raise
        signal = _read_bids(mne, bids_path, True) if bids_path else mne.read_epochs_eeglab(path)
    if hasattr(signal, "event_id"):
        if suffix(path) == ".set":
            _name_by_time_zero(path, signal)
    elif suffix(path) in (".edf", ".bdf"):
        _check_complete(path, signal)
        _close_pauses(mne, path, signal)
    return signal


def _bids_path(path: Path) -> Any:
    """Return MNE-BIDS's name of a recording that lies in a BIDS tree."""
    named = _BIDS_NAME.fullmatch(path.stem)
    above = path.absolute().parents
    if named and above[0].name == named[2] and any(p.name[:4] == "sub-" for p in above[1:3]):
        bids = require("mne_bids", "eeg", path)
        return bids.get_bids_path_from_fname(path.absolute(), check=False)
    return None


def _read_bids(mne: Any, bids_path: Any, is_epoched: bool = False) -> Any:
    import mne_bids

    sidecar = bids_path.find_matching_sidecar(bids_path.suffix, ".json", on_error="ignore")
    kind = sidecar and json.loads(sidecar.read_bytes()).get("RecordingType")
    # BIDS only recommends that channels.tsv follows the order of the file.
    if is_epoched or kind == "epoched":
        return mne_bids.read_epochs_bids(bids_path, on_ch_mismatch="reorder")
    raw = mne_bids.read_raw_bids(bids_path, on_ch_mismatch="reorder")
    # MNE-BIDS puts the events in place of the file's own annotations, which may mark cuts.
    unmarked = _read_raw(mne, bids_path.fpath)
    marks = unmarked.annotations
    onsets = marks.onset - unmarked.first_time
    return raw.set_annotations(mne.Annotations(onsets, marks.duration, list(marks.description)))


def _event_file(path: Path) -> Path | None:
    bids_path = _bids_path(path)
    if bids_path is not None:
        sidecar = bids_path.find_matching_sidecar("events", ".tsv", on_error="ignore")
        return sidecar and Path(sidecar)
    stem = without_suffix(path.name)
    stems = dict.fromkeys([stem, re.sub(r"[-_](raw|eeg|meg|ieeg)$", "", stem)])
    endings = ("_events.tsv", "-eve.fif", "_eve.fif")
    beside = (path.with_name(start + ending) for start in stems for ending in endings)
    return next((file for file in beside if file.exists()), None)


def _name_by_time_zero(path: Path, epochs: Any) -> None:
    """Name each EEGLAB epoch by its event at time 0, where MNE joins the names of all of them."""
    contents = require("pymatreader", "eeg", path).read_mat(path, variable_names=["EEG", "epoch"])
    table = contents.get("EEG", contents).get("epoch")
    if not isinstance(table, dict) or "eventlatency" not in table:
        return
    names, has_cut = [], []
    for kinds, latencies in zip(table["eventtype"], table["eventlatency"], strict=True):
        listed = [kinds] if isinstance(kinds, str) or np.ndim(kinds) == 0 else kinds
        kinds = np.array([cell_from(kind) for kind in listed], dtype=str)
        points = np.array(latencies, float, ndmin=1) / 1000 * epochs.info["sfreq"]
        at_zero = (np.abs(points) < 1) & (kinds != "boundary")
        names.append("/".join(dict.fromkeys(kinds[at_zero])) or "n/a")
        first, last = epochs.times[[0, -1]] * epochs.info["sfreq"]
        has_cut.append(np.any((kinds == "boundary") & (points > first) & (points < last)))
    name_events(epochs, np.array(names))
    epochs.drop(np.array(has_cut), reason=ACROSS_A_CUT)


def name_events(epochs: Any, names: Values) -> None:
    """Give each epoch the event of this name."""
    distinct, codes = np.unique(names, return_inverse=True)
    epochs.events[:, 2] = codes + 1
    epochs.event_id = {str(name): code for code, name in enumerate(distinct, 1)}


def _edf_header(path: Path) -> bytes:
    with path.open("rb") as file:
        fixed = file.read(256).replace(b"\0", b" ")
        return fixed + file.read(256 * int(fixed[252:256])).replace(b"\0", b" ")


def _check_complete(path: Path, raw: Any) -> None:
    """Compare with the header's count of records, since MNE reads a truncated file as it is."""
    header = _edf_header(path)
    declared, held = int(header[236:244]) * float(header[244:252]), raw.n_times / raw.info["sfreq"]
    if held < declared - 1 / raw.info["sfreq"]:
        raise ValueError(f"it declares {declared:g} s of signal and holds {held:g} s")


def _edf_pauses(path: Path) -> tuple[Values, float] | None:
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


def _close_pauses(mne: Any, path: Path, raw: Any) -> None:
    """MNE joins the records of a paused file, but leaves its annotations on the wall clock."""
    pauses = _edf_pauses(path)
    if pauses is None:
        return
    file = _event_file(path)
    if file is not None:
        raise InputError(
            f"{path} is an EDF+D file with pauses, so the onsets of {file.name} may or may not "
            "count them. Save each continuous part as a run of its own."
        )
    (starts, seconds), marks = pauses, mne.read_annotations(path)
    half_point = 0.5 / raw.info["sfreq"]
    record = np.maximum(np.searchsorted(starts, marks.onset + half_point, side="right") - 1, 0)
    within = marks.onset - starts[record]
    recorded = within < seconds
    if not recorded.all():
        warn(f"{path}: left out {np.sum(~recorded)} annotations that fall into its pauses.")
    onsets = (record * seconds + np.maximum(within, 0))[recorded]
    moved = mne.Annotations(onsets, marks.duration[recorded], list(marks.description[recorded]))
    for cut in np.flatnonzero(np.abs(np.diff(starts) - seconds) > half_point):
        moved.append((cut + 1) * seconds, 0.0, "boundary")
    raw.set_annotations(moved)


def list_recording(path: Path, files: ExitStack) -> dict[str, Stored]:
    """Return a whole recording, uncut, as one sample of a folder."""
    recording = files.enter_context(opened(path))
    signal = recording.signal
    channels = channel_types(signal)
    names = [name for name, kind in channels.items() if kind != "stim"]
    kinds = sorted({channels[name] for name in names})
    if len(kinds) > 1 or names != brain_channels(signal.info):
        warn(
            f"Recordings that are samples as a whole keep their {first_few(kinds)} channels, each "
            "type in its own unit. Cut them with --segments or --events to choose and scale "
            "channels."
        )
    axes = channel_axis(signal.info, names), Axis("time", signal.times, "s")
    leading = () if recording.is_continuous else (len(signal),)
    stored = Stored(
        (*leading, len(names), len(signal.times)),
        np.dtype(float),
        lambda: signal.get_data(picks=[signal.ch_names.index(name) for name in names]),
        facts={"sfreq": float(signal.info["sfreq"]), "ch_names": tuple(names)},
        axes=(*[Axis("epoch")] * len(leading), *axes),
    )
    return {"": stored}
