"""A folder with one file, or one folder of frames, per sample, made comparable with each other."""

from __future__ import annotations

import glob
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.names import first_few
from multiway._base.warnings import warn
from multiway._data.axes import Axes, Axis, describe
from multiway._data.ids import beginnings, find_ids
from multiway.io._arrays.choosing import Hints, choose_variable, on_scale
from multiway.io._arrays.mode_labels import Neighbours, find_vector, name_axes
from multiway.io._arrays.mode_order import arrangement, overlap
from multiway.io._formats.files import (
    EXPORT_SUFFIXES,
    TABLE_SUFFIXES,
    InputError,
    check_size,
    is_folder,
    natural_key,
    suffix,
    unread_kind,
    without_suffix,
)
from multiway.io._formats.nifti import is_sidecar
from multiway.io._formats.stored import Stored
from multiway.io._formats.text_matrix import without_heading
from multiway.io._formats.variables import FORMATS, TEXT_SUFFIXES, is_readable, open_variables

_DECIMAL = r"(?<!\d\.)\d+\.\d+(?!\.?\d)"


def read_folder(folder: Path, names: Sequence[str] | None, hints: Hints) -> Stored:
    """Read the samples that `names` name, in that order, or else all in natural order.

    A name is relative to the folder, at any depth. Samples that have axes are put in the order of
    the first one's.
    """
    entries, notes = sample_entries(folder, names)
    of_file = Hints(variable=hints.variable, items=hints.items, unscaled=hints.unscaled)
    samples: dict[Path, Stored] = {}
    for entry in entries:
        samples[entry] = (_read_clip if is_folder(entry) else _read_file)(entry, of_file)
        shape, first_shape = samples[entry].shape, samples[entries[0]].shape
        if len(samples) == 1:
            check_size(folder, (len(entries), *shape), samples[entry].dtype)
        if len(shape) != len(first_shape):
            raise InputError(
                f"{entry} has shape {shape}, but {entries[0].name} has {first_shape}. "
                "Save all samples with the same number of axes."
            )
    if is_folder(entries[0]):
        notes.append("Stacked each folder's frames along the last axis, in natural order.")
    axes = _align(samples, Hints(sample_shape=hints.sample_shape), notes)
    facts = _shared_facts(samples, notes)
    facts["names"] = tuple(entry.relative_to(folder).as_posix() for entry in entries)
    arrays = [sample.read() for sample in samples.values()]
    return Stored(
        (len(arrays), *map(max, zip(*(array.shape for array in arrays), strict=True))),
        arrays[0].dtype,
        lambda: arrays,
        stacked=True,
        facts=facts,
        notes=tuple(notes),
        axes=axes and (Axis(), *axes),
        beside=samples[entries[0]].beside,
    )


def sample_entries(folder: Path, names: Sequence[str] | None) -> tuple[list[Path], list[str]]:
    """Return the file or folder of each sample, and say how they were found."""
    if names is None:
        return _samples_in(folder), ["Took the samples in natural order of their names."]
    return _match(folder, [str(name).strip() for name in names])


def _stem(path: Path) -> str:
    return path.name if is_folder(path) else without_suffix(path.name)


def _entries(folder: Path) -> list[Path]:
    visible = (p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))
    known = (p for p in visible if p.is_dir() or is_readable(p))
    return sorted(known, key=lambda entry: (natural_key(_stem(entry)), entry.name))


def _samples_in(folder: Path) -> list[Path]:
    entries = _entries(folder)
    tables = [entry for entry in entries if suffix(entry) in TABLE_SUFFIXES]
    exports = [entry for entry in entries if suffix(entry) in EXPORT_SUFFIXES]
    others = [entry for entry in entries if suffix(entry) not in TEXT_SUFFIXES]
    # Text beside other files is labels or notes, and so is the rarer kind of text.
    entries = others or max(tables, exports, key=len)
    if not entries:
        kinds = (unread_kind(file) for file in sorted(folder.glob("[!.]*")))
        remedy = next(filter(None, kinds), f"Give it files that end in {', '.join(FORMATS)}.")
        raise InputError(f"{folder} holds nothing that can be read. {remedy}")
    return entries


