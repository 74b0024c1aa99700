"""From the text of flags to the values that the workflow takes."""

from __future__ import annotations

import math
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from multiway._base.names import split_names
from multiway._cli.flags import ModelFlags, StudyFlags
from multiway._workflow.choices import ModelChoice, Preprocessing, Validation
from multiway._workflow.study import Study
from multiway.io._study.source import Source


def parse_source(x: Path, labels: Path | None, *groups: Any, **more: Any) -> Source:
    flags = {name: value for group in groups for name, value in asdict(group).items()}
    return Source(x=x, labels=labels, **flags, **more)


def parse_study(x: Path, labels: Path | None, flags: StudyFlags, command: str) -> Study:
    steps = asdict(flags.preprocessing)
    steps["bands"] = [_band(band) for band in split_names(steps["bands"])]
    if steps["frame_size"] is not None:
        steps["frame_size"] = _sizes("--frame-size", steps["frame_size"], "24 or 24x32")
    steps["morlet"] = [own for item in split_names(steps["morlet"]) for own in _frequencies(item)]
    reading = flags.layout, flags.region, flags.recording, flags.columns, flags.table
    return Study(
        source=parse_source(x, labels, *reading),
        preprocessing=Preprocessing(**steps),
        validation=Validation(**asdict(flags.validation)),
        device=flags.hardware.device,
        scheduler=flags.hardware.scheduler,
        command=command,
    )


def parse_model(flags: ModelFlags) -> ModelChoice:
    ranks = tuple(_sizes("--rank", rank, "2 or 3x3x2") for rank in split_names(flags.rank))
    norms = tuple(map(_norm, split_names(flags.norm)))
    parameters: dict[str, Any] = {
        "norm": norms[0] if len(norms) == 1 else norms or None,
        "l1_ratio": _weights("--l1-ratio", flags.l1_ratio, 1),
        "ridge": _weights("--ridge", flags.ridge, math.inf),
        "low_rank_outputs": flags.low_rank_outputs or None,
        "ranks": ranks or None,
        "class_weight": "balanced" if flags.balanced else None,
    }
    for name in ("alphas", "loss", "delta", "eps", "tol", "max_iter"):
        parameters[name] = getattr(flags, name)
    given = {name: value for name, value in parameters.items() if value is not None}
    return ModelChoice.of(flags.model, given)


def _norm(text: str) -> str | int:
    return int(text) if text.isdecimal() else text.replace("-", "_")


def _sizes(flag: str, text: str, example: str) -> int | tuple[int, ...]:
    if not re.fullmatch(r"\d+(x\d+)*", text):
        raise ValueError(f"{flag} takes whole numbers, as in {example}; got {text!r}.")
    sizes = tuple(map(int, text.split("x")))
    return sizes if len(sizes) > 1 else sizes[0]


def _weights(flag: str, given: list[str] | None, most: float) -> float | tuple[float, ...] | None:
    try:
        values = tuple(map(float, split_names(given)))
    except ValueError:
        values = (math.nan,)
    if not all(math.isfinite(value) and 0 <= value <= most for value in values):
        bounds = f"from 0 to {most:g}" if math.isfinite(most) else "of 0 or more"
        raise ValueError(
            f"{flag} takes numbers {bounds}, as in 0.5 or 0,0.5; got "
            f"{','.join(split_names(given))!r}."
        )
    return values[0] if len(values) == 1 else values or None


def _band(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split("-"))
    except ValueError:
        raise ValueError(f"--bands takes LOW-HIGH in Hz, as in 8-12,13-30; got {text!r}.") from None
    return low, high


def _frequencies(text: str) -> list[float]:
    """Return one frequency, or for LOW-HIGH about three to an octave."""
    try:
        low, *higher = map(float, text.split("-", 1))
        ratio = max([low, *higher]) / low
        steps = math.ceil(3 * math.log2(ratio))
    except (ValueError, ArithmeticError):
        steps, higher = 0, [math.nan]
    if higher and not steps:
        raise ValueError(f"--morlet takes frequencies in Hz, as in 6,10,20 or 4-30; got {text!r}.")
    return [low, *(round(low * ratio ** (k / steps), 2) for k in range(1, steps + 1))]
