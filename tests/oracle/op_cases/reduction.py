"""Ops that combine many elements: reductions, scans, searches, products and norms."""

import math
from typing import Any

import paddle

from .case import Case, cases_of, kernels
from .draw import ALL, FLOATS, INDICES, INTEGERS, NUMBERS, REALS, WIDE_FLOATS, Draw, Tensor, listed

EPSILON = 1 / 1024
PRODUCT_TYPES = [*WIDE_FLOATS, *WIDE_FLOATS, *INDICES, "c64", "c128"]


@cases_of("sum")
def total(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(ALL), draw.shape(most_rank=4))
    # Paddle's CPU kernel ignores `dtype` when x is empty, and casts 16-bit floats only after adding them.
    casts = x.dtype in WIDE_FLOATS + INTEGERS and x.values.size > 0
    dtype = draw.one("", "", "f32", "f64", "i64") if casts else ""
    return Case([x], {"axis": draw.axes(len(x.shape)), "dtype": dtype, "keepdim": draw.flag()})


@cases_of("mean max min amax amin all any prod logsumexp")
def reduction(draw: Draw, op: str) -> Case:
    types = {"all": ["bool"] * 6 + ALL, "any": ["bool"] * 6 + ALL, "logsumexp": FLOATS}
    dtype = draw.choice(types.get(op, NUMBERS if op in ("mean", "prod") else REALS))
    has_identity = op in ("prod", "all", "any") or (op == "mean" and dtype in FLOATS)
    x = draw.tensor(dtype, draw.shape(most_rank=3 if op == "prod" else 4, empty=has_identity))
    attrs = {"axis": draw.axes(len(x.shape)), "keepdim": draw.flag()}
    if op in ("prod", "logsumexp"):
        attrs["reduce_all"] = not attrs["axis"] or (op == "prod" and draw.random() < 0.2)
    return Case([draw.with_specials(x) if op in ("max", "min") else x], attrs)


@cases_of("p_norm")
def p_norm(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(FLOATS), draw.shape(1))
    attrs = {"porder": draw.one(2.0, 1.0, 0.0, 4.0, math.inf, -math.inf), "axis": draw.axis(len(x.shape))}
    return Case([x], attrs | {"epsilon": 1e-12, "keepdim": draw.flag(), "asvector": draw.flag()})


@cases_of("cumsum cumprod")
def scan(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(NUMBERS), draw.shape())
    axis = draw.axis(len(x.shape))
    place = (
        {"dim": axis}
        if op == "cumprod"
        else draw.one({"axis": axis, "flatten": False}, {"axis": -1, "flatten": True})
    )
    # Paddle gives a lone element back even when it is to be excluded.
    return Case([x], place | {"exclusive": draw.flag() and x.values.size > 1, "reverse": draw.flag()})


@cases_of("argmax argmin")
def arg_extreme(draw: Draw, op: str) -> Case:
    x = draw.with_specials(draw.tensor(draw.choice(REALS), draw.shape(empty=False), 0, 2), math.nan)
    attrs = {"axis": draw.axis(len(x.shape)), "keepdims": draw.flag(), "flatten": draw.flag()}
    return Case([x], attrs | {"dtype": draw.choice(INDICES)})


@cases_of("argsort")
def argsort(draw: Draw, op: str) -> Case:
    x = draw.with_specials(draw.tensor(draw.choice(REALS), draw.shape()))
    return Case([x], {"axis": draw.axis(len(x.shape)), "descending": draw.flag(), "stable": True})


@cases_of("topk")
def topk(draw: Draw, op: str) -> Case:
    x = draw.distinct(draw.choice(REALS), draw.shape(empty=False))
    axis = draw.axis(len(x.shape))
    k = draw.randint(1, (x.shape or [1])[axis])
    return Case([x], {"k": k, "axis": axis, "largest": draw.flag(), "sorted": True})


@cases_of("matmul")
def matmul(draw: Draw, op: str) -> Case:
    dtype, (rows, depth, columns) = draw.choice(PRODUCT_TYPES), draw.shape(3, 3)
    # When an operand is empty, Paddle does not broadcast the batch dims.
    batch = draw.shape(0, 2, empty=False) if rows * depth * columns > 0 else []
    flips = {"transpose_x": draw.flag(), "transpose_y": draw.flag()}
    operands = []
    for matrix, flip in zip(([rows, depth], [depth, columns]), flips.values(), strict=True):
        shape = (
            [depth] if draw.random() < 0.2 else draw.broadcastable(batch) + (matrix[::-1] if flip else matrix)
        )
        operands.append(draw.tensor(dtype, shape))
    return Case(operands, flips)


@cases_of("bmm")
def bmm(draw: Draw, op: str) -> Case:
    # With no depth, Paddle leaves the result unwritten.
    dtype, (batch, rows, columns), depth = draw.choice(WIDE_FLOATS), draw.shape(3, 3), draw.randint(1, 4)
    return Case([draw.tensor(dtype, [batch, rows, depth]), draw.tensor(dtype, [batch, depth, columns])])


@cases_of("dot")
def dot(draw: Draw, op: str) -> Case:
    dtype, shape = draw.choice(PRODUCT_TYPES), draw.shape(1, 2)
    return Case([draw.tensor(dtype, shape), draw.tensor(dtype, shape)])


@cases_of("addmm")
def addmm(draw: Draw, op: str) -> Case:
    dtype, (rows, depth, columns) = draw.choice(WIDE_FLOATS), draw.shape(3, 3)
    shapes = [draw.one([columns], [rows, 1], [rows, columns]), [rows, depth], [depth, columns]]
    return Case(
        [draw.tensor(dtype, shape) for shape in shapes],
        {"beta": draw.one(1.0, 0.5), "alpha": draw.one(1.0, 2.0)},
    )


