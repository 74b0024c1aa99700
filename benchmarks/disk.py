"""500 samples of 128 x 128 x 128 in float32, from a file, with allocations capped at 2 GB."""

import resource
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import planted
from benchmarks.harness import header, on_both_thread_settings, parser, peak_megabytes, row, timed
from multiway import CPRegressor, TraceNormRegressor, TuckerRegressor
from multiway._data.local import LocalSamples
from multiway.metrics import cosine_similarity

CAP = 2 * 10**9
MODELS = {"latent": TraceNormRegressor(), "cp": CPRegressor(3), "tucker": TuckerRegressor(3)}


def measure(work, X):
    """Return the seconds, the passes over X, their own seconds, and the peak in megabytes."""
    entries, spent, read = [], [], LocalSamples.read

    def clocked(method):
        def run(*arguments):
            start = time.perf_counter()
            result = method(*arguments)
            spent.append(time.perf_counter() - start)
            return result

        return run

    def counted(*arguments):
        entries.append((block := read(*arguments)).size)
        return block

    start = time.perf_counter()
    passes = {name: clocked(getattr(LocalSamples, name)) for name in ("collect", "total", "kernel")}
    with patch.multiple(LocalSamples, read=counted, **passes):
        peak = peak_megabytes(work)
    return time.perf_counter() - start, sum(entries) / X.size, sum(spent), peak


def main():
    arguments = parser(__doc__, MODELS)
    arguments.add_argument("--samples", type=int, default=500)
    arguments.add_argument("--max-iter", type=int, help="stop each descent early")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "X.npy")
        X = np.lib.format.open_memmap(file, "w+", np.float32, (options.samples, 128, 128, 128))
        y, coef = planted.fill(X, strength=30)
        X = np.load(file, mmap_mode="r")
        resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
        product, _ = timed(partial(np.tensordot, X, coef.astype(np.float32), 3))
        costs = "times one product", "a pass, in products", "peak, MB"
        header("work", "seconds", "passes over X", *costs, "cosine")

        def cells(work):
            seconds, passes, reading, peak = measure(work, X)
            ratios = f"{seconds / product:.0f}", f"{reading / passes / product:.1f}"
            return f"{seconds:.1f}", f"{passes:.0f}", *ratios, f"{peak:.0f}"

        for name in options.problems:
            model = MODELS[name]
            model.set_params(max_iter=options.max_iter or model.max_iter)
            fitted = cells(partial(model.fit, X, y))
            row(name, *fitted, f"{cosine_similarity(coef, model.coef_):.3f}")
        row("predict", *cells(partial(model.predict, X)), "")


if __name__ == "__main__":
    on_both_thread_settings(main)
