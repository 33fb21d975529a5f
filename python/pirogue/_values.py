"""From arrays to the library's tensors, and back."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pirogue import _core
from pirogue._error import Error
from pirogue._types import Array, DType, Path, core_dtype, dtype_of

_CPU_DEVICE = 1  # in DLPack


class Sequences(np.ndarray[Any, np.dtype[Any]]):
    """An array whose rows are sequences. With the offsets `[[0, 2, 5]]` they have two rows and three."""

    lod: list[list[int]]
    """The offsets, outermost level first. An array that is derived from this one has none."""

    def __new__(cls, values: Any, lod: Iterable[Iterable[int]]) -> Sequences:
        self = np.asarray(values).view(cls)
        try:
            self.lod = [[operator.index(offset) for offset in level] for level in lod]
        except TypeError:
            raise Error(f"the offsets must be a list of levels, as in [[0, 2, 5]], not {lod!r}") from None
        return self

    def __array_finalize__(self, source: Array | None) -> None:
        self.lod = []

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if array.ndim == 0 else np.asarray(array)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Sequences, (np.asarray(self), self.lod)


@dataclass(frozen=True)
class SelectedRows:
    """The rows `rows` of a tensor whose dim 0 is `height`. The others are zero, and repeats add up."""

    values: Any
    rows: Sequence[int]
    height: int


class TensorList(list[Any]):
    """A value that is a list of tensors. A plain list stands for one array."""


class Wrapper:
    """One of the library's tensors or values, as the package shows it."""

    _core: Any

    @property
    def dtype(self) -> DType:
        """The element type."""
        return dtype_of(self._core.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        """The global shape, with -1 for a size that varies."""
        return tuple(self._core.shape)


def _bf16_bits(values: Array) -> Array:
    bits = values.reshape(-1).view(np.uint32)
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(values.reshape(-1)), 0x7FC0, nearest_even).astype(np.int16).reshape(values.shape)


def _bf16_values(bits: Array) -> Array:
    return (bits.reshape(-1).astype(np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(bits.shape)


def elements_of(tensor: _core.Tensor) -> Array:
    return _bf16_values(tensor.numpy()) if tensor.dtype is _core.DType.bf16 else tensor.numpy()


def resolved(value: Any) -> Any:
    """A tensor of PyTorch or Paddle as plain elements.

    Each step does nothing to one that is plain already.
    """
    for step in ("detach", "resolve_conj", "resolve_neg", "contiguous"):
        if callable(getattr(value, step, None)):
            value = getattr(value, step)()
    return value


def _as_numpy(value: Any, dtype: DType | None) -> Array:
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] != _CPU_DEVICE:
        raise ValueError("it is not in the host's memory; `run_on_device` takes tensors on a GPU")
    is_only_dlpack = hasattr(value, "__dlpack__") and not hasattr(value, "__array__")
    array: Array = np.from_dlpack(value) if is_only_dlpack else np.asarray(value)
    if array.dtype.name == "bfloat16":  # of ml_dtypes
        return array.astype(np.float32)
    if array.dtype == np.uint16 and (
        dtype is DType.bf16 or "bfloat16" in str(getattr(value, "dtype", "")).lower()
    ):
        return _bf16_values(array)  # as Paddle hands it to NumPy
    if array.dtype.kind not in "biufc":
        raise ValueError(f"it must be an array of numbers, not {type(value).__name__} of {array.dtype}")
    return array


def _converted(array: Array, dtype: DType) -> _core.Tensor:
    """A copy, in which no more than rounding is lost."""
    if array.dtype.kind == "c" and dtype.dtype.kind != "c":
        raise ValueError(f"{dtype} cannot hold complex numbers")
    with np.errstate(all="ignore"):
        result = array.astype(dtype.dtype, order="C")
    tensor = _core.Tensor.view(_bf16_bits(result) if dtype is DType.bf16 else result)
    assert tensor is not None
    if dtype is DType.bf16:
        tensor = tensor.as_bf16()
    elif np.can_cast(array.dtype, dtype.dtype):
        return tensor
    lost = (
        np.isfinite(elements_of(tensor)) != np.isfinite(array)
        if dtype.dtype.kind in "fc"
        else result != array
    )
    if lost.any():
        raise ValueError(f"{dtype} cannot hold {array[lost][0]}")
    return tensor


def _natural_dtype(value: Any, array: Array) -> DType:
    if array.dtype == np.float64 and not hasattr(value, "dtype"):
        return DType.f32  # Python's own floats have no width, and programs compute in f32
    return DType.i64 if array.dtype.kind == "u" and array.itemsize > 1 else dtype_of(array.dtype)


def _dense(value: Any, dtype: DType | None, copy: bool) -> _core.Tensor:
    value = resolved(value)
    view = _core.Tensor.view(value)
    if view is not None and not copy and (dtype is None or dtype is dtype_of(view.dtype)):
        return view
    array = _as_numpy(value, dtype) if view is None else elements_of(view)
    if dtype is None:
        dtype = dtype_of(view.dtype) if view is not None else _natural_dtype(value, array)
    view = None if copy else _core.Tensor.view(array)
    return view if view is not None and dtype is dtype_of(view.dtype) else _converted(array, dtype)


def to_core(what: str, value: Any, dtype: DType | None = None, copy: bool = False) -> _core.Tensor:
    """`value` as `dtype`, if one is given. Ask for a `copy` of whatever outlasts the call."""
    try:
        if isinstance(value, TensorList):
            items = [_dense(item, dtype, copy) for item in value]
            return _core.Tensor.list(items[0].dtype if items else core_dtype(dtype or DType.f32), items)
        if isinstance(value, SelectedRows):
            rows = [int(row) for row in value.rows]
            return _core.Tensor.selected_rows(_dense(value.values, dtype, copy), rows, value.height)
        tensor = _dense(value, dtype, copy)
        return tensor.with_lod(value.lod) if isinstance(value, Sequences) and value.lod else tensor
    except (Error, ValueError, TypeError, BufferError, RuntimeError) as error:
        raise Error(f"{what}: {error}") from None


def core_input(name: str, value: Any, dtype: _core.DType | None) -> Any:
    if isinstance(value, Wrapper) and isinstance(value._core, _core.ShardedTensor):
        return value._core
    return to_core(f"the input '{name}'", value, None if dtype is None else dtype_of(dtype))


def from_core(tensor: _core.Tensor) -> Any:
    if tensor.is_list:
        return TensorList(from_core(item) for item in tensor.items)
    array = elements_of(tensor)
    if tensor.is_selected_rows:
        return SelectedRows(array, tensor.rows, tensor.height)
    return Sequences(array, tensor.lod) if tensor.lod else array


def read_safetensors(path: Path) -> dict[str, Array]:
    """Every tensor of a .safetensors file, such as a checkpoint, by name."""
    return {name: elements_of(tensor) for name, tensor in _core.read_safetensors(path).items()}
