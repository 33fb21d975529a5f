"""What running costs apart from arithmetic: each op, the start of a process, and compiling a long program."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from .. import report
from ..models import published
from ..options import Options, SkipError
from ..ours import scratch_folder, served
from ..race import Engine, error_of, peer, race

CHAIN = 1000
LAYERS = (300, 3000)
# Prints the milliseconds from after the import until the result. Its arguments: the model's two files, the
# threads, the input, where the output goes, and whether to use oneDNN.
PADDLE_START = """
import sys, time
import numpy as np
from paddle import inference
start = time.perf_counter()
config = inference.Config(*sys.argv[1:3])
config.disable_glog_info()
config.set_cpu_math_library_num_threads(int(sys.argv[3]))
config.enable_onednn() if sys.argv[6] == "1" else config.disable_onednn()
predictor = inference.create_predictor(config)
predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(np.load(sys.argv[4]))
predictor.run()
np.save(sys.argv[5], predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu())
print((time.perf_counter() - start) * 1000)
"""


def compared(title: str, ours: float, peer_name: str, theirs: float) -> list[str]:
    return [title, peer_name, report.figure(ours), report.figure(theirs), report.ratio(theirs / ours)]


def tiny_ops(options: Options, stack: ExitStack) -> list[str]:
    import torch

    lines = [f'%{name} = data() {{name = "{name}"}} : f32[8]' for name in ("v0", "a", "b")]
    cycle = ["add(%v{}, %a)", "multiply(%v{}, %b)", "subtract(%v{}, %a)", "relu(%v{})"]
    lines += [f"%v{i + 1} = {cycle[i % 4].format(i)}" for i in range(CHAIN)]
    program = scratch_folder(stack) / "chain.pir"
    program.write_text("\n".join(["program {", *lines, f'fetch(%v{CHAIN}) {{name = "y"}}', "}"]))
    inputs = list(np.random.default_rng(0).uniform(1, 1.01, (3, 8)).astype("f4"))
    first, a, b = map(torch.from_numpy, inputs)

    def chain() -> list[torch.Tensor]:
        x = first
        for _ in range(CHAIN // 4):
            x = x.add(a).mul(b).sub(a).relu()
        return [x]

    torch.set_num_threads(1)
    with torch.inference_mode():
        theirs = peer("PyTorch", chain)
        ours = served("Pirogue", [options.bin / "timed-unfused", program], inputs, stack)
        error_of(ours, theirs.outputs)
        race([ours, theirs], options.rounds)
    each = 1e6 / CHAIN
    return compared(
        f"an op in a chain of {CHAIN:,}, ns", ours.median * each, "PyTorch eager", theirs.median * each
    )


def whole_process(command: list[object], folder: Path) -> tuple[float, float, str]:
    """Its milliseconds, its peak MiB and its output. A child of this process would count our memory too."""
    words = [str(word) for word in ["time", "--format=%M", f"--output={folder / 'peak'}", *command]]
    start = time.perf_counter()
    printed = subprocess.check_output(words, text=True, stderr=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1000, int((folder / "peak").read_text()) / 1024, printed


def first_result(options: Options, stack: ExitStack) -> list[list[str]]:
    if not shutil.which("time"):
        raise SkipError("GNU time is not installed")
    model, folder = published("ppocr_v2_cls", options), scratch_folder(stack)
    image, theirs = folder / "image.npy", folder / "paddle.npy"
    np.save(image, model.image())
    run = [options.bin / "pir-run", model.folder, "--input", image, "--threads", options.threads]
    start_paddle = [sys.executable, "-c", PADDLE_START, *model.files(), options.threads, image, theirs]
    ours, paddle = [], []
    for onednn in (1, 0, 1, 0)[: max(options.rounds, 2)]:
        ours += [whole_process([*run, "--output", folder / "out"], folder) for _ in range(3)]
        paddle.append(whole_process([*start_paddle, onednn], folder))
    error_of(Engine("Pirogue", [np.load(next((folder / "out").iterdir()))], float), [np.load(theirs)])
    milliseconds = statistics.median(turn[0] for turn in ours)
    peak = statistics.median(turn[1] for turn in ours)
    start = "process start to first result, ms"
    return [
        compared(start, milliseconds, "Paddle Inference, from Python", min(turn[0] for turn in paddle)),
        compared(
            "",
            milliseconds,
            "the same, without start, import and exit",
            min(float(turn[2]) for turn in paddle),
        ),
        compared(
            "peak memory in that, MiB", peak, "Paddle Inference, from Python", min(turn[1] for turn in paddle)
        ),
    ]


def perceptron(layers: int) -> str:
    lines = ['%h0 = data() {name = "x"} : f32[8, 16]']
    for i in range(layers):
        lines += [
            f'%w{i} = parameter() {{name = "{"rows" if i % 2 else "columns"}.{i}"}} : f32[16, 16]',
            f"%p{i} = matmul(%h{i}, %w{i})",
            f"%t{i} = tanh(%p{i})",
            f"%h{i + 1} = add(%t{i}, %h{i})",
        ]
    return "\n".join(["program {", *lines, f'fetch(%h{layers}) {{name = "y"}}', "}"])


def compile_times(title: str, sharding: list[str], options: Options, stack: ExitStack) -> list[str]:
    folder = scratch_folder(stack)

    def engine(layers: int) -> Engine:
        program = folder / f"{layers}.pir"
        program.write_text(perceptron(layers))
        command = [str(options.bin / "pir-run"), str(program), "--params=random", "--input=random", "--json"]
        return Engine(
            title, [], lambda: json.loads(subprocess.check_output(command + sharding))["compile_ms"], 0
        )

    short, long = (engine(layers) for layers in LAYERS)
    race([short, long], options.rounds)
    return [
        title,
        report.figure(short.median),
        report.figure(long.median),
        report.ratio(long.median / short.median),
    ]


def measure(options: Options) -> str:
    split = ["--mesh=tp=2", "--shard=columns.*=[_,tp]", "--shard=rows.*=[tp,_]"]
    with ExitStack() as stack:
        costs = [*first_result(options, stack), tiny_ops(options, stack)]
        lengths = [compile_times(*case, options, stack) for case in (("one rank", []), ("tp=2", split))]
    sizes = [f"{4 * layers:,} ops, ms" for layers in LAYERS]
    return "\n\n".join(
        [
            report.table(["cost", "peer", "Pirogue", "the peer's", "ratio"], costs, labels=2),
            report.table(["compiling a perceptron for", *sizes, "ratio"], lengths),
        ]
    )
