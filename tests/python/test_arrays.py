"""What goes into a run, and what comes out."""

import gc
import pickle
import tracemalloc

import numpy as np
import pytest

import pirogue
from pirogue import DType, ops


def identity(dtype, shape=(None, None)):
    b = pirogue.Builder()
    b.output("y", b.input("x", dtype, shape))
    return pirogue.Session(b.build())


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def in_records(x):
    records = np.zeros(x.shape, [("pad", "u1"), ("x", x.dtype)])
    records["x"] = x
    return records["x"]


LAYOUTS = {
    "plain": lambda x: x,
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "f64": lambda x: x.astype("d"),
    "big-endian": lambda x: x.astype(">f4"),
    "read-only": lambda x: np.frombuffer(x.tobytes(), "f").reshape(x.shape),
    "unaligned": unaligned,
    "records": in_records,
    "list": lambda x: x.tolist(),
    "buffer": memoryview,
    "dlpack": OnlyDlpack,
    "strided dlpack": lambda x: OnlyDlpack(np.asfortranarray(x)),
    "sharded": lambda x: pirogue.ShardedTensor(x, "p=1", "[p, _]"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same(mlp, layout):
    session = pirogue.Session(mlp.program)
    (y,) = session.run({"x": LAYOUTS[layout](mlp.x)})
    mlp.expect(y)
    assert type(y) is np.ndarray and y.flags.writeable and y.dtype == np.float32


@pytest.mark.parametrize("dtype", DType)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_element_type_goes_there_and_back(dtype, shape):
    x = (np.arange(np.prod(shape, dtype=int)).reshape(shape) % 3).astype(dtype)
    (y,) = identity(dtype, shape).run({"x": x})
    assert y.dtype == x.dtype and y.shape == shape and (y == x).all()


def test_bf16_rounds_to_the_nearest_even():
    (y,) = identity("bf16").run({"x": [[1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -np.inf, np.nan]]})
    np.testing.assert_array_equal(y, [[1, 1 + 2**-6, 1 + 2**-7, -np.inf, np.nan]])


@pytest.mark.parametrize(
    ("dtype", "value", "cause"),
    [
        ("i64", [[1.5]], "i64 cannot hold 1.5"),
        ("i64", [[np.nan]], "i64 cannot hold nan"),
        ("i64", [[2.0**63]], "i64 cannot hold"),
        ("i64", np.array([[2**63]], "u8"), "i64 cannot hold 9223372036854775808"),
        ("u8", [[-1]], "u8 cannot hold -1"),
        ("bool", [[2]], "bool cannot hold 2"),
        ("f32", [[1e300]], r"f32 cannot hold 1e\+300"),
        ("bf16", [[3.4e38]], "bf16 cannot hold"),
        ("f32", [[1j]], "f32 cannot hold complex"),
        ("f32", "text", "an array of numbers"),
        ("f32", None, "an array of numbers"),
        ("f32", [[1], [2, 3]], ""),
    ],
)
def test_what_cannot_be_converted_is_refused_by_name(dtype, value, cause):
    with pytest.raises(pirogue.Error, match=f"the input 'x': .*{cause}") as raised:
        identity(dtype).run({"x": value})
    assert raised.value.kind == "bad_input"


@pytest.mark.parametrize("layout", ["plain", "read-only", "dlpack", "buffer"])
def test_a_contiguous_input_and_the_output_are_not_copied(layout):
    session, x = identity("f32"), LAYOUTS[layout](np.ones((1000, 1000), "f"))
    tracemalloc.start()  # which sees NumPy's memory, and not the library's
    (y,) = session.run({"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 10


class PaddlesBf16:
    """It hands NumPy its bits."""

    dtype = "paddle.bfloat16"

    def __array__(self, dtype=None, copy=None):
        return np.array([[0x3F80, 0xC000]], np.uint16)


class LazyNegative(OnlyDlpack):
    """As in PyTorch, DLPack shows its elements without the sign."""

    def resolve_neg(self):
        return -np.from_dlpack(self)


@pytest.mark.parametrize("value", [PaddlesBf16(), LazyNegative(np.array([[-1, 2]], "f"))])
def test_another_librarys_tensor_is_read_as_it_means(value):
    assert identity("f32").run({"x": value})[0].tolist() == [[1, -2]]


def test_outputs_are_the_callers():
    session, x = identity("f32"), np.ones((300, 300), "f")
    (first,) = session.run({"x": x})
    x += 1
    (second,) = session.run({"x": x})
    del session, x
    gc.collect()
    assert (first == 1).all() and (second == 2).all()


def test_a_program_keeps_its_own_copy_of_a_weight():
    b, weight = pirogue.Builder(), np.ones(2000, "f")
    b.output("y", b.parameter("w", weight) * 2)
    weight[:] = 5
    assert (pirogue.Session(b.build()).run()[0] == 2).all()


def test_wrong_names_and_shapes(mlp):
    session = pirogue.Session(mlp.program)
    for inputs, cause in [
        ({}, "'x'"),
        ({"x": mlp.x, "z": 1}, "'z'"),
        ({"x": mlp.x[:, :3]}, "'x'"),
        (mlp.x, "by name"),
    ]:
        with pytest.raises(pirogue.Error, match=cause):
            session.run(inputs)
    mlp.expect(session.run({"x": mlp.x})[0])


def test_sequences_keep_their_offsets():
    b = pirogue.Builder()
    x = b.input("x", "f32", [None, 1])
    b.output("same", ops.relu(x))
    b.output("sums", ops.op("sequence_pool", x, pooltype="SUM"))
    same, sums = pirogue.Session(b.build()).run(
        {"x": pirogue.Sequences([[1], [2], [3], [4], [5]], [[0, 2, 5]])}
    )
    assert same.lod == pickle.loads(pickle.dumps(same)).lod == [[0, 2, 5]]
    assert same[1:].lod == [] and type(same + 1) is np.ndarray
    assert sums.tolist() == [[3], [12]]


def test_lists_and_selected_rows():
    program = pirogue.parse("""program {
        %a = data() {name = "a"} : list<f32[?]>
        %r = data() {name = "r"} : selected_rows<f32[10, 1]>
        fetch(%a) {name = "a2"}
        fetch(%r) {name = "r2"}
    }""")
    items, rows = pirogue.Session(program).run(
        {"a": pirogue.TensorList([[1], [2, 3]]), "r": pirogue.SelectedRows([[5], [6]], [7, 2], 10)}
    )
    assert [item.tolist() for item in items] == [[1], [2, 3]]
    assert (rows.values.tolist(), rows.rows, rows.height) == ([[5], [6]], [7, 2], 10)


def test_an_element_type_is_its_name_and_numpys():
    assert DType.f32 == "f32" and DType.f32 == np.float32 and np.zeros(1, DType.i64).dtype == DType.i64
    assert DType.f32 != DType.bf16 and DType.bf16 != np.float32 and DType.i8 != np.int64
