"""PLS, multiway PLS and shrinkage LDA are those of their libraries, and are adjusted and tuned."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, GroupKFold

from multiway import compare
from multiway._data.wrapping import wrap
from multiway._evaluation import contenders, pls
from multiway._evaluation.baselines import flat_view
from multiway._evaluation.lda import ShrinkageLDA
from multiway._evaluation.pls import MultiwayPLS, UnfoldedPLS

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 8, 9)) + RNG.normal(size=(60, 1, 1)) * RNG.normal(size=(8, 9)) + 5
FLAT = X.reshape(60, -1)
SHORT = flat_view(wrap(X)).loaded()
Y = np.column_stack([X[:, :3, :3].sum(axis=(1, 2)), X[:, 5].sum(axis=1)]) + RNG.normal(size=(60, 2))
AGE = RNG.normal(50, 10, size=(60, 1))
QUICK = {"cv": 2, "inner_cv": 2, "verbose": 0}
BOTH = pytest.mark.parametrize("kind", [UnfoldedPLS, MultiwayPLS])


@pytest.fixture(autouse=True)
def few_components(monkeypatch):
    monkeypatch.setattr(pls, "MOST_COMPONENTS", 6)


@pytest.mark.parametrize("scoring", ["neg_mean_absolute_error", lambda m, X, y: m.score(+X, y)])
def test_pls_is_a_grid_search_of_scikit_learn(scoring):
    groups, y = np.arange(48) % 4, Y[:48, 0]
    grid = {"n_components": range(1, 7)}
    search = GridSearchCV(PLSRegression(scale=False), grid, cv=GroupKFold(3), scoring=scoring)
    search.fit(FLAT[:48], y, groups=groups)
    ours = UnfoldedPLS(cv=3, scoring=scoring).fit(SHORT[:48], y, groups=groups)
    assert ours.n_components_ == search.best_params_["n_components"]
    assert_allclose(ours.predict(SHORT[48:]), search.predict(FLAT[48:]))


def test_multiway_pls_is_that_of_bro():
    ours = MultiwayPLS(cv=2).fit(X[:48, None], Y[:48, 0])
    assert ours.n_components_ > 1
    left, y, scores = X - X[:48].mean(axis=0), Y[:48, 0] - Y[:48, 0].mean(), np.empty((60, 0))
    fitted = np.zeros(60)
    for _ in range(ours.n_components_):
        u, _, v = np.linalg.svd(np.tensordot(y - fitted[:48], left[:48], 1))
        scores = np.column_stack([scores, u[:, 0] @ left @ v[0]])
        left = left - scores[:, -1, None, None] * np.outer(u[:, 0], v[0])
        fitted = scores @ np.linalg.lstsq(scores[:48], y)[0]
    assert_allclose(ours.predict(X[48:, None]), fitted[48:] + Y[:48, 0].mean())


@BOTH
def test_units_and_covariate_effects_change_nothing(kind):
    units = np.array([1e-6, 1e5])
    plain = kind(cv=2).fit(X, Y, covariates=AGE)
    other = 1e-9 * (X + AGE[..., None]), units * (Y + 3 * AGE)
    found = kind(cv=2).fit(*other, covariates=AGE).predict(other[0], covariates=AGE)
    assert plain.n_components_ > 0
    assert_allclose(found, units * (plain.predict(X, covariates=AGE) + 3 * AGE), rtol=1e-6)


@BOTH
def test_pls_survives_constants_and_exact_ranks(kind):
    assert_allclose(kind(cv=2).fit(0 * X + 0.1, Y[:, 0]).predict(X), Y[:, 0].mean())
    assert_allclose(kind(cv=2).fit(X, np.full(60, 0.1)).predict(X), 0.1)
    pure, targets = Y[:, :1, None] * np.outer(AGE[:3], AGE[:4]), Y[:, :1] * [0, 1]
    assert_allclose(kind(cv=2).fit(pure, targets).predict(pure), targets, atol=1e-9)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_lda_on_short_vectors_is_that_of_all_entries(class_weight):
    labels = np.digitize(Y[:48, 0], np.quantile(Y[:48, 0], [0.2, 0.5]))
    ours = ShrinkageLDA(n_entries=72, class_weight=class_weight).fit(1e-6 * SHORT[:48], labels)
    means = np.array([FLAT[:48][labels == k].mean(axis=0) for k in range(3)])
    shrinkage = ledoit_wolf_shrinkage(FLAT[:48] - means[labels])
    assert ours.shrinkage_ == pytest.approx(shrinkage)
    priors = np.full(3, 1 / 3) if class_weight else None
    plain = LinearDiscriminantAnalysis("lsqr", shrinkage, priors).fit(FLAT[:48], labels)
    found = ours.predict_proba(1e-6 * SHORT[48:])
    assert_allclose(found, plain.predict_proba(FLAT[48:]), atol=0.05 if class_weight else 1e-7)


def test_lda_does_not_shrink_covariates():
    labels = AGE[:, 0] + RNG.normal(0, 10, 60) > 50
    ours = ShrinkageLDA(n_entries=72).fit(0 * X, labels, covariates=AGE)
    plain = LinearDiscriminantAnalysis("lsqr").fit(AGE, labels)
    assert_allclose(ours.predict_proba(0 * X, covariates=AGE), plain.predict_proba(AGE), atol=1e-6)


@pytest.mark.parametrize(
    ("y", "models", "scoring"),
    [(Y + AGE, ["pls", "npls"], "r2"), (AGE[:, 0] > 50, ["lda"], "roc_auc")],
)
def test_compare_adjusts_them(y, models, scoring):
    plain, adjusted = (
        compare(X, y, models=models, covariates=given, scoring=scoring, **QUICK).scores
        for given in (None, AGE)
    )
    assert plain.max() < 0.75 < adjusted.min()


@pytest.mark.parametrize(
    ("change", "options", "kept", "note"),
    [
        ({}, {}, {"pls", "npls"}, None),
        ({"find_spec": lambda _: None}, {}, {"pls"}, "npls is left out: it needs TensorLy"),
        ({"_LARGEST_NPLS": 100}, {}, {"pls"}, "Name it to fit it"),
        ({}, {"scoring": "neg_mean_poisson_deviance"}, set(), "needs positive predictions"),
    ],
)
def test_what_is_left_out_is_noted(change, options, kept, note, monkeypatch):
    for name, value in change.items():
        monkeypatch.setattr(contenders, name, value)

    monkeypatch.setattr(contenders, "_tensor_models", lambda *_: {})
    result = compare(X, Y[:, 0], **QUICK, **options)
    assert set(result.models) == {"flat", "pca", "chance", *kept}
    assert note in result.notes[0] if note else not result.notes


def test_a_named_model_that_cannot_be_fitted_is_refused(monkeypatch):
    monkeypatch.setattr(contenders, "find_spec", lambda _: None)
    with pytest.raises(ValueError, match=r"'npls' cannot be fitted.*multiway\[npls\]"):
        compare(X, Y, models="npls")
