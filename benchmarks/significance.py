"""By simulation: `significance` and stability's stars seldom mark noise, and find real effects."""

from functools import partial

import numpy as np

from benchmarks.evidence import DESIGNS, EFFECT, N, Study, noise, share, study
from benchmarks.harness import header, row, simulate
from multiway import TensorClassifier, TensorRegressor, TraceNormRegressor, evaluate
from multiway.inspection import significance, stability

# Each gives a covariate, and its effect on X and y, from a normal variable.
CURVES = {
    "the log of a skewed covariate": lambda z: (np.exp(z), z),
    "a skewed covariate itself": lambda z: (np.exp(z), np.exp(z) / 2 - 0.8),
    "a square": lambda z: (z, 0.7 * (z**2 - 1)),
    "a threshold": lambda z: (z, 2 * (z > 0.4) - 0.7),
}


def curved(rng, n, signal, curve, has_classes=False, count=1):
    covariates, effects = curve(rng.normal(size=(n, count)))
    cause = effects.sum(axis=1) / np.sqrt(count)
    y = 1.5 * cause + rng.logistic(size=n) > 0 if has_classes else (cause + rng.normal(size=n)) / 2
    return study(noise(rng, n) + cause[:, None, None], y, signal, covariates=covariates)


def noisier_class(rng, n, signal, ratio=2, small=1 / 6):
    y = rng.permutation(n) < small * n
    return study(noise(rng, n) * np.where(y, ratio, 1)[:, None, None], y, signal)


def noisier_third_class(rng, n, signal):
    y = np.digitize(rng.permutation(n), [n / 6, 7 * n / 12])
    X = noise(rng, n) * np.where(y == 0, 2, 1)[:, None, None]
    return Study(study(X, y == 2, signal).X, y, {})


def noisier_class_by_age(rng, n, signal):
    age = rng.normal(size=n)
    y = age + rng.logistic(size=n) > 1.5
    X = noise(rng, n) * np.where(y, 2, 1)[:, None, None] + age[:, None, None]
    return study(X, y, signal, covariates={"age": age})


def noise_grows_with_y(rng, n, signal):
    y = rng.normal(size=n) / 2
    return study(noise(rng, n) * np.exp(y)[:, None, None], y, signal)


def noise_grows_with_skewed_y(rng, n, signal):
    y = np.exp(rng.normal(size=n)) / 2
    return study(noise(rng, n) * np.sqrt(y)[:, None, None], y, signal)


def uneven_groups(rng, n, signal):
    """Ten patients give one sample each, and twenty controls five."""
    groups = np.repeat(np.arange(30), [1] * 10 + [5] * 20)
    return study(noise(rng, len(groups)), groups < 10, signal, groups=groups)


LOG = CURVES["the log of a skewed covariate"]
CURVED = {
    **{f"numbers, by {name}": partial(curved, curve=curve) for name, curve in CURVES.items()},
    "numbers, by the logs of three": partial(curved, curve=LOG, count=3),
    "classes, by the logs of three": partial(curved, curve=LOG, has_classes=True, count=3),
    "classes, by a threshold": partial(curved, curve=CURVES["a threshold"], has_classes=True),
}
UNEVEN = {
    "a class of 10, twice as noisy": noisier_class,
    "a class of 10, half as noisy": partial(noisier_class, ratio=0.5),
    "equal classes, one four times as noisy": partial(noisier_class, ratio=4, small=0.5),
    "three classes, the smallest twice as noisy": noisier_third_class,
    "a small noisy class, confounded by age": noisier_class_by_age,
    "numbers, with noise that grows with y": noise_grows_with_y,
    "people with one sample or five": uneven_groups,
    "skewed numbers, with noise that grows with y": noise_grows_with_skewed_y,
}


def passes(data, mode, given, seed):
    model = TensorRegressor() if data.y.dtype == float else TensorClassifier()
    options = {"mode": mode, "permutations": 59, "random_state": seed} | given
    return np.asarray(significance(model, data.X, data.y, **options).p_values) <= 0.05


def family_wise(runs):
    errors = "no effect: any entry, %", "any channel, %", "ignoring the design, %"
    wrong = "with an effect: a wrong entry, %", "a wrong channel, %"
    header("design", *errors, *wrong, "a right entry, %", "the right channel, %")
    for number, (name, design) in enumerate((DESIGNS | CURVED | UNEVEN).items()):
        flags = []
        for seed in range(number * runs, (number + 1) * runs):
            empty, planted = (design(np.random.default_rng(seed), N, size) for size in (0, 1))
            false = [passes(empty, mode, empty.given, seed).any() for mode in (None, 0)]
            naive = passes(empty, 0, {}, seed).any() if empty.given else false[1]
            entries, channels = (passes(planted, mode, planted.given, seed) for mode in (None, 0))
            wrong = entries[~EFFECT].any(), channels[1:].any()
            flags.append([*false, naive, *wrong, entries[EFFECT].any(), channels[0]])
        row(name, *map(share, np.transpose(flags)))


def scores(runs):
    """A model that is cheap to refit stands in for the default one."""
    header("evaluate's p ≤ 0.05", "no effect, %", "with an effect, %")
    for name in ("the log of a skewed covariate", "a threshold"):
        flags = []
        for seed, signal in np.ndindex(runs, 2):
            X, y, given = curved(np.random.default_rng(seed), N, 2 * signal, CURVES[name])
            model = TraceNormRegressor(0.1, norm=0, tol=1e-2)
            result = evaluate(model, X, y, cv=2, permutations=19, random_state=seed, **given)
            flags.append(result.p_value <= 0.05)
        row(f"numbers, by {name}", *map(share, np.reshape(flags, (runs, 2)).T))


def stars(runs):
    header("any star", "no effect, %", "with an effect, %")
    designs = {"plain": (0, None), "one direction dominates X": (3, None), "3 groups": (0, 3)}
    for name, (dominance, n_groups) in designs.items():
        flags = []
        for seed, signal in np.ndindex(runs, 2):
            rng = np.random.default_rng(seed)
            X = noise(rng, 2 * N) + dominance * rng.normal(size=(2 * N, 1, 1))
            contrast = np.outer([1, -1, 0, 0], EFFECT[0])
            y = 0.5 * signal * np.tensordot(X, contrast) + rng.normal(size=2 * N)
            groups = n_groups and np.arange(2 * N) % n_groups
            model = TraceNormRegressor(0.3, norm=0, tol=1e-2).fit(X, y)
            result = stability(model, X, y, groups=groups, n_resamples=20, random_state=seed)
            flags.append(any(record["stable"] for record in result.to_records()))
        row(name, *map(share, np.reshape(flags, (runs, 2)).T))


# Simulated studies for each row.
RUNS = {family_wise: 100, scores: 40, stars: 30}

if __name__ == "__main__":
    simulate(RUNS, __doc__)
