"""Targets that are quantities."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.utils import RegressorTags, Tags, TargetTags

from multiway._base.types import Floats, Values
from multiway._data.columns import refuse_where
from multiway._fitting.task.base import Task
from multiway._objective.named_losses import LOSSES


@dataclass(frozen=True)
class Regression(Task):
    """One or several numbers for each sample."""

    name = title = "regression"
    is_numeric = True
    default_loss = LOSSES["squared"]
    measures = ("r2", "rmse", "bias")

    def check(self, y: Values) -> Floats:
        try:
            numbers = y.astype(np.float64)
        except (TypeError, ValueError) as error:
            message = f"y must be numeric for regression; use a classifier. {error}"
            raise ValueError(message) from None
        if numbers.size == 0:
            raise ValueError(f"y has shape {y.shape}: there are no targets.")
        refuse_where(~np.isfinite(numbers), "y", "NaN or infinity")
        return numbers

    def best_constants(self, y: Values) -> Floats:
        return np.asarray(y.mean(axis=0, keepdims=True))

    def default_scoring(self, y: Values, *, can_rank: bool = True) -> str:
        return "r2"

    def scoring_advice(self, y: Values) -> str:
        return "numbers; use one such as r2 or neg_mean_absolute_error"

    def estimator_tags(self) -> Tags:
        return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())


REGRESSION = Regression()
