"""BLAS has one thread during a call and the user's setting after it; large products are shared."""

import multiprocessing
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import ThreadpoolController

import multiway
from multiway import inspection, norms, preprocessing, theory
from multiway._algebra import matmul as matmul_module
from multiway._algebra.matmul import matmul
from multiway._base import threads
from multiway._base.parallel import run_tasks
from multiway._cli import main
from tests import oracle

BLAS = ThreadpoolController().select(user_api="blas")
NUMERICAL_FILE = re.compile(
    r"(numpy|scipy)[/\\]linalg|multiway[/\\](_solvers|_design[/\\]products|_algebra[/\\]matmul)"
)

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.skipif(not len(BLAS), reason="this BLAS has no setting for its threads"),
]


def blas_threads():
    return {library.num_threads for library in BLAS.lib_controllers}


@pytest.fixture
def four_threads(monkeypatch):
    """The user's setting, which must hold again when the test ends."""
    monkeypatch.setattr(threads, "_n_cores", lambda: 4)
    with BLAS.limit(limits=4):
        yield
        assert blas_threads() == {4}


@contextmanager
def threads_in_numerical_calls():
    """Yield a set that gets the threads of BLAS whenever a numerical function is entered."""
    seen = set()

    def watch(frame, event, _):
        if event == "call" and NUMERICAL_FILE.search(frame.f_code.co_filename):
            seen.update(blas_threads())

    sys.setprofile(watch)
    try:
        yield seen
    finally:
        sys.setprofile(None)


X = np.random.default_rng(0).normal(size=(30, 3, 4))
Y = X[:, 0, 0] + 0.1 * X[:, 1, 2]
COVARIANCES = X @ X.mT
WITH_GAPS = np.where(X > 1.5, np.nan, X)
AGES = np.linspace(20, 60, 30)[:, None]


def fixed_alpha():
    return multiway.TraceNormRegressor(alpha=0.05)


CALLS = {
    "default model": lambda: multiway.TensorClassifier(cv=2).fit(X, Y > 0).predict_proba(X),
    "intervals": lambda: multiway.TensorRegressor(cv=2).fit(X, Y).predict_interval(X, 0.5),
    "trace norm": lambda: fixed_alpha().fit(X, Y).score(X, Y),
    "CP": lambda: multiway.CPRegressor(1).fit(X, Y).bic(X, Y),
    "Tucker": lambda: multiway.TuckerClassifier(1).fit(X, Y > 0).predict(X),
    "path": lambda: multiway.trace_norm_path(X, Y, norm=0, loss="squared", alphas=2),
    "evaluate": lambda: multiway.evaluate(fixed_alpha(), X, Y, cv=2),
    "tangent space": lambda: preprocessing.TangentSpace().fit(COVARIANCES).transform(COVARIANCES),
    "tangent space at once": lambda: preprocessing.TangentSpace().fit_transform(COVARIANCES),
    "imputer": lambda: preprocessing.TensorImputer().fit_transform(WITH_GAPS),
    "outliers": lambda: inspection.OutlierDetector().fit(X).predict(X),
    "pattern": lambda: inspection.activation_pattern(fixed_alpha().fit(X, Y), X),
    "spectra": lambda: inspection.mode_spectra(fixed_alpha().fit(X, Y)),
    "stability": lambda: inspection.stability(fixed_alpha().fit(X, Y), X, Y, n_resamples=2),
    "effects": lambda: inspection.covariate_effects(
        fixed_alpha().fit(X, Y, covariates=AGES), X, Y, covariates=AGES
    ),
    "norms": lambda: (norms.norm(X, "latent"), norms.dual_norm(X, "latent")),
    "theory": lambda: theory.rademacher_complexity(X, norm="latent"),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_call_gives_blas_one_thread(call, four_threads):
    with threads_in_numerical_calls() as seen:
        CALLS[call]()
    assert seen == {1}


def test_so_does_a_command(four_threads, tmp_path, monkeypatch):
    from multiway._workflow import fitting

    np.save(tmp_path / "x.npy", X)
    np.savetxt(tmp_path / "y.csv", Y, header="y", comments="")
    seen, fit = set(), fitting.fit
    monkeypatch.setattr(fitting, "fit", lambda *a, **k: seen.update(blas_threads()) or fit(*a, **k))
    assert main(["fit", str(tmp_path / "x.npy"), str(tmp_path / "y.csv")]) == 0
    assert seen == {1}


def test_an_error_restores_the_setting(four_threads):
    with pytest.raises(ValueError, match="samples"):
        multiway.TensorRegressor().fit(X, Y[:5])
    assert blas_threads() == {4}


def printed_with_two_threads(script):
    """Run a script in a new process, where no test has limited BLAS; `show` prints its threads."""
    start = """
import threading
from multiway._base import threads
import scipy.linalg, threadpoolctl

def show():
    pools = threadpoolctl.threadpool_info()
    print(*{pool["num_threads"] for pool in pools if pool["user_api"] == "blas"})
"""
    variables = dict(os.environ, OPENBLAS_NUM_THREADS="2", MKL_NUM_THREADS="2")
    command = [sys.executable, "-c", start + script]
    return subprocess.check_output(command, env=variables, text=True).splitlines()


def test_a_call_keeps_one_thread_when_an_earlier_call_ends_first():
    script = """
has_started, may_end = threading.Event(), threading.Event()

def second_call():
    with threads.limited():
        has_started.set()
        may_end.wait()
        show()

show()
thread = threading.Thread(target=second_call)
with threads.limited():
    show()
    thread.start()
    has_started.wait()
may_end.set()
thread.join()
show()
"""
    before, in_first, in_second, after = printed_with_two_threads(script)
    assert (in_first, in_second, after) == ("1", "1", before)


def test_a_setting_for_each_thread_is_restored_by_each_call(four_threads, monkeypatch):
    for library in threads._BLAS._controller.lib_controllers:
        monkeypatch.setattr(library, "threading_layer", "intel")
    monkeypatch.setattr(threads._BLAS, "_n_calls", 1)
    with threads.limited():
        assert blas_threads() == {1}
    assert blas_threads() == {4}


@pytest.mark.parametrize(("setting", "expected"), [(1, 1), (2, 2), (16, 4)])
def test_the_users_setting_and_the_cores_limit_the_helpers(setting, expected, four_threads):
    with BLAS.limit(limits=setting), threads.limited(), threads.limited():
        assert threads.allowed() == expected


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 4), (1, 4), (2, 2), (3, 1), (8, 1)])
def test_jobs_divide_the_threads(n_jobs, expected, four_threads):
    def work(_):
        return threads.allowed(), blas_threads()

    with threads.limited():
        results = list(run_tasks(work, None, [()] * 3, n_jobs=n_jobs, portable=False))
    assert results == [(expected, {1})] * 3


