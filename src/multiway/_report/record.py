"""The record of a run. Its fields are the keys of `--json`, and a model file keeps them."""

from __future__ import annotations

import math
import platform
import re
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, is_dataclass
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from cattrs import Converter

from multiway._base.types import Values
from multiway._base.version import __version__
from multiway._evaluation.formatting import score_name
from multiway._evaluation.measures import Measure
from multiway._evaluation.results import ModelScore
from multiway._report.model_record import ModelSummary, Preparation

Origins: TypeAlias = Mapping[str, Values]
"""Columns with a row for each sample, named as the fields of `Sample`."""
Section = TypeVar("Section")


@dataclass(frozen=True, kw_only=True)
class DataSummary:
    """What was read, as in `Dataset.description`."""

    n_samples: int
    task: str
    target: str
    classes: dict[str, int] | None
    """The number of samples in each."""
    range: tuple[float, float] | None
    targets: list[str] | None = None
    """Their names, if there are several."""
    file: str
    labels: str | None = None
    variable: str | None = None
    sample_axis: int | None = None
    sample_shape: list[int] | None
    """None if the samples differ in shape."""
    in_place: bool = False
    how: list[str]
    groups: str | None = None
    n_groups: int | None = None
    within: str | None = None
    covariates: dict[str, list[str] | None] = field(default_factory=dict)
    """Each one's categories, or None for a quantity."""
    long_steps: list[str] | None = None
    """What was done to the rows, in clauses, if X was a long table."""
    event: str | None = None
    n_events: int | None = None
    landmark: float | None = None
    exposure: str | None = None


@dataclass(frozen=True, kw_only=True)
class Folds:
    """How the samples were split, beside what `Score` says."""

    inner_folds: int | None
    """None if each compared model had its usual number."""
    shuffle: bool
    seed: int
    grouping: str | None = None
    """Which samples were kept together, and why."""
    ties: list[str] = field(default_factory=list)
    """The clauses of that line which are not about named groups."""
    doubts: list[str] = field(default_factory=list)
    """What else could explain the result, in sentences."""


@dataclass(frozen=True, kw_only=True)
class Sample:
    """A sample's index, and where it is in the user's files."""

    sample: int
    row: int | None = None
    id: str | None = None
    name: str | None = None
    subject: str | None = None
    session: str | None = None
    run: str | None = None
    onset: str | None = None

    @classmethod
    def at(cls, index: int, origins: Origins, **details: Any) -> Self:
        place = {name: column[index] for name, column in origins.items()}
        return cls(**plain({"sample": index, **place, **details}))

    @property
    def place(self) -> str:
        """Its file, or else its row from 1 and any id."""
        row = f"row {self.row or self.sample + 1}"
        title = "id " * str(self.id).isdecimal()
        where = short_name(self.name or (f"{row}, {title}{self.id}" if self.id else row))
        return f"{where} at {self.onset} s" if self.onset else where


def short_name(name: str) -> str:
    """Leave out the folders of a BIDS file, which its name repeats."""
    return re.sub(r".*/(?=sub-[^/]*_[^/]*$)", "", name)


@dataclass(frozen=True, kw_only=True)
class UnusualSample(Sample):
    reason: str
    is_left_out: bool = False
    """Whether the fit gave it no weight."""
    matters: bool = True
    """Whether it is grossly unlike the others, or changes the score. Only those are listed."""


@dataclass(frozen=True, kw_only=True)
class DominantError(Sample):
    """A sample that alone makes most of a target's squared error."""

    target: int
    share: float
    r2_of_others: float


@dataclass(frozen=True, kw_only=True)
class GroupRow:
    group: Any
    score: float
    n_samples: int


@dataclass(frozen=True, kw_only=True)
class ViewScore:
    """What one view of a stack scores alone, or all those of a block."""

    block: str
    view: str
    score: float
    n_samples: int


@dataclass(frozen=True, kw_only=True)
class Rival:
    """Another model's score, and the p-value of its difference from ours."""

    model: str
    value: float
    interval: tuple[float, float] | None
    p_value: float


