"""The record of a run, which `--json` prints, the report shows and the model file keeps."""

from __future__ import annotations

import math
import platform
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from multiway import __version__
from multiway._base.types import Values
from multiway._base.warnings import EmptySampleWarning
from multiway._data.axes import Axis, describe, mode_names
from multiway._estimators.pipelines import fitted_ranks, unwrap
from multiway._evaluation.comparison import Comparison
from multiway._evaluation.evaluation import Evaluation
from multiway._evaluation.measures import are_unequal
from multiway._fitting.blend import account
from multiway._workflow.steps import step_text
from multiway.inspection._model import model_axes
from multiway.io._eeg.epocher import Epocher
from multiway.io._model_files.saving import load, read_metadata
from multiway.preprocessing import Mask

Record: TypeAlias = dict[str, Any]

# Among fewer samples, one often makes most of the error by chance.
_FEW_SAMPLES = 20
# Such a sample is worth a look if its error alone takes this much from R squared.
_NOTABLE = 0.05
# Rare classes count as neglected if they are predicted for under this share of their number.
_NEGLECT = 0.25
_TUNED = ("norm", "loss", "alpha", "l1_ratio", "ridge", "delta")
_FITTED = (
    "sample_shape",
    "target_shape",
    "classes",
    *_TUNED,
    "objective",
    "dual_gap",
    "description",
)


def plain(value: object) -> Any:
    """Return the value in JSON's types, with None for NaN."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def noted_warnings() -> Iterator[list[str]]:
    """Yield a list that gains a line for each distinct warning, which is still shown at once."""
    lines: list[str] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def note(message: Warning | str, *rest: Any, **named: Any) -> None:
            line = " ".join(str(message).split())
            # The imputer counts within a fold or a shuffle, so the commands name these themselves.
            if line not in lines and not isinstance(message, EmptySampleWarning):
                lines.append(line)
                show(message, *rest, **named)

        warnings.showwarning = note
        yield lines


def run_record(command: str | None, warned: list[str], **sections: object) -> Record:
    """Join the sections. The record shares `warned`, and so gains later warnings too."""
    # A library that reads files is imported only when one of its kind is read.
    used = [name for name in ("numpy", "scipy", "sklearn", "mne", "nibabel") if name in sys.modules]
    versions = {name: sys.modules[name].__version__ for name in used}
    return {
        "version": __version__,
        "versions": {"python": platform.python_version(), **versions},
        "command": command,
        **plain(sections),
        "warnings": warned,
    }


def open_model(path: Path) -> tuple[BaseEstimator, Record, Record]:
    """Return a saved model, the record of its run and how it read X; Python saves neither."""
    model, metadata = load(path), read_metadata(path)
    if not hasattr(unwrap(model)[1], "coef_"):
        raise ValueError(
            f"{path} holds no fitted estimator; save one, or a pipeline ending in one."
        )
    if not {"run", "reading"} <= set(metadata):
        return model, {}, {}
    return model, metadata["run"], metadata["reading"]


def saved_record(model: BaseEstimator, run: Record, names: Sequence[str]) -> Record:
    """Return a model file's record, with what an earlier release or Python left out of it."""
    now, then = plain(model_record(model, names=names)), run.get("model", {})
    # The figures count the ranks of the model itself, and the text must agree with them.
    settled = {key: now[key] for key in ["ranks", *(["mode_names"] if names else [])]}
    return {"warnings": [], **run, "model": now | then | settled}


def score_record(result: Comparison, own: str, evaluation: Evaluation | None) -> Record:
    """Describe a comparison, led by the model `own` and its evaluation."""
    rows = [
        row | {"scores": scores} | _pooled(result, row["model"])
        for row, scores in zip(result.to_records(), result.scores, strict=True)
    ]
    chosen = rows[result.models.index(own)]
    return {
        "metric": result.scoring,
        "n_folds": result.scores.shape[1],
        **{key: chosen[key] for key in ("model", "mean", "std")},
        "models": rows,
        "notes": result.notes,
        **({} if evaluation is None else _evidence(evaluation)),
    }


def held_out(result: Comparison, model: str) -> Evaluation | None:
    """Return a model's evaluation, unless it has no predictions or their score is undefined."""
    try:
        return result.evaluation(model)
    except ValueError:
        return None


def evaluation_record(evaluation: Evaluation) -> Record:
    """Describe a model that was compared with no other."""
    scores = evaluation.fold_scores[~np.isnan(evaluation.fold_scores)]
    return {
        "metric": evaluation.scoring,
        "n_folds": len(evaluation.fold_scores),
        "model": "model",
        "mean": scores.mean() if len(scores) else None,
        "std": scores.std(ddof=1) if len(scores) > 1 else None,
        "models": [],
        "notes": [],
        **_evidence(evaluation),
    }


def _pooled(result: Comparison, model: str) -> Record:
    found = held_out(result, model)
    if found is None:
        return {"value": None, "interval": None}
    if model == "chance":
        return {"value": found.chance, "interval": None}
    return {"value": found.score, "interval": found.interval}


def _evidence(found: Evaluation) -> Record:
    return {
        "value": found.score,
        "interval": found.interval,
        "chance": found.chance,
        "p_value": found.p_value,
        "smallest_p": found.smallest_p,
        "n_permutations": found.n_permutations,
        "test": found.test,
        "measures": {name: asdict(own) for name, own in found.measures.items()},
        "unequal_classes": found.classes is not None and are_unequal(found.y),
        "within_subjects": found.within is not None,
        "by_group": [{"group": name, **own._asdict()} for name, own in found.by_group.items()],
        "cautions": found.notes,
        "dominant_errors": _dominant_errors(found) if found.classes is None else [],
        "commonest_prediction": None if found.classes is None else _commonest_prediction(found),
    }


