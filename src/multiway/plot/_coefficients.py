"""The entries of a coefficient tensor: its slices, each subject's, or its strongest edges."""

from __future__ import annotations

import textwrap
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from multiway._base.parameters import check_count
from multiway._base.types import Floats, Indices
from multiway._data.axes import is_spectral, is_time
from multiway.inspection import Significance
from multiway.inspection._export import mirrored_modes
from multiway.inspection._scales import PerSD
from multiway.plot import _canvas as canvas
from multiway.plot._canvas import BLUE, DIVERGING, GREY, LITERAL, RED
from multiway.plot._tensors import OWN_SCALES, Labels, Mode, Names, Slices, Tensor, slice_norms

_MOST_PANELS = 12
_ALL_PANELS = 16
_MOST_SUBJECTS = 35
# Up to this many rows get the height that their names need.
_MOST_NAMED, _NAME_PIXELS = 40, 26


def coefficients(
    model_or_array: Any,
    *,
    X: object = None,
    per_sd: PerSD = "auto",
    labels: Labels = None,
    mode_names: Names = None,
    fig: Figure | None = None,
) -> Figure:
    """Draw coefficients, or an activation pattern, as images on one colour scale.

    Two symmetric modes make the image, or else the two longest, and the others are sliced. Of more
    than 16 slices the 12 of largest norm are shown, shared out among the outputs. Vectors are drawn
    as bars or curves. Arrows on the colour bar mean that a few extreme entries lie beyond it.
    Targets of very different size each have their own scale.

    Parameters
    ----------
    model_or_array : fitted estimator, Pipeline that ends in one, or array-like
        A model, an activation pattern and a DataArray bring their own names, labels and units.
        Every axis of a plain array counts as a mode.
    X : array-like, optional
        With a model: samples as its `fit` took them, for their standard deviations. Otherwise
        those of its `TensorImputer` or `TensorScaler` serve, and without any, the figure says that
        the weights are in raw units. A pattern knows those of its samples.
    per_sd : bool or "auto", default="auto"
        Whether to multiply weights, or divide a pattern, by each entry's standard deviation. By
        default that is done if the slices differ in scale, and the figure then says so.
    labels : mapping from a mode to a sequence, optional
        The names or coordinates of that mode's entries, in place of the model's own. A mode is its
        number or its name.
    mode_names : sequence of str, or mapping from a mode to str, optional
    fig : Figure or SubFigure, optional

    Examples
    --------
    >>> from multiway import TraceNormRegressor
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = X[:, 1].sum(axis=1)
    >>> model = TraceNormRegressor().fit(X, y)
    >>> figure = coefficients(model, labels={0: ["Fz", "Cz", "Pz"]}, mode_names=["channel", "time"])
    """
    tensor = Tensor.of(model_or_array, labels, mode_names, X, per_sd)
    drawn, notes = _drawn(tensor), []
    slices = tensor.slices(drawn)
    count = len(slices.values)
    chosen = slices.strongest(count if count <= _ALL_PANELS else _MOST_PANELS)
    if not slices.values.any():
        notes.append("All values are zero.")
    elif len(chosen) < count:
        shared = ", shared out among the outputs" * (1 < tensor.output_mode.size < count)
        notes.append(f"The strongest {len(chosen)} of {count} slices{shared}.")
    return _draw_slices(tensor, drawn, slices, chosen, notes + tensor.scale_notes, fig)


