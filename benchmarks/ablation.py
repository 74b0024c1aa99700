"""What each device of the default model is worth, on many draws of the sets from many fields."""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from joblib import Parallel, delayed

from benchmarks.accuracy.__main__ import points
from benchmarks.accuracy.models import OURS, flat
from benchmarks.accuracy.tasks import FIELDS, field
from benchmarks.harness import header, one_thread, parser, row
from multiway._fitting.blend import candidates, screening, search
from multiway._solvers.priors import constants, reweighting
from multiway._solvers.priors.geometry import ModeCovariances


def setting(**values):
    return [patch.object(constants, name, value) for name, value in values.items()]


def keeping(is_kept):
    """Leave candidates out after the search, so that the others stay as they are."""
    every = candidates.Exploration.candidates

    def kept(*given):
        return [each for each in every(*given) if is_kept(each.member)]

    return [patch.object(candidates.Exploration, "candidates", kept)]


def ignoring(name):
    """Fit every geometry as if it lacked one of its settings."""
    steps = ModeCovariances._steps

    def without(covariances, geometry):
        plain = geometry.plain(len(geometry.whitening))
        return steps(covariances, geometry._replace(**{name: getattr(plain, name)}))

    return [patch.object(ModeCovariances, "_steps", without)]


WITHOUT = {
    "nothing": list,
    "scaling": lambda: ignoring("scaling"),
    "whitening": lambda: ignoring("whitening"),
    "smoothing": lambda: ignoring("smoothing"),
    "the climb past the first grid": lambda: [patch.object(screening.Climb, "_walk")],
    "reweighting": lambda: [
        patch.dict(
            reweighting.REWEIGHTINGS, {name: lambda *_: [] for name in reweighting.REWEIGHTINGS}
        )
    ],
    "favouring large entries": lambda: setting(SPARSITY=0.0),
    "repeated reweighting": lambda: setting(PROMISING=1.0),
    "the plain geometry's member": lambda: [
        patch.object(candidates.Exploration, "_starts", _best_start)
    ],
    "the Newton member": lambda: keeping(lambda member: member.method == "least_squares"),
    "blending: the best member alone": lambda: setting(SHARPNESS=100.0, PER_SETTING=1.0),
    "the discount for settings": lambda: setting(PER_SETTING=1.0),
    "doubting few labels": lambda: setting(TOO_FEW=1e-3),
    "leaving out far samples": lambda: setting(FAR=np.inf),
    "the cut of ranks": lambda: [patch.object(search, "smallest_ranks", lambda full, *_: full)],
    "all: the flat model": list,
}


def _best_start(exploration):
    best, fitted = screening.screen(exploration.centred, exploration.held, exploration.progress)
    return {best: fitted[best]}


def outcomes(device, n_draws):
    """Return the score and the log-loss of each set and draw."""
    contender, results = flat if device.startswith("all") else OURS["default"], []
    with ExitStack() as stack, one_thread(), warnings.catch_warnings(action="ignore"):
        for change in WITHOUT[device]():
            stack.enter_context(change)
        for name in FIELDS:
            task = field(name, n_draws)
            for split in task.splits:
                outcome = contender(task, task.X, *split)
                score = points(replace(task, splits=[split]), outcome.predicted).mean()
                results.append((score, outcome.log_loss))
    return np.reshape(results, (len(FIELDS), n_draws, 2))


def main():
    arguments = parser(__doc__, list(WITHOUT)[1:])
    arguments.add_argument("--draws", type=int, default=10)
    options = arguments.parse_args()
    tasks = (delayed(outcomes)(device, options.draws) for device in ["nothing", *options.problems])
    results = Parallel(-1, return_as="generator")(tasks)
    whole = next(results)
    score, loss = np.nanmean(whole, axis=(0, 1))
    print(f"The mean score is {score:.2f}, and the mean log-loss {loss:.3f}.")
    header("without", "points", "log-loss", "on the set that loses most")
    for device, result in zip(options.problems, results, strict=True):
        scores, losses = np.moveaxis(result - whole, -1, 0)
        # The error is that of the draws, for these very sets.
        error = scores.mean(axis=0).std(ddof=1) / np.sqrt(options.draws)
        by_set = scores.mean(axis=1)
        worst = f"{by_set.min():+.1f} {list(FIELDS)[by_set.argmin()]}"
        row(device, f"{scores.mean():+.2f} ± {error:.2f}", f"{np.nanmean(losses):+.3f}", worst)


if __name__ == "__main__":
    main()
