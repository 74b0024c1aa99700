"""Finding the members that a blend may have, each tuned and fitted on every fold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from multiway._base.parallel import run_tasks
from multiway._base.progress import Progress
from multiway._base.types import Floats, Indices
from multiway._data import blocks
from multiway._fitting.blend.members import Member, TunedMember
from multiway._fitting.blend.model import CentredData
from multiway._fitting.blend.target import HeldOut, Method
from multiway._solvers.priors.features import ClosedForm, Expansion, feature_maker
from multiway._solvers.priors.geometry import SCALINGS, Geometry, ModeCovariances

# Geometries are screened on as many samples as `blocks.LARGE` holds, but within these bounds.
_SCREENED_SAMPLES = (100, 600)
_SCREENED_FOLDS = 10
_MOST_STEPS = 25
# Reweighting is repeated if its first step saves this share of the held-out loss.
_PROMISING = 0.1
# It then goes on for as long as each step saves this share.
_LEAST_GAIN = 0.02
# The values that a mode's settings may take.
_LADDERS = {
    "smoothing": (0.0, 0.7, 1.5, 4.0, 10.0, 30.0),
    "whitening": (-1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0),
}


@dataclass(frozen=True)
class Candidate:
    """A member on each fold, before its gain. `z` is as in `Target`, for all the samples."""

    member: Member
    loss: float
    coefs: list[Expansion]
    offsets: Floats
    z: Floats
    is_untuned: bool = False
    """Whether its alpha comes from the marginal likelihood, and not from the folds."""


@dataclass(frozen=True)
class Exploration:
    """Screens the geometries, and then reweights the best one and the plain one."""

    centred: CentredData
    held: HeldOut
    progress: Progress

    def candidates(self, n_jobs: int | None) -> list[Candidate]:
        candidates, starts = self._screened()
        tasks = [(*start, index == 0) for index, start in enumerate(starts.items())]
        for branch in run_tasks(Exploration._branch, self, tasks, n_jobs=n_jobs, portable=False):
            candidates += branch
        # An untuned member may fail on new groups. That is safe only for a discriminant, whose
        # calibration then shrinks it to nothing.
        target = self.held.target
        if self.held.has_few_groups and any(map(target.is_discriminant, target.methods)):
            candidates += self._untuned(next(iter(starts)).scaling)
        return [candidate for candidate in candidates if candidate.member.method in target.methods]

    def _untuned(self, scaling: str) -> Iterator[Candidate]:
        """Yield members whose alpha needs no folds: plain, and smoothed along ordered modes.

        With few groups the folds' choice of alpha is mostly chance, and these members hedge it.
        """
        centred, fitter = self.centred, self.centred.fitter
        grid = first_grid(scaling, centred.covariances, centred.mode_sets)
        for geometry in dict.fromkeys(grid[:2]):
            maker = centred.features(geometry)
            whole = maker(centred.whole)
            if isinstance(whole, ClosedForm):
                rung = fitter.likeliest_rung(whole, self.held.n_effective)
                features = list(map(maker, self.held.training))
                tuned = fitter.tune(features, self.held, Method.LEAST_SQUARES, fixed_rung=rung)
                yield replace(self._candidate(Member(geometry), tuned), is_untuned=True)

    def _screened(self) -> tuple[list[Candidate], dict[Geometry, TunedMember]]:
        """Return least-squares candidates, and the best geometry and the plain one, as tuned.

        Many samples are screened on a subset, whose fits cannot be candidates.
        """
        centred, held, method = self.centred, self.held, Method.LEAST_SQUARES
        covariances, rows = centred.covariances, self._screened_rows()
        subset = held.take(rows, _SCREENED_FOLDS) if len(rows) < centred.X.shape[0] else None
        X = centred.X if subset is None else centred.X.take(rows)
        folds = subset or held
        fitter = replace(centred.fitter, target=folds.target)
        candidates: list[Candidate] = []
        screened: dict[Geometry, TunedMember] = {}

        def tune(geometry: Geometry, best: Geometry) -> float:
            steps = covariances.steps(geometry)
            maker = centred.features(geometry) if subset is None else feature_maker(X, steps)
            features = list(map(maker, folds.training))
            tuned = fitter.tune(features, folds, method, screened.get(best))
            if subset is None:
                candidates.append(self._candidate(Member(geometry), tuned))
            # Features are large, and quick to make again.
            screened[geometry] = replace(tuned, features=())
            self.progress.advance(len(features))
            return tuned.loss

        best = Screening(tune, covariances, centred.mode_sets, held.n_clusters).climb()
        starts = {}
        for geometry in dict.fromkeys([best, Geometry.plain(len(covariances.shape))]):
            features = list(map(centred.features(geometry), held.training))
            starts[geometry] = replace(screened[geometry], features=features)
            if subset is not None:
                starts[geometry] = centred.fitter.tune(features, held, method, screened[geometry])
                candidates.append(self._candidate(Member(geometry), starts[geometry]))
        return candidates, starts

    def _screened_rows(self) -> Indices:
        """Draw samples at random, and equally from all classes as far as they last."""
        target = self.held.target
        order = np.random.default_rng(0).permutation(self.centred.X.shape[0])
        if target.task.has_classes:
            indicators = target.stand_in.target[0][:, order]
            rank_in_class = np.sum(indicators.cumsum(axis=1) * indicators, axis=0)
            order = order[np.argsort(rank_in_class, kind="stable")]
        count = np.clip(blocks.LARGE // self.centred.X.n_entries, *_SCREENED_SAMPLES)
        return np.sort(order[:count])

    def _branch(self, geometry: Geometry, flat: TunedMember, is_best: bool) -> list[Candidate]:
        """Reweight a geometry, and fit the loss itself where least squares only stands in."""
        methods, start = self.held.target.methods, (Member(geometry), flat)
        once = best = next(self._reweightings(geometry, flat, "sparse_low_rank"))
        candidates = [self._candidate(*once)]
        if is_best and once[1].loss < (1 - _PROMISING) * flat.loss:
            best = start
            for member, tuned in self._reweightings(geometry, flat, "low_rank"):
                candidates.append(self._candidate(member, tuned))
                least_loss = best[1].loss
                if tuned.loss < least_loss:
                    best = member, tuned
                if tuned.loss > (1 - _LEAST_GAIN) * least_loss:
                    break
        if Method.LEAST_SQUARES not in methods:
            for_newton = [once, start, best]
        else:
            # Newton's method is slow, so it adds one member at most to those of least squares.
            for_newton = [once] if is_best and Method.NEWTON in methods else []
        for member, near in dict(for_newton).items():
            tuned = self.centred.fitter.tune(near.features, self.held, Method.NEWTON, near)
            candidates.append(self._candidate(member, tuned))
            self.progress.advance(len(tuned.fits))
        return candidates

    def _reweightings(
        self, geometry: Geometry, tuned: TunedMember, prior: str
    ) -> Iterator[tuple[Member, TunedMember]]:
        """Yield each step. A fold's prior is learnt from its own fit, so its score stays honest."""
        centred, member = self.centred, Member(geometry, prior)
        for _ in range(_MOST_STEPS):
            pairs = zip(tuned.features, tuned.fits, strict=True)
            features = [centred.reweighted(geometry, prior, *pair) for pair in pairs]
            member = member.followed_by(tuned)
            tuned = centred.fitter.tune(features, self.held, Method.LEAST_SQUARES, tuned)
            self.progress.advance(len(features))
            yield member, tuned

    def _candidate(self, member: Member, tuned: TunedMember) -> Candidate:
        fitter, pairs = self.centred.fitter, list(zip(tuned.features, tuned.fits, strict=True))
        predictors = [fitter.predictor(fold, tuned.method, fit) for fold, fit in pairs]
        return Candidate(
            replace(member.followed_by(tuned), method=tuned.method, gain=tuned.gain),
            tuned.loss,
            [fold.expansion(p.beta) for fold, p in zip(tuned.features, predictors, strict=True)],
            np.array([p.offsets for p in predictors]),
            np.array([p.z for p in predictors]),
        )


