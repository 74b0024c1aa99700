"""Making the files of a folder comparable: one reading of their margins, one order, one scale."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from multiway._base.names import first_few
from multiway._base.warnings import warn
from multiway._data.axes import Axes, Axis, describe
from multiway.io._arrays.choosing import Hints
from multiway.io._arrays.mode_order import arrangement
from multiway.io._formats.files import InputError, suffix
from multiway.io._formats.stored import Stored
from multiway.io._formats.variables import TEXT_SUFFIXES

_DECIMAL = r"(?<!\d\.)\d+\.\d+(?!\.?\d)"


def aligned(
    paths: Sequence[Path], samples: list[Stored], hints: Hints | None
) -> tuple[list[Stored], Axes | None, list[str]]:
    """Return the samples in the order of the first that has axes, those axes, and all notes."""
    _check_depths(paths, samples)
    samples = _with_one_reading(paths, samples, Hints(shape=hints.shape if hints else None))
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
    if bare := [path.name for path, own in zip(paths, samples, strict=True) if own.axes is None]:
        notes.append(
            f"Took those without axes to be like {paths[first].name}: {first_few(bare, 4)}."
        )
    return samples, axes, notes


def _check_depths(paths: Sequence[Path], samples: list[Stored]) -> None:
    depths = {
        own.facts["bits"]: path
        for path, own in zip(paths, samples, strict=True)
        if "bits" in own.facts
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
    others = [own.axes for own in samples if own.axes and len(own.axes) == len(axes)]
    for mode, axis in enumerate(axes):
        alike = [own[mode] for own in others if own[mode].name == axis.name]
        if axis.labels is None or axis.direction is not None:
            continue
        odd = next((own for own in alike if not _start_alike(axis, own)), None)
        lengths = {len(own.labels) for own in alike if own.labels is not None}
        if odd and axis.name == "time" and suffix(paths[first]) in TEXT_SUFFIXES:
            warn(
                f"The files of {paths[first].parent} differ in their times ({describe(axis)}; "
                f"{describe(odd)}), so their rows are matched by position."
            )
        elif odd or len(lengths) == 1 or not axis.is_numeric:
            continue
        # Clock times, or recordings of different lengths, which a later step may bring to one.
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


def in_time_order(frames: list[Path], stem: Callable[[Path], str]) -> list[Path]:
    """Sort frames by the numbers in their names, which may have signs and decimals."""
    stems = {frame: stem(frame).casefold() for frame in frames}
    fractions = [n.partition(".")[2] for own in stems.values() for n in re.findall(_DECIMAL, own)]
    # 1.9 beside 1.10 is a pair of counters: a decimal would be 1.1, or all would have two places.
    are_counters = (
        len(set(map(len, fractions))) > 1
        and any(re.fullmatch(r"[1-9]\d*0", fraction) for fraction in fractions)
        and not any(re.fullmatch(r"0\d+", fraction) for fraction in fractions)
    )
    number = r"(\d+)" if are_counters else rf"({_DECIMAL}|\d+)"
    pieces = {frame: re.split(number, own) for frame, own in stems.items()}
    prefixes = {(k, own[k]) for own in pieces.values() for k in range(0, len(own) - 1, 2)}

    def key(frame: Path) -> tuple[list[Any], str]:
        parts: list[Any] = list(pieces[frame])
        for k in range(0, len(parts) - 1, 2):
            text, parts[k + 1] = parts[k], Decimal(parts[k + 1])
            # The hyphen of frame-1 is a sign only if other frames do without it.
            if text.endswith("-") and ((k, text) == (0, "-") or (k, text[:-1]) in prefixes):
                parts[k], parts[k + 1] = text[:-1], -parts[k + 1]
        return parts, frame.name

    return sorted(frames, key=key)
