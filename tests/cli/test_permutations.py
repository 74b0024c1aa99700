"""`fit --permutations`."""

import numpy as np
import pytest

FOLDS = "--folds 2 --inner-folds 2"
NORM = "--norm 0 --alphas 2 --eps 0.05"


def test_a_p_value_that_respects_groups(run, study):
    line = f"fit x.mat labels.csv --target side --groups visit --permutations 19 {FOLDS} {NORM}"
    score = run.json(f"{line} --scale common")["score"]
    assert score["p_value"] == 0.05
    assert "19 shuffles within groups" in score["test"]


def test_few_shuffles_limit_p(run, study):
    score = run.json(f"fit x.mat labels.csv --target dose --permutations 3 {FOLDS}")["score"]
    assert score["p_value"] == 0.25
    assert "cannot be below 0.25" in " ".join(score["cautions"])


@pytest.mark.parametrize("model", ["", NORM])
def test_what_a_covariate_explains_is_no_evidence(run, model):
    rng = np.random.default_rng(1)
    age = rng.normal(size=50)
    X, y = age[:, None, None] + rng.normal(size=(50, 2, 2)), age + 0.3 * rng.normal(size=50)
    np.savez("ages.npz", X=X, y=y, age=age)
    line = f"fit ages.npz --permutations 9 {FOLDS} {model}"
    assert run.json(line)["score"]["p_value"] == 0.1
    assert run.json(f"{line} --covariates age")["score"]["p_value"] > 0.1


def test_few_groups_limit_p(run):
    person = np.arange(36) // 6
    X = np.random.default_rng(0).normal(size=(36, 2, 2)) + 3 * (person % 2)[:, None, None]
    np.savez("few.npz", X=X, y=person % 2, person=person)
    text = " ".join(run(f"fit few.npz --groups person --permutations 199 {FOLDS}").split())
    assert "only 20 ways, so p cannot be expected below 0.1" in text


def test_a_shared_site_is_no_evidence_once_it_is_a_covariate(run):
    rng, site = np.random.default_rng(0), np.arange(60) % 6
    X, y = rng.normal(size=(60, 2, 3)) + site[:, None, None], site + rng.normal(size=60)
    np.savez("sites.npz", X=X, y=y, site=site)
    line = f"fit sites.npz --permutations 19 {FOLDS} {NORM}"
    assert run.json(line)["score"]["p_value"] == 0.05
    assert run.json(f"{line} --categorical site")["score"]["p_value"] > 0.1
