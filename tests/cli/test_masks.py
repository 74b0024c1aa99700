"""What X holds beside its measurements: entries that no sample has, and copies of the target."""

import numpy as np
import pytest

import multiway
from multiway.io import read_dataset

DISTANCE = np.linalg.norm(np.indices((7, 7)) - 3, axis=0)
IMAGES = np.random.default_rng(0).normal(50, size=(24, 7, 7))
Y = IMAGES[:, 3].sum(axis=1)
RADII = np.tile([2.3, 3.0, 2.9], 8)[:, None, None]


@pytest.fixture
def brains(run, write_table):
    X = np.where(DISTANCE <= RADII, IMAGES, np.nan)
    np.save("x.npy", X)
    write_table("y.csv", y=Y)
    return X


@pytest.mark.parametrize("flags", ["", "--in-place", "--mask half.npy"])
def test_a_ragged_edge_is_masked_in_the_fit_and_in_the_saved_model(flags, run, brains):
    half = np.indices((7, 7))[1] < 5
    np.save("half.npy", half)
    inside = (DISTANCE <= 2.3) & (half | ("--mask" not in flags))
    record = run.fit(f"x.npy y.csv --out m.npz {flags}")
    assert record["model"]["mask"]["n_kept"] == inside.sum()
    assert "at the edge that some samples lack" in record["data"]["how"][-1]
    np.save("new.npy", np.where(DISTANCE <= 2, IMAGES[:2], np.nan))
    predicted = run.json(f"predict m.npz new.npy {flags * ('--in-place' in flags)}")
    filled = np.where(DISTANCE <= 2, IMAGES[:2], IMAGES.mean(axis=0)) * inside
    expected = multiway.load("m.npz")[-1].predict(filled)
    np.testing.assert_allclose(predicted["prediction"], expected)
    assert any("2 of 2 samples lack entries" in line for line in predicted["warnings"])


def test_scattered_gaps_need_impute_which_fills_the_edge_too(run, brains):
    brains[5, 3, 3], brains[:, DISTANCE > 3] = np.nan, np.inf
    np.save("x.npy", brains)
    assert "--impute" in run.error("fit x.npy y.csv")
    record = run.fit("x.npy y.csv --impute --out m.npz")
    assert record["model"]["mask"]["n_kept"] == np.sum(DISTANCE <= 3)
    assert np.isfinite(run.json("predict m.npz x.npy")["prediction"]).all()


def test_the_target_among_the_columns_is_refused(run, write_table):
    classes = np.arange(24) % 2 + 1
    X = np.c_[IMAGES[:, 0], classes]
    np.savetxt("train.txt", X, fmt="%15.7e")
    with pytest.raises(ValueError, match="among its columns, as number 8"):
        read_dataset("train.txt", "train.txt", target=8)
    np.save("x.npy", np.c_[Y, IMAGES[:, 0]].astype("f4"))
    write_table("y.csv", y=Y, kind=classes)
    assert "among its columns, as number 1" in run.error("compare x.npy y.csv --target y")
    np.save("mask.npy", np.arange(8) > 0)
    assert run.fit("x.npy y.csv --target y --mask mask.npy")["model"]["mask"]["n_kept"] == 7
    np.save("x.npy", np.where(np.arange(7) == 2, classes[:, None, None], IMAGES))
    assert "at index 2 of mode 1" in run.error("fit x.npy y.csv --target kind")


@pytest.mark.filterwarnings("error")
def test_a_match_by_chance_is_no_copy(run):
    y = np.arange(8) % 2
    X = np.random.default_rng(0).integers(2, size=(8, 2000))
    assert (y == X.T).all(axis=1).any()
    np.savez("a.npz", X=X, y=y)
    assert read_dataset("a.npz").X.shape == X.shape


def test_a_diagonal_that_rounding_left_partly_finite_is_masked(run):
    with np.errstate(divide="ignore"):
        X = np.arctanh([np.corrcoef(image) for image in IMAGES])
    assert np.isfinite(X.diagonal(0, 1, 2)).any()
    np.savez("z.npz", X=X, y=Y)
    assert run.fit("z.npz")["model"]["mask"]["n_kept"] == 42


def test_one_short_sample_cannot_take_the_others_entries_unnoticed(run):
    X = np.random.default_rng(0).normal(size=(24, 2, 40))
    X[..., 36:] = X[3, :, 28:] = np.nan
    np.savez("a.npz", X=X, y=Y)
    assert any("end early" in line for line in run.fit("a.npz")["warnings"])
    X[3, :, 12:] = np.nan
    np.savez("a.npz", X=X, y=Y)
    assert "--impute" in run.error("fit a.npz")


def test_a_small_brain_keeps_the_diagonals_of_its_cube(run):
    inside = np.linalg.norm(np.indices((7, 7, 7)) - 3, axis=0) <= 2
    X = np.where(inside, np.random.default_rng(0).normal(size=(24, 7, 7, 7)), np.nan)
    np.savez("a.npz", X=X, y=Y)
    assert run.fit("a.npz")["model"]["mask"]["n_kept"] == inside.sum()
