"""The common ops, as functions of `Expr`s. `op` reaches all the others; docs/ops.md says what each does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

from pirogue._builder import Expr, fail

__all__ = [
    "attention",
    "concat",
    "conv2d",
    "cross_entropy",
    "dropout",
    "einsum",
    "embedding",
    "exp",
    "gelu",
    "grad",
    "layer_norm",
    "log",
    "op",
    "op_results",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "split",
    "sqrt",
    "stop_gradient",
    "tanh",
    "where",
    "write_slice",
]


def op_results(op: str, /, *operands: Expr | None, **attributes: Any) -> list[Expr]:
    """All the results of any op that has an operand, as `Builder.op_results` gives them."""
    first = next((one for one in operands if isinstance(one, Expr)), None)
    if first is None:
        fail(f"{op}: no operand is an Expr")
    return first.builder.op_results(op, *operands, **attributes)


def op(op: str, /, *operands: Expr | None, **attributes: Any) -> Expr:
    """The first result of any op that has an operand, as in `op("cumsum", x, axis=1)`."""
    return op_results(op, *operands, **attributes)[0]


@overload
def grad(loss: Expr, values: Expr) -> Expr: ...
@overload
def grad(loss: Expr, values: Sequence[Expr]) -> list[Expr]: ...
def grad(loss: Expr, values: Expr | Sequence[Expr]) -> Expr | list[Expr]:
    """The gradient of `loss`, a float of one element, by one value or by each of several."""
    return op("grad", loss, values) if isinstance(values, Expr) else op_results("grad", loss, *values)


def stop_gradient(x: Expr) -> Expr:
    """The same value, through which no gradient goes."""
    return op("stop_gradient", x)


def relu(x: Expr) -> Expr:
    """max(x, 0)."""
    return op("relu", x)


def gelu(x: Expr, approximate: bool = False) -> Expr:
    """x times the normal distribution's integral up to x, which tanh may approximate."""
    return op("gelu", x, approximate=approximate)


def silu(x: Expr) -> Expr:
    """x * sigmoid(x)."""
    return op("silu", x)


def sigmoid(x: Expr) -> Expr:
    """1 / (1 + exp(-x))."""
    return op("sigmoid", x)


def tanh(x: Expr) -> Expr:
    """The hyperbolic tangent."""
    return op("tanh", x)


def exp(x: Expr) -> Expr:
    """e to the power of x."""
    return op("exp", x)


def log(x: Expr) -> Expr:
    """The natural logarithm."""
    return op("log", x)


def sqrt(x: Expr) -> Expr:
    """The square root."""
    return op("sqrt", x)


def where(condition: Expr, x: Expr | float, y: Expr | float) -> Expr:
    """x where the condition holds, and y elsewhere.

    A number takes the other's element type, or else is an f32.
    """
    dtype = next((one.dtype for one in (x, y) if isinstance(one, Expr)), "f32")
    return op(
        "where",
        condition,
        *(one if isinstance(one, Expr) else condition.builder.constant(one, dtype) for one in (x, y)),
    )


def softmax(x: Expr, axis: int = -1) -> Expr:
    """exp(x), scaled to sum to 1 along an axis."""
    return op("softmax", x, axis=axis)


def layer_norm(x: Expr, scale: Expr | None = None, bias: Expr | None = None, epsilon: float = 1e-5) -> Expr:
    """Normalises the last dim."""
    return op("layer_norm", x, scale, bias, epsilon=epsilon, begin_norm_axis=x.ndim - 1)


def einsum(equation: str, *xs: Expr) -> Expr:
    """A product in Einstein's notation."""
    return op("einsum", *xs, equation=equation)


def conv2d(x: Expr, filters: Expr, stride: int = 1, padding: int = 0, groups: int = 1) -> Expr:
    """Of [batch, channels, height, width] with [outputs, channels / groups, height, width]."""
    return op("conv2d", x, filters, strides=[stride] * 2, paddings=[padding] * 2, groups=groups)


def embedding(ids: Expr, table: Expr) -> Expr:
    """The table's row for each id."""
    return op("embedding", ids, table)


def attention(q: Expr, k: Expr, v: Expr, causal: bool = False, position: Expr | None = None) -> Expr:
    """On [batch, tokens, heads, size].

    With a `position`, k and v are caches, filled up to it plus q's tokens.
    """
    return op("attention", q, k, v, position, causal=causal)


def write_slice(x: Expr, update: Expr, position: Expr, axis: int) -> Expr:
    """x, with `update` written along an axis from `position` on."""
    return op("write_slice", x, update, position, axis=axis)


def concat(xs: Sequence[Expr], axis: int = 0) -> Expr:
    """Joins values along an axis."""
    return op("concat", *xs, axis=axis)


def split(x: Expr, sections: Sequence[int], axis: int = 0) -> list[Expr]:
    """Cuts x along an axis into parts of those sizes."""
    return op_results("split", x, sections=sections, axis=axis)


def dropout(x: Expr, p: float) -> Expr:
    """Zeroes each element with the chance `p`, and scales the others up."""
    return op("dropout", x, p=p, is_test=False, mode="upscale_in_train")


def cross_entropy(logits: Expr, labels: Expr, ignore_index: int = -100) -> Expr:
    """Of each row of `logits`, whose last dim it keeps as 1.

    The labels are classes, or floats that weigh them.
    """
    soft = labels.dtype.dtype.kind == "f"
    return op_results(
        "cross_entropy_with_softmax", logits, labels, soft_label=soft, ignore_index=ignore_index
    )[1]
