"""Opening recordings through MNE, and mending what its readers leave to their user."""

from __future__ import annotations

import logging
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

import numpy as np

from multiway._base.extras import require
from multiway._base.names import first_few
from multiway._base.types import Values
from multiway._base.warnings import MultiwayWarning, recorded, warn
from multiway._data.axes import Axis
from multiway._data.bad_channels import channel_types, interpolation_weights, mended_values
from multiway._data.labelled import brain_channels, channel_axis, is_list_from
from multiway.io._formats.cells import cell_from
from multiway.io._formats.files import RECORDING_FOLDERS, InputError, existing, reading, suffix
from multiway.io._formats.sidecars import describe_channels, epoch_length, find_event_file
from multiway.io._formats.stored import Stored
from multiway.io._formats.timeline import check_complete, close_pauses, edf_pauses, has_said

# MNE keeps its list private, and importing it is slow, so a test holds this one to it.
RECORDING_SUFFIXES = (
    *(".fif", ".fif.gz", ".edf", ".bdf", ".gdf", ".vhdr", ".ahdr", ".set", ".cnt", ".cdt"),
    *(".nxe", ".nedf", ".ns3", ".lay", ".snirf", ".con", ".sqd", *RECORDING_FOLDERS),
)
# Tables, images and the companions of other recordings have these endings too. Nihon Kohden,
# NIRx, BCI2000, EyeLink and BOXY are told by their first bytes; Curry 7 by its header.
_FIRST_BYTES = {
    ".eeg": rb"(EEG|QI|DAE)-\d{3}",
    ".hdr": rb"\[GeneralInfo\]",
    ".dat": rb"BCI2000V=|HeaderLen=",
    ".asc": rb"\*\* CONVERTED FROM",
    ".txt": rb"BOXY\.EXE:",
}
_BINARY_MEG = re.compile(r"(Artemis_Data_.*|.*_meg)\.bin")
_PACKAGES = {".mff": "mffpy", ".mefd": "pymef", ".nedf": "defusedxml", ".cdt": "curryreader"}
ACROSS_A_CUT = "across a cut"

Window = tuple[float, float]

_KIND = "a recording"
# MNE's warnings that are not about the signal, or whose cause is mended or counted here.
_HARMLESS = re.compile(
    r"naming conventions|'boundary' events|multiple events|Limited \d+ annot|measurement date"
    r"|patient information|head radius|2D location|nasion not found|DigMontage is only a subset"
    r"|Concatenation of Annotations"
)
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
    epoch_length: float | None = None
    """In seconds, if the signal is epochs laid end to end."""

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


def is_recording_file(path: Path) -> bool:
    """Tell whether MNE reads a recording from this path, and not as a part of another."""
    ending = suffix(path)
    if ending in RECORDING_SUFFIXES or _BINARY_MEG.fullmatch(path.name):
        return True
    if ending == ".dat" and path.with_suffix(".dap").exists():
        return True
    if ending not in _FIRST_BYTES or not _starts_with(path, _FIRST_BYTES[ending]):
        return False
    # NIRx's newer software saves each recording as SNIRF too.
    return ending != ".hdr" or not any(path.parent.glob("*.snirf"))


