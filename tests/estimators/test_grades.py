"""Grades: the cumulative logit against statsmodels, and the order of its classes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.miscmodels.ordinal_model import OrderedModel

from multiway import (
    TensorClassifier,
    TensorStackClassifier,
    TraceNormClassifier,
    compare,
    evaluate,
    inspection,
    score_predictions,
)

NAMES = np.array(["none", "mild", "severe", "critical"])
RNG = np.random.default_rng(0)
X, AGE = RNG.normal(size=(200, 3, 4)), RNG.normal(50, 10, size=(200, 1))
GRADES = np.digitize(X[:, 1].sum(axis=1) + 0.1 * AGE[:, 0] + RNG.logistic(size=200), [3, 5, 7])
WORDS = pd.Categorical(NAMES[GRADES], categories=[*NAMES, "unused"], ordered=True)


def ordinal(**options):
    return TensorClassifier(loss="ordinal", **options)


@pytest.mark.filterwarnings("ignore:The coefficients are zero")
def test_without_a_penalty_it_is_statsmodels_model():
    columns, nothing = np.hstack([AGE, X[:, 1]]), np.zeros((200, 2))
    ours = ordinal().fit(nothing, GRADES, covariates=columns)
    theirs = OrderedModel(GRADES, columns, distr="logit").fit(method="newton", disp=False)
    assert_allclose(ours.covariate_coef_, theirs.params[:5], rtol=1e-5)
    thresholds = theirs.model.transform_threshold_params(theirs.params)[1:-1]
    assert_allclose(ours.thresholds_, thresholds, rtol=1e-5)
    assert_allclose(ours.predict_proba(nothing, covariates=columns), theirs.predict(), atol=1e-5)


def test_words_in_an_order_give_the_model_of_their_numbers():
    of_words, of_numbers = ordinal().fit(X, pd.Series(WORDS)), ordinal().fit(X, 0.5 * GRADES)
    assert_array_equal(of_words.classes_, NAMES)
    assert of_words.coef_.shape == (3, 4)
    assert of_words.coef_[1].min() > 0.4
    assert_allclose(of_words.predict_proba(X), of_numbers.predict_proba(X), atol=1e-9)
    assert_array_equal(of_words.predict(X), NAMES[of_words.predict_proba(X).argmax(axis=1)])


def test_words_without_an_order_and_other_models_are_refused():
    with pytest.raises(ValueError, match="order of the grades"):
        ordinal().fit(X, NAMES[GRADES])
    for kind in TraceNormClassifier, TensorStackClassifier:
        with pytest.raises(ValueError, match="only for TensorClassifier"):
            kind(loss="ordinal").fit(X, GRADES)


def test_the_score_is_the_share_of_pairs_in_order():
    result = evaluate(ordinal(), X, WORDS, covariates=AGE)
    is_higher = GRADES[:, None] > GRADES
    in_order = (result.decisions[:, None] > result.decisions)[is_higher].mean()
    assert (result.scoring, result.chance) == ("concordance", 0.5)
    assert result.score == pytest.approx(in_order)
    assert result.score == pytest.approx(evaluate(ordinal(), X, GRADES, covariates=AGE).score)
    assert_array_equal(result.classes, NAMES)
    again = score_predictions(WORDS, result.predictions, result.decisions, task="ordinal")
    assert again["concordance"].value == pytest.approx(in_order)


def test_the_accuracy_of_grades_gets_a_p_value():
    result = evaluate(ordinal(), X, WORDS, cv=2, scoring="accuracy", permutations=39)
    assert result.p_value == 1 / 40


def test_a_model_of_unordered_classes_is_ranked_by_its_expected_grade():
    models = ["default", ("classes", TensorClassifier()), "chance"]
    result = compare(X, WORDS, task="ordinal", models=models, verbose=0)
    assert result.evaluation("classes").score > 0.75
    assert result.evaluation("chance").score == 0.5


def test_a_lone_grade_is_learnt_and_a_scorer_can_tune():
    grades = np.where(np.arange(200) == GRADES.argmax(), 9, GRADES)
    result = evaluate(ordinal(scoring="accuracy"), X, grades)
    assert result.score > 0.75
    assert result.probabilities.shape == (200, 5)


def test_entries_are_tested_for_a_trend_and_effects_are_on_the_log_odds():
    model = ordinal().fit(X, WORDS, covariates=AGE)
    test = inspection.significance(model, X, WORDS, covariates=AGE, permutations=99)
    assert (test.statistic_name, test.positive_class) == ("t", "critical")
    assert test.statistic[1].min() > 3
    (effect,) = inspection.covariate_effects(model, X, NAMES[GRADES], covariates=AGE)
    assert 0.03 < effect["low"] < 0.1 < effect["high"] < 0.2


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr"])
def test_scores_of_probabilities_do_not_depend_on_the_grades_names(scoring):
    of_words, of_numbers = (
        evaluate(ordinal(scoring=scoring), X, y, scoring=scoring, cv=2) for y in (WORDS, GRADES)
    )
    assert of_words.score == pytest.approx(of_numbers.score)
    assert of_words.chance == pytest.approx(of_numbers.chance)
