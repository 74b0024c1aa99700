"""Arrays of any library that follows the array API standard, and helpers for batches of them.

All are typed as NumPy's, which follow the standard too. The types do not tell float32 from float64.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, cast

import array_api_compat
import numpy as np
from numpy.typing import NDArray

from multiway._algebra import numpy_namespace
from multiway._base.types import Floats, Indices, Shape, Values

Array: TypeAlias = Floats
"""Floating-point numbers, on any device."""
Flags: TypeAlias = NDArray[np.bool_]
"""Booleans, on any device."""

_Scalar = TypeVar("_Scalar", bound=np.generic)
_Value = TypeVar("_Value")
_Device: TypeAlias = Literal["cpu"]
_Dtype: TypeAlias = np.dtype[np.float64]
_Axes: TypeAlias = int | tuple[int, ...] | None


class LinearAlgebra(Protocol):
    """The `linalg` extension. Each function takes a stack of matrices."""

    def eigh(self, x: Array, /) -> tuple[Array, Array]: ...
    def eigvalsh(self, x: Array, /) -> Array: ...
    def pinv(self, x: Array, /, *, rtol: float) -> Array: ...
    def qr(self, x: Array, /) -> tuple[Array, Array]: ...
    def solve(self, matrix: Array, columns: Array, /) -> Array: ...
    def svdvals(self, x: Array, /) -> Array: ...
    def vector_norm(self, x: Array, /, *, axis: _Axes = None, keepdims: bool = False) -> Array: ...


class Namespace(Protocol):
    """The part of the standard that is in use here."""

    float32: _Dtype
    float64: _Dtype
    linalg: LinearAlgebra

    def asarray(self, x: NDArray[_Scalar], /, *, device: _Device) -> NDArray[_Scalar]: ...
    def astype(self, x: Values, dtype: _Dtype, /, *, copy: bool = True) -> Array: ...
    def isdtype(self, dtype: np.dtype[np.generic], kind: str | tuple[str, ...]) -> bool: ...

    def empty(self, shape: Shape, *, dtype: _Dtype, device: _Device) -> Array: ...
    def empty_like(self, x: Array, /, *, dtype: _Dtype = ...) -> Array: ...
    def eye(self, n_rows: int, /, *, dtype: _Dtype = ..., device: _Device = ...) -> Array: ...
    def ones_like(self, x: Array, /) -> Array: ...
    def zeros(self, shape: Shape, *, dtype: _Dtype, device: _Device) -> Array: ...
    def zeros_like(self, x: Array, /) -> Array: ...

    def broadcast_to(self, x: Array, /, shape: Shape) -> Array: ...
    def concat(
        self, arrays: Sequence[NDArray[_Scalar]], /, *, axis: int = 0
    ) -> NDArray[_Scalar]: ...
    def moveaxis(self, x: Array, source: int, destination: int, /) -> Array: ...
    def permute_dims(self, x: Array, /, axes: tuple[int, ...]) -> Array: ...
    def reshape(self, x: NDArray[_Scalar], /, shape: Shape) -> NDArray[_Scalar]: ...
    def stack(self, arrays: Sequence[Array], /) -> Array: ...
    def take(self, x: Array, indices: Indices, /, *, axis: int) -> Array: ...
    def unstack(self, x: Array, /) -> tuple[Array, ...]: ...

    def abs(self, x: Array, /) -> Array: ...
    def exp(self, x: Array, /) -> Array: ...
    def expm1(self, x: Array, /) -> Array: ...
    def isfinite(self, x: Array, /) -> Flags: ...
    def log(self, x: Array, /) -> Array: ...
    def log1p(self, x: Array, /) -> Array: ...
    def logaddexp(self, x: Array, other: Array, /) -> Array: ...
    def maximum(self, x: Array, other: Array | float, /) -> Array: ...
    def minimum(self, x: Array, other: Array | float, /) -> Array: ...
    def sign(self, x: Array, /) -> Array: ...
    def sqrt(self, x: Array, /) -> Array: ...
    def where(self, mask: Flags, chosen: Array | float, other: Array | float, /) -> Array: ...

    def all(self, x: Flags, /, *, axis: _Axes = None) -> Flags: ...
    def any(self, x: Flags, /, *, axis: _Axes = None) -> Flags: ...
    def argmax(self, x: Array, /) -> Indices: ...
    def count_nonzero(self, x: Array | Flags, /, *, axis: _Axes = None) -> Indices: ...
    def max(self, x: Array, /, *, axis: _Axes = None, keepdims: bool = False) -> Array: ...
    def mean(self, x: Array, /, *, axis: _Axes = None, keepdims: bool = False) -> Array: ...
    def min(self, x: Array, /, *, axis: _Axes = None, keepdims: bool = False) -> Array: ...
    def sum(self, x: Array, /, *, axis: _Axes = None, keepdims: bool = False) -> Array: ...
    def vecdot(self, x: Array, other: Array, /) -> Array: ...


_NUMPY = cast(Namespace, numpy_namespace)


def namespace(array: Values) -> Namespace:
    """Return the array's library."""
    if isinstance(array, np.ndarray):
        return _NUMPY
    if array_api_compat.is_torch_array(array):
        from multiway._algebra import pytorch

        return pytorch
    return array_api_compat.array_namespace(array)