def test_parts_are_done_after_the_main_thread_has_ended():
    script = """
def late():
    threading.main_thread().join()
    print(threads.map_parts(abs, [-1, -2]))

threading.Thread(target=late).start()
"""
    assert printed_with_two_threads(script) == ["[1, 2]"]


def _parts_that_must_run_at_once():
    barrier = threading.Barrier(2, timeout=60)
    return sorted(threads.map_parts(lambda _: barrier.wait(), [0, 1]))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_parts_run_at_once_also_in_a_forked_process():
    assert _parts_that_must_run_at_once() == [0, 1]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(_parts_that_must_run_at_once) == [0, 1]


def test_helpers_follow_the_callers_errstate_and_raise_to_it():
    barrier = threading.Barrier(2, timeout=60)

    def divide(divisor):
        barrier.wait()
        return np.float64(1) / divisor

    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        threads.map_parts(divide, [1, 0])


@contextmanager
def every_product_shared(n_threads):
    """Yield a list that gets the number of parts of each product that is cut."""
    counts, map_parts = [], threads.map_parts

    def counted(work, parts):
        counts.append(len(parts))
        return map_parts(work, parts)

    with pytest.MonkeyPatch.context() as patch, threads.limited(n_threads):
        patch.setattr(matmul_module, "_LEAST_WORK", 1)
        patch.setattr(threads, "map_parts", counted)
        yield counts


@pytest.mark.parametrize("longest", range(3))
@given(
    sides=st.lists(st.integers(0, 6), min_size=3, max_size=3),
    stacks=st.sampled_from([((), ()), ((3,), ()), ((3,), (3,)), ((1,), (2,))]),
    dtype=st.sampled_from([np.float32, np.float64]),
    n_threads=st.integers(2, 5),
)
def test_a_shared_product_is_numpys(longest, sides, stacks, dtype, n_threads):
    n_rows, n_inner, n_columns = (side + 13 * (k == longest) for k, side in enumerate(sides))
    rng = np.random.default_rng(0)
    left = rng.integers(-9, 9, (*stacks[0], n_rows, n_inner)).astype(dtype)
    right = rng.integers(-9, 9, (*stacks[1], n_columns, n_inner)).astype(np.float32).mT
    with every_product_shared(n_threads) as counts:
        np.testing.assert_array_equal(matmul(left, right), left @ right, strict=True)
    assert counts or not (left.size and right.size)


def test_a_shared_gram_matrix_is_symmetric_bit_for_bit():
    rows = np.random.default_rng(0).normal(size=(37, 1001))
    with every_product_shared(3) as counts:
        gram = matmul(rows, rows.T)
    assert counts == [3]
    np.testing.assert_array_equal(gram, gram.T)


def test_a_small_product_wakes_no_helper(monkeypatch):
    monkeypatch.delattr(threads, "map_parts")
    with threads.limited(64):
        assert (matmul(np.ones((5, 2000)), np.ones((2000, 200))) == 2000).all()


@pytest.mark.parametrize(
    "model",
    [
        multiway.TensorRegressor(),
        multiway.TraceNormRegressor(alpha=0.05, tol=1e-9),
        multiway.CPRegressor(1, tol=1e-10),
    ],
    ids=["default", "trace norm", "CP"],
)
def test_a_model_does_not_depend_on_the_threads(model):
    samples, y = oracle.make_data("squared")
    alone = model.fit(samples, y).predict(samples)
    with every_product_shared(3) as counts:
        shared = model.fit(samples, y).predict(samples)
    assert counts
    np.testing.assert_allclose(shared, alone, atol=1e-5 * y.std())
