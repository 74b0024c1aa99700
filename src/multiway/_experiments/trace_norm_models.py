"""The models that the trace-norm paper compares, and their errors on a test set."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from multiway._base.types import Indices, Shape, Values
from multiway._estimators.trace_norm import (
    TraceNormClassifier,
    TraceNormClassifierCV,
    TraceNormRegressorCV,
)
from multiway._evaluation.baselines import FlatLogistic

MODES = {"mode 0": 0, "mode 1": 1, "mode 2": 2}
NORMS: dict[str, str | int] = {
    "overlapped": "overlapped",
    "latent": "latent",
    "scaled latent": "scaled_latent",
    **MODES,
}
MODE_WISE = "mode-wise CV"
AVERAGED = "averaged matrix"
RIDGE = "ridge"
LOGISTIC = "flat logistic"

COLOURS = {
    "overlapped": "#0072B2",
    "latent": "#009E73",
    "scaled latent": "#D55E00",
    "mode 0": "#CC79A7",
    "mode 1": "#E69F00",
    "mode 2": "#56B4E9",
    MODE_WISE: "#000000",
    AVERAGED: "#8C6D31",
    RIDGE: "#808080",
    LOGISTIC: "#808080",
}
MODES_NOTE = "Modes count from 0: mode 0 is the paper's mode 1."


class RegressorSearch(TraceNormRegressorCV):
    """Tries every alpha, as the paper does."""

    _tries_whole_grid = True


class ClassifierSearch(TraceNormClassifierCV):
    """Tries every alpha, as the paper does."""

    _tries_whole_grid = True


class Split(NamedTuple):
    """Disjoint indices of samples."""

    train: Indices
    validation: Indices
    test: Indices

    def __str__(self) -> str:
        return "/".join(str(len(part)) for part in self)


class Score(NamedTuple):
    """One tuned model on one test set."""

    error: float
    """The share of wrong labels, or the mean squared error."""
    seconds: float
    """The CPU time to tune, fit and predict."""
    validation: float
    ranks: Shape


def score(search: Any, X: Values, y: Values, split: Split) -> Score:
    """Fit an estimator that tunes itself, and test it. It gets the validation samples last."""
    seen, start = np.concatenate([split.train, split.validation]), time.process_time()
    model = search.fit(X[seen], y[seen])
    if len(split.validation):
        model = _refit(search, X[split.train], y[split.train])
    predicted, truth = model.predict(X[split.test]), y[split.test]
    errors = predicted != truth if is_classifier(model) else (predicted - truth) ** 2
    validation, ranks = getattr(search, "best_score_", np.nan), getattr(model, "ranks_", ())
    return Score(float(np.mean(errors)), time.process_time() - start, validation, ranks)


def score_norms(search: Callable[..., Any], X: Values, y: Values, split: Split) -> dict[str, Score]:
    """Score the estimator `search(norm=norm)` for each of the paper's norms."""
    scores = {name: score(search(norm=norm), X, y, split) for name, norm in NORMS.items()}
    # This is what `norm=(0, 1, 2)` would choose, without solving the three paths again.
    modes = [scores[name] for name in MODES]
    best = max(modes, key=lambda mode: mode.validation)
    return scores | {MODE_WISE: best._replace(seconds=sum(mode.seconds for mode in modes))}


def _refit(search: Any, X: Values, y: Values) -> Any:
    """Fit the chosen classifier without the validation samples, as the paper does.

    With them, all the splits that share a test set would give nearly the same model.
    """
    if isinstance(search, FlatLogistic):
        search.model_.fit(search.pca_.transform(X.reshape(len(X), -1)) / search.scale_, y)
        return search
    return TraceNormClassifier(search.alpha_, norm=search.norm_).fit(X, y)
