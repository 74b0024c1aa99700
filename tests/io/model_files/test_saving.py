"""Models come back from their files whole, and other files are refused."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import multiway
from multiway import load, save
from multiway.io import read_metadata
from multiway.preprocessing import BandCovariances, FrameSampler, TangentSpace, TensorScaler

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")

ESTIMATORS = [name for name in multiway.__all__ if "Classifier" in name or "Regressor" in name]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(24, 3, 4))
Y = X[:, 0, :2] + 0.1 * RNG.normal(size=(24, 2))
LABELS = np.array(["a", "é", "None"])[Y[:, 0].argsort().argsort() // 8]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.fixture(scope="module")
def fitted():
    return multiway.TraceNormRegressor().fit(X, Y)


@pytest.fixture
def saved(fitted, path):
    save(fitted, path)
    return path


def assert_same(a, b):
    assert type(a) is type(b)
    if isinstance(a, BaseEstimator):
        assert_same(vars(a), vars(b))
    elif isinstance(a, dict):
        assert a.keys() == b.keys()
        assert_same([a[key] for key in a], [b[key] for key in a])
    elif isinstance(a, (list, tuple)):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif isinstance(a, np.ndarray) and a.dtype == object:
        assert_same(a.tolist(), b.tolist())
    else:
        np.testing.assert_array_equal(a, b, strict=True)


def round_trip(model, path, samples=X):
    save(model, path)
    loaded = load(path)
    for method in ["predict", "decision_function", "predict_proba", "transform"]:
        if hasattr(model, method):
            assert_same(getattr(model, method)(samples), getattr(loaded, method)(samples))
    return loaded


def rewrite(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].item())
    change(header)
    np.savez(path, **arrays | {"header": np.array(json.dumps(header).encode())})


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator(name, path):
    model = getattr(multiway, name)()
    small = {"alphas": [0.3, 0.1], "ranks": (1, 2), "cv": 2, "n_init": 1, "tol": 0.1}
    model.set_params(**{key: small[key] for key in small.keys() & model.get_params().keys()})
    model.fit(X, LABELS if is_classifier(model) else Y)
    assert_same(model, round_trip(model, path))


@pytest.mark.parametrize(
    ("steps", "shape"),
    [
        ([BandCovariances(100, [(8, 12), (15, 30)]), TangentSpace(), TensorScaler()], (3, 80)),
        ([FrameSampler(2, (3, 3)), "passthrough", make_pipeline(TensorScaler())], (6, 6, 4)),
    ],
)
def test_pipelines(steps, shape, path):
    samples = np.random.default_rng(1).normal(size=(24, *shape))
    model = make_pipeline(*steps, multiway.TraceNormClassifier(tol=1e-2)).fit(samples, LABELS)
    assert_same(model, round_trip(model, path, samples))


@pytest.mark.parametrize("classes", [[False, True], np.int8([-1, 1]), [1.0, 2.0], ["F", "NA"]])
def test_labels_class_weights_and_feature_names(classes, path):
    frame = pd.DataFrame(X[:, 0], columns=list("abcd"))
    model = multiway.TraceNormClassifier(class_weight={classes[0]: 2.0, classes[1]: np.float32(1)})
    model.fit(frame, np.array(classes)[(Y[:, 0] > 0).astype(int)])
    assert_same(model, round_trip(model, path, frame))


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_random_state_goes_on_where_it_stopped(make, path):
    model = multiway.CPRegressor(1).fit(X, Y).set_params(random_state=make(3))
    model.random_state.normal()
    assert round_trip(model, path).random_state.normal() == model.random_state.normal()


def test_cv_and_scoring_become_descriptions(path):
    model = multiway.TraceNormRegressorCV(
        [0.1], norm=0, cv=KFold(2), scoring=lambda m, X, y: m.score(X, y)
    )
    loaded = round_trip(model.fit(X, Y), path)
    assert loaded.cv.startswith("KFold(n_splits=2")
    assert "lambda" in loaded.scoring
    assert_same(loaded, round_trip(loaded, path))
    clone(loaded).set_params(cv=2, scoring=None).fit(X, Y)


def test_metadata(saved):
    assert read_metadata(saved) == {}
    metadata = {
        "type": [None, np.nan, -np.inf, (1, "é"), {2: b"\0"}, range(3), np.datetime64("2020-01")],
        "a/b": X.transpose(2, 0, 1),
        "a_b": X > 0,
        "masked": np.ma.masked_less(Y, 0),
    }
    save(load(saved), saved, metadata=metadata)
    assert_same(metadata, read_metadata(saved))
    assert read_metadata(saved)["a/b"].strides == metadata["a/b"].strides


def test_what_cannot_be_saved_leaves_the_previous_file(saved):
    before = saved.read_bytes()
    with pytest.raises(NotFittedError):
        save(multiway.CPRegressor(), saved)
    with pytest.raises(TypeError, match=r"model.npz.*StandardScaler"):
        save(make_pipeline(StandardScaler()).fit(Y), saved)
    with pytest.raises(TypeError, match=r"metadata.when"):
        save(load(saved), saved, metadata={"when": object()})
    assert saved.read_bytes() == before


def test_an_absent_parameter_takes_its_default(saved):
    rewrite(saved, lambda header: header["model"]["params"].pop("tol"))
    assert load(saved).tol == multiway.TraceNormRegressor().tol


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h: h.update(version=99, written_by="9.0"), "9.0.*version 99.*upgrade"),
        (lambda h: h["model"]["params"].update(novel=1), "'novel'.*upgrade"),
        (lambda h: h["model"].update({"class": "compare"}), "class 'compare'"),
        (lambda h: h["model"].update({"class": "pathlib.Path"}), "class 'pathlib.Path'"),
        (lambda h: h["model"]["state"].update(predict=1), "attribute 'predict'"),
        (lambda h: h["model"]["state"].clear(), "damaged"),
        (lambda h: h.update(model=3), "damaged"),
        (lambda h: h.update(format="other"), "not a multiway model"),
    ],
)
def test_headers_that_are_refused(saved, change, message):
    rewrite(saved, change)
    with pytest.raises(ValueError, match=f"model.npz.*{message}"):
        load(saved)


def test_truncated_and_corrupted_files(saved):
    data, coef = saved.read_bytes(), load(saved).coef_.tobytes(order="A")
    for damaged in [data[:10], data[: len(data) // 2], data[:-1], data.replace(coef, coef[::-1])]:
        saved.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"model.npz is truncated or damaged"):
            load(saved)


def test_foreign_files(path):
    for write in [
        path.touch,
        lambda: path.write_text("id,label\n"),
        lambda: np.savez(path, X=X),
        lambda: np.savez(path, header=np.array({"pickled": 1})),
    ]:
        write()
        with pytest.raises(ValueError, match=r"model.npz is not a multiway model"):
            load(path)


@pytest.mark.parametrize(("length", "message"), [(10**12, "above the limit"), (10**9, "damaged")])
def test_a_small_file_that_declares_an_enormous_array(saved, length, message):
    declaration = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (length,)}
    np.lib.format.write_array_header_1_0(declaration, fields)
    rewrite(saved, lambda header: header["model"]["state"]["coef_"].update(name="huge"))
    with zipfile.ZipFile(saved, "a") as archive:
        archive.writestr("huge.npy", declaration.getvalue())
    with pytest.raises(ValueError, match=f"model.npz.*{message}"):
        load(saved)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (multiway.TraceNormRegressor(loss="huber", l1_ratio=0.2, low_rank_outputs=True), Y),
        (multiway.TraceNormClassifierCV([0.1], ridge=(0, 1), cv=2, scoring="accuracy"), LABELS),
        (multiway.CPRegressor(loss="poisson", tol=1e-2), np.exp(X[:, :2, :2])),
    ],
)
def test_covariates_losses_and_penalties(model, y, path):
    frame = pd.DataFrame({"age": RNG.normal(size=24), "site": pd.Categorical([1, 2] * 12)})
    save(model.fit(X, y, covariates=frame), path)
    loaded = load(path)
    assert_same(model, loaded)
    assert_same(model.predict(X, covariates=frame), loaded.predict(X, covariates=frame))
