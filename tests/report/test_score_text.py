from multiway import Measure
from multiway._evaluation.results import ModelScore
from multiway._report.record import Score
from multiway._report.score_text import verdict


def scored(metric, value, interval, chance, *, measures=(), others=(), **rest):
    measures = {metric: Measure(value, interval, chance), **dict(measures)}
    folds = {"mean": value, "std": 0.1}
    row = {"value": value, "scores": [], "seconds": 0, "ranks": None, "p_value": 1, "tied": True}
    models = [
        ModelScore(model=name, interval=ends, **row, **folds)
        for name, ends in [("m", interval), *others]
    ]
    main = {"metric": metric, "value": value, "interval": interval, "chance": chance}
    return Score(model="m", n_folds=5, measures=measures, models=models, **main, **folds, **rest)


def test_the_verdict_on_unequal_classes_goes_by_the_fairer_measures():
    measures = {"roc_auc": Measure(0.78, (0.67, 0.87), 0.5)}
    score = scored("accuracy", 0.845, (0.77, 0.9), 0.844, unequal_classes=True, measures=measures)
    assert verdict(score, []).endswith("above chance for AUC, but not for accuracy.")


def test_the_verdict_on_several_targets_includes_the_test():
    measures = {"r2": Measure([0.3, 0.3], ([0.1, 0.1], [0.5, 0.5]), [0, 0])}
    score = scored("r2", 0.3, (0.1, 0.5), 0.0, p_value=0.4, smallest_p=0.05, measures=measures)
    assert verdict(score, ["a", "b"]).startswith("The score is not significantly above")


def test_the_verdict_calls_no_model_level_with_one_far_below_it():
    score = scored("r2", 0.7, (0.46, 0.84), 0.0, others=[("covariates", (-0.35, 0.16))])
    assert "lies wholly above that of the covariates alone." in verdict(score, [])
