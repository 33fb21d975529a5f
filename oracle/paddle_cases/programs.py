"""Small programs: each takes a few ops through Paddle's exporter, in the forms that real models give them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

from .case import Array, Run
from .export import Function, Wrapper, export

Tensor = Any
PROGRAMS: dict[str, tuple[Function, list[str], Callable[[], list[Any]]]] = {}


def program(inputs: str, layers: Callable[[], list[Any]] = list) -> Callable[[Function], Function]:
    """Registers a function of the `layers` and then of inputs such as "f32 n 4, i64<9 n".

    `n` and `m` are dynamic dims, and "<9" gives integers from 0 to 8.
    """
    specs = inputs.split(", ")

    def register(function: Function) -> Function:
        PROGRAMS[function.__name__] = (function, specs, layers)
        return function

    return register


def sample(spec: str, sizes: dict[str, int], rng: np.random.Generator) -> Array:
    kind, *dims = spec.split()
    shape = [sizes[dim] if dim in sizes else int(dim) for dim in dims]
    kind, _, limit = kind.partition("<")
    values = rng.integers(0, int(limit), shape) if limit else rng.normal(0, 1, shape)
    return np.asarray(values, {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i64": np.int64}[kind])


def make(name: str, folder: Path) -> list[Run]:
    function, inputs, layers = PROGRAMS[name]
    rng = np.random.default_rng(3)
    with paddle.utils.unique_name.guard():
        wrapper = Wrapper(function, layers())
        for key, weight in wrapper.state_dict().items():
            positive = key.endswith("_variance") or ("norm" in key and key.endswith("weight"))
            values = rng.uniform(0.5, 1.5, weight.shape) if positive else rng.normal(0, 0.3, weight.shape)
            weight.set_value(values.astype(np.float32))
        runs = [{"n": 3, "m": 6}, {"n": 2, "m": 9}]
        return export(wrapper, [[sample(spec, sizes, rng) for spec in inputs] for sizes in runs], folder)


@program("f32 n 4, f32 n 4, i64<9 n")
def add_n(x: Tensor, y: Tensor, k: Tensor) -> Any:
    return paddle.add_n([x, y, x * y]), paddle.add_n([y]), paddle.add_n([k, k + 1])


@program("f32 n 5, i64<9 2")
def roll(x: Tensor, shifts: Tensor) -> Any:
    return paddle.roll(x, 4), paddle.roll(x, [-1, 7], [0, -1]), paddle.roll(x, shifts, [0, 1])


@program("f32 n m, i32<3 1")
def strided_slice(x: Tensor, start: Tensor) -> Any:
    return (
        x[:, ::-1],
        x[::-1, 1::2],
        x[-1, 4:0:-2],
        paddle.strided_slice(x, [1], [-2], [-5], [-1]),
        paddle.strided_slice(x, [1], [4], [-100], [-1]),
        paddle.concat([x, paddle.strided_slice(x, [1], [4], [-1], [-1])], 1),
        paddle.strided_slice(x, [0, 1], [0, start], [100, -1], [1, 2]),
    )


def fill_diagonal(x: Tensor, y: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    """Paddle's Python API has this op only in eager mode."""
    if paddle.framework.in_pir_mode():
        return paddle._C_ops.fill_diagonal_tensor(x, y, offset, dim1, dim2)
    helper = paddle.base.layer_helper.LayerHelper("fill_diagonal_tensor")
    out = helper.create_variable_for_type_inference(x.dtype)
    attrs = {"offset": offset, "dim1": dim1, "dim2": dim2}
    helper.append_op(type="fill_diagonal_tensor", inputs={"X": x, "Y": y}, outputs={"Out": out}, attrs=attrs)
    return out


@program("f32 4 2 5, f32 2 3")
def fill_diagonal_tensor(x: Tensor, y: Tensor) -> Any:
    return fill_diagonal(x, y, 2, 0, 2), fill_diagonal(x, y, -1, 0, 2)


