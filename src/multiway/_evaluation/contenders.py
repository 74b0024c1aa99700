"""The models that `compare` knows by name."""

from __future__ import annotations

import math
from functools import partial
from importlib.util import find_spec
from typing import Any

from multiway._algebra.arrays import Array, namespace
from multiway._base import memory
from multiway._base.parameters import is_integer
from multiway._base.types import Shape
from multiway._data import products
from multiway._data.axes import mode_index, unknown_axes
from multiway._data.samples import Samples
from multiway._data.wrapping import on_one_scale, wrap
from multiway._estimators.factored import (
    CPClassifierCV,
    CPRegressorCV,
    TuckerClassifierCV,
    TuckerRegressorCV,
)
from multiway._estimators.tensor import TensorClassifier, TensorRegressor, TensorSurvival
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
from multiway._evaluation.cross_validation import CrossValidation
from multiway._evaluation.held_out import CHANCE, Contender, no_entries
from multiway._evaluation.lda import ShrinkageLDA
from multiway._evaluation.own_baselines import baseline_of
from multiway._evaluation.pls import MultiwayPLS, UnfoldedPLS
from multiway._fitting.observations import Observations
from multiway._fitting.scoring import check_scoring
from multiway._fitting.task import CLASSIFICATION, GRADES, REGRESSION, SURVIVAL, TASKS, Task
from multiway._objective.named_losses import LOSSES
from multiway._objective.named_norms import NORMS, build_penalty, fingerprint, penalised_modes
from multiway._stack.estimators import TensorStackClassifier, TensorStackRegressor

# TensorLy passes over X several times for each component, and more often with several targets.
_LARGEST_NPLS = 2**22
_NPLS_IS_SLOW = (
    "npls is left out: it loads X, and is slow on so many entries or targets. Name it to fit it."
)
INNER_FOLDS = 3
"""How many folds tune every model but the default one and the stack."""
_NORM_GRID = {"alphas": 15, "cv": INNER_FOLDS}
_FACTOR_GRID = {"ranks": (1, 2, 4), "alphas": 5, "tol": 1e-4, "cv": INNER_FOLDS}
# Each family's estimator for each task, and the settings with which they are compared.
_FAMILIES: dict[str, tuple[dict[Task, Any], dict[str, Any]]] = {
    "default": (
        {
            CLASSIFICATION: TensorClassifier,
            REGRESSION: TensorRegressor,
            GRADES: partial(TensorClassifier, loss="ordinal"),
            SURVIVAL: TensorSurvival,
        },
        {},
    ),
    "stack": ({CLASSIFICATION: TensorStackClassifier, REGRESSION: TensorStackRegressor}, {}),
    "trace-norm": (
        {CLASSIFICATION: TraceNormClassifierCV, REGRESSION: TraceNormRegressorCV},
        _NORM_GRID,
    ),
    "cp": ({CLASSIFICATION: CPClassifierCV, REGRESSION: CPRegressorCV}, _FACTOR_GRID),
    "tucker": ({CLASSIFICATION: TuckerClassifierCV, REGRESSION: TuckerRegressorCV}, _FACTOR_GRID),
    "flat": ({CLASSIFICATION: FlatLogistic, REGRESSION: FlatRidge}, {}),
}
BASELINES = ("flat", "pca", "pls", "npls", "lda", "svm", "averaged", "covariates", "chance")
"""The names of the models that tensor models are only held against."""


def tuned_model(family: str, task: Task, **parameters: Any) -> Any:
    """Return a family's estimator for the task. A parameter that is None keeps its default."""
    estimators, settings = _FAMILIES[family]
    given = {name: value for name, value in parameters.items() if value is not None}
    if TASKS[task.name] not in estimators:
        raise ValueError(f"Only the default model can do {task.title}, and {family} cannot.")
    return estimators[TASKS[task.name]](**(settings | given))


def choose_contenders(
    models: Any,
    validation: CrossValidation,
    average_mode: int | str | None,
    device: str | None,
    loss: str | None,
    **tuning: Any,
) -> tuple[dict[str, Contender], tuple[str, ...]]:
    """Return the models that `compare` is asked for, and why any of the usual ones is left out.

    `tuning` holds the parameters that all the named models share.
    """
    observed, samples = validation.observed, validation.model_input
    if tuning["class_weight"] is not None and not observed.task.has_classes:
        raise ValueError(f"class_weight weights classes, but the task is {observed.task.title}.")
    tuning = {name: value for name, value in tuning.items() if value is not None}
    if tuning.get("scoring") == POISSON_SCORE and observed.task == REGRESSION:
        # That score is defined for positive predictions only.
        loss = loss or "poisson"
    options = tuning | {"device": device, "loss": None if observed.task.is_ranked else loss}
    known = _tensor_models(observed, samples, average_mode, options)
    if observed.task.is_ranked or observed.info.covariates.offset is not None:
        known |= _own_baselines(observed, options)
    else:
        known |= _baselines(observed, samples.shape[1:], {"cv": INNER_FOLDS} | tuning)
    if models is not None:
        chosen = _named(models, known)
        if any(isinstance(contender.estimator, FlatSVM) for contender in chosen.values()):
            check_scoring(tuning.get("scoring"), LOSSES["hinge"], observed.y)
        return chosen, ()

    reasons = {
        name: f"{name} is left out: {contender.obstacle}."
        for name, contender in known.items()
        if contender.obstacle
    }
    if not suits_flat_models(observed.X):
        reasons |= {name: NO_FLAT_MODELS for name in known if known[name].view is flat_view}
    if not observed.X.in_memory and "stack" in known:
        reasons["stack"] = "stack is left out: its views load X. Name it to fit it."
    npls_size = samples.size * observed.task.n_outputs(observed.y)
    if "npls" in known and not (observed.X.in_memory and npls_size <= _LARGEST_NPLS):
        reasons.setdefault("npls", _NPLS_IS_SLOW)
    if "svm" in known:
        try:
            check_scoring(tuning.get("scoring"), LOSSES["hinge"], observed.y)
        except ValueError:
            reasons["svm"] = "svm is left out: it gives no probabilities for this scoring."
    kept = {name: contender for name, contender in known.items() if name not in reasons}
    return kept, tuple(dict.fromkeys(reasons.values()))


