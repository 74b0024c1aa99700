"""HDF5, netCDF and Zarr: dimensions, packed and missing values, and links."""

import pickle
import sys

import h5py
import numpy as np
import pytest
import xarray as xr

from multiway.io import read_dataset, read_tensor
from multiway.io._arrays.samples import load_samples

VALUES = np.random.default_rng(0).integers(-99, 99, size=(4, 3, 4)) / 4
FIELD = xr.DataArray(
    VALUES,
    dims=("sample", "site", "depth"),
    coords={"site": ["Oslo", "Rome", "Bern"], "depth": ("depth", [0.0, 5, 10, 20], {"units": "m"})},
    name="X",
)


def save_hdf5(data, path, encoding=None):
    """Write dimension scales, as netCDF-4 does."""
    with h5py.File(path, "w") as file:
        file["X"] = data.values
        for k, dim in enumerate(data.dims):
            if dim in data.coords:
                labels = data[dim].values
                file[dim] = labels.astype("S") if labels.dtype.kind == "U" else labels
                file[dim].attrs.update(data[dim].attrs)
                file[dim].make_scale(dim)
            else:
                file.create_dataset(dim, (data.shape[k],), "f4")
                file[dim].make_scale("This is a netCDF dimension but not a netCDF variable.   4")
            file["X"].dims[k].attach_scale(file[dim])


WRITERS = {
    "four.nc": save_hdf5,
    "three.nc": lambda data, path, **more: data.to_netcdf(path, engine="scipy", **more),
    "two.zarr": lambda data, path, **more: data.to_zarr(
        path, zarr_format=2, mode="w", consolidated=False, **more
    ),
    "three.zarr": lambda data, path, **more: data.to_zarr(
        path, zarr_format=3, mode="w", consolidated=False, **more
    ),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*Zarr V3 specification")


@pytest.mark.parametrize("name", WRITERS)
def test_dimensions_become_axes(name, tmp_path):
    path = tmp_path / name
    WRITERS[name](FIELD, path)
    fit = load_samples(path, n_samples=4)
    site, depth = fit.axes
    assert (site.name, site.labels.tolist()) == ("site", ["Oslo", "Rome", "Bern"])
    assert (depth.name, depth.labels.tolist(), depth.unit) == ("depth", [0, 5, 10, 20], "m")
    WRITERS[name](FIELD.isel(site=[2, 0, 1]).transpose("depth", "sample", "site"), path)
    new = load_samples(path, sample_shape=fit.shape, fitted=fit.axes)
    np.testing.assert_array_equal(new.X, VALUES)
    WRITERS[name](FIELD.isel(site=[2, 0]), path)
    with pytest.raises(ValueError, match="lacks Rome"):
        load_samples(path, sample_shape=fit.shape, fitted=fit.axes)


def test_modes_are_reordered_in_place_and_entries_in_memory(tmp_path):
    save_hdf5(FIELD, tmp_path / "a.h5")
    fitted = load_samples(tmp_path / "a.h5").axes
    for name, data, stays in ("b.h5", FIELD.T, True), ("c.h5", FIELD[:, ::-1], False):
        save_hdf5(data, tmp_path / name)
        new = load_samples(tmp_path / name, fitted=fitted, in_place=True)
        assert new.in_place == stays
        np.testing.assert_array_equal(np.asarray(new.X), VALUES)


@pytest.mark.parametrize("name", ["three.nc", "two.zarr", "three.zarr"])
@pytest.mark.parametrize(
    "encoding", [{"dtype": "i2", "scale_factor": 0.25, "add_offset": 10.0}, {"dtype": "f4"}]
)
def test_packed_and_missing_values_as_xarray_writes_them(name, encoding, tmp_path):
    data = FIELD.where(FIELD > -15)
    WRITERS[name](data, tmp_path / name, encoding={"X": {**encoding, "_FillValue": -999}})
    assert data.isnull().any()
    np.testing.assert_array_equal(read_tensor(tmp_path / name), data)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"_FillValue": -1, "missing_value": [0, 7]}, [np.nan, np.nan, np.nan, 100]),
        ({"valid_range": [0, 50], "scale_factor": 2.0}, [np.nan, 0, 14, np.nan]),
        ({"valid_range": [0.0, 5.0], "scale_factor": 0.5}, [-0.5, 0, 3.5, 50]),
        ({"_Unsigned": "true", "add_offset": 1.0}, [256, 1, 8, 101]),
    ],
)
def test_attributes_of_values(attributes, expected, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["X"] = np.array([[-1, 0, 7, 100]] * 2, "i1")
        file["X"].attrs.update(attributes)
    np.testing.assert_array_equal(read_tensor(tmp_path / "a.h5"), [expected] * 2)
    unread = load_samples(tmp_path / "a.h5", in_place=True).X
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(unread.reopen))(), [expected] * 2)


