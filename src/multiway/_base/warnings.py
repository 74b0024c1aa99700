"""The library's warnings: attributed to the caller's own line, or recorded for each task.

`ConvergenceWarning` is in `_base.scikit`, so that this module does not import scikit-learn.
"""

from __future__ import annotations

import inspect
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

_THREAD = threading.local()
_INSIDE = ("multiway.", "contextlib")


class MultiwayWarning(UserWarning):
    """The base class of every warning that this library gives.

    Attributes
    ----------
    brief : str
        The message, without any numbers that differ from fold to fold.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=MultiwayWarning):
    ...     warnings.warn("This one is not shown.", MultiwayWarning)
    """

    @property
    def brief(self) -> str:
        return str(self)


class AlphaGridWarning(MultiwayWarning):
    """Cross-validation chose an alpha at either end of its grid, or found nothing to predict.

    Examples
    --------
    >>> import warnings
    >>> from multiway import TensorRegressor
    >>> rng = np.random.default_rng(0)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = TensorRegressor().fit(rng.normal(size=(40, 3, 4)), rng.normal(size=40))
    >>> issubclass(caught[0].category, AlphaGridWarning)
    True
    """

    brief = "The best alpha was at an end of the grid."


class NoSignalWarning(AlphaGridWarning):
    """The default model predicts held-out samples no better than a model without X."""

    brief = "Tuning found no model that predicts better than one without X."


class FarSamplesWarning(MultiwayWarning):
    """New samples are far larger or smaller than those of the fit."""

    brief = "Some held-out samples are far larger or smaller than the rest."


class LeftOutSamplesWarning(MultiwayWarning):
    """The default model gave no weight to training samples that lie far from all the others."""

    brief = "Some training samples lie far from all the others, and were left out of the fit."
    rows: Sequence[int] = ()


class UnevenTargetsWarning(MultiwayWarning):
    """Several targets share one penalty, although their spreads differ widely."""

    brief = (
        "The targets differ in spread, and one penalty neglects the narrow ones. If their units "
        "differ, standardise them, or use the default model."
    )


class EmptySampleWarning(MultiwayWarning):
    """The imputer met samples with no observed value. It numbers them within its own input."""

    brief = "Nothing is observed in some samples, so their predictions tell nothing."


def warn(message: str | Warning, category: type[MultiwayWarning] = MultiwayWarning) -> None:
    """Warn at the first stack frame outside this package and the wrappers of its decorators."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def noted() -> Iterator[list[str]]:
    """Yield a list that gains a line for each distinct warning of ours. All are still shown."""
    lines: list[str] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def note(message: Warning | str, *details: Any, **more: Any) -> None:
            line = " ".join(str(message).split())
            # The imputer counts within a fold or a shuffle, so the commands name these themselves.
            if line in lines or isinstance(message, EmptySampleWarning):
                return
            if isinstance(message, MultiwayWarning):
                lines.append(line)
            show(message, *details, **more)

        warnings.showwarning = note
        yield lines


@contextmanager
def withheld(*categories: type[MultiwayWarning]) -> Iterator[list[Warning]]:
    """Yield a list that gets the warnings of these classes. All others are still shown."""
    kept: list[Warning] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def sort(message: Warning | str, *details: Any, **more: Any) -> None:
            if isinstance(message, categories):
                kept.append(message)
            else:
                show(message, *details, **more)

        warnings.showwarning = sort
        yield kept


@contextmanager
def recorded() -> Iterator[list[Warning]]:
    """Yield a list that gets this thread's warnings, which are then not shown."""
    outer, _THREAD.log = getattr(_THREAD, "log", None), []
    try:
        with routed():
            yield _THREAD.log
    finally:
        _THREAD.log = outer


@contextmanager
def routed() -> Iterator[None]:
    """Send each warning to its thread's record, if it has one.

    Threads restore the warning filters in any order, so this must enclose all that record.
    """
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = partial(_route, warnings.showwarning)
        yield


def _route(show: Callable[..., None], message: object, *details: object, **more: object) -> None:
    log = getattr(_THREAD, "log", None)
    if log is None:
        show(message, *details, **more)
    else:
        log.append(message)