def _named(models: Any, known: dict[str, Contender]) -> dict[str, Contender]:
    """Read the user's `models`: names, `(name, estimator)` pairs, or a dict of estimators."""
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


def _tensor_models(
    observed: Observations,
    samples: Samples,
    average_mode: int | str | None,
    options: dict[str, Any],
) -> dict[str, Contender]:
    shape, n_outputs = samples.shape[1:], observed.task.n_outputs(observed.y)

    def model(family: str, **more: Any) -> Any:
        return tuned_model(family, observed.task, **options, **more)

    def convex(*norms: str | int) -> Contender:
        penalties = [build_penalty(norm, None, shape, n_outputs) for norm in norms]
        sizes = (1, n_outputs, *shape)
        key = frozenset(fingerprint(each, sizes, is_grid_relative=True) for each in penalties)
        return Contender(model("trace-norm", norm=norms), key)

    if samples.labelling.blocks:
        return {"stack": Contender(model("stack"), "stack")}
    if observed.task.is_ranked:
        return {"default": Contender(model("default"), "default")}
    modes = penalised_modes(shape, None)
    known = {family: Contender(model(family), family) for family in ("default", "stack")}
    known |= {norm: convex(norm) for norm in NORMS}
    known |= {f"mode_{mode}": convex(mode) for mode in modes} | {"mode_wise": convex(*modes)}
    known |= {family: Contender(model(family), family) for family in ("cp", "tucker")}
    if isinstance(average_mode, str):
        axes = samples.labelling.axes or unknown_axes(len(shape))
        average_mode = mode_index(axes, average_mode, "average_mode")
    if average_mode is not None:
        if len(shape) < 2 or not is_integer(average_mode) or not 0 <= average_mode < len(shape):
            raise ValueError(
                f"average_mode must be one of several modes of the samples, of shape {shape}, "
                f"counting from 0; got {average_mode!r}."
            )
        view = partial(_averaged, mode=average_mode)
        known["averaged"] = Contender(model("trace-norm"), "averaged", view)
    return known


def _baselines(
    observed: Observations, shape: Shape, tuning: dict[str, Any]
) -> dict[str, Contender]:
    flat = partial(tuned_model, "flat", observed.task, **tuning)
    known = {
        "flat": Contender(flat(), "flat", flat_view),
        "pca": Contender(flat(variance=0.95), "pca", flat_view),
    }
    if observed.task == CLASSIFICATION:
        known["svm"] = Contender(FlatSVM(**tuning), "svm", flat_view)
        lda = ShrinkageLDA(n_entries=math.prod(shape), class_weight=tuning.get("class_weight"))
        known["lda"] = Contender(lda, "lda", flat_view)
    if observed.task == REGRESSION:
        obstacle = None
        if tuning.get("scoring") == POISSON_SCORE:
            obstacle = "the Poisson deviance needs positive predictions"
        known["pls"] = Contender(UnfoldedPLS(**tuning), "pls", flat_view, obstacle)
        if obstacle is None and find_spec("tensorly") is None:
            obstacle = "it needs TensorLy; install multiway[npls]"
        if sum(size > 1 for size in shape) > 1:
            known["npls"] = Contender(MultiwayPLS(**tuning), "npls", on_one_scale, obstacle)
    if observed.info.covariates.levels:
        known["covariates"] = Contender(flat(variance=0), "covariates", no_entries)
    return known | {"chance": CHANCE}


def _own_baselines(observed: Observations, options: dict[str, Any]) -> dict[str, Contender]:
    default = tuned_model("default", observed.task, **options)
    view = flat_view if observed.X.labelling.blocks else None
    known = {"flat": Contender(baseline_of(default, uses_X=True), "flat", view)}
    if observed.info.covariates.keywords:
        alone = baseline_of(default, uses_X=False)
        known["covariates"] = Contender(alone, "covariates", no_entries)
    return known | {"chance": CHANCE}


def without_X(observed: Observations, like: Any) -> Contender:
    """Return the model of the covariates and offset alone, with an estimator's loss and weights."""
    given = {name: getattr(like, name, None) for name in ("class_weight", "loss")}
    if observed.task.is_ranked:
        del given["loss"]
    return _own_baselines(observed, given)["covariates"]


def _averaged(X: Samples, mode: int) -> Samples:
    """Return each sample's mean over a mode, in memory."""
    memory.require(
        24.0 * X.size / X.shape[1 + mode],
        f"Averaging X, of shape {X.shape}, over mode {mode}",
        "Average over a longer mode, or over none.",
    )
    X = on_one_scale(X)
    return wrap(X.collect(partial(products.mapped, partial(_mean, X.shape[1:], mode)))[0])


def _mean(shape: Shape, mode: int, panel: Array, _: object) -> list[Array]:
    xp = namespace(panel)
    return [xp.sum(xp.reshape(panel, (-1, *shape)), axis=1 + mode) / shape[mode]]
