"""Model files of every format load whole and predict as they did. `freeze.py` wrote them."""

import json
import pickle
import warnings
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import multiway
from multiway.io._model_files.archive import VERSION
from tests.released import cases

FILES = Path(__file__).parent / "files"
PREDICTIONS = json.loads((FILES / "models" / "predictions.json").read_text("utf-8"))

every_file = pytest.mark.parametrize(
    ("folder", "name"),
    [(folder, name) for folder, models in cases.FOLDERS.items() for name in models],
)

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")


@pytest.fixture(autouse=True)
def _among_the_files(monkeypatch):
    monkeypatch.chdir(FILES)


def assert_same(actual, expected):
    if isinstance(expected, dict):
        for key in expected:
            assert_same(actual[key], expected[key])
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-10)
    else:
        assert np.asarray(actual).tolist() == expected


@every_file
def test_a_file_predicts_as_it_did(folder, name):
    expected = json.loads(Path(folder, "predictions.json").read_text("utf-8"))[name]
    path, arguments = f"{folder}/{name}.npz", cases.FOLDERS[folder][name][1]
    if name == "overlap":
        expected["score"] = {"is_training": True}
    assert_same(cases.run_json(f"predict {path} {arguments}"), expected)
    if name.startswith(("blend", "mask")):
        assert_same(multiway.load(path).predict(np.load("new.npy")), expected["prediction"])


@every_file
def test_a_file_loads_whole(folder, name, tmp_path):
    """Saved again in today's format, it is described in the same words and predicts the same."""
    path, again = f"{folder}/{name}.npz", tmp_path / "again.npz"
    multiway.save(multiway.load(path), again, metadata=multiway.io.read_metadata(path))
    assert cases.run(f"inspect {again}") == cases.run(f"inspect {path}")
    arguments = cases.FOLDERS[folder][name][1]
    assert cases.run(f"predict {again} {arguments}") == cases.run(f"predict {path} {arguments}")


@every_file
def test_a_file_has_a_report(folder, name, tmp_path):
    multiway.report(f"{folder}/{name}.npz", tmp_path / "report.html")
    assert "<img" in (tmp_path / "report.html").read_text("utf-8")


def test_the_current_format_has_frozen_files():
    with np.load(f"models_v{VERSION}/mask.npz") as archive:
        assert json.loads(archive["header"].item())["version"] == VERSION


@pytest.mark.parametrize("name", ["blend", "blend_python"])
def test_a_loaded_blend_predicts_as_it_did(name):
    model = multiway.load(f"models/{name}.npz")
    assert_same(model.predict(np.load("new.npy")), PREDICTIONS[name]["prediction"])
    assert_same(
        model.predict_proba(np.load("new.npy"))[:, 1], PREDICTIONS[name]["probability_right"]
    )


def test_a_blend_of_trace_norms_is_described_and_resampled():
    model, X, table = multiway.load("models/blend.npz"), np.load("x.npy"), pd.read_csv("labels.csv")
    first = model.blend_[0]
    assert f"{first['weight']:.0%} {first['prior']}" in cases.run("inspect models/blend.npz")
    with pytest.warns(UserWarning, match="earlier release"):
        found = multiway.inspection.stability(model, X, table.side, n_resamples=2)
    assert found.coef_cosines.min() > 0.3


@pytest.mark.parametrize(("action", "n_shown"), [("default", 1), ("ignore", 0)])
def test_the_warning_about_refits_follows_the_users_filter(action, n_shown):
    model, X, table = multiway.load("models/blend.npz"), np.load("x.npy"), pd.read_csv("labels.csv")
    with warnings.catch_warnings(record=True, action=action) as caught:
        multiway.inspection.stability(model, X, table.side, n_resamples=2)
    assert [warning.filename for warning in caught] == [__file__] * n_shown


@pytest.mark.parametrize("name", ["mask", "mask_norm", "mask_common", "mask_per_entry"])
def test_a_loaded_model_applies_its_mask_as_the_command_did(name, tmp_path):
    path, X = f"models/{name}.npz", np.load("new.npy")
    model = multiway.load(path)
    assert_same(model.predict(X), PREDICTIONS[name]["prediction"])
    multiway.save(model, tmp_path / "again.npz", metadata=multiway.io.read_metadata(path))
    again = multiway.load(tmp_path / "again.npz")
    assert repr(again) == repr(model)
    X[:, ~np.load("mask.npy")] = np.nan
    assert_same(again.predict(X), PREDICTIONS[name]["prediction"])


def test_a_masked_estimator_is_used_as_it_was():
    model, X = multiway.load("models/mask_norm.npz"), np.load("new.npy")
    by_hand = np.tensordot(X * np.load("mask.npy"), model.coef_) + model.intercept_
    assert_same(by_hand, PREDICTIONS["mask_norm"]["prediction"])
    assert model.score(X, by_hand, covariates=None) == pytest.approx(1)
    assert model.norm == model.get_params()["norm"] == "latent"
    assert not hasattr(model, "predict_proba")
    assert_same(pickle.loads(pickle.dumps(model)).predict(X), by_hand)

    X, table = np.load("x.npy"), pd.read_csv("labels.csv")
    assert multiway.inspection.activation_pattern(model, X).shape == (4, 5)
    refit = clone(model).set_params(alphas=2).fit(X, table.dose, groups=table.site)
    assert len(refit.cv_results_["mean_test_score"]) == 2


def test_the_steps_of_a_masked_pipeline_keep_their_places():
    model, X = multiway.load("models/mask_per_entry.npz"), np.load("new.npy")
    assert list(model.named_steps) == ["tensorscaler", "cpregressorcv"]
    scaler, estimator = model
    scaled = (X * np.load("mask.npy") - scaler.mean_) / scaler.scale_
    assert_same(model[:-1].transform(X), scaled)
    assert_same(scaler.inverse_transform(scaled), X * np.load("mask.npy"))
    assert_same(estimator.predict(scaled), PREDICTIONS["mask_per_entry"]["prediction"])

    refit = clone(model).set_params(tensorscaler__per_entry=False, cpregressorcv__alphas=1)
    refit.fit(np.load("x.npy"), pd.read_csv("labels.csv").dose)
    assert np.ndim(refit[0].scale_) == 0
    assert not refit[0].mean_[~np.load("mask.npy")].any()


def test_a_loaded_model_with_bands_predicts_as_it_did():
    signals = mne.io.read_raw("new_raw.fif", verbose="error").get_data()
    epochs = signals.reshape(3, -1, 50).swapaxes(0, 1)[:-1]
    found = multiway.load("models/bands.npz").predict_proba(epochs)
    assert_same(found[:, 1], PREDICTIONS["bands"]["probability_right"])


def test_a_loaded_model_with_covariates_predicts_as_it_did():
    covariates = pd.read_csv("new.csv", dtype={"site": str})[["age", "sex", "site"]]
    model = multiway.load("models/covariates.npz")
    found = model.predict(np.load("new.npy"), covariates=covariates)
    assert_same(found, PREDICTIONS["covariates"]["prediction"])
