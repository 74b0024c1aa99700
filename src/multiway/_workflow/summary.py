"""A record in words and rows, for the terminal and the report alike."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from multiway._evaluation.measures import limits, number
from multiway._objective.named_losses import LOSSES
from multiway._workflow.records import Record
from multiway._workflow.score_text import place
from multiway._workflow.steps import listed

Rows = list[tuple[str, str]]
Grid = list[list[str]]
"""A table, with its header first."""
_MOST_CLASSES, _MOST_EFFECTS = 12, 40


def shape_text(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))


def column_text(name: str) -> str:
    return f"column {name}" if name.isdecimal() else name


def target_text(data: Record) -> str:
    names = list(map(str, data.get("targets") or [data["target"]]))
    return listed(list(map(column_text, names))) if len(names) <= 6 else f"{len(names)} targets"


def task_text(data: Record) -> str:
    return f"{data['task']} of {target_text(data)}"


def samples_text(data: Record) -> str:
    shape = data["sample_shape"]
    kind = f"of shape {shape_text(shape)}" if shape else "that differ in shape"
    return f"{data['n_samples']} samples {kind}"


def headline(data: Record) -> str:
    """Say in one line how the input was read, before the long work on it."""
    axis = "" if data["sample_axis"] is None else f" (sample axis {data['sample_axis']})"
    classes = f", {len(data['classes'])} classes" if data["classes"] else ""
    return f"{samples_text(data)}{axis}: {task_text(data)}{classes}"


def data_rows(data: Record) -> Rows:
    rows = [
        *(("" if index else "input", sentence) for index, sentence in enumerate(data["how"])),
        ("X", samples_text(data)),
        ("task", task_text(data)),
    ]
    if classes := data["classes"]:
        counts = list(classes.values())
        each = ", ".join(f"{name} ({count})" for name, count in classes.items())
        many = f"{len(counts)}, with {min(counts)} to {max(counts)} samples each"
        rows.append(("classes", each if len(counts) <= _MOST_CLASSES else many))
    elif not data.get("targets"):
        rows.append(("values", "from {:.4g} to {:.4g}".format(*data["range"])))
    if covariates := data["covariates"]:
        kinds = [
            column_text(name) + ("" if known is None else f" ({len(known)} categories)")
            for name, known in covariates.items()
        ]
        rows.append(("adjusted", f"for {', '.join(kinds)}"))
    if data.get("within"):
        rows.append(("within", f"each {column_text(data['within'])} is scored by its own models"))
    if data["groups"] is None:
        return [*rows, ("groups", "none")]
    held_out = f"{data['n_groups']} in {column_text(data['groups'])}, held out whole"
    return [*rows, ("groups", held_out)]


def model_rows(model: Record, *, with_epochs: bool = True) -> Rows:
    """Describe a model. The rows of its data, if there are any, tell of its epochs already."""
    names = model["mode_names"]
    if blend := model.get("blend"):
        norm = f", the default: a blend of {len(blend)}"
        tuning = [("chosen", model["description"])]
    else:
        norm = "" if model["norm"] is None else f", {norm_text(model)}"
        tuning = [("alpha", f"{model['alpha']:.4g}")]
    mask = model.get("mask")
    modes = [f"{name}: {text}" for name, text in zip(names, model["modes"], strict=True)]
    rows = [
        *([("epochs", model["epochs"])] if with_epochs and model["epochs"] else []),
        *([("mask", "keeps {n_kept:,} of {n_entries:,} entries".format(**mask))] if mask else []),
        *(("step", step) for step in model["steps"]),
        ("model", f"{model['estimator']}{norm}, {model['loss']} loss"),
        *(("" if index else "modes", mode) for index, mode in enumerate(modes)),
        *tuning,
    ]
    if model["target_shape"]:
        rows.append(("targets", shape_text(model["target_shape"])))
    if model["delta"] is not None:
        rows.append(("delta", ", ".join(f"{value:.4g}" for value in np.ravel(model["delta"]))))
    if model["l1_ratio"]:
        kept = "{n_nonzero} of {n_coefficients} coefficients are not zero".format(**model)
        rows.append(("l1 ratio", f"{model['l1_ratio']:g}; {kept}"))
    if model["ridge"]:
        rows.append(("ridge", f"{model['ridge']:g}"))
    ranks = ranks_text(model)
    rows.append(("ranks", f"{ranks} (approximate)" if model["l1_ratio"] else ranks))
    if blend:
        rows.append(("gap", "no certificate for a blend; a named --norm has one"))
    elif model["relative_gap"] is not None:
        rows.append(("gap", f"{model['relative_gap']:.1e} of the objective (duality gap)"))
    if model["seconds"] is not None:
        rows.append(("time", f"{model['seconds']:.1f} s to tune and fit"))
    return rows


def norm_text(model: Record) -> str:
    norm = model["norm"]
    if isinstance(norm, int):
        return f"trace norm along {model['mode_names'][norm]}"
    return f"{str(norm).replace('_', ' ')} trace norm"


def ranks_text(model: Record) -> str:
    """Give the ranks as the figure of the spectra does. CP has one for all the modes."""
    ranks, names, shape = model["ranks"], model["mode_names"], model["sample_shape"]
    text = ", ".join(map(str, ranks))
    if len(ranks) == len(names) and not model["estimator"].startswith("CP"):
        each = zip(names, ranks, shape, strict=True)
        text = listed([f"{rank} of {size} along {name}" for name, rank, size in each])
    if model["output_ranks"]:
        text += f"; along the outputs {', '.join(map(str, model['output_ranks']))}"
    return text


def target_names(record: Record) -> list[str]:
    """Return the names of several targets, as far as they are known."""
    data, model = record.get("data") or {}, record.get("model") or {}
    if shape := model.get("target_shape"):
        return [",".join(map(str, index)) for index in np.ndindex(*shape)]
    return list(map(str, data.get("targets") or model.get("target_names") or ()))


def effects(record: Record) -> list[Record]:
    """Return a row for each covariate's term and each output."""
    model, rows = record["model"], []
    for term in model["covariates"]:
        count = np.size(term["effect"])
        outputs = (model["classes"] or [])[-count:] or target_names(record)
        outputs = outputs or ([f"target {k}" for k in range(count)] if count > 1 else [None])
        keys = [key for key in ("estimate", "low", "high", "tied_to_X") if key in term]
        for k, output in enumerate(outputs):
            values = {key: np.ravel(term[key]).tolist()[k] for key in (*keys, "effect")}
            rows.append(term | {"output": output} | values)
    return rows


