import os
import re

# Libraries read these on import, here and in every process that a test starts.
# The tests already run on every core, so each process gets one thread.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[name] = "1"
# scikit-learn skips its array API check without this.
os.environ.setdefault("SCIPY_ARRAY_API", "1")

import numpy as np  # noqa: E402
import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402
from threadpoolctl import threadpool_limits  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that skips itself")


def pytest_itemcollected(item):
    if {"torch", "cluster"} & set(item.fixturenames):
        item.add_marker("torch_or_dask")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Fail the skips that would leave a test out of both `make test` and `make scale-test`."""
    report = yield
    if report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[-1]
        lacks_library = re.search("could not import '(torch|dask|distributed)", reason)
        if lacks_library and not item.get_closest_marker("torch_or_dask"):
            report.outcome, report.longrepr = "failed", f"{reason}. Mark it torch_or_dask."
        elif item.config.getoption("--no-skips"):
            report.outcome, report.longrepr = "failed", f"{reason}, under --no-skips."
    return report


@pytest.fixture(autouse=True, scope="session")
def _one_thread():
    """Cover the case that a plugin loaded NumPy before the variables above were set."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def _seeded():
    """Seed NumPy's global generator, which is used wherever `random_state` is None."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def simulated_gpu(torch):
    """Let the test use the devices "cuda", "cuda:1" and "mps", under their rules."""
    from tests.simulated_gpu import SimulatedGPU

    with SimulatedGPU() as gpu:
        yield gpu


def two_workers():
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on this machine, which the tests share."""
    with two_workers() as started:
        yield started


@pytest.fixture
def own_client():
    """A client of two workers that the test may kill: Dask does not always replace one."""
    with two_workers() as started, started.get_client() as connected:
        yield connected
