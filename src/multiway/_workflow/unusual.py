"""The samples of a fit that are unlike the others, named by their place in the user's files."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from multiway._base import memory
from multiway._base.names import first_few
from multiway._base.warnings import LeftOutSamplesWarning, warn
from multiway._fitting.blend.far_samples import left_out_text
from multiway._fitting.grouping.decision import Grouping
from multiway._report.record import Origins, Sample, Score, UnusualSample
from multiway.inspection import OutlierDetector

# For each entry of a large sample: the detector learns from 32 of them, in about five copies.
_DETECTOR_BYTES = 32 * 5 * 8.0


def fitted_detector(X: Any, grouping: Grouping) -> OutlierDetector | None:
    """Return None for samples that differ in shape, or are too few to tell what is ordinary."""
    if isinstance(X, list):
        return None
    try:
        needed = _DETECTOR_BYTES * math.prod(X.shape[1:])
        memory.require(needed, "Learning what is ordinary", "The model is not affected.")
        return OutlierDetector().fit(X, groups=grouping.units)
    except (ValueError, MemoryError) as error:
        warn(f"Unusual samples are not looked for, here or by predict. {error}")
        return None


def name_left_out(warned: Sequence[Warning], origins: Origins) -> list[int]:
    """Warn again of the samples that the fit left out, and return their indices."""
    rows: list[int] = []
    for warning in warned:
        if isinstance(warning, LeftOutSamplesWarning):
            rows += warning.rows
            places = first_few(Sample.at(row, origins).place for row in warning.rows)
            warn(left_out_text(places) if places else warning, LeftOutSamplesWarning)
    return rows


def unusual_samples(
    detector: OutlierDetector | None, left_out: list[int], score: Score | None, origins: Origins
) -> list[UnusualSample] | None:
    """Return None if none was looked for."""
    if detector is None and not left_out:
        return None
    reasons, mattering = dict.fromkeys(left_out, "far from all the others"), set(left_out)
    if detector is not None:
        reasons |= detector.unusual_
        mattering |= set(detector.gross_)
    mattering |= {error.sample for error in (score.dominant_errors if score else ())}
    return [
        UnusualSample.at(
            row, origins, reason=reasons[row], is_left_out=row in left_out, matters=row in mattering
        )
        for row in sorted(reasons)
    ]
