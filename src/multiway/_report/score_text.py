"""A record's score in sentences, for the terminal and the report alike."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from multiway._base.names import first_few, listed
from multiway._evaluation.formatting import (
    LEVEL,
    Grid,
    MeasureRow,
    estimate_text,
    interval_text,
    measure_rows,
    metric_name,
    number,
    value_text,
)
from multiway._report.record import Record, Score

_MOST_DOMINANT = 4


class Headline(NamedTuple):
    """One of the numbers that lead a report, as text."""

    name: str
    value: str
    interval: str


def baselines(score: Score) -> dict[str, str]:
    """Return what a text calls the simple models."""
    return {"flat": "the flat model", "covariates": score.without_X}


def references(score: Score) -> list[Headline]:
    """Return what the score is to be held against: chance, and the baselines."""
    rows = []
    if score.model != "chance" and not math.isnan(score.chance):
        rows.append(Headline("chance", value_text(score.chance, score.metric), ""))
    for name in baselines(score):
        row = score.row(name)
        if row is not None and name != score.model:
            interval = interval_text(row.interval, score.metric)
            rows.append(Headline(name, value_text(row.value, score.metric), interval))
    return rows


def answer(score: Score) -> str:
    """Return the score, its interval, and those of chance and the baselines, in one line."""
    others = [
        f"{baselines(score).get(row.name, row.name)} {row.value}" for row in references(score)
    ]
    estimate = estimate_text(score.metric, score.value, score.interval)
    return "; ".join([f"{score.name} {estimate}", *others])


def p_value_text(score: Score) -> str:
    if score.p_value is None:
        return ""
    return (
        f"p = {score.p_value:.3g} against {score.n_permutations} shuffles of the labels, "
        f"which allow no less than {score.smallest_p:.2g}."
    )


def verdict(score: Score, targets: Sequence[str]) -> str:
    """Say in words how the model stands against chance and the others."""
    if score.n_candidates or score.interval is None:
        return _among_all(score)
    low = score.interval[0]
    sentences = [_of_test(score), _of_interval(score, low, targets), *_of_baselines(score, low)]
    return " ".join(filter(None, [*sentences, _of_stack(score)]))


def _of_stack(score: Score) -> str:
    stack = score.row("stack")
    if stack is None or stack.interval is None or not stack.value > score.value:
        return ""
    is_apart = score.interval is not None and stack.interval[0] > score.interval[1]
    if not (is_apart or score.against.get("stack", 1.0) < LEVEL):
        return ""
    return (
        f"The stack, which also finds what is not linear in X, is clearly better, at "
        f"{value_text(stack.value, score.metric)}: fit it with --model stack."
    )


def _of_test(score: Score) -> str:
    if score.p_value is None or score.smallest_p is None or score.value <= score.chance:
        return ""
    if score.p_value <= LEVEL:
        return "The score is significantly above those of shuffled labels."
    if score.smallest_p > LEVEL:
        return "The test cannot reach significance, whatever the score."
    return "The score is not significantly above those of shuffled labels."


def _of_interval(score: Score, low: float, targets: Sequence[str]) -> str:
    """Judge several targets one by one, and unequal classes by more than their accuracy."""
    rows = measure_rows(score.measures, targets)
    by_target = [row for row in rows if row.measure == "r2" and row.target]
    if by_target:
        return _of_targets(by_target)
    if score.metric == "accuracy" and score.unequal_classes:
        clear = [row.measure for row in rows if row.low > row.chance]
        if clear and "accuracy" not in clear:
            names = listed(map(metric_name, clear))
            return f"The whole interval lies above chance for {names}, but not for accuracy."
    # The evaluation's own notes tell of a score that is no better than chance.
    if not score.value > score.chance or math.isnan(low):
        return ""
    if score.p_value is not None:
        is_slight = score.p_value <= LEVEL and low <= score.chance
        return "Its interval includes chance, so the gain may be slight." if is_slight else ""
    if low > score.chance:
        return "The whole interval lies above chance."
    return "The interval includes chance, so the model cannot be told from it."


def _of_targets(rows: list[MeasureRow]) -> str:
    n_clear = sum(row.low > 0 for row in rows)
    failed = [row.target for row in rows if not row.value > 0]
    text = f"The whole interval lies above chance for {n_clear or 'none'} of {len(rows)} targets."
    return f"{text} No better than chance: {first_few(failed, 6)}." if failed else text


def _of_baselines(score: Score, low: float) -> list[str]:
    differing: dict[str, list[str]] = {}
    level = []
    for name, title in baselines(score).items():
        baseline = score.row(name)
        if baseline is None or name == score.model:
            continue
        if score.against.get(name, 1.0) < LEVEL:
            side = "better" if score.value > baseline.value else "worse"
            differing.setdefault(f"The model is clearly {side} than", []).append(title)
        elif baseline.interval is not None and low > baseline.interval[1]:
            # A test of a few folds can miss what all the samples show.
            differing.setdefault("The model's interval lies wholly above that of", []).append(title)
        elif name in score.against and (name != "covariates" or score.p_value is None):
            # Shuffles are the better test of whether X adds to the covariates.
            level.append(title)
    sentences = [f"{start} {listed(titles)}." for start, titles in differing.items()]
    if level:
        sentences.append(f"The folds show no clear difference from {' or '.join(level)}.")
    alone = score.row("covariates")
    if alone is not None and score.model != "covariates":
        gain = value_text(score.value - alone.value, score.metric)
        sentences.append(f"The gain in {score.name} over {score.without_X} is {gain}.")
    return sentences


def _among_all(score: Score) -> str:
    tied, best = [row.model for row in score.models if row.tied], score.models[0].model
    if "chance" in tied:
        return "No model can be told from chance on these folds."
    if "covariates" in tied:
        return f"No model can be told from {score.without_X} on these folds."
    if score.model != best:
        margin = "but within" if score.model in tied else "by more than"
        return f"{best} scores higher than {score.model}, {margin} the noise of the folds."
    if len(tied) > 1:
        return f"{best} scores highest, but cannot be told from {', '.join(tied[1:])}."
    if len(score.models) > 1:
        return f"{best} scores highest, by more than the noise of the folds."
    return ""


def cautions(score: Score, targets: Sequence[str]) -> list[str]:
    """Return what to know before quoting the score."""
    lines = list(score.cautions)
    for error in score.dominant_errors[:_MOST_DOMINANT]:
        of = f" in {targets[error.target]}" if error.target < len(targets) else ""
        lines.append(
            f"The sample in {error.place} alone makes {error.share:.0%} of the squared error{of}; "
            f"check it. The others have an R2 of {number(error.r2_of_others)}."
        )
    if score.commonest_prediction:
        lines.append(
            f"The model predicts the commonest class for {score.commonest_prediction:.0%} of the "
            "samples. If the rarer ones matter as much, give the classes equal weights "
            "(--balanced)."
        )
    if score.n_candidates > 1:
        lines.append(f"{score.model} was picked for its score, which flatters that score.")
    return lines


def group_name(record: Record) -> str:
    """Return what the score's groups are groups of."""
    data = record.data
    if record.score and record.score.within_subjects:
        name = (data and data.within) or "subject"
    else:
        name = (data and data.groups) or "group"
    return f"value of column {name}" if name.isdecimal() else name


def group_grid(score: Score, name: str) -> Grid:
    rows = [
        [str(row.group), value_text(row.score, score.metric) or "undefined", str(row.n_samples)]
        for row in score.by_group
    ]
    return [[name, score.name, "samples"], *rows]


def group_range(score: Score) -> str:
    """Sum up groups that are too many to list."""
    scores = [row.score for row in score.by_group if not math.isnan(row.score)]
    if not scores:
        return f"The {score.name} is undefined within each of the {len(score.by_group)} groups."
    quantiles = np.quantile(scores, [0, 0.5, 1])
    low, median, high = (value_text(value, score.metric) for value in quantiles)
    return f"{len(scores)} groups score from {low} to {high}, with a median of {median}."
