"""Tasks that this process starts on at once, and that workers join when they are ready.

A worker needs a second or two for its imports, which is longer than many fits take. joblib would
leave this process idle meanwhile, and afterwards too.
"""

from __future__ import annotations

import mmap
import os
import pickle
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import cloudpickle
from joblib.externals.loky import ProcessPoolExecutor
from sklearn import config_context, get_config

_Result = TypeVar("_Result")

# Work that is done within these seconds does not pay even for launching a process.
_PATIENCE = 0.25
# About the time that a new worker spends on its imports.
_START_SECONDS = 2.0
# A worker that has had no task for these seconds exits, as joblib's do.
_IDLE_SECONDS = 300
_ALIGNMENT = 64

_idle: deque[Any] = deque()
"""Executors of one process each, which have served before."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def share(
    work: Callable[..., _Result], shared: object, tasks: Sequence[tuple[object, ...]], n_jobs: int
) -> Iterator[_Result]:
    """Yield `work(shared, *task)` in order, from this process and up to `n_jobs - 1` others."""
    n_jobs = min(n_jobs, len(tasks))
    team = _Team(work, shared, tasks)
    threads = [threading.Thread(target=team.employ, daemon=True) for _ in range(n_jobs - 1)]
    try:
        for thread in threads:
            thread.start()
        for result in team.results:
            while not result.done() and (index := team.claim()) is not None:
                team.results[index].set_result(work(shared, *tasks[index]))
            if not team.finishes(result):
                team.ended.result()
            yield result.result()
    finally:
        team.end()
        try:
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
        finally:
            team.parcel.discard()


class _Team(Generic[_Result]):
    """The tasks of one call, which jobs claim in order."""

    def __init__(
        self, work: Callable[..., _Result], shared: object, tasks: Sequence[tuple[object, ...]]
    ) -> None:
        self.parcel = _Parcel((work, shared, get_config(), warnings.filters))
        self.results: list[Future[_Result]] = [Future() for _ in tasks]
        self.ended: Future[None] = Future()
        """Done once no more results are wanted. It holds a worker's error, if that is why."""
        self._tasks, self._unclaimed = tasks, deque(range(len(tasks)))
        self._lock = threading.Lock()

    def claim(self) -> int | None:
        """Return the number of a task that no job has yet, if there is one."""
        with self._lock:
            return self._unclaimed.popleft() if self._unclaimed else None

    def end(self, error: BaseException | None = None) -> None:
        with self._lock:
            self._unclaimed.clear()
            if self.ended.done():
                return
            if error is None:
                self.ended.set_result(None)
            else:
                self.ended.set_exception(error)

    def employ(self) -> None:
        """Hand tasks to one worker, in a thread, from when it is ready."""
        if not self._outlasts_a_start():
            return
        executor, is_free = None, False
        try:
            executor = _executor()
            # Opening the parcel makes the imports, so a claimed task starts at once.
            is_free = self.finishes(executor.submit(_run, *self.parcel.address(), None))
            while is_free and (index := self.claim()) is not None:
                future = executor.submit(_run, *self.parcel.address(), self._tasks[index])
                if is_free := self.finishes(future):
                    self.results[index].set_result(future.result())
        except BaseException as error:
            is_free = False
            self.end(error)
        if is_free:
            _idle.append(executor)
        elif executor is not None:
            executor.shutdown(wait=False, kill_workers=True)

    def _outlasts_a_start(self) -> bool:
        """Wait until a new worker is likely to find tasks left; return False if it never is."""
        start = time.perf_counter()
        while not wait([self.ended], _PATIENCE).done and self._unclaimed:
            n_done = sum(result.done() for result in self.results)
            spent = time.perf_counter() - start
            if _idle or spent * len(self._unclaimed) > _START_SECONDS * n_done:
                return True
        return False

    def finishes(self, future: Future[Any]) -> bool:
        """Wait for a result, unless the work ends first. A failure is raised."""
        wait([future, self.ended], return_when=FIRST_COMPLETED)
        if is_done := future.done():
            future.result()
        return is_done


class _Parcel:
    """A value whose arrays reach all workers through one file, which is written on demand."""

    def __init__(self, value: object) -> None:
        # The value is pickled before work on it starts to fill its caches. No array is copied.
        self._buffers: list[pickle.PickleBuffer] = []
        self._pickled: bytes = cloudpickle.dumps(value, 5, buffer_callback=self._buffers.append)
        self._path: Path | None = None
        self._spans: list[slice] = []
        self._lock = threading.Lock()

    def address(self) -> tuple[Path, list[slice]]:
        """Return the file, and where the pickle and each of its arrays lie in it."""
        with self._lock:
            if self._path is None:
                folder = os.environ.get("JOBLIB_TEMP_FOLDER")
                handle, name = tempfile.mkstemp(prefix="multiway-", dir=folder)
                self._path = Path(name)
                with open(handle, "wb") as file:
                    for part in (memoryview(self._pickled), *(b.raw() for b in self._buffers)):
                        file.write(bytes(-file.tell() % _ALIGNMENT))
                        self._spans.append(slice(file.tell(), file.tell() + len(part)))
                        file.write(part)
            return self._path, self._spans

    def discard(self) -> None:
        if self._path is not None:
            # Windows refuses while a worker still maps the file.
            with suppress(PermissionError):
                self._path.unlink()


def _executor() -> Any:
    """Return an idle executor whose worker is alive or can be restarted, or else a new one."""
    with suppress(IndexError):
        while True:
            executor = _idle.pop()
            # A broken executor refuses tasks.
            with suppress(RuntimeError):
                executor.submit(int)
                return executor
    return ProcessPoolExecutor(1, timeout=_IDLE_SECONDS)


def _run(path: Path, spans: list[slice], task: tuple[object, ...] | None) -> Any:
    """In a worker, open a parcel and do the task, if any, with the caller's settings."""
    with path.open("rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    pickled, *buffers = (content[span] for span in spans)
    work, shared, config, filters = pickle.loads(pickled, buffers=buffers)
    if task is None:
        return None
    with config_context(**config), warnings.catch_warnings():
        warnings.filters = filters
        return work(shared, *task)