def subject_patterns(
    result: Significance, *, mode_names: Names = None, fig: Figure | None = None
) -> Figure:
    """Draw each subject's own pattern beside their mean, on one colour scale.

    If the samples have more than two modes, or there are several classes or targets, every panel
    is of the slice in which the mean is strongest. At most 35 subjects are drawn.

    Parameters
    ----------
    result : Significance
        From `inspection.significance`, of a study in which the target varies within subjects.
    mode_names : sequence of str, or mapping from a mode to str, optional
    fig : Figure or SubFigure, optional

    Examples
    --------
    >>> from multiway import TensorRegressor, inspection
    >>> X, subject = np.random.default_rng(0).normal(size=(120, 3, 8)), np.arange(120) // 20
    >>> result = inspection.significance(TensorRegressor(), X, X[:, 1, 4], within=subject)
    >>> subject_patterns(result).axes[0].get_title()
    'mean of 6'
    """
    canvas.check_result(result, Significance, "inspection.significance")
    if not result.by_subject:
        raise ValueError("There are no subjects in whom the target varies; see within and groups.")
    each = [Tensor.of(pattern, None, mode_names) for pattern in result.by_subject.values()]
    values = np.mean([tensor.values for tensor in each], axis=0)
    mean = replace(each[0], values=values, unit="SD of X per SD of y")
    drawn = _drawn(mean)
    of_mean = mean.slices(drawn)
    index, notes = int(slice_norms(of_mean.values).argmax()), []
    if len(of_mean.values) > 1:
        notes.append(f"Where the mean is strongest: {', '.join(of_mean.names(index))}.")
    if len(each) > _MOST_SUBJECTS:
        notes.append(f"The first {_MOST_SUBJECTS} of {len(each)} {result.subjects}.")
    values = np.array([t.slices(drawn).values[index] for t in [mean, *each[:_MOST_SUBJECTS]]])
    names = [f"mean of {len(each)}", *(canvas.short(key, 500) for key in result.by_subject)]
    subjects = Mode("subject", len(values), names[: len(values)], ordered=False)
    reach = np.abs(values).max()
    if len(drawn) == 2:
        # One extreme subject would leave the mean white.
        reach = max(np.abs(values[0]).max(), np.quantile(np.abs(values), 0.99))
    slices = Slices(values, [subjects], np.full(len(values), reach))
    return _draw_slices(mean, drawn, slices, np.arange(len(values)), notes, fig)


def _draw_slices(
    tensor: Tensor,
    drawn: list[int],
    slices: Slices,
    chosen: Indices,
    notes: list[str],
    fig: Figure | None,
) -> Figure:
    rows, columns = tensor.modes[drawn[0]], tensor.modes[drawn[-1]]
    is_image, reaches = len(drawn) == 2, slices.reaches[chosen]
    limits = slices.limits(chosen) if is_image else np.where(reaches > 0, reaches, 1.0)
    has_one_scale = len(set(limits)) == 1
    if not has_one_scale:
        notes = [*notes, OWN_SCALES]

    ratio = columns.size / rows.size
    square_cells = is_image and rows.unit == columns.unit and 1 / 3 <= ratio <= 3
    # A panel's own colour bar takes some of its width.
    aspect = (ratio if square_cells else 1.8) + (0 if has_one_scale else 0.6)
    side = 2.0 if has_one_scale else 2.6
    cells = (rows.size, columns.size) if is_image else (0, 0)
    if is_image and not square_cells and rows.coordinates is None and rows.size <= _MOST_NAMED:
        cells = (_NAME_PIXELS * rows.size, columns.size)
    fig, panels = canvas.grid(fig, len(chosen), aspect=aspect, side=side, cells=cells)
    n_rows, n_columns = canvas.cell(panels[0]).get_geometry()[:2]
    width, height = np.array(fig.bbox.size) / fig.dpi * 0.7 / (n_columns, n_rows)
    if square_cells:
        width, height = min(width, height * ratio), min(height, width / ratio)
    for ax, index, limit in zip(panels, chosen, limits, strict=True):
        ax.set_title(slices.title(index), fontsize="small", **LITERAL)
        if is_image:
            _draw_image(ax, slices.values[index], rows, limit, square_cells)
            rows.set_ticks(ax.yaxis, height)
            columns.set_ticks(ax.xaxis, width)
        else:
            columns.draw(ax, slices.values[index], width)
            ax.set_ylim(-1.2 * limit, 1.2 * limit)
        left, bottom = canvas.cell(ax).is_first_col(), ax in panels[-n_columns:]
        ax.tick_params(labelleft=left or not (is_image or has_one_scale), labelbottom=bottom)
        ax.set_xlabel(columns.title * bottom, **LITERAL)
        ax.set_ylabel(rows.title if is_image and left else "", **LITERAL)
    if is_image:
        is_cut = np.abs(slices.values[chosen]).max(axis=(1, 2)) > limits
        canvas.colour_bars(fig, panels, tensor.title(), is_cut=bool(is_cut.any()))
    else:
        fig.supylabel(canvas.wrapped(tensor.title()), fontsize="small", ma="center", **LITERAL)
    canvas.caption(fig, *notes)
    return fig


