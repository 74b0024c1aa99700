"""A score of `predict` is of samples that the model was not fitted to."""

from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

import multiway
from tests.io.recordings import oddball, saved

X = np.random.default_rng(0).normal(size=(60, 4, 5))
Y = np.arange(60) % 2
TRAINING = "The model was fitted to these samples, so this is a training score"


def said(record, words):
    return any(words in line for line in record["warnings"])


@pytest.mark.parametrize(
    "flags", ["", "--mask mask.npy", "--impute", "--scale per-entry --shuffle", "--in-place"]
)
def test_only_new_samples_are_scored(flags, run, write_table):
    samples = X.copy()
    samples[::3, 0, 0] = np.nan if flags in ("--impute", "--mask mask.npy") else 0
    np.save("mask.npy", np.arange(20).reshape(4, 5) > 2)
    np.save("x.npy", samples[:40])
    write_table("y.csv", y=Y[:40])
    run.fit(f"x.npy y.csv --out m.npz {flags}")
    same = run.json("predict m.npz x.npy y.csv --scoring roc_auc --in-place")
    bare = [same["score"][key] for key in ("is_training", "interval", "chance", "measures")]
    assert (bare, len(same["prediction"])) == ([True, None, None, {}], 40)
    assert run("predict m.npz x.npy y.csv --out p.csv").startswith("training accuracy")
    assert said(same, TRAINING)
    assert not said(same, "no effect")

    rows = np.random.default_rng(1).permutation(np.arange(25, 60))
    savemat("some.mat", {"X": np.moveaxis(samples[rows], 0, -1).astype(np.float32)})
    write_table("some.csv", y=Y[rows])
    some = run.json("predict m.npz some.mat some.csv")
    assert (some["score"]["n_samples"], some["score"]["n_seen"]) == (20, 15)
    assert some["score"]["value"] == np.mean((some["prediction"] == Y[rows])[rows >= 40])
    assert "15 samples of the fit are left out" in run(
        "predict m.npz some.mat some.csv --out p.csv"
    )
    in_python = multiway.io.read_metadata("m.npz")["overlap"].predict(samples[rows])
    np.testing.assert_array_equal(in_python, rows < 40)


def test_predictions_alone_bring_no_word_of_it(run):
    np.savez("x.npz", X=X, y=Y)
    np.save("x.npy", X)
    run.fit("x.npz --out m.npz")
    assert not said(run.json("predict m.npz x.npy"), "fitted to")


def test_a_model_from_python_remembers_if_it_is_given_a_detector(run):
    np.savez("x.npz", X=X, y=Y)
    detector = multiway.inspection.OverlapDetector().fit(X)
    multiway.save(multiway.TraceNormClassifier().fit(X, Y), "m.npz", metadata={"overlap": detector})
    assert said(run.json("predict m.npz x.npz x.npz"), TRAINING)


@pytest.fixture
def halves(run, write_table):
    """Write a.npy and b.npy; the function writes their tables, fits to a and predicts b."""
    np.save("a.npy", X[:30])
    np.save("b.npy", X[30:])

    def predict(flags, first, second):
        write_table("a.csv", y=Y[:30], **first)
        write_table("b.csv", y=Y[30:], **second)
        run.fit(f"a.npy a.csv --target y --out m.npz {flags}")
        return run.json("predict m.npz b.npy b.csv")

    return predict


PEOPLE, RUNS = np.arange(30) // 6, np.arange(30) // 2 % 3


@pytest.mark.parametrize("flags", ["", "--groups subject,run", "--groups run"])
@pytest.mark.parametrize(("shift", "n_known"), [(0, 5), (3, 2), (5, 0)])
def test_people_who_are_not_new_are_counted(flags, shift, n_known, halves):
    first = {"subject": PEOPLE, "run": RUNS}
    second = {"participant_id": [f"sub-0{k}" for k in PEOPLE + shift], "run": RUNS}
    record = halves(flags, first, second)
    assert (record["score"]["n_samples"], record["score"]["n_known_groups"]) == (30, n_known)
    assert said(record, f"{n_known} of the 5 values of subject were in the fit") == bool(n_known)


@pytest.mark.parametrize(("prefix", "n_known"), [("", 0), ("P", 30)])
def test_people_with_one_sample_each_are_known_unless_merely_numbered(prefix, n_known, halves):
    table = {"subject": [f"{prefix}{k}" for k in range(30)]}
    assert halves("", table, table)["score"]["n_known_groups"] == n_known


def test_another_persons_first_run_is_new(halves):
    record = halves("--groups run", {"run": RUNS}, {"run": RUNS})
    assert (record["score"]["n_groups"], record["score"]["n_known_groups"]) == (3, 0)


def test_the_interval_counts_people_though_the_fit_had_no_groups(halves):
    assert halves("", {}, {"subject": PEOPLE})["score"]["n_groups"] == 5


@pytest.mark.parametrize("flag", ["--groups", "--within"])
def test_a_model_file_does_not_name_its_people(flag, run):
    names = np.repeat(["Lovelace", "Hopper", "Noether"], 20)
    np.savez("x.npz", X=X, y=Y, patient=names)
    quick = "--norm 0 --alphas 2 --folds 3 --inner-folds 2"
    printed = run.json(f"fit x.npz --target y {flag} patient {quick} --out m.npz")["score"]
    assert {row["group"] for row in printed["by_group"]} == set(names)
    with np.load("m.npz") as archive:
        assert not any(b"Noether" in a.tobytes().replace(b"\0", b"") for a in archive.values())
    kept = run.json("inspect m.npz")["score"]["by_group"]
    assert kept == [row | {"group": f"#{k}"} for k, row in enumerate(printed["by_group"], 1)]


def test_recordings_and_their_people_are_recognised(run):
    for k, name in enumerate(["sub-1_ses-1", "sub-2_ses-1", "sub-2_ses-2", "sub-3_ses-1"]):
        saved(oddball(seed=k), Path(f"eeg/{name}_raw.fif"))
    steps = "--window -0.1 0.6 --filter 1 20 --resample 50 --bands 4-20"
    run.fit(f"eeg --select subject=1,2,session=1 {steps} --out m.npz")
    assert said(run.json("predict m.npz eeg/sub-2_ses-1_raw.fif"), TRAINING)
    score = run.json("predict m.npz eeg")["score"]
    assert (score["n_samples"], score["n_seen"], score["n_known_groups"]) == (40, 40, 1)
    overlap = multiway.io.read_metadata("m.npz")["overlap"]
    assert overlap.predict("eeg/sub-2_ses-1_raw.fif").all()
    assert not overlap.predict("eeg/sub-2_ses-2_raw.fif").any()
