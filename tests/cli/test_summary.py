"""The terminal's four answers, from real fits."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import multiway
from multiway._fitting.blend import search
from tests.io.recordings import oddball, saved

QUESTIONS = [
    "How well does it predict?",
    "Does it beat a simple model?",
    "Where is the signal?",
    "What was done?",
]
QUICK = "--norm 0 --alphas 3 --eps 0.01 --folds 3 --inner-folds 2"


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    monkeypatch.setattr("multiway._report.figures.Drawing.render", lambda *_: None)


def test_four_answers_fit_one_screen_and_name_the_signal(run):
    saved(oddball(n_trials=40), Path("a_raw.fif").resolve())
    flags = "--window -0.1 0.8 --filter 1 20 --resample 64 --reject 100"
    text = run(f"fit a_raw.fif {flags} {QUICK} --report r.html")
    page, lines = Path("r.html").read_text("utf-8"), text.splitlines()
    assert [line for line in lines if line.endswith("?")] == QUESTIONS
    assert re.findall("<dt>(.*)</dt>", page) == QUESTIONS
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100
    assert "channel: Pz" in text
    peak = re.search(r"\(Pz, (0\.\d+) s\), which is higher in the class target", text)
    assert float(peak[1]) == pytest.approx(0.3, abs=0.05)
    ends = re.findall(r"-0\.09375 to (\S+)\s+s", text + page + run.err)
    assert len(ends) >= 5
    assert set(ends) == {"0.796875"}


def test_each_target_has_its_own_place_and_comparison(run):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 4, 5))
    Y = np.column_stack([X[:, 0].sum(axis=1), X[:, 2].sum(axis=1), np.zeros(90)])
    Y += rng.normal(size=Y.shape)
    names = {"markers": list("abcd"), "target_names": ["ash", "fat", "noise"]}
    np.savez("x.npz", X=X, Y=Y, y=Y[:, 0], **names)
    text = run("fit x.npz --target Y --folds 3 --inner-folds 2 --out m.npz")
    for answer in ("For ash, marker: a (1 of 4)", "For fat, marker: c (1 of 4)"):
        assert answer in text
    assert "For noise, nothing is significant" in text

    found = multiway.compare(X, Y, models=["default", "flat"], cv=3, inner_cv=2, verbose=0)
    rivals = run.json("inspect m.npz")["score"]["rivals_by_target"]
    flat = [next(rival for rival in each if rival["model"] == "flat") for each in rivals]
    np.testing.assert_allclose([rival["p_value"] for rival in flat], found.target_p_values[:, 0, 1])
    r2 = found.evaluation("flat").measures["r2"].value
    np.testing.assert_allclose([rival["value"] for rival in flat], r2)


def test_a_targets_paired_test_is_that_of_the_target_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3, 2))
    Y = np.column_stack([X[:, 0, 0], X[:, 1, 0]]) + rng.normal(size=(60, 2)) * [0.3, 2]
    options = {"models": ["chance", ("ridge", multiway.TraceNormRegressor(1e-9))], "verbose": 0}
    together = multiway.compare(X, Y, **options).target_p_values[:, 0, 1]
    alone = [multiway.compare(X, y, **options).paired_p_values[0, 1] for y in Y.T]
    np.testing.assert_allclose(together, alone, rtol=0.05)


def test_imputation_lends_no_signal_to_an_unrelated_marker(run):
    """Markers b and c share their noise with a, so their gaps are filled from a's signal."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=400)
    X = rng.normal(size=(400, 1, 4)) + 0.2 * rng.normal(size=(400, 3, 4))
    X[:, 0] += y[:, None]
    X[rng.random(400) < 0.5, 1:] = np.nan
    np.savez("x.npz", X=X, y=y, markers=list("abc"))
    assert "marker: a (1 of 3)" in run(f"fit x.npz --impute {QUICK}")


def test_a_status_that_restates_the_event_is_no_confound(run):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2, 3))
    event = X[:, 0, 0] + 0.5 * rng.normal(size=150) > 0
    status = np.where(event, 2, X[:, 1, 0] > 0)
    np.savez("x.npz", X=X, time=rng.exponential(size=150), event=event, status=status)
    assert "status" not in run("fit x.npz --target time --event event --folds 2 --inner-folds 2")


