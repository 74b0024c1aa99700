"""Where epochs are cut, and what they are called."""

import mne
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from multiway.io import read_dataset, read_tensor
from tests.helpers import real_data
from tests.io.recordings import epochs_of, oddball, ramp, raw_from, saved, write_table

TRIALS = [(1 + k, 0, ["left", "right"][k % 2]) for k in range(8)]


def read(tmp_path, signal, labels=None, **options):
    name = "a_raw.fif" if isinstance(signal, mne.io.BaseRaw) else "a-epo.fif"
    return read_dataset(saved(signal, tmp_path / name), labels, **options)


def said(data):
    return " ".join(data.description["how"])


def test_recordings_are_cut_at_their_annotations(tmp_path, capsys):
    marks = (1, 1.5, "left"), (3, 1, "right"), (5, 1, "left"), (5.2, 0.1, "BAD_blink")
    data = read(tmp_path, ramp(*marks, (7, 0.5, "rest"), (9.6, 1, "right")), events="left,right")
    np.testing.assert_array_equal(data.X[:, 0], [range(10, 20), range(30, 40)])
    assert data.y.tolist() == ["left", "right"]
    assert (data.sfreq, data.axes[0].labels.tolist()) == (10, ["Cz", "Pz"])
    assert (data.epocher.window_, data.reading["target"]) == ((0, 1), "events")
    assert not {"sfreq", "ch_names", "window"} & set(data.reading)
    for dropped in "rest (1)", "BAD_blink (1)", "outside the recording (1)", "STI 014":
        assert dropped in said(data)
    rest = read_dataset(tmp_path / "a_raw.fif", events=["rest"], window=(-0.2, 0.1))
    assert rest.X[0, 0].tolist() == [68, 69, 70]
    np.testing.assert_allclose(rest.axes[1].labels, [-0.2, -0.1, 0])
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("marks", "options", "message"),
    [
        ([], {}, "a_raw.fif has no annotations.*--segments"),
        ([(1, 0, "a")], {}, "a_raw.fif.*--window"),
        ([(1, 1, "a")], {"window": (1, 0)}, "--window"),
        ([(1, 1, "a")], {"window": (0, 20)}, r"a_raw.fif has no epoch left: outside.*\(1\)"),
        ([(1, 1, "a")], {"events": ["b"]}, r"a_raw.fif.*named b.*--events.*a \(1\)"),
        ([(1, 1, "a")], {"events": ["a", "b"]}, r"a_raw.fif.*named b.*--events.*a \(1\)"),
        ([(1, 1, "a"), (1, 1, "b")], {}, "a_raw.fif.*same time.*--events"),
        ([(1, 1, "a/x"), (3, 1, "b/y")], {"events": "a,x"}, "a/x is both a and x"),
    ],
)
def test_recordings_that_cannot_be_cut(marks, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, ramp(*marks), **options)


@pytest.mark.parametrize("cut", ["boundary", "New Segment/", "EDGE boundary", "-99", "Pause"])
def test_an_epoch_across_a_cut_is_dropped_and_counted(cut, tmp_path):
    # The first cut lies within an epoch, and the others just before and just after one.
    cuts = [(onset, 3 * (cut == "boundary"), cut) for onset in (2.25, 4, 5.5)]
    data = read(tmp_path, ramp(*TRIALS, *cuts), window=(0, 0.5))
    assert data.X[:, 0, 0].tolist() == [10, 30, 40, 50, 60, 70, 80]
    assert "across a cut (1)" in said(data)


def test_remarks_are_no_classes_unless_they_are_named(tmp_path):
    remarks = [(0.5, 0, "Comment/ok"), (0.7, 0, "Comment/ok"), (2.6, 0, "lights on")]
    raw = ramp(*TRIALS, *remarks, (9, 0.2, "bad"), (9.4, 0.2, "bad"))
    assert set(read(tmp_path, raw, window=(0, 0.3)).y) == {"left", "right"}
    named = read_dataset(tmp_path / "a_raw.fif", window=(0, 0.3), events="bad,lights on")
    assert named.y.tolist() == ["lights on", "bad", "bad"]


@pytest.mark.parametrize(
    ("events", "classes"),
    [
        ("S1=go,S2=stop", ["go", "stop"]),
        ({1: "go", 2: "stop"}, ["go", "stop"]),
        ("Stimulus/S  1,response", ["Stimulus/S  1", "response"]),
        ("1=go,2=go,a=b", ["go", "go", "a=b"]),
    ],
)
def test_events_are_found_by_code_or_part_and_renamed(events, classes, tmp_path):
    names = ["Stimulus/S  1", "Stimulus/S  2", "Response/R  1", "a=b"]
    raw = ramp(*((1 + k, 0, name) for k, name in enumerate(names)))
    assert read(tmp_path, raw, events=events, window=(0, 0.2)).y.tolist() == classes


