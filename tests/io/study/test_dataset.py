"""`read_dataset` gives what the command line fits."""

import inspect
import re
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from multiway import TraceNormRegressor
from multiway.io import read_dataset
from tests.released.cases import run

X = np.random.default_rng(0).normal(size=(12, 2, 3))
KIND, AGE, SITE = np.tile(["a", "b", "c"], 4), 20.5 + np.arange(12), np.arange(12) // 6 + 1


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.moveaxis(X, 0, -1))
    rows = [("kind", "age", "site"), *zip(KIND, AGE, SITE, strict=True)]
    Path("y.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def test_columns_by_name_or_number():
    data = read_dataset(
        "x.npy", "y.csv", target=1, groups=3, covariates="AGE", categorical=["site"]
    )
    assert_array_equal(data.X, X)
    assert (data.y.tolist(), data.groups.tolist()) == (KIND.tolist(), SITE.tolist())
    assert_array_equal(data.covariates["age"], AGE, strict=True)
    assert data.covariates["site"].tolist() == ["1"] * 6 + ["2"] * 6
    assert repr(data) == "<Dataset of 12 samples of shape (2, 3): classification of kind>"


@pytest.mark.parametrize("in_place", [False, True])
def test_rows_stay_together_when_chosen_and_shuffled(in_place):
    mask = np.array([[1, 0, 1], [1, 1, 0]])
    columns = {"target": "kind", "groups": "site", "covariates": ["age"], "classes": ["a", "c"]}
    data = read_dataset("x.npy", "y.csv", **columns, mask=mask, shuffle=True, in_place=in_place)
    rows = (data.covariates["age"] - AGE[0]).astype(int)
    assert rows.tolist() != sorted(rows) == np.flatnonzero(KIND != "b").tolist()
    assert isinstance(data.X, np.ndarray) != in_place
    assert_array_equal(np.asarray(data.X), X[rows] * mask)
    assert (data.y.tolist(), data.groups.tolist()) == (KIND[rows].tolist(), SITE[rows].tolist())


def test_the_vectors_of_x_go_straight_to_fit():
    np.savez("all.npz", X=X, y=X[:, 0, 0])
    data = read_dataset(Path("all.npz"))
    assert (data.task, data.groups, data.covariates) == ("regression", None, None)
    model = TraceNormRegressor().fit(data.X, data.y, covariates=data.covariates)
    assert model.score(X, X[:, 0, 0]) > 0.99


def test_every_keyword_is_a_flag():
    names = list(inspect.signature(read_dataset).parameters)[2:]
    flags = re.findall(r"--[a-z0-9-]+", run("fit --help"))
    assert {f"--{name.replace('_', '-')}" for name in names} <= set(flags)


def test_bad_input():
    with pytest.raises(TypeError, match="X must be the path of a file; got ndarray"):
        read_dataset(X, "y.csv")
    with pytest.raises(ValueError, match=r"x\.npy holds no labels"):
        read_dataset("x.npy")
    with pytest.raises(ValueError, match="kind, age, site"):
        read_dataset("x.npy", "y.csv")
    with pytest.raises(ValueError, match="ordinal, survival; got 'ranking'"):
        read_dataset("x.npy", "y.csv", target="age", task="ranking")


def test_subjects_are_read_beside_the_groups(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(48.0).reshape(12, 2, 2))
    rows = [f"s{k // 4},{k % 2},{'abc'[k % 3]},here" for k in range(12)]
    (tmp_path / "l.csv").write_text("\n".join(["Subject,run,y,site", *rows]))
    read = partial(read_dataset, tmp_path / "x.npy", tmp_path / "l.csv")
    with warnings.catch_warnings(action="error"):
        data = read(within="subject", classes="a,b", shuffle=True)
    assert data.within.tolist() == [f"s{int(sample[0, 0]) // 16}" for sample in data.X]
    assert (data.covariates, data.description["within"]) == (None, "Subject")
    for options, message in [
        ({"within": "y", "target": "y"}, "names the target"),
        ({"within": "subject", "covariates": "SUBJECT"}, "covariate too"),
        ({"within": "site"}, "only one value"),
        ({"within": "subject,y,run", "target": "site"}, "too many"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(groups="run", **options)


def test_each_option_is_a_documented_keyword():
    keywords = set(inspect.signature(read_dataset).parameters)
    headings = re.findall(r"^(\w[\w, ]*) : ", inspect.getdoc(read_dataset), re.MULTILINE)
    assert keywords == {name for heading in headings for name in heading.split(", ")}
    with pytest.raises(TypeError, match=r"read_dataset.*'fitted'"):
        read_dataset("x.npy", fitted=None)
