"""What is released keeps working. Additions pass; `freeze.py` tells where `files/` came from."""

import inspect
import json
import pickle
import pkgutil
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import multiway
from multiway.io._model_files.archive import VERSION
from tests.released import cases, describe

FILES = Path(__file__).parent / "files"
PREDICTIONS, SIGNATURES, ATTRIBUTES, FLAGS, JSON_KEYS = (
    json.loads((FILES / f"{name}.json").read_text("utf-8"))
    for name in ("predictions", "signatures", "attributes", "flags", "json_keys")
)

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")


@pytest.fixture(autouse=True)
def _among_the_files(monkeypatch):
    monkeypatch.chdir(FILES)


def assert_same(found, expected):
    if isinstance(expected, dict):
        for key in expected:
            assert_same(found[key], expected[key])
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-10)
    else:
        assert np.asarray(found).tolist() == expected


@pytest.mark.parametrize("name", PREDICTIONS)
def test_the_command_predicts_as_it_did(name):
    found = describe.run_json(f"predict models/{name}.npz {cases.MODELS[name][1]}")
    assert_same(found, PREDICTIONS[name])


@pytest.mark.parametrize("name", cases.MODELS_V2)
def test_version_2_files_predict_as_they_did(name):
    expected = json.loads(Path("models_v2/predictions.json").read_text("utf-8"))[name]
    path, given = f"models_v2/{name}.npz", cases.MODELS_V2[name][1]
    assert_same(describe.run_json(f"predict {path} {given}"), expected)
    if name.startswith(("blend", "mask")):
        assert_same(multiway.load(path).predict(np.load("new.npy")), expected["prediction"])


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
    assert f"{first['weight']:.0%} {first['norm']}" in describe.run("inspect models/blend.npz")
    with pytest.warns(UserWarning, match="earlier release"):
        found = multiway.inspection.stability(model, X, table.side, n_resamples=2)
    assert found.coef_cosines.min() > 0.3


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


def lost_keys(released, current):
    """Return the paths that are gone or of another kind. One that was None may be of any."""
    return {
        path: f"{kind} became {current.get(path, 'missing')}"
        for path, kind in released.items()
        if path not in current or kind not in (None, current[path])
    }


def broken_calls(released, current):
    """Return the ways in which a call that suited the released parameters could now go wrong."""
    faults = []
    by_name = {name: (place, *rest) for place, (name, *rest) in enumerate(current)}
    for place, (name, kind, default) in enumerate(released):
        if name not in by_name:
            faults.append(f"{name} is gone")
            continue
        new_place, new_kind, new_default = by_name.pop(name)
        if new_kind != kind:
            faults.append(f"{name} was {kind} and is {new_kind}")
        if "POSITIONAL" in kind and new_place != place:
            faults.append(f"{name} moved")
        if default not in (None, new_default):
            faults.append(f"{name} defaulted to {default}, and now to {new_default}")
    for name, (_, kind, default) in by_name.items():
        if default is None and not kind.startswith("VAR_"):
            faults.append(f"{name} is new and required")
    return faults


@pytest.mark.parametrize("path", [path for path in SIGNATURES if "." not in path.split(":")[1]])
def test_signatures(path):
    module, name = path.split(":")
    assert name in pkgutil.resolve_name(module).__all__
    value, released = pkgutil.resolve_name(path), SIGNATURES[path]
    assert inspect.isclass(value) == (released["kind"] == "class")
    assert set(released.get("bases", ())) <= {c.__name__ for c in getattr(value, "__mro__", ())}
    if "parameters" in released:
        assert not broken_calls(released["parameters"], describe.parameters(value))
    for key, member in SIGNATURES.items():
        if key.startswith(f"{path}."):
            current = describe.member(value, key.removeprefix(f"{path}."))
            assert current, f"{key} is gone"
            assert current["kind"] == member["kind"], key
            assert not broken_calls(member.get("parameters", ()), current.get("parameters", ())), (
                key
            )


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_fitted_attributes(name):
    model = multiway.load(name) if name.endswith(".npz") else cases.fit(name)
    assert not lost_keys(ATTRIBUTES[name], describe.fitted_attributes(model))


def test_attributes_of_a_table():
    table = multiway.io.read_table("new.csv")
    assert table.columns == ("side", "dose", "age", "sex", "site")


@pytest.mark.parametrize("command", FLAGS)
def test_flags(command):
    current = describe.flags(command)
    for name, released in FLAGS[command].items():
        flag = current.pop(name)
        # A flag may learn to take several values, or to do without.
        assert flag["values"] == released["values"] or (
            (released["values"], flag["values"]) == (1, "several")
        ), name
        assert flag["required"] <= released["required"], name
        assert flag["default"] == released["default"] or released["required"], name
        if flag["choices"] is not None:
            assert set(released["choices"] or ["any value"]) <= set(flag["choices"]), name
    assert not [name for name, flag in current.items() if flag["required"]]


@pytest.mark.parametrize("line", JSON_KEYS)
def test_json_keys(line, tmp_path, monkeypatch):
    monkeypatch.setattr("multiway._workflow.figures.Drawing.render", lambda _: None)
    assert not lost_keys(JSON_KEYS[line], describe.json_keys(line, tmp_path))


@pytest.mark.parametrize(
    ("changed", "is_compatible"),
    [
        (lambda a, b=1, extra=0, *, other=0, c=2, **more: None, True),
        (lambda a=0, b=1, *, c=2: None, True),
        (lambda a, b=1: None, False),
        (lambda a, b=2, *, c=2: None, False),
        (lambda a, b, *, c=2: None, False),
        (lambda a, extra=0, b=1, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, b=1, *, c=2, extra: None, False),
    ],
)
def test_the_check_of_calls_tells_additions_from_breaks(changed, is_compatible):
    released = describe.parameters(lambda a, b=1, *, c=2: None)
    assert bool(broken_calls(released, describe.parameters(changed))) != is_compatible
