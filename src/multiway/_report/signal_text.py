"""Where the signal is, in words and by name."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from multiway._base.names import first_few, listed
from multiway._evaluation.formatting import LEVEL, Grid, metric_name, value_text
from multiway._report import summary
from multiway._report.model_record import ModelSummary, StackSummary
from multiway._report.record import Finding, Record, Score
from multiway._report.standing import finds_signal
from multiway._stack.model import ALL_VIEWS

_MOST_NAMED, _MOST_EFFECTS = 6, 3
# A view with less weight is named only if it is the best of its block.
_TELLING_WEIGHT = 0.1


def where(record: Record, most_targets: int) -> list[str]:
    """Answer by the score at each position, a stack's views, or the tests of slices and entries."""
    model, lines = record.model, []
    if record.along:
        along = record.along
        opening = f"Each position along {along.mode} has its own {metric_name(along.metric)}."
        lines += [" ".join([opening, *along.answers]), *along.notes]
    if isinstance(model, StackSummary):
        lines += _of_views(record, model)
    elif record.significance:
        lines += _of_findings(record, most_targets)
    elif not record.along:
        lines.append(f"Not tested. {record.untested or ''}".strip())
    if model and model.has_effect_intervals:
        lines.append(_of_covariates(model, record.target_names))
    return list(dict.fromkeys(lines))


def shown_findings(record: Record) -> list[Finding]:
    """Return each target's own findings if it has any, but none of a mode that was scored along."""
    findings = record.significance or []
    findings = [finding for finding in findings if finding.target] or findings
    return [each for each in findings if not (record.along and each.mode == record.along.mode)]


def _of_findings(record: Record, most_targets: int) -> list[str]:
    findings, lines, unconfirmed = shown_findings(record), [], False
    targets = list(dict.fromkeys(finding.target for finding in findings))
    for target in targets[:most_targets]:
        passed = [each for each in findings if each.target == target and each.n_significant]
        unconfirmed |= bool(passed and record.score) and not finds_signal(record, target)
        if target is None:
            lines += [f"{_places(record, finding)}." for finding in passed]
        else:
            slices = [finding for finding in passed if finding.mode] or passed
            places = "; ".join(_places(record, finding) for finding in slices)
            lines.append(f"For {target}, {places or 'nothing is significant'}.")
    if not any(finding.n_significant for finding in findings):
        lines = [_of_nothing(record, findings)]
    else:
        lines.append(_test_text(record, findings[0], n_unlisted=len(targets[most_targets:])))
    if any(finding.n_significant and finding.is_by_index for finding in findings):
        lines.append("Indices count from 0; --axes gives them labels.")
    if unconfirmed:
        lines.append("The predictions are too uncertain to show that relation.")
    return lines + [note for finding in findings for note in finding.notes]


def _test_text(record: Record, finding: Finding, n_unlisted: int) -> str:
    what = "the target"
    if record.target_names:
        what = "that target" if finding.target else "any of the targets"
    beyond = ", beyond the covariates" if record.model and record.model.covariates else ""
    across = f" across the {finding.subjects}" if finding.across_subjects else ""
    unlisted = f" The report has the other {n_unlisted} targets." if n_unlisted else ""
    return f"These are related to {what}{beyond}{across} (p <= {LEVEL}, family-wise).{unlisted}"


def _of_nothing(record: Record, findings: Sequence[Finding]) -> str:
    if all(finding.smallest_p > LEVEL for finding in findings):
        return "This study cannot tell."
    modes = listed(dict.fromkeys(finding.mode for finding in findings if finding.mode))
    what = f"No single entry, and no slice along {modes}," if modes else "No single entry"
    sentence = f"{what} is significant alone."
    if finds_signal(record):
        sentence += " The signal may be spread thinly, or lie in how entries go together."
    return sentence


def _places(record: Record, finding: Finding) -> str:
    count = f"{finding.n_significant:,} of {finding.n_tested:,}"
    strongest = finding.strongest or finding.significant[0]
    index = "index " if finding.is_by_index else ""
    if finding.mode is None:
        return f"{count} entries, most clearly {index}{strongest}{_direction(record, finding)}"
    if finding.n_significant == finding.n_tested:
        leading = finding.significant[:3] if strongest == finding.significant[0] else [strongest]
        return f"{finding.mode}: all {finding.n_tested:,}, most clearly {index}{listed(leading)}"
    names = ", ".join(finding.significant[:_MOST_NAMED])
    if finding.significant[_MOST_NAMED:] or not finding.is_complete:
        names += " and more"
    # Names are in the order of their strength, and the stretches of a scale are not.
    peak = "" if strongest == finding.significant[0] else f", most clearly {strongest}"
    return f"{finding.mode}: {index}{names} ({count}){peak}"


