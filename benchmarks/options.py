"""What covariates, the l1 term and other losses cost, as multiples of the plain path's time."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.harness import TOL, header, on_both_thread_settings, parser, row, timed_in_turns
from benchmarks.problems import eeg, mnist, sugar
from multiway import trace_norm_path


def parity():
    """5,000 digits of 14 x 14, odd against even: many more samples than entries."""
    digits = mnist()
    return replace(digits, X=digits.X.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4)), y=digits.y % 2)


PROBLEMS = {make.__name__: make for make in (eeg, sugar, parity)}


def variants(problem):
    y = problem.y
    covariates = np.random.default_rng(0).normal(size=(len(y), 5)) + 0.3 * y[:, None] / y.std()
    loss = "huber" if problem.loss == "squared" else "hinge"
    return {
        "plain": {},
        "5 covariates": {"covariates": covariates},
        "ridge=0.1": {"ridge": 0.1},
        loss: {"loss": loss},
        "l1_ratio=0.01": {"l1_ratio": 0.01},
        "l1_ratio=0.5": {"l1_ratio": 0.5},
    }


def main():
    options = parser(__doc__, PROBLEMS).parse_args()
    header("problem", "option", "seconds", "iterations", "times plain")
    for name in options.problems:
        problem = PROBLEMS[name]()
        solve = partial(
            trace_norm_path, problem.X, problem.y, norm="scaled_latent", loss=problem.loss, tol=TOL
        )
        chosen = variants(problem)
        results = timed_in_turns(*(partial(solve, **each) for each in chosen.values()), repeats=3)
        for label, (seconds, path) in zip(chosen, results, strict=True):
            assert (path.dual_gaps <= 1.001 * TOL * path.objectives).all()
            row(name, label, f"{seconds:.2f}", path.n_iters.sum(), f"{seconds / results[0][0]:.1f}")


if __name__ == "__main__":
    on_both_thread_settings(main)
