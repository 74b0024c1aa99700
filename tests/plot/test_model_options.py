"""Figures of models that have several penalty terms or a tensor of targets."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from multiway import TraceNormRegressor, TraceNormRegressorCV, plot
from multiway.inspection import activation_pattern, to_xarray

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")

X = np.random.default_rng(0).normal(size=(40, 3, 4))


def test_curves_name_only_the_terms_in_use():
    model = TraceNormRegressorCV([0.3, 0.1], norm=0, ridge=(0, 0.5), cv=2).fit(X, X[:, 0, 0])
    legend = plot.cv_curve(model, ax=Figure().add_subplot()).get_legend()
    names = [text.get_text() for text in legend.get_texts()]
    assert names[:2] == ["norm=0, ridge=0.0", "norm=0, ridge=0.5"]


def test_a_model_that_is_all_in_the_outputs_component():
    y = (X[:, 0, 0] + X[:, 1, 1] + X[:, 2, 2])[:, None, None] * np.ones((1, 2, 3))
    model = TraceNormRegressor(norm="latent", low_rank_outputs=True).fit(X, y)
    assert "the outputs' part" in plot.factors(model, fig=Figure()).axes[0].texts[0].get_text()
    assert plot.coefficients(model, fig=Figure()).axes[5].get_title() == "target 1,2"


def test_only_the_indices_of_a_tensor_of_targets_are_titled_so():
    def first_title(source):
        return plot.coefficients(source, fig=Figure()).axes[0].get_title()

    model = TraceNormRegressor().fit(X, X[:, :2, :2])
    pattern = activation_pattern(model, X)
    assert first_title(pattern) == first_title(to_xarray(model)) == "target 0,0"
    assert first_title(pattern[[3, 2]]) == "target 1,1"
    named = TraceNormRegressor().fit(X, pd.DataFrame(X[:, 0, :2], columns=["0,5 mg", "1 mg"]))
    assert first_title(named) == "0,5 mg"
