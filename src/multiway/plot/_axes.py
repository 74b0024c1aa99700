"""The axes of a tensor with the user's names and labels, and vectors drawn along them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from multiway._base.types import Floats
from multiway._data import axes as labelling
from multiway._data.columns import to_host
from multiway.inspection._export import Entries
from multiway.plot._canvas import BLUE, GREY, LITERAL, RED, short, tidy

Labels: TypeAlias = Mapping[Any, Any] | None
Names: TypeAlias = Sequence[str] | Mapping[Any, str] | None

_MOST_BARS, _MOST_NAMED_BARS, _ALL_TICKS = 12, 300, 10


@dataclass(frozen=True)
class Mode:
    """One axis of a tensor."""

    name: str
    size: int
    labels: Sequence[Any] | None = None
    ordered: bool = True
    unit: str | None = None

    @property
    def title(self) -> str:
        """What stands beside an axis along this mode."""
        return f"{self.name} ({short(self.unit, 12)})" if self.unit else self.name

    @property
    def coordinates(self) -> Floats | None:
        """The entries' places on a scale, unless their labels are names or are out of order."""
        values = np.arange(self.size) if self.labels is None else np.array(self.labels)
        if not self.ordered or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
            return None
        steps = np.diff(values.astype(np.float64))
        return values.astype(np.float64) if (steps > 0).all() or (steps < 0).all() else None

    def label(self, index: int, limit: int = 16) -> str:
        return short(index if self.labels is None else self.labels[index], limit)

    def entry(self, index: int) -> str:
        """Name one entry, for the title of a slice."""
        label = index if self.labels is None else self.labels[index]
        if isinstance(label, str):
            return short(label, 20)
        if self.unit:
            return f"{label:.{3 if abs(label) < 10 else 5}g} {short(self.unit, 12)}"
        return f"{self.name}: {self.label(index)}"

    def set_ticks(self, axis: Axis, inches: float) -> None:
        """Label an axis of about this length, on which entry i lies at i."""
        scale, across = self.coordinates, axis is axis.axes.xaxis
        if scale is not None and self.size > min(_ALL_TICKS, 6 * inches):
            whole = bool((scale == scale.round()).all())
            locator = MaxNLocator(
                int(np.clip(2.5 * inches, 4, 8)), integer=whole, steps=[1, 2, 5, 10]
            )
            values = np.asarray(locator.tick_values(scale.min(), scale.max()))
            values = values[(scale.min() <= values) & (values <= scale.max())]
            order = scale.argsort()
            places, texts = np.interp(values, scale[order], order), [*map(short, values.tolist())]
        else:
            places = np.arange(0, self.size, math.ceil(self.size / max(2, 6 * inches)))
            texts = [self.label(int(index)) for index in places]
        crowded = across and len(texts) * (1 + max(map(len, texts), default=0)) > 13 * inches
        axis.set_ticks(places, texts, rotation=90 * crowded, fontsize="small", **LITERAL)


def sample_modes(entries: Entries, labels: Labels, names: Names) -> list[Mode]:
    """Return a sample's modes, with the user's labels and names in place of the axes' own."""
    axes = entries.axes
    shape = entries.values.shape[-len(axes) :]
    if names is not None and not isinstance(names, Mapping):
        if isinstance(names, str) or not np.iterable(names) or len(names) != len(shape):
            raise ValueError(
                f"mode_names needs {len(shape)} names, one per mode of shape {shape}; "
                f"got {names!r}."
            )
        names = dict(enumerate(names))
    if labels is not None and not isinstance(labels, Mapping):
        raise TypeError("labels must map a mode to its labels, as in {0: ['alpha', 'beta']}.")
    labels, names = _by_number(labels, axes, "labels"), _by_number(names, axes, "mode_names")
    modes = []
    for k, (axis, name) in enumerate(zip(axes, labelling.mode_names(axes), strict=True)):
        shown = _check_labels(labels.get(k), k, shape[k])
        # The user's own labels may be in another unit, and their own name may hold one.
        has_unit = shown is None and axis.is_numeric and not set("([") & set(str(names.get(k)))
        unit = axis.unit if has_unit else None
        if shown is None and axis.labels is not None:
            shown = axis.labels.tolist()
            if labelling.is_channel(axis):
                shown = [str(label).rstrip(".") for label in shown]
        # Only tables need the two modes of a covariance to have different names.
        twin = name.removesuffix("_2")
        name = twin if any(other.name == twin for other in axes) else name
        modes.append(Mode(short(names.get(k, name)), shape[k], shown, unit=unit))
    return modes


