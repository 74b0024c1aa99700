import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline

from multiway import TensorClassifier, TensorRegressor, TraceNormClassifier
from multiway.inspection import significance
from multiway.preprocessing import Mask

CLASSIFIER, REGRESSOR = TensorClassifier(), TensorRegressor()


def planted(n=60, shape=(4, 6), n_classes=2):
    X, y = np.random.default_rng(0).normal(size=(n, *shape)), np.arange(n) % n_classes
    X[y == 1, 2, :3] += 1.5
    return X, y


def test_entries_have_students_t():
    X, y = planted()
    found = significance(CLASSIFIER, 1e-6 * X + 1, np.array(["no", "yes"])[y])
    np.testing.assert_allclose(found.statistic, stats.ttest_ind(X[y == 1], X[y == 0])[0], atol=1e-6)
    assert np.argwhere(found.p_values <= 0.05).tolist() == [[2, 0], [2, 1], [2, 2]]
    assert (found.positive_class, found.p_values.min()) == ("yes", 0.001)
    assert str(found).startswith("3 of 24 entries")


def test_unequal_classes_have_welchs_t():
    X, y = planted(n_classes=3)
    X[y == 0] *= 3
    t = np.array([stats.ttest_ind(X[y == k], X[y != k], equal_var=False)[0] for k in range(3)])
    np.testing.assert_allclose(significance(CLASSIFIER, X, y == 0, permutations=9).statistic, t[0])
    several = significance(CLASSIFIER, X, y, permutations=9)
    np.testing.assert_allclose(several.statistic, np.max(t**2, axis=0))


