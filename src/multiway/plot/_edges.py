"""The largest entries of symmetric matrices, by name."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from multiway._base.parameters import check_count
from multiway.inspection._export import mirrored_modes, stacked
from multiway.plot._axes import Labels, Names, entry_names, output_mode, sample_modes
from multiway.plot._canvas import BLUE, GREY, LITERAL, RED, get_axes, name_rows
from multiway.plot._values import finite_entries, value_title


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
    if (pair := mirrored_modes(entries)) is None:
        raise ValueError(
            "There are no edges: no two modes are symmetric and have values off their diagonal. "
            "If the samples are symmetric, pass inspection.activation_pattern(model, X)."
        )
    nodes = next((modes[k] for k in pair if modes[k].labels is not None), modes[pair[0]])
    others = [output_mode(entries), *(mode for k, mode in enumerate(modes) if k not in pair)]
    rows, columns = np.triu_indices(nodes.size, 1)
    values = stacked(entries.values, len(modes), pair)[:, rows, columns].ravel()
    chosen = np.argsort(-np.abs(values), kind="stable")[: min(n_edges, np.count_nonzero(values))]
    names = []
    for matrix, edge in zip(*np.divmod(chosen, len(rows)), strict=True):
        ends = " \N{EN DASH} ".join(nodes.label(own[edge], 32) for own in (rows, columns))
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
