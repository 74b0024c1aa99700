"""How earlier formats recorded the run of `multiway fit`."""

from __future__ import annotations

from typing import Any

_FOLD_MEAN = (
    "An earlier release scored this model by the mean over the folds, with no interval. Fit it "
    "again for the score of all the held-out predictions together."
)
_FOLD_ORDER = "An earlier release ordered and tested these models by their means over the folds."
_OF_TRACE_NORMS = ("norm", "alpha", "l1_ratio", "ridge", "objective", "dual_gap", "relative_gap")


def upgraded(metadata: dict[str, Any]) -> dict[str, Any]:
    """Give the record today's keys. Its numbers stay as they were printed."""
    run = {"versions": {}, **metadata["run"]}
    model = run.get("model") or {}
    is_default = bool(model.get("blend"))
    if is_default:
        kind = "Classifier" if model["classes"] else "Regressor"
        kept = {key: value for key, value in model.items() if key not in _OF_TRACE_NORMS}
        run["model"] = kept | {"estimator": f"Tensor{kind}"}
    if run.get("score"):
        run["score"] = _score(run["score"], "default" if is_default else run["score"]["model"])
    return metadata | {"run": run}


def _score(saved: dict[str, Any], name: str) -> dict[str, Any]:
    """Call the scored model by `name`, and give a value to each row that has only a mean."""
    score = {key: value for key, value in saved.items() if key != "is_default"}
    names = {saved["model"]: name}
    rows = {names.get(row["model"], row["model"]): row for row in saved["models"]}
    if "value" not in saved:
        rows = {key: row | {"value": row["mean"], "interval": None} for key, row in rows.items()}
        score |= {"value": saved["mean"], "interval": None, "chance": rows["chance"]["mean"]}
        score["cautions"] = [_FOLD_MEAN]
    return score | {
        "model": name,
        "models": [row | {"model": key} for key, row in rows.items()],
        "notes": [_FOLD_ORDER, *(note.replace(saved["model"], name) for note in saved["notes"])],
    }


def with_paired_tests(metadata: dict[str, Any]) -> dict[str, Any]:
    """Add the model's tests against the others. Up to format 5, each was only against the best."""
    score = metadata["run"].get("score")
    if not (score and score["models"]):
        return metadata
    p_values = {row["model"]: row["p_value"] for row in score["models"]}
    best = next(iter(p_values))
    own = p_values.pop(score["model"])
    against = p_values if best == score["model"] else {best: own}
    return metadata | {"run": metadata["run"] | {"score": score | {"against": against}}}
