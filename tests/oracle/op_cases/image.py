"""Convolution, pooling, resizing and the other ops on images."""

from typing import Any

from .case import Case, cases_of, kernels
from .draw import WIDE_FLOATS, Draw, Tensor, listed


def images(draw: Draw, dtype: str, layout: str, channels: int, size: list[int]) -> Tensor:
    batch = draw.one(1, 1, 2)
    return draw.tensor(
        dtype, [batch, channels, *size] if layout == "NCHW" else [batch, *size, channels], -2, 2
    )


def spans(kernel: list[int], dilations: list[int]) -> list[int]:
    return [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]


def padding_algorithm(draw: Draw) -> str:
    return draw.one("EXPLICIT", "EXPLICIT", "EXPLICIT", "SAME", "VALID")


@cases_of("conv2d depthwise_conv2d")
def conv2d(draw: Draw, op: str) -> Case:
    dtype, layout, (groups, inputs, outputs) = (
        draw.choice(WIDE_FLOATS),
        draw.one("NCHW", "NHWC"),
        draw.ints(3, 1, 2),
    )
    inputs = inputs if op == "conv2d" else 1
    kernel, dilations = draw.ints(2, 1, 3), [draw.one(1, 1, 2) for _ in "hw"]
    x = images(
        draw, dtype, layout, groups * inputs, [span + draw.randint(0, 3) for span in spans(kernel, dilations)]
    )
    attrs: dict[str, Any] = {
        "strides": draw.ints(2, 1, 3),
        "paddings": draw.ints(draw.one(2, 4), 0, 2),
        "padding_algorithm": padding_algorithm(draw),
    }
    attrs |= (
        {"dilations": dilations, "groups": groups}
        if op == "conv2d"
        else {"groups": groups, "dilations": dilations}
    )
    return Case(
        [x, draw.tensor(dtype, [groups * outputs, inputs, *kernel], -1, 1)], attrs | {"data_format": layout}
    )


@cases_of("conv2d_transpose depthwise_conv2d_transpose")
def conv2d_transpose(draw: Draw, op: str) -> Case:
    dtype, layout, (groups, inputs, outputs) = (
        draw.choice(WIDE_FLOATS),
        draw.one("NCHW", "NHWC"),
        draw.ints(3, 1, 2),
    )
    if op != "conv2d_transpose":
        inputs = outputs = 1
    kernel, strides, size = draw.ints(2, 1, 3), draw.ints(2, 1, 3), draw.ints(2, 3, 4)
    dilations, paddings = [draw.one(1, 1, 2) for _ in "hw"], draw.ints(4, 0, 1)
    extra, algorithm = [draw.randrange(stride) for stride in strides], padding_algorithm(draw)
    wanted = [
        (size[dim] - 1) * strides[dim]
        + spans(kernel, dilations)[dim]
        - sum(paddings[2 * dim : 2 * dim + 2])
        + extra[dim]
        for dim in range(2)
    ]
    output_padding, output_size = draw.one(
        ([], []), (extra, []), ([], wanted if algorithm == "EXPLICIT" else [])
    )
    attrs: dict[str, Any] = {
        "strides": strides,
        "paddings": paddings,
        "output_padding": output_padding,
        "output_size": output_size,
    }
    attrs |= {"padding_algorithm": algorithm, "groups": groups, "dilations": dilations, "data_format": layout}
    filters = draw.tensor(dtype, [groups * inputs, outputs, *kernel], -1, 1)
    return Case([images(draw, dtype, layout, groups * inputs, size), filters], attrs)