def _by_number(given: Mapping[Any, Any] | None, axes: labelling.Axes, what: str) -> dict[int, Any]:
    """Replace the modes' names among the keys by their numbers."""
    pairs = (given or {}).items()
    return {labelling.mode_index(axes, key, f"A key of {what}"): value for key, value in pairs}


def output_mode(entries: Entries) -> Mode:
    """Return the leading axis, of size 1 unless there are several outputs."""
    if not entries.has_outputs:
        return Mode("output", 1)
    labels = None if entries.outputs is None else entries.outputs.tolist()
    if labels and entries.output_name == "target" and str(labels[0]).startswith("0,"):
        labels = [f"target {label}" for label in labels]
    return Mode(entries.output_name, len(entries.values), labels, ordered=False)


def sliced_modes(entries: Entries, modes: Sequence[Mode], drawn: Sequence[int]) -> list[Mode]:
    """Return the outputs and the modes that are not drawn: a panel shows one entry of them all."""
    return [output_mode(entries), *(mode for k, mode in enumerate(modes) if k not in drawn)]


def entry_names(modes: Sequence[Mode], index: int | np.integer[Any]) -> list[str]:
    """Name an entry of the flattened modes along each of them that is longer than 1."""
    place = np.unravel_index(index, [mode.size for mode in modes])
    return [mode.entry(int(i)) for mode, i in zip(modes, place, strict=True) if mode.size > 1]


def panel_title(modes: Sequence[Mode], index: int | np.integer[Any]) -> str:
    """Name a slice on one line if it fits, and else on two."""
    first, *rest = entry_names(modes, index) or [""]
    line = ", ".join([first, *rest])
    return line if len(line) <= 20 or not rest else f"{first}\n{', '.join(rest)}"


def draw_vector(ax: Axes, vector: Floats, mode: Mode, inches: float) -> None:
    """Draw bars for few or named entries, and a curve for many along a scale."""
    tidy(ax).axhline(0, color=GREY, linewidth=0.6)
    ax.tick_params(labelsize="small")
    ax.locator_params(axis="y", nbins=4)
    ax.yaxis.get_offset_text().set_fontsize("small")
    scale, places = mode.coordinates, np.arange(mode.size)
    if scale is not None and mode.size > _MOST_BARS:
        ax.plot(scale, vector, color=BLUE, linewidth=1.2)
        ax.margins(x=0.01)
        ax.locator_params(axis="x", integer=bool((scale == scale.round()).all()))
        return
    if mode.size > _MOST_NAMED_BARS:
        ax.plot(places, vector, color=BLUE, linewidth=0.8)
    else:
        ax.bar(places, vector, color=[RED if value > 0 else BLUE for value in vector])
    mode.set_ticks(ax.xaxis, inches)
    if scale is None and len(ax.get_xticks()) < mode.size:
        _name_peaks(ax, vector, mode, inches)


def _name_peaks(ax: Axes, vector: Floats, mode: Mode, inches: float) -> None:
    """Name up to three large entries, apart from each other, where not all have a tick."""
    sizes, named = np.abs(vector), list[int]()
    for peak in np.argsort(-sizes, kind="stable")[: np.sum(sizes > sizes.max() / 2)].tolist():
        # About 20 letters of this size fit in an inch.
        apart = mode.size * (2 + len(mode.label(peak))) / (20 * inches)
        is_clear = all(abs(peak - k) > apart or vector[peak] * vector[k] < 0 for k in named)
        if not is_clear or len(named) == 3:
            continue
        named.append(peak)
        side = "bottom" if vector[peak] > 0 else "top"
        ax.text(
            peak, vector[peak], mode.label(peak), ha="center", va=side, size="x-small", **LITERAL
        )
    ax.use_sticky_edges = False
    ax.margins(y=0.18)


def _check_labels(labels: Any, mode: int, size: int) -> list[Any] | None:
    if labels is None:
        return None
    if isinstance(labels, str) or not np.iterable(labels):
        raise ValueError(f"labels[{mode}] must be a sequence of {size} labels; got {labels!r}.")
    # A pair, such as the edges of a band, reads as a range.
    items = ["-".join(map(short, item)) if np.ndim(item) else item for item in to_host(labels)]
    if len(items) != size:
        raise ValueError(
            f"labels[{mode}] has {len(items)} labels, but mode {mode} has size {size}."
        )
    return items
