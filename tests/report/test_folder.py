"""A folder of results holds one run, whatever stops the next."""

import errno
import itertools
import os
import signal
from functools import partial
from pathlib import Path

import pytest

from multiway._report import folder
from multiway._workflow.outputs import NotWritten, write_all
from multiway.io._atomic import write_bytes

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, permissions and signals")
NAMES = {
    b"old": ["report.html", "methods.txt", "scores.csv", "figures/a.svg"],
    b"new": ["report.html", "methods.txt", "factors.csv", "figures/b.svg"],
}


def write(place, run):
    files = {name: folder.File("", run) for name in NAMES[run]}
    model = (place / "m.npz", partial(write_bytes, content=run))
    write_all(None, model, results=(place, lambda path, others: folder.write(path, files, others)))


def state(place):
    files = (path for path in place.rglob("*") if path.is_file() and ".multiway-" not in str(path))
    return {path.relative_to(place).as_posix(): path.read_bytes() for path in files}


def prepared(place, mine):
    write(place, b"old")
    (place / mine).parent.mkdir(exist_ok=True)
    (place / mine).write_bytes(b"mine")
    return place


def stop_at(patch, step, stop):
    """Call `stop` just before the renaming of that number."""
    replace, steps = os.replace, itertools.count()

    def counted(*paths):
        if next(steps) == step:
            stop()
        replace(*paths)

    patch.setattr(os, "replace", counted)


def fill_the_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


@pytest.fixture
def _ctrl_c_interrupts():
    """A shell has its background jobs ignore it."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.mark.usefixtures("_ctrl_c_interrupts")
@pytest.mark.parametrize("mine", ["notes.txt", "drafts/notes.txt"])
@pytest.mark.parametrize("stop", [fill_the_disk, partial(signal.raise_signal, signal.SIGINT)])
def test_a_failure_at_any_step_leaves_one_whole_run(tmp_path, monkeypatch, mine, stop):
    expected = prepared(tmp_path / "expected", mine)
    old = state(expected)
    write(expected, b"new")
    new = state(expected)
    assert set(new) == {*NAMES[b"new"], "contents.csv", "m.npz", mine}
    for step in itertools.count():
        place = prepared(tmp_path / str(step), mine)
        with monkeypatch.context() as patch:
            stop_at(patch, step, stop)
            try:
                write(place, b"new")
                break
            except (NotWritten, KeyboardInterrupt):
                pass
        assert state(place) in (old, new)
        assert not list(tmp_path.rglob(".multiway-*"))
    assert step > len(NAMES[b"new"])


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("name", "mine"),
    [("SIGKILL", "notes.txt"), ("SIGTERM", "drafts/notes.txt")],
)
def test_a_kill_mixes_no_runs_and_stops_no_later_one(tmp_path, monkeypatch, name, mine):
    for step in (0, 5, 6, 9, 12, 14, 17):
        place = prepared(tmp_path / str(step), mine)
        old, child = state(place), os.fork()
        if not child:
            try:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                stop_at(monkeypatch, step, partial(signal.raise_signal, getattr(signal, name)))
                write(place, b"new")
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        left = state(place)
        write(place, b"new")
        new = state(place)
        assert left[mine] == new[mine] == b"mine"
        assert left.items() <= old.items() or left.items() <= new.items()
        if name == "SIGTERM" or "report.html" in left:
            assert left in (old, new)


@posix
def test_links_and_permissions_stay(tmp_path):
    real, link = prepared(tmp_path / "real", "figures/mine.png"), tmp_path / "link"
    (tmp_path / "ordinary").mkdir()
    assert real.stat().st_mode == (tmp_path / "ordinary").stat().st_mode
    link.symlink_to(real)
    (real / "shortcut").symlink_to("../ordinary")
    real.chmod(0o750)
    (real / "methods.txt").chmod(0o600)
    write(link, b"new")
    assert (link.readlink(), (real / "shortcut").readlink()) == (real, Path("../ordinary"))
    assert [path.stat().st_mode & 0o777 for path in (real, real / "methods.txt")] == [0o750, 0o600]
    assert (state(real)["methods.txt"], state(real)["figures/mine.png"]) == (b"new", b"mine")


def test_the_working_folder_stays_the_same_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(prepared(tmp_path / "here", "notes.txt"))
    write(Path(), b"new")
    assert Path("report.html").read_bytes() == b"new"
    assert Path("notes.txt").read_bytes() == b"mine"
