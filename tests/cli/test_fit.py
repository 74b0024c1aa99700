import re
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat
from sklearn.metrics import balanced_accuracy_score

import multiway
from multiway import load

FIT = "x.mat labels.csv --target side"
FOLDS = "--folds 2 --inner-folds 2"


def test_fit_states_its_reading_and_scores_as_compare_does(run, study):
    X, side = study
    text = run(f"fit {FIT} --groups visit --out model.npz {FOLDS}")
    for fact in ("48 samples of shape 4 x 5", "Classification", "left (24)", "chance"):
        assert fact in text
    assert "The sample axis is axis 2" in run.err

    record = run.json("inspect model.npz")
    visits = np.arange(48) // 12
    model = multiway.TensorClassifier(cv=2).fit(X, side, groups=visits)
    assert model.description_.startswith(record["model"]["description"])
    assert model.description_.split(",")[0] in run("inspect model.npz")
    assert not {"alpha", "norm", "objective", "dual_gap", "relative_gap"} & set(record["model"])
    expected = multiway.compare(X, side, groups=visits, models={"own": model}, cv=2, verbose=0)
    assert record["score"]["value"] == expected.evaluation().score > 0.9
    rows = {row["model"] for row in record["score"]["models"]}
    assert rows == {"default", "stack", "flat", "chance"}
    np.testing.assert_allclose(load("model.npz").coef_, model.coef_, atol=1e-8)


@pytest.mark.parametrize(
    ("target", "kind"), [("side", multiway.TensorClassifier), ("dose", multiway.TensorRegressor)]
)
def test_the_default_model_is_exactly_the_default_estimator(run, study, target, kind):
    record = run.json(f"fit x.mat labels.csv --target {target} --folds 2 --out model.npz")
    data = multiway.io.read_dataset("x.mat", "labels.csv", target=target)
    saved, expected = load("model.npz"), kind().fit(data.X, data.y)
    assert type(saved) is kind
    assert saved.get_params() == kind().get_params()
    np.testing.assert_array_equal(saved.coef_, expected.coef_)

    compared = run.json(f"compare x.mat labels.csv --target {target} --folds 2 --models default")
    score = multiway.evaluate(kind(), data.X, data.y, cv=2).score
    assert record["score"]["model"] == compared["score"]["model"] == "default"
    assert record["score"]["value"] == compared["score"]["value"] == score


@pytest.mark.parametrize("flags", ["--model trace-norm", "--ridge 0", "--l1-ratio 0.1"])
def test_options_of_a_trace_norm_imply_one(run, study, flags):
    model = run.json(f"fit {FIT} --no-score --alphas 2 --eps 0.1 {flags}")["model"]
    assert (model["estimator"], model["norm"]) == ("TraceNormClassifierCV", "scaled_latent")
    assert "not for --model default" in run.error(f"fit {FIT} --model default --ridge 1")


def test_the_score_of_noise_is_chance(run, write_table):
    np.save("x.npy", np.random.default_rng(1).normal(size=(60, 8, 9)))
    write_table("y.csv", label=["a", "b"] * 30)
    text = run("fit x.npy y.csv --alphas 3 --eps 0.1 --folds 2 --inner-folds 2")
    assert re.search("includes chance|No better than chance", text)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--norm overlapped", {"norm": "overlapped"}),
        ("--norm 0,1", {"norm": (0, 1)}),
        ("--model cp --rank 1 --loss hinge", {"ranks": (1,), "loss": "hinge"}),
        ("--model tucker --rank 1,2x2", {"ranks": (1, (2, 2))}),
        ("--balanced --scoring roc_auc", {"class_weight": "balanced", "scoring": "roc_auc"}),
        ("--eps 0.1 --tol 0.01 --max-iter 90", {"eps": 0.1, "tol": 0.01, "max_iter": 90}),
    ],
)
def test_flags_reach_the_estimator(run, study, flags, expected):
    run.fit(f"{FIT} --out model.npz {flags}")
    assert expected.items() <= load("model.npz").get_params().items()


def test_the_task_is_inferred_or_given(run, study):
    assert run.fit("x.mat labels.csv --target DOSE")["data"]["task"] == "regression"
    assert run.fit("x.mat labels.csv --target 3")["model"]["classes"] == [0, 1, 2, 3]
    assert run.fit("x.mat labels.csv --target visit --task regression")["data"]["range"] == [0, 3]


