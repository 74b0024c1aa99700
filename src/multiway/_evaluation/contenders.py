"""The models that `compare` knows by name."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from multiway._algebra.arrays import Array, namespace
from multiway._base import memory
from multiway._base.parameters import is_integer
from multiway._base.types import Shape
from multiway._data import products
from multiway._data.samples import Samples
from multiway._data.wrapping import wrap
from multiway._estimators.factored import (
    CPClassifierCV,
    CPRegressorCV,
    TuckerClassifierCV,
    TuckerRegressorCV,
)
from multiway._estimators.tensor import TensorClassifier, TensorRegressor
from multiway._estimators.trace_norm import TraceNormClassifierCV, TraceNormRegressorCV
from multiway._evaluation.baselines import (
    NO_FLAT_MODELS,
    POISSON_SCORE,
    FlatLogistic,
    FlatRidge,
    FlatSVM,
    flat_view,
    suits_flat_models,
)
from multiway._evaluation.lda import ShrinkageLDA
from multiway._evaluation.pls import MultiwayPLS, UnfoldedPLS
from multiway._objective.named_norms import NORMS, build_penalty, fingerprint, penalised_modes

# TensorLy passes over X several times for each component, and more often with several targets.
_LARGEST_NPLS = 2**22
_NPLS_IS_SLOW = (
    "npls is left out: it loads X, and is slow on so many entries or targets. Name it to fit it."
)
INNER_FOLDS = 3
"""How many folds tune every model but the default one, which has its own number."""
_NORM_GRID = {"norm": "scaled_latent", "alphas": 15, "cv": INNER_FOLDS}
_FACTOR_GRID = {"ranks": (1, 2, 4), "alphas": 5, "tol": 1e-4, "cv": INNER_FOLDS}
# Each family's classifier and regressor, and the settings with which they are compared.
_FAMILIES: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    "default": (TensorClassifier, TensorRegressor, {}),
    "trace-norm": (TraceNormClassifierCV, TraceNormRegressorCV, _NORM_GRID),
    "cp": (CPClassifierCV, CPRegressorCV, _FACTOR_GRID),
    "tucker": (TuckerClassifierCV, TuckerRegressorCV, _FACTOR_GRID),
    "flat": (FlatLogistic, FlatRidge, {"cv": INNER_FOLDS}),
}


def tuned_model(family: str, task: str, **parameters: Any) -> Any:
    """Return a family's estimator for the task. A parameter that is None keeps its default."""
    classifier, regressor, settings = _FAMILIES[family]
    given = {name: value for name, value in parameters.items() if value is not None}
    return (classifier if task == "classification" else regressor)(**(settings | given))


@dataclass(frozen=True)
class Contender:
    """An estimator that tunes itself."""

    estimator: object
    """None stands for chance."""
    key: Hashable
    """Equal for contenders that are the same model on these samples."""
    view: Callable[[Samples], Samples] | None = None
    """As in `FoldScorer`."""
    obstacle: str | None = None
    """Why it cannot be fitted, if it cannot."""

    @property
    def is_flat(self) -> bool:
        """Whether it is a baseline of the flattened samples."""
        return self.view is flat_view


def choose(models: Any, known: dict[str, Contender]) -> dict[str, Contender]:
    """Read the user's `models`: names, `(name, estimator)` pairs, or a dict of estimators."""
    if models is None:
        return known
    items = [models] if isinstance(models, str) else models
    chosen = {}
    for item in items.items() if isinstance(items, dict) else items:
        if isinstance(item, str) and item in known:
            name, contender = item, known[item]
            if contender.obstacle:
                raise ValueError(f"The model {name!r} cannot be fitted: {contender.obstacle}.")
        elif isinstance(item, (tuple, list)) and len(item) == 2 and hasattr(item[1], "fit"):
            name, contender = str(item[0]), Contender(item[1], ("given", item[0]))
        else:
            raise ValueError(
                "Each of models must be a (name, estimator) pair or, for these data, one of "
                f"{', '.join(map(repr, known))}; got {item!r}."
            )
        if name in chosen:
            raise ValueError(f"models has the name {name!r} twice.")
        chosen[name] = contender
    if not chosen:
        raise ValueError("models is empty; give at least one.")
    return chosen


