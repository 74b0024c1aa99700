"""What the user chooses for a run: the transformers, the estimator and the folds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer_names
from sklearn.pipeline import Pipeline, make_pipeline

from multiway._base.names import first_few
from multiway._base.warnings import warn
from multiway._estimators.pipelines import unwrap
from multiway._evaluation.contenders import tuned_model
from multiway._objective.named_losses import LOSSES
from multiway.io._study.dataset import Dataset
from multiway.preprocessing import (
    BandCovariances,
    FrameSampler,
    Morlet,
    TangentSpace,
    TensorImputer,
    TensorScaler,
)

_TRACE_NORM_OPTIONS = ("norm", "l1_ratio", "ridge", "low_rank_outputs")

Step = TypeVar("Step")


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """The transformers, which are built once the file has told its sampling frequency."""

    impute: bool = False
    bands: Sequence[tuple[float, float]] = ()
    morlet: Sequence[float] = ()
    sfreq: float | None = None
    crop: tuple[float, float] | None = None
    tangent: bool | None = None
    recentre: str | None = None
    frames: int | None = None
    frame_size: int | tuple[int, ...] | None = None
    frame_axis: int | None = None
    scale: str = "none"

    def __post_init__(self) -> None:
        for flag, value, parent, given in (
            ("--sfreq", self.sfreq, "--bands or --morlet", self.bands or self.morlet),
            ("--recentre", self.recentre, "--bands or --tangent", self._is_tangent),
            ("--crop", self.crop, "--bands", self.bands),
            ("--frame-size", self.frame_size, "--frames", self.frames),
            ("--frame-axis", self.frame_axis, "--frames", self.frames),
        ):
            if value is not None and not given:
                raise ValueError(f"{flag} has no effect without {parent}.")
        if (self.bands or self.morlet) and self.frames:
            flag = "--bands" if self.bands else "--morlet"
            raise ValueError(f"{flag} is for EEG and --frames is for video; give one of them.")
        if self.morlet and (self.bands or self.tangent):
            raise ValueError("--morlet gives power, and --bands and --tangent need covariances.")

    @property
    def _is_tangent(self) -> bool:
        return bool(self.bands) if self.tangent is None else self.tangent

    @property
    def needs_memory(self) -> str | None:
        """The first flag whose step cannot read X in blocks."""
        given: dict[str, object] = {
            "--bands": self.bands,
            "--frames": self.frames,
            "--tangent": self.tangent,
        }
        given["--morlet"] = self.morlet
        return next((flag for flag, value in given.items() if value), None)

    def build(self, data: Dataset) -> Pipeline | None:
        steps: list[BaseEstimator] = [TensorImputer()] if self.impute else []
        if self.bands or self.morlet:
            steps.append(self._spectral_step(data))
        if self.frames:
            size: Any = 20 if self.frame_size is None else self.frame_size
            axis = -1 if self.frame_axis is None else self.frame_axis
            steps.append(FrameSampler(self.frames, size, axis))
        if self._is_tangent:
            steps.append(TangentSpace(recentre=self.recentre or False))
        if self.scale != "none":
            steps.append(TensorScaler(per_entry=self.scale == "per-entry"))
        return make_pipeline(*steps) if steps else None

    def _spectral_step(self, data: Dataset) -> BaseEstimator:
        flag = "--bands" if self.bands else "--morlet"
        sfreq = self.sfreq or data.sfreq
        if not sfreq:
            raise ValueError(f"{flag} needs the sampling frequency in Hz: give --sfreq.")
        if data.epocher is not None and data.epocher.baseline:
            warn(f"--baseline has no effect with {flag}, which ignores the mean of an epoch.")
        if passband := getattr(data.epocher, "passband_", None):
            self._check_passband(flag, *passband)
        if self.bands:
            return BandCovariances(sfreq, list(self.bands), window=self.crop)
        # Power changes little within one cycle of the highest frequency.
        return Morlet(sfreq, list(self.morlet), decim=max(1, int(sfreq / max(self.morlet))))

    def _check_passband(self, flag: str, low: float, high: float) -> None:
        spans = self.bands or [(own, own) for own in self.morlet]
        if lost := [span for span in spans if span[1] < low or span[0] > high]:
            listed = first_few("-".join(f"{edge:g}" for edge in dict.fromkeys(own)) for own in lost)
            warn(
                f"{flag} asks for {listed} Hz, but the filters and the sampling rate leave only "
                f"{low:g} to {high:g} Hz. See --filter and --resample."
            )


@dataclass(frozen=True, kw_only=True)
class Validation:
    """The folds that score and tune, and how many fits run at once."""

    folds: int = 5
    inner_folds: int | None = None
    scoring: str | None = None
    shuffle: bool = False
    seed: int = 0
    jobs: int | None = None

    def __post_init__(self) -> None:
        if self.scoring is not None and self.scoring not in get_scorer_names():
            raise ValueError(
                f"--scoring {self.scoring} is not a scikit-learn scorer. Common ones are accuracy, "
                "balanced_accuracy, roc_auc, neg_log_loss, r2 and neg_mean_absolute_error."
            )
        if self.jobs == 0:
            raise ValueError("--jobs must be a count, or -1 for one per core.")


@dataclass(frozen=True)
class ModelChoice:
    """An estimator that tunes itself, which is built once the labels have told the task."""

    family: str = "default"
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """Keywords of the family's estimators."""

    @classmethod
    def of(cls, family: str | None, parameters: Mapping[str, Any]) -> ModelChoice:
        """Check that the parameters suit the family. Those of a trace norm imply it."""
        for_norms = [name for name in _TRACE_NORM_OPTIONS if name in parameters]
        family = family or ("trace-norm" if for_norms else "default")
        if for_norms and family != "trace-norm":
            flag = for_norms[0].replace("_", "-")
            raise ValueError(f"--{flag} is for trace norms, not for --model {family}.")
        if "ranks" in parameters and family not in ("cp", "tucker"):
            raise ValueError(f"--rank needs --model cp or tucker; {family} finds its own ranks.")
        if "delta" in parameters and parameters.get("loss") != "huber":
            raise ValueError("--delta has no effect without --loss huber.")
        return cls(family, parameters)

    @property
    def task(self) -> str | None:
        """The task that the loss implies."""
        if (loss := self.parameters.get("loss")) is None:
            return None
        if loss not in LOSSES:
            regression, classification = (
                ", ".join(name for name, kind in LOSSES.items() if kind.task == task)
                for task in ("regression", "classification")
            )
            raise ValueError(
                f"--loss takes {regression} for regression, or {classification} for "
                f"classification; got {loss!r}."
            )
        return LOSSES[loss].task

    def build(self, data: Dataset, validation: Validation) -> BaseEstimator:
        """Return the estimator, which is by default the one that `compare` fits."""
        given = dict(self.parameters)
        if self.task not in (None, data.task):
            raise ValueError(
                f"--loss {given['loss']} is for {self.task}, but the task is {data.task}."
            )
        if given.get("class_weight") and data.task != "classification":
            raise ValueError("--balanced weights classes, but the task is regression; see --task.")
        if given.get("low_rank_outputs") and len(data.description["classes"] or ()) < 3:
            raise ValueError(
                "--low-rank-outputs needs three or more classes; one output has no rank."
            )
        for name in ("alphas", "eps"):
            if self.family == "default" and given.pop(name, None):
                warn(f"--{name} has no effect on the default model, which has its own grid.")
        return tuned_model(
            self.family, data.task, cv=validation.inner_folds, scoring=validation.scoring, **given
        )


def find_step(model: BaseEstimator, kind: type[Step]) -> Step | None:
    """Return the model's transformer of this class."""
    return next((step for step in unwrap(model)[0] if isinstance(step, kind)), None)
