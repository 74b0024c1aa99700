"""Formats, damaged files, MNE's warnings and the sidecars of BIDS."""

import json
import os
import warnings

import h5py
import mne
import numpy as np
import pytest
from mne.io._read_raw import _get_supported

from multiway.io import Epocher, read_dataset, read_tensor
from multiway.io._formats import recordings
from tests.helpers import real_data
from tests.io.recordings import SCALP, epochs_of, oddball, raw_from, saved, write_table

WINDOW = {"window": (0, 0.5)}
CLASSES = {"events": "standard,target", **WINDOW}


def exported(raw, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    raw.export(path, verbose="error")
    return path


def test_every_ending_of_mne_is_known():
    told = {*recordings._FIRST_BYTES, ".bin"}
    # `read_raw` needs more than the path for the first two. The rest are parts of Curry's files.
    others = {".mat", ".data", ".dap", ".rs3", ".cef", ".cdt.dpa", ".cdt.cef"}
    assert set(_get_supported()) <= {*recordings.RECORDING_SUFFIXES, *told, *others}


def write_snirf(path, onsets):
    with h5py.File(path, "w") as file:
        tags = {"SubjectID": "s", "MeasurementDate": "2021-02-03", "MeasurementTime": "09:00:00Z"}
        for name, value in (tags | {"LengthUnit": "m", "TimeUnit": "s"}).items():
            file[f"nirs/metaDataTags/{name}"] = value
        file["nirs/data1/dataTimeSeries"] = np.arange(100.0)[:, np.newaxis] + [1, 1]
        file["nirs/data1/time"] = np.arange(100) / 10
        for k in 1, 2:
            fields = {"sourceIndex": 1, "detectorIndex": 1, "wavelengthIndex": k, "dataType": 1}
            for name, value in fields.items():
                file[f"nirs/data1/measurementList{k}/{name}"] = value
            file[f"nirs/stim{k}/name"] = f"task {k}"
            file[f"nirs/stim{k}/data"] = [[onset, 0.5, 1] for onset in onsets[k - 1 :: 2]]
        file["nirs/probe/wavelengths"] = [760.0, 850.0]
        file["nirs/probe/sourcePos3D"] = [[0, 0, 0.1]]
        file["nirs/probe/detectorPos3D"] = [[0.03, 0, 0.1]]
    return path


def test_snirf(tmp_path):
    data = read_dataset(write_snirf(tmp_path / "a.snirf", [1, 3, 5, 7]))
    assert (data.X[:, 0, 0].tolist(), data.X.shape) == ([11, 31, 51, 71], (4, 2, 5))
    with pytest.raises(ValueError, match=r"b\.snirf.*ends at 10 s, before its markers"):
        read_dataset(write_snirf(tmp_path / "b.snirf", [1, 3, 5, 70]))


def test_an_ending_that_other_files_have_too(tmp_path):
    header = "BCI2000V= 1.1 HeaderLen= 400 SourceCh= 2 StatevectorLen= 1 DataFormat= int16\r\n"
    header += "[ State Vector Definition ]\r\nRunning 1 0 0 0\r\n[ Parameter Definition ]\r\n"
    header += "Source int SamplingRate= 10 10 1 %\r\n"
    points = b"".join(np.array([k, k], "<i2").tobytes() + b"\0" for k in range(40))
    (tmp_path / "a.dat").write_bytes(header.encode().ljust(400) + points)
    expected = mne.io.read_raw(tmp_path / "a.dat", preload=True, verbose="error").get_data()[0]
    for x in tmp_path / "a.dat", tmp_path:
        np.testing.assert_allclose(read_dataset(x, segments=2).X[:, 0].ravel(), expected)
    exported(oddball(n_trials=4), tmp_path / "vision/a.vhdr")
    for x in tmp_path / "vision", tmp_path / "vision/a.*":
        assert len(read_dataset(x, **CLASSES).y) == 4


@pytest.mark.parametrize(("name", "package"), [("a.mefd", "pymef"), ("a.mff", "mffpy")])
@pytest.mark.parametrize("read", [read_dataset, read_tensor])
def test_a_missing_reader_is_named(name, package, read, tmp_path, monkeypatch):
    monkeypatch.setattr(recordings, "find_spec", lambda _: None)
    (tmp_path / name).mkdir()
    with pytest.raises(ValueError, match=f"{name}, MNE needs {package}"):
        read(tmp_path / name)


@pytest.mark.parametrize("extra", [0, 3])
@pytest.mark.parametrize(
    "name", ["a.vhdr", "a.edf", "a.bdf", "a.set", "a_raw.fif", "a-epo.fif", "a_raw.fif.gz"]
)
def test_a_truncated_file_is_refused(name, extra, tmp_path):
    path, raw = tmp_path / name, oddball(n_trials=6)
    if ".fif" in name:
        saved(raw if "raw" in name else epochs_of(raw), path)
    else:
        exported(raw, path)
    values = path.with_suffix(".eeg") if name == "a.vhdr" else path
    os.truncate(values, values.stat().st_size // 2 + extra)
    with pytest.raises(ValueError, match=f"{name} cannot be read.*truncated"):
        read_dataset(path, **CLASSES)


def test_a_recording_that_is_shorter_than_its_events_table(tmp_path):
    write_table(tmp_path / "a_events.tsv", onset=[1, 2, 30], trial_type="aba")
    with pytest.raises(ValueError, match=r"a_raw\.fif ends at 5\.99 s.*a_events\.tsv.*30 s"):
        read_dataset(saved(oddball(n_trials=4), tmp_path / "a_raw.fif"), **WINDOW)


def test_a_warning_of_mne_comes_once_with_its_files(tmp_path, capsys):
    raw = oddball(n_trials=2)
    with raw.info._unlock():
        raw.info["maxshield"] = True
    for name in "ab":
        saved(raw, tmp_path / f"{name}.fif")
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert len(read_dataset(tmp_path, **WINDOW).y) == 4
    (text,) = (str(warning.message) for warning in caught)
    assert all(word in text for word in ("a.fif", "b.fif", "Shielding"))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("name", ["S001R06.edf", "p300_bids"])
def test_real_recordings_bring_no_warning(name):
    with warnings.catch_warnings(action="error"):
        assert len(read_dataset(real_data(f"files/{name}"), **WINDOW).y) >= 30


@pytest.fixture
def recording(tmp_path):
    path = tmp_path / "sub-1/ses-a/eeg/sub-1_ses-a_task-x_run-1_eeg.fif"
    return saved(oddball(n_trials=4), path)


def write_events(path, kind, **more):
    return write_table(path, onset=[1, 2, 3, 4], trial_type=[kind, "other"] * 2, **more)


def test_the_nearest_sidecar_without_a_foreign_entity_applies(recording, tmp_path):
    def first_class():
        return read_dataset(recording, **WINDOW).y[0]

    write_events(recording.with_name("sub-1_ses-a_task-x_acq-dry_run-1_events.tsv"), "dry")
    write_events(tmp_path / "task-y_events.tsv", "foreign")
    assert first_class() == "standard"
    for name in "task-x", "sub-1/sub-1_task-x", "sub-1/ses-a/eeg/sub-1_ses-a_task-x":
        write_events(tmp_path / f"{name}_events.tsv", name)
        assert first_class() == name
    write_events(recording.with_name("sub-1_run-1_events.tsv"), "rival")
    with pytest.raises(ValueError, match="all apply to"):
        first_class()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (['"Go', "on", 'then"', "'tis"], ['"Go', "on", 'then"', "'tis"]),
        (['"a\tb"', '"""Go"', '"c"', '"'], ["a\tb", '"Go', "c", '"']),
    ],
)
def test_quotation_marks_in_events(typed, meant, recording):
    write_events(recording.with_name("sub-1_task-x_events.tsv"), "a", word=typed, n=range(4))
    assert read_dataset(recording, target="word", **WINDOW).y.tolist() == meant


