"""Testing where the signal is, for `fit` and `report` alike."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from multiway._base.warnings import warn
from multiway._evaluation.formatting import MOST_TARGETS
from multiway._report import relevance
from multiway._report.model_record import ModelSummary, StackSummary
from multiway._report.record import Finding, Record
from multiway._workflow import log
from multiway._workflow.shown import Shown
from multiway.inspection import Significance

# Unless they are asked for, the tests are left out if they would shuffle more values than this.
_MOST_VALUES = 5e7
_HOW_TO_ASK = "--results, or results= in Python, runs the tests."


@dataclass(frozen=True)
class Located:
    """The tests of all the targets together, what they and each target's found, or why not."""

    tests: list[Significance] = field(default_factory=list)
    findings: list[Finding] | None = None
    untested: str | None = None

    def added_to(self, record: Record) -> Record:
        return replace(record, significance=self.findings, untested=self.untested)


def locate(shown: Shown, record: Record, *, is_asked: bool, seed: int = 0) -> Located:
    """Test the slices and the entries. A failure loses nothing else."""
    summary = record.model
    assert summary is not None
    names, targets = record.target_names, {}
    if 1 < len(names) <= MOST_TARGETS:
        targets = dict(zip(names, np.reshape(shown.y, (-1, len(names))).T, strict=True))
    obstacle = None if is_asked else _obstacle(shown, summary, 1 + len(targets))
    if obstacle:
        return Located(untested=f"{obstacle} {_HOW_TO_ASK}")
    log.info("Testing which entries are related to the target")
    try:
        tests = _tests(shown, seed)
        findings = [relevance.finding_of(test, summary.mode_names) for test in tests]
        for name, y in targets.items():
            alone = _tests(replace(shown, y=y), seed) if np.ptp(y) else []
            findings += [relevance.finding_of(test, summary.mode_names, name) for test in alone]
    except (ValueError, MemoryError) as error:
        if is_asked:
            warn(f"The entries are not tested for significance. {error}")
        return Located(untested=str(error))
    return Located(tests, findings)


def _obstacle(shown: Shown, summary: ModelSummary, n_targets: int) -> str | None:
    """Judge the wait by the sizes, and not by a clock, so that a run always says the same."""
    if isinstance(summary, StackSummary):
        return "A stack names the signal of its views instead."
    shape = summary.sample_shape
    if n_targets * (len(shape) + 1) * len(shown.y) * math.prod(shape) > _MOST_VALUES:
        return "X is so large that this would be slow."
    return None


def _tests(shown: Shown, seed: int) -> list[Significance]:
    """Picking a stack's view was one more chance of a finding for each other view."""
    tests = relevance.find(shown.model, shown.X, shown.y, random_state=seed, **shown.design)
    count, notes = shown.n_candidates, []
    if count > 1:
        notes.append(f"p is multiplied by {count}, for the views among which this one was picked.")
    if shown.n_left_out:
        notes.append(f"Like the fit, this leaves out {shown.n_left_out} of the samples.")
    return [
        replace(
            test,
            p_values=np.minimum(test.p_values * count, 1.0),
            smallest_p=min(test.smallest_p * count, 1.0),
            notes=(*test.notes, *notes),
        )
        for test in tests
    ]
