"""Writing up a run: the report, one HTML page that loads nothing, and the folder of results."""

from __future__ import annotations

import io
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jinja2 import Environment, StrictUndefined
from sklearn.base import BaseEstimator

from multiway._base.names import legible
from multiway._base.warnings import noted
from multiway._evaluation import formatting
from multiway._evaluation.along.result import EvaluationAlong
from multiway._evaluation.results import Comparison, Evaluation
from multiway._report import folder, score_text, signal_text, summary
from multiway._report.answers import answers
from multiway._report.methods import Methods
from multiway._report.paths import without_folders
from multiway._report.record import Origins, Record
from multiway._report.spreadsheets import table_bytes
from multiway._report.swapping import Writer
from multiway.inspection import Significance, Stability
from multiway.io._atomic import write_bytes

if TYPE_CHECKING:
    from multiway._report.figures import Drawing, Image
    from multiway._report.tables import Table

log = logging.getLogger(__name__)

_SIGNS = {" x ": " \N{MULTIPLICATION SIGN} ", "<=": "≤", ">=": "≥", "R2": "R²"}


@dataclass(kw_only=True)
class WriteUp:
    """A record, and whatever else is at hand for figures and tables. Each figure is drawn once."""

    record: Record
    model: BaseEstimator | None = None
    X: object = None
    covariates: object = None
    groups: object = None
    origins: Origins = field(default_factory=dict)
    """The columns that tell where each evaluated sample is from."""
    stability: Callable[[], Stability] | None = None
    comparison: Comparison | None = None
    evaluation: Evaluation | None = None
    along: EvaluationAlong | None = None
    tests: Sequence[Significance] = ()
    has_folder: bool = False

    def write_page(self, path: Path) -> None:
        write_bytes(path, self._page)

    def write_folder(self, path: Path, others: Mapping[Path, Writer]) -> None:
        """Write the folder of results, together with the other outputs that lie in it."""
        methods = self._methods
        parts = [*map(_with_signs, methods.paragraphs), "References", *methods.references]
        methods_text = legible("\n\n".join(parts) + "\n").encode("utf-8")
        contents = {
            folder.PAGE: folder.File("The report.", self._page),
            folder.METHODS: folder.File("The methods, and their sources.", methods_text),
        }
        log.info("Writing the tables")
        for table in self._tables():
            contents[f"{table.name}.csv"] = folder.File(table.about, table_bytes(table.columns))
            if table.arrays:
                archive = io.BytesIO()
                np.savez_compressed(archive, **table.arrays)  # type: ignore[arg-type]
                about = f"All the values of {table.name}.csv, as arrays."
                contents[f"{table.name}.npz"] = folder.File(about, archive.getvalue())
        images, _ = self._images
        for image in (image for section in images.values() for image in section):
            name = f"{folder.FIGURES}/{'_'.join(image.title.lower().split())}"
            for kind, content in image.vectors.items():
                contents[f"{name}.{kind}"] = folder.File(image.caption, content)
        folder.write(path, contents, others)

    @cached_property
    def _page(self) -> bytes:
        images, warned = self._images
        warned = list(dict.fromkeys([*self.record.warnings, *warned]))
        environment = Environment(
            autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters["signs"] = _with_signs
        template = files("multiway._report").joinpath("report.html.j2").read_text("utf-8")
        record = without_folders(replace(self.record, warnings=warned))
        page = environment.from_string(template).render(
            record=record,
            answers=answers(record, formatting.MOST_TARGETS),
            figures=images,
            methods=self._methods,
            formatting=formatting,
            summary=summary,
            score_text=score_text,
            signal_text=signal_text,
        )
        return legible(page).encode("utf-8")

    @cached_property
    def _methods(self) -> Methods:
        drawn = [image.scales for image in self._images[0]["model"] if image.scales]
        return Methods(without_folders(self.record), drawn)

    @cached_property
    def _images(self) -> tuple[dict[str, list[Image]], list[str]]:
        """Each section's figures, and the warnings that drawing them gave."""
        log.info("Drawing the report")
        with noted() as warned:
            images = {
                section: list(filter(None, (each.render(self.has_folder) for each in drawings)))
                for section, drawings in self._drawings().items()
            }
        return images, warned

    def _drawings(self) -> dict[str, list[Drawing]]:
        # Matplotlib is slow to import, and most runs draw nothing.
        from multiway._report import figures

        record = self.record
        sections = ("score", "groups", "models", "along", "model")
        drawings: dict[str, list[Drawing]] = {section: [] for section in sections}
        name = _with_signs(record.score.name) if record.score else ""
        if self.evaluation is not None:
            column = score_text.group_name(record)
            drawings["score"] += figures.prediction_figures(self.evaluation, record.target_names)
            drawings["groups"] += figures.group_figures(self.evaluation, name, column)
        if self.comparison is not None and record.score and record.score.n_candidates:
            drawings["models"].append(figures.comparison_figure(self.comparison, name))
        if self.along is not None:
            drawings["along"] += figures.along_figures(self.along)
        if self.model is not None and record.model is not None:
            design = {"covariates": self.covariates, "groups": self.groups}
            drawings["model"] += figures.model_figures(
                self.model, record.model.mode_names, self.X, design, self.stability
            )
            for test in self.tests[-1:]:
                if len(test.by_subject) > 1:
                    drawings["model"].append(figures.subject_figure(test, record.model.mode_names))
        return drawings

    def _tables(self) -> Iterator[Table]:
        from multiway._report import tables

        yield from tables.of_record(self.record)
        targets = self.record.target_names
        if self.evaluation is not None:
            # After a shuffle, or with rows left out, a sample's index is not the user's.
            samples = self.origins or {"sample": np.arange(len(self.evaluation.y))}
            yield from tables.of_evaluation(self.evaluation, targets, samples)
        if self.along is not None:
            yield from tables.of_along(self.along)
        if self.model is None or self.record.model is None:
            return
        model, names = self.model, self.record.model.mode_names
        design = {"covariates": self.covariates, "groups": self.groups}
        yield from tables.of_model(model, names, targets, self.X, design)
        yield from tables.of_significance(self.tests, names)


def _with_signs(text: str) -> str:
    """Set the signs that the terminal's text spells in ASCII."""
    return re.sub(
        r"(?<=\d) x (?=\d)|(?<=p )[<>]=|\bR2\b(?= -?\d| is| of| was|$)",
        lambda m: _SIGNS[m[0]],
        text,
    )
