"""Bringing the contents of an older model file up to date, so that no other code knows its age.

Each module here is one step, listed below. A step sees every file that is older than today's
format, and leaves alone what needs no change.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sklearn.utils.validation import check_is_fitted

from multiway.io._model_files.archive import VERSION, Archive
from multiway.io._model_files.migration import blends, reading, record
from multiway.io._model_files.values import Decoder, SavedEstimator

_ESTIMATOR_STEPS: tuple[Callable[[SavedEstimator], SavedEstimator], ...] = (blends.upgraded,)
"""For each estimator in the file, before it is built. They may change its class too."""

_METADATA_STEPS: tuple[Callable[[dict[str, Any]], dict[str, Any]], ...] = (
    reading.upgraded,
    record.upgraded,
)
"""For the metadata that `multiway fit` wrote, which has a "run" and a "reading"."""


def current_model(archive: Archive) -> Any:
    model = _section(archive, "model")
    check_is_fitted(model)
    if archive.header["version"] > 1:
        return model
    metadata = _section(archive, "metadata")
    return reading.with_axes_and_mask(model, metadata["reading"] if _is_of_fit(metadata) else {})


def current_metadata(archive: Archive) -> dict[str, Any]:
    metadata = dict(_section(archive, "metadata"))
    if archive.header["version"] < VERSION and _is_of_fit(metadata):
        for step in _METADATA_STEPS:
            metadata = step(metadata)
    return metadata


def _section(archive: Archive, name: str) -> Any:
    def revise(saved: SavedEstimator) -> SavedEstimator:
        if archive.header["version"] < VERSION:
            for step in _ESTIMATOR_STEPS:
                saved = step(saved)
        return saved

    return Decoder(archive.read_array, revise).decode(archive.header[name])


def _is_of_fit(metadata: dict[str, Any]) -> bool:
    return all(isinstance(metadata.get(key), dict) for key in ("run", "reading"))
