"""Timing and tables."""

import argparse
import os
import statistics
import subprocess
import sys
import time
import tracemalloc
import warnings

from threadpoolctl import threadpool_limits

from multiway import AlphaGridWarning

TOL = 1e-4
THREAD_SETTINGS = {"one": "On one thread", "unset": "With no thread variables"}
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def parser(description, problems):
    """Return a parser that takes the names of the problems to run."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--problems", nargs="+", choices=list(problems), default=list(problems))
    return result


def environment(setting):
    """Return the variables for a new process that has one of the `THREAD_SETTINGS`."""
    variables = {name: text for name, text in os.environ.items() if name not in _THREAD_VARIABLES}
    if setting == "one":
        variables |= dict.fromkeys(_THREAD_VARIABLES, "1")
    return variables | {"BENCHMARK_THREADS": setting}


def on_both_thread_settings(main):
    """Run a benchmark in a new process for each setting, as libraries read theirs on import."""
    if "BENCHMARK_THREADS" in os.environ or "--help" in sys.argv:
        warnings.simplefilter("ignore", AlphaGridWarning)
        main()
        return
    for setting, title in THREAD_SETTINGS.items():
        print(f"\n{title}:\n", flush=True)
        command = [sys.executable, *sys.orig_argv[1:]]
        if status := subprocess.call(command, env=environment(setting)):
            sys.exit(status)


def one_thread():
    """Return a context for benchmarks whose subject is not time."""
    warnings.simplefilter("ignore", AlphaGridWarning)
    return threadpool_limits(1)


def simulate(runs, description):
    """Run the parts that the command line names. `runs` gives each one's usual count of studies."""
    parts = {part.__name__: part for part in runs}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--runs", type=int, help="simulated studies for each row")
    arguments = parser.parse_args()
    with one_thread():
        for part in map(parts.get, arguments.parts):
            part(arguments.runs or runs[part])
            print()


def timed(work, *, repeats=5, budget=15.0):
    """Return the median seconds and the last result; slow work is repeated less."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def timed_in_turns(*works, repeats=5, budget=30.0):
    """Like `timed` for each of the works, but alternating, so that drift affects all alike."""
    rounds = []
    while len(rounds) < repeats and sum(s for turns in rounds for s, _ in turns) < budget:
        rounds.append([timed(work, repeats=1) for work in works])
    runs = zip(*rounds, strict=True)
    return [(statistics.median(seconds for seconds, _ in run), run[-1][1]) for run in runs]


def product_pair(problem):
    """Return the seconds of `X @ W` and `X' @ r` in float64, with a column for each output."""
    X, n_classes = problem.X.reshape(len(problem.X), -1).astype(float), len(set(problem.y))
    W = X[: n_classes if problem.loss == "logistic" and n_classes > 2 else 1]
    return timed(lambda: (W @ X.T) @ X, repeats=101, budget=1.0)[0]


def peak_megabytes(work):
    """Return the most that NumPy and Python held at once, beyond what they held before."""
    tracemalloc.start()
    work()
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return most / 1e6


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
