"""Time and memory of one fit, at a usual size and at ten times it."""

import time
from functools import partial

import numpy as np

from benchmarks import planted
from benchmarks.harness import header, on_both_thread_settings, parser, peak_megabytes, row
from multiway import CPRegressor, TensorRegressor, TraceNormRegressor

PAIRS = {
    "scans": [(200, 32, 32, 32), (200, 69, 69, 69)],
    "images": [(6000, 28, 28), (60_000, 28, 28)],
    "volumes": [(2000, 32, 32, 32), (20_000, 32, 32, 32)],
    "entries": [(5000, 15, 15, 15), (5000, 32, 32, 33)],
}


MODELS = {"trace norm": TraceNormRegressor(), "CP": CPRegressor(3), "default": TensorRegressor()}


def main():
    arguments = parser(__doc__, PAIRS)
    arguments.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    options = arguments.parse_args()
    header("X", "MB", "model", "seconds", "growth", "iterations", "peak, MB", "relative error")
    for name in options.problems:
        first = {}
        for shape in PAIRS[name]:
            X = np.empty(shape, np.float32)
            y, coef = planted.fill(X)
            for label in options.models:
                model = MODELS[label]
                start = time.perf_counter()
                peak = peak_megabytes(partial(model.fit, X, y))
                seconds = time.perf_counter() - start
                growth = f"{seconds / first.setdefault(label, seconds):.1f}"
                size = " x ".join(map(str, shape)), f"{X.nbytes / 1e6:.0f}"
                error = f"{np.linalg.norm(model.coef_ - coef):.2f}"
                row(*size, label, f"{seconds:.1f}", growth, model.n_iter_, f"{peak:.0f}", error)


if __name__ == "__main__":
    on_both_thread_settings(main)