@dataclass(frozen=True, kw_only=True)
class Score:
    """One model's held-out score, as in `Evaluation`, and the models that it was compared with."""

    metric: str
    model: str
    value: float
    interval: tuple[float, float] | None
    interval_over: str | None = None
    chance: float
    n_folds: int
    mean: float
    std: float
    p_value: float | None = None
    smallest_p: float | None = None
    n_permutations: int = 0
    test: str | None = None
    measures: dict[str, Measure] = field(default_factory=dict)
    unequal_classes: bool = False
    is_levelled: bool = False
    within_subjects: bool = False
    by_group: list[GroupRow] = field(default_factory=list)
    by_view: list[ViewScore] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    dominant_errors: list[DominantError] = field(default_factory=list)
    commonest_prediction: float | None = None
    """How often the commonest class is predicted, if the others hardly ever are."""
    models: list[ModelScore] = field(default_factory=list)
    """The best first."""
    against: dict[str, float] = field(default_factory=dict)
    """The p-value of this model's difference from each of the others."""
    rivals_by_target: list[list[Rival]] = field(default_factory=list)
    """The other models' R squared, for each of several targets."""
    paired_over: str = "folds"
    """What the tests between models take as their units, or else "subjects"."""
    notes: list[str] = field(default_factory=list)
    """About the other models."""
    n_candidates: int = 0
    """How many models this one was picked from for its score; 0 if it was chosen beforehand."""
    without_X: str = "the covariates alone"
    """What a text calls the model "covariates", which may have an offset too, or only that."""

    @property
    def name(self) -> str:
        return score_name(self.metric, self.measures)

    def row(self, model: str) -> ModelScore | None:
        return next((row for row in self.models if row.model == model), None)


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Which slices of a mode, or which entries, are related to the target."""

    mode: str | None
    """None for the entries."""
    target: str | None = None
    """One of several targets, if it was tested alone."""
    n_tested: int
    n_significant: int
    significant: list[str]
    is_complete: bool
    """Whether `significant` lists them all."""
    strongest: str | None = None
    """The significant slice or entry with the largest statistic."""
    is_by_index: bool = False
    """Whether the slices have no labels, so that they are called by their indices from 0."""
    is_higher: bool | None = None
    """Whether that entry rises with the target, if the test has a direction."""
    n_permutations: int
    against: str | None = None
    """The shuffles or flips, in words."""
    smallest_p: float
    notes: list[str]
    n_subjects: int = 0
    """How many the target varies in, if they were the evidence."""
    subjects: str = "subjects"
    """What a text calls them."""
    across_subjects: bool = False


@dataclass(frozen=True, kw_only=True)
class Along:
    """The score at each position of a mode, as in `EvaluationAlong`. The lists run over those."""

    mode: str
    unit: str | None
    metric: str
    positions: list[Any]
    scores: list[float]
    intervals: list[tuple[float, float]]
    p_values: list[float] | None
    chance: float
    baseline: float
    width: int
    model: str
    is_ordered: bool
    across_subjects: bool
    answers: list[str]
    """The peak and the findings, in sentences."""
    test: str | None
    test_of_pairs: str | None
    is_generalised: bool
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Spectrum:
    mode: int
    name: str
    rank: int
    values: list[float]


def _versions() -> dict[str, str]:
    # A library that reads files is imported only when one of its kind is read.
    used = [name for name in ("numpy", "scipy", "sklearn", "mne", "nibabel") if name in sys.modules]
    return {"python": platform.python_version()} | {n: sys.modules[n].__version__ for n in used}


@dataclass(frozen=True, kw_only=True)
class Record:
    """What `fit`, `compare` or `inspect` did and found. A section that a run lacks is None."""

    version: str = __version__
    versions: dict[str, str] = field(default_factory=_versions)
    command: str | None = None
    data: DataSummary | None = None
    validation: Folds | None = None
    score: Score | None = None
    along: Along | None = None
    model: ModelSummary | None = None
    preparation: Preparation | None = None
    """What was done to the samples, if there is no model to tell it."""
    significance: list[Finding] | None = None
    untested: str | None = None
    """Why there is no `significance`, in a sentence."""
    unusual: list[UnusualSample] | None = None
    spectra: list[Spectrum] | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def unusual_that_matter(self) -> list[UnusualSample]:
        return [sample for sample in self.unusual or () if sample.matters]

    @property
    def n_left_out(self) -> int:
        """How many samples the fit gave no weight."""
        return sum(sample.is_left_out for sample in self.unusual or ())

    @property
    def covariate_names(self) -> list[str]:
        if self.model:
            return list(dict.fromkeys(term.name for term in self.model.covariates))
        return list(self.data.covariates) if self.data else []

    @property
    def target_names(self) -> list[str]:
        """The names of several targets, as far as they are known."""
        if self.model and self.model.target_shape:
            return [",".join(map(str, index)) for index in np.ndindex(*self.model.target_shape)]
        if self.data and self.data.targets:
            return self.data.targets
        return list(map(str, self.model.target_names or ())) if self.model else []


@dataclass(frozen=True, kw_only=True)
class PredictionScore:
    """How well a saved model predicts new samples that have labels."""

    metric: str
    value: float
    interval: tuple[float, float] | None
    chance: float
    n_samples: int
    n_groups: int | None
    measures: dict[str, Measure]
    targets: list[str] = field(default_factory=list)
    n_seen: int = 0
    """How many more samples were left out because the model was fitted to them."""
    n_known_groups: int = 0
    """How many of the people, or other groups, have other samples in the fit."""
    is_training: bool = False
    """Whether the model was fitted to all the samples. The value then stands alone."""


@dataclass(frozen=True, kw_only=True)
class PredictionRecord:
    """What `predict` found. In JSON the columns stand beside the other fields."""

    columns: dict[str, list[Any]]
    score: PredictionScore | None
    warnings: list[str]


def plain(value: Any) -> Any:
    """Return a record, or any part of one, in JSON's types, with None for NaN."""
    if isinstance(value, PredictionRecord):
        value = value.columns | {"score": value.score, "warnings": value.warnings}
    elif is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


_CONVERTER = Converter(forbid_extra_keys=True)
_CONVERTER.register_structure_hook(float, lambda value, _: math.nan if value is None else value)


def from_plain(value: object, kind: type[Section]) -> Section:
    """Undo `plain`."""
    return _CONVERTER.structure(value, kind)
