"""The entries of a coefficient tensor: its slices, or its strongest edges."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from multiway._base.parameters import check_count
from multiway._data.axes import is_time
from multiway.inspection._export import Entries, mirrored_modes, stacked
from multiway.plot._axes import (
    Labels,
    Mode,
    Names,
    draw_vector,
    entry_names,
    output_mode,
    panel_title,
    sample_modes,
    sliced_modes,
)
from multiway.plot._canvas import (
    BLUE,
    DIVERGING,
    GREY,
    LITERAL,
    RED,
    caption,
    get_axes,
    grid,
    name_rows,
)
from multiway.plot._values import (
    colour_limit,
    finish_bar,
    finite_entries,
    on_own_scales,
    slice_norms,
    strongest,
    value_title,
)

_MOST_PANELS = 12
_ALL_PANELS = 16


def coefficients(
    model_or_array: Any,
    *,
    labels: Labels = None,
    mode_names: Names = None,
    fig: Figure | None = None,
) -> Figure:
    """Draw coefficients, or an activation pattern, as images on one colour scale.

    Two symmetric modes make the image, or else the two longest, and the others are sliced. Of more
    than 16 slices the 12 of largest norm are shown, shared out among the outputs. Vectors are drawn
    as bars or curves. Arrows on the colour bar mean that a few extreme entries lie beyond it.
    Targets, or types of channel, of very different size are each divided by their largest value.

    Parameters
    ----------
    model_or_array : fitted estimator, Pipeline that ends in one, or array-like
        A model, an activation pattern and a DataArray bring their own names, labels and units.
        Every axis of a plain array counts as a mode.
    labels : mapping from a mode to a sequence, optional
        The names or coordinates of that mode's entries. A mode is its number or its name.
    mode_names : sequence of str, or mapping from a mode to str, optional
    fig : Figure or SubFigure, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from multiway import TraceNormRegressor
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = X[:, 1].sum(axis=1)
    >>> model = TraceNormRegressor().fit(X, y)
    >>> figure = coefficients(model, labels={0: ["Fz", "Cz", "Pz"]}, mode_names=["channel", "time"])
    """
    entries = finite_entries(model_or_array)
    modes = sample_modes(entries, labels, mode_names)
    entries, notes = on_own_scales(entries)
    outputs, meaning, drawn = output_mode(entries), value_title(entries), _drawn(entries, modes)
    sliced, slices = sliced_modes(entries, modes, drawn), stacked(entries.values, len(modes), drawn)
    largest = float(np.abs(slices).max())
    count = len(slices) if len(slices) <= _ALL_PANELS else _MOST_PANELS
    chosen = strongest(slice_norms(slices), outputs.size, count)
    limit = colour_limit(slices[chosen], largest) if len(drawn) == 2 else largest or 1.0

    ratio = modes[drawn[-1]].size / modes[drawn[0]].size
    is_alike = modes[drawn[0]].unit == modes[drawn[-1]].unit
    square_cells = len(drawn) == 2 and is_alike and 1 / 3 <= ratio <= 3
    fig, rows = grid(fig, len(chosen), aspect=ratio if square_cells else 1.8)
    panels = [ax for row in rows for ax in row]
    width, height = np.array(fig.bbox.size) / fig.dpi * 0.7 / (len(rows[0]), len(rows))
    if square_cells:
        width, height = min(width, height * ratio), min(height, width / ratio)
    for number, (ax, index) in enumerate(zip(panels, chosen, strict=True)):
        ax.set_title(panel_title(sliced, index), fontsize="small", **LITERAL)
        if len(drawn) == 1:
            draw_vector(ax, slices[index], modes[drawn[0]], width)
            ax.set_ylim(-1.2 * limit, 1.2 * limit)
        else:
            aspect: Any = "equal" if square_cells else "auto"
            ax.imshow(slices[index], cmap=DIVERGING, vmin=-limit, vmax=limit, aspect=aspect)
            _sharpen(ax, slices.shape[1:])
            scale = modes[drawn[0]].coordinates
            if modes[drawn[0]].unit and scale is not None and scale[0] < scale[-1]:
                ax.invert_yaxis()
            modes[drawn[0]].set_ticks(ax.yaxis, height)
            modes[drawn[1]].set_ticks(ax.xaxis, width)
        left, bottom = number % len(rows[0]) == 0, ax in rows[-1]
        ax.tick_params(labelleft=left, labelbottom=bottom)
        ax.set_xlabel(modes[drawn[-1]].title * bottom, **LITERAL)
        ax.set_ylabel((modes[drawn[0]].title if len(drawn) == 2 else meaning) * left, **LITERAL)
    if len(drawn) == 2:
        extend = "both" if limit < largest else "neither"
        image, slimness = panels[0].images[0], 14 + 8 * len(rows)
        bar = fig.colorbar(image, ax=panels, shrink=0.8, aspect=slimness, extend=extend)
        finish_bar(bar, meaning)
    if not largest:
        notes.append("All values are zero.")
    elif len(chosen) < len(slices):
        shared = ", shared out among the outputs" * (1 < outputs.size < len(slices))
        notes.append(f"The strongest {len(chosen)} of {len(slices)} slices{shared}.")
    caption(fig, *notes)
    return fig


def _drawn(entries: Entries, modes: list[Mode]) -> list[int]:
    """Return the modes of a panel: any along its height, and then the one along its width."""
    pair = mirrored_modes(entries)
    if pair:
        return list(pair)
    longest = sorted(range(len(modes)), key=lambda k: (modes[k].size, k))[::-1]
    drawn = sorted(longest[:1] + [k for k in longest[1:2] if modes[k].size > 1])
    first, last = entries.axes[drawn[0]], entries.axes[drawn[-1]]
    # Put time, a spectrum or a head's left-to-right axis along the width.
    is_spectrum = first.unit and modes[drawn[0]].size > 3 * modes[drawn[-1]].size
    is_wide = is_time(first) or is_spectrum or first.direction is not None
    return drawn[::-1] if is_wide and not is_time(last) else drawn


def _sharpen(ax: Axes, shape: tuple[int, ...]) -> None:
    """Keep cells crisp, unless there are so many that some would fall between the pixels."""
    if max(shape) <= 150 or (min(shape) <= 30 and max(shape) <= 1000):
        ax.images[0].set_interpolation("nearest")


def edges(
    model_or_array: Any,
    *,
    n_edges: int = 20,
    labels: Labels = None,
    mode_names: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the strongest edges of a symmetric model or pattern as bars, each edge once.

    An edge is an entry off the diagonal. Those of all bands and classes compete.

    Parameters
    ----------
    model_or_array : fitted estimator, Pipeline that ends in one, or array-like
        Symmetric along two modes, as the activation pattern of symmetric samples always is.
    n_edges : int, default=20
    labels : mapping from a mode to a sequence, optional
        The names of that mode's entries, in place of the model's own.
    mode_names : sequence of str, or mapping from a mode to str, optional
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> weights = [[0, 1, -3], [1, 0, 0], [-3, 0, 0]]
    >>> ax = edges(weights, labels={0: ["V1", "V2", "MT"]}, ax=Figure().add_subplot())
    >>> [bar.get_width().item() for bar in ax.patches]
    [-3.0, 1.0]
    """
    n_edges, entries = check_count("n_edges", n_edges), finite_entries(model_or_array)
    modes = sample_modes(entries, labels, mode_names)
    pair = mirrored_modes(entries)
    if pair is None:
        raise ValueError(
            "There are no edges: no two modes are symmetric and have values off their diagonal. "
            "If the samples are symmetric, pass inspection.activation_pattern(model, X)."
        )
    nodes = next((modes[k] for k in pair if modes[k].labels is not None), modes[pair[0]])
    others = sliced_modes(entries, modes, pair)
    rows, columns = np.triu_indices(nodes.size, 1)
    values = stacked(entries.values, len(modes), pair)[:, rows, columns].ravel()
    chosen = np.argsort(-np.abs(values), kind="stable")[: min(n_edges, np.count_nonzero(values))]
    names = []
    for matrix, edge in zip(*np.divmod(chosen, len(rows)), strict=True):
        ends = " \N{EN DASH} ".join(nodes.label(end[edge], 32) for end in (rows, columns))
        names.append(", ".join([ends, *entry_names(others, matrix)]))
    ax = get_axes(ax, 1.0 + 0.2 * len(chosen))
    shown = values[chosen]
    ax.barh(range(len(chosen)), shown, color=[RED if value > 0 else BLUE for value in shown])
    ax.axvline(0, color=GREY, linewidth=0.6)
    name_rows(ax, names)
    ax.tick_params(labelsize="small")
    ax.locator_params(axis="x", nbins=6)
    ax.spines["left"].set_visible(False)
    ax.set_xlabel(value_title(entries, " "), **LITERAL)
    ax.set_title(f"The strongest {len(chosen)} of {len(values):,} edges", fontsize="medium")
    return ax
