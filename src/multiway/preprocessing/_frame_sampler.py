"""Clips of any length and size, as tensors of one shape."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import check_scalar

from multiway._base.threads import single_threaded_blas
from multiway._base.types import Floats, Indices, Values
from multiway._data.axes import Axes, Axis, is_time
from multiway._data.columns import to_host
from multiway._data.labelled import Labelling, labelled, split_labels
from multiway._data.wrapping import aligned, wrap
from multiway.preprocessing._transformer import TensorTransformer

_LUMA = np.array([0.299, 0.587, 0.114])  # of red, green and blue: ITU-R BT.601


class FrameSampler(TensorTransformer):
    """Take frames at equal intervals from each clip, and resize them.

    Maps clips, which may differ in length and in frame size, to one array
    `(n_clips, height, width, n_frames)`. Each new pixel is the mean of the area that it covers,
    so fine detail does not alias. Values keep their units. Nothing is learned, so `transform`
    needs no `fit`. The modes of the result are named "row", "column" and "frame".

    A frame is `(height, width)`, or `(height, width, channels)` with 1, 3 (RGB) or 4 (RGBA)
    channels. Colour becomes grey, `0.299 R + 0.587 G + 0.114 B`; alpha is ignored.

    Parameters
    ----------
    n_frames : int
        The number of frames to take: those nearest to equally spaced times from the first frame
        to the last, or the middle one for 1. A clip with fewer frames has some repeated.
    size : int or (height, width)
        The size of the new frames; an integer makes them square. The whole frame is stretched
        to it, and nothing is cropped.
    frame_axis : int, default=-1
        The axis of time within one clip, so not counting the axis of samples. Use 0 for clips
        of shape `(frames, height, width)` or `(frames, height, width, 3)`.

    Attributes
    ----------
    axes_ : tuple of Axis or None
        What each mode of a clip means, if X was one labelled array. New clips are matched by the
        names alone, since they may have any size.

    Examples
    --------
    >>> import numpy as np
    >>> clips = [np.zeros((48, 64, 30)), np.zeros((240, 320, 75))]
    >>> FrameSampler(10, 20).fit_transform(clips).shape
    (2, 20, 20, 10)
    """

    def __init__(self, n_frames: int, size: int | tuple[int, int], frame_axis: int = -1) -> None:
        self.n_frames = n_frames
        self.size = size
        self.frame_axis = frame_axis

    def fit(self, X: Any, y: object = None) -> Self:
        """Check the parameters, and clips such as `transform` takes; y is ignored."""
        self._output_shape()
        X, labelling = self._split(X)
        for _ in _checked_clips(X, self.frame_axis):
            pass
        self.axes_ = labelling.axes
        return self

    @single_threaded_blas
    def transform(self, X: Any) -> Any:
        """Sample and resize the frames, in float64.

        X is an array of clips along its first axis, or a list or an object array of clips.
        """
        height, width, n_frames = self._output_shape()
        X, labelling = self._split(X, getattr(self, "axes_", None))
        tensors = np.empty((len(X), height, width, n_frames))
        for tensor, clip in zip(tensors, _checked_clips(X, self.frame_axis), strict=True):
            rows = _area_weights(height, clip.shape[1])
            columns = _area_weights(width, clip.shape[2])
            for position, time in enumerate(frame_indices(n_frames, len(clip))):
                tensor[..., position] = rows @ _grey(clip[time]) @ columns.T
        axes = labelling.axes and self._output_axes(labelling.axes)
        return labelled(tensors, replace(labelling, axes=axes))

    def _output_axes(self, axes: Axes | None) -> Axes:
        return Axis("row"), Axis("column"), Axis("frame")

    def _split(self, X: Any, fitted: Axes | None = None) -> tuple[Any, Labelling]:
        """Return the clips, with their modes in the fitted order, and their labelling."""
        labelling = Labelling()
        if not isinstance(X, (list, tuple)):
            if fitted is not None:
                X = aligned(X, tuple(Axis(axis.name) for axis in fitted))
            X, labelling = split_labels(X)
        if isinstance(X, (str, Mapping)) or not hasattr(X, "__len__"):
            raise TypeError(f"X must be an array or a list of clips, not {type(X).__name__}.")
        if len(X) == 0:
            raise ValueError("X holds no clips.")
        axes = labelling.axes or ()
        times = [k for k, axis in enumerate(axes) if is_time(axis) or axis.name == "frame"]
        if times and self.frame_axis % len(axes) not in times:
            raise ValueError(
                f"frame_axis is {self.frame_axis}, but the clips have their frames along "
                f"{axes[times[0]].name or 'another mode'}. Pass frame_axis={times[0]}."
            )
        return X, labelling

    def _output_shape(self) -> tuple[int, int, int]:
        """Check the parameters, and return the shape of one transformed clip."""
        check_scalar(self.n_frames, "n_frames", Integral, min_val=1)
        check_scalar(self.frame_axis, "frame_axis", Integral)
        sides = list(self.size) if np.iterable(self.size) else [self.size, self.size]
        if len(sides) != 2 or not all(isinstance(s, (int, np.integer)) and s > 0 for s in sides):
            raise ValueError(
                f"size must be a positive integer or (height, width), not {self.size!r}."
            )
        return int(sides[0]), int(sides[1]), int(self.n_frames)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def _checked_clips(X: Any, frame_axis: int) -> Iterator[Values]:
    """Yield a view of each clip with time first."""
    for index, item in enumerate(X):
        try:
            clip = _check_clip(item, frame_axis, index)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Clip {index} cannot be used. {error}") from None
        yield clip


def _check_clip(item: Any, frame_axis: int, index: int) -> Values:
    clip = np.asanyarray(to_host(item))
    if clip.ndim not in (3, 4):
        message = f"It has shape {clip.shape}, but a clip has 3 axes, or 4 with colour."
        if clip.ndim == 2:
            message += " If X is a single clip, add the sample axis with X[np.newaxis] or [X]."
        raise ValueError(message)
    if not -clip.ndim <= frame_axis < clip.ndim:
        raise ValueError(
            f"It has shape {clip.shape}, so there is no frame_axis={frame_axis}: "
            "that counts within one clip, without the axis of samples."
        )
    if clip.size == 0:
        raise ValueError(f"It is empty, with shape {clip.shape}.")
    if np.ma.is_masked(clip):
        raise ValueError(f"It has masked entries. Fill them, or drop sample {index}.")
    clip = wrap(np.asarray(clip)[np.newaxis], finite=False).loaded()[0]
    if clip.dtype.kind == "f" and not np.isfinite(clip).all():
        entry = tuple(np.argwhere(~np.isfinite(clip))[0].tolist())
        raise ValueError(
            f"It has NaN or infinity, first at entry {entry}. Replace them, or drop sample {index}."
        )
    frames: Values = np.moveaxis(clip, frame_axis, 0)
    if frames.ndim == 4 and frames.shape[3] not in (1, 3, 4):
        raise ValueError(
            f"It has shape {clip.shape}, so with frame_axis={frame_axis} a frame has shape "
            f"{frames.shape[1:]}, but colour frames are (height, width, 1, 3 or 4 channels). "
            "For clips of shape (frames, height, width, 3), pass frame_axis=0."
        )
    return frames


def frame_indices(n_frames: int, length: int) -> Indices:
    """Return the frames nearest to equally spaced times; a tie goes to the later frame."""
    if n_frames == 1:
        return np.array([length // 2])
    # Integers keep ties exact.
    return (2 * (length - 1) * np.arange(n_frames) + n_frames - 1) // (2 * (n_frames - 1))


def _grey(frame: Values) -> Floats:
    pixels = np.atleast_3d(np.asarray(frame, dtype=np.float64))
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3] @ _LUMA


def _area_weights(new: int, old: int) -> Floats:
    """Return the `(new, old)` shares that the old pixels have in each new pixel of a line."""
    edges = np.arange(new + 1)[:, np.newaxis] * old / new
    covered = np.clip(edges - np.arange(old), 0.0, 1.0)
    return np.diff(covered, axis=0) * (new / old)
