"""A record's score in words and rows, for the terminal and the report alike.

Records of earlier releases hold only the folds' scores, and none of the keys of an evaluation.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from multiway._base.names import first_few
from multiway._evaluation.measures import form_of, interval_text, number
from multiway._workflow.records import Record
from multiway._workflow.steps import listed

_LEVEL = 0.05
_MOST_TARGETS, _MOST_DOMINANT = 20, 4
_METRICS = {"roc_auc": "AUC", "r2": "R2", "rmse": "RMSE"}
_BASELINES = {"flat": "the flat model", "covariates": "the covariates alone"}


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric.replace("_", " "))


def score_name(score: Record) -> str:
    is_mean = np.ndim(score.get("measures", {}).get("r2", {}).get("value")) > 0
    return f"{'mean ' if is_mean else ''}{metric_name(score['metric'])}"


def place(sample: Record) -> str:
    """Name a sample by its file, or else by its row from 1."""
    where = sample.get("name") or f"row {sample.get('row', sample['sample'] + 1)}"
    # The name of a BIDS file repeats its folders.
    where = re.sub(r".*/(?=sub-[^/]*_[^/]*$)", "", where)
    return f"{where} at {sample['onset']} s" if sample.get("onset") else where


def label(score: Record, model: str) -> str:
    """The default model has the name of its family in the record, but is no trace norm."""
    return "default" if score.get("is_default") and model == score["model"] else model


def notes(score: Record) -> list[str]:
    """Return the comparison's notes, which end in the names of the models that they are about."""
    found = []
    for note in score["notes"]:
        text, colon, names = note.removesuffix(".").rpartition(": ")
        found.append(f"{text}{colon}{', '.join(label(score, own) for own in names.split(', '))}.")
    return found


def leading(score: Record) -> list[Record]:
    """Return the name, value and interval of the model, of chance and of the baselines."""
    rows = {row["model"]: row for row in score["models"]} | {score["model"]: score}
    if score.get("chance") is not None:
        rows["chance"] = {"value": score["chance"]}
    form, found = form_of(score["metric"]), []
    for name in dict.fromkeys([score["model"], "chance", *_BASELINES]):
        if row := rows.get(name):
            value = row["mean"] if row.get("value") is None else row["value"]
            interval = interval_text(row.get("interval"), score["metric"])
            found.append({"name": name, "value": number(value, form), "interval": interval})
    return found


def answer(score: Record) -> str:
    """Return the score, its interval, and those of chance and the baselines, in one line."""
    own, *others = leading(score)
    interval = f" (95% interval {own['interval']})" if own["interval"] else ""
    rest = [f"{_BASELINES.get(row['name'], row['name'])} {row['value']}" for row in others]
    return "; ".join([f"{score_name(score)} {own['value']}{interval}", *rest])


def fairer_measure(score: Record) -> str:
    """With unequal classes, give the measures to go by in place of accuracy."""
    if score["metric"] != "accuracy" or not score.get("unequal_classes"):
        return ""
    found = [
        f"{metric_name(name)} {number(own['value'])} ({interval_text(own['interval'], name)}; "
        f"chance {number(own['chance'])})"
        for name, own in score["measures"].items()
        if name != "accuracy"
    ]
    return f"The classes are unequal, so go by {' or '.join(found)}."


def test_text(score: Record) -> str:
    return (
        f"p = {score['p_value']:.3g} against {score['n_permutations']} shuffles of the labels, "
        f"which allow no less than {score['smallest_p']:.2g}."
    )


def verdict(score: Record, targets: Sequence[str]) -> str:
    """Say in words how the model stands against chance and the others."""
    if score.get("n_candidates") or score.get("interval") is None:
        return _among_all(score)
    sentences = [_of_test(score), _of_intervals(score, targets), *_against_baselines(score)]
    return " ".join(filter(None, sentences))


def _of_test(score: Record) -> str:
    if score["p_value"] is None or _is_at_chance(score):
        return ""
    if score["p_value"] <= _LEVEL:
        return "The score is significantly above those of shuffled labels."
    if score["smallest_p"] > _LEVEL:
        return "The test cannot reach significance, whatever the score."
    return "The score is not significantly above those of shuffled labels."


