"""Photographs and frames, upright and with all their bits."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from multiway._base.types import Values
from multiway.io._formats.files import InputError, suffix
from multiway.io._formats.stored import Stored

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".gif", ".pgm", ".ppm", ".webp")

_DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def list_image(path: Path, files: ExitStack) -> dict[str, Stored]:
    try:
        image = files.enter_context(Image.open(path))
    except UnidentifiedImageError:
        if suffix(path) not in (".tif", ".tiff"):
            raise
        raise InputError(
            f"{path} is not a TIFF image that Pillow reads. If it has many bands or 64-bit values, "
            "open it with tifffile, and save the array with numpy.save."
        ) from None
    # The other pictures in a camera's JPEG are previews and depth maps.
    n_pages = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    mode = image.palette.mode if image.mode == "P" and image.palette else image.mode
    is_deep, pixel = _has_deep_colour(path, image), np.asarray(Image.new(mode, (1, 1)))
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    # Pillow already gives the size of a TIFF image as it is when upright.
    is_sideways = orientation in (5, 6, 7, 8) and image.format != "TIFF"
    page = (*image.size[:: 1 if is_sideways else -1], *pixel.shape[2:])
    is_turned = orientation in range(2, 9)

    def read(prepare: Callable[[Any], None] = lambda page: None) -> Values:
        pages = []
        # Given a name, Pillow maps the file, and then scrambles a TIFF image on its side.
        with path.open("rb") as file, Image.open(file) as source:
            for index in range(n_pages):
                source.seek(index)
                prepare(source)
                upright = ImageOps.exif_transpose(source)
                is_palette = upright.mode == "P" or source.format == "GIF"
                pages.append(np.array(upright.convert(mode) if is_palette else upright))
        if len({(frame.shape, frame.dtype) for frame in pages}) > 1:
            raise InputError(f"The pages of {path} differ in size or bit depth. Save them alike.")
        return pages[0] if n_pages == 1 else np.stack(pages, axis=-1)

    bits = 1 if mode == "1" else 8 * pixel.itemsize
    if is_deep or (image.format, mode) == ("PPM", "I"):  # Pillow widens a PGM's 16 bits to 32
        bits = 16
    shape = page if n_pages == 1 else (*page, n_pages)
    notes = ("Turned images upright, as their EXIF tags say.",) if is_turned else ()
    stored = Stored(shape, pixel.dtype, read, notes=notes, bits=bits)
    if not is_deep:
        return {"": stored}

    def read_deep() -> Values:
        return np.asarray(read().astype(np.uint16) * 256 + read(_keep_low_bytes))

    return {"": replace(stored, dtype=np.dtype(np.uint16), read=read_deep, unscaled=stored)}


def _layouts(image: Any) -> list[str]:
    """Return Pillow's names for how the pixels lie in the file."""
    return [str(t.args[0] if isinstance(t.args, tuple) else t.args) for t in image.tile]


def _has_deep_colour(path: Path, image: Any) -> bool:
    """Tell whether colours have 16 bits, of which Pillow would keep the higher 8."""
    if len(image.getbands()) == 1:
        return False
    tags, layouts = getattr(image, "tag_v2", {}), _layouts(image)
    is_deep = np.max(tags.get(ExifTags.Base.BitsPerSample, 8)) > 8 or any(
        ";16B" in layout for layout in layouts
    )
    if image.format == "PPM" and isinstance(image.tile[0].args, tuple):
        is_deep = image.tile[0].args[-1] > 255
    in_planes = tags.get(ExifTags.Base.PlanarConfiguration) == 2
    if is_deep and (in_planes or not all(map(_DEEP_COLOUR.fullmatch, layouts))):
        raise InputError(
            f"{path} has 16-bit channels in a layout of which only 8 bits could be read. Save it "
            "as a 16-bit RGB or grey PNG, or as .npy."
        )
    return bool(is_deep)


def _keep_low_bytes(image: Any) -> None:
    """Have Pillow decode with the other byte order, so that it keeps the lower 8 bits."""
    tiles = []
    for tile, layout in zip(image.tile, _layouts(image), strict=True):
        other = _DEEP_COLOUR.sub(lambda parts: parts[1] + _OTHER_ORDER[parts[2]], layout)
        is_tuple = isinstance(tile.args, tuple)
        tiles.append(tile._replace(args=(other, *tile.args[1:]) if is_tuple else other))
    image.tile = tiles