def is_foreign(value: object) -> bool:
    """Tell whether this is an array of another library, in which the solvers can work."""
    return (
        array_api_compat.is_torch_array(value)
        or array_api_compat.is_cupy_array(value)
        or type(value).__module__.startswith("array_api_strict")
    )


def on_host(array: Values) -> bool:
    """Tell whether values can be looked at for free. On a GPU, each look stalls the queue."""
    return isinstance(array, np.ndarray)


def may_have(mask: Flags) -> bool:
    """Return False if it is known, without waiting for a device, that no flag is set."""
    return not on_host(mask) or bool(mask.any())


def to_numpy(array: _Value) -> _Value:
    """Bring another library's array to the host; anything else is returned as it is."""
    if isinstance(array, np.ndarray) or not is_foreign(array):
        return array
    return cast(_Value, _from_device(array))


def _from_device(array: Any) -> object:
    if array_api_compat.is_torch_array(array):
        # NumPy has no bfloat16.
        return (array.float() if str(array.dtype) == "torch.bfloat16" else array).numpy(force=True)
    if array_api_compat.is_cupy_array(array):
        return array.get()
    return np.from_dlpack(array, device="cpu")


def asarray_like(values: NDArray[_Scalar], like: Values) -> NDArray[_Scalar]:
    """Put host values in the library and on the device of `like`, keeping their dtype."""
    return namespace(like).asarray(values, device=like.device)


def zeros(shape: Shape, like: Array) -> Array:
    """Return zeros with the library, dtype and device of `like`."""
    return namespace(like).zeros(shape, dtype=like.dtype, device=like.device)


def identity(size: int, like: Array) -> Array:
    """Return an identity matrix with the library, dtype and device of `like`."""
    return namespace(like).eye(size, dtype=like.dtype, device=like.device)


def cast_like(values: Array, like: Array) -> Array:
    """Return the values in the precision of `like`."""
    return values if values.dtype == like.dtype else namespace(values).astype(values, like.dtype)


def in_double(values: Array) -> Array:
    xp = namespace(values)
    return xp.astype(values, xp.float64, copy=False)


def each(values: NDArray[_Scalar], like: Array) -> NDArray[_Scalar]:
    """Shape one value per problem so that it broadcasts against `like`, unless it already does."""
    return values[(..., *(None,) * (like.ndim - values.ndim))]


def flat(array: Array) -> Array:
    """Flatten all but the batch axis."""
    return namespace(array).reshape(array, (array.shape[0], -1))


def inner(a: Array, b: Array) -> Array:
    """Return one inner product per problem."""
    xp = namespace(a)
    return xp.vecdot(xp.reshape(a, (a.shape[0], -1)), xp.reshape(b, (b.shape[0], -1)))


def length(a: Array) -> Array:
    """Return one Euclidean norm per problem."""
    return namespace(a).sqrt(inner(a, a))


def select(mask: Flags, chosen: Array, other: Array | float) -> Array:
    """Take each problem's values from `chosen` where its mask is set, and from `other` if not."""
    return namespace(chosen).where(each(mask, chosen), chosen, other)


def ratio(top: Array | float, bottom: Array, otherwise: Array | float = 0.0) -> Array:
    """Divide where `bottom` is positive."""
    xp = namespace(bottom)
    positive = bottom > 0
    return xp.where(positive, top / xp.where(positive, bottom, 1.0), otherwise)


def row_blocks(n_rows: int, row_size: int, entries: int = 2**16) -> Iterator[slice]:
    """Cut rows into runs of about `entries` entries, to bound temporary memory."""
    step = max(1, entries // row_size)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def in_single_precision(
    linear_map: Callable[[Array], Array], vectors: Array, scale: float = 1.0
) -> Array:
    """Return `scale` times a float32 map of the vectors, whatever their units.

    Vectors in float32 are taken to have units that suit it, and so does the result.
    """
    xp = namespace(vectors)
    if vectors.dtype == xp.float32:
        return linear_map(vectors) * scale
    size = length(vectors)
    product = linear_map(xp.astype(vectors * each(ratio(1.0, size), vectors), xp.float32))
    return product * each(size * scale, product)