def find_entries(folder: Path, names: list[str]) -> tuple[list[Path], list[list[Path]]]:
    """Return the entries beside those that are named, and those that each name may stand for."""
    paths = [_as_stored(folder, name) for name in names]
    parents = {p.parent for p in paths if p.is_relative_to(folder)} | {folder}
    inside = (p for p in sorted(parents) if p.is_dir() and ".." not in p.relative_to(folder).parts)
    present = [entry for parent in inside for entry in _entries(parent)]
    paths = [p.with_name(_stem(p)) if p.parent in parents and is_sidecar(p) else p for p in paths]

    def short(path: Path) -> str:
        return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()

    wanted, stems = list(map(short, paths)), [short(p.with_name(_stem(p))) for p in present]
    places = find_ids(wanted, list(zip(map(short, present), stems, strict=True)))
    if not any(places):
        places = find_ids(wanted, list(map(beginnings, stems)))
    exact, pairs = set(present), zip(paths, places, strict=True)
    return present, [[path] if path in exact else [present[k] for k in ks] for path, ks in pairs]


def _as_stored(folder: Path, name: str) -> Path:
    """macOS may store an accent apart from its letter, and a copy of its folders keeps that."""
    name = name.replace("\\", "/")
    is_present = os.path.isdir((folder / name).parent)
    return folder / (name if is_present else unicodedata.normalize("NFD", name))


def _match(folder: Path, names: list[str]) -> tuple[list[Path], list[str]]:
    present, candidates = find_entries(folder, names)
    entries = [entry for matches in candidates for entry in matches]
    # Text that no row names could be a sample only if some samples are text.
    ignored = set(TEXT_SUFFIXES) - set(map(suffix, entries)) if entries else set()
    taken = {*entries, *(above for entry in present for above in entry.parents)}
    unused = (p for p in present if p not in taken and suffix(p) not in ignored)
    extra = [path.relative_to(folder).as_posix() for path in unused]
    missing = [repr(name) for name, matches in zip(names, candidates, strict=True) if not matches]
    if missing:
        lost = _as_stored(folder, names[candidates.index([])])
        if lost.is_relative_to(folder) and lost.name:
            files = [lost, *sorted(lost.parent.glob(f"{glob.escape(lost.name)}.*"))]
            kind = next(filter(None, map(unread_kind, files)), None)
            if kind:
                raise InputError(kind)
        raise InputError(
            f"{folder} has no sample file for {len(missing)} of {len(names)} names: "
            f"{first_few(missing)}. {f'No row names {first_few(extra)}. ' if extra else ''}"
            "Correct the names in the label table, which are relative to this folder."
        )
    several = next((matches for matches in candidates if len(matches) > 1), None)
    if several:
        raise InputError(
            f"{folder} has several files with one name: {first_few(p.name for p in several)}. "
            "Write the names in full, with their endings, in the label table."
        )
    repeated = [entry.name for entry, n in Counter(entries).items() if n > 1]
    if repeated:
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


def _read_file(path: Path, hints: Hints) -> Stored:
    """Return the file's array in memory, with its axes, and the vectors that --axes names."""
    with open_variables(path) as variables:
        name = choose_variable(path, variables, hints)
        neighbours = Neighbours(path, variables, name)
        stored = on_scale(neighbours.described(), hints)
        axes = neighbours.by_length(stored.axes, stored.shape, advise=not hints.items)
        vectors = {item.source: find_vector(variables, item.source) for item in hints.items}
        beside = {key: Stored.of(v.load(path)) for key, v in vectors.items() if key and v}
        values = Stored.of(np.asarray(stored.load(path)))
    if axes and suffix(path) in TEXT_SUFFIXES:
        axes = (without_heading(path, axes[0]), *axes[1:])
    if beside and len(hints.items) == len(stored.shape):
        inside = [i if i.source in beside else replace(i, source=None) for i in hints.items]
        axes = name_axes(path, inside, axes, stored.shape, beside, again=True)[0]
    # Channels that are matched by their names need not come in one order.
    facts = {k: v for k, v in stored.facts.items() if k != "ch_names" or k in variables[name].facts}
    values = replace(values, whole=stored.whole, bits=stored.bits, beside=beside)
    return replace(values, axes=axes, facts=facts, notes=(*stored.notes, *neighbours.notes))


