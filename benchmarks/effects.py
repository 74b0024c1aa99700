"""By simulation: the 95% intervals of a covariate's effect cover it, however X depends on it.

The covariate moves X along the very weights through which X acts on y, which is the worst case.
`tie` is that move for one standard deviation of the covariate, in those of X along the weights.
A withheld interval is not a wrong one. Power is the share of all studies that exclude zero.
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from benchmarks.evidence import Study, share
from benchmarks.harness import header, one_thread, row
from multiway.inspection import covariate_effects


class Design(NamedTuple):
    n_samples: int
    shape: tuple
    has_classes: bool = False
    group_size: int = 1
    is_smooth: bool = False


DESIGNS = {
    "numbers, 100 of 4x8": Design(100, (4, 8)),
    "numbers, 100 of 15x20": Design(100, (15, 20)),
    "numbers, 100 of 15x20, smooth": Design(100, (15, 20), is_smooth=True),
    "numbers, 40 people, 3 each of 4x8": Design(120, (4, 8), group_size=3),
    "numbers, 40 people, 3 each of 20x30": Design(120, (20, 30), group_size=3),
    "classes, 150 of 4x8": Design(150, (4, 8), has_classes=True),
    "classes, 150 of 10x12": Design(150, (10, 12), has_classes=True),
}
TIES = (0, 0.4, 1.5)


def simulate(design, tie, rng):
    """Return a study and its true effect. People have their own age, and levels of X and y."""
    groups = np.arange(design.n_samples) // design.group_size

    def noise(*shape):
        shared, single = rng.normal(size=(2, len(groups), *shape))
        return (shared[groups] + single) / np.sqrt(2)

    X, age = noise(*design.shape), rng.normal(size=len(groups))[groups]
    weights = rng.normal(size=design.shape)
    if design.is_smooth:
        X = gaussian_filter1d(X, 2, mode="wrap") + 0.1 * noise(*design.shape)
        weights = gaussian_filter1d(weights, 2, mode="wrap")
    weights /= np.tensordot(X, weights).std()
    X += tie * np.multiply.outer(age, weights / np.sum(weights**2))
    effect = 1.0 if design.has_classes else 0.5
    z = effect * age + np.tensordot(X, weights)
    y = z + rng.logistic(size=len(z)) > 0 if design.has_classes else z + noise()
    given = {"covariates": {"age": age}, "groups": groups if design.group_size > 1 else None}
    return Study(X, y, given), effect


def measure(design, tie, runs):
    limits = []
    for seed in range(runs):
        study, truth = simulate(design, tie, np.random.default_rng(seed))
        model = study.model(cv=2).fit(study.X, study.y, **study.given)
        (effect,) = covariate_effects(model, study.X, study.y, **study.given)
        limits.append((effect["low"], effect["high"]))
    low, high = np.transpose(limits)
    given, wrong = np.isfinite(low), (low > truth) | (high < truth)
    covered = share(~wrong[given]) if given.any() else ""
    width = f"{np.median((high - low)[given]):.2f}" if given.any() else ""
    return share(wrong), covered, f"{100 * np.mean(~given):.0f}", width, share(low > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20, help="simulated studies for each row")
    runs = parser.parse_args().runs
    header("design", "tie", "wrong, %", "given and covers, %", "withheld, %", "width", "power, %")
    with one_thread(), warnings.catch_warnings(action="ignore"):
        for name, design in DESIGNS.items():
            for tie in TIES:
                row(name, tie, *measure(design, tie, runs))
