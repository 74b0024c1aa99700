"""Figures that follow from the axes: units, symmetric matrices, brain images and the scalp."""

import sys

import mne
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from multiway import TraceNormClassifier, TraceNormRegressor, plot
from multiway._report import figures
from multiway._report.describe_model import of_model
from multiway.inspection import activation_pattern, mode_patterns

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
BACK = ["P3", "Pz", "P4", "PO7", "PO8", "O1", "Oz", "O2"]
REGIONS = ["V1", "V2", "MT", "M1", "S1"]


def samples(values, **coords):
    return xr.DataArray(values, coords, ("sample", *coords))


def ticks(axis):
    return [tick.get_text() for tick in axis.get_ticklabels()]


def titles(fig):
    return [title for ax in fig.axes if (title := ax.get_title() or ax.get_title("left"))]


def colour_at(ax, x, y):
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    column, row = ax.transData.transform((x, y)).astype(int)
    return np.asarray(canvas.buffer_rgba())[-row, column, :3].astype(int)


def report_titles(model, X):
    return [drawing.title for drawing in figures.model_figures(model, (), X, {}, None)]


def test_modes_of_one_length_keep_their_own_labels():
    X = samples(
        RNG.normal(size=(60, 8, 8)), time=("time", np.arange(8) / 10, {"units": "s"}), channel=BACK
    )
    model = TraceNormRegressor().fit(X, X[:, 3, 1])
    ax = plot.coefficients(model, fig=Figure()).axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("time (s)", "channel")
    assert (ticks(ax.xaxis)[3], ticks(ax.yaxis)) == ("0.3", BACK)
    assert np.array_equal(ax.images[0].get_array(), model.coef_.T)
    assert report_titles(model, X)[1::3] == ["Scalp maps", "Scalp maps of the components"]
    assert "Scalp maps" not in report_titles(model.fit(X.values, X[:, 3, 1]), X.values)


def test_targets_in_other_units_are_named_and_all_visible():
    X = RNG.normal(size=(60, 3, 4))
    model = TraceNormRegressor().fit(X, pd.DataFrame({"ash": X[:, 0, 0], "colour": X[:, 1, 1]}))
    model.coef_[1] *= 1e-4
    fig = plot.coefficients(model, fig=Figure())
    assert titles(fig) == ["ash", "colour"]
    for ax, coef, bar in zip(fig.axes[:2], model.coef_, fig.axes[2:], strict=True):
        assert ax.images[0].get_clim()[1] == ax.images[0].get_array().max() == coef.max()
        assert "units of y per unit of X" in bar.get_ylabel()


def test_frequency_rises_upwards():
    power = xr.DataArray(np.ones((3, 9)), {"f": ("f", [4, 8, 16], {"units": "Hz"})}, ("f", "time"))
    ax = plot.coefficients(power, fig=Figure()).axes[0]
    assert ax.get_ylabel() == "f (Hz)"
    assert not ax.yaxis_inverted()


def test_a_pattern_of_several_classes_takes_the_names_of_its_model():
    X = RNG.normal(size=(60, 4, 5))
    model = TraceNormClassifier().fit(X, np.array(list("abc"))[np.arange(60) % 3])
    for source in (model, activation_pattern(model, X)):
        fig = plot.coefficients(source, mode_names=["row", "column"], fig=Figure())
        assert titles(fig) == list("abc")
        assert fig.axes[0].get_ylabel() == "row"
    fig = plot.coefficients(np.asarray(source), mode_names=["kind", "row", "column"], fig=Figure())
    assert fig.axes[0].get_ylabel() == "row"


@pytest.mark.parametrize("shape", [(4, 6), (4, 6, 3)])
def test_the_text_and_the_figure_give_the_same_ranks(shape):
    X = RNG.normal(size=(60, *shape))
    model = TraceNormRegressor(0.2).fit(X, X.reshape(60, -1)[:, ::7].sum(axis=1))
    shown = [int(title.split()[3]) for title in titles(plot.spectra(model, fig=Figure()))]
    assert shown == of_model(model).ranks


@pytest.fixture(scope="module")
def connectomes():
    values = RNG.normal(size=(200, 5, 5))
    X = samples(values + values.mT, region=REGIONS, region_2=REGIONS)
    return X, X[:, 0, 2].values - 0.5 * X[:, 3, 4].values


def test_symmetric_components_are_shown_once_with_their_signs(connectomes):
    model = TraceNormRegressor(0.01).fit(*connectomes)
    fig = plot.factors(model, fig=Figure())
    weights = [float(title.split()[-1]) for title in titles(fig)]
    vectors = np.array([[bar.get_height() for bar in ax.patches] for ax in fig.axes])
    assert vectors.T * weights @ vectors == pytest.approx(model.coef_, abs=0.005)
    assert len(plot.spectra(model, fig=Figure()).axes) == 1


def test_each_band_has_its_own_sign(connectomes):
    X = np.stack([connectomes[0], connectomes[0][::-1]], axis=1)
    model = TraceNormRegressor(0.05, norm="overlapped").fit(X, (X[:, 0] - X[:, 1]).sum(axis=(1, 2)))
    (ax,) = [ax for ax in plot.factors(model, fig=Figure()).axes if len(ax.patches) == 2][:1]
    assert [bar.get_height() for bar in ax.patches] == pytest.approx([5, -5], abs=0.2)