@program("i64<20 m 1")
def shard_index(ids: Tensor) -> Any:
    return paddle.shard_index(ids, 20, 3, 1), paddle.shard_index(ids, 20, 2, 0, ignore_value=-7)


@program("f32 n 2 m 3")
def flatten(x: Tensor) -> Any:
    return paddle.flatten(x), paddle.flatten(x, 1, 2), paddle.flatten(x, -2, -1)


@program("f32 n m 4")
def reshape(x: Tensor) -> Any:
    size = paddle.shape(x)
    return x.reshape([0, -1]), x.reshape([size[1], 2, size[0], 2]), x.transpose([1, 0, 2]).reshape(size)


@program("f32 n 4")
def cond(x: Tensor) -> Any:
    a, b = paddle.static.nn.cond(paddle.shape(x)[0] > 2, lambda: (x * 2, x[:1]), lambda: (x - 1, x + 3))
    if x.sum() > a.sum():
        a = a + b.mean()
    return a, b


@program("f32 n 4", layers=lambda: [nn.Linear(4, 4)])
def while_loop(linear: Any, x: Tensor) -> Any:
    def step(i: Tensor, h: Tensor) -> Any:
        return i + 1, paddle.tanh(linear(h)) + x

    steps = paddle.shape(x)[0].astype("int64") * 2
    return paddle.static.nn.while_loop(lambda i, h: i < steps, step, [paddle.zeros([], "int64"), x])


@program("f32 m 3")
def nested_control_flow(x: Tensor) -> Any:
    total = paddle.zeros([3])
    grown = x[:1]
    for i in range(paddle.shape(x)[0]):
        if x[i].sum() > 0:
            total = total + x[i]
        else:
            for _ in range(i):
                total = total * 0.9
        grown = paddle.concat([grown, total.unsqueeze(0)])
        if i > 6:
            break
    return total, grown


@program("f32 m 3")
def tensor_array(x: Tensor) -> Any:
    rows = []
    for i in range(paddle.shape(x)[0]):
        rows.append(x[i] * i.astype("float32"))
    return paddle.concat(rows), paddle.stack(rows, 1), rows[1]


@program("f32 n m 4, f32 n 4")
def set_value(x: Tensor, row: Tensor) -> Any:
    y = x * 1
    y[:, 1] = row
    y[0, 2:5:2] = 7.5
    y[:, -1, ::-2] = row[:, :2]
    return y


@program("f32 n 4")
def activations(x: Tensor) -> Any:
    functions = [F.relu, F.relu6, F.sigmoid, F.hardsigmoid, F.hardswish, F.swish, F.silu, F.mish, F.gelu]
    functions += [F.softsign, F.selu, F.log_sigmoid, F.tanhshrink, F.softshrink, F.hardshrink, F.hardtanh]
    functions += [F.softmax, F.log_softmax, F.thresholded_relu, paddle.erf, paddle.sin, paddle.cos]
    functions += [paddle.floor, paddle.ceil, paddle.round, paddle.sign, paddle.square, paddle.exp]
    others = [F.leaky_relu(x, 0.3), F.elu(x, 0.7), F.celu(x, 0.7), F.softplus(x, 2, 1), F.gelu(x, True)]
    others += [x.abs().sqrt(), x.abs().rsqrt(), x.abs().log(), x**3, x.clip(-0.5, 0.3), x.clip(x.mean())]
    return [function(x * 3) for function in functions] + others


