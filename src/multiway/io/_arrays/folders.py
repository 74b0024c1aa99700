"""A folder with one file, or one folder of frames, per sample."""

from __future__ import annotations

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.names import first_few
from multiway._base.warnings import warn
from multiway._data.axes import Axis
from multiway.io._arrays.choosing import Hints, choose_variable
from multiway.io._arrays.comparable import aligned, in_time_order
from multiway.io._arrays.named_axes import NamedAxis, find_vector, name_axes
from multiway.io._arrays.neighbours import Neighbours
from multiway.io._formats.files import InputError, check_size, suffix
from multiway.io._formats.nifti import is_sidecar
from multiway.io._formats.stored import Stored
from multiway.io._formats.unsupported import unread_kind
from multiway.io._formats.variables import FORMATS, TEXT_SUFFIXES, is_zarr, open_variables


@dataclass(frozen=True)
class Reader:
    """How each file is read, whether it holds all the samples or one."""

    items: tuple[NamedAxis, ...] = ()
    unscaled: bool = False

    def on_scale(self, stored: Stored) -> Stored:
        if not self.unscaled or stored.unscaled is None:
            return stored
        warn(
            "The model was fitted by a release that ignored scale_factor and add_offset, and kept "
            "8 bits of 16-bit colour, so the samples are read in that way. That is right only if "
            "they are stored just as those of the fit were; to be sure, fit the model again."
        )
        return replace(
            stored.unscaled, axes=stored.axes, facts=stored.facts, data_files=stored.data_files
        )


def read_folder(
    folder: Path,
    names: Sequence[str] | None,
    variable: str | None,
    hints: Hints | None = None,
    reader: Reader | None = None,
) -> Stored:
    """Read the samples that `names` name, in that order, or else all in natural order.

    A name is relative to the folder, at any depth. Samples that have axes are put in the order of
    the first one's.
    """
    if names is None:
        entries, notes = _samples_in(folder), ["Took the samples in natural order of their names."]
    else:
        entries, notes = _match(folder, [str(name).strip() for name in names])
    samples: list[Stored] = []
    for entry in entries:
        samples.append(sample := _read_sample(entry, variable, reader or Reader()))
        if len(samples) == 1:
            check_size(folder, (len(entries), *sample.shape), sample.dtype)
        if len(sample.shape) != len(samples[0].shape):
            raise InputError(
                f"{entry} has shape {sample.shape}, but {entries[0].name} has {samples[0].shape}. "
                "Save all samples with the same number of axes."
            )
    if _is_clip(entries[0]):
        notes.append("Stacked each folder's frames along the last axis, in natural order.")
    samples, axes, own_notes = aligned(entries, samples, hints)
    notes += own_notes
    facts = _shared_facts(entries, samples, notes)
    facts["names"] = tuple(entry.relative_to(folder).as_posix() for entry in entries)
    arrays = [sample.read() for sample in samples]
    return Stored(
        (len(arrays), *map(max, zip(*(array.shape for array in arrays), strict=True))),
        arrays[0].dtype,
        lambda: arrays,
        stacked=True,
        facts=facts,
        notes=tuple(notes),
        axes=axes and (Axis(), *axes),
        beside=samples[0].beside,
    )


def _natural(path: Path) -> tuple[list[Any], str]:
    """Sort frame2 before frame10."""
    parts = re.split(r"(\d+)", _stem(path).casefold())
    return [int(part) if k % 2 else part for k, part in enumerate(parts)], path.name


def _is_clip(path: Path) -> bool:
    return path.is_dir() and not is_zarr(path)


def _stem(path: Path) -> str:
    return path.name if _is_clip(path) else path.name[: len(path.name) - len(suffix(path))]


def _entries(folder: Path) -> list[Path]:
    visible = (p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))
    known = (p for p in visible if p.is_dir() or (suffix(p) in FORMATS and not is_sidecar(p)))
    return sorted(known, key=_natural)


def _samples_in(folder: Path) -> list[Path]:
    entries = _entries(folder)
    # Text beside other files is labels or notes.
    entries = [entry for entry in entries if suffix(entry) not in TEXT_SUFFIXES] or entries
    if not entries:
        kinds = (unread_kind(file) for file in sorted(folder.glob("[!.]*")))
        remedy = next(filter(None, kinds), f"Give it files that end in {', '.join(FORMATS)}.")
        raise InputError(f"{folder} holds nothing that can be read. {remedy}")
    return entries


