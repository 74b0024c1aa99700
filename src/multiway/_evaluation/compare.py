"""Nested cross-validation of many models on shared folds."""

from __future__ import annotations

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning

from multiway._base import memory
from multiway._base.parameters import check_count
from multiway._base.progress import Progress
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Device, Shape, Values
from multiway._base.warnings import routed
from multiway._data.axes import mode_index, unknown_axes
from multiway._data.columns import check_same_length, to_host
from multiway._data.covariates import Basis
from multiway._data.device import check_device, device_name
from multiway._data.wrapping import wrap
from multiway._estimators.linear import LinearModel
from multiway._estimators.pipelines import unwrap
from multiway._evaluation.baselines import Baseline, FlatSVM
from multiway._evaluation.comparison import Comparison, corrected_p_values
from multiway._evaluation.contenders import Contender, affordable, catalogue, choose
from multiway._evaluation.evaluation import Evaluation, Judge
from multiway._evaluation.held_out import FoldScorer, HeldOutPredictions, brief
from multiway._evaluation.inputs import check_finite, preprocessed, read_samples
from multiway._evaluation.p_values import with_p_values
from multiway._evaluation.procedure import Procedure, check_can_tune, outer_folds
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold, Trial, resample, scores_of
from multiway._fitting.scoring import Scoring, check_scoring
from multiway._fitting.targets import ClassWeight
from multiway._fitting.task import infer_task
from multiway._objective.named_losses import LOSSES


