"""Reading models that have covariates, other losses, an l1 term or low-rank outputs."""

import numpy as np
import pytest

from multiway import TraceNormRegressor, TraceNormRegressorCV, inspection
from multiway._estimators.linear import chosen_model

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 3, 4))
AGE = RNG.normal(size=80)


def test_patterns_leave_out_a_confound():
    samples = X + 5 * AGE[:, None, None]
    model = TraceNormRegressor().fit(samples, X[:, 0, 0] + AGE, covariates=AGE)
    design = np.column_stack([np.ones(80), AGE])
    residuals = X - np.tensordot(design @ np.linalg.pinv(design), X, 1)
    z = np.tensordot(residuals, model.coef_, 2)
    found = inspection.activation_pattern(model, samples, covariates=AGE)
    np.testing.assert_allclose(found, np.tensordot(z, residuals, 1) / (z @ z))
    assert inspection.mode_patterns(model, samples, 0, covariates=AGE)[0, 0] > 0.9
    with pytest.raises(ValueError, match="covariates="):
        inspection.activation_pattern(model, samples)


def test_refits_keep_the_chosen_terms_and_the_covariates():
    covariates = {"age": AGE, "site": np.where(np.arange(80) < 2, "rare", "usual")}
    y = X[:, 0, 0] + 9 * AGE
    model = TraceNormRegressorCV([0.05], loss="huber", l1_ratio=(0.2,), ridge=(0.01, 9), cv=2)
    model.fit(X, y, covariates=covariates)
    refit = chosen_model(model)
    assert (refit.l1_ratio, refit.ridge, *refit.term.delta) == (0.2, 0.01, model.delta_)
    result = inspection.stability(model, X, y, covariates=covariates, n_resamples=3, random_state=0)
    assert result.coef_cosines.min() > 0.99
    with pytest.raises(ValueError, match="covariates="):
        inspection.stability(model, X, y)


@pytest.mark.parametrize("loss", ["huber", "poisson"])
def test_tensor_targets(loss):
    y = np.exp(0.5 * X[:, :2, :2])
    model = TraceNormRegressor(loss=loss, low_rank_outputs=True, tol=1e-3).fit(X, y)
    assert tuple(each.rank for each in inspection.mode_spectra(model)) == model.component_ranks_[:2]
    assert inspection.activation_pattern(model, X).shape == model.coef_.shape
    assert inspection.stability(model, X, y, n_resamples=2, random_state=0).coef_cosines.min() > 0.8


@pytest.mark.parametrize(("norm", "l1_ratio"), [("overlapped", 0.2), ("latent", 1.0)])
def test_ranks_with_an_l1_term_are_the_estimators(norm, l1_ratio):
    samples = X.reshape(80, 3, 2, 2)
    y = samples[:, :2].sum(axis=(1, 2, 3)) + AGE
    model = TraceNormRegressor(0.3, norm=norm, l1_ratio=l1_ratio).fit(samples, y)
    assert tuple(each.rank for each in inspection.mode_spectra(model)) == model.ranks_
