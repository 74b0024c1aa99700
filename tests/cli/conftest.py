import copy
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from cyclopts import App, ArgumentCollection
from scipy.io import savemat

from multiway._cli import main

_ASSEMBLED = {}


class Shell:
    """Runs commands in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, line, status=0):
        found = main(shlex.split(line))
        self.out, self.err = self._capsys.readouterr()
        assert found == status, self.err
        return self.out

    def json(self, line):
        return json.loads(self(f"{line} --json"), parse_constant=pytest.fail)

    def fit(self, line, *, blend=False):
        """Fit without the nested score and, unless the line says otherwise, one norm briefly."""
        quick = {"--alphas": 2, "--eps": 0.05, "--inner-folds": 2, "--norm": 0}
        if blend or "--model" in line:
            del quick["--norm"]
        flags = " ".join(f"{flag} {value}" for flag, value in quick.items() if flag not in line)
        return self.json(f"fit {line} --no-score {flags}")

    def error(self, line):
        assert self(line, status=2) == ""
        assert self.err.count("multiway: error: ") == 1
        return self.err.partition("multiway: error: ")[2]


@pytest.fixture(autouse=True, scope="module")
def _flags_are_assembled_once():
    """Reading a command's signature takes longer than most fits here, so each run gets a copy."""
    assemble, known = App.assemble_argument_collection, _ASSEMBLED

    def copied(app, **options):
        if options:
            return assemble(app, **options)
        if app.default_command not in known:
            known[app.default_command] = assemble(app)
        copies = {id(each): copy.copy(each) for each in known[app.default_command]}
        for each in copies.values():
            each.tokens = []
            each.children = ArgumentCollection(copies[id(child)] for child in each.children)
        return ArgumentCollection(copies.values())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(App, "assemble_argument_collection", copied)
        yield


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    return Shell(capsys)


@pytest.fixture
def write_table():
    def write(path, **columns):
        rows = [columns, *zip(*columns.values(), strict=True)]
        Path(path).write_text("".join(",".join(map(str, row)) + "\n" for row in rows), "utf-8")

    return write


@pytest.fixture
def write_again():
    """Write again.npy, with samples measured a second time. Those of a fit are not held out."""

    def write(X):
        again = X + np.random.default_rng(1).normal(0, 1e-4, X.shape)
        np.save("again.npy", again)
        return again

    return write


@pytest.fixture
def study(run, write_table):
    """Write x.mat, with its samples last, and labels.csv. Return X and the sides."""
    X = np.random.default_rng(0).normal(size=(48, 4, 5))
    side = np.tile(["left", "right"], 24)
    X[side == "right", 0] += 2
    savemat("x.mat", {"scans": np.moveaxis(X, 0, -1), "rate": 3.0})
    write_table("labels.csv", side=side, dose=X[:, 1].sum(axis=1), visit=np.arange(48) // 12)
    return X, side


@pytest.fixture
def scans(run, write_table):
    """Write x.npy, in float32 with more entries than samples, and y.csv. Return X."""
    X = np.random.default_rng(0).normal(size=(30, 4, 5, 3)).astype(np.float32)
    X[1::2, 1] += 1
    np.save("x.npy", X)
    write_table("y.csv", y=np.arange(30) % 2)
    return X
