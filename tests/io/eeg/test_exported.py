"""Recordings as MNE and MNE-BIDS write them, against what MNE makes of them by hand."""

import warnings

import mne
import mne_bids
import numpy as np
import pandas as pd
import pytest

from multiway._base.warnings import MultiwayWarning
from multiway.io import Epocher, read_dataset
from tests.io.recordings import epochs_of, oddball, raw_from, saved, write_table

WINDOW = {"window": (0, 0.5)}
pytestmark = pytest.mark.filterwarnings("ignore:.*that is not used", "ignore:The inplace keyword")


def to_bids(raw, root, kind="EDF", **entities):
    path = mne_bids.BIDSPath(
        **{"subject": "01", "task": "a", **entities}, root=root, datatype="eeg"
    )
    options = {"allow_preload": True, "format": kind, "verbose": "error"}
    return mne_bids.write_raw_bids(raw, path, **options).fpath


def edit_table(root, pattern, change):
    (path,) = root.rglob(pattern)
    change(pd.read_csv(path, sep="\t")).to_csv(path, sep="\t", index=False, na_rep="n/a")


@pytest.mark.parametrize("ending", [".edf", ".vhdr", ".set"])
def test_cuts_and_bad_spans_survive_an_export(ending, tmp_path):
    first = oddball(n_trials=6)
    first.annotations.append(2.2, 0.1, "BAD_blink")
    raw = mne.concatenate_raws([first.crop(0, 6.24), oddball(n_trials=2)], verbose="error")
    raw.export(path := tmp_path / f"a{ending}", verbose="error")
    data = read_dataset(path, events="standard,target", **WINDOW)
    np.testing.assert_allclose(data.X, epochs_of(raw).get_data(), atol=1e-9)
    assert data.y.tolist() == ["standard", "standard", "target", "standard", "standard", "target"]


def test_comments_are_classes_only_if_named(tmp_path):
    oddball(n_trials=4).export(tmp_path / "a.vhdr", verbose="error")
    with pytest.raises(ValueError, match=r"Comment/target \(2\).*classes with --events"):
        read_dataset(tmp_path / "a.vhdr", **WINDOW)


def test_a_column_of_the_trials_is_not_the_participants(tmp_path):
    to_bids(oddball(n_trials=4), tmp_path)
    edit_table(tmp_path, "*events.tsv", lambda table: table.assign(hand=list("LLRL")))
    write_table(tmp_path / "participants.tsv", participant_id=["sub-01"], hand=["R"])
    assert read_dataset(tmp_path, target="hand", **WINDOW).y.tolist() == list("LLRL")
    assert read_dataset(tmp_path, target="hand (of the file)", **WINDOW).y.tolist() == ["R"] * 4


def test_channels_tsv_may_have_another_order(tmp_path):
    path = to_bids(raw := oddball(n_trials=4), tmp_path)
    edit_table(tmp_path, "*channels.tsv", lambda table: table[::-1])
    data = read_dataset(path, channels="Fz,Pz", **WINDOW)
    np.testing.assert_allclose(data.X, epochs_of(raw).get_data(["Fz", "Pz"]), atol=1e-9)


def test_eeglab_epochs_in_a_bids_tree_that_does_not_say_so(tmp_path):
    path = to_bids(raw := oddball(n_trials=4), tmp_path, "EEGLAB")
    epochs_of(raw).set_annotations(None).export(path, overwrite=True, verbose="error")
    assert read_dataset(tmp_path).y.tolist() == ["standard", "target"] * 2


def test_tasks_and_versions_are_not_pooled_in_silence(tmp_path):
    for task in "ab":
        to_bids(oddball(n_trials=2), tmp_path, task=task)
    with pytest.warns(UserWarning, match="tasks a, b are pooled"):
        read_dataset(tmp_path, **WINDOW)
    for options in {"select": "task=a,b"}, {"target": "task"}:
        with warnings.catch_warnings(action="error", category=MultiwayWarning):
            read_dataset(tmp_path, **options, **WINDOW)
    to_bids(oddball(n_trials=2), tmp_path, processing="clean")
    with pytest.raises(ValueError, match="whose processing is clean, n/a"):
        read_dataset(tmp_path, **WINDOW)


