"""Each command's arguments and help. The work is imported only when a command runs."""

import gc
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter
from cyclopts.types import NonNegativeInt
from cyclopts.validators import Number

from multiway._cli import console
from multiway._cli.flags import (
    FOLDS,
    OUTPUT,
    AlongFlags,
    EventFlags,
    LayoutFlags,
    ModelFlags,
    StudyFlags,
    TableFlags,
)
from multiway._workflow.options import AlongOptions, ModelOptions, Names, Switch

if TYPE_CHECKING:
    from multiway._report.record import PredictionRecord, Record
    from multiway._workflow.outputs import Result
    from multiway._workflow.study import Study
    from multiway.io._study.source import Source

_Typed = Annotated[str, Parameter(parse=False)]
"""The whole command, as the user typed it."""
_Output = Annotated[Path | None, Parameter(group=OUTPUT)]
_X = Annotated[
    Path,
    Parameter(
        help="The samples: .mat, .npy, .npz, HDF5, Zarr, NIfTI, an EEG file, a long table, or a "
        "folder with a file or a folder of frames for each; or a study: a BIDS root, a folder or a "
        "quoted pattern."
    ),
]
_Labels = Annotated[
    Path | None,
    Parameter(
        help="A table with a row per sample: CSV, TSV, text, .xlsx, or the vectors of a .mat or "
        ".npz file. Leave it out if X holds the labels."
    ),
]
_Saved = Annotated[Path, Parameter(help="A model file from `multiway fit` or `multiway.save`.")]
_Report = Annotated[_Output, Parameter(help="Write a self-contained HTML report here.")]
_Coefficients = Annotated[
    _Output,
    Parameter(help="Write the coefficients as .npy, .mat, or NIfTI (.nii, .nii.gz) in X's space."),
]
_RefitAll = Annotated[
    Switch,
    Parameter(
        group=FOLDS,
        help="Refit the default model to every shuffle, not to a tenth: slower, and more precise.",
    ),
]
_Level = Annotated[float, Parameter(validator=Number(gt=0, lt=1))]
_Json = Annotated[Switch, Parameter(group=OUTPUT, help="Print the result as JSON.")]

_STUDY, _MODEL, _ALONG = StudyFlags(), ModelOptions(), AlongOptions()
_LAYOUT, _EVENTS, _TABLE = LayoutFlags(), EventFlags(), TableFlags()


def demo(
    *, report: _Report = Path("multiway-demo.html"), json: _Json = False, typed: _Typed
) -> None:
    """Classify handwritten digits beside a flat model, and write a report."""
    from multiway._workflow import fitting

    _run(partial(fitting.demo, report, command=typed), report, as_json=json)


def fit(
    x: _X,
    labels: _Labels = None,
    /,
    *,
    out: _Output = None,
    report: _Report = None,
    results: _Output = None,
    coefficients: _Coefficients = None,
    stability: Annotated[NonNegativeInt, Parameter(group=OUTPUT)] = 0,
    no_score: Annotated[Switch, Parameter(group=OUTPUT)] = False,
    permutations: Annotated[NonNegativeInt, Parameter(group=FOLDS)] = 0,
    refit_all: _RefitAll = False,
    json: _Json = False,
    study: StudyFlags = _STUDY,
    estimator: ModelFlags = _MODEL,
    along: AlongFlags = _ALONG,
    typed: _Typed,
) -> None:
    """Tune a model, score it on unseen folds beside a flat model and chance, and save it.

    Example: multiway fit scans.mat people.xlsx --target diagnosis --out model.npz --report fit.html

    Parameters
    ----------
    out
        Write the model here, as .npz.
    results
        Write tidy tables, vector figures, the methods and the report into this folder.
    stability
        Refit on this many resamples, and show in the report how stable the components are.
    no_score
        Only tune and fit, which skips most of the work.
    permutations
        Test the score against this many shuffles of the labels, such as 199.
    """
    from multiway._workflow import fitting
    from multiway._workflow.outputs import Outputs
    from multiway._workflow.scoring import Shuffles

    outputs = Outputs(
        model=out,
        report=report,
        results=results,
        coefficients=coefficients,
        n_resamples=stability,
    )
    work = partial(
        fitting.fit,
        _study(x, labels, study, typed),
        estimator,
        outputs,
        score=not no_score,
        shuffles=Shuffles(permutations, refit_all),
        along=along,
    )
    _run(work, report or results, as_json=json)


