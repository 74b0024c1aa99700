import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from multiway.preprocessing import TensorScaler

both = pytest.mark.parametrize("per_entry", [False, True])


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return rng.normal(rng.normal(size=(4, 5)), rng.uniform(0.5, 3, (4, 5)), (30, 4, 5))


@parametrize_with_checks([TensorScaler()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(3,), (2, 2), (3, 1), (1, 4, 1), (2, 3, 2, 1, 2)])
def test_one_scale_for_all_entries(shape):
    X = np.random.default_rng(1).exponential(size=(9, *shape))
    scaler = TensorScaler().fit(X)
    centred = X - X.mean(axis=0)
    assert scaler.scale_ == pytest.approx(centred.std())
    assert_allclose(scaler.mean_, X.mean(axis=0))
    assert_allclose(scaler.transform(X), centred / centred.std())


def test_per_entry_matches_standard_scaler(X):
    flat = X.reshape(30, -1)
    expected = StandardScaler().fit(flat[:20]).transform(flat).reshape(X.shape)
    assert_allclose(TensorScaler(per_entry=True).fit(X[:20]).transform(X), expected)


@both
def test_weights_are_repeats(X, per_entry):
    counts = np.arange(30) % 4
    X[0] = 1e30  # has weight zero
    weighted = TensorScaler(per_entry=per_entry).fit(X, sample_weight=counts * 1e-9)
    repeated = TensorScaler(per_entry=per_entry).fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.mean_, repeated.mean_)
    assert_allclose(weighted.scale_, repeated.scale_)


@both
@pytest.mark.parametrize(("unit", "shift"), [(1e-12, 0), (1e6, 0), (1, 1000), (1, 1e8)])
def test_units_and_offsets_even_with_a_constant_entry(X, per_entry, unit, shift):
    X[:20, 0, 0] = 0.1
    scaler = TensorScaler(per_entry=per_entry)
    expected = scaler.fit(X[:20]).transform(X)
    X = unit * X + shift
    result = scaler.fit(X[:20]).transform(X)
    assert_allclose(result, expected, atol=1e-6)
    assert_array_equal(result[:20, 0, 0], 0)


def test_rounding_error_is_not_magnified(X):
    X[:, 0, 0] = np.resize([0.3, 0.1 + 0.2], 30)
    assert np.abs(TensorScaler(per_entry=True).fit_transform(X)[:, 0, 0]).max() < 1e-15


@both
@pytest.mark.parametrize("value", [0.0, 0.1, -3e-12])
def test_constant_data(per_entry, value):
    X = np.full((7, 2, 3), value)
    scaler = TensorScaler(per_entry=per_entry).fit(X)
    assert_array_equal(scaler.transform(X), 0)
    assert_array_equal(scaler.scale_, abs(value) or 1)


@both
def test_inverse(X, per_entry):
    scaler = TensorScaler(per_entry=per_entry).fit(X[:10])
    scaled = scaler.transform(X)
    scaled.flags.writeable = False
    assert_allclose(scaler.inverse_transform(scaled), X)


def test_round_trip_of_a_data_frame_is_silent(X):
    frame = pytest.importorskip("pandas").DataFrame(X[:, 0], columns=list("abcde"))
    scaler = TensorScaler()
    with warnings.catch_warnings(action="error"):
        assert_allclose(scaler.inverse_transform(scaler.fit_transform(frame)), frame)


@pytest.mark.parametrize("method", ["transform", "inverse_transform"])
@pytest.mark.parametrize("shape", [(5, 4), (4, 7), (4, 1)])
def test_other_shapes_are_refused(X, method, shape):
    with pytest.raises(ValueError, match=rf"{shape}.*\(4, 5\)"):
        getattr(TensorScaler().fit(X), method)(np.ones((3, *shape)))


def test_per_entry_must_be_boolean(X):
    with pytest.raises(ValueError, match="per_entry"):
        TensorScaler(per_entry="no").fit(X)
