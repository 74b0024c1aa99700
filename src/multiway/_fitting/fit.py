"""What is fitted, and what every fit and every search returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from multiway._base.parameters import check_count, check_option, check_positive
from multiway._base.types import Floats, Shape
from multiway._data.covariates import Levels
from multiway._fitting.observations import Observations
from multiway._fitting.targets import DataTerm


@dataclass(frozen=True, kw_only=True)
class Fit:
    """A linear predictor in the user's units; one output has no axis of its own."""

    coef: Floats
    intercept: Floats | float
    covariate_coef: Floats
    covariate_levels: Levels
    sample_shape: Shape
    details: Mapping[str, Any] = field(default_factory=dict)
    """What only some fits have, such as `classes`, `alpha` or `ranks`. `LinearModel` lists them."""

    def adding(self, **details: Any) -> Fit:
        """Return the fit with more details. None marks one that does not apply."""
        given = {name: value for name, value in details.items() if value is not None}
        return replace(self, details={**self.details, **given})

    def attributes(self) -> dict[str, Any]:
        """Return the predictor and the details, under the names that estimators give them."""
        predictor = {name: value for name, value in vars(self).items() if name != "details"}
        return {f"{name}_": value for name, value in {**predictor, **self.details}.items()}


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """The parameters of one family of models, named as its estimators name them."""

    solvers: ClassVar[Collection[str]] = ("auto",)

    term: DataTerm
    tol: float = 1e-4
    max_iter: int
    solver: str = "auto"
    device: str | None = None

    def __post_init__(self) -> None:
        check_option("solver", self.solver, self.solvers)
        check_positive("tol", self.tol)
        check_count("max_iter", self.max_iter)

    @abstractmethod
    def fit(self, observed: Observations) -> Fit: ...
