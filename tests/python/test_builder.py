import sys

import numpy as np
import pytest

import pirogue
from pirogue import ops

X = np.arange(1, 61, dtype="f").reshape(3, 4, 5) / 7


def computed(function, x=X, dynamic=False):
    b = pirogue.Builder()
    b.output("y", function(b.input("x", x.dtype, [None] * x.ndim if dynamic else x.shape)))
    return pirogue.Session(b.build()).run({"x": x})[0]


# Each works on an Expr and on an array.
LIKE_NUMPY = [
    "x + 1", "1 - x", "2 * x / 3", "3 / x", "-x", "abs(1 - x)", "x ** 2", "2 ** x", "x ** x[0]", "x // 2",
    "(x - 4) % 3", "x @ X[0].T", "X[0] @ x[1].T", "X * x", "np.float32(2) * x", "x > 2", "2 >= x",
    "x == x[1]", "x != x[1]", "(x < 5) & ~(x <= 1)", "(x < 1) | (x > 8)", "x.astype('int32') / 2",
    "x.astype(np.int64) // 2", "x.sum()", "x.sum(1)", "x.mean((0, 2), keepdims=True)", "x.max(-1)",
    "x.min(0)", "x.reshape(12, -1)", "x.reshape((60,))", "x.T", "x.transpose(1, 0, 2)", "x[1]", "x[-1, -2]",
    "x[..., 1:-1]", "x[:, None, 2]", "x[None, ..., None]", "x[::2, ::-1]",
    "(x > 2).mean()", "((x > 2) * 1.0).sum()", "(x > 2) - 1", "x.astype('int32').mean(0)", "x.sum(())", "+x",
    "(x * 20).astype('uint8').sum().astype('int64')", "x.astype('int64') * 0.5", "x.astype('int64') < 2.5",
    "x.transpose(np.array([2, 0, 1]))",
]  # fmt: skip


@pytest.mark.parametrize("code", LIKE_NUMPY)
def test_operators_and_methods_are_numpys(code):
    expected = eval(code, {"x": X, "X": X, "np": np})
    got = computed(lambda x: eval(code, {"x": x, "X": X, "np": np}))
    assert got.shape == expected.shape and got.dtype.kind == expected.dtype.kind
    np.testing.assert_allclose(got, expected, rtol=2e-5, atol=1e-6)


@pytest.mark.parametrize("dynamic", [False, True])
def test_every_slice_is_pythons(dynamic):
    bounds = [None, -9, -5, -4, -2, -1, 0, 1, 3, 4, 9]
    slices = [slice(start, stop, step) for start in bounds for stop in bounds for step in (1, 2, -1, -3)]
    b, x = pirogue.Builder(), np.arange(4)
    value = b.input("x", "i64", [None if dynamic else 4])
    for index, part in enumerate(slices):
        b.output(f"y{index}", value[part])
    outputs = pirogue.Session(b.build()).run({"x": x})
    assert [part for part, y in zip(slices, outputs, strict=True) if y.tolist() != x[part].tolist()] == []


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def attended(x):
    scores = np.einsum("qhd,khd->hqk", x, x) / np.sqrt(x.shape[-1])
    return np.einsum("hqk,khd->qhd", softmax(np.where(np.tri(len(x)), scores, -np.inf)), x)[None]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: ops.relu(x - 3), np.maximum(X - 3, 0)),
        (lambda x: ops.log(ops.exp(x) + ops.sqrt(x)), np.log(np.exp(X) + np.sqrt(X))),
        (lambda x: ops.silu(x) + ops.sigmoid(x) + ops.tanh(x), (X + 1) / (1 + np.exp(-X)) + np.tanh(X)),
        (lambda x: ops.gelu(x, True), X / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (X + 0.044715 * X**3)))),
        (ops.softmax, softmax(X)),
        (lambda x: ops.where(x > 2, x, 0), np.where(X > 2, X, 0)),
        (ops.layer_norm, (X - X.mean(-1, keepdims=True)) / np.sqrt(X.var(-1, keepdims=True) + 1e-5)),
        (lambda x: ops.where(x > 2, x, -x), np.where(X > 2, X, -X)),
        (lambda x: ops.einsum("abc,adc->bd", x, x), np.einsum("abc,adc->bd", X, X)),
        (lambda x: ops.concat(ops.split(x, [1, 3], 1)[::-1], 1), np.roll(X, -1, 1)),
        (lambda x: ops.embedding(x.builder.constant([2, 0]), x[0]), X[0, [2, 0]]),
        (lambda x: ops.attention(*[x[None] / 4] * 3, causal=True), attended(X / 4)),
        (
            lambda x: ops.conv2d(x[None], x[None, :, :1, :1], stride=2)[0, 0],
            np.einsum("chw,c->hw", X[:, ::2, ::2], X[:, 0, 0]),
        ),
        (lambda x: ops.write_slice(x, x[2:], x.builder.constant(0), 0), X[[2, 1, 2]]),
        (
            lambda x: ops.cross_entropy(x[0, :2], x.builder.constant([4, 1]))[:, 0],
            -np.log(softmax(X[0])[[0, 1], [4, 1]]),
        ),
        (lambda x: ops.op("cumsum", x, axis=np.int64(1)), X.cumsum(1)),
        (lambda x: pirogue.grad((x * x * ops.stop_gradient(x)).sum(), x), 2 * X * X),
    ],
)
def test_functions(function, expected):
    np.testing.assert_allclose(computed(function), expected, rtol=1e-4, atol=1e-5)


