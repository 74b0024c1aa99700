"""Gaps, several targets, intervals and unusual samples."""

import numpy as np
import pytest

import multiway
from multiway.inspection import OutlierDetector
from tests.helpers import real_data


@pytest.fixture
def mixtures(run, write_table):
    """Write x.npy and y.csv, with two analytes in different units, and the same as all.npz."""
    rng = np.random.default_rng(0)
    amounts = rng.uniform(1, 2, (60, 2))
    pure = np.einsum("ai,aj->aij", rng.uniform(0.2, 1, (2, 8)), rng.uniform(0.2, 1, (2, 5)))
    X, y = np.tensordot(amounts, pure, 1) + rng.normal(0, 0.01, (60, 8, 5)), amounts * [1, 1e4]
    np.save("x.npy", X)
    np.savez("all.npz", X=X, y=y, target_names=["fat", "salt"])
    write_table("y.csv", salt=y[:, 1], site=np.arange(60) % 3, fat=y[:, 0])
    return X, y


@pytest.mark.parametrize("files", ["x.npy y.csv --target fat,salt", "all.npz"])
def test_several_targets_with_intervals(files, run, mixtures, write_again):
    X, y = write_again(mixtures[0]), mixtures[1]
    assert run.fit(f"{files} --out m.npz", blend=True)["data"]["targets"] == ["fat", "salt"]
    found = run.json("predict m.npz again.npy y.csv --target fat,salt --interval 0.8")
    np.testing.assert_allclose(found["prediction_salt"], y[:, 1], rtol=0.05)
    lower, upper = multiway.load("m.npz").predict_interval(X, 0.8)
    np.testing.assert_array_equal(found["lower_fat"], lower[:, 0])
    np.testing.assert_array_equal(found["upper_salt"], upper[:, 1])
    errors = np.column_stack([found["prediction_fat"], found["prediction_salt"]]) - y
    rmse = found["score"]["measures"]["rmse"]["value"]
    np.testing.assert_allclose(rmse, np.sqrt(np.mean(errors**2, axis=0)))


def test_gaps_are_filled_on_request(run, mixtures):
    X, y = mixtures
    X[np.random.default_rng(1).random(X.shape) < 0.2] = np.nan
    np.save("x.npy", X)
    assert "--impute" in run.error("fit x.npy y.csv --target fat")
    run.fit("x.npy y.csv --target fat --impute --out m.npz", blend=True)
    X[7] = np.nan
    np.save("x.npy", X)
    found = run.json("predict m.npz x.npy")
    np.testing.assert_allclose(np.delete(found["prediction"] - y[:, 0], 7), 0, atol=0.1)
    assert any("row 8" in line and "observed" in line for line in found["warnings"])


def test_unusual_samples_are_pointed_out(run, mixtures):
    X, y = mixtures
    model = multiway.TraceNormRegressor().fit(X, y[:, 0])
    multiway.save(model, "m.npz", metadata={"outliers": OutlierDetector().fit(X)})
    np.save("new.npy", X[:3] * [[[1]], [[10]], [[1]]])
    (warning,) = run.json("predict m.npz new.npy")["warnings"]
    assert warning.startswith("1 of 3 samples")
    assert "row 2 (" in warning
    found = run.json("predict m.npz new.npy --diagnostics")
    assert found["unusual"] == [False, True, False]
    assert found["distance_size"][1] > 1 > found["distance_size"][0]
    assert "--interval does not suit" in run.error("predict m.npz new.npy --interval 0.9")


def test_a_new_site_at_the_mean_effect(run, mixtures, write_table):
    run.fit("x.npy y.csv --target fat --categorical site --out m.npz")
    predictions = []
    for site in range(4):
        write_table("new.csv", site=[site] * 60)
        predictions.append(run.json("predict m.npz x.npy new.csv --unseen mean")["prediction"])
    np.testing.assert_allclose(predictions[3], np.mean(predictions[:3], axis=0))
    assert "--unseen mean" in run.error("predict m.npz x.npy new.csv")


def test_chance_and_a_fitting_measure_stand_beside_accuracy(
    run, mixtures, write_table, write_again
):
    write_again(mixtures[0])
    write_table("rare.csv", y=np.where(mixtures[1][:, 0] > 1.8, "high", "low"))
    run.fit("x.npy rare.csv --out m.npz")
    score = run.json("predict m.npz again.npy rare.csv")["score"]
    assert (score["metric"], score["chance"]) == ("roc_auc", 0.5)
    assert score["measures"]["accuracy"]["chance"] == np.mean(mixtures[1][:, 0] <= 1.8)
    assert score["measures"]["balanced_accuracy"]["chance"] == 0.5
    run("predict m.npz again.npy rare.csv --scoring roc_auc")
    assert f"roc_auc {score['measures']['roc_auc']['value']:.3f} on 60 samples" in run.err


def test_missed_visits_of_real_infants(run):
    line = f"fit {real_data('gaps/shao2019_clr.npz')} --impute --scoring roc_auc"
    assert run.json(line)["score"]["mean"] >= 0.85


def test_five_samples_are_left_out_one_at_a_time(run, mixtures):
    X, y = mixtures
    np.savez("few.npz", X=X[:5], y=y[:5])
    score = run.json("fit few.npz --sample-axis 0")["score"]
    model = multiway.TensorRegressor()
    assert score["value"] == pytest.approx(multiway.evaluate(model, X[:5], y[:5]).score)


@pytest.mark.parametrize("flags", ["", "--mask mask.npy", "--shuffle --in-place"])
def test_a_sample_with_nothing_observed_is_named_by_its_row(flags, run, mixtures):
    X, _ = mixtures
    X[7] = np.nan
    np.save("x.npy", X)
    np.save("mask.npy", np.arange(40).reshape(8, 5) < 30)
    fitted = run.fit(f"x.npy y.csv --target fat --impute --out m.npz {flags}")
    for found in (fitted, run.json("predict m.npz x.npy")):
        (line,) = (own for own in found["warnings"] if "Nothing is observed" in own)
        assert "in row 8." in line


def test_predict_scores_each_target_by_name(run, mixtures, write_again):
    write_again(mixtures[0])
    run.fit("x.npy y.csv --target fat,salt --out m.npz", blend=True)
    first, header, _, fat, salt, _ = run("predict m.npz again.npy y.csv --out p.csv").splitlines()
    assert first.endswith("; chance 0.000)")
    assert header.split()[:2] == ["target", "R2"]
    assert [fat.split()[0], salt.split()[0]] == ["fat", "salt"]
