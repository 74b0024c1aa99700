"""Covariates, losses and penalty terms, from `fit` to `predict`."""

import numpy as np
import pytest

import multiway

RNG = np.random.default_rng(0)
X = RNG.normal(size=(48, 3, 4))
AGE, SITE = RNG.uniform(20, 80, 48).round(1), np.arange(48) % 3 + 1
Y = X[:, 0, 0] + 0.1 * AGE + 2 * (SITE == 2)
FIT = "x.npy people.csv --target y"


@pytest.fixture(autouse=True)
def _files(run, write_table):
    np.save("x.npy", X)
    counts, kind = np.exp(X[:, 0, 0]).round(), X[:, 0, :3].argmax(axis=1)
    write_table("people.csv", y=Y, age=AGE, site=SITE, id=range(48), counts=counts, kind=kind)


def test_from_fit_to_predict(run, write_table, write_again):
    flags = "--covariates age --categorical site --shuffle --alphas 2 --folds 2 --inner-folds 2"
    record = run.json(f"fit {FIT} {flags} --out m.npz")
    assert record["data"]["covariates"] == {"age": None, "site": ["1", "2", "3"]}
    effects = [term["effect"] for term in record["model"]["covariates"]]
    assert effects == pytest.approx([0.1, 2, 0], abs=0.01)
    assert [row["model"] for row in record["score"]["models"]][3:] == ["covariates", "chance"]
    assert "site, 2 against 1" in run("inspect m.npz")
    write_again(X)
    assert run.json("predict m.npz again.npy people.csv")["score"]["value"] > 0.999

    write_table("new.csv", place=SITE, years=AGE, other=Y)
    found = run.json("predict m.npz x.npy new.csv --covariates years,place")
    assert found["prediction"] == pytest.approx(Y, abs=0.01)
    assert found["score"] is None
    assert "covariates age, site" in run.error("predict m.npz x.npy")
    assert "no column 'age'" in run.error("predict m.npz x.npy new.csv")
    assert "model has 2" in run.error("predict m.npz x.npy new.csv --covariates years")
    write_table("new.csv", site=SITE + 1, age=AGE)
    assert "category '4'" in run.error("predict m.npz x.npy new.csv")


def test_covariates_among_the_vectors_of_x(run):
    np.savez("all.npz", X=X, y=Y, age=AGE, site=SITE)
    run.fit("all.npz --covariates age,site --out m.npz")
    assert len(run.json("predict m.npz all.npz")["prediction"]) == 48
    np.savez("bare.npz", X=X)
    assert "covariates age, site" in run.error("predict m.npz bare.npz")


@pytest.mark.parametrize("name", ["site", "Scanner_ID"])
def test_numbered_sites_are_categories(name, run, write_table):
    write_table("sites.csv", y=Y, age=AGE, **{name: SITE})
    record = run.fit(f"x.npy sites.csv --covariates age,{name}")
    effects = [term["effect"] for term in record["model"]["covariates"]]
    assert effects == pytest.approx([0.1, 2, 0], abs=0.15)
    assert not any("quantity" in line for line in record["warnings"])


@pytest.mark.parametrize(("name", "values"), [("session", SITE), ("centre", SITE + 0.5)])
def test_numbers_that_may_be_meant_stay_quantities(name, values, run, write_table):
    write_table("sites.csv", y=Y, **{name: values})
    record = run.fit(f"x.npy sites.csv --covariates {name}")
    assert record["data"]["covariates"] == {name: None}
    assert any(f"--categorical {name}" in line for line in record["warnings"])


def test_losses_and_terms(run):
    counts = run.fit("x.npy people.csv --target counts --loss poisson --model cp --rank 1")
    assert counts["data"]["task"] == "regression"
    model = run.fit(f"{FIT} --loss huber --delta 2 --l1-ratio 0.5 --ridge 0.1,1 --eps 0.1")["model"]
    assert (model["delta"], model["l1_ratio"]) == (2, 0.5)
    assert model["n_nonzero"] < 12
    model = run.fit("x.npy people.csv --target kind --low-rank-outputs --eps 0.1", blend=True)[
        "model"
    ]
    assert (len(model["ranks"]), len(model["output_ranks"])) == (2, 1)


def test_tensor_targets_from_python(run):
    model = multiway.TraceNormRegressor().fit(X, X[:, :2, :2], covariates=AGE)
    multiway.save(model, "m.npz")
    found = run.json("predict m.npz x.npy people.csv --covariates age")
    assert found["prediction_1_0"] == pytest.approx(model.predict(X, covariates=AGE)[:, 1, 0])
    assert "x0, per unit" in run("inspect m.npz")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--covariates y", "is the target"),
        ("--covariates weight", "no column 'weight'"),
        ("--categorical id", "48 categories"),
        ("--loss absolute", "huber, poisson"),
        ("--loss hinge --task regression", "is for classification"),
        ("--delta 1", "--loss huber"),
        ("--l1-ratio 2", "from 0 to 1"),
        ("--ridge much", "0 or more"),
        ("--ridge 1 --model cp", "for trace norms"),
        ("--low-rank-outputs", "three or more classes"),
    ],
)
def test_bad_flags(run, flags, message):
    assert message in run.error(f"fit {FIT} {flags}")


def test_codes_for_missing_hold_at_predict(run, write_table):
    coded = np.where(np.arange(48) % 16, Y, -9999)
    write_table("people.csv", y=coded, age=AGE)
    assert "--missing -9999" in run.error(f"fit {FIT}")
    record = run.fit(f"{FIT} --covariates age --missing -9999,-9 --out m.npz")
    assert record["data"]["n_samples"] == 45
    np.save("new.npy", X + 1e-3)
    write_table("new.csv", y=["NA", -99, -99, *coded[3:]], age=AGE)
    assert "--missing -99" in run.error("predict m.npz new.npy new.csv")
    assert run.json("predict m.npz new.npy new.csv --missing -99")["score"]["n_samples"] == 43
    write_table("new.csv", age=[*AGE[:-1], -9])
    assert "row 49: the covariate age is -9" in run.error("predict m.npz new.npy new.csv")


def test_labels_in_another_case_at_predict(run, write_table):
    y, site = np.where(X[:, 0, 0] > 0, "ill", "well"), np.array(["a", "NA", "Leiden"])[SITE - 1]
    write_table("people.csv", y=y, site=site)
    run.fit(f"{FIT} --covariates site --out m.npz")
    np.save("new.npy", X + 1e-3)
    write_table("new.csv", y=np.char.title(y), site=np.char.upper(site))
    retyped = run.json("predict m.npz new.npy new.csv")
    assert retyped == run.json("predict m.npz new.npy people.csv")
    assert retyped["score"]["n_samples"] == 48
