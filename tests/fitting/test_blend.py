"""TensorRegressor and TensorClassifier."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss, r2_score

import multiway
from multiway import TensorClassifier, TensorRegressor, TraceNormRegressorCV
from multiway._data import blocks
from multiway._data.wrapping import wrap
from multiway._estimators.linear import chosen_model, observations_for
from multiway._fitting.blend import centred
from multiway._solvers.priors import constants
from multiway._solvers.priors.geometry import ModeCovariances
from multiway.datasets import make_low_rank_regression
from multiway.metrics import cosine_similarity
from tests import oracle
from tests.helpers import assert_close
from tests.scale_cases import assert_same_default_model


def mixed(n_samples):
    """Sources that reach the sensors through an ill-conditioned mixing of each mode."""
    rng = np.random.default_rng(0)
    sources = rng.normal(size=(n_samples, 8, 8))
    mixing = [np.linalg.qr(rng.normal(size=(8, 8)))[0] * np.geomspace(1, 0.1, 8) for _ in "ab"]
    y = sources[:, 4, 4] + sources[:, 5, 3] + 0.2 * rng.normal(size=n_samples)
    return mixing[0] @ sources @ mixing[1].T + 2, y


def rank_one(n_samples, shape=(6, 7)):
    """Return samples, a signal of unit variance, and its coefficients."""
    rng = np.random.default_rng(0)
    coef = np.outer(*(rng.normal(size=size) for size in shape))
    X = rng.normal(size=(n_samples, *shape))
    return X, np.tensordot(X, coef / np.linalg.norm(coef)), coef / np.linalg.norm(coef)


def chosen_fit(model, X, y):
    """Fit a model's members again, without its search."""
    return chosen_model(model).fit(observations_for(model, wrap(X), y, None))


def noise(*shape):
    return np.random.default_rng(1).normal(size=shape)


def test_the_papers_simulation_gets_its_ranks_and_nearly_the_least_error():
    X, y, coef = make_low_rank_regression(400, random_state=0)
    model = TensorRegressor().fit(X, y)
    assert model.ranks_ == multiway.norms.multilinear_rank(model.coef_) == (3, 3, 3)
    assert model.description_.endswith("; ranks 3, 3 and 3")
    # The noise has a variance of 0.1.
    assert np.sum((model.coef_ - coef) ** 2) < 0.1


def test_the_default_model_claims_no_certificate():
    model = TensorRegressor().fit(*mixed(50))
    assert not {"dual_gap_", "objective_", "alpha_", "norm_"} & set(vars(model))
    first, table = model.blend_[0], model.cv_results_
    assert not {"dual_gap", "objective", "norm"} & set(first)
    assert list(table["params"][0]) == ["prior", "geometry", "method", "alpha", "steps"]
    assert "max_relative_gap" not in table
    assert model.n_iter_ == first["n_iter"]
    assert model.best_score_ == first["score"] in table["mean_test_score"]
    assert sum(row["weight"] for row in model.blend_) == pytest.approx(1)


@pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")
def test_a_trace_norm_class_is_always_a_trace_norm():
    X, y = oracle.make_data("squared")
    model = TraceNormRegressorCV(2, eps=0.1).fit(X, y)
    assert model.norm_ == "scaled_latent"
    assert not hasattr(model, "blend_")
    with pytest.raises(ValueError, match="norm must be"):
        TraceNormRegressorCV(norm=None).fit(X, y)


def test_whitening_finds_weak_sources():
    X, y = mixed(500)
    model = TensorRegressor().fit(X[:60], y[:60])
    flat = RidgeCV(np.logspace(-6, 2, 17)).fit(X[:60].reshape(60, -1), y[:60])
    assert any(max(row["mode_whitening"]) > 0 for row in model.blend_)
    assert 1 - model.score(X[60:], y[60:]) < 0.7 * (1 - flat.score(X[60:].reshape(440, -1), y[60:]))


@pytest.mark.parametrize("length", [40, 300])
def test_only_an_ordered_mode_is_smoothed(length):
    X = noise(500, 6, length)
    X += 4 * gaussian_filter(X, (0, 0, 2))
    y = X[:, :3].sum(axis=1) @ np.sin(np.linspace(0, 5, length))
    y += 0.5 * y.std() * noise(500)[::-1]
    model = TensorRegressor().fit(X[:60], y[:60])
    assert "mode 1" in model.description_
    assert "smoothed over" in model.description_
    assert not any(row["mode_smoothing"][0] for row in model.blend_)
    assert model.score(X[60:], y[60:]) > 0.65


def test_channels_and_targets_may_be_in_any_units():
    X, signal, _ = rank_one(400)
    Y = np.column_stack([1e6 * signal, 1e-6 * X[:, 0, 1]]) * (1 + 0.05 * noise(400, 2))
    X *= np.logspace(-6, 6, 6)[:, None]
    model = TensorRegressor().fit(X[:100], Y[:100])
    assert r2_score(Y[100:], model.predict(X[100:]), multioutput="raw_values").min() > 0.95


