"""What every fit and every search returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

from multiway._base.types import Floats, Shape, Values
from multiway._data.covariates import Levels
from multiway._fitting.observations import Observations


class Model(Protocol):
    """Checked parameters, without data. Those that are left open are chosen in `fit`."""

    def fit(self, observed: Observations) -> Fit: ...


@dataclass(frozen=True, kw_only=True)
class LinearFit:
    """A linear predictor in the user's units; one output has no axis of its own."""

    coef: Floats
    intercept: Floats | float
    covariate_coef: Floats
    covariate_levels: Levels
    sample_shape: Shape
    target_shape: Shape | None = None
    classes: Values | None = None
    delta: Floats | float | None = None

    def attributes(self) -> dict[str, Any]:
        """Return the fields that apply, under the names that estimators give them."""
        return {f"{name}_": value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class Fit(LinearFit):
    """A predictor with the account of its fit. None marks what does not apply."""

    n_iter: int

    # One penalty at one weight
    alpha: float | None = None
    objective: float | None = None

    # Trace norms
    dual_gap: float | None = None
    ranks: Shape | None = None
    output_ranks: Shape | None = None
    components: Floats | None = None
    component_ranks: Shape | None = None

    # The default model
    blend: list[dict[str, Any]] | None = None
    rank_limits: Shape | None = None
    description: str | None = None

    # Factors
    factors: list[Floats] | None = None
    weights: Floats | None = None
    core: Floats | None = None

    # Searches
    cv_results: dict[str, Any] | None = None
    best_score: float | None = None
    norm: str | int | None = None
    l1_ratio: float | None = None
    ridge: float | None = None
    rank: int | Shape | None = None
    held_out_errors: Floats | None = None
    n_held_out_groups: int | None = None

    def summary(self) -> str:
        """Return the line with which a verbose fit ends."""
        if self.description is not None:
            return self.description
        gap = "" if self.dual_gap is None else f", duality gap {self.dual_gap:.2g}"
        reached = f"objective {self.objective:.6g}{gap}"
        return f"alpha={self.alpha:.4g}: {reached} after {self.n_iter} iterations"
