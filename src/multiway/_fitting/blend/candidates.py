"""Finding the members that a blend may have, each tuned and fitted on every fold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from multiway._base.parallel import run_tasks
from multiway._base.progress import Progress
from multiway._base.types import Floats, Indices
from multiway._data import blocks
from multiway._fitting.blend.held_out import HeldOut
from multiway._fitting.blend.members import Member, Tuned
from multiway._fitting.blend.model import Prepared
from multiway._fitting.blend.screening import Screening, first_grid
from multiway._solvers.priors.features import ClosedForm, Expansion, feature_maker
from multiway._solvers.priors.geometry import Geometry

# Geometries are screened on as many samples as `blocks.LARGE` holds, but within these bounds.
_SCREENED_SAMPLES = (100, 600)
_SCREENED_FOLDS = 10
_MOST_STEPS = 25
# Reweighting is repeated if once saves the first share of the held-out loss, and then for as long
# as each step saves the second.
_PROMISING, _LEAST_GAIN = 0.1, 0.02


@dataclass(frozen=True)
class Candidate:
    """A member on each fold, before its gain. `z` is as in `Goal`, for all the samples."""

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

    prepared: Prepared
    held: HeldOut
    progress: Progress

    def candidates(self, n_jobs: int | None) -> list[Candidate]:
        found, starts = self._screened()
        tasks = [(*start, index == 0) for index, start in enumerate(starts.items())]
        for branch in run_tasks(Exploration._branch, self, tasks, n_jobs=n_jobs, portable=False):
            found += branch
        # Only discriminants are calibrated, which shrinks one that fails on new groups to nothing.
        goal = self.held.goal
        if self.held.has_few_groups and goal.has_classes and False in goal.methods:
            found += self._untuned(next(iter(starts)).scaling)
        return [own for own in found if own.member.exact in goal.methods]

    def _untuned(self, scaling: str) -> Iterator[Candidate]:
        """Yield members whose alpha needs no folds: plain, and smoothed along ordered modes.

        With few groups the folds' choice of alpha is mostly chance, and these members hedge it.
        """
        prepared = self.prepared
        for geometry in dict.fromkeys(first_grid(scaling, prepared.spread, prepared.mode_sets)[:2]):
            maker = prepared.features(geometry)
            if isinstance(whole := maker(prepared.whole), ClosedForm):
                rung = prepared.fitter.likeliest(whole, self.held.n_effective)
                features = list(map(maker, self.held.training))
                tuned = prepared.fitter.tune(features, self.held, False, fixed=rung)
                yield replace(self._candidate(Member(geometry), tuned), is_untuned=True)

    def _screened(self) -> tuple[list[Candidate], dict[Geometry, Tuned]]:
        """Return least-squares candidates, and the best geometry and the plain one, as tuned."""
        prepared, held = self.prepared, self.held
        plain, rows = Geometry.plain(len(prepared.spread.shape)), self._screened_rows()
        some = held.take(rows, _SCREENED_FOLDS) if len(rows) < prepared.X.shape[0] else None
        X = prepared.X if some is None else prepared.X.take(rows)
        fitter = replace(prepared.fitter, goal=(some or held).goal)
        found: list[Candidate] = []
        known: dict[Geometry, Tuned] = {}

        def tune(geometry: Geometry, best: Geometry) -> float:
            steps = prepared.spread.steps(geometry)
            maker = prepared.features(geometry) if some is None else feature_maker(X, steps)
            features = list(map(maker, (some or held).training))
            tuned = fitter.tune(features, some or held, False, known.get(best))
            if some is None:
                found.append(self._candidate(Member(geometry), tuned))
            # Features are large, and quick to make again.
            known[geometry] = replace(tuned, features=())
            self.progress.advance(len(features))
            return tuned.loss

        best = Screening(tune, prepared.spread, prepared.mode_sets, held.n_clusters).climb()
        starts = {}
        for geometry in dict.fromkeys([best, plain]):
            features = list(map(prepared.features(geometry), held.training))
            starts[geometry] = replace(known[geometry], features=features)
            if some is not None:
                starts[geometry] = prepared.fitter.tune(features, held, False, known[geometry])
                found.append(self._candidate(Member(geometry), starts[geometry]))
        return found, starts

    def _screened_rows(self) -> Indices:
        """Draw samples at random, and equally from all classes as far as they last."""
        goal = self.held.goal
        target = goal.stand_in.target[0]
        order = np.random.default_rng(0).permutation(target.shape[1])
        if goal.has_classes:
            places = np.sum(target[:, order].cumsum(axis=1) * target[:, order], axis=0)
            order = order[np.argsort(places, kind="stable")]
        count = np.clip(blocks.LARGE // self.prepared.X.n_entries, *_SCREENED_SAMPLES)
        return np.sort(order[:count])

    def _branch(self, geometry: Geometry, flat: Tuned, is_best: bool) -> list[Candidate]:
        """Reweight a geometry, and fit the loss itself where least squares only stands in."""
        methods, start = self.held.goal.methods, (Member(geometry), flat)
        once = last = next(self._reweightings(geometry, flat, "sparse_low_rank"))
        found = [self._candidate(*once)]
        if is_best and once[1].loss < (1 - _PROMISING) * flat.loss:
            last = start
            for step in self._reweightings(geometry, flat, "low_rank"):
                found.append(self._candidate(*step))
                is_done = step[1].loss > (1 - _LEAST_GAIN) * last[1].loss
                last = min(last, step, key=lambda own: own[1].loss)
                if is_done:
                    break
        # Exact fits are slow, so only one is made if those of least squares can be members too.
        wanted = [once, start, last]
        if False in methods:
            wanted = [once] if is_best and len(methods) > 1 else []
        for member, near in dict(wanted).items():
            exact = self.prepared.fitter.tune(near.features, self.held, True, near)
            found.append(self._candidate(replace(member, exact=True), exact))
            self.progress.advance(len(exact.fits))
        return found

    def _reweightings(
        self, geometry: Geometry, tuned: Tuned, prior: str
    ) -> Iterator[tuple[Member, Tuned]]:
        """Yield each step. A fold's prior is learnt from its own fit, so its score stays honest."""
        prepared, member = self.prepared, Member(geometry, prior)
        for _ in range(_MOST_STEPS):
            pairs = zip(tuned.features, tuned.fits, strict=True)
            features = [prepared.reweighted(geometry, prior, *pair) for pair in pairs]
            member = member.followed_by(tuned)
            tuned = prepared.fitter.tune(features, self.held, False, tuned)
            self.progress.advance(len(features))
            yield member, tuned

    def _candidate(self, member: Member, tuned: Tuned) -> Candidate:
        fitter, pairs = self.prepared.fitter, list(zip(tuned.features, tuned.fits, strict=True))
        predictors = [fitter.predictor(own, tuned.exact, fit) for own, fit in pairs]
        return Candidate(
            replace(member.followed_by(tuned), gain=tuned.gain),
            tuned.loss,
            [own.expansion(p.beta) for own, p in zip(tuned.features, predictors, strict=True)],
            np.array([p.offsets for p in predictors]),
            np.array([p.z for p in predictors]),
        )
