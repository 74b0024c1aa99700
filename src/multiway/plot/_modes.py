"""Each mode's singular values and vectors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from multiway._algebra.spectral import RANK_TOLERANCE
from multiway._base.types import Floats
from multiway._estimators.pipelines import has_component
from multiway._objective.factors import leading_signs
from multiway.inspection._export import entries_of, mirrored_modes, stacked
from multiway.inspection._model import final_estimator
from multiway.inspection._spectra import mode_spectra, output_component_ranks
from multiway.plot._axes import (
    Labels,
    Mode,
    Names,
    draw_vector,
    entry_names,
    output_mode,
    sample_modes,
    sliced_modes,
)
from multiway.plot._canvas import BLUE, LITERAL, caption, get_figure, grid, message, short, tidy

_MOST_VALUES, MOST_VECTORS, _MOST_MODES = 30, 4, 6


def spectra(model: Any, *, mode_names: Names = None, fig: Figure | None = None) -> Figure:
    """Draw each mode's singular values, as given by `inspection.mode_spectra`.

    At most 30 values are shown per mode, all on one scale. Modes of size 1 are left out, and so
    is the second of two symmetric modes.

    Parameters
    ----------
    model : fitted estimator, or Pipeline that ends in one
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
    >>> figure = spectra(model, mode_names=["channel", "time"])
    """
    estimator = final_estimator(model)
    entries, by_mode = entries_of(model), mode_spectra(estimator)
    modes, pair = sample_modes(entries, None, mode_names), mirrored_modes(entries)
    twin = pair[1] if pair and by_mode[pair[0]].rank == by_mode[pair[1]].rank else None
    shown = [by_mode[k] for k, mode in enumerate(modes) if mode.size > 1 and k != twin] or by_mode[
        :1
    ]
    # A CP or Tucker model has a rank of its own, which its unfoldings need not reach.
    count = "rank" if hasattr(estimator, "ranks_") else "spans"
    top = max(spectrum.values[0] for spectrum in shown) or 1.0
    fig, rows = grid(fig, len(shown), side=1.8)
    for ax, spectrum in zip([ax for row in rows for ax in row], shown, strict=True):
        mode = modes[spectrum.mode]
        values = spectrum.values[: min(_MOST_VALUES, max(10, spectrum.rank + 2))]
        tidy(ax).bar(np.arange(len(values)), values, color=BLUE)
        name = f"{mode.name}, both sides" if twin and pair and spectrum.mode in pair else mode.name
        title = f"{name}\n{count} {spectrum.rank} of {mode.size}"
        title += "" if spectrum.rank else ", unused"
        ax.set_title(title, fontsize="medium", **LITERAL)
        ax.set(xlabel="component", xlim=(-0.8, max(len(values), 4) - 0.2), ylim=(0, 1.05 * top))
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        ax.tick_params(labelsize="small", labelleft=False)
    for row in rows:
        row[0].tick_params(labelleft=True)
        row[0].set_ylabel("singular value")
    caption(fig, *_output_notes(estimator))
    return fig


@dataclass(frozen=True)
class _Column:
    """The vectors of one mode."""

    mode: Mode
    vectors: Floats
    titles: list[str]


def factors(
    model: Any, *, labels: Labels = None, mode_names: Names = None, fig: Figure | None = None
) -> Figure:
    """Draw the leading vectors: a column for each mode, and a row for each of the first four.

    For a CP model these are `factors_`, and a row is one term. Otherwise they are the vectors of
    `inspection.mode_spectra`, each with its share of the mode's squared singular values. Unused
    modes and those of size 1 are left out, and at most six are drawn.

    Two symmetric modes are drawn once. Each of their vectors v has the signed weight `v @ W @ v`:
    in its title for one matrix W, and beside it for several, such as bands or classes.

    Parameters
    ----------
    model : fitted estimator, or Pipeline that ends in one
    labels : mapping from a mode to a sequence, optional
        The names or coordinates of that mode's entries, in place of the model's own. A mode is its
        number or its name.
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
    >>> figure = factors(model, labels={0: ["Fz", "Cz", "Pz"]})
    """
    estimator = final_estimator(model)
    entries = entries_of(model)
    modes, pair = sample_modes(entries, labels, mode_names), mirrored_modes(entries)
    if pair:
        candidates = _signed(estimator, modes, pair)
    elif hasattr(estimator, "weights_"):
        candidates = _terms(estimator, modes)
    else:
        candidates = _subspaces(estimator, modes)
    candidates = [column for column in candidates if column.mode.size > 1] or candidates[:1]
    columns = [column for column in candidates if column.titles][:_MOST_MODES]
    if not columns:
        fig = get_figure(fig, 4.5, 1.5)
        empty = (
            "No mode has a component." if estimator.coef_.any() else "All coefficients are zero."
        )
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
            draw_vector(ax, column.vectors[:, row], column.mode, inches[place])
            ax.set_title(title, fontsize="small", loc="left")
            ax.tick_params(labelbottom=row == len(titles) - 1)
        ax.set_xlabel(column.mode.title, **LITERAL)
    notes = [f"The first {n_rows} of up to {most} components."] * (most > n_rows)
    unused = [column.mode.name for column in candidates if not column.titles]
    if unused:
        notes.append(f"No component along {', '.join(unused)}.")
    if len(columns) + len(unused) < len(candidates):
        notes.append(f"The first {len(columns)} modes.")
    if pair and entries.positive_class is not None:
        notes.append(f"A positive weight favours class {short(entries.positive_class, 16)}.")
    caption(fig, *notes, *_output_notes(estimator))
    return fig


def _output_notes(estimator: Any) -> list[str]:
    ranks = output_component_ranks(estimator)
    if not any(ranks):
        return []
    return [f"Not shown: the outputs' part, of rank {', '.join(map(str, ranks))}."]


def _terms(estimator: Any, modes: list[Mode]) -> list[_Column]:
    outputs = output_mode(entries_of(estimator))
    if outputs.size > 1:
        modes = [outputs, *modes]
    weights = estimator.weights_[estimator.weights_ > RANK_TOLERANCE * estimator.weights_.max()]
    titles = [f"term {index}, weight {weight:.3g}" for index, weight in enumerate(weights)]
    return [
        _Column(mode, factor, titles)
        for mode, factor in zip(modes, estimator.factors_, strict=True)
    ]


def _subspaces(estimator: Any, modes: list[Mode]) -> list[_Column]:
    columns = []
    for mode, spectrum in zip(modes, mode_spectra(estimator), strict=True):
        squares = (spectrum.values[: spectrum.rank] / spectrum.values[:1]) ** 2
        shares = [f"{s:.0%}" if s >= 0.01 else "under 1%" for s in squares / squares.sum()]
        titles = [f"component {r}, {share}" for r, share in enumerate(shares)]
        columns.append(_Column(mode, spectrum.vectors, titles))
    return columns


def _signed(estimator: Any, modes: list[Mode], pair: tuple[int, int]) -> list[_Column]:
    """Return one column for two symmetric modes, one of its weights, and any latent others."""
    columns = _subspaces(estimator, modes)
    sides = [columns[k] for k in pair]
    nodes = max(sides, key=lambda side: (len(side.titles), side.mode.labels is not None))
    matrices = stacked(estimator.coef_, len(modes), pair)
    vectors, weights = _signed_components(matrices, nodes.vectors)
    if len(matrices) == 1:
        pairs = zip(nodes.titles, weights[0], strict=True)
        return [_Column(nodes.mode, vectors, [f"{t}, weight {w:+.3g}" for t, w in pairs])]
    rest = [k for k in range(len(modes)) if k not in pair]
    others = [mode for mode in sliced_modes(entries_of(estimator), modes, pair) if mode.size > 1]
    along = others[0]
    if len(others) > 1:
        names = [", ".join(entry_names(others, index)) for index in range(len(matrices))]
        along = Mode(", ".join(mode.name for mode in others), len(matrices), names)
    signs = [_Column(along, weights, ["its weight"] * len(nodes.titles))] if nodes.titles else []
    return [nodes, *signs, *(columns[k] for k in rest if has_component(estimator, k))]


def _signed_components(matrices: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """Return vectors for the span of these singular vectors, and each one's `v @ W @ v`.

    Singular vectors mix eigenvectors whose values differ only in sign, so a lone matrix gets its
    eigenvectors instead.
    """
    if len(matrices) == 1:
        values, eigenvectors = np.linalg.eigh(matrices[0])
        vectors = eigenvectors[:, np.argsort(-np.abs(values), kind="stable")[: vectors.shape[1]]]
        vectors *= leading_signs(vectors)
    return vectors, (matrices @ vectors * vectors).sum(axis=1)
