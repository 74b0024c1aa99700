"""The Cambridge hand gesture data set, from its folders of frames."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from multiway._base.extras import require
from multiway._base.parameters import check_count, is_integer
from multiway._base.types import Values
from multiway.preprocessing._frame_sampler import FrameSampler, frame_indices

CLASS_NAMES = tuple(
    f"{hand}_{motion}"
    for hand in ("flat", "spread", "vshape")
    for motion in ("left", "right", "contract")
)


def load_cambridge_gestures(
    folder: str | os.PathLike[str],
    *,
    n_frames: int = 10,
    size: int | tuple[int, int] = 20,
    classes: Sequence[int] | None = None,
) -> Bunch:
    """Read the Cambridge hand gesture clips of Kim, Wong and Cipolla (2007) as grey tensors.

    Needs imageio: `pip install "multiway[video]"`. The layout follows public code that reads the
    data set. The loader is tested on small files built to it, and has not met the real files.

    Parameters
    ----------
    folder : path
        Holds any of the unpacked `Set1` to `Set5`, one per illumination. A frame is
        `Set1/0003/0019/frame-0000.jpg`: set, class, clip and time.
    n_frames : int, default=10
        Frames are taken at equal intervals, as by `multiway.preprocessing.FrameSampler`.
    size : int or (height, width), default=20
        Whole frames are resized to this.
    classes : sequence of int, optional
        The gestures to read, from 0 to 8; all by default. Wimalawarne, Tomioka and Sugiyama
        (2016) use `(0, 3)`: a flat and a spread hand, moving left.

    Returns
    -------
    sklearn.utils.Bunch
        X : ndarray of shape (n_clips, height, width, n_frames), from 0 to 255
        y : ndarray of shape (n_clips,), indices into `class_names`
        groups : ndarray of shape (n_clips,), the number of each clip's set
        class_names : the names of all nine gestures

    Examples
    --------
    >>> load_cambridge_gestures("downloads", n_frames=5, classes=(0, 3)).X.shape[1:]
    (20, 20, 5)
    """
    sampler = FrameSampler(check_count("n_frames", n_frames), size, frame_axis=0)
    clips = _find_clips(Path(folder), _check_classes(classes))
    return Bunch(
        X=np.concatenate([sampler.transform([_read_clip(clip, n_frames)]) for clip in clips]),
        y=np.array([int(clip.parent.name) for clip in clips]),
        groups=np.array([int(clip.parents[1].name[-1]) for clip in clips]),
        class_names=CLASS_NAMES,
    )


def _check_classes(classes: Any) -> list[int]:
    known = range(len(CLASS_NAMES))
    if classes is None:
        return list(known)
    labels = list(classes) if np.iterable(classes) else []
    if not labels or not all(is_integer(label) and label in known for label in labels):
        raise ValueError(f"classes must be a sequence of integers from 0 to 8; got {classes!r}.")
    return labels


def _find_clips(folder: Path, classes: list[int]) -> list[Path]:
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is not a folder; pass the one that holds Set1 to Set5.")
    clips = []
    for label in set(classes):
        of_class = [clip for clip in folder.glob(f"Set[1-5]/{label:04d}/[0-9]*") if clip.is_dir()]
        if not of_class:
            raise FileNotFoundError(
                f"{folder} has no clip of class {label}, such as Set1/{label:04d}/0000. "
                "Pass the folder that holds the unpacked Set1 to Set5."
            )
        clips += of_class
    return sorted(clips)


def _read_clip(clip: Path, n_frames: int) -> Values:
    """Decode only the frames that are kept."""
    files = sorted(clip.glob("frame-*.jpg"))
    if not files:
        raise FileNotFoundError(f"{clip} holds no frames, such as frame-0000.jpg.")
    kept = [files[index] for index in frame_indices(n_frames, len(files))]
    frames = [_read_frame(file) for file in kept]
    for file, frame in zip(kept, frames, strict=True):
        if frame.shape != frames[0].shape:
            raise ValueError(
                f"{file} has shape {frame.shape}, but {kept[0].name} has {frames[0].shape}."
            )
    return np.stack(frames)


def _read_frame(file: Path) -> Values:
    imread = require("imageio.v3", "video", "Reading frames").imread
    try:
        return np.asarray(imread(file, plugin="pillow"))
    except (OSError, ValueError) as error:
        raise ValueError(f"{file} cannot be read as an image: {error}") from error
