"""The trace-norm paper's algorithm: `solver="dual_admm"`, with its step exposed."""

from benchmarks.peers.common import UNLIMITED, convex_model
from multiway._base import threads
from multiway._solvers.convex import dual_admm


def path(problem, norm, alphas, tol, *, step_factor):
    """Yield the objective and the number of iterations at each alpha."""
    model = convex_model(problem, norm, tol)
    # The estimators give the solver these threads too.
    with threads.limited():
        for solution in dual_admm.solve_path(
            model.data.whole,
            model.penalty,
            alphas,
            tol=tol,
            max_iter=UNLIMITED,
            step_factor=step_factor,
        ):
            yield float(solution.objective[0]), solution.n_iter
