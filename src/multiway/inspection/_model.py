"""Finding the estimator, and the steps before it, in the model that a user passes."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from multiway._base.types import Floats
from multiway._data.axes import Axes, unknown_axes
from multiway._data.samples import Samples
from multiway._data.wrapping import wrap_like
from multiway._estimators.linear import LinearModel
from multiway._estimators.pipelines import transformed, unwrap
from multiway._stack.model import Stack
from multiway.io._eeg.epocher import Epocher
from multiway.preprocessing import (
    Log,
    Mask,
    Recentre,
    SavitzkyGolay,
    StandardNormalVariate,
    TangentSpace,
    TensorImputer,
    TensorScaler,
)
from multiway.preprocessing._transformer import axes_after


def final_estimator(model: object) -> LinearModel:
    """Return the fitted estimator that a model is, or ends in."""
    last = unwrap(model)[1]
    if isinstance(last, Stack):
        raise TypeError(
            "A stack has a tensor for each view. Give one of its estimators_, such as "
            "model.estimators_['X', 'linear'], and that block of X."
        )
    if not isinstance(last, LinearModel):
        hint = " Pass its best_estimator_." if hasattr(last, "best_estimator_") else ""
        raise TypeError(
            "model must be a fitted multiway estimator, or a Pipeline that ends in one; "
            f"got {type(last).__name__}.{hint}"
        )
    check_is_fitted(last)
    return last


def model_axes(model: object) -> Axes:
    """Return an axis for each mode of the estimator's samples, with all that any step knows."""
    estimator, axes = final_estimator(model), axes_after(unwrap(model)[0])
    return estimator.axes_ or axes or unknown_axes(len(estimator.sample_shape_))


def split_steps(model: object, *, of_pattern: bool) -> tuple[list[Any], list[Any]]:
    """Return the first steps, and the last ones, through which weights or a pattern go back."""
    steps = unwrap(model)[0]
    count = len(steps)
    if of_pattern:
        while count and isinstance(steps[count - 1], Recentre | TangentSpace | TensorScaler):
            count -= 1
    elif steps and isinstance(steps[-1], TensorScaler):
        count -= 1
    return steps[:count], steps[count:]


def effective_coefficients(model: object) -> Floats:
    """Return the coefficients without the scaling, and zero where a mask hides the samples."""
    steps, scalers = split_steps(model, of_pattern=False)
    coef = np.asarray(unwrap(model)[1].coef_ / (scalers[0].scale_ if scalers else 1.0))
    # A low-rank tensor has values outside the mask too, but they never meet any data.
    for step in steps if keeps_entries(model) else ():
        coef = np.where(step.mask_, coef, 0.0) if isinstance(step, Mask) else coef
    return coef


def keeps_entries(model: object) -> bool:
    """Tell whether each coefficient belongs to one entry of the samples as they were read."""
    keepers = Epocher, Log, Mask, SavitzkyGolay, StandardNormalVariate, TensorImputer, TensorScaler
    return all(isinstance(step, keepers) for step in unwrap(model)[0])


def features(model: object, X: object, groups: object = None) -> Samples:
    """Return X as the estimator sees it, unread if it is on disk or on a cluster."""
    estimator = final_estimator(model)
    X = transformed(unwrap(model)[0], X, groups)
    return wrap_like(estimator, X, estimator.sample_shape_).for_numpy()


def with_output_axis(tensor: Floats, estimator: LinearModel) -> Floats:
    """View a tensor that is shaped like `coef_` as `(n_outputs, *sample_shape)`."""
    return tensor.reshape(-1, *estimator.sample_shape_)