def pulses(rest, *codes):
    line = np.full(100, rest)
    line[10 : 10 + 10 * len(codes) : 10] = codes
    return line


@pytest.mark.parametrize(
    ("line", "starts", "codes"),
    [
        (pulses(0, 5, 6, 5), [10, 20, 30], [5, 6, 5]),
        (
            np.repeat([0, 3, 1, 3, 2, 2, 1, 2, 0, 0], 10),
            [10, 20, 30, 40, 60, 70],
            [3, 1, 3, 2, 1, 2],
        ),
        (pulses(65280, 65281, 65282, 65281, 65282), [10, 20, 30, 40], [1, 2, 1, 2]),
        (pulses(255, 1, 2, 1, 2), [10, 20, 30, 40], [1, 2, 1, 2]),
        (np.tile([0] * 20 + [1, 3, 3, 3, 0], 4), [21, 46, 71, 96], [3] * 4),
    ],
    ids=["pulses", "held", "resting lines", "resting level", "one line late"],
)
def test_triggers(line, starts, codes, tmp_path):
    data = read(tmp_path, ramp((0.1, 0, "eyes open"), triggers=line), window=(0, 0.2))
    assert (data.X[:, 0, 0].tolist(), data.y.tolist()) == (starts, codes)


def test_the_amplifiers_status_bits_are_no_trigger(tmp_path):
    line = pulses(0, 1, 2, 1, 2) | np.where(np.arange(100) < 25, 1 << 16, 0)
    raw = ramp(triggers=line).rename_channels({"STI 014": "Status"})
    assert read(tmp_path, raw, window=(0, 0.2)).y.tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize("name", ["a-eve.fif", "other-eve.fif"])
def test_a_file_of_mne_events(name, tmp_path):
    mne.write_events(tmp_path / name, np.array([[50, 0, 7], [70, 0, 9]]), verbose="error")
    labels = None if name == "a-eve.fif" else tmp_path / name
    data = read(tmp_path, ramp(), labels, window=(0, 0.2), events="7=a,9=b")
    assert (data.X[:, 0, 0].tolist(), data.y.tolist()) == ([20, 40], ["a", "b"])


def test_columns_of_a_table_of_events(tmp_path):
    write_table(
        tmp_path / "a_events.tsv",
        onset=[1, 2, "n/a", 3, 4, 5],
        duration=["n/a", 0, 0, 0, 0, 0],
        trial_type=["go", "go", "go", "n/a", "go", "go"],
        response_time=[0.31, "n/a", 0.5, 0.5, 0.47, 0.52],
    )
    with pytest.warns(UserWarning, match="Left out 1 samples.*response_time.*n/a"):
        data = read(tmp_path, ramp(), window=(0, 0.2), target="response_time")
    assert (data.X[:, 0, 0].tolist(), data.y.tolist()) == ([10, 40, 50], [0.31, 0.47, 0.52])


@pytest.mark.parametrize(
    ("rows", "kept"), [(3, [0, 1, 2]), (4, [0, 2, 3]), (8, [0, 4, 6]), (9, [0, 5, 7])]
)
def test_rows_follow_their_epochs(rows, kept, tmp_path):
    table = write_table(tmp_path / "y.csv", dose=np.arange(rows) + 0.5)
    raw = ramp(*TRIALS, (3.1, 0.1, "BAD_blink"))
    data = read(tmp_path, raw, table, events="left", window=(0, 0.5))
    assert (data.y - 0.5).tolist() == kept
    with pytest.raises(ValueError, match=r"y\.csv has 5 rows.*3 epochs.*4 or 8 or 9 events"):
        read_dataset(
            tmp_path / "a_raw.fif", write_table(table, y=range(5)), events="left", window=(0, 0.5)
        )


