"""Evaluating many models on the same folds."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from multiway._base import memory
from multiway._base.threads import single_threaded_blas
from multiway._base.types import Device, Floats
from multiway._data.columns import to_host
from multiway._data.device import check_device, device_name
from multiway._data.multiblock import LONE
from multiway._data.pairing import pairs_by_id
from multiway._evaluation.contenders import choose_contenders
from multiway._evaluation.cross_validation import CrossValidation
from multiway._evaluation.formatting import MOST_TARGETS
from multiway._evaluation.held_out import Contender, HeldOutPredictions
from multiway._evaluation.judge import Judge, p_values_against
from multiway._evaluation.metrics import metric_of
from multiway._evaluation.p_values import with_p_values
from multiway._evaluation.results import Comparison, Evaluation
from multiway._fitting.scoring import Scoring
from multiway._fitting.targets import ClassWeight
from multiway._fitting.task import infer_task
from multiway._stack.members import LINEAR
from multiway._stack.model import contains


@memory.explains_device_shortage
@single_threaded_blas
@pairs_by_id
def compare(
    X: ArrayLike,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    covariates: object = None,
    offset: ArrayLike | None = None,
    impute_covariates: bool = False,
    loss: str | None = None,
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

    Each model's score is the one that `evaluate` gives for it.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_0, ..., n_{K-1})
        Or whatever `preprocessing` takes, such as a list of clips. A memory map, or a Zarr, HDF5 or
        Dask array, is read in place, and no fold is copied. A dict of blocks goes to the stack,
        and joined to the flat models, with gaps at the mean and each block scaled to one variance.
    y : array-like of shape (n_samples,), or (n_samples, ...) for several targets
    groups : array-like of shape (n_samples,), optional
        As in `evaluate`. No group is on both sides of an outer or an inner split.
    covariates : array-like, data frame or dict of columns, optional
        Unpenalised terms for every model but "chance"; text columns are categorical. A category
        that a training part lacks gets an average of the others' effects.
    offset : array-like of shape (n_samples,), optional
        Added to the linear predictor of every model but "chance". Of the flat models, only "flat"
        can take one. "covariates" then has the offset too, or only that.
    impute_covariates : bool, default=False
        Give a missing covariate the mean of each training part. Otherwise it is an error.
    loss : str, optional
        Of the named tensor models, such as "poisson" for counts with a log exposure as `offset`.
    models : sequence or dict, optional
        Names among "default", "stack", "scaled_latent", "latent", "scaled_overlapped",
        "overlapped", "mode_0" and so on, "mode_wise", "cp", "tucker", "flat", "pca", "pls" and
        "npls" (regression), "lda" and "svm" (classification), "averaged" (with `average_mode`),
        "covariates" (those alone) and "chance"; or `(name, estimator)` pairs. Without it, every
        name that applies; for grades and survival, "default", "flat", "covariates" and "chance".
    task : {"classification", "regression", "ordinal", "survival"}, optional
        By default text and booleans are classes, and so are repeated whole numbers that are few
        or count up from 0 or 1. A structured y is survival. The result states the choice.
    preprocessing : transformer, optional
        Fitted anew on the training part of each outer fold.
    average_mode : int or str, optional
        Adds a trace-norm model of the samples averaged over the mode of this number or name.
    cv : int or splitter, default=5
        The folds that score, as in the CV estimators.
    inner_cv : int or splitter, optional
        The folds within those that tune. By default 5 for "default" and "stack", else 3.
    scoring : str or callable, optional
        For scoring and tuning. By default, models are tuned by their loss, and scored as in
        `evaluate`.
    class_weight : dict or "balanced", optional
        For every named classifier, the flat ones included.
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
    class that a training part has more of is one that its test part has less of.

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
    device = device_name(device)
    check_device(device)
    validation = CrossValidation.of(
        X,
        y,
        infer_task(to_host(y), task),
        groups=groups,
        covariates=covariates,
        offset=offset,
        impute_covariates=impute_covariates,
        within=within,
        preprocessing=preprocessing,
        scoring=scoring,
        cv=cv,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    contenders, left_out = choose_contenders(
        models,
        validation,
        average_mode,
        device,
        loss,
        cv=inner_cv,
        scoring=scoring,
        class_weight=to_host(class_weight),
    )
    validation = validation if scoring else validation.with_default_for(contenders.values())
    # Names that are the same model on these samples share its fits.
    by_key = _run(
        validation, {contender.key: contender for contender in reversed(contenders.values())}
    )
    held = {name: by_key[contender.key] for name, contender in contenders.items()}
    if metric_of(validation.scoring) is None:
        held, notes = _on_common_folds(held)
        left_out += notes

    judges = {name: Judge(validation, contender) for name, contender in contenders.items()}
    evaluations = {name: judge.evaluation(held[name]) for name, judge in judges.items()}
    ranked = sorted(evaluations, key=lambda name: -evaluations[name].score)
    models_held = [(judges[name], held[name]) for name in ranked]
    scores, by_target = [evaluations[name].score for name in ranked], None
    if 1 < validation.observed.y[0].size <= MOST_TARGETS:
        each = np.transpose([evaluations[name].measures["r2"].value for name in ranked])
        by_target = np.array([_paired_tests(models_held, r2, k) for k, r2 in enumerate(each)])
    return Comparison(
        evaluations={name: evaluations[name] for name in ranked},
        paired_p_values=_paired_tests(models_held, scores),
        target_p_values=by_target,
        left_out=left_out,
        _with_permutations=partial(_permute, validation.without_samples(), contenders, held),
    )


def _paired_tests(
    models: list[tuple[Judge, HeldOutPredictions]], scores: list[float], target: int | None = None
) -> Floats:
    """Test every pair of models by their scores, which may be the R squared of one target."""
    contributions = [replace(judge, target=target).contributions(held) for judge, held in models]
    validation = models[0][0].validation
    return np.array(
        [p_values_against(k, validation, scores, contributions) for k in range(len(models))]
    )


def _run(
    validation: CrossValidation, contenders: dict[Hashable, Contender]
) -> dict[Hashable, HeldOutPredictions]:
    """Fit the models. A default model that is a stack's linear view is fitted only as that."""
    stacks = {
        key: other
        for key, other in itertools.product(contenders, contenders)
        if contains(contenders[other].estimator, contenders[key].estimator)
        and metric_of(validation.scoring)
        and not validation.observed.X.labelling.blocks
    }
    fitted = {key: contender for key, contender in contenders.items() if key not in stacks}
    held = dict(zip(fitted, validation.run(list(fitted.values()), "Comparing"), strict=True))
    for key, stack in stacks.items():
        held[key] = held[stack].of_views(validation.observed)[LONE, LINEAR]
    return held