def test_units_and_repeated_rows_change_nothing():
    X, y = mixed(60)
    counts, fold = np.random.default_rng(0).integers(0, 3, 60), np.arange(60) % 3

    def fit(X, y, fold, **weights):
        cv = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(3)]
        return TensorRegressor(cv=cv).fit(X, y, **weights)

    weighted = fit(X, y, fold, sample_weight=1e-3 * counts)
    repeated = fit(*(np.repeat(a, counts, axis=0) for a in (1e-6 * X, 1e3 * y, fold)))
    assert_close(repeated.predict(1e-6 * X) / 1e3, weighted.predict(X), 1e-6)


def test_masked_entries_keep_coefficients_of_zero():
    X, y = mixed(60)
    X[:, 0], X[:, 3, 2] = 0, 7.1
    coef = TensorRegressor().fit(X, y).coef_
    assert not coef[np.ptp(X, axis=0) == 0].any()
    assert np.count_nonzero(coef) == 55


def test_symmetric_samples_get_symmetric_coefficients():
    X = noise(80, 2, 6, 6)
    X += X.mT
    model = TensorRegressor().fit(X, X[:, 0, :2, :2].sum(axis=(1, 2)) + 0.1 * noise(80))
    assert_close(model.coef_, model.coef_.mT, 1e-8)
    assert model.ranks_ == (1, 1, 1)


@pytest.mark.parametrize("loss", ["huber", "poisson", "hinge", "logistic"])
def test_every_loss_finds_the_coefficients(loss):
    X, signal, coef = rank_one(200)
    y = {
        "huber": signal + 0.1 * noise(200) + 100 * (np.arange(200) % 20 == 0),
        "poisson": np.random.default_rng(1).poisson(np.exp(1 + 0.7 * signal)),
    }.get(loss, signal + 0.2 * noise(200) > 0)
    model = (TensorClassifier if y.dtype == bool else TensorRegressor)(loss=loss).fit(X, y)
    assert cosine_similarity(model.coef_, coef) > 0.93
    if y.dtype != bool:
        size = 1 if loss == "huber" else 0.7
        assert np.vdot(model.coef_, coef) == pytest.approx(size, rel=0.15)