@program("f32 n 4, f32 4, i64<9 n 4")
def arithmetic(x: Tensor, y: Tensor, k: Tensor) -> Any:
    floats = [x / y, 2 - x, paddle.maximum(x, y), paddle.minimum(x, y), paddle.pow(x.abs(), y), x % y]
    flags = [x > y, x <= y, (k == 3) | (k != 5), ~(k >= 4) & (x < 0), paddle.logical_xor(x > 0, k > 4)]
    others = [k // 2, k % 3, paddle.where(x > 0, x, y), k.astype("float32"), paddle.isnan(x.sqrt())]
    return floats + flags + others


@program("f32 n m 4")
def reductions(x: Tensor) -> Any:
    plain = [x.sum(), x.mean([0, 2]), x.max(1, keepdim=True), x.min(-1), x.prod(2), (x > 0).sum(1)]
    flags = [(x > -1).all(2), (x > 1).any(-1), x.argmax(1), x.argmin(), x.argmax(-1, keepdim=True)]
    scans = [x.cumsum(1), x.cumsum(), x.logsumexp(1), F.normalize(x, axis=2), x.std(1)]
    return [*plain, *flags, *scans, *x.topk(3, axis=1), x.argsort(1, descending=True), x.sort(1)]


@program("f32 m 4, i64<4 n, i64<4 m 2")
def indexing(x: Tensor, rows: Tensor, pairs: Tensor) -> Any:
    picked = [paddle.gather(x, rows), paddle.gather(x, rows, 1), paddle.index_select(x, rows, 1)]
    picked += [paddle.gather_nd(x, pairs), paddle.index_sample(x, pairs), F.one_hot(rows, 5)]
    found = [paddle.nonzero(x > 0), paddle.masked_select(x, x > 0), x[x[:, 0] > -0.5], x[rows]]
    put = [paddle.scatter(x, rows, picked[0] + 1, False), paddle.scatter_nd_add(x, pairs, x[:, 0])]
    return picked + found + put


@program("f32 5 4, i64<4 5 1")
def along_axis(x: Tensor, index: Tensor) -> Any:
    return paddle.take_along_axis(x, index, 1), paddle.put_along_axis(x, index, x[:, :1], 1, "add")


@program("f32 n 6")
def shapes(x: Tensor) -> Any:
    n = paddle.shape(x)[0]
    cut = [*paddle.split(x, [1, -1, 2], 1), *paddle.chunk(x, 2, 1), paddle.unbind(x, 1)[4]]
    grown = [x.tile([2, 1, 2]), x.tile([n, 1]), x[:, :1].expand([n, 3]), x[:1].expand_as(x)]
    moved = [x.flip([1]), paddle.stack([x, -x], -1), x.unsqueeze([0, 2]).squeeze(0), paddle.tril(x, 1)]
    made = [paddle.full([n, 2], 2.5), paddle.ones_like(x), paddle.arange(n), paddle.arange(1, 2, 0.25)]
    made += [paddle.linspace(0, 1, 5), paddle.eye(3), paddle.to_tensor([[1, 2], [3, 4]]), paddle.numel(x)]
    grids = paddle.meshgrid(x[0], x[:, 0])
    return [*cut, *grown, *moved, *made, *grids, paddle.repeat_interleave(x, 2, 1), paddle.triu(x)]


@program("f32 n 3 4, f32 n 4 5")
def products(x: Tensor, y: Tensor) -> Any:
    return paddle.bmm(x, y), paddle.matmul(y, x, True, True), paddle.einsum("bij,bjk->ik", x, y), x @ y[0, :, 0]


@program(
    "f32 n 4 m 7",
    layers=lambda: [
        nn.Conv2D(4, 6, 3, 2, "SAME", groups=2),
        nn.Conv2D(4, 4, (3, 2), padding=[1, 0, 2, 1], dilation=2, groups=4),
        nn.Conv2DTranspose(4, 2, 3, 2, 1, output_padding=1),
        nn.Conv1D(4, 3, 3),
    ],
)
def convolutions(same: Any, depthwise: Any, transposed: Any, line: Any, x: Tensor) -> Any:
    pools = [F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.avg_pool2d(x, 3, 2, 1, exclusive=False)]
    pools += [F.adaptive_avg_pool2d(x, (4, 3)), F.adaptive_max_pool2d(x, 2)]
    pads = [F.pad(x, [1, 2, 0, 1], value=0.5), F.pad(x, [2, 1, 1, 2], "reflect")]
    pads += [F.pad(x, [0, 0, 1, 0, 0, 2, 1, 1]), F.pixel_shuffle(x, 2), F.channel_shuffle(x, 2)]
    return [same(x), depthwise(x), transposed(x), line(x[:, :, 0]), *pools, *pads, F.unfold(x, 2)]


@program(
    "f32 n 4 m 5",
    layers=lambda: [nn.BatchNorm2D(4), nn.GroupNorm(2, 4), nn.InstanceNorm2D(4), nn.LayerNorm(5), nn.PReLU(4)],
)
def norms(batch: Any, group: Any, instance: Any, layer: Any, prelu: Any, x: Tensor) -> Any:
    dropped = F.dropout(x, 0.25, training=False, mode="downscale_in_infer")
    return batch(x), group(x), instance(x), layer(x), prelu(x), dropped


@program("f32 n 2 m 5, f32 n 3 4 2")
def resizing(x: Tensor, grid: Tensor) -> Any:
    size = paddle.shape(x)
    return (
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, scale_factor=[1.5, 0.7], mode="bilinear"),
        F.interpolate(x, [7, 8], mode="bilinear", align_corners=True),
        F.interpolate(x[:, :, :3, :2], size[2:], mode="bilinear"),
        F.interpolate(x, [size[2] * 2, 4], mode="nearest"),
        F.interpolate(x, [4, 9], mode="bicubic"),
        F.grid_sample(x, grid, align_corners=False),
    )