@pytest.mark.parametrize("kind", ["EDF", "BrainVision"])
def test_a_raw_in_memory_has_the_event_files_events_until_it_is_given_its_own(kind, tmp_path):
    path = to_bids(raw := oddball(n_trials=4), tmp_path, kind)
    edit_table(tmp_path, "*events.tsv", lambda table: table.assign(onset=table.onset + 0.1))
    epocher, loaded = Epocher(**WINDOW).fit(path), mne.io.read_raw(path, verbose="error").crop(1.5)
    expected = epochs_of(raw, 0.1, 0.59).get_data()
    np.testing.assert_allclose(epocher.transform(loaded), expected[1:], atol=1e-9)
    loaded.set_annotations(mne.Annotations([0.6, 2.6], 0, "target"))
    np.testing.assert_allclose(epocher.transform(loaded), expected[1::2], atol=1e-9)


def test_an_event_file_counts_at_the_rate_of_its_recordings_file(tmp_path):
    raw = oddball(n_trials=4)
    events = mne.events_from_annotations(raw, verbose="error")[0]
    mne.write_events(tmp_path / "a-eve.fif", events, verbose="error")
    path = saved(raw.set_annotations(None), tmp_path / "a_raw.fif")
    epocher = Epocher(**WINDOW).fit(path)
    faster = mne.io.read_raw(path, verbose="error").resample(200, verbose="error")
    np.testing.assert_allclose(epocher.transform(faster), epocher.transform(path), atol=1e-7)


def test_trigger_channels_that_share_a_code(tmp_path):
    data = np.zeros((3, 700))
    data[1, [100, 300]] = data[2, [200, 400, 500]] = 1
    raw = raw_from(data, ["Cz", "DIN1", "DIN2"], ["eeg", "stim", "stim"])
    found = read_dataset(saved(raw, tmp_path / "a_raw.fif"), events="DIN1=a,DIN2=b", **WINDOW)
    assert found.y.tolist() == list("ababb")
    raw._data[1] = raw._data[2]
    assert read_dataset(saved(raw, tmp_path / "b_raw.fif"), **WINDOW).y.tolist() == [1] * 3


def test_names_that_tell_a_channels_type():
    brain = ["Pz", "EEG Fpz-Cz", "M1", "TEMP3", "LOC1", "ACC2"]
    others = ["HEO", "Left EOG", "POL EKG1", "Right AUX", "Photic", "x_dir", "Temp", "EXG1"]
    raw = oddball(n_trials=2, names=brain + others)
    assert Epocher(**WINDOW).fit(raw).ch_names_ == tuple(brain)
    X = Epocher(**WINDOW, channels="Pz,EXG1", reference="M1").fit_transform(raw)
    by_hand = epochs_of(raw.set_eeg_reference(["M1"], verbose="error"))
    np.testing.assert_allclose(X, by_hand.get_data(["Pz", "EXG1"]))


def test_a_file_of_averages_is_not_called_truncated(tmp_path):
    epochs_of(oddball(n_trials=2)).average().save(tmp_path / "a-ave.fif", verbose="error")
    with pytest.raises(ValueError, match="'evoked', which has no single trials"):
        read_dataset(tmp_path / "a-ave.fif")


def test_epoched_bids_has_the_columns_of_its_events(tmp_path):
    path = to_bids(raw := oddball(n_trials=4), tmp_path, "EEGLAB")
    epochs_of(raw).set_annotations(None).export(path, overwrite=True, verbose="error")
    edit_table(tmp_path, "*events.tsv", lambda table: table.assign(rt=[0.1, 0.2, 0.3, 0.4]))
    assert read_dataset(tmp_path, events="target", target="rt").y.tolist() == [0.2, 0.4]


def test_passing_over_an_events_table_brings_a_warning(tmp_path):
    path = to_bids(oddball(n_trials=4), tmp_path)
    edit_table(tmp_path, "*events.tsv", lambda table: table[::2])
    with pytest.warns(UserWarning, match="events table of a recording lacks target"):
        assert len(read_dataset(path, events="standard,target", **WINDOW).y) == 4


def test_codes_that_eeglab_spells_in_two_ways_bring_a_warning(tmp_path):
    for name, codes in ("a", ["1", "2"]), ("b", ["1.0", "2.0"]):
        raw = oddball(n_trials=4).set_annotations(mne.Annotations([1, 2, 3, 4], 0, codes * 2))
        raw.export(tmp_path / f"{name}.set", verbose="error")
    with pytest.warns(UserWarning, match=r"both '1' and '1\.0'"):
        read_dataset(tmp_path, **WINDOW)
