"""Fits on a Dask cluster of separate processes."""

import itertools

import joblib
import numpy as np
import psutil
import pytest
from sklearn.base import clone

import multiway
from multiway._data import blocks
from tests.helpers import assert_close
from tests.scale_cases import assert_same_default_model, assert_same_fit, data

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

from multiway._base import parallel  # noqa: E402

pytestmark = [
    pytest.mark.torch_or_dask,
    pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning"),
]


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected:
        connected.wait_for_workers(2, timeout=60)
        yield connected


def sharded(X):
    return da.from_array(X, chunks=(8, 2, -1, -1))


def kill_a_worker(client):
    psutil.Process(min(client.run(lambda: psutil.Process().pid).values())).kill()


def test_factors_on_a_sharded_array(client):
    assert_same_fit("cp", "wide", sharded)


def test_a_search_on_a_sharded_array(client):
    X, y, _ = data("cv", "tall")
    model = multiway.TraceNormClassifierCV(2, norm=0, eps=0.3, scoring="roc_auc")
    found, expected = clone(model).fit(sharded(X), y), model.fit(X, y)
    assert found.best_score_ == pytest.approx(expected.best_score_)
    gaps = found.dual_gap_ + expected.dual_gap_
    assert found.objective_ == pytest.approx(expected.objective_, abs=gaps)


def test_without_a_cluster_a_dask_array_is_read_in_blocks():
    assert_same_fit("latent", "wide", sharded)


def test_samples_never_travel(client, monkeypatch):
    X = da.random.default_rng(0).normal(size=(400, 12, 10, 8), chunks=(50, -1, -1, -1)).persist()
    y = X[:, 0, 0, :3].sum(axis=1).compute()
    distributed.wait(X)
    monkeypatch.delattr("multiway._data.cluster.ClusterSamples.read")
    sizes, gather = [], client.gather

    def counted(tasks):
        results = gather(tasks)
        sizes.append(distributed.sizeof.safe_sizeof(results))
        return results

    def received(dask_worker):
        return sum(transfer["total"] for transfer in dask_worker.transfer_incoming_log)

    monkeypatch.setattr(client, "gather", counted)
    before = sum(client.run(received).values())
    assert multiway.TraceNormRegressor(0.5, tol=0.05).fit(X, y).score(X, y) > 0.7
    assert max(sizes) < 3 * X[0].nbytes
    assert sum(client.run(received).values()) == before


def test_a_worker_dies_in_mid_fit(own_client, monkeypatch):
    calls, gather = itertools.count(), own_client.gather

    def fatal(tasks):
        if next(calls) == 20:
            kill_a_worker(own_client)
        return gather(tasks)

    monkeypatch.setattr(own_client, "gather", fatal)
    assert_same_fit("latent", "wide", sharded)
    assert next(calls) > 30


@pytest.mark.parametrize("kill", [False, True])
def test_candidates_spread_over_workers_with_x_sent_once(kill, request, monkeypatch):
    request.getfixturevalue("own_client" if kill else "client")
    X, y, _ = data("cv", "wide")
    model = multiway.TraceNormClassifierCV(5, norm="auto", eps=0.1)
    expected = clone(model).fit(X, y)
    sent, send = [], parallel.send

    def send_once(client, value):
        sent.append(future := send(client, value))
        if kill:
            distributed.wait(future)
            (holder,) = client.who_has(future)[future.key]
            (pid,) = client.run(lambda: psutil.Process().pid, workers=[holder]).values()
            psutil.Process(pid).kill()
        return future

    monkeypatch.setattr(parallel, "send", send_once)
    with joblib.parallel_config("dask"), distributed.get_task_stream() as stream:
        found = model.set_params(n_jobs=-1).fit(X, y)
    assert len(sent) == 1
    assert kill or len({task["worker"] for task in stream.data}) == 2
    assert_close(*(m.cv_results_["mean_test_score"] for m in (found, expected)), 1e-6)
    np.testing.assert_allclose(found.coef_, expected.coef_)


@pytest.mark.parametrize("on_workers", [False, True])
def test_masked_entries_are_refused(on_workers, request):
    if on_workers:
        request.getfixturevalue("client")
    X = np.random.default_rng(0).normal(size=(30, 3, 4))
    y, model = X[:, 0, 0], multiway.TraceNormRegressor()
    X[[17, 25], 1, 2] = -999
    masked = da.ma.masked_equal(da.from_array(X, chunks=(7, 2, 4)), -999)
    for use in (clone(model).fit(X, y).predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="masked array, and sample 17 is the first"):
            use(masked)
    with pytest.raises(ValueError, match="y contains a masked value, first in sample 17"):
        model.fit(X, masked[:, 1, 2])
    assert model.fit(masked[:17], y[:17]).score(X[:17], y[:17]) > 0.9


def test_the_default_model_widens_its_subspaces_on_a_sharded_array(client, monkeypatch):
    monkeypatch.setattr(blocks, "PANEL", 100_000)
    assert_same_default_model(lambda X: da.from_array(X, chunks=(170, -1, -1)))
