"""The trace norm of a matrix, on a path of 20 alphas down to alpha_max / 100, against SPAMS."""

from functools import partial

import numpy as np

from benchmarks.harness import (
    TOL,
    header,
    on_both_thread_settings,
    parser,
    product_pair,
    row,
    timed,
)
from benchmarks.path import race
from benchmarks.peers import spams_fista
from benchmarks.problems import Problem, read
from multiway import trace_norm_path

LOSSES = {"ecg_two_lead": "logistic", "eeg_finger_movements": "logistic", "beijing_pm25": "squared"}
# SPAMS's gap overstates its error, so it gets the loosest of these that is accurate enough.
PEER_TOLS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)


def load(name):
    data = read(f"fields/{name}")
    X = data["X"].astype(float)
    return Problem(X / X.std(), data["y"].astype(float), LOSSES[name])


def objectives(problem, alphas, fits):
    """Return the objective of each pair of coefficients and intercept, whoever found them."""
    y, values = problem.y, []
    for alpha, (coef, intercept) in zip(alphas, fits, strict=False):
        z = np.tensordot(problem.X, coef, 2) + intercept
        losses = (y - z) ** 2 / 2
        if problem.loss == "logistic":
            losses = np.logaddexp(0, np.where(y == y.max(), -z, z))
        values.append(losses.mean() + alpha * np.linalg.norm(coef, "nuc"))
    return np.array(values)


def _spams(own_tol, problem, norm, alphas, tol):
    return spams_fista.path(problem, alphas, own_tol)


def compare(name, limit):
    problem = load(name)
    solve = partial(trace_norm_path, problem.X, problem.y, norm=0, loss=problem.loss)
    solve = partial(solve, alphas=20, eps=0.01)
    (seconds, ours), tight = timed(partial(solve, tol=TOL), budget=2.0), solve(tol=TOL / 100)
    alphas, pair = ours.alphas, product_pair(problem)
    best = objectives(problem, alphas, zip(tight.coefs, tight.intercepts, strict=True))

    def excess(fits):
        found = objectives(problem, alphas, fits)
        return np.max(found / best[: len(found)] - 1, initial=0.0)

    def report(solver, spent, n_iter, above, bound=""):
        costs = f"{spent:.2f}", f"{spent / seconds:.1f}", f"{spent / pair:.0f}"
        row(name, solver, *(bound + cost for cost in costs), n_iter, f"{above:.0e}")

    fits = zip(ours.coefs, ours.intercepts, strict=True)
    report("multiway", seconds, ours.n_iters.sum(), excess(fits))
    for tol in PEER_TOLS:
        rows = race(partial(_spams, tol), problem, alphas, limit)
        if (above := excess(fit for _, fit, _ in rows)) <= TOL or len(rows) < len(alphas):
            break
    solver, n_iter = f"SPAMS, tol {tol:g}", sum(count for *_, count in rows)
    if len(rows) < len(alphas):
        report(f"{solver}, stopped after {len(rows)} alphas", limit, n_iter, above, "over ")
    else:
        report(solver, rows[-1][0], n_iter, above)


def main():
    arguments = parser(__doc__, LOSSES)
    arguments.add_argument("--limit", type=float, default=60, help="seconds a peer may take")
    options = arguments.parse_args()
    costs = "seconds", "times ours", "pairs of products"
    header("problem", "solver", *costs, "iterations", "objective above the optimum")
    for name in options.problems:
        compare(name, options.limit)


if __name__ == "__main__":
    on_both_thread_settings(main)
