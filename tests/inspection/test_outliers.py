import tracemalloc

import h5py
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

import multiway
from multiway._data.magnitudes import in_another_unit
from multiway._data.wrapping import wrap
from multiway.inspection import OutlierDetector
from tests.helpers import real_data


def spectra(count, seed=0):
    """Return mixtures of three peaks, seen by five channels."""
    rng = np.random.default_rng(seed)
    peaks = np.exp(-(((np.arange(40) - np.array([[8], [15], [24]])) / 4) ** 2))
    channels = 1 + np.random.default_rng(0).random((3, 5))
    X = np.einsum("nk,kc,kw->ncw", rng.normal(1, 0.1, (count, 3)), channels, peaks)
    return X + 0.01 * rng.normal(size=X.shape)


X, NEW = spectra(150), spectra(2000, seed=1)
FAULTS = {
    "times the usual size": lambda X: 3 * X,
    "mode 1 looks reversed": lambda X: X[..., ::-1],
    "a pattern that the training samples lack": lambda X: X + 0.3 * np.eye(5, 40, 30),
    "slice 2 of mode 0 is flat": lambda X: X * (np.arange(5) != 2)[:, None],
    "all zeros": lambda X: 0 * X,
}


@pytest.fixture(scope="module")
def detector():
    return OutlierDetector().fit(X)


