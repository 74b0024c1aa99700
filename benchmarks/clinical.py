"""Survival, grades and rates: real studies, and the claims checked by simulation.

With the argument `speed`, the time against scikit-survival instead.
"""

import itertools
import sys
import warnings

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks.evidence import EFFECT, noise
from benchmarks.harness import header, on_both_thread_settings, row, simulate, timed_in_turns
from benchmarks.problems import read
from multiway import (
    TensorClassifier,
    TensorRegressor,
    TensorSurvival,
    compare,
    evaluate,
    score_predictions,
    survival_target,
)
from multiway.inspection import covariate_effects, significance
from multiway.preprocessing import SavitzkyGolay, StandardNormalVariate, TensorImputer

N, NEW = 100, 4000


def ridge_cox():
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    flatten = FunctionTransformer(lambda X: X.reshape(len(X), -1))
    search = GridSearchCV(CoxPHSurvivalAnalysis(), {"alpha": np.logspace(0, 3, 7)})
    return make_pipeline(flatten, StandardScaler(), search)


def speed():
    """Five folds of each, tuned within every fold, on samples whose gaps are filled beforehand."""
    pbc = read("clinical/pbc")
    X, y = TensorImputer().fit_transform(pbc["X"]), survival_target(pbc["time"], pbc["event"])
    models = TensorSurvival(), ridge_cox()
    runs = timed_in_turns(*(lambda m=model: evaluate(m, X, y).score for model in models), repeats=3)
    header("PBC without covariates", "C", "seconds", "times ours")
    for name, (seconds, score) in zip(("TensorSurvival", "ridge Cox"), runs, strict=True):
        row(name, f"{score:.3f}", f"{seconds:.2f}", f"{seconds / runs[0][0]:.1f}")


def real(runs):
    """The default folds, and the mean over shuffled ones."""
    header("study", "default", "flat", "default, shuffled", "flat, shuffled")
    pbc, stage, gums = (read(f"clinical/{name}") for name in ("pbc", "pbc_stage", "gingivitis"))
    death = survival_target(pbc["time"], pbc["event"])
    for name, X, y, strata, given in (
        ("PBC, death", pbc["X"], death, pbc["event"], {"covariates": pbc["covariates"]}),
        ("PBC, stage", stage["X"], stage["y"], stage["y"], {"task": "ordinal"}),
        ("gingivitis", gums["X"], gums["y"], gums["y"], {"task": "ordinal"}),
    ):
        shuffled = (StratifiedKFold(shuffle=True, random_state=k) for k in range(runs))
        given |= {"models": ["default", "flat"], "preprocessing": TensorImputer(), "verbose": 0}
        results = [
            compare(X, y, cv=cv, **given)
            for cv in [5, *(list(each.split(X, strata)) for each in shuffled)]
        ]
        scores = np.array([[r.evaluation(m).score for m in given["models"]] for r in results])
        row(name, *(f"{score:.3f}" for score in (*scores[0], *scores[1:].mean(axis=0))))


def spectra(_):
    header("RMSE", "as given", "derivative", "SNV", "derivative, SNV", "SNV, derivative")
    oil, mixture = read("laboratory/fish_oil"), read("laboratory/mixture")
    d, snv = SavitzkyGolay(), StandardNormalVariate()
    for name, study in ("fish oil (Raman)", oil), ("mixture (near infrared)", mixture):
        models = (
            make_pipeline(*steps, TensorRegressor())
            for steps in ([], [d], [snv], [d, snv], [snv, d])
        )
        results = (evaluate(m, study["X"], study["y"], groups=study.get("groups")) for m in models)
        row(name, *(f"{result.measures['rmse'].value:.3g}" for result in results))