def first_grid(
    scaling: str, covariances: ModeCovariances, sets: Sequence[tuple[int, ...]]
) -> list[Geometry]:
    """Return geometries that treat all modes alike. The last has every setting that applies.

    Whitening may pay only together with smoothing, which single steps would miss.
    """
    smoothed = {mode for modes in sets if any(map(covariances.is_ordered, modes)) for mode in modes}
    ordered = [mode in smoothed for mode in range(len(covariances.shape))]
    varied = [mode in covariances.modes for mode in range(len(covariances.shape))]
    return [
        Geometry(scaling, tuple(power * v for v in varied), tuple(by * o for o in ordered))
        # With one mode, whitening would only repeat what ridge regression does itself.
        for power in ((0.0, 0.5, 1.0) if len(covariances.modes) > 1 else (0.0,))
        for by in (0.0, 1.5, 4.0)
    ]


class Screening:
    """Climbs from the plain geometry, and keeps the held-out loss of each that it tries.

    `tune` returns the loss of a geometry, and is also given the best so far, to start from. The
    modes of one set are treated alike.
    """

    def __init__(
        self,
        tune: Callable[[Geometry, Geometry], float],
        covariances: ModeCovariances,
        mode_sets: Sequence[tuple[int, ...]],
        n_clusters: int,
    ) -> None:
        self._tune, self._covariances, self._sets = tune, covariances, mode_sets
        self._order = len(covariances.shape)
        self.losses: dict[Geometry, float] = {}
        self._best = Geometry.plain(self._order)
        # A step must gain more where the evidence is thin.
        self._least_gain = 1 / max(n_clusters, 20)

    def climb(self) -> Geometry:
        """Return the best geometry that was found."""
        covariances, order = self._covariances, self._order
        self._try(*(Geometry.plain(order, scaling) for scaling in SCALINGS))
        grid = first_grid(self._best.scaling, covariances, self._sets)
        self._try(*grid)
        for modes in self._sets:
            if grid[-1].whitening[modes[0]]:
                self._walk("whitening", modes)
            if grid[-1].smoothing[modes[0]]:
                self._walk("smoothing", modes)
        self._try(*(self._best._replace(scaling=other) for other in SCALINGS))
        return self._best

    def _walk(self, name: str, modes: tuple[int, ...]) -> None:
        """Go up or else down the ladder of one setting, for as long as the loss falls."""
        ladder, values = _LADDERS[name], getattr(self._best, name)
        start, origin = ladder.index(values[modes[0]]), self._best
        for rungs in (ladder[start + 1 :], ladder[:start][::-1]):
            last = self.losses[origin]
            for rung in rungs:
                setting = tuple(
                    rung if mode in modes else value for mode, value in enumerate(values)
                )
                changed: dict[str, Any] = {name: setting}
                geometry = origin._replace(**changed)
                self._try(geometry)
                if self.losses[geometry] >= last:
                    break
                last = self.losses[geometry]
            if self._best != origin:
                return

    def _try(self, *geometries: Geometry) -> None:
        for geometry in geometries:
            if geometry not in self.losses:
                self.losses[geometry] = self._tune(geometry, self._best)
        best = min(geometries, key=self._penalised)
        if self._penalised(best) < (1 - 1e-9) * self._penalised(self._best):
            self._best = best

    def _penalised(self, geometry: Geometry) -> float:
        return self.losses[geometry] * (1 + self._least_gain) ** geometry.n_changes(self._sets)
