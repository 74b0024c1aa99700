"""When the host waits for a GPU, and the solver's float32 state in libraries that never promote."""

import array_api_strict
import numpy as np
import pytest

from multiway._solvers.convex import splitting
from multiway._solvers.convex.iteration import Iteration
from multiway._solvers.result import Incumbent
from tests import helpers, oracle

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")

MODELS = {
    "squared": ("squared", {}),
    "huber": ("squared", {"loss": "huber", "norm": "overlapped"}),
    "poisson": ("counts", {"loss": "poisson", "ridge": 0.1}),
    "logistic": ("logistic", {"norm": "overlapped", "l1_ratio": 0.3}),
    "multinomial": ("multinomial", {"ridge": 0.1}),
    "hinge": ("logistic", {"loss": "hinge"}),
    "l1": ("multi_target", {"l1_ratio": 0.3, "ridge": 0.1}),
    "symmetric": ("squared", {}),
    "folds": ("logistic", {"cross_validated": True, "alphas": [0.2], "cv": 3}),
}
# With the two larger sizes the state is in float32, as that of large folds is.
SIZES = {"small": ((3, 4, 4), 30), "wide": ((8, 8, 8), 64), "tall": ((3, 4, 4), 100)}
SINGLE_ON_PYTORCH = [
    ("squared", "wide"),
    ("huber", "tall"),
    ("multinomial", "wide"),
    ("hinge", "tall"),
    ("l1", "tall"),
    ("symmetric", "wide"),
]
SINGLE_ON_STRICT = [("poisson", "tall"), ("logistic", "wide"), ("l1", "wide"), ("folds", "tall")]


def problem(name, size, **more):
    task, parameters = MODELS[name]
    X, y = oracle.make_data(task, *SIZES[size], symmetric=name == "symmetric")
    model = helpers.estimator(task, **{"norm": "scaled_latent"} | parameters | more)
    return model, X.astype(np.float32), np.abs(y).round() if task == "counts" else y


@pytest.fixture
def dtypes(size, monkeypatch):
    """The name of the state's dtype in each iteration."""
    found, iterate = [], Iteration.__call__

    def noted(self, state, *rest):
        found.append(str(state.dtype).rpartition(".")[2])
        return iterate(self, state, *rest)

    monkeypatch.setattr(splitting, "_suits_single", lambda problem: size != "small")
    monkeypatch.setattr(Iteration, "__call__", noted)
    return found


def waits_by_iteration(gpu, monkeypatch, fit):
    """Return the waits from each iteration's start to the next, with "check" for a gap check."""

    def marked(method, mark):
        return lambda *arguments: gpu.waits.append(mark) or method(*arguments)

    monkeypatch.setattr(Iteration, "__call__", marked(Iteration.__call__, "|"))
    monkeypatch.setattr(Incumbent, "offer", marked(Incumbent.offer, "check"))
    fit()
    return [part.split() for part in " ".join(gpu.waits).split("|")[1:]]


def assert_waits_only_in_eigh_and_at_checks(iterations):
    # The first makes the float32 copy of X.
    unchecked = [waits for waits in iterations[1:] if "check" not in waits]
    assert len(unchecked) + 1 >= 0.75 * len(iterations) > 1
    assert {wait for waits in unchecked for wait in waits} == {"eigh"}
    assert max(map(len, unchecked)) <= 3, "at most one for each mode"


def assert_same_optimum(model, X, y):
    objective, gap, expected = model.objective_, model.dual_gap_, model.fit(X, y)
    assert gap <= model.tol * objective
    assert objective == pytest.approx(expected.objective_, abs=gap + expected.dual_gap_)


@pytest.mark.parametrize(("name", "size"), [(name, "small") for name in MODELS] + SINGLE_ON_PYTORCH)
def test_an_iteration_waits_only_in_eigh(name, size, torch, simulated_gpu, dtypes, monkeypatch):
    model, X, y = problem(name, size, tol=1e-2)
    iterations = waits_by_iteration(
        simulated_gpu, monkeypatch, lambda: model.fit(torch.tensor(X, device="cuda"), y)
    )
    assert_waits_only_in_eigh_and_at_checks(iterations)
    assert dtypes[0] == ("float64" if size == "small" else "float32")
    assert_same_optimum(model, X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_slow_fit_changes_its_steps_only_at_checks(torch, simulated_gpu, monkeypatch):
    model, X, y = problem("squared", "small", norm="overlapped", max_iter=120)
    monkeypatch.setattr(Incumbent, "done", False)
    iterations = waits_by_iteration(
        simulated_gpu, monkeypatch, lambda: model.fit(torch.tensor(X, device="cuda"), y)
    )
    assert len(iterations) == 120
    assert_waits_only_in_eigh_and_at_checks(iterations)


@pytest.mark.parametrize(("name", "size"), SINGLE_ON_STRICT)
def test_a_state_in_float32_follows_the_standard(name, size, dtypes):
    model, X, y = problem(name, size, tol=1e-2)
    model.fit(array_api_strict.asarray(X, device=array_api_strict.Device("device1")), y)
    assert dtypes[0] == "float32"
    assert_same_optimum(model, X, y)


def test_the_simulated_gpu_refuses_what_a_real_one_does(torch, simulated_gpu):
    x = 2 * torch.ones(2, device="cuda")
    assert x.device == torch.device("cuda:0")
    for convert in (np.asarray, torch.Tensor.numpy):
        with pytest.raises(TypeError, match="can't convert"):
            convert(x)
    for other in (torch.ones(2), torch.ones(2, device="cuda:1")):
        with pytest.raises(RuntimeError, match="same device"):
            x + other
    with pytest.raises(TypeError, match="can't convert"):
        x + np.ones(2)
    with pytest.raises(TypeError, match="float64"):
        torch.ones(2, device="mps").double()


def test_the_simulated_gpu_counts_calls_and_waits(torch, simulated_gpu):
    x = torch.asarray(np.eye(2), device="cuda")
    assert x.shape == (x @ x).shape
    assert simulated_gpu.calls == 2
    float(x.sum()), x[x > 0], x.nonzero(), x[[0]], torch.linalg.solve(x, x), x.cpu().numpy()
    expected = ["upload", "__float__", "__getitem__", "nonzero", "upload", "solve", "download"]
    assert simulated_gpu.waits == expected
