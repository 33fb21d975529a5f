"""Ops that only move or add up large tensors, against a copy and against Paddle."""

import json
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import report
from ..options import Options, SkipError
from ..ours import pirogue, scratch_folder
from ..race import TURN_MILLISECONDS, Array, Engine, error_of, peer, race

MOST_ROUNDS = 3
SIDE = 4096
MATRIX_BYTES = SIDE * SIDE * 4
INDICES = 1_000_003


@dataclass(frozen=True)
class Case:
    title: str
    op: str  # in the text form, on %x0 and so on
    inputs: list[Array]
    paddle: Callable[..., Any]
    traffic: float  # the cache lines read and written, in matrices


def cases() -> list[Case]:
    import paddle

    random = np.random.default_rng(0)
    x, y, z = random.random((3, SIDE, SIDE), dtype="f4")
    ids = random.integers(0, INDICES, (MATRIX_BYTES // 8, 1))

    def every_other(title: str, axis: int, traffic: float) -> Case:
        op = f"strided_slice(%x0) {{axes = [{axis}], starts = [0], ends = [{SIDE}], strides = [2]}}"
        return Case(
            title, op, [x], lambda a: paddle.strided_slice(a, [axis], [0], [SIDE], [2]).contiguous(), traffic
        )

    return [
        Case(
            "`add_n` of three", "add_n(%x0, %x1, %x2)", [x, y, z], lambda *terms: paddle.add_n(list(terms)), 4
        ),
        Case(
            "`roll` on both dims",
            "roll(%x0) {shifts = [100, 7], axis = [0, 1]}",
            [x],
            lambda a: paddle.roll(a, [100, 7], [0, 1]),
            2,
        ),
        every_other("`strided_slice` of every other row", 0, 1),
        every_other("`strided_slice` of every other column", 1, 1.5),
        Case(
            "`fill_diagonal_tensor`",
            "fill_diagonal_tensor(%x0, %x1)",
            [x, y[0]],
            lambda a, b: a.fill_diagonal_tensor(b),
            2,
        ),
        Case(
            "`shard_index` of i64",
            f"shard_index(%x0) {{index_num = {INDICES}, nshards = 3, shard_id = 1}}",
            [ids],
            lambda a: paddle.shard_index(a, INDICES, 3, 1),
            2,
        ),
    ]


def program_text(case: Case) -> str:
    names = {"float32": "f32", "int64": "i64"}
    inputs = [
        f'%x{i} = data() {{name = "x{i}"}} : {names[value.dtype.name]}{list(value.shape)}'
        for i, value in enumerate(case.inputs)
    ]
    return "\n".join(["program {", *inputs, f"%y = {case.op}", 'fetch(%y) {name = "y"}', "}"])


def copy(traffic: float, options: Options) -> Engine:
    """At the better rate of `memcpy` and of streaming stores."""
    command = [
        str(options.bin / "bench_reshard"),
        f"--benchmark_filter=^copy/.*/threads:{options.threads}/",
        f"--benchmark_min_time={TURN_MILLISECONDS / 2000}",
        "--benchmark_format=json",
    ]

    def turn() -> float:
        written = max(
            entry["written"] for entry in json.loads(subprocess.check_output(command))["benchmarks"]
        )
        return 1000 * traffic * MATRIX_BYTES / (2 * float(written))

    return Engine("a copy", [], turn, 0)


def row(case: Case, options: Options) -> list[str]:
    import paddle

    tensors = [paddle.to_tensor(value) for value in case.inputs]
    with ExitStack() as stack:
        program = scratch_folder(stack) / "op.pir"
        program.write_text(program_text(case))
        ours = pirogue(case.title, program, case.inputs, options, stack)
        theirs = peer("Paddle", lambda: [case.paddle(*tensors)])
        error_of(ours, theirs.outputs)
        limit = copy(case.traffic, options)
        race([ours, theirs, limit], min(options.rounds, MOST_ROUNDS))
    times = [report.figure(engine.median) for engine in (ours, limit, theirs)]
    return [
        case.title,
        *times,
        f"{limit.median / ours.median:.0%}",
        report.ratio(theirs.median / ours.median),
    ]


def measure(options: Options) -> str:
    import paddle

    if options.threads > 2:
        raise SkipError("the copy is timed on one and two threads")
    paddle.base.core.set_num_threads(options.threads)
    with paddle.no_grad():
        rows = [row(case, options) for case in cases()]
    return report.table(
        ["op, on 64 MiB", "ms", "a copy, ms", "Paddle, ms", "share of a copy", "against Paddle"], rows
    )
