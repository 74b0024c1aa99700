"""Slices of a brain image, through nilearn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, ListedColormap
from matplotlib.figure import Figure, SubFigure
from numpy.typing import ArrayLike

from multiway._base.extras import require
from multiway._base.types import Floats
from multiway._data.axes import Axis, even_step
from multiway.inspection._export import entries_of
from multiway.inspection._scales import PerSD
from multiway.plot import _canvas as canvas
from multiway.plot._canvas import DIVERGING, GREY, LITERAL, caption, get_figure, message
from multiway.plot._tensors import OWN_SCALES, Tensor, slice_norms

_MOST_CUTS, _MOST_IMAGES = 6, 9
# Over a background, colours are opaque from this share of the largest value on.
_OPAQUE = 0.4


def image_modes(axes: Sequence[Axis]) -> list[int]:
    """Return the three modes that lie in a scanner's space, or none."""
    modes = [
        mode
        for mode, axis in enumerate(axes)
        if axis.direction is not None and axis.labels is not None and axis.is_numeric
        if len(axis.labels) == 1 or even_step(axis)
    ]
    return modes if len(modes) == 3 else []


def brain_slices(
    model_or_array: Any,
    *,
    X: object = None,
    per_sd: PerSD = "auto",
    background: ArrayLike | None = None,
    fig: Figure | None = None,
) -> Figure:
    """Draw coefficients, or an activation pattern, as slices of the brain in the scanner's space.

    The image is divided into six slabs from bottom to top, and the strongest slice of each is
    shown. The left of the head is on the left. Classes, and the entries of any further mode, get a
    row each, the strongest nine at most. This needs nilearn: install `multiway[brain]`.

    Parameters
    ----------
    model_or_array : fitted estimator, Pipeline that ends in one, or labelled array
        Three of its axes have a `direction`, as those of NIfTI images do.
    X, per_sd : optional
        As in `coefficients`.
    background : array-like of a sample's shape, optional
        Drawn in grey, where the values are weak: usually `X.mean(axis=0)`. No template is assumed.
    fig : Figure, optional
        nilearn needs a whole figure, and places the panels itself.

    Examples
    --------
    >>> import nibabel
    >>> from multiway import TraceNormRegressor, io
    >>> scans = np.random.default_rng(0).normal(size=(4, 5, 2, 30))
    >>> nibabel.save(nibabel.Nifti1Image(scans, np.diag([3, 3, 3, 1])), "scans.nii")
    >>> np.savetxt("y.txt", scans[1, 2, 0])
    >>> data = io.read_dataset("scans.nii", "y.txt")
    >>> figure = brain_slices(TraceNormRegressor().fit(data.X, data.y))
    """
    require("nilearn", "brain", "brain_slices")
    from nilearn import plotting

    tensor = Tensor.of(model_or_array, X=X, per_sd=per_sd)
    space, notes = image_modes(tensor.axes), tensor.scale_notes
    if not space:
        raise ValueError(
            "The axes do not place the values in the brain. Read the images with "
            "multiway.io.read_dataset, or use plot.coefficients."
        )
    volumes = tensor.slices(space)
    chosen = volumes.strongest(_MOST_IMAGES)
    limits, reaches = volumes.limits(chosen), volumes.reaches[chosen]
    # nilearn takes values below 1e-6 for zero, whatever their unit.
    shown = (volumes.values[chosen].T / limits).T
    affine = _affine([tensor.axes[k] for k in space])
    across, cuts = _cuts(shown, affine)
    grey = None
    if background is not None:
        anatomy = entries_of(model_or_array, background).values
        values = np.broadcast_to(anatomy, tensor.values.shape)
        mean = replace(tensor, values=values, scales=None).slices(space).values.mean(axis=0)
        grey = _image(mean / (np.abs(mean).max() or 1.0), affine)

    extents = np.delete(np.abs(affine[:3, :3]) @ shown.shape[1:], "xyz".index(across))
    n_bars = 1 if len(set(limits)) == 1 else len(shown)
    fig, rows, bars = _layout(fig, len(shown), len(cuts), n_bars, extents[1] / extents[0])
    for ax, index, volume in zip(rows, chosen, shown, strict=True):
        ax.set_title(", ".join(volumes.names(index)), fontsize="medium", **LITERAL)
        if not volume.any():
            message(ax, "All values are zero.")
            continue
        display = plotting.plot_stat_map(
            _image(volume, affine),
            bg_img=grey,
            cut_coords=cuts,
            display_mode=across,
            axes=ax,
            colorbar=False,
            annotate=False,
            black_bg=False,
            cmap=DIVERGING if grey is None else _fading_colours(),
            vmax=1.0,
            symmetric_cbar=True,
        )
        for cut, panel in display.axes.items():
            _annotate(panel.ax, across, cut)
    for ax, limit, reach in zip(bars, limits, reaches, strict=False):
        colours = ScalarMappable(CenteredNorm(0, limit), DIVERGING)
        bar = fig.colorbar(colours, cax=ax, extend="both" if limit < reach else "neither")
        canvas.finish_bar(bar, tensor.title())
    if n_bars > 1:
        notes.append(OWN_SCALES)
    if len(chosen) < len(volumes.values):
        notes.append(f"The strongest {len(chosen)} of {len(volumes.values)} images.")
    caption(fig, *notes)
    return fig


