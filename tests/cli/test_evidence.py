"""What `fit` says of its score, of its covariates and of its samples."""

import re
from pathlib import Path

import numpy as np
import pytest

import multiway
from multiway._estimators.linear import LinearModel

FOLDS = "--folds 2 --inner-folds 2"
QUICK = f"--norm 0 --alphas 2 --eps 0.05 {FOLDS}"


def quick(kind):
    return kind(2, norm=0, eps=0.05, cv=2)


@pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")
def test_the_score_is_that_of_evaluate_and_no_fit_is_repeated(run, study, monkeypatch):
    fit, sizes = LinearModel._fit, []
    monkeypatch.setattr(
        LinearModel,
        "_fit",
        lambda self, X, y, **rest: sizes.append(len(y)) or fit(self, X, y, **rest),
    )
    line = f"fit x.mat labels.csv --target side --groups visit {QUICK} --permutations 3"
    score = run.json(f"{line} --out m.npz")["score"]
    assert sizes == [48] + [24] * 2 * (1 + 3)

    model, visits = quick(multiway.TraceNormClassifierCV), np.arange(48) // 12
    expected = multiway.evaluate(model, *study, groups=visits, cv=2, permutations=3)
    assert [score["value"], *score["interval"]] == [expected.score, *expected.interval]
    assert (score["chance"], score["p_value"]) == (0.5, expected.p_value)
    assert [row["score"] for row in score["by_group"]] == [s for s, _ in expected.by_group.values()]

    _, first, *_ = (text := run("inspect m.npz")).splitlines()
    assert f"accuracy {expected.score:.3f} (95% interval {expected.interval[0]:.3f} to" in first
    assert "chance 0.500" in first
    assert text.count("ranks") == 1


def test_unequal_classes_get_a_fitting_measure(run):
    y = np.arange(60) % 6 == 0
    np.savez("rare.npz", X=np.random.default_rng(0).normal(size=(60, 2, 3)), y=y.astype(int))
    text = " ".join(run(f"fit rare.npz {QUICK}").split())
    assert re.search(r"No better than chance: AUC 0\.\d+ \(.*?; chance 0\.500\)", text)
    assert "accuracy" not in text
    assert "--balanced" in text


@pytest.mark.parametrize(
    ("counts", "metric"), [((100, 20), "roc_auc"), ((90, 18, 12), "balanced_accuracy")]
)
def test_predict_leads_with_the_score_of_the_fit(run, counts, metric):
    """The penalty is so strong that only the commonest class is ever predicted."""
    rng = np.random.default_rng(0)
    for name, sizes in (("old", counts), ("new", [20] * len(counts))):
        y = rng.permutation(np.repeat([2, 10, 11][: len(counts)], sizes))
        X = rng.normal(size=(len(y), 3, 1)) + 4 * (y[:, None] == [2, 10, 11])[..., None]
        np.save(f"{name}.npy", X)
        np.savetxt(f"{name}.csv", y, "%d", header="label", comments="")
    line = f"fit old.npy old.csv --norm 0 --alphas 2 --eps 0.8 {FOLDS} --out m.npz"
    fitted, new = run.json(line)["score"], run.json("predict m.npz new.npy new.csv")["score"]
    assert fitted["metric"] == new["metric"] == metric
    odds = multiway.load("m.npz").predict_proba(X) / counts
    hits = np.mean(np.unique(y)[odds.argmax(axis=1)] == y)
    assert new["measures"]["balanced_accuracy"]["value"] == pytest.approx(hits)
    assert hits > 1.5 / len(counts)
    assert new["measures"]["accuracy"]["value"] == pytest.approx(1 / len(counts))


def test_within_subjects_whose_effects_are_opposite(run):
    subject, y = np.arange(80) // 20, np.arange(80) % 2
    X = np.random.default_rng(0).normal(size=(80, 2, 3))
    X[:, 0] += 4 * ((y - 0.5) * (-1) ** subject)[:, None]
    np.savez("people.npz", X=X, y=y, subject=subject)
    line = f"fit people.npz {QUICK} --shuffle"
    assert run.json(line)["score"]["value"] < 0.7
    record = run.json(f"{line} --within subject --out m.npz")
    assert record["score"]["value"] > 0.95
    assert [row["group"] for row in record["score"]["by_group"]] == ["0", "1", "2", "3"]
    assert record["data"]["covariates"] == {}
    assert record["model"]["covariates"] == []
    assert "fitted to them all" in run.err
    assert "--groups subject" not in run.err
    assert "covariate too" in run.error(f"{line} --within subject --covariates subject")
    assert "--no-score" in run.error(f"{line} --within subject --no-score")


