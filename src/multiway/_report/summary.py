"""A record's data and model in words and rows, for the terminal and the report alike."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from multiway._base.names import first_few, listed
from multiway._evaluation.formatting import Grid, number
from multiway._fitting.task import TASKS
from multiway._objective.named_losses import LOSSES
from multiway._report.model_record import (
    DefaultModelSummary,
    Effect,
    FactorSummary,
    ModelSummary,
    StackSummary,
    TraceNormSummary,
)
from multiway._report.record import DataSummary, Folds, UnusualSample

Facts: TypeAlias = list[tuple[str, str]]
"""Names with their values. An empty name continues the one before."""
_MOST_CLASSES, _MOST_TARGETS, _MOST_EFFECTS = 12, 6, 40


def shape_text(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))


def column_text(name: str) -> str:
    return f"column {name}" if name.isdecimal() else name


def target_text(data: DataSummary) -> str:
    names = data.targets or [data.target]
    return (
        f"{len(names)} targets" if len(names) > _MOST_TARGETS else listed(map(column_text, names))
    )


def task_text(data: DataSummary) -> str:
    return f"{TASKS[data.task].title} of {target_text(data)}"


def title_text(data: DataSummary) -> str:
    return task_text(data)[0].upper() + task_text(data)[1:]


def samples_text(data: DataSummary) -> str:
    if not data.sample_shape:
        return f"{data.n_samples} samples that differ in shape"
    return f"{data.n_samples} samples of shape {shape_text(data.sample_shape)}"


def headline(data: DataSummary) -> str:
    """Say in one line how the input was read, before the long work on it."""
    axis = "" if data.sample_axis is None else f" (sample axis {data.sample_axis})"
    classes = f", {len(data.classes)} classes" if data.classes else ""
    return f"{samples_text(data)}{axis}: {task_text(data)}{classes}"


def under_one_name(name: str, values: Sequence[str]) -> Facts:
    return [("" if index else name, value) for index, value in enumerate(values)]


def classes_text(classes: dict[str, int], most: int) -> str:
    counts = classes.values()
    if len(counts) > most:
        return f"{len(counts)} classes of {min(counts)} to {max(counts)} samples"
    return ", ".join(f"{name} ({count})" for name, count in classes.items())


def groups_text(data: DataSummary, folds: Folds | None) -> str:
    if folds and folds.grouping:
        return folds.grouping
    if data.groups is None:
        return "none"
    return f"{data.n_groups} in {column_text(data.groups)}, held out whole"


def data_facts(data: DataSummary, folds: Folds | None) -> Facts:
    facts = under_one_name("input", data.how)
    facts += [("X", samples_text(data)), ("task", task_text(data))]
    if data.classes:
        facts.append(("classes", classes_text(data.classes, _MOST_CLASSES)))
    elif data.range and not data.targets:
        facts.append(
            (
                "values" if data.n_events is None else "times",
                "from {:.4g} to {:.4g}".format(*data.range),
            )
        )
    if data.n_events is not None:
        n_censored = data.n_samples - data.n_events
        facts.append(
            ("events", f"{data.n_events} by {data.event}; {n_censored} times are censored")
        )
    if data.exposure:
        facts.append(("exposure", f"{column_text(data.exposure)}, whose logarithm is an offset"))
    if data.covariates:
        kinds = [
            column_text(name) + ("" if categories is None else f" ({len(categories)} categories)")
            for name, categories in data.covariates.items()
        ]
        facts.append(("adjusted", f"for {', '.join(kinds)}"))
    if data.within:
        facts.append(("within", f"each {column_text(data.within)} is scored by its own models"))
    return [*facts, ("groups", groups_text(data, folds))]


def model_facts(model: ModelSummary) -> Facts:
    facts = [("model", model_text(model))]
    if isinstance(model, StackSummary):
        facts += under_one_name("left out", model.left_out)
        facts.append(("shown", f"{model.name_of(model.shown)}, in what follows and in any figures"))
    modes = [f"{name}: {text}" for name, text in zip(model.mode_names, model.modes, strict=True)]
    facts += under_one_name("modes", modes)
    if model.target_shape:
        facts.append(("targets", shape_text(model.target_shape)))
    if model.delta is not None:
        facts.append(("delta", ", ".join(f"{value:.4g}" for value in np.ravel(model.delta))))
    if isinstance(model, DefaultModelSummary):
        facts.append(("chosen", model.description))
    if isinstance(model, TraceNormSummary | FactorSummary):
        facts.append(("alpha", f"{model.alpha:.4g}"))
    if isinstance(model, TraceNormSummary):
        facts.append(("gap", f"{model.relative_gap:.1e} of the objective (duality gap)"))
        if model.ridge:
            facts.append(("ridge", f"{model.ridge:g}"))
        if model.l1_ratio:
            kept = f"{model.n_nonzero} of {model.n_coefficients} coefficients are not zero"
            facts.append(("l1 ratio", f"{model.l1_ratio:g}; {kept}"))
    if has_low_ranks(model):
        facts.append(("ranks", ranks_text(model).removeprefix("rank ")))
    if model.seconds is not None:
        facts.append(("time", f"{model.seconds:.1f} s to tune and fit"))
    return facts


def model_text(model: ModelSummary) -> str:
    family = norm_text(model) if isinstance(model, TraceNormSummary) else model.family
    return f"{family} ({model.estimator}), {model.loss} loss"


def norm_text(model: TraceNormSummary) -> str:
    if isinstance(model.norm, int):
        return f"trace norm along {model.mode_names[model.norm]}"
    return f"{model.norm.replace('_', ' ')} trace norm"


def ranks_text(model: ModelSummary) -> str:
    """Give the ranks in words that can follow "had", or "" for a vector, which has none."""
    if model.family == "cp":
        return f"CP rank {', '.join(map(str, model.ranks))}"
    if model.n_coefficients == max(model.sample_shape):
        return ""
    text = f"rank {_along_modes(model, model.ranks)}"
    if model.output_ranks:
        text += f"; along the outputs {', '.join(map(str, model.output_ranks))}"
    if isinstance(model, TraceNormSummary) and model.ranks_of_sum:
        text = f"a part for each mode, of {text}; their sum had rank "
        text += listed(map(str, model.ranks_of_sum))
    return f"about {text}" if isinstance(model, TraceNormSummary) and model.l1_ratio else text


def _along_modes(model: ModelSummary, ranks: Sequence[int]) -> str:
    if len(ranks) != len(model.mode_names):
        return ", ".join(map(str, ranks))
    modes = zip(model.mode_names, ranks, model.sample_shape, strict=True)
    return listed(f"{rank} of {size} along {name}" for name, rank, size in modes)


def has_low_ranks(model: ModelSummary) -> bool:
    """Tell whether the ranks are worth giving. Those of an uncut blend only repeat its shape."""
    is_uncut = isinstance(model, DefaultModelSummary) and not model.is_cut
    return bool(ranks_text(model)) and not is_uncut


def effects_by_output(model: ModelSummary, targets: Sequence[str]) -> list[tuple[object, Effect]]:
    """Return each term's effect on each output, after that output's name if it has one."""
    rows = []
    for term in map(_as_shown, model.covariates):
        count = np.size(term.effect)
        outputs: Sequence[object] = (model.classes or [])[-count:] or targets
        if not outputs:
            outputs = [f"target {k}" for k in range(count)] if count > 1 else [None]
        for k, output in enumerate(outputs):
            values = {
                name: np.broadcast_to(getattr(term, name), count).tolist()[k]
                for name in ("effect", "estimate", "low", "high", "tied_to_X")
            }
            rows.append((output, replace(term, **values)))
    return rows


def _as_shown(term: Effect) -> Effect:
    """Withhold a saved record's effect if X varies with it and was never balanced against it."""
    if term.withheld is None and np.any(term.tied_to_X):
        reason = "X varies with it, which was not allowed for; fit the model again"
        return replace(term, estimate=None, low=None, high=None, withheld=reason)
    return term


