"""The linear model that figures, tables and tests are of: for a stack, its strongest view."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas
from sklearn.base import BaseEstimator

from multiway._base.types import Indices
from multiway._data.covariates import Covariates
from multiway._data.multiblock import blocks_of, has_block, split_blocks
from multiway._data.wrapping import wrap
from multiway._estimators.pipelines import unwrap
from multiway._evaluation.evaluate import imputes_covariates, task_of
from multiway._fitting.blend.far_samples import far_rows
from multiway._fitting.grouping.decision import Grouping, says_none
from multiway._fitting.observations import Observations
from multiway._stack.members import KERNEL
from multiway._stack.model import Stack, readable, strongest_view
from multiway.inspection._model import features
from multiway.io._formats.recordings import is_recording


@dataclass(frozen=True)
class Shown:
    """A linear model, with those samples that it takes."""

    model: BaseEstimator
    X: Any = None
    y: Any = None
    groups: Any = None
    covariates: Any = None
    offset: Any = None
    n_candidates: int = 1
    """How many views it was picked from."""
    n_left_out: int = 0

    @property
    def design(self) -> dict[str, Any]:
        return {"groups": self.groups, "covariates": self.covariates, "offset": self.offset}

    @classmethod
    def of(cls, model: BaseEstimator, X: Any = None, y: Any = None, **design: Any) -> Shown:
        shown, stack = cls(model, X, y, **design), unwrap(model)[1]
        if not isinstance(stack, Stack):
            return shown
        count = sum(view != KERNEL for _, view in stack.estimators_)
        shown = replace(shown, model=readable(model), n_candidates=max(count, 1))
        if not blocks_of(X):
            return shown
        name, blocks = strongest_view(stack)[0], split_blocks(X)
        if name not in blocks:
            raise ValueError(f"X lacks the block {name!r}, whose pattern is shown.")
        block = blocks[name]
        return replace(shown, X=block)._of_rows(np.flatnonzero(has_block(block)))

    def without(self, far: Sequence[int]) -> Shown:
        """Leave out the samples that the fit did, which alone would decide a pattern or a test."""
        if not len(far):
            return self
        return replace(self._of_rows(np.delete(np.arange(len(self.y)), far)), n_left_out=len(far))

    def far_rows(self) -> list[int]:
        """Return the samples that a fit of this model to them leaves out."""
        estimator = unwrap(self.model)[1]
        if self.y is None or is_recording(self.X) or not hasattr(estimator, "blend_"):
            return []
        observed = Observations.read(
            features(self.model, self.X, self.groups),
            self.y,
            task_of(self.model, self.y),
            covariates=self.covariates,
            offset=self.offset,
            impute_covariates=imputes_covariates(self.model),
        )
        return list(far_rows(observed.grouped(self.groups)))

    def _of_rows(self, rows: Indices) -> Shown:
        X, y, groups = self.X, self.y, self.groups
        if not (groups is None or says_none(groups)):
            groups = (groups if isinstance(groups, Grouping) else np.asarray(groups))[rows]
        covariates = Covariates.like(unwrap(self.model)[1], self.covariates, len(X), self.offset)
        if y is not None:
            y = y[rows] if isinstance(y, pandas.Categorical) else np.asarray(y)[rows]
        if isinstance(X, list):
            X = [X[row] for row in rows]
        else:
            X = wrap(X, finite=False).take(rows).unwrapped()
        return replace(self, X=X, y=y, groups=groups, **covariates[rows].keywords)
