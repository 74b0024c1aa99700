"""Models that may be pipelines: taking them apart, fitting, scoring and extending them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, wraps
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import has_fit_parameter

from multiway._base.scikit import available_if
from multiway._base.types import Floats, Shape
from multiway._base.warnings import warn
from multiway._data.wrapping import ReadsInPlace
from multiway._fitting.grouping.decision import Grouping, says_none

_Model = TypeVar("_Model")
_BEYOND_A_PIPELINE = ("predict_interval", "predict_survival_function")
_PREDICTING = ("predict", "predict_proba", "predict_log_proba", "decision_function", "score")


def steps_of(model: object) -> list[Any]:
    """Return a model's steps. Nested pipelines are flattened, and what does nothing is left out."""
    return [step for _, step in _named_steps(model)]


def unwrap(model: object) -> tuple[list[Any], Any]:
    """Return a model's transformers, in order, and its last step, which is None if it has none."""
    steps = steps_of(model)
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
    return all(isinstance(step, ReadsInPlace) for step in steps_of(model))


def fit_model(
    model: _Model, X: object, y: object, *, grouping: Grouping, **terms: object
) -> _Model:
    """Fit an estimator or a pipeline. The groups reach every step that makes folds of its own.

    `terms` are any covariates and offset, for the last step.
    """
    params: dict[str, object] = {}
    named = list(_named_steps(model))
    for prefix, step in named:
        if has_fit_parameter(step, "groups") or isinstance(step, GridSearchCV | RandomizedSearchCV):
            groups: object = grouping.groups
            if type(step).__module__.startswith("multiway."):
                groups = grouping.given if hasattr(step, "transform") else grouping
            params |= {} if groups is None else {f"{prefix}groups": groups}
        elif hasattr(step, "cv") and grouping.groups is not None:
            warn(f"{type(step).__name__} takes no groups, so its own folds mix them.")
    params |= {named[-1][0] + name: value for name, value in terms.items()}
    # With routing on, each step would first have to request them.
    with config_context(enable_metadata_routing=False):
        cast(Any, model).fit(X, y, **params)
    return model


def with_groups(method: Callable[..., Any], groups: object, *arguments: object) -> Any:
    """Call a transformer's method, with the user's groups if it takes any."""
    groups = groups.given if isinstance(groups, Grouping) else groups
    if groups is not None and not says_none(groups) and _takes_groups(method):
        return method(*arguments, groups=groups)
    return method(*arguments)


def _takes_groups(method: Callable[..., Any]) -> bool:
    return "groups" in inspect.signature(method).parameters


def transformed(steps: Iterable[Any], X: Any, groups: object = None) -> Any:
    """Pass samples through fitted transformers."""
    for step in steps:
        X = with_groups(step.transform, groups, X)
    return X


def transformed_parts(
    steps: object, parts: Sequence[object], y: object, groups: Sequence[object]
) -> tuple[Any, Any]:
    """Fit transformers to the first of two parts, and return both transformed.

    A pipeline would not pass each part's groups on to the steps that take them.
    """
    train, test = parts
    for step in steps_of(steps):
        if hasattr(step, "fit_transform"):
            train = with_groups(step.fit_transform, groups[0], train, y)
        else:
            train = step.fit(train, y).transform(train)
        test = with_groups(step.transform, groups[1], test)
    return train, test


def for_scorers(model: object, terms: dict[str, Any], groups: object = None) -> object:
    """Return a fitted model as a scorer can use it on samples with these terms and groups."""
    transformers, last = unwrap(model)
    needs_groups = groups is not None and any(
        _takes_groups(step.transform) for step in transformers
    )
    if not terms and not needs_groups and not hasattr(last, "target_shape_"):
        return model
    return _Adjusted(model, terms, groups)


class _Adjusted:
    """Supplies what a scorer cannot pass, and gives a column for each target."""

    def __init__(self, model: object, terms: dict[str, Any], groups: object) -> None:
        self._model, self._groups, self._keywords = model, groups, terms

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(vars(self).get("_model"), name)
        if name not in _PREDICTING:
            return attribute
        transformers, last = unwrap(self._model)

        @wraps(attribute)
        def method(X: object, *arguments: object, **keywords: object) -> object:
            X = transformed(transformers, X, self._groups)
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
    # At an `l1_ratio` of 1, no trace norm is left to have components.
    l1_ratio = getattr(estimator, "l1_ratio_", getattr(estimator, "l1_ratio", 0.0))
    if not hasattr(estimator, "components_") or l1_ratio == 1:
        return False
    shape = estimator.coef_.reshape(-1, *estimator.sample_shape_).shape
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    is_matrix = len(long_axes) == 2 and len(getattr(estimator, "output_ranks_", ())) < 2
    return not (is_matrix and mode + 1 in long_axes)


