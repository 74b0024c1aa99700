"""Choosing the members of a blend, their weights and the ranks, on the folds.

`docs/default-model.md` gives the steps. For the logistic loss, the least-squares members regress on
the classes' indicators and become linear discriminants; the Huber, Poisson and hinge losses have
only Newton members. Members of one kind share the weight of their best.

The model depends on the size of X, but not on where it lies. Products with a large X are in
float32, unless a few components have 10,000 times the variance of the rest. A still larger X is
not copied: blocks of samples are mapped on the host. A mode longer than 256 is whitened within at
most 64 leading components, and smoothed by a banded solve.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy.special import stdtr

from multiway._base import memory
from multiway._base.progress import Progress
from multiway._base.types import Floats, Shape
from multiway._base.warnings import NoSignalWarning, warn
from multiway._fitting.blend.candidates import Candidate, Exploration
from multiway._fitting.blend.members import FLAT
from multiway._fitting.blend.model import Blend, CentredData
from multiway._fitting.blend.target import HeldOut
from multiway._fitting.blend.truncation import Truncation, full_ranks, smallest_ranks
from multiway._fitting.fit import Fit
from multiway._fitting.intervals import held_out_errors
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold
from multiway._fitting.scoring import Scorer
from multiway._fitting.search import Tuning, defined_scores, results_table
from multiway._solvers.priors.features import MOST_DECOMPOSED, stacked_tensors

# Among many samples, this many held-out ones tell the candidates apart.
_ENOUGH_HELD_OUT = 1000
# Prediction intervals from the errors of fewer groups are very wide, or refused.
_ENOUGH_GROUPS = 4
# A candidate's weight is (least loss / its loss) ** (_SHARPNESS * sqrt(n_samples)).
_SHARPNESS = 0.35
# Its weight is multiplied by this for each setting in which its geometry is not plain.
_PER_CHANGE = 0.75
_MOST_MEMBERS = 10
# The weight of the members that the folds did not tune, if there are any.
_UNTUNED_SHARE = 0.4
_LEAST_WEIGHT = 0.02
# Under the user's scoring, a candidate with a lower chance of being the best is left out.
_LEAST_CHANCE = 0.1
# A cut that adds less than this share to the held-out loss costs nothing.
_NEGLIGIBLE = 0.01


def search_blend(model: Blend, observed: Observations, tuning: Tuning) -> Fit:
    """Make every choice of the default model, and fit it."""
    centred = CentredData(observed, model)
    scorer = Scorer(tuning.scoring, centred.data, tuning.as_estimator)
    folds = centred.data.folds(tuning.cv)
    folds = folds._replace(usable=_enough(folds.usable, centred.data.observed))
    held = _held_out(centred, folds.usable)
    with Progress(None, "Folds", show=tuning.verbose) as progress:
        candidates = Exploration(centred, held, progress).candidates(tuning.n_jobs)

    by_fold = np.array([_scores(candidate, centred, held, scorer) for candidate in candidates])
    scores = defined_scores(by_fold, tuning.scoring)
    means = np.nan_to_num(scores.mean(axis=1), nan=-np.inf)
    untuned = np.array([candidate.is_untuned for candidate in candidates])
    chances = 1.0 * ~untuned
    if tuning.scoring is not None:
        chances[~untuned] = _chances(scores[~untuned], means[~untuned])
    weights = _weights(candidates, chances, held.n_effective, centred.mode_sets)
    if untuned.any():
        weights = (1 - _UNTUNED_SHARE) * weights + _UNTUNED_SHARE * untuned / untuned.sum()
    kept = [index for index in np.argsort(-means, kind="stable") if weights[index]]
    ranks, gain, z = _cut([(float(weights[k]), candidates[k]) for k in kept], centred, held)
    members = [candidate.member for candidate in candidates]
    rows = [
        replace(members[k], gain=gain * members[k].gain).as_row()
        | {"score": float(means[k]), "weight": float(weights[k])}
        for k in kept
    ]
    fit = replace(model, blend=rows, rank_limits=ranks).fit_centred(centred)
    params = [member.as_params(centred.mode_names) for member in members]
    table = results_table(params, by_fold, scores, folds)
    validated = [fold.validation for fold in held.folds]
    errors = held_out_errors(centred.data, validated, [held.target.units * z])
    return fit.adding(cv_results=table, best_score=rows[0]["score"], **errors)


def _enough(folds: list[Fold], observed: Observations) -> list[Fold]:
    """Return all the folds or, if their fits need iterations, the first that hold out enough."""
    if len(observed.y) <= MOST_DECOMPOSED:
        return folds
    held = np.cumsum([len(fold.validation) for fold in folds])
    last = np.searchsorted(held, _ENOUGH_HELD_OUT)
    groups = observed.info.groups
    if groups is not None and not observed.task.has_classes:
        held = np.cumsum([len(np.unique(groups[fold.validation])) for fold in folds])
        last = max(last, np.searchsorted(held, _ENOUGH_GROUPS))
    return folds[: 1 + last]


def _held_out(centred: CentredData, folds: Sequence[Fold]) -> HeldOut:
    target, copies = centred.fitter.target, centred.copies
    groups = centred.data.observed.info.groups
    n_samples, n_entries = len(copies), centred.X.n_entries
    width = min(n_samples, n_entries)
    per_fold = n_samples * width * (width <= MOST_DECOMPOSED) + len(target.base) * n_entries
    work = f"Tuning on {len(folds)} folds of X, of shape {centred.X.shape},"
    memory.require(48.0 * len(folds) * per_fold, work, "Use fewer folds.")
    clusters = copies if groups is None else np.unique(groups, return_inverse=True)[1]
    return HeldOut(target, folds, centred.whole, copies, clusters)


def _scores(
    candidate: Candidate, centred: CentredData, held: HeldOut, scorer: Scorer
) -> list[float]:
    target, gain = held.target, candidate.member.gain

    def linear(k: int) -> Fit:
        coef = candidate.coefs[k].tensors()
        return centred.linear_fit(coef, candidate.offsets[k], gain, held.training[k])

    z = target.units * (target.base + gain * candidate.z)
    return [scorer(z[k], partial(linear, k), fold) for k, fold in enumerate(held.folds)]


def _chances(scores: Floats, means: Floats) -> Floats:
    """Return each candidate's chance of truly beating the best one, by a t-test over the folds."""
    behind, freedom = scores[means.argmax()] - scores, scores.shape[1] - 1
    with np.errstate(divide="ignore", invalid="ignore"):
        lag = behind.mean(axis=1) / behind.std(axis=1) * np.sqrt(freedom)
    chances = np.where(means == means.max(), 0.5, np.nan_to_num(stdtr(freedom, -lag)))
    return np.where(chances < _LEAST_CHANCE, 0.0, chances)


