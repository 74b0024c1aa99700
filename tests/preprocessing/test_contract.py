"""What the transformers promise.

scikit-learn's checks only build 2-D data, which most of them refuse, so their substance is
repeated here on data of the right shape.
"""

import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks, get_tags

from multiway.preprocessing import BandCovariances, FrameSampler, Morlet, TangentSpace, TensorScaler

RNG = np.random.default_rng(0)
SIGNALS = RNG.integers(0, 256, size=(7, 3, 60)).astype(float)
FACTORS = RNG.integers(0, 6, size=(7, 2, 3, 8)).astype(float)
CASES = {
    "scaler": (TensorScaler(), SIGNALS),
    "scaler per entry": (TensorScaler(per_entry=True), SIGNALS),
    "bands": (BandCovariances(100, window=(0.1, 0.5), shrinkage=0.2), SIGNALS),
    "tangent": (TangentSpace(), FACTORS @ FACTORS.mT),
    "morlet": (Morlet(100, [20, 30], decim=5), SIGNALS),
    "frames": (FrameSampler(4, (2, 3)), SIGNALS.reshape(7, 5, 4, 9)),
}


@pytest.fixture(params=CASES)
def case(request):
    transformer, X = CASES[request.param]
    return clone(transformer), X.copy()


@pytest.mark.parametrize(
    "name",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
    ],
)
@pytest.mark.parametrize("kind", ["bands", "tangent", "morlet", "frames"])
def test_scikit_learn_checks_that_need_no_data(kind, name):
    transformer = clone(CASES[kind][0])
    getattr(estimator_checks, name)(type(transformer).__name__, transformer)


def test_tags_tell_the_truth(case):
    transformer, X = case
    tags = get_tags(transformer)
    if tags.requires_fit:
        with pytest.raises(NotFittedError):
            transformer.transform(X)
    else:
        assert_array_equal(transformer.transform(X), clone(transformer).fit_transform(X))
    flat = X.reshape(len(X), -1)
    if tags.input_tags.two_d_array:
        transformer.fit(flat)
    else:
        with pytest.raises(ValueError, match="shape"):
            transformer.fit(flat)


def test_fitted_state_is_plain_and_documented(case):
    transformer, X = case
    parameters = transformer.get_params()
    assert transformer.fit(X) is transformer
    assert transformer.get_params() == parameters
    fitted = {key: value for key, value in vars(transformer).items() if key not in parameters}
    entries = re.findall(r"^ *(\w+_(?:, \w+_)*)(?: : |$)", type(transformer).__doc__, re.MULTILINE)
    documented = {name for entry in entries for name in entry.split(", ")}
    assert set(fitted) == documented - {"feature_names_in_"}
    for value in fitted.values():
        assert value is None or type(value) in (int, float, tuple) or value.dtype == np.float64


def test_pickle_and_read_only_state(case):
    transformer, X = case
    expected = transformer.fit_transform(X)
    restored = pickle.loads(pickle.dumps(transformer))
    for value in vars(restored).values():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
    assert_array_equal(restored.transform(X), expected)


def test_refitting_forgets(case):
    transformer, X = case
    expected = clone(transformer).fit_transform(X)
    assert_array_equal(transformer.fit(3 * X[:3, :1]).fit_transform(X), expected)


def test_a_sample_does_not_depend_on_its_neighbours(case):
    transformer, X = case
    whole = transformer.fit_transform(X)
    assert_allclose(transformer.transform(X[[5, 1]]), whole[[5, 1]], atol=1e-11)
    assert_allclose(transformer.transform(X[3:4]), whole[3:4], atol=1e-11)


def test_batches_do_not_change_the_result(case, monkeypatch):
    transformer, X = case
    whole = transformer.fit_transform(X)
    monkeypatch.setattr("multiway._data.blocks.BLOCK", 2 * 2 * X[0].size)
    assert_allclose(transformer.fit_transform(X), whole, atol=1e-11)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(np.int16),
        lambda X: X.astype(np.float32),
        lambda X: X.astype(object),
        lambda X: X.tolist(),
        list,
        np.asfortranarray,
        np.ma.masked_invalid,
    ],
    ids=["uint8", "int16", "float32", "object", "lists", "arrays", "fortran", "unmasked"],
)
def test_every_container_gives_the_float64_result(case, convert):
    transformer, X = case
    result = transformer.fit_transform(convert(X))
    assert type(result) is np.ndarray
    assert result.dtype == np.float64
    assert_allclose(result, transformer.fit_transform(X), atol=1e-11)


def test_booleans(case):
    transformer, X = case
    X = np.greater(X, np.median(X))
    if isinstance(transformer, TangentSpace):
        X &= np.eye(3, dtype=bool)
    assert_array_equal(transformer.fit_transform(X), transformer.fit_transform(X.astype(float)))


def test_input_is_never_written_or_shared(case):
    transformer, X = case
    X.flags.writeable = False
    assert not np.shares_memory(transformer.fit_transform(X), X)


@pytest.mark.parametrize("method", ["fit", "transform"])
@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (np.ma.masked, "masked")]
)
def test_first_bad_sample_is_named(case, method, value, word):
    transformer, X = case
    transformer.fit(X)
    if value is np.ma.masked:
        X = np.ma.array(X)
    X[[4, 6], 1, 1] = value
    with pytest.raises(ValueError, match=f"{word}.*sample 4"):
        getattr(transformer, method)(X)


def test_ragged_sample_is_named(case):
    transformer, X = case
    with pytest.raises(ValueError, match=r"(sample|Clip) 2"):
        transformer.fit([X[0], X[1], X[2, 0]])


def test_missing_sample_axis(case):
    transformer, X = case
    with pytest.raises(ValueError, match=r"X\[np.newaxis\]"):
        transformer.fit(X).transform(X[0])
