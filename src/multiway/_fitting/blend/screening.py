"""Choosing a geometry, one setting at a time. The formula may propose, but exact fits decide."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from multiway._base.progress import Progress
from multiway._fitting.blend.centred import CentredData
from multiway._fitting.blend.fitter import TunedMember
from multiway._fitting.blend.target import HeldOut, Method
from multiway._solvers.priors import constants
from multiway._solvers.priors.geometry import SCALINGS, Geometry, ModeCovariances


def screen(
    centred: CentredData, held: HeldOut, progress: Progress
) -> tuple[Geometry, dict[Geometry, TunedMember]]:
    """Return the best geometry, and exact fits of a few, among them that and the plain one."""
    fitter, plain = centred.fitter, Geometry.plain(len(centred.covariances.shape))
    proposed: dict[Geometry, TunedMember] = {}

    def propose(geometry: Geometry, near: TunedMember | None) -> TunedMember:
        features = centred.features(geometry, held.training)
        if geometry not in proposed:
            tuned = fitter.tune(features, held, Method.LEAST_SQUARES, near)
            # Features are large, and quick to make again.
            proposed[geometry] = replace(tuned, features=())
            progress.advance(len(features))
        return replace(proposed[geometry], features=features)

    exact = {plain: fitter.settled(propose(plain, None), held)}
    # Where samples lie near a few patterns, the formula cannot even rank the geometries.
    misleads = exact[plain].loss < (1 - constants.MISLEADING) * proposed[plain].loss

    def loss(geometry: Geometry, best: Geometry) -> float:
        if geometry == plain:
            return (exact if misleads else proposed)[plain].loss
        tuned = propose(geometry, proposed[best])
        return (fitter.settled(tuned, held, exact[plain]) if misleads else tuned).loss

    climb = Climb(loss, centred.covariances, centred.mode_sets, held.n_clusters)
    count = 1 if misleads or centred.has_closed_form else constants.SHORTLIST
    for geometry in climb.ranked()[:count]:
        if geometry != plain:
            exact[geometry] = fitter.settled(propose(geometry, None), held, exact[plain])
    return min(exact, key=lambda each: climb.penalised(each, exact[each].loss)), exact


def first_grid(
    scaling: str, covariances: ModeCovariances, sets: Sequence[tuple[int, ...]]
) -> list[Geometry]:
    """Return the geometries that a climb starts from. The last has all of their settings.

    Whitening may pay only together with smoothing, which single steps would miss. The longest
    ordered modes are smoothed, since those are of times, wavelengths or pixels more often than of
    channels.
    """
    shape = covariances.shape
    candidates = [modes for modes in sets if any(map(covariances.is_ordered, modes))]
    longest = max((shape[modes[0]] for modes in candidates), default=0)
    smoothed = {mode for modes in candidates for mode in modes if shape[mode] == longest}
    ordered = [mode in smoothed for mode in range(len(shape))]
    varied = [mode in covariances.modes for mode in range(len(shape))]
    return [
        Geometry(scaling, tuple(power * v for v in varied), tuple(by * o for o in ordered))
        # With one mode, whitening would only repeat what ridge regression does itself.
        for power in ((0.0, 1.0) if len(covariances.modes) > 1 else (0.0,))
        for by in (0.0, 4.0)
    ]


class Climb:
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
        self._least_gain = 1 / float(np.clip(n_clusters, *constants.CLUSTERS))

    def ranked(self) -> list[Geometry]:
        """Climb, and return the geometries that were tried, the best first."""
        covariances, order = self._covariances, self._order
        self._try(Geometry.plain(order), Geometry.plain(order, "entries"))
        grid = first_grid(self._best.scaling, covariances, self._sets)
        self._try(*grid)
        for modes in self._sets:
            if grid[-1].whitening[modes[0]]:
                self._walk("whitening", modes)
            if any(map(covariances.is_ordered, modes)):
                self._walk("smoothing", modes)
        # Scaling slices is much like scaling entries, so it waits until that has paid.
        others = ("entries",) if self._best.scaling == "none" else SCALINGS
        self._try(*(self._best._replace(scaling=other) for other in others))
        return sorted(self.losses, key=lambda each: (each != self._best, self._penalised(each)))

    def _walk(self, name: str, modes: tuple[int, ...]) -> None:
        """Go up or else down the ladder of one setting, for as long as the loss clearly falls."""
        ladder, origin = getattr(constants, name.upper()), self._best
        start = ladder.index(getattr(origin, name)[modes[0]])
        for rungs in (ladder[start + 1 :], ladder[:start][::-1]):
            losses = [self.losses[origin]]
            for rung in rungs:
                geometry = origin.with_setting(name, modes, rung)
                self._try(geometry)
                losses.append(self.losses[geometry])
                if losses[-1] * (1 + self._least_gain / 2) >= losses[-2]:
                    break
            if min(losses) < losses[0]:
                return

    def _try(self, *geometries: Geometry) -> None:
        for geometry in geometries:
            if geometry not in self.losses:
                self.losses[geometry] = self._tune(geometry, self._best)
        best = min(geometries, key=self._penalised)
        if self._penalised(best) < (1 - 1e-9) * self._penalised(self._best):
            self._best = best

    def _penalised(self, geometry: Geometry) -> float:
        return self.penalised(geometry, self.losses[geometry])

    def penalised(self, geometry: Geometry, loss: float) -> float:
        """Return a geometry's loss, raised for each of its settings."""
        return loss * (1 + self._least_gain) ** geometry.n_changes(self._sets)
