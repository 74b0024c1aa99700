"""Values in colour: reading them, choosing the slices to show, and their colour bar."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from matplotlib.colorbar import Colorbar

from multiway._base.types import Floats, Indices
from multiway.inspection._export import Entries, entries_of
from multiway.plot._canvas import LITERAL, short

# On a shared colour scale, values this much smaller than others are almost white.
_UNEVEN = 5


def finite_entries(source: object) -> Entries:
    entries = entries_of(source)
    if not np.isfinite(entries.values).all():
        raise ValueError("The array contains NaN or infinity.")
    return entries


def on_own_scales(entries: Entries) -> tuple[Entries, list[str]]:
    """Bring targets and types of channel to one scale if their units hide some, and say so."""
    values, notes = entries.values.astype(np.float64), []
    sets = [(k - len(entries.axes), "type", axis.types) for k, axis in enumerate(entries.axes)]
    if entries.output_name == "target":
        sets.append((0, "target", entries.outputs))
    for mode, kind, members in sets:
        if members is None:
            continue
        slices = np.moveaxis(values, mode, 0)
        largest = {member: np.abs(slices[members == member]).max() for member in members.tolist()}
        sizes = [size for size in largest.values() if size]
        if sizes and max(sizes) > _UNEVEN * min(sizes):
            for member, size in largest.items():
                slices[members == member] /= size or 1.0
            listed = ", ".join(
                f"{size:.2g} ({short(member, 16)})" for member, size in largest.items()
            )
            notes.append(f"Each {kind} is divided by its largest value: {short(listed, 150)}.")
    meaning = f"relative {entries.meaning}" if notes else entries.meaning
    return replace(entries, values=values, meaning=meaning), notes


def value_title(entries: Entries, between: str = "\n") -> str:
    """Say what the values are, and what their sign means."""
    if entries.positive_class is None:
        return entries.meaning
    return f"{entries.meaning}{between}(positive: class {short(entries.positive_class, 16)})"


def strongest(norms: Floats, n_outputs: int, count: int) -> Indices:
    """Choose slices by norm, but no output's second before every output's first."""
    turns = (-norms.reshape(n_outputs, -1)).argsort(axis=1, kind="stable").argsort(axis=1)
    return np.sort(np.lexsort((-norms.ravel(), turns.ravel()))[:count])


def slice_norms(slices: Floats) -> Floats:
    """Return numbers in proportion to the slices' norms, whose squares might underflow."""
    flat = slices.reshape(len(slices), -1)
    return np.asarray(np.linalg.norm(flat / (np.abs(flat).max() or 1.0), axis=1))


def colour_limit(shown: Floats, largest: float) -> float:
    """Return where the colours end. A few huge entries would leave all the others white."""
    return min(largest, 3 * float(np.quantile(np.abs(shown), 0.995))) or largest or 1.0


def finish_bar(bar: Colorbar, title: str) -> None:
    bar.set_label(title, fontsize="small", **LITERAL)
    bar.ax.tick_params(labelsize="small")
    bar.ax.ticklabel_format(scilimits=(-3, 4))
    bar.ax.yaxis.get_offset_text().set(fontsize="small", ha="left", x=0)
