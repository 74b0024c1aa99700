"""The groups of flags that commands share. Their docstrings are the help."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter
from cyclopts.types import NonNegativeInt, PositiveFloat, PositiveInt
from cyclopts.validators import Number

FoldCount = Annotated[int, Parameter(validator=Number(gte=2))]
Names = list[str] | None
Switch = Annotated[bool, Parameter(show_default=False)]

OUTPUT, _SAMPLES, _RECORDINGS, _LABELS, _PREPROCESSING, _MODEL, FOLDS, _HARDWARE, _TABLE = (
    Group(title, sort_key=place)
    for place, title in enumerate(
        (
            "Output",
            "Samples",
            "EEG and MEG",
            "Labels",
            "Preprocessing",
            "Model",
            "Cross-validation",
            "Hardware",
            "Table format",
        )
    )
)


@Parameter(name="*", group=_SAMPLES)
@dataclass(frozen=True, kw_only=True)
class LayoutFlags:
    variable: str | None = None
    """The array to read from a file that holds several, such as fea3D or data.trials."""
    sample_axis: int | None = None
    """The axis of X that runs over samples, from 0; -1 is the last. Needed only if unclear."""
    files: str | None = None
    """If X is a folder: the column of LABELS that names each sample's file, if unclear."""
    select: Names = None
    """The part of a study to read, such as subject=01,02,task=p300."""
    axes: Names = None
    """Each mode's name, with any labels and unit: emission=EmAx:nm,time=0..2.5:s,channel."""
    events: Annotated[Names, Parameter(group=_RECORDINGS)] = None
    """The events to cut epochs at, such as T1,T2; or renamed, as in 1=standard,2=target."""
    in_place: Annotated[bool | None, Parameter(negative="--in-memory")] = None
    """Read X from its file in blocks, or load it. By default, in place from 512 MiB."""


@Parameter(name="*", group=_SAMPLES)
@dataclass(frozen=True, kw_only=True)
class RegionFlags:
    mask: Path | None = None
    """A file with the shape of a sample. Entries where it is zero are ignored."""


@Parameter(name="*", group=_RECORDINGS)
@dataclass(frozen=True, kw_only=True)
class RecordingFlags:
    window: tuple[float, float] | None = None
    """START STOP of each epoch, in seconds from its event."""
    segments: PositiveFloat | None = None
    """Cut every so many seconds instead of at events, as for a recording at rest."""
    channels: Names = None
    """Names, or types such as eeg, meg, eog or all. By default, those that measure the brain."""
    filter: tuple[float, float] | None = None
    """LOW HIGH of the band to keep, in Hz; 0 leaves an end open."""
    resample: PositiveFloat | None = None
    """The new sampling rate in Hz."""
    reference: Names = None
    """average, or the channels to re-reference the EEG to."""
    baseline: tuple[float, float] | None = None
    """START STOP, in seconds from the event, whose mean is subtracted from each epoch."""
    reject: PositiveFloat | None = None
    """Drop epochs in which an EEG channel spans more microvolts than this."""
    bads: Literal["keep", "interpolate"] | None = None
    """For channels marked as bad. By default they are kept in one file, interpolated in a study."""
    projectors: Switch = False
    """Apply the recording's inactive projectors."""


@Parameter(name="*", group=_LABELS)
@dataclass(frozen=True, kw_only=True)
class ColumnFlags:
    target: Names = None
    """The column to predict, or several, or a matrix. Without a header, columns are 1, 2, ..."""
    groups: str | None = None
    """The column of runs, sessions or people, held out whole; or several: subject,session."""
    covariates: Names = None
    """Columns to adjust for, without a penalty, such as age,sex. Text is categorical."""
    categorical: Names = None
    """Covariates whose numbers are only names, such as a site of 1, 2 or 3."""
    classes: Names = None
    """Keep only the samples of these classes, such as face,house."""
    task: Literal["classification", "regression"] | None = None
    """By default, text and repeated whole numbers are classes."""


@Parameter(name="*", group=_TABLE)
@dataclass(frozen=True, kw_only=True)
class TableFlags:
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether the first row names the columns. Like the rest, it is detected by default."""
    delimiter: str | None = None
    """The character between columns."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    encoding: str | None = None
    """Such as utf-8, utf-16 or cp1252."""
    sheet: str | None = None
    """The sheet of an .xlsx file."""


