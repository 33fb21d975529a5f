"""Ops on one element at a time."""

import math
from typing import Any

import numpy as np

from .case import Case, cases_of, kernels
from .draw import ALL, FLOATS, INDICES, INTEGERS, NUMBERS, REALS, WIDE_FLOATS, Draw, Tensor

RANGES = {
    "acos": (-1, 1),
    "asin": (-1, 1),
    "atanh": (-1, 1),
    "tan": (-1, 1),
    "acosh": (1, 5),
    "logit": (0, 1),
}
# The values to choose from for each attribute. Paddle keeps them as f32, so they are exact in that.
ACTIVATIONS: dict[str, dict[str, list[Any]]] = {
    "celu": {"alpha": [1.0, 0.5]},
    "elu": {"alpha": [1.0, 0.5, 2.0]},
    "gelu": {"approximate": [False, True]},
    "hardshrink": {"threshold": [0.5, 1.0]},
    "hardsigmoid": {"slope": [0.25, 0.5], "offset": [0.5, 0.25]},
    "hardtanh": {"t_min": [-1.0, 0.0], "t_max": [0.5, 24.0]},
    "leaky_relu": {"negative_slope": [0.125, 2.0]},
    "logit": {"eps": [0.125, 0.25]},
    "mish": {"lambda": [20.0, 1.0]},
    "selu": {"scale": [1.25], "alpha": [1.5, 2.0]},
    "softplus": {"beta": [1.0, 2.0], "threshold": [20.0, 1.5]},
    "softshrink": {"threshold": [0.5, 1.0]},
    "stanh": {"scale_a": [0.75], "scale_b": [1.5, 2.0]},
    "thresholded_relu": {"threshold": [1.0, -0.5], "value": [0.0, 2.0]},
}


def pair(draw: Draw, dtype: str) -> list[Tensor]:
    shape = draw.shape(most_rank=4)
    return [draw.tensor(dtype, draw.broadcastable(shape), -9, 9) for _ in range(2)]


@cases_of(" ".join(ACTIVATIONS) + " hardswish logsigmoid relu6 silu softsign swish tanh_shrink")
def activation(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(FLOATS), draw.shape(), *RANGES.get(op, draw.one((-2, 2), (-8, 8))))
    return Case([x], {name: draw.choice(values) for name, values in ACTIVATIONS.get(op, {}).items()})


@cases_of("""acos acosh asin asinh atan atanh cos cosh erf exp expm1 log log10 log1p log2 reciprocal rsqrt
    sigmoid sin sinh sqrt tan tanh""")
def function(draw: Draw, op: str) -> Case:
    return Case([draw.tensor(draw.choice(FLOATS + INDICES), draw.shape(), *RANGES.get(op, (-3, 6)))])


@cases_of("abs ceil floor isfinite isinf isnan square trunc")
def exact(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(REALS), draw.shape(), -9, 9)
    # Paddle takes a bf16 NaN for an infinity.
    return Case([x if (op, x.dtype) == ("isinf", "bf16") else draw.with_specials(x)])


@cases_of("relu sign")
def by_sign(draw: Draw, op: str) -> Case:
    return Case([draw.tensor(draw.choice(REALS), draw.shape())])


@cases_of("round")
def rounding(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(WIDE_FLOATS + INDICES), draw.shape(), -40, 40)
    return Case([draw.with_specials(x, 0.5, 1.5, 2.5, -0.5)], {"decimals": draw.one(0, 0, 1, -1)})


@cases_of("logical_not bitwise_not")
def negation(draw: Draw, op: str) -> Case:
    return Case([draw.tensor(draw.choice(ALL if op == "logical_not" else [*INTEGERS, "bool"]), draw.shape())])


@cases_of("pow")
def power(draw: Draw, op: str) -> Case:
    dtype = draw.choice(FLOATS + INDICES)
    y = draw.one(0, 1, 2, 3) if dtype in INDICES else draw.one(0, 2, 3, -1, 0.5, 1.75)
    return Case([draw.tensor(dtype, draw.shape())], {"y": y})


@cases_of("clip")
def clip(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(FLOATS + INDICES), draw.shape())
    return Case([draw.with_specials(x)], {"min": draw.one(-1.5, 0, -1e4), "max": draw.one(0, 1.0, 2.5)})


@cases_of("scale")
def scale(draw: Draw, op: str) -> Case:
    attrs = {"scale": draw.one(1.0, 2.5, 3.0), "bias": draw.one(0.0, 1.5), "bias_after_scale": draw.flag()}
    return Case([draw.tensor(draw.choice(NUMBERS), draw.shape(), -99, 99)], attrs)


