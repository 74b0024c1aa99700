"""The stack on raw EEG, and on studies with two blocks. `accuracy` has the other real sets."""

import warnings

import numpy as np

import multiway
from benchmarks.harness import header, on_both_thread_settings, parser, row
from benchmarks.problems import read
from multiway._stack.model import ALL_VIEWS


def ssvep():
    data = read("subjects/ssvep")
    return data["X"], data["y"], {"groups": data["groups"], "cv": 4}


def motor():
    data = read("eeg_motor")
    kept = np.isin(data["y"], (2, 3))
    return data["X"][kept], data["y"][kept], {"groups": data["groups"][kept], "cv": 6}


def two_blocks(name, target):
    data = read(name)
    return {"first": data["X"], "second": data["X2"]}, data[target], {}


PROBLEMS = {
    "SSVEP, new subjects": ssvep,
    "fists/feet, new runs": motor,
    "HIV, 2 classes": lambda: two_blocks("clinical/hiv_two_blocks", "y"),
    "HIV, 4 classes": lambda: two_blocks("clinical/hiv_two_blocks", "y4"),
    "emulsions": lambda: two_blocks("laboratory/emulsions_two_blocks", "y"),
}


def main():
    header("task", "stack", "95% interval", "default, or each block", "flat", "time over default's")
    for name in parser(__doc__, PROBLEMS).parse_args().problems:
        X, y, options = PROBLEMS[name]()
        models = ["stack", "flat"] + ["default"] * (not isinstance(X, dict))
        results = multiway.compare(X, y, models=models, verbose=0, **options).evaluations
        stack, default = results["stack"], results.get("default")
        alone = [each for (_, view), each in stack.by_view.items() if view == ALL_VIEWS]
        row(
            name,
            f"{stack.score:.3f}",
            "{:.2f} to {:.2f}".format(*stack.interval),
            ", ".join(f"{each.score:.3f}" for each in alone or [default]),
            f"{results['flat'].score:.3f}",
            f"{stack.seconds.sum() / default.seconds.sum():.1f}" if default else "",
        )


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        on_both_thread_settings(main)