def effect_grid(model: ModelSummary, targets: Sequence[str]) -> Grid:
    effects = effects_by_output(model, targets)
    titles = ["hazard ratio" if has_hazard_ratios(model) else "effect", "95% interval"]
    grid = [["covariate", *(titles if model.has_effect_intervals else ["weight"])]]
    for output, term in effects[:_MOST_EFFECTS]:
        name = f"{term.name}, per unit"
        if term.category is not None:
            name = f"{term.name}, {term.category} against {term.reference}"
        if len(effects) > len(model.covariates):
            name += f", on {output}"
        if model.has_effect_intervals:
            texts = (number(value, "+.3g") for value in (term.estimate, term.low, term.high))
            if has_hazard_ratios(model):
                texts = (_ratio_text(ratio, term) for ratio in hazard_ratios(term))
            estimate, low, high = texts
            interval = f"{low} to {high}" if low and high else "none"
            grid.append([name, estimate or "unknown", interval])
        else:
            grid.append([name, number(term.effect, "+.3g")])
    return grid


def has_hazard_ratios(model: ModelSummary) -> bool:
    return model.loss == "cox" and model.has_effect_intervals


def hazard_ratios(term: Effect) -> list[float]:
    """Return the ratio and the ends of its interval; NaN where they are unknown."""
    logarithms = np.array([term.estimate, term.low, term.high], dtype=np.float64)
    return list(np.exp(np.minimum(logarithms, 500)).tolist())


