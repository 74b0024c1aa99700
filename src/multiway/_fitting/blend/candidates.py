"""Finding the members that a blend may have, each tuned and fitted on every fold."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from multiway._base.parallel import run_tasks
from multiway._base.progress import Progress
from multiway._base.types import Floats
from multiway._fitting.blend.centred import CentredData
from multiway._fitting.blend.fitter import TunedMember
from multiway._fitting.blend.members import Member
from multiway._fitting.blend.screening import first_grid, screen
from multiway._fitting.blend.target import HeldOut, Method
from multiway._solvers.priors import constants
from multiway._solvers.priors.features import Expansion, Features
from multiway._solvers.priors.geometry import Geometry

_MOST_STEPS = 25


@dataclass(frozen=True)
class Candidate:
    """A member on each fold, before its gain. `z` is as in `Target`, for all the samples."""

    member: Member
    loss: float
    coefs: list[Expansion]
    offsets: Floats
    z: Floats


@dataclass(frozen=True)
class Brief:
    """Asks for a short search, with no geometry but one of `SCALINGS`."""

    scaling: str | None
    """None tries the entries both as they are and standardised."""
    rival_saving: float
    """The share of a constant's loss that another model saves on the same folds."""


FLAT = Brief(None, math.inf)
"""Ridge regression on the flattened samples: no reweighting, and no cut of the ranks."""


@dataclass(frozen=True)
class Exploration:
    """Screens the geometries, and then reweights the best one and the plain one."""

    centred: CentredData
    held: HeldOut
    progress: Progress

    def candidates(self, n_jobs: int | None) -> list[Candidate]:
        tasks = [(*start, index == 0) for index, start in enumerate(self._starts().items())]
        branches = run_tasks(Exploration._branch, self, tasks, n_jobs=n_jobs, portable=False)
        return [self._candidate(*step) for branch in branches for step in branch]

    def brief(self, brief: Brief) -> list[Candidate]:
        """Return a member in one geometry and, if it is in reach of the rival, its reweighting."""
        if brief.scaling is None:
            scaled = (replace(brief, scaling=scaling) for scaling in ("none", "entries"))
            return [candidate for each in scaled for candidate in self.brief(each)]
        held, fitter = self.held, self.centred.fitter
        geometry = Geometry.plain(len(self.centred.covariances.shape), brief.scaling)
        features = self.centred.features(geometry, held.training)
        flat = fitter.settled(fitter.tune(features, held, Method.LEAST_SQUARES), held)
        steps = [(Member(geometry), flat)]
        if 1 - flat.loss / (held.null_loss or 1.0) >= constants.IN_REACH * brief.rival_saving:
            steps.append(next(self._reweightings(geometry, flat, "sparse_low_rank")))
        if Method.LEAST_SQUARES not in held.target.methods:
            steps = [self._by_newton(*step) for step in steps]
        return [self._candidate(*step) for step in steps]

    def hedges(self, blocks: HeldOut, scaling: str) -> list[Candidate]:
        """Return a plain and a smoothed member, whose alphas are tuned on blocks of all groups.

        With few groups, the folds' choices are mostly chance. Their calibration still shrinks a
        discriminant that fails on a new group to nothing.
        """
        centred, fitter, method = self.centred, self.centred.fitter, Method.LEAST_SQUARES
        candidates = []
        for geometry in dict.fromkeys(
            first_grid(scaling, centred.covariances, centred.mode_sets)[:2]
        ):
            tuned = fitter.tune(centred.features(geometry, blocks.training), blocks, method)
            alpha, folds = fitter.settled(tuned, blocks).alpha, self.held.training
            features = [
                fitter.solve(each, method, alpha)[0] for each in centred.features(geometry, folds)
            ]
            judged = fitter.tune(features, self.held, method, only=alpha)
            candidates.append(self._candidate(Member(geometry), judged))
        return candidates

    def _starts(self) -> dict[Geometry, TunedMember]:
        """Return the best geometry and perhaps the plain one, as least squares tuned them."""
        best, fitted = screen(self.centred, self.held, self.progress)
        plain = Geometry.plain(len(best.whitening))
        saved = {geometry: self.held.null_loss - tuned.loss for geometry, tuned in fitted.items()}
        if saved[plain] < constants.IN_REACH * saved[best]:
            return {best: fitted[best]}
        return {best: fitted[best], plain: fitted[plain]}

    def _branch(
        self, geometry: Geometry, flat: TunedMember, is_best: bool
    ) -> list[tuple[Member, TunedMember]]:
        """Reweight a geometry, and fit the loss itself where least squares only stands in."""
        methods = self.held.target.methods
        once = next(self._reweightings(geometry, flat, "sparse_low_rank"))
        steps = [(Member(geometry), flat), once] if is_best else [once]
        if is_best and once[1].loss < (1 - constants.PROMISING) * flat.loss:
            best = steps[0]
            for step in self._reweightings(geometry, flat, "low_rank"):
                is_worth_more = step[1].loss < (1 - constants.WORTH_A_STEP) * best[1].loss
                best = min(best, step, key=lambda step: step[1].loss)
                if not is_worth_more:
                    break
            if best is not steps[0]:
                steps.append(best)
        if Method.LEAST_SQUARES not in methods:
            return [self._by_newton(*step) for step in steps]
        # Newton's method is slow, so it adds one member at most to those of least squares.
        return [*steps, self._by_newton(*once)] if is_best and Method.NEWTON in methods else steps

    def _by_newton(self, member: Member, near: TunedMember) -> tuple[Member, TunedMember]:
        return member, self._tuned(near.features, Method.NEWTON, near)

    def _reweightings(
        self, geometry: Geometry, tuned: TunedMember, prior: str
    ) -> Iterator[tuple[Member, TunedMember]]:
        """Yield each step. A fold's prior is learnt from its own fit, so its score stays honest."""
        member = Member(geometry, prior)
        for _ in range(_MOST_STEPS):
            features = self.centred.reweighted(geometry, prior, tuned.features, tuned.fits)
            member = member.followed_by(tuned.alpha)
            tuned = self._tuned(features, Method.LEAST_SQUARES, tuned)
            yield member, tuned

    def _tuned(
        self, features: Sequence[Features], method: Method, near: TunedMember
    ) -> TunedMember:
        fitter = self.centred.fitter
        tuned = fitter.settled(fitter.tune(features, self.held, method, near), self.held, near)
        self.progress.advance(len(features))
        return tuned

    def _candidate(self, member: Member, tuned: TunedMember) -> Candidate:
        fitter, pairs = self.centred.fitter, list(zip(tuned.features, tuned.fits, strict=True))
        predictors = [fitter.predictor(fold, tuned.method, fit) for fold, fit in pairs]
        return Candidate(
            replace(member.followed_by(tuned.alpha), method=tuned.method, gain=tuned.gain),
            tuned.loss,
            [fold.expansion(p.beta) for fold, p in zip(tuned.features, predictors, strict=True)],
            np.array([p.offsets for p in predictors]),
            np.array([p.z for p in predictors]),
        )
