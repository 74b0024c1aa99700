"""A model file, with what `fit` keeps beside the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator

from multiway._estimators.pipelines import unwrap
from multiway._report import describe_model
from multiway._report.record import Effect, Record, from_plain
from multiway.inspection import OutlierDetector
from multiway.io._model_files.migration import is_of_fit
from multiway.io._model_files.saving import load, read_metadata


@dataclass(frozen=True)
class SavedModel:
    """A file that Python saved has only the model, and a record that describes nothing else."""

    model: BaseEstimator
    record: Record
    reading: dict[str, Any]
    detector: OutlierDetector | None

    @classmethod
    def open(cls, path: Path, mode_names: Sequence[str] = ()) -> SavedModel:
        model, metadata = load(path), read_metadata(path)
        if not hasattr(unwrap(model)[1], "coef_"):
            raise ValueError(
                f"{path} holds no fitted estimator; save one, or a pipeline ending in one."
            )
        detector = metadata.get("outliers")
        detector = detector if isinstance(detector, OutlierDetector) else None
        if not is_of_fit(metadata):
            return cls(
                model, Record(model=describe_model.of_model(model, mode_names)), {}, detector
            )
        run, reading = metadata["run"], metadata["reading"]
        seconds, names = run["model"]["seconds"], run["model"].get("mode_names", ())
        effects = from_plain(run["model"]["covariates"], list[Effect])
        record = from_plain(run | {"model": None}, Record)
        # The model speaks for itself, except for what only its run could know.
        summary = describe_model.of_model(model, mode_names or names)
        summary = replace(summary, seconds=seconds, covariates=effects)
        return cls(model, replace(record, model=summary), reading, detector)