def _weights(
    candidates: Sequence[Candidate],
    chances: Floats,
    n_samples: float,
    mode_sets: Sequence[tuple[int, ...]],
) -> Floats:
    members = [candidate.member for candidate in candidates]
    losses = np.where(
        chances > 0, [max(candidate.loss, 1e-300) for candidate in candidates], np.inf
    )
    weights = chances * (losses.min() / losses) ** (_SHARPNESS * np.sqrt(n_samples))
    weights *= _PER_CHANGE ** np.array([member.geometry.n_changes(mode_sets) for member in members])
    # Candidates of one kind are much alike, so together they weigh only as much as their best.
    kinds = [(m.prior, m.method, None if m.prior == FLAT else m.geometry) for m in members]
    for kind in set(kinds):
        alike = np.array([other == kind for other in kinds])
        weights[alike] *= weights[alike].max() / (weights[alike].sum() or 1.0)
    weights[np.argsort(-weights, kind="stable")[_MOST_MEMBERS:]] = 0
    weights[weights < _LEAST_WEIGHT * weights.sum()] = 0
    return np.asarray(weights / weights.sum())


def _cut(
    members: Sequence[tuple[float, Candidate]], centred: CentredData, held: HeldOut
) -> tuple[Shape, float, Floats]:
    """Return the smallest ranks that cost nothing, the gain that makes up for the cut, and `z`."""
    target, method = held.target, held.target.methods[0]
    shares = [(weight * candidate.member.gain, candidate) for weight, candidate in members]
    coefs = np.sum([share * stacked_tensors(part.coefs) for share, part in shares], axis=0)
    offsets = np.sum([share * part.offsets for share, part in shares], axis=0)
    cuts = [Truncation(coef, centred.covariances) for coef in coefs]

    def judge(by_fold: Sequence[Floats]) -> tuple[float, Floats, Floats]:
        z = held.gather(by_fold)
        gains, losses = held.judge(method, z[None], 1.0)
        return float(gains[0]), losses[0].sum(axis=0), z

    @cache
    def judged(ranks: Shape) -> tuple[float, Floats, Floats]:
        products = centred.X.forward(np.concatenate([cut(ranks) for cut in cuts]))
        parts = zip(held.training, np.split(products, len(cuts)), offsets, strict=True)
        return judge([fold.remove(z[None])[0] + fold.predict(rest) for fold, z, rest in parts])

    full = full_ranks(coefs[0].shape)
    gain, losses, _ = judged(full)

    def will_do(ranks: Shape) -> bool:
        cost, error = held.mean_and_error(judged(ranks)[1] - losses)
        return bool(cost + error <= _NEGLIGIBLE * (losses @ held.weights))

    adjusted, null = len(centred.whole.columns) > 1, [target.null_offsets] * len(cuts)
    if target.is_calibrated(method):
        null = list(offsets * adjusted)
    saving, error = held.mean_and_error(judge(list(map(centred.whole.predict, null)))[1] - losses)
    if saving <= error and centred.data.whole.has_signal:
        baseline = "the covariates alone" if adjusted else "a constant"
        warn(
            f"On held-out samples the model predicts no better than {baseline}, within the noise "
            "of the folds. Its coefficients may mean nothing.",
            NoSignalWarning,
        )
    # Folds that cannot tune alpha cannot show that a cut costs nothing either.
    is_hedged = any(candidate.is_untuned for _, candidate in members)
    ranks = full if is_hedged else smallest_ranks(full, centred.mode_sets, will_do)
    return ranks, judged(ranks)[0] / gain, judged(ranks)[2]