def test_events_whose_header_or_names_are_in_another_case(recording):
    kinds = ["Go", "go", "go", "no", "no"]
    columns = {"Onset": [1, 2, 3, 4, 5], "Duration": [0.2] * 5, "Trial Type": kinds}
    write_table(recording.with_name("sub-1_events.tsv"), **columns)
    data = read_dataset(recording)
    assert (data.X.shape, data.y.tolist()) == ((5, 6, 20), ["go"] * 3 + ["no"] * 2)


def test_a_table_of_channels_is_matched_by_name(recording):
    table = recording.with_name("sub-1_channels.tsv")
    columns = {"type": ["EOG", "eeg", "EEG"], "status": ["good", "Bad", "n/a"]}
    write_table(table, name=["OZ", "CZ", "FZ"], **columns)
    with pytest.warns(UserWarning, match="does not list C3, C4, Pz"):
        data = read_dataset(recording, **WINDOW)
    assert data.axes[0].labels.tolist() == SCALP[:-1]
    assert "Interpolated the channels that are marked as bad: Cz (1)." in data.description["how"]
    write_table(table, name=["E1", "E2", "Fz"], **columns)
    with pytest.raises(ValueError, match=r"channels\.tsv lists E1, E2, which .* lacks"):
        read_dataset(recording, **WINDOW)


