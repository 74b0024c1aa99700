"""From raw recordings to predictions."""

from pathlib import Path

import mne
import nibabel
import numpy as np
import pytest
import xarray as xr

import multiway
from tests.helpers import real_data
from tests.io.recordings import SCALP, epochs_of, oddball, saved

FILES = Path(__file__).parents[1] / "released" / "files"
STEPS = "--window -0.1 0.6 --filter 1 20 --resample 50 --reference average --reject 200"


@pytest.fixture
def recordings(run):
    for k, name in enumerate(["sub-1_ses-1", "sub-1_ses-2", "sub-2_ses-1"]):
        saved(oddball(seed=k), Path(f"eeg/{name}_raw.fif"))
    return saved(oddball(200, seed=9).reorder_channels(SCALP[::-1]), Path("new_raw.fif"))


@pytest.mark.parametrize("features", ["--baseline -0.1 0", "--morlet 8-16", "--bands 4-20"])
def test_the_command_line_and_python_repeat_the_same_steps(features, run, recordings):
    run.fit(f"eeg {STEPS} {features} --groups subject --out m.npz")
    found = run.json("predict m.npz new_raw.fif --probabilities")
    assert found["onset"] == list(range(1, 21))
    model = multiway.load("m.npz")
    for X in recordings, mne.io.read_raw(recordings, verbose="error"):
        np.testing.assert_allclose(model.predict_proba(X)[:, 1], found["probability_target"])
    if "baseline" in features:
        assert found["score"]["value"] == 1


def test_a_study_is_predicted_with_each_sessions_own_centre(run, recordings):
    run.fit(f"eeg {STEPS} --bands 4-20 --recentre session --out m.npz")
    whole = run.json("predict m.npz eeg --probabilities")
    assert whole["subject"] == ["1"] * 40 + ["2"] * 20
    assert whole["name"][0] == "sub-1_ses-1_raw.fif"
    one = run.json("predict m.npz eeg --select subject=2 --probabilities")
    np.testing.assert_allclose(one["probability_target"], whole["probability_target"][40:])


def test_a_model_of_epochs_from_python_takes_files(run, recordings):
    epochs = epochs_of(oddball())
    model = multiway.TraceNormClassifier().fit(epochs, epochs.events[:, 2])
    multiway.save(model, "m.npz")
    saved(epochs.copy().reorder_channels(SCALP[::-1]), Path("a-epo.fif"))
    assert run.json("predict m.npz a-epo.fif")["prediction"] == model.predict(epochs).tolist()
    assert "prepared elsewhere" in run.json("predict m.npz new_raw.fif")["warnings"][0]
    saved(epochs_of(oddball(), 0.2, 0.69), Path("late-epo.fif"))
    error = run.error("predict m.npz late-epo.fif")
    assert "0.2 to 0.69 s" in error
    assert "0 to 0.49 s" in error


def test_a_released_model_matches_channels_by_name(run):
    raw = mne.io.read_raw(FILES / "new_raw.fif", preload=True, verbose="error")
    saved(raw.reorder_channels(["C4", "C3", "Cz"]), Path("a_raw.fif"))
    line = f"predict {FILES}/models/bands.npz {{}} --probabilities"
    assert run.json(line.format("a_raw.fif")) == run.json(line.format(FILES / "new_raw.fif"))


@pytest.mark.parametrize(
    ("flags", "flag"),
    [
        ("--seed 3", "--seed"),
        ("--bands 4-20 --baseline -0.1 0", "--baseline"),
        ("--projectors", "--projectors"),
        ("--model default --alphas 3", "--alphas"),
    ],
)
def test_flags_without_effect(flags, flag, run, recordings):
    warned = run.fit(f"new_raw.fif --window -0.1 0.6 --resample 50 {flags}")["warnings"]
    assert any(line.startswith(f"{flag} has no effect") for line in warned)


