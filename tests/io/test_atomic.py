"""An interrupted write leaves the previous file intact."""

import os
import signal
import subprocess
import sys

import pytest

from multiway.io._atomic import atomic_path

posix = pytest.mark.skipif(os.name != "posix", reason="needs links and permissions")


def test_replaces_the_file_and_keeps_the_suffixes(tmp_path):
    path = tmp_path / "coef.nii.gz"
    path.write_text("old")
    with atomic_path(str(path)) as temporary:
        assert temporary.suffixes == path.suffixes
        temporary.write_text("new")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


def test_an_interruption_leaves_only_the_previous_file(tmp_path):
    path = tmp_path / "model.npz"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as temporary:  # noqa: PT012
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["absent/out.csv", ""])
def test_errors_name_the_path_that_was_given(tmp_path, name):
    with pytest.raises(OSError, match="folder") as caught, atomic_path(tmp_path / name):
        pass
    assert caught.value.filename == str(tmp_path / name)


@posix
def test_links_and_permissions_stay(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    with atomic_path(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new", 0o640)


@posix
def test_a_pipe_is_written_in_place(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with atomic_path(tmp_path / "pipe") as temporary:
        assert temporary.is_fifo()


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_fatal_signal_leaves_only_the_previous_file(tmp_path, name):
    path = tmp_path / "model.npz"
    path.write_text("old")
    code = f"""
import signal, sys
from multiway.io._atomic import atomic_path
signal.signal(signal.{name}, signal.SIG_DFL)
with atomic_path(sys.argv[1]) as temporary:
    temporary.write_text("half")
    signal.raise_signal(signal.{name})
"""
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -getattr(signal, name)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, print])
def test_the_programs_own_handler_stays(tmp_path, handler):
    before = signal.signal(signal.SIGTERM, handler)
    with atomic_path(tmp_path / "file") as temporary:
        temporary.touch()
        during = signal.getsignal(signal.SIGTERM)
    assert signal.signal(signal.SIGTERM, before) is handler
    assert (during is handler) == (handler is not signal.SIG_DFL)


@posix
def test_a_file_is_private_while_written_and_ordinary_afterwards(tmp_path):
    (tmp_path / "ordinary").touch()
    with atomic_path(tmp_path / "file") as temporary:
        temporary.touch()
        # Windows takes exactly 0o700 for a list of rights that the file would keep.
        assert temporary.parent.stat().st_mode & 0o1777 == 0o1700
    assert (tmp_path / "file").stat().st_mode == (tmp_path / "ordinary").stat().st_mode