def affordable(
    known: dict[str, Contender], X: Samples, shape: Shape, n_outputs: int
) -> tuple[dict[str, Contender], list[str]]:
    """Return the default models for samples preprocessed to `shape`, and notes on the others."""
    reasons = {
        name: f"{name} is left out: {own.obstacle}." for name, own in known.items() if own.obstacle
    }
    if not suits_flat_models(X):
        reasons |= {name: NO_FLAT_MODELS for name, own in known.items() if own.is_flat}
    is_small = X.in_memory and len(X) * math.prod(shape) * n_outputs <= _LARGEST_NPLS
    if "npls" in known and not is_small:
        reasons.setdefault("npls", _NPLS_IS_SLOW)
    kept = {name: own for name, own in known.items() if name not in reasons}
    return kept, list(dict.fromkeys(reasons.values()))


def catalogue(
    task: str,
    shape: Shape,
    n_outputs: int,
    average_mode: int | None,
    *,
    adjusted: bool,
    device: str | None,
    **tuning: Any,
) -> dict[str, Contender]:
    """Return every named model that applies. `tuning` holds the parameters that all share."""
    # That score is defined for positive predictions only.
    counts = task == "regression" and tuning["scoring"] == POISSON_SCORE
    options = tuning | {"device": device} | ({"loss": "poisson"} if counts else {})

    tensor_model = partial(tuned_model, task=task, **options)
    tuning["cv"] = INNER_FOLDS if tuning["cv"] is None else tuning["cv"]
    flat = partial(tuned_model, "flat", task)

    def convex(*norms: str | int) -> Contender:
        penalties = [build_penalty(norm, None, shape, n_outputs) for norm in norms]
        key = frozenset(
            fingerprint(penalty, (1, n_outputs, *shape), max(term.weight for term in penalty.terms))
            for penalty in penalties
        )
        return Contender(tensor_model("trace-norm", norm=norms), key)

    modes = penalised_modes(shape, None)
    known = {"default": Contender(tensor_model("default"), "default")}
    known |= {norm: convex(norm) for norm in NORMS}
    known |= {f"mode_{mode}": convex(mode) for mode in modes} | {"mode_wise": convex(*modes)}
    known |= {name: Contender(tensor_model(name), name) for name in ("cp", "tucker")}
    known["flat"] = Contender(flat(**tuning), "flat", flat_view)
    known["pca"] = Contender(flat(variance=0.95, **tuning), "pca", flat_view)
    if task == "classification":
        known["svm"] = Contender(FlatSVM(**tuning), "svm", flat_view)
        lda = ShrinkageLDA(n_entries=math.prod(shape), class_weight=tuning.get("class_weight"))
        known["lda"] = Contender(lda, "lda", flat_view)
    else:
        obstacle = "the Poisson deviance needs positive predictions" if counts else None
        known["pls"] = Contender(UnfoldedPLS(**tuning), "pls", flat_view, obstacle)
        if obstacle is None and find_spec("tensorly") is None:
            obstacle = "it needs TensorLy; install multiway[npls]"
        if sum(size > 1 for size in shape) > 1:
            known["npls"] = Contender(MultiwayPLS(**tuning), "npls", None, obstacle)
    if adjusted:
        known["covariates"] = Contender(flat(variance=0, **tuning), "covariates", _nothing)
    known["chance"] = Contender(None, "chance", _nothing)
    if average_mode is not None:
        if len(shape) < 2 or not is_integer(average_mode) or not 0 <= average_mode < len(shape):
            raise ValueError(
                f"average_mode must be one of several modes of the samples, of shape {shape}, "
                f"counting from 0; got {average_mode!r}."
            )
        view = partial(_averaged, mode=average_mode)
        known["averaged"] = Contender(convex("scaled_latent").estimator, "averaged", view)
    return known


def _nothing(X: Samples) -> Samples:
    return wrap(np.zeros((len(X), 1)))


def _averaged(X: Samples, mode: int) -> Samples:
    """Return each sample's mean over a mode, in memory."""
    memory.require(
        24.0 * X.size / X.shape[1 + mode],
        f"Averaging X, of shape {X.shape}, over mode {mode}",
        "Average over a longer mode, or over none.",
    )
    return wrap(X.collect(partial(products.mapped, partial(_mean, X.shape[1:], mode)))[0])


def _mean(shape: Shape, mode: int, panel: Array, _: object) -> list[Array]:
    xp = namespace(panel)
    return [xp.sum(xp.reshape(panel, (-1, *shape)), axis=1 + mode) / shape[mode]]
