"""How well the CP paper's classifiers recover known coefficients from simulated data."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn import exceptions

from multiway._base.scikit import ConvergenceWarning
from multiway._base.types import Floats, Values
from multiway._base.warnings import warn
from multiway._estimators.factored import CPClassifierCV
from multiway._evaluation.baselines import FlatLogistic, FlatSVM
from multiway._experiments.base import Options, run_repeats
from multiway.datasets import make_sign_classification
from multiway.metrics import coef_mse, cosine_similarity, reconstruction_error

LOSSES = ("logistic", "hinge")
_RANKS = (1, 2, 3)
# Hinge fits slow down sharply once the classes separate, so their search is shorter and looser.
_CP_SEARCH: dict[str, dict[str, Any]] = {
    "logistic": {"alphas": 10, "eps": 1e-3, "tol": 1e-4},
    "hinge": {"alphas": 7, "eps": 1e-2, "tol": 1e-2},
}
_N_TEST = 5000


@dataclass(frozen=True)
class Method:
    """A loss and a structure. A CP rank of None is chosen by cross-validation."""

    loss: str
    structure: Literal["flat", "PCA", "CP"]
    rank: int | None = None

    @property
    def name(self) -> str:
        prefix = "" if self.structure == "flat" else f"{self.structure}-"
        suffix = f", rank {self.rank}" if self.rank else ""
        return f"{prefix}{'LOGIT' if self.loss == 'logistic' else 'SVM'}{suffix}"


@dataclass(frozen=True)
class Case:
    """One true coefficient, number of training samples and level of noise."""

    shape: str
    coef: Floats
    n_samples: int
    noise: float = 1.0


@dataclass(frozen=True)
class Recovery:
    """What the methods made of the cases."""

    rows: list[dict[str, Any]]
    """Means over the draws, by case and then by method."""
    coefs: list[dict[str, Floats]]
    """For each case, the first draw's estimates under their methods' names."""
    notes: tuple[str, ...]


def run_cases(
    cases: Sequence[Case], methods: Sequence[Method], n_draws: int, options: Options
) -> Recovery:
    """Fit every method to the same `n_draws` data sets of each case."""
    n_folds = 5 if options.full else 3
    tasks = [(case, methods, n_folds, (options.seed, k)) for case in cases for k in range(n_draws)]
    draws = iter(run_repeats(_draw, tasks, "Data sets", options))
    rows, coefs = [], []
    for case in cases:
        estimates, measures = zip(*[next(draws) for _ in range(n_draws)], strict=True)
        rows += [_row(case, m.name, [draw[m.name] for draw in measures]) for m in methods]
        coefs.append(estimates[0])
    notes = (
        f"Labels are sign(<W, X> + noise) for standard normal X. Draws per row: {n_draws}, each "
        f"with {_N_TEST} test samples. Measures are means; MSE and error are at unit norm.",
        f"Every penalty is chosen on the same {n_folds} folds of the training samples; the paper "
        "tunes by hand. The flat models are those of `multiway compare`, less their intercept.",
    )
    return Recovery(rows, coefs, notes)


def _draw(
    case: Case, methods: Sequence[Method], n_folds: int, seed: tuple[int, int]
) -> tuple[dict[str, Floats], dict[str, dict[str, float]]]:
    """Return each method's estimate from one data set, and its measures."""
    train, test = np.random.default_rng(seed).spawn(2)
    X, y = make_sign_classification(case.coef, case.n_samples, noise=case.noise, random_state=train)
    X_test, y_test = make_sign_classification(
        case.coef, _N_TEST, noise=case.noise, random_state=test
    )
    coefs, measures = {}, {}
    for method, coef, size in _estimates(methods, X, y, n_folds):
        predicted = np.where(np.tensordot(X_test, coef, coef.ndim) > 0, 1, -1)
        coefs[method.name] = coef
        measures[method.name] = {
            "parameters": size,
            "mse": coef_mse(case.coef, coef, case.n_samples),
            "cosine": cosine_similarity(case.coef, coef),
            "error": reconstruction_error(case.coef, coef),
            "accuracy": float(np.mean(predicted == y_test)),
        }
    return coefs, measures


def _estimates(
    methods: Sequence[Method], X: Floats, y: Values, n_folds: int
) -> Iterator[tuple[Method, Floats, int]]:
    """Yield each method with its coefficient, and the count of the numbers that it estimated."""
    open_ranks: Sequence[int] = _RANKS
    for method in methods:
        if method.structure == "CP":
            ranks = [method.rank] if method.rank else open_ranks
            search = _CP_SEARCH[method.loss]
            cp = CPClassifierCV(ranks, loss=method.loss, cv=n_folds, fit_intercept=False, **search)
            rank = int(np.max(cp.fit(X, y).rank_))
            if not method.rank:
                # The first method to search for the rank settles it for the others.
                open_ranks = [rank]
            yield method, cp.coef_, rank * sum(X.shape[1:])
        else:
            yield method, *_flat_estimate(method, X, y, n_folds)


def _flat_estimate(method: Method, X: Floats, y: Values, n_folds: int) -> tuple[Floats, int]:
    kind = FlatLogistic if method.loss == "logistic" else FlatSVM
    # The weakest penalties do not converge on separable classes, which matters only if one wins.
    with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
        flat = kind(variance=0.95 if method.structure == "PCA" else None, cv=n_folds).fit(X, y)
    if np.max(flat.model_.n_iter_) >= flat.model_.max_iter:
        warn(f"{method.name} did not converge at the penalty that it chose.", ConvergenceWarning)
    coef = (flat.model_.coef_ @ flat.pca_.components_).reshape(X.shape[1:]) / flat.scale_
    return coef, flat.pca_.n_components_ if flat.variance else coef.size


def _row(case: Case, method: str, draws: list[dict[str, float]]) -> dict[str, Any]:
    cosines = [draw["cosine"] for draw in draws]
    return {
        "shape": case.shape,
        "samples": case.n_samples,
        "noise": case.noise,
        "method": method,
        **{key: float(np.mean([draw[key] for draw in draws])) for key in draws[0]},
        "cosine_min": min(cosines),
        "cosine_max": max(cosines),
    }
