"""Nested cross-validation on real data. Outcomes are kept, so a run can be resumed or split."""

import re
import warnings
from pathlib import Path

import numpy as np
from scipy.stats import gmean

from benchmarks.accuracy.models import NONLINEAR_PEERS, OURS, PEERS, Outcome
from benchmarks.accuracy.tasks import DESIGN, FIELDS, UNSEEN
from benchmarks.harness import header, on_both_thread_settings, parser, row

TASKS, MODELS = FIELDS | DESIGN | UNSEEN, OURS | PEERS | NONLINEAR_PEERS
SETS = {"fields": FIELDS, "the 24 tasks": DESIGN | UNSEEN, "the 8 unseen ones": UNSEEN}
# Their log-losses and times are listed.
DETAILED = ("default", "stack", "flat")


def outcome(task, name, label, folder):
    """Return the model's outcome over all the splits, or None if it does not apply."""
    file = folder / (re.sub(r"\W+", "-", f"{name} {label}") + ".npz")
    if not file.exists():
        parts = []
        for train, test in task.splits:
            parts.append(MODELS[label](task, task.features(train), train, test))
            if parts[-1] is None:
                return None
        predicted, log_losses, seconds = zip(*parts, strict=True)
        log_loss = np.average(log_losses, weights=list(map(len, predicted)))
        np.savez(file, **Outcome(np.concatenate(predicted), log_loss, np.mean(seconds))._asdict())
    return Outcome(**np.load(file))


def points(task, predicted):
    """Return each prediction's part in the score: their mean is 100 times accuracy or R squared."""
    y = task.y[np.concatenate([test for _, test in task.splits])]
    return 100 * (1 - (y - predicted) ** 2 / y.var() if task.is_regression else y == predicted)


def difference(task, ours, theirs):
    """Return the mean, and its standard error over samples, each counted once."""
    samples = np.concatenate([test for _, test in task.splits])
    gains = ours - theirs
    totals = np.bincount(samples, gains - gains.mean())
    return gains.mean(), np.linalg.norm(totals) / len(gains)


def cells(found, field, digits):
    values = (getattr(found[label], field) for label in DETAILED if label in found)
    return " / ".join(f"{value:.{digits}f}" for value in values if np.isfinite(value))


def summarise(title, scores, seconds):
    """Take a dict by model for each task."""
    for label in (label for label in OURS if all({label, "flat"} <= own.keys() for own in scores)):
        gains = np.array([own[label] - own["flat"] for own in scores])
        best = [max(own.get(peer, -np.inf) for peer in PEERS) - own[label] for own in scores]
        print(
            f"{title}, {label}: over flat, mean {gains.mean():+.1f}, median "
            f"{np.median(gains):+.1f}, worst {gains.min():+.1f}; level with or above the best "
            f"peer on {np.sum(np.array(best) <= 1e-9)} of {len(scores)}"
        )
    if all({"default", "stack"} <= own.keys() for own in scores):
        summarise_stack(title, scores, seconds)
    if all({"default", "flat"} <= times.keys() for times in seconds):
        ratios = [times["flat"] / times["default"] for times in seconds]
        print(f"{title}: {gmean(ratios):.1f} times as fast as flat, least {min(ratios):.1f}")


def summarise_stack(title, scores, seconds):
    gains = np.array([own["stack"] - own["default"] for own in scores])
    ratios = [times["stack"] / times["default"] for times in seconds]
    print(
        f"{title}, stack: over default, mean {gains.mean():+.1f}, worst {gains.min():+.1f}; "
        f"{gmean(ratios):.1f} times its time, at most {max(ratios):.1f}"
    )
    for label in ("default", "stack"):
        leads = [
            max(own.get(peer, -np.inf) for peer in NONLINEAR_PEERS) - own[label] for own in scores
        ]
        print(f"{title}, {label}: over 2 behind a nonlinear peer on {np.sum(np.array(leads) > 2)}")


def main():
    arguments = parser(__doc__, TASKS)
    arguments.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    arguments.add_argument("--folder", type=Path, default=Path("build/accuracy"))
    options = arguments.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    detailed = " / ".join(label for label in DETAILED if label in options.models)
    header("task", *options.models, "default - flat", f"log-loss: {detailed}", "seconds")
    scores, seconds = {}, {}
    for name in options.problems:
        task = TASKS[name]()
        # These are slow on the larger tasks.
        labels = [
            label for label in options.models if name in FIELDS or label not in NONLINEAR_PEERS
        ]
        found = {label: outcome(task, name, label, options.folder) for label in labels}
        found = {label: each for label, each in found.items() if each is not None}
        own = {label: points(task, each.predicted) for label, each in found.items()}
        scores[name] = {label: each.mean() for label, each in own.items()}
        seconds[name] = {label: each.seconds for label, each in found.items()}
        gain = ""
        if {"default", "flat"} <= own.keys():
            gain = "{:+.1f} ± {:.1f}".format(*difference(task, own["default"], own["flat"]))
        means = [f"{own[label].mean():.1f}" if label in own else "" for label in options.models]
        row(name, *means, gain, cells(found, "log_loss", 2), cells(found, "seconds", 2))
    for title, names in SETS.items():
        if names.keys() <= scores.keys():
            summarise(title, [scores[name] for name in names], [seconds[name] for name in names])


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        on_both_thread_settings(main)
