"""What pandas and xarray label is paired by id, and what they merely number by position."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import multiway
from multiway import TraceNormRegressor, inspection
from multiway.preprocessing import TensorScaler

N = 30
RANDOM = np.random.default_rng(0)
X, AGE, WEIGHT = RANDOM.normal(size=(N, 4)), RANDOM.normal(size=N), RANDOM.uniform(1, 2, N)
Y, GROUP = X[:, 0] + AGE + 0.1 * RANDOM.normal(size=N), np.arange(N) // 5
ORDER, WORDS = RANDOM.permutation(N), [f"s{k}" for k in range(N)]
INDEXES = {
    "words": pd.Index(WORDS),
    "numbers": pd.Index(500 + 3 * RANDOM.permutation(N)),
    "named": pd.RangeIndex(N, name="subject_id"),
    "dates": pd.date_range("2020-01-01", periods=N, name="day"),
    "levels": pd.MultiIndex.from_product([WORDS[:10], [1, 2, 3]], names=["subject", "visit"]),
}

pytestmark = pytest.mark.filterwarnings("error::UserWarning:multiway")


def model():
    return TraceNormRegressor(0.01)


def shuffled(values, index=INDEXES["words"], order=ORDER):
    return pd.Series(values, index).iloc[order]


@pytest.mark.parametrize("kind", INDEXES)
def test_fit_predict_and_score_go_by_the_index(kind):
    index = INDEXES[kind]
    frame, ages = pd.DataFrame(X, index), shuffled(AGE, index, ORDER[::-1]).to_frame("age")
    plain = model().fit(X, Y, WEIGHT, covariates=AGE)
    fitted = model().fit(frame, shuffled(Y, index), shuffled(WEIGHT, index), covariates=ages)
    assert_allclose(fitted.predict(frame, covariates=ages), plain.predict(X, covariates=AGE))
    score = fitted.score(frame, shuffled(Y, index), covariates=ages)
    assert score == pytest.approx(plain.score(X, Y, covariates=AGE))


def test_a_data_array_goes_by_any_coordinate_of_its_samples():
    array = xr.DataArray(X, {"subject": ("sample", WORDS)}, ("sample", "band"))
    other = xr.DataArray(Y, {"subject": WORDS})[ORDER]
    for y in shuffled(Y), other:
        assert_allclose(model().fit(array, y).coef_, model().fit(X, Y).coef_)


def test_ids_pass_through_our_transformers():
    pipeline = make_pipeline(TensorScaler(), model())
    expected = pipeline.fit(X, Y).predict(X)
    assert_allclose(pipeline.fit(pd.DataFrame(X, WORDS), shuffled(Y)).predict(X), expected)


def test_without_ids_in_x_the_covariates_follow_y():
    fitted = model().fit(X, pd.Series(Y, WORDS), covariates={"age": shuffled(AGE)})
    assert_allclose(fitted.coef_, model().fit(X, Y, covariates=AGE).coef_)


def test_scores_and_tests_go_by_the_index_and_keep_it():
    frame, given = pd.DataFrame(X, WORDS), {"y": shuffled(Y), "groups": shuffled(GROUP)}
    result = multiway.evaluate(model(), frame, **given)
    assert_allclose(result.predictions, multiway.evaluate(model(), X, Y, groups=GROUP).predictions)
    assert_array_equal(result.ids, WORDS)
    comparison = multiway.compare(frame, **given, models=["flat"], verbose=0)
    assert_array_equal(comparison.evaluation().y, Y)
    tests = [
        inspection.significance(model(), *data, permutations=19).statistic
        for data in ((frame, shuffled(Y)), (X, Y))
    ]
    assert_allclose(*tests)


@pytest.mark.parametrize("kind", ["words", "numbers", "named"])
def test_ids_that_differ_are_refused(kind):
    index = INDEXES[kind]
    with pytest.raises(ValueError, match=rf"y has no row for {index[0]}, and has rows without"):
        model().fit(pd.DataFrame(X, index).iloc[:-1], shuffled(Y, index).drop(index[0]))


def test_folds_that_were_taken_by_position_are_refused():
    with pytest.raises(ValueError, match="X and y differ in their ids"):
        cross_val_score(model(), pd.DataFrame(X, WORDS), shuffled(Y), error_score="raise")


@pytest.mark.parametrize(
    ("of_x", "of_y"),
    [
        (range(N), np.delete(np.arange(N + 5), [0, 3, 9, 14, 20])),
        (range(N), RANDOM.permutation(N + 8)[:N]),
        (WORDS, range(N)),
        (INDEXES["dates"], INDEXES["dates"].shift(2)),
        (range(100, 100 + N), range(101, 101 + N)),
        (np.tile(range(N // 2), 2), range(N)),
    ],
    ids=["rows dropped", "part of a split", "y without ids", "forecast", "lag", "concatenated"],
)
def test_row_numbers_and_lags_go_by_position_in_folds_too(of_x, of_y):
    scores = cross_val_score(model(), pd.DataFrame(X, of_x), pd.Series(Y, of_y), cv=3)
    assert_allclose(scores, cross_val_score(model(), X, Y, cv=3))


def test_a_new_index_beside_a_shuffled_one_goes_by_position_with_a_warning():
    with pytest.warns(UserWarning, match=r"paired by position.*y.to_numpy\(\)"):
        fitted = model().fit(pd.DataFrame(X), pd.Series(Y, ORDER))
    assert_allclose(fitted.coef_, model().fit(X, Y).coef_)


def test_a_list_of_arrays_has_their_ids():
    arrays = list(xr.DataArray(X, {"subject": WORDS}, ("subject", "band")))
    model = TraceNormRegressor().fit(arrays, pd.Series(Y, WORDS).iloc[ORDER])
    assert_allclose(model.coef_, TraceNormRegressor().fit(X, Y).coef_)
