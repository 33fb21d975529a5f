"""Ops that read or write at indices."""

from typing import Any

import numpy as np
import paddle

from .case import Case, cases_of, kernels
from .draw import ALL, FLOATS, INDICES, WIDE_FLOATS, Draw, Shape, Tensor, listed

SUMMED = WIDE_FLOATS + INDICES


def indices(draw: Draw, shape: Shape, size: int, negative: bool = True) -> Tensor:
    return draw.tensor(draw.choice(INDICES), shape, -size if negative else 0, size - 1)


def coordinates(draw: Draw, shape: Shape) -> Tensor:
    lists = draw.shape(0, 2)
    columns = [indices(draw, lists, size).values for size in shape[: draw.randint(1, len(shape))]]
    return Tensor(draw.choice(INDICES), np.stack(columns, axis=-1))


@cases_of("embedding")
def embedding(draw: Draw, op: str) -> Case:
    weight = draw.tensor(draw.choice([*FLOATS, "c64"]), draw.shape(2, 2, empty=False))
    attrs = {"padding_idx": draw.randint(-1, weight.shape[0] - 1), "sparse": False}
    return Case([indices(draw, draw.shape(), weight.shape[0], negative=False), weight], attrs)


@cases_of("gather index_select")
def gather(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(ALL), draw.shape(1, empty=False))
    axis, count = draw.axis(len(x.shape)), draw.randint(0, 5)
    shape = draw.one([count], [count, 1], []) if op == "gather" else [count]
    return Case([x, indices(draw, shape, x.shape[axis])], {"axis": axis})


@cases_of("gather_nd")
def gather_nd(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(ALL), draw.shape(1, empty=False))
    return Case([x, coordinates(draw, x.shape)])


@cases_of("take_along_axis put_along_axis")
def along_axis(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice([*SUMMED, "u8"]), draw.shape(1, empty=False))
    axis = draw.randrange(len(x.shape))
    # Paddle's CPU kernel reads the wrong elements if the indices are shorter than x in another dim.
    shape = x.shape
    shape[axis] = draw.randint(1, 4)
    index = indices(draw, shape, x.shape[axis])
    if op == "take_along_axis":
        return Case([x, index], {"axis": axis})
    reduce = draw.one("assign", "add", "mul", "amin", "amax", "mean" if x.dtype in FLOATS else "add")
    return Case(
        [x, index, draw.tensor(x.dtype, shape)], {"axis": axis, "reduce": reduce, "include_self": draw.flag()}
    )


@cases_of("index_sample")
def index_sample(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(SUMMED), draw.shape(2, 2, empty=False))
    return Case([x, indices(draw, [x.shape[0], draw.randint(1, 4)], x.shape[1], negative=False)])


@cases_of("scatter")
def scatter(draw: Draw, op: str) -> Case:
    x, count = draw.tensor(draw.choice(SUMMED), draw.shape(1, empty=False)), draw.randint(0, 5)
    index = indices(draw, draw.one([count], [count, 1], []), x.shape[0])
    return Case([x, index, draw.tensor(x.dtype, index.shape[:1] + x.shape[1:])], {"overwrite": draw.flag()})


@cases_of("scatter_nd_add")
def scatter_nd_add(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(SUMMED), draw.shape(1, empty=False))
    index = coordinates(draw, x.shape)
    return Case([x, index, draw.tensor(x.dtype, index.shape[:-1] + x.shape[index.shape[-1] :])])


@cases_of("masked_select")
def masked_select(draw: Draw, op: str) -> Case:
    shape = draw.shape()
    return Case([draw.tensor(dtype, draw.broadcastable(shape)) for dtype in (draw.choice(ALL), "bool")])


@cases_of("nonzero")
def nonzero(draw: Draw, op: str) -> Case:
    return Case([draw.tensor(draw.choice(["bool"] * 6 + ALL), draw.shape(1), 0, 1)])


@cases_of("one_hot")
def one_hot(draw: Draw, op: str) -> Case:
    classes = draw.randint(1, 4)
    return Case([indices(draw, draw.shape(0, 2), classes, negative=False)], {"num_classes": classes})


@cases_of("shard_index")
def shard_index(draw: Draw, op: str) -> Case:
    count, shards = draw.randint(1, 20), draw.randint(1, 6)
    attrs = {
        "index_num": count,
        "nshards": shards,
        "shard_id": draw.randrange(shards),
        "ignore_value": draw.one(-1, 99),
    }
    return Case([indices(draw, [*draw.shape(1, 2), 1], count, negative=False)], attrs)


@cases_of("fill_diagonal_tensor")
def fill_diagonal_tensor(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(ALL), draw.shape(2, 4, empty=False))
    dim1, dim2 = draw.sample(range(len(x.shape)), 2)
    offset = draw.randint(1 - x.shape[dim1], x.shape[dim2] - 1)
    y = draw.tensor(x.dtype, np.diagonal(x.values, offset, dim1, dim2).shape)
    return Case([x, y], {"offset": offset, "dim1": dim1, "dim2": dim2})


@cases_of("tril triu")
def triangle(draw: Draw, op: str) -> Case:
    return Case([draw.tensor(draw.choice(ALL), draw.shape(2, 3))], {"diagonal": draw.randint(-4, 4)})


@cases_of("write_slice")
def write_slice(draw: Draw, op: str) -> Case:
    """Not a Paddle op: it is compared with a concat of what lies before and after the update."""
    x = draw.tensor(draw.choice(ALL), draw.shape(1, empty=False))
    axis, shape = draw.axis(len(x.shape)), x.shape
    shape[axis] = draw.randint(1, shape[axis])
    position = draw.randint(0, x.shape[axis] - shape[axis])

    def run(whole: Any, update: Any, _: Any) -> Any:
        before = paddle.slice(whole, [axis], [0], [position])
        after = paddle.slice(whole, [axis], [position + shape[axis]], [x.shape[axis]])
        return paddle.concat([part for part in (before, update, after) if 0 not in part.shape], axis)

    return Case(
        [x, draw.tensor(x.dtype, shape), listed([position], draw.choice(INDICES))], {"axis": axis}, run
    )


@cases_of("index_put")
def index_put(draw: Draw, op: str) -> Case:
    x, accumulate = draw.tensor(draw.choice(SUMMED), draw.shape(1, empty=False)), draw.flag()
    indexed, lists = x.shape[: draw.randint(1, len(x.shape))], draw.shape(1, 2, empty=False)
    if draw.flag():
        places = [draw.tensor("bool", indexed)]
    else:
        places = [draw.tensor("i64", draw.broadcastable(lists) or [1], -size, size - 1) for size in indexed]
    selected = x.values[tuple(place.values for place in places)].shape
    value = draw.tensor(x.dtype, draw.broadcastable(list(selected)), 4, 9)

    def run(tensor: Any, new: Any, where: Any) -> Any:
        return kernels.index_put(tensor, where, new, accumulate)

    return Case([x, value, places], {"accumulate": accumulate}, run)
