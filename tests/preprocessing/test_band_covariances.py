import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import butter, sosfiltfilt

from multiway.preprocessing import BandCovariances


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    return rng.normal(size=(4, 4)) @ rng.normal(size=(3, 4, 200))


def by_definition(X, band, order=4, times=slice(None)):
    sos = butter(order, band, "bandpass", fs=100, output="sos")
    return np.array([np.cov(sosfiltfilt(sos, epoch)[:, times]) for epoch in X])


def test_default_bands(X):
    bands = [(7, 10), (9, 12), (11, 14), (13, 16), (15, 18)]
    result = BandCovariances(100).fit_transform(X)
    assert_allclose(result, np.stack([by_definition(X, b) for b in bands], axis=1), atol=1e-12)
    assert_array_equal(result, result.mT)


@pytest.mark.parametrize("order", [1, 3, 8])
@pytest.mark.parametrize(
    ("window", "times"),
    [
        ((0.29, 1.5), slice(29, 150)),  # 0.29 * 100 is just below 29
        ((0.5, None), slice(50, None)),
        ((None, 1), slice(100)),
        ((0, 2), slice(None)),
    ],
)
def test_one_band_with_a_window_cut_after_filtering(X, order, window, times):
    result = BandCovariances(100, (8, 30), order=order, window=window).fit_transform(X)
    assert_allclose(result, by_definition(X, (8, 30), order, times)[:, None], atol=1e-12)


def test_sines_land_in_their_bands():
    time = np.arange(2000) / 100
    X = np.array([[2 * np.sin(2 * np.pi * 10 * time), np.sin(2 * np.pi * 30 * time)]])
    result = BandCovariances(100, [(8, 12), (25, 35)], window=(5, 15)).fit_transform(X)
    assert_allclose(result[0], [np.diag([2, 0]), np.diag([0, 0.5])], atol=3e-3)


def test_shrinkage(X):
    plain = by_definition(X, (8, 30))
    result = BandCovariances(100, (8, 30), shrinkage=0.3).fit_transform(X)[:, 0]
    assert_allclose(result, [0.7 * C + 0.3 * np.trace(C) / 4 * np.eye(4) for C in plain])


@pytest.mark.parametrize(("unit", "shift"), [(1e-12, 0), (1e6, 0), (1, 1000)])
def test_units_and_offsets(X, unit, shift):
    bands = BandCovariances(100).fit(X)
    assert_allclose(bands.transform(unit * X + shift) / unit**2, bands.transform(X), atol=1e-11)


def test_flat_channel_is_exactly_zero(X):
    X[:, 2] = 123.4
    assert_array_equal(BandCovariances(100).fit_transform(X)[:, :, 2], 0)


def test_length_may_change_but_channels_may_not(X):
    bands = BandCovariances(100, (8, 30)).fit(X)
    assert_allclose(bands.transform(X[..., :28])[:, 0], by_definition(X[..., :28], (8, 30)))
    with pytest.raises(ValueError, match=r"too short.*27 time points.*at least 28"):
        bands.transform(X[..., :27])
    with pytest.raises(ValueError, match=r"\(3, 200\).*\(4, n_times\)"):
        bands.transform(X[:, :3])
    with pytest.raises(ValueError, match="outside the epochs"):
        bands.set_params(window=(0, 2)).fit(X).transform(X[..., :199])
    with pytest.raises(ValueError, match="n_epochs, n_channels, n_times"):
        bands.transform(X[np.newaxis])


def test_working_memory_is_bounded(monkeypatch):
    monkeypatch.setattr("multiway._data.blocks.BLOCK", 2 * 10_000)
    X = np.ones((200, 2, 2000), dtype=np.float32)
    tracemalloc.start()
    try:
        BandCovariances(100, (8, 30)).fit_transform(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bands": [(8, 12), (30, 50)]}, "Band 1.*Nyquist.*50 Hz"),
        ({"bands": (12, 8)}, "Band 0.*reversed"),
        ({"bands": (0, 4)}, "above 0 Hz"),
        ({"bands": []}, "bands must"),
        ({"bands": (4, 8, 12)}, "bands must"),
        ({"bands": (4, None)}, "bands must"),
        ({"bands": "alpha"}, "bands must"),
        ({"sfreq": 0}, "sfreq must"),
        ({"sfreq": np.nan}, "sfreq must"),
        ({"order": 0}, "order"),
        ({"shrinkage": 1.5}, "shrinkage must"),
        ({"window": 1.0}, "window must"),
        ({"window": (0, np.inf)}, "window must"),
        ({"window": (-0.5, 1)}, "not from the cue"),
        ({"window": (1, 2.01)}, "last 2 s"),
        ({"window": (1.5, 1)}, "at least 2 time points"),
        ({"window": (1, 1.01)}, "at least 2 time points"),
    ],
)
def test_bad_parameters(X, parameters, message):
    with pytest.raises(ValueError, match=message):
        BandCovariances(100).set_params(**parameters).fit(X)


def test_sfreq_as_read_from_an_npz_file(X):
    expected = BandCovariances(100, window=(0, 1)).fit_transform(X)
    assert_array_equal(BandCovariances(np.array(100.0), window=(0, 1)).fit_transform(X), expected)