@memory.explains_device_shortage
@single_threaded_blas
def compare(
    X: ArrayLike,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    covariates: object = None,
    models: Any = None,
    task: str | None = None,
    preprocessing: Any = None,
    average_mode: int | str | None = None,
    cv: object = 5,
    inner_cv: object = None,
    scoring: Scoring = None,
    class_weight: ClassWeight = None,
    device: Device = None,
    n_jobs: int | None = None,
    verbose: int = 1,
    within: ArrayLike | None = None,
) -> Comparison:
    """Score tensor models and flat ones on the same folds, tuning each inside every fold.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_0, ..., n_{K-1})
        Or whatever `preprocessing` takes, such as a list of clips. A memory map, or a Zarr, HDF5 or
        Dask array, is read in place, and no fold is copied.
    y : array-like of shape (n_samples,), or (n_samples, ...) for several targets
    groups : array-like of shape (n_samples,), optional
        No group is on both sides of an outer or an inner split.
    covariates : array-like, data frame or dict of columns, optional
        Unpenalised terms for every model but "chance"; text columns are categorical. A category
        that a training part lacks gets an average of the others' effects.
    models : sequence or dict, optional
        Names among "default", "scaled_latent", "latent", "scaled_overlapped", "overlapped",
        "mode_0" and so on, "mode_wise", "cp", "tucker", "flat", "pca", "pls" and "npls"
        (regression), "lda" and "svm" (classification), "averaged" (with `average_mode`),
        "covariates" (those alone) and "chance"; or `(name, estimator)` pairs. Without it, every
        name that applies.
    task : {"classification", "regression"}, optional
        By default text and booleans are classes, and so are repeated whole numbers that are few
        or count up from 0 or 1. The result states the choice.
    preprocessing : transformer, optional
        Fitted anew on the training part of each outer fold.
    average_mode : int or str, optional
        Adds a trace-norm model of the samples averaged over the mode of this number or name.
    cv : int or splitter, default=5
        The folds that score, as in the CV estimators.
    inner_cv : int or splitter, optional
        The folds within those that tune. By default 5 for "default", and 3 for the others.
    scoring : str or callable, optional
        For scoring and tuning. By default, models are tuned by their loss, and scored by accuracy
        or R squared.
    class_weight : dict or "balanced", optional
        For every named classifier, the flat ones included. Give a `scoring` that suits it, such
        as "balanced_accuracy".
    device : {"cpu", "cuda", "cuda:N"} or torch.device, optional
        Where the named tensor models are fitted. Flat ones use the CPU.
    n_jobs : int, optional
        How many fits to run at once, through joblib; in threads if X is not in memory.
    verbose : int, default=1
        If not 0, show progress on standard error.
    within : array-like of shape (n_samples,), optional
        The subject of each sample. Each then gets folds and models of its own.

    Returns
    -------
    Comparison

    Notes
    -----
    **Tuning.** Trace norms try 15 alphas, and norms that coincide on the samples' shape are fitted
    once. CP and Tucker try ranks 1, 2 and 4 at 5 alphas. "flat", "pca" and "svm", which has the
    squared hinge, try 17 penalties on entries scaled by one number. PLS tries 0 to 20 components of
    centred entries, standardises its targets, and is left out under the Poisson deviance, with
    which the other named models use the Poisson loss. "npls" needs TensorLy and is slow, so it is a
    default only while X is in memory and its entries times the targets are at most 4 million.
    "lda" has Ledoit-Wolf shrinkage, and `class_weight` sets its priors.

    **Chance** is one constant for all folds, since one learnt within each would score too low: a
    class that a training part has more of is one that its test part has less of. Where several
    classes are commonest it is the mean of their scores.

    **Covariates** enter the flat models as an orthonormal basis, scaled until its penalty is
    negligible. PLS is fitted to what they leave of X and y, and LDA takes them unshrunk. Your own
    models must then be multiway's estimators, or pipelines that end in one. `groups` reach every
    step whose `fit` takes them; a step that has a `cv` and takes none gets a warning.

    **Large X.** With more entries than samples, the flat models are fitted to a factor of the
    samples' inner products, which is not counted in their seconds. If X is read in place, and has
    more samples than entries or over 3,000, or memory is short, they are left out unless named.
    `TensorScaler`, `TensorImputer` and `Mask` work in blocks. Other transformers load X, and other
    libraries' models their fold.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 3, 4))
    >>> compare(X, X[:, 0].sum(axis=1), models=["chance", "scaled_latent"], verbose=0).models
    ('scaled_latent', 'chance')
    """
    kind = infer_task(to_host(y), task)
    check_device(device := device_name(device))
    samples, raw = read_samples(X, preprocessing)
    observed = Observations.read(
        samples, y, kind, covariates=covariates, groups=groups, within=within
    )
    metric = scoring or kind.default_scoring
    cv = to_host(list(cv) if isinstance(cv, Iterator) else cv)
    splits = outer_folds(cv, observed)
    check_can_tune(splits, observed.info.groups)
    check_scoring(metric, kind.default_loss, observed.y)
    Basis.of(observed.info.covariates.encoded, centre=True).warn_if_deficient(
        observed.info.covariates.levels
    )

    folds: Iterable[Fold] = splits
    shape = observed.X.shape[1:]
    if preprocessing is not None:
        rest = (preprocessed(preprocessing, raw, observed, fold) for fold in splits)
        first = next(rest)
        assert first.X is not None
        shape, folds = first.X.shape[1:], itertools.chain([first], rest)

    if isinstance(average_mode, str):
        axes = (observed if preprocessing is None else first).X.labelling.axes  # type: ignore[union-attr]
        average_mode = mode_index(axes or unknown_axes(len(shape)), average_mode, "average_mode")
    tuning: dict[str, Any] = {"cv": inner_cv, "scoring": scoring, "device": device}
    if class_weight is not None:
        if not observed.task.has_classes:
            raise ValueError("class_weight weights classes, but the task is regression.")
        tuning["class_weight"] = to_host(class_weight)
    adjusted = bool(observed.info.covariates.levels)
    known = catalogue(
        kind.name, shape, _n_outputs(observed), average_mode, adjusted=adjusted, **tuning
    )
    chosen = choose(models, known)
    notes: list[str] = []
    if adjusted:
        _check_adjustable(chosen)
    if models is None and observed.task.has_classes and _needs_probabilities(metric):
        del chosen["svm"]
    if any(isinstance(contender.estimator, FlatSVM) for contender in chosen.values()):
        check_scoring(metric, LOSSES["hinge"], observed.y)
    if models is None:
        chosen, notes = affordable(chosen, observed.X, shape, _n_outputs(observed))

    check_finite(samples, preprocessing, (own.estimator for own in chosen.values()))

    distinct = {contender.key: contender for contender in reversed(chosen.values())}
    sweeps = [FoldScorer(own.estimator, observed, metric, own.view) for own in distinct.values()]
    with Progress(len(splits) * len(sweeps), "Comparing", show=bool(verbose)) as bar, routed():
        rows = resample(sweeps, folds, n_jobs=n_jobs, portable=observed.X.in_memory, progress=bar)
    if metric == "r2" and all(len(fold.validation) == 1 for fold in splits):
        rows = [_left_out_singly(row, splits, observed.y) for row in rows]
    trials = dict(zip(distinct, rows, strict=True))
    label = metric if isinstance(metric, str) else "score"
    named = {name: trials[contender.key] for name, contender in chosen.items()}
    result = _summary(named, splits, kind.name, label)
    without_X = replace(observed, X=wrap(np.zeros((len(observed.y), 1))))
    judge = Judge.of(sweeps[0], splits)
    kept = _Kept(judge, without_X, splits, named, chosen, cv, preprocessing)
    return replace(result, notes=(*notes, *result.notes), _evaluate=kept)


