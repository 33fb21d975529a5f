"""What a call from Python costs over one from C++, beside ONNX Runtime's call."""

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from typing import Any

import numpy as np

from .. import report
from ..options import Options
from ..ours import pirogue, scratch_folder
from ..race import TURN_MILLISECONDS, Engine, error_of, race

PROGRAM = """program {
  %x = data() {name = "x"} : f32[1, 8]
  %y = relu(%x)
  fetch(%y) {name = "y"}
}"""


def called(name: str, call: Callable[[], Sequence[Any]]) -> Engine:
    """Timed a thousand calls at once, since one takes hardly longer than reading the clock."""

    def turn() -> float:
        times: list[float] = []
        while sum(times) < TURN_MILLISECONDS:
            start = time.perf_counter()
            for _ in range(1000):
                call()
            times.append((time.perf_counter() - start) * 1000)
        return statistics.median(times) / 1000

    return Engine(name, list(call()), turn, 0)


def onnx_runtime_session() -> Any:
    import onnxruntime
    from onnx import TensorProto, helper

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 8]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"])


def measure(options: Options) -> str:
    sys.path.append(str(options.bin.parent / "python"))
    from pirogue import Session, parse

    inputs = {"x": np.random.default_rng(0).normal(size=(1, 8)).astype("f4")}
    ours, theirs, names = Session(parse(PROGRAM), threads=1), onnx_runtime_session(), ["y"]
    with ExitStack() as stack:
        program = scratch_folder(stack) / "relu.pir"
        program.write_text(PROGRAM)
        engines = [
            pirogue("Pirogue, from C++", program, [inputs["x"]], options, stack, threads=1),
            called("Pirogue, from Python", lambda: ours.run(inputs)),
            called(f"ONNX Runtime {version('onnxruntime')}, from Python", lambda: theirs.run(names, inputs)),
        ]
        for engine in engines:
            error_of(engine, [np.maximum(inputs["x"], 0)])
        race(engines, options.rounds)
    return report.table(
        ["a run of one small op", "µs"], [[one.name, report.figure(one.median * 1000)] for one in engines]
    )
