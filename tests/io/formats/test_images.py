"""Photographs and frames, and files of kinds that are not read."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from multiway.io import read_tensor
from multiway.io._arrays.samples import load_samples

UPRIGHT = np.kron(np.arange(6).reshape(2, 3) * 40, np.ones((8, 8))).astype("u1")
DEEP = np.random.default_rng(0).integers(0, 2**16, size=(4, 5, 3)).astype("u2")
# The tag says where the stored row 0 and column 0 lie in the scene: 6 is right and top.
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.T,
    6: UPRIGHT.T[::-1],
    7: UPRIGHT.T[::-1, ::-1],
    8: UPRIGHT.T[:, ::-1],
}


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("orientation", STORED)
def test_images_are_turned_upright(orientation, name, tmp_path):
    tags = Image.Exif()
    tags[274] = orientation
    Image.fromarray(STORED[orientation]).save(tmp_path / name, exif=tags)
    samples = load_samples(tmp_path / name, sample_shape=UPRIGHT.shape)
    np.testing.assert_allclose(samples.X[0], UPRIGHT, atol=2)
    assert ("EXIF" in " ".join(samples.how)) == (orientation != 1)


def deep_png(values, colour_type=2):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBBBBB", values.shape[1], len(values), 16, colour_type, 0, 0, 0)
    parts = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def deep_tiff(values, order, compressed):
    data = values.astype(f"{order}u2").tobytes()
    data = zlib.compress(data) if compressed else data
    tags = {
        256: 5,
        257: 4,
        258: 16,
        259: 8 if compressed else 1,
        262: 2,
        273: 122,
        277: 3,
        278: 4,
        279: len(data),
    }
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, n, 0) for tag, n in tags.items())
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    return start + entries + bytes(4) + data


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.png", deep_png(DEEP)), *(("a.tif", deep_tiff(DEEP, o, c)) for o in "<>" for c in (0, 1))],
    ids=range(5),
)
def test_colour_keeps_all_its_16_bits(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    np.testing.assert_array_equal(read_tensor(tmp_path / name), DEEP, strict=True)


def test_bits_that_would_be_lost(tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P6 5 4 65535\n" + DEEP.astype(">u2").tobytes())
    (tmp_path / "a.png").write_bytes(deep_png(DEEP[..., :2], colour_type=4))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="16-bit"):
            read_tensor(path)


@pytest.mark.parametrize(
    "names", [("a.png", "b.png"), ("a/1.png", "a/2.png"), ("a/1.png", "b/1.png")]
)
def test_mixed_bit_depths(names, tmp_path):
    for name, dtype in zip(names, ("u1", "u2"), strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(UPRIGHT.astype(dtype)).save(tmp_path / name)
    with pytest.raises(ValueError, match=r"bit depth of 16, but .* has 8"):
        read_tensor(tmp_path)


@pytest.mark.parametrize(
    "stems",
    [
        ["0", "0.05", "0.25", "0.5", "1", "1.5", "10"],
        ["t-1", "t-0.5", "t-0.25", "t0", "t0.25", "t0.5"],
        ["-10", "-2", "3"],
        ["frame-1", "frame-2", "frame-10"],
        ["1.2", "1.9", "1.10", "1.11", "2.1"],
        ["9.1.5", "9.2.1", "9.10.0"],
    ],
)
def test_frames_are_in_the_order_of_their_numbers(stems, tmp_path):
    (tmp_path / "clip").mkdir()
    for k, stem in enumerate(stems):
        np.save(tmp_path / "clip" / f"{stem}.npy", np.full((2, 2), k))
    assert read_tensor(tmp_path)[0, 0, 0].tolist() == list(range(len(stems)))


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("IM0001", bytes(128) + b"DICM", "DICOM"),
        ("a.rds", b"\x1f\x8b", "R data"),
        ("a.parquet", b"PAR1", "Parquet"),
        ("a.spc", b"\0K", "SPC"),
        ("a.hdf", b"\x0e\x03\x13\x01" + bytes(99), "HDF4"),
        ("a.nc", b"CDF\x05" + bytes(99), "64-bit"),
        ("a.mat", b"# Created by Octave 9" + bytes(200), "Octave"),
        ("a.hdr", b"ENVI\nsamples = 3\n", "ENVI"),
        ("a.npy", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_kinds_that_are_not_read_are_named(name, content, kind, tmp_path):
    (tmp_path / name).write_bytes(content)
    for path, names in (tmp_path / name, None), (tmp_path, None), (tmp_path, [name]):
        with pytest.raises(ValueError, match=f"{name} is .*{kind}.*does not read") as caught:
            load_samples(path, names=names)
        assert "truncated" not in str(caught.value)
