"""Estimators, transformers and commands with no thread variables set, against one thread.

Each setting has a process of its own. They take turns, so that drift affects both alike.
"""

import contextlib
import io
import multiprocessing
import os
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.stats import gmean

import multiway
from benchmarks import planted
from benchmarks.accuracy.tasks import FIELDS
from benchmarks.harness import THREAD_SETTINGS, environment, header, parser, row, timed
from benchmarks.problems import eeg, read
from multiway import _cli, preprocessing
from multiway.inspection import OutlierDetector

# Short work is repeated until it has taken this long.
_LEAST_SECONDS = 10


def _field(name):
    task = FIELDS[name]()
    train = task.splits[0][0]
    return task.X[train], task.y[train]


def _eeg():
    problem = eeg()
    return problem.X, problem.y


def _planted(*shape):
    X = np.empty(shape, np.float32)
    return X, planted.fill(X, strength=3)[0]


def _default_model(X, y):
    kind = multiway.TensorRegressor if y.dtype.kind == "f" else multiway.TensorClassifier
    return partial(kind().fit, X, y)


def _on_fields():
    fits = [_default_model(*_field(name)) for name in FIELDS]
    return lambda: [fit() for fit in fits]


def _large_classes():
    X, y = _planted(1100, 64, 100)
    return _default_model(X, y > 0)


def _imputing():
    X = read("sugar")["X"].astype(float)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    return partial(preprocessing.TensorImputer().fit_transform, X)


def _command(name, field, *flags):
    X, y = _field(field)

    def run():
        with tempfile.TemporaryDirectory() as folder:
            samples, labels = Path(folder, "x.npy"), Path(folder, "y.csv")
            np.save(samples, X)
            labels.write_text("\n".join(["y", *(f"c{label}" for label in y)]))
            printed = io.StringIO()
            with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
                assert not _cli.main([name, str(samples), str(labels), *flags]), printed.getvalue()

    return run


# Each entry loads its data, and returns the work to time.
WORK = {
    "default_fields": _on_fields,
    "default_smellnet": lambda: _default_model(*_field("smellnet_enose")),
    "default_eeg": lambda: _default_model(*_eeg()),
    "default_1100x64x100": _large_classes,
    "trace_norm_cv_eeg": lambda: partial(
        multiway.TraceNormClassifierCV(norm="scaled_latent").fit, *_eeg()
    ),
    "trace_norm_1000x32x32x32": lambda: partial(
        multiway.TraceNormRegressor().fit, *_planted(1000, 32, 32, 32)
    ),
    "cp_eeg": lambda: partial(multiway.CPClassifier(2).fit, *_eeg()),
    "tucker_1000x64x64": lambda: partial(multiway.TuckerRegressor(3).fit, *_planted(1000, 64, 64)),
    "band_covariances": lambda: partial(
        preprocessing.BandCovariances(160.0).fit_transform, read("eeg_motor")["X"]
    ),
    "tangent_space": lambda: partial(preprocessing.TangentSpace().fit_transform, _eeg()[0]),
    "imputer": _imputing,
    "outliers": lambda: partial(OutlierDetector().fit, _planted(1000, 64, 64)[0]),
    "fit_command": lambda: _command("fit", "eeg_finger_movements"),
    "compare_command": lambda: _command(
        "compare", "ecg_two_lead", "--models", "latent,flat,lda,svm"
    ),
}


@cache
def _loaded(name):
    return WORK[name]()


def _seconds(name):
    with warnings.catch_warnings(action="ignore"):
        return timed(_loaded(name), repeats=1)[0]


def _process(setting):
    """Return an executor whose one process has this thread setting."""
    executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with mock.patch.dict(os.environ, environment(setting), clear=True):
        executor.submit(int).result()
    return executor


def _spin():
    while True:
        pass


@contextlib.contextmanager
def _other_cores_busy():
    spinners = [multiprocessing.Process(target=_spin) for _ in range(os.cpu_count() - 1)]
    for spinner in spinners:
        spinner.start()
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()


def _in_turns(processes, name, repeats):
    """Return each process's least seconds, which other work on the machine affects least."""
    rounds = []
    while len(rounds) < repeats or np.sum(rounds) < _LEAST_SECONDS:
        rounds.append([process.submit(_seconds, name).result() for process in processes])
    return np.min(rounds, axis=0)


def main():
    arguments = parser(__doc__, WORK)
    arguments.add_argument("--repeats", type=int, default=3, help="at least")
    arguments.add_argument("--busy", action="store_true", help="keep all cores but one busy")
    options = arguments.parse_args()
    processes = [_process(setting) for setting in THREAD_SETTINGS]
    header("work", "one thread, s", "no thread variables, s", "speed-up")
    speed_ups = []
    with _other_cores_busy() if options.busy else contextlib.nullcontext():
        for name in options.problems:
            one, unset = _in_turns(processes, name, options.repeats)
            speed_ups.append(one / unset)
            row(name, f"{one:.2f}", f"{unset:.2f}", f"{one / unset:.2f}")
    print(f"Speed-up: {gmean(speed_ups):.2f} in the geometric mean, {min(speed_ups):.2f} at least")


if __name__ == "__main__":
    main()
