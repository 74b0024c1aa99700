"""The files beside a recording: which apply to it, and what they say of its channels."""

from __future__ import annotations

import json
import re
import warnings
from pathlib import Path
from typing import Any

from multiway._base.extras import require
from multiway._base.names import first_few, name_key
from multiway._data.axes import find_labels
from multiway._data.bad_channels import channel_types
from multiway.io._formats.files import InputError, reading, without_suffix
from multiway.io._formats.rows import TableClues, read_sheets

_BIDS_NAME = re.compile(r"sub-.+_(eeg|meg|ieeg|nirs)")
# MNE's names for the types of BIDS. Any other is "misc".
_TYPES = {name: name for name in ("eeg", "seeg", "ecog", "dbs", "eog", "ecg", "emg", "resp", "gsr")}
_TYPES |= {"veog": "eog", "heog": "eog", "trig": "stim", "temp": "temperature"}
# The recording's own file tells these apart better than the table does.
_AS_IN_THE_FILE = re.compile(r"meg|nirs|hlu$|n/a$|$")


def _applicable(path: Path, ending: str) -> list[Path]:
    """Return the sidecars that BIDS's inheritance principle gives a recording, the nearest last.

    One applies if it lies in the recording's folder or above, and has no entity that the
    recording lacks. Only electrodes may add one, their `space`.
    """
    stem, above = without_suffix(path.name), path.absolute().parents
    if not _BIDS_NAME.fullmatch(stem):
        return []
    entities = set(stem.split("_")[:-1])
    subject = stem.partition("_")[0]
    # The data set's root is the subject's parent. A lone folder inherits from none.
    depth = next((k + 2 for k, folder in enumerate(above[:3]) if folder.name == subject), 1)
    sidecars = []
    for folder in reversed(above[:depth]):
        named = {}
        for file in sorted(folder.glob(f"*{ending}"), reverse=True):
            *parts, last = file.name.split("_")
            keys = frozenset(part for part in parts if not part.startswith("space-"))
            if last == ending and keys <= entities:
                named[keys] = file
        # BIDS allows one in a folder. Where one name extends the others, the intent is clear.
        if named and frozenset().union(*named) not in named:
            raise InputError(
                f"{first_few(map(str, named.values()))} all apply to {path}, and BIDS allows only "
                "one in a folder. Give the right one the recording's full name."
            )
        sidecars += [named[keys] for keys in sorted(named, key=len)]
    return sidecars


def find_event_file(path: Path) -> Path | None:
    stem = without_suffix(path.name)
    stems = dict.fromkeys([stem, re.sub(r"[-_](raw|eeg|meg|ieeg|nirs)$", "", stem)])
    endings = ("_events.tsv", "-eve.fif", "_eve.fif")
    beside = [path.with_name(start + ending) for start in stems for ending in endings]
    return next(filter(Path.exists, [*_applicable(path, "events.tsv")[-1:], *beside]), None)


def epoch_length(path: Path) -> float | None:
    """Return the seconds of each epoch, if the sidecars say that the file holds them end to end."""
    fields: dict[str, Any] = {}
    for file in _applicable(path, f"{_datatype(path)}.json"):
        with reading(file, "JSON"):
            fields |= json.loads(file.read_bytes())
    if fields.get("RecordingType") != "epoched":
        return None
    if "EpochLength" not in fields:
        raise InputError(f"The JSON sidecar of {path} calls it epoched. Add its EpochLength.")
    return float(fields["EpochLength"])


def _datatype(path: Path) -> str:
    return without_suffix(path.name).rpartition("_")[2]


def describe_channels(path: Path, signal: Any) -> None:
    """Give a signal the types, bad channels and positions that its sidecars list."""
    for table in _applicable(path, "channels.tsv")[-1:]:
        _apply_channels(table, path, signal)
    for table in _applicable(path, "electrodes.tsv")[-1:]:
        system = table.with_name(table.name.replace("electrodes.tsv", "coordsystem.json"))
        for file in [system] if system.exists() else _applicable(path, "coordsystem.json")[-1:]:
            # MNE-BIDS's public readers would choose the sidecars themselves, and more loosely.
            dig = require("mne_bids.dig", "eeg", table)
            with reading(table, f"the electrodes of {file.name}"):
                dig._read_dig_bids(table, file, _datatype(path), signal)


def _apply_channels(table: Path, path: Path, signal: Any) -> None:
    rows = _channel_rows(table)
    types, bads = channel_types(signal), set(signal.info["bads"])
    places = find_labels([row["name"] for row in rows], signal.ch_names)
    listed = {signal.ch_names[k]: row for k, row in zip(places, rows, strict=True) if k >= 0}
    if len(listed) < sum(places >= 0):
        raise InputError(f"{table} has several rows for one channel. Give each channel one.")
    unlisted = [name for name in types if name not in listed and types[name] != "stim"]
    unknown = [row for k, row in zip(places, rows, strict=True) if k < 0]
    # A row without a channel may be an unlisted channel's, under another name.
    harmless = {None, *(types[name] for name in unlisted)}
    if unlisted and any(_is_bad(row) or _type(row) not in harmless for row in unknown):
        raise InputError(
            f"{table} lists {first_few(row['name'] for row in unknown)}, which {path.name} lacks, "
            f"and not its channels {first_few(unlisted)}. Give the table the recording's names."
        )
    if unlisted:
        # Like MNE's warnings, this one is then given once for all the recordings of a study.
        message = f"channels.tsv does not list {first_few(unlisted)}, whose type and status stay."
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    set_types(signal, {name: _type(row) or types[name] for name, row in listed.items()})
    bads -= {name for name, row in listed.items() if name_key(row.get("status", "")) == "good"}
    bads |= {name for name, row in listed.items() if _is_bad(row)}
    signal.info["bads"] = [name for name in types if name in bads]


def _channel_rows(table: Path) -> list[dict[str, str]]:
    (rows,) = read_sheets(table, TableClues(delimiter="\t"))[0].values()
    header, *body = [row.cells for row in rows if row.cells] or [["name"]]
    keys = list(map(name_key, header))
    if "name" not in keys or any(len(row) <= keys.index("name") for row in body):
        raise InputError(
            f"{table} needs a first row of column names, such as name, with tabs between them."
        )
    return [dict(zip(keys, row, strict=False)) for row in body]


def _is_bad(row: dict[str, str]) -> bool:
    return name_key(row.get("status", "")) == "bad"


def _type(row: dict[str, str]) -> str | None:
    kind = name_key(row.get("type", ""))
    return None if _AS_IN_THE_FILE.match(kind) else _TYPES.get(kind, "misc")


def set_types(signal: Any, types: dict[str, str]) -> None:
    current = channel_types(signal)
    # MNE refuses to retype a channel that a projector refers to.
    projected = {name for p in signal.info["projs"] for name in p["data"]["col_names"]}
    changed = {name: kind for name, kind in types.items() if current[name] != kind}
    changed = {name: kind for name, kind in changed.items() if name not in projected}
    if changed:
        signal.set_channel_types(changed, on_unit_change="ignore")
