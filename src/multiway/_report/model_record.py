"""The section of a record that describes the fitted model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeAlias

PerOutput: TypeAlias = Any
"""One value or, for a model with several outputs, a list of them."""


@dataclass(frozen=True, kw_only=True)
class Effect:
    """A quantity among the covariates, or a category against its reference."""

    name: str
    category: str | None
    reference: str | None
    effect: PerOutput
    """The model's own coefficient. The rest is from `covariate_effects`, if that was run."""
    estimate: PerOutput = None
    low: PerOutput = None
    high: PerOutput = None
    tied_to_X: PerOutput = None
    withheld: str | None = None
    """Why it has no interval, or "" if it has one."""


@dataclass(frozen=True)
class Step:
    """A transformer in words that can follow "the samples were", and the work to cite for it."""

    text: str
    source: str | None = None
    difference: str | None = None
    """How it differs from that work, in a sentence."""


@dataclass(frozen=True)
class MaskSize:
    n_kept: int
    n_entries: int


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """What was done to the samples before a model saw them. Steps without effect are left out."""

    epochs: str | None
    """In words that can follow "the data were"."""
    mask: MaskSize | None
    steps: list[Step]


@dataclass(frozen=True, kw_only=True)
class ModelSummary(Preparation):
    """What every fitted model has. Its subclasses add what each family chose."""

    estimator: str
    family: str
    """As `--model` names it."""
    loss: str
    delta: PerOutput
    class_weight: Any
    classes: list[Any] | None
    target_names: list[str] | None
    target_shape: list[int] | None
    sample_shape: list[int]
    mode_names: list[str]
    modes: list[str]
    """Each mode's size and labels, in words."""
    preprocessing: list[str]
    ranks: list[int]
    output_ranks: list[int] | None
    n_nonzero: int
    n_coefficients: int
    covariates: list[Effect]
    n_imputed: int = 0
    """How many samples lacked a covariate."""
    has_offset: bool = False
    seconds: float | None = None

    @property
    def has_effect_intervals(self) -> bool:
        return any(term.tied_to_X is not None for term in self.covariates)


@dataclass(frozen=True, kw_only=True)
class DefaultModelSummary(ModelSummary):
    description: str
    blend: list[dict[str, Any]]
    is_cut: bool
    """Whether the blend was cut to lower ranks than it had."""


@dataclass(frozen=True, kw_only=True)
class ViewSummary:
    block: str
    view: str
    weight: float
    signal: str | None
    """Where it is, in words, if the view can be read and predicts better than no X."""


@dataclass(frozen=True, kw_only=True)
class StackSummary(ModelSummary):
    """The fields about modes, ranks and covariates are those of the `shown` view."""

    views: list[ViewSummary]
    shown: ViewSummary
    telling: list[ViewSummary]
    """Those whose signal is worth naming."""
    left_out: list[str]
    imputed: list[str]
    """The blocks in which missing values were filled."""

    @property
    def has_blocks(self) -> bool:
        return len({view.block for view in self.views}) > 1

    def name_of(self, view: ViewSummary) -> str:
        return f"the {view.view} view" + f" of {view.block}" * self.has_blocks


@dataclass(frozen=True, kw_only=True)
class FactorSummary(ModelSummary):
    alpha: float
    objective: float


@dataclass(frozen=True, kw_only=True)
class TraceNormSummary(ModelSummary):
    norm: str | int
    alpha: float
    l1_ratio: float
    ridge: float
    objective: float
    dual_gap: float
    relative_gap: float
    ranks_of_sum: list[int] | None
    """The coefficients' own, if `ranks` are those of a latent norm's parts."""