FEW = np.arange(60) % 6 == 0
SKEWED = np.random.default_rng(0).lognormal(size=60)
PEOPLE = np.repeat(np.arange(24), [1] * 6 + [3] * 18)
UNEVEN = {
    "two classes": (CLASSIFIER, FEW, 1 + 3 * FEW[:, None, None], None),
    "in one channel": (CLASSIFIER, FEW, 1 + np.outer(FEW, [3, 0, 0, 0])[:, :, None], None),
    "three classes": (CLASSIFIER, ~FEW * (1 + np.arange(60) % 2), 1 + 3 * FEW[:, None, None], None),
    "within runs": (CLASSIFIER, FEW, 1 + 3 * FEW[:, None, None], np.arange(60) // 12),
    "numbers": (REGRESSOR, SKEWED, SKEWED[:, None, None], None),
    "people with fewer samples": (CLASSIFIER, PEOPLE < 6, 1, PEOPLE),
}


@pytest.mark.parametrize("mode", [None, 0])
@pytest.mark.parametrize("design", UNEVEN)
def test_more_noise_is_no_finding(design, mode):
    model, y, spread, groups = UNEVEN[design]
    n_false = 0
    for seed in range(40):
        X = np.random.default_rng(seed).normal(size=(60, 4, 30)) * spread
        options = {"mode": mode, "groups": groups, "permutations": 19, "random_state": seed}
        n_false += significance(model, X, y, **options).p_values.min() <= 0.05
    assert n_false <= 6


def test_an_effect_is_found_in_a_small_noisy_class():
    X = np.random.default_rng(1).normal(size=(60, 4, 6)) * (1 + FEW[:, None, None])
    X[FEW, 2, 3] += 4
    assert np.argwhere(significance(CLASSIFIER, X, FEW).p_values <= 0.05).tolist() == [[2, 3]]


def test_an_entry_that_is_the_label_has_the_least_p():
    X, y = planted(8)
    X[:, 0, 0] = y
    result = significance(CLASSIFIER, X, y)
    assert result.p_values[0, 0] == result.smallest_p == pytest.approx(2 / 70)


@pytest.mark.parametrize("mode", [None, 1])
def test_p_does_not_depend_on_how_x_is_cut_up(monkeypatch, mode):
    X, y = planted(shape=(30, 20))
    whole = significance(CLASSIFIER, X, y, mode=mode, permutations=199)
    monkeypatch.setattr("multiway._data.blocks.PANEL", 60 * 70)
    cut = significance(CLASSIFIER, X, y, mode=mode, permutations=199)
    np.testing.assert_array_equal(cut.p_values, whole.p_values)


def test_targets_count_alike_whatever_their_units():
    X, _ = planted()
    Y = np.column_stack([X[:, 0].sum(axis=1), X[:, 3].sum(axis=1)]) * [1, 1e-9]
    found = significance(REGRESSOR, X, Y, mode=0, permutations=99)
    assert np.flatnonzero(found.p_values <= 0.05).tolist() == [0, 3]


def test_whole_groups_are_averaged_and_p_is_the_step_down_one():
    groups = np.repeat(np.arange(8), [2, 3, 4, 2, 3, 4, 2, 3])
    X, y = np.random.default_rng(0).normal(size=(len(groups), 4)), groups < 4
    X[y] += [4, 2, 0, 0]
    means = np.array([X[groups == k].mean(axis=0) for k in range(8)])
    chosen = (np.isin(np.arange(8), own) for own in itertools.combinations(range(8), 4))
    tests = [stats.ttest_ind(means[own], means[~own], equal_var=False) for own in chosen]
    t = np.sqrt([(test.df - 0.5) * np.log1p(test.statistic**2 / test.df) for test in tests])
    raw = [np.mean(t[:, t[0] <= own].max(axis=1) >= own - 1e-9) for own in t[0]]
    found = significance(CLASSIFIER, X, y, groups=groups)
    np.testing.assert_allclose(found.statistic, tests[0].statistic)
    np.testing.assert_allclose(
        found.p_values, [np.max(raw, where=t[0] >= own, initial=0) for own in t[0]]
    )
    assert found.smallest_p == pytest.approx(2 / 70)


def test_what_groups_and_covariates_explain_does_not_count():
    rng, groups = np.random.default_rng(0), np.arange(90) // 15
    age, level = rng.normal(size=90), rng.normal(size=6)[groups]
    X = rng.normal(size=(90, 3, 4))
    y = 2 * age + 3 * level + X[:, 2].sum(axis=1)
    X[:, 0] += 3 * age[:, None]
    X[:, 1] += 3 * level[:, None]
    assert (significance(REGRESSOR, X, y, mode=0, permutations=99).p_values[:2] <= 0.05).all()
    found = significance(REGRESSOR, X, y, mode=0, groups=groups, covariates=age, permutations=99)
    assert (found.p_values <= 0.05).tolist() == [False, False, True]


def test_symmetric_samples_count_each_edge_once():
    X, y = planted(120, (5, 5))
    X = (X + X.mT) * (1 - np.eye(5))
    found, upper = significance(CLASSIFIER, X, y, permutations=99), np.triu_indices(5, 1)
    edges = significance(CLASSIFIER, X[:, *upper], y, permutations=99)
    np.testing.assert_array_equal(found.p_values[upper], edges.p_values)
    np.testing.assert_array_equal(found.p_values, found.p_values.T)
    assert len(found.to_records()) == 10
    regions = significance(CLASSIFIER, X, y, mode=1, permutations=99)
    assert np.flatnonzero(regions.p_values <= 0.05).tolist() == [0, 1, 2]


def test_results_follow_the_labels_of_the_fit():
    xr = pytest.importorskip("xarray")
    values, y = planted()
    X = xr.DataArray(values, {"channel": ["Fz", "Cz", "Pz", "Oz"]}, ["trial", "channel", "time"])
    model = TraceNormClassifier().fit(X, y)
    for given in (values, X[:, ::-1].transpose("trial", "time", "channel")):
        found = significance(model, given, y, mode="channel", permutations=99)
        assert found.to_frame().query("p_value <= 0.05")["channel"].tolist() == ["Pz"]
        assert found.p_values.argmin() == 2


def test_masked_entries_are_not_tested_and_x_may_be_on_disk(tmp_path):
    X, y = planted()
    np.save(tmp_path / "X.npy", X)
    model = make_pipeline(Mask(mask := np.arange(24).reshape(4, 6) > 12), CLASSIFIER)
    found = significance(model, np.load(tmp_path / "X.npy", mmap_mode="r"), y, permutations=99)
    np.testing.assert_array_equal(found.tested, mask)
    expected = significance(CLASSIFIER, X[:, mask], y, permutations=99).p_values
    np.testing.assert_array_equal(found.p_values[mask], expected)
    assert (found.p_values[~mask] == 1).all()


def test_a_step_that_learnt_from_y_is_refused():
    X, y = planted()
    model = make_pipeline(SelectKBest(k=3), TraceNormClassifier()).fit(X[:, 0], y)
    with pytest.raises(ValueError, match="SelectKBest could not be fitted without y"):
        significance(model, X[:, 0], y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "channel"}, "mode must be an integer from 0 to 1"),
        ({"permutations": 0}, "permutations"),
        ({"y": np.ones(60)}, "y is constant"),
        ({"covariates": np.arange(60.0)}, "covariates explain all"),
        ({"X": np.ones((60, 3))}, "X is constant"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        significance(REGRESSOR, **{"X": planted()[0], "y": np.arange(60.0)} | options)


def test_a_strong_relation_is_found_among_few_samples():
    """About the mean of its products, a perfect relation of 24 samples would have a t near 3.5."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(24, 40, 50)), rng.normal(size=24)
    X[:, 0, 0] = y + 0.2 * rng.normal(size=24)
    X[:, 1, 1] = -y
    result = significance(TensorRegressor(), X, y, permutations=99)
    assert np.argwhere(np.asarray(result.p_values) <= 0.05).tolist() == [[0, 0], [1, 1]]
    assert result.statistic[0, 0] > 10
    assert -np.inf < result.statistic[1, 1] < -result.statistic[0, 0]
