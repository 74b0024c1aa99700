"""The search that tries only some alphas of a grid."""

import numpy as np
import pytest

from multiway import TraceNormRegressorCV
from multiway._design.dense import DenseDesign
from multiway._experiments.trace_norm_models import RegressorSearch
from multiway._fitting import search
from multiway._fitting.descent import places_to_try
from multiway.datasets import make_low_rank_regression
from tests.helpers import assert_close

GRID = np.geomspace(1, 1e-4, 30)


def tried(curve, grid=GRID):
    scores = {}
    for place in places_to_try(grid, scores):
        assert place not in scores
        scores[place] = curve(place)
    return scores


def data():
    return make_low_rank_regression(80, shape=(6, 7), ranks=(2, 2), noise=1.0, random_state=0)[:2]


@pytest.mark.parametrize("peak", range(3, 29))
def test_the_top_of_a_parabola_is_found_and_little_past_it_is_tried(peak):
    scores = tried(lambda place: -1 - 0.02 * (place - peak) ** 2)
    assert peak in scores
    assert max(scores) <= peak + 7
    assert len(scores) <= 12


@pytest.mark.parametrize("start", [-1.0, -1.5, np.nan])
def test_a_plateau_or_a_dip_before_any_signal_is_crossed(start):
    assert 29 in tried(lambda place: -1.0 if place == 0 else start if place < 20 else -1 / place)


@pytest.mark.parametrize("count", [1, 2, 6])
def test_a_short_grid_is_tried_in_full(count):
    assert list(tried(float, np.geomspace(1, 1e-3, count))) == list(range(count))


def test_a_count_scores_as_well_as_its_whole_grid_and_keeps_the_certificate():
    X, y = data()
    whole, quick = RegressorSearch().fit(X, y), TraceNormRegressorCV().fit(X, y)
    alphas = whole.cv_results_["param_alpha"]
    listed = TraceNormRegressorCV(alphas).fit(X, y)
    assert_close(listed.cv_results_["mean_test_score"], whole.cv_results_["mean_test_score"], 1e-12)
    assert listed.cv_results_["max_relative_gap"].max() <= 1e-4
    assert len(quick.cv_results_["params"]) < 12 < len(alphas)
    assert np.isfinite(quick.cv_results_["mean_test_score"]).all()
    (score,) = whole.cv_results_["mean_test_score"][alphas == quick.alpha_]
    assert score == pytest.approx(whole.best_score_, rel=0.005)
    assert quick.dual_gap_ <= 1e-4 * quick.objective_


@pytest.mark.parametrize("is_memory_short", [False, True])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_batches_of_folds_choose_as_all_at_once_do(is_memory_short, n_jobs, monkeypatch):
    X, y = data()
    expected = TraceNormRegressorCV().fit(X, y)

    monkeypatch.setattr(DenseDesign, "batch_size", lambda *_: 2)
    monkeypatch.setattr(search, "problem_bytes", lambda *_: 1e18 if is_memory_short else 1)
    model = TraceNormRegressorCV(n_jobs=n_jobs).fit(X, y)
    assert model.alpha_ == pytest.approx(expected.alpha_, rel=0.4)
    assert model.best_score_ == pytest.approx(expected.best_score_, rel=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_large_useless_channels_do_not_end_the_search(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 5, 6))
    y = X[:, 0, 0] + X[:, 1, 1] + 0.5 * rng.normal(size=400)
    X[:, 3:] *= 20
    assert TraceNormRegressorCV().fit(X[:80], y[:80]).score(X[80:], y[80:]) > 0.7
