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
from multiway._report import relevance
from multiway._stack.members import KERNEL
from multiway._stack.model import Stack, readable, strongest_view
from multiway.inspection import Significance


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

    def tests(self, random_state: int = 0) -> list[Significance]:
        """Test its entries. Picking the view was one more chance of a finding for each other."""
        tests = relevance.find(self.model, self.X, self.y, random_state=random_state, **self.design)
        count = self.n_candidates
        note = f"p is multiplied by {count}, for the views among which this one was picked."
        return (
            [
                replace(
                    test,
                    p_values=np.minimum(test.p_values * count, 1.0),
                    smallest_p=min(test.smallest_p * count, 1.0),
                    notes=(*test.notes, note),
                )
                for test in tests
            ]
            if count > 1
            else tests
        )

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
