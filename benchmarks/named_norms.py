"""Named norms against the release, at the sizes of most studies. Both certify the same gap."""

import time
import warnings

import numpy as np
from scipy.stats import gmean

from benchmarks.accuracy.tasks import FIELDS
from benchmarks.harness import TOL, header, on_both_thread_settings, parser, product_pair, row
from benchmarks.peers import release
from benchmarks.problems import Problem

MODELS = {
    "scaled_latent": {"norm": "scaled_latent"},
    "overlapped": {"norm": "overlapped"},
    "l1": {"norm": "scaled_latent", "l1_ratio": 0.3},
}
_REPEATS, _BUDGET = 3, 5.0


def seconds(name, parameters, X, y, groups):
    """Time the cross-validation of whichever `multiway` this process has."""
    import multiway

    start = time.perf_counter()
    model = getattr(multiway, name)(tol=TOL, **parameters).fit(X, y, groups=groups)
    assert model.cv_results_["max_relative_gap"].max() <= 1.001 * TOL
    return time.perf_counter() - start


def in_turns(*arguments):
    """Return the median seconds of the release, and of this version."""
    # The release's process cannot find a function of `__main__`.
    from benchmarks import named_norms

    times = []
    while len(times) < _REPEATS and np.sum(times) < _BUDGET:
        times.append((release.call(named_norms.seconds, *arguments), seconds(*arguments)))
    return np.median(times, axis=0)


def main():
    arguments = parser(__doc__, FIELDS)
    arguments.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS)[:2])
    options = arguments.parse_args()
    # This run takes the imports.
    in_turns("TraceNormRegressorCV", {"norm": 0}, np.eye(10), np.arange(10.0), None)
    header("set", "classes", "model", "release, s", "now, s", "speed-up", "pairs of products")
    ratios = {"all sets": [], "ten or more classes": []}
    for name in options.problems:
        task = FIELDS[name]()
        train = task.splits[0][0]
        X, y, groups = (a if a is None else a[train] for a in (task.X, task.y, task.groups))
        kind, loss = ("Regressor", "squared") if task.is_regression else ("Classifier", "logistic")
        pair, n_classes = product_pair(Problem(X, y, loss)), len(set(y)) * (not task.is_regression)
        for label in options.models:
            before, now = in_turns(f"TraceNorm{kind}CV", MODELS[label], X, y, groups)
            cells = f"{before:.2f}", f"{now:.2f}", f"{before / now:.1f}", f"{now / pair:.0f}"
            row(name, n_classes or "", label, *cells)
            for title in list(ratios)[: 1 + (n_classes >= 10)]:
                ratios[title].append(before / now)
    for title, own in ratios.items():
        if own:
            print(f"{title}: {gmean(own):.2f} times as fast, least {min(own):.2f}")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        on_both_thread_settings(main)