def test_p300_from_raw_files_to_predictions(run):
    root = real_data("files/p300_bids")
    steps = "--window -0.1 0.8 --filter 1 25 --resample 64 --reject 100"
    scoring = "--groups session --scoring roc_auc"
    record = run.json(f"fit {root} --events target,nontarget {steps} {scoring} --out m.npz")
    assert record["score"]["mean"] >= 0.75
    recording = next(root.rglob("*ses-03*run-2_eeg.edf"))
    found = run.json(f"predict m.npz {recording}")
    with pytest.warns(UserWarning, match="over 100 µV"):
        again = multiway.load("m.npz").predict(mne.io.read_raw(recording, verbose="error"))
    assert again.tolist() == found["prediction"]


def test_a_model_of_whole_recordings_predicts_one(run, write_table):
    for k in range(6):
        saved(oddball(n_trials=2, seed=k), Path(f"eeg/r{k}_raw.fif"))
    write_table("y.csv", file=[f"r{k}_raw" for k in range(6)], y=np.arange(6) * 1.5)
    run.fit("eeg y.csv --out m.npz")
    found = run.json("predict m.npz eeg/r4_raw.fif")
    assert found["prediction"] == pytest.approx(run.json("predict m.npz eeg")["prediction"][4:5])
    assert not found["warnings"]


def test_flags_that_find_nothing_to_work_on(run, recordings):
    found = run.fit("new_raw.fif --window 0 1 --filter 1 10 --bands 4-8,25-35 --bads keep")
    assert "--bands asks for 25-35 Hz" in str(found["warnings"])
    assert "--bads has no effect" in str(found["warnings"])


def test_images_are_matched_by_their_affines_in_python_too(run, write_table):
    values, images = np.random.default_rng(0).normal(size=(8, 3, 3, 2)), []
    Path("scans").mkdir()
    for k, own in enumerate(values):
        images.append(nibabel.Nifti1Image(own, np.diag([2.0, 2, 2, 1])))
        images[-1].to_filename(f"scans/sub-{k}_T1w.nii")
    people = {"participant_id": [f"sub-{k}" for k in range(8)], "y": values[:, 0].sum((1, 2))}
    write_table("scans/participants.csv", **people, age=[*range(7), "n/a"])
    run.fit("scans --target y --out m.npz")
    turned = [image.as_reoriented([[1, -1], [0, 1], [2, 1]]) for image in images]
    expected = run.json("predict m.npz scans")["prediction"]
    model = multiway.load("m.npz")
    np.testing.assert_allclose(model.predict(turned[:4] + images[4:]), expected)
    with pytest.raises(ValueError, match="grids of their affines differ"):
        model.predict([nibabel.Nifti1Image(values[0], np.eye(4))])

    run.fit("scans --target y --covariates age --out m.npz")
    found = run.json("predict m.npz scans")
    assert found["subject"] == list("0123456")
    assert "Left out 1 samples" in found["warnings"][0]


@pytest.mark.parametrize("n_waves", [3, 4])
def test_vectors_that_hold_a_models_labels_order_new_samples(n_waves, run):
    X = np.random.default_rng(0).normal(size=(12, 4, n_waves))
    regions, waves = np.array(["V1", "V2", "MT", "IT"]), 300.0 + 10 * np.arange(n_waves)
    coords = {"region": regions, "emission": waves}
    given = xr.DataArray(X, coords, ("sample", "region", "emission"))
    multiway.save(model := multiway.TraceNormRegressor().fit(given, X[:, 0, 0]), "m.npz")
    np.savez("new.npz", X=X[:, ::-1, ::-1], rois=regions[::-1], emission=waves[::-1])
    np.testing.assert_allclose(run.json("predict m.npz new.npz")["prediction"], model.predict(X))
    if n_waves == 3:
        np.savez("other.npz", X=X, emission=waves + 100)
        assert "Along emission" in run.error("predict m.npz other.npz")