def _read_clip(path: Path, hints: Hints) -> Stored:
    files, notes = _in_time_order(_samples_in(path)), list[str]()
    inner = [file.name for file in files if is_folder(file)]
    if inner:
        raise InputError(
            f"{path} holds folders, not frames. Name each sample by its path in the label table, "
            f"such as {path.name}/{inner[0]}."
        )
    frames = {file: _read_file(file, replace(hints, items=())) for file in files}
    axes, first = _align(frames, Hints(), notes), frames[files[0]]
    for file, frame in frames.items():
        if frame.shape != first.shape:
            raise InputError(
                f"{file} has shape {frame.shape}, but {files[0].name} has {first.shape}. "
                "Keep only frames of one size in a sample's folder."
            )
    clip = Stored.of(np.stack([frame.read() for frame in frames.values()], axis=-1))
    return replace(clip, axes=axes and (*axes, Axis()), notes=tuple(notes), bits=first.bits)


def _shared_facts(samples: dict[Path, Stored], notes: list[str]) -> dict[str, Any]:
    first = next(iter(samples))
    shared = dict(samples[first].facts)
    for entry, sample in samples.items():
        for key, what in ("ch_names", "channels"), ("sfreq", "sampling rate"):
            if sample.facts.get(key) != shared.get(key):
                raise InputError(
                    f"{entry} differs from {first.name} in its {what}. Save all recordings "
                    "with the same channels, in the same order, at the same rate."
                )
        if "space" in shared and "space" not in sample.facts:
            del shared["space"]
            notes.append(
                f"{entry.name} is not in the space of {first.name}, so voxels may not "
                "correspond, and no map can be written."
            )
    return shared


def _align(samples: dict[Path, Stored], hints: Hints, notes: list[str]) -> Axes | None:
    """Put the samples in the order of the first that has axes, and return those axes."""
    depths = {sample.bits: path for path, sample in samples.items() if sample.bits}
    if len(depths) > 1:
        (bits, path), (other_bits, other), *_ = depths.items()
        raise InputError(
            f"{other} has a bit depth of {other_bits}, but {path.name} has {bits}, so their values "
            "are on different scales. Save all images with one bit depth."
        )
    if _margins_are_data(samples, hints):
        samples.update({path: sample.whole for path, sample in samples.items() if sample.whole})
    notes.extend(dict.fromkeys(note for sample in samples.values() for note in sample.notes))
    labelled = {path: sample.axes for path, sample in samples.items() if sample.axes}
    if not labelled:
        return None
    first, moved = next(iter(labelled)), []
    axes = _shared_axes(first, list(labelled.values()))
    for path, given in labelled.items():
        order = arrangement(axes, given, first.name, str(path)) if len(given) == len(axes) else None
        if order and not order.changes_nothing:
            values = order.apply(samples[path].read()[np.newaxis])[0]
            samples[path] = replace(Stored.of(values), facts=samples[path].facts, axes=axes)
            moved.append(path.name)
    if moved:
        how = "orientation" if axes[0].direction is not None else "order of labels"
        notes.append(f"Put {len(moved)} in the {how} of {first.name}: {first_few(moved, 4)}.")
    bare = [path.name for path in samples if path not in labelled]
    if bare:
        notes.append(f"Took those without axes to be like {first.name}: {first_few(bare, 4)}.")
    return axes


