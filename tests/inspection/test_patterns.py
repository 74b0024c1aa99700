import tracemalloc

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from multiway import (
    CPClassifier,
    CPRegressor,
    TensorClassifier,
    TensorRegressor,
    TraceNormClassifier,
    TraceNormRegressor,
)
from multiway.inspection import activation_pattern, mode_patterns, mode_spectra
from multiway.preprocessing import BandCovariances, TangentSpace, TensorScaler


def cosine(a, b):
    return np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.fixture(scope="module")
def distracted():
    """A source on channel 0, under a distractor on channels 0 and 1."""
    rng = np.random.default_rng(0)
    y, course = rng.normal(size=600), np.array([0, 1, 2, 1, 0.0])
    X = 0.2 * rng.normal(size=(600, 4, 5))
    X[:, 0] += np.outer(y, course)
    X[:, :2] += 2 * rng.normal(size=(600, 1, 5))
    return X + 10, y, np.outer([1, 0, 0, 0], course)


def test_patterns_drop_the_channel_that_only_cancels_noise(distracted):
    X, y, planted = distracted
    model = TraceNormRegressor(0.02).fit(X, y)
    assert cosine(model.coef_, planted) < 0.8
    assert cosine(activation_pattern(model, X), planted) > 0.99
    sign = np.sign(mode_spectra(model)[0].vectors[0, 0])
    assert sign * mode_patterns(model, X, 0)[0, 0] > 0.99
    assert cosine(mode_patterns(model, X, 1)[:, 0], planted[0]) > 0.99


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_each_of_several_targets_follows_the_formula(distracted, unit):
    X, y, _ = distracted
    model = TraceNormRegressor().fit(X, np.column_stack([y, X[:, 3, 0]]))
    flat, weights = X.reshape(len(X), -1), model.coef_.reshape(2, -1).T
    expected = np.cov(flat.T) @ weights / np.var(flat @ weights, axis=0, ddof=1)
    model.coef_[1] *= unit
    found = activation_pattern(model, X).reshape(2, -1).T * [1, unit]
    assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("model", [TraceNormClassifier(), CPClassifier(3)])
def test_each_class_gets_its_own_pattern(model):
    rng = np.random.default_rng(1)
    y, means = np.arange(300) % 3, 2 * np.eye(12)[[0, 5, 10]].reshape(3, 3, 4)
    X = means[y] + rng.normal(size=(300, 3, 4))
    patterns = activation_pattern(model.fit(X, y), X)
    assert min(map(cosine, patterns, means - means.mean(axis=0))) > 0.9


@pytest.mark.parametrize("error", [0, 1e-3])
def test_fractions_that_sum_to_one_have_the_patterns_that_they_have_alone(error):
    rng = np.random.default_rng(4)
    fractions, spectra = rng.dirichlet(np.ones(3), 80), 3 + rng.random((3, 4, 5))
    X = np.tensordot(fractions, spectra, 1) + 0.01 * rng.normal(size=(80, 4, 5))
    Y = fractions + error * rng.normal(size=(80, 3))
    patterns = activation_pattern(TensorRegressor().fit(X, Y), X)
    for pattern, y in zip(patterns, Y.T, strict=True):
        alone = activation_pattern(TensorRegressor().fit(X, y), X)
        assert pattern == pytest.approx(alone, abs=0.02)


@pytest.mark.parametrize("model", [TensorClassifier(), TraceNormClassifier(loss="hinge")])
def test_classes_along_a_line_differ_from_the_rest_as_their_means_do(model):
    rng = np.random.default_rng(5)
    y, direction = np.arange(400) % 4, rng.normal(size=(4, 5))
    X = rng.normal(size=(400, 4, 5)) + np.array([0, 0.5, 2, 3])[y, None, None] * direction
    contrasts = np.array([X[y == k].mean(axis=0) - X[y != k].mean(axis=0) for k in range(4)])
    patterns = activation_pattern(model.fit(X, y), X)
    assert cosine(patterns, contrasts) > 0.85
    # One hinge against the rest cannot pick out a class in the middle.
    picked = [0, 3] if model.loss == "hinge" else range(4)
    assert min(cosine(patterns[k], contrasts[k]) for k in picked) > 0.95