def test_dropout_follows_the_seed():
    b = pirogue.Builder()
    b.output("y", ops.dropout(b.constant(np.ones(1000)), 0.5))
    first, again, other = (pirogue.Session(b.build(), seed=seed).run()[0] for seed in (1, 1, 2))
    assert set(first) == {0, 2} and (first == again).all() and (first != other).any()


def test_states_branches_and_loops():
    b = pirogue.Builder()
    count = b.state("count", dtype="i64", shape=[]) + 1
    b.set_state("count", count)
    _, power = b.while_loop(count > 0, [count, b.constant(1.0)], lambda left, x: (left > 1, left - 1, x * 2))
    b.output("y", b.if_else(power > 3, lambda: [-power], lambda: [power])[0])
    session = pirogue.Session(b.build())
    assert [session.run()[0] for _ in range(3)] == [2, -4, -8]
    session.set_state("count", 0)
    assert session.run()[0] == 2


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x @ x,
        lambda x: ops.softmax(x, 7),
        lambda x: ops.op("no_such_op", x),
        lambda x: ops.op("cumsum", x, axis=object()),
        lambda x: ops.concat([x, X]),
        lambda x: x.shard("[p, _, _]"),
        lambda x: x.astype("u8") + 300,
        lambda x: x[3],
        lambda x: x[0, 0, 0, 0],
        lambda x: x[x],
        lambda x: 1 if x > 0 else 0,
        lambda x: x + pirogue.Builder().constant(1.0),
    ],
)
def test_an_error_points_at_the_users_line(mistake):
    with pytest.raises(pirogue.Error) as raised:
        computed(mistake)
    assert raised.value.location == f"{__file__}:{mistake.__code__.co_firstlineno}"


def test_so_does_an_error_in_a_run():
    b = pirogue.Builder()
    b.output("y", ops.embedding(b.input("ids", "i64", [1]), b.parameter("table", X[0])))
    line = sys._getframe().f_lineno - 1
    with pytest.raises(pirogue.Error) as raised:
        pirogue.Session(b.build()).run({"ids": [9]})
    assert raised.value.location == f"{__file__}:{line}"


def test_the_users_exception_passes_through_a_branch():
    b = pirogue.Builder()
    with pytest.raises(ZeroDivisionError):
        b.if_else(b.constant(True), lambda: 1 / 0, lambda: [])
    b.output("y", b.constant(3))
    assert pirogue.Session(b.build()).run()[0] == 3