@parametrize_with_checks([OutlierDetector(false_alarms=0.2)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("rate", "least", "most"), [(0.01, 0.001, 0.02), (0.1, 0.04, 0.14)])
def test_few_clean_samples_are_flagged(rate, least, most):
    assert least <= np.mean(OutlierDetector(false_alarms=rate).fit(X).predict(NEW) < 0) <= most


@pytest.mark.parametrize("reason", FAULTS)
def test_faults_are_flagged_and_named(reason, detector):
    faulty = FAULTS[reason](NEW[:20])
    assert_array_equal(detector.predict(faulty), -1)
    assert np.mean([reason in own for own in detector.reasons(faulty)]) >= 0.9


def test_t2_is_within_the_subspace_and_q_is_off_it(detector):
    far = X[:1] + 2 * X.mean(axis=0)
    extreme = detector.distances(far)
    spike = detector.distances(X[:1] + 0.5 * np.eye(5, 40, 30) * [[1], [-1], [1], [-1], [1]])
    assert extreme["t2"] > max(1, extreme["q"])
    assert spike["q"] > 1


def test_faulty_training_samples_are_listed_and_hide_nothing():
    training = X.copy()
    for row, fault in enumerate([lambda X: 1000 * X, *FAULTS.values()]):
        training[10 * row] = fault(X)[10 * row]
    detector = OutlierDetector().fit(training)
    assert set(range(0, 60, 10)) <= set(detector.unusual_)
    assert len(detector.unusual_) < 10
    assert_array_equal(detector.predict(np.roll(NEW[:20], 2, axis=-1)), -1)


def test_limits_from_groups_suit_a_new_group():
    groups = np.arange(2000) % 400
    own = NEW + 0.1 * np.random.default_rng(0).normal(size=(400, 1, 40))[groups]
    old = groups < 10
    assert np.mean(OutlierDetector().fit(own[old]).predict(own[~old]) < 0) > 0.1
    apart = OutlierDetector().fit(own[old], groups=groups[old])
    assert np.mean(apart.predict(own[~old]) < 0) < 0.05


def test_the_units_of_channels_do_not_matter(detector):
    units = np.logspace(-9, 6, 5)[:, None]
    found = OutlierDetector().fit(units * X).distances(units * NEW[:50])
    for name in ("t2", "q", "size", "slice"):
        assert_allclose(found[name], detector.distances(NEW[:50])[name], atol=1e-2)
    assert found["order"].max() < 1


def test_a_reversal_is_found_among_samples_that_differ_much():
    rng = np.random.default_rng(0)
    noisy = rng.normal(size=(500, 4, 30)) * rng.lognormal(0, 0.15, (500, 1, 1))
    noisy += np.linspace(-1, 1, 30)
    detector, flipped = OutlierDetector().fit(noisy[:200]), noisy[200:, :, ::-1]
    assert np.mean(detector.distances(flipped)["q"] > 1) < 0.5
    assert np.mean(np.array(detector.reasons(flipped)) == "mode 1 looks reversed") > 0.95
    assert np.mean(detector.predict(noisy[200:]) < 0) < 0.02


@pytest.mark.parametrize("shape", [(1,), (3,), (2, 2), (1, 4, 1), (2, 3, 2, 3)])
def test_any_shape_and_constant_samples(shape):
    own = np.random.default_rng(0).normal(size=(30, *shape))
    assert_array_equal(OutlierDetector().fit(own).predict(own[:2] + 100), -1)
    constant = OutlierDetector().fit(0 * own + 0.1)
    assert not constant.unusual_
    assert_array_equal(constant.predict(0 * own[:2] + 0.1), 1)


def test_labels_are_matched_and_name_the_channel():
    given = xr.DataArray(X, dims=("sample", "sensor", "nm"), coords={"sensor": [*"abcde"]})
    dead = given[:1].where(given.sensor != "b", 0)[:, ::-1].transpose("sample", "nm", "sensor")
    assert OutlierDetector().fit(given).reasons(dead) == ["sensor b is flat or weak"]


def test_it_is_saved_beside_a_model_without_samples(detector, tmp_path):
    model = multiway.TraceNormRegressor().fit(X, X[:, 0, 8])
    multiway.save(model, path := tmp_path / "model.npz", metadata={"detector": detector})
    loaded = multiway.io.read_metadata(path)["detector"]
    assert_array_equal(loaded.score_samples(NEW[:50]), detector.score_samples(NEW[:50]))
    assert loaded.unusual_ == detector.unusual_
    with np.load(path) as arrays:
        assert sum(own.size for name, own in arrays.items() if "detector" in name) < 12 * X[0].size


def test_samples_on_disk_are_read_in_blocks(tmp_path, monkeypatch):
    for name in ("CACHE", "BATCH", "PANEL"):
        monkeypatch.setattr(f"multiway._data.blocks.{name}", 16000)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = file.create_dataset("X", data=NEW)
        tracemalloc.start()
        found = OutlierDetector().fit(stored)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < NEW.nbytes / 2
    assert_allclose(found.limits_, OutlierDetector().fit(NEW).limits_)


def test_bad_input_is_refused(detector):
    with pytest.raises(ValueError, match="needs 5"):
        OutlierDetector().fit(X[:4])
    with pytest.raises(ValueError, match="false_alarms must be"):
        OutlierDetector(false_alarms=1).fit(X)
    with pytest.raises(ValueError, match="groups has one value"):
        OutlierDetector().fit(X, groups=np.zeros(150))
    with pytest.raises(ValueError, match=r"NaN, first in sample 0.*TensorImputer"):
        detector.predict(np.nan * X[:2])


def test_real_spectra():
    sugar = np.load(real_data("sugar.npz"))["X"].astype(float).mT
    detector, new = OutlierDetector().fit(sugar[::2]), sugar[1::2]
    assert np.mean(detector.predict(new) < 0) < 0.04
    interferent = 80 * np.outer(
        [0, 1, 1, 1, 0, 0, 0], np.exp(-(((np.arange(571) - 300) / 20) ** 2))
    )
    for faulty in (
        new + interferent,
        3 * new,
        new / 1000,
        new[..., ::-1],
        np.roll(new, 20, axis=-1),
    ):
        assert np.mean(detector.predict(faulty) < 0) > 0.95


def test_noisy_training_samples_are_not_flagged_when_predicted():
    X = np.random.default_rng(0).normal(size=(100, 300))
    assert np.mean(OutlierDetector().fit(X).predict(X) < 0) <= 0.03


@pytest.mark.parametrize("count", [15, 30, 60])
@pytest.mark.parametrize("unit", [1e-6, 1e-3, 100, 1e6])
def test_a_batch_in_another_unit_is_flagged_and_hides_nothing(count, unit):
    slipped = np.concatenate([unit * X[:count], X[count:]])
    detector = OutlierDetector().fit(slipped)
    assert set(range(count)) <= set(detector.unusual_)
    assert "times the usual size" in detector.unusual_[0]
    assert np.all(detector.predict(3 * NEW[:20]) == -1)
    assert np.mean(detector.predict(NEW[:300]) == -1) < 0.05


def test_samples_whose_sizes_vary_widely_are_all_ordinary():
    sizes = 10 ** np.random.default_rng(0).uniform(-3, 3, (150, 1, 1))
    assert not in_another_unit(wrap(X * sizes)).any()
