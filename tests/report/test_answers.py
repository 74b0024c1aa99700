"""Each question has one answer, whichever way its tests disagree."""

import math

import pytest

from multiway import Measure
from multiway._evaluation.formatting import adjusted_note, at_chance_note
from multiway._evaluation.results import ModelScore
from multiway._report.answers import answers
from multiway._report.record import Record, Rival, Score
from multiway._report.score_text import comparison_grid
from multiway._report.standing import finds_signal


def scored(value, interval, *, metric="r2", chance=0.0, measures=(), others=(), **rest):
    """`others` are the name, value, interval and paired p of each other model."""
    folds = {"mean": value, "std": 0.1}
    row = {"scores": [], "seconds": 0, "ranks": None, "p_value": 1, "tied": False, **folds}
    models = [
        ModelScore(model=name, value=level, interval=ends, **row)
        for name, level, ends, _ in [("m", value, interval, 1), *others]
    ]
    score = Score(
        model="m",
        metric=metric,
        value=value,
        interval=interval,
        chance=chance,
        n_folds=5,
        measures={metric: Measure(value, interval, chance), **dict(measures)},
        models=models,
        against={name: p for name, *_, p in others},
        **folds,
        **rest,
    )
    return Record(score=score)


def first_two(record):
    return [" ".join(lines) for lines in list(answers(record, 3).values())[:2]]


@pytest.mark.parametrize(
    ("value", "interval", "p_value", "verdict"),
    [
        (0.5, (0.2, 0.7), None, "Better than chance: "),
        (0.5, (-0.2, 0.7), None, "Uncertain, as the interval includes chance: "),
        (0.5, (math.nan, math.nan), None, "Uncertain, for lack of an interval: "),
        (0.5, (-0.2, 0.7), 0.01, "Better than chance, by an uncertain amount (p = 0.01): "),
        (0.5, (0.2, 0.7), 0.2, "Not significantly better than with shuffled labels (p = 0.2): "),
        (-0.1, (-0.5, 0.1), 0.01, "No better than chance"),
    ],
)
def test_one_verdict_against_chance(value, interval, p_value, verdict):
    cautions = [at_chance_note("r2")] * (value < 0)
    record = scored(value, interval, p_value=p_value, smallest_p=0.01, cautions=cautions)
    (line,) = answers(record, 3)["How well does it predict?"]
    assert line.startswith(verdict)


def test_a_chosen_score_is_judged_by_itself():
    measures = {"roc_auc": Measure(0.78, (0.67, 0.87), 0.5)}
    record = scored(
        0.845, (0.77, 0.9), metric="accuracy", chance=0.844, unequal_classes=True, measures=measures
    )
    assert "AUC" not in first_two(record)[0]


def test_an_interval_without_a_useful_end_is_not_given():
    assert "R2 0.900 (95% interval too wide to give" in first_two(scored(0.9, (-1e4, 0.999)))[0]


@pytest.mark.parametrize(
    ("shuffled", "paired", "verdict"),
    [(0.01, 0.6, "Better"), (0.4, 0.01, "Not clearly better"), (None, 0.01, "Better")],
)
def test_shuffles_alone_decide_whether_X_adds_to_the_covariates(shuffled, paired, verdict):
    record = scored(
        0.5,
        (0.3, 0.6),
        others=[("covariates", 0.4, (0.2, 0.55), paired), ("chance", 0.0, None, 0.3)],
        p_value=shuffled,
        smallest_p=0.01,
        cautions=[adjusted_note("the covariates alone")],
    )
    p_value = f"{shuffled or paired:.3f}"
    assert first_two(record) == [
        "Better than chance: R2 0.500 (95% interval 0.300 to 0.600; chance 0.000).",
        f"{verdict} than the covariates alone, whose R2 is 0.400 (p = {p_value}).",
    ]
    assert [row[-1] for row in comparison_grid(record, record.score)] == ["p", "", p_value, ""]
    assert finds_signal(record) == (verdict == "Better")


def test_no_model_is_called_level_with_one_far_below_it():
    record = scored(0.7, (0.46, 0.84), others=[("flat", 0.0, (-0.35, 0.16), 0.2)])
    assert first_two(record)[1].startswith("Better than the flat model, whose R2 is 0.000 (their")


def test_each_target_has_its_own_verdicts():
    measures = {"r2": Measure([0.9, -0.1], ([0.8, -0.4], [0.95, 0.1]), [0, 0])}
    rivals = [
        [Rival(model="flat", value=value, interval=None, p_value=0.01)] for value in (0.5, 0.3)
    ]
    others = [("flat", 0.4, (0.1, 0.6), 0.9)]
    record = scored(0.4, (0.1, 0.6), measures=measures, others=others, rivals_by_target=rivals)
    how_well, against = first_two(record)
    assert "target 0: Better than chance" in how_well
    assert "target 1: No better than chance" in how_well
    assert "target 0: Better than the flat" in against
    assert "target 1: Worse than the flat" in against
