"""The record's section on the model, from a fitted estimator or pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from multiway._base.names import listed, split_names
from multiway._data.axes import Axis, describe, mode_names, unknown_axes
from multiway._estimators.pipelines import fitted_ranks, has_component, unwrap
from multiway._fitting.blend import members
from multiway._fitting.blend.truncation import full_ranks
from multiway._report.model_record import (
    DefaultModelSummary,
    Effect,
    FactorSummary,
    MaskSize,
    ModelSummary,
    Preparation,
    StackSummary,
    Step,
    TraceNormSummary,
    ViewSummary,
)
from multiway._report.record import plain
from multiway._stack.model import Stack, member_name, readable, strongest_view, telling_views
from multiway.inspection._model import final_estimator, model_axes, with_output_axis
from multiway.io._eeg.epocher import Epocher, description_of
from multiway.preprocessing import (
    BandCovariances,
    FrameSampler,
    Log,
    Mask,
    Morlet,
    Recentre,
    SavitzkyGolay,
    StandardNormalVariate,
    TangentSpace,
    TensorImputer,
    TensorScaler,
)


def of_model(model: BaseEstimator, names: Sequence[str] = ()) -> ModelSummary:
    """Describe a model, whose modes have these `names` or else those of their axes."""
    (steps, last), shown = unwrap(model), readable(model)
    estimator, axes = final_estimator(shown), model_axes(shown)
    if len(names) not in (0, len(axes)):
        raise ValueError(f"mode_names has {len(names)} names, but the model has {len(axes)} modes.")
    names = list(names) or mode_names(axes)

    def chosen(name: str) -> Any:
        """Return what the fit chose, or else the parameter that left it no choice."""
        return plain(getattr(estimator, f"{name}_", getattr(estimator, name, None)))

    ranks = plain(fitted_ranks(estimator) or np.atleast_1d(chosen("rank")))
    n_ranks = len(ranks) - len(getattr(estimator, "output_ranks_", ()))
    copied = [
        "loss",
        "delta",
        "class_weight",
        "classes",
        "target_names",
        "target_shape",
        "sample_shape",
    ]
    common: dict[str, Any] = {name: chosen(name) for name in copied} | {
        "estimator": type(last).__name__,
        "mode_names": names,
        "modes": list(map(_mode_text, axes, estimator.sample_shape_)),
        **vars(of_steps(steps)),
        "preprocessing": [_one_line(step) for step in steps if not isinstance(step, Mask)],
        "ranks": ranks[:n_ranks],
        "output_ranks": ranks[n_ranks:] or None,
        "n_nonzero": int(np.count_nonzero(estimator.coef_)),
        "n_coefficients": estimator.coef_.size,
        "covariates": _effects(estimator),
        "n_imputed": getattr(estimator, "n_imputed_", 0),
        "has_offset": hasattr(estimator, "has_offset_"),
    }
    if isinstance(last, Stack):
        return _of_stack(last, common)
    if hasattr(estimator, "blend_"):
        blend = chosen("blend")
        description = (
            members.describe(blend, names) if is_of_ridges(blend) else chosen("description")
        )
        full = full_ranks(with_output_axis(estimator.coef_, estimator).shape)
        is_cut = bool(np.any(np.less(getattr(estimator, "rank_limits_", full), full)))
        return DefaultModelSummary(
            **common, family="default", description=description, blend=blend, is_cut=is_cut
        )
    common |= {name: chosen(name) for name in ("alpha", "objective")}
    if hasattr(estimator, "factors_"):
        return FactorSummary(**common, family="tucker" if hasattr(estimator, "core_") else "cp")
    common |= {name: chosen(name) for name in ("norm", "l1_ratio", "ridge", "dual_gap")}
    relative_gap = estimator.dual_gap_ / (estimator.objective_ or 1.0)
    has_parts = any(has_component(estimator, mode) for mode in range(len(axes)))
    common["ranks_of_sum"] = chosen("ranks") if has_parts else None
    return TraceNormSummary(**common, family="trace-norm", relative_gap=relative_gap)


def of_steps(steps: Sequence[Any]) -> Preparation:
    """Describe fitted transformers by what they did."""
    masks = [step.mask_ for step in steps if isinstance(step, Mask) and not step.mask_.all()]
    is_spectral = any(isinstance(step, BandCovariances | Morlet) for step in steps)
    epochs = [
        description_of(step, ignores_mean=is_spectral)
        for step in steps
        if isinstance(step, Epocher)
    ]
    others = [step for step in steps if not isinstance(step, Mask | Epocher)]
    return Preparation(
        epochs=epochs[0] if epochs else None,
        mask=MaskSize(int(masks[0].sum()), masks[0].size) if masks else None,
        steps=[_step(step) for step in others if _missing_share(step) != 0],
    )


def _missing_share(step: object) -> float | None:
    """An imputer of an older file does not know it."""
    return getattr(step, "missing_share_", None)


def _of_stack(stack: Stack, common: dict[str, Any]) -> StackSummary:
    views = {
        key: ViewSummary(block=key[0], view=key[1], weight=weight, signal=stack.signals_.get(key))
        for key, weight in stack.weights_.items()
    }
    return StackSummary(
        **common,
        family="stack",
        views=list(views.values()),
        shown=views[strongest_view(stack)],
        telling=[views[key] for key in telling_views(stack)],
        imputed=[block for block, step in stack.imputers_.items() if _missing_share(step) != 0],
        left_out=[f"{member_name(stack, key)}, as {why}" for key, why in stack.left_out_.items()],
    )


def is_of_ridges(blend: list[dict[str, Any]]) -> bool:
    """Tell whether a blend's members are ridge regressions. A saved one may hold trace norms."""
    return bool(blend[0]["method"] != "trace_norm")


