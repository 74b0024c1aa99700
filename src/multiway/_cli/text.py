"""Results as text for a terminal."""

from __future__ import annotations

from textwrap import wrap

import numpy as np
from tabulate import tabulate

from multiway._cli.console import say
from multiway._evaluation.measures import form_of, interval_text, number
from multiway._workflow import score_text, summary
from multiway._workflow.outputs import Result, to_csv
from multiway._workflow.records import Record

_MOST_VALUES, _MOST_ROWS, _WIDTH = 8, 12, 96


def run_text(result: Result) -> str:
    """Return whichever sections the record has, the answer first."""
    record, sections = result.record, dict[str, list[str]]()
    data, score, model = (record.get(key) for key in ("data", "score", "model"))
    if score:
        sections |= _score_sections(record, score)
    if tests := record.get("significance"):
        _, *rows = summary.significance_rows(tests)
        found = [
            ("" if place else name, line)
            for name, count, which in rows
            for place, line in enumerate(wrap(f"{count}: {which}", _WIDTH - 12))
        ]
        caption = _wrapped(summary.significance_caption(tests))
        sections["What is related to the target"] = [*_facts(found), *caption]
    if data:
        sections["Data"] = _facts(summary.data_rows(data))
    if record.get("unusual"):
        sections["Unusual samples"] = [
            *_grid(summary.unusual_rows(record, _MOST_ROWS), last="left"),
            *_wrapped(summary.unusual_caption(record, _MOST_ROWS)),
        ]
    if model:
        sections["Model"] = _facts(summary.model_rows(model, with_epochs=not data))
        if model["covariates"]:
            effects = _grid(summary.effect_rows(record))
            sections["Covariates"] = [*effects, *_wrapped(summary.effect_caption(record))]
    spectra = [
        (each["name"], " ".join(f"{value:.3g}" for value in each["values"][:_MOST_VALUES]))
        for each in record.get("spectra", ())
        if each["rank"]
    ]
    if spectra:
        sections["Leading singular values"] = _facts(spectra)
    blocks = ["\n  ".join([title, *filter(None, lines)]) for title, lines in sections.items()]
    return "\n\n".join([*blocks, *wrote(result)])


def _score_sections(record: Record, score: Record) -> dict[str, list[str]]:
    is_tested = score.get("p_value") is not None
    targets = summary.target_names(record)
    whose = f" of {score['model']}" if score.get("n_candidates") else ""
    sections = {
        f"Score{whose} on held-out samples": [
            score_text.answer(score),
            *_wrapped(
                score_text.fairer_measure(score),
                score_text.test_text(score) if is_tested else "",
                score_text.verdict(score, targets),
                *score_text.cautions(score, targets),
            ),
        ]
    }
    if score.get("measures"):
        sections["Measures"] = _grid(score_text.measure_rows(score, targets))
    if is_tested:
        sections["Permutation test"] = _wrapped(score["test"])
    if groups := score.get("by_group"):
        rows = score_text.group_rows(score, score_text.group_name(record))
        few = len(groups) <= _MOST_ROWS
        sections["By group"] = _grid(rows) if few else [score_text.group_range(score)]
    rows = score_text.model_rows(score, with_ranks="model" not in record)
    sections[f"Comparison on {score['n_folds']} folds that the tuning never saw"] = [
        *_grid(rows, last="left" if rows[0][-1] == "ranks" else "right"),
        "* cannot be told from the best fold mean (corrected paired t-test, p >= 0.05)",
        *_wrapped(*score_text.notes(score)),
    ]
    return sections


def predictions_text(result: Result) -> str:
    """Return the table, unless it went to a file. The score then takes its place."""
    columns = dict(result.record)
    score, _ = columns.pop("score"), columns.pop("warnings")
    lines = _test_score(score) if score else []
    if result.written:
        count = len(next(iter(columns.values())))
        return "\n".join([*lines, f"Wrote {count} predictions to {result.written[0]}"])
    for line in lines:
        say(line)
    return to_csv(columns).removesuffix("\n")


def _test_score(score: Record) -> list[str]:
    """Return the score, and then each other measure, with its interval and chance level."""

    def beside(interval: list[float | None], chance: float | None, metric: str) -> str:
        level = "" if chance is None else f"; chance {number(chance, form_of(metric))}"
        return f"(95% interval {interval_text(interval, metric)}{level})"

    metric, value = score["metric"], "n/a" if score["value"] is None else f"{score['value']:.3f}"
    main = beside(score["interval"], score["chance"], metric)
    groups = f" in {score['n_groups']} groups" if score["n_groups"] else ""
    lines = [f"{metric} {value} on {score['n_samples']} samples{groups} {main}"]
    if np.ndim(score["measures"].get("r2", {}).get("value")):
        return [*lines, *_grid(score_text.measure_rows(score, score["targets"]))]
    for row in score_text.measures(score, ()):
        if (name := row["measure"]) != metric:
            rest = beside([row["low"], row["high"]], row["chance"], name)
            lines.append(f"{name} {number(row['value'], form_of(name)) or 'n/a'} {rest}")
    return lines


def wrote(result: Result) -> list[str]:
    return [f"Wrote {', '.join(map(str, result.written))}"] if result.written else []


def _facts(rows: summary.Rows) -> list[str]:
    width = max(8, *(len(name) for name, _ in rows))
    return [f"{name:{width}} {value}" for name, value in rows]


def _wrapped(*paragraphs: str) -> list[str]:
    return [line for text in paragraphs for line in wrap(text, _WIDTH, break_on_hyphens=False)]


def _grid(rows: list[list[str]], *, last: str = "right") -> list[str]:
    header, *body = rows
    sides = ["left", *["right"] * (len(header) - 2), last]
    return str(tabulate(body, header, disable_numparse=True, colalign=sides)).splitlines()
