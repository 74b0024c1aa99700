"""Steps in front of a model, which leave the model's interface as it is."""

from __future__ import annotations

from functools import wraps
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline

from multiway._base.scikit import available_if
from multiway._base.types import Floats
from multiway._estimators.intervals import predict_interval
from multiway._estimators.pipelines import unwrap


def _gives_intervals(model: Pipeline) -> bool:
    return hasattr(unwrap(model)[1], "predict_interval")


class IntervalPipeline(Pipeline):  # type: ignore[misc]
    """A pipeline that also has its last step's `predict_interval`, which scikit-learn's lacks."""

    @available_if(_gives_intervals)
    def predict_interval(
        self, X: ArrayLike, level: float = 0.9, **keywords: object
    ) -> tuple[Floats, Floats]:
        """Transform X, and return the last step's `(lower, upper)`."""
        return predict_interval(self, X, level, **keywords)


def chained(steps: list[tuple[str, Any]]) -> Pipeline:
    """Return a pipeline of named steps, with `predict_interval` if the last of them has it."""
    plain = Pipeline(steps)
    return IntervalPipeline(steps) if _gives_intervals(plain) else plain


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
    if type(model) in (Pipeline, IntervalPipeline):
        (name, first), *rest = model.steps
        return chained([(name, prefixed(step, first)), *rest])
    return Prefixed(make_pipeline(step, model).steps)