@pytest.mark.parametrize("n_classes", [2, 6])
def test_probabilities_are_calibrated(n_classes):
    X = noise(3000, 5, 6)
    chances = softmax(2 * X[:, 0, :n_classes] + np.linspace(0, 1.5, n_classes), axis=1)
    y = (np.random.default_rng(2).random((3000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    found = TensorClassifier().fit(X[:300], y[:300]).predict_proba(X[300:])
    assert log_loss(y[300:], found) < 1.12 * log_loss(y[300:], chances[300:])
    is_right = found.argmax(axis=1) == y[300:]
    # The folds have fewer samples than the final fit, whose confidence is thus a little low.
    assert found.max(axis=1).mean() == pytest.approx(is_right.mean(), abs=0.08)


def test_balanced_classes_move_the_threshold():
    X, signal, _ = rank_one(2000)
    y = np.random.default_rng(1).random(2000) < expit(2 * signal - 3)
    shares = [
        TensorClassifier(class_weight=weight).fit(X[:300], y[:300]).predict_proba(X)[:, 1].mean()
        for weight in (None, "balanced")
    ]
    assert shares[0] == pytest.approx(y.mean(), abs=0.04)
    assert shares[1] > 2 * y.mean()


def test_a_confound_is_not_credited_to_x():
    X, signal, coef = rank_one(150)
    age = 50 + 10 * X[:, 0, 0] + 5 * noise(150)
    y = signal + 3 * age + 0.1 * noise(150)[::-1]
    model = TensorRegressor().fit(X, y, covariates=age[:, None])
    assert model.covariate_coef_ == pytest.approx([3], abs=0.01)
    assert_close(model.coef_, coef, 0.1)


def test_noise_is_said_to_be_noise_even_if_groups_share_it():
    person = np.arange(120) % 30
    X, y = noise(30, 6, 7)[person] + 0.1 * noise(120, 6, 7)[::-1], np.cos(7.0 * person)
    assert TensorRegressor().fit(X, y, groups="none").best_score_ > -0.05
    with pytest.warns(multiway.AlphaGridWarning, match="no better than a constant"):
        TensorRegressor().fit(X, y, groups=person)


def test_a_scorer_sees_the_users_samples_and_can_overrule_the_loss():
    X, y = mixed(40)

    def smallest(model, held, y):
        by_hand = np.tensordot(held, model.coef_, 2) + model.intercept_
        assert_close(model.predict(held), by_hand, 1e-9)
        assert np.isin(held[:, 0, 0], X[:, 0, 0]).all()
        return -np.linalg.norm(model.coef_)

    chosen = TensorRegressor(scoring=smallest).fit(X, y)
    other = TensorRegressor(scoring=lambda *given: -smallest(*given)).fit(X, y)
    assert chosen.best_score_ == chosen.cv_results_["mean_test_score"].max()
    assert chosen.blend_[0]["prior"] != other.blend_[0]["prior"]
    assert chosen.blend_[0]["weight"] > 0.5 < other.blend_[0]["weight"]


def test_a_named_scorer_and_a_function_agree():
    X, y = mixed(40)
    scorings = ("r2", lambda model, X, y: model.score(X, y))
    tables = [TensorRegressor(scoring=own).fit(X, y).cv_results_ for own in scorings]
    assert_close(*(table["mean_test_score"] for table in tables), 1e-8)


@pytest.mark.parametrize("shape", [(4, 3), (12, 10), (2, 300)])
@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "logistic", "hinge"])
def test_subspaces_give_the_model_of_gram_matrices(shape, loss, monkeypatch):
    X, y, _ = rank_one(150, shape)
    X, y = X + 2 * y[:, None, None] * rank_one(150, shape)[2], y + 0.1 * noise(150)
    y = {"poisson": np.exp(y / 2), "logistic": np.digitize(y, [-0.5, 0.5]), "hinge": y > 0}.get(
        loss, y
    )
    model = (TensorRegressor if y.dtype == float else TensorClassifier)(loss=loss, cv=3)
    exact = clone(model).fit(X, y)
    monkeypatch.setattr(centred, "_GRAM_SIDE", 1)
    refit = chosen_fit(exact, X, y).coef
    assert cosine_similarity(refit, exact.coef_) > 0.995
    # Alpha is a share of the total variance, which subspaces only estimate.
    assert np.linalg.norm(refit) == pytest.approx(np.linalg.norm(exact.coef_), rel=0.25)
    assert model.fit(X, y).score(X, y) > exact.score(X, y) - 0.05


def test_enough_held_out_samples_leave_the_other_folds_unused(monkeypatch):
    X, y, coef = rank_one(150)
    monkeypatch.setattr(constants, "ENOUGH_HELD_OUT", 50)
    model = TensorRegressor().fit(X, y + 0.1 * noise(150))
    assert cosine_similarity(model.coef_, coef) > 0.99
    assert np.isnan(model.cv_results_["split2_test_score"]).all()


def test_exact_fits_choose_the_geometry_where_the_formula_misleads(monkeypatch):
    rng = np.random.default_rng(0)
    amounts = rng.normal(size=(900, 30))
    patterns = rng.normal(size=(30, 20, 20)) * np.geomspace(1, 0.03, 30)[:, None, None]
    X, y = np.tensordot(amounts, patterns, 1) + 0.1 * noise(900, 20, 20), amounts[:, 20]
    error = 1 - TensorRegressor().fit(X[:400], y[:400]).score(X[400:], y[400:])
    monkeypatch.setattr(centred, "_GRAM_SIDE", 1000)
    assert error < 1.2 * (1 - TensorRegressor().fit(X[:400], y[:400]).score(X[400:], y[400:]))


@pytest.mark.parametrize("is_offset", [False, True])
def test_large_float32_samples_iterate_to_the_model_of_a_copy(is_offset, monkeypatch):
    X, y, _ = rank_one(450, (12, 10))
    X, y = X.astype(np.float32), y + 0.01 * noise(450)
    if is_offset:
        # The means of these entries are small beside the others, but a million times their spread.
        X[:, :6, 0] = 1 + 1e-6 * X[:, :6, 0]
    monkeypatch.setattr(centred, "_GRAM_SIDE", 50)
    expected = TensorRegressor().fit(X, y).predict(X)
    monkeypatch.setattr(blocks, "LARGE", 1000)
    assert_close(TensorRegressor().fit(X, y).predict(X), expected, 1e-3)


def test_jobs_change_nothing_and_progress_ends_with_the_account(capsys):
    X, y = mixed(60)
    model = TensorClassifier(n_jobs=2, verbose=1).fit(X, y > 0)
    assert capsys.readouterr().err.endswith(model.description_ + "\n")
    assert_close(model.coef_, TensorClassifier().fit(X, y > 0).coef_, 1e-10)


def test_too_few_iterations_warn():
    X, signal, _ = rank_one(60)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        TensorRegressor(loss="poisson", max_iter=1).fit(X, np.exp(signal))


def test_a_model_is_saved_and_resampled(tmp_path):
    X, y = mixed(90)
    y = np.digitize(y, [-0.5, 0.5])
    model = TensorClassifier().fit(X, y)
    multiway.save(model, tmp_path / "model.npz")
    loaded = multiway.load(tmp_path / "model.npz")
    assert (loaded.blend_, loaded.description_) == (model.blend_, model.description_)
    assert multiway.inspection.stability(loaded, X, y, n_resamples=2).coef_cosines.min() > 0.5
    labels = multiway.plot.cv_curve(loaded).get_yticklabels()
    assert "whitened" in labels[-1].get_text()


def test_candidates_call_the_modes_by_their_names():
    xr = pytest.importorskip("xarray")
    X, y = mixed(90)
    model = TensorRegressor().fit(xr.DataArray(X, dims=["trial", "sensor", "time"]), y)
    labels = [label.get_text() for label in multiway.plot.cv_curve(model).get_yticklabels()]
    assert "sensor" in labels[-1]
    assert not any("mode" in geometry for geometry in model.cv_results_["param_geometry"])


def test_the_hinge_fits_a_rare_class():
    X, signal, coef = rank_one(300)
    assert cosine_similarity(TensorClassifier(loss="hinge").fit(X, signal > 1.2).coef_, coef) > 0.9


@pytest.mark.parametrize("decades", [4, 12])
def test_every_entry_may_have_its_own_unit(decades):
    X, signal, _ = rank_one(1700)
    X *= 10 ** np.random.default_rng(1).uniform(-decades, decades, (6, 7))
    assert TensorRegressor().fit(X[:1400], signal[:1400]).score(X[1400:], signal[1400:]) > 0.99


def test_a_unit_does_not_change_the_ranks():
    X, y, _ = make_low_rank_regression(400, shape=(6, 7), ranks=(3, 3), random_state=0)
    X[:, 0] *= 1e-7
    assert TensorRegressor().fit(X, y).ranks_ == (3, 3)


@pytest.mark.parametrize("is_known", [False, True])
def test_a_huge_artefact_does_not_hide_the_signal(is_known):
    X, signal, _ = rank_one(400, (15, 15))
    strength = noise(400, 1)
    X += 1e4 * strength[:, None] * np.cos(np.arange(225.0) ** 2).reshape(15, 15)
    given = [strength[rows] if is_known else None for rows in (slice(300), slice(300, None))]
    model = TensorRegressor().fit(X[:300], signal[:300], covariates=given[0])
    assert model.score(X[300:], signal[300:], covariates=given[1]) > 0.9


def test_what_covariates_predict_does_not_silence_the_warning():
    X, age = rank_one(150)[0], noise(150, 1)
    with pytest.warns(multiway.AlphaGridWarning, match="than the covariates alone"):
        TensorClassifier().fit(X, age[:, 0] + np.cos(np.arange(150) ** 2) > 0, covariates=age)


def test_an_offset_does_not_hide_the_order_of_a_mode():
    X = gaussian_filter(noise(80, 6, 40), (0, 0, 1.5)) + 3 * noise(80, 6, 1)
    covariances = ModeCovariances(X.var(axis=0), X)
    assert [covariances.is_ordered(mode) for mode in (0, 1)] == [False, True]


@pytest.mark.parametrize(("unit", "step"), [("s", 1), ("nm", -1), (None, 1)])
def test_an_axis_on_a_scale_is_smoothed_even_in_white_noise(unit, step):
    xr = pytest.importorskip("xarray")
    X = noise(60, 3, 40)
    y = X[:, 0] @ np.sin(np.linspace(0, 3, 40))
    place = ("place", np.arange(40.0)[::step], {"units": unit} if unit else {})
    model = TensorRegressor().fit(xr.DataArray(X, {"place": place}, ("i", "j", "place")), y)
    assert ("smoothed" in model.description_) == bool(unit)


@pytest.mark.parametrize("gram_side", [1, 300])
def test_with_few_groups_a_member_is_tuned_within_them_and_ranks_are_kept(gram_side, monkeypatch):
    monkeypatch.setattr(centred, "_GRAM_SIDE", gram_side)
    X, signal, coef = rank_one(200)
    model = TensorClassifier().fit(X, signal + noise(200) > 0, groups=np.arange(200) % 2)
    (member,) = (row for row in model.blend_ if row["weight"] == pytest.approx(constants.HEDGE))
    assert member["prior"] == "flat"
    # Ridge regression is best at the noise's variance over the samples' and the signal's.
    assert 1 / 2000 < member["alphas"][0][0] < 1 / 10
    assert model.rank_limits_ == (6, 6)
    assert cosine_similarity(model.coef_, coef) > 0.8


def test_samples_on_disk_give_the_model_of_those_in_memory(tmp_path, monkeypatch):
    def on_disk(X):
        np.save(tmp_path / "x.npy", X)
        return np.load(tmp_path / "x.npy", mmap_mode="r")

    monkeypatch.setattr(blocks, "PANEL", 100_000)
    assert_same_default_model(on_disk)
