import json

import numpy as np
import pandas as pd
import pytest

import multiway
from multiway._cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(line.split())
        out, err = capsys.readouterr()
        return " ".join((err if status else out).split()), status

    return run


def save_rhythms():
    rng, y = np.random.default_rng(0), np.resize([9, 14], 100)
    waves = np.sin(
        2 * np.pi * y[:, None, None] * np.arange(64) / 64 + rng.uniform(0, 7, (100, 1, 1))
    )
    np.savez("eeg.npz", X=waves + rng.normal(size=(100, 3, 64)), y=y, sfreq=64.0)


def save_blocks():
    """The table of blood is in another order, and lacks ten people."""
    rng, ids = np.random.default_rng(0), [f"P{k:02}" for k in range(80)]
    scan, blood = rng.normal(size=(80, 3, 4)), rng.normal(size=(80, 3))
    np.save("scan.npy", scan)
    labels = pd.DataFrame(
        {"id": ids, "y": scan[:, 0, 0] + 2 * blood[:, 1], "age": rng.normal(size=80)}
    )
    labels.to_csv("people.csv", index=False)
    table = pd.DataFrame(blood, pd.Index(ids, name="id"), ["iron", "zinc", "lead"])
    table.iloc[rng.permutation(80)[:70]].to_csv("blood.csv")
    return table


def test_fit_says_when_the_stack_is_clearly_better(command):
    save_rhythms()
    text, _ = command("fit eeg.npz --task classification")
    assert "clearly better" in text
    assert "fit it with --model stack" in text


def test_the_stack_says_where_the_signal_is(command, tmp_path):
    save_rhythms()
    text, _ = command("fit eeg.npz --task classification --model stack --out m.npz --results out")
    assert "the signal is in the power at 9 and 14 Hz" in text
    views = pd.read_csv("out/views.csv").set_index("view")
    assert views.score["spectrum"] > 0.9 > 0.7 > views.score["linear"]
    assert set(pd.read_csv("out/pattern.csv").columns) & {"frequency", "band"}
    assert "The spectrum view was" in (tmp_path / "out/methods.txt").read_text()
    assert "the power at 9 and 14 Hz" in command("inspect m.npz --report m.html")[0]
    assert "no one tensor" in command("inspect m.npz --coefficients c.npy")[0]


def test_the_stack_is_left_out_where_it_would_triple_the_wait(command, monkeypatch):
    monkeypatch.setattr("multiway._workflow.scoring._FIXED_WAIT", 0)
    np.savez(
        "wide.npz", X=np.random.default_rng(0).normal(size=(30, 12, 10, 16)), y=np.arange(30) % 2
    )
    score = json.loads(command("fit wide.npz --json")[0])["score"]
    assert "stack" not in [row["model"] for row in score["models"]]
    assert "more than triple the wait" in score["notes"][0]


def test_blocks_are_paired_by_id_in_fit_predict_and_python(command):
    save_blocks()
    given = "scan.npy people.csv --block blood=blood.csv"
    text, _ = command(f"fit {given} --target y --covariates age --out m.npz --report m.html")
    assert "paired by id; 10 of the 80 samples lack it" in command("inspect m.npz")[0]
    assert "By the linear view of blood, the signal is in the values at zinc" in text
    predicted = json.loads(command(f"predict m.npz {given} --json")[0])["prediction"]
    data = multiway.io.read_dataset(
        "scan.npy", "people.csv", target="y", covariates="age", block={"blood": "blood.csv"}
    )
    model = multiway.TensorStackRegressor().fit(data.X, data.y, covariates=data.covariates)
    np.testing.assert_allclose(model.predict(data.X, covariates=data.covariates), predicted)
    assert np.corrcoef(predicted, data.y)[0, 1] > 0.8
    multiway.report(model, "python.html", X=data)
    assert " stack " in command(f"compare {given} --target y")[0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--block blood.csv", "--block takes NAME=FILE"),
        ("--block X=blood.csv", "the name X is taken"),
        ("--block b=blood.csv --model cp", "--block is for --model stack"),
        ("--block b=blood.csv --scale common", "cannot go with --block"),
        ("--block b=other.csv", "has ids such as Q00"),
        ("--block b=short.npy", "a row for each of its 80 samples"),
        ("--block b=twice.csv", "several rows for P00"),
        ("--block b=blood.csv --report blood.csv", "would overwrite an input"),
        ("--model stack --coefficients c.npy", "no one tensor"),
        ("--views power", "views must be"),
    ],
)
def test_refusals(command, flags, message):
    table = save_blocks()
    table.rename(index=lambda name: name.replace("P", "Q")).to_csv("other.csv")
    table.iloc[[0, *range(80)]].to_csv("twice.csv")
    np.save("short.npy", table.to_numpy()[:50])
    text, status = command(f"fit scan.npy people.csv --target y {flags}")
    assert status == 2
    assert message in text


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"subject": np.arange(40) // 2, "session": ["pre", "post"] * 20},) * 2,
        ({"subject": [f"S{k // 2}" for k in range(40)], "visit": [1, 2] * 20},) * 2,
        ({"id": np.arange(1, 41)}, {"subject": np.arange(1, 41)}),
        ({"RID": np.arange(1, 41)}, {"RID": np.arange(1, 41)}),
        (
            {"scan_id": np.arange(40, 0, -1), "subject": np.arange(1, 41)},
            {"subject": np.arange(1, 41)},
        ),
    ],
)
def test_every_kind_of_id_pairs_a_block(command, ours, theirs):
    rng = np.random.default_rng(0)
    np.save("x.npy", rng.normal(size=(40, 3)))
    assays = pd.DataFrame(theirs | {name: rng.normal(size=40) for name in ("iron", "zinc")})
    pd.DataFrame(ours | {"y": assays.iron + assays.zinc}).to_csv("people.csv", index=False)
    assays.iloc[rng.permutation(40)].to_csv("assays.csv", index=False)
    data = multiway.io.read_dataset("x.npy", "people.csv", target="y", block="b=assays.csv")
    np.testing.assert_allclose(data.X["b"].sum(axis=1), data.y)