def _dominant_errors(found: Evaluation) -> list[Record]:
    """Return the samples that alone make most of a target's squared error."""
    (seen,), rows = np.nonzero(found.folds >= 0), []
    y, predicted = (own.reshape(len(own), -1)[seen].T for own in (found.y, found.predictions))
    for target, errors in enumerate((predicted - y) ** 2 if len(seen) >= _FEW_SAMPLES else ()):
        worst = errors.argmax()
        others = np.delete(y[target], worst)
        if not (2 * errors[worst] > errors.sum() and np.ptp(others)):
            continue
        if errors[worst] > _NOTABLE * len(errors) * y[target].var():
            r2 = 1 - np.delete(errors, worst).mean() / others.var()
            share = errors[worst] / errors.sum()
            rows.append(
                {"target": target, "sample": seen[worst], "share": share, "r2_of_others": r2}
            )
    return sorted(rows, key=lambda row: -row["share"])


def _commonest_prediction(found: Evaluation) -> float | None:
    """Return how often the commonest class is predicted, if the others hardly ever are."""
    labels, counts = np.unique(found.y, return_counts=True)
    share = np.mean(found.predictions[found.folds >= 0] == labels[counts.argmax()])
    is_neglect = 1 - share < _NEGLECT * (1 - counts.max() / counts.sum())
    return float(share) if is_neglect and are_unequal(found.y) else None


def model_record(
    model: BaseEstimator, seconds: float | None = None, names: Sequence[str] = ()
) -> Record:
    """Describe a fitted estimator or pipeline; what does not apply to it is None."""
    steps, estimator = unwrap(model)
    masks = [step.mask_ for step in steps if isinstance(step, Mask)]
    fitted: Record = {
        name: getattr(estimator, f"{name}_", getattr(estimator, name, None)) for name in _FITTED
    }
    relative_gap, blend = None, getattr(estimator, "blend_", None)
    if fitted["dual_gap"] is not None:
        relative_gap = fitted["dual_gap"] / (fitted["objective"] or 1.0)
    ranks = fitted_ranks(estimator) or np.atleast_1d(getattr(estimator, "rank", ()))
    n_ranks = len(ranks) - len(getattr(estimator, "output_ranks_", ()))
    return {
        "estimator": type(estimator).__name__,
        "mask": {"n_kept": masks[0].sum(), "n_entries": masks[0].size} if masks else None,
        "preprocessing": [" ".join(repr(s).split()) for s in steps if not isinstance(s, Mask)],
        "steps": [step_text(step) for step in steps if not isinstance(step, Mask | Epocher)],
        "epochs": next((step_text(step) for step in steps if isinstance(step, Epocher)), None),
        "mode_names": list(names) or mode_names(model_axes(model)),
        "modes": list(map(_mode_text, model_axes(model), estimator.sample_shape_)),
        "target_names": getattr(estimator, "target_names_", None),
        "class_weight": getattr(estimator, "class_weight", None),
        **fitted,
        "relative_gap": relative_gap,
        "blend": blend,
        "description": _description(estimator, list(names) or mode_names(model_axes(model))),
        "ranks": ranks[:n_ranks],
        "output_ranks": list(ranks[n_ranks:]) or None,
        "n_nonzero": np.count_nonzero(estimator.coef_),
        "n_coefficients": estimator.coef_.size,
        "covariates": _effects(estimator),
        "seconds": seconds,
    }


def _description(estimator: Any, names: Sequence[str]) -> str | None:
    """Say what the default model chose, with the modes under these names."""
    if not hasattr(estimator, "blend_") or estimator.blend_[0]["method"] == "trace_norm":
        return getattr(estimator, "description_", None)
    return account.describe(estimator.blend_, names)


def _mode_text(axis: Axis, size: int) -> str:
    if axis.is_numeric:
        return describe(axis)
    return f"size {size}" + ("" if axis.labels is None else f" ({describe(axis)})")


def _effects(estimator: BaseEstimator) -> list[Record]:
    """Describe each quantity among the covariates, and each category but the reference."""
    terms = [
        {"name": name, "category": category, "reference": known and known[0]}
        for name, known in estimator.covariate_levels_.items()
        for category in ([None] if known is None else known[1:])
    ]
    effects = estimator.covariate_coef_.T
    return [term | {"effect": effect} for term, effect in zip(terms, effects, strict=True)]


def with_origins(record: Record, origins: Mapping[str, Values]) -> Record:
    """Say where in the user's files each sample that the record mentions is."""
    errors = (record.get("score") or {}).get("dominant_errors", ())
    for row in (*(record.get("unusual") or ()), *errors):
        row |= plain({name: column[row["sample"]] for name, column in origins.items()})
    return record


def with_intervals(model: Record, effects: list[Record]) -> Record:
    """Add the rows of `inspection.covariate_effects`, which run over terms and then outputs."""
    terms, count = [], len(effects) // len(model["covariates"])
    for place, term in enumerate(model["covariates"]):
        rows = effects[place * count : (place + 1) * count]
        keys = {"estimate": "effect", "low": "low", "high": "high", "tied_to_X": "tied_to_X"}
        found = {new: [row[key] for row in rows] for new, key in keys.items()}
        terms.append(term | {key: own if count > 1 else own[0] for key, own in found.items()})
    return model | {"covariates": terms}
