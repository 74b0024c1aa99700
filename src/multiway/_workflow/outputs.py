"""The files that commands write: checking their names first, and losing no result afterwards."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from scipy.io import savemat
from sklearn.base import BaseEstimator

from multiway._report import folder
from multiway._report.swapping import Writer
from multiway._workflow.guard import Named, check_apart
from multiway.inspection._model import effective_coefficients, keeps_entries
from multiway.io._atomic import write_bytes
from multiway.io._formats.files import suffix
from multiway.io._formats.nifti import write_nifti
from multiway.io._model_files.archive import check_holds_no_data

RecordType = TypeVar("RecordType")

_NIFTI = (".nii", ".nii.gz")
_ENDINGS = {
    "--out": (".npz",),
    "--report": (".html", ".htm"),
    "--coefficients": (".npy", ".mat", *_NIFTI),
}


@dataclass(frozen=True)
class Result(Generic[RecordType]):
    """What a command found, and the files that it wrote."""

    record: RecordType
    written: tuple[Path, ...] = ()


class NotWritten(OSError):
    """The work was done, and is in `result`, but some of its files could not be written."""

    def __init__(self, message: str, result: Result[Any]) -> None:
        super().__init__(message)
        self.result = result


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """What to write about a model."""

    model: Path | None = None
    report: Path | None = None
    coefficients: Path | None = None
    results: Path | None = None
    n_resamples: int = 0

    @property
    def _files(self) -> dict[str, Path]:
        named = {"--out": self.model, "--report": self.report, "--coefficients": self.coefficients}
        return {flag: path for flag, path in named.items() if path is not None}

    def check(self, inputs: Sequence[Path]) -> Named:
        """Refuse what could not be written, before any long work. Return the files at stake."""
        paths, earlier = self._files, []
        if self.results is not None:
            folder.check(self.results, list(paths.values()))
            earlier = [("--results", path) for path in folder.earlier_files(self.results)]
            check_apart([("--results", self.results), *earlier], inputs)
        check_paths(paths, inputs, new_folder=self.results)
        for flag, path in paths.items():
            if not path.name.lower().endswith(_ENDINGS[flag]):
                raise ValueError(f"{flag} {path}: end the name in {' or '.join(_ENDINGS[flag])}.")
        if self.model is not None:
            check_holds_no_data(self.model)
        if self.n_resamples == 1:
            raise ValueError("--stability needs at least 2 resamples; 20 give a fair picture.")
        if self.n_resamples and self.report is None and self.results is None:
            raise ValueError("--stability is for a figure; add --report or --results.")
        return [*paths.items(), *earlier]

    def check_stack(self) -> None:
        if self.coefficients is not None:
            raise ValueError(
                "--coefficients: a stack has no one tensor of coefficients. --results has those of "
                "its strongest view."
            )

    def check_model(self, model: BaseEstimator, reading: Mapping[str, Any]) -> None:
        """Refuse NIfTI that would not lie on the voxels."""
        as_image = self.coefficients is not None and suffix(self.coefficients) in _NIFTI
        if as_image and (reading.get("space") is None or not keeps_entries(model)):
            raise ValueError(
                f"--coefficients {self.coefficients}: only a model of a NIfTI image's voxels can "
                "be written as NIfTI. End the name in .npy or .mat."
            )


def check_paths(
    outputs: dict[str, Path], inputs: Sequence[Path], *, new_folder: Path | None = None
) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or each other."""
    check_apart(list(outputs.items()), inputs)
    seen: dict[Path, str] = {}
    for flag, path in outputs.items():
        real = path.resolve()
        if real.is_dir():
            raise ValueError(f"{flag} {path} is a folder; give the name of a file.")
        if seen.setdefault(real, flag) != flag:
            raise ValueError(f"{seen[real]} and {flag} both name {path}; give each its own file.")
        if path.exists() and not path.is_file():
            continue
        if (
            new_folder is not None
            and not new_folder.exists()
            and real.parent == new_folder.resolve()
        ):
            continue
        if not real.parent.is_dir():
            raise ValueError(f"{flag} {path}: there is no folder {path.parent}; create it first.")
        if not os.access(real.parent, os.W_OK) or (real.exists() and not os.access(real, os.W_OK)):
            raise ValueError(f"{flag} {path}: no permission to write there; choose another place.")


def write_all(
    record: RecordType,
    *files: tuple[Path | None, Writer],
    results: tuple[Path | None, Callable[..., object]] | None = None,
) -> Result[RecordType]:
    """Write each file that has a path. One that fails stops neither the others nor the record.

    The files that lie in the folder of `results` are written as one with it.
    """
    writers = {path: write for path, write in files if path is not None}
    jobs = [([path], write) for path, write in writers.items()]
    place, write_folder = results or (None, None)
    if place is not None and write_folder is not None:
        inside = {path: write for path, write in writers.items() if folder.name_in(place, path)}
        jobs = [job for job in jobs if job[0][0] not in inside]
        jobs.append(([place, *inside], partial(write_folder, others=inside)))
    written, failures = [], []
    for paths, write in jobs:
        try:
            write(paths[0])
            written += paths
        except BrokenPipeError:
            raise
        except OSError as error:
            failures += [f"{path} was not written: {error.strerror or error}." for path in paths]
        except ValueError as error:
            failures.append(str(error))
    result = Result(record, tuple(written))
    if failures:
        raise NotWritten(" ".join(failures), result)
    return result


def write_coefficients(model: BaseEstimator, reading: Mapping[str, Any], path: Path) -> None:
    coef = effective_coefficients(model)
    if suffix(path) in _NIFTI:
        write_nifti(coef, reading["space"], path)
        return
    # Given a real file, NumPy can miss that the disk is full.
    content = io.BytesIO()
    if suffix(path) == ".npy":
        np.save(content, coef)
    else:
        savemat(content, {"coef": coef})
    write_bytes(path, content.getvalue())
