"""The default solver: accelerated Douglas-Rachford splitting. `docs/method.md` derives it.

These devices keep iterations few:

- Each step is the size of a primal variable over that of its dual, so nothing depends on units.
  Steps are rebalanced at iterations 10, 20, 30, 45 and so on.
- Late in a solve, each sample's step is the inverse of the curvature that it has met. This rescues
  fits with outliers or skewed weights. With one output, the hinge and the l1 term scale samples
  and entries as interior-point methods do.
- Anderson acceleration keeps its history from one alpha to the next, and falls back to the plain
  step when the residual doubles.
- Each alpha starts from a line, in log alpha, through the last two solutions.
- Polishing the residuals closes the gap sooner, and the gap is checked only when it may pass.

These keep them cheap:

- On large X, iterations multiply a float32 copy by their difference from the last certified point.
  The error shrinks with that difference, so any `tol` stays within reach. Large folds keep their
  state in float32 too, but fits whose ranks are reported do not.
- Symmetric samples are stored once for each pair of entries, and their two blocks become one.
  Entries that are zero in all samples are not stored, if they are a quarter or more.
- The shrinkage refines its last leading vectors by the power method, if they stand apart.
- A latent term gets a block only once its dual constraint nearly binds. The certificate always
  covers every term.
- Folds are weight vectors on one X, and advance together along the state's batch axis.

Polishing and the tracking of vectors look at values to decide, so they are for NumPy alone.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from multiway._algebra.arrays import Array, in_double, length, namespace, on_host, ratio
from multiway._algebra.spectral import Shrunk
from multiway._data import blocks
from multiway._design.ridge import ridge_system
from multiway._objective.certificate import Certificate, certify
from multiway._objective.penalties import Penalty
from multiway._objective.polishing import Face, Polisher
from multiway._objective.problem import Problem
from multiway._solvers.convex.anderson import Anderson
from multiway._solvers.convex.iteration import Anchor, Iteration, Point, Steps
from multiway._solvers.result import Incumbent, Solution

# Polishing can fail, so from this iteration on the plain bound is taken too.
_UNPOLISHED_TOO = 20
# Tracked singular vectors can miss a new one, so they are renewed this often.
_EXACT_EVERY = 10
# From this iteration on, a step for each sample is worth the new factorisation that it needs.
_SLOW = 45
# A large factorisation waits longer: it costs about one iteration for every so many of its rows.
_SIDE_PER_ITERATION = 8
# A longer jump in alpha is broken up by stops, each solved loosely for a few iterations.
_LONGEST_JUMP = 4.0
_STOP_TOL = 0.1
_STOP_MAX_ITER = 20
# Exact projections never lengthen a move, so one this many times the scale of the problem shows
# that X is too ill-conditioned for the steps.
_DIVERGED = 1e10
# The steps are then divided by this.
_BACK_OFF = 100.0
# The state may be in float32 from this tolerance, if X or the coefficients are large. From the
# first slow alpha on, it is in float64.
_LEAST_SINGLE_TOL = 2e-5
_MANY_COEFFICIENTS = 2**14
# Coefficients and gradients must be within this factor of one, for their squares to have room.
_SINGLE_RANGE = 1e8
# A GPU keeps to a fixed schedule, so that nothing waits for it between checks.
_DEVICE_CHECK_EVERY = 5
# The least and the most iterations between two checks.
_SHORTEST, _LONGEST = 2, 15
# The gap is predicted only roughly, so it is checked once the prediction is this near to `tol`.
_OPTIMISM = 1.25


def solve_path(
    problem: Problem, penalty: Penalty, alphas: Sequence[float], *, tol: float, max_iter: int
) -> Iterator[Solution]:
    """Yield the certified solution at each alpha, which is read only when its turn comes."""
    penalty = penalty.for_symmetric_samples(problem.mirror)
    dual_norms = penalty.dual_norms(problem.null.gradient, penalty.split(problem.null.gradient))
    alpha_max = namespace(dual_norms).max(dual_norms, axis=0)
    solver = None
    for alpha in alphas:
        best = Incumbent(problem, alpha, alpha_max, tol)
        if best.done:
            yield best.solution(0)
            continue
        solver = solver or _Splitting(problem, penalty, dual_norms, tol)
        n_iter = 0
        for stop in _stops(solver.last_alpha, alpha):
            budget = min(_STOP_MAX_ITER, (max_iter - n_iter) // 4)
            if budget:
                n_iter += solver.solve(stop, Incumbent(problem, stop, alpha_max, _STOP_TOL), budget)
        n_iter += solver.solve(alpha, best, max_iter - n_iter)
        yield best.solution(n_iter)


def _stops(start: float, end: float) -> list[float]:
    """Return the alphas, evenly spaced in the logarithm, that break up a long jump."""
    n_legs = math.ceil(math.log(start / end, _LONGEST_JUMP))
    return [start * (end / start) ** (leg / n_legs) for leg in range(1, n_legs)]


def _predict(trail: list[tuple[float, Point]], alpha: float) -> Point:
    """Extrapolate the last two solutions, in log alpha."""
    if len(trail) == 1:
        return trail[0][1]
    (earlier, before), (last, point) = trail
    reach = math.log(last / alpha) / math.log(earlier / last) if earlier != last else 0.0
    reach = max(-1.0, min(1.0, reach))

    def primal(now: Array, then: Array) -> Array:
        return (1 + reach) * now - reach * then

    def dual(now: Array, then: Array) -> Array:
        # Dual variables shrink with alpha, so they are first scaled to the new one.
        return ((1 + reach) * (alpha / last)) * now - (reach * (alpha / earlier)) * then

    return Point(
        list(map(primal, point.blocks, before.blocks)),
        list(map(dual, point.multipliers, before.multipliers)),
        primal(point.z, before.z),
        dual(point.residual, before.residual),
    )


def _suits_single(problem: Problem) -> bool:
    """Tell whether float32 saves time, and has the range for the squares of all variables."""
    xp, null, design = namespace(problem.weights), problem.null, problem.design
    sizes = xp.stack([length(null.gradient), ratio(null.objective, length(null.gradient))])
    in_range = xp.all((sizes > 1 / _SINGLE_RANGE) & (sizes < _SINGLE_RANGE))
    is_large = math.prod(null.gradient.shape) >= _MANY_COEFFICIENTS
    is_large |= design.n_samples * math.prod(design.sample_shape) >= blocks.CACHE
    return problem.may_round and is_large and bool(in_range)


class _Splitting:
    """The iteration, and what it carries from one alpha to the next."""

    _trail: list[tuple[float, Point]]
    """The last two alphas, with their solutions."""

    def __init__(self, problem: Problem, penalty: Penalty, dual_norms: Array, tol: float) -> None:
        null = problem.null
        self._xp = namespace(null.z)
        self._problem = problem
        self._whole_penalty = penalty
        self._system = ridge_system(problem.design, problem.unpenalised)
        self._alpha_max = float(self._xp.max(dual_norms))
        self._longest_move = _DIVERGED * self._xp.sqrt(ratio(null.baseline, null.objective, 1.0))
        self._is_single = tol >= _LEAST_SINGLE_TOL and _suits_single(problem)
        self._longest_step = self._xp.zeros_like(null.objective) + math.inf
        self._start(penalty.working_set(dual_norms))
        side = min(null.z.shape[2], math.prod(problem.design.sample_shape))
        self._slow_from = max(_SLOW, side // _SIDE_PER_ITERATION)
        self._count = itertools.count()
        self._polisher = (
            Polisher(problem) if penalty.has_faces and problem.design.in_memory else None
        )

    @property
    def last_alpha(self) -> float:
        return self._trail[-1][0]

    def solve(self, alpha: float, best: Incumbent, max_iter: int) -> int:
        """Iterate until `best` is certified, and return the number of iterations."""
        point, n_iter = _predict(self._trail, alpha), 0
        while n_iter < max_iter and not (n_iter and best.done):
            point, used, working = self._iterate(alpha, point, best, max_iter - n_iter)
            n_iter += used
            if working.terms != self._penalty.terms:
                self._work_on(working)
                point = point.widened(len(working.terms))
        self._trail = [self._trail[-1], (alpha, point)]
        return n_iter

    def _start(self, penalty: Penalty) -> Point:
        """Begin at the null fit, and return it."""
        null = self._problem.null
        zero = self._xp.zeros_like(null.gradient)
        multipliers = penalty.split(null.gradient)
        point = Point([zero] * len(multipliers), multipliers, null.z, null.residual)
        self._trail = [(self._alpha_max, point)]
        self._work_on(penalty)
        self._anchor = Anchor(zero, null.z, null.residual, null.gradient)
        self._schedule = _Schedule(null.objective)
        return point

    def _work_on(self, penalty: Penalty) -> None:
        """Keep a block for each of this penalty's terms from now on."""
        self._penalty = penalty
        self._shrunk: list[Shrunk] = []
        self._floor = Steps.initial(self._problem, penalty)
        self._trail = [(alpha, point.widened(len(penalty.terms))) for alpha, point in self._trail]
        self._anderson: Anderson | None = None

    def _iterate(
        self, alpha: float, point: Point, best: Incumbent, max_iter: int
    ) -> tuple[Point, int, Penalty]:
        """Go on until `best` is certified or more terms are needed; also return the terms."""
        penalty, before, z, next_balance = self._penalty, point, point.z, 10
        iteration, state, anderson = self._begin(alpha, self._balanced(point), point, is_near=True)
        self._schedule.start(best)
        for n_iter in range(1, max_iter + 1):
            iterate = iteration(state, z, self._shrunk if next(self._count) % _EXACT_EVERY else ())
            self._shrunk, z, size = iterate.shrunk, iterate.z, in_double(length(iterate.move))
            if self._backed_off(size, iteration.steps, n_iter):
                return self._start(penalty), n_iter, penalty
            state = anderson.step(state, iterate.move, size)

            is_due = n_iter == max_iter or self._schedule.is_due(size, n_iter)
            if is_due or n_iter == next_balance:
                point, residual = iteration.point(iterate), iteration.residual(iterate)
            # Free this before a check, which is the peak of a fit's memory.
            del iterate

            if is_due:
                dual_norms = self._check(alpha, best, point, residual, size, n_iter)
                working = self._whole_penalty.working_set(dual_norms, penalty.terms)
                if n_iter == max_iter or best.done or working.terms != penalty.terms:
                    break
                iteration.anchor_at(self._anchor)

            if n_iter == next_balance:
                next_balance = max(n_iter + 10, n_iter * 3 // 2)
                if not on_host(size):
                    next_balance -= next_balance % _DEVICE_CHECK_EVERY
                steps = self._rebalanced(iteration.steps, before, point, n_iter)
                before, was_single = point, self._is_single
                if was_single and n_iter >= _SLOW:
                    # Rounding may be what holds it up.
                    self._is_single, self._anderson = False, None
                if steps is not iteration.steps or was_single != self._is_single:
                    iteration, state, anderson = self._begin(alpha, steps, point, is_near=False)
        return point, n_iter, working

    def _begin(
        self, alpha: float, steps: Steps, point: Point, *, is_near: bool
    ) -> tuple[Iteration, Array, Anderson]:
        """Set out from a point with new steps. If these are near the last, slopes are kept."""
        given = (self._problem, self._penalty, alpha, steps, self._system, self._anchor)
        iteration = Iteration(*given, single=self._is_single)
        state = iteration.state(point)
        self._anderson = self._anderson or Anderson(state)
        if is_near and steps.uniform:
            self._anderson.jump()
        else:
            self._anderson.forget()
        return iteration, state, self._anderson

    def _rebalanced(self, steps: Steps, before: Point, point: Point, n_iter: int) -> Steps:
        goal, problem = self._balanced(point), self._problem
        moved = steps.towards(goal)
        if n_iter >= self._slow_from and goal.samples_alike and not problem.loss.is_quadratic:
            by_sample = steps.per_sample(problem, before, point)
            moved = replace(moved, loss=by_sample.loss, stiffness=by_sample.stiffness)
        return moved

    def _balanced(self, point: Point) -> Steps:
        steps = self._floor.balanced(self._problem, self._penalty, point)
        limited = [self._xp.minimum(step, self._longest_step) for step in steps.blocks]
        return replace(steps, blocks=limited)

    def _backed_off(self, size: Array, steps: Steps, n_iter: int) -> bool:
        """Tell whether any problem diverges, and if so limit its steps from now on."""
        xp, stable = self._xp, size <= self._longest_move
        if (not on_host(size) and n_iter % _DEVICE_CHECK_EVERY) or xp.all(stable):
            return False
        shorter = xp.max(xp.stack(steps.blocks), axis=0) / _BACK_OFF
        self._longest_step = xp.where(stable, self._longest_step, shorter)
        return True

    def _check(
        self, alpha: float, best: Incumbent, point: Point, residual: Array, size: Array, n_iter: int
    ) -> Array:
        """Offer the last blocks to `best`, anchor there, and return each term's dual norm."""
        del self._anchor
        estimate = self._penalty.estimate([block.in_double() for block in self._shrunk])

        def offer(residual: Array) -> Certificate:
            primal = (self._problem, self._whole_penalty, alpha, estimate, point.z)
            certificate = certify(*primal, residual, point.multipliers)
            best.offer(certificate)
            return certificate

        is_polished = False
        if self._polisher is not None:
            faces = list(map(Face.of, point.multipliers, self._shrunk))
            is_polished = self._polisher.pays(faces)
            if is_polished:
                if n_iter >= _UNPOLISHED_TOO:
                    offer(residual)
                # Polish the loss's residuals, which are nearer to optimal. Those of the projection
                # are nearer to feasible, and so serve the plain bound.
                residual = self._polisher(faces, estimate.coef, point.residual)
        certificate = offer(residual)
        self._anchor = Anchor(
            estimate.coef, certificate.z, certificate.residual, certificate.gradient
        )
        self._schedule.record(certificate, best, size, n_iter, is_polished=is_polished)
        return certificate.dual_norms


class _Schedule:
    """When to check the duality gap. A check costs about as much as an iteration.

    A plain gap is predicted from the length of a move, in the ratio of the last check.
    A polished gap does not follow the moves. It is checked after as many iterations as the last
    alpha took, or one fewer if that passed its first check.
    """

    def __init__(self, like: Array) -> None:
        self._gap_per_length = namespace(like).zeros_like(like)
        self._is_polished, self._expected = False, _SHORTEST

    def start(self, best: Incumbent) -> None:
        """Begin to count iterations anew."""
        self._is_first = True
        self._plan(best, 0, self._expected)

    def is_due(self, size: Array, n_iter: int) -> bool:
        if not on_host(size):
            return n_iter % _DEVICE_CHECK_EVERY == 0
        return n_iter == self._latest or (not self._is_polished and bool((size <= self._due).all()))

    def record(
        self,
        certificate: Certificate,
        best: Incumbent,
        size: Array,
        n_iter: int,
        *,
        is_polished: bool,
    ) -> None:
        """Learn from a check, which followed a move of this size."""
        # The gap and the move of a problem that is already solved are mere rounding.
        gap = certificate.objective - certificate.bound
        gap = namespace(gap).where(gap > best.slack, gap, 0.0)
        self._gap_per_length = ratio(gap, size * certificate.objective)
        self._expected = n_iter - self._is_first
        self._is_polished, self._is_first = is_polished, False
        self._plan(best, n_iter, n_iter // 3)

    def _plan(self, best: Incumbent, n_iter: int, wait: int) -> None:
        due = ratio(_OPTIMISM * best.tol, self._gap_per_length, math.inf)
        self._due = namespace(due).where(best.converged, math.inf, due)
        wait = min(max(wait, _SHORTEST), _LONGEST) if self._is_polished else _LONGEST
        self._latest = n_iter + wait
