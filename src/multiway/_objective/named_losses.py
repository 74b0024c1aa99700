"""From a loss's name to its class."""

from __future__ import annotations

from multiway._base.parameters import check_option
from multiway._objective.label_losses import Hinge, Logistic
from multiway._objective.losses import Loss
from multiway._objective.number_losses import Huber, Poisson, Squared
from multiway._objective.profiled_losses import Cox, Ordinal

LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "huber": Huber,
    "poisson": Poisson,
    "logistic": Logistic,
    "hinge": Hinge,
    "ordinal": Ordinal,
    "cox": Cox,
}


def check_loss(name: object, task: str | None = None) -> type[Loss]:
    """Return the loss of this name, which must serve the task if one is given."""
    names = [
        known
        for known, kind in LOSSES.items()
        if (kind.task == task if task else kind.is_separable)
    ]
    if name not in names and name in ("ordinal", "cox"):
        home = "TensorClassifier" if name == "ordinal" else "TensorSurvival"
        raise ValueError(f"loss={name!r} is only for {home}, the default model.")
    return LOSSES[check_option("loss", name, names)]
