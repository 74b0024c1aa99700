"""A search starts in this process, and workers join it."""

import os
import time

import joblib
import numpy as np
import pytest
import sklearn
from sklearn.base import clone

import multiway
from multiway._base import workers
from multiway._base.parallel import run_tasks
from multiway._data import blocks
from multiway._design.dense import DenseDesign
from tests import oracle

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")


@pytest.fixture
def meet(tmp_path, monkeypatch):
    """A call that holds this process until a worker has made it, and tells if it is a worker's."""
    monkeypatch.setenv("JOBLIB_TEMP_FOLDER", str(tmp_path))
    monkeypatch.setattr(workers, "_PATIENCE", 0.1)
    caller, flag = os.getpid(), tmp_path / "met"

    def call():
        if os.getpid() != caller:
            flag.touch()
        deadline = time.monotonic() + 120
        while not flag.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert flag.exists()
        return os.getpid() != caller

    yield call
    assert [file.name for file in tmp_path.iterdir()] == ["met"]


def shared_out(work, shared=None, n_tasks=2):
    tasks = [(index,) for index in range(n_tasks)]
    return list(run_tasks(work, shared, tasks, n_jobs=2, take_part=True))


def test_work_that_ends_soon_needs_no_worker(monkeypatch):
    launched = []
    monkeypatch.setattr(workers, "_PATIENCE", 600)
    monkeypatch.setattr(workers, "_executor", lambda: launched.append(1))
    assert shared_out(lambda _, index: (index, os.getpid())) == [(k, os.getpid()) for k in (0, 1)]
    assert not launched


def test_nor_does_work_whose_first_tasks_were_quick(monkeypatch):
    launched = []
    monkeypatch.setattr(workers, "_START_SECONDS", 600)
    monkeypatch.setattr(workers, "_idle", [])
    monkeypatch.setattr(workers, "_executor", lambda: launched.append(1))
    shared_out(lambda _, index: time.sleep(2 * workers._PATIENCE * (index == 1)), n_tasks=3)
    assert not launched


def test_a_worker_gets_the_arrays_and_settings(meet):
    arrays = [np.arange(3, dtype=np.int8), np.empty(0), np.asfortranarray(np.eye(3, 5))]

    def work(shared, index):
        return meet(), index, shared, sklearn.get_config()["working_memory"]

    with sklearn.config_context(working_memory=7):
        elsewhere, order, copies, settings = zip(*shared_out(work, arrays, 4), strict=True)
    assert set(elsewhere) == {False, True}
    assert (order, settings) == ((0, 1, 2, 3), (7,) * 4)
    np.testing.assert_equal(copies, [arrays] * 4)


@pytest.mark.parametrize("in_worker", [True, False])
def test_an_error_in_any_job_is_raised(in_worker, meet):
    def work(_, index):
        if meet() == in_worker:
            raise KeyError("bad fold")

    with pytest.raises(KeyError, match="bad fold"):
        shared_out(work)


def test_a_worker_that_dies_is_reported(meet):
    with pytest.raises(RuntimeError, match="terminated"):
        shared_out(lambda *_: meet() and os._exit(1))


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_a_chosen_backend_is_used(backend, monkeypatch):
    monkeypatch.delattr(workers, "share")
    with joblib.parallel_config(backend):
        processes = shared_out(lambda *_: os.getpid())
    assert (os.getpid() in processes) == (backend == "threading")


@pytest.mark.parametrize(
    "model",
    [
        multiway.TraceNormRegressorCV(2, norm=("latent", 0), eps=0.1, cv=2),
        multiway.CPRegressorCV((1, 2), alphas=2, cv=2),
    ],
)
def test_a_search_scores_alike_wherever_its_folds_ran(model, meet):
    X, y = oracle.make_data("squared")

    def score(fitted, X, y):
        return -np.mean((fitted.predict(X) - y) ** 2)

    def after_meeting(fitted, X, y):
        meet()
        return score(fitted, X, y)

    one = clone(model).set_params(scoring=score).fit(X, y)
    two = clone(model).set_params(scoring=after_meeting, n_jobs=2).fit(X, y)
    scores = [each.cv_results_["mean_test_score"] for each in (one, two)]
    np.testing.assert_allclose(*scores, rtol=1e-9)


def test_only_large_problems_split_their_folds(monkeypatch):
    design = DenseDesign(np.random.default_rng(0).normal(size=(20, 3, 4)))
    assert design.batch_size(5, 1, 2) == 5
    monkeypatch.setattr(blocks, "BATCH", 100)
    assert [design.batch_size(5, 1, n_jobs) for n_jobs in (1, 2, 8)] == [5, 3, 1]