def _is_at_chance(score: Record) -> bool:
    return score["chance"] is not None and score["value"] <= score["chance"]


def _of_intervals(score: Record, targets: Sequence[str]) -> str:
    """Judge several targets one by one, and unequal classes by more than their accuracy."""
    rows = measures(score, targets)
    if each := [row for row in rows if row["measure"] == "r2" and row["target"]]:
        return _of_targets(each)
    low, chance = score["interval"][0], score["chance"]
    if fairer_measure(score):
        clear = [row["measure"] for row in rows if (row["low"] or 0) > (row["chance"] or 1)]
        if clear and "accuracy" not in clear:
            names = listed(list(map(metric_name, clear)))
            return f"The whole interval lies above chance for {names}, but not for accuracy."
    if _is_at_chance(score):
        return "The model does no better than chance."
    if low is None or chance is None:
        return ""
    if score["p_value"] is not None:
        is_slight = score["p_value"] <= _LEVEL and low <= chance
        return "Its interval includes chance, so the gain may be slight." if is_slight else ""
    if low > chance:
        return "The whole interval lies above chance."
    return "The interval includes chance, so the model cannot be told from it."


def _of_targets(rows: list[Record]) -> str:
    clear = [row["target"] for row in rows if (row["low"] or 0) > 0]
    failed = [row["target"] for row in rows if not (row["value"] or 0) > 0]
    text = (
        f"The whole interval lies above chance for {len(clear) or 'none'} of {len(rows)} targets."
    )
    return f"{text} No better than chance: {first_few(failed, 6)}." if failed else text


def _against_baselines(score: Record) -> list[str]:
    rows, own = {row["model"]: row for row in score["models"]}, score["model"]
    best, found = next(iter(rows), None), dict[str, list[str]]()
    for name in filter(rows.get, _BASELINES):
        # Each model is tested against the best, so other pairs have no test.
        is_paired = best in (name, own)
        low, high = score["interval"][0], (rows[name].get("interval") or [None])[-1]
        if is_paired and not (rows[name]["tied"] and rows[own]["tied"]):
            start = f"The model is clearly {'better' if best == own else 'worse'} than"
        elif low is not None and high is not None and low > high:
            # A test of a few folds can miss what all the samples show.
            start = "The model's interval lies wholly above that of"
        elif is_paired and (name != "covariates" or score["p_value"] is None):
            # Shuffles are the better test of whether X adds to the covariates.
            start = "The folds show no clear difference from"
        else:
            continue
        found.setdefault(start, []).append(_BASELINES[name])
    return [
        f"{start} {(' or ' if ' no ' in start else ' and ').join(names)}."
        for start, names in found.items()
    ]


def _among_all(score: Record) -> str:
    rows = {row["model"]: row for row in score["models"]}
    own, best = score["model"], score["models"][0]["model"]
    if "chance" in rows and rows["chance"]["tied"]:
        return "No model can be told from chance on these folds."
    if "covariates" in rows and rows["covariates"]["tied"]:
        return "No model can be told from the covariates alone on these folds."
    if own != best:
        test = "but within" if rows[own]["tied"] else "by more than"
        return f"{best} scores higher than {own}, {test} the noise of the folds."
    rivals = [name for name, row in rows.items() if row["tied"] and name != own]
    if rivals:
        return f"{own} scores highest over the folds, but cannot be told from {', '.join(rivals)}."
    return f"{own} scores highest, by more than the noise of the folds." if len(rows) > 1 else ""


def cautions(score: Record, targets: Sequence[str]) -> list[str]:
    """Return what to know before quoting the score, less what other lines say."""
    said = tuple(note.rpartition(": ")[0] for note in score["notes"] if ": " in note)
    said += ("The classes are unequal", f"The {score['metric']} is no better")
    found = [note for note in score.get("cautions", ()) if not note.startswith(said)]
    for row in score.get("dominant_errors", ())[:_MOST_DOMINANT]:
        of = f" in {targets[row['target']]}" if row["target"] < len(targets) else ""
        found.append(
            f"The sample in {place(row)} alone makes {row['share']:.0%} of the squared error{of}; "
            f"check it. The others have an R2 of {number(row['r2_of_others'])}."
        )
    if share := score.get("commonest_prediction"):
        found.append(
            f"The model predicts the commonest class for {share:.0%} of the samples. If the rarer "
            "ones matter as much, give the classes equal weights (--balanced)."
        )
    if score.get("n_candidates", 0) > 1:
        found.append(f"{score['model']} was picked for its score, which flatters that score.")
    return found


