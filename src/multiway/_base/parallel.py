"""Running many tasks on the same data, through joblib."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

from joblib import effective_n_jobs, parallel_config
from joblib.parallel import LokyBackend, get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from multiway._base import threads

_Result = TypeVar("_Result")
_CONFIGURING = threading.Lock()
# About the time that new worker processes spend on their imports.
_START_SECONDS = 1.5


def run_tasks(
    work: Callable[..., _Result],
    shared: object,
    tasks: Iterable[tuple[object, ...]],
    *,
    n_jobs: int | None,
    portable: bool = True,
    may_be_short: bool = False,
) -> Iterator[_Result]:
    """Yield `work(shared, *task)` in order.

    A Dask cluster gets `shared` once. If that is not `portable`, only threads are used.
    Tasks that `may_be_short` run here, one by one, until the rest would pay for starting processes.
    A backend that the user chose gets them all.
    """
    if n_jobs == 1:
        # joblib's Dask backend ignores n_jobs, and would send even these tasks to the cluster.
        yield from (work(shared, *task) for task in tasks)
        return
    # Every job gets the same threads, so that a result does not depend on who computed it.
    n_workers = max(1, effective_n_jobs(n_jobs))
    run = partial(_run, max(1, threads.allowed() // n_workers), work)
    if may_be_short and portable and _is_default_backend():
        tasks, n_done, start = deque(tasks), 0, time.perf_counter()
        while tasks:
            yield run(shared, *tasks.popleft())
            n_done += 1
            seconds = time.perf_counter() - start
            n_tasks_saved = len(tasks) - math.ceil(len(tasks) / n_workers)
            # Tasks differ in length, so one short task does not tell the pace.
            is_known = n_done > 1 or seconds > _START_SECONDS
            if is_known and n_tasks_saved * seconds / n_done > _START_SECONDS:
                break
        if not tasks:
            return
    if portable:
        shared = sent_once(shared)
    # The "multiprocessing" backend gives its results only when all are done.
    streams = get_active_backend()[0].supports_return_generator
    parallel = Parallel(
        n_jobs,
        return_as="generator" if streams else "list",
        require=None if portable else "sharedmem",
        # Workers may write to their own copy of a large array, such as a solver's cache.
        mmap_mode="c",
    )
    yield from parallel(delayed(run)(shared, *task) for task in tasks)


def sent_once(value: object) -> object:
    """Return what to give several tasks for a value: itself, or its future on a Dask cluster."""
    client = _client()
    return value if client is None else send(client, value)


def send(client: Any, value: object) -> Any:
    """Return a future of the value that, unlike a scattered one, outlives the workers."""
    return submit(client, _unchanged, value)


def submit(client: Any, task: Callable[..., object], *arguments: object, **options: object) -> Any:
    """Submit a task to a Dask cluster, with its arguments inside it."""
    import dask

    # Dask would advise scattering large arguments.
    quiet = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
    with _CONFIGURING, dask.config.set(quiet):
        return client.submit(task, *arguments, pure=False, **options)


def _is_default_backend() -> bool:
    # joblib follows a preference for threads only if the user chose no backend.
    plain, preferred = get_active_backend()[0], get_active_backend(prefer="threads")[0]
    return isinstance(plain, LokyBackend) and not isinstance(preferred, LokyBackend)


def _client() -> Any:
    return getattr(get_active_backend()[0], "client", None)


def _run(n_threads: int, work: Callable[..., _Result], *arguments: object) -> _Result:
    # Keep a search within a task on its worker: Dask's backend would send it away again.
    backend = nullcontext() if _client() is None else parallel_config(backend="sequential")
    with backend, threads.limited(n_threads):
        return work(*arguments)


def _unchanged(value: object) -> object:
    return value
