"""Pirogue, and the machine's limits, as engines. Each runs in a process of its own."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from .options import Options
from .race import TURN_MILLISECONDS, Array, Engine

PAUSE_SECONDS = 0.02  # Pirogue's threads spin for far less


def scratch_folder(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory()))


def served(name: str, command: Sequence[str | Path], inputs: list[Array], stack: ExitStack) -> Engine:
    """Starts a program that follows bench/turns.h, with its folder as the first argument."""
    folder = scratch_folder(stack)
    for place, value in enumerate(inputs):
        np.save(folder / f"input{place}.npy", value)
    process = stack.enter_context(
        subprocess.Popen(
            [command[0], folder, *command[1:]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
    )

    def answer() -> str:
        line = process.stdout.readline() if process.stdout else ""
        return str(line) or sys.exit(f"{name} could not run")

    def turn() -> float:
        print(TURN_MILLISECONDS, file=process.stdin, flush=True)
        return float(answer())

    answer()
    count = len(list(folder.glob("output*.npy")))
    outputs = [np.load(folder / f"output{place}.npy") for place in range(count)]
    return Engine(name, outputs, turn, PAUSE_SECONDS)


def pirogue(
    name: str,
    program: Path,
    inputs: list[Array],
    options: Options,
    stack: ExitStack,
    threads: int = 0,
    sharding: Sequence[str] = (),
) -> Engine:
    """Times `Session::run`. `sharding` is a mesh, then pairs of a glob and its dims."""
    command: list[str | Path] = [options.bin / "timed-runs", program, str(threads or options.threads)]
    return served(name, [*command, *sharding], inputs, stack)


def limit(name: str, benchmark: str, counter: str, work: float, options: Options) -> Engine:
    """The time of `work` flops or bytes (the `counter`) at the rate of a benchmark in bench/limits.cpp."""
    command: list[str | Path] = [
        options.bin / "bench_kernels",
        f"--benchmark_filter=^{benchmark}/threads:{options.threads}/",
        f"--benchmark_min_time={TURN_MILLISECONDS / 1000}",
        "--benchmark_format=json",
    ]

    def turn() -> float:
        text = subprocess.check_output(command)
        if not text:
            sys.exit(f"{benchmark} is not measured on {options.threads} threads")
        return 1000 * work / float(json.loads(text)["benchmarks"][0][counter])

    return Engine(name, [], turn, 0)
