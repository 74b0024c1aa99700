"""Writing a file so that readers see all of the old one or all of the new one."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

# These end Python at once, without running its `finally` blocks. Windows has no SIGHUP.
FATAL_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same name, which replaces `path` if the block succeeds.

    A link keeps pointing at its file, and a file that is replaced keeps its permissions. Every
    `OSError`, such as that of a full disk, has `path` as its `filename`.
    """
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "This is a folder; give a file name", str(path))
    try:
        if path.exists() and not path.is_file():
            # A pipe or a device has no contents to protect, and must stay what it is.
            yield path
            return
        target = path.resolve()
        # Renaming is atomic only within one file system.
        with scratch_folder(target.parent) as folder:
            temporary = folder / path.name
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
    except OSError as error:
        cause = f"{error.strerror or error}; choose a writable folder with enough free space"
        raise OSError(error.errno, cause, str(path)) from error


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a new folder that is removed afterwards, even if a signal ends the process.

    A signal that the program handles or ignores is left to it. Only the main thread can catch one.
    """
    folder = parent / f".multiway-{secrets.token_hex(8)}"

    def remove_and_die(number: int, frame: FrameType | None) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    in_main = threading.current_thread() is threading.main_thread()
    unhandled = [n for n in FATAL_SIGNALS if in_main and signal.getsignal(n) is signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, remove_and_die)
    try:
        # Private on POSIX. On Windows, exactly 0o700 would close the files to others for good.
        folder.mkdir(mode=0o1700)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
