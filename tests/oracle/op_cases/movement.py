"""Ops that only move elements."""

from .case import Case, cases_of, kernels, to_paddle
from .draw import ALL, INDICES, Draw, Shape, Tensor, listed


def anything(draw: Draw, least_rank: int = 0, empty: bool = True) -> Tensor:
    return draw.tensor(draw.choice(ALL), draw.shape(least_rank, empty=empty), -9, 9)


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return [size if dim == axis % len(shape) else own for dim, own in enumerate(shape)]


@cases_of("assign")
def assign(draw: Draw, op: str) -> Case:
    return Case([anything(draw)])


@cases_of("reshape")
def reshape(draw: Draw, op: str) -> Case:
    x = anything(draw)
    shape = draw.sample(x.shape, len(x.shape))
    shape.insert(draw.randint(0, len(shape)), 1)
    if x.values.size > 0:
        shape = [
            0 if x.shape[dim : dim + 1] == [size] and draw.flag() else size for dim, size in enumerate(shape)
        ]
        shape = draw.one(shape, resized(shape, draw.axis(len(shape)), -1), [-1])
    return Case([x], {"shape": shape})


@cases_of("flatten")
def flatten(draw: Draw, op: str) -> Case:
    x = anything(draw)
    rank = max(len(x.shape), 1)
    start, stop = (axis - draw.one(0, rank) for axis in sorted(draw.ints(2, 0, rank - 1)))
    return Case([x], {"start_axis": start, "stop_axis": stop})


@cases_of("squeeze")
def squeeze(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(ALL), [draw.one(1, size) for size in draw.shape(most_rank=4)])
    return Case([x], {"axis": draw.axes(len(x.shape))})


@cases_of("unsqueeze")
def unsqueeze(draw: Draw, op: str) -> Case:
    x = anything(draw)
    return Case([x], {"axis": [draw.axis(len(x.shape) + 1 + added) for added in range(draw.randint(1, 3))]})


@cases_of("transpose")
def transpose(draw: Draw, op: str) -> Case:
    x = anything(draw)
    return Case([x], {"perm": draw.axes(len(x.shape), least=len(x.shape))})


@cases_of("flip")
def flip(draw: Draw, op: str) -> Case:
    x = anything(draw, 1)
    return Case([x], {"axis": draw.axes(len(x.shape), least=1)})


@cases_of("roll")
def roll(draw: Draw, op: str) -> Case:
    x = anything(draw, 1)
    axes = [draw.axis(len(x.shape)) for _ in range(draw.randint(0, 3))]
    return Case([x], {"shifts": draw.ints(max(len(axes), 1), -9, 9), "axis": axes})


@cases_of("slice")
def plain_slice(draw: Draw, op: str) -> Case:
    x = anything(draw, 1)
    axes = draw.axes(len(x.shape), least=1, negative=False)
    starts, ends = draw.ints(len(axes), -5, 2), [draw.one(draw.randint(-2, 5), 2**31 - 1) for _ in axes]
    lengths = [
        len(range(x.shape[axis])[start:end]) for axis, start, end in zip(axes, starts, ends, strict=True)
    ]
    dropped = [axis for axis, length in zip(axes, lengths, strict=True) if length == 1 and draw.flag()]
    attrs = {
        "axes": axes,
        "starts": starts,
        "ends": ends,
        "infer_flags": [1] * len(axes),
        "decrease_axis": dropped,
    }
    return Case([x], attrs)


def strided_bounds(draw: Draw, shape: Shape) -> tuple[list[int], list[int], list[int], list[int]]:
    """Axes, starts, ends and steps, mostly of slices that hold something."""
    axes = draw.axes(len(shape), least=1, negative=False)
    steps = [draw.one(1, 2, 3, -1, -2) for _ in axes]
    starts = [draw.randint(-6, 1) if step > 0 else draw.randint(-2, 6) for step in steps]
    ends = [draw.randint(-1, 9) if step > 0 else draw.randint(-9, 0) for step in steps]
    return axes, starts, ends, steps


@cases_of("strided_slice")
def strided_slice(draw: Draw, op: str) -> Case:
    x = anything(draw, 1)
    return Case(
        [x], dict(zip(("axes", "starts", "ends", "strides"), strided_bounds(draw, x.shape), strict=True))
    )


@cases_of("set_value set_value_with_tensor")
def set_value(draw: Draw, op: str) -> Case:
    x = draw.tensor(
        draw.choice(ALL if op != "set_value" else ["f32", "f64", *INDICES]), draw.shape(1, empty=False)
    )
    shape = [0]
    while 0 in shape:
        axes, starts, ends, steps = strided_bounds(draw, x.shape)
        shape = x.shape
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
            shape[axis] = len(range(shape[axis])[start:end:step])
    dropped = sorted(axis for axis in axes if shape[axis] == 1 and draw.flag())
    shape = [size for dim, size in enumerate(shape) if dim not in dropped]
    values = draw.tensor(x.dtype, draw.broadcastable(shape) or [1], 4, 9)
    attrs = {
        "starts": starts,
        "ends": ends,
        "steps": steps,
        "axes": axes,
        "decrease_axes": dropped,
        "none_axes": [],
    }
    if op == "set_value":
        return Case([x], attrs | {"shape": values.shape, "values": values.values.ravel().tolist()})
    return Case([x, values], attrs)


