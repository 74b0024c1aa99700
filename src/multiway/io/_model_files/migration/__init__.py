"""Bringing the contents of an older model file up to date, so that no other code knows its age.

Each step leaves alone what needs no change.
"""

from __future__ import annotations

from typing import Any

from sklearn.utils.validation import check_is_fitted

from multiway.io._model_files.archive import Archive
from multiway.io._model_files.migration import blends, reading, record
from multiway.io._model_files.values import Decoder

# Later versions have only added to what a model may hold.
_LAST_TO_UPGRADE = 2


def current_model(archive: Archive) -> Any:
    model = _section(archive, "model")
    check_is_fitted(model)
    if archive.header["version"] > 1:
        return model
    metadata = _section(archive, "metadata")
    return reading.with_axes_and_mask(model, metadata["reading"] if is_of_fit(metadata) else {})


def current_metadata(archive: Archive) -> dict[str, Any]:
    metadata = dict(_section(archive, "metadata"))
    if archive.header["version"] <= _LAST_TO_UPGRADE and is_of_fit(metadata):
        metadata = record.upgraded(reading.upgraded(metadata))
    if archive.header["version"] < 6 and is_of_fit(metadata):
        metadata = record.with_paired_tests(metadata)
    return metadata


def _section(archive: Archive, name: str) -> Any:
    revise = (
        blends.upgraded if archive.header["version"] <= _LAST_TO_UPGRADE else lambda saved: saved
    )
    return Decoder(archive.read_array, revise).decode(archive.header[name])


def is_of_fit(metadata: dict[str, Any]) -> bool:
    """Tell whether `multiway fit` wrote the metadata."""
    run, has_reading = metadata.get("run"), isinstance(metadata.get("reading"), dict)
    return has_reading and isinstance(run, dict) and {"version", "data", "model"} <= set(run)
