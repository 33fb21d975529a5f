"""Tensors that are no arrays of the host."""

from __future__ import annotations

from typing import Any, TypeVar

from pirogue import _core
from pirogue._report import Report
from pirogue._types import Array, Mesh, MeshLike, TensorType, core_mesh, mesh_of
from pirogue._values import Wrapper, elements_of, to_core

Wrapped = TypeVar("Wrapped", bound=Wrapper)


def wrap(kind: type[Wrapped], core: object) -> Wrapped:
    tensor = kind.__new__(kind)
    tensor._core = core
    return tensor


class ShardedTensor(Wrapper):
    """A global tensor that lies in pieces on the ranks of a mesh. It never changes. A notebook draws it."""

    _core: _core.ShardedTensor

    def __init__(self, values: Any, mesh: MeshLike, dims: str) -> None:
        """Splits a copy of `values`. `dims` is written as in the text form: "[dp, _]"."""
        self._core = _core.ShardedTensor(to_core("the tensor", values, copy=True), core_mesh(mesh), dims)

    @property
    def mesh(self) -> Mesh:
        """The ranks on which it lies."""
        return mesh_of(self._core.mesh)

    @property
    def dims(self) -> str:
        """The sharding, as the constructor takes it."""
        return self._core.dims

    def local(self, rank: int) -> Array:
        """The piece on `rank`, read-only. In a job, a process has only its own."""
        piece = elements_of(self._core.local(rank))
        piece.flags.writeable = False
        return piece

    def local_shape(self, rank: int) -> tuple[int, ...]:
        """The shape of the piece on `rank`."""
        return tuple(self._core.local_shape(rank))

    def reshard(self, dims: str, mesh: MeshLike | None = None) -> ShardedTensor:
        """The same global tensor under another sharding, on this mesh or another."""
        return wrap(ShardedTensor, self._core.reshard(core_mesh(mesh or self.mesh), dims))

    def gather(self) -> Array:
        """A copy of the whole tensor."""
        return elements_of(self._core.gather()).copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.gather().astype(dtype or self.dtype.dtype, copy=False)

    def __repr__(self) -> str:
        return f"ShardedTensor({TensorType(self.dtype, self.shape)}, {self.dims} on {self.mesh.axes})"

    def _repr_html_(self) -> str:
        builder, place = _core.Builder(self._core.mesh), ("ShardedTensor", 1)
        value = builder.input("tensor", self._core.dtype, self._core.shape, place).shard(
            None, self.dims, place
        )
        builder.op("fetch", [value], {"name": "tensor"}, place)
        return Report(_core.ShardedProgram(builder.build(), {}, _core.CompileOptions()))._repr_html_()


class DeviceTensor(Wrapper):
    """A row-major array in a GPU's memory. Other libraries take it through DLPack, with no copy."""

    _core: _core.DeviceTensor

    def __init__(self, values: Any, gpu: int = 0) -> None:
        """A copy of an array of the host on the CUDA device `gpu`."""
        self._core = _core.DeviceTensor(to_core("the tensor", values), gpu)

    @property
    def gpu(self) -> int:
        """The number of its CUDA device."""
        return self._core.gpu

    def numpy(self) -> Array:
        """A copy on the host."""
        return elements_of(self._core.to_host())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.numpy().astype(dtype or self.dtype.dtype, copy=False)

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        # Its elements are complete, so any stream may read them.
        return self._core.exported().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._core.exported().__dlpack_device__()

    def __repr__(self) -> str:
        return f"DeviceTensor({TensorType(self.dtype, self.shape)} on GPU {self.gpu})"
