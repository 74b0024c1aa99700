"""Axes from MATLAB structs, from vectors beside the samples and from --axes; matrices of labels."""

import numpy as np
import pytest
from scipy.io import savemat

from multiway.io import read_dataset
from multiway.io._arrays.samples import load_samples
from multiway.io._tables.reading import read_labels
from multiway.io._tables.table import matrix_columns
from tests.helpers import real_data
from tests.io.formats.test_variables import cells, matlab

X = np.random.default_rng(0).normal(size=(6, 3, 5))
NAMES, TIMES = np.array(["Fz", "Cz", "Pz"]), np.arange(-1, 4) / 100


def summary(samples):
    return [
        (a.name, a.labels if a.labels is None else a.labels.tolist(), a.unit) for a in samples.axes
    ]


CHANNEL, TIME = ("channel", NAMES.tolist(), None), ("time", pytest.approx(TIMES), "s")


def fieldtrip(order=slice(None), times=TIMES, **more):
    trials, names = cells(*X[:, order]), cells(*NAMES[order].tolist())
    return {
        "data": {"trial": trials, "label": names, "time": cells(*[times] * 6), "fsample": 100.0}
        | more
    }


@matlab
def test_fieldtrip_trials(save, tmp_path):
    path = tmp_path / "a.mat"
    save(path, fieldtrip())
    fit = load_samples(path)
    assert summary(fit) == [CHANNEL, TIME]
    like = {"sample_shape": fit.shape, "fitted": fit.axes}
    save(path, fieldtrip([2, 0, 1]))
    new = load_samples(path, **like)
    np.testing.assert_array_equal(new.X, X)
    assert new.ch_names == fit.ch_names
    for data, message in (fieldtrip([0, 2]), "lacks Cz"), (fieldtrip(times=TIMES + 0.3), "0.29 to"):
        save(path, data)
        with pytest.raises(ValueError, match=message):
            load_samples(path, **like)
    save(path, fieldtrip(time=cells(*(TIMES + k for k in range(6)))))
    assert summary(load_samples(path)) == [CHANNEL, ("time", None, "s")]


@matlab
def test_dimord_settles_modes_of_one_length(save, tmp_path):
    power = np.random.default_rng(0).normal(size=(3, 3, 3, 5))
    fields = {
        "powspctrm": power,
        "label": cells(*NAMES.tolist()),
        "freq": [4.0, 8, 16],
        "time": TIMES,
    }
    save(tmp_path / "a.mat", {"tf": fields | {"dimord": "rpt_chan_freq_time"}})
    for count in None, 3:
        samples = load_samples(tmp_path / "a.mat", n_samples=count)
        np.testing.assert_array_equal(samples.X, power)
        assert summary(samples) == [CHANNEL, ("frequency", [4, 8, 16], "Hz"), TIME]


@pytest.mark.parametrize("start", [{"xmin": -0.01, "pnts": 5}, {"times": TIMES * 1000}])
def test_eeglab_structs(start, tmp_path):
    places = np.array([(name,) for name in NAMES], [("labels", object)])
    savemat(
        tmp_path / "a.mat",
        {"EEG": {"data": X.transpose(1, 2, 0), "srate": 100, "chanlocs": places} | start},
    )
    samples = load_samples(tmp_path / "a.mat")
    np.testing.assert_array_equal(samples.X, X)
    assert summary(samples) == [CHANNEL, TIME]


def test_a_usual_name_labels_a_mode_only_if_one_can_be_meant(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, X=X, ch_names=NAMES, times=TIMES, sfreq=100)
    fit = load_samples(path)
    assert summary(fit) == [CHANNEL, TIME]
    assert "ch_names labels mode 0, the only one of its length." in fit.how
    np.savez(path, X=X[:3, ::-1].transpose(0, 2, 1), ch_names=NAMES[::-1])
    new = load_samples(path, sample_shape=fit.shape, fitted=fit.axes, sample_axis=0)
    np.testing.assert_array_equal(new.X, X[:3])
    np.savez(path, X=X[..., :3], ch_names=NAMES)
    square = load_samples(path)
    assert square.axes is None
    assert "channel=ch_names" in " ".join(square.how)


def test_both_modes_of_symmetric_matrices_take_the_names(tmp_path):
    covariances = X @ X.transpose(0, 2, 1)
    np.savez(tmp_path / "a.npz", X=covariances, ch_names=NAMES)
    np.savez(tmp_path / "b.npz", X=covariances[:, ::-1, ::-1], ch_names=NAMES[::-1])
    fit = load_samples(tmp_path / "a.npz")
    assert summary(fit) == [CHANNEL, ("channel_2", *CHANNEL[1:])]
    np.testing.assert_array_equal(load_samples(tmp_path / "b.npz", fitted=fit.axes).X, covariances)