def test_a_subset_of_classes_shuffled(run, study):
    record = run.fit("x.mat labels.csv --target visit --classes 0,3 --shuffle")
    assert record["data"]["classes"] == {"0": 12, "3": 12}


def test_labels_and_groups_inside_x(run, study):
    X, side = study
    np.savez("all.npz", X=X, y=side, subject=np.arange(48) // 12, axis=np.arange(5))
    record = run.fit("all.npz")
    assert record["data"]["target"] == "y"
    assert (record["data"]["groups"], record["data"]["n_groups"]) == ("subject", 4)
    assert f"multiway: warning: {record['warnings'][0]}\n" in run.err
    assert ".py" not in run.err


@pytest.mark.parametrize("header", ["", "hand\n"])
def test_the_number_of_samples_settles_the_header(run, study, header):
    Path("y.txt").write_text(header + "\n".join(study[1]))
    assert run.fit("x.mat y.txt")["data"]["classes"] == {"left": 24, "right": 24}


def test_classes_in_scientific_notation(run, study):
    np.savetxt("y.txt", [2, 10] * 24)
    assert run.fit("x.mat y.txt")["model"]["classes"] == [2, 10]


def test_too_few_samples_to_score_still_give_a_model(run, write_table):
    np.save("x.npy", np.random.default_rng(0).normal(size=(6, 4, 5)))
    write_table("y.csv", label=list("aabbcc"))
    record = run.json("fit x.npy y.csv --norm 0 --alphas 2 --eps 0.1 --out model.npz")
    assert record["score"] is None
    assert any("has no score" in line for line in record["warnings"])
    assert Path("model.npz").exists()


def test_coefficients_are_in_the_units_of_x_and_zero_outside_the_mask(run, study):
    X, _ = study
    mask = np.arange(20).reshape(4, 5) % 3 > 0
    np.save("mask.npy", mask)
    flags = "--mask mask.npy --scale per-entry --out model.npz --coefficients coef.npy"
    run.fit(f"{FIT} {flags}", blend=True)
    run("inspect model.npz --coefficients coef.mat")
    coef = np.load("coef.npy")
    np.testing.assert_array_equal(loadmat("coef.mat")["coef"], coef)
    assert not coef[~mask].any()
    assert np.ptp(load("model.npz").decision_function(X) - np.tensordot(X, coef)) < 1e-9


def test_a_stray_vector_of_x_is_not_taken_for_labels(run, study):
    np.savez("unlabelled.npz", X=study[0], times=np.arange(5) / 7)
    assert "--target" in run.error("fit unlabelled.npz")


def test_compare(run, study):
    record = run.json(f"compare x.mat labels.csv --target dose --models mode_0,chance {FOLDS}")
    assert [row["model"] for row in record["score"]["models"]] == ["mode_0", "chance"]
    assert record["score"]["metric"] == "r2"


def test_balanced_weights_the_baseline_too(run, write_table):
    """On plain vectors the trace norm is a ridge, so neither model may win."""
    y = (np.arange(300) % 10 == 0).astype(int)
    X = np.random.default_rng(0).normal(size=(300, 2, 1)) + 1.5 * np.outer(y, [1, 0])[..., None]
    np.savez("rare.npz", X=X, y=y)
    flags = f"--balanced --scoring balanced_accuracy --norm 0 --alphas 2 --eps 0.2 {FOLDS}"
    score = run.json(f"fit rare.npz {flags}")["score"]
    means = {row["model"]: row["value"] for row in score["models"]}
    halfway = balanced_accuracy_score(y, X[:, 0, 0] > 0.75)
    assert score["metric"] == "balanced_accuracy"
    assert means == pytest.approx({"trace-norm": halfway, "flat": halfway, "chance": 0.5}, abs=0.04)


def test_a_scorer_that_takes_no_weights_goes_with_balanced(run, study):
    X, side = study
    np.savez("numbered.npz", X=X, y=(side == "left").astype(int))
    flags = f"--balanced --scoring neg_max_error --norm 0 --alphas 2 --eps 0.1 {FOLDS}"
    score = run.json(f"fit numbered.npz {flags}")["score"]
    assert score["metric"] == "neg_max_error"
    assert {row["model"]: row["value"] for row in score["models"]}["chance"] == -1
    assert all(set(row["scores"]) <= {0, -1} for row in score["models"])
