"""The four questions that the terminal and the report answer, in the same words."""

from __future__ import annotations

from collections.abc import Iterator

from multiway._base.names import listed
from multiway._report import score_text, signal_text, summary
from multiway._report.model_record import ModelSummary, StackSummary
from multiway._report.record import DataSummary, Record
from multiway._stack.members import KERNEL

_MOST_CLASSES, _MOST_UNUSUAL = 4, 2


def answers(record: Record, most_targets: int) -> dict[str, list[str]]:
    """Return each question with the lines of its answer. So many targets get their own."""
    return {
        "How well does it predict?": score_text.how_well(record, most_targets),
        "Does it beat a simple model?": score_text.against_simple_models(record, most_targets),
        "Where is the signal?": signal_text.where(record, most_targets),
        "What was done?": list(_what_was_done(record)),
    }


def _what_was_done(record: Record) -> Iterator[str]:
    data, model, score = record.data, record.model, record.score
    if data:
        yield _of_data(data)
    preparation = model or record.preparation
    if preparation and preparation.epochs:
        yield f"The data were {preparation.epochs}."
    if preparation and preparation.mask:
        yield f"A mask kept {preparation.mask.n_kept:,} of {preparation.mask.n_entries:,} entries."
    if preparation and preparation.steps:
        yield f"The samples were {'; then '.join(step.text for step in preparation.steps)}."
    if model:
        yield from _of_model(model, listed(record.covariate_names))
    elif record.covariate_names:
        yield f"The models were adjusted for {listed(record.covariate_names)}."
    if score:
        within = f" within each {score_text.group_name(record)}" if score.within_subjects else ""
        groups = f" Groups: {summary.groups_text(data, record.validation)}." if data else ""
        yield f"Scored on {score.n_folds} held-out folds{within}.{groups}"
    unusual = record.unusual_that_matter
    if unusual:
        named = [f"{sample.place} ({sample.reason})" for sample in unusual[:_MOST_UNUSUAL]]
        more = [f"{len(unusual) - _MOST_UNUSUAL} more"] if unusual[_MOST_UNUSUAL:] else []
        left_out = f" The fit left out {record.n_left_out} of them." if record.n_left_out else ""
        yield f"Unusual, and worth a look: {listed(named + more)}.{left_out}"


def _of_data(data: DataSummary) -> str:
    text = f"{summary.title_text(data)}, from {summary.samples_text(data)}"
    if data.classes:
        text += f": {summary.classes_text(data.classes, _MOST_CLASSES)}"
    elif data.n_events is not None:
        text += f", with {data.n_events} events"
    return f"{text}."


def _of_model(model: ModelSummary, names: str) -> Iterator[str]:
    yield f"Model: {summary.model_text(model)}{f', adjusted for {names}' if names else ''}."
    if isinstance(model, StackSummary) and any(view.view == KERNEL for view in model.views):
        yield "Saved, its kernel view holds parts of the samples; --views can leave it out."
