import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.linear_model import Ridge

from multiway import (
    CPClassifier,
    TraceNormRegressor,
    TraceNormRegressorCV,
    compare,
    plot,
    trace_norm_path,
)
from multiway.inspection import mode_spectra, stability

pytestmark = [
    pytest.mark.filterwarnings("error::UserWarning"),
    pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning"),
]

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 3, 14, 5))
Y = X[:, 1, 2:5, 3].sum(axis=1)
MARKUP = ["$x$", "_a", r"$\nonsense{$"]


@pytest.fixture(scope="module")
def model():
    return TraceNormRegressor(0.3, norm="overlapped").fit(X, Y)


def axes():
    return Figure().add_subplot()


def texts(drawn):
    """Render a figure, and return its texts."""
    drawn.figure.draw_without_rendering()
    return [text.get_text() for text in drawn.figure.findobj(Text) if text.get_visible()]


def images(fig):
    return [ax.images[0] for ax in fig.axes if ax.images]


def heights(ax):
    return [bar.get_height() for bar in ax.patches]


def test_slices_share_a_scale_centred_on_zero(model):
    fig = Figure()
    assert plot.coefficients(model, fig=fig) is fig
    assert np.array_equal([image.get_array() for image in images(fig)], model.coef_)
    largest = np.abs(model.coef_).max()
    assert {image.get_clim() for image in images(fig)} == {(-largest, largest)}


@pytest.mark.parametrize(
    ("shape", "count", "image"),
    [((571, 7), 1, (571, 7)), ((40, 20, 1), 1, (40, 20)), ((9, 8, 3, 7), 12, (9, 8))],
)
def test_the_longest_modes_make_the_image(shape, count, image):
    fig = plot.coefficients(RNG.normal(size=shape), fig=Figure())
    assert [each.get_array().shape for each in images(fig)] == [image] * count


def test_every_class_gets_a_slice_before_any_gets_two():
    fitted = CPClassifier(1).fit(X[:, :, :4], np.array(list("abcdefgh"))[np.arange(80) % 8])
    fitted.coef_ = RNG.normal(size=(8, 3, 4, 5))
    fitted.coef_[0] *= 100
    fig = plot.coefficients(fitted, fig=Figure())
    assert {ax.get_title()[0] for ax in fig.axes[:12]} == set("abcdefgh")
    assert "12 of 24" in fig.get_supxlabel()


def test_coordinates_place_the_ticks_and_the_curve():
    labels = {0: np.linspace(560, 275, 571)}
    ax = plot.coefficients(np.ones((571, 7)), labels=labels, fig=Figure()).axes[0]
    ticks = {tick.get_text(): tick.get_position()[1] for tick in ax.get_yticklabels()}
    assert ticks["500"] == pytest.approx(120)
    ax = plot.coefficients(np.ones((571, 1)), labels=labels, fig=Figure()).axes[0]
    assert np.array_equal(ax.lines[-1].get_xdata(), labels[0])


def test_the_peak_among_many_names_is_named():
    names = [f"c{index}" for index in range(99)]
    ax = plot.coefficients(np.eye(99)[41], labels={0: names}, fig=Figure()).axes[0]
    assert [text.get_text() for text in ax.texts] == ["c41"]


@pytest.mark.parametrize("draw", [plot.coefficients, plot.factors])
def test_markup_stays_text(model, draw):
    fig = draw(model, labels={0: MARKUP}, mode_names=MARKUP, fig=Figure())
    assert set(MARKUP) <= set(texts(fig))
    assert not any(text.get_parse_math() for text in fig.findobj(Text) if "$" in text.get_text())


def test_spectra_and_factors_draw_the_decomposition(model):
    first = mode_spectra(model)[0]
    fig = plot.spectra(model, mode_names={0: MARKUP[2]}, fig=Figure().subfigures(1, 2)[0])
    assert heights(fig.axes[0]) == pytest.approx(first.values)
    assert f"{MARKUP[2]}\nrank {first.rank} of 3" in texts(fig)
    assert heights(plot.factors(model, fig=Figure()).axes[0]) == pytest.approx(first.vectors[:, 0])


def test_cp_shows_its_living_terms_and_the_classes():
    fitted = CPClassifier(2).fit(X, np.digitize(Y, [-1, 1]))
    fitted.weights_[1] = 1e-17
    fig = plot.factors(fitted, fig=Figure())
    assert [ax.get_xlabel() for ax in fig.axes] == ["class", "mode 0", "mode 1", "mode 2"]
    assert heights(fig.axes[0]) == pytest.approx(fitted.factors_[0][:, 0])


