"""The share of new samples that 90% prediction intervals hold, and their width.

Each draw trains on four fifths of the samples, but on at most 200 (400 in the simulation, as in
the paper), and tests on at most 600 others. The standard error is that of the mean over draws.
Width is the median over draws and targets, in standard deviations of the target.

A second table simulates few groups, whose new samples are all of new groups. Its width is in
multiples of what the true model and the true distribution of its errors would need.
"""

import warnings
from functools import partial

import numpy as np

import multiway
from benchmarks import harness
from benchmarks.problems import read
from multiway.datasets import make_low_rank_regression

MODELS = {
    "default": multiway.TensorRegressor,
    "huber": partial(multiway.TensorRegressor, loss="huber"),
    "scaled_latent": partial(multiway.TraceNormRegressorCV, norm="scaled_latent"),
    "cp": multiway.CPRegressorCV,
    "tucker": multiway.TuckerRegressorCV,
}
# Draws are more where samples are few, so that the standard errors are alike.
DRAWS = {
    "fields/beijing_pm25": 12,
    "fields/hydraulic_rig": 12,
    "fields/spikes_steinmetz": 8,
    "fields/sst_enso": 12,
    "sugar": 12,
    "gaps/sugar_nway_nan": 20,
    "gaps/dorrit_eem": 40,
    "simulation": 8,
    "counts": 12,
}
# The groups' sizes, and the spreads of: their levels, their noise's logarithm, the noise, their X.
FEW_GROUPS = {
    "2 groups of 20, far apart": ([20] * 2, 2, 0, 0.5),
    "3 groups of 20, far apart": ([20] * 3, 2, 0, 0.5),
    "5 groups of 20, far apart": ([20] * 5, 2, 0, 0.5),
    "10 groups of 10, far apart": ([10] * 10, 2, 0, 0.5),
    "3 groups of 20, a little apart": ([20] * 3, 0.5, 0, 1),
    "3 groups of 20, unequally noisy": ([20] * 3, 0, 0.5, 1),
    "2 groups of 20, alike": ([20] * 2, 0, 0, 1),
    "3 groups of 20, alike": ([20] * 3, 0, 0, 1),
    "10 groups of 10, alike": ([10] * 10, 0, 0, 1),
    "3 groups of 20, apart in X too": ([20] * 3, 2, 0, 0.5, 1),
    "5 groups of 10, apart in X too": ([10] * 5, 2, 0, 0.5, 2),
    "8 groups of 3 near copies": ([3] * 8, 2, 0, 0.5, 5),
    "a group of 40 and 40 single samples": ([40] + [1] * 40, 1, 0, 1),
    "30 groups of 3 copies": ([3] * 30, 1, 0, 0, 1e9),
    "6 single samples": ([1] * 6, 0, 0, 1),
}
FEW_GROUP_DRAWS = 100


def samples(name, seed):
    if name == "simulation":
        return *make_low_rank_regression(1000, random_state=seed)[:2], None
    if name == "counts":
        X, z, _ = make_low_rank_regression(800, shape=(6, 8), ranks=(2, 2), random_state=seed)
        return X, np.random.default_rng(seed).poisson(np.exp(1 + z / z.std())), None
    data = read(name)
    return data["X"].astype(float), data["Y" if name == "sugar" else "y"], data.get("groups")


def split(rng, count, most, groups=None):
    """Return training and test rows in random order; with groups, none is on both sides."""
    order, units = rng.permutation(count), np.arange(count) if groups is None else groups
    names = rng.permutation(np.unique(units))
    inside = np.isin(units[order], names[: 4 * len(names) // 5])
    test = order[~inside] if groups is not None else np.r_[order[~inside], order[inside][most:]]
    return order[inside][:most], test[:600]


def filled(X, train):
    """Fill each gap with the entry's mean over the training samples, or else with zero."""
    return np.where(np.isnan(X), np.ma.masked_invalid(X[train]).mean(axis=0).filled(0), X)


def draw(name, model, seed, scheme):
    X, y, groups = samples(name, seed)
    most = 400 if name == "simulation" else 200
    apart = None if scheme == "random" else groups
    train, test = split(np.random.default_rng(seed), len(X), most, apart)
    X = filled(X, train) if name.startswith("gaps") else X
    estimator = MODELS[model](**({"loss": "poisson"} if name == "counts" else {}))
    estimator.fit(X[train], y[train], groups=groups[train] if scheme == "groups" else None)
    lower, upper = estimator.predict_interval(X[test])
    inside = (lower <= y[test]) & (y[test] <= upper)
    return 100 * inside.mean(), np.median((upper - lower).mean(axis=0) / y.std(axis=0))


def draw_few_groups(seed, sizes, apart, uneven, noise, apart_in_X=0):
    rng, n_train = np.random.default_rng(seed), sum(sizes)
    groups = np.repeat(np.arange(len(sizes) + 1000), sizes + [1] * 1000)
    levels, spreads = rng.normal(size=(2, groups[-1] + 1))[:, groups]
    single, shared = rng.normal(size=(2, len(groups), 4, 5))
    X = (single + apart_in_X * shared[groups]) / np.hypot(1, apart_in_X)
    errors = apart * levels + noise * np.exp(uneven * spreads) * rng.normal(size=len(X))
    y = X[:, 0].sum(axis=1) + errors
    model = multiway.TensorRegressor().fit(X[:n_train], y[:n_train], groups=groups[:n_train])
    try:
        lower, upper = model.predict_interval(X[n_train:])
    except ValueError:
        return None
    inside = (lower <= y[n_train:]) & (y[n_train:] <= upper)
    return 100 * inside.mean(), (upper - lower).mean() / (2 * np.quantile(np.abs(errors), 0.9))


def summarise(draws):
    held, widths = np.transpose(draws)
    mean = f"{held.mean():.1f} ± {held.std(ddof=1) / np.sqrt(len(held)):.1f}"
    return len(held), mean, f"{held.min():.0f}", f"{np.median(widths):.2f}"


def few_groups(options):
    harness.header("training samples", "draws not refused", "held, %", "worst draw", "width")
    seeds = range(options.seed, options.seed + max(2, round(options.effort * FEW_GROUP_DRAWS)))
    for name, design in FEW_GROUPS.items():
        draws = [draw_few_groups(seed, *design) for seed in seeds]
        harness.row(name, *summarise([draw for draw in draws if draw is not None]))


def main():
    parser = harness.parser(__doc__, DRAWS)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=["default"])
    parser.add_argument(
        "--schemes",
        nargs="+",
        choices=["random", "groups", "groups-ignored"],
        default=["random", "groups"],
        help="test on random samples, or on new groups with or without passing groups to fit",
    )
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies the draws")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    harness.header("set", "model", "split", "draws", "held, %", "worst draw", "width")
    for name in options.problems:
        seeds = range(options.seed, options.seed + max(2, round(options.effort * DRAWS[name])))
        has_groups = samples(name, 0)[2] is not None
        for scheme in [own for own in options.schemes if has_groups or own == "random"]:
            for model in options.models:
                draws = [draw(name, model, seed, scheme) for seed in seeds]
                harness.row(name, model, scheme, *summarise(draws))
    print()
    few_groups(options)


if __name__ == "__main__":
    with harness.one_thread(), warnings.catch_warnings(action="ignore"):
        main()