@program(
    "f32 n m 3, i64<5 n",
    layers=lambda: [nn.LSTM(3, 4, 2, "bidirect"), nn.GRU(3, 4), nn.SimpleRNN(3, 4, activation="relu")],
)
def recurrent(lstm: Any, gru: Any, simple: Any, x: Tensor, lengths: Tensor) -> Any:
    out, (hidden, cell) = lstm(x)
    return out, hidden, cell, *gru(x, sequence_length=lengths + 1), simple(x)[0]


@program("f32 n 14 4 4, i32<50 n 2")
def yolo_head(x: Tensor, size: Tensor) -> Any:
    boxes, scores = paddle.vision.ops.yolo_box(x, size + 100, [10, 13, 30, 20], 2, 0.3, 32, scale_x_y=1.05)
    by_class = scores.transpose([0, 2, 1])
    rows, counts = paddle.vision.ops.matrix_nms(boxes, by_class, 0.2, 0.2, 20, 10, background_label=-1)[:2]
    return boxes, scores, rows, counts


@program("f32 1 2 m 8, f32 4 2")
def roi_head(x: Tensor, corners: Tensor) -> Any:
    boxes = paddle.concat([corners.abs(), corners.abs() * 2 + 3], 1)
    pooled = paddle.vision.ops.roi_align(x, boxes, paddle.full([1], 4, "int32"), 2, 0.8)
    return pooled, paddle.vision.ops.nms(boxes, 0.5)


def encoder(width: int, activation: str) -> Any:
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(width, 2, 2 * width, activation=activation), 2)


@program("f32 n m 8", layers=lambda: [encoder(8, "relu")])
def transformer_encoder(layers: Any, x: Tensor) -> Any:
    return layers(x)


@program(
    "i64<12 n m, i64<2 n m",
    layers=lambda: [
        nn.LayerList([nn.Embedding(12, 8, padding_idx=0), nn.Embedding(16, 8), nn.Embedding(2, 8)]),
        nn.LayerNorm(8),
        encoder(8, "gelu"),
        nn.Linear(8, 8),
    ],
)
def ernie(tables: Any, norm: Any, layers: Any, pooler: Any, ids: Tensor, segments: Tensor) -> Any:
    mask = paddle.unsqueeze((ids == 0).astype("float32") * -1e4, axis=[1, 2])
    ones = paddle.ones_like(ids, dtype="int64")
    positions = paddle.cumsum(ones, axis=1) - ones
    hidden = layers(norm(tables[0](ids) + tables[1](positions) + tables[2](segments)), mask)
    return hidden, paddle.tanh(pooler(hidden[:, 0]))
