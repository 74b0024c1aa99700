"""On the EEG problem: permutations that share their work."""

from functools import partial

import numpy as np

from benchmarks.harness import header, on_both_thread_settings, product_pair, row, timed
from benchmarks.problems import eeg
from multiway import TraceNormClassifier, permutation_test


def main():
    problem = eeg()
    X, y, pair = problem.X, problem.y, product_pair(problem)
    header("work", "baseline, s", "ours, s", "speed-up", "pairs of products")

    def report(label, slow, fast):
        row(label, f"{slow:.1f}", f"{fast:.1f}", f"{slow / fast:.2f}", f"{fast / pair:.0f}")

    model = TraceNormClassifier(TraceNormClassifier().fit(X, y).alpha_)
    shuffles = [np.random.default_rng(seed).permutation(y) for seed in range(200)]
    apart, _ = timed(lambda: [model.fit(X, shuffled) for shuffled in shuffles], repeats=1)
    test = partial(permutation_test, model, X, y, n_permutations=200, cv=None)
    report("200 permutations", apart, timed(test, repeats=1)[0])


if __name__ == "__main__":
    on_both_thread_settings(main)
