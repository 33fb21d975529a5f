"""Times Pirogue beside its peers, turn by turn, and prints the tables of docs/performance.md.

With no option it times GPT-2 on 128 tokens against PyTorch. With --paddle it times image models against
Paddle Inference. It fails if two engines' outputs differ.
"""

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pirogue"
TOLERANCE = 1e-4  # of the largest output
TOKENS = 128
# Long enough for the last engine's spinning threads to go to sleep, even those of Intel's OpenMP.
PAUSE_SECONDS = 0.25
# A turn holds as many runs as fit in this, so that a small model is timed warm.
TURN_MILLISECONDS = 200

Array = npt.NDArray[Any]


@dataclass
class Engine:
    name: str
    output: Array
    run: Callable[[], float]  # returns milliseconds
    turns: list[float] = field(default_factory=list)

    def take_turn(self) -> float:
        time.sleep(PAUSE_SECONDS)
        times = [self.run()]
        while sum(times) < TURN_MILLISECONDS:
            times.append(self.run())
        return statistics.median(times)

    @property
    def median(self) -> float:
        return statistics.median(self.turns)


def peer(name: str, compute: Callable[[], Array]) -> Engine:
    def run() -> float:
        start = time.perf_counter()
        compute()
        return (time.perf_counter() - start) * 1000

    return Engine(name, compute().copy(), run)


def pirogue(name: str, program: Path, value: Array, options: argparse.Namespace, stack: ExitStack) -> Engine:
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    np.save(scratch / "in.npy", value)
    command = [
        options.bin / "timed-runs",
        program,
        str(options.threads),
        scratch / "in.npy",
        scratch / "out.npy",
    ]
    process = stack.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    )

    def answer() -> str:
        line = process.stdout.readline() if process.stdout else ""
        return str(line) or sys.exit(f"Pirogue could not run {program}")

    def run() -> float:
        print(file=process.stdin, flush=True)
        return float(answer())

    answer()
    return Engine(name, np.load(scratch / "out.npy"), run)


def error_of(engine: Engine, wanted: Array) -> float:
    if engine.output.shape != wanted.shape:
        sys.exit(f"{engine.name} gives the shape {engine.output.shape}, not {wanted.shape}")
    if wanted.dtype.kind == "f":
        error = float(np.abs(engine.output - wanted).max() / np.abs(wanted).max())
    else:  # labels, which may differ where two scores tie
        error = float(np.mean(engine.output != wanted))
    if not error <= TOLERANCE:
        sys.exit(f"{engine.name} is off by {error:.1e}")
    return error


def race(engines: list[Engine], rounds: int) -> None:
    """After a round to warm up, gives each engine `rounds` turns, starting each round one engine later."""
    for engine in engines:
        engine.run()
    for number in range(rounds):
        first = number % len(engines)
        for engine in engines[first:] + engines[:first]:
            engine.turns.append(engine.take_turn())


