"""Figures of a model's held-out predictions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.metrics import auc, roc_curve

from multiway._base.types import Floats, Values
from multiway._evaluation.cross_validation import subjects
from multiway._evaluation.results import Evaluation
from multiway.plot._canvas import BLUE, GREY, LITERAL, caption, get_axes, grid, legend, short, tidy

_MOST_COLOURS, _MOST_COUNTED, _MOST_NAMED, _MOST_TARGETS = 10, 14, 40, 12
# More points than these would make a vector figure slow to open.
_MOST_POINTS = 3000
_SIDE = 3.7


def confusion(result: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw how often each class was predicted as each other, on held-out samples.

    The colour is the share of the true class, so rare classes show as clearly as common ones.

    Parameters
    ----------
    result : Evaluation
        Of a classifier.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from multiway import TraceNormClassifier, evaluate
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> confusion(evaluate(TraceNormClassifier(), X, X[:, 0, 0] > 0)).get_ylabel()
    'true class'
    """
    counts = confusion_counts(result)
    names = [short(label, 18) for label in _classes(result).tolist()]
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

    Returns
    -------
    Axes

    Examples
    --------
    >>> from multiway import TraceNormClassifier, evaluate
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> roc(evaluate(TraceNormClassifier(), X, X[:, 0, 0] > 0)).get_xlabel()
    'false positive rate'
    """
    is_binary = len(_classes(result)) == 2
    # Choose as the reported area does. With two classes, decisions are better, as probabilities
    # round to 0 or 1. With more, only probabilities compare between samples.
    known = [result.decisions, result.probabilities]
    if not is_binary:
        known.reverse()
    scores = next((values for values in known if values is not None), None)
    if scores is None:
        raise ValueError("A ROC curve needs a model with predict_proba or decision_function.")
    seen, curves = result.folds >= 0, []
    parts = subjects(None if result.within is None else result.within[seen], int(seen.sum()))
    for label, members, column in _against_the_rest(result, scores):
        usable = [rows for rows in parts if 0 < members[rows].sum() < len(rows)]
        by_subject = [roc_curve(members[rows], column[rows])[:2] for rows in usable]
        if by_subject:
            area = np.mean([auc(*curve) for curve in by_subject])
            curves.append((f"{short(label, 18)}, AUC {area:.3f}", *_mean_curve(by_subject)))
    ax = _unit_square(ax, len(curves), "false positive rate", "true positive rate")
    _draw(ax, curves)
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

    Returns
    -------
    Axes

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
    ax = _unit_square(ax, 1, f"{prefix}probability of {what}", "observed share")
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

    Returns
    -------
    Figure

    Examples
    --------
    >>> from multiway import TraceNormRegressor, evaluate
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> len(predictions(evaluate(TraceNormRegressor(), X, X[:, 0, :2]), names=["a", "b"]).axes)
    2
    """
    if _checked(result).classes is not None:
        raise ValueError("This figure is for numbers; for classes, see plot.confusion.")
    seen = result.folds >= 0
    measured, predicted = (
        values.reshape(len(values), -1)[seen].T for values in (result.y, result.predictions)
    )
    count = len(measured)
    if names is None:
        names = [f"target {k}" for k in range(count)] if count > 1 else [""]
    if isinstance(names, str) or len(names) != count:
        raise ValueError(f"names must list a name for each of the {count} target(s).")
    fig, rows = grid(fig, min(count, _MOST_TARGETS), side=1.9)
    for k, ax in enumerate(ax for row in rows for ax in row):
        x, y = measured[k], predicted[k]
        r2, rmse, bias = (np.ravel(result.measures[m].value)[k] for m in ("r2", "rmse", "bias"))
        low, high = min(x.min(), y.min()), max(x.max(), y.max())
        margin = 0.05 * (high - low) or 0.5
        ends = (low - margin, high + margin)
        tidy(ax).plot(ends, ends, color=GREY, linewidth=0.8, linestyle=":")
        style: dict[str, Any] = {"alpha": float(np.clip(12 / np.sqrt(len(x)), 0.15, 0.8))}
        ax.scatter(x, y, 14, BLUE, linewidths=0, rasterized=len(x) > _MOST_POINTS, **style)
        title = (
            f"{short(names[k])}\nR² {r2:z.3f}, RMSE {_rounded(rmse)}, bias {_rounded(bias)}".strip()
        )
        ax.set_title(title, fontsize="small", **LITERAL)
        ax.set(xlim=ends, ylim=ends, aspect="equal", xlabel="measured")
        ax.locator_params(nbins=5)
        ax.tick_params(labelsize="small")
    for row in rows:
        row[0].set_ylabel("predicted")
    if count > _MOST_TARGETS:
        caption(fig, f"The first {_MOST_TARGETS} of {count} targets.")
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

    Returns
    -------
    Axes

    Examples
    --------
    >>> from multiway import TraceNormRegressor, evaluate
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> result = evaluate(TraceNormRegressor(), X, X[:, 0, 0], groups=np.arange(60) // 10)
    >>> len(group_scores(result).get_xticks())
    6
    """
    by_group = _checked(result).by_group
    groups = {key: group.score for key, group in by_group.items() if not np.isnan(group.score)}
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
        ax.set_xlabel(f"each {unit} (n = {len(groups)}), in the order of the scores", **LITERAL)
    else:
        names = [short(key, 16) for key in groups]
        upright = len(names) * (1 + max(map(len, names))) > 36 + len(names)
        ax.set_xticks(range(len(names)), names, size="small", rotation=90 * upright, **LITERAL)
        ax.set_xlabel(unit, **LITERAL)
    size = 6 if len(groups) <= _MOST_NAMED else 3
    keys: dict[str, Any] = {"each": ax.plot(scores, "o", color=BLUE, markersize=size)[0]}
    keys["overall"] = ax.axhline(result.score, color=BLUE, linewidth=1)
    if np.isfinite(result.interval).all():
        keys["95% interval"] = ax.axhspan(*result.interval, color=BLUE, alpha=0.1, linewidth=0)
    if np.isfinite(result.chance):
        keys["chance"] = ax.axhline(result.chance, color=GREY, linewidth=0.8, linestyle=":")
    ax.set_xlim(-0.6, len(scores) - 0.4)
    ax.set_ylabel(short(result.scoring), **LITERAL)
    legend(ax, list(keys.values()), list(keys))
    return ax


def _rounded(value: float) -> str:
    """Return three digits, as 1520 and not as 1.52e+03."""
    return f"{float(f'{value:.3g}'):zg}"


def _checked(result: object) -> Evaluation:
    if not isinstance(result, Evaluation):
        raise TypeError(f"result must be the result of evaluate; got {type(result).__name__}.")
    return result


def _classes(result: Evaluation) -> Values:
    classes = _checked(result).classes
    if classes is None:
        raise ValueError("This figure is for classes; for numbers, see plot.predictions.")
    return classes


def _against_the_rest(result: Evaluation, scores: Floats) -> list[tuple[Any, Values, Floats]]:
    """Return each class, its members and its scores. Of two classes, the second stands for both."""
    classes, seen = _classes(result).tolist(), result.folds >= 0
    columns = scores.reshape(len(scores), -1)[seen].T[-1 if len(classes) == 2 else 0 :]
    pairs = zip(classes[-len(columns) :], columns, strict=True)
    return [(label, result.y[seen] == label, column) for label, column in pairs]


def _mean_curve(curves: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    if len(curves) == 1:
        return curves[0]
    rates = np.linspace(0, 1, 501)
    mean = np.mean([np.interp(rates, *curve) for curve in curves], axis=0)
    return np.append(0, rates), np.append(0, mean)


def _unit_square(ax: Axes | None, n_curves: int, xlabel: str, ylabel: str) -> Axes:
    ax = get_axes(ax, _SIDE, _SIDE + (1.9 if 1 < n_curves <= _MOST_COLOURS else 0.2))
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle=":")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal", ylabel=ylabel)
    ax.set_xlabel(xlabel, **LITERAL)
    return ax


def _draw(ax: Axes, curves: list[tuple[str, Floats, Floats]]) -> None:
    """Draw named curves; too many to tell apart share one colour."""
    is_few = 1 < len(curves) <= _MOST_COLOURS
    lines: list[Line2D] = []
    for k, (_, x, y) in enumerate(curves):
        alpha = 0.35 if len(curves) > _MOST_COLOURS else 1.0
        lines += ax.plot(x, y, color=f"C{k}" if is_few else BLUE, alpha=alpha, linewidth=1.4)
    if is_few:
        legend(ax, lines, [name for name, _, _ in curves])
    else:
        text = curves[0][0] if len(curves) == 1 else f"each of {len(curves)} classes"
        ax.text(0.98, 0.04, text, ha="right", color=BLUE, size="small", **LITERAL)
