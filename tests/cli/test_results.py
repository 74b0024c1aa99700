"""The folder of results, and the paths that reports and model files must not hold."""

import csv
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import accuracy_score

import multiway
from multiway._report import figures, tables

QUICK = "--norm 0 --alphas 2 --eps 0.05 --folds 2 --inner-folds 2"
FIT = f"fit x.mat labels.csv --target side {QUICK}"


@pytest.fixture(autouse=True)
def _only_one_figure(monkeypatch):
    render = figures.Drawing.render
    monkeypatch.setattr(figures, "_DPI", 20)
    monkeypatch.setattr(
        figures.Drawing,
        "render",
        lambda drawing, *rest: render(drawing, *rest) if drawing.title == "ROC curve" else None,
    )


def table(name, folder="out"):
    with open(f"{folder}/{name}.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, map(np.array, zip(*rows, strict=True)), strict=True))


def test_the_tables_hold_what_was_found(run, study, write_table):
    X, side = study
    write_table("labels.csv", side=side, dose=np.arange(48) % 7, visit=np.arange(48) // 12)
    flags = "--groups visit --covariates dose --axes region,time=0..2:s --scale per-entry"
    record = run.json(f"{FIT} {flags} --results out --out out/m.npz")
    found, model = table("predictions"), multiway.load("out/m.npz")
    assert found["observed"].tolist() == side.tolist()
    assert len(set(zip(found["group"], found["fold"], strict=True))) == 4
    assert accuracy_score(side, found["prediction"]) == record["score"]["value"]
    assert (
        (found["probability_right"].astype(float) > 0.5) == (found["prediction"] == "right")
    ).all()
    assert table("scores")["low"].astype(float)[0] == record["score"]["interval"][0]
    assert table("confusion")["count"].astype(int).sum() == 48
    assert table("covariates")["low"].astype(float) == record["model"]["covariates"][0]["low"]

    expected, coefficients = multiway.inspection.to_frame(model, X=X), table("coefficients")
    assert list(coefficients) == ["region", "time", "coefficient", "sd", "coefficient_per_sd"]
    for name in expected:
        np.testing.assert_array_equal(coefficients[name].astype(float), expected[name])
    dose = {"dose": np.arange(48) % 7}
    pattern = multiway.inspection.activation_pattern(model, X, covariates=dose)
    np.testing.assert_allclose(table("pattern")["pattern"].astype(float), pattern.ravel())
    factors, (spectrum, _) = table("factors"), multiway.inspection.mode_spectra(model)
    loadings = factors["loading"][factors["mode"] == "region"].astype(float)
    np.testing.assert_array_equal(loadings, spectrum.vectors.T.ravel())

    entries = table("significance")
    assert set(entries["region"][entries["p_value"].astype(float) <= 0.05]) == {"0"}
    assert record["significance"][0]["significant"] == ["0"]
    assert re.fullmatch(r"\(0, [\d.]+ s\)", record["significance"][-1]["significant"][0])
    assert Path("out/figures/roc_curve.pdf").read_bytes().startswith(b"%PDF")
    assert ">false positive rate<" in Path("out/figures/roc_curve.svg").read_text("utf-8")
    written = {path.relative_to("out").as_posix() for path in Path("out").rglob("*.*")}
    assert set(table("contents")["file"]) == written - {"contents.csv", "m.npz"}

    text, _, sources = Path("out/methods.txt").read_text("utf-8").partition("References")
    for fact in (
        "each visit whole",
        "adjusted for dose",
        f"NumPy {np.__version__}",
        "999 shuffles",
    ):
        assert fact in text
    assert set(re.findall(r" (\d{4})\)", text)) == set(re.findall(r"\((\d{4})\)\.", sources))


def test_predictions_keep_their_files_names_and_rows(run, study, write_table):
    X, _ = study
    os.mkdir("scans")
    names, kinds = [f"s{k}.npy" for k in range(48)], np.array(list("abc") * 16)
    for name, sample in zip(names, X, strict=True):
        np.save(f"scans/{name}", sample)
    write_table("y.csv", file=names, y=kinds)
    run(f"fit scans y.csv --classes a,c --shuffle {QUICK} --results out")
    found = table("predictions")
    rows = found["row"].astype(int) - 1
    assert found["name"].tolist() == [names[row] for row in rows] != sorted(found["name"])
    assert found["observed"].tolist() == kinds[rows].tolist()


def test_python_writes_the_same_tables(run, study):
    run(f"{FIT} --groups visit --results out --out m.npz")
    data = multiway.io.read_dataset("x.mat", "labels.csv", target="side", groups="visit")
    model = multiway.load("m.npz")
    found = multiway.evaluate(model, data.X, data.y, groups=data.groups, cv=2)
    multiway.report(model, "r.html", evaluation=found, X=data, results="python")
    for name in ("scores", "predictions", "group_scores", "coefficients", "significance"):
        assert Path(f"python/{name}.csv").read_bytes() == Path(f"out/{name}.csv").read_bytes()
    assert f"95% interval {found.interval[0]:.3f} to" in Path("r.html").read_text("utf-8")


def test_text_stays_text_and_large_tables_are_cut(run, study, write_table, monkeypatch):
    monkeypatch.setattr(tables, "MOST_ROWS", 7)
    write_table("y.csv", y=["=1+1", "é"] * 24)
    run(f"fit x.mat y.csv {QUICK} --results out --axes @a,b --coefficients coef.npy")
    assert set(table("predictions")["observed"]) == {"'=1+1", "é"}
    listed, coef = table("coefficients"), np.load("coef.npy")
    assert list(listed) == ["'@a", "b", "coefficient"]
    assert sorted(abs(listed["coefficient"].astype(float))) == sorted(abs(coef.ravel()))[-7:]
    np.testing.assert_array_equal(np.load("out/coefficients.npz")["coefficient"], coef)


def test_a_second_run_replaces_only_what_the_first_wrote(run, study):
    os.mkdir("out")
    Path("out/notes.txt").write_text("mine")
    run(f"{FIT} --results out")
    run(f"{FIT} --results out --no-score")
    assert not Path("out/predictions.csv").exists()
    assert not os.listdir("out/figures")
    assert Path("out/notes.txt").read_text() == "mine"

    for name in ("methods.txt", "scores.csv", "figures/mine.svg", "contents.csv"):
        Path("out", name).write_text("mine")
        assert name in run.error(f"{FIT} --results out")
        assert "Tuning" not in run.err
        assert Path("out", name).read_text() == "mine"
        os.remove(f"out/{name}")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--results labels.csv", "labels.csv"),
        ("--results a/b", "no folder a"),
        ("--results out --report out/report.html", "writes its own"),
        ("--results m.npz --out m.npz", "writes its own"),
        ("--refit-all", "--permutations"),
    ],
)
def test_bad_outputs_are_refused_first(run, study, flags, words):
    assert words in run.error(f"{FIT} {flags}")
    assert sorted(os.listdir()) == ["labels.csv", "x.mat"]


def test_no_absolute_path_is_passed_on(run, study, tmp_path, write_table):
    (home := tmp_path / "private name").mkdir()
    os.rename("x.mat", home / "x.mat")
    np.save(home / "mask.npy", np.arange(20).reshape(4, 5) > 1)
    write_table(home / "y.csv", y=["n/a", *study[1][1:]])
    words = [f"{home}/x.mat", f"{home}/y.csv", f"--mask={home}/mask.npy", "--out", f"{home}/m.npz"]
    record = run.json(f"fit {shlex.join(words)} {QUICK} --results {tmp_path}/out")
    assert str(home) in record["warnings"][0]
    run(f"inspect {shlex.quote(words[-1])} --report again.html")

    with np.load(home / "m.npz") as archive:
        texts = [str(archive[name].tolist()) for name in archive]
    texts += [path.read_text("utf-8") for path in Path("out").glob("*.*")]
    for text in [*texts, page := Path("again.html").read_text("utf-8")]:
        assert "private" not in text
        assert tmp_path.name not in text
    assert "multiway fit x.mat y.csv --mask=mask.npy --out m.npz" in page