def test_only_gross_samples_are_listed(run):
    X = np.random.default_rng(0).normal(size=(200, 4, 30))
    X[4] *= 1.7
    X[8] *= 6
    X[11, 2] = 0
    np.savez("x.npz", X=X, y=np.arange(200) % 2)
    record = run.fit("x.npz --report r.html")
    flagged = {sample["row"]: sample["matters"] for sample in record["unusual"]}
    assert (flagged[5], flagged[9], flagged[12]) == (False, True, True)
    assert re.findall(r"<td[^>]*>row (\d+)<", Path("r.html").read_text("utf-8")) == ["9", "12"]


def test_the_tunings_doubt_is_given_only_if_the_score_shares_it(run, study, monkeypatch):
    cut = search._cut

    def doubting(*arguments, **keywords):
        search.warn("It may mean nothing.", search.NoSignalWarning)
        return cut(*arguments, **keywords)

    monkeypatch.setattr(search, "_cut", doubting)
    line = "fit x.mat labels.csv --target side --inner-folds 2"
    record = run.json(f"{line} --folds 3")
    assert not record["warnings"] + record["score"]["cautions"] + record["score"]["notes"]
    assert run.json(f"{line} --no-score")["warnings"] == ["It may mean nothing."]


def test_large_samples_are_tested_only_if_asked(run, study, monkeypatch):
    monkeypatch.setattr("multiway._workflow.locating._MOST_VALUES", 100)
    line = f"fit x.mat labels.csv --target side {QUICK}"
    assert "Not tested. X is so large" in run(line)
    assert "mode 0: index 0 (1 of 4)" in run(f"{line} --results out")


def test_progress_bars_are_only_for_a_terminal(run, study, monkeypatch):
    line = f"fit x.mat labels.csv --target side {QUICK}"
    run(line)
    assert "\r" not in run.err
    assert "Scoring on held-out folds" in run.err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    run(line)
    assert "fit/s" in run.err


@pytest.mark.parametrize("model", ["default", "stack"])
def test_a_sample_that_the_fit_leaves_out_has_one_name_after_a_shuffle(run, model):
    X = np.random.default_rng(0).normal(size=(60, 3, 4))
    y = X[:, 0, 0] > 0
    X[20] *= 1000
    np.savez("x.npz", X=X, y=y)
    text = run(f"fit x.npz --model {model} --shuffle --no-score --report r.html")
    assert re.search(r"worth a look: row 21 .*The fit left out 1 of them", " ".join(text.split()))
    assert "The fit leaves out row 21," in run.err
    assert "The fit left out 1 of the samples" in Path("r.html").read_text("utf-8")


def test_a_sample_that_the_fit_leaves_out_hides_no_signal(run):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3, 4))
    y = X[:, 1, 2] + 0.3 * rng.normal(size=80)
    X[7] *= 1000
    np.savez("x.npz", X=X, y=y)
    assert "most clearly index (1, 2)" in run("fit x.npz --folds 2 --inner-folds 2 --out m.npz")
    multiway.report(multiway.load("m.npz"), "r.html", X=X, y=y)
    assert "most clearly index (1, 2)" in Path("r.html").read_text("utf-8")


def test_sorted_classes_along_which_X_drifts_have_no_findings(run):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 4, 5))
    np.savez("drift.npz", X=X.cumsum(axis=0) + rng.normal(size=X.shape), y=np.arange(80) >= 44)
    record = run.json(f"fit drift.npz {QUICK}")
    assert record["significance"] is None
    assert "only a drift" in record["untested"]
    X[44:, 0] += 2
    np.savez("sorted.npz", X=X, y=np.arange(80) >= 44)
    assert "mode 0: index 0 (1 of 4)" in run(f"fit sorted.npz {QUICK}")


def test_covariates_are_not_taken_for_a_signal_in_X(run):
    rng = np.random.default_rng(0)
    X, age = rng.normal(size=(80, 3, 4)), rng.normal(size=(80, 1))
    y = age[:, 0] + 0.2 * rng.normal(size=80)
    model = multiway.TraceNormRegressor(10).fit(X, y, covariates=age)
    evaluation = multiway.evaluate(model, X, y, covariates=age)
    multiway.report(model, "r.html", evaluation=evaluation, X=X, y=y, covariates=age)
    assert "spread thinly" not in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize("flag", ["--groups name", "--within name"])
def test_a_model_file_names_no_group_that_may_be_a_person(run, study, write_table, flag):
    write_table("y.csv", y=study[1], name=np.repeat(["Abel", "Bo", "Cy"], 16))
    run(f"fit x.mat y.csv --target y {flag} {QUICK} --out m.npz")
    assert "Abel" not in run("inspect m.npz --json")
