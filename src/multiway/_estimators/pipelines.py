"""Taking apart, fitting and scoring a model that may be a pipeline."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from multiway._base.types import Shape
from multiway._base.warnings import warn
from multiway._data.wrapping import ReadsInPlace

_Model = TypeVar("_Model")
_PREDICTING = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score")


def unwrap(model: object) -> tuple[list[Any], Any]:
    """Return a model's transformers, in order, and its last step, which is None if it has none.

    Nested pipelines are flattened, and steps that do nothing are left out.
    """
    steps = [step for _, step in _named_steps(model)]
    return steps[:-1], steps[-1] if steps else None


def _named_steps(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each step after the prefix of its fit parameters."""
    if isinstance(model, Pipeline):
        for name, step in model.steps:
            yield from _named_steps(step, f"{prefix}{name}__")
    elif not (model is None or (isinstance(model, str) and model == "passthrough")):
        yield prefix, model


def reads_in_place(model: object) -> bool:
    """Tell whether an estimator, a transformer or a pipeline can do without all of X in memory."""
    return all(isinstance(step, ReadsInPlace) for _, step in _named_steps(model))


def fit_model(
    model: _Model, X: object, y: object, *, groups: object = None, covariates: object = None
) -> _Model:
    """Fit an estimator or a pipeline. `groups` reach every step that makes folds of its own."""
    params: dict[str, object] = {}
    named = list(_named_steps(model))
    for prefix, step in named if groups is not None else ():
        if has_fit_parameter(step, "groups") or isinstance(
            step, (GridSearchCV, RandomizedSearchCV)
        ):
            params[f"{prefix}groups"] = groups
        elif hasattr(step, "cv"):
            warn(f"{type(step).__name__} takes no groups, so its own folds mix them.")
    if covariates is not None:
        params[f"{named[-1][0]}covariates"] = covariates
    # With routing on, each step would first have to request them.
    with config_context(enable_metadata_routing=False):
        cast(Any, model).fit(X, y, **params)
    return model


def with_groups(method: Callable[..., Any], groups: object, *arguments: object) -> Any:
    """Call a transformer's method, with the groups if it takes any."""
    if groups is not None and _takes_groups(method):
        return method(*arguments, groups=groups)
    return method(*arguments)


def _takes_groups(method: Callable[..., Any]) -> bool:
    return "groups" in inspect.signature(method).parameters


def transformed_parts(
    steps: object, parts: Sequence[object], y: object, groups: Sequence[object]
) -> tuple[Any, Any]:
    """Fit transformers to the first of two parts, and return both transformed.

    A pipeline would not pass each part's groups on to the steps that take them.
    """
    train, test = parts
    for _, step in _named_steps(steps):
        if hasattr(step, "fit_transform"):
            train = with_groups(step.fit_transform, groups[0], train, y)
        else:
            train = step.fit(train, y).transform(train)
        test = with_groups(step.transform, groups[1], test)
    return train, test


def for_scorers(model: object, covariates: object, groups: object = None) -> object:
    """Return a fitted model as a scorer can use it on samples with these covariates and groups."""
    transformers, last = unwrap(model)
    needs_groups = groups is not None and any(
        _takes_groups(step.transform) for step in transformers
    )
    if covariates is None and not needs_groups and not hasattr(last, "target_shape_"):
        return model
    return _Adjusted(model, covariates, groups)


class _Adjusted:
    """Supplies what a scorer cannot pass, and gives a column for each target."""

    def __init__(self, model: object, covariates: object, groups: object) -> None:
        self._model, self._groups = model, groups
        self._keywords = {} if covariates is None else {"covariates": covariates}

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(vars(self).get("_model"), name)
        if name not in _PREDICTING:
            return attribute
        transformers, last = unwrap(self._model)

        @wraps(attribute)
        def method(X: object, *arguments: object, **keywords: object) -> object:
            for step in transformers:
                X = with_groups(step.transform, self._groups, X)
            result = getattr(last, name)(X, *arguments, **self._keywords, **keywords)
            return result.reshape(len(result), -1) if np.ndim(result) > 2 else result

        return method


def fitted_ranks(model: object) -> Shape | None:
    """Return the ranks to show a user, if there are any; those of low-rank outputs come last."""
    last = unwrap(model)[1]
    if not isinstance(last, ReadsInPlace):
        return None
    fitted = vars(last)
    if "ranks_" not in fitted:
        return tuple(np.atleast_1d(fitted["rank_"]).tolist()) if "rank_" in fitted else None
    ranks, outputs = list(fitted["ranks_"]), fitted.get("output_ranks_", ())
    for mode in range(len(ranks)):
        if has_component(last, mode):
            ranks[mode] = fitted["component_ranks_"][mode]
            outputs = fitted["component_ranks_"][len(ranks) :]
    return (*ranks, *outputs)


def has_component(estimator: Any, mode: int) -> bool:
    """Tell whether a mode is described by a latent component of its own, and not by `coef_`.

    The unfoldings of a matrix are transposes, so its split into components means nothing.
    """
    if not hasattr(estimator, "components_") or l1_share(estimator) == 1:
        return False
    shape = estimator.coef_.reshape(-1, *estimator.sample_shape_).shape
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    is_matrix = len(long_axes) == 2 and len(getattr(estimator, "output_ranks_", ())) < 2
    return not (is_matrix and mode + 1 in long_axes)


def l1_share(estimator: object) -> float:
    """Return the `l1_ratio` of a fitted model. At 1 no trace norm is left to have components."""
    return float(getattr(estimator, "l1_ratio_", getattr(estimator, "l1_ratio", 0.0)))
