"""Curves over alpha."""

from __future__ import annotations

import itertools
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from multiway._data.axes import mode_names, unknown_axes
from multiway._estimators.path import TraceNormPath
from multiway.inspection._model import final_estimator
from multiway.plot._canvas import BLUE, GUIDE, LITERAL, check_result, get_axes, legend, short

_MOST_CURVES = 8


def path(path: TraceNormPath, *, ax: Axes | None = None) -> Axes:
    """Draw each mode's rank against alpha; for a latent norm, the ranks of the components.

    Parameters
    ----------
    path : TraceNormPath
        The result of `trace_norm_path`.
    ax : Axes, optional

    Examples
    --------
    >>> from multiway import trace_norm_path
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> ax = path(trace_norm_path(X, X[:, 0, 0], norm=0, loss="squared", alphas=5))
    """
    check_result(path, TraceNormPath, "trace_norm_path", "path")
    ax = get_axes(ax)
    ranks = path.ranks if path.component_ranks is None else path.component_ranks
    lines = []
    # Modes often have equal ranks, so the markers are hollow and differ.
    for column, marker in zip(ranks.T, itertools.cycle("osx^v+")):
        lines += ax.plot(path.alphas, column, marker=marker, fillstyle="none", markersize=5, lw=1.2)
    ax.set(xscale="log", xlabel="alpha", ylim=np.array([-0.04, 1.06]) * max(1, ranks.max()))
    ax.set_ylabel("rank" if path.component_ranks is None else "rank of the component")
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    # The components of low-rank outputs follow those of the modes.
    axes = (*(path.axes or ()), *unknown_axes(len(lines)))[: len(lines)]
    legend(ax, lines, list(map(short, mode_names(axes))))
    return ax


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the validation score against alpha, and mark the chosen candidate.

    Each norm or rank has a curve for every `l1_ratio` and `ridge`, the best eight at most. The band
    around the chosen one is one standard error of the folds' scores. With the default scoring the
    curve is the validation loss, so lower is better. The default model keeps each candidate at its
    best alpha only, so its best eight are drawn as points with their standard errors.

    Parameters
    ----------
    model : fitted CV estimator, or Pipeline that ends in one
    ax : Axes, optional

    Examples
    --------
    >>> from multiway import TensorRegressor
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> ax = cv_curve(TensorRegressor().fit(X, X[:, 0, 0]))
    """
    estimator = final_estimator(model)
    if not hasattr(estimator, "cv_results_"):
        raise ValueError(
            f"{type(estimator).__name__} has no cv_results_: only the CV estimators have a curve."
        )
    table, scoring = estimator.cv_results_, estimator.get_params()["scoring"]
    alphas, order = np.asarray(table["param_alpha"], float), np.asarray(table["rank_test_score"])
    mean = np.asarray(table["mean_test_score"]) * (-1 if scoring is None else 1)
    n_folds = sum(np.isfinite(table[key]).any() for key in table if key.startswith("split"))
    error = np.asarray(table["std_test_score"]) / np.sqrt(max(1, n_folds - 1))
    score = "loss"
    if scoring is not None:
        score = short(scoring) if isinstance(scoring, str) else "score"
    if "param_steps" in table:
        shown = np.argsort(order, kind="stable")[:_MOST_CURVES][::-1]
        labels = [_candidate(table["params"][row]) for row in shown]
        n_lines = 1 + max(label.count("\n") for label in labels)
        ax = get_axes(ax, 0.9 + len(shown) * (0.15 + 0.12 * n_lines), 7.5)
        ax.errorbar(mean[shown], range(len(shown)), xerr=error[shown], fmt="o", lw=1, color=BLUE)
        ax.set_ylim(-0.6, len(shown) - 0.4)
        ax.locator_params(axis="x", nbins=6)
        ax.set_yticks(range(len(shown)), labels, fontsize="x-small", **LITERAL)
        ax.set_xlabel(f"validation {score}", **LITERAL)
        return ax
    ax = get_axes(ax)
    curves: dict[str, list[int]] = {}
    named = [key for key in table["params"][0] if key != "alpha" and _in_use(table, key)]
    for row, params in enumerate(table["params"]):
        name = ", ".join(f"{key}={params[key]}" for key in named)
        curves.setdefault(name, []).append(row)
    kept = sorted(curves, key=lambda name: order[curves[name]].min())[:_MOST_CURVES]
    names, best, lines = [name for name in curves if name in kept], order.argmin(), []
    for name in names:
        rows = curves[name]
        lines += ax.plot(alphas[rows], mean[rows], marker=".", linewidth=1.2)
        if best in rows:
            low, high = (mean - error)[rows], (mean + error)[rows]
            ax.fill_between(alphas[rows], low, high, color=lines[-1].get_color(), alpha=0.15, lw=0)
    ax.axvline(alphas[best], **GUIDE)
    lines += ax.plot(alphas[best], mean[best], "ko", fillstyle="none", markersize=9)
    legend(ax, lines, [*names, f"chosen: {alphas[best]:.3g}"])
    ax.set(xscale="log", xlabel="alpha")
    ax.set_ylabel(f"validation {score}", **LITERAL)
    return ax


def _candidate(params: dict[str, Any]) -> str:
    parts = [params["geometry"]]
    if params["steps"]:
        goal = "low rank and few entries" if params["prior"] == "sparse_low_rank" else "low rank"
        parts.append(f"reweighted {params['steps']:.0f}\N{MULTIPLICATION SIGN} towards {goal}")
    parts += ["by Newton's method"] if params["method"] == "newton" else []
    return textwrap.fill(", ".join(parts), 64)


def _in_use(table: dict[str, Any], key: str) -> bool:
    return key not in ("l1_ratio", "ridge") or bool(np.any(table[f"param_{key}"]))
