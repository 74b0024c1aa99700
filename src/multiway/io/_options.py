"""Every option of reading, declared once: as a flag, a keyword of `read_dataset` and a field.

Each field's docstring is the help of its flag, so this module must not import NumPy. The types are
those that the command line can parse. Python also takes the forms that `read_dataset` documents,
such as a number for a column or a dict of events.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

Texts = Sequence[str] | None


@dataclass(kw_only=True, eq=False, repr=False)
class LayoutOptions:
    variable: str | None = None
    """The array to read from a file that holds several, such as fea3D or data.trials."""
    sample_axis: int | None = None
    """The axis of X that runs over samples, from 0; -1 is the last. Needed only if unclear."""
    files: str | None = None
    """If X is a folder: the column of LABELS that names each sample's file, if unclear."""
    id: str | None = None
    """The column of ids: a long table's subjects, or those that LABELS shares with X, if unclear;
    none pairs by position."""
    modes: Texts = None
    """If X is a long table: the columns that tell a subject's rows apart, such as day."""
    values: Texts = None
    """If X is a long table: the column of measurements, or one for each marker."""
    bins: Texts = None
    """Take each row of a long table to the nearest of these, as in day=0,182,365."""
    select: Texts = None
    """The part of a study to read, such as subject=01,02,task=p300."""
    axes: Texts = None
    """Each mode's name, with any labels and unit: emission=EmAx:nm,time=0..2.5:s,channel."""
    block: Texts = None
    """NAME=FILE or NAME=FILE:VARIABLE: more measurements of the samples, for --model stack."""
    in_place: bool | None = None
    """Read X from its file in blocks, or load it. By default, in place from 512 MiB."""


@dataclass(kw_only=True, eq=False, repr=False)
class MaskOptions:
    mask: Any = None
    """A file with the shape of a sample. Entries where it is zero are ignored."""


# A class of its own, since `predict` takes --events but no other option of epoching.
@dataclass(eq=False, repr=False)
class EventOptions:
    events: Texts = None
    """The events to cut epochs at, such as T1,T2; or renamed, as in 1=standard,2=target."""


# The fields are also the parameters of `Epocher`.
@dataclass(eq=False, repr=False)
class Epoching(EventOptions):
    window: tuple[float, float] | None = None
    """START STOP of each epoch, in seconds from its event."""
    _: KW_ONLY
    segments: float | None = None
    """Cut every so many seconds instead of at events, as for a recording at rest."""
    channels: Texts = None
    """Names, or types such as eeg, meg, eog or all. By default, those that measure the brain."""
    filter: tuple[float | None, float | None] | None = None
    """LOW HIGH of the band to keep, in Hz; 0 leaves an end open."""
    resample: float | None = None
    """The new sampling rate in Hz."""
    reference: Texts = None
    """average, or the channels to re-reference the electrodes to."""
    baseline: tuple[float, float] | None = None
    """START STOP, in seconds from the event, whose mean is subtracted from each epoch."""
    reject: float | None = None
    """Drop epochs in which an electrode spans more microvolts than this."""
    bads: Literal["keep", "interpolate"] | None = None
    """For channels marked as bad. By default they are interpolated, or else left out."""
    projectors: bool = False
    """Apply the recording's inactive projectors."""


@dataclass(kw_only=True, eq=False, repr=False)
class ColumnOptions:
    target: Texts = None
    """The column to predict, or several, or a matrix. Without a header, columns are 1, 2, ..."""
    event: str | None = None
    """For survival, with the time as --target: a column of 0 and 1, or a value, as in status=2."""
    landmark: float | None = None
    """Count survival from this time: keep those still followed, and their visits up to it."""
    exposure: str | None = None
    """For counts: the column of time at risk, or the like, to which they are proportional."""
    groups: str | None = None
    """The column of people or runs, held out whole; subject,session; or none. By default, found."""
    within: str | None = None
    """The column of subjects, to score each by models of its own. Runs can be --groups."""
    covariates: Texts = None
    """Columns to adjust for, without a penalty, such as age,sex. Text is categorical."""
    categorical: Texts = None
    """Covariates whose numbers are only names, such as a site of 1, 2 or 3."""
    classes: Texts = None
    """Keep only the samples of these classes, such as face,house; grades from the lowest up."""
    task: str | None = None
    """By default, text and repeated whole numbers are classes."""


@dataclass(kw_only=True, eq=False, repr=False)
class MissingOptions:
    missing: Texts = None
    """Cells that mean missing, such as -9999,unknown or age=99. Those samples are left out."""
    not_missing: Texts = None
    """Cells that look as if they meant missing but are real, such as 999 or NA."""


@dataclass(kw_only=True, eq=False, repr=False)
class TableOptions:
    header: bool | None = None
    """Whether the first row names the columns. Like the rest, it is detected by default."""
    delimiter: str | None = None
    """The character between columns."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    encoding: str | None = None
    """Such as utf-8, utf-16 or cp1252."""
    sheet: str | None = None
    """The sheet of an .xlsx file."""


@dataclass(eq=False, repr=False)
class Options(TableOptions, MissingOptions, ColumnOptions, MaskOptions, Epoching, LayoutOptions):
    """All of them."""
