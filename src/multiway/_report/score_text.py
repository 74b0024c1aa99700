"""How well a model predicts and whether it beats a simple one, in sentences and in rows."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from multiway._base.names import listed
from multiway._evaluation.formatting import (
    LEVEL,
    Grid,
    adjusted_note,
    at_chance_note,
    brackets,
    estimate_text,
    interval_text,
    model_grid,
    number,
    p_text,
    value_text,
    without_empty_columns,
)
from multiway._report.record import Record, Rival, Score, short_name
from multiway._report.standing import Standing, of_targets, overall

_MOST_DOMINANT = 2


def how_well(record: Record, most_targets: int) -> list[str]:
    """Give one verdict against chance, or one for each target, and what to know before quoting."""
    score = record.score
    if score is None:
        return ["Not known: the model has not been scored on samples that it has not seen."]
    whole, each = overall(record, score), of_targets(record, score)
    lines = [_named(standing, _against_chance(standing)) for standing in each[:most_targets]]
    if each[most_targets:]:
        count = sum(standing.beats_chance for standing in each)
        lines.append(f"Of all {len(each)} targets, {count} are predicted better than chance.")
    if each:
        mean = estimate_text(score.metric, score.value, score.interval)
        tested = "" if whole.p_of_chance is None else f", p = {whole.p_of_chance:.3g}"
        lines.append(f"Their {score.name} is {mean}{tested}.")
    else:
        lines.append(_against_chance(whole))
    if score.n_candidates > 1:
        lines.append(
            f"That is {score.model}, the best of {score.n_candidates} models. Picking it flatters "
            "its score."
        )
    if score.n_candidates and record.model:
        lines.append("The model that is described and drawn below is the one that was given.")
    return lines + _cautions(record, score)


def _named(standing: Standing, sentence: str) -> str:
    return sentence if standing.target is None else f"{standing.target}: {sentence}"


def _against_chance(standing: Standing) -> str:
    value, p_value = value_text(standing.value, standing.metric), standing.p_of_chance
    # Each of several targets has a chance level of 0, which need not be repeated.
    chance = math.nan if standing.target else standing.chance
    estimate = f"{standing.name} {value or 'undefined'}"
    estimate += brackets(standing.metric, standing.interval, chance)
    if standing.interval is None or math.isnan(standing.value + standing.chance):
        return f"{estimate}."
    if standing.value <= standing.chance:
        verdict = "No better than chance"
    elif standing.beats_chance and standing.is_above_chance:
        verdict = "Better than chance"
    elif standing.beats_chance:
        verdict = "Better than chance, by an uncertain amount"
    elif p_value is not None:
        verdict = "Not significantly better than with shuffled labels"
    elif standing.is_tied_to_chance:
        verdict = "Uncertain, as the folds cannot tell it from chance"
    elif math.isnan(standing.interval[0]):
        verdict = "Uncertain, for lack of an interval"
    else:
        verdict = "Uncertain, as the interval includes chance"
    tested = "" if p_value is None else f" (p = {p_value:.3g})"
    return f"{verdict}{tested}: {estimate}."


def _cautions(record: Record, score: Score) -> list[str]:
    # The answers say these themselves.
    answered = at_chance_note(score.metric), adjusted_note(score.without_X)
    lines, targets = [line for line in score.cautions if line not in answered], record.target_names
    for error in score.dominant_errors[:_MOST_DOMINANT]:
        of = f" in {targets[error.target]}" if error.target < len(targets) else ""
        lines.append(
            f"The sample in {error.place} alone makes {error.share:.0%} of the squared error{of}; "
            f"check it. The others have an R2 of {number(error.r2_of_others)}."
        )
    if score.commonest_prediction:
        lines.append(
            f"It predicts the commonest class for {score.commonest_prediction:.0%} of the samples; "
            "--balanced evens that out."
        )
    return lines


def simple_models(score: Score) -> dict[str, str]:
    """Return what a text calls them."""
    return {"covariates": score.without_X, "flat": "the flat model"}


def against_simple_models(record: Record, most_targets: int) -> list[str]:
    """Give one verdict against each simple model, or one for each target."""
    score = record.score
    if score is None:
        return ["Not known, without a score."]
    whole, titles = overall(record, score), simple_models(score)
    standings = of_targets(record, score) if score.rivals_by_target else [whole]
    lines = []
    for standing in standings[:most_targets]:
        rivals = [standing.rivals[name] for name in titles if name in standing.rivals]
        verdicts = [
            _against(standing, rival, titles[rival.model])
            for rival in rivals
            if not math.isnan(rival.value)
        ]
        lines += [_named(standing, " ".join(verdicts))] if verdicts else []
    if standings[most_targets:] and "flat" in whole.rivals:
        count = sum(standing.beats(standing.rivals["flat"]) for standing in standings)
        lines.append(f"Of all {len(standings)} targets, it beats the flat model on {count}.")
    if whole.p_of_X is not None and (score.rivals_by_target or "covariates" not in whole.rivals):
        adds = "adds" if whole.p_of_X <= LEVEL else "does not clearly add"
        lines.append(f"By shuffles, X {adds} to {score.without_X} (p = {whole.p_of_X:.3g}).")
    elif not score.row("covariates") and adjusted_note(score.without_X) in score.cautions:
        lines.append(adjusted_note(score.without_X))
    if score.model in titles:
        lines.insert(0, f"No: {titles[score.model]} scores highest.")
    if not lines:
        lines.append("Not known: no simple model was scored beside it.")
    if score.row("flat"):
        lines.append("The flat model is a tuned ridge model of all the entries in one row.")
    return lines + _of_others(score, whole)


def _against(standing: Standing, rival: Rival, title: str) -> str:
    is_ahead, differs = standing.value > rival.value, standing.differs_from(rival)
    verdict = "Not clearly better" if is_ahead else "No better"
    if differs:
        verdict = "Better" if is_ahead else "Worse"
    reason = ""
    if differs and not rival.p_value <= LEVEL:
        reason = " (their intervals do not overlap)"
    elif standing.is_shuffled(rival) and not is_ahead and rival.p_value <= LEVEL:
        reason = f" (shuffles did worse still, p = {rival.p_value:.3g})"
    elif not math.isnan(rival.p_value):
        reason = " (p < 0.001)" if rival.p_value < 0.001 else f" (p = {rival.p_value:.3f})"
    value = value_text(rival.value, standing.metric)
    return f"{verdict} than {title}, whose {standing.name} is {value}{reason}."


def _of_others(score: Score, whole: Standing) -> list[str]:
    """Name the models that are no simple ones, if they are as good or better."""
    stack = whole.rivals.get("stack")
    if stack and stack.value > whole.value and whole.differs_from(stack):
        return [
            f"The stack, which also finds what is not linear in X, is clearly better, at "
            f"{value_text(stack.value, score.metric)}: fit it with --model stack."
        ]
    others = [rival for name, rival in whole.rivals.items() if name not in simple_models(score)]
    level = [rival.model for rival in others if not whole.differs_from(rival)]
    if score.n_candidates and level:
        return [f"The folds cannot tell {score.model} from {listed(level)}."]
    return []


def comparison_grid(record: Record, score: Score) -> Grid:
    """Return each model's score, with the p that the answers go by. Chance is judged in those."""
    whole = overall(record, score)
    # Each target has a p of its own.
    rivals = {} if score.rivals_by_target else whole.rivals
    p_values = {name: rival.p_value for name, rival in rivals.items()}
    if score.n_candidates:
        rows = [
            replace(row, p_value=p_values.get(row.model, math.nan), tied=False)
            for row in score.models
        ]
        return model_grid(rows, score.metric, score.name, with_ranks=record.model is None)
    grid = [["model", score.name, "95% interval", "p"]]
    for row in score.models:
        estimate = value_text(row.value, score.metric), interval_text(row.interval, score.metric)
        grid.append([row.model, *estimate, p_text(p_values.get(row.model))])
    return without_empty_columns(grid)


