"""How a run uses the processor's cores if `--jobs` is not given."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from joblib import parallel_config

from multiway._base import memory, threads
from multiway._data.wrapping import wrap
from multiway._workflow.study import Run

# A quicker fit spends its time in Python, where threads only wait for each other.
_LEAST_SECONDS = 0.3
# A job holds its fold's samples, and a few copies of them in float64.
_BYTES_PER_ENTRY = 48.0


@contextmanager
def on_all_cores(run: Run, fit_seconds: float) -> Iterator[Run]:
    """Yield the run with a thread for each fold, as far as the cores and the memory allow.

    Worker processes would take seconds to start, which most runs do not repay.
    """
    is_left_open = run.folds.jobs is None and run.device in (None, "cpu")
    X = None if isinstance(run.data.X, list) else wrap(run.data.X, finite=False)
    if not is_left_open or X is None or not X.in_memory:
        yield run
        return
    with threads.limited():
        n_jobs = memory.how_many(min(threads.allowed(), run.folds.folds), _BYTES_PER_ENTRY * X.size)
        if n_jobs > 1 and fit_seconds > _LEAST_SECONDS:
            with parallel_config(backend="threading"):
                yield replace(run, folds=replace(run.folds, jobs=n_jobs))
        else:
            # A fit has the same threads either way, so that no result depends on the clock.
            with threads.limited(threads.allowed() // n_jobs):
                yield run
