import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline

import multiway
from multiway._data.samples import Samples
from multiway.preprocessing import Mask

X = np.random.default_rng(0).normal(size=(20, 3, 1, 2))
INSIDE = np.array([[True, False], [True, True], [False, True]])[:, None]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("mask", [INSIDE, np.where(INSIDE, -2.5, np.nan)[:, 0].tolist()])
def test_entries_outside_become_zero(mask, dtype):
    given = (10 * X).astype(dtype)
    given.flags.writeable = False
    assert_array_equal(Mask(mask).fit_transform(given), given * INSIDE, strict=True)


def test_only_the_entries_inside_must_be_finite():
    model = make_pipeline(Mask(INSIDE), multiway.TraceNormRegressor())
    holes, y = np.where(INSIDE, X, np.nan), X[:, 0, 0, 0]
    expected = multiway.TraceNormRegressor().fit(X * INSIDE, y).predict(X * INSIDE)
    assert_array_equal(model.fit(holes, y).predict(np.where(INSIDE, X, np.inf)), expected)
    holes[7, 0, 0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN, first in sample 7"):
        model.predict(holes)


def test_x_on_disk_stays_there(tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", np.where(INSIDE, X, 1e6 * X))
    mapped, y = np.load(tmp_path / "x.npy", mmap_mode="r"), X[:, 0, 0, 0]
    monkeypatch.setattr(Samples, "__array__", lambda *_, **__: pytest.fail("X was loaded"))
    models = {"own": make_pipeline(Mask(INSIDE), multiway.TraceNormRegressor(tol=1e-8))}
    found, expected = (multiway.compare(x, y, models=models, cv=2, verbose=0) for x in (mapped, X))
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)


@pytest.mark.parametrize(
    ("mask", "message"),
    [(INSIDE.T, r"has shape \(2, 1, 3\)"), (0 * INSIDE, "keeps nothing"), ("m.npy", "read_tensor")],
)
def test_bad_masks(mask, message):
    with pytest.raises(ValueError, match=message):
        Mask(mask).fit(X)


def test_other_samples_are_refused():
    with pytest.raises(ValueError, match=r"fitted on \(3, 1, 2\)"):
        Mask(INSIDE).fit(X).transform(X.swapaxes(1, 3))


DISTANCE = np.linalg.norm(np.indices((9, 9)) - 4, axis=0)
IMAGES = np.random.default_rng(1).normal(50, size=(6, 9, 9))


def brains(radii):
    return np.where(np.reshape(radii, (-1, 1, 1)) >= DISTANCE, IMAGES[: len(radii)], np.nan)


@pytest.mark.parametrize("absent", [np.eye(9) > 0, np.tri(9) > 0, DISTANCE > 3])
@pytest.mark.parametrize("mark", [np.nan, -np.inf])
def test_entries_that_no_sample_has_are_found(absent, mark):
    given = np.where(absent, mark, IMAGES)
    assert_array_equal(Mask().fit_transform(given), IMAGES * ~absent)
    with pytest.raises(ValueError, match=r"Every sample lacks that entry.*Mask\(\)"):
        multiway.TraceNormRegressor().fit(given, np.arange(6.0))


def test_a_ragged_edge_is_masked_and_new_samples_get_the_mean_there():
    mask = Mask().fit(brains([4, 3, 3.5, 4, 3.2, 3]))
    assert_array_equal(mask.mask_, DISTANCE <= 3)
    with pytest.warns(UserWarning, match="1 of 3 samples lack .* up to 8 of 29: rows 2"):
        whole, smaller, tiny = mask.transform(brains([4, 2.5, 1]))
    assert_array_equal(whole, IMAGES[0] * mask.mask_)
    expected = np.where(DISTANCE <= 2.5, IMAGES[1], IMAGES.mean(axis=0))
    np.testing.assert_allclose(smaller, expected * mask.mask_)
    assert np.isnan(tiny).sum() == 24


def test_other_gaps_are_no_edge():
    holed, emptied = brains([4, 3, 3, 3]), brains([4, 4, 4, 0.5])
    holed[2, 4, 4] = np.nan
    for given in holed, emptied:
        assert_array_equal(Mask().fit(given).mask_, DISTANCE <= 4)
    beside_diagonal = np.where(np.eye(9), np.inf, IMAGES)
    beside_diagonal[2, 0, 1] = np.nan
    assert np.isnan(Mask().fit_transform(beside_diagonal)[2, 0, 1])