def test_patterns_return_to_the_units_before_the_scaler(distracted):
    X, y, _ = distracted
    units = np.array([1, 1e3, 1, 1e-3])[:, None]
    plain, mixed = (
        make_pipeline(TensorScaler(per_entry=True), TraceNormRegressor()).fit(data, y)
        for data in (X, X * units)
    )
    expected = activation_pattern(plain, X) * units
    assert activation_pattern(mixed, X * units) == pytest.approx(expected, rel=1e-3)
    expected = mode_patterns(plain, X, 0, per_sd=False)[:, :1] * units
    found = mode_patterns(mixed, X * units, 0, per_sd=False)[:, :1]
    assert cosine(found, expected) == pytest.approx(1)
    assert mode_patterns(mixed, X * units, 0) == pytest.approx(mode_patterns(plain, X, 0), abs=1e-3)


def test_mapping_stops_at_a_foreign_step(distracted):
    X, y, _ = distracted
    model = make_pipeline(TensorScaler(), FunctionTransformer(np.tanh), CPRegressor(1)).fit(X, y)
    expected = activation_pattern(model[-1], model[:-1].transform(X))
    assert activation_pattern(model, X) == pytest.approx(expected)


@pytest.mark.parametrize("steps", [(TangentSpace(), TensorScaler()), (TensorScaler(),)])
def test_a_source_is_found_on_the_sensors(steps):
    rng = np.random.default_rng(2)
    y, sources = np.arange(120) % 2, rng.normal(size=(120, 6, 400))
    sources[y == 1, 0] *= 1.6
    mixing = rng.normal(size=(6, 6)) + np.eye(6)
    epochs, planted = mixing @ sources, mixing[:, 0]
    bands = BandCovariances(100, [(5, 20), (20, 40)])
    model = make_pipeline(bands, *steps, TraceNormClassifier(norm="overlapped")).fit(epochs, y)
    if len(steps) == 2:
        assert abs(cosine(mode_spectra(model)[1].vectors[:, 0], planted)) < 0.95
    for mode in (1, 2):
        assert abs(cosine(mode_patterns(model, epochs, mode)[:, 0], planted)) > 0.98
    pattern = activation_pattern(model, epochs)
    assert cosine(pattern[0], np.outer(planted, planted)) > 0.98
    covariances, z = bands.transform(epochs), model.decision_function(epochs)
    slope = np.tensordot(z - z.mean(), covariances, 1) / len(z) / z.var()
    assert np.linalg.norm(pattern - slope) < 0.1 * np.linalg.norm(slope)


def test_zero_coefficients_and_constant_samples_have_zero_patterns(distracted):
    X, y, _ = distracted
    model = TraceNormRegressor(1e6).fit(X, y)
    assert not activation_pattern(model, X).any()
    assert mode_patterns(model, X, 1).shape == (5, 0)
    model, constant = CPRegressor(1).fit(X, y), np.full((7, 4, 5), 0.1)
    assert not activation_pattern(model, constant).any()
    assert not mode_patterns(model, constant, 0).any()


def test_memory_does_not_grow_with_the_square_of_the_entries():
    X = np.random.default_rng(3).normal(size=(10, 150, 150))
    model = TraceNormRegressor(tol=0.5).fit(X, X[:, 0, 0])
    tracemalloc.start()
    activation_pattern(model, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * X.nbytes


def test_bad_input_is_named(distracted):
    X, y, _ = distracted
    model = CPRegressor(1).fit(X, y)
    with pytest.raises(ValueError, match="at least two samples"):
        activation_pattern(model, X[:1])
    with pytest.raises(ValueError, match=r"fitted on \(4, 5\)"):
        activation_pattern(model, X.mT)
    for mode in (2, -1, "rows"):
        with pytest.raises(ValueError, match="mode must be an integer from 0 to 1"):
            mode_patterns(model, X, mode)
