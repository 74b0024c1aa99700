"""A blend that was saved under a trace-norm class loads as the default model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import multiway
from multiway import TensorClassifier, TensorRegressor, load
from multiway._data.wrapping import wrap
from multiway._estimators.linear import chosen_model, observations_for
from multiway._estimators.pipelines import unwrap
from tests.helpers import assert_close

RELEASED = Path(__file__).parents[2] / "released" / "files"
X, SIDE = np.load(RELEASED / "x.npy"), pd.read_csv(RELEASED / "labels.csv").side


@pytest.mark.parametrize("folder", ["models", "models_v2"])
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("blend", TensorClassifier),
        ("blend_python", TensorClassifier),
        ("bands", TensorClassifier),
        ("mask", TensorRegressor),
    ],
)
def test_a_blend_is_the_default_model(folder, name, kind):
    model = unwrap(load(RELEASED / folder / f"{name}.npz"))[1]
    assert type(model) is kind
    assert not {"alpha_", "objective_", "dual_gap_", "norm_", "l1_ratio_"} & set(vars(model))
    assert len(model.rank_limits_) == len(model.sample_shape_)
    assert "; ranks " in model.description_
    assert all({"prior", "method"} <= set(row) and "dual_gap" not in row for row in model.blend_)
    table = model.cv_results_
    assert table["param_prior"].tolist() == [params["prior"] for params in table["params"]]
    assert not {"param_norm", "param_ridge", "max_relative_gap"} & set(table)
    assert multiway.plot.cv_curve(model).has_data()


def test_a_blend_of_format_2_has_todays_keys_and_is_fitted_again_as_it_was():
    model = load(RELEASED / "models_v2" / "blend.npz")
    fresh = clone(model).fit(X, SIDE)
    assert vars(model).keys() == vars(fresh).keys()
    assert list(model.blend_[0]) == list(fresh.blend_[0])
    assert list(model.cv_results_) == list(fresh.cv_results_)
    refit = chosen_model(model).fit(observations_for(model, wrap(X), SIDE, None))
    # Its members that scale the entries added a tenth of the mean variance to each.
    assert_close(refit.coef, model.coef_, 0.02)


def test_a_trace_norm_keeps_its_class_and_gets_a_name_for_its_norm():
    unnamed = load(Path(__file__).parents[1] / "models_v1" / "covariates.npz")
    named = load(RELEASED / "models_v2" / "covariates.npz")
    assert (type(unnamed), unnamed.norm) == (multiway.TraceNormClassifierCV, "scaled_latent")
    assert (type(named), named.norm) == (multiway.TraceNormRegressorCV, "latent")
    assert named.dual_gap_ <= named.tol * named.objective_
