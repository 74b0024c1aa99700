"""What fit and compare start with: reading and checking the user's files."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from joblib import parallel_config
from sklearn.pipeline import Pipeline

from multiway._base.names import first_few
from multiway._base.types import Values
from multiway._base.warnings import noted, warn
from multiway._data.background import find_foreground
from multiway._data.where import label_text
from multiway._data.wrapping import wrap
from multiway._fitting.grouping.columns import GroupColumn
from multiway._fitting.grouping.decision import UNGROUPED, Grouping, group_samples
from multiway._fitting.scoring import check_scoring
from multiway._report.record import DataSummary, Folds, Origins, Record, Sample, from_plain
from multiway._workflow import log
from multiway._workflow.choices import Preprocessing, check_scorer_name
from multiway._workflow.guard import Named, unread
from multiway._workflow.hardware import connected, place
from multiway._workflow.options import FoldOptions, HardwareOptions, PreprocessingOptions
from multiway.io._arrays.samples import LoadedSamples
from multiway.io._formats.files import InputError
from multiway.io._study.dataset import Dataset, checked_targets
from multiway.io._study.loading import load_dataset
from multiway.io._study.source import Source
from multiway.preprocessing._imputer import are_empty, empty_text

# An edge that takes more than this share of what is left may take the signal too.
_MUCH_EDGE = 0.1


@dataclass(frozen=True, kw_only=True)
class Study:
    """The files, and the choices that fit and compare have in common."""

    source: Source
    preprocessing: PreprocessingOptions
    folds: FoldOptions
    hardware: HardwareOptions
    command: str | None
    """What the record shows as the way to repeat the run."""


@dataclass(frozen=True)
class Run:
    """A study whose files are read."""

    data: Dataset
    steps: Pipeline | None
    folds: FoldOptions
    device: str | None
    command: str | None
    warned: list[str]
    grouping: Grouping = UNGROUPED
    impute: bool = False

    @property
    def summary(self) -> DataSummary:
        return from_plain(self.data.description, DataSummary)

    @property
    def design(self) -> dict[str, Any]:
        """The keywords that every fit, score and test takes."""
        return {
            "groups": self.grouping,
            "covariates": self.data.covariates,
            "offset": self.data.offset,
        }

    def record(self, inner_folds: int | None, **sections: Any) -> Record:
        """Join the sections. The record shares `warned`, and so gains later warnings too."""
        return Record(
            command=self.command,
            data=self.summary,
            validation=Folds(
                inner_folds=inner_folds,
                shuffle=self.folds.shuffle,
                seed=self.folds.seed,
                grouping=self.grouping.reason,
                ties=list(self.grouping.ties_text),
                doubts=self.grouping.doubts,
            ),
            warnings=self.warned,
            **sections,
        )


@contextmanager
def opened(study: Study, outputs: Named) -> Iterator[Run]:
    """Read and check the files, of which none may be an output. Hold any cluster meanwhile."""
    source, folds, hardware = study.source, study.folds, study.hardware
    preprocessing, options = Preprocessing(study.preprocessing), study.preprocessing
    check_scorer_name(folds.scoring)
    if source.within and not folds.across_subjects:
        raise ValueError("--within names subjects, so it cannot go with --no-across-subjects.")
    if folds.jobs == 0:
        raise ValueError("--jobs must be a count, or -1 for one per core.")
    with noted() as warned, connected(hardware.device, hardware.scheduler) as client:

        def prepare(samples: LoadedSamples) -> LoadedSamples:
            loaded_for = "--block" if source.block else preprocessing.needs_memory
            samples = place(samples, client, loaded_for=loaded_for)
            if source.is_long and not (options.impute or source.block):
                _refuse_absent_values(samples, source.x)
            if not (options.frames or source.block):
                samples = _checked_samples(samples, source.x, has_gaps=options.impute)
            return samples

        seed = folds.seed if folds.shuffle else None
        with unread(outputs):
            data = load_dataset(
                source,
                shuffle_seed=seed,
                recentre=options.recentre,
                impute=options.impute,
                for_fit=True,
                prepare=prepare,
            )
        for line in data.description["how"]:
            log.info(line)
        _check_labels(data, folds.scoring)
        if options.impute and not (source.block or isinstance(data.X, list)):
            warn_of_empty(data.X, data.reading.get("mask"), data.origins)
        # Workers that do not hold a share of X are given whole fits.
        spread = client is not None and not data.description["in_place"]
        if spread:
            if folds.jobs not in (None, -1):
                warn("--jobs has no effect: with X in memory, --scheduler uses all the workers.")
            folds = replace(folds, jobs=-1)
        steps = preprocessing.build(data)
        with parallel_config(backend="dask") if spread else nullcontext():
            grouping = _grouping(data, is_named=source.group_columns is not None)
            if not folds.across_subjects:
                grouping = replace(grouping, people=None)
            yield Run(
                data, steps, folds, hardware.device, study.command, warned, grouping, options.impute
            )


def _grouping(data: Dataset, *, is_named: bool) -> Grouping:
    """Decide once, for the fit, the score and every test."""
    named = None
    if is_named and data.groups is not None:
        named = GroupColumn(data.description["groups"], data.groups)
    task, y = checked_targets(data)
    return group_samples(data.X, y, task, named, data.columns, within=data.within)


def _refuse_absent_values(samples: LoadedSamples, path: Path) -> None:
    """Refuse a long table in which some samples lack what others have."""
    gaps = np.isnan(samples.X)
    places = np.argwhere(gaps & ~gaps.all(axis=0))
    if len(places):
        (sample, *entry), axes = places[0], samples.axes or ()
        name = (samples.names or next(iter(samples.ids.values())))[sample]
        where = ", ".join(f"{a.name} {label_text(a, k)}" for a, k in zip(axes, entry, strict=True))
        raise ValueError(
            f"{path} lacks {len(places):,} values, first for {name} at {where}. "
            "Add --impute to fill them."
        )


def warn_of_empty(X: object, entries: Values | None, origins: Origins) -> None:
    """Name the samples that have no value in these entries, by their files or rows."""
    rows = np.flatnonzero(are_empty(wrap(X, finite=False), entries))
    if len(rows):
        places = first_few(Sample.at(row, origins).place for row in rows.tolist())
        warn(empty_text(f"the sample in {places}"))


def _checked_samples(samples: LoadedSamples, path: Path, *, has_gaps: bool) -> LoadedSamples:
    """Mask what the samples have no values for, and refuse other gaps unless they are expected."""
    if samples.shape is None:
        shapes = first_few(dict.fromkeys(str(sample.shape) for sample in samples.X), 3)
        remedy = "For video clips, add --frames to bring them to one length and size."
        if samples.X[0].ndim < 3:
            remedy = (
                "Crop the trials or images to one shape before saving them, as FieldTrip's "
                "ft_redefinetrial does."
            )
        raise ValueError(f"The samples of {path} differ in shape: {shapes}. {remedy}")
    if has_gaps:
        is_whole = np.isfinite(samples.X[0]).all()
        return samples if is_whole else _without_background(samples, trim_edge=False)
    if _first_gap(samples) is None:
        return samples
    samples = _without_background(samples, trim_edge=True)
    gap = _first_gap(samples)
    if gap is not None:
        raise ValueError(f"{path}: {gap}")
    return samples


def _first_gap(samples: LoadedSamples) -> ValueError | None:
    """Return the error that an estimator would raise, if there is NaN or infinity."""
    try:
        wrap(samples.X).require_finite()
    except InputError:
        raise
    except ValueError as error:
        return error
    return None


def _without_background(samples: LoadedSamples, *, trim_edge: bool) -> LoadedSamples:
    """Add to any mask the entries that no sample has, as `Mask()` finds them."""
    wrapped = wrap(samples.X, finite=False)
    foreground = find_foreground(wrapped, samples.mask, trim_edge=trim_edge)
    inside, n_absent, n_edge = foreground.inside, foreground.n_absent, foreground.n_edge
    if not (n_absent or n_edge):
        return samples
    if wrapped.in_memory:
        X = np.require(samples.X, requirements="W")
        np.copyto(X, 0, where=~inside)
    else:
        X = wrapped.masked(inside)
    notes = []
    if n_absent:
        notes.append(f"Masked the {n_absent:,} entries that are NaN or infinite in every sample.")
    if n_edge:
        notes.append(
            f"Masked the {n_edge:,} entries at the edge that some samples lack, which leaves "
            f"{inside.sum():,}. --impute would fill them instead."
        )
    if n_edge > _MUCH_EDGE * inside.sum():
        warn(f"{notes[-1]} Check whether a few samples end early.")
    how = (*samples.how, *notes)
    return replace(samples, X=X, mask=inside, edge_fill=foreground.edge_fill, how=how)


def _check_labels(data: Dataset, scoring: str | None) -> None:
    facts = data.description
    where, classes = f"{facts['target']} of {facts['labels'] or facts['file']}", facts["classes"]
    if classes and len(classes) < 2:
        raise ValueError(
            f"Only one class, {first_few(classes)}, is left in {where}; a classifier needs "
            "two or more. See --target and --classes."
        )
    if classes and 2 * list(classes.values()).count(1) > len(classes):
        raise ValueError(
            f"Most of the {len(classes)} classes in {where} have a single sample, so they cannot "
            "be cross-validated. Choose another --target, or --task regression for quantities."
        )
    try:
        task, y = checked_targets(data)
        check_scoring(scoring, task.default_loss, y)
    except ValueError as error:
        raise ValueError(f"--scoring {scoring} does not suit {where}. {error}") from None
