"""`multiway fit`, with its held-out score and baselines, against the release; start-up aside."""

import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.stats import gmean

from benchmarks.accuracy.tasks import FIELDS
from benchmarks.harness import header, on_both_thread_settings, parser, row
from benchmarks.peers import release


def seconds(folder):
    """Time the command of whichever `multiway` this process has."""
    from multiway._cli import main

    line = ["fit", f"{folder}/x.npy", f"{folder}/y.csv", "--out", f"{folder}/model.npz"]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        start = time.perf_counter()
        assert not main(line)
        return time.perf_counter() - start


def both(X, y):
    # The release's process cannot find a function of `__main__`.
    from benchmarks import command

    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "x.npy"), X)
        labels = y if y.dtype.kind == "f" else [f"c{label}" for label in y]
        Path(folder, "y.csv").write_text("\n".join(map(str, ["y", *labels])))
        return release.call(command.seconds, folder), seconds(folder)


def main():
    names = parser(__doc__, FIELDS).parse_args().problems
    # This run takes the imports.
    both(np.random.default_rng(0).normal(size=(40, 3, 4)), np.arange(40) % 2)
    header("set", "release", "now", "speed-up")
    ratios = []
    for name in names:
        task = FIELDS[name]()
        train = task.splits[0][0]
        before, now = both(task.X[train], task.y[train])
        ratios.append(before / now)
        row(name, f"{before:.1f}", f"{now:.1f}", f"{ratios[-1]:.1f}")
    print(f"Geometric mean: {gmean(ratios):.1f} times as fast")


if __name__ == "__main__":
    on_both_thread_settings(main)