def test_saved_epochs_that_lost_some_of_their_events(tmp_path):
    metadata = pd.DataFrame({"rt": np.arange(20) + 0.5, "block": np.arange(20) // 10})
    epochs = epochs_of(oddball(), metadata=metadata).drop([1, 4], verbose="error")
    table = write_table(tmp_path / "y.csv", dose=np.arange(20) + 0.5)
    data = read(tmp_path, epochs, table, groups="block")
    assert data.y.tolist() == epochs.metadata["rt"].tolist()
    assert data.groups.tolist() == [0] * 8 + [1] * 10
    own = read_dataset(tmp_path / "a-epo.fif", target="RT", events="target", window=(0.1, 0.3))
    assert own.y.tolist() == epochs["target"].metadata["rt"].tolist()
    np.testing.assert_array_equal(own.X, epochs["target"].get_data()[..., 10:30])
    np.testing.assert_array_equal(read_tensor(tmp_path / "a-epo.fif"), epochs.get_data())
    with pytest.raises(ValueError, match=r"0 to 0\.5 s.*--window.*0 to 1 s"):
        read_dataset(tmp_path / "a-epo.fif", window=(0, 1))


def test_eeglab_epochs_are_named_by_their_event_at_time_zero(tmp_path):
    def struct(rows, *fields):
        return np.array(rows, dtype=[(field, object) for field in fields])

    trials = [
        [("right", -50.0), ("left", 0.0)],
        [("right", 0.0), ("press", 60.0)],
        [("left", 0.0), ("boundary", 45.0)],
        [("left", 0.0), ("left", 90.0)],
    ]
    events = [(kind, 20.0 * k + 11 + ms / 10) for k, own in enumerate(trials) for kind, ms in own]
    epochs = [[np.array(column, object) for column in zip(*own, strict=True)] for own in trials]
    eeg = {"nbchan": 2.0, "pnts": 20.0, "trials": 4.0, "srate": 100.0, "xmin": -0.1, "xmax": 0.09}
    eeg["data"] = np.ones((2, 20, 1), "f4") * np.arange(4, dtype="f4")
    eeg["chanlocs"] = struct([("C3",), ("C4",)], "labels")
    eeg["event"] = struct(events, "type", "latency")
    eeg["epoch"] = struct(list(map(tuple, epochs)), "eventtype", "eventlatency")
    savemat(tmp_path / "a.set", {"EEG": eeg}, appendmat=False)
    data = read_dataset(tmp_path / "a.set")
    assert data.y.tolist() == ["left", "right", "left"]
    np.testing.assert_allclose(data.X[:, 0, 0] * 1e6, [0, 1, 3])
    assert "across a cut (1)" in said(data)


def write_paused_edf(path, starts):
    """A record of one second for each start. It holds its number, and an event in its middle."""
    fields = [(8, [0]), (80, ["X X X X", "Startdate X X X X"]), (8, ["01.01.20", "00.00.00", 768])]
    fields += [(44, ["EDF+D"]), (8, [len(starts), 1]), (4, [2]), (16, ["Cz", "EDF Annotations"])]
    fields += [(80, ["", ""]), (8, ["uV", "", *([-32768] * 2 + [32767] * 2) * 2]), (80, ["", ""])]
    fields += [(8, [10, 30]), (32, ["", ""])]
    content = "".join(str(own).ljust(width) for width, values in fields for own in values).encode()
    for record, start in enumerate(starts):
        notes = f"+{start}\x14\x14\0+{start + 0.5}\x14{'ab'[record % 2]}\x14\0".encode()
        content += np.full(10, record, "<i2").tobytes() + notes.ljust(60, b"\0")
    path.write_bytes(content)
    return path


def test_the_events_of_a_paused_edf_file_stay_with_their_signal(tmp_path):
    path = write_paused_edf(tmp_path / "a.edf", [0, 1, 2, 10, 11, 30, 31, 32])
    data = read_dataset(path, window=(0, 0.8))
    np.testing.assert_allclose(data.X[:, 0, 0] * 1e6, [0, 1, 3, 5, 6], atol=1e-9)
    assert "".join(data.y) == "abbba"
    assert "across a cut (2)" in said(data)
    with pytest.raises(ValueError, match=r"EDF\+D.*path"):
        data.epocher.transform(mne.io.read_raw(path, verbose="error"))


def test_segments_of_a_recording_at_rest(tmp_path):
    raw = raw_from([np.arange(105)], ["Cz"], sfreq=10, marks=[(4.5, 0.2, "BAD_move")])
    assert read(tmp_path, raw, segments=2).X[:, 0, 0].tolist() == [0, 20, 60, 80]


def test_real_edf(tmp_path):
    path = real_data("files/S001R06.edf")
    data = read_dataset(path, events=["T1", "T2"], window=(-0.5, 4))
    expected = np.load(real_data("eeg_motor.npz"))
    np.testing.assert_allclose(data.X * 1e6, expected["X"][expected["groups"] == 6], atol=1e-6)
    assert read_tensor(path).shape == (30, 64, 656)
    (tmp_path / "cut.edf").write_bytes(path.read_bytes()[:1_000_000])
    with pytest.raises(ValueError, match=r"cut\.edf.*declares 125 s"):
        read_tensor(tmp_path / "cut.edf")


@pytest.mark.parametrize(
    ("events", "classes"),
    [
        ("a,b", ["a", "a", "a", "b"]),
        ("A", ["A", "A", "A"]),
        ("a,a/hit", ["a", "a/hit", "a"]),
        ("hit/a", ["hit/a"]),
    ],
)
def test_a_name_selects_the_events_that_have_it_as_a_tag(events, classes, tmp_path):
    raw = ramp(*((1 + k, 0, name) for k, name in enumerate(["a", "a/hit", "x/a", "n/a", "b"])))
    assert read(tmp_path, raw, events=events, window=(0, 0.2)).y.tolist() == classes
