"""Rarer ops that Paddle takes in another form than their examples have."""

import math
from typing import Any

import paddle

from .case import CPU, Case, cases_of, kernels
from .draw import INDICES, WIDE_FLOATS, Draw, listed


@cases_of("unique unique_consecutive")
def unique(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(WIDE_FLOATS + INDICES), draw.shape(1, 2, empty=False), 0, 0)
    x.values[...] = draw.tensor("i64", x.shape, -1, 1).values
    flags = ["return_index"] * (op == "unique") + ["return_inverse", "return_counts"]
    axis = draw.one([], [draw.randrange(len(x.shape))])
    return Case([x], dict.fromkeys(flags, True) | {"axis": axis, "dtype": draw.choice(INDICES)})


@cases_of("segment_pool")
def segment_pool(draw: Draw, op: str) -> Case:
    ids = sorted(draw.ints(draw.randint(1, 5), 0, 3))
    x = draw.tensor(draw.choice(WIDE_FLOATS + INDICES), [len(ids), draw.randint(1, 2)])
    kinds = ["SUM", "MIN", "MAX"] + ["MEAN"] * (x.dtype in WIDE_FLOATS)
    return Case([x, listed(ids, draw.choice(INDICES))], {"pooltype": draw.choice(kinds)})


@cases_of("multiplex")
def multiplex(draw: Draw, op: str) -> Case:
    shape, count = draw.ints(2, 1, 3), draw.randint(2, 3)
    operands = [
        draw.tensor("i32", [shape[0], 1], 0, count - 1),
        [draw.tensor("f32", shape) for _ in range(count)],
    ]
    return Case(operands, {}, lambda index, xs: kernels.multiplex(xs, index))  # type: ignore[arg-type]


@cases_of("tril_indices triu_indices")
def triangle_indices(draw: Draw, op: str) -> Case:
    rows, columns, offset = *draw.ints(2, 1, 4), draw.randint(-3, 3)
    names = ("rows", "cols") if op == "tril_indices" else ("row", "col")
    attrs = {names[0]: rows, names[1]: columns, "offset": offset}
    return Case([], attrs, lambda: getattr(kernels, op)(rows, columns, offset, paddle.int64, CPU))


@cases_of("logspace range_v2")
def progression(draw: Draw, op: str) -> Case:
    start, end = draw.randint(-8, 4) / 4, draw.randint(4, 12) / 4
    if op == "range_v2":
        step = draw.one(0.25, 0.75, 1.0)
        return Case([], {"start": start, "end": end, "step": step}, lambda: paddle.range(start, end, step))
    attrs: dict[str, Any] = {
        "start": start,
        "stop": end,
        "num": draw.randint(1, 5),
        "base": draw.one(2.0, 10.0),
    }
    return Case([], attrs, lambda: paddle.logspace(**attrs))


@cases_of("lp_pool2d")
def lp_pool(draw: Draw, op: str) -> Case:
    attrs: dict[str, Any] = {"kernel_size": draw.ints(2, 2, 3), "strides": draw.ints(2, 1, 2)}
    attrs |= {"paddings": draw.ints(2, 0, 1), "ceil_mode": draw.flag(), "exclusive": True}
    attrs |= {"data_format": "NCHW", "pooling_type": "lp", "global_pooling": False, "adaptive": False}
    attrs |= {"padding_algorithm": "EXPLICIT", "norm_type": draw.one(1.0, 2.0, 3.0)}
    return Case([draw.tensor("f32", [1, 1, *draw.ints(2, 3, 4)], 0, 2)], attrs)


@cases_of("median")
def median(draw: Draw, op: str) -> Case:
    """Paddle hands out the index only along an axis, for the lower of two."""
    x = draw.with_specials(draw.distinct("f32", draw.shape(1, 2, empty=False), 0.5), math.nan)
    axis, keepdim, mode = draw.one([], [draw.axis(len(x.shape))]), draw.flag(), draw.one("avg", "min")

    def run(x: Any) -> list[Any]:
        middle, index = kernels.median(x, axis, keepdim, mode)
        return [middle, index if axis and mode == "min" else None]

    return Case([x], {"axis": axis, "keepdim": keepdim, "mode": mode}, run)


@cases_of("fake_quantize_dequantize_moving_average_abs_max")
def stored_range(draw: Draw, op: str) -> Case:
    attrs = {"moving_rate": 0.9, "bit_length": draw.one(4, 8), "is_test": True, "round_type": draw.one(0, 1)}
    operands = [draw.tensor("f32", draw.shape(1, 2, empty=False)), draw.tensor("f32", [1], 1, 2)]
    return Case(operands, attrs, lambda *x: getattr(kernels, op)(*x, None, None, *attrs.values())[0])