def test_a_model_of_the_first_release_keeps_the_stored_scale(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["X"] = np.array([[1, 2], [3, -9]], "i2")
        file["X"].attrs.update(scale_factor=0.5, _FillValue=-9)
    with pytest.warns(UserWarning, match="scale_factor.*fit the model again"):
        samples = load_samples(tmp_path / "a.h5", unscaled=True)
    np.testing.assert_array_equal(samples.X, [[1, 2], [3, np.nan]])


def test_links(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["raw/X"] = VALUES
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["scan"] = h5py.ExternalLink("data.h5", "/raw")
        file["alias"], file["group/up"] = h5py.SoftLink("/scan/X"), h5py.SoftLink("/")
        file["group/class"], file["dark"] = [0, 1, 0, 1], np.zeros((4, 2))
        file["y"], file["loop"] = h5py.SoftLink("/group/class"), h5py.SoftLink("/loop")
    for variable in "alias", "scan", "scan/X":
        np.testing.assert_array_equal(read_tensor(tmp_path / "a.h5", variable=variable), VALUES)
    with pytest.warns(UserWarning, match="loop"):
        data = read_dataset(tmp_path / "a.h5", target="y", in_place=True, sample_axis=0)
    np.testing.assert_array_equal(data.X, VALUES)
    assert data.y.tolist() == [0, 1, 0, 1]
    (tmp_path / "data.h5").unlink()
    with pytest.raises(ValueError, match=r"a link to /raw in data\.h5, which is missing"):
        read_tensor(tmp_path / "a.h5", variable="scan")


def test_a_virtual_data_set_needs_all_its_files(tmp_path):
    layout = h5py.VirtualLayout(VALUES.shape, "f8")
    for k, sample in enumerate(VALUES):
        with h5py.File(tmp_path / f"part{k}.h5", "w") as file:
            file["x"] = sample
        layout[k] = h5py.VirtualSource(f"part{k}.h5", "x", sample.shape)
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("X", layout)
    np.testing.assert_array_equal(read_tensor(tmp_path / "all.h5"), VALUES)
    (tmp_path / "part2.h5").unlink()
    with pytest.raises(ValueError, match=r"part2\.h5 is missing"):
        read_tensor(tmp_path / "all.h5")


def test_a_data_set_that_was_copied_without_its_scales(tmp_path):
    save_hdf5(FIELD, tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as source, h5py.File(tmp_path / "b.h5", "w") as copy:
        source.copy("X", copy)
    samples = load_samples(tmp_path / "b.h5")
    np.testing.assert_array_equal(samples.X, VALUES)
    assert samples.axes is None


def test_hdf5_needs_no_xarray(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xarray", None)
    with h5py.File(tmp_path / "a.nc", "w") as file:
        file["packed"] = np.eye(2)
        file["packed"].attrs["scale_factor"] = 0.5
    np.testing.assert_array_equal(read_tensor(tmp_path / "a.nc"), np.eye(2) / 2)


FILLS = {"i2": -32767, "i4": -2147483647, "i8": -9223372036854775806, "u2": 65535}
FILLS |= {"u4": 4294967295, "u8": 18446744073709551614, "f4": 15 * 2.0**119, "f8": 15 * 2.0**119}


@pytest.mark.parametrize("scale", [1, 0.5])
@pytest.mark.parametrize(("dtype", "fill"), FILLS.items())
def test_the_default_fill_value_of_netcdf_is_missing(dtype, fill, scale, tmp_path):
    stored, expected = np.array([[1, fill], [2, 4]], dtype), scale * np.array([[1, np.nan], [2, 4]])
    attributes = {} if scale == 1 else {"scale_factor": scale}
    with h5py.File(tmp_path / "four.h5", "w") as file:
        file["X"], file.attrs["_NCProperties"] = stored, "version=2"
        file["X"].attrs.update(attributes)
    np.testing.assert_array_equal(read_tensor(tmp_path / "four.h5"), expected)
    np.testing.assert_array_equal(load_samples(tmp_path / "four.h5", in_place=True).X, expected)
    if dtype in ("i2", "i4", "f4", "f8"):
        data = xr.DataArray(stored, attrs=attributes, name="X")
        WRITERS["three.nc"](data, tmp_path / "three.nc", encoding={"X": {"_FillValue": None}})
        np.testing.assert_array_equal(read_tensor(tmp_path / "three.nc"), expected)


@pytest.mark.parametrize(
    ("name", "dtype", "value", "attributes"),
    [
        ("plain.h5", "u2", 65535, {}),
        ("a.nc", "i1", -127, {}),
        ("a.nc", "u1", 255, {}),
        ("a.nc", "i2", -32767, {"_FillValue": -9}),
        ("a.nc", "i8", 2**60 + 1, {}),
    ],
)
def test_values_that_are_no_fill_stay_as_they_are(name, dtype, value, attributes, tmp_path):
    stored = np.array([[1, value], [2, 4]], dtype)
    with h5py.File(tmp_path / name, "w") as file:
        file["X"] = stored
        file["X"].attrs.update(attributes)
    np.testing.assert_array_equal(read_tensor(tmp_path / name), stored, strict=True)


@pytest.mark.parametrize("name", ["two.zarr", "three.zarr"])
def test_the_vectors_of_a_zarr_store_are_labels(name, tmp_path):
    kinds = np.array(["ill", "well", "well", "ill"], object)
    WRITERS[name](FIELD.assign_coords(label=("sample", kinds)), tmp_path / name)
    for path in tmp_path / name, tmp_path / "store":
        (tmp_path / name).rename(path)
        data = read_dataset(path)
        np.testing.assert_array_equal(data.X, VALUES)
        assert data.y.tolist() == kinds.tolist()