@cases_of("deformable_conv")
def deformable_conv(draw: Draw, op: str) -> Case:
    dtype, (groups, moved_groups) = draw.choice(WIDE_FLOATS), draw.ints(2, 1, 2)
    kernel, strides, dilations = (draw.ints(2, 1, 2) for _ in range(3))
    paddings, size = draw.ints(2, 0, 1), draw.ints(2, 3, 4)
    places = [
        (size[dim] + 2 * paddings[dim] - spans(kernel, dilations)[dim]) // strides[dim] + 1
        for dim in range(2)
    ]
    x, taps = images(draw, dtype, "NCHW", 2, size), moved_groups * kernel[0] * kernel[1]
    offset = draw.tensor(dtype, [x.shape[0], 2 * taps, *places], -2, 2)
    mask = draw.one(None, draw.tensor(dtype, [x.shape[0], taps, *places], 0, 1))
    attrs = {
        "strides": strides,
        "paddings": paddings,
        "dilations": dilations,
        "deformable_groups": moved_groups,
    }
    return Case(
        [x, offset, draw.tensor(dtype, [2, 2 // groups, *kernel]), mask],
        attrs | {"groups": groups, "im2col_step": 1},
    )


@cases_of("unfold")
def unfold(draw: Draw, op: str) -> Case:
    kernel, dilations = draw.ints(2, 1, 2), draw.ints(2, 1, 2)
    x = images(draw, draw.choice(WIDE_FLOATS), "NCHW", draw.randint(1, 2), draw.ints(2, 3, 4))
    return Case(
        [x],
        {
            "kernel_sizes": kernel,
            "strides": draw.ints(2, 1, 2),
            "paddings": draw.ints(4, 0, 1),
            "dilations": dilations,
        },
    )


@cases_of("pool2d")
def pool2d(draw: Draw, op: str) -> Case:
    layout, kernel, kind = (
        draw.one("NCHW", "NHWC"),
        draw.ints(2, 1, 4),
        draw.one("window", "window", "window", "adaptive", "global"),
    )
    size = draw.ints(2, 1, 6) if kind != "window" else [each + draw.randint(0, 4) for each in kernel]
    paddings = draw.one(
        [draw.randrange(each) for each in kernel], [draw.randrange(each) for each in kernel for _ in "ab"]
    )
    # Paddle's CPU kernel ignores `adaptive` for a maximum. Its own layer uses max_pool2d_with_index.
    pooling = "avg" if kind == "adaptive" else draw.one("max", "avg")
    strides, after = draw.ints(2, 1, 3), paddings if len(paddings) == 2 else paddings[1::2]
    # Rounding up may not add a window that misses the image, for which Paddle divides zero by zero.
    may_ceil = all(
        stride + padding <= each for stride, padding, each in zip(strides, after, kernel, strict=True)
    )
    attrs = {
        "kernel_size": kernel,
        "strides": strides,
        "paddings": paddings,
        "ceil_mode": may_ceil and draw.random() < 0.8,
    }
    attrs |= {"exclusive": draw.flag(), "data_format": layout, "pooling_type": pooling}
    attrs |= {
        "global_pooling": kind == "global",
        "adaptive": kind == "adaptive",
        "padding_algorithm": padding_algorithm(draw),
    }
    return Case([images(draw, draw.choice(WIDE_FLOATS), layout, draw.randint(1, 2), size)], attrs)


@cases_of("max_pool2d_with_index")
def max_pool2d_with_index(draw: Draw, op: str) -> Case:
    kernel, kind = draw.ints(2, 1, 3), draw.one("window", "window", "window", "adaptive", "global")
    x = images(
        draw,
        draw.choice(WIDE_FLOATS),
        "NCHW",
        draw.randint(1, 2),
        [each + draw.randint(0, 3) for each in kernel],
    )
    attrs = {
        "kernel_size": kernel,
        "strides": draw.ints(2, 1, 3),
        "paddings": [draw.randrange(each) for each in kernel],
    }
    return Case(
        [x],
        attrs
        | {"global_pooling": kind == "global", "adaptive": kind == "adaptive", "ceil_mode": draw.flag()},
    )


@cases_of("nearest_interp bilinear_interp bicubic_interp legacy_nearest_interp legacy_bilinear_interp")
def interpolation(draw: Draw, op: str) -> Case:
    layout, size, legacy = draw.one("NCHW", "NHWC"), draw.ints(2, 1, 7), op.startswith("legacy")
    scale = [draw.one(0.5, 1.0, 1.25, 1.75, 2.0) for _ in "hw"] if draw.flag() else []
    x = images(draw, "f32", layout, draw.randint(1, 2), draw.ints(2, 2 if scale else 1, 5))
    attrs: dict[str, Any] = {
        "data_format": layout,
        "out_d": -1,
        "out_h": -1 if scale else size[0],
        "out_w": -1 if scale else size[1],
    }
    attrs |= {"scale": (scale or [0.0])[0] if legacy else scale, "interp_method": op.split("_")[-2]}
    attrs |= {"align_corners": draw.flag(), "align_mode": draw.randint(0, 1)}
    theirs = dict(attrs)
    if legacy:
        # Python cannot call the first versions. They are the second, told only the size that the scale gives.
        if scale:
            size = [int(each * scale[0]) for each in (x.shape[2:] if layout == "NCHW" else x.shape[1:3])]
        theirs |= {"out_h": size[0], "out_w": size[1], "scale": []}
    kernel = getattr(kernels, op.removeprefix("legacy_"))
    return Case([x], attrs, lambda tensor: kernel(tensor, None, None, None, *theirs.values()))


@cases_of("linear_interp trilinear_interp")
def other_interpolation(draw: Draw, op: str) -> Case:
    dims, channels_last = 1 if op == "linear_interp" else 3, draw.flag()
    scale = [draw.one(0.5, 1.0, 1.75, 2.0) for _ in range(dims)] if draw.flag() else []
    size = draw.ints(dims, 2 if scale else 1, 4)
    x = draw.tensor("f32", [1, *size, 2] if channels_last else [1, 2, *size])
    outputs = [-1] * (3 - dims) + ([-1] * dims if scale else draw.ints(dims, 1, 5))
    attrs: dict[str, Any] = {"data_format": "NHWC" if channels_last else "NCHW"}
    attrs |= dict(zip(("out_d", "out_h", "out_w"), outputs, strict=True))
    attrs |= {"scale": scale, "interp_method": op.split("_")[0]}
    attrs |= {"align_corners": draw.flag(), "align_mode": draw.randint(0, 1)}
    return Case([x], attrs, lambda tensor: getattr(kernels, op)(tensor, None, None, None, *attrs.values()))


@cases_of("grid_sample")
def grid_sample(draw: Draw, op: str) -> Case:
    x = images(draw, draw.choice(WIDE_FLOATS), "NCHW", draw.randint(1, 2), draw.ints(2, 1, 4))
    grid = draw.tensor(x.dtype, [x.shape[0], *draw.ints(2, 1, 3), 2], *draw.one((-1, 1), (-4, 4)))
    attrs = {
        "mode": draw.one("bilinear", "nearest"),
        "padding_mode": draw.one("zeros", "border", "reflection"),
    }
    return Case([x, grid], attrs | {"align_corners": draw.flag()})


@cases_of("roi_align")
def roi_align(draw: Draw, op: str) -> Case:
    x = images(draw, draw.choice(WIDE_FLOATS), "NCHW", draw.randint(1, 2), draw.ints(2, 2, 5))
    counts = draw.ints(x.shape[0], 0, 2)
    boxes = draw.tensor(x.dtype, [sum(counts), 4], -1, 4)
    # For a box with no area, Paddle's CPU kernel divides zero by zero.
    boxes.values[:, 2:] = boxes.values[:, :2] + abs(boxes.values[:, 2:]) + 1 / 16
    attrs = {
        "pooled_height": draw.randint(1, 3),
        "pooled_width": draw.randint(1, 2),
        "spatial_scale": draw.one(1.0, 0.5),
    }
    return Case(
        [x, boxes, listed(counts)], attrs | {"sampling_ratio": draw.one(-1, 2), "aligned": draw.flag()}
    )


@cases_of("pixel_shuffle pixel_unshuffle channel_shuffle")
def shuffle(draw: Draw, op: str) -> Case:
    layout, factor, (channels, *size) = draw.one("NCHW", "NHWC"), draw.one(1, 2, 2, 3), draw.ints(3, 1, 2)
    name, channels, size = {
        "pixel_shuffle": ("upscale_factor", channels * factor**2, size),
        "pixel_unshuffle": ("downscale_factor", channels, [each * factor for each in size]),
        "channel_shuffle": ("groups", channels * factor, size),
    }[op]
    return Case(
        [images(draw, draw.choice(WIDE_FLOATS), layout, channels, size)],
        {name: factor, "data_format": layout},
    )


@cases_of("affine_channel")
def affine_channel(draw: Draw, op: str) -> Case:
    dtype, layout, channels = draw.choice(WIDE_FLOATS), draw.one("NCHW", "NHWC"), draw.randint(1, 3)
    terms = [draw.tensor(dtype, [channels]) for _ in range(2)]
    return Case([images(draw, dtype, layout, channels, draw.ints(2, 1, 3)), *terms], {"data_layout": layout})
