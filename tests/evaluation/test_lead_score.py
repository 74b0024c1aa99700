"""Which score leads, and what unequal classes and stray labels do to it."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold

from multiway import compare, evaluate
from multiway._evaluation.cross_validation import CrossValidation
from multiway._evaluation.held_out import Contender
from multiway._evaluation.judge import Judge
from multiway._fitting.resampling import Fold
from multiway._fitting.task import CLASSIFICATION


def study(*counts, effect=1.0):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    return rng.normal(size=(len(y), 4)) + effect * np.eye(4)[y], y


class OnlyLabels(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return (X[:, 1] > X[:, 0]) * 1


@pytest.mark.parametrize(
    ("counts", "name"),
    [
        ((50, 40), "accuracy"),
        ((60, 40), "roc_auc"),
        ((98, 2), "roc_auc"),
        ((30, 30, 30), "accuracy"),
        ((60, 30, 10), "balanced_accuracy"),
        ((50, 49, 1), "accuracy"),
        ((50, 48, 2), "accuracy"),
        ((80, 19, 1), "roc_auc"),
    ],
)
def test_the_default_follows_the_sizes_of_the_classes(counts, name):
    assert CLASSIFICATION.default_scoring(study(*counts)[1]) == name


def test_two_unequal_classes_are_scored_compared_and_tested_by_auc():
    X, y = study(80, 20)
    result = evaluate(LogisticRegression(), X, y, permutations=19)
    assert result.score == pytest.approx(roc_auc_score(y, result.decisions))
    assert result.p_value == result.measures["roc_auc"].p_value == 0.05
    assert not result.notes
    table = compare(X, y, models=[("mine", LogisticRegression()), "chance"], verbose=0)
    assert [row["score"] for row in table.to_records()] == [result.score, 0.5]


def test_a_model_that_cannot_rank_leads_with_balanced_accuracy():
    X, y = study(80, 20)
    result = evaluate(OnlyLabels(), X, y)
    assert result.score == pytest.approx(balanced_accuracy_score(y, result.predictions))
    table = compare(X, y, models=[("labels", OnlyLabels()), "lda"], verbose=0)
    assert table.scoring == "balanced_accuracy"


def test_a_cautious_model_is_judged_at_equal_priors_and_a_weighted_one_as_it_is():
    X, y = study(200, 60, 40, effect=2)
    cautious = evaluate(LogisticRegression(C=1e-3), X, y)
    assert set(cautious.predictions) == {0}
    at_equal_priors = (cautious.probabilities / [200, 60, 40]).argmax(axis=1)
    assert cautious.score == pytest.approx(balanced_accuracy_score(y, at_equal_priors))
    assert cautious.score == pytest.approx(cautious.fold_scores.mean())
    assert cautious.score > 0.75
    weighted = evaluate(LogisticRegression(class_weight="balanced"), X, y)
    assert weighted.score == pytest.approx(balanced_accuracy_score(y, weighted.predictions))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "counts", "scoring"),
    [
        (LogisticRegression(), (50, 49, 1), None),
        (RidgeClassifier(), (1, 79, 20), None),
        (LogisticRegression(), (50, 20, 29, 1), None),
        (LogisticRegression(), (50, 49, 1), "neg_log_loss"),
    ],
)
def test_a_stray_label_that_a_model_never_saw_costs_only_itself(model, counts, scoring):
    X, y = study(*counts, effect=9)
    options = {"preprocessing": None, "cv": 5, "n_jobs": None, "verbose": 0, "groups": None}
    validation = CrossValidation.of(X, y, CLASSIFICATION, scoring=scoring, **options)
    validation.splits[:] = [Fold(*split) for split in StratifiedKFold().split(X, y)]
    (held,) = validation.run([Contender(model)], "")
    result = Judge(validation, Contender(model)).evaluation(held)
    assert result.score > (-0.05 if scoring else 0.98)
    assert np.isfinite(result.fold_scores).all()
    assert [measure.value for measure in result.measures.values()] == [0.99, 1, 1]
    assert "only accuracy counts it" in " ".join(result.notes)
