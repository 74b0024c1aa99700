"""Figures of held-out predictions and scores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import auc, roc_curve

from multiway._base.types import Floats, Values
from multiway._evaluation.cross_validation import subjects
from multiway._evaluation.results import Comparison, Evaluation
from multiway.plot import _canvas as canvas
from multiway.plot._canvas import BLUE, GREY, GUIDE, LITERAL, get_axes, legend, short, tidy

_MOST_COLOURS, _MOST_COUNTED, _MOST_NAMED, _MOST_TARGETS = 10, 14, 40, 12
# More points than these would make a vector figure slow to open.
_MOST_POINTS = 3000
_MOST_MODELS = 30
_SIDE = 3.7


def confusion(result: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw how often each class was predicted as each other, on held-out samples.

    The colour is the share of the true class, so rare classes show as clearly as common ones.

    Parameters
    ----------
    result : Evaluation
        Of a classifier.
    ax : Axes, optional

    Examples
    --------
    >>> from multiway import TraceNormClassifier, evaluate
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> confusion(evaluate(TraceNormClassifier(), X, X[:, 0, 0] > 0)).get_ylabel()
    'true class'
    """
    counts = confusion_counts(result)
    names = canvas.distinct(tuple(short(label, 500) for label in _classes(result).tolist()), 18)
    shares, size = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), len(counts)
    side = _SIDE + 0.13 * min(max(size - 6, 0), _MOST_NAMED)
    ax = get_axes(ax, side, side + 0.8)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="share of the true class", shrink=0.75)
    for row, column in np.ndindex(counts.shape if size <= _MOST_COUNTED else (0, 0)):
        count, share = counts[row, column], shares[row, column]
        text = f"{count}\n{share:.0%}" if size <= 4 else str(count or "")
        style: dict[str, Any] = {"color": "white" if share > 0.55 else "black", "size": "small"}
        ax.text(column, row, text, ha="center", va="center", **style)
    places = range(0, size, -(-size // _MOST_NAMED))
    shown = [names[place] for place in places]
    is_crowded = len(shown) * max(map(len, shown)) > 28
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places, shown, size="small", **(slant if is_crowded else {}), **LITERAL)
    ax.set_yticks(places, shown, size="small", **LITERAL)
    ax.set(xlabel="predicted class", ylabel="true class")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def confusion_counts(result: Evaluation) -> Values:
    """Return the counts, with a row for each true class and a column for each predicted one."""
    classes, seen = _classes(result), result.folds >= 0
    true, predicted = (labels[seen, None] == classes for labels in (result.y, result.predictions))
    return np.asarray(true.T.astype(np.int64) @ predicted)


def roc(result: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw the ROC curve of the held-out predictions: with several classes, each against the rest.

    With `within`, a curve is the mean of the subjects' own.

    Parameters
    ----------
    result : Evaluation
        Of a classifier with `predict_proba` or `decision_function`.
    ax : Axes, optional

    Examples
    --------
    >>> from multiway import TraceNormClassifier, evaluate
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> roc(evaluate(TraceNormClassifier(), X, X[:, 0, 0] > 0)).get_xlabel()
    'false positive rate'
    """
    classes, seen = _classes(result).tolist(), result.folds >= 0
    # Choose as the reported area does. With two classes, decisions are better, as probabilities
    # round to 0 or 1. With more, only probabilities compare between samples.
    known = [result.decisions, result.probabilities]
    if len(classes) != 2:
        known.reverse()
    scores = next((values for values in known if values is not None), None)
    if scores is None:
        raise ValueError("A ROC curve needs a model with predict_proba or decision_function.")
    columns = scores.reshape(len(scores), -1)[seen].T
    if len(classes) == 2:
        classes, columns = classes[1:], columns[-1:]
    parts = subjects(None if result.within is None else result.within[seen], int(seen.sum()))
    names, curves = [], []
    for label, column in zip(classes, columns, strict=True):
        members = result.y[seen] == label
        usable = [rows for rows in parts if 0 < members[rows].sum() < len(rows)]
        by_subject = [roc_curve(members[rows], column[rows])[:2] for rows in usable]
        if by_subject:
            area = np.mean([auc(*curve) for curve in by_subject])
            names.append(f"{short(label, 18)}, AUC {area:.3f}")
            curves.append(_mean_curve(by_subject))

    has_legend = 1 < len(curves) <= _MOST_COLOURS
    ax = _unit_square(ax, "false positive rate", "true positive rate", 1.9 if has_legend else 0.2)
    alpha, lines = 0.35 if len(curves) > _MOST_COLOURS else 1.0, []
    for k, curve in enumerate(curves):
        lines += ax.plot(*curve, color=f"C{k}" if has_legend else BLUE, alpha=alpha, linewidth=1.4)
    if has_legend:
        legend(ax, lines, names)
    else:
        text = names[0] if len(names) == 1 else f"each of {len(names)} classes"
        ax.text(0.98, 0.04, text, ha="right", color=BLUE, size="small", **LITERAL)
    return ax


def calibration(result: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw how often a class occurred, against the held-out probability that it was given.

    Samples are sorted into up to ten bins of equal size, and bars are 95% Wilson intervals that
    take them as independent. With several classes, the class is the one that was predicted.

    Parameters
    ----------
    result : Evaluation
        Of a classifier with `predict_proba`.
    ax : Axes, optional

    Examples
    --------
    >>> from multiway import TraceNormClassifier, evaluate
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> calibration(evaluate(TraceNormClassifier(), X, X[:, 0, 0] > 0)).get_xlabel()
    'predicted probability of True'
    """
    classes, seen = _classes(result), result.folds >= 0
    if result.probabilities is None:
        raise ValueError("A calibration curve needs a model with predict_proba.")
    given, what = result.probabilities[seen], "the predicted class"
    column = given.argmax(axis=1)
    if len(classes) == 2:
        column, what = np.ones_like(column), short(classes.tolist()[1], 18)
    given, occurred = given[np.arange(len(given)), column], result.y[seen] == classes[column]
    # Equal probabilities share a bin, or the order of the samples would shape the curve.
    edges = np.quantile(given, np.linspace(0, 1, np.clip(len(given) // 15, 2, 10) + 1)[1:-1])
    bins = np.unique(np.searchsorted(edges, given), return_inverse=True)[1]
    sizes = np.bincount(bins)
    expected, observed = (np.bincount(bins, values) / sizes for values in (given, occurred))
    pull = 1.96**2 / sizes
    half = np.sqrt(pull * observed * (1 - observed) + pull**2 / 4)
    low, high = ((observed + pull / 2 + sign * half) / (1 + pull) for sign in (-1, 1))
    prefix = "predicted " * (len(classes) == 2)
    ax = _unit_square(ax, f"{prefix}probability of {what}", "observed share")
    ax.vlines(expected, low, high, color=BLUE, alpha=0.4)
    ax.plot(expected, observed, "o-", color=BLUE, markersize=4)
    return ax


def predictions(
    result: Evaluation, *, names: Sequence[str] | None = None, fig: Figure | None = None
) -> Figure:
    """Draw held-out predictions against the measured values, for each of the first 12 targets.

    Parameters
    ----------
    result : Evaluation
        Of a regressor.
    names : sequence of str, optional
        One for each target.
    fig : Figure or SubFigure, optional

    Examples
    --------
    >>> from multiway import TraceNormRegressor, evaluate
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> len(predictions(evaluate(TraceNormRegressor(), X, X[:, 0, :2]), names=["a", "b"]).axes)
    2
    """
    canvas.check_result(result, Evaluation, "evaluate")
    if result.task != "regression":
        raise ValueError(
            "This figure is for numbers; for classes, see plot.confusion, and for survival, "
            "plot.risk_groups."
        )
    seen = result.folds >= 0
    measured = result.y.reshape(len(seen), -1)[seen].T
    predicted = result.predictions.reshape(len(seen), -1)[seen].T
    count = len(measured)
    if names is None:
        names = [f"target {k}" for k in range(count)] if count > 1 else [""]
    if isinstance(names, str) or len(names) != count:
        raise ValueError(f"names must list a name for each of the {count} target(s).")
    fig, panels = canvas.grid(fig, min(count, _MOST_TARGETS), side=1.9)
    for k, ax in enumerate(panels):
        x, y = measured[k], predicted[k]
        r2, rmse, bias = (np.ravel(result.measures[m].value)[k] for m in ("r2", "rmse", "bias"))
        low, high = min(x.min(), y.min()), max(x.max(), y.max())
        margin = 0.05 * (high - low) or 0.5
        ends = (low - margin, high + margin)
        tidy(ax).plot(ends, ends, **GUIDE)
        style: dict[str, Any] = {"alpha": float(np.clip(12 / np.sqrt(len(x)), 0.15, 0.8))}
        ax.scatter(x, y, 14, BLUE, linewidths=0, rasterized=len(x) > _MOST_POINTS, **style)
        measures = f"R² {r2:z.3f}, RMSE {_rounded(rmse)}, bias {_rounded(bias)}"
        ax.set_title(f"{short(names[k])}\n{measures}".strip(), fontsize="small", **LITERAL)
        ax.set(xlim=ends, ylim=ends, aspect="equal", xlabel="measured")
        ax.locator_params(nbins=5)
        ax.tick_params(labelsize="small")
        ax.set_ylabel("predicted" * canvas.cell(ax).is_first_col())
    if count > _MOST_TARGETS:
        canvas.caption(fig, f"The first {_MOST_TARGETS} of {count} targets.")
    return fig


def group_scores(result: Evaluation, *, name: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw each group's or subject's score, beside the overall score, its interval and chance.

    Parameters
    ----------
    result : Evaluation
        With `groups` or `within`.
    name : str, optional
        What the groups are, such as "session".
    ax : Axes, optional

    Examples
    --------
    >>> from multiway import TraceNormRegressor, evaluate
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> result = evaluate(TraceNormRegressor(), X, X[:, 0, 0], groups=np.arange(60) // 10)
    >>> len(group_scores(result).get_xticks())
    6
    """
    canvas.check_result(result, Evaluation, "evaluate")
    groups = {key: score for key, (score, _) in result.by_group.items() if not np.isnan(score)}
    if not groups:
        raise ValueError(
            f"No group has a {result.scoring} of its own. That needs groups or within, and for "
            "most scores a y that varies in each."
        )
    ax = get_axes(ax, 3.2, float(np.clip(4.6 + 0.14 * len(groups), 5.2, 10)))
    scores = list(groups.values())
    unit = short(name or ("group" if result.within is None else "subject"))
    if len(groups) > _MOST_NAMED:
        scores.sort()
        ax.set_xticks([])
        ax.set_xlabel(f"{unit}: all {len(groups)}, in the order of their scores", **LITERAL)
    else:
        names = canvas.distinct(tuple(short(key, 500) for key in groups), 16)
        upright = len(names) * (1 + max(map(len, names))) > 36 + len(names)
        ax.set_xticks(range(len(names)), names, size="small", rotation=90 * upright, **LITERAL)
        ax.set_xlabel(unit, **LITERAL)
    size = 6 if len(groups) <= _MOST_NAMED else 3
    keys: dict[str, Any] = {"each": ax.plot(scores, "o", color=BLUE, markersize=size)[0]}
    keys["overall"] = ax.axhline(result.score, color=BLUE, linewidth=1)
    if np.isfinite(result.interval).all():
        keys["95% interval"] = ax.axhspan(*result.interval, color=BLUE, alpha=0.1, linewidth=0)
    if np.isfinite(result.chance):
        keys["chance"] = ax.axhline(result.chance, **GUIDE)
    ax.set_xlim(-0.6, len(scores) - 0.4)
    ax.set_ylabel(short(result.scoring), **LITERAL)
    legend(ax, list(keys.values()), list(keys))
    return ax


def comparison(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw each model's score with its 95% interval, the best model on top.

    Models that cannot be told from the best are in colour. At most 30 are shown.

    Parameters
    ----------
    result : Comparison
        The result of `compare`.
    ax : Axes, optional

    Examples
    --------
    >>> from multiway import compare
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> ax = comparison(compare(X, X[:, 0, 0], models=["flat", "chance"], verbose=0))
    """
    canvas.check_result(result, Comparison, "compare")
    models = result.models[:_MOST_MODELS]
    ax = get_axes(ax, 1.2 + 0.32 * len(models))
    for row, model in enumerate(models):
        evaluation, colour = result.evaluations[model], BLUE if model in result.tied else GREY
        if model != "chance":
            ax.plot(evaluation.interval, [row, row], color=colour, linewidth=1.5)
        ax.plot(evaluation.score, row, "o", color=colour)
    if "chance" in result.models:
        ax.axvline(result.evaluations["chance"].score, **GUIDE)
    canvas.name_rows(ax, [short(model) for model in models])
    hidden = f" (the best {len(models)} of {len(result.models)})" * (models != result.models)
    ax.set_xlabel(f"{short(result.scoring)} on held-out folds{hidden}", **LITERAL)
    legend(ax, [canvas.key("o", BLUE), canvas.key("o", GREY)], ["tied with the best", "worse"])
    return ax


def _classes(result: Evaluation) -> Values:
    canvas.check_result(result, Evaluation, "evaluate")
    if result.classes is None:
        raise ValueError("This figure is for classes; for numbers, see plot.predictions.")
    return result.classes


def _rounded(value: float) -> str:
    """Return three digits, as 1520 and not as 1.52e+03."""
    return f"{float(f'{value:.3g}'):zg}"


def _mean_curve(curves: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    if len(curves) == 1:
        return curves[0]
    rates = np.linspace(0, 1, 501)
    mean = np.mean([np.interp(rates, *curve) for curve in curves], axis=0)
    return np.append(0, rates), np.append(0, mean)


def _unit_square(ax: Axes | None, xlabel: str, ylabel: str, margin: float = 0.2) -> Axes:
    ax = get_axes(ax, _SIDE, _SIDE + margin)
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal", ylabel=ylabel)
    ax.set_xlabel(xlabel, **LITERAL)
    return ax
