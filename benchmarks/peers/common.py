"""Set-up that the first-order peers share with the library, so that only the algorithm differs."""

from multiway._data.wrapping import wrap
from multiway._fitting.convex import ConvexModel, ConvexPath, ConvexSettings
from multiway._fitting.observations import Observations
from multiway._fitting.targets import DataTerm
from multiway._objective.named_losses import LOSSES

UNLIMITED = 10**7


def convex_model(problem, norm, tol):
    loss = LOSSES[problem.loss]
    settings = ConvexSettings(term=DataTerm(loss), tol=tol, max_iter=UNLIMITED)
    data = settings.prepare(Observations.read(wrap(problem.X), problem.y, settings.term.task))
    return ConvexPath(ConvexModel(settings, norm), data)
