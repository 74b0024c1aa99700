"""Figures, grids of panels, and the look that all plots share."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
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
    fig: Figure | None, count: int, *, aspect: float = 1.0, side: float = 2.0
) -> tuple[Figure, list[Axes]]:
    """Return `count` panels, `aspect` times as wide as high, as large as the figure allows.

    A new figure gives each about `side` squared inches.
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
    fig = get_figure(fig, max(4.5, columns * wide + 1.4), rows * (high + 0.25) + 0.7)
    cells = fig.add_gridspec(rows, columns)
    return fig, [fig.add_subplot(cells[index]) for index in range(count)]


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
    return min(largest, 3 * float(np.quantile(np.abs(shown), 0.995))) or largest or 1.0


def finish_bar(bar: Colorbar, title: str) -> None:
    bar.set_label(title, fontsize="small", **LITERAL)
    bar.ax.tick_params(labelsize="small")
    bar.ax.ticklabel_format(scilimits=(-3, 4))
    bar.ax.yaxis.get_offset_text().set(fontsize="small", ha="left", x=0)


def name_rows(ax: Axes, names: list[str]) -> None:
    """Label the rows of a dot plot or of bars, the first on top."""
    ax.set_yticks(range(len(names)), names, **LITERAL)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def short(label: Any, limit: int = 28) -> str:
    """Return a label as one line of bounded length."""
    text = " ".join((f"{label:.6g}" if isinstance(label, float) else legible(str(label))).split())
    return text if len(text) <= limit else text[: limit - 1] + "…"
