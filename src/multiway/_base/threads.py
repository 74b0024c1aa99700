"""How a call uses the processor's cores.

The threads of BLAS spin while they wait for work. NumPy's and SciPy's wheels each bring their own,
so small calls that alternate between the two run up to 38 times slower than on one thread. Either
set alone is several times slower once another program wants a core.

So BLAS gets one thread during every call into the library. Large work is cut into parts instead,
for helper threads that sleep while they wait. The user's BLAS setting limits their number.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

# threadpoolctl only finds the libraries that are loaded, and this loads both.
import scipy.linalg  # noqa: F401
from joblib import cpu_count
from threadpoolctl import LibController, ThreadpoolController

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")

_ALLOWED: ContextVar[int | None] = ContextVar("allowed_threads", default=None)


def allowed() -> int:
    """Return how many threads the running call may use."""
    return _ALLOWED.get() or 1


@contextmanager
def limited(n_threads: int | None = None) -> Iterator[None]:
    """Give BLAS one thread, and restore its setting afterwards.

    `n_threads` becomes the number that is `allowed`. By default that stays as an enclosing call
    set it, or else is the number that BLAS had.
    """
    with _BLAS.on_one_thread() as n_blas_threads:
        token = _ALLOWED.set(n_threads or _ALLOWED.get() or min(n_blas_threads, _n_cores()))
        try:
            yield
        finally:
            _ALLOWED.reset(token)


single_threaded_blas = limited()
"""A decorator that runs a function within `limited`. Every public one that uses BLAS needs it."""


def map_parts(work: Callable[[_Part], _Result], parts: Sequence[_Part]) -> list[_Result]:
    """Return `work(part)` for each part, from this thread and a helper for each further part.

    This thread also does the parts that no helper has started, so it never waits for a busy one.
    """
    futures = [_offer(work, part) for part in parts[1:]]
    results = [work(parts[0])]
    for part, future in zip(parts[1:], futures, strict=True):
        results.append(work(part) if future.cancel() else future.result())
    return results


def _offer(work: Callable[[_Part], _Result], part: _Part) -> Future[_Result]:
    # The context carries NumPy's `errstate`. MKL's limit holds for one thread only, so set it anew.
    context, limited_work = copy_context(), single_threaded_blas(work)
    try:
        return _helpers(os.getpid()).submit(lambda: context.run(limited_work, part))
    except RuntimeError:
        # Python starts no helpers once the main thread has ended, so the part stays unstarted.
        return Future()


class _Blas:
    """The settings of the BLAS libraries, which calls from several threads may limit at once.

    OpenBLAS usually has one setting for the process, which the last call to end restores. Other
    libraries have one for each thread, which each call restores for itself.
    """

    def __init__(self) -> None:
        self._controller = ThreadpoolController().select(user_api="blas")
        self._lock = threading.Lock()
        self._n_calls = 0
        self._process_settings: dict[LibController, int] = {}

    @contextmanager
    def on_one_thread(self) -> Iterator[int]:
        """Yield the least number of threads that a library had."""
        thread_settings: dict[LibController, int] = {}
        try:
            with self._lock:
                self._n_calls += 1
                libraries = self._controller.lib_controllers
                settings = {library: library.num_threads or 1 for library in libraries}
                threaded = [library for library in libraries if settings[library] > 1]
                for library in threaded:
                    if getattr(library, "threading_layer", None) == "pthreads":
                        self._process_settings.setdefault(library, settings[library])
                    else:
                        thread_settings[library] = settings[library]
                self._apply(dict.fromkeys(threaded, 1))
            yield min(settings.values(), default=1)
        finally:
            with self._lock:
                self._n_calls -= 1
                self._apply(thread_settings)
                if self._n_calls == 0:
                    self._apply(self._process_settings)
                    self._process_settings.clear()

    def _apply(self, settings: dict[LibController, int]) -> None:
        if not settings:
            return
        # Once a thread has changed OpenBLAS, threadpoolctl ignores all others until that thread
        # leaves a block of limits. This block limits nothing, and only serves that purpose.
        with self._controller.select(filepath=[]).limit():
            for library, n_threads in settings.items():
                library.set_num_threads(n_threads)


_BLAS = _Blas()


@cache
def _n_cores() -> int:
    """Return the cores that this process may use, which a container's quota can make fewer."""
    return int(cpu_count())


@cache
def _helpers(process_id: int) -> ThreadPoolExecutor:
    """Return this process's helpers: a forked one has none of its parent's threads."""
    return ThreadPoolExecutor(_n_cores(), thread_name_prefix="multiway")
