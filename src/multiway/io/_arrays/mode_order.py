"""Putting the modes of a file's array, and their entries, in the order of another's."""

from __future__ import annotations

from dataclasses import replace

from multiway._base.types import Shape
from multiway._data.axes import Arrangement, Axes, Axis, label_key, match
from multiway.io._formats.files import InputError

_LEAST_OVERLAP = 0.3


def pair_modes(wanted: Axes, given: Axes) -> tuple[Shape, float]:
    """Return the given mode for each wanted one, and how much their names and labels agree.

    Modes that have nothing in common keep their order, and add nothing to the agreement.
    """
    pairs = [(_likeness(a, b), k, j) for k, a in enumerate(wanted) for j, b in enumerate(given)]
    modes: dict[int, int] = {}
    agreement = 0.0
    for likeness, k, j in sorted(pairs, key=lambda pair: -pair[0]):
        if k not in modes and j not in modes.values():
            modes[k] = j
            agreement += likeness
    return tuple(modes[k] for k in range(len(wanted))), round(agreement, 9)


def _likeness(first: Axis, second: Axis) -> float:
    same_name = first.name and second.name and first.name.casefold() == second.name.casefold()
    return 2.0 if same_name else overlap(first, second)


def overlap(first: Axis, second: Axis) -> float:
    """Return the share of their labels that both have, or 0 if it is small enough for chance."""
    if first.labels is None or second.labels is None:
        return 0.0
    ours, theirs = (set(map(_key, labels.tolist())) for labels in (first.labels, second.labels))
    share = len(ours & theirs) / max(1, len(ours | theirs))
    return share if share >= _LEAST_OVERLAP else 0.0


def _key(label: str | float) -> str:
    return label_key(label) if isinstance(label, str) else f"{label:.6g}"


def arrangement(wanted: Axes, given: Axes, ours: str, theirs: str) -> Arrangement:
    """Do as `match`, but let modes without names find each other by their labels."""
    if wanted == given:
        return Arrangement(tuple(range(len(given))), (None,) * len(given))
    modes = pair_modes(wanted, given)[0] if len(wanted) == len(given) else range(len(given))
    try:
        order = match(wanted, tuple(given[mode] for mode in modes), ours, theirs)
    except ValueError as error:
        raise InputError(str(error)) from None
    return replace(order, modes=tuple(modes[mode] for mode in order.modes))
