"""Priors that need no labels: scaling, whitening and smoothing of the samples.

A ridge penalty on samples that a matrix R has mapped is the prior covariance `R'R` of the
coefficients.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from multiway._algebra import maps
from multiway._algebra.maps import Factors, Step
from multiway._base.types import Floats, Shape

SCALINGS = ("none", "slices", "entries")
_SHORTEST_SMOOTHED = 5
# This share of the mean variance is added to every other, so that no noise is amplified unduly.
_FLOOR = 0.1
# A mode is ordered if neighbours correlate this much more than other pairs do.
_ORDERED = 0.15
_LEADING_AXES = 64
# Variances that differ by this factor are in different units, so their mean is no floor for them.
_OTHER_UNITS = 1e-8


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

    def n_changes(self, mode_sets: Sequence[tuple[int, ...]]) -> int:
        """Count the settings that are not plain. A set of modes shares its settings."""
        settings = self.whitening, self.smoothing
        along = (setting[modes[0]] for setting in settings for modes in mode_sets)
        return (self.scaling != "none") + sum(map(bool, along))

    def phrases(self, names: Sequence[str] = ()) -> list[str]:
        """Say what is done, to modes that have these names."""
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
    of its weight.
    """

    def __init__(self, variances: Floats, pilot: Floats) -> None:
        self.shape: Shape = variances.shape
        self.modes = [mode for mode, size in enumerate(self.shape) if size > 1]
        self._variances, self._pilot = variances, pilot
        self._spectra: dict[tuple[str, int], tuple[Floats, Floats]] = {}
        self.steps = cache(self._steps)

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

    def is_ordered(self, mode: int) -> bool:
        """Tell whether neighbours along a mode are more alike than other pairs."""
        size = self.shape[mode]
        if size < _SHORTEST_SMOOTHED:
            return False
        rows = maps.fibres(self._pilot, mode)
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
        rows = rows / np.where(lengths > 0, lengths, 1)
        near, total = float(np.vdot(rows[1:], rows[:-1])), rows.sum(axis=0)
        others = (total @ total - np.count_nonzero(lengths)) / 2 - near
        return bool(near / (size - 1) - others / ((size - 1) * (size - 2) / 2) > _ORDERED)

    def _scaling(self, scaling: str) -> list[Step]:
        if scaling == "none":
            return []
        return [Factors(self._slice_factors if scaling == "slices" else self._entry_factors)]

    @cached_property
    def _entry_factors(self) -> Floats:
        varied = self._variances[self._variances > 0] if self._variances.any() else np.ones(1)
        typical = varied.min() if varied.min() < _OTHER_UNITS * varied.max() else varied.mean()
        return np.asarray((self._variances + _FLOOR * typical) ** -0.5 * (self._variances > 0))

    @cached_property
    def _slice_factors(self) -> Floats:
        """Return a product of one factor for each slice of each mode, whatever a slice's unit."""
        varies = self._variances > 0
        logs, squares = np.log(np.where(varies, self._variances, 1.0)), np.ones(self.shape)

        def slice_means(values: Floats, mode: int) -> Floats:
            others = tuple(axis for axis in range(len(self.shape)) if axis != mode)
            counts = np.maximum(varies.sum(axis=others, keepdims=True), 1)
            return np.asarray(np.sum(values * varies, axis=others, keepdims=True) / counts)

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
            pilot, size = maps.applied(self._scaling(scaling), self._pilot), self.shape[mode]
            total = float(np.vdot(pilot, pilot)) or 1.0
            if size > maps.LONG_MODE:
                values, vectors = _leading_axes(maps.fibres(pilot, mode))
                rest = max(total - values.sum(), 0) / (size - len(values))
            else:
                values, vectors = maps.principal_axes(pilot, mode)
                rest = 0.0 if len(values) < size else total / size
            shrunk = (1 - _FLOOR) * np.append(values, rest) * size / total + _FLOOR
            self._spectra[scaling, mode] = shrunk[:-1] / shrunk[-1], vectors
        return self._spectra[scaling, mode]


def _leading_axes(columns: Floats) -> tuple[Floats, Floats]:
    """Return the largest eigenvalues of `columns @ columns.T`, by subspace iteration."""
    # Keep ten fibres or more for each axis: further axes would fit the noise of these samples.
    count = int(np.clip(columns.shape[1] // 10, 1, _LEADING_AXES))
    basis = np.random.default_rng(0).normal(size=(len(columns), count)).astype(columns.dtype)
    for _ in range(2):
        basis = np.linalg.qr(columns @ (columns.T @ basis)).Q
    along = (basis.T @ columns).astype(np.float64)
    values, vectors = np.linalg.eigh(along @ along.T)
    return np.maximum(values, 0), np.linalg.qr(basis @ vectors).Q