@dataclass(frozen=True)
class _Kept:
    """All that an evaluation of the compared models needs but X, which is not kept alive."""

    judge: Judge
    observed: Observations
    splits: list[Fold]
    trials: dict[str, list[Trial]]
    contenders: dict[str, Contender]
    cv: object
    preprocessing: Any

    def __call__(
        self,
        name: str,
        X: object,
        permutations: int,
        refit_all: bool,
        random_state: Any,
        n_jobs: int | None,
        verbose: int,
    ) -> Evaluation:
        judge, own = self.judge, self.contenders[name]
        if own.estimator is None:
            judge = replace(judge, is_adjusted=False)
        held = HeldOutPredictions.of(self.observed, self.splits, self.trials[name])
        if not check_count("permutations", permutations, least=0):
            return judge.evaluation(held)
        if X is None:
            raise ValueError("Permutations fit the model again, so give the X that was compared.")
        samples, raw = read_samples(X, self.preprocessing)
        check_same_length(samples.shape, len(judge.y))
        observed = replace(self.observed, X=samples)
        scorer = FoldScorer(own.estimator, observed, judge.scoring, own.view)
        procedure = Procedure(scorer, self.cv, self.preprocessing, raw, n_jobs, verbose)
        return with_p_values(judge, held, procedure, permutations, refit_all, random_state)


def _left_out_singly(trials: list[Trial], splits: list[Fold], y: Values) -> list[Trial]:
    """Score folds of one sample, which have no variance, so that their mean is the R2 of all."""
    variances = y.var(axis=0)

    def rescored(trial: Trial, fold: Fold) -> Trial:
        if trial.predicted is None or not np.all(variances > 0):
            return trial
        errors = (trial.predicted.values - y[fold.validation]) ** 2
        others = [own for own in trial.warnings if not isinstance(own, UndefinedMetricWarning)]
        return replace(trial, score=float(1 - np.mean(errors / variances)), warnings=others)

    return list(map(rescored, trials, splits))


def _n_outputs(observed: Observations) -> int:
    if not observed.task.has_classes:
        return int(observed.y[0].size)
    n_classes = len(np.unique(observed.y))
    return n_classes if n_classes > 2 else 1


def _check_adjustable(contenders: dict[str, Contender]) -> None:
    """Refuse models that would go without the covariates that the others get."""
    for name, contender in contenders.items():
        last = unwrap(contender.estimator)[1]
        if last is not None and not isinstance(last, (LinearModel, Baseline)):
            raise ValueError(
                f"The model {name!r} is a {type(last).__name__}, which cannot be adjusted for "
                "covariates. Give multiway's estimators, or pipelines that end in one."
            )


def _needs_probabilities(metric: Scoring) -> bool:
    return metric in ("neg_log_loss", "neg_brier_score") or str(metric).startswith("roc_auc_ov")


def _summary(
    trials: dict[str, list[Trial]], splits: list[Fold], task: str, scoring: str
) -> Comparison:
    scores = scores_of(list(trials.values()))
    scored = ~np.isnan(scores).any(axis=0)
    if not scored.any():
        raise ValueError(f"The {scoring} is undefined (NaN) on every fold; use larger test folds.")
    order = np.argsort(-scores[:, scored].mean(axis=1), kind="stable")
    models = tuple(list(trials)[index] for index in order)
    scores = scores[np.ix_(order, scored)]

    warned: dict[str, dict[str, None]] = defaultdict(dict)
    for name, row in trials.items():
        for warning in (warning for trial in row for warning in trial.warnings):
            warned[brief(warning)][name] = None
    notes = [f"{message}: {', '.join(names)}." for message, names in warned.items()]
    if not scored.all():
        notes.append(f"{np.sum(~scored)} folds are left out, because their score is undefined.")

    test_share = statistics.mean(len(fold.validation) / len(fold.train) for fold in splits)
    test_size = statistics.mean(len(fold.validation) for fold in splits)

    def median_ranks(row: list[Trial]) -> Shape | None:
        columns = zip(*(trial.ranks or () for trial in row), strict=False)
        return tuple(map(statistics.median_low, columns)) or None

    return Comparison(
        models=models,
        scores=scores,
        seconds=np.array([[trial.seconds for trial in trials[name]] for name in models])[:, scored],
        ranks=tuple(median_ranks(trials[name]) for name in models),
        p_values=corrected_p_values(scores[0] - scores, test_share, test_size),
        task=task,
        scoring=scoring,
        notes=tuple(notes),
    )
