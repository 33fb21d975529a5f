"""Ops that make a tensor from attributes, or from another's shape."""

from typing import Any

import paddle

from .case import CPU, PADDLE_TYPES, Case, cases_of, kernels
from .draw import ALL, INDICES, NUMBERS, WIDE_FLOATS, Draw

COUNTED = WIDE_FLOATS + INDICES


def on_cpu(op: str, attrs: dict[str, Any]) -> Any:
    values = [PADDLE_TYPES.get(value) if name == "dtype" else value for name, value in attrs.items()]
    return lambda *operands: getattr(kernels, op)(*operands, *values, CPU)


@cases_of("full")
def full(draw: Draw, op: str) -> Case:
    attrs = {"shape": draw.shape(), "value": draw.one(0, 7, 2.5), "dtype": draw.choice(ALL)}
    return Case([], attrs, on_cpu(op, attrs))


@cases_of("full_int_array")
def full_int_array(draw: Draw, op: str) -> Case:
    attrs = {"value": draw.ints(draw.randint(1, 4), -9, 9), "dtype": draw.choice(INDICES)}
    return Case([], attrs, on_cpu(op, attrs))


@cases_of("full_like")
def full_like(draw: Draw, op: str) -> Case:
    attrs = {"value": draw.one(0, 1, 1.0), "dtype": draw.one("", draw.choice(ALL))}
    return Case([draw.tensor(draw.choice(ALL), draw.shape())], attrs, on_cpu(op, attrs))


@cases_of("full_with_tensor")
def full_with_tensor(draw: Draw, op: str) -> Case:
    value = draw.tensor(draw.choice(COUNTED), draw.one([], [1]), 0)
    return Case([value], {"shape": draw.shape(), "dtype": draw.choice(NUMBERS)})


@cases_of("full_batch_size_like")
def full_batch_size_like(draw: Draw, op: str) -> Case:
    x, shape = draw.tensor("f32", draw.shape(1, empty=False)), draw.shape(1, empty=False)
    attrs = {"shape": shape, "dtype": draw.choice(COUNTED), "value": 2.5}
    attrs |= {"input_dim_idx": draw.randrange(len(x.shape)), "output_dim_idx": draw.randrange(len(shape))}
    return Case([x], attrs, on_cpu(op, attrs))


@cases_of("assign_value")
def assign_value(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(COUNTED), draw.shape(empty=False))
    attrs = {"shape": x.shape, "dtype": x.dtype, "values": x.values.ravel().tolist()}
    fill = on_cpu("assign_value_", attrs)
    return Case([], attrs, lambda: fill(paddle.empty(x.shape, PADDLE_TYPES[x.dtype])))


@cases_of("shape shape64 numel")
def measure(draw: Draw, op: str) -> Case:
    return Case([draw.tensor(draw.choice(ALL), draw.shape(most_rank=2))])


@cases_of("arange")
def arange(draw: Draw, op: str) -> Case:
    dtype = draw.choice(COUNTED)
    step = draw.one(1, 3, -2) if dtype in INDICES else draw.one(1, 0.25, -1.5, 0.1, 0.3)
    start = draw.randint(-4, 4)
    end = start + draw.randint(0, 3 if abs(step) < 1 else 9) * (1 if step > 0 else -1)
    attrs = {"start": start, "end": end, "step": step, "dtype": dtype}
    return Case([], attrs, lambda: paddle.arange(start, end, step, PADDLE_TYPES[dtype]))


@cases_of("linspace")
def linspace(draw: Draw, op: str) -> Case:
    dtype, (start, stop), number = draw.choice(COUNTED), draw.ints(2, -9, 9), draw.randint(1, 9)
    attrs = {"start": start, "stop": stop, "number": number, "dtype": dtype}
    return Case([], attrs, lambda: paddle.linspace(start, stop, number, PADDLE_TYPES[dtype]))


@cases_of("eye")
def eye(draw: Draw, op: str) -> Case:
    attrs = {
        "num_rows": draw.randint(0, 4),
        "num_columns": draw.randint(-1, 4),
        "dtype": draw.choice(NUMBERS),
    }
    return Case([], attrs, on_cpu(op, attrs))
