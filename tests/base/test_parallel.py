"""A search starts in this process, and moves to workers if it is long."""

import os
import threading
import warnings
from contextlib import nullcontext
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
import sklearn
from sklearn.base import clone

import multiway
from multiway._base import parallel
from multiway._base.parallel import run_tasks
from multiway._data import blocks
from multiway._design.dense import DenseDesign
from tests import oracle

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")


@pytest.fixture
def free_start(monkeypatch):
    monkeypatch.setattr(parallel, "_START_SECONDS", 0)


def shared_out(work, shared=None, n_tasks=3):
    tasks = [(index,) for index in range(n_tasks)]
    return list(run_tasks(work, shared, tasks, n_jobs=2, may_be_short=True))


@pytest.mark.parametrize(
    ("seconds", "n_here"),
    [
        ([0.1] * 10, 10),
        ([1] * 10, 2),
        ([2] * 10, 1),
        ([0.9, *[0.3] * 6], 7),
        ([0.1, 0.1, 3, 3, 3, 3, 3], 3),
        ([60, 60], 2),
    ],
)
def test_tasks_move_once_workers_would_save_their_start(seconds, n_here, monkeypatch):
    clock = SimpleNamespace(perf_counter=iter(np.cumsum([0, *seconds])).__next__)
    monkeypatch.setattr(parallel, "time", clock)
    order, processes = zip(
        *shared_out(lambda _, k: (k, os.getpid()), None, len(seconds)), strict=True
    )
    assert order == tuple(range(len(seconds)))
    assert [process == os.getpid() for process in processes] == [k < n_here for k in order]


def test_a_worker_gets_the_arrays_and_settings(free_start):
    caller, large = os.getpid(), np.zeros((500, 500), order="F")

    def work(array, _):
        if os.getpid() != caller:
            array += 1
        return array.mean(), sklearn.get_config()["working_memory"]

    with sklearn.config_context(working_memory=7):
        assert shared_out(work, large) == [(0, 7), (1, 7), (1, 7)]
    assert not large.any()


def test_a_worker_has_the_callers_warning_filters(free_start):
    def work(_, index):
        if index == 2:
            warnings.warn("bad fold", stacklevel=1)

    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="bad fold"):
        shared_out(work)


@pytest.mark.parametrize("failing", [0, 2])
def test_an_error_in_any_job_is_raised(failing, free_start):
    def work(_, index):
        if index == failing:
            raise KeyError("bad fold")

    with pytest.raises(KeyError, match="bad fold"):
        shared_out(work)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_a_chosen_backend_is_used(backend):
    with joblib.parallel_config(backend):
        jobs = shared_out(lambda *_: (os.getpid(), threading.get_ident()))
    assert (os.getpid(), threading.get_ident()) not in jobs
    assert {process == os.getpid() for process, _ in jobs} == {backend == "threading"}


@pytest.mark.parametrize(
    "model",
    [
        multiway.TraceNormClassifierCV(2, norm=("latent", "overlapped", 0), eps=0.1, cv=2),
        multiway.CPClassifierCV((1, 2), alphas=2, cv=2),
    ],
)
def test_a_search_scores_alike_wherever_its_folds_ran(model, free_start, tmp_path):
    # X is large enough for joblib to map it.
    X, y = oracle.make_data("logistic", (4, 40, 40), 40)

    def score(fitted, X, y):
        (tmp_path / str(os.getpid())).touch()
        return np.mean(fitted.decision_function(X) * (2 * y - 1))

    one, two = (clone(model).set_params(scoring=score, n_jobs=n).fit(X, y) for n in (1, 2))
    assert len(list(tmp_path.iterdir())) > 1
    scores = [each.cv_results_["mean_test_score"] for each in (one, two)]
    np.testing.assert_allclose(*scores, rtol=1e-9)


@pytest.mark.parametrize(
    ("backend", "alphas", "in_threads"),
    [(None, 2, True), (None, [1, 0.1], True), ("loky", [1, 0.1], False)],
)
def test_the_split_folds_of_one_path_go_to_threads(backend, alphas, in_threads, monkeypatch):
    monkeypatch.setattr(blocks, "BATCH", 100)
    X, y = oracle.make_data("squared")
    names = set()

    def score(fitted, X, y):
        names.add(threading.current_thread().name)
        return fitted.score(X, y)

    model = multiway.TraceNormRegressorCV(alphas, norm="latent", eps=0.1, scoring=score)
    with joblib.parallel_config(backend) if backend else nullcontext():
        two = clone(model).set_params(n_jobs=2).fit(X, y)
    assert bool(names) == in_threads
    assert threading.current_thread().name not in names
    assert two.best_score_ == pytest.approx(model.fit(X, y).best_score_, rel=1e-3)


def test_only_large_problems_split_their_folds(monkeypatch):
    design = DenseDesign(np.random.default_rng(0).normal(size=(20, 3, 4)))
    assert design.batch_size(5, 1, 2) == 5
    monkeypatch.setattr(blocks, "BATCH", 100)
    assert [design.batch_size(5, 1, n_jobs) for n_jobs in (1, 2, 8)] == [5, 3, 1]
