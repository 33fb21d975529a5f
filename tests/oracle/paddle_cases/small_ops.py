"""Programs of plain ops and control flow."""

from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import nn

from .programs import Tensor, append_op, program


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
    return append_op("fill_diagonal_tensor", {"X": x, "Y": y}, offset=offset, dim1=dim1, dim2=dim2)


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
        rows.append(x[i] * paddle.cast(i, "float32"))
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
    return (
        paddle.bmm(x, y),
        paddle.matmul(y, x, True, True),
        paddle.einsum("bij,bjk->ik", x, y),
        x @ y[0, :, 0],
    )


@program("f32 m 4, i64<4 n, f32 n")
def masks(x: Tensor, rows: Tensor, values: Tensor) -> Any:
    clipped, marked = x * 1, x * 1
    clipped[x > 0.5] = 0.5
    marked[x[:, 0] > 0] = 2.0
    added = paddle.index_put(x, (rows, 3 - rows), values, accumulate=True)
    replaced = paddle.index_put(x, (rows - 4,), x[0])
    lengths = F.sequence_mask(rows + 1), F.sequence_mask(rows, 6, "float32")
    return clipped, marked, added, replaced, *lengths, paddle.dot(x[0], x[1]), paddle.dot(x, x)
