"""Figures of samples whose slices differ in scale, and the units on their colour bars."""

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from multiway import TensorClassifier, TensorRegressor, TensorSurvival, plot, survival_target
from multiway._report import figures, tables
from multiway.inspection import activation_pattern
from multiway.preprocessing import TensorImputer
from tests.helpers import real_data

RNG = np.random.default_rng(0)
STANDARD = RNG.normal(size=(200, 4, 6))
Y = STANDARD[:, 1].sum(axis=1) + RNG.normal(size=200)
X = STANDARD * np.array([1e3, 1, 20, 1e-3])[:, None]


def image(fig):
    return fig.axes[0].images[0].get_array()


def bar_label(fig):
    return fig.axes[-1].get_ylabel().replace("\n", " ")


@pytest.fixture(scope="module")
def model():
    return TensorClassifier().fit(X, Y > 0)


def test_weights_and_patterns_are_drawn_per_sd_and_say_so(model):
    sd, pattern = X.std(axis=0), activation_pattern(model, X)
    weights, patterns = plot.coefficients(model, X=X, fig=Figure()), Figure()
    plot.coefficients(pattern, fig=patterns)
    assert_allclose(image(weights), model.coef_ * sd)
    assert_allclose(image(patterns), pattern / sd)
    assert "(log odds per SD of X)" in bar_label(weights)
    assert "(SD of X per unit of log odds)" in bar_label(patterns)
    factors = plot.factors(model, X=X, fig=Figure())
    assert np.argmax([bar.get_height() for bar in factors.axes[0].patches]) == 1
    for fig in (weights, patterns, factors):
        assert "Per standard deviation" in fig.get_supxlabel()


def test_raw_units_are_drawn_on_request_or_with_a_note(model):
    asked = plot.coefficients(model, X=X, per_sd=False, fig=Figure())
    unknown = plot.coefficients(model, fig=Figure())
    for fig in (asked, unknown):
        assert_allclose(image(fig), model.coef_)
        assert "(log odds per unit of X)" in bar_label(fig)
    assert "raw units" in unknown.get_supxlabel()


def test_samples_of_one_scale_stay_in_their_unit():
    fitted = TensorRegressor().fit(50 * STANDARD, Y)
    pattern = activation_pattern(fitted, 50 * STANDARD)
    fig = plot.coefficients(pattern, fig=Figure())
    assert_allclose(image(fig), pattern)
    assert (bar_label(fig), fig.get_supxlabel()) == ("pattern (units of X per unit of y)", "")


def test_edges_are_ranked_per_sd():
    units, values = np.array([1e3, 1, 1, 20]), RNG.normal(size=(200, 4, 4))
    samples = (values + values.mT) * np.outer(units, units)
    pattern = activation_pattern(TensorRegressor().fit(samples, samples[:, 1, 2]), samples)
    ax = plot.edges(pattern, n_edges=1, ax=Figure().add_subplot())
    assert ax.get_yticklabels()[0].get_text() == "1 \N{EN DASH} 2"
    assert "Per standard deviation" in ax.get_xlabel()


def test_scalp_maps_are_drawn_per_sd():
    coords = {"channel": ["Fz", "C3", "C4", "Oz"]}
    samples = xr.DataArray(X[:, :, 0], coords, ("sample", "channel"))
    pattern = activation_pattern(TensorRegressor().fit(samples, STANDARD[:, 1, 0]), samples)
    fig = plot.scalp_maps(pattern, fig=Figure())
    assert np.nanargmax(image(fig)) % image(fig).shape[1] < 0.35 * image(fig).shape[1]
    assert "SD of X per unit of y" in bar_label(fig)


def test_the_report_leads_with_the_pattern_and_tells_the_scale(model, monkeypatch):
    drawings = list(figures.model_figures(model, (), X, {}, None))
    assert [each.title for each in drawings] == ["Activation pattern", "Coefficients", "Factors"]
    assert all("Per standard deviation" in each.render(False).caption for each in drawings)
    without_X = figures.model_figures(model, (), None, {}, None)
    assert all("raw units" in each.render(False).caption for each in without_X)

    monkeypatch.setattr(tables, "MOST_ROWS", 6)
    weights, pattern, factors = tables.of_model(model, ["marker", "visit"], [], X, {})
    for table in (weights, pattern):
        assert table.columns["marker"] == [1] * 6
        assert "standard deviation" in table.about
    assert list(pattern.columns) == ["marker", "visit", "pattern", "sd", "pattern_per_sd"]
    assert np.argmax(factors.columns["loading"][:4]) == 1


def test_bilirubin_stands_out_and_platelets_do_not():
    data = np.load(real_data("clinical/pbc.npz"))
    markers, y = data["markers"].tolist(), survival_target(data["time"], data["event"])
    fitted = make_pipeline(TensorImputer(), TensorSurvival()).fit(data["X"], y)
    for source in (fitted, activation_pattern(fitted, data["X"])):
        sizes = np.linalg.norm(image(plot.coefficients(source, fig=Figure())), axis=1)
        assert markers[sizes.argmax()] == "bili"
        assert sizes[markers.index("platelet")] < 0.4 * sizes.max()


def test_huge_weights_in_dark_corners_do_not_hide_the_others():
    images = RNG.normal(size=(200, 8, 8))
    images[:, ::7, ::7] *= 1e-4
    fitted = TensorRegressor().fit(images, images[:, 3:5, 3:5].sum(axis=(1, 2)))
    fitted.coef_[::7, ::7] = 0
    assert_allclose(image(plot.coefficients(fitted, X=images, fig=Figure())), fitted.coef_)
    fitted.coef_[::7, ::7] = 300
    weights = plot.coefficients(fitted, X=images, fig=Figure())
    assert_allclose(image(weights), fitted.coef_ * images.std(axis=0))
    assert "Per standard deviation" in weights.get_supxlabel()
    rows = plot.factors(fitted, X=images, fig=Figure()).axes[0]
    assert np.argmax([bar.get_height() for bar in rows.patches]) in (3, 4)
    pattern = activation_pattern(fitted, images)
    assert_allclose(image(plot.coefficients(pattern, fig=Figure())), pattern)


def test_long_labels_that_start_alike_stay_distinct():
    paths = [f"sub-01/ses-{k // 2}/eeg/sub-01_ses-{k // 2}_run-{k % 2}_eeg.edf" for k in range(4)]
    ax = plot.coefficients(np.ones(4), labels={0: paths}, fig=Figure()).axes[0]
    assert [tick.get_text() for tick in ax.get_xticklabels()][1:3] == ["ses-0 run-1", "ses-1 run-0"]
