"""Every format gives back the array that was saved, and a bad file gives one clear error."""

import gzip
import io
import json
import struct
import sys
import zipfile

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import zarr

from multiway.io import read_table, read_tensor
from multiway.io._arrays.samples import load_samples
from multiway.io._formats.files import check_size
from multiway.io._formats.rows import TableClues
from multiway.io._tables.reading import read_vectors

X = np.arange(3 * 4 * 7, dtype=np.float32).reshape(3, 1, 4, 7)
CLASSES = {"float64": "double", "float32": "single", "bool": "logical"}


def cells(*items):
    array = np.empty((1, len(items)), dtype=object)
    for index, item in enumerate(items):
        array[0, index] = item
    return array


def put_v73(group, name, value):
    if isinstance(value, dict):
        node, kind = group.create_group(name), "struct"
        for field, child in value.items():
            put_v73(node, field, child)
    elif isinstance(value, str):
        codes = np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None]
        node, kind = group.create_dataset(name, data=codes), "char"
    elif (value := np.atleast_2d(value)).dtype == object:
        store = group.file.require_group("#refs#")
        refs = [put_v73(store, str(len(store)), cell).ref for cell in value.T.flat]
        refs = np.array(refs, dtype=h5py.ref_dtype).reshape(value.T.shape)
        node, kind = group.create_dataset(name, data=refs), "cell"
    else:
        node = group.create_dataset(
            name, data=value.T.astype("u1") if value.dtype == bool else value.T
        )
        kind = CLASSES.get(value.dtype.name, value.dtype.name)
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    return node


def save_v73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put_v73(file, name, value)


def save_hdf5(path, variables):
    with h5py.File(path, "w") as file:
        file.update(variables)


WRITERS = {
    "a.npy": np.save,
    "a.npz": lambda path, x: np.savez_compressed(path, X=x),
    "v5.mat": lambda path, x: scipy.io.savemat(path, {"X": x}, do_compression=True),
    "v73.mat": lambda path, x: save_v73(path, {"X": x}),
    "a.H5": lambda path, x: save_hdf5(path, {"group/X": x}),
    "a.zarr": zarr.save_array,
    "group": lambda path, x: zarr.save_group(path, X=x, zarr_format=2),
    "a.nii": lambda path, x: nibabel.save(nibabel.Nifti1Image(x, np.eye(4)), path),
    "a.b.nii.gz": lambda path, x: nibabel.save(nibabel.Nifti2Image(x, np.eye(4)), path),
}
FILES = [name for name in WRITERS if name not in ("a.zarr", "group")]
matlab = pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])


@pytest.mark.parametrize("dtype", ["f4", "i2", ">f8"])
@pytest.mark.parametrize("name", WRITERS)
def test_same_array_from_every_format(name, dtype, tmp_path):
    path, expected = tmp_path / name, X.astype(np.dtype(dtype).newbyteorder("="))
    WRITERS[name](path, X.astype(dtype))
    np.testing.assert_array_equal(read_tensor(str(path)), expected, strict=True)
    for hint in {"n_samples": 7}, {"sample_axis": -1}, {"sample_shape": (None, 1, 4)}:
        np.testing.assert_array_equal(read_tensor(path, **hint), np.moveaxis(expected, -1, 0))


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ({"n_samples": 5}, r"axes 0, 2 .*--sample-axis"),
        ({"n_samples": 6}, r"\(5, 4, 5\).* 6 samples"),
        ({"n_samples": 4, "sample_axis": 0}, r"--sample-axis\) to one of 1"),
        ({"sample_axis": 3}, "--sample-axis"),
        ({"sample_axis": -4}, "--sample-axis"),
        ({"sample_shape": (4, 4)}, r"\(5, 4, 5\).*\(4, 4\)"),
        ({"variable": "X"}, "leave out .*--variable"),
    ],
)
def test_hints_that_do_not_settle_the_axis(hints, message, tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((5, 4, 5)))
    with pytest.raises(ValueError, match=rf"a\.npy.*{message}"):
        read_tensor(tmp_path / "a.npy", **hints)


