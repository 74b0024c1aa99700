"""Tensors on a simulated GPU, wherever the public functions take an array."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import multiway
from multiway import datasets, inspection, metrics, norms, plot, preprocessing, theory
from multiway._base import memory
from multiway._data.device import placed
from multiway._data.wrapping import wrap
from tests import oracle

pytestmark = [
    pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning"),
    pytest.mark.usefixtures("simulated_gpu"),
]

X, LABELS = oracle.make_data("logistic", (3, 4), 24)
X = X.astype(np.float32)
Y, WEIGHTS, AGE = np.random.default_rng(1).uniform(1, 2, (3, 24)).astype(np.float32)
Y += X[:, 0, 0]
GROUPS = np.arange(24) % 6
SPLITS = [(np.arange(16), np.arange(16, 24)), (np.arange(8, 24), np.arange(8))]
PATH = {"norm": "latent", "loss": "squared", "tol": 1e-6}
SIGNALS = np.random.default_rng(2).normal(size=(4, 3, 40)).astype(np.float32)


def regressor(**parameters):
    return multiway.TraceNormRegressor(**{"alpha": 0.25, "tol": 1e-6} | parameters)


def fitted(model, y, on, **more):
    more = {name: on(value) for name, value in more.items()}
    model.fit(on(X), on(y), on(WEIGHTS), covariates=on(AGE), **more)
    return model.coef_, model.score(on(X), on(y), on(WEIGHTS), covariates=on(AGE))


def lists(on):
    samples, y, weights = ([on(row) for row in array] for array in (X, Y, WEIGHTS))
    model = regressor().fit(samples, y, weights, covariates=[on(row) for row in AGE[:, None]])
    return model.coef_, model.score(tuple(samples), y, weights, covariates={"x0": on(AGE)})


def parameters(on):
    model = multiway.TraceNormClassifierCV(
        on(np.float32([0.25, 0.125])),
        norm="latent",
        mode_weights=on(np.float32([1, 2])),
        class_weight={0: on(np.float32(2)), 1: 1},
        cv=[tuple(map(on, split)) for split in SPLITS],
        tol=1e-6,
    )
    return clone(model).fit(X, LABELS).coef_


def compare(on, **more):
    models = [("own", regressor()), "flat", "chance"]
    more |= {"groups": on(GROUPS), "covariates": on(AGE), "models": models, "verbose": 0}
    return multiway.compare(on(X), on(Y), cv=2, inner_cv=2, **more).scores


def stability(on):
    model = regressor().fit(X, Y, covariates=AGE)
    more = {"groups": on(GROUPS), "covariates": on(AGE), "n_resamples": 2, "random_state": 0}
    return inspection.stability(model, on(X), on(Y), **more).coef_std


def patterns(on):
    model = make_pipeline(preprocessing.TensorScaler(), regressor())
    model.fit(on(X), on(Y), tracenormregressor__covariates=on(AGE))
    whole = inspection.activation_pattern(model, on(X), covariates=on(AGE))
    return whole, inspection.mode_patterns(model, on(X), 0, covariates=on(AGE))


def covariances(on):
    bands = preprocessing.BandCovariances(on(np.float32(40)), on(np.float32([[4, 9]])))
    return preprocessing.TangentSpace().fit_transform(on(bands.fit_transform(on(SIGNALS)), "f4"))


def scaler(on):
    step = preprocessing.TensorScaler().fit(on(X), sample_weight=on(WEIGHTS))
    return step.transform(on(X)), step.inverse_transform(on(X))


USES = {
    "trace norm": lambda on: fitted(regressor(), Y, on),
    "search": lambda on: fitted(
        multiway.TraceNormClassifierCV(2, eps=0.5, cv=2, tol=1e-6), LABELS, on, groups=GROUPS
    ),
    "default classifier": lambda on: fitted(
        multiway.TensorClassifier(cv=2), LABELS, on, groups=GROUPS
    ),
    "default regressor": lambda on: fitted(multiway.TensorRegressor(cv=2), Y, on),
    "cp": lambda on: fitted(multiway.CPRegressor(tol=1e-6), Y, on),
    "bic": lambda on: multiway.TuckerRegressor(1).fit(X, Y).bic(on(X), on(Y)),
    "lists": lists,
    "parameters": parameters,
    "path": lambda on: (
        multiway.trace_norm_path(
            on(X), on(Y), alphas=on(Y[:1] / 9), sample_weight=on(WEIGHTS), **PATH
        ).coefs
    ),
    "compare": compare,
    "compare, preprocessed": lambda on: compare(on, preprocessing=preprocessing.TensorScaler()),
    "compare, a list": lambda on: (
        multiway.compare(
            [on(sample) for sample in X],
            [on(label) for label in LABELS],
            models=["flat"],
            cv=[tuple(map(on, split)) for split in SPLITS],
            verbose=0,
        ).scores
    ),
    "permutations": lambda on: (
        multiway.evaluate(
            regressor(), on(X), on(Y), groups=on(GROUPS), permutations=2, cv=2
        ).null_scores
    ),
    "stability": stability,
    "patterns": patterns,
    "norms": lambda on: (
        norms.norm(on(X), "overlapped", mode_weights=on(WEIGHTS[:3])),
        norms.dual_norm(on(X), "latent"),
        norms.multilinear_rank(on(X)),
    ),
    "theory": lambda on: (
        theory.rademacher_complexity(on(X), mode_weights=on(Y[:2] ** 2), random_state=0),
        theory.excess_risk_bound(on(np.array([3, 4])), on(np.array([1, 1])), 10),
    ),
    "metrics": lambda on: metrics.cosine_similarity(on(X[0]), on(X[1])),
    "scaler": scaler,
    "mask": lambda on: preprocessing.Mask(on(X[0] > 0)).fit_transform(on(X)),
    "covariances": covariances,
    "frames": lambda on: tuple(
        preprocessing.FrameSampler(2, 2).fit_transform(clips)
        for clips in ([on(X), on(X[:9])], on(X[None]))
    ),
    "datasets": lambda on: datasets.make_sign_classification(on(X[0]), 4, random_state=0)[:2],
    "plot": lambda on: plot.coefficients(on(X[0])).axes[0].images[0].get_array(),
}


def assert_same(found, expected):
    pairs = zip(found, expected, strict=True) if type(expected) is tuple else [(found, expected)]
    for own, other in pairs:
        assert type(own) is type(other)
        np.testing.assert_allclose(own, other, rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize("name", USES)
def test_tensors_give_what_arrays_do(name, torch):
    expected = USES[name](lambda array, dtype=None: np.asarray(array, dtype)[()])
    for device in ("cuda", "mps"):

        def on(array, dtype=None, device=device):
            tensor = torch.tensor(np.asarray(array, dtype), device=device)
            return tensor.requires_grad_(tensor.is_floating_point())

        assert_same(USES[name](on), expected)


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_bfloat16_which_numpy_lacks(device, torch):
    samples, y = (torch.tensor(own, device=device).bfloat16() for own in (X, Y))
    exact = [own.float().numpy(force=True) for own in (samples, y)]
    model = make_pipeline(preprocessing.TensorScaler(), regressor())
    assert_same(clone(model).fit(samples, y).predict(samples), model.fit(*exact).predict(exact[0]))


@pytest.mark.parametrize("name", ["cpu", "cuda", "cuda:1"])
def test_a_torch_device_is_cloned_saved_and_loaded(name, torch, simulated_gpu, tmp_path):
    device = torch.device(name)
    model = clone(regressor(device=device, mode_weights=torch.ones(2, device="cuda"))).fit(X, Y)
    assert model.device == device
    assert (X.size in simulated_gpu.moved) == (name != "cpu")
    multiway.save(model, tmp_path / "model.npz")
    loaded = multiway.load(tmp_path / "model.npz")
    assert loaded.device == name
    assert_same(loaded.fit(X, Y).coef_, model.coef_)


DEVICE_USES = {
    "trace norm": lambda device: regressor(device=device).fit(X, Y),
    "cp": lambda device: multiway.CPRegressor(device=device).fit(X, Y),
    "path": lambda device: multiway.trace_norm_path(X, Y, device=device, **PATH),
    "compare": lambda device: multiway.compare(X, Y, models=["cp"], device=device, verbose=0),
    "evaluate": lambda device: multiway.evaluate(regressor(device=device), X, Y),
    "stability": lambda device: inspection.stability(
        regressor().fit(X, Y).set_params(device=device), X, Y
    ),
}


@pytest.mark.parametrize("name", DEVICE_USES)
def test_memory_that_runs_out_names_the_remedy(name, torch, simulated_gpu):
    simulated_gpu.memory_lasts = 20
    with pytest.raises(MemoryError, match=r"GPU's memory ran out.*give no device"):
        DEVICE_USES[name](torch.device("cuda"))


def test_memory_that_runs_out_in_a_prediction(torch, simulated_gpu):
    model, samples = regressor().fit(X, Y), torch.tensor(X, device="cuda")
    simulated_gpu.memory_lasts = simulated_gpu.calls + 2
    with pytest.raises(MemoryError, match="GPU's memory ran out"):
        model.predict(samples)


@pytest.mark.parametrize(
    ("message", "raised"),
    [
        ("CUDA error: out of memory", MemoryError),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`", MemoryError),
        ("CUDA error: an illegal memory access was encountered", RuntimeError),
    ],
)
def test_only_a_lack_of_memory_is_reported_as_one(message, raised):
    def fail():
        raise RuntimeError(message)

    with pytest.raises(raised):
        memory.explains_device_shortage(fail)()


@pytest.mark.parametrize("kind", [multiway.TraceNormRegressor, multiway.CPRegressor])
@pytest.mark.parametrize(
    ("lies", "named"), [("cuda:0", "cuda:0"), ("cuda:1", "cuda"), ("cuda:0", "cuda:1")]
)
def test_x_on_a_gpu_never_passes_through_the_host(kind, lies, named, torch, simulated_gpu):
    samples = torch.tensor(X, device=lies, requires_grad=True)
    simulated_gpu.moved.clear()
    assert_same(kind(device=named, tol=1e-6).fit(samples, Y).coef_, kind(tol=1e-6).fit(X, Y).coef_)
    assert max(simulated_gpu.moved) < X.size


@pytest.mark.parametrize("named", ["cuda", "cuda:0", "cuda:1"])
def test_x_is_copied_only_to_another_gpu(named, torch):
    samples = wrap(torch.tensor(X, device="cuda:0"))
    found = placed(samples, named, 0)
    assert (found is samples) == (named != "cuda:1")
    assert found.device_array.device.index == (named == "cuda:1")


def test_mps_is_refused_as_the_place_of_a_fit(torch):
    for device in ("mps", torch.device("mps")):
        with pytest.raises(ValueError, match="MPS has no float64"):
            regressor(device=device).fit(X, Y)
