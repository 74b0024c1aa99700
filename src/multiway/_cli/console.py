"""What a command says: results on standard output, and the rest on standard error."""

from __future__ import annotations

import io
import json
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from multiway._base.names import legible
from multiway._workflow import log

if TYPE_CHECKING:
    from multiway._workflow.outputs import RecordType, Result


def escape_unwritable() -> None:
    """Spell out what the streams' encoding lacks, as in \\u03b1, instead of failing.

    Windows gives redirected output an encoding such as cp1252.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def keep_exact(table: str) -> None:
    """Make redirected output able to hold a table, in which an escape would be another label."""
    stream = sys.stdout
    if not isinstance(stream, io.TextIOWrapper) or stream.isatty():
        return
    if table.encode(stream.encoding, "replace").decode(stream.encoding) != table:
        say(f"The table is written in UTF-8, since {stream.encoding} lacks some of its characters.")
        stream.reconfigure(encoding="utf-8")
        # As with --out, a byte-order mark tells Excel.
        stream.write("\N{ZERO WIDTH NO-BREAK SPACE}")


def say(message: str) -> None:
    """Print a line above any progress bar."""
    from tqdm import tqdm

    tqdm.write(legible(message), sys.stderr)


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def talking() -> Iterator[None]:
    """Print progress, and each distinct warning as one plain line."""
    seen: set[str] = set()

    def show(message: object, *_: object, **__: object) -> None:
        line = " ".join(str(message).split())
        if line not in seen:
            seen.add(line)
            say(f"multiway: warning: {line}")

    handler, level = _Progress(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = show
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def run(
    work: Callable[[], Result[RecordType]],
    as_text: Callable[[Result[RecordType]], str],
    *,
    as_json: bool,
) -> None:
    """Do the work and print its result, even if a file of it could not be written."""
    from multiway._base import threads
    from multiway._report.record import plain
    from multiway._workflow.outputs import NotWritten

    def show(result: Result[RecordType]) -> None:
        _print(json.dumps(plain(result.record), indent=2) if as_json else as_text(result))

    try:
        with threads.limited():
            result = work()
    except NotWritten as error:
        show(error.result)
        raise
    show(result)


def wrote(result: Result[Any]) -> list[str]:
    return [f"Wrote {', '.join(map(str, result.written))}"] if result.written else []


def _print(text: str) -> None:
    try:
        print(legible(text), flush=True)
    except OSError as error:
        # Python flushes once more when it exits, and that would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise OSError(error.errno, error.strerror, "standard output") from None
