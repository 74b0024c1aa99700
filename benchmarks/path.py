"""A path of 50 alphas down to alpha_max / 1000, against other solvers of the same problem."""

import multiprocessing
import time
from functools import partial

import numpy as np

from benchmarks.harness import (
    TOL,
    header,
    on_both_thread_settings,
    parser,
    product_pair,
    row,
    timed_in_turns,
)
from benchmarks.peers import cvxpy_scs, dual_admm, fista
from benchmarks.problems import PROBLEMS
from multiway import trace_norm_path

NORM = "scaled_latent"
STEP_FACTORS = (0.3, 1, 3, 10, 30, 100, 300)


def _report(peer, problem, alphas, pipe):
    start = time.perf_counter()
    pipe.send(None)
    try:
        for objective, n_iter in peer(problem, NORM, alphas, TOL):
            pipe.send((time.perf_counter() - start, objective, n_iter))
    except NotImplementedError as reason:
        pipe.send(str(reason))


def race(peer, problem, alphas, limit):
    """Run a peer in a process that can be stopped; return a row per finished alpha, or a reason."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=_report, args=(peer, problem, alphas, theirs))
    process.start()
    ours.recv()
    deadline, rows = time.perf_counter() + limit, []
    while len(rows) < len(alphas) and ours.poll(max(0, deadline - time.perf_counter())):
        rows.append(ours.recv())
        if isinstance(rows[-1], str):
            rows = rows[-1]
            break
    process.kill()
    process.join()
    return rows


def best_admm(problem, alphas, limit):
    """Walk from a step factor of 10 to its neighbours for as long as they do better."""

    def attempt(index, limit):
        peer = partial(dual_admm.path, step_factor=STEP_FACTORS[index])
        return race(peer, problem, alphas, limit)

    start = best = STEP_FACTORS.index(10)
    rows = attempt(best, limit)
    for direction in (1, -1):
        while 0 <= best + direction < len(STEP_FACTORS):
            other = attempt(best + direction, rows[-1][0] if len(rows) == len(alphas) else limit)
            if not other or (len(other), -other[-1][0]) <= (len(rows), -rows[-1][0]):
                break
            best, rows = best + direction, other
        if best != start:
            break
    return f"dual ADMM, step factor {STEP_FACTORS[best]}", rows


def describe(rows, ours, seconds, limit):
    if isinstance(rows, str):
        return f"not run: {rows}", "", "", ""
    if len(rows) < len(ours.alphas):
        return f"stopped at {limit:g} ({len(rows)} alphas)", "", f"over {limit / seconds:.0f}", ""
    times, objectives, n_iters = np.array(rows).T
    excess = np.max(objectives / ours.objectives - 1)
    return f"{times[-1]:.2f}", f"{n_iters.sum():.0f}", f"{times[-1] / seconds:.1f}", f"{excess:.0e}"


def main():
    arguments = parser(__doc__, PROBLEMS)
    arguments.add_argument("--limit", type=float, default=60, help="seconds a peer may take")
    options = arguments.parse_args()
    header("problem", "solver", "seconds", "iterations", "times ours", "objective above ours")
    for name in options.problems:
        problem = PROBLEMS[name]()
        solve = partial(
            trace_norm_path, problem.X, problem.y, loss=problem.loss, alphas=50, tol=TOL
        )
        (seconds, ours), (other, found) = timed_in_turns(
            partial(solve, norm=NORM), partial(solve, norm="overlapped"), repeats=9
        )
        row(name, "multiway", f"{seconds:.2f}", ours.n_iters.sum(), 1, "")
        pair = product_pair(problem)
        row("", "one pair of products with X", f"{pair:.5f}", "", f"1 / {seconds / pair:.0f}", "")
        cells = f"{other:.2f}", found.n_iters.sum(), f"{other / seconds:.2f}", ""
        row("", "multiway, overlapped norm", *cells)
        label, rows = best_admm(problem, ours.alphas, options.limit)
        row("", label, *describe(rows, ours, seconds, options.limit))
        for label, peer in (("proximal gradient", fista), ("CVXPY with SCS", cvxpy_scs)):
            rows = race(peer.path, problem, ours.alphas, options.limit)
            row("", label, *describe(rows, ours, seconds, options.limit))


if __name__ == "__main__":
    on_both_thread_settings(main)
