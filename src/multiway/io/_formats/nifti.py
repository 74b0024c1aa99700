"""NIfTI, Analyze and MGH images in, and coefficients out in the same space."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from multiway._base.extras import require
from multiway._data.axes import Arrangement, Axes, Axis
from multiway._data.labelled import affine_axes
from multiway.io._atomic import atomic_path
from multiway.io._formats.files import InputError, suffix, unread_kind, without_suffix
from multiway.io._formats.stored import Stored

VOLUME_SUFFIXES = (".nii", ".nii.gz", ".img", ".img.gz", ".hdr", ".hdr.gz", ".mgh", ".mgz")

# NIfTI's codes: the lower three bits of `xyzt_units` are for space, and the next three for time.
_SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}
_MM, _ALIGNED = 2, 2


def list_volume(path: Path, files: ExitStack) -> dict[str, Stored]:
    nibabel = require("nibabel", "nifti", path)
    try:
        image = nibabel.load(path, mmap=False)
        data_file = Path(image.file_map["image"].filename)
        data_file.stat()
    except (FileNotFoundError, nibabel.filebasedimages.ImageFileError):
        _check_pair(path)
        raise
    header, data = image.header, image.dataobj
    shape = tuple(map(int, data.shape))
    dtype = data.dtype if (data.slope, data.inter) == (1, 0) else np.dtype(float)
    stored = Stored(shape, dtype, lambda: np.asarray(data), data_files=(data_file,))
    if not hasattr(image, "affine"):  # CIFTI: a matrix of maps by places, and no grid
        return {"": replace(stored, axes=_cifti_axes(header))}
    affine, notes = image.affine.tolist(), []
    space = {"affine": affine, "sform_code": _ALIGNED, "qform": affine, "qform_code": 0}
    units = int(header["xyzt_units"]) if "xyzt_units" in header else _MM
    if "sform_code" in header:
        qform, code = header.get_qform(coded=True)
        space["qform"] = affine if qform is None else qform.tolist()
        space |= {"sform_code": int(header["sform_code"]), "qform_code": int(code)}
        has_orientation = bool(space["sform_code"] or code)
    else:
        has_orientation = suffix(path) in (".mgh", ".mgz") or _partner(path, ".mat").exists()
    if not has_orientation:
        notes.append("An image that declares no orientation is taken as radiological (LAS).")
    space["spatial_unit"] = units & 0b111
    axes = space_axes({**space, "shape": shape})
    if axes and len(shape) == 4:
        step = _SECONDS.get(units & 0b111000, 0) * float(header.get_zooms()[3])
        volumes = Axis("volume", step * np.arange(shape[3]), "s") if step > 0 else Axis("volume")
        axes = (*axes[:3], volumes)
    facts = {"space": space}
    return {
        "": replace(stored, usual_axis=len(shape) - 1, facts=facts, notes=tuple(notes), axes=axes)
    }


def _cifti_axes(header: Any) -> Axes:
    cifti2: Any = import_module("nibabel.cifti2")

    axes: list[Axis] = []
    for given in map(header.get_axis, sorted(header.mapped_indices)):
        if isinstance(given, cifti2.SeriesAxis):
            is_time = given.unit == "SECOND" and given.step > 0
            axis = Axis("time", given.time, "s") if is_time else Axis("series")
        elif isinstance(given, cifti2.BrainModelAxis):
            structures = tuple((name, len(part)) for name, _, part in given.iter_structures())
            axis = _grayordinates(structures, np.c_[given.vertex, given.voxel].tobytes())
        elif isinstance(given, cifti2.ParcelsAxis):
            axis = Axis("parcel", given.name)
        else:
            axis = Axis("map", given.name if len(set(given.name)) == len(given) > 1 else None)
        is_repeated = any(other.name == axis.name for other in axes)
        axes.append(replace(axis, name=f"{axis.name}_2") if is_repeated else axis)
    return tuple(axes)


# The labels take 30 times the memory of a map, so the files of a folder share them.
@lru_cache(maxsize=1)
def _grayordinates(structures: tuple[tuple[str, int], ...], places: bytes) -> Axis:
    """Label each place by its structure, and its vertex or else its voxel. The other is -1."""
    names = [name.removeprefix("CIFTI_STRUCTURE_") for name, n in structures for _ in range(n)]
    rows = np.frombuffer(places, int).reshape(-1, 4).tolist()
    indices = (",".join(str(index) for index in row if index >= 0) for row in rows)
    return Axis("grayordinate", np.array(list(map("{} {}".format, names, indices))))


def _partner(path: Path, ending: str) -> Path:
    stem = without_suffix(path.name)
    is_upper = path.name.removeprefix(stem).isupper()
    return path.with_name(stem + (ending.upper() if is_upper else ending))


def _check_pair(path: Path) -> None:
    ending = suffix(path)
    other = ending.replace(".img", ".hdr") if ".img" in ending else ending.replace(".hdr", ".img")
    if other != ending and not _partner(path, other).exists():
        remedy = f"put {_partner(path, other).name} beside it"
        raise InputError(unread_kind(path) or f"{path} is half of an Analyze pair: {remedy}.")
    foreign = unread_kind(_partner(path, ".hdr"))  # ENVI has the same pair of endings
    if foreign:
        raise InputError(foreign)


def is_sidecar(path: Path) -> bool:
    """Tell whether the file belongs to an Analyze image: its header, or SPM's affine."""
    is_part = suffix(path) in (".hdr", ".hdr.gz", ".mat")
    return is_part and any(_partner(path, ending).exists() for ending in (".img", ".img.gz"))


def space_axes(space: Mapping[str, Any]) -> Axes | None:
    """Return the axes of images of this `space`, unless their affine is degenerate."""
    return affine_axes(np.array(space["affine"]), tuple(space["shape"]), space["spatial_unit"])


def arranged_space(space: Mapping[str, Any], order: Arrangement) -> dict[str, Any]:
    """Return the space of images whose axes were swapped and flipped."""
    to_stored = np.eye(4)
    for k, (mode, entries) in enumerate(zip(order.modes[:3], order.orders, strict=False)):
        to_stored[:3, k] = np.eye(3)[mode] * (1 if entries is None else -1)
        to_stored[mode, 3] = 0 if entries is None else entries[0]
    moved = {key: (np.array(space[key]) @ to_stored).tolist() for key in ("affine", "qform")}
    return {**space, **moved, "shape": [space["shape"][mode] for mode in order.modes]}


def write_nifti(array: ArrayLike, space: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write coefficients in the `space` of the samples. Several outputs become its volumes."""
    path, values, shape = Path(path), np.asarray(array, dtype=float), tuple(space["shape"])
    if suffix(path) not in (".nii", ".nii.gz"):
        raise InputError(f"{path} is not the name of a NIfTI image: end it in .nii or .nii.gz.")
    if values.shape[1:] == shape:
        values = np.moveaxis(values, 0, -1)
    elif values.shape != shape:
        raise InputError(
            f"{path} cannot be written: the array has shape {values.shape}, but the images had "
            f"shape {shape}. Fit the model to the images without changing their shape."
        )
    nibabel = require("nibabel", "nifti", path)
    kind = nibabel.Nifti1Image if max(values.shape) < 2**15 else nibabel.Nifti2Image
    image = kind(values, None)
    image.set_qform(np.array(space["qform"]), space["qform_code"])
    image.set_sform(np.array(space["affine"]), space["sform_code"])
    image.header["xyzt_units"] = space["spatial_unit"]
    with atomic_path(path) as temporary:
        nibabel.save(image, temporary)
