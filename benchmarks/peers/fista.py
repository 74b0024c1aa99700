"""Accelerated proximal gradient for latent norms, with backtracking, restarts and warm starts."""

import itertools

import numpy as np

from benchmarks.peers.common import convex_model
from multiway._objective.certificate import certify
from multiway._solvers.result import Incumbent


def path(problem, norm, alphas, tol):
    """Yield the objective and the number of iterations at each alpha."""
    model = convex_model(problem, norm, tol)
    whole, penalty = model.data.whole, model.penalty
    loss, null, n_blocks = whole.loss, whole.null, len(penalty.terms)
    alpha_max = penalty.dual_norm_bound(null.gradient)
    # The intercept's step is that of a feature as large as a whole sample.
    spread = whole.design.squared_norms.mean()
    step = 1 / spread
    now = (np.zeros((n_blocks, *null.gradient.shape)), null.offsets, null.z)
    for alpha in alphas:
        best = Incumbent(whole, alpha, alpha_max, tol)
        ahead, momentum = now, 1.0
        for n_iter in itertools.count():
            if best.done:
                break
            blocks, offsets, z = ahead
            residual = loss.residual(z)
            gradient, value = whole.gradient(residual), whole.mean(loss.value(z))[0]
            step *= 1.1
            while True:
                shrunk = penalty.prox(
                    blocks + step * gradient, [np.array([alpha * step])] * n_blocks
                )
                new_blocks = np.stack([block.tensor for block in shrunk])
                new_offsets = offsets + step * spread * whole.unpenalised.moments(residual)
                new_z = whole.design.forward(new_blocks.sum(axis=0)) + new_offsets
                move = new_blocks - blocks
                distance = np.vdot(move, move) + np.sum((new_offsets - offsets) ** 2) / spread
                bound = value - np.vdot(whole.weights * residual, new_z - z) + distance / (2 * step)
                if whole.mean(loss.value(new_z))[0] <= bound + 1e-13 * value:
                    break
                step /= 2
            if np.vdot(move, new_blocks - now[0]) < 0:
                momentum = 1.0
            following = (1 + (1 + 4 * momentum**2) ** 0.5) / 2
            new, reach = (new_blocks, new_offsets, new_z), (momentum - 1) / following
            ahead = tuple(a + reach * (a - b) for a, b in zip(new, now, strict=True))
            now, momentum = new, following
            if n_iter % 10 == 9:
                estimate = penalty.estimate(shrunk)
                best.offer(
                    certify(whole, penalty, alpha, estimate, new_z, loss.residual(new_z), [])
                )
        yield float(best.objective[0]), n_iter
