"""Figures, grids of panels, and the look that all plots share."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from multiway._base.names import legible
from multiway._base.types import Floats

BLUE, RED, GREY = "#2166ac", "#b2182b", "#777777"
DIVERGING = "RdBu_r"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Keywords that stop Matplotlib from reading a user's text as markup."""
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": ":"}
"""The style of a line to compare with, such as chance."""
_CELLS_PER_INCH, _LARGEST = 115, 10.0
_LABEL_WIDTH = 30


def check_result(result: object, kind: type, source: str, name: str = "result") -> None:
    if not isinstance(result, kind):
        raise TypeError(f"{name} must be the result of {source}; got {type(result).__name__}.")


def get_figure(fig: Figure | None, width: float, height: float) -> Figure:
    """Return the user's figure, or a new one of this size in inches."""
    if fig is None:
        import matplotlib.pyplot as plt

        return plt.figure(figsize=(width, height), layout="constrained")
    if not isinstance(fig, (Figure, SubFigure)):
        raise TypeError(f"fig must be a Matplotlib Figure or SubFigure; got {type(fig).__name__}.")
    if isinstance(fig, Figure) and fig.get_layout_engine() is None and not fig.axes:
        fig.set_layout_engine("constrained")
    return fig


def get_axes(ax: Axes | None, height: float = 3.6, width: float = 6.4) -> Axes:
    """Return the user's axes, or those of a new figure."""
    if ax is None:
        ax = get_figure(None, width, height).add_subplot()
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be a Matplotlib Axes; got {type(ax).__name__}.")
    return tidy(ax)


def grid(
    fig: Figure | None,
    count: int,
    *,
    aspect: float = 1.0,
    side: float = 2.0,
    cells: tuple[int, int] = (0, 0),
) -> tuple[Figure, list[Axes]]:
    """Return `count` panels, `aspect` times as wide as high, as large as the figure allows.

    A new figure gives each about `side` squared inches, and if it can, a pixel for each of an
    image's rows and columns of `cells`.
    """
    width, height = (10.0, 6.5) if fig is None else get_figure(fig, 0, 0).bbox.size

    def size(columns: int) -> float:
        rows = math.ceil(count / columns)
        filled = count / (rows * columns)
        return float(min(width / columns / aspect, height / rows) * filled)

    one_row = fig is None and count * math.sqrt(aspect) <= 5
    columns = count if one_row else max(range(1, count + 1), key=size)
    rows = math.ceil(count / columns)
    side *= 1.8 if count == 1 else 1.25 if count < 5 else 1.0
    wide, high = side * math.sqrt(aspect), side / math.sqrt(aspect)
    high = max(high, min(cells[0] / _CELLS_PER_INCH, _LARGEST / rows))
    wide = max(wide, min(cells[1] / _CELLS_PER_INCH, _LARGEST / columns))
    fig = get_figure(fig, max(4.5, columns * wide + 1.4), rows * (high + 0.25) + 0.7)
    places = fig.add_gridspec(rows, columns)
    return fig, [fig.add_subplot(places[index]) for index in range(count)]


def cell(ax: Axes) -> Any:
    """Return a panel's place in its grid, as Matplotlib's `SubplotSpec`."""
    return ax.get_subplotspec()


def tidy(ax: Axes) -> Axes:
    """Remove the frame's top and right."""
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def caption(fig: Figure, *notes: str) -> None:
    """Say below the panels what they leave out, if anything."""
    if notes:
        text = textwrap.fill(" ".join(notes), max(20, int(15 * fig.bbox.width / fig.dpi)))
        fig.supxlabel(text, fontsize="small", color=GREY, **LITERAL)


def message(ax: Axes, text: str) -> None:
    """Write in place of a plot that has nothing to show."""
    ax.text(0.5, 0.5, text, ha="center", va="center", color=GREY, transform=ax.transAxes, **LITERAL)
    ax.set_axis_off()


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str]) -> None:
    """Add a legend to the right of the axes."""
    box = ax.legend(
        handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small"
    )
    for text in box.get_texts():
        text.set(**LITERAL)


def key(marker: str, colour: str) -> Line2D:
    """Return a legend's handle for dots."""
    return Line2D([], [], marker=marker, color=colour, linestyle="none")


def colour_limit(shown: Floats, largest: float) -> float:
    """Return where the colours end. A few huge entries would leave all the others white."""
    sizes = np.abs(shown[shown != 0])
    return min(largest, 3 * float(np.quantile(sizes, 0.995))) if len(sizes) else largest or 1.0


def colour_bars(fig: Figure, panels: Sequence[Axes], title: str, is_cut: bool = False) -> None:
    """Add one bar for the panels' images, or one for each if their scales differ."""
    extend = "both" if is_cut else "neither"
    if len({ax.images[0].get_clim() for ax in panels}) == 1:
        slimness = 14 + 8 * cell(panels[0]).get_geometry()[0]
        image = panels[0].images[0]
        bars = [fig.colorbar(image, ax=panels, shrink=0.8, aspect=slimness, extend=extend)]
    else:
        bars = [fig.colorbar(ax.images[0], ax=ax, aspect=14, extend=extend) for ax in panels]
    for bar in bars:
        finish_bar(bar, title)


def finish_bar(bar: Colorbar, title: str) -> None:
    bar.set_label(wrapped(title), fontsize="small", **LITERAL)
    bar.ax.tick_params(labelsize="small")
    bar.ax.ticklabel_format(scilimits=(-3, 4))
    bar.ax.yaxis.get_offset_text().set(fontsize="small", ha="left", x=0)


def wrapped(title: str) -> str:
    """Break the lines of a label, so that it fits beside a low panel."""
    lines = title.splitlines()
    return "\n".join(
        line.replace(" per ", "\nper ", 1) if len(line) > _LABEL_WIDTH else line for line in lines
    )


def name_rows(ax: Axes, names: list[str]) -> None:
    """Label the rows of a dot plot or of bars, the first on top."""
    ax.set_yticks(range(len(names)), names, **LITERAL)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


@lru_cache(maxsize=8)
def distinct(labels: tuple[str, ...], limit: int) -> list[str]:
    """Shorten labels so that they still differ, as paths that start alike would not."""
    texts = [short(label, limit) for label in labels]
    if len(set(texts)) == len(set(labels)):
        return texts
    words = [dict.fromkeys(re.split(r"[\s/\\_,]+", short(label, 500))) for label in labels]
    shared = set.intersection(*map(set, words))
    lines = [" ".join(word for word in each if word not in shared) for each in words]
    half = (limit - 1) // 2
    return [line if len(line) <= limit else f"{line[:half]}…{line[-half:]}" for line in lines]


def short(label: Any, limit: int = 28) -> str:
    """Return a label as one line of bounded length."""
    text = " ".join((f"{label:.6g}" if isinstance(label, float) else legible(str(label))).split())
    return text if len(text) <= limit else text[: limit - 1] + "…"
