"""A progress bar that parallel workers can share."""

from __future__ import annotations

import threading
from functools import partial
from typing import Any, Self

from tqdm.auto import tqdm


class Progress:
    """Counts fits, or other units, on a terminal or in a notebook, but never in a redirected log.

    A copy that is sent to another process is silent.
    """

    def __init__(self, total: int | None, label: str, *, show: bool, unit: str = "fit") -> None:
        self._bar = None
        if show:
            self._bar = tqdm(total=total, desc=label, unit=unit, leave=False, disable=None)
        self._lock = threading.Lock()

    def advance(self, count: int = 1) -> None:
        if self._bar is not None:
            with self._lock:
                self._bar.update(count)

    def reach(self, count: int) -> None:
        """Catch up with work that was finished elsewhere."""
        if self._bar is not None:
            with self._lock:
                self._bar.update(max(0, count - self._bar.n))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Progress, 0, "", show=False), ()
