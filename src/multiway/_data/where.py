"""Saying in words, and by their labels, where in a sample something lies."""

from __future__ import annotations

import math

import numpy as np

from multiway._algebra.arrays import Flags
from multiway._base.names import listed
from multiway._base.types import Floats
from multiway._data.axes import Axes, Axis, mode_names

# A slice stands out with this share of the strongest one's excess: half of its size.
_STANDS_OUT = 0.25
# None does unless the strongest has this many times the energy of an ordinary slice.
_CLEAR = 2.0
_BY_CHANCE = 0.05
_MOST_NAMED = 4
# A run of up to this share of a scale is named by its peak.
_NARROW = 0.04


def where_text(z_scores: Floats, axes: Axes) -> str:
    """Name the slices of each mode whose entries stand out, or return "" if none do.

    `z_scores` is shaped like a sample, and standard normal where there is nothing. If some exceed
    what noise would give anywhere, only those count.
    """
    squares, phrases = z_scores**2, []
    is_strong = squares > 2 * math.log(squares.size / _BY_CHANCE)
    squares = squares * is_strong if is_strong.any() else squares
    for mode, (axis, name) in enumerate(zip(axes, mode_names(axes), strict=True)):
        energy = np.moveaxis(squares, mode, 0).reshape(squares.shape[mode], -1).mean(axis=1)
        ordinary = np.quantile(energy, 0.25, method="lower")
        stands_out = energy - ordinary >= _STANDS_OUT * (energy.max() - ordinary)
        # The second mode of a symmetric matrix repeats the first.
        is_mirror = mode > 0 and squares.shape[mode] == squares.shape[mode - 1]
        is_mirror = is_mirror and np.allclose(squares, squares.swapaxes(mode, mode - 1), 1e-3)
        if energy.max() > _CLEAR * ordinary and not is_mirror:
            places = _places(axis, energy, stands_out)
            is_numbered = axis.labels is None and name[-1].isdigit()
            speak_for_themselves = axis.unit or not (axis.name or axis.is_numeric or is_numbered)
            phrases.append(
                places if speak_for_themselves else f"{name}{', index' * is_numbered} {places}"
            )
    return "; ".join(phrases)


def _places(axis: Axis, energy: Floats, stands_out: Flags) -> str:
    if axis.labels is not None and not axis.is_numeric:
        names = axis.labels[np.argsort(-energy, kind="stable")[: stands_out.sum()]].tolist()
        rest = [f"{len(names) - _MOST_NAMED} more"] if names[_MOST_NAMED:] else []
        return listed([*names[:_MOST_NAMED], *rest])
    runs = sorted(runs_of(stands_out), key=lambda run: -energy[slice(*run)].max())
    names = []
    for start, stop in sorted(runs[:_MOST_NAMED]):
        if axis.unit and stop - start <= _NARROW * len(energy):
            start += int(energy[start:stop].argmax())
            stop = start + 1
        names.append(run_text(axis, start, stop))
    unit = f" {axis.unit}" if axis.unit else ""
    return listed(names) + unit + (", among others" if runs[_MOST_NAMED:] else "")


def runs_of(flags: Flags) -> list[tuple[int, int]]:
    """Return the start and the stop of each run of neighbours that are flagged."""
    bounds = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(bounds[::2], bounds[1::2], strict=True))


def run_text(axis: Axis, start: int, stop: int) -> str:
    """Name a run of entries by the labels of its ends, without their unit."""
    return " to ".join(label_text(axis, index) for index in dict.fromkeys([start, stop - 1]))


def label_text(axis: Axis, index: int) -> str:
    """Return an entry's label without its unit, or else its index."""
    if axis.labels is None or not axis.is_numeric:
        return str(index if axis.labels is None else axis.labels[index])
    # One digit more than tells the closest labels apart.
    gaps = np.diff(np.unique(axis.labels))
    digits = 1 - math.floor(math.log10(gaps.min())) if len(gaps) else 6
    return f"{round(float(axis.labels[index]), max(digits, 0)):z.10g}"
