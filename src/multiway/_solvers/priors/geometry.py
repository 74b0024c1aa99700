"""Priors that need no labels: scaling, whitening and smoothing of the samples.

A ridge penalty on samples that a matrix R has mapped is the prior covariance `R'R` of the
coefficients.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from multiway._algebra import maps
from multiway._algebra.maps import Factors, Step
from multiway._algebra.tensors import slice_sums
from multiway._base.types import Floats, Shape
from multiway._data import blocks
from multiway._solvers.priors import constants

SCALINGS = ("none", "slices", "entries")
_LEADING_AXES = 64
# The order of a mode is told from at least this many samples, if the pilot has them.
_FOR_ORDER = 64


class Geometry(NamedTuple):
    """A choice of map. Its steps are taken in this order."""

    scaling: str
    """One of `SCALINGS`: what is brought to a common variance."""
    whitening: tuple[float, ...]
    """For each mode, 1 undoes its correlations, 2 does so twice, and less than 0 stresses them."""
    smoothing: tuple[float, ...]
    """For each mode, the length in entries over which it is smoothed."""

    @classmethod
    def plain(cls, order: int, scaling: str = "none") -> Geometry:
        return cls(scaling, (0.0,) * order, (0.0,) * order)

    def with_setting(self, name: str, modes: Sequence[int], value: float) -> Geometry:
        """Return the geometry with another whitening or smoothing of some modes."""
        values = enumerate(getattr(self, name))
        changed: dict[str, Any] = {name: tuple(value if k in modes else old for k, old in values)}
        return self._replace(**changed)

    def n_changes(self, mode_sets: Sequence[tuple[int, ...]]) -> int:
        """Count the settings that are not plain. A set of modes shares its settings."""
        settings = self.whitening, self.smoothing
        along = (setting[modes[0]] for setting in settings for modes in mode_sets)
        return (self.scaling != "none") + sum(map(bool, along))

    def phrases(self, names: Sequence[str]) -> list[str]:
        """Say what is done, to modes that have these names or, without any, their numbers."""
        phrases = [] if self.scaling == "none" else [f"{self.scaling} scaled to equal variance"]
        for mode, (power, length) in enumerate(zip(self.whitening, self.smoothing, strict=True)):
            name, done = names[mode] if names else f"mode {mode}", []
            if power < 0:
                done += ["weighted to its main components"]
            elif power == 1:
                done += ["whitened"]
            elif power > 0:
                done += ["partly whitened" if power < 1 else "strongly whitened"]
            if length:
                done += [f"smoothed over {length:g} points"]
            phrases += [f"{name} {' and '.join(done)}"] if done else []
        return phrases


class ModeCovariances:
    """How samples vary: entry by entry, and along each mode.

    `variances` are those of all the samples. `pilot` holds a few of them, each times the root
    of its relative weight. The modes `on_a_scale`, such as of seconds, are known to be ordered.
    """

    def __init__(self, variances: Floats, pilot: Floats, on_a_scale: Collection[int] = ()) -> None:
        self.shape: Shape = variances.shape
        self.modes = [mode for mode, size in enumerate(self.shape) if size > 1]
        self._variances, self.pilot, self._on_a_scale = variances, pilot, on_a_scale
        self._spectra: dict[tuple[str, int], tuple[Floats, Floats]] = {}
        self.steps, self.is_ordered = cache(self._steps), cache(self._is_ordered)

    def _steps(self, geometry: Geometry) -> list[Step]:
        steps = self._scaling(geometry.scaling)
        for mode in self.modes:
            power, length = geometry.whitening[mode], geometry.smoothing[mode]
            if power:
                values, vectors = self._spectrum(geometry.scaling, mode)
                steps.append(maps.stretch(mode, vectors, values ** (-power / 2)))
            if length:
                steps.append(maps.smoother(mode, self.shape[mode], length))
        return maps.merged(steps)

    def metric(self, power: float) -> list[Step]:
        """Map coefficients so that their length is about that of their predictions; or back.

        `power` is 1 or -1. Each step acts on one mode at a time, and so keeps multilinear ranks.
        """
        whitening = tuple(-power if len(self.modes) > 1 else 0.0 for _ in self.shape)
        _, *along_modes = self.steps(Geometry("slices", whitening, (0.0,) * len(self.shape)))
        return [Factors(self._slice_factors**-power), *along_modes][:: int(power)]

    def _is_ordered(self, mode: int) -> bool:
        """Tell whether neighbours along a mode are more alike than other pairs."""
        size = self.shape[mode]
        if size < constants.SHORTEST_SMOOTHED or mode in self._on_a_scale:
            return size >= constants.SHORTEST_SMOOTHED
        rows = maps.fibres(
            self.pilot[: max(_FOR_ORDER, blocks.CACHE // self._variances.size)], mode
        )
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
        rows = rows[lengths > 0] / lengths[lengths > 0, None]
        if len(rows) < constants.SHORTEST_SMOOTHED:
            return False
        # Differences, unlike correlations, are blind to an offset that a whole fibre shares.
        near = np.square(np.diff(rows, axis=0)).sum(axis=1).mean()
        return bool(near < constants.ORDERED * 2 * rows.var(axis=0, ddof=1).sum())

    def _scaling(self, scaling: str) -> list[Step]:
        if scaling == "none":
            return []
        return [Factors(self._slice_factors if scaling == "slices" else self._entry_factors)]

    @cached_property
    def _entry_factors(self) -> Floats:
        """Return what brings entries to one variance, whatever their units.

        If one sample makes most of an entry's variance, as at the border of an image, new samples
        could be far larger there. Such an entry counts as varying at least a little.
        """
        varies = self._variances > 0
        variances = np.where(varies, self._variances, 1.0)
        squares = np.square(self.pilot * (variances**-0.5).astype(self.pilot.dtype))
        is_sparse = 2 * squares.max(axis=0) > squares.sum(axis=0)
        floor = constants.FLOOR * self._variances.sum() / max(varies.sum(), 1)
        return np.asarray((variances + floor * is_sparse) ** -0.5 * varies)

    @cached_property
    def _slice_factors(self) -> Floats:
        """Return a product of one factor for each slice of each mode, whatever a slice's unit."""
        varies = self._variances > 0
        logs, squares = np.log(np.where(varies, self._variances, 1.0)), np.ones(self.shape)

        def slice_means(values: Floats, mode: int) -> Floats:
            return slice_sums(values * varies, mode) / np.maximum(slice_sums(varies, mode), 1)

        # Geometric means remove the units exactly. Arithmetic ones then respect the large entries.
        for mode in self.modes:
            squares = squares * np.exp(-slice_means(logs + np.log(squares), mode))
        for mode in 5 * self.modes:
            means = slice_means(self._variances * squares, mode)
            squares = squares / np.where(means > 0, means, 1.0)
        return np.sqrt(squares)

    def _spectrum(self, scaling: str, mode: int) -> tuple[Floats, Floats]:
        """Return a mode's shrunk variances and their axes; the variance along any others is 1."""
        if (scaling, mode) not in self._spectra:
            pilot, size = maps.applied(self._scaling(scaling), self.pilot), self.shape[mode]
            total = float(np.vdot(pilot, pilot)) or 1.0
            if size > maps.LONG_MODE:
                values, vectors = _leading_axes(maps.fibres(pilot, mode))
                rest = max(total - values.sum(), 0) / (size - len(values))
            else:
                values, vectors = maps.principal_axes(pilot, mode)
                rest = 0.0 if len(values) < size else total / size
            relative = np.append(values, rest) * size / total
            shrunk = (1 - constants.FLOOR) * relative + constants.FLOOR
            self._spectra[scaling, mode] = shrunk[:-1] / shrunk[-1], vectors
        return self._spectra[scaling, mode]


def _leading_axes(columns: Floats) -> tuple[Floats, Floats]:
    """Return the largest eigenvalues of `columns @ columns.T`, by subspace iteration."""
    # Keep ten fibres or more for each axis: further axes would fit the noise of these samples.
    count = int(np.clip(columns.shape[1] // 10, 1, _LEADING_AXES))
    basis = maps.leading_span(columns, count)
    along = (basis.T @ columns).astype(np.float64)
    values, vectors = np.linalg.eigh(along @ along.T)
    return np.maximum(values, 0), np.linalg.qr(basis @ vectors).Q