def _drawn(tensor: Tensor) -> list[int]:
    """Return the modes of a panel: any along its height, and then the one along its width."""
    pair, sizes = mirrored_modes(tensor), [mode.size for mode in tensor.modes]
    if pair:
        return list(pair)
    longest = sorted(range(len(sizes)), key=sizes.__getitem__)[::-1]
    drawn = sorted(longest[:1] + [k for k in longest[1:2] if sizes[k] > 1])
    first, last = tensor.axes[drawn[0]], tensor.axes[drawn[-1]]
    # Put time, a spectrum or a head's left-to-right axis along the width.
    is_spectrum = (first.unit or is_spectral(first)) and sizes[drawn[0]] > 3 * sizes[drawn[-1]]
    is_wide = is_time(first) or is_spectrum or first.direction is not None
    return drawn[::-1] if is_wide and not is_time(last) else drawn


def _draw_image(ax: Axes, matrix: Floats, rows: Mode, limit: float, square_cells: bool) -> None:
    aspect: Any = "equal" if square_cells else "auto"
    image = ax.imshow(matrix, cmap=DIVERGING, vmin=-limit, vmax=limit, aspect=aspect)
    # Keep cells crisp, unless there are so many that some would fall between the pixels.
    if max(matrix.shape) <= 150 or (min(matrix.shape) <= 60 and max(matrix.shape) <= 1150):
        image.set_interpolation("nearest")
    scale = rows.coordinates
    if rows.unit and scale is not None and scale[0] < scale[-1]:
        ax.invert_yaxis()


def edges(
    model_or_array: Any,
    *,
    n_edges: int = 20,
    X: object = None,
    per_sd: PerSD = "auto",
    labels: Labels = None,
    mode_names: Names = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the strongest edges of a symmetric model or pattern as bars, each edge once.

    An edge is an entry off the diagonal. Those of all bands and classes compete. Targets of very
    different size compete by the share of their largest entry.

    Parameters
    ----------
    model_or_array : fitted estimator, Pipeline that ends in one, or array-like
        Symmetric along two modes, as the activation pattern of symmetric samples always is.
    n_edges : int, default=20
    X, per_sd, labels, mode_names : optional
        As in `coefficients`.
    ax : Axes, optional

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> weights = [[0, 1, -3], [1, 0, 0], [-3, 0, 0]]
    >>> ax = edges(weights, labels={0: ["V1", "V2", "MT"]}, ax=Figure().add_subplot())
    >>> [bar.get_width().item() for bar in ax.patches]
    [-3.0, 1.0]
    """
    n_edges = check_count("n_edges", n_edges)
    tensor = Tensor.of(model_or_array, labels, mode_names, X, per_sd)
    modes, pair = tensor.modes, mirrored_modes(tensor)
    if pair is None:
        raise ValueError(
            "There are no edges: no two modes are symmetric and have values off their diagonal. "
            "If the samples are symmetric, pass inspection.activation_pattern(model, X)."
        )
    nodes = next((modes[k] for k in pair if modes[k].labels is not None), modes[pair[0]])
    matrices = tensor.slices(pair)
    rows, columns = np.triu_indices(nodes.size, 1)
    values, title = matrices.values, tensor.title(" ")
    if len(set(matrices.reaches)) > 1:
        values, title = matrices.shares, f"{tensor.meaning} (share of each target's largest)"
    values = values[:, rows, columns].ravel()
    chosen = np.argsort(-np.abs(values), kind="stable")[: min(n_edges, np.count_nonzero(values))]
    names = []
    for matrix, edge in zip(*np.divmod(chosen, len(rows)), strict=True):
        ends = " \N{EN DASH} ".join(nodes.label(end[edge], 32) for end in (rows, columns))
        names.append(", ".join([ends, *matrices.names(matrix)]))
    ax = canvas.get_axes(ax, 1.4 + 0.2 * len(chosen))
    shown = values[chosen]
    ax.barh(range(len(chosen)), shown, color=[RED if value > 0 else BLUE for value in shown])
    ax.axvline(0, color=GREY, linewidth=0.6)
    canvas.name_rows(ax, names)
    ax.tick_params(labelsize="small")
    ax.locator_params(axis="x", nbins=6)
    ax.spines["left"].set_visible(False)
    notes = [textwrap.fill(note, 60) for note in tensor.scale_notes]
    ax.set_xlabel("\n".join([title, *notes]), fontsize="small", **LITERAL)
    ax.set_title(f"The strongest {len(chosen)} of {len(values):,} edges", fontsize="medium")
    return ax
