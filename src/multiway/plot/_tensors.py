"""A tensor as the figures see it: its modes with the user's names and labels, and its slices."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from multiway._algebra.arrays import ratio
from multiway._base.types import Floats, Indices
from multiway._data.axes import is_channel, is_monotonic, mode_index, mode_names
from multiway._data.columns import to_host
from multiway.inspection._export import Entries, scaled_entries
from multiway.inspection._scales import PerSD
from multiway.plot._canvas import BLUE, GREY, LITERAL, RED, colour_limit, distinct, short, tidy

Labels: TypeAlias = Mapping[Any, Any] | None
Names: TypeAlias = Sequence[str] | Mapping[Any, str] | None

AS_GIVEN = "units of the array"
OWN_SCALES = "Each target has its own scale."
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
        return values.astype(np.float64) if is_monotonic(values) else None

    def label(self, index: int, limit: int = 16) -> str:
        if self.labels is not None and isinstance(self.labels[index], str):
            return distinct(tuple(map(str, self.labels)), limit)[index]
        return short(index if self.labels is None else self.labels[index], limit)

    def entry(self, index: int) -> str:
        """Name one entry, for the title of a slice."""
        label = index if self.labels is None else self.labels[index]
        if isinstance(label, str):
            return self.label(index, 20)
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

    def draw(self, ax: Axes, vector: Floats, inches: float) -> None:
        """Draw bars for few or named entries, and a curve for many along a scale."""
        tidy(ax).axhline(0, color=GREY, linewidth=0.6)
        ax.tick_params(labelsize="small")
        ax.locator_params(axis="y", nbins=4)
        ax.yaxis.get_offset_text().set_fontsize("small")
        scale, places = self.coordinates, np.arange(self.size)
        if scale is not None and self.size > _MOST_BARS:
            ax.plot(scale, vector, color=BLUE, linewidth=1.2)
            ax.margins(x=0.01)
            ax.locator_params(axis="x", integer=bool((scale == scale.round()).all()))
            return
        if self.size > _MOST_NAMED_BARS:
            ax.plot(places, vector, color=BLUE, linewidth=0.8)
        else:
            ax.bar(places, vector, color=[RED if value > 0 else BLUE for value in vector])
        self.set_ticks(ax.xaxis, inches)
        if scale is None and len(ax.get_xticks()) < self.size:
            self._name_peaks(ax, vector, inches)

    def _name_peaks(self, ax: Axes, vector: Floats, inches: float) -> None:
        """Name up to three large entries, apart from each other, where not all have a tick."""
        sizes, named = np.abs(vector), list[int]()
        for peak in np.argsort(-sizes, kind="stable")[: np.sum(sizes > sizes.max() / 2)].tolist():
            # About 20 letters of this size fit in an inch.
            apart = self.size * (2 + len(self.label(peak))) / (20 * inches)
            is_clear = all(abs(peak - k) > apart or vector[peak] * vector[k] < 0 for k in named)
            if not is_clear or len(named) == 3:
                continue
            named.append(peak)
            label, side = self.label(peak), "bottom" if vector[peak] > 0 else "top"
            ax.text(peak, vector[peak], label, ha="center", va=side, size="x-small", **LITERAL)
        ax.use_sticky_edges = False
        ax.margins(y=0.18)


@dataclass(frozen=True)
class Slices:
    """What the panels of a figure can show: one slice for each entry of the undrawn modes."""

    values: Floats
    modes: list[Mode]
    """The outputs, and then the modes that are not drawn."""
    reaches: Floats
    """For each slice, the largest magnitude among those that share its colour scale."""

    @property
    def shares(self) -> Floats:
        """The values over their reaches, which compare between targets in different units."""
        return np.asarray(ratio(self.values.T, self.reaches).T)

    def limits(self, chosen: Indices) -> Floats:
        """Return where the colours of each of these slices end."""
        values, reaches = self.values[chosen], self.reaches[chosen]
        limits = {reach: colour_limit(values[reaches == reach], reach) for reach in set(reaches)}
        return np.array([limits[reach] for reach in reaches])

    def names(self, index: int | np.integer[Any]) -> list[str]:
        """Name a slice along each mode that is longer than 1."""
        place = np.unravel_index(index, [mode.size for mode in self.modes])
        pairs = zip(self.modes, place, strict=True)
        return [mode.entry(int(entry)) for mode, entry in pairs if mode.size > 1]

    def title(self, index: int | np.integer[Any]) -> str:
        """Name a slice on one line if it fits, and else on two."""
        first, *rest = self.names(index) or [""]
        line = ", ".join([first, *rest])
        return line if len(line) <= 20 or not rest else f"{first}\n{', '.join(rest)}"

    def strongest(self, count: int, norms: Floats | None = None) -> Indices:
        """Choose slices by norm, but no output's second before every output's first."""
        norms = slice_norms(self.shares) if norms is None else norms
        turns = (-norms.reshape(self.modes[0].size, -1)).argsort(kind="stable").argsort()
        return np.sort(np.lexsort((-norms, turns.ravel()))[:count])


def slice_norms(slices: Floats) -> Floats:
    """Return numbers in proportion to the slices' norms, whose squares might underflow."""
    flat = slices.reshape(len(slices), -1)
    return np.asarray(np.linalg.norm(flat / (np.abs(flat).max() or 1.0), axis=1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Tensor(Entries):
    """Finite entries, and the modes of a sample as a figure names them."""

    modes: list[Mode]
    unit: str

    @classmethod
    def of(
        cls,
        source: object,
        labels: Labels = None,
        names: Names = None,
        X: object = None,
        per_sd: PerSD = "auto",
    ) -> Tensor:
        """Read a model or an array. The user's labels and names replace those of its axes."""
        entries = scaled_entries(source, X, per_sd)
        if not np.isfinite(entries.values).all():
            raise ValueError("The array contains NaN or infinity.")
        unit = AS_GIVEN if entries.scales is None else entries.scales.unit
        return cls(**vars(entries), modes=_modes(entries, labels, names), unit=unit)

    @property
    def scale_notes(self) -> list[str]:
        """What a figure must say of the scale of the values."""
        note = self.scales.note if self.scales is not None and self.values.any() else ""
        return [note] if note else []

    @property
    def output_mode(self) -> Mode:
        """The leading axis, of size 1 unless there are several outputs."""
        if not self.has_outputs:
            return Mode("output", 1)
        labels = None if self.outputs is None else self.outputs.tolist()
        if labels and self.target_shape:
            labels = [f"target {label}" for label in labels]
        return Mode(self.output_name, len(self.values), labels, ordered=False)

    def title(self, between: str = "\n") -> str:
        """Say what the values are, in which unit, and what their sign means."""
        title = f"{self.meaning}{between}({self.unit})"
        if self.positive_class is None:
            return title
        return f"{title}\npositive: class {short(self.positive_class, 16)}"

    def slices(self, drawn: Sequence[int]) -> Slices:
        """Cut the values into slices whose axes are the drawn modes, in that order."""
        from_end = [k - len(self.modes) for k in drawn]
        moved = np.moveaxis(self.shown, from_end, range(-len(drawn), 0))
        others = [mode for k, mode in enumerate(self.modes) if k not in drawn]
        values = moved.reshape(-1, *moved.shape[-len(drawn) :])
        reaches = np.repeat(self.reaches, len(values) // self.output_mode.size)
        return Slices(values, [self.output_mode, *others], reaches)


def _modes(entries: Entries, labels: Labels, names: Names) -> list[Mode]:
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
    labels, names = labels or {}, names or {}
    labels = {mode_index(axes, key, "A key of labels"): labels[key] for key in labels}
    names = {mode_index(axes, key, "A key of mode_names"): names[key] for key in names}
    modes = []
    for k, (axis, name) in enumerate(zip(axes, mode_names(axes), strict=True)):
        shown = _check_labels(labels.get(k), k, shape[k])
        # The user's own labels may be in another unit, and their own name may hold one.
        has_unit = shown is None and axis.is_numeric and not set("([") & set(str(names.get(k)))
        unit = axis.unit if has_unit else None
        if shown is None and axis.labels is not None:
            shown = axis.labels.tolist()
            if is_channel(axis):
                shown = [str(label).rstrip(".") for label in shown]
        # Only tables need the two modes of a covariance to have different names.
        name = str(names.get(k, name))
        twin = name.removesuffix("_2")
        name = twin if any(other.name == twin for other in axes) else name
        modes.append(Mode(short(name), shape[k], shown, unit=unit))
    return modes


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