def test_edges_are_named_once(connectomes):
    model = TraceNormRegressor().fit(*connectomes)
    ax = plot.edges(model, n_edges=2, ax=Figure().add_subplot())
    assert ticks(ax.yaxis) == ["V1 \N{EN DASH} MT", "M1 \N{EN DASH} S1"]
    assert [bar.get_width() for bar in ax.patches] == [model.coef_[0, 2], model.coef_[3, 4]]
    assert "Strongest edges" in report_titles(model, None)
    for square in (RNG.normal(size=(5, 5)), np.eye(5)):
        with pytest.raises(ValueError, match="no edges"):
            plot.edges(square)


def test_only_the_scalp_near_the_sensors_is_coloured():
    ax = plot.scalp_maps(np.ones(8), BACK, fig=Figure()).axes[0]
    assert colour_at(ax, 0.015, -0.07)[2] < 100
    assert colour_at(ax, 0, 0.06).min() == colour_at(ax, 0, 0.02).min() == 255
    ax = plot.scalp_maps(np.ones(4), ["TP9", "AF7", "AF8", "TP10"], fig=Figure()).axes[0]
    assert colour_at(ax, 0, 0).min() == 255


def test_a_pattern_is_mapped_at_its_peaks_and_by_its_own_channels():
    times = np.arange(50) / 100
    values = np.outer(np.arange(8), np.exp(-(((times - 0.3) / 0.05) ** 2)))
    pattern = xr.DataArray(
        values, {"channel": BACK, "time": ("time", times, {"units": "s"})}, ("channel", "time")
    )
    own, turned = (plot.scalp_maps(pattern.T, names, fig=Figure()) for names in (None, BACK[::-1]))
    assert titles(own) == ["0.3 s"]
    assert np.ma.allclose(*(fig.axes[0].images[0].get_array() for fig in (own, turned)), atol=0.01)


def test_meg_is_mapped_by_one_type_at_its_own_positions():
    sites = 0.1 * np.array([[1, 0, 0.2], [-1, 0, 0.2], [0, 1, 0.2], [0, -1, 0.2], [0, 0, 1]])
    info = mne.create_info(15, 100.0, ["grad", "grad", "mag"] * 5)
    for channel, place in zip(info["chs"], np.repeat(sites, 3, axis=0), strict=True):
        channel["loc"][:3] = place
    epochs = mne.EpochsArray(RNG.normal(size=(80, 15, 2)), info, verbose="error")
    y = epochs.get_data()[:, :3, 0].sum(axis=1)
    for given, note in ((epochs, "The mag channels"), (epochs.copy().pick("grad"), "each pair")):
        model = TraceNormRegressor().fit(given, y)
        fig = plot.scalp_maps(mode_patterns(model, given, "channel"), fig=Figure())
        surface = fig.axes[0].images[0].get_array()
        assert note in fig.get_supxlabel()
        assert surface.argmax() % surface.shape[1] > 0.65 * surface.shape[1]


def brain(values, x):
    places = {
        "x": x,
        "y": np.arange(values.shape[-2]) * 3.0,
        "z": np.arange(values.shape[-1]) * 4.0,
    }
    coords = {
        name: (name, labels, {"units": "mm", "direction": direction})
        for (name, labels), direction in zip(places.items(), np.eye(3), strict=True)
    }
    return xr.DataArray(values, coords, ("sample", *coords)[-values.ndim :])


@pytest.mark.parametrize(("depth", "step"), [(1, 2.0), (8, -2.0)])
def test_a_blob_is_drawn_where_the_scanner_puts_it(depth, step):
    x = step * (np.arange(10) - 4.5)
    values = np.full((10, 8, depth), -1e-10)
    values[(x > 2) & (x < 8), 4:7, depth // 2] = 1e-9
    fig = plot.brain_slices(brain(values, x), fig=Figure())
    (ax,) = [
        ax for ax in fig.axes if f"z = {4 * (depth // 2)} mm" in [t.get_text() for t in ax.texts]
    ]
    (red, _, blue), (other_red, _, other_blue) = colour_at(ax, 5, 15), colour_at(ax, -5, 15)
    assert red > blue + 50
    assert other_red < other_blue


def test_a_report_of_images_has_slices_or_else_plain_figures(monkeypatch):
    X = brain(RNG.normal(size=(30, 5, 4, 2)) + 10, np.arange(5.0))
    model = TraceNormClassifier().fit(X, np.arange(30) % 3)
    drawn = []
    for name in ("brain_slices", "coefficients"):
        monkeypatch.setattr(plot, name, lambda *_, name=name, **__: drawn.append(name))
    next(figures.model_figures(model, (), X, {}, None)).draw()
    monkeypatch.setattr(figures, "find_spec", lambda _: None)
    next(figures.model_figures(model, (), X, {}, None)).draw()
    assert drawn == ["brain_slices", "coefficients"]
    monkeypatch.undo()
    fig = plot.brain_slices(model, background=X.mean("sample"), fig=Figure())
    assert titles(fig) == ["class: 0", "class: 1", "class: 2"]
    empty = plot.brain_slices(0 * X[0], background=X[1], fig=Figure())
    assert empty.axes[0].texts[0].get_text() == "All values are zero."
    with pytest.raises(ValueError, match="do not place"):
        plot.brain_slices(np.ones((3, 3, 3)))
    monkeypatch.setitem(sys.modules, "nilearn", None)
    with pytest.raises(ImportError, match=r"multiway\[brain\]"):
        plot.brain_slices(model)