@cases_of("increment")
def increment(draw: Draw, op: str) -> Case:
    return Case(
        [draw.tensor(draw.choice(WIDE_FLOATS + INDICES), draw.one([], [1]))], {"value": draw.one(1.0, -2.0)}
    )


@cases_of("cast")
def cast(draw: Draw, op: str) -> Case:
    dtype = draw.choice(ALL)
    return Case([draw.tensor(draw.choice(ALL), draw.shape(), 0 if dtype == "u8" else -3)], {"dtype": dtype})


@cases_of("dropout")
def dropout(draw: Draw, op: str) -> Case:
    mode = draw.one("downgrade_in_infer", "upscale_in_train")
    attrs = {"p": draw.one(0.0, 0.25, 1.0), "is_test": True, "mode": mode, "seed": 0, "fix_seed": False}
    return Case([draw.tensor(draw.choice(FLOATS), draw.shape()), None], attrs)


@cases_of("add subtract multiply equal not_equal logical_and logical_or logical_xor")
def on_all_types(draw: Draw, op: str) -> Case:
    return Case([draw.with_specials(x, math.nan, 0) for x in pair(draw, draw.choice(ALL))])


@cases_of("maximum minimum fmax fmin less_than less_equal greater_than greater_equal")
def on_ordered_types(draw: Draw, op: str) -> Case:
    return Case([draw.with_specials(x) for x in pair(draw, draw.choice([*REALS, "bool"]))])


@cases_of("bitwise_and bitwise_or bitwise_xor")
def on_bits(draw: Draw, op: str) -> Case:
    return Case(pair(draw, draw.choice([*INTEGERS, "bool"])))


@cases_of("divide floor_divide remainder")
def division(draw: Draw, op: str) -> Case:
    x, y = pair(draw, draw.choice(NUMBERS if op == "divide" else REALS))
    y.values[y.values == 0] = 2
    if op == "divide" and x.dtype in INTEGERS:
        # Paddle's eager mode casts integers to floats first. Its programs hold those casts as ops.
        return Case([x, y], run=lambda a, b: kernels.divide(a, b).astype(a.dtype))
    return Case([x, y])


@cases_of("elementwise_pow")
def tensor_power(draw: Draw, op: str) -> Case:
    dtype, shape = draw.choice(FLOATS + INDICES), draw.shape()
    x = draw.tensor(dtype, draw.broadcastable(shape), *((-4, 4) if dtype in INDICES else (0.25, 3)))
    return Case([x, draw.tensor(dtype, draw.broadcastable(shape), 0 if dtype in INDICES else -2)])


@cases_of("atan2")
def angle(draw: Draw, op: str) -> Case:
    dtype, shape = draw.choice(FLOATS), draw.shape()
    return Case([draw.tensor(dtype, shape), draw.tensor(dtype, shape)])


@cases_of("where")
def where(draw: Draw, op: str) -> Case:
    dtype, shape = draw.choice(ALL), draw.shape()
    operands = [draw.tensor(each, draw.broadcastable(shape)) for each in ("bool", dtype, dtype)]

    # Paddle broadcasts in Python, before its kernel.
    def run(*tensors: Any) -> Any:
        common = np.broadcast_shapes(*(operand.shape for operand in operands))
        return kernels.where(*(kernels.expand(tensor, list(common)) for tensor in tensors))

    return Case(operands, run=run)


@cases_of("masked_fill")
def masked_fill(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(ALL), draw.shape())
    return Case([x, draw.tensor("bool", draw.broadcastable(x.shape)), draw.tensor(x.dtype, [])])


@cases_of("prelu")
def prelu(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(FLOATS), draw.shape(2, 4))
    layout, mode = draw.one("NCHW", "NHWC"), draw.one("all", "channel", "element")
    shapes = {"all": [1], "channel": [x.shape[1 if layout == "NCHW" else -1]], "element": [1, *x.shape[1:]]}
    return Case([x, draw.tensor(x.dtype, shapes[mode])], {"data_format": layout, "mode": mode})


@cases_of("add_n")
def add_n(draw: Draw, op: str) -> Case:
    if draw.flag():
        dtype, shape = draw.choice(NUMBERS), draw.shape()
        return Case([[draw.tensor(dtype, shape) for _ in range(draw.randint(1, 4))]])
    dtype, height, width = draw.choice(WIDE_FLOATS), draw.randint(1, 9), draw.randint(1, 3)
    terms = [draw.tensor(dtype, [height, width]) for _ in range(draw.one(0, 0, 1, 2))]
    for count in draw.ints(draw.randint(1, 3), 1, 3):
        term = draw.tensor(dtype, [count, width])
        term.rows, term.height = draw.ints(count, 0, height - 1), height
        terms.insert(draw.randint(0, len(terms)), term)
    return Case([terms])