def test_several_targets_are_measured_by_name(run, study, write_table):
    X, _ = study
    write_table("y.csv", ash=X[:, 0, 0], colour=1000 * X[:, 1, 0])
    text = run(f"fit x.mat y.csv --target ash,colour {QUICK} --out m.npz")
    assert "mean R2" in text
    assert re.search(r"ash: .* R2 .*\n(    .*\n)?  colour: .* R2 ", text)
    assert multiway.load("m.npz").target_names_.tolist() == ["ash", "colour"]


def test_a_sample_that_spoils_one_target_is_named(run, study, write_table):
    X, _ = study
    write_table("y.csv", ash=X[:, 0, 0], colour=X[:, 1, 0])
    X[9, 1, 0] = 40
    np.save("x.npy", X)
    text = " ".join(run(f"fit x.npy y.csv --target ash,colour {QUICK}").split())
    assert re.search(r"in row 10 alone makes \d+% of the squared error in colour", text)
    assert "colour: No better than chance" in text


def test_covariates_get_intervals(run):
    rng = np.random.default_rng(0)
    X, age = rng.normal(size=(60, 2, 3)), rng.uniform(20, 80, 60)
    np.savez("ages.npz", X=X, y=X[:, 0, 0] + 0.1 * age + 0.5 * rng.normal(size=60), age=age)
    (term,) = run.json(f"fit ages.npz --covariates age {QUICK} --out m.npz")["model"]["covariates"]
    assert 0.08 < term["low"] < 0.1 < term["high"] < 0.12
    assert f"{term['low']:+.3g} to {term['high']:+.3g}" in run("inspect m.npz")


def test_unusual_samples_are_listed_and_the_detector_is_saved(run):
    X = np.random.default_rng(0).normal(5, 1, size=(60, 3, 8))
    X[17] *= 20
    X[3, 1, 2] = np.nan
    np.savez("gaps.npz", X=X, y=np.arange(60) % 2)
    record = run.fit("gaps.npz --shuffle --impute --scale per-entry --out m.npz")
    assert 18 in [row["row"] for row in record["unusual"]]
    assert re.search(r"row 18 \(\d+ times the usual size", run("inspect m.npz"))
    detector = multiway.io.read_metadata("m.npz")["outliers"]
    assert detector.predict(X[16:18]).tolist() == [1, -1]


def test_modes_are_called_by_their_names(run, study):
    run.fit("x.mat labels.csv --target dose --axes region,time=0..2:s --out m.npz")
    text = run("inspect m.npz")
    assert "trace norm along region" in text
    assert "time: 0 to 2 s, 5 points" in text
    assert "mode 0" not in text
    assert "mode 1" not in text


def test_the_default_model_has_one_name(run, write_table, monkeypatch):
    monkeypatch.setattr("multiway._report.figures.Drawing.render", lambda *_: None)
    np.save("x.npy", np.random.default_rng(0).normal(size=(8, 3, 4)))
    write_table("y.csv", y=list("abababab"))
    text = run("fit x.npy y.csv --folds 2 --inner-folds 3")
    assert "default (TensorClassifier)" in text
    assert "gap" not in text
    assert "trace-norm" not in text
    run("fit x.npy y.csv --folds 2 --results out")
    for name in ("comparison.csv", "fold_scores.csv", "report.html"):
        assert "default" in Path("out", name).read_text("utf-8")
        assert "trace-norm" not in Path("out", name).read_text("utf-8")


def test_a_mistyped_target_is_named_even_if_it_spoils_the_model(run, write_table):
    X = np.random.default_rng(0).normal(size=(40, 3, 4))
    y = np.random.default_rng(1).normal(size=40)
    y[20] = 60
    np.save("x.npy", X)
    write_table("y.csv", y=y)
    assert "The sample in row 21 alone" in run(f"fit x.npy y.csv --shuffle {QUICK}")