def _ratio_text(ratio: float, term: Effect) -> str:
    """A covariate in small units has ratios so near 1 that they need more digits."""
    size = np.nanmax(np.abs(np.array([term.estimate, term.low, term.high, 1e-9], np.float64)))
    return number(ratio, f"#.{max(3, 2 - math.floor(math.log10(size)))}g").removesuffix(".")


def effect_scale(model: ModelSummary) -> str:
    """Say what the effects are measured in."""
    classes = [] if model.loss == "ordinal" else model.classes or []
    # `covariate_effects` is a logistic regression, whatever the classifier's loss.
    scale = LOSSES["logistic" if classes and model.has_effect_intervals else model.loss].predictor
    if classes:
        scale = f"{scale} of {classes[1]}" if len(classes) == 2 else "each class's score"
    fixed = model.name_of(model.shown) if isinstance(model, StackSummary) else "X"
    return f"The change in {scale}, with {fixed} held fixed."


def effect_caption(model: ModelSummary) -> str:
    caption = effect_scale(model)
    if has_hazard_ratios(model):
        caption = "The factor by which the hazard changes, with X held fixed."
    if model.n_imputed and model.has_effect_intervals:
        caption += f" These leave out the {model.n_imputed} samples that lack a covariate."
    if len(model.classes or []) > 2 and model.loss != "ordinal":
        caption += " Only differences between classes matter."
    if not model.has_effect_intervals:
        caption += " These weights serve the model's predictions, and are not effects to report."
    terms = [_as_shown(term) for term in model.covariates]
    tied = dict.fromkeys(t.name for t in terms if np.any(t.tied_to_X) and not t.withheld)
    if tied:
        caption += f" X varies with {first_few(tied, 5)}, which widens the interval."
    for reason in dict.fromkeys(term.withheld for term in terms if term.withheld):
        names = (
            term.name if term.category is None else f"{term.name} {term.category}"
            for term in terms
            if term.withheld == reason
        )
        caption += f" No interval for {first_few(names, 5)}: {reason}."
    if sum(np.size(term.effect) for term in model.covariates) > _MOST_EFFECTS:
        caption += " --json lists them all."
    return caption


def unusual_grid(unusual: Sequence[UnusualSample], most: int) -> Grid:
    rows = [[row.place, row.reason + "; left out of the fit" * row.is_left_out] for row in unusual]
    return [["sample", "what is unusual"], *rows[:most]]
