"""Scores as text and as grids of cells, for Python, the terminal and the report alike."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from tabulate import tabulate

if TYPE_CHECKING:
    from multiway._evaluation.measures import Measure
    from multiway._evaluation.results import ModelScore

Grid: TypeAlias = list[list[str]]
"""A table of text, with its header first."""

LEVEL = 0.05
"""The p-value up to which a result is called significant."""
TIED = f"* cannot be told from the best (paired t-test, p >= {LEVEL})"
MOST_TARGETS = 20
"""Up to so many targets are shown, and compared, one by one."""
_FAR_BELOW_ZERO = -10
_METRICS = {"roc_auc": "AUC", "r2": "R2", "rmse": "RMSE", "concordance": "C index"}


class MeasureRow(NamedTuple):
    """One measure of one target. What is unknown is NaN, or None."""

    measure: str
    target: str | None
    """Its name, if there are several."""
    value: float
    low: float
    high: float
    chance: float
    p_value: float | None


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric.replace("_", " "))


def score_name(metric: str, measures: Mapping[str, Measure]) -> str:
    """Name a score, which for several targets is a mean over them."""
    has_several_targets = any(np.ndim(measure.value) for measure in measures.values())
    return f"mean {metric_name(metric)}" if has_several_targets else metric_name(metric)


def at_chance_note(metric: str) -> str:
    return f"The {metric_name(metric)} is no better than chance."


def adjusted_note(without_X: str) -> str:
    return (
        f"The score includes what {without_X} would predict, and chance does not. "
        "Permutations, or a comparison with that model, tell whether X adds more."
    )


def number(value: float | None, form: str = "z.3f") -> str:
    if value is None or math.isnan(value):
        return ""
    if 999.5 <= abs(value) < 1e6 or (form.endswith("f") and abs(value) >= 100):
        # Three digits are enough, and 1520 is easier to read than 1.52e+03.
        return f"{float(f'{value:.3g}'):{'+' if '+' in form else ''}g}"
    return f"{value:{form}}"


def value_text(value: float, metric: str) -> str:
    """Format a metric. Errors are in the target's units, so they get significant digits."""
    is_error = metric in ("rmse", "bias") or metric.startswith("neg_")
    return number(value, "z.3g" if is_error else "z.3f")


def p_text(p_value: float | None) -> str:
    return "<0.001" if p_value is not None and p_value < 0.001 else number(p_value)


def interval_text(interval: Sequence[float] | None, metric: str) -> str:
    """Format a metric's limits. From a hugely negative R squared up, they would mean nothing."""
    if interval is None:
        return ""
    low, high = interval
    if math.isnan(low) or math.isnan(high):
        return "unknown"
    if metric == "r2" and low < _FAR_BELOW_ZERO and high > 0:
        return "too wide to give"
    return f"{value_text(low, metric)} to {value_text(high, metric)}"


def brackets(metric: str, interval: Sequence[float] | None, chance: float = math.nan) -> str:
    """Return what follows a value: its interval and its chance level, as far as it has them."""
    details = []
    if interval is not None:
        details.append(f"95% interval {interval_text(interval, metric)}")
    if not math.isnan(chance):
        details.append(f"chance {value_text(chance, metric)}")
    return f" ({'; '.join(details)})" if details else ""


def estimate_text(
    metric: str, value: float, interval: Sequence[float] | None, chance: float = math.nan
) -> str:
    return (value_text(value, metric) or "undefined") + brackets(metric, interval, chance)


def measure_rows(measures: Mapping[str, Measure], targets: Sequence[str] = ()) -> list[MeasureRow]:
    """Return a row for each measure, and for each of several targets."""
    rows = []
    for name, measure in measures.items():
        columns = [measure.value, *measure.interval, measure.chance]
        by_target = np.column_stack(columns).astype(np.float64).tolist()
        names: Sequence[str | None] = targets
        if len(by_target) == 1:
            names = [None]
        elif len(targets) != len(by_target):
            names = [f"target {k}" for k in range(len(by_target))]
        for target, (value, low, high, chance) in zip(names, by_target, strict=True):
            # The mean has no bias by construction, so it is no level to compare with.
            chance = math.nan if name == "bias" else chance
            rows.append(MeasureRow(name, target, value, low, high, chance, measure.p_value))
    return rows


def measure_grid(measures: Mapping[str, Measure], targets: Sequence[str] = ()) -> Grid:
    """Return a row for each measure or, if there are several targets, for each of the first."""
    grid = [["measure", "value", "95% interval", "chance", "p"]]
    by_target: dict[str, list[str]] = {}
    for row in measure_rows(measures, targets):
        cells = [
            value_text(row.value, row.measure) or "undefined",
            interval_text((row.low, row.high), row.measure),
        ]
        if row.target is not None:
            by_target.setdefault(row.target, [row.target]).extend(cells)
        chance, p_value = value_text(row.chance, row.measure), number(row.p_value, ".3g")
        grid.append([metric_name(row.measure), *cells, chance, p_value])
    if not by_target:
        return without_empty_columns(grid)
    header = [cell for name in measures for cell in (metric_name(name), "95% interval")]
    first = f"first {MOST_TARGETS} targets" if len(by_target) > MOST_TARGETS else "target"
    return [[first, *header], *list(by_target.values())[:MOST_TARGETS]]


def model_grid(
    models: Sequence[ModelScore], metric: str, title: str, *, with_ranks: bool = True
) -> Grid:
    """Return the table of a comparison. `title` heads the column of scores."""
    grid = [["model", title, "95% interval", "p", "seconds", "ranks"]]
    for row in models:
        grid.append(
            [
                f"{row.model} *" if row.tied else row.model,
                value_text(row.value, metric),
                interval_text(row.interval, metric),
                "" if row is models[0] and row.tied else p_text(row.p_value),
                f"{row.seconds:.2f}",
                ", ".join(map(str, row.ranks)) if row.ranks and with_ranks else "",
            ]
        )
    return without_empty_columns(grid)


def grid_text(grid: Grid) -> str:
    """Align a grid: its first column to the left, and its numbers to the right."""
    header, *body = grid
    last = "left" if header[-1] == "ranks" else "right"
    sides = ["left", *["right"] * (len(header) - 2), last]
    return str(tabulate(body, header, disable_numparse=True, colalign=sides))


def without_empty_columns(grid: Grid) -> Grid:
    columns = [column for column in zip(*grid, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*columns, strict=True)]
