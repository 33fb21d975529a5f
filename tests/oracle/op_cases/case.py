"""A use of an op: how Paddle runs it, and how it is written for tests/kernels/ops/answers.h to read."""

import json
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import paddle

from .draw import INTEGERS, Draw, Tensor

kernels: Any = paddle._C_ops
paddle.set_device("cpu")
paddle.disable_signal_handler()
warnings.simplefilter("ignore")
CPU = paddle.CPUPlace()

PADDLE_TYPES = {
    "f32": paddle.float32,
    "f64": paddle.float64,
    "f16": paddle.float16,
    "bf16": paddle.bfloat16,
    "i64": paddle.int64,
    "i32": paddle.int32,
    "i16": paddle.int16,
    "i8": paddle.int8,
    "u8": paddle.uint8,
    "bool": paddle.bool,
    "c64": paddle.complex64,
    "c128": paddle.complex128,
}
DIGITS = {"f64": 13, "c128": 13}

Operand = Tensor | Sequence[Tensor] | None


@dataclass
class Case:
    operands: Sequence[Operand]
    # In the order in which Paddle's kernel takes them, unless there is a `run`.
    attrs: dict[str, Any] = field(default_factory=dict)
    # Given the operands as Paddle's tensors, returns Paddle's results. None stands for one not to compare.
    run: Callable[..., Any] | None = None


Generator = Callable[[Draw, str], Case]
GENERATORS: dict[str, Generator] = {}


def cases_of(names: str) -> Callable[[Generator], Generator]:
    def register(generator: Generator) -> Generator:
        GENERATORS.update(dict.fromkeys(names.split(), generator))
        return generator

    return register


def to_paddle(operand: Operand) -> Any:
    if not isinstance(operand, Tensor):
        return None if operand is None else [to_paddle(item) for item in operand]
    tensor = paddle.to_tensor(operand.values).astype(PADDLE_TYPES[operand.dtype])
    if operand.lod:
        tensor.get_tensor().set_lod([operand.lod])
    if operand.rows is None:
        return tensor
    # Python can make selected rows only as the gradient of a sparse embedding.
    table = paddle.zeros([operand.height, *operand.shape[1:]], tensor.dtype)
    table.stop_gradient = False
    paddle.nn.functional.embedding(paddle.to_tensor(operand.rows, "int64"), table, sparse=True).backward(
        tensor
    )
    return table.grad


def from_paddle(result: Any) -> Tensor:
    dtype = next(name for name, theirs in PADDLE_TYPES.items() if theirs == result.dtype)
    if result.is_selected_rows():
        rows = result.get_selected_rows()
        return Tensor(dtype, np.array(rows.get_tensor()), rows=list(rows.rows()), height=rows.height())
    if 0 in result.shape:
        return Tensor(dtype, np.zeros(result.shape))
    return Tensor(dtype, (result.astype("float32") if dtype == "bf16" else result).numpy())


def flattened(items: Any) -> Iterator[Any]:
    if isinstance(items, list | tuple):
        for item in items:
            yield from flattened(item)
    else:
        yield items


def tensor_text(tensor: Tensor | None) -> str:
    if tensor is None:
        return "_"
    values = tensor.values.ravel()
    if tensor.dtype in ("c64", "c128"):
        values = np.stack([values.real, values.imag], axis=1).ravel()
    if tensor.dtype == "bool":
        elements = [json.dumps(bool(value)) for value in values]
    elif tensor.dtype in INTEGERS:
        elements = [str(int(value)) for value in values]
    else:
        elements = [f"{float(value):.{DIGITS.get(tensor.dtype, 7)}g}" for value in values]
    text = f"dense<{tensor.dtype}{tensor.shape}>[{','.join(elements)}]".replace(" ", "")
    if tensor.rows is not None:
        return f"{text} rows {tensor.rows} of {tensor.height}"
    return f"{text} lod {tensor.lod}" if tensor.lod else text


def answer(op: str, case: Case) -> str:
    """`op(operands) {attributes} -> results`, with the results that Paddle gives."""
    operands = [to_paddle(operand) for operand in case.operands]
    attrs = [PADDLE_TYPES.get(value) if name == "dtype" else value for name, value in case.attrs.items()]
    with paddle.no_grad():
        results = getattr(kernels, op)(*operands, *attrs) if case.run is None else case.run(*operands)
    given = ", ".join(tensor_text(operand) for operand in flattened(case.operands))
    attrs_text = ", ".join(f"{name} = {json.dumps(value)}" for name, value in case.attrs.items())
    found = ", ".join(tensor_text(None if item is None else from_paddle(item)) for item in flattened(results))
    return f"{op}({given}) {{{attrs_text.replace('Infinity', 'inf')}}} -> {found}"