def _layout(
    fig: Figure | None, n_images: int, n_cuts: int, n_bars: int, tallness: float
) -> tuple[Figure, list[Axes], list[Axes]]:
    """Return axes for each image's cuts and for the colour bars, at places that stay fixed."""
    if isinstance(fig, SubFigure):
        raise TypeError("fig must be a whole Figure: nilearn cannot draw on a SubFigure.")
    n_columns = 1 if n_cuts > 2 or n_bars > 1 else math.ceil(math.sqrt(n_images))
    n_rows = math.ceil(n_images / n_columns)
    side = min(4.0, max(1.4, 6 / (n_cuts * n_columns)))
    # All in inches. A row has a title above it, and the cuts' places below.
    high, gap, margin = side * float(np.clip(tallness, 0.4, 1.5)), 0.6, 1.6
    width, height = side * n_cuts * n_columns + margin, (high + gap) * n_rows + 0.3
    fig = get_figure(fig, width, height)
    fig.set_layout_engine("none")
    right, bottom, top = 1 - margin / width, gap / height, 1 - 0.3 / height
    box = {"left": 0.01, "right": right, "bottom": bottom, "top": top}
    cells = fig.add_gridspec(n_rows, n_columns, hspace=gap / high, wspace=0.06, **box)
    rows = [fig.add_subplot(cells[index]) for index in range(n_images)]
    spans = [(bottom, top)] if n_bars == 1 else [ax.get_position().intervaly for ax in rows]
    bars = []
    for low, high in spans:
        tall = min(high - low, 2.4 / height)
        place = right + 0.15 / width, (low + high - tall) / 2, 0.14 / width, tall
        bars.append(fig.add_axes(place))
    return fig, rows, bars


def _fading_colours() -> ListedColormap:
    values = np.linspace(-1, 1, 255)
    colours = colormaps[DIVERGING]((values + 1) / 2)
    colours[:, 3] = np.minimum(1, np.abs(values) / _OPAQUE)
    return ListedColormap(colours)


def _annotate(ax: Axes, across: str, cut: float) -> None:
    """Write below a slice, since nilearn's own labels would cover a slab that fills its panel."""
    style: dict[str, Any] = {"va": "top", "fontsize": "small", "transform": ax.transAxes}
    ax.text(0.5, -0.02, f"{across} = {round(cut)} mm", ha="center", **style)
    for place, side in ((0.05, "L"), (0.95, "R")) if across != "x" else ():
        ax.text(place, -0.02, side, ha="center", color=GREY, **style)


def _image(volume: Floats, affine: Floats) -> Any:
    """Return an image along the scanner's axes. nilearn's smooth resampling would ring."""
    from nilearn.image import reorder_img

    nibabel = require("nibabel", "brain", "brain_slices")
    return reorder_img(nibabel.Nifti1Image(volume, affine), resample="nearest")


def _affine(axes: Sequence[Axis]) -> Floats:
    """Return the map from indices to places. A lone slice is as thick as its voxels are wide."""
    steps = [even_step(axis) for axis in axes]
    width = min((abs(step) for step in steps if step), default=1.0)
    directions = np.array([axis.direction for axis in axes], np.float64).T
    affine = np.eye(4)
    affine[:3, :3] = directions * [step or width for step in steps]
    affine[:3, 3] = directions @ [np.asarray(axis.labels)[0] for axis in axes]
    return affine


def _cuts(volumes: Floats, affine: Floats) -> tuple[str, list[float]]:
    """Return the direction across the slices, and their places. A thin slab is seen face on."""
    shape = np.array(volumes.shape[1:])
    is_thin = 4 * shape.min() <= np.median(shape)
    mode = int(shape.argmin() if is_thin else np.abs(affine[2, :3]).argmax())
    across = int(np.abs(affine[:3, mode]).argmax())
    norms = slice_norms(np.moveaxis(volumes, 1 + mode, 0))
    used = np.flatnonzero(norms) if norms.any() else np.arange(len(norms))
    slabs = np.array_split(used, min(_MOST_CUTS, len(used)))
    voxels = np.tile((shape - 1) / 2, (len(slabs), 1))
    voxels[:, mode] = [slab[norms[slab].argmax()] for slab in slabs]
    return "xyz"[across], sorted((voxels @ affine[across, :3] + affine[across, 3]).tolist())
