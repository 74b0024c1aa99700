"""Each mode's singular values and vectors, and how stable those are."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from multiway._algebra.maps import leading_signs
from multiway._algebra.spectral import RANK_TOLERANCE
from multiway._base.types import Floats
from multiway._data import axes
from multiway._estimators.pipelines import has_component
from multiway.inspection._export import entries_of, mirrored_modes
from multiway.inspection._model import final_estimator
from multiway.inspection._scales import PerSD, Scales
from multiway.inspection._spectra import ModeSpectrum, cp_terms, mode_spectra
from multiway.inspection._stability import Stability
from multiway.plot import _canvas as canvas
from multiway.plot._canvas import BLUE, GREY, LITERAL, caption, get_figure, message, short, tidy
from multiway.plot._tensors import Labels, Mode, Names, Tensor

_MOST_VALUES, MOST_VECTORS, _MOST_MODES, _MOST_COMPONENTS = 30, 4, 6, 18
# Drawn at length 1, a component with less than this share would look as important as the first.
_LEAST_SHARE = 0.01


def spectra(model: Any, *, mode_names: Names = None, fig: Figure | None = None) -> Figure:
    """Draw each mode's singular values, as given by `inspection.mode_spectra`.

    At most 30 values are shown per mode, all on one scale. Modes of size 1 are left out, and so
    is the second of two symmetric modes.

    Parameters
    ----------
    model : fitted estimator, or Pipeline that ends in one
    mode_names : sequence of str, or mapping from a mode to str, optional
    fig : Figure or SubFigure, optional

    Examples
    --------
    >>> from multiway import TraceNormRegressor
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = X[:, 1].sum(axis=1)
    >>> model = TraceNormRegressor().fit(X, y)
    >>> figure = spectra(model, mode_names=["channel", "time"])
    """
    estimator = final_estimator(model)
    tensor, by_mode = Tensor.of(model, names=mode_names), mode_spectra(estimator)
    modes, pair = tensor.modes, mirrored_modes(entries_of(model))
    twin = pair[1] if pair and by_mode[pair[0]].rank == by_mode[pair[1]].rank else None
    shown = [by_mode[k] for k, mode in enumerate(modes) if mode.size > 1 and k != twin]
    shown = shown or [by_mode[0]]
    # A CP or Tucker model has a rank of its own, which its unfoldings need not reach.
    count = "rank" if hasattr(estimator, "ranks_") else "spans"
    top = max(spectrum.values[0] for spectrum in shown) or 1.0
    fig, panels = canvas.grid(fig, len(shown), side=1.8)
    for ax, spectrum in zip(panels, shown, strict=True):
        mode = modes[spectrum.mode]
        values = spectrum.values[: min(_MOST_VALUES, max(10, spectrum.rank + 2))]
        tidy(ax).bar(np.arange(len(values)), values, color=BLUE)
        name = f"{mode.name}, both sides" if twin and pair and spectrum.mode in pair else mode.name
        title = f"{name}\n{count} {spectrum.rank} of {mode.size}"
        title += "" if spectrum.rank else ", unused"
        ax.set_title(title, fontsize="medium", **LITERAL)
        ax.set(xlabel="component", xlim=(-0.8, max(len(values), 4) - 0.2), ylim=(0, 1.05 * top))
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        ax.tick_params(labelsize="small", labelleft=canvas.cell(ax).is_first_col())
        ax.set_ylabel("singular value" * canvas.cell(ax).is_first_col())
    caption(fig, *_output_notes(estimator))
    return fig


@dataclass(frozen=True)
class _Column:
    """The vectors of one mode."""

    mode: Mode
    vectors: Floats
    titles: list[str]


def factors(
    model: Any,
    *,
    X: object = None,
    per_sd: PerSD = "auto",
    labels: Labels = None,
    mode_names: Names = None,
    fig: Figure | None = None,
) -> Figure:
    """Draw the leading vectors: a column for each mode, and a row for each of the first four.

    For a CP model these are `factors_`, and a row is one term. Otherwise they are the vectors of
    `inspection.mode_spectra`, each with its share of the mode's squared singular values. Shares
    under 1%, unused modes and those of size 1 are left out, and at most six modes are drawn.

    Two symmetric modes are drawn once. Each of their vectors v has the signed weight `v @ W @ v`:
    in its title for one matrix W, and beside it for several, such as bands or classes.

    Parameters
    ----------
    model : fitted estimator, or Pipeline that ends in one
    X, per_sd, labels, mode_names : optional
        As in `coefficients`. Per SD, the vectors are those of the weights times the standard
        deviation of their slices.
    fig : Figure or SubFigure, optional

    Examples
    --------
    >>> from multiway import TraceNormRegressor
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = X[:, 1].sum(axis=1)
    >>> model = TraceNormRegressor().fit(X, y)
    >>> figure = factors(model, labels={0: ["Fz", "Cz", "Pz"]})
    """
    estimator, tensor = final_estimator(model), Tensor.of(model, labels, mode_names, X, per_sd)
    scales, notes, pair = tensor.scales, tensor.scale_notes, mirrored_modes(entries_of(model))
    assert scales is not None
    tensor = replace(tensor, values=scales.for_factors(estimator.coef_), scales=None)
    if pair:
        candidates = _signed(estimator, tensor, scales, pair)
    elif hasattr(estimator, "weights_"):
        candidates = _terms(estimator, tensor, scales)
    else:
        candidates = _subspaces(estimator, tensor.modes, scales)
    candidates = [column for column in candidates if column.mode.size > 1] or candidates[:1]
    columns = [column for column in candidates if column.titles][:_MOST_MODES]
    if not columns:
        fig = get_figure(fig, 4.5, 1.5)
        empty = "No mode has a component." if tensor.values.any() else "All coefficients are zero."
        message(fig.add_subplot(), "\n".join([empty, *_output_notes(estimator)]))
        return fig
    most = max(len(column.titles) for column in columns)
    n_rows = min(most, MOST_VECTORS)
    fig = get_figure(fig, min(13, 3 + 2.6 * len(columns)), 1.1 + 1.35 * n_rows)
    widths = np.array([1.0 if column.mode.size > 12 else 0.6 for column in columns])
    cells = fig.add_gridspec(n_rows, len(columns), width_ratios=widths)
    inches = 0.8 * fig.bbox.width / fig.dpi * widths / widths.sum()
    for place, column in enumerate(columns):
        titles = column.titles[:n_rows]
        for row, title in enumerate(titles):
            ax = fig.add_subplot(cells[row, place])
            column.mode.draw(ax, column.vectors[:, row], inches[place])
            ax.set_title(title, fontsize="small", loc="left")
            ax.tick_params(labelbottom=row == len(titles) - 1)
        ax.set_xlabel(column.mode.title, **LITERAL)
    fig.supylabel("loading (each vector has length 1)", fontsize="small")
    if most > n_rows:
        notes.append(f"The first {n_rows} components.")
    if len(set(tensor.reaches)) > 1:
        notes.append("The targets differ in size, and the largest lead.")
    unused = [column.mode.name for column in candidates if not column.titles]
    if unused:
        notes.append(f"No component along {', '.join(unused)}.")
    if len(columns) + len(unused) < len(candidates):
        notes.append(f"The first {len(columns)} modes.")
    if pair and tensor.positive_class is not None:
        notes.append(f"A positive weight favours class {short(tensor.positive_class, 16)}.")
    caption(fig, *notes, *_output_notes(estimator))
    return fig


def _output_notes(estimator: Any) -> list[str]:
    """Mention the latent components along the outputs, which no spectrum shows."""
    n_modes = len(estimator.sample_shape_)
    is_latent = any(has_component(estimator, mode) for mode in range(n_modes))
    ranks = estimator.component_ranks_[n_modes:] if is_latent else ()
    return [f"Not shown: the outputs' part, of rank {', '.join(map(str, ranks))}."] * any(ranks)


def _terms(estimator: Any, tensor: Tensor, scales: Scales) -> list[_Column]:
    modes = [tensor.output_mode, *tensor.modes] if tensor.output_mode.size > 1 else tensor.modes
    weights, vectors = cp_terms(estimator, scales)
    weights = weights[weights > RANK_TOLERANCE * weights.max()]
    titles = [f"term {index}, weight {weight:.3g}" for index, weight in enumerate(weights)]
    pairs = zip(modes, vectors, strict=True)
    return [_Column(mode, factor, titles) for mode, factor in pairs]


def _subspaces(estimator: Any, modes: list[Mode], scales: Scales) -> list[_Column]:
    columns = []
    for mode, spectrum in zip(modes, mode_spectra(estimator, X=scales), strict=True):
        shares = leading_shares(spectrum)
        titles = [f"component {r}, {share:.0%}" for r, share in enumerate(shares)]
        columns.append(_Column(mode, spectrum.vectors[:, : len(titles)], titles))
    return columns


def leading_shares(spectrum: ModeSpectrum) -> Floats:
    """Return the shares of the squared singular values, of the components that are drawn."""
    if not spectrum.rank:
        return np.zeros(0)
    squares = (spectrum.values / spectrum.values[0]) ** 2
    shares = squares[: spectrum.rank] / squares.sum()
    return np.asarray(shares[shares >= min(_LEAST_SHARE, shares[0])])


def _signed(estimator: Any, tensor: Tensor, scales: Scales, pair: tuple[int, int]) -> list[_Column]:
    """Return one column for two symmetric modes, one of its weights, and any latent others."""
    columns, matrices = _subspaces(estimator, tensor.modes, scales), tensor.slices(pair)
    sides = [columns[k] for k in pair]
    nodes = max(sides, key=lambda side: (len(side.titles), side.mode.labels is not None))
    if len(matrices.values) == 1:
        # Singular vectors mix eigenvectors whose values differ only in sign.
        values, vectors = np.linalg.eigh(matrices.values[0])
        leading = np.argsort(-np.abs(values), kind="stable")[: len(nodes.titles)]
        vectors = vectors[:, leading] * leading_signs(vectors[:, leading])
        weights = (matrices.values[0] @ vectors * vectors).sum(axis=0)
        pairs = zip(nodes.titles, weights, strict=True)
        return [_Column(nodes.mode, vectors, [f"{t}, weight {w:+.3g}" for t, w in pairs])]
    weights = (matrices.values @ nodes.vectors * nodes.vectors).sum(axis=1)
    others = [mode for mode in matrices.modes if mode.size > 1]
    along = others[0]
    if len(others) > 1:
        names = [", ".join(matrices.names(index)) for index in range(len(weights))]
        along = Mode(", ".join(mode.name for mode in others), len(weights), names)
    signs = [_Column(along, weights, ["its weight"] * len(nodes.titles))] if nodes.titles else []
    latent = [k for k in range(len(columns)) if k not in pair and has_component(estimator, k)]
    return [nodes, *signs, *(columns[k] for k in latent)]


def stability(result: Stability, *, ax: Axes | None = None) -> Axes:
    """Draw each component's median similarity over the refits, with its 10% to 90% range.

    At most 18 components are shown, the leading ones of every mode.

    Parameters
    ----------
    result : Stability
        The result of `inspection.stability`.
    ax : Axes, optional

    Examples
    --------
    >>> from multiway import TraceNormRegressor, inspection
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = X[:, 1].sum(axis=1)
    >>> model = TraceNormRegressor().fit(X, y)
    >>> ax = stability(inspection.stability(model, X, y, n_resamples=5))
    """
    canvas.check_result(result, Stability, "inspection.stability")
    records = result.to_records()
    shown = sorted(records, key=lambda record: record["component"])[:_MOST_COMPONENTS]
    shown.sort(key=lambda record: record["mode"])
    ax = canvas.get_axes(ax, 1.3 + 0.27 * len(shown))
    if not shown:
        message(ax, "The model has no components.")
        return ax
    for row, record in enumerate(shown):
        colour = BLUE if record["stable"] else GREY
        ax.plot([record["low"], record["high"]], [row, row], color=colour, linewidth=1.5)
        ax.plot(record["median"], row, "o", color=colour)
        ax.plot(record["chance"], row, "k|")
        if row and not record["component"]:
            ax.axhline(row - 0.5, color="0.85", linewidth=0.8)
    names = axes.mode_names(tuple(spectrum.axis for spectrum in result.spectra))
    rows = [f"{short(names[row['mode']])}, component {row['component']}" for row in shown]
    canvas.name_rows(ax, rows)
    hidden = f" ({len(shown)} of {len(records)} components)" * (len(shown) < len(records))
    ax.set(xlim=(-0.03, 1.03), xlabel=f"similarity in {len(result.ranks)} refits{hidden}")
    keys = [canvas.key("o", BLUE), canvas.key("o", GREY), canvas.key("|", "k")]
    canvas.legend(ax, keys, ["stable", "uncertain", "chance"])
    return ax
