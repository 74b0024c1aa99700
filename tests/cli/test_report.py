import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import multiway
from multiway._report import figures
from multiway._workflow import fitting

OF_CLASSES = ["Confusion matrix", "ROC curve", "Calibration"]
OF_MODEL = ["Activation pattern", "Coefficients", "Factors"]


def titles(path):
    return re.findall(r'<img alt="(.*?)"', Path(path).read_text("utf-8"))


@pytest.fixture(autouse=True)
def _small_images(monkeypatch):
    monkeypatch.setattr(figures, "_DPI", 20)


def test_the_report_is_complete_and_keeps_text_as_text(run, study, write_table):
    write_table("y.csv", **{"<i>t</i>": ["<b>x</b>", r"$\bad{$"] * 24})
    line = "fit x.mat y.csv --norm latent --alphas 2 --eps 0.2 --folds 2 --inner-folds 2"
    line += " --report r.html --stability 2"
    record = run.json(line)
    page = Path("r.html").read_text("utf-8")
    assert titles("r.html") == [*OF_CLASSES, *OF_MODEL, "Stability"]
    assert "<b>x" not in page
    assert "<i>t" not in page
    for fact in ("&lt;b&gt;x&lt;/b&gt;", "Certificate", line, f"{record['score']['value']:.3f}"):
        assert fact in page
    assert record["warnings"][0][:20] in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="(.{5})', page))


def test_a_figure_that_fails_does_not_lose_the_report(run, study, monkeypatch):
    def fail(*_, **__):
        raise ImportError("It needs an extra.")

    monkeypatch.setattr("multiway.plot.coefficients", fail)
    run.fit("x.mat labels.csv --target dose --model cp --rank 1 --out model.npz")
    run("inspect model.npz --report r.html")
    assert titles("r.html") == ["Factors"]
    for fact in ("No certificate", "has not been scored", "It needs an extra."):
        assert fact in Path("r.html").read_text("utf-8")


def test_the_report_of_compare(run, study):
    run("compare x.mat labels.csv --target side --models flat,chance --report r.html")
    assert titles("r.html") == [*OF_CLASSES, "Comparison"]
    assert "No: the flat model scores highest." in Path("r.html").read_text("utf-8")


def test_demo(run, monkeypatch):
    monkeypatch.setattr(figures.Drawing, "render", lambda *_: None)
    monkeypatch.setattr(
        fitting, "FoldOptions", partial(fitting.FoldOptions, folds=3, inner_folds=2)
    )
    text = run("demo")
    assert float(re.search(r"Better than chance: accuracy (\d\.\d+)", text)[1]) > 0.9
    assert all(word in text for word in ("flat", "TensorClassifier", "row: ", "column: "))
    assert Path("multiway-demo.html").exists()


def test_the_report_from_python(run, study, monkeypatch):
    def render(drawing, _):
        return figures.Image(drawing.title, "", 1, "", {})

    monkeypatch.setattr(figures.Drawing, "render", render)
    data = multiway.io.read_dataset("x.mat", "labels.csv", target="side", covariates="dose")
    model = multiway.TraceNormClassifier().fit(data.X, data.y, covariates=data.covariates)
    scores = multiway.compare(data.X, data.y, models={"mine": model}, cv=2, verbose=0)
    multiway.report(model, "r.html", evaluation=scores, X=data)
    assert titles("r.html") == [*OF_CLASSES, *OF_MODEL]
    for fact in ("48 samples of shape 4", "dose, per unit", f"{scores.evaluation().score:.3f}"):
        assert fact in Path("r.html").read_text("utf-8")

    run.fit("x.mat labels.csv --target dose --out model.npz")
    run("inspect model.npz --report command.html")
    multiway.report("model.npz", "r.html")
    assert Path("r.html").read_bytes() == Path("command.html").read_bytes()

    with pytest.raises(ValueError, match=r"end its name in \.html"):
        multiway.report(model, "r.pdf")
    with pytest.raises(ValueError, match=r"fitted on \(4, 5\)"):
        multiway.report(model, "r.html", X=np.swapaxes(data.X, 1, 2))
    with pytest.raises(ValueError, match="2 modes"):
        multiway.report(model, "r.html", mode_names=["row"])
    with pytest.raises(TypeError, match="the model first"):
        multiway.report("r.html", model)


def test_the_default_model_is_told_in_the_users_words_and_claims_no_certificate(run):
    X = np.random.default_rng(0).normal(size=(80, 3, 30))
    X += gaussian_filter(3 * X, (0, 0, 2))
    model = multiway.TensorRegressor().fit(X, X.sum(axis=(1, 2)) + 10 * np.cos(np.arange(80) ** 2))
    multiway.save(model, "m.npz")
    assert "mode 1" in run("inspect m.npz")
    multiway.report("m.npz", "r.html", mode_names=["channels", "times"])
    page = Path("r.html").read_text("utf-8")
    assert re.search("times [a-z ]*smoothed over", page)
    assert "No certificate" in page
    assert not {"Tuning", "Spectra"} & set(titles("r.html"))