def measures(score: Record, targets: Sequence[str]) -> list[Record]:
    """Return a row for each measure of the model, and for each of several targets."""
    rows: list[Record] = []
    for name, own in score.get("measures", {}).items():
        parts: list[Any] = [own["value"], *own["interval"], own["chance"]]
        each = list(zip(*(np.ravel(part).tolist() for part in parts), strict=True))
        names = targets if len(targets) == len(each) else [f"target {k}" for k in range(len(each))]
        for target, values in zip(names, each, strict=True):
            row = dict(zip(("value", "low", "high", "chance"), values, strict=True))
            row |= {"target": target if len(each) > 1 else None, "p_value": own["p_value"]}
            rows.append(row | {"measure": name} | ({"chance": None} if name == "bias" else {}))
    return rows


def measure_rows(score: Record, targets: Sequence[str]) -> list[list[str]]:
    """Return a row for each measure or, if there are several, for each of the first targets."""
    rows = [["measure", "value", "95% interval", "chance", "p"]]
    by_target: dict[str, list[str]] = {}
    for row in measures(score, targets):
        form = form_of(row["measure"])
        cells = [
            number(row["value"], form),
            interval_text([row["low"], row["high"]], row["measure"]),
        ]
        if row["target"] is not None:
            by_target.setdefault(row["target"], [row["target"]]).extend(cells)
        rest = [number(row["chance"], form), number(row["p_value"], ".3g")]
        rows.append([metric_name(row["measure"]), *cells, *rest])
    if not by_target:
        return _without_empty_columns(rows)
    header = [cell for name in score["measures"] for cell in (metric_name(name), "95% interval")]
    first = f"first {_MOST_TARGETS} targets" if len(by_target) > _MOST_TARGETS else "target"
    return [[first, *header], *list(by_target.values())[:_MOST_TARGETS]]


def group_name(record: Record) -> str:
    """Return what the samples were grouped by."""
    data = record.get("data") or {}
    is_within = record["score"].get("within_subjects")
    name: str = data.get("within", "subject") if is_within else data.get("groups") or "group"
    return f"value of column {name}" if name.isdecimal() else name


def group_rows(score: Record, name: str) -> list[list[str]]:
    form = form_of(score["metric"])
    rows = [
        [str(row["group"]), number(row["score"], form) or "undefined", str(row["n_samples"])]
        for row in score["by_group"]
    ]
    return [[name, score_name(score), "samples"], *rows]


def group_range(score: Record) -> str:
    """Sum up groups that are too many to list."""
    form, groups = form_of(score["metric"]), score["by_group"]
    scores = [row["score"] for row in groups if row["score"] is not None]
    if not scores:
        return f"No one of the {len(groups)} groups has a {score_name(score)} of its own."
    low, median, high = (number(own, form) for own in np.quantile(scores, [0, 0.5, 1]))
    return f"{len(scores)} groups score from {low} to {high}, with a median of {median}."


def model_rows(score: Record, *, with_ranks: bool) -> list[list[str]]:
    """Return the table of the compared models. The folds' ranks are not those of a final fit."""
    form = form_of(score["metric"])
    rows = [
        [
            label(score, row["model"]) + " *" * row["tied"],
            number(row.get("value"), form),
            interval_text(row.get("interval"), score["metric"]),
            *(number(row[key], form) for key in ("mean", "std")),
            number(row["p_value"]).replace("0.000", "<0.001") if rank else "",
            f"{row['seconds']:.2f}",
            ", ".join(map(str, row["ranks"] or ())) if with_ranks else "",
        ]
        for rank, row in enumerate(score["models"])
    ]
    header = ["model", score_name(score), "95% interval", "fold mean", "std", "p", "seconds"]
    return _without_empty_columns([[*header, "ranks"], *rows])


def _without_empty_columns(rows: list[list[str]]) -> list[list[str]]:
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*columns, strict=True)]
