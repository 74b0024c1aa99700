"""The steps from a recording to its epochs, and their repetition by a model."""

import warnings

import mne
import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import multiway
from multiway.io import Epocher, read_dataset
from tests.io.recordings import SCALP, epochs_of, oddball, raw_from, saved

WINDOW = {"window": (-0.1, 0.6)}


def test_the_steps_are_those_of_mne():
    raw = oddball()
    raw._data[2, 530] = 1e-3
    untouched = raw.get_data()
    steps = {"filter": (1, 20), "reference": "average", "baseline": (-0.1, 0), "reject": 100}
    epocher = Epocher(**WINDOW, **steps, channels="pz,Cz")
    with pytest.warns(UserWarning, match=r"19 epochs of X are left.*over 100 µV \(1\)"):
        X = epocher.fit_transform(raw)
    by_hand = raw.copy().set_eeg_reference(verbose="error").filter(1, 20, verbose="error")
    expected = epochs_of(by_hand, -0.1, 0.59).apply_baseline((-0.1, 0), verbose="error")
    expected = np.delete(expected.get_data(["Pz", "Cz"]), 4, axis=0)
    np.testing.assert_allclose(X, expected, atol=1e-15)
    assert X.axes[0].labels.tolist() == ["Pz", "Cz"]
    np.testing.assert_array_equal(raw.get_data(), untouched)


@pytest.mark.parametrize("sfreq", [50, 100, 128, 500])
def test_resampling_keeps_the_time_of_each_event(sfreq):
    onsets, times = [3.013, 5.507], np.arange(10 * sfreq) / sfreq
    wave = np.sin(2 * np.pi * 3 * times) + (sfreq == 500) * np.sin(2 * np.pi * 47 * times)
    raw = raw_from([wave], ["Cz"], sfreq=sfreq, marks=[(onset, 0, "a") for onset in onsets])
    X = Epocher(**WINDOW, resample=50).fit_transform(raw)
    np.testing.assert_allclose(X.axes[1].labels, np.arange(-5, 30) / 50)
    expected = np.sin(2 * np.pi * 3 * (np.c_[onsets] + X.axes[1].labels))
    np.testing.assert_allclose(X[:, 0], expected, atol=0.01 + 2 * np.pi * 3 * 0.6 / sfreq)


def test_a_filter_stops_at_a_cut():
    marks = [(4, 0, "a"), (5, 0, "boundary"), (5.1, 0, "a")]
    raw = raw_from([np.repeat([0.0, 1.0], 500)], ["Cz"], marks=marks)
    X = Epocher(window=(0, 0.9), filter=(2, 0)).fit_transform(raw)
    assert np.abs(X).max() < 0.01


def test_only_brain_channels_each_type_on_its_own_scale(tmp_path):
    raw = oddball(names=["M1", "M2", "Pz", "VEOG", "ECG1", "x"])
    raw.set_channel_types({"M1": "mag", "M2": "grad", "x": "misc"}, on_unit_change="ignore")
    raw._data[:2] *= [[1e-7], [1e-5]]
    path = saved(raw, tmp_path / "a_raw.fif")
    data = read_dataset(path, **WINDOW)
    assert tuple(data.axes[0].labels) == ("M1", "M2", "Pz")
    np.testing.assert_allclose(np.std(np.asarray(data.X), axis=(0, 2)), 1)
    assert "the eog channels: VEOG" in " ".join(data.description["how"])
    np.testing.assert_array_equal(data.epocher.transform(raw), data.X)
    chosen = read_dataset(path, **WINDOW, channels="eog,meg")
    assert tuple(chosen.axes[0].labels) == ("VEOG", "M1", "M2")
    with pytest.raises(ValueError, match=r"no channel Fp1.*--channels.*M1, M2"):
        read_dataset(path, **WINDOW, channels="Fp1")


def test_bad_channels_are_interpolated_or_left_out():
    raw = oddball()
    raw._data[:] = raw._data[0]
    clean = Epocher(**WINDOW).fit_transform(raw)
    raw._data[2], raw.info["bads"] = 1.0, ["Cz"]
    np.testing.assert_allclose(Epocher(**WINDOW).fit_transform(raw), clean, atol=1e-8)
    kept = Epocher(**WINDOW, bads="keep", reference="average", reject=1).fit_transform(raw)
    assert np.abs(np.delete(kept, 2, axis=1)).max() < 1e-15 < 0.9 < kept[:, 2].min()
    raw.rename_channels({name: f"E{k}" for k, name in enumerate(SCALP)})
    with pytest.warns(UserWarning, match="E2 are marked as bad.*positions.*left out"):
        X = (epocher := Epocher(**WINDOW)).fit_transform(raw)
    assert X.axes[0].labels.tolist() == ["E0", "E1", "E3", "E4", "E5"]
    np.testing.assert_array_equal(epocher.transform(raw), X)
    raw.info["bads"] = ["E3"]
    with pytest.raises(ValueError, match=r"marks E3 as bad.*The model needs them"):
        epocher.transform(raw)