def _last_step_has(method: str, model: Pipeline) -> bool:
    return hasattr(unwrap(model)[1], method)


class ExtendedPipeline(Pipeline):  # type: ignore[misc]
    """A pipeline that also gives its last step's intervals or survival curves."""

    @available_if(partial(_last_step_has, "predict_interval"))
    def predict_interval(
        self, X: ArrayLike, level: float = 0.9, **keywords: object
    ) -> tuple[Floats, Floats]:
        """Transform X, and return the last step's `(lower, upper)`."""
        steps, last = unwrap(self)
        lower, upper = last.predict_interval(transformed(steps, X), level, **keywords)
        return lower, upper

    @available_if(partial(_last_step_has, "predict_survival_function"))
    def predict_survival_function(self, X: ArrayLike, times: ArrayLike, **keywords: object) -> Any:
        """Transform X, and return the last step's chances of survival."""
        steps, last = unwrap(self)
        return last.predict_survival_function(transformed(steps, X), times, **keywords)


def chained(steps: list[tuple[str, Any]]) -> Pipeline:
    """Return a pipeline of named steps, with all the ways to predict that the last one has."""
    plain = Pipeline(steps)
    has_more = any(_last_step_has(name, plain) for name in _BEYOND_A_PIPELINE)
    return ExtendedPipeline(steps) if has_more else plain


def _after_the_step(name: str) -> property:
    """Return the estimator's method, if it has it, with the first step applied to its X."""

    def bind(model: Prefixed) -> object:
        (_, step), (_, estimator) = model.steps
        method = getattr(estimator, name)

        @wraps(method)
        def call(X: ArrayLike, *arguments: object, **keywords: object) -> object:
            return method(step.transform(X), *arguments, **keywords)

        return call

    return property(bind)


class Prefixed(Pipeline):  # type: ignore[misc]
    """A pipeline of one step and an estimator or transformer, which can be used as the latter.

    It has the estimator's parameters and fitted attributes, such as `coef_`, and its methods take
    the estimator's keywords, such as `covariates`. A program therefore need not know whether the
    model that it loads starts with a mask, or cuts recordings into epochs.
    """

    predict = _after_the_step("predict")
    predict_interval = _after_the_step("predict_interval")
    predict_survival_function = _after_the_step("predict_survival_function")
    predict_proba = _after_the_step("predict_proba")
    predict_log_proba = _after_the_step("predict_log_proba")
    decision_function = _after_the_step("decision_function")
    score = _after_the_step("score")
    bic = _after_the_step("bic")

    def fit(self, X: ArrayLike, y: object = None, *arguments: object, **keywords: object) -> Self:
        """Fit both steps. The estimator's keywords may have its step's name in front."""
        (_, step), (_, estimator) = self.steps
        bare = {name.rpartition("__")[2]: value for name, value in keywords.items()}
        estimator.fit(step.fit_transform(X), y, *arguments, **bare)
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters: dict[str, Any] = super().get_params(deep)
        return unwrap(self)[1].get_params(deep=False) | parameters if deep else parameters

    def __getitem__(self, index: int | str | slice) -> BaseEstimator:
        # A slice lacks the first step or the estimator, so it is an ordinary pipeline.
        return Pipeline(self.steps)[index]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "steps":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(unwrap(self)[1], name)

    def __setattr__(self, name: str, value: object) -> None:
        ours = name.startswith("_") or name in Pipeline([]).get_params(deep=False)
        if ours:
            super().__setattr__(name, value)
        else:
            setattr(unwrap(self)[1], name, value)


def prefixed(step: BaseEstimator, model: BaseEstimator) -> Pipeline:
    """Put a fitted step before a model that was fitted to what it gives.

    It joins a pipeline's first step, so that every step keeps its name and its position.
    """
    if type(model) in (Pipeline, ExtendedPipeline):
        (name, first), *rest = model.steps
        return chained([(name, prefixed(step, first)), *rest])
    return Prefixed(make_pipeline(step, model).steps)
