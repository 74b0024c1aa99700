"""`multiway reproduce`."""

from __future__ import annotations

import importlib
import io
from functools import partial
from pathlib import Path
from typing import Any, Literal

from multiway._cli import console

_EXPERIMENTS = {
    "trace-norm-errors": ("trace_norm_simulations", "errors"),
    "trace-norm-time": ("trace_norm_simulations", "times"),
    "trace-norm-gestures": ("trace_norm_tables", "gestures"),
    "trace-norm-eeg": ("trace_norm_tables", "eeg"),
    "cp-shapes": ("cp", "shapes"),
    "cp-noise": ("cp", "noise"),
    "cp-digit": ("cp", "digit"),
}


def reproduce(
    experiment: Literal[
        "trace-norm-errors",
        "trace-norm-time",
        "trace-norm-gestures",
        "trace-norm-eeg",
        "cp-shapes",
        "cp-noise",
        "cp-digit",
    ],
    /,
    *,
    full: bool = False,
    data: Path | None = None,
    out: Path = Path(),
    seed: int = 0,
    jobs: int | None = None,
) -> None:
    """Rerun an experiment of the papers, and write its table and figure.

    Parameters
    ----------
    experiment
        Which figure or table.
    full
        Use the paper's sizes and repeats, instead of a quick look.
    data
        For gestures and EEG: the downloaded data set, or its stand-in.
    out
        The folder for EXPERIMENT.csv and EXPERIMENT.png.
    seed
        Seeds the simulated data and the splits.
    jobs
        How many fits to run at once; -1 is one per core.
    """
    from tabulate import tabulate

    from multiway._base import threads
    from multiway._experiments.base import Options
    from multiway._report.spreadsheets import write_table
    from multiway._workflow.guard import unread
    from multiway._workflow.outputs import Result, check_paths, write_all
    from multiway.io._atomic import write_bytes

    module, name = _EXPERIMENTS[experiment]
    run = getattr(importlib.import_module(f"multiway._experiments.{module}"), name)
    table, figure = out / f"{experiment}.csv", out / f"{experiment}.png"
    out.mkdir(parents=True, exist_ok=True)
    outputs = {"The table": table, "The figure": figure}
    check_paths(outputs, [data] if data and data.is_file() else [])
    with threads.limited(), unread(list(outputs.items())):
        outcome = run(Options(full=full, data=data, seed=seed, n_jobs=jobs, verbose=True))
    columns = {key: [row[key] for row in outcome.rows] for key in outcome.rows[0]}
    image = io.BytesIO()
    outcome.figure.savefig(image, format="png", dpi=120)

    def as_text(result: Result[Any]) -> str:
        grid = tabulate(outcome.rows, "keys", floatfmt=".3g")
        return "\n\n".join([outcome.title, grid, *outcome.notes, *console.wrote(result)])

    files = (
        (table, partial(write_table, columns)),
        (figure, partial(write_bytes, content=image.getvalue())),
    )
    console.run(partial(write_all, columns, *files), as_text, as_json=False)
