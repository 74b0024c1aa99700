"""A folder with one file, or one folder of frames, per sample, made comparable with each other."""

from __future__ import annotations

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.names import first_few
from multiway._base.warnings import warn
from multiway._data.axes import Axes, Axis, describe
from multiway.io._arrays.choosing import Hints, choose_variable
from multiway.io._arrays.mode_order import arrangement
from multiway.io._arrays.named_axes import NamedAxis, find_vector, name_axes
from multiway.io._arrays.neighbours import Neighbours
from multiway.io._formats.files import (
    InputError,
    check_size,
    is_folder,
    natural_key,
    suffix,
    without_suffix,
)
from multiway.io._formats.nifti import is_sidecar
from multiway.io._formats.stored import Stored
from multiway.io._formats.unsupported import unread_kind
from multiway.io._formats.variables import FORMATS, TEXT_SUFFIXES, open_variables

_DECIMAL = r"(?<!\d\.)\d+\.\d+(?!\.?\d)"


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
    folder: Path, names: Sequence[str] | None, variable: str | None, hints: Hints, reader: Reader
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
        sample = _read_sample(entry, variable, reader)
        samples.append(sample)
        if len(samples) == 1:
            check_size(folder, (len(entries), *sample.shape), sample.dtype)
        if len(sample.shape) != len(samples[0].shape):
            raise InputError(
                f"{entry} has shape {sample.shape}, but {entries[0].name} has {samples[0].shape}. "
                "Save all samples with the same number of axes."
            )
    if is_folder(entries[0]):
        notes.append("Stacked each folder's frames along the last axis, in natural order.")
    samples, axes, own_notes = _aligned(entries, samples, hints)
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


def _stem(path: Path) -> str:
    return path.name if is_folder(path) else without_suffix(path.name)


def _entries(folder: Path) -> list[Path]:
    visible = (p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))
    known = (p for p in visible if p.is_dir() or (suffix(p) in FORMATS and not is_sidecar(p)))
    return sorted(known, key=lambda entry: (natural_key(_stem(entry)), entry.name))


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
    candidates = [[path] if path in exact else by_stem[path] for path in paths]
    entries = [entry for matches in candidates for entry in matches]
    extra = _extra(folder, present, entries, parents)
    missing = [repr(name) for name, matches in zip(names, candidates, strict=True) if not matches]
    if missing:
        lost = paths[candidates.index([])]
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
            "Write the names with their endings in the label table."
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
        vectors = {item.source: find_vector(variables, item.source) for item in reader.items}
        beside = {
            key: Stored.of(vector.load(path)) for key, vector in vectors.items() if key and vector
        }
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
    if not is_folder(path):
        return _read_file(path, variable, reader)
    files = _in_time_order(_samples_in(path))
    inner = [file.name for file in files if is_folder(file)]
    if inner:
        raise InputError(
            f"{path} holds folders, not frames. Name each sample by its path in the label table, "
            f"such as {path.name}/{inner[0]}."
        )
    frames = [_read_file(file, variable, replace(reader, items=())) for file in files]
    frames, axes, notes = _aligned(files, frames, Hints())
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


def _aligned(
    paths: Sequence[Path], samples: list[Stored], hints: Hints
) -> tuple[list[Stored], Axes | None, list[str]]:
    """Return the samples in the order of the first that has axes, those axes, and all notes."""
    _check_depths(paths, samples)
    samples = _with_one_reading(paths, samples, Hints(shape=hints.shape))
    notes = list(dict.fromkeys(note for sample in samples for note in sample.notes))
    first = next((k for k, sample in enumerate(samples) if sample.axes), None)
    if first is None:
        return samples, None, notes
    axes, moved = _shared_axes(paths, samples, first), []
    for index, (path, sample) in enumerate(zip(paths, samples, strict=True)):
        if sample.axes is None or len(sample.axes) != len(axes):
            continue
        order = arrangement(axes, sample.axes, paths[first].name, str(path))
        if not order.changes_nothing:
            values = order.apply(sample.read()[np.newaxis])[0]
            samples[index] = replace(Stored.of(values), facts=sample.facts, axes=axes)
            moved.append(path.name)
    if moved:
        how = "orientation" if axes[0].direction is not None else "order of labels"
        notes.append(
            f"Put {len(moved)} in the {how} of {paths[first].name}: {first_few(moved, 4)}."
        )
    bare = [path.name for path, sample in zip(paths, samples, strict=True) if sample.axes is None]
    if bare:
        notes.append(
            f"Took those without axes to be like {paths[first].name}: {first_few(bare, 4)}."
        )
    return samples, axes, notes


def _check_depths(paths: Sequence[Path], samples: list[Stored]) -> None:
    depths = {
        sample.facts["bits"]: path
        for path, sample in zip(paths, samples, strict=True)
        if "bits" in sample.facts
    }
    if len(depths) > 1:
        (bits, path), (other_bits, other), *_ = depths.items()
        raise InputError(
            f"{other} has a bit depth of {other_bits}, but {path.name} has {bits}, so their values "
            "are on different scales. Save all images with one bit depth."
        )


def _with_one_reading(paths: Sequence[Path], samples: list[Stored], hints: Hints) -> list[Stored]:
    """Undo the guess that margins of numbers are labels, unless every file bears it out."""
    guessed = [sample for sample in samples if sample.whole and sample.axes]
    if not guessed:
        return samples
    first, whole = guessed[0], guessed[0].whole
    assert first.axes is not None
    assert whole is not None
    doubt = None
    if any(sample.axes is None for sample in samples):
        doubt = "the others have none"
    elif not hints.allow(1, first.shape) and hints.allow(1, whole.shape):
        doubt = f"the samples must have shape {hints.shape}"
    elif any(axis.labels is None for axis in first.axes) and not all(
        all(map(_start_alike, first.axes, sample.axes or ())) for sample in guessed
    ):
        doubt = "they differ between the files"
    if doubt is None:
        return samples
    if 2 * len(guessed) > len(samples):
        warn(
            f"In {len(guessed)} files of {paths[0].parent} the first row or column looks like "
            f"labels, such as wavelengths or times. It is kept as data, since {doubt}."
        )
    return [sample.whole or sample for sample in samples]


def _shared_axes(paths: Sequence[Path], samples: list[Stored], first: int) -> Axes:
    """Return the axes of the first sample, without labels that are each sample's own."""
    axes = list(samples[first].axes or ())
    others = [sample.axes for sample in samples if sample.axes and len(sample.axes) == len(axes)]
    for mode, axis in enumerate(axes):
        alike = [other[mode] for other in others if other[mode].name == axis.name]
        if axis.labels is None or axis.direction is not None:
            continue
        odd = next((other for other in alike if not _start_alike(axis, other)), None)
        lengths = {len(other.labels) for other in alike if other.labels is not None}
        if odd and axis.name == "time" and suffix(paths[first]) in TEXT_SUFFIXES:
            warn(
                f"The files of {paths[first].parent} differ in their times ({describe(axis)}; "
                f"{describe(odd)}), so their rows are matched by position."
            )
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
