"""The axes that the user names with --axes: NAME, NAME=VECTOR or NAME=START..STOP, and :UNIT."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from multiway._base.names import first_few
from multiway._base.types import Shape
from multiway._base.warnings import warn
from multiway._data.axes import Axes, Axis, unknown_axes
from multiway.io._arrays.mode_order import overlap
from multiway.io._formats.files import InputError
from multiway.io._formats.stored import Stored, vector_labels
from multiway.io._formats.text_matrix import read_axis_labels

_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER})\s*\.\.\s*({_NUMBER})")
# The colon of a Windows drive is followed by a slash, which a unit never starts with.
_ITEM = re.compile(r"([^=:]+)(?:=(.+?))?(?::([^:\\/][^:]*))?")
_FORMS = "NAME, NAME=VECTOR or NAME=START..STOP, each with an optional :UNIT"


@dataclass(frozen=True)
class NamedAxis:
    """One item of --axes."""

    text: str
    name: str
    source: str | None
    unit: str | None


def parse_axes(items: str | Sequence[str] | None) -> tuple[NamedAxis, ...]:
    """Parse the items, several of which may share a string with commas between them."""
    given = [items] if isinstance(items, str) else items or ()
    parsed = []
    for text in (piece.strip() for item in given for piece in item.split(",")):
        parts = _ITEM.fullmatch(text)
        if not parts:
            raise InputError(f"--axes: {text!r} is not one of {_FORMS}.")
        source, unit = (part and part.strip() for part in parts.groups()[1:])
        parsed.append(NamedAxis(text, parts[1].strip(), source, unit))
    if len({item.name.casefold() for item in parsed}) < len(parsed):
        names = first_few(item.name for item in parsed)
        raise InputError(f"--axes gives two modes one name: {names}. Give each its own.")
    return tuple(parsed)


def name_axes(
    path: Path,
    items: Sequence[NamedAxis],
    file_axes: Axes | None,
    shape: Shape,
    beside: Mapping[str, Stored],
    *,
    again: bool = False,
) -> tuple[Axes, list[str]]:
    """Return the axes of samples of this shape, and notes. `file_axes` fill in the rest.

    Items that are tried `again` were written for another file, whose vectors this one may lack.
    """
    if len(items) != len(shape):
        raise InputError(
            f"--axes names {len(items)} mode(s), but the samples of {path} have shape {shape}. "
            "Give one item for each mode, in order, and none for the samples."
        )
    axes, notes = [], []
    for item, axis, size in zip(items, file_axes or unknown_axes(len(shape)), shape, strict=True):
        named = _labelled(path, item, size, beside, again)
        is_inside = find_vector(beside, item.source) is not None
        if named is not None and (is_inside or not (again and _are_comparable(named, axis))):
            if axis.labels is not None and not is_inside:
                notes.append(f"--axes replaces the file's own labels along {item.name}.")
            axes.append(replace(named, unit=named.unit or (axis.unit if is_inside else None)))
            continue
        if item.unit and axis.unit not in (None, item.unit) and not again:
            raise InputError(f"--axes {item.text}: {path} gives that mode in {axis.unit}.")
        if item.source and axis.labels is None:
            _note_absence(path, item, size, beside, notes)
        axes.append(replace(axis, name=item.name, unit=axis.unit or item.unit))
    return tuple(axes), notes


def find_vector(beside: Mapping[str, Stored], name: str | None) -> Stored | None:
    """Return the vector of this name. One inside a struct or a group answers to its last names."""
    if name is None:
        return None
    vectors = {key.replace("/", "."): vector for key, vector in _vectors(beside).items()}
    name = name.strip("/").replace("/", ".")
    inner = [vector for key, vector in vectors.items() if key.endswith(f".{name}")]
    return vectors.get(name, inner[0] if len(inner) == 1 else None)


def _vectors(beside: Mapping[str, Stored]) -> dict[str, Stored]:
    return {name: stored for name, stored in beside.items() if stored.is_vector}


def _labelled(
    path: Path, item: NamedAxis, size: int, beside: Mapping[str, Stored], again: bool
) -> Axis | None:
    """Return the axis with the labels that the item points to, if it points to any."""
    if item.source is None:
        return None
    ends = _RANGE.fullmatch(item.source)
    if ends:
        if size > 1 and float(ends[1]) == float(ends[2]):
            raise InputError(f"--axes {item.text}: the first and the last label must differ.")
        return Axis(item.name, np.linspace(float(ends[1]), float(ends[2]), size), item.unit)
    vector = find_vector(beside, item.source)
    if vector is not None:
        labels = vector_labels(path, vector)
    elif Path(item.source).is_file():
        labels = read_axis_labels(Path(item.source), size)
    elif again:
        return None
    else:
        vectors = first_few(f"{n} ({v.size})" for n, v in _vectors(beside).items() if v.order)
        raise InputError(
            f"--axes {item.text}: {item.source} is neither a text file nor a vector of {path}, "
            f"which has {vectors or 'none'}. An item is {_FORMS}."
        )
    if len(labels) != size:
        raise InputError(
            f"--axes {item.text}: {item.source} has {len(labels)} labels, but that mode of {path} "
            f"has {size} entries. Name the modes in the order of the samples' shape."
        )
    return Axis(item.name, labels, item.unit)


def _are_comparable(named: Axis, file_axis: Axis) -> bool:
    """Tell whether the file's own labels are of the kind that the item stood in for."""
    same_scale = (
        named.is_numeric
        and file_axis.is_numeric
        and file_axis.unit
        and file_axis.unit == named.unit
    )
    return bool(same_scale or (not named.is_numeric and overlap(named, file_axis)))


def _note_absence(
    path: Path, item: NamedAxis, size: int, beside: Mapping[str, Stored], notes: list[str]
) -> None:
    absence = f"{path} has no {item.source}, so {item.name} is taken to be in the model's order."
    others = [name for name, vector in _vectors(beside).items() if vector.size == size > 1]
    if others:
        warn(f"{absence} If {first_few(others)} holds its labels, say so with --axes.")
    else:
        notes.append(absence)