def keep_freed_memory() -> None:
    """Stops glibc from unmapping large blocks, which would cost the peers page faults in every run."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 2**31 - 1)
    libc.mallopt(mmap_max, 0)


def pytorch_engines(ids: Array, options: argparse.Namespace) -> list[Engine]:
    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # huge pages for large tensors
    import torch
    from torch.utils.mkldnn import MkldnnLinear
    from transformers import GPT2LMHeadModel, logging

    logging.disable_progress_bar()
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)

    def load() -> Any:
        # The same GELU as the model's own, in one kernel where that takes eight.
        model = GPT2LMHeadModel.from_pretrained(
            options.gpt2, attn_implementation="sdpa", activation_function="gelu_pytorch_tanh"
        )
        for parameter in model.parameters():
            parameter.data = parameter.data.clone()  # aligned, and out of the mapped file
        return model.eval()

    def with_packed_weights(model: Any) -> Any:
        def packed(weight: Any, bias: Any) -> Any:
            linear = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
            linear.weight, linear.bias = torch.nn.Parameter(weight.contiguous()), bias
            return MkldnnLinear(linear, torch.float32)

        for block in model.transformer.h:
            for owner, name in [
                (block.attn, "c_attn"),
                (block.attn, "c_proj"),
                (block.mlp, "c_fc"),
                (block.mlp, "c_proj"),
            ]:
                layer = getattr(owner, name)
                setattr(owner, name, packed(layer.weight.t(), layer.bias))
        model.lm_head = packed(model.lm_head.weight, None)
        return model

    def engine(name: str, model: Any) -> Engine:
        def compute() -> Array:
            with torch.inference_mode():
                return np.asarray(model(torch.from_numpy(ids), use_cache=False).logits)

        return peer(f"PyTorch {torch.__version__.split('+')[0]} eager, {name}", compute)

    return [engine("MKL", load()), engine("oneDNN, weights packed", with_packed_weights(load()))]


def time_gpt2(options: argparse.Namespace) -> None:
    ids = np.random.default_rng(0).integers(0, 50257, (1, TOKENS))
    peers = pytorch_engines(ids, options)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ours = []
        for name, mesh in [("one rank", "tp=1"), ("tp=2", "tp=2")]:
            program = scratch / f"{mesh}.pirb"
            subprocess.run(
                [options.bin / "gpt2", "--model", options.gpt2, "--mesh", mesh, "--save", program], check=True
            )
            ours.append(pirogue(f"Pirogue, {name}", program, ids, options, stack))
        errors = [error_of(engine, peers[0].output) for engine in peers + ours]
        race(peers + ours, options.rounds)
    print(f"| GPT-2, {TOKENS} tokens | median, ms | fastest, ms | against MKL | against oneDNN | error |")
    print("|---|---:|---:|---:|---:|---:|")
    for engine, error in zip(peers + ours, errors, strict=True):
        times = f"{engine.median:.0f} | {min(engine.turns):.0f}"
        speeds = " | ".join(f"{other.median / engine.median:.2f}×" for other in peers)
        print(f"| {engine.name} | {times} | {speeds} | {error:.0e} |")


def paddle_engine(folder: Path, image: Array, onednn: bool, options: argparse.Namespace) -> Engine:
    from paddle import inference

    program = next(path for path in sorted(folder.iterdir()) if path.suffix in (".pdmodel", ".json"))
    config = inference.Config(str(program), str(program.with_suffix(".pdiparams")))
    config.disable_glog_info()
    config.set_cpu_math_library_num_threads(options.threads)
    if onednn:
        config.enable_onednn()
    else:
        config.disable_onednn()
    predictor = inference.create_predictor(config)

    def compute() -> Array:
        predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(image)
        predictor.run()
        return np.asarray(predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu())

    return peer("Paddle with oneDNN" if onednn else "Paddle", compute)


def time_image_models(options: argparse.Namespace) -> None:
    print("| model | input | Paddle, ms | with oneDNN, ms | Pirogue, ms | speed against the best Paddle |")
    print("|---|---|---:|---:|---:|---:|")
    speedups = []
    for path, shape in options.paddle:
        folder = Path(path)
        image = np.random.default_rng(0).uniform(-1, 1, [int(size) for size in shape.split("x")]).astype("f4")
        with ExitStack() as stack:
            engines = [paddle_engine(folder, image, onednn, options) for onednn in (False, True)]
            engines.append(pirogue("Pirogue", folder, image, options, stack))
            error_of(engines[-1], engines[0].output)
            race(engines, options.rounds)
        speedups.append(min(engine.median for engine in engines[:-1]) / engines[-1].median)
        times = " | ".join(f"{engine.median:.2f}" for engine in engines)
        print(f"| {folder.name} | {shape.replace('x', '×')} | {times} | {speedups[-1]:.2f}× |", flush=True)
    print(f"| geometric mean | | | | | {statistics.geometric_mean(speedups):.2f}× |")


def processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next(
        (line.split(":")[1].strip() for line in lines if line.startswith("model name")), "unknown CPU"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--bin", type=Path, default=ROOT / "build" / "bin")
    parser.add_argument("--gpt2", type=Path, default=CACHE / "gpt2", help="the folder of GPT-2's files")
    parser.add_argument(
        "--paddle",
        nargs=2,
        action="append",
        metavar=("FOLDER", "SHAPE"),
        help="a model, and a shape such as 1x3x48x192",
    )
    options = parser.parse_args()
    keep_freed_memory()
    warnings.simplefilter("ignore", FutureWarning)
    print(f"{processor_name()}, {options.threads} threads, {options.rounds} rounds\n", flush=True)
    (time_image_models if options.paddle else time_gpt2)(options)


if __name__ == "__main__":
    main()
