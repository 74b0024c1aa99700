"""One record serves the text, the JSON, the report and the model file."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import multiway
from multiway._estimators.linear import LinearModel

QUICK = "--norm 0 --alphas 2 --eps 0.05 --folds 2 --inner-folds 2"


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    monkeypatch.setattr("multiway._report.figures.Drawing.render", lambda *_: None)


@pytest.mark.parametrize(
    "flags",
    [
        f"--target side --groups visit --covariates dose --permutations 3 {QUICK}",
        f"--target visit --covariates dose --scale common {QUICK}",
        "--target dose,visit --folds 2 --inner-folds 2",
        "--target dose --within visit --model cp --rank 1 --alphas 2 --folds 2 --inner-folds 2",
    ],
)
def test_a_model_file_gives_back_what_fit_printed(run, study, flags):
    line = f"fit x.mat labels.csv {flags} --out m.npz"
    printed = run.json(line)
    assert run.json("inspect m.npz") | {"spectra": None} == printed
    text = run(line).partition("\nWrote m.npz\n")[0]
    assert run("inspect m.npz").startswith(text)


def test_the_data_are_described_as_python_describes_them(run, study):
    description = multiway.io.read_dataset("x.mat", "labels.csv", target="side").description
    assert run.fit("x.mat labels.csv --target side")["data"].items() >= description.items()


def test_other_libraries_warnings_are_shown_but_not_reported(run, study, monkeypatch):
    def noisy(self, *arguments, **keywords):
        warnings.warn("Something is deprecated.", UserWarning, stacklevel=1)
        return fit(self, *arguments, **keywords)

    fit = LinearModel._fit
    monkeypatch.setattr(LinearModel, "_fit", noisy)
    text = run(f"fit x.mat labels.csv --target side {QUICK} --report r.html --out m.npz")
    assert run.err.count("Something is deprecated.") == 1
    for output in (text, Path("r.html").read_text("utf-8"), run("inspect m.npz --json")):
        assert "deprecated" not in output
    with pytest.warns(UserWarning, match="Something is deprecated"):
        result = multiway.evaluate(multiway.TraceNormClassifier(), *study, cv=2)
    assert not result.notes


@pytest.mark.parametrize(
    "metadata", [{"run": 3, "reading": "fast"}, {"run": {"number": 3}, "reading": {}}]
)
def test_a_users_own_metadata_is_not_taken_for_a_record(run, metadata):
    X = np.random.default_rng(0).normal(size=(20, 2, 3))
    multiway.save(multiway.TraceNormRegressor().fit(X, X[:, 0, 0]), "m.npz", metadata=metadata)
    assert run.json("inspect m.npz")["score"] is None


def test_folds_without_a_score_keep_their_column(run, study):
    np.savez("few.npz", X=study[0][:8], y=study[0][:8, 0, 0])
    run("fit few.npz --folds 8 --inner-folds 2 --results out")
    assert Path("out/fold_scores.csv").read_text("utf-8").startswith("model,fold,score\n")
