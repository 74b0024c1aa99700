"""Ids pair the rows at `fit` and `predict`, stay in the results, and stay out of model files."""

import json

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import multiway
from multiway.io import read_metadata

IDS = np.array([f"P{k}" for k in range(40)])
ORDER = np.argsort(IDS)


def write(name, write_table, seed):
    X = np.random.default_rng(seed).normal(size=(40, 3, 2))
    X[7, 2] += 30
    age = np.random.default_rng(seed + 10).normal(size=40)
    y = X[:, 0, 0] + age
    np.savez(f"{name}.npz", X=X, subject=IDS)
    write_table(f"{name}.csv", subject=IDS[ORDER], age=age[ORDER], y=y[ORDER])
    return X, y, age


def test_predictions_have_their_ids_and_their_own_covariates(run, write_table):
    write("old", write_table, 0)
    record = run.fit("old.npz old.csv --covariates age --out m.npz")
    assert record["unusual"][0]["id"] == "P7"
    assert "P7" not in json.dumps(read_metadata("m.npz"), default=str)
    X, _, age = write("new", write_table, 1)
    result = run.json("predict m.npz new.npz new.csv")
    assert result["id"] == IDS.tolist()
    assert_allclose(result["prediction"], multiway.load("m.npz").predict(X, covariates=age))
    assert result["score"]["value"] > 0.9


def test_ids_come_from_x_alone_or_from_the_table_alone(run, write_table):
    X, y, _ = write("old", write_table, 0)
    run.fit("old.npz old.csv --out m.npz")
    assert run.json("predict m.npz old.npz")["id"] == IDS.tolist()
    np.save("plain.npy", X)
    write_table("plain.csv", Sample=IDS[::-1], y=y)
    assert run.json("predict m.npz plain.npy plain.csv")["id"] == IDS[::-1].tolist()
    assert "id" not in run.json("predict m.npz plain.npy")


def test_the_held_out_predictions_of_a_frame_have_its_ids(run, write_table):
    X, y, _ = write("old", write_table, 0)
    frame, model = pd.DataFrame(X[:, 0], IDS), multiway.TraceNormRegressor().fit(X[:, 0], y)
    evaluation = multiway.evaluate(model, frame, pd.Series(y, IDS).iloc[ORDER])
    multiway.report(model, "report.html", evaluation=evaluation, results="results")
    held_out = pd.read_csv("results/predictions.csv")
    assert held_out["id"].tolist() == IDS.tolist()
    assert_allclose(held_out["observed"], y)