def test_the_positions_of_electrodes(recording):
    x = np.arange(1, 7)
    write_table(recording.with_name("sub-1_space-Other_electrodes.tsv"), name=SCALP, x=x, y=x, z=x)
    system = {"EEGCoordinateSystem": "CapTrak", "EEGCoordinateUnits": "cm"}
    recording.with_name("sub-1_space-Other_coordsystem.json").write_text(json.dumps(system))
    np.testing.assert_allclose(read_dataset(recording, **WINDOW).axes[0].positions[:, 0], x / 100)


def test_epochs_that_lie_end_to_end(tmp_path):
    path = saved(raw_from([np.arange(40)], ["Cz"], sfreq=10), tmp_path / "sub-1/eeg/sub-1_eeg.fif")
    (tmp_path / "eeg.json").write_text('{"RecordingType": "epoched", "EpochLength": 1}')
    assert read_dataset(path).X[:, 0, -1].tolist() == [9, 19, 29, 39]
    write_table(path.with_name("sub-1_events.tsv"), onset=[1, 3], trial_type="ab")
    assert read_dataset(path).X[:, 0, -1].tolist() == [19, 39]


def test_a_marker_just_past_the_end_is_no_truncation(tmp_path):
    raw = oddball(n_trials=4)
    exported(raw, tmp_path / "a.vhdr")
    with (tmp_path / "a.vmrk").open("a", encoding="utf-8") as markers:
        markers.write(f"Mk99=Comment,end,{raw.n_times + 3},1,0\n")
    with pytest.warns(UserWarning, match="Omitted 1"):
        assert len(read_dataset(tmp_path / "a.vhdr", **CLASSES).y) == 4


def test_an_epoched_recording_needs_its_epoch_length(tmp_path):
    path = saved(oddball(n_trials=4), tmp_path / "sub-1_eeg.fif")
    (tmp_path / "sub-1_eeg.json").write_text('{"RecordingType": "epoched"}', "utf-8")
    with pytest.raises(ValueError, match="Add its EpochLength"):
        read_dataset(path, **CLASSES)


@pytest.mark.filterwarnings("ignore:The channels D1")
def test_a_new_recording_may_lack_a_channel_that_the_fit_left_out():
    raw = oddball(n_trials=4, names=["D1", "D2", "D3", "Pz"])
    raw.set_channel_types(dict.fromkeys(raw.ch_names, "seeg"))
    raw.info["bads"] = ["D1"]
    epocher = Epocher(reference="average", **CLASSES)
    expected = epocher.fit_transform(raw)
    np.testing.assert_allclose(epocher.transform(raw.drop_channels("D1")), expected)