@cases_of("einsum")
def einsum(draw: Draw, op: str) -> Case:
    dtype, sizes = draw.choice(WIDE_FLOATS), dict(zip("ijkl", draw.ints(4, 1, 3), strict=True))
    terms = ["".join(draw.sample("ijkl", draw.randint(1, 3))) for _ in range(draw.one(1, 2, 2, 2, 3))]
    if len(terms) < 3 and draw.random() < 0.2:
        terms[0] += terms[0][0]
    batch = draw.one([], [], [2], [2, 3])
    operands = [
        draw.tensor(dtype, draw.broadcastable(batch) + [sizes[name] for name in term]) for term in terms
    ]
    dots, used = "..." if batch else "", sorted(set("".join(terms)))
    equation = ",".join(dots + term for term in terms)
    if draw.random() < 0.8:
        equation += "->" + dots + "".join(draw.sample(used, draw.randint(0, len(used))))
    return Case([operands], {"equation": equation}, lambda tensors: paddle.einsum(equation, *tensors))


@cases_of("softmax log_softmax")
def softmax(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(FLOATS), draw.shape(), -9, 9)
    return Case([x], {"axis": draw.axis(len(x.shape))})


def scale_and_bias(draw: Draw, dtype: str, count: int) -> list[Tensor | None]:
    return [draw.one(None, draw.tensor(dtype, [count]), draw.tensor(dtype, [count])) for _ in range(2)]


@cases_of("layer_norm rms_norm")
def layer_norm(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(WIDE_FLOATS), draw.shape(2, 3, empty=False))
    first = draw.randint(1, len(x.shape) - 1)
    operands = [x, *scale_and_bias(draw, x.dtype, math.prod(x.shape[first:]))]

    # Paddle has no rms_norm for CPUs.
    def by_definition(tensor: Any, scale: Any, bias: Any) -> Any:
        rows = tensor.flatten(first)
        rows = rows / paddle.sqrt(rows.square().mean(-1, keepdim=True) + EPSILON)
        return (rows * (1 if scale is None else scale) + (0 if bias is None else bias)).reshape(x.shape)

    return Case(
        operands, {"epsilon": EPSILON, "begin_norm_axis": first}, by_definition if op == "rms_norm" else None
    )


@cases_of("batch_norm")
def batch_norm(draw: Draw, op: str) -> Case:
    x, layout = draw.tensor(draw.choice(WIDE_FLOATS), draw.shape(2, 4, empty=False)), draw.one("NCHW", "NHWC")
    channels = x.shape[1 if layout == "NCHW" else -1]
    statistics = [draw.tensor(x.dtype, [channels]), draw.tensor(x.dtype, [channels], 0, 3)]
    # With one value a channel, Paddle skips the batch's statistics and gives x back.
    stored = draw.flag() or x.values.size == channels
    attrs = {"is_test": draw.flag(), "momentum": 0.9, "epsilon": EPSILON, "data_format": layout}
    attrs |= {"use_global_stats": stored, "trainable_statistics": draw.flag()}
    operands = [x, *statistics, *scale_and_bias(draw, x.dtype, channels)]
    return Case(operands, attrs, lambda *tensors: kernels.batch_norm(*tensors, *attrs.values())[0])


@cases_of("instance_norm")
def instance_norm(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(WIDE_FLOATS), draw.shape(3, 4))
    return Case([x, *scale_and_bias(draw, x.dtype, x.shape[1])], {"epsilon": EPSILON})


@cases_of("group_norm")
def group_norm(draw: Draw, op: str) -> Case:
    shape, layout, groups = draw.shape(2, 3, empty=False), draw.one("NCHW", "NHWC"), draw.randint(1, 3)
    channels = groups * draw.randint(1, 2)
    shape.insert(1 if layout == "NCHW" else len(shape), channels)
    x = draw.tensor(draw.choice(WIDE_FLOATS), shape)
    # Paddle's variance is a difference of squares. Beside a small epsilon, its rounding would show.
    attrs = {"epsilon": draw.one(0.125, 0.5), "groups": groups, "data_format": layout}
    return Case([x, *scale_and_bias(draw, x.dtype, channels)], attrs)


@cases_of("attention")
def attention(draw: Draw, op: str) -> Case:
    """Not a Paddle op: it is compared with its definition in Paddle's matmul and softmax."""
    dtype, (batch, queries, key_heads, group, size) = draw.choice(WIDE_FLOATS), draw.ints(5, 1, 3)
    keys, causal, scale = queries + draw.randint(0, 3), draw.flag(), draw.one(0.0, 0.5)
    position = draw.one(None, draw.randint(0, keys - queries))
    first = keys - queries if position is None else position

    def run(q: Any, k: Any, v: Any, _: Any) -> Any:
        k, v = (t[:, : first + queries].repeat_interleave(group, 2).transpose([0, 2, 1, 3]) for t in (k, v))
        scores = paddle.matmul(q.transpose([0, 2, 1, 3]), k, transpose_y=True) * paddle.to_tensor(
            scale or size**-0.5, q.dtype
        )
        if causal:
            scores += paddle.triu(paddle.full(scores.shape, -math.inf, q.dtype), first + 1)
        return paddle.matmul(kernels.softmax(scores, -1), v).transpose([0, 2, 1, 3])

    operands: list[Tensor | None] = [draw.tensor(dtype, [batch, queries, key_heads * group, size], -2, 2)]
    operands += [draw.tensor(dtype, [batch, keys, key_heads, size], -2, 2) for _ in range(2)]
    operands.append(None if position is None else listed([position], draw.choice(INDICES)))
    return Case(operands, {"scale": scale, "causal": causal}, run)