def effect_rows(record: Record) -> Grid:
    found = effects(record)
    several, has_limits = len(found) > len(record["model"]["covariates"]), "low" in found[0]
    rows = [["covariate", "effect", *(["95% interval"] if has_limits else [])]]
    for row in found[:_MOST_EFFECTS]:
        step = "per unit" if row["category"] is None else "{category} against {reference}"
        name = f"{row['name']}, {step.format(**row)}" + (f", on {row['output']}" if several else "")
        name += " *" if row.get("tied_to_X") else ""
        if has_limits:
            ends = limits([row["low"], row["high"]], "+.3g")
            rows.append([name, number(row["estimate"], "+.3g") or "unknown", ends])
        else:
            rows.append([name, number(row["effect"], "+.3g")])
    return rows


def effect_caption(record: Record) -> str:
    """Say what the effects are measured in."""
    model, rows = record["model"], effects(record)
    classes, has_limits = model["classes"] or (), "low" in rows[0]
    scale = LOSSES["logistic" if classes and has_limits else model["loss"]].predictor
    if classes:
        scale = f"{scale} of {classes[1]}" if len(classes) == 2 else "each class's score"
    caption = f"The change in {scale}, with X held fixed."
    if len(classes) > 2:
        caption += " Only differences between classes matter."
    if any(row.get("tied_to_X") for row in rows):
        caption += " * X varies with this covariate, so some of X's effect may be in this one."
    if len(rows) > _MOST_EFFECTS:
        caption += " --json lists them all."
    return caption


def unusual_rows(record: Record, most: int) -> Grid:
    return [
        ["sample", "what is unusual"],
        *([place(row), row["reason"]] for row in record["unusual"][:most]),
    ]


def unusual_caption(record: Record, most: int) -> str:
    count, total = len(record["unusual"]), record["data"]["n_samples"]
    shown = f"; these are the first {most}" if count > most else ""
    return (
        f"{count} of {total} samples {'is' if count == 1 else 'are'} unlike the others{shown}. "
        "About 1 in 100 ordinary ones is flagged too. All were kept in the fit."
    )


def significance_rows(tests: list[Record]) -> Grid:
    rows = [["test", "significant", "which"]]
    for test in tests:
        which = ", ".join(test["significant"]) + ("" if test["is_complete"] else " and more")
        count = "{n_significant:,} of {n_tested:,}".format(**test)
        rows.append([test["mode"] or "entries", count, which or "none"])
    return rows


def significance_caption(tests: list[Record]) -> str:
    notes = dict.fromkeys(note for test in tests for note in test["notes"])
    opening = (
        f"Related to the target at p <= 0.05, family-wise within each row, from "
        f"{tests[0]['n_permutations']} shuffles. This tests the data, and not the model's weights. "
        "If neighbouring samples are alike, as in a time series, it finds too much."
    )
    return " ".join([opening, *notes])
