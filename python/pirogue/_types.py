"""Element types, tensor types and meshes."""

from __future__ import annotations

import enum
import operator
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from pirogue import _core
from pirogue._error import Error

Array: TypeAlias = npt.NDArray[Any]
Path: TypeAlias = str | os.PathLike[str]
ShapeLike: TypeAlias = Iterable[int | None]
Choice = TypeVar("Choice", bound=enum.Enum)


class DType(enum.Enum):
    """An element type. It equals its name and NumPy's type, and NumPy takes it as a `dtype`."""

    f32 = "float32"
    f64 = "float64"
    f16 = "float16"
    bf16 = "bfloat16"
    i64 = "int64"
    i32 = "int32"
    i16 = "int16"
    i8 = "int8"
    u8 = "uint8"
    bool = "bool"
    c64 = "complex64"
    c128 = "complex128"

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the arrays that hold it. NumPy has no bf16, so that is held as f32."""
        return np.dtype("float32" if self is DType.bf16 else self.value)

    def __eq__(self, other: Any) -> Any:
        return _find_dtype(other) is self

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__


DTypeLike: TypeAlias = DType | str | type | np.dtype[Any]


def _find_dtype(given: object) -> DType | None:
    if isinstance(given, DType):
        return given
    name = np.dtype(given).name if isinstance(given, type | np.dtype) else given
    return next((one for one in DType if isinstance(name, str) and name in (one.name, one.value)), None)


def dtype_of(given: DTypeLike | _core.DType) -> DType:
    found = DType[given.name] if isinstance(given, _core.DType) else _find_dtype(given)
    if found is None:
        raise Error(f"there is no element type {given!r}; there are {', '.join(DType.__members__)}")
    return found


def core_dtype(given: DTypeLike) -> _core.DType:
    return _core.DType[dtype_of(given).name]


def core_shape(shape: ShapeLike) -> list[int]:
    try:
        return [-1 if size is None else operator.index(size) for size in shape]
    except TypeError:
        raise Error(f"a shape must be a list of integers, not {shape!r}") from None


def choose(options: type[Choice], what: str, name: str) -> Choice:
    if name not in options.__members__:
        raise Error(f"{what} must be one of {', '.join(options.__members__)}, not {name!r}")
    return options[name]


def bytes_of(what: str, size: float | str) -> int:
    match = re.fullmatch(r"\s*(\d+(?:\.\d*)?(?:e\+?\d+)?)\s*(?:([kmgt])(i?))?b?\s*", str(size), re.IGNORECASE)
    if match is None:
        raise Error(f"{what} must be a number of bytes, or a size such as '80GB', not {size!r}")
    power = " kmgt".index((match[2] or " ").lower())
    return int(min(float(match[1]) * (1024 if match[3] else 1000) ** power, 2**62))


def names_of(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


class TensorType(NamedTuple):
    """An element type and a shape, in which -1 is a size that varies."""

    dtype: DType
    shape: tuple[int, ...]

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join('?' if size < 0 else str(size) for size in self.shape)}]"


class Mesh:
    """Ranks arranged along named axes: `Mesh("dp=2,tp=4")`, or `Mesh({"tp": 2}, ranks=[4, 5],
    name="second")`.
    """

    def __init__(self, axes: str | Mapping[str, int], ranks: Sequence[int] = (), name: str = "m") -> None:
        sizes = _core.Mesh.parse(axes, name).axes if isinstance(axes, str) else axes
        try:
            self._core = _core.Mesh(list(sizes.items()), list(ranks), name)
        except (AttributeError, TypeError):
            raise Error(f"a mesh is written as 'dp=2,tp=4' or {{'dp': 2}}, not {axes!r}") from None

    @property
    def axes(self) -> dict[str, int]:
        """The size of each axis, in order."""
        return self._core.axes

    @property
    def ranks(self) -> list[int]:
        """The ranks, in row-major order."""
        return self._core.ranks

    @property
    def name(self) -> str:
        """What the text form and plans call it."""
        return self._core.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mesh) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"Mesh({self.axes}, ranks={self.ranks}, name={self.name!r})"


MeshLike: TypeAlias = Mesh | str | Mapping[str, int]


def core_mesh(mesh: MeshLike) -> _core.Mesh:
    return (mesh if isinstance(mesh, Mesh) else Mesh(mesh))._core


def mesh_of(mesh: _core.Mesh) -> Mesh:
    return Mesh(mesh.axes, mesh.ranks, mesh.name)