def test_a_single_sample_gains_its_axis(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"X": X, "y": 1})
    assert read_tensor(tmp_path / "a.mat", sample_shape=X.shape).shape == (1, *X.shape)


def test_choice_of_variable(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, train=X, test=X[..., :5], y=np.ones((9, 1)), covariates=np.ones((7, 2)))
    assert load_samples(path, n_samples=7).variable == "train"
    assert read_tensor(path, variable="y").shape == (9, 1)
    with pytest.raises(ValueError, match=r"train \(3, 1, 4, 7\), test \(3, 1, 4, 5\).*--variable"):
        read_tensor(path)
    with pytest.raises(ValueError, match=r"no array that holds 9 samples.*y \(9, 1\)"):
        read_tensor(path, n_samples=9)
    with pytest.raises(ValueError, match=r"no variable 'Z'.*train"):
        read_tensor(path, variable="Z")


@matlab
def test_structs_and_cells(save, tmp_path):
    path, trials = tmp_path / "a.mat", np.arange(24.0).reshape(3, 2, 4)
    data = {"trial": cells(*trials), "time": cells(*trials[:, :1]), "fsample": 250.0}
    data |= {"label": cells("Cz", "Pz"), "info": {"side": cells("left", "höger", "left")}}
    save(path, {"data": data, "ok": np.array([True, False, True]), "age": cells(1.0, 2.0, 3.5)})
    for variable in None, "data", "data.trial":
        samples = load_samples(path, variable=variable, n_samples=3)
        np.testing.assert_array_equal(samples.X, trials)
    assert (samples.variable, samples.sfreq, samples.ch_names) == ("data.trial", 250, ("Cz", "Pz"))
    np.testing.assert_array_equal(read_tensor(path, variable="data.trial{2}"), trials[1])
    assert {name: values.tolist() for name, values in read_vectors(path, TableClues()).items()} == {
        "data.label": ["Cz", "Pz"],
        "data.info.side": ["left", "höger", "left"],
        "ok": [True, False, True],
        "age": [1, 2, 3.5],
    }


@matlab
def test_cells_of_different_lengths(save, tmp_path):
    save(tmp_path / "a.mat", {"clips": cells(np.ones((2, 3, 4)), np.ones((2, 3)))})
    clips = load_samples(tmp_path / "a.mat", sample_shape=(2, 3, None)).X
    assert [clip.shape for clip in clips] == [(2, 3, 4), (2, 3, 1)]
    with pytest.raises(ValueError, match=r"sample 1 has \(2, 3, 1\)"):
        read_tensor(tmp_path / "a.mat")


def test_struct_arrays_and_char_matrices(tmp_path):
    trials = np.array([(X[k, 0], k) for k in range(3)], dtype=[("x", object), ("y", object)])
    scipy.io.savemat(tmp_path / "a.mat", {"trials": trials, "side": ["left", "up", "up"]})
    np.testing.assert_array_equal(read_tensor(tmp_path / "a.mat"), X[:, 0])
    vectors = read_vectors(tmp_path / "a.mat", TableClues())
    assert vectors["trials.y"].tolist() == [0, 1, 2]
    assert vectors["side"].tolist() == ["left", "up", "up"]


def test_a_matlab_object_does_not_hide_the_other_variables(tmp_path):
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    path, inner = tmp_path / "a.mat", io.BytesIO()
    scipy.io.savemat(path, {"X": X, "run": np.arange(7)})
    scipy.io.savemat(inner, {"ids": np.zeros((6, 1), "u4")})
    strings = b"".join(element(1, text) for text in (b"y", b"MCOS", b"categorical"))
    opaque = element(6, struct.pack("<II", 17, 0)) + strings + inner.getvalue()[128:]
    path.write_bytes(path.read_bytes() + element(14, opaque))
    np.testing.assert_array_equal(read_tensor(path), X)
    with pytest.warns(UserWarning, match="cellstr"):
        assert list(read_vectors(path, TableClues())) == ["run"]


