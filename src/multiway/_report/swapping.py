"""Replacing some files of a folder all together, so that two runs' files are never mixed."""

from __future__ import annotations

import shutil
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from multiway.io._atomic import FATAL_SIGNALS, scratch_folder

Writer: TypeAlias = Callable[[Path], object]


def replace_together(
    folder: Path, writers: Mapping[str, Writer], earlier: Sequence[str], subfolder: str
) -> None:
    """Put new files in place of the `earlier` ones, and keep all else that the folder holds.

    The new files are all written first. Then the earlier ones all move out, and the new ones move
    in, each in the order given.
    """
    folder = folder.resolve()
    if not folder.exists():
        with scratch_folder(folder.parent) as scratch:
            (scratch / "new" / subfolder).mkdir(parents=True)
            _fill(scratch / "new", writers, folder)
            (scratch / "new").rename(folder)
        return
    with scratch_folder(folder) as scratch:
        old, new = scratch / "old", scratch / "new"
        _fill(new, writers, folder)
        (folder / subfolder).mkdir(exist_ok=True)
        leaving = [(folder / name, old / name) for name in earlier]
        _move_all([*leaving, *((new / name, folder / name) for name in writers)])


def _fill(new: Path, writers: Mapping[str, Writer], folder: Path) -> None:
    for name, write in writers.items():
        (new / name).parent.mkdir(parents=True, exist_ok=True)
        write(new / name)
        if (folder / name).exists():
            shutil.copymode(folder / name, new / name)


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Make all the moves or none. One fails on Windows if a spreadsheet has the file open."""
    made = []
    with _uninterrupted():
        try:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
                made.append((source, target))
        except BaseException:
            for source, target in reversed(made):
                target.replace(source)
            raise


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and the like until the block ends. Only the main thread can."""
    in_main = threading.current_thread() is threading.main_thread()
    numbers = [
        n for n in (signal.SIGINT, *FATAL_SIGNALS) if in_main and signal.getsignal(n) is not None
    ]
    caught: list[int] = []
    handlers = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for signalled in caught:
            signal.raise_signal(signalled)
