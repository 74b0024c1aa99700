import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

from multiway import TensorRegressor, plot
from multiway._data.bad_channels import standard_montage
from multiway._data.labelled import Labelling, channel_axis, labelled
from multiway.inspection import activation_pattern

mne = pytest.importorskip("mne")

NAMES = ["C3", "C4", "Cz", "FC5", "Oz", "Fpz"]
PATTERN = np.eye(6)[0]


def surface(ch_names, patterns=PATTERN):
    return plot.scalp_maps(patterns, ch_names, fig=Figure()).axes[0].images[0].get_array()


def test_c3_lies_on_the_left_and_no_window_opens():
    import matplotlib.pyplot as plt

    before = plt.get_fignums()
    values = surface(NAMES)
    assert np.nanargmax(values) % values.shape[1] < 0.35 * values.shape[1]
    assert plt.get_fignums() == before


def test_spellings_and_an_info_without_positions_give_one_map():
    odd = ["C3..", "EEG C4-REF", "cz ", "Fc5.", "OZ-A1", "Fpz."]
    for ch_names in (np.array(odd), mne.create_info(odd, 160.0, "eeg")):
        assert np.ma.allclose(surface(ch_names), surface(NAMES))


def test_an_info_gives_its_own_positions():
    places = 0.09 * np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1]])
    montage = mne.channels.make_dig_montage(
        dict(zip("abcde", places, strict=True)), coord_frame="head"
    )
    info = mne.create_info([*"abcde", "lost", "trigger"], 160.0, ["eeg"] * 6 + ["stim"])
    with pytest.warns(UserWarning, match="left out: 'lost'"):
        values = surface(info.set_montage(montage, on_missing="ignore"), [*PATTERN, 9])
    assert np.nanargmax(values) % values.shape[1] > 0.65 * values.shape[1]


def test_an_unknown_channel_takes_its_row_with_it():
    with pytest.warns(UserWarning, match="left out: 'EOG'"):
        assert np.ma.allclose(surface(["EOG", *NAMES], [9, *PATTERN]), surface(NAMES))


def test_panels_are_bounded_and_may_be_empty():
    fig = plot.scalp_maps(np.zeros((6, 40)), NAMES, fig=Figure())
    assert sum(bool(ax.images) for ax in fig.axes) == 12
    (ax,) = plot.scalp_maps(np.zeros((6, 0)), NAMES, fig=Figure()).axes
    assert ax.texts[0].get_text() == "There are no patterns."


@pytest.mark.parametrize(
    ("patterns", "names", "message"),
    [
        (np.ones((2, 6)), NAMES, "Transpose"),
        (np.full(6, np.nan), NAMES, "NaN"),
        (PATTERN, list("uvwxyz"), "mne.Info that has a montage"),
        (PATTERN, [*NAMES[:5], "c3."], "both channel C3"),
    ],
)
def test_bad_input_is_named(patterns, names, message):
    with pytest.raises(ValueError, match=message):
        plot.scalp_maps(patterns, names)


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mne", None)
    with pytest.raises(ImportError, match=r"multiway\[eeg\]"):
        plot.scalp_maps(PATTERN, NAMES)


@pytest.mark.parametrize("factor", [100, 1000])
@pytest.mark.parametrize("names", [NAMES, list("abcdef")])
def test_positions_in_other_units_give_the_same_map(names, factor):
    def surfaces(factor):
        standard = mne.create_info(NAMES, 160.0, "eeg").set_montage(standard_montage())
        info = mne.create_info(names, 160.0, "eeg")
        for channel, placed in zip(info["chs"], standard["chs"], strict=True):
            channel["loc"][:3] = factor * placed["loc"][:3]
        pattern = labelled(PATTERN, Labelling((channel_axis(info, names),)))
        return surface(info), surface(None, pattern)

    for found, expected in zip(surfaces(factor), surfaces(1), strict=True):
        np.testing.assert_allclose(found.filled(9), expected.filled(9), atol=1e-6)


@pytest.mark.parametrize(("row", "kind"), [(0, "eeg"), (6, "mag")])
def test_the_type_that_has_the_signal_is_drawn(row, kind):
    info = mne.create_info([*NAMES, *"abcdef"], 160.0, ["eeg"] * 6 + ["mag"] * 6)
    for channel, place in zip(info["chs"], [*np.eye(3), *(0.2 - np.eye(3))] * 2, strict=True):
        channel["loc"][:3] = 0.09 * place
    values = np.random.default_rng(0).normal(size=(200, 12, 1))
    units = np.repeat([1e-5, 1e-13], 6)[:, None]
    epochs = mne.EpochsArray(values * units, info, verbose="error")
    pattern = activation_pattern(TensorRegressor().fit(epochs, values[:, row, 0]), epochs)
    assert f"The {kind} channels" in plot.scalp_maps(pattern, fig=Figure()).get_supxlabel()