def _direction(record: Record, finding: Finding) -> str:
    model = record.model
    if finding.is_higher is None or model is None:
        return ""
    side = "higher" if finding.is_higher else "lower"
    if model.classes and model.loss != "ordinal":
        return f", which is {side} in the class {model.classes[-1]}"
    outcome = {"cox": "risk", "ordinal": "grade"}.get(model.loss, "target")
    return f", which is {side} where the {outcome} is high"


def findings_grid(findings: Sequence[Finding]) -> Grid:
    grid = [["target", "tested", "significant", "which"]]
    for finding in findings:
        which = ", ".join(finding.significant) + ("" if finding.is_complete else " and more")
        count = f"{finding.n_significant:,} of {finding.n_tested:,}"
        grid.append([finding.target or "", finding.mode or "entries", count, which or "none"])
    return grid if findings[0].target else [row[1:] for row in grid]


def findings_caption(findings: Sequence[Finding]) -> str:
    notes = dict.fromkeys(note for finding in findings for note in finding.notes)
    first, source = findings[0], "shuffles"
    if first.across_subjects:
        source = f"flips of sign across the {first.n_subjects} {first.subjects}"
    opening = (
        f"Related to the target at p <= {LEVEL}, family-wise within each row, from "
        f"{first.n_permutations} {source}. This tests the data, and not the model's weights."
    )
    return " ".join([opening, *notes])


def _of_views(record: Record, model: StackSummary) -> list[str]:
    """Name no place if the held-out score leaves it open whether there is a signal."""
    score = record.score
    heaviest = sorted(model.views, key=lambda view: -view.weight)[:2]
    weights = listed(f"{model.name_of(view)} ({view.weight:.2f})" for view in heaviest)
    lines = [f"Most weight is on {weights}."]
    if score and model.has_blocks:
        alone = [row for row in score.by_view if row.view == ALL_VIEWS]
        scores = (f"{row.block} {value_text(row.score, score.metric)}" for row in alone)
        lines += [f"Each block's {score.name} alone: {first_few(scores)}."] if alone else []
    if score is None or finds_signal(record):
        told = set[str]()
        for view in model.telling:
            if view.block not in told or view.weight >= _TELLING_WEIGHT:
                lines.append(f"By {model.name_of(view)}, the signal is in {view.signal}.")
            told.add(view.block)
    return lines


def view_grid(model: StackSummary, score: Score | None) -> Grid:
    """Return the weight and the held-out score of each view, and of each of several blocks."""
    weights = {(view.block, view.view): view.weight for view in model.views}
    alone = {(row.block, row.view): row for row in score.by_view} if score else {}
    grid = [["block", "view", "weight", f"{score.name if score else ''} alone", "samples"]]
    for block in dict.fromkeys(view.block for view in model.views):
        own = {key[1]: weight for key, weight in weights.items() if key[0] == block}
        total = {ALL_VIEWS: sum(own.values())} if model.has_blocks else {}
        for view, weight in (total | dict(sorted(own.items(), key=lambda item: -item[1]))).items():
            row = alone.get((block, view))
            cells = (
                [value_text(row.score, score.metric), str(row.n_samples)]
                if score and row
                else ["", ""]
            )
            grid.append([block, view, f"{weight:.2f}", *cells])
    columns = [model.has_blocks, True, True, bool(alone), bool(alone) and model.has_blocks]
    return [list(itertools.compress(row, columns)) for row in grid]


def _of_covariates(model: ModelSummary, targets: Sequence[str]) -> str:
    _, *rows = summary.effect_grid(model, targets)
    effects = [
        f"{name}: {estimate} ({'no interval' if interval == 'none' else interval})"
        for name, estimate, interval in rows[:_MOST_EFFECTS]
    ]
    more = ["the others are in the report"] if rows[_MOST_EFFECTS:] else []
    scale = "Hazard ratios, with X held fixed." if summary.has_hazard_ratios(model) else None
    scale = (scale or summary.effect_scale(model)).removesuffix(".")
    return f"{scale}, and 95% intervals: {'; '.join(effects + more)}."