@pytest.mark.parametrize(
    ("value", "message"),
    [(X * 1j, "complex"), ({"a": X * 1j}, "complex"), (scipy.sparse.eye(3), "full"), ("a", "text")],
)
def test_arrays_that_are_not_real(value, message, tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"X": value})
    with pytest.raises(ValueError, match=rf"a\.mat.*{message}"):
        read_tensor(tmp_path / "a.mat")


def test_vectors_leave_the_samples_unread(tmp_path):
    save_hdf5(tmp_path / "a.h5", {"y": ["é", "b"], "id": np.array([b"001", b"002"]), "n": 2})
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file.create_dataset("X", (2, 10**6, 10**6), "f8", chunks=(1, 10, 10))
    vectors = {
        name: values.tolist()
        for name, values in read_vectors(tmp_path / "a.h5", TableClues()).items()
    }
    assert vectors == {"y": ["é", "b"], "id": ["001", "002"]}
    np.save(tmp_path / "side.npy", [[1], [2]])
    assert read_vectors(tmp_path / "side.npy", TableClues())["side"].tolist() == [1, 2]


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array(["a", None]))
    zarr.save_array(tmp_path / "a.zarr", X, zarr_format=2)
    header = tmp_path / "a.zarr" / ".zarray"
    codecs = {"dtype": "|O", "fill_value": "", "filters": [{"id": "vlen-utf8"}, {"id": "pickle"}]}
    header.write_text(json.dumps(json.loads(header.read_text()) | codecs))
    for read, name in (read_tensor, "a.npy"), (read_table, "a.npy"), (read_tensor, "a.zarr"):
        with pytest.raises(ValueError, match="never loaded"):
            read(tmp_path / name)


@pytest.mark.parametrize("name", FILES)
def test_truncated_files(name, tmp_path):
    WRITERS[name](tmp_path / name, np.random.default_rng(0).normal(size=(9, 9, 9)))
    whole = (tmp_path / name).read_bytes()
    for length in 0, 20, 150, len(whole) // 2:
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(ValueError, match=name):
            read_tensor(tmp_path / name)


@pytest.mark.parametrize(
    "name", [*FILES, "a.zarr", "a-epo.fif", "a.edf", "a.png", "a.csv", "a.doc"]
)
def test_foreign_and_missing_files(name, tmp_path):
    with pytest.raises(FileNotFoundError, match=name):
        read_tensor(tmp_path / name)
    (tmp_path / name).write_text("<html>Not found</html>\n" * 30)
    with pytest.raises(ValueError, match=name):
        read_tensor(tmp_path / name)


def test_small_files_that_declare_enormous_arrays(tmp_path):
    shape, header = (2000, 2000, 2000), io.BytesIO()
    fields = {"shape": shape, "descr": "<f4", "fortran_order": False}
    np.lib.format.write_array_header_1_0(header, fields)
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    for name in "a.h5", "v73.mat":
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("X", shape, "f4", chunks=True)
    zarr.create_array(tmp_path / "a.zarr", shape=shape, dtype="f4")
    nifti = nibabel.Nifti1Header()
    nifti.set_data_shape(shape)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(nifti.binaryblock + bytes(4)))
    old = io.BytesIO()
    scipy.io.savemat(old, {"X": X[:, 0]})
    dims = struct.pack("<3i", 3, 4, 7), struct.pack("<3i", *shape)
    (tmp_path / "v5.mat").write_bytes(old.getvalue().replace(*dims))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=rf"{path.name} .*29\.8 GiB.*limit.* 1\.0 GiB"):
            read_tensor(path)


def test_the_limit_is_above_real_use(tmp_path):
    (tmp_path / "a.npz").write_bytes(bytes(2**21))
    check_size(tmp_path / "a.npz", (1000, 128, 128, 128), "f8")


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("a.nii", "nibabel", "nifti"),
        ("a.zarr", "zarr", "zarr"),
        ("a.edf", "mne", "eeg"),
        ("a.xlsx", "openpyxl", "excel"),
    ],
)
def test_missing_extras_are_named(name, module, extra, tmp_path, monkeypatch):
    (tmp_path / name).touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"{name}.*multiway\[{extra}\]"):
        read_tensor(tmp_path / name)
