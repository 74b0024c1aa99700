import h5py
import numpy as np
import pytest
import xarray as xr

import multiway
from multiway.inspection import OverlapDetector

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 40, 4, 5))


@pytest.mark.parametrize("shape", [(1,), (2, 3), (8, 10)])
@pytest.mark.parametrize("dtypes", [("f8", "f4"), ("f4", ">f8")])
def test_seen_samples_are_found_in_any_order_and_precision(shape, dtypes):
    samples = np.random.default_rng(1).normal(size=(80, *shape))
    detector = OverlapDetector().fit(samples[:40].astype(dtypes[0]))
    for rows in np.random.default_rng(2).permutation(80), np.arange(39, 80):
        given = np.asfortranarray(samples[rows].astype(dtypes[1]))
        np.testing.assert_array_equal(detector.predict(given), rows < 40)


def test_every_nan_and_either_zero_are_alike():
    first, second = X.copy(), X.copy()
    first[:, 0, :2], second[:, 0, :2] = (np.nan, 0.0), (-np.nan, -0.0)
    assert OverlapDetector().fit(first).predict(second).all()


def test_labelled_samples_are_put_in_the_order_of_the_fit():
    given = xr.DataArray(X, {"channel": list("abcd")}, ("trial", "channel", "time"))
    detector = OverlapDetector().fit(given)
    assert detector.predict(given.sel(channel=list("dcba")).transpose("trial", "time", ...)).all()
    assert not detector.predict(given.sel(channel=list("ab"))).any()


def test_clips_of_many_lengths():
    clips = [X[k, :, : 2 + k % 3] for k in range(12)]
    detector = OverlapDetector().fit(clips[:8])
    assert detector.predict(clips[6:]).tolist() == [True] * 2 + [False] * 4
    assert detector.predict(clips[::3]).tolist() == [True] * 3 + [False]


def test_samples_on_disk_are_read_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("multiway._data.blocks.PANEL", 100)
    heights, read = [], h5py.Dataset.__getitem__

    def counted(dataset, key):
        block = read(dataset, key)
        heights.append(len(block))
        return block

    monkeypatch.setattr(h5py.Dataset, "__getitem__", counted)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        detector = OverlapDetector().fit(file.create_dataset("X", data=X))
    assert heights == [5] * 8
    assert detector.predict(X).all()


@pytest.mark.parametrize(("n_entries", "share"), [(3, 0.5), (6, 0.5), (10, 0.5), (200, 0.005)])
def test_discrete_samples_that_recur_by_chance_are_new(n_entries, share):
    old, new = np.random.default_rng(3).random((2, 150, n_entries)) < share
    assert (old[:, np.newaxis] == new).all(axis=2).any()
    detector = OverlapDetector().fit(old)
    assert not detector.predict(new).any()
    assert detector.predict(old[::-1]).all()


def test_discrete_samples_that_match_too_often_are_seen():
    old = np.random.default_rng(4).random((150, 10)) < 0.5
    assert OverlapDetector().fit(old).predict(old[:30]).all()


@pytest.mark.parametrize("samples", [X, RNG.random((40, 10, 10)) < 0.5])
def test_copies_in_the_fit_are_not_taken_for_chance(samples):
    detector = OverlapDetector().fit(np.repeat(samples[:20], 2, axis=0))
    np.testing.assert_array_equal(detector.predict(samples), np.arange(40) < 20)


def test_a_name_may_be_spelt_in_several_ways():
    detector = OverlapDetector().fit(X[:3], groups=["sub-01", "Ada", "7"])
    assert detector.knows_groups(["01", "ada", "sub-02"]).tolist() == [True, True, False]
    assert detector.knows_groups([1.0, 7.0, 7.5]).tolist() == [True, True, False]
    assert not OverlapDetector().fit(X).knows_groups([1]).any()


def test_a_file_holds_neither_names_nor_order(tmp_path):
    names = np.repeat(["Lovelace", "Hopper"], 20)
    model = multiway.TraceNormRegressor().fit(X, X[:, 0, 0])
    detector = OverlapDetector().fit(X, groups=names)
    multiway.save(model, tmp_path / "m.npz", metadata={"overlap": detector})
    with np.load(tmp_path / "m.npz") as archive:
        assert not any(b"ovelace" in a.tobytes().replace(b"\0", b"") for a in archive.values())
    loaded = multiway.io.read_metadata(tmp_path / "m.npz")["overlap"]
    assert loaded.predict(X).all()
    assert loaded.knows_groups(names).all()
    backwards = OverlapDetector().fit(X[::-1], groups=names)
    np.testing.assert_array_equal(backwards.sample_hashes_, loaded.sample_hashes_)
    other_model = OverlapDetector().fit(NEW, groups=names)
    assert not np.isin(other_model.group_hashes_, loaded.group_hashes_).any()