def draw(rng, kind, n, signal, of_age=0.0):
    """Return a model, X, y and its keywords. X varies with age, and censoring does too."""
    age, X = rng.normal(size=n), noise(rng, n)
    z = signal * np.tensordot(X, EFFECT, 2) + of_age * age
    given = {"covariates": age[:, None]} if of_age else {}
    X = X + bool(of_age) * 0.5 * np.multiply.outer(age, EFFECT[::-1])
    if kind == "grades":
        y = np.digitize(z + rng.logistic(size=n), [-1, 0.5, 2])
        return TensorClassifier(loss="ordinal"), X, y, given
    if kind == "rates":
        given["offset"] = rng.normal(size=n)
        return (
            TensorRegressor(loss="poisson"),
            X,
            rng.poisson(np.exp(z / 2 + given["offset"])),
            given,
        )
    time, end = rng.exponential(np.exp(-z)), rng.exponential(2 * np.exp(0.3 * of_age * age))
    return TensorSurvival(), X, survival_target(np.minimum(time, end), time < end), given


def null(runs):
    """X adds nothing to a strong covariate, with which it varies."""
    header("% of studies with p <= 0.05", "evaluate", "significance")
    for kind, of_age in ("survival", 0), ("survival", 1.5), ("grades", 1.5), ("rates", 1.5):
        rng, found = np.random.default_rng(0), []
        for seed in range(runs):
            model, X, y, given = draw(rng, kind, N, 0, of_age)
            given["random_state"] = seed
            score = evaluate(model, X, y, permutations=19, cv=3, **given).p_value
            entries = significance(model, X, y, permutations=199, **given).p_values.min()
            found.append([score <= 0.05, entries <= 0.05])
        name = kind + " with a covariate" * bool(of_age)
        row(name, *(f"{100 * share:.1f}" for share in np.mean(found, axis=0)))


def coverage(runs):
    header("% of 95% intervals that cover", "C of new samples", "the covariate's effect")
    for kind, signal in itertools.product(("survival", "grades"), (0.2, 0.6)):
        rng, covered = np.random.default_rng(1), []
        for _ in range(runs):
            model, X, y, given = draw(rng, kind, N, signal, 0.7)
            _, new_X, new_y, new = draw(rng, kind, NEW, signal, 0.7)
            low, high = evaluate(model, X, y, **given).interval
            model.fit(X, y, **given)
            z = getattr(model, "decision_function", model.predict)(new_X, **new)
            truth = score_predictions(new_y, model.predict(new_X, **new), **_scores(kind, z))
            (effect,) = covariate_effects(model, X, y, **given)
            is_wrong = effect["low"] > 0.7 or effect["high"] < 0.7
            covered.append([low <= truth["concordance"].value <= high, not is_wrong])
        name = f"{kind}, {'strong' if signal > 0.2 else 'weak'} X"
        row(name, *(f"{100 * share:.0f}" for share in np.mean(covered, axis=0)))


def _scores(kind, z):
    return {"scores": z, "task": "ordinal"} if kind == "grades" else {}


def calibration(runs):
    """With more entries than samples. The truth is known, so no censoring is in the way."""
    header("survival at time 1, by third of risk", "low", "middle", "high")
    rng, table = np.random.default_rng(2), []
    for _ in range(runs):
        X = rng.normal(size=(N + NEW, 15, 20))
        z = 0.25 * X[:, :3, :8].sum(axis=(1, 2))
        time, end = rng.exponential(np.exp(-z[:N])), rng.exponential(3, N)
        model = TensorSurvival().fit(X[:N], survival_target(np.minimum(time, end), time < end))
        said = model.predict_survival_function(X[N:], [1])[:, 0]
        thirds = np.array_split(np.argsort(-said), 3)
        table.append([[v[rows].mean() for rows in thirds] for v in (said, np.exp(-np.exp(z[N:])))])
    for name, means in zip(("predicted", "true"), np.mean(table, axis=0), strict=True):
        row(name, *(f"{mean:.2f}" for mean in means))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:] == ["speed"]:
        on_both_thread_settings(speed)
    else:
        simulate({real: 10, spectra: 1, null: 100, coverage: 100, calibration: 30}, __doc__)
