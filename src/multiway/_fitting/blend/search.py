"""Choosing the members of a blend, their weights and the ranks, on the folds.

`docs/default-model.md` gives the steps. For the logistic loss, the least-squares members regress on
the classes' indicators and become linear discriminants; the other losses that are not squared have
only Newton members.

The model depends on the size of X, but not on where it lies. Products with a large X are in
float32, unless a few components have 10,000 times the variance of the rest. A still larger X is
not copied: the coefficients are mapped instead. A mode longer than 256 is whitened within at most
64 leading components, and smoothed by a banded solve.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy.special import stdtr

from multiway._base import memory
from multiway._base.progress import Progress
from multiway._base.types import Floats, Shape
from multiway._base.warnings import NoSignalWarning, warn
from multiway._fitting.blend.candidates import FLAT, Brief, Candidate, Exploration
from multiway._fitting.blend.centred import CentredData, Unseen
from multiway._fitting.blend.far_samples import without_far_samples
from multiway._fitting.blend.folds import block_folds, tuning_folds
from multiway._fitting.blend.model import Blend
from multiway._fitting.blend.target import HeldOut
from multiway._fitting.blend.truncation import Truncation, full_ranks, smallest_ranks
from multiway._fitting.fit import Fit
from multiway._fitting.grouping.sets import codes_of, count
from multiway._fitting.intervals import held_out_errors
from multiway._fitting.observations import Observations
from multiway._fitting.resampling import Fold
from multiway._fitting.scoring import Scorer
from multiway._fitting.search import Tuning, defined_scores, results_table
from multiway._solvers.priors import constants
from multiway._solvers.priors.features import stacked_tensors


@dataclass(frozen=True)
class Searched:
    """A fit, and what its folds found."""

    fit: Fit
    centred: CentredData
    held: HeldOut
    z: Floats
    """The held-out predictions, as in `Target` with a gain of 1."""
    fold_coefs: Floats
    """`(folds, outputs, *sample_shape)`, of the samples as `centred.X` has them."""
    lead: float
    """By how many standard errors the held-out loss is below that of a model without X."""

    @property
    def loss_share(self) -> float:
        """The share of a constant's loss that is left on held-out samples."""
        held = self.held
        z = np.stack([self.z, np.zeros_like(self.z)])
        left, null = np.sum(held.judge(held.target.methods[0], z, 1.0)[1] @ held.weights, axis=1)
        return float(left / (null or 1.0))


def search_blend(
    model: Blend, observed: Observations, tuning: Tuning, brief: Brief | None = None
) -> Searched:
    """Make every choice of the default model, and fit it. A `brief` search keeps far samples."""
    centred = CentredData(observed if brief else without_far_samples(observed), model)
    scorer = Scorer(tuning.scoring, centred.data, tuning.as_estimator)
    folds = tuning_folds(centred.data, tuning.cv)
    held = _held_out(centred, folds.usable)
    with Progress(None, "Folds", show=tuning.verbose) as progress:
        exploration = Exploration(centred, held, progress)
        tuned = exploration.brief(brief) if brief else exploration.candidates(tuning.n_jobs)
        hedges, hedged = ([], 0.0) if brief else _hedges(exploration, tuned[0])
    candidates = [*tuned, *hedges]

    by_fold = np.array([_scores(candidate, centred, held, scorer) for candidate in candidates])
    scores = defined_scores(by_fold, tuning.scoring)
    means = np.nan_to_num(scores.mean(axis=1), nan=-np.inf)
    chances = np.ones(len(tuned))
    if tuning.scoring is not None:
        chances = _chances(scores[: len(tuned)], means[: len(tuned)])
    weights = _weights(tuned, chances, held, centred.mode_sets)
    if hedges:
        weights = np.r_[(1 - hedged) * weights, [hedged / len(hedges)] * len(hedges)]
    kept = [index for index in np.argsort(-means, kind="stable") if weights[index]]
    parts = [(weights[k] * candidates[k].member.gain, candidates[k]) for k in kept]
    coefs = np.sum([float(share) * stacked_tensors(part.coefs) for share, part in parts], axis=0)
    offsets = np.sum([share * part.offsets for share, part in parts], axis=0)
    # Folds that cannot tune alpha cannot show that a cut costs nothing either.
    may_cut = not hedges and brief is not FLAT
    ranks, gain, z, lead = _cut(coefs, offsets, centred, held, may_cut=may_cut)
    members = [candidate.member for candidate in candidates]
    rows = [
        replace(members[k], gain=gain * members[k].gain).as_row()
        | {"score": float(means[k]), "weight": float(weights[k])}
        for k in kept
    ]
    unseen = Unseen(held.rows, z - held.gather(list(map(centred.whole.predict, offsets))))
    fit = replace(model, blend=rows, rank_limits=ranks).fit_centred(centred, unseen)
    params = [member.as_params(centred.mode_names) for member in members]
    table = results_table(params, by_fold, scores, folds)
    validated = [fold.validation for fold in held.folds]
    errors = held_out_errors(centred.data, validated, [held.target.units * z])
    fit = fit.adding(cv_results=table, best_score=rows[0]["score"], **errors)
    return Searched(fit, centred, held, gain * z, coefs, lead)


