"""On real data: the default fit's objective, against the best of 20 random starts."""

import numpy as np

import multiway
from benchmarks.harness import header, one_thread, parser, row, timed
from benchmarks.problems import alcohol, eeg, sugar
from multiway._data.wrapping import wrap
from multiway._estimators.linear import model_of
from multiway._fitting.observations import Observations
from multiway._solvers.factored import damped_newton
from multiway._solvers.factored.path import random_start

PROBLEMS = {make.__name__: make for make in (sugar, alcohol, eeg)}
N_STARTS = 20


def random_objectives(fitted, problem):
    """Return the objective reached from each random start alone."""
    model = model_of(fitted)
    observed = Observations.read(wrap(problem.X), problem.y, model.term.task)
    (path,) = model.paths(observed, [fitted.rank])
    surface, first = path.solver.surface(fitted.alpha_), path.solver.first
    points = (random_start(surface, first, np.random.default_rng(s)) for s in range(N_STARTS))
    ends = (damped_newton.minimise(p, tol=fitted.tol, max_iter=fitted.max_iter) for p in points)
    return np.array([point.objective() for point, _, _ in ends])


def main():
    options = parser(__doc__, PROBLEMS).parse_args()
    header("problem", "model", "seconds", "default above best", "median start", "worst start")
    for name in options.problems:
        problem = PROBLEMS[name]()
        task = "Regressor" if problem.loss == "squared" else "Classifier"
        for family, rank in (("CP", 2), ("CP", 4), ("Tucker", 2), ("Tucker", 4)):
            model = getattr(multiway, family + task)(rank)
            seconds, _ = timed(lambda: model.fit(problem.X, problem.y), repeats=1)  # noqa: B023
            default, others = model.objective_, random_objectives(model, problem)
            excess = np.array([default, np.median(others), others.max()]) / others.min() - 1
            row(name, f"{family} {rank}", f"{seconds:.2f}", *(f"{e:.2%}" for e in excess))


if __name__ == "__main__":
    with one_thread():
        main()