@cases_of("concat")
def concat(draw: Draw, op: str) -> Case:
    x = anything(draw, 1)
    axis = draw.axis(len(x.shape))
    others = [
        draw.tensor(x.dtype, resized(x.shape, axis, size)) for size in draw.ints(draw.randint(0, 2), 0, 3)
    ]
    return Case([[x, *others]], {"axis": axis})


@cases_of("stack")
def stack(draw: Draw, op: str) -> Case:
    dtype, shape = draw.choice(ALL), draw.shape(most_rank=2)
    return Case(
        [[draw.tensor(dtype, shape) for _ in range(draw.randint(1, 3))]], {"axis": draw.axis(len(shape) + 1)}
    )


@cases_of("split split_with_num")
def split(draw: Draw, op: str) -> Case:
    shape, count = draw.shape(1, 2), draw.randint(1, 3)
    axis = draw.axis(len(shape))
    sections = draw.ints(count, 0, 3) if op == "split" else [draw.randint(1, 3)] * count
    x = draw.tensor(draw.choice(ALL), resized(shape, axis, sum(sections)))
    parts = draw.one(sections, resized(sections, draw.axis(count), -1)) if op == "split" else count
    attrs = {"sections" if op == "split" else "num": parts, "axis": axis}
    # Paddle wraps the axis in Python, before its kernel.
    return Case([x], attrs, lambda tensor: getattr(kernels, op)(tensor, parts, axis % len(shape)))


@cases_of("unbind unstack")
def unbind(draw: Draw, op: str) -> Case:
    x = anything(draw, 1, empty=False)
    axis = draw.axis(len(x.shape))
    return Case([x], {"axis": axis} if op == "unbind" else {"axis": axis, "num": x.shape[axis]})


@cases_of("tile")
def tile(draw: Draw, op: str) -> Case:
    return Case(
        [draw.tensor(draw.choice(ALL), draw.shape(most_rank=2))],
        {"repeat_times": draw.ints(draw.randint(0, 3), 1, 3)},
    )


@cases_of("expand expand_as")
def expand(draw: Draw, op: str) -> Case:
    shape = draw.shape()
    x = draw.tensor(draw.choice(ALL), draw.broadcastable(shape))
    if op == "expand_as":
        y = draw.tensor(x.dtype, shape)
        attrs = {"target_shape": shape}
        return Case([x, draw.one(None, y)], attrs, lambda tensor, _: kernels.expand_as(tensor, to_paddle(y)))
    for back in range(1, len(x.shape) + 1):
        if x.shape[-back] == shape[-back] and draw.flag():
            shape[-back] = -1
    return Case([x], {"shape": shape})


@cases_of("meshgrid")
def meshgrid(draw: Draw, op: str) -> Case:
    dtype = draw.choice(ALL)
    return Case([[draw.tensor(dtype, draw.shape(0, 1, empty=False)) for _ in range(draw.randint(2, 3))]])


@cases_of("repeat_interleave repeat_interleave_with_tensor_index")
def repeat_interleave(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(ALL), draw.shape(1, 2, empty=False))
    axis = draw.axis(len(x.shape))
    if op == "repeat_interleave":
        return Case([x], {"repeats": draw.randint(1, 3), "axis": axis, "output_size": -1})
    return Case(
        [x, listed(draw.ints(x.shape[axis], 0, 3), draw.choice(INDICES))], {"axis": axis, "output_size": -1}
    )


@cases_of("pad")
def pad(draw: Draw, op: str) -> Case:
    x = draw.tensor(draw.choice(ALL), draw.shape(1, 2))
    return Case([x], {"paddings": draw.ints(2 * len(x.shape), 0, 2), "pad_value": draw.one(0.0, 2.0)})


@cases_of("pad3d")
def pad3d(draw: Draw, op: str) -> Case:
    sizes, layout = draw.ints(3, 1, 3), draw.one("NCDHW", "NDHWC")
    mode, channels = draw.one("constant", "reflect", "replicate", "circular"), draw.randint(1, 2)
    paddings = [
        draw.one(0, draw.randint(0, size - 1 if mode == "reflect" else 3))
        for size in sizes[::-1]
        for _ in "ab"
    ]
    x = draw.tensor(draw.choice(ALL), [1, channels, *sizes] if layout == "NCDHW" else [1, *sizes, channels])
    return Case([x], {"paddings": paddings, "mode": mode, "pad_value": 2.0, "data_format": layout})