def _hedges(exploration: Exploration, first: Candidate) -> tuple[list[Candidate], float]:
    """Return plainer members and their share of the weight, if the folds' choices may be chance."""
    centred, held = exploration.centred, exploration.held
    if _has_few_groups(centred, held):
        blocks = _held_out(centred, block_folds(centred.data.observed))
        return exploration.hedges(blocks, first.member.geometry.scaling), constants.HEDGE
    share = 1 / (1 + (held.n_effective / constants.FEW_RANKED) ** 4)
    if held.target.loss.is_separable or share < constants.LEAST_WEIGHT:
        return [], 0.0
    flat = exploration.brief(FLAT)
    weights = _weights(flat, np.ones(len(flat)), held, centred.mode_sets)
    return [each for each, weight in zip(flat, weights, strict=True) if weight > 0.1], share


def _has_few_groups(centred: CentredData, held: HeldOut) -> bool:
    """Tell whether a discriminant's folds each learn from too few groups to see how groups vary."""
    target, groups = held.target, centred.data.observed.info.grouping.groups
    is_discriminant = any(map(target.is_discriminant, target.methods))
    are_few = groups is not None and count(groups) <= constants.FEW_GROUPS < held.n_effective / 2
    return is_discriminant and are_few


def _held_out(centred: CentredData, folds: Sequence[Fold]) -> HeldOut:
    target, copies = centred.fitter.target, centred.copies
    groups = centred.data.observed.info.groups
    n_samples, n_entries = len(copies), centred.X.n_entries
    width = min(n_samples, n_entries)
    per_fold = n_samples * width * centred.has_closed_form + len(target.base) * n_entries
    work = f"Tuning on {len(folds)} folds of X, of shape {centred.X.shape},"
    memory.require(48.0 * len(folds) * per_fold, work, "Use fewer folds.")
    clusters = copies if groups is None else codes_of(groups)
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
    return np.where(chances < constants.LEAST_CHANCE, 0.0, chances)


def _weights(
    candidates: Sequence[Candidate],
    chances: Floats,
    held: HeldOut,
    mode_sets: Sequence[tuple[int, ...]],
) -> Floats:
    losses = np.array([max(candidate.loss, 1e-300) for candidate in candidates])
    losses[chances == 0] = np.inf
    evidence = (losses.min() / losses) ** (constants.SHARPNESS * np.sqrt(held.n_effective))
    settings = np.array([each.member.geometry.n_changes(mode_sets) for each in candidates])
    weights = chances * evidence * constants.PER_SETTING**settings
    weights[weights < constants.LEAST_WEIGHT * weights.sum()] = 0
    return np.asarray(weights / weights.sum())


def _cut(
    coefs: Floats,
    offsets: Floats,
    centred: CentredData,
    held: HeldOut,
    *,
    may_cut: bool,
) -> tuple[Shape, float, Floats, float]:
    """Return the least ranks that cost nothing, the gain that makes up for it, `z` and `lead`."""
    target, method = held.target, held.target.methods[0]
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
        return bool(cost + error <= constants.NEGLIGIBLE_CUT * (losses @ held.weights))

    adjusted, null = len(centred.whole.columns) > 1, [target.null_offsets] * len(cuts)
    if target.is_calibrated(method):
        null = list(offsets * adjusted)
    saving, error = held.mean_and_error(judge(list(map(centred.whole.predict, null)))[1] - losses)
    if saving <= error and centred.data.whole.has_signal:
        baseline = centred.data.observed.info.covariates.alone or "a constant"
        warn(
            f"On held-out samples the model predicts no better than {baseline}, within the noise "
            "of the folds. Its coefficients may mean nothing.",
            NoSignalWarning,
        )
    ranks = smallest_ranks(full, centred.mode_sets, will_do) if may_cut else full
    cut_gain, _, z = judged(ranks)
    return ranks, min(cut_gain / gain, constants.MOST_MADE_UP), z, saving / (error or 1e-300)
