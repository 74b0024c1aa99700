"""MATLAB files, version 7.3 and older, as one flat list of arrays.

Both versions are first read as a tree: a struct is a dict, a cell array is a list in MATLAB's
linear order, and a struct array is a dict of lists.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from multiway._base.types import Values
from multiway.io._formats.files import check_size
from multiway.io._formats.stored import Stored, open_hdf5

Tree: TypeAlias = "Stored | list[Tree] | dict[str, Tree]"

_DTYPES = {"double": "f8", "single": "f4", "logical": "?"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}
_OBJECT = "a MATLAB object, such as a table, string or categorical; save double(x) or cellstr(x)"
_SPARSE = "a sparse matrix; save full(x)"


def list_matlab(path: Path, files: ExitStack) -> dict[str, Stored]:
    import h5py

    if h5py.is_hdf5(path):
        root = files.enter_context(h5py.File(path, "r"))
        tree = {name: _new(path, root, root[name]) for name in root if not name.startswith("#")}
    else:
        tree = _old_variables(path)
    return dict(leaf for name, node in tree.items() for leaf in _flatten(name, node))


def _flatten(name: str, node: Tree) -> Iterator[tuple[str, Stored]]:
    if isinstance(node, Stored):
        yield name, replace(node, usual_axis=len(node.shape) - 1) if len(node.shape) > 2 else node
    elif isinstance(node, dict):
        for field, child in node.items():
            yield from _flatten(f"{name}.{field}", child)
    else:
        joined = _join(node)
        if joined:
            yield name, joined
        if joined is None or joined.stacked:
            for number, child in enumerate(node, 1):
                for inner, stored in _flatten(f"{name}{{{number}}}", child):
                    yield inner, replace(stored, part=True) if joined else stored


def _join(nodes: list[Tree]) -> Stored | None:
    """Return cells of single values as a vector, and cells of arrays as samples."""
    cells = [c for c in nodes if isinstance(c, Stored) and not c.problem]
    if not cells or len(cells) < len(nodes):
        return None
    if all(cell.size <= 1 for cell in cells):
        text = any(cell.is_text for cell in cells)
        blank = "" if text else np.nan

        def read() -> Values:
            return np.array([cell.read().item() if cell.size else blank for cell in cells])

        return Stored((len(cells),), np.dtype("U1" if text else "f8"), read)
    if not all(cell.is_real for cell in cells):
        return None
    # MATLAB drops trailing axes of size 1, so a clip of one frame has fewer axes than the rest.
    ndim = max(len(cell.shape) for cell in cells)
    shapes = [cell.shape + (1,) * (ndim - len(cell.shape)) for cell in cells]
    return Stored(
        (len(cells), *map(max, zip(*shapes, strict=True))),
        np.result_type(*{cell.dtype for cell in cells}),
        lambda: [cell.read().reshape(shape) for cell, shape in zip(cells, shapes, strict=True)],
        stacked=True,
    )


def _old_variables(path: Path) -> dict[str, Tree]:
    from scipy.io import whosmat

    try:
        listed = whosmat(path, appendmat=False)
    except TypeError:  # SciPy can load a file that holds MATLAB objects, but not list it
        return {name: _old(v) for name, v in _load_old(path).items() if not name.startswith("__")}

    def read(name: str) -> Any:
        return _load_old(path, [name])[name]

    tree: dict[str, Tree] = {}
    for name, shape, kind in listed:
        if name.startswith("__"):
            continue
        if kind in _DTYPES:
            tree[name] = Stored(shape, np.dtype(_DTYPES[kind]), partial(read, name))
        elif kind in ("struct", "cell", "char"):
            check_size(path, shape, object)
            tree[name] = _old(read(name))
        else:
            tree[name] = Stored.unreadable(_SPARSE if kind == "sparse" else _OBJECT, shape)
    return tree


def _load_old(path: Path, names: list[str] | None = None) -> Any:
    from scipy.io import loadmat

    load = partial(loadmat, path, appendmat=False, variable_names=names)
    # `mat_dtype` restores doubles that were stored as small integers, but drops imaginary parts.
    try:
        with warnings.catch_warnings(action="error", category=np.exceptions.ComplexWarning):
            return load(mat_dtype=True)
    except np.exceptions.ComplexWarning:
        return load()


def _old(value: Any) -> Tree:
    if type(value) is not np.ndarray:
        return Stored.unreadable(_SPARSE if hasattr(value, "nnz") else _OBJECT)
    fields = value.dtype.names
    if fields:
        return {f: _old(value[f].item() if value.size == 1 else value[f]) for f in fields}
    if value.dtype == object:
        return [_old(cell) for cell in value.ravel(order="F")]
    return Stored.of(value)


def _new(path: Path, root: Any, node: Any) -> Tree:
    import h5py

    kind = np.asarray(node.attrs.get("MATLAB_class", "")).astype(str).item()
    if "MATLAB_sparse" in node.attrs:
        return Stored.unreadable(_SPARSE)
    if kind not in ("", "struct", "cell", "char", "canonical empty", *_DTYPES):
        return Stored.unreadable(_OBJECT)
    if isinstance(node, h5py.Group):
        return {field: _new(path, root, child) for field, child in node.items()}
    if node.attrs.get("MATLAB_empty"):  # the dataset then holds the dimensions
        return Stored.of(np.empty((0, 0), "U1" if kind == "char" else "f8"))
    # MATLAB writes column by column, so HDF5 sees the axes reversed.
    shape = node.shape[::-1]
    if h5py.check_ref_dtype(node.dtype):
        check_size(path, shape, object)
        return [_new(path, root, root[reference]) for reference in node[...].flat]
    if kind == "char":
        return Stored(shape[:1], np.dtype(f"U{shape[-1]}"), lambda: _decode(node[...].T))
    if node.dtype.names == ("real", "imag"):
        return Stored(shape, np.dtype("c16"), lambda: (node["real"] + 1j * node["imag"]).T)
    dtype = np.dtype(bool) if kind == "logical" else node.dtype
    stored = Stored(shape, dtype, lambda: node[...].T.astype(dtype, copy=False))
    return replace(stored, opener=partial(open_hdf5, node.name), reversed_axes=True)


def _decode(rows: Values) -> Values:
    return np.array([row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in rows])
