"""Set-up that the first-order peers share with the library, so that only the algorithm differs."""

from multiway._data.wrapping import wrap
from multiway._fitting.convex import ConvexModel, ConvexPath
from multiway._fitting.observations import Observations
from multiway._fitting.targets import DataTerm
from multiway._objective.named_losses import LOSSES

UNLIMITED = 10**7


def convex_model(problem, norm, tol):
    loss = LOSSES[problem.loss]
    model = ConvexModel(term=DataTerm(loss), norm=norm, tol=tol, max_iter=UNLIMITED)
    data = model.prepare(Observations.read(wrap(problem.X), problem.y, model.term.task))
    return ConvexPath(model, data)