def _match(folder: Path, names: list[str]) -> tuple[list[Path], list[str]]:
    paths = [folder / name.replace("\\", "/") for name in names]
    parents = {p.parent for p in paths if p.is_relative_to(folder)} | {folder}
    inside = (p for p in sorted(parents) if p.is_dir() and ".." not in p.relative_to(folder).parts)
    present = [entry for parent in inside for entry in _entries(parent)]
    by_stem = defaultdict(list)
    for entry in present:
        by_stem[entry.with_name(_stem(entry))].append(entry)
    exact = set(present)
    paths = [p.with_name(_stem(p)) if p.parent in parents and is_sidecar(p) else p for p in paths]
    found = [[path] if path in exact else by_stem[path] for path in paths]
    entries = [entry for matches in found for entry in matches]
    extra = _extra(folder, present, entries, parents)
    if missing := [repr(name) for name, matches in zip(names, found, strict=True) if not matches]:
        if (lost := paths[found.index([])]).is_relative_to(folder) and lost.name:
            files = [lost, *sorted(lost.parent.glob(f"{glob.escape(lost.name)}.*"))]
            if kind := next(filter(None, map(unread_kind, files)), None):
                raise InputError(kind)
        raise InputError(
            f"{folder} has no sample file for {len(missing)} of {len(names)} names: "
            f"{first_few(missing)}. {f'No row names {first_few(extra)}. ' if extra else ''}"
            "Correct the names in the label table, which are relative to this folder."
        )
    if several := next((matches for matches in found if len(matches) > 1), None):
        raise InputError(
            f"{folder} has several files with one name: {first_few(p.name for p in several)}. "
            "Write the names with their endings in the label table."
        )
    if repeated := [entry.name for entry, n in Counter(entries).items() if n > 1]:
        raise InputError(
            f"{folder}: more than one row names {first_few(repeated)}. "
            "Give each sample one row in the label table."
        )
    if not entries:
        raise InputError(f"{folder}: no samples are named. Give each a row in the label table.")
    notes = ["Matched the samples to the rows by name."]
    if extra:
        notes.append(f"Left out {len(extra)} that no row names: {first_few(extra)}.")
    return entries, notes


def _extra(
    folder: Path, present: Iterable[Path], used: list[Path], parents: set[Path]
) -> list[str]:
    """Return what could be a sample and is not named; text only if some samples are text."""
    ignored = set(TEXT_SUFFIXES) - {suffix(entry) for entry in used} if used else set()
    taken = {*used, *parents, *(above for parent in parents for above in parent.parents)}
    unused = (p for p in present if p not in taken and suffix(p) not in ignored)
    return [path.relative_to(folder).as_posix() for path in unused]


def _read_file(path: Path, variable: str | None, reader: Reader) -> Stored:
    """Return the file's array in memory, with its axes, and the vectors that --axes names."""
    with open_variables(path) as variables:
        name = choose_variable(path, variables, variable, Hints())
        neighbours = Neighbours(path, variables, name)
        stored = reader.on_scale(neighbours.described())
        axes, notes = neighbours.by_length(stored.axes, stored.shape, advise=not reader.items)
        found = {item.source: find_vector(variables, item.source) for item in reader.items}
        beside = {key: Stored.of(own.load(path)) for key, own in found.items() if key and own}
        values = Stored.of(np.asarray(stored.load(path)))
    if beside and len(reader.items) == len(stored.shape):
        inside = [i if i.source in beside else replace(i, source=None) for i in reader.items]
        axes = name_axes(path, inside, axes, stored.shape, beside, again=True)[0]
    # Channels that are matched by their names need not come in one order.
    facts = {k: v for k, v in stored.facts.items() if k != "ch_names" or k in variables[name].facts}
    notes = [*stored.notes, *notes]
    return replace(
        values, axes=axes, facts=facts, notes=tuple(notes), whole=stored.whole, beside=beside
    )


def _read_sample(path: Path, variable: str | None, reader: Reader) -> Stored:
    if not _is_clip(path):
        return _read_file(path, variable, reader)
    files = in_time_order(_samples_in(path), _stem)
    if inner := [file.name for file in files if _is_clip(file)]:
        raise InputError(
            f"{path} holds folders, not frames. Name each sample by its path in the label table, "
            f"such as {path.name}/{inner[0]}."
        )
    frames = [_read_file(file, variable, replace(reader, items=())) for file in files]
    frames, axes, notes = aligned(files, frames, None)
    for file, frame in zip(files, frames, strict=True):
        if frame.shape != frames[0].shape:
            raise InputError(
                f"{file} has shape {frame.shape}, but {files[0].name} has {frames[0].shape}. "
                "Keep only frames of one size in a sample's folder."
            )
    clip = Stored.of(np.stack([frame.read() for frame in frames], axis=-1))
    facts = {key: frames[0].facts[key] for key in ("bits",) if key in frames[0].facts}
    return replace(clip, axes=axes and (*axes, Axis()), notes=tuple(notes), facts=facts)


def _shared_facts(entries: list[Path], samples: list[Stored], notes: list[str]) -> dict[str, Any]:
    shared = dict(samples[0].facts)
    for entry, sample in zip(entries, samples, strict=True):
        for key, what in ("ch_names", "channels"), ("sfreq", "sampling rate"):
            if sample.facts.get(key) != shared.get(key):
                raise InputError(
                    f"{entry} differs from {entries[0].name} in its {what}. Save all recordings "
                    "with the same channels, in the same order, at the same rate."
                )
        if "space" in shared and "space" not in sample.facts:
            del shared["space"]
            notes.append(
                f"{entry.name} is not in the space of {entries[0].name}, so voxels may not "
                "correspond, and no map can be written."
            )
    return shared
