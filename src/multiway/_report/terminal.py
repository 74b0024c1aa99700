"""A record as text for a terminal."""

from __future__ import annotations

from shutil import get_terminal_size
from textwrap import wrap

from multiway._evaluation.formatting import (
    Grid,
    brackets,
    estimate_text,
    grid_text,
    measure_grid,
    measure_rows,
    value_text,
)
from multiway._report import score_text, summary
from multiway._report.answers import answers
from multiway._report.record import PredictionScore, Record

_MOST_VALUES, _MOST_TARGETS, _WIDTH = 8, 3, 100


def record_text(record: Record) -> str:
    """Return the four answers. `compare` adds its table, and `inspect` what the file holds."""
    score, model = record.score, record.model
    sections = {
        question: _wrapped(lines) for question, lines in answers(record, _MOST_TARGETS).items()
    }
    if score and score.n_candidates:
        caption = _wrapped([score_text.comparison_caption(record, score)])
        sections["The models"] = [*_grid(score_text.comparison_grid(record, score)), *caption]
    if record.data and record.spectra is not None:
        sections["The data"] = _facts(summary.data_facts(record.data, record.validation))
    if model and record.spectra is not None:
        sections["The model"] = _facts(summary.model_facts(model))
        if model.covariates:
            effects = _grid(summary.effect_grid(model, record.target_names))
            sections["Covariates"] = [*effects, *_wrapped([summary.effect_caption(model)])]
    spectra = [
        (spectrum.name, " ".join(f"{value:.3g}" for value in spectrum.values[:_MOST_VALUES]))
        for spectrum in record.spectra or ()
        if spectrum.rank
    ]
    if spectra:
        sections["Leading singular values"] = _facts(spectra)
    return "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items())


def prediction_score_lines(score: PredictionScore) -> list[str]:
    """Return the score, and then the other measures, with their intervals and chance levels."""
    groups = f" in {score.n_groups} groups" if score.n_groups else ""
    value = value_text(score.value, score.metric) or "undefined"
    if score.is_training:
        return [f"training {score.metric} {value}, on the fit's own samples: not one to report"]
    details = brackets(score.metric, score.interval, score.chance)
    lines = [f"{score.metric} {value} on {score.n_samples} samples{groups}{details}"]
    if score.n_seen:
        lines[0] += f"; {score.n_seen} samples of the fit are left out"
    if score.n_known_groups:
        lines[0] += f"; not for new groups, as {score.n_known_groups} were in the fit"
    rows = measure_rows(score.measures)
    if any(row.target for row in rows):
        return [*lines, *_grid(measure_grid(score.measures, score.targets))]
    return lines + [
        f"{row.measure} {estimate_text(row.measure, row.value, (row.low, row.high), row.chance)}"
        for row in rows
        if row.measure != score.metric
    ]


def _facts(facts: summary.Facts) -> list[str]:
    width = max(8, *(len(name) for name, _ in facts))
    return [f"{name:{width}} {value}" for name, value in facts]


def _wrapped(paragraphs: list[str]) -> list[str]:
    """A paragraph's later lines are indented, so that each can be told from the next."""
    width = min(max(get_terminal_size((_WIDTH, 0)).columns, 40), _WIDTH) - 2
    return [
        line
        for text in paragraphs
        for line in wrap(text, width, subsequent_indent="  ", break_on_hyphens=False)
    ]


def _grid(grid: Grid) -> list[str]:
    return grid_text(grid).splitlines()
