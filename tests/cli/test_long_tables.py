"""Long tables, survival, grades and rates, from the user's files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import multiway
from multiway.io import read_dataset
from multiway.preprocessing import Log, SavitzkyGolay, StandardNormalVariate, TensorImputer

LONG = {"id": "id", "modes": "day", "values": "bili,alb", "bins": "day=0,100,200"}
FLAGS = " ".join(f"--{name} {value}" for name, value in LONG.items())
SURVIVAL = f"{FLAGS} --target futime --event status=2 --landmark 250 --impute"


@pytest.fixture
def visits(run):
    """Write visits.csv: irregular visits for as long as each patient is followed."""
    rng, rows = np.random.default_rng(0), []
    for patient in range(1, 91):
        level, age = rng.normal(), round(rng.normal(50, 10))
        death, end = 150 + rng.exponential(700 * np.exp(-1.5 * level)), rng.uniform(900, 2500)
        outcome = {"futime": round(min(death, end)), "status": 2 if death < end else patient % 2}
        for planned in range(0, min(outcome["futime"], 600), 100):
            day = planned and planned + int(rng.integers(-30, 30))
            markers = {"bili": np.exp(level + 0.3 * rng.normal()), "alb": rng.normal(4, 0.5)}
            if not planned or rng.random() < 0.9:
                person = {"age": age, "sex": "fm"[patient % 2]}
                rows.append({"id": patient, **outcome, **person, "day": day, **markers})
    table = pd.DataFrame(rows).round(3)
    table.to_csv("visits.csv", index=False)
    return table


def read(path="visits.csv", labels=None, **options):
    survival = {"target": "futime", "event": "status=2", "landmark": 250, "covariates": "age,sex"}
    return read_dataset(path, labels, **(LONG | survival | options))


def test_rows_go_to_the_nearest_bin_and_repeats_are_averaged(run):
    rows = [
        "id,day,a,b,y",
        "p10,4,1,,1.5",
        "p2,0,5,6,",
        "p10,-3,3,8,",
        "p2,60,NA,7,2.5",
        "p2,5,7,6,",
    ]
    Path("small.csv").write_text("\n".join(rows))
    data = read_dataset(
        "small.csv", id="id", modes="day", values="a,b", bins={"day": [0, 100]}, target="y"
    )
    assert_array_equal(data.X, [[[6, np.nan], [6, 7]], [[2, np.nan], [8, np.nan]]])
    assert (data.y.tolist(), data.origins["id"].tolist()) == ([2.5, 1.5], ["p2", "p10"])
    assert [(a.name, a.labels.tolist()) for a in data.axes] == [
        ("marker", ["a", "b"]),
        ("day", [0, 100]),
    ]
    assert "Averaged the repeats in 2 places that had several rows." in data.description["how"]


def test_the_landmark_keeps_those_still_followed_and_their_earlier_visits(visits):
    data, followed = read(), visits[visits["futime"] > 250]
    first = followed.groupby("id").first()
    assert_array_equal(data.y["time"], first["futime"] - 250)
    assert_array_equal(data.y["event"], first["status"] == 2)
    last = followed[followed["day"].between(151, 250)].set_index("id")["bili"]
    assert_array_equal(data.X[:, 0, 2], last.reindex(first.index))


def test_other_ways_to_save_the_same_study_give_the_same_data(visits):
    clean, outcome = read(), ["futime", "status", "age", "sex"]
    visits.sample(frac=1, random_state=0).to_csv("mixed.csv", sep=";", decimal=",", index=False)
    visits.to_excel("book.xlsx", index=False)
    once = visits.astype(dict.fromkeys(outcome, object))
    once.loc[once["id"].duplicated(), outcome] = None
    once.to_csv("once.csv", index=False)
    visits.drop(columns=outcome).to_csv("markers.csv", index=False)
    people = visits.groupby("id")[outcome].first()[::-1]
    people.rename(index="{:03}".format).to_csv("people.csv")
    visits.melt(["id", "day", *outcome], var_name="marker").to_csv("tall.csv", index=False)
    tall = read("tall.csv", modes="marker,day", values="value")
    assert_array_equal(tall.X[:, ::-1], clean.X)
    for data in (
        *map(read, ["mixed.csv", "book.xlsx", "once.csv"]),
        read("markers.csv", "people.csv"),
    ):
        assert_array_equal(data.X, clean.X)
        assert_array_equal(data.y, clean.y)
        assert_array_equal(data.covariates["sex"], clean.covariates["sex"])


def test_a_study_of_survival_from_its_table_to_a_new_patients_curve(run, visits):
    line = f"fit visits.csv {SURVIVAL} --covariates age,sex --log bili --out m.npz --results out"
    record, data = run.json(line), read()
    steps = Log(["bili"]), TensorImputer(), multiway.TensorSurvival()
    model = make_pipeline(*steps).fit(data.X, data.y, tensorsurvival__covariates=data.covariates)
    python = multiway.evaluate(model, data.X, data.y, covariates=data.covariates)
    assert record["score"]["value"] == pytest.approx(python.score)
    assert python.score > 0.75
    assert record["significance"][0]["significant"] == ["bili"]
    assert "hazard_ratio_low" in Path("out/covariates.csv").read_text("utf-8")
    assert Path("out/figures/risk_groups.pdf").exists()
    assert "proportional hazards" in Path("out/methods.txt").read_text("utf-8")
    assert "hazard ratio" in run("inspect m.npz")

    patient = visits[visits["id"] == int(data.origins["id"][3])]
    patient.drop(columns=["futime", "status"]).iloc[::-1, ::-1].to_csv("new.csv", index=False)
    said = run.json("predict m.npz new.csv --times 100,800")
    covariates = {name: column[3:4] for name, column in data.covariates.items()}
    X = model[:-1].transform(data.X[3:4])
    expected = model[-1].predict_survival_function(X, [100, 800], covariates=covariates)[0]
    assert_allclose(
        said["survival_100_after_landmark"] + said["survival_800_after_landmark"], expected
    )
    assert said["score"] is None
    visits.assign(id=visits["id"] + 500, bili=visits["bili"] * 1.01).to_csv("more.csv", index=False)
    score = run.json("predict m.npz more.csv")["score"]
    assert (score["metric"], score["n_samples"]) == ("concordance", len(data.y))
    assert score["value"] > 0.75


@pytest.mark.parametrize(
    ("change", "line", "message"),
    [
        (None, "--target futime", "--id id --modes day --values bili,alb"),
        (None, SURVIVAL.replace("--landmark 250", ""), "visits after time zero"),
        (None, SURVIVAL.replace("--impute", ""), "Add --impute"),
        (None, SURVIVAL.replace("--bins day=0,100,200", ""), "as in --bins day="),
        (None, SURVIVAL.replace("200", "300"), "300 is after the landmark"),
        (None, SURVIVAL.replace("=2", ""), "Say which is the event"),
        (None, SURVIVAL.replace("=2", "=3"), "no sample has the event 3"),
        (None, f"{FLAGS} --target futime --impute", "Add --event status"),
        (None, f"{SURVIVAL} --model cp", "Only the default model"),
        (lambda t: t.assign(futime=t["futime"].where(t["id"] != 7, -5)), SURVIVAL, "futime is -5"),
        (lambda t: t.assign(status=0), SURVIVAL.replace("=2", ""), "samples has the event"),
        (lambda t: t.assign(status=2 * (t["day"] > 300)), SURVIVAL, "for the same id"),
        (
            lambda t: t.assign(bili=t["bili"].astype(object).where(t.index != 5, "<0.1")),
            SURVIVAL,
            "row 7",
        ),
        (
            lambda t: t.assign(day=t["day"] / 30),
            SURVIVAL.replace("0,100,200", "0,3,6,9,12,15"),
            "followed for longer have more visits",
        ),
        (
            lambda t: t.melt(["id", "day", "futime", "status"], ["bili", "alb"], "test"),
            SURVIVAL.replace("bili,alb", "value"),
            "--modes test,day",
        ),
    ],
)
def test_bad_input_is_named(run, visits, change, line, message):
    (change(visits) if change else visits).to_csv("visits.csv", index=False)
    assert message in run.error(f"fit visits.csv {line}")


def test_an_id_that_either_table_lacks_is_named(run, visits):
    visits[["id", "day", "bili", "alb"]].to_csv("markers.csv", index=False)
    people = visits.groupby("id")[["futime", "status", "sex"]].first()
    people.to_csv("people.csv")
    assert "--modes day" in run.error("fit markers.csv people.csv --target sex")
    people.drop(17).to_csv("people.csv")
    assert "no row for the id 17" in run.error(f"fit markers.csv people.csv {SURVIVAL}")
    pd.concat([people, people[:1].rename(index={1: 404})]).to_csv("people.csv")
    assert "lacks, for the id 404" in run.error(f"fit markers.csv people.csv {SURVIVAL}")


def test_numbered_visits_are_cut_by_the_column_of_their_days(visits):
    visits.assign(visit=(visits["day"] / 100).round().astype(int)).to_csv("v.csv", index=False)
    assert_array_equal(read("v.csv", modes="visit", bins=None).X, read().X)


def test_a_folder_of_scans_in_long_form_with_their_corrections(run, write_table):
    rng, (ex, em) = np.random.default_rng(0), np.mgrid[250:280:10, 300:400:5]
    X = rng.normal(size=(30, *ex.shape))
    Path("scans").mkdir()
    for k, scan in enumerate(X):
        rows = pd.DataFrame({"ex": ex.ravel(), "em": em.ravel(), "counts": scan.ravel()})
        rows.sample(frac=1, random_state=k).to_csv(f"scans/s{k}.csv", index=False)
    write_table("y.csv", file=[f"s{k}" for k in range(30)], y=X[:, 1, 5] - X[:, 1, 7])
    assert "--modes ex,em --values counts" in run.error("fit scans y.csv")
    corrections = "--derivative 1 --derivative-window 5 --snv"
    run.fit(f"scans y.csv --modes ex,em --values counts {corrections} --out m.npz")
    steps = make_pipeline(SavitzkyGolay(1, 5), StandardNormalVariate(1))
    expected = multiway.load("m.npz")[-1].predict(steps.fit_transform(X))
    assert_allclose(run.json("predict m.npz scans")["prediction"], expected)


@pytest.fixture
def cohort(run, write_table):
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(120, 3, 4)), rng.uniform(0.2, 8, 120).round(2)
    z = 0.5 * X[:, 0].sum(axis=1)
    np.save("x.npy", X)
    columns = {
        "grade": np.array(["low", "mid", "high"])[
            np.digitize(3 * z + rng.logistic(size=120), [-1, 1])
        ],
        "falls": rng.poisson(0.5 * years * np.exp(z / 2)),
        "years": years,
        "age": ["" if k % 9 == 0 else "NA" if k == 1 else 40 + k % 31 for k in range(120)],
    }
    write_table("y.csv", **columns)
    return X, columns


def test_grades_keep_the_order_of_classes(run, cohort, write_again):
    line = "fit x.npy y.csv --target grade --loss ordinal"
    assert "from the lowest to the highest" in run.error(line)
    record = run.json(f"{line} --classes low,mid,high --out m.npz --results out")
    assert list(record["data"]["classes"]) == record["model"]["classes"] == ["low", "mid", "high"]
    data = read_dataset("x.npy", "y.csv", target="grade", task="ordinal", classes="low,mid,high")
    python = multiway.evaluate(multiway.TensorClassifier(loss="ordinal"), data.X, data.y)
    assert record["score"]["value"] == pytest.approx(python.score)
    write_again(cohort[0])
    said = run.json("predict m.npz again.npy y.csv --probabilities")
    assert [key for key in said if "probab" in key] == [
        f"probability_{g}" for g in data.y.categories
    ]
    assert said["score"]["metric"] == "concordance"
    assert said["score"]["value"] > 0.85


def test_an_exposure_is_an_offset_and_missing_covariates_are_filled(run, cohort, write_table):
    X, columns = cohort
    line = "fit x.npy y.csv --target falls --exposure years --covariates age --out m.npz"
    assert "the cell is empty" in run.error(line)
    record = run.json(f"{line} --impute")
    assert (record["model"]["loss"], record["model"]["n_imputed"]) == ("poisson", 15)
    assert record["data"]["n_samples"] == 120
    assert record["score"]["without_X"] == "the covariates and the offset alone"
    said = np.array(run.json("predict m.npz x.npy y.csv")["prediction"])
    write_table("twice.csv", age=columns["age"], years=2 * columns["years"])
    assert_allclose(run.json("predict m.npz x.npy twice.csv")["prediction"], 2 * said)
    assert "the exposure years" in run.error("predict m.npz x.npy")
    write_table("y.csv", falls=columns["falls"], years=np.arange(len(X)))
    assert "row 2: years is 0" in run.error("fit x.npy y.csv --exposure years")


def test_the_landmark_finds_the_time_of_visits_under_any_name_and_only_that(visits):
    named = visits.assign(arm_event="V" + (visits["day"] / 100).round().astype(int).astype(str))
    named.insert(1, "protime", np.arange(len(named)) % 7)
    named.to_csv("v.csv", index=False)
    assert_array_equal(read("v.csv", modes="arm_event", bins=None).X, read().X)
    with pytest.raises(ValueError, match="visits after time zero, up to day"):
        read("v.csv", modes="arm_event", bins=None, landmark=None)
    named.assign(month=named["day"] / 30).to_csv("v.csv", index=False)
    with pytest.raises(ValueError, match=r"several columns that could tell .*: day, month"):
        read("v.csv", modes="arm_event", bins=None)


@pytest.mark.parametrize("code", ["unknown", -99])
def test_an_unknown_status_does_not_pass_for_a_censored_one(visits, code):
    status = visits["status"].astype(object).where(visits["id"] > 9, code)
    visits.assign(status=status).to_csv("v.csv", index=False)
    with pytest.raises(ValueError, match=f"add --missing status={code}"):
        read("v.csv")


def test_the_absent_visits_of_those_whom_the_landmark_leaves_out_need_no_filling(run, visits):
    early = visits[visits["day"] <= 250]
    is_whole = early.groupby("id")["day"].transform("size") == 3
    early[is_whole | (early["futime"] < 200)].to_csv("visits.csv", index=False)
    record = run.json(f"fit visits.csv {SURVIVAL.replace('--impute', '--no-score')}")
    assert record["data"]["n_samples"] == early[is_whole & (early["futime"] > 250)]["id"].nunique()