def _starts_with(path: Path, pattern: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return re.match(pattern, file.read(32)) is not None


def is_event_file(path: Path) -> bool:
    return _EVENT_FILE.fullmatch(path.name) is not None


@contextmanager
def opened(
    given: Any, event_file: Path | None = None, heard: dict[str, list[str]] | None = None
) -> Iterator[Recording]:
    """Yield a file's recording, or a copy of MNE's object.

    MNE's warnings are passed on when the block ends, or added to `heard` for `pass_on`.
    """
    is_path = isinstance(given, str | os.PathLike)
    path = existing(given) if is_path else Path("X")
    mne, logger = require("mne", "eeg", path), logging.getLogger("mne")
    caught: list[Warning] = []

    def divert(record: logging.LogRecord) -> bool:
        """Keep MNE's log off standard output."""
        caught.append(RuntimeWarning(record.getMessage()))
        return False

    logger.addFilter(divert)
    try:
        with mne.use_log_level("warning"), recorded() as caught:
            if is_path:
                with reading(path, _KIND):
                    signal, seconds = _read(mne, path, caught), epoch_length(path)
                event_file = event_file or find_event_file(path)
                yield Recording(str(path), signal, event_file, epoch_length=seconds)
            else:
                yield _from_memory(mne, given)
    finally:
        logger.removeFilter(divert)
    said = {} if heard is None else heard
    for text, warning in {" ".join(str(each).split()): each for each in caught}.items():
        if isinstance(warning, MultiwayWarning):
            warn(text, type(warning))
        elif not isinstance(warning, RuntimeWarning):
            warnings.warn(warning, stacklevel=3)
        elif not _HARMLESS.search(text):
            said.setdefault(text, []).append(str(path))
    if heard is None:
        pass_on(said)


def pass_on(heard: dict[str, list[str]]) -> None:
    """Give each of MNE's warnings once, with the files that brought it."""
    for text, files in heard.items():
        warn(f"{first_few(files, 3)}: {text}")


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
    if edf_pauses(path) is not None:
        raise InputError(
            f"{path} is an EDF+D file with pauses, whose events MNE misplaces. Give its path as X."
        )
    event_file = find_event_file(path)
    if event_file is None:
        return Recording("X", signal.copy())
    with mne.use_log_level("error"):  # The user has heard these warnings already.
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
    # MNE warns of data that were recorded with MaxShield, and that warning is passed on.
    shielded = {"allow_maxshield": True} if suffix(path).startswith(".fif") else {}
    # MNE's reader of BCI2000 cannot read lazily.
    return mne.io.read_raw(path, preload=suffix(path) == ".dat", **shielded)


def _read(mne: Any, path: Path, caught: list[Warning]) -> Any:
    ending = suffix(path)
    try:
        signal = _read_raw(mne, path)
    except Exception as error:
        _check_package(path)
        if ending == ".set" and isinstance(error, TypeError):  # how MNE says that it holds epochs
            signal = mne.read_epochs_eeglab(path)
            _name_by_time_zero(path, signal)
        elif ending.startswith(".fif") and not has_said(caught, "Invalid tag"):
            signal = _read_fif_epochs(mne, path)
        else:
            raise
    if has_said(caught, "Invalid tag|likely truncated"):
        raise ValueError("it ends too early")
    if not hasattr(signal, "event_id"):
        if close_pauses(mne, path, signal):
            caught[:] = [warning for warning in caught if not has_said([warning], "^Omitted")]
        check_complete(mne, path, signal, caught)
    describe_channels(path, signal)
    return signal


def _check_package(path: Path) -> None:
    """Name the package that MNE's reader lacks. With several readers to try, MNE does not."""
    package = _PACKAGES.get(".cdt" if path.with_suffix(".dap").exists() else suffix(path))
    if suffix(path) == ".cnt" and _starts_with(path, rb"RIFF|RF64"):  # ANT's, not Neuroscan's
        package = "antio"
    if package and not find_spec(package):
        raise InputError(f"To read {path}, MNE needs {package}: pip install {package}")


def _read_fif_epochs(mne: Any, path: Path) -> Any:
    kind = mne.what(path)
    if kind in ("epochs", "unknown"):
        return mne.read_epochs(path, proj=False, preload=False)
    raise InputError(
        f"{path} is MNE's file of the kind {kind!r}, which has no single trials. Give the "
        "continuous recording, or its epochs."
    )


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


def list_recording(path: Path, files: ExitStack) -> dict[str, Stored]:
    """Return a whole recording, uncut, as one sample of a folder."""
    recording = files.enter_context(opened(path))
    signal = recording.signal
    channels = channel_types(signal)
    names = [name for name, kind in channels.items() if kind != "stim"]
    weights = interpolation_weights(signal.info)
    bads = [name for name in names if name in signal.info["bads"]]
    kinds = sorted({channels[name] for name in names})
    if len(kinds) > 1 or names != brain_channels(signal.info):
        warn(
            f"Recordings that are samples as a whole keep their {first_few(kinds)} channels, each "
            "type in its own unit. Cut them with --segments or --events to choose and scale "
            "channels."
        )
    if bads:
        warn("Channels that are marked as bad are interpolated or, without positions, left out.")
        names = [name for name in names if name in weights or name not in bads]
    axes = channel_axis(signal.info, names), Axis("time", signal.times, "s")
    leading = () if recording.is_continuous else (len(signal),)
    stored = Stored(
        (*leading, len(names), len(signal.times)),
        np.dtype(float),
        lambda: mended_values(signal, names, weights),
        facts={"sfreq": float(signal.info["sfreq"]), "ch_names": tuple(names)},
        axes=(*[Axis("epoch")] * len(leading), *axes),
    )
    return {"": stored}
