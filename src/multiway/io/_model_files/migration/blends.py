"""How formats 1 and 2 saved the default model.

A trace-norm CV class with `norm=None` then fitted a blend, and gave it the attributes of a trace
norm. In format 1 the members were trace-norm fits, which today's default model cannot repeat.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from multiway._fitting.blend.members import describe_ranks
from multiway._fitting.blend.truncation import full_ranks
from multiway.io._model_files.values import SavedEstimator

_DEFAULT_CLASSES = {
    "TraceNormClassifierCV": "TensorClassifier",
    "TraceNormRegressorCV": "TensorRegressor",
}
_NORM_PARAMS = ["alphas", "eps", "norm", "l1_ratio", "ridge", "low_rank_outputs", "mode_weights"]
_NORM_STATE = ["alpha_", "objective_", "dual_gap_", "norm_", "l1_ratio_", "ridge_"]
_NORM_COLUMNS = ["param_l1_ratio", "param_ridge", "max_relative_gap"]
_NORM_KEYS = ["l1_ratio", "ridge", "objective", "dual_gap", *_NORM_COLUMNS]
# Format 2 derived these from a member's other keys, so that it looked like one of format 1.
_DERIVED_KEYS = ["scaled", "whitening", "smoothing", "alpha"]
_RENAMED_KEYS = {"norm": "prior", "param_norm": "param_prior"}


def upgraded(saved: SavedEstimator) -> SavedEstimator:
    """Make a blend the default model, and name the norm that `norm=None` otherwise stood for."""
    if "blend_" not in saved.state:
        if saved.class_name in _DEFAULT_CLASSES and saved.params.get("norm") is None:
            return replace(saved, params=saved.params | {"norm": "scaled_latent"})
        return saved

    state = _without(saved.state, _NORM_STATE)
    members = list(map(_with_todays_keys, state["blend_"]))
    if "method" in members[0]:
        state["blend_"] = [_without(member, _DERIVED_KEYS) for member in members]
    else:
        state |= _of_trace_norm_fits(members, state)
    table = _with_todays_keys(state["cv_results_"])
    state["cv_results_"] = table | {"params": list(map(_with_todays_keys, table["params"]))}
    class_name = _DEFAULT_CLASSES.get(saved.class_name, saved.class_name)
    return SavedEstimator(class_name, _without(saved.params, _NORM_PARAMS), state)


def _of_trace_norm_fits(members: list[dict[str, Any]], state: dict[str, Any]) -> dict[str, Any]:
    """Return the members of a format-1 blend, and the attributes that it lacks."""
    shape = state["sample_shape_"]
    listed = "; ".join(map(_described, members))
    return {
        "blend_": [member | {"method": "trace_norm"} for member in members],
        # Its ranks were not cut.
        "rank_limits_": full_ranks((state["coef_"].size // math.prod(shape), *shape)),
        "description_": f"trace-norm fits: {listed}; {describe_ranks(state['ranks_'])}",
    }


def _described(member: dict[str, Any]) -> str:
    phrases = [f"{member['weight']:.0%} {member['prior']}"]
    phrases += [f"{name} {member[name]:g}" for name in ("whitening", "smoothing") if member[name]]
    if member["scaled"]:
        phrases.append("entries scaled")
    return ", ".join(phrases)


def _with_todays_keys(items: dict[str, Any]) -> dict[str, Any]:
    kept = _without(items, _NORM_KEYS)
    return {_RENAMED_KEYS.get(key, key): value for key, value in kept.items()}


def _without(items: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    return {key: value for key, value in items.items() if key not in keys}
