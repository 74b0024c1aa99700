"""The flat model and the covariates alone, for what scikit-learn's solvers cannot fit.

That is grades, survival times, and anything with an offset. The default model's solver fits them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from multiway._estimators.linear import CrossValidated
from multiway._estimators.tensor import TensorClassifier, TensorRegressor, TensorSurvival
from multiway._fitting.blend.candidates import FLAT
from multiway._fitting.blend.centred import CentredData
from multiway._fitting.blend.model import Blend
from multiway._fitting.blend.search import search_blend
from multiway._fitting.fit import Fit
from multiway._fitting.observations import Observations


@dataclass(eq=False, repr=False, kw_only=True)
class _Ridge(CrossValidated):
    """Ridge regression on the entries, as they are or standardised, whichever predicts better."""

    uses_X: bool = True

    def _solve(self, model: Blend, observed: Observations) -> Fit:
        if not self.uses_X:
            return CentredData(observed, model).data.null_fit()
        fit = search_blend(model, observed, self._tuning(), FLAT).fit
        return replace(fit, details={k: v for k, v in fit.details.items() if k != "ranks"})


@dataclass(eq=False, repr=False, kw_only=True)
class _RidgeRegressor(_Ridge, TensorRegressor):
    pass


@dataclass(eq=False, repr=False, kw_only=True)
class _RidgeClassifier(_Ridge, TensorClassifier):
    pass


@dataclass(eq=False, repr=False, kw_only=True)
class _RidgeSurvival(_Ridge, TensorSurvival):
    pass


_RIDGES = {
    TensorRegressor: _RidgeRegressor,
    TensorClassifier: _RidgeClassifier,
    TensorSurvival: _RidgeSurvival,
}


def baseline_of(default: Any, *, uses_X: bool) -> Any:
    """Return the flat model with a default model's loss and settings, or the one without X."""
    return _RIDGES[type(default)](**default.get_params(), uses_X=uses_X)
