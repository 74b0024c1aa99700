"""A search of 30 alphas on 5 folds and the final fit, against scikit-learn on flat samples."""

from functools import partial

from benchmarks.harness import (
    TOL,
    header,
    on_both_thread_settings,
    parser,
    product_pair,
    row,
    timed,
)
from benchmarks.peers import flat
from benchmarks.problems import PROBLEMS
from multiway import TensorClassifier, TensorRegressor, TraceNormClassifierCV, TraceNormRegressorCV

NORMS = ("scaled_latent", "overlapped", "default")


def main():
    arguments = parser(__doc__, PROBLEMS)
    arguments.add_argument("--norms", nargs="+", choices=list(NORMS), default=list(NORMS))
    options = arguments.parse_args()
    header("problem", "model", "seconds", "speed-up", "pairs of products")
    for name in options.problems:
        problem = PROBLEMS[name]()
        kind = TraceNormRegressorCV if problem.loss == "squared" else TraceNormClassifierCV
        default = TensorRegressor if problem.loss == "squared" else TensorClassifier
        baseline, _ = timed(partial(flat.fit_cv, problem, 30), repeats=3)
        pair = product_pair(problem)
        row(name, "flat", f"{baseline:.1f}", 1, f"{baseline / pair:.0f}")
        for label in options.norms:
            model = default(tol=TOL) if label == "default" else kind(30, norm=label, tol=TOL)
            seconds, _ = timed(partial(model.fit, problem.X, problem.y), repeats=3)
            assert label == "default" or model.dual_gap_ <= TOL * model.objective_
            row("", label, f"{seconds:.1f}", f"{baseline / seconds:.1f}", f"{seconds / pair:.0f}")


if __name__ == "__main__":
    on_both_thread_settings(main)
