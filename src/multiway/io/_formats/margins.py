"""Telling coordinates from values by the numbers alone: scales in margins, and stacked scans."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

import numpy as np

from multiway._base.types import Values
from multiway._data.axes import Axis, is_monotonic
from multiway.io._formats.stored import Stored


def margin_words(top: bool, side: bool) -> str:
    return " and ".join(name for name, has in (("row", top), ("column", side)) if has)


def guess_margins(values: Values) -> Stored:
    """Return a matrix of numbers without a first row or column that is a scale, unlike the rest."""
    whole, inner, corner = Stored.of(values), values[1:, 1:], values[0, 0]
    top = side = is_scale(values[0, 1:], inner, loosely=True)
    if top and not is_scale(values[1:, 0], inner.T):
        # MATLAB's users fill the corner with 0 or NaN.
        is_apart = abs(values[0, 1]) > 5 * np.abs(np.diff(values[0, 1:])).max()
        top = side = bool(not np.isfinite(corner) or (corner == 0 and is_apart))
    if not top:
        top = is_scale(values[0], values[1:], loosely=True)
        side = not top and is_scale(values[:, 0], values[:, 1:].T)
    if not (top or side):
        return whole
    rows, columns = slice(int(top), None), slice(int(side), None)
    axes = (
        Axis(labels=values[rows, 0] if side else None),
        Axis(labels=values[0, columns] if top else None),
    )
    note = f"Took the first {margin_words(top, side)} as labels, such as wavelengths or times."
    return replace(Stored.of(values[rows, columns]), axes=axes, notes=(note,), whole=whole)


def unstacked(stored: Stored) -> Stored:
    """Return scans that lie one below another without their coordinates, and as rows if alike."""
    values, (side, top) = stored.read(), stored.axes or (Axis(), Axis())
    margin = [] if side.labels is None else [side.labels]
    # Coordinates come first, as in subject, excitation, emission; the last column holds values.
    leading = [*margin, *values.T[:-1]][:3]
    for k, line in enumerate(leading):
        starts = _scan_starts(line, values[:, -1])
        if not starts:
            continue
        scans = np.split(line, starts)
        # In a wide table, whose rows may be samples, a class or a trial's number repeats too.
        is_counter = line.min() in (0, 1) and abs(line[1] - line[0]) == 1
        is_wide = len(margin) + values.shape[1] > 3
        # A column that changes only between the scans tells which is which.
        tags = [set(np.flatnonzero(c[1:] != c[:-1]) + 1) <= set(starts) for c in leading]
        if not all(tags[:k]) or (is_wide and (is_counter or k < len(margin))):
            continue
        first = k + 1 + sum(takewhile(bool, tags[k + 1 :])) - len(margin)
        data, names = values[:, first:], None if top.labels is None else top.labels[first:]
        along = side if k < len(margin) else Axis(labels=line)
        axes = [along, Axis(labels=names)]
        if all(np.array_equal(scan, scans[0]) for scan in scans):
            options = [c[[0, *starts]] for c, is_tag in zip(leading, tags, strict=True) if is_tag]
            labels = next((c for c in options if len(set(c)) == len(c)), range(1, len(scans) + 1))
            data = data.reshape(len(scans), len(scans[0]), -1)
            axes[:1] = Axis("scan", np.array(labels)), replace(along, labels=scans[0])
        if data.shape[-1] == 1:
            data, axes = data[..., 0], axes[:-1]
        notes = (*stored.notes, f"Took the rows as {len(scans)} scans, one below another.")
        return replace(Stored.of(data), axes=tuple(axes), notes=notes, whole=stored.whole or stored)
    return stored


def _scan_starts(line: Values, measured: Values) -> list[int]:
    """Return the rows at which a column goes back to run along a scale again, if that is all."""
    if line.dtype.kind == "U" or len(line) < 6:
        return []
    rises = line[1:] > line[:-1]
    starts: list[int] = (np.flatnonzero(rises != rises[0]) + 1).tolist()
    runs = zip(np.split(line, starts), np.split(measured, starts), strict=True)
    are_scales = (is_scale(run, rest[np.newaxis], loosely=True) for run, rest in runs)
    return starts if starts and all(are_scales) else []


def is_scale(line: Values, rest: Values, *, loosely: bool = False) -> bool:
    """Tell whether a line of numbers runs along a scale, as the rows of `rest` do not.

    `loosely` accepts uneven steps. Those of a column may only show how its table was sorted.
    """
    if len(line) < 3 or not np.isfinite(line).all() or not np.isfinite(rest).any():
        return False
    lowest, highest = np.nanmin(rest), np.nanmax(rest)
    is_far = max(line.min() - highest, lowest - line.max()) > highest - lowest
    if len(line) < 4 and not is_far:
        return False
    unevenness, others = _unevenness(np.sort(line) if is_far else line), _unevenness(rest[:100])
    if unevenness <= (0.02 if len(line) < 8 else 0.5):
        return bool(10 * unevenness + 1e-9 < np.median(others))
    is_alone = len(line) >= 6 and np.isinf(others).all()
    return bool(loosely and is_monotonic(line) and (is_far or is_alone))


def _unevenness(lines: Values) -> Values:
    """Return the largest change of step, as a share of the mean step; infinite where they turn."""
    with np.errstate(all="ignore"):
        steps = np.diff(lines)
        steps = steps / steps.mean(axis=-1, keepdims=True)
        return np.where((steps > 0).all(axis=-1), np.abs(np.diff(steps)).max(axis=-1), np.inf)