def _margins_are_data(samples: dict[Path, Stored], hints: Hints) -> bool:
    """Tell whether the files contradict the guess that margins of numbers are labels."""
    guessed = [sample for sample in samples.values() if sample.whole]
    if not guessed:
        return False
    first, axes = guessed[0], guessed[0].axes or ()
    are_alike = all(all(map(_start_alike, axes, sample.axes or ())) for sample in guessed)
    if any(sample.axes is None for sample in samples.values()):
        doubt = "the others have none"
    elif first.whole and hints.allow(1, first.whole.shape) and not hints.allow(1, first.shape):
        doubt = f"the samples must have shape {hints.sample_shape}"
    elif any(axis.labels is None for axis in axes) and not are_alike:
        doubt = "they differ between the files"
    else:
        return False
    if 2 * len(guessed) > len(samples):
        warn(
            f"In {len(guessed)} files of {next(iter(samples)).parent} the first row or column looks"
            f" like labels, such as wavelengths or times. It is kept as data, since {doubt}."
        )
    return True


def _shared_axes(first: Path, all_axes: list[Axes]) -> Axes:
    """Return the axes of the first sample, without labels that are each sample's own."""
    axes = list(all_axes[0])
    others = [other for other in all_axes if len(other) == len(axes)]
    for mode, axis in enumerate(axes):
        if axis.labels is None or axis.direction is not None:
            continue
        alike = [other[mode] for other in others if other[mode].name == axis.name]
        odd = next((other for other in alike if not _start_alike(axis, other)), None)
        lengths = {len(other.labels) for other in alike if other.labels is not None}
        if odd and axis.name == "time" and suffix(first) in TEXT_SUFFIXES:
            warn(
                f"The files of {first.parent} differ in their times ({describe(axis)}; "
                f"{describe(odd)}), so their rows are matched by position."
            )
        elif odd and axis.name == "map" and not any(overlap(axis, other) for other in alike[1:]):
            pass  # the names of a CIFTI file's maps often begin with its subject
        elif odd or len(lengths) == 1 or not axis.is_numeric:
            continue
        # Drop labels that differ by sample: clock times, or times of recordings of unequal length.
        axes[mode] = replace(axis, labels=None)
    return tuple(axes)


def _start_alike(first: Axis, second: Axis) -> bool:
    if first.labels is None or second.labels is None:
        return first.labels is second.labels
    count = min(len(first.labels), len(second.labels))
    ours, theirs = first.labels[:count], second.labels[:count]
    if first.is_numeric and second.is_numeric:
        return bool(np.abs(ours - theirs).max() <= 0.02 * np.ptp(ours) / count)
    return bool(np.array_equal(ours, theirs))


def _in_time_order(frames: list[Path]) -> list[Path]:
    """Sort frames by the numbers in their names, which may have signs and decimals."""
    stems = {frame: _stem(frame).casefold() for frame in frames}
    fractions = [n.partition(".")[2] for stem in stems.values() for n in re.findall(_DECIMAL, stem)]
    # 1.9 beside 1.10 is a pair of counters: a decimal would be 1.1, or all would have two places.
    are_counters = (
        len(set(map(len, fractions))) > 1
        and any(re.fullmatch(r"[1-9]\d*0", fraction) for fraction in fractions)
        and not any(re.fullmatch(r"0\d+", fraction) for fraction in fractions)
    )
    number = r"(\d+)" if are_counters else rf"({_DECIMAL}|\d+)"
    pieces = {frame: re.split(number, stem) for frame, stem in stems.items()}
    prefixes = {(k, split[k]) for split in pieces.values() for k in range(0, len(split) - 1, 2)}

    def key(frame: Path) -> tuple[list[Any], str]:
        parts: list[Any] = list(pieces[frame])
        for k in range(0, len(parts) - 1, 2):
            text, parts[k + 1] = parts[k], Decimal(parts[k + 1])
            # The hyphen of frame-1 is a sign only if other frames do without it.
            if text.endswith("-") and ((k, text) == (0, "-") or (k, text[:-1]) in prefixes):
                parts[k], parts[k + 1] = text[:-1], -parts[k + 1]
        return parts, frame.name

    return sorted(frames, key=key)
