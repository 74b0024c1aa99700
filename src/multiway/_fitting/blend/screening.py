"""Searching the geometries, one setting at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from multiway._solvers.priors.geometry import SCALINGS, Geometry, ModeCovariances

_LADDERS = {
    "smoothing": (0.0, 0.7, 1.5, 4.0, 10.0, 30.0),
    "whitening": (-1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0),
}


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
