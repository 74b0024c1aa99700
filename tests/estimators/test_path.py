import numpy as np
import pytest

from tests import oracle
from tests.helpers import estimator, every_pair, path


@pytest.mark.parametrize("norm", ["scaled_latent", "overlapped", 1])
@pytest.mark.parametrize("task", oracle.TASKS)
def test_warm_starts_agree_with_cold_fits(task, norm):
    X, y = oracle.make_data(task, (2, 3, 2))
    found = path(task, X, y, norm=norm, alphas=4, eps=2e-2, tol=1e-9)
    np.testing.assert_allclose(found.alphas, found.alphas[0] * np.geomspace(1, 2e-2, 4))
    assert not found.coefs[0].any()
    assert np.all(found.dual_gaps <= 1.001e-9 * found.objectives)
    for index in (1, 3):
        cold = estimator(task, found.alphas[index], norm=norm, tol=1e-9).fit(X, y)
        assert found.objectives[index] == pytest.approx(cold.objective_, rel=2e-9)
        np.testing.assert_allclose(found.coefs[index], cold.coef_, atol=1e-3)
        np.testing.assert_allclose(found.intercepts[index], cold.intercept_, atol=1e-3)
        assert tuple(found.ranks[index]) == cold.ranks_


@every_pair(task=oracle.TASKS, norm=["latent", "scaled_latent", 0], solver=["auto", "dual_admm"])
def test_alpha_max_from_both_sides(task, norm, solver):
    X, y = oracle.make_data(task)
    Y = oracle.as_matrix(task, y)
    pull = np.tensordot((Y - Y.mean(axis=0)).T, X, 1) / len(X)
    terms = oracle.mode_weights(norm, X.shape[1:]).items()
    top = max(np.linalg.norm(oracle.unfold(pull, k, 3), 2) / c for k, c in terms)
    assert path(task, X, y, norm=norm, alphas=1).alphas[0] == pytest.approx(top)
    assert estimator(task, norm=norm).fit(X, y).alpha_ == pytest.approx(0.02 * top)
    assert not estimator(task, 1.001 * top, norm=norm, solver=solver).fit(X, y).coef_.any()
    assert estimator(task, 0.99 * top, norm=norm, solver=solver).fit(X, y).coef_.any()


def test_overlapped_is_exactly_zero_between_alpha_max_and_its_bound():
    X, y = oracle.make_data("squared")
    alpha = 0.97 * path("squared", X, y, norm="overlapped", alphas=1).alphas[0]
    assert oracle.optimum("squared", X, y, "overlapped", alpha) == pytest.approx(y.var() / 2)
    assert not estimator("squared", alpha, norm="overlapped").fit(X, y).coef_.any()


def test_given_alphas_are_sorted_and_may_repeat(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    X, y = oracle.make_data("squared")
    found = path("squared", X, y, alphas=[0.01, 1e9, 0.1, 0.1, 1e-5], verbose=1)
    assert found.alphas.tolist() == [1e9, 0.1, 0.1, 0.01, 1e-5]
    assert np.all(found.dual_gaps <= 1.001e-4 * found.objectives)
    printed = capsys.readouterr()
    assert "/5 " in printed.err
    assert not printed.out


def test_planted_ranks_are_found():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 6, 7, 5))
    coef = np.einsum("i,j,k->ijk", *(rng.normal(size=n) for n in X.shape[1:]))
    found = path("squared", X, np.tensordot(X, coef, 3), norm="overlapped", alphas=2, eps=0.2)
    assert found.ranks.tolist() == [[0, 0, 0], [1, 1, 1]]
    assert found.component_ranks is None
