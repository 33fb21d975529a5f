"""Writing a program. An op is checked as it is made, and an error names the line that made it."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from pirogue import _core
from pirogue._error import Error
from pirogue._program import Program
from pirogue._types import (
    DType,
    DTypeLike,
    MeshLike,
    ShapeLike,
    TensorType,
    core_dtype,
    core_mesh,
    core_shape,
    dtype_of,
)
from pirogue._values import Wrapper, to_core

Axes: TypeAlias = int | Sequence[int] | None
_TO_THE_END = 2**31 - 1


def _caller() -> tuple[str, int]:
    """The nearest line that is not the package's."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def _here() -> str:
    return "{}:{}".format(*_caller())


def fail(cause: str) -> NoReturn:
    raise Error(f"{_here()}: {cause}", location=_here())


def _tensor(what: str, value: Any, dtype: DType | None = None) -> _core.Tensor:
    try:
        return to_core(what, value, dtype, copy=True)
    except Error as error:
        cause = str(error)
    fail(cause)


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, Expr):
        return value._core
    if name.endswith("dtype") or isinstance(value, DType):
        return core_dtype(value)
    if isinstance(value, np.ndarray) and name == "value":
        return _tensor("the value", value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        items = [item.item() if isinstance(item, np.generic) else item for item in value]
        if all(isinstance(item, str) for item in items) or all(
            isinstance(item, int | float) for item in items
        ):
            return (
                [float(item) for item in items] if any(isinstance(item, float) for item in items) else items
            )
    if not isinstance(value, int | float | str):
        fail(f"the attribute '{name}' cannot be {value!r}")
    return value


def _sizes(given: tuple[Any, ...]) -> Any:
    """Of a call such as reshape(2, 3) or reshape((2, 3))."""
    return given[0] if len(given) == 1 and not isinstance(given[0], int | np.integer) else given


def _binary(name: str, reflected: bool = False, floats: DType = DType.f32) -> Callable[[Expr, Any], Expr]:
    """`floats` is the type to which integers go when they meet a float."""

    def apply(self: Expr, other: Any) -> Expr:
        if not isinstance(other, Expr):
            given = dtype_of(_tensor("the constant", other).dtype)
            if given.dtype.kind == "f":
                self = self._as_float(floats)
            elif self.dtype is DType.bool and given is not DType.bool:
                self = self.astype(given)
            other = self.builder.constant(other, self.dtype)
        return self.builder.op(name, *((other, self) if reflected else (self, other)))

    return apply


def _comparison(name: str) -> Callable[[Expr, Any], Expr]:
    return _binary(name, floats=DType.f64)


class Expr(Wrapper):
    """A value of a program that is being built.

    Operators broadcast as NumPy's do. A number or an array on the other side takes this one's element type,
    but that a float makes integers f32, as do `/` and `mean`. An index may have integers, slices, None and
    `...`.
    """

    builder: Builder
    """The one that made it."""

    __array_ufunc__ = None  # so that `array * expr` comes here

    def __init__(self, builder: Builder, core: _core.Expr) -> None:
        self.builder = builder
        self._core: _core.Expr = core

    @property
    def ndim(self) -> int:
        """The number of dims."""
        return len(self.shape)

    @property
    def T(self) -> Expr:
        """With its dims reversed."""
        return self.transpose()

    def shard(self, dims: str, mesh: MeshLike | None = None) -> Expr:
        """Annotates this value, on the builder's mesh or another, and returns it.

        `dims` is as in "[dp, _]".
        """
        self._core.shard(None if mesh is None else core_mesh(mesh), dims, _caller())
        return self

    def reshard(self, dims: str, mesh: MeshLike | None = None) -> Expr:
        """The same global value under another sharding. This one keeps its own."""
        return self.builder.op("reshard", self).shard(dims, mesh)

    def named(self, name: str) -> Expr:
        """Gives it the name that the text form, reports and `shard` use, and returns it."""
        self._core.named(name)
        return self

    def astype(self, dtype: DTypeLike) -> Expr:
        """Cast to another element type."""
        return self.builder.op("cast", self, dtype=dtype)

    def reshape(self, *shape: Any) -> Expr:
        """Under another shape, in which one size may be -1, and 0 keeps a dim's size."""
        return self.builder.op("reshape", self, shape=_sizes(shape))

    def transpose(self, *perm: Any) -> Expr:
        """With its dims in that order, or reversed."""
        return self.builder.op("transpose", self, perm=_sizes(perm) if perm else range(self.ndim)[::-1])

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Expr:
        """Over some axes, or all."""
        return (self.astype(DType.i64) if self.dtype.dtype.kind in "biu" else self)._reduced(
            "sum", axis, keepdims
        )

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Expr:
        """Over some axes, or all."""
        return self._as_float()._reduced("mean", axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Expr:
        """Over some axes, or all."""
        return self._reduced("max", axis, keepdims)

    def min(self, axis: Axes = None, keepdims: bool = False) -> Expr:
        """Over some axes, or all."""
        return self._reduced("min", axis, keepdims)

    __add__, __radd__ = _binary("add"), _binary("add", reflected=True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", reflected=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", reflected=True)
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", reflected=True)
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _binary("floor_divide", reflected=True)
    __mod__, __rmod__ = _binary("remainder"), _binary("remainder", reflected=True)
    __and__, __rand__ = _binary("bitwise_and"), _binary("bitwise_and", reflected=True)
    __or__, __ror__ = _binary("bitwise_or"), _binary("bitwise_or", reflected=True)
    __xor__, __rxor__ = _binary("bitwise_xor"), _binary("bitwise_xor", reflected=True)
    __lt__, __le__ = _comparison("less_than"), _comparison("less_equal")
    __gt__, __ge__ = _comparison("greater_than"), _comparison("greater_equal")
    __rpow__ = _binary("elementwise_pow", reflected=True)

    def __eq__(self, other: object) -> Expr:  # type: ignore[override]
        return _comparison("equal")(self, other)

    def __ne__(self, other: object) -> Expr:  # type: ignore[override]
        return _comparison("not_equal")(self, other)

    __hash__ = object.__hash__

    def __truediv__(self, other: Any) -> Expr:
        return _binary("divide")(self._as_float(), other._as_float() if isinstance(other, Expr) else other)

    def __rtruediv__(self, other: Any) -> Expr:
        return _binary("divide", reflected=True)(self._as_float(), other)

    def __pow__(self, other: Any) -> Expr:
        if isinstance(other, int | float) and self.dtype.dtype.kind == "f":
            return self.builder.op("pow", self, y=float(other))
        return _binary("elementwise_pow")(self, other)

    def __neg__(self) -> Expr:
        return self.builder.op("scale", self, scale=-1.0)

    def __pos__(self) -> Expr:
        return self

    def __abs__(self) -> Expr:
        return self.builder.op("abs", self)

    def __invert__(self) -> Expr:
        return self.builder.op("bitwise_not", self)

    def __getitem__(self, index: Any) -> Expr:
        items = list(index) if isinstance(index, tuple) else [index]
        spare = self.ndim - sum(item is not None and item is not ... for item in items)
        if spare < 0 or sum(item is ... for item in items) > 1:
            fail(f"that is no index into {self.ndim} dims")
        result, axis = self, 0
        for item in items:
            if item is ...:
                axis += spare
            elif item is None:
                result, axis = self.builder.op("unsqueeze", result, axis=[axis]), axis + 1
            elif isinstance(item, slice):
                result, axis = result._sliced(axis, item), axis + 1
            elif isinstance(item, int | np.integer) and not isinstance(item, bool):
                result = result._selected(axis, int(item))
            else:
                fail("an index may have integers, slices, None and ...; the op `gather` picks by data")
        return result

    def __iter__(self) -> NoReturn:
        fail("an Expr cannot be iterated over; index it, or use `ops.split`")

    def __bool__(self) -> NoReturn:
        fail("an Expr has no value until the program runs; use `Builder.if_else` or `ops.where`")

    def __repr__(self) -> str:
        return f"Expr({TensorType(self.dtype, self.shape)})"

    def _as_float(self, dtype: DType = DType.f32) -> Expr:
        return self if self.dtype.dtype.kind in "fc" else self.astype(dtype)

    def _reduced(self, op: str, axis: Axes, keepdims: bool) -> Expr:
        axes = np.ravel(range(self.ndim) if axis is None else axis).tolist()
        return self.builder.op(op, self, axis=axes, keepdim=keepdims) if axes else self

    def _selected(self, axis: int, index: int) -> Expr:
        size = self.shape[axis]
        if size >= 0 and not -size <= index < size:
            fail(f"the index {index} is outside a dim of {size}")
        return self.builder.op(
            "slice", self, axes=[axis], starts=[index], ends=[index + 1 or _TO_THE_END], decrease_axis=[axis]
        )

    def _sliced(self, axis: int, part: slice) -> Expr:
        if not all(
            one is None or isinstance(one, int | np.integer) for one in (part.start, part.stop, part.step)
        ):
            fail("a slice's bounds must be integers; `ops.op('slice', ...)` takes others")
        step = 1 if part.step is None else operator.index(part.step)
        if (part.start, part.stop, step) == (None, None, 1):
            return self
        start = part.start if part.start is not None else 0 if step > 0 else -1
        end = part.stop if part.stop is not None else _TO_THE_END if step > 0 else -_TO_THE_END
        if step == 1:
            return self.builder.op("slice", self, axes=[axis], starts=[start], ends=[end])
        if step < 0 and end == -1:  # which the op would take for the place before the first
            start, end, step = 0, 0, 1
        return self.builder.op("strided_slice", self, axes=[axis], starts=[start], ends=[end], strides=[step])


class Builder:
    """Writes a program, for one device or for a mesh. It and its `Expr`s are for one thread at a time."""

    def __init__(self, mesh: MeshLike | None = None) -> None:
        self._core = _core.Builder() if mesh is None else _core.Builder(core_mesh(mesh))

    def input(self, name: str, dtype: DTypeLike, shape: ShapeLike) -> Expr:
        """A value that each run is given. A size that varies is None or -1."""
        return Expr(self, self._core.input(name, core_dtype(dtype), core_shape(shape), _caller()))

    def parameter(
        self, name: str, value: Any = None, *, dtype: DTypeLike | None = None, shape: ShapeLike | None = None
    ) -> Expr:
        """A weight: a copy of `value`, or else one of a `shape` whose value `Program.load_weights` gives
        later.

        Without a `dtype`, floats of 64 bits become f32.
        """
        if shape is not None and value is None:
            return Expr(
                self,
                self._core.later_parameter(
                    name, core_dtype(dtype or DType.f32), core_shape(shape), _caller()
                ),
            )
        return Expr(
            self,
            self._core.parameter(
                name, self._given(f"the parameter '{name}'", value, dtype, shape), _caller()
            ),
        )

    def state(
        self, name: str, value: Any = None, *, dtype: DTypeLike | None = None, shape: ShapeLike | None = None
    ) -> Expr:
        """A value that stays on its ranks between runs.

        It starts as `value`, or else as zeros of a `shape`.
        """
        if shape is not None and value is None:
            return Expr(
                self,
                self._core.zero_state(name, core_dtype(dtype or DType.f32), core_shape(shape), _caller()),
            )
        return Expr(
            self, self._core.state(name, self._given(f"the state '{name}'", value, dtype, shape), _caller())
        )

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> Expr:
        """A number or an array that is part of the program's text."""
        return Expr(
            self,
            self._core.op(
                "constant", [], {"value": self._given("the constant", value, dtype, None)}, _caller()
            )[0],
        )

    def set_state(self, name: str, value: Expr) -> None:
        """Gives a state the value that it has in the next run."""
        self.op_results("set_state", value, name=name)

    def output(self, name: str, value: Expr) -> None:
        """Makes `value` the next output."""
        self.op_results("fetch", value, name=name)

    def op(self, op: str, /, *operands: Expr | None, **attributes: Any) -> Expr:
        """The first result of any op of docs/ops.md. None leaves an optional operand out.

        An attribute may be an `Expr`, if the op can take it at run time.
        """
        results = self.op_results(op, *operands, **attributes)
        if not results:
            fail(f"{op} has no result; use op_results")
        return results[0]

    def op_results(self, op: str, /, *operands: Expr | None, **attributes: Any) -> list[Expr]:
        """Like `op`, with all its results."""
        cores = [None if one is None else self._cores([one])[0] for one in operands]
        values = {name: _attribute(name, value) for name, value in attributes.items() if value is not None}
        return self._exprs(self._core.op(op, cores, values, _caller()))

    def if_else(
        self, condition: Expr, then: Callable[[], Sequence[Expr]], otherwise: Callable[[], Sequence[Expr]]
    ) -> list[Expr]:
        """The values of one branch. Each function is called once, to build its branch."""
        (chooser,) = self._cores([condition])
        return self._exprs(
            self._core.if_else(
                chooser, lambda: self._cores(then()), lambda: self._cores(otherwise()), _caller()
            )
        )

    def while_loop(
        self, condition: Expr, carried: Sequence[Expr], body: Callable[..., Sequence[Expr]]
    ) -> list[Expr]:
        """The last values of `carried`.

        `body` takes them, and returns the next condition and their next values.
        """
        first, *rest = self._cores([condition, *carried])
        return self._exprs(
            self._core.while_loop(
                first, rest, lambda values: self._cores(body(*self._exprs(values))), _caller()
            )
        )

    def set_scope(self, scope: str) -> None:
        """Names the values that are made from now on "scope.op". With "" they are numbered."""
        self._core.set_scope(scope)

    def build(self) -> Program:
        """The program so far. The builder can go on."""
        return Program(self._core.build())

    def _given(self, what: str, value: Any, dtype: DTypeLike | None, shape: ShapeLike | None) -> _core.Tensor:
        if value is None or shape is not None:
            fail(f"{what} needs either a value or a shape")
        tensor = _tensor(what, value, None if dtype is None else dtype_of(dtype))
        return (
            _tensor(what, value, DType.f32) if dtype is None and tensor.dtype is _core.DType.f64 else tensor
        )

    def _exprs(self, cores: Iterable[_core.Expr]) -> list[Expr]:
        return [Expr(self, core) for core in cores]

    def _cores(self, values: Sequence[Expr] | Expr) -> list[_core.Expr]:
        listed = list(values) if isinstance(values, Sequence) else [values]
        for value in listed:
            if not isinstance(value, Expr):
                fail(f"an Expr is needed, not {type(value).__name__}; `Builder.constant` makes one")
        return [value._core for value in listed]
