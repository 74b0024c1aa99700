import csv
import io
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from multiway import CPRegressor, load, save


def column(text, name="prediction"):
    return [row[name] for row in csv.DictReader(io.StringIO(text))]


def test_predict_finds_the_sample_axis(run, study, write_again):
    X, side = study
    run.fit("x.mat labels.csv --target side --out model.npz")
    expected = load("model.npz").predict(X).tolist()
    assert column(run("predict model.npz x.mat")) == expected
    np.save("middle.npy", np.moveaxis(X[:7], 0, 1))
    run("predict model.npz middle.npy --out new.csv")
    assert column(Path("new.csv").read_text()) == expected[:7]
    np.save("one.npy", X[1])
    assert run("predict model.npz one.npy") == f"prediction\n{expected[1]}\n"

    X = write_again(X)
    record = run.json("predict model.npz again.npy labels.csv --probabilities")
    run("predict model.npz x.mat --probabilities --out new.tsv")
    assert Path("new.tsv").read_text().startswith("prediction\tprobability_left\t")
    assert record["score"]["value"] == np.mean(side == expected)
    assert record["probability_right"] == pytest.approx(load("model.npz").predict_proba(X)[:, 1])

    np.save("swapped.npy", X.swapaxes(1, 2))
    assert "(4, 5)" in run.error("predict model.npz swapped.npy")
    assert "overwrite" in run.error("predict model.npz x.mat --out model.npz")


def test_a_model_saved_from_python(run, study):
    X, _ = study
    model = CPRegressor(1).fit(X, X[:, 0, :2])
    save(model, "model.npz")
    found = column(run("predict model.npz x.mat"), "prediction_1")
    assert list(map(float, found)) == pytest.approx(model.predict(X)[:, 1])
    assert "CPRegressor" in run("inspect model.npz")
    assert "logistic" in run.error("predict model.npz x.mat --probabilities")


def test_the_mask_is_repeated(run, study):
    X, _ = study
    mask = np.arange(20).reshape(4, 5) != 7
    np.save("mask.npy", mask)
    run.fit("x.mat labels.csv --target dose --mask mask.npy --out model.npz", blend=True)
    Path("mask.npy").unlink()
    np.save("new.npy", np.where(mask, X, np.nan))
    found = run.json("predict model.npz new.npy")["prediction"]
    model = load("model.npz")
    assert found == model.predict(np.load("new.npy")).tolist() == model.predict(X).tolist()
    assert found == pytest.approx(np.tensordot(X * mask, model.coef_) + model.intercept_)


@pytest.mark.parametrize(
    ("labels", "written"),
    [
        (["=1+1", "@é"], ["'=1+1", "'@é"]),
        (["-1", "+1"], ["-1", "+1"]),
        (["001", "NA"], ["001", "NA"]),
    ],
)
def test_labels_stay_text(run, study, write_table, labels, written):
    write_table("y.csv", label=labels * 24)
    run.fit("x.mat y.csv --out model.npz")
    run("predict model.npz x.mat --out out.csv")
    assert set(column(Path("out.csv").read_text("utf-8-sig"))) == set(written)
    found = run.json("predict model.npz x.mat --out out.xlsx")["prediction"]
    assert set(found) == set(labels)
    cells = openpyxl.load_workbook("out.xlsx").active["A"]
    assert [cell.value for cell in cells] == ["prediction", *found]
    assert {cell.data_type for cell in cells} == {"s"}


def test_epochs_of_another_length(run, write_table):
    epochs = np.random.default_rng(0).normal(size=(24, 3, 200))
    epochs[::2, 0] *= 4
    np.savez("eeg.npz", X=epochs.transpose(1, 2, 0), y=[1, 0] * 12, sfreq=100)
    record = run.fit("eeg.npz --bands 8-12,13-30 --crop 0.2 1.2 --out model.npz")
    assert record["model"]["sample_shape"] == [2, 3, 3]
    np.save("short.npy", epochs[:6, :, :150].transpose(1, 2, 0))
    assert run.json("predict model.npz short.npy")["prediction"] == [1, 0] * 3
    np.savez("fast.npz", X=epochs, sfreq=250)
    assert "250 Hz" in run.error("predict model.npz fast.npz")


def test_a_folder_of_clips_is_matched_by_name(run, write_table):
    rng = np.random.default_rng(0)
    Path("clips").mkdir()
    for number in range(12):
        np.save(f"clips/c{number}.npy", rng.normal(size=(6, 7, 4 + number)) + 3 * (number < 6))
    order = rng.permutation(12)
    write_table("y.csv", clip=[f"c{n}" for n in order], kind=np.where(order < 6, "up", "down"))
    assert "--frames" in run.error("fit clips y.csv")
    run.fit("clips y.csv --frames 3 --frame-size 2x4 --out model.npz")
    assert load("model.npz")[-1].sample_shape_ == (2, 4, 3)
    record = run.json("predict model.npz clips")
    assert record["name"] == [f"c{number}.npy" for number in range(12)]
    assert record["prediction"] == ["up"] * 6 + ["down"] * 6

    write_table("y.csv", kind=["up", "down"] * 6)
    assert "--files" in run.error("fit clips y.csv --frames 3")
    assert "among the samples" in run.error("fit clips y.csv --out clips/model.npz")


def test_the_interval_of_a_test_set_respects_the_groups_of_the_fit(
    run, study, write_table, write_again
):
    X = write_again(study[0])
    run.fit("x.mat labels.csv --target dose --groups visit --out m.npz")
    visit = np.arange(48) // 12
    dose = X[:, 1].sum(axis=1) + visit
    write_table("grouped.csv", dose=dose, visit=visit)
    write_table("plain.csv", dose=dose)
    grouped, alone = (
        run.json(f"predict m.npz again.npy {n}.csv")["score"] for n in ("grouped", "plain")
    )
    assert (grouped["n_groups"], alone["n_groups"]) == (4, None)
    widths = [np.ptp(own["measures"]["bias"]["interval"]) for own in (grouped, alone)]
    assert widths[0] > 3 * widths[1]