def with_intervals(model: ModelSummary, effects: list[dict[str, Any]]) -> ModelSummary:
    """Add the rows of `inspection.covariate_effects`, which run over terms and then outputs."""
    n_outputs = len(effects) // len(model.covariates)

    def column(key: str, term: int) -> Any:
        values = [row[key] for row in effects[term * n_outputs : (term + 1) * n_outputs]]
        return values if n_outputs > 1 else values[0]

    terms = [
        replace(
            term,
            estimate=column("effect", k),
            low=column("low", k),
            high=column("high", k),
            tied_to_X=column("tied_to_X", k),
            withheld=effects[k * n_outputs]["withheld"],
        )
        for k, term in enumerate(model.covariates)
    ]
    return replace(model, covariates=terms)


def _effects(estimator: BaseEstimator) -> list[Effect]:
    terms = [
        (name, category, categories and categories[0])
        for name, categories in estimator.covariate_levels_.items()
        for category in ([None] if categories is None else categories[1:])
    ]
    return [
        Effect(name=name, category=category, reference=reference, effect=effect.tolist())
        for (name, category, reference), effect in zip(
            terms, estimator.covariate_coef_.T, strict=True
        )
    ]


def _mode_text(axis: Axis, size: int) -> str:
    if axis.is_numeric:
        return describe(axis)
    return f"size {size}" + ("" if axis.labels is None else f" ({describe(axis)})")


def _one_line(step: object) -> str:
    return " ".join(repr(step).split())


def _step(step: Any) -> Step:
    if isinstance(step, TensorImputer):
        share = _missing_share(step)
        which = "any values" if share is None else f"{100 * share:.2g}% of the values"
        return Step(f"imputed where {which} were missing, from a covariance along each mode")
    if isinstance(step, Log):
        which = "" if step.labels is None else f" in {listed(split_names(step.labels))}"
        return Step(f"replaced by their natural logarithm{which}")
    if isinstance(step, SavitzkyGolay):
        what = (
            "smoothed",
            "replaced by their first derivative",
            "replaced by their second derivative",
        )
        how = f"a quadratic Savitzky-Golay filter of {step.window} points"
        return Step(
            f"{what[step.derivative]} along {_mode_of(step)}, with {how}", "Savitzky and Golay 1964"
        )
    if isinstance(step, StandardNormalVariate):
        text = f"centred and scaled along {_mode_of(step)} by the standard normal variate"
        return Step(text, "Barnes et al. 1989")
    if isinstance(step, BandCovariances):
        bands = ", ".join(f"{low:g}-{high:g}" for low, high in np.reshape(step.bands, (-1, 2)))
        filters = f"{bands} Hz; Butterworth filters of order {step.order}"
        return Step(
            f"turned into a covariance matrix for each band ({filters}){_crop(step.window)}"
        )
    if isinstance(step, Morlet):
        low, high, count = np.min(step.freqs), np.max(step.freqs), np.size(step.freqs)
        where = f"{count} frequencies from {low:g} to {high:g}" if count > 1 else f"{low:g}"
        return Step(f"turned into log power by Morlet wavelets at {where} Hz")
    if isinstance(step, FrameSampler):
        height, width = np.broadcast_to(step.size, 2)
        return Step(f"reduced to {step.n_frames} grey frames of {height} x {width} pixels")
    if isinstance(step, Recentre):
        text = f"whitened by the mean covariance of their own {step.column or 'group'}"
        return Step(f"{text}, which for held-out ones used no labels", "He and Wu 2020")
    if isinstance(step, TangentSpace):
        unit = step.recentre if isinstance(step.recentre, str) else "group"
        centres = f", with a centre for each {unit}" if step.recentre else ""
        text = f"mapped to the tangent space of the covariance matrices{centres}"
        difference = "Unlike in that work, the centre was the arithmetic and not the geometric mean"
        if step.shrinkage:
            difference += f", and each matrix was first shrunk towards it by {step.shrinkage:g}"
        return Step(text, "Barachant et al. 2012", f"{difference}.")
    if isinstance(step, TensorScaler):
        scale = "each entry's own" if step.per_entry else "one common"
        return Step(f"centred and divided by {scale} standard deviation")
    return Step(f"transformed by {_one_line(step)}")


def _mode_of(step: SavitzkyGolay | StandardNormalVariate) -> str:
    return mode_names(step.axes_ or unknown_axes(len(step.sample_shape_)))[step.mode_]


def _crop(window: Sequence[float | None] | None) -> str:
    if window is None:
        return ""
    start, stop = window
    return f", from {start or 0:g} s {'on' if stop is None else f'to {stop:g} s'} into the epoch"
