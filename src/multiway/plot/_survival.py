"""The figure of held-out survival."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import CensoredData, ecdf

from multiway._base.parameters import check_count
from multiway._base.types import Values
from multiway._base.warnings import recorded
from multiway._evaluation.results import Evaluation
from multiway.plot import _canvas as canvas

_NAMES = {2: ("low", "high"), 3: ("low", "middle", "high")}


def risk_groups(result: Evaluation, *, n_groups: int = 3, ax: Axes | None = None) -> Axes:
    """Draw the Kaplan-Meier curves of equal groups of samples, by their held-out risk scores.

    The bands are pointwise 95% intervals that take the samples as independent. A tick marks a
    censored time, and the numbers still at risk stand below the axis.

    Parameters
    ----------
    result : Evaluation
        Of a model of survival.
    n_groups : int, default=3
        Equal scores share a group, so there may be fewer.
    ax : Axes, optional

    Examples
    --------
    >>> from multiway import TensorSurvival, evaluate, survival_target
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> y = survival_target(np.exp(-X[:, 0, 0]), X[:, 1, 1] > -1)
    >>> risk_groups(evaluate(TensorSurvival(), X, y)).get_ylabel()
    'share without the event'
    """
    canvas.check_result(result, Evaluation, "evaluate")
    if result.task != "survival":
        raise ValueError(f"This figure is for survival times, and the task is {result.task}.")
    y, risks = result.y[result.folds >= 0], result.predictions[result.folds >= 0]
    edges = np.quantile(risks, np.linspace(0, 1, check_count("n_groups", n_groups) + 1)[1:-1])
    places = np.searchsorted(edges, risks)
    groups = [y[places == place] for place in np.unique(places)]
    names = _NAMES.get(len(groups)) or [f"group {k + 1}" for k in range(len(groups))]

    ax = canvas.get_axes(ax, 4.2, 7.0)
    ax.set(xlim=(0, 1.02 * y["time"].max()), ylim=(0, 1.02), ylabel="share without the event")
    ax.locator_params("x", nbins=6)
    lines = [_curve(ax, group, f"C{k}") for k, group in enumerate(groups)]
    ticks = [tick for tick in ax.get_xticks() if 0 <= tick <= y["time"].max()]
    counts = [[str(np.sum(group["time"] >= tick)) for group in groups] for tick in ticks]
    ax.set_xticks(
        ticks, ["\n".join([f"{t:g}", "", *n]) for t, n in zip(ticks, counts, strict=True)]
    )
    ax.set_xlabel(f"time, and the numbers at risk: {', '.join(names)}")
    titles = [
        f"{name}: {group['event'].sum()} events in {len(group)}"
        for name, group in zip(names, groups, strict=True)
    ]
    canvas.legend(ax, lines, titles)
    return ax


def _curve(ax: Axes, y: Values, colour: str) -> object:
    curve = ecdf(CensoredData.right_censored(y["time"], ~y["event"])).sf
    times = np.append(0, curve.quantiles)
    # The band is undefined, and not drawn, where the curve is at 0 or 1.
    with recorded():
        band = curve.confidence_interval(method="log-log")
    low, high = (np.append(np.nan, end.probabilities) for end in (band.low, band.high))
    ax.fill_between(times, low, high, step="post", color=colour, alpha=0.15, linewidth=0)
    censored = y["time"][~y["event"]]
    ax.plot(censored, curve.evaluate(censored), "|", color=colour, markersize=4, alpha=0.6)
    return ax.step(times, np.append(1, curve.probabilities), where="post", color=colour)[0]
