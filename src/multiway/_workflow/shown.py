"""The linear model that figures, tables and tests are of: for a stack, its strongest view."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from multiway._data.covariates import Covariates
from multiway._data.multiblock import blocks_of, has_block, split_blocks
from multiway._estimators.pipelines import unwrap
from multiway._fitting.grouping.decision import Grouping, says_none
from multiway._stack.members import KERNEL
from multiway._stack.model import Stack, readable, strongest_view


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
        rows, groups = np.flatnonzero(has_block(blocks[name])), shown.groups
        if not (groups is None or says_none(groups)):
            groups = (groups if isinstance(groups, Grouping) else np.asarray(groups))[rows]
        covariates = Covariates.like(stack, shown.covariates, len(X), shown.offset)[rows]
        y = y if y is None else np.asarray(y)[rows]
        return replace(shown, X=blocks[name][rows], y=y, groups=groups, **covariates.keywords)
