"""Figures 1 to 4 of the trace-norm paper: regression on simulated tensors."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.linear_model import RidgeCV

from multiway._base.types import Shape
from multiway._experiments import trace_norm_models as models
from multiway._experiments.base import Options, Outcome, run_repeats
from multiway.datasets import make_low_rank_regression


class _Truth(NamedTuple):
    shape: Shape
    ranks: Shape


class _Effort(NamedTuple):
    sizes: tuple[int, ...]
    n_repeats: int
    n_alphas: int


_TRUTHS = (
    _Truth((10, 10, 10), (3, 3, 3)),
    _Truth((10, 10, 10), (3, 5, 8)),
    _Truth((4, 10, 10), (3, 4, 8)),
)
_QUICK = _Effort(sizes=(200, 400, 600), n_repeats=1, n_alphas=8)
_FULL = _Effort(sizes=(200, 300, 400, 600, 800), n_repeats=3, n_alphas=15)
_N_FOLDS = 3
_N_TEST = 2000
_EPS = 1e-4
_NOISE_VARIANCE = 0.1


def errors(options: Options) -> Outcome:
    """Figures 1 to 3: test error against the number of training samples."""
    effort = _FULL if options.full else _QUICK
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    panels = figure.subplots(1, len(_TRUTHS), sharey=True)
    rows = []
    for ax, truth in zip(panels, _TRUTHS, strict=True):
        rows += _measure("error", truth, effort, options, ax)
        ax.axhline(_NOISE_VARIANCE, color="0.7", linewidth=1, label="noise variance")
    panels[0].set_ylabel("test mean squared error")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return Outcome("Trace norms, Figures 1 to 3: test MSE", rows, figure, _notes(effort))


def times(options: Options) -> Outcome:
    """Figure 4: the time to cross-validate, fit and predict."""
    effort = _FULL if options.full else _QUICK
    figure = Figure(figsize=(7, 4), layout="constrained")
    ax = figure.subplots()
    rows = _measure("seconds", _TRUTHS[-1], effort, options, ax)
    ax.set_ylabel("CPU seconds")
    figure.legend(loc="outside right center")
    note = "Times are CPU seconds, summed over threads, to cross-validate, fit and predict."
    return Outcome("Trace norms, Figure 4: CPU seconds", rows, figure, (note, *_notes(effort)))


def _measure(
    field: str, truth: _Truth, effort: _Effort, options: Options, ax: Axes
) -> list[dict[str, Any]]:
    """Draw one field of the scores against the sample size, and return its means as rows."""
    tasks = [
        (truth, size, effort.n_alphas, (options.seed, repeat))
        for size in effort.sizes
        for repeat in range(effort.n_repeats)
    ]
    trials = run_repeats(_trial, tasks, f"Ranks {truth.ranks}", options)
    rows: list[dict[str, Any]] = [
        {"shape": str(truth.shape), "ranks": str(truth.ranks), "samples": size}
        for size in effort.sizes
    ]
    for model in trials[0]:
        values = np.reshape([getattr(trial[model], field) for trial in trials], (len(rows), -1))
        means = values.mean(axis=1)
        for row, mean in zip(rows, means, strict=True):
            row[model] = float(mean)
        colour = models.COLOURS[model]
        ax.plot(effort.sizes, means, color=colour, label=model, **_style(model))
        low, high = values.min(axis=1), values.max(axis=1)
        ax.fill_between(effort.sizes, low, high, color=colour, alpha=0.08, linewidth=0)
    ax.set(yscale="log", xlabel="training samples", xticks=effort.sizes)
    ax.set_title(f"shape {truth.shape}, ranks {truth.ranks}", fontsize="medium")
    return rows


def _trial(
    truth: _Truth, size: int, n_alphas: int, seed: tuple[int, int]
) -> dict[str, models.Score]:
    """Score every model on one simulated data set."""
    X, y, _ = make_low_rank_regression(
        _N_TEST + size,
        shape=truth.shape,
        ranks=truth.ranks,
        noise=_NOISE_VARIANCE**0.5,
        random_state=np.random.default_rng(seed),
    )
    split = models.Split(np.arange(_N_TEST, len(y)), np.arange(0), np.arange(_N_TEST))
    search = partial(models.RegressorSearch, n_alphas, eps=_EPS, cv=_N_FOLDS)
    # Figure 4 compares costs, so ridge gets its fastest tuning, which is in closed form.
    ridge = RidgeCV(np.geomspace(1e-2, 1e4, n_alphas))
    flat = models.score(ridge, X.reshape(len(X), -1), y, split)
    return models.score_norms(search, X, y, split) | {models.RIDGE: flat}


def _style(model: str) -> dict[str, Any]:
    """Keep curves that coincide visible."""
    if model in models.MODES:
        return {"linestyle": "--", "linewidth": 1.2}
    if model == models.MODE_WISE:
        return {"linestyle": ":", "marker": "x"}
    return {"marker": "o", "markersize": 8 if model == "latent" else 4}


def _notes(effort: _Effort) -> tuple[str, ...]:
    return (
        f"Simulated data sets per size: {effort.n_repeats}, each with {_N_TEST} test samples and "
        f"noise of variance {_NOISE_VARIANCE}. Lines are their means, and bands their range.",
        f"{_N_FOLDS}-fold cross-validation chooses among {effort.n_alphas} alphas, from alpha_max "
        f"down to {_EPS:g} of it; the paper steps lambda from 0.01 to 100. Ridge leaves one out.",
        "Mode-wise CV is the single mode with the best validation score, and costs all three.",
        models.MODES_NOTE,
    )