@pytest.mark.parametrize("name", ["a_raw.fif", "a-epo.fif"])
def test_inactive_projectors_are_applied_only_on_request(name, tmp_path):
    raw = oddball().set_eeg_reference(projection=True, verbose="error")
    epochs = epochs_of(raw, proj=False)
    path = saved(raw if "raw" in name else epochs, tmp_path / name)
    data = read_dataset(path, window=(0, 0.5))
    np.testing.assert_array_equal(data.X, epochs.get_data())
    assert "inactive projectors" in " ".join(data.description["how"])
    applied = read_dataset(path, window=(0, 0.5), projectors=True)
    np.testing.assert_allclose(applied.X, epochs.apply_proj(verbose="error").get_data(), atol=1e-12)
    with pytest.warns(UserWarning, match="Projectors are applied to the signal of X, but not"):
        data.epocher.transform(epochs)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    path = saved(oddball(), folder / "a_raw.fif")
    data = read_dataset(path, **WINDOW, filter=(1, 20), reference="average")
    fitted = data.attach(multiway.TraceNormClassifier().fit(data.X, data.y))
    multiway.save(fitted, folder / "m.npz")
    return multiway.load(folder / "m.npz")


def test_a_loaded_model_predicts_from_any_form_of_a_recording(model, tmp_path):
    raw = oddball(seed=1)
    expected = model.decision_function(raw)
    assert model.predict(raw).tolist() == ["standard", "target"] * 10
    other = raw.copy().reorder_channels(SCALP[::-1]).rename_channels(str.upper)
    other.add_channels([raw_from(np.ones((1, raw.n_times)), ["Fp1"])])
    epochs = model[0].epochs(raw)
    assert epochs.event_id == {"standard": 1, "target": 2}
    for given in saved(raw, tmp_path / "b_raw.fif"), other, epochs, epochs.get_data():
        np.testing.assert_allclose(model.decision_function(given), expected, atol=1e-9)
    faster = model.decision_function(oddball(250, seed=1))
    np.testing.assert_allclose(faster, expected, atol=0.02 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda raw: raw.drop_channels("Cz"), "lacks the channels Cz of the model. It has Fz, C3"),
        (lambda raw: epochs_of(raw, 0, 0.69), r"from 0 to 0\.7 s.*from -0\.1 to 0\.6 s"),
        (lambda raw: epochs_of(raw.resample(50), -0.1, 0.6), "50 Hz, but the model has 100 Hz"),
    ],
)
def test_recordings_that_do_not_suit_the_model(model, change, message):
    with mne.use_log_level("error"), pytest.raises(ValueError, match=message):
        model.predict(change(oddball().filter(1, 20)))


def test_steps_that_were_taken_elsewhere_are_pointed_out():
    epocher = Epocher().fit(epochs_of(oddball()))
    with pytest.warns(UserWarning, match="prepared elsewhere"):
        assert epocher.transform(oddball()).shape == (20, 6, 50)
    with pytest.warns(UserWarning, match="too short for a filter from 1 Hz"):
        Epocher(filter=(1, 20)).fit(epochs_of(oddball()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filter": (30, 1)}, "--filter"),
        ({"filter": (1, 50)}, "below 50 Hz"),
        ({"baseline": (-0.5, 0)}, "--baseline"),
        ({"reject": 1e-4}, r"no epoch left: over 0\.0001 µV \(20\)"),
        ({"resample": -1}, "--resample"),
        ({"reference": "M1"}, "no channel M1.*--reference"),
        ({"segments": 1}, "leave out --events and --window"),
    ],
)
def test_steps_that_cannot_be_taken(options, message):
    with pytest.raises(ValueError, match=message):
        Epocher(**WINDOW, **options).fit(oddball())


def test_a_recording_that_was_filtered_otherwise_brings_a_warning():
    raw = oddball(n_trials=4)
    filtered = raw.copy().filter(1, 20, verbose="error")
    with pytest.warns(UserWarning, match="X keeps 0 to 50 Hz, but the model has 1 to 20 Hz"):
        Epocher(**WINDOW).fit(filtered).transform(raw)
    with warnings.catch_warnings(action="error"):
        Epocher(**WINDOW, filter=(1, 20)).fit(filtered).transform(oddball(500, n_trials=4))
        Epocher(**WINDOW).fit(raw).transform(oddball(500, n_trials=4))


def test_the_epochs_of_a_fold_are_prepared_too():
    epochs, epocher = epochs_of(oddball(n_trials=4)), Epocher(reference="average")
    fold = [epochs[k] for k in (2, 1, 3)]
    expected = epocher.fit_transform(epochs)[[2, 1, 3]]
    np.testing.assert_array_equal(epocher.fit_transform(fold), expected)