@Parameter(name="*", group=_PREPROCESSING)
@dataclass(frozen=True, kw_only=True)
class PreprocessingFlags:
    impute: Switch = False
    """Fill missing values (NaN) from the rest of each sample."""
    bands: Names = None
    """Turn EEG epochs into one covariance per band, in Hz, such as 8-12,13-30."""
    morlet: Names = None
    """Turn epochs into log power over time at these frequencies: 6,10,20, or 4-30 for a range."""
    sfreq: PositiveFloat | None = None
    """The sampling frequency in Hz, if the file does not hold it."""
    crop: tuple[float, float] | None = None
    """START STOP of the part kept after filtering, in seconds from the epoch's first point."""
    tangent: Annotated[bool | None, Parameter(negative="--no-tangent")] = None
    """Map covariances to their tangent space. The default with --bands."""
    recentre: str | None = None
    """In the tangent space: give each value of this column, such as session, its own centre."""
    frames: PositiveInt | None = None
    """Turn video clips into this many grey frames."""
    frame_size: str | None = None
    """With --frames: the size in pixels, as 24 or HEIGHTxWIDTH. The default is 20."""
    frame_axis: int | None = None
    """With --frames: the axis of time within one clip. The default is the last."""
    scale: Literal["none", "common", "per-entry"] = "none"
    """Divide by one standard deviation, or by each entry's own if their units differ."""


@Parameter(name="*", group=_MODEL)
@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    model: Literal["default", "trace-norm", "cp", "tucker"] | None = None
    """The default model tunes itself, and is the fastest. A trace norm penalises the rank, and CP
    and Tucker fix it. --norm, --l1-ratio, --ridge and --low-rank-outputs imply trace-norm."""
    norm: Names = None
    """The trace norm: scaled_latent (the default), latent, scaled_overlapped, overlapped, a mode,
    several, or auto."""
    rank: Names = None
    """CP or Tucker ranks to choose among; the default is 1,2,4. 3x3x2 gives one per mode."""
    loss: str | None = None
    """squared, huber or poisson for regression; logistic or hinge. The first are the defaults."""
    delta: PositiveFloat | None = None
    """With --loss huber: errors above this count as outliers. By default it is from the data."""
    l1_ratio: Names = None
    """The share of the penalty, from 0 to 1, that makes entries zero; or several, as in 0,0.5."""
    ridge: Names = None
    """The weight of a ridge term, free of units; or several, as in 0,0.1,1."""
    low_rank_outputs: Switch = False
    """With three or more classes: make them share a few tensors."""
    balanced: Switch = False
    """Weight the classes equally, and score by balanced accuracy."""
    alphas: PositiveInt | None = None
    """How many penalties to try: by default 15 for a trace norm, and 5 for CP and Tucker."""
    eps: PositiveFloat | None = None
    """The smallest penalty over the largest. The default is 1e-3, or 1e-4 for regression."""
    tol: PositiveFloat = 1e-4
    """Each fit's tolerance, relative to its objective."""
    max_iter: PositiveInt | None = None
    """The most iterations of one fit."""


@Parameter(name="*", group=FOLDS)
@dataclass(frozen=True, kw_only=True)
class FoldFlags:
    folds: FoldCount = 5
    """How many folds give the score."""
    inner_folds: FoldCount | None = None
    """How many folds of the training part tune a model: 5 for the default model, 3 for others."""
    scoring: str | None = None
    """A scikit-learn scorer to tune and score by, such as accuracy or roc_auc."""
    shuffle: Switch = False
    """Shuffle the samples before splitting. Not for samples in time order."""
    seed: NonNegativeInt = 0
    """Seeds the shuffle and the resampling."""
    jobs: int | None = None
    """How many fits to run at once; -1 is one per core."""


@Parameter(name="*", group=_HARDWARE)
@dataclass(frozen=True, kw_only=True)
class HardwareFlags:
    device: str | None = None
    """cuda or cuda:N, to fit on a GPU; this needs multiway[gpu]. The default is cpu."""
    scheduler: str | None = None
    """A Dask scheduler, such as tcp://HOST:8786, whose workers fit; this needs multiway[dask]."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class StudyFlags:
    layout: LayoutFlags = field(default_factory=LayoutFlags)
    region: RegionFlags = field(default_factory=RegionFlags)
    recording: RecordingFlags = field(default_factory=RecordingFlags)
    columns: ColumnFlags = field(default_factory=ColumnFlags)
    preprocessing: PreprocessingFlags = field(default_factory=PreprocessingFlags)
    validation: FoldFlags = field(default_factory=FoldFlags)
    hardware: HardwareFlags = field(default_factory=HardwareFlags)
    table: TableFlags = field(default_factory=TableFlags)