def predict(
    model: _Saved,
    x: _X,
    labels: Path | None = None,
    /,
    *,
    out: _Output = None,
    probabilities: Annotated[Switch, Parameter(group=OUTPUT)] = False,
    interval: Annotated[_Level | None, Parameter(group=OUTPUT)] = None,
    diagnostics: Annotated[Switch, Parameter(group=OUTPUT)] = False,
    times: Annotated[Names, Parameter(group=OUTPUT)] = None,
    json: _Json = False,
    target: Names = None,
    event: str | None = None,
    exposure: str | None = None,
    scoring: str | None = None,
    covariates: Names = None,
    unseen: Literal["error", "mean"] = "error",
    layout: LayoutFlags = _LAYOUT,
    events: EventFlags = _EVENTS,
    table: TableFlags = _TABLE,
) -> None:
    """Apply a saved model to new samples, with the same mask, epochs and preprocessing.

    Example: multiway predict model.npz new.mat --out predictions.csv

    Parameters
    ----------
    labels
        A table with the covariates, if the model has any, and true labels to score against.
    out
        Write the table here instead of to standard output: .xlsx, .tsv, or else CSV.
    probabilities
        Add a column for the probability of each class.
    interval
        Add bounds that hold this share of the true values, such as 0.9.
    diagnostics
        Add columns that tell how unlike the training samples each sample is.
    times
        For survival: when to give its chance, as in 365,730, counted from any landmark.
    event
        As in fit, if the true outcomes are not in the columns of the fit.
    exposure
        The column of the exposure, if it is not the one that the model was fitted with.
    scoring
        A scikit-learn scorer, such as roc_auc. The default is that of fit.
    unseen
        For a category that the fit did not see, such as a new site: mean uses the mean effect.
    target
        The column of LABELS to score against, if it is not the one that the model was fitted to.
    covariates
        The columns of LABELS for the model's covariates, in its order, if their names differ.
    """
    from multiway._workflow import predicting

    columns = {"target": target, "event": event, "exposure": exposure, "covariates": covariates}
    source = _source(x, labels, layout, events, table, **columns)
    asked = predicting.Request(probabilities, interval, diagnostics, scoring, unseen, times)
    work = partial(predicting.predict, model, source, asked, out=out)
    console.run(work, _predictions_text, as_json=json)


def compare(
    x: _X,
    labels: _Labels = None,
    /,
    *,
    models: Names = None,
    average_mode: NonNegativeInt | None = None,
    report: _Report = None,
    json: _Json = False,
    study: StudyFlags = _STUDY,
    typed: _Typed,
) -> None:
    """Score every tensor model and flat baseline on the same folds.

    Example: multiway compare scans.mat people.xlsx --target diagnosis --models latent,cp,flat

    Parameters
    ----------
    models
        Some of default, stack, scaled_latent, latent, scaled_overlapped, overlapped, mode_0 and so
        on, mode_wise, cp, tucker, flat, pca, pls, npls, lda, svm, averaged, covariates and chance.
        The default is all that apply.
    average_mode
        Add a model of the samples averaged over this mode, counting from 0.
    """
    from multiway._base.names import split_names
    from multiway._workflow import fitting

    work = partial(
        fitting.compare,
        _study(x, labels, study, typed),
        models=[name.replace("-", "_") for name in split_names(models)] or None,
        average_mode=average_mode,
        report=report,
    )
    _run(work, report, as_json=json)


def inspect(
    model: _Saved,
    /,
    *,
    report: _Report = None,
    coefficients: _Coefficients = None,
    json: _Json = False,
) -> None:
    """Show what fit printed for a saved model, and its ranks, covariates and spectra."""
    from multiway._workflow import reporting
    from multiway._workflow.outputs import Outputs

    outputs = Outputs(report=report, coefficients=coefficients)
    _run(partial(reporting.inspect, model, outputs), report, as_json=json)


def _source(x: Path, labels: Path | None, *groups: Any, **more: Any) -> "Source":
    from multiway.io._study.source import Source

    options = {name: value for group in groups for name, value in asdict(group).items()}
    return Source(x=x, labels=labels, **options, **more)


def _study(x: Path, labels: Path | None, flags: StudyFlags, command: str) -> "Study":
    from multiway._workflow.study import Study

    reading = flags.layout, flags.region, flags.recording, flags.columns, flags.table
    return Study(
        source=_source(x, labels, *reading),
        preprocessing=flags.preprocessing,
        folds=flags.validation,
        hardware=flags.hardware,
        command=command,
    )


def _run(work: Callable[[], "Result[Record]"], report: Path | None, *, as_json: bool) -> None:
    from multiway._report.terminal import record_text

    if report is not None:
        import matplotlib

        # The figures go into a file, so no display is needed.
        matplotlib.use("agg")
    # Searching the libraries' objects for garbage would take a tenth of a short run.
    gc.freeze()
    hint = [] if report else ["--report FILE.html gives the details and the figures."]
    console.run(
        work,
        lambda result: "\n".join([record_text(result.record), *console.wrote(result), *hint]),
        as_json=as_json,
    )


def _predictions_text(result: "Result[PredictionRecord]") -> str:
    """Return the table, unless it went to a file. The score then takes its place."""
    from multiway._report.spreadsheets import to_csv
    from multiway._report.terminal import prediction_score_lines

    columns, score = result.record.columns, result.record.score
    lines = prediction_score_lines(score) if score else []
    if result.written:
        count = len(next(iter(columns.values())))
        return "\n".join([*lines, f"Wrote {count} predictions to {result.written[0]}"])
    for line in lines:
        console.say(line)
    table = to_csv(columns)
    console.keep_exact(table)
    return table.removesuffix("\n")
