"""Exports a layer in the format of the Paddle at hand: a ProgramDesc from 2.6, PIR JSON from 3."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import paddle

from .case import Array, Run
from .predictor import Predictor

Function = Callable[..., Any]


class Wrapper(paddle.nn.Layer):
    """Calls `function` with the layers and then the inputs."""

    def __init__(self, function: Function, layers: list[Any]) -> None:
        super().__init__()
        self.function = function
        self.parts = paddle.nn.LayerList(layers)

    def forward(self, inputs: list[Any]) -> Any:
        return self.function(*self.parts, *inputs)


def strip_call_stacks(path: Path) -> None:
    """They make up most of a ProgramDesc, and name the files of the machine that exported it."""
    program = paddle.base.core.ProgramDesc(path.read_bytes())
    for block in map(program.block, range(program.num_blocks())):
        for index in range(block.op_size()):
            block.op(index).remove_attr("op_callstack")
    path.write_bytes(program.serialize_to_string())


def export(layer: Wrapper, samples: Sequence[Sequence[Array]], folder: Path) -> list[Run]:
    """`samples` holds the inputs of each run. A dim in which they differ is exported as dynamic."""
    specs = []
    for place, values in enumerate(zip(*samples, strict=True)):
        sizes = zip(*(value.shape for value in values), strict=True)
        shape = [dims[0] if len(set(dims)) == 1 else None for dims in sizes]
        specs.append(paddle.static.InputSpec(shape, str(values[0].dtype), f"x{place}"))
    layer.eval()
    # Paddle 2.6 would drop some outputs of a `gru` as extras, and then refuse to run it without them.
    options = {"clip_extra": False} if folder.name.startswith("old_sequences") else {}
    paddle.jit.save(
        paddle.jit.to_static(layer, input_spec=[specs], full_graph=True), str(folder / "model"), **options
    )
    (folder / "model.pdiparams.info").unlink(missing_ok=True)
    if (folder / "model.pdmodel").exists():
        strip_call_stacks(folder / "model.pdmodel")
    names = Predictor(folder).input_names()
    runs = [Run({name: sample[int(name[1:])] for name in names}) for sample in samples]
    # On a predictor's second run, Paddle's index_put gives uninitialised memory.
    return [Predictor(folder).answer(run) for run in runs]