def test_items_of_axes(tmp_path):
    path, regions = tmp_path / "a.mat", tmp_path / "regions.txt"
    savemat(path, {"X": X, "info": {"when": TIMES, "where": cells(*NAMES.tolist())}})
    regions.write_text("left insula\nright insula\nvermis\n")
    for items, expected in (
        (["channel=where", "time=info.when:s"], [CHANNEL, TIME]),
        ("site, time=-0.01..0.03:s", [("site", None, None), TIME]),
        (
            [f"region={regions}", "lag:ms"],
            [("region", ["left insula", "right insula", "vermis"], None), ("lag", None, "ms")],
        ),
    ):
        assert summary(load_samples(path, n_samples=6, axes=items)) == expected


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (["a"], r"1 mode.*\(3, 5\)"),
        (["a", "A"], "one name"),
        (["a", "=t"], "NAME=VECTOR"),
        (["a=t", "b"], "5 labels.*3 entries"),
        (["a", "b=u"], r"neither.*t \(5\)"),
        (["a", "b=1..1"], "must differ"),
    ],
)
def test_items_that_do_not_fit(items, message, tmp_path):
    np.savez(tmp_path / "a.npz", X=X, t=TIMES)
    with pytest.raises(ValueError, match=f"--axes.*{message}"):
        load_samples(tmp_path / "a.npz", axes=items)


def test_the_items_of_a_fit_are_tried_on_new_files(tmp_path):
    path, items = tmp_path / "a.npz", ["channel=sites", "time=-0.01..0.03:s"]
    np.savez(path, X=X, sites=NAMES)
    like = {"axes": items, "sample_shape": (3, 5), "fitted": load_samples(path, axes=items).axes}
    for variables in {"X": X[:, ::-1], "sites": NAMES[::-1]}, {"X": X}:
        np.savez(path, **variables)
        np.testing.assert_array_equal(load_samples(path, **like).X, X)
    np.savez(path, X=X, electrodes=NAMES)
    with pytest.warns(UserWarning, match="no sites.*If electrodes"):
        load_samples(path, **like)
    savemat(tmp_path / "late.mat", fieldtrip(times=TIMES + 0.3))
    with pytest.raises(ValueError, match="same window"):
        load_samples(tmp_path / "late.mat", **like)


def test_each_file_of_a_folder_has_its_own_vectors(tmp_path):
    np.savez(tmp_path / "a.npz", x=X[0], sites=NAMES)
    np.savez(tmp_path / "b.npz", x=X[1, ::-1], sites=NAMES[::-1])
    samples = load_samples(tmp_path, axes=["channel=sites", "time=-0.01..0.03:s"])
    np.testing.assert_array_equal(samples.X, X[:2])
    assert summary(samples) == [CHANNEL, TIME]


@matlab
def test_columns_of_a_matrix(save, tmp_path):
    path, info = tmp_path / "a.mat", np.c_[[1.0, 2] * 3, [1, 1, 2, 2, 3, 3], X[:, 0, 0]]
    save(path, fieldtrip(trialinfo=info))
    data = read_dataset(
        path, target="data.trialinfo[1]", groups="trialinfo[2]", covariates="TrialInfo[3]"
    )
    assert (data.y.tolist(), data.groups.tolist()) == ([1, 2] * 3, [1, 1, 2, 2, 3, 3])
    np.testing.assert_array_equal(*data.covariates.values(), X[:, 0, 0])
    for options in (
        {"target": "trialinfo[4]"},
        {"target": "trialinfo[1]", "groups": "trialinfo"},
        {},
    ):
        with pytest.raises(ValueError, match=r"trialinfo\[1\].*trialinfo\[3\]"):
            read_dataset(path, **options)


def test_a_matrix_stands_for_its_columns(tmp_path):
    np.savez(tmp_path / "a.npz", y=X[:, :2, 0].T, age=np.arange(6))
    table = read_labels(tmp_path / "a.npz", n_rows=6, wanted=["Y", "age"])
    assert (matrix_columns(table, "Y"), matrix_columns(table, "age")) == (["y[1]", "y[2]"], [])
    np.testing.assert_array_equal(table.numbers("y[2]"), X[:, 1, 0])


def test_real_files():
    path = real_data("files/claus.mat")
    emission, excitation = load_samples(
        path, n_samples=5, axes=["emission=EmAx:nm", "excitation=ExAx:nm"]
    ).axes
    assert (emission.labels[[0, -1]].tolist(), len(excitation.labels)) == ([250, 450], 61)
    assert read_dataset(path, target="y[2]").task == "regression"
    channel, time = load_samples(real_data("files/fieldtrip_epoched_v73.mat")).axes
    assert (len(channel.labels), len(time.labels), time.unit) == (125, 8, "s")
