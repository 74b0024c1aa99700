"""Dot plots of the results of `compare` and `stability`."""

from __future__ import annotations

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from multiway._data.axes import mode_names
from multiway._evaluation.results import Comparison
from multiway.inspection._stability import Stability
from multiway.plot._canvas import BLUE, GREY, LITERAL, get_axes, legend, message, name_rows, short

_MOST_MODELS, _MOST_COMPONENTS = 30, 18


def comparison(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw each model's score with its 95% interval, the best model on top.

    Models that cannot be told from the best are in colour. At most 30 are shown.

    Parameters
    ----------
    result : Comparison
        The result of `compare`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from multiway import compare
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> ax = comparison(compare(X, X[:, 0, 0], models=["flat", "chance"], verbose=0))
    """
    if not isinstance(result, Comparison):
        raise TypeError(f"result must be the result of compare; got {type(result).__name__}.")
    models = result.models[:_MOST_MODELS]
    ax = get_axes(ax, 1.2 + 0.32 * len(models))
    for row, model in enumerate(models):
        evaluation, colour = result.evaluations[model], BLUE if model in result.tied else GREY
        if model != "chance":
            ax.plot(evaluation.interval, [row, row], color=colour, linewidth=1.5)
        ax.plot(evaluation.score, row, "o", color=colour)
    if "chance" in result.models:
        ax.axvline(result.evaluations["chance"].score, color=GREY, linewidth=0.8, linestyle=":")
    name_rows(ax, [short(model) for model in models])
    hidden = f" (the best {len(models)} of {len(result.models)})" * (models != result.models)
    ax.set_xlabel(f"{short(result.scoring)} on held-out folds{hidden}", **LITERAL)
    legend(ax, [_key("o", BLUE), _key("o", GREY)], ["tied with the best", "worse"])
    return ax


def stability(result: Stability, *, ax: Axes | None = None) -> Axes:
    """Draw each component's median similarity over the refits, with its 10% to 90% range.

    At most 18 components are shown, the leading ones of every mode.

    Parameters
    ----------
    result : Stability
        The result of `inspection.stability`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from multiway import TraceNormRegressor, inspection
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = X[:, 1].sum(axis=1)
    >>> model = TraceNormRegressor().fit(X, y)
    >>> ax = stability(inspection.stability(model, X, y, n_resamples=5))
    """
    if not isinstance(result, Stability):
        raise TypeError(
            f"result must be the result of inspection.stability; got {type(result).__name__}."
        )
    records = result.to_records()
    shown = sorted(records, key=lambda record: record["component"])[:_MOST_COMPONENTS]
    shown.sort(key=lambda record: record["mode"])
    ax = get_axes(ax, 1.3 + 0.27 * len(shown))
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
    names = mode_names(tuple(spectrum.axis for spectrum in result.spectra))
    name_rows(ax, [f"{short(names[row['mode']])}, component {row['component']}" for row in shown])
    hidden = f" ({len(shown)} of {len(records)} components)" * (len(shown) < len(records))
    ax.set(xlim=(-0.03, 1.03), xlabel=f"similarity in {len(result.ranks)} refits{hidden}")
    legend(
        ax, [_key("o", BLUE), _key("o", GREY), _key("|", "k")], ["stable", "uncertain", "chance"]
    )
    return ax


def _key(marker: str, colour: str) -> Line2D:
    return Line2D([], [], marker=marker, color=colour, linestyle="none")
