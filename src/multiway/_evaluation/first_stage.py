"""How well the default model's first stage explains each of many labellings, in closed form.

Each of the model's members starts as a ridge regression in some geometry. The samples' inner
products in a geometry need no labels, and one eigendecomposition of them gives the regression's
marginal likelihood for every labelling and every penalty.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from multiway._base.types import Floats, Values
from multiway._data.samples import Samples
from multiway._evaluation.shuffling import Shuffler
from multiway._fitting.blend.model import BlendSettings, CentredData
from multiway._fitting.blend.screening import first_grid
from multiway._fitting.observations import Observations
from multiway._fitting.targets import DataTerm
from multiway._fitting.task import REGRESSION
from multiway._solvers.priors.geometry import SCALINGS

# The variance that X explains, over that of the noise.
_RATIOS = np.logspace(-2.5, 4, 14)


def log_likelihood_ratios(
    X: Samples, labellings: Sequence[Values], shuffler: Shuffler, device: str | None
) -> Floats:
    """Return each labelling's log-likelihood ratio of the best ridge regression to none."""
    targets = shuffler.residuals(np.hstack([shuffler.targets(y) for y in labellings]))
    lengths = np.linalg.norm(targets, axis=0)
    varies = lengths > 0
    targets /= np.where(varies, lengths, 1.0)
    best = np.full(len(labellings), -np.inf)
    for kernel in _kernels(X, device):
        of_units = shuffler.means(shuffler.means(kernel).T)
        values, vectors = np.linalg.eigh(shuffler.residuals(shuffler.residuals(of_units).T))
        values = np.maximum(values, 0)
        variances = 1 + _RATIOS[:, None] * values / (values.mean() or 1.0)
        misfit = np.where(varies, (1 / variances) @ (vectors.T @ targets) ** 2, 1.0)
        each = -shuffler.freedom * np.log(misfit) - np.log(variances).sum(axis=1)[:, None] * varies
        totals = each.reshape(len(_RATIOS), len(labellings), -1).sum(axis=2) / 2
        best = np.maximum(best, totals.max(axis=0))
    return best


def _kernels(X: Samples, device: str | None) -> Iterator[Floats]:
    """Yield the inner products in each geometry with which the default model's search begins."""
    # Made-up targets ensure that nothing here depends on which labelling is the true one.
    observed = Observations.read(X, np.arange(len(X)), REGRESSION)
    term = DataTerm(REGRESSION.default_loss)
    centred = CentredData(observed, BlendSettings(term=term, tol=1.0, max_iter=1, device=device))
    grids = (first_grid(scaling, centred.covariances, centred.mode_sets) for scaling in SCALINGS)
    for geometry in dict.fromkeys(itertools.chain(*grids)):
        yield centred.X.kernel(centred.covariances.steps(geometry))