@pytest.mark.parametrize("samples", [X[:, 0], X[:, 0, :, 0], X[:, :1, :1, 0]])
def test_zero_coefficients_say_so(samples):
    empty = TraceNormRegressor(1e3).fit(samples, Y)
    assert plot.coefficients(empty, fig=Figure()).get_supxlabel() == "All values are zero."
    assert "All coefficients are zero." in texts(plot.factors(empty, fig=Figure()))
    assert "rank 0" in plot.spectra(empty, fig=Figure()).axes[0].get_title()
    result = stability(empty, samples, Y, n_resamples=2, random_state=0)
    assert "The model has no components." in texts(plot.stability(result, ax=axes()))


def test_a_latent_path_shows_the_ranks_of_components():
    path = trace_norm_path(X, Y, norm="latent", loss="squared", alphas=4, eps=0.1)
    ax = plot.path(path, ax=axes())
    assert np.array_equal([line.get_ydata() for line in ax.lines], path.component_ranks.T)


@pytest.mark.parametrize(("scoring", "sign"), [(None, -1), ("r2", 1)])
def test_the_curve_marks_the_choice(scoring, sign):
    fitted = TraceNormRegressorCV(3, norm=(0, 1), eps=0.1, cv=2, scoring=scoring).fit(X, Y)
    ax = plot.cv_curve(fitted, ax=axes())
    assert ax.lines[-1].get_xydata().tolist() == [[fitted.alpha_, sign * fitted.best_score_]]
    assert [text.get_text() for text in ax.get_legend().texts][:2] == ["norm=0", "norm=1"]


def test_comparison_colours_the_ties():
    features = np.random.default_rng(0).normal(size=(60, 3))
    y = features.sum(axis=1) + np.random.default_rng(1).normal(size=60)
    models = dict(zip(MARKUP, (Ridge(1), Ridge(1.01), Ridge(1e4)), strict=True))
    result = compare(features, y, models=models, verbose=0)
    ax = plot.comparison(result, ax=axes())
    intervals, dots = ax.lines[::2], ax.lines[1::2]
    for interval, dot, evaluation in zip(intervals, dots, result.evaluations.values(), strict=True):
        assert (*dot.get_xdata(), *interval.get_xdata()) == (evaluation.score, *evaluation.interval)
    assert dots[0].get_color() == dots[1].get_color() != dots[2].get_color()
    assert set(MARKUP) <= set(texts(ax))


def test_stability_is_bounded_and_shows_every_mode():
    full = TraceNormRegressor(1e-3, norm="overlapped", tol=0.1).fit(X, X[:, 0, 0, 0] ** 2)
    result = stability(full, X, X[:, 0, 0, 0] ** 2, n_resamples=2, random_state=0)
    rows = [tick.get_text() for tick in plot.stability(result, ax=axes()).get_yticklabels()]
    assert len(rows) == 18 < len(result.to_records())
    assert {row[:6] for row in rows} == {"mode 0", "mode 1", "mode 2"}


def test_pyplot_is_used_only_without_a_figure(model, monkeypatch):
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    fig = plot.spectra(model)
    assert fig is plt.gcf()
    plt.close(fig)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    for draw in (plot.coefficients, plot.spectra, plot.factors):
        assert draw(model, fig=Figure()).axes


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"labels": {1: [1, 2]}}, ValueError, "2 labels, but mode 1 has size 14"),
        ({"labels": {3: [1]}}, ValueError, "from 0 to 2"),
        ({"labels": {0: "abc"}}, ValueError, "a sequence of 3"),
        ({"labels": ["a"]}, TypeError, "must map a mode"),
        ({"mode_names": "abc"}, ValueError, "needs 3 names"),
        ({"fig": axes()}, TypeError, "fig must be"),
    ],
)
def test_bad_options_are_named(model, options, error, message):
    with pytest.raises(error, match=message):
        plot.coefficients(model, **options)


def test_the_wrong_subject_is_named(model):
    with pytest.raises(ValueError, match="only the CV estimators"):
        plot.cv_curve(model)
    with pytest.raises(ValueError, match="NaN"):
        plot.coefficients([np.nan])
    with pytest.raises(ValueError, match="got str"):
        plot.coefficients("model.npz")
    for draw in (plot.path, plot.comparison, plot.stability):
        with pytest.raises(TypeError, match="got TraceNormRegressor"):
            draw(model)
