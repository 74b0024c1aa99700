"""The methods say what was done, and nothing that was not."""

import html
import re
from pathlib import Path

import numpy as np
import pytest

import multiway
from tests.io.recordings import epochs_of, oddball, raw_from, saved

QUICK = "--norm 0 --alphas 2 --eps 0.05 --inner-folds 2 --no-score"


def methods_in(path="r.html"):
    page = Path(path).read_text("utf-8")
    return html.unescape(re.search(r'<div class="methods">(.*?)</div>', page, re.DOTALL)[1])


@pytest.fixture
def methods(run, monkeypatch):
    monkeypatch.setattr("multiway._report.figures.Drawing.render", lambda *_: None)

    def of(line):
        run(f"{line} --report r.html")
        return methods_in()

    return of


def planted(shape, n_samples=60):
    X, y = np.random.default_rng(0).normal(size=(n_samples, *shape)), np.arange(n_samples) % 2
    X[y == 1, 0] += 2
    return X, y


def test_a_cut_of_the_ranks_is_told_only_if_it_was_made(methods):
    X, y = planted((3, 4))
    np.savez("three.npz", X=X, y=y, session=np.arange(60) // 20)
    assert "rank" not in methods("fit three.npz --groups session --no-score").replace(
        "low rank", ""
    )
    np.savez("numbers.npz", X=X, y=X[:, 0].sum(axis=1))
    assert re.search("cut their ranks.*rank 1 of 3", methods("fit numbers.npz --no-score"))
    np.savez("vectors.npz", X=X[:, 0], y=y)
    assert "had rank" not in methods(f"fit vectors.npz {QUICK}")


def test_a_latent_norms_parts_are_told_from_their_sum(methods):
    X = np.random.default_rng(0).normal(size=(80, 3, 4, 5))
    np.savez("x.npz", X=X, y=X[:, 0].sum(axis=(1, 2)) + X[:, :, 1, 2] @ [1, -2, 3])
    text = methods("fit x.npz --norm latent --alphas 3 --eps 0.01 --no-score --out m.npz")
    model = multiway.load("m.npz")
    assert model.component_ranks_ != model.ranks_
    assert f"a part for each mode, of rank {model.component_ranks_[0]} of 3 along" in text
    assert "their sum had rank {}, {} and {}".format(*model.ranks_) in text


def test_steps_without_effect_are_left_out(methods, tmp_path):
    marks = [(onset, 0.5, "ab"[onset % 2]) for onset in range(1, 21)]
    signal = 1e-13 * np.random.default_rng(0).normal(size=(3, 2200))
    saved(raw_from(signal, ["M1", "M2", "M3"], "mag", marks=marks), tmp_path / "a_raw.fif")
    flags = "--reject 100 --reference average --resample 100 --projectors --impute"
    text = methods(f"fit a_raw.fif {flags} {QUICK}")
    assert "the data were cut into epochs from 0 to 0.49 s and used at 100 Hz." in text
    assert "imputed" not in text

    saved(oddball(), tmp_path / "b_raw.fif")
    line = f"fit b_raw.fif --window -0.2 0.7 --baseline -0.2 0 {QUICK}"
    assert "baseline from -0.2 to 0 s" in methods(line)
    assert "baseline" not in methods(f"{line} --morlet 10,20")

    filtered = oddball().filter(1, 20, verbose="error")
    saved(epochs_of(filtered), tmp_path / "a-epo.fif")
    assert "filtered" not in methods(f"fit a-epo.fif --filter 1 20 {QUICK}")


def test_mending_is_told_by_name_wherever_the_model_goes(methods, tmp_path):
    raw = oddball()
    raw.info["bads"] = ["Cz"]
    saved(raw.set_eeg_reference(projection=True, verbose="error"), tmp_path / "a_raw.fif")
    given = "a_raw.fif --window 0 0.5 --projectors --resample 50 --scale common"
    texts = [
        methods(f"fit {given} {QUICK} --out m.npz"),
        methods("inspect m.npz"),
        methods(f"compare {given} --models flat --folds 2"),
    ]
    for text in texts:
        assert "projectors (Average EEG reference), interpolated at the bad channels (Cz)" in text
        assert "resampled from 100 to 50 Hz" in text
        assert "one common standard deviation" in text
    epocher = multiway.io.Epocher(window=(0, 0.5), projectors=True, resample=50).fit(raw)
    assert all(clause in texts[0] for clause in epocher.clauses_.values())


def test_the_tangent_space_is_told_from_the_one_that_is_cited(methods):
    signals, y = planted((3, 30), 40)
    np.savez("x.npz", X=signals @ signals.mT, y=y)
    text = methods(f"fit x.npz --tangent {QUICK}")
    assert re.search(
        r"Barachant et al. 2012\)\. Unlike .*arithmetic.*shrunk towards it by 0.1", text
    )


def test_the_share_of_gaps_is_given(methods):
    X, y = planted((4, 5))
    X[::2, 1, :] = np.nan
    np.savez("x.npz", X=X, y=y)
    assert "imputed where 12% of the values were missing" in methods(f"fit x.npz --impute {QUICK}")


def test_figures_per_standard_deviation_are_told(run, monkeypatch):
    monkeypatch.setattr("multiway._report.figures._DPI", 20)
    X, y = planted((4, 5))
    X[:, 2] *= 1000
    np.savez("x.npz", X=X, y=y, markers=list("abcd"))
    run("fit x.npz --no-score --report r.html")
    assert "patterns were divided and weights were multiplied by each entry's" in methods_in()


def test_the_shuffles_and_the_covariates_are_named(methods, write_table):
    rng = np.random.default_rng(0)
    np.save("x.npy", rng.normal(size=(48, 3, 4)))
    who = np.arange(48) // 3
    write_table("y.csv", y=who % 2, subject=who, age=rng.normal(size=48))
    given = "x.npy y.csv --target y --folds 2 --inner-folds 2"
    assert "against 999 shuffles of whole groups" in methods(f"fit {given}")
    assert "adjusted for age" in methods(f"compare {given} --covariates age --models flat,chance")


def test_a_new_evaluation_brings_its_own_groups(methods):
    X, y = planted((3, 4))
    np.savez("x.npz", X=X, y=y, groups=np.arange(60) // 10)
    methods(f"fit x.npz {QUICK} --out m.npz")
    evaluation = multiway.evaluate(multiway.TraceNormClassifier(), X, y, cv=2)
    multiway.report("m.npz", "r.html", evaluation=evaluation)
    assert "whole" not in Path("r.html").read_text("utf-8")
