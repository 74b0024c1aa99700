"""How much memory a fit may take, and the refusal of one that needs more."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

# Up to this many bytes, the system is not asked, because that would slow down small fits.
_ALWAYS_FITS = 2**24
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
# What PyTorch, CUDA and its libraries say when they cannot allocate.
_DEVICE_IS_FULL = re.compile("out of memory|_STATUS_ALLOC_FAILED")


class Shortage(MemoryError):
    """A refusal whose message names the step, the sizes and a remedy."""


def available() -> float:
    """Return the bytes that this process can still allocate."""
    limits = [float(psutil.virtual_memory().available)]
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_DATA, used.data), (psutil.RLIMIT_AS, used.vms)):
            limit = process.rlimit(kind)[0]
            if limit != psutil.RLIM_INFINITY:
                limits.append(limit - taken)
        with suppress(OSError, ValueError):
            limits.append(int(_CONTAINER_LIMIT.read_text("ascii")) - (used.rss - used.shared))
    return max(0.0, min(limits))


def fits(n_bytes: float, free: Callable[[], float] | None = None) -> bool:
    """Tell whether there is room: on the host, or where `free` returns the bytes that are left."""
    return n_bytes <= _ALWAYS_FITS or n_bytes <= (free or available)()


def require(
    n_bytes: float, task: str, remedy: str, free: Callable[[], float] | None = None
) -> None:
    """Refuse a task that needs more memory than there is."""
    if not fits(n_bytes, free):
        raise Shortage(
            f"{task} needs about {_size(n_bytes)} of memory, and {_size((free or available)())} "
            f"is available. {remedy}"
        )


def how_many(wanted: int, bytes_each: float, free: Callable[[], float] | None = None) -> int:
    """Return how many of the wanted tasks to run at once, so that half the memory stays free."""
    if wanted * bytes_each <= _ALWAYS_FITS:
        return wanted
    return max(1, min(wanted, int((free or available)() / 2 / bytes_each)))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        is_named = type(error).__name__ == "OutOfMemoryError"
        if not (is_named or _DEVICE_IS_FULL.search(str(error))):
            raise
        raise Shortage(
            "The GPU's memory ran out. Free what else holds it, run fewer jobs at once, or use "
            "fewer or smaller samples. Or work on the CPU: keep X on the host, and give no device."
        ) from error


explains_device_shortage = _explained()
"""A decorator that makes a function raise a `Shortage` if a GPU's memory runs out."""


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.{1 if n_bytes >= 1e9 else 3}f} GB"
