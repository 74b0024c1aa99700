"""The release of this library at commit d06196b, taken from git and run in its own process."""

import atexit
import io
import os
import pickle
import subprocess
import sys
import tarfile
import time
import warnings
from functools import cache
from pathlib import Path

COMMIT = "d06196b"
ROOT = Path(__file__).parents[2]


def call(function, *arguments):
    """Return `function(*arguments)`, with `multiway` standing for the release in it."""
    worker = _worker()
    pickle.dump((function, arguments), worker.stdin)
    worker.stdin.flush()
    return pickle.load(worker.stdout)


def fit(name, parameters, X, y, groups, *tests):
    """Time the fit of an estimator of whichever `multiway` this process has."""
    import multiway

    return fit_and_predict(getattr(multiway, name)(**parameters), X, y, groups, *tests)


def fit_and_predict(model, X, y, groups, *tests):
    """Return the seconds of the fit, and each test's predictions and probabilities (or None)."""
    start = time.perf_counter()
    model.fit(X, y, groups=groups)
    seconds = time.perf_counter() - start
    proba = getattr(model, "predict_proba", lambda test: None)
    return seconds, *((model.predict(test), proba(test)) for test in tests)


@cache
def source():
    """Return the folder that holds the release's package."""
    folder = ROOT / "build" / COMMIT
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", COMMIT, "src"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder / "src"


@cache
def _worker():
    worker = subprocess.Popen(
        [sys.executable, "-m", __name__],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(source())},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    atexit.register(worker.communicate)
    return worker


def _serve():
    from multiway import TraceNormRegressorCV

    assert COMMIT in sys.modules[TraceNormRegressorCV.__module__].__file__
    with warnings.catch_warnings(action="ignore"):
        while sys.stdin.buffer.peek(1):
            function, arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(function(*arguments), sys.stdout.buffer)
            sys.stdout.flush()


if __name__ == "__main__":
    _serve()
