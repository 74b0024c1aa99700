"""Covariates, further losses and terms, tensor targets and BIC, as a user meets them."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline

import multiway
from multiway import TraceNormClassifier, TraceNormRegressor
from multiway.metrics import cosine_similarity
from multiway.preprocessing import TensorScaler
from tests.helpers import assert_close, every_value

pytestmark = pytest.mark.filterwarnings("ignore::multiway.AlphaGridWarning")

FIXED = ["TraceNorm", "CP", "Tucker"]
every_family = pytest.mark.parametrize("family", FIXED)
MODELS = FIXED + [f"{name}CV" for name in FIXED]
every_model = pytest.mark.parametrize("family", MODELS)

N = 120
_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, 3, 4, 3))
COEF = np.einsum("i,j,k->ijk", [1, -1, 0.5], [1, 0.5, -1, 1], [1, 1, -0.5]) / 4
SIGNAL, NOISE = np.tensordot(X, COEF, 3), _rng.normal(size=N)
AGE, SITE = _rng.normal(50, 10, N), np.array(["a", "b", "c"])[np.arange(N) % 3]
PEOPLE = pd.DataFrame({"age": AGE, "site": SITE})
PLAIN = SIGNAL + 0.1 * NOISE
Y = PLAIN + 0.2 * (AGE - 50) + 2 * (SITE == "b") - (SITE == "c")
LABELS = Y / 2 + NOISE > 0


def make(family, role="Regressor", **options):
    name = family.removesuffix("CV")
    if name == family:
        small = {} if name == "TraceNorm" else {"rank": 1}
    else:
        small = {"alphas": 2, "eps": 1e-2, "cv": 2}
        small |= {} if name == "TraceNorm" else {"ranks": (1,)}
    return getattr(multiway, name + role + family[len(name) :])(**small | options)


@every_model
def test_numeric_and_categorical_covariates_are_recovered(family):
    model = make(family).fit(X, Y, covariates=PEOPLE)
    assert model.covariate_names_ == ("age", "site=b", "site=c")
    np.testing.assert_allclose(model.covariate_coef_, [0.2, 2, -1], rtol=0.1)
    assert cosine_similarity(COEF, model.coef_) > 0.99
    columns = np.column_stack([AGE, SITE == "b", SITE == "c"])
    expected = np.tensordot(X, model.coef_, 3) + columns @ model.covariate_coef_ + model.intercept_
    for given in PEOPLE, PEOPLE.to_numpy(), {"site": SITE, "unused": Y, "age": AGE}:
        assert_close(model.predict(X, covariates=given), expected, 1e-12)
    assert_close(model.predict(X[2:3], covariates=PEOPLE[2:3]), expected[2:3], 1e-12)


@every_value(family=MODELS, role=["Classifier", "Regressor"])
@pytest.mark.filterwarnings("ignore:Covariates .* are constant or collinear")
def test_redundant_covariates_and_their_units_change_nothing(family, role):
    y, b = Y if role == "Regressor" else LABELS, SITE == "b"
    plain = make(family, role).fit(X, y, covariates=np.column_stack([AGE, b]))
    odd = np.column_stack([1e-12 * AGE, 1e6 * b, 1e6 * AGE, ~b, np.full(N, 0.1)])
    model = make(family, role).fit(X, y, covariates=odd)
    assert_close(model.coef_, plain.coef_, 1e-3)
    halves = model.covariate_coef_[[0, 2]] * [1e-12, 1e6]
    np.testing.assert_allclose(halves, plain.covariate_coef_[0] / 2, rtol=1e-3)
    assert model.covariate_coef_[4] == 0


@every_value(family=FIXED, rare=["0 first", "last"])
def test_a_category_may_be_missing_from_a_fold(family, rare):
    people = PEOPLE.assign(site=np.where(np.arange(N) < 4, rare, SITE))
    model = make(f"{family}CV").fit(X, Y, covariates=people)
    assert np.isfinite(model.cv_results_["mean_test_score"]).all()
    assert cosine_similarity(COEF, model.coef_) > 0.98


@every_family
def test_wrong_covariates_at_predict_are_refused(family):
    model = make(family).fit(X, Y, covariates=PEOPLE)
    for given, message in [
        (None, "fitted with covariates 'age', 'site': pass"),
        (AGE, "got 1 columns"),
        (PEOPLE[["age"]], "'site' is not among"),
        (PEOPLE[:5], "X has 120 samples"),
        (PEOPLE.assign(site="d"), "category 'd', which fit did not see"),
        (PEOPLE.assign(site=1.0), "was categorical"),
        (PEOPLE.assign(age=np.nan), "'age' is missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(X, covariates=given)
    with pytest.raises(ValueError, match="fitted without any"):
        model.fit(X, Y).predict(X, covariates=PEOPLE)


def test_columns_named_like_an_arrays_are_still_matched_by_name():
    named = {"x0": AGE, "x1": NOISE}
    model = TraceNormRegressor().fit(X, Y, covariates=named)
    swapped = model.predict(X, covariates={"x1": NOISE, "x0": AGE})
    np.testing.assert_array_equal(swapped, model.predict(X, covariates=named))


@pytest.mark.parametrize(
    ("covariates", "message"),
    [
        (np.column_stack([AGE.round(), SITE]), "'x0' holds numbers as text"),
        ({"age": ["n/a", *AGE.round()[1:]]}, "mixes numbers with text, such as 'n/a'"),
        ({"id": [f"s{i}" for i in range(N)]}, "identifier"),
        ({"site": [None, *SITE[1:]]}, "missing"),
        (X, "n_covariates"),
    ],
)
def test_mistaken_covariates_are_refused(covariates, message):
    with pytest.raises(ValueError, match=message):
        TraceNormRegressor().fit(X, Y, covariates=covariates)


@pytest.mark.parametrize("family", [*FIXED, "TraceNormCV", "CPCV"])
def test_covariates_that_separate_the_classes_warn(family):
    y = LABELS | (SITE == "b")
    with pytest.warns(UserWarning, match="separate the classes"):
        model = make(family, "Classifier").fit(X, y, covariates=PEOPLE)
    assert model.predict_proba(X, covariates=PEOPLE)[SITE == "b", 1].min() > 0.98


@every_value(family=FIXED, scoring=["r2", "roc_auc"])
def test_named_scorers_get_the_covariates_in_our_folds(family, scoring):
    role, y = ("Regressor", Y) if scoring == "r2" else ("Classifier", LABELS)
    train, test = np.arange(80), np.arange(80, N)
    search = make(f"{family}CV", role, scoring=scoring, cv=[(train, test)])
    search.fit(X, y, covariates=PEOPLE)
    alone = make(family, role, alpha=search.alpha_).fit(X[:80], y[:80], covariates=PEOPLE[:80])
    z = getattr(alone, "decision_function", alone.predict)(X[80:], covariates=PEOPLE[80:])
    expected = (r2_score if scoring == "r2" else roc_auc_score)(y[80:], z)
    assert search.best_score_ == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("family", [*FIXED, "TraceNormCV", "CPCV"])
def test_covariates_are_routed_through_a_pipeline(family):
    with sklearn.config_context(enable_metadata_routing=True):
        model = make(family, **{"norm": 0} if "TraceNorm" in family else {})
        model.set_fit_request(covariates=True).set_predict_request(covariates=True)
        pipeline = make_pipeline(TensorScaler(), model.set_score_request(covariates=True))
        for each in model, pipeline:
            found = cross_validate(each, X, Y, cv=KFold(2), params={"covariates": PEOPLE})
            assert found["test_score"].min() > 0.95
        pipeline.fit(X, Y, covariates=PEOPLE)
        assert r2_score(Y, pipeline.predict(X, covariates=PEOPLE)) > 0.99


@every_family
@pytest.mark.parametrize("loss", ["squared", "huber", "poisson", "logistic", "hinge"])
def test_weights_equal_repeated_rows(family, loss):
    role, y = ("Classifier", LABELS) if loss in ("logistic", "hinge") else ("Regressor", abs(Y))
    weights = np.arange(N) % 4
    rows = np.repeat(np.arange(N), weights)
    weighted = make(family, role, loss=loss).fit(X, y, weights, covariates=PEOPLE)
    repeated = make(family, role, loss=loss).fit(X[rows], y[rows], covariates=PEOPLE.iloc[rows])
    assert weighted.objective_ == pytest.approx(repeated.objective_, rel=1e-3)
    assert_close(weighted.coef_, repeated.coef_, 0.02)
    assert_close(weighted.covariate_coef_, repeated.covariate_coef_, 0.02)


@every_value(family=MODELS, size=[1e6, 50])
def test_huber_resists_outliers(family, size):
    y = PLAIN + size * (np.arange(N) % 20 == 0)
    model = make(family, loss="huber").fit(X, y)
    assert r2_score(SIGNAL, model.predict(X)) > 0.8
    assert r2_score(SIGNAL, TraceNormRegressor().fit(X, y).predict(X)) < 0


@every_family
def test_huber_resists_outliers_that_a_covariate_hides(family):
    y = PLAIN + 50 * (np.arange(N) % 20 == 0) + 100 * AGE
    model = make(family, loss="huber").fit(X, y, covariates=AGE)
    assert cosine_similarity(COEF, model.coef_) > 0.9


@every_family
def test_huber_is_free_of_units(family):
    y = PLAIN + 50 * (np.arange(N) % 20 == 0)
    plain = make(family, loss="huber").fit(X, y)
    scaled = make(family, loss="huber").fit(1e-6 * X, 1e6 * y + 1e9)
    assert scaled.delta_ == pytest.approx(1e6 * plain.delta_)
    assert_close(scaled.coef_, 1e12 * plain.coef_, 0.01)


@every_value(family=MODELS, level=[2, 1e9], least=[0.7, 0.99])
def test_poisson_recovers_a_planted_tensor(family, level, least):
    counts = np.random.default_rng(1).poisson(level * np.exp(SIGNAL + 0.02 * (AGE - 50)))
    model = make(family, loss="poisson").fit(X, counts, covariates=AGE)
    assert cosine_similarity(COEF, model.coef_) > least
    assert model.predict(X, covariates=AGE).mean() == pytest.approx(counts.mean(), rel=0.01)


@every_family
def test_a_category_without_counts_warns(family):
    with pytest.warns(UserWarning, match="counts are all zero"):
        make(family, loss="poisson").fit(X, abs(Y) * (SITE != "b"), covariates=PEOPLE)


def test_huber_keeps_its_scale_when_most_targets_are_equal():
    model = TraceNormRegressor(loss="huber")
    assert model.fit(X, np.maximum(PLAIN - 0.5, 0), covariates=PEOPLE).delta_ > 0.1


@pytest.mark.filterwarnings("ignore:The covariates separate")
@every_model
@pytest.mark.parametrize(
    ("role", "loss", "y"),
    [
        ("Regressor", "poisson", np.full(N, 3)),
        ("Regressor", "huber", 2 * AGE),
        ("Classifier", "hinge", SITE == "b"),
    ],
)
def test_nothing_left_for_x_gives_zero_coefficients(family, role, loss, y):
    with pytest.warns(UserWarning, match="zero at every alpha"):
        assert not make(family, role, loss=loss).fit(X, y, covariates=PEOPLE).coef_.any()


def test_cross_validation_searches_l1_ratio_and_ridge():
    y = X[:, 0, 0, 0] - X[:, 1, 2, 1] + X[:, 2, 3, 2] + 0.3 * NOISE
    model = make("TraceNormCV", l1_ratio=(0, 0.9), ridge=np.array([10, 0]), alphas=4).fit(X, y)
    table = model.cv_results_
    assert len(table["params"]) == 16
    assert set(zip(table["param_l1_ratio"], table["param_ridge"], strict=True)) == {
        (l1_ratio, ridge) for l1_ratio in (0, 0.9) for ridge in (0, 10)
    }
    assert (model.l1_ratio_, model.ridge_) == (0.9, 0)
    assert_close(TraceNormRegressor(model.alpha_, l1_ratio=0.9).fit(X, y).coef_, model.coef_, 1e-9)


@pytest.mark.parametrize("norm", ["overlapped", "scaled_latent", 1])
@pytest.mark.parametrize("l1_ratio", [0.7, 1])
def test_the_l1_term_gives_exact_zeros(norm, l1_ratio):
    y = X[:, 0, :2, 0].sum(axis=1) + 0.3 * NOISE
    model = TraceNormRegressor(0.15, norm=norm, l1_ratio=l1_ratio).fit(X, y)
    assert np.argwhere(model.coef_).tolist() == [[0, 0, 0], [0, 1, 0]]
    if hasattr(model, "components_"):
        assert_close(model.components_.sum(axis=0), model.coef_, 1e-9)


def test_ridge_shrinks_and_is_free_of_units():
    model = TraceNormClassifier(ridge=1).fit(X, LABELS)
    assert np.linalg.norm(model.coef_) < np.linalg.norm(TraceNormClassifier().fit(X, LABELS).coef_)
    assert_close(TraceNormClassifier(ridge=1).fit(1e-6 * X, LABELS).coef_, 1e6 * model.coef_, 1e-3)


def targets(*shape):
    loadings = np.prod(np.indices(shape) + 1.0, axis=0) / np.prod(shape)
    noise = np.random.default_rng(2).normal(size=(N, *shape))
    return np.multiply.outer(SIGNAL, loadings) + 0.1 * noise


@pytest.mark.parametrize("shape", [(5,), (2, 3)])
def test_low_rank_outputs(shape):
    y = targets(*shape)
    model = TraceNormRegressor(0.05, norm="overlapped", low_rank_outputs=True).fit(X, y)
    assert model.output_ranks_ == (1,) * len(shape)
    latent = make("TraceNormCV", norm="latent", low_rank_outputs=True).fit(X, y)
    assert len(latent.components_) == len(latent.component_ranks_) == 3 + len(shape)
    assert_close(latent.components_.sum(axis=0), latent.coef_, 1e-9)


@every_model
def test_tensor_targets_are_fitted_as_flat_ones(family):
    y = targets(2, 3)
    options = {"scoring": "r2"} if "CV" in family else {}
    model = make(family, **options).fit(X, y, covariates=AGE)
    flat = make(family, **options).fit(X, y.reshape(N, -1), covariates=AGE)
    assert model.target_shape_ == (2, 3) == model.predict(X, covariates=AGE).shape[1:]
    assert_close(model.coef_, flat.coef_, 1e-9)
    assert model.score(X, y, covariates=AGE) > 0.8


@every_value(family=["CP", "Tucker"], loss=["squared", "huber", "poisson", "logistic"])
def test_bic_chooses_the_planted_rank(family, loss):
    rng = np.random.default_rng(0)
    samples, coef = rng.normal(size=(500, 4, 4, 4)), np.zeros((4, 4, 4))
    coef[0, 0, 0] = coef[1, 1, 1] = 1
    z = np.tensordot(samples, coef, 3)
    role, y = {
        "poisson": ("Regressor", rng.poisson(np.exp(z / 2 + 1))),
        "logistic": ("Classifier", 2 * z + rng.logistic(size=500) > 0),
    }.get(loss, ("Regressor", z + rng.normal(size=500)))
    fits = [make(family, role, rank=rank, loss=loss).fit(samples, y) for rank in (1, 2, 3)]
    assert np.argmin([model.bic(samples, y) for model in fits]) == 1


@pytest.mark.filterwarnings("ignore:Covariates .* are constant or collinear")
def test_bic_counts_collinear_covariates_once():
    once, twice = AGE, np.column_stack([AGE, 2 * AGE, np.ones(N)])
    found = [make("CP").fit(X, Y, covariates=c).bic(X, Y, covariates=c) for c in (once, twice)]
    assert found[0] == pytest.approx(found[1])


def test_bic_refuses_what_it_cannot_judge():
    with pytest.raises(ValueError, match="no likelihood"):
        make("CP", "Classifier", loss="hinge").fit(X, LABELS).bic(X, LABELS)
    with pytest.raises(ValueError, match="classes"):
        make("CP", "Classifier").fit(X, LABELS).bic(X, SITE)
    with pytest.raises(ValueError, match="1 target"):
        make("CP").fit(X, targets(3)).bic(X, Y)


@pytest.mark.parametrize("family", ["TraceNorm", "TraceNormCV"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"low_rank_outputs": True}, "one output has no rank"),
        ({"low_rank_outputs": True, "norm": 0}, "one mode alone"),
        ({"solver": "dual_admm", "loss": "huber"}, "use solver='auto'"),
        ({"solver": "dual_admm", "l1_ratio": 0.5}, "use solver='auto'"),
        ({"solver": "dual_admm", "ridge": 1}, "use solver='auto'"),
        ({"solver": "dual_admm", "norm": "overlapped"}, "use solver='auto'"),
        ({"l1_ratio": 1.5}, "from 0 to 1"),
        ({"l1_ratio": ()}, "l1_ratio"),
        ({"ridge": -1}, "at least 0"),
    ],
)
def test_refused_penalties(family, options, message):
    with pytest.raises(ValueError, match=message):
        make(family, **options).fit(X, Y)


@every_model
def test_refused_losses(family):
    for role, options, y, message in [
        ("Regressor", {"loss": "hinge"}, Y, "loss must be one of"),
        ("Classifier", {"loss": "poisson"}, LABELS, "loss must be one of"),
        ("Regressor", {"delta": 1}, Y, "belongs to loss='huber'"),
        ("Regressor", {"loss": "huber", "delta": 0}, Y, "delta must be a positive"),
        ("Regressor", {"loss": "poisson"}, Y, "negative value"),
        ("Regressor", {"loss": "poisson"}, 0 * abs(Y), "zero in every sample"),
    ]:
        with pytest.raises(ValueError, match=message):
            make(family, role, **options).fit(X, y)
    assert not hasattr(make(family, "Classifier", loss="hinge"), "predict_proba")


def test_the_hinge_refuses_a_scorer_of_probabilities():
    with pytest.raises((ValueError, AttributeError), match="predict_proba"):
        make("TraceNormCV", "Classifier", loss="hinge", scoring="neg_log_loss").fit(X, LABELS)