def test_what_a_fit_to_an_array_cannot_know_is_said(tmp_path):
    raw = oddball(n_trials=4)
    X = Epocher(**WINDOW).fit_transform(raw)
    with pytest.warns(UserWarning, match="leaves as it is.*100 Hz"):
        epocher = Epocher(**WINDOW, resample=50).fit(X)
    with pytest.warns(UserWarning, match="fitted to an array"):
        epocher.transform(raw)
    with pytest.raises(ValueError, match="not one recording"):
        epocher.fit(tmp_path)


def test_evaluate_takes_the_steps_too():
    epochs = epochs_of(oddball())
    y, estimator = epochs.events[:, 2], multiway.TraceNormClassifier()
    found = multiway.evaluate(make_pipeline(Epocher(channels="Oz"), estimator), epochs, y)
    expected = multiway.evaluate(estimator, epochs.get_data("Oz"), y)
    np.testing.assert_allclose(found.probabilities, expected.probabilities)


@pytest.mark.parametrize("rate", [96, 64, 200])
def test_resampling_gives_what_mne_gives(rate):
    frequencies = np.c_[[3, 0.47 * rate, 0.52 * rate, 120]]
    waves = np.sin(2 * np.pi * frequencies * np.arange(256 * 32) / 256).sum(axis=0)
    raw = raw_from([waves], ["Cz"], sfreq=256, marks=[(10, 0, "a"), (20, 0, "a")])
    X = Epocher(window=(0, 1), resample=rate).fit_transform(raw)
    expected = epochs_of(raw.resample(rate, verbose="error"), 0, 1 - 1 / rate).get_data()
    np.testing.assert_allclose(X, expected, atol=0.01)


def test_resampling_stops_at_a_cut():
    marks = [(4, 0, "a"), (5, 0, "boundary"), (5, 0, "a")]
    raw = raw_from([np.repeat([0.0, 1.0], 500)], ["Cz"], marks=marks)
    X = Epocher(window=(0, 1), resample=50).fit_transform(raw)
    np.testing.assert_allclose(X[:, 0], np.repeat([[0], [1]], 50, axis=1), atol=1e-12)


def test_the_reference_reaches_every_type_of_electrode():
    values = np.random.default_rng(0).normal(size=(6, 100))
    types = np.repeat(["eeg", "seeg", "ecog"], 2).tolist()
    raw = raw_from(values, list("abcdef"), types)
    average = Epocher(segments=1, reference="average").fit(raw).epochs(raw).get_data()
    pairs = values.reshape(3, 2, -1)
    np.testing.assert_allclose(average[0], (pairs - pairs.mean(1, keepdims=True)).reshape(6, -1))
    named = Epocher(segments=1, reference="a").fit(raw).epochs(raw).get_data()
    np.testing.assert_allclose(named[0], values - values[0])
    raw.info["bads"] = ["c"]
    with pytest.raises(ValueError, match="marks its reference, c, as bad"):
        Epocher(segments=1, reference="c").fit(raw)


def test_steps_without_an_effect_are_not_reported():
    raw = raw_from(np.eye(2, 100), ["M1", "M2"], "mag")
    with pytest.warns(UserWarning, match="has no effect"):
        epocher = Epocher(segments=1, reference="average", reject=100).fit(raw)
    assert list(epocher.clauses_.values()) == ["cut into segments of 1 s", "used at 100 Hz"]


def test_a_channel_that_one_recording_spoils_is_left_out_of_the_study(tmp_path):
    raw = raw_from(np.arange(3.0)[:, None] + np.zeros(200), list("abc"), "seeg")
    saved(raw, tmp_path / "1_raw.fif")
    raw.info["bads"] = ["b"]
    saved(raw, tmp_path / "2_raw.fif")
    with pytest.warns(UserWarning, match="b are marked as bad in .*2_raw.fif.*left out"):
        data = read_dataset(tmp_path, segments=1)
    assert data.X[:, :, 0].tolist() == [[0, 2]] * 4
    np.testing.assert_array_equal(data.epocher.transform(raw), data.X[2:])


def test_dropped_epochs_are_counted_for_each_file_and_in_all(tmp_path):
    for name, spoilt in ("a", slice(110, 120)), ("b", slice(None, None, 2)):
        raw = oddball(n_trials=4)
        raw._data[0, spoilt] = 1
        saved(raw, tmp_path / f"{name}_raw.fif")
    with pytest.warns(UserWarning, match=r"b_raw\.fif has no epoch left: over 100 µV \(4\)"):
        data = read_dataset(tmp_path, **WINDOW, reject=100)
    assert "Dropped epochs: over 100 µV (5)." in data.description["how"]