def comparison_caption(record: Record, score: Score) -> str:
    whole = overall(record, score)
    caption = "All the models had the same folds, and were tuned within them."
    if whole.rivals and not score.rivals_by_target:
        caption += f" p is of the difference from {score.model}, by a paired t-test"
        is_shuffled = any(map(whole.is_shuffled, whole.rivals.values()))
        caption += ", or for covariates by the shuffles." if is_shuffled else "."
    if "covariates" in whole.rivals:
        caption += f" The row covariates is {score.without_X}, which all but chance include."
    return " ".join([caption, *score.notes])


def group_name(record: Record) -> str:
    """Return what the score's groups are groups of."""
    data = record.data
    if record.score and record.score.within_subjects:
        name = (data and data.within) or "subject"
    else:
        name = (data and data.groups) or "group"
    return f"value of column {name}" if name.isdecimal() else name


def group_grid(score: Score, name: str) -> Grid:
    grid = [[name, score.name, "samples"]]
    for row in score.by_group:
        value = value_text(row.score, score.metric) or "undefined"
        grid.append([short_name(str(row.group)), value, str(row.n_samples)])
    return grid


def group_range(score: Score) -> str:
    """Sum up groups that are too many to list."""
    scores = [row.score for row in score.by_group if not math.isnan(row.score)]
    if not scores:
        return f"The {score.name} is undefined within each of the {len(score.by_group)} groups."
    quantiles = np.quantile(scores, [0, 0.5, 1])
    low, median, high = (value_text(value, score.metric) for value in quantiles)
    return f"{len(scores)} groups score from {low} to {high}, with a median of {median}."