def _on_common_folds(
    held: dict[str, HeldOutPredictions],
) -> tuple[dict[str, HeldOutPredictions], tuple[str, ...]]:
    """Where scores are means over the folds, drop for all models those that any cannot score."""
    undefined = np.isnan(np.sum([predictions.scores for predictions in held.values()], axis=0))
    if not undefined.any():
        return held, ()
    common = {}
    for name, predictions in held.items():
        pairs = zip(predictions.trials, undefined, strict=True)
        trials = [replace(trial, score=np.nan) if drop else trial for trial, drop in pairs]
        common[name] = replace(predictions, trials=trials)
    return common, (
        f"{undefined.sum()} folds are left out, because some score is undefined there.",
    )


def _permute(
    validation: CrossValidation,
    contenders: dict[str, Contender],
    held: dict[str, HeldOutPredictions],
    name: str,
    X: object,
    permutations: int,
    refit_all: bool,
    random_state: Any,
    n_jobs: int | None,
    verbose: int,
) -> Evaluation:
    """Test a compared model. Only the shuffles are fitted, since the true labels have been."""
    validation = replace(validation.with_samples(X), n_jobs=n_jobs, verbose=verbose)
    judge = Judge(validation, contenders[name])
    return with_p_values(judge, held[name], permutations, refit_all, random_state)
