"""Cross-validation on two jobs against one, each fit in a new process, so workers start cold."""

import subprocess
import sys
from contextlib import nullcontext
from functools import partial

import numpy as np
from joblib import parallel_config

from benchmarks import planted
from benchmarks.harness import header, on_both_thread_settings, parser, row, timed
from benchmarks.problems import eeg, read, simulation
from multiway import CPRegressorCV, TraceNormClassifierCV, TraceNormRegressorCV, TuckerRegressorCV


def _real(make):
    problem = make()
    return problem.X, problem.y


def _field(name):
    data = read(f"fields/{name}")
    return data["X"] / data["X"].std(), data["y"]


def _planted(*shape):
    X = np.empty(shape, np.float32)
    return X, planted.fill(X, strength=3)[0]


FITS = {
    "simulation": lambda: (TraceNormRegressorCV(norm="auto"), *_real(simulation)),
    "eeg": lambda: (TraceNormClassifierCV(norm="scaled_latent"), *_real(eeg)),
    "digits": lambda: (TraceNormClassifierCV(norm="scaled_latent"), *_field("spoken_digits")),
    "kinect": lambda: (TraceNormClassifierCV(norm="scaled_latent"), *_field("kinect_actions")),
    "cp_short": lambda: (CPRegressorCV((1, 2), alphas=4), *_planted(200, 8, 8, 8)),
    "cp": lambda: (CPRegressorCV(), *_planted(400, 16, 16, 16)),
    "tucker": lambda: (TuckerRegressorCV(), *_planted(400, 16, 16, 16)),
}


def in_new_process(name, n_jobs, backend):
    """Return the seconds of a fit, and its best score."""
    command = [sys.executable, "-m", "benchmarks.jobs", "--problems", name, "--jobs", str(n_jobs)]
    command += ["--backend", backend] if backend else []
    return tuple(map(float, subprocess.check_output(command, text=True).split()))


def main():
    arguments = parser(__doc__, FITS)
    arguments.add_argument("--repeats", type=int, default=3)
    arguments.add_argument("--jobs", type=int, help="only fit on so many jobs, in this process")
    arguments.add_argument("--backend", choices=["loky", "threading"], help="use joblib's instead")
    options = arguments.parse_args()
    if options.jobs:
        for name in options.problems:
            model, X, y = FITS[name]()
            model.set_params(n_jobs=options.jobs)
            with parallel_config(options.backend) if options.backend else nullcontext():
                print(timed(partial(model.fit, X, y), repeats=1)[0], model.best_score_)
        return
    header("fit", "one job, s", "two jobs, s", "speed-up", "change in the best score")
    for name in options.problems:
        runs = [
            [in_new_process(name, n, options.backend) for n in (1, 2)]
            for _ in range(options.repeats)
        ]
        (one, score), (two, other) = np.median(runs, axis=0)
        row(name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}", f"{abs(other / score - 1):.0e}")


if __name__ == "__main__":
    on_both_thread_settings(main)
