"""The five reshards on two ranks: in Pirogue, by hand in Open MPI, in JAX and in DTensor.

A relu makes the operand anew before each move, and its time is included. Each engine checks
its results, and a turn gives the microseconds of every cell.
"""

import json
import logging
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from .options import Options
from .ours import scratch_folder
from .race import Array

# S0 and S1 are split on that dim, R is replicated, and P is a partial sum.
MOVES = [("S0", "R"), ("S1", "R"), ("S0", "S1"), ("P", "R"), ("P", "S0")]
SIDES = {32: "4 KiB", 512: "1 MiB", 4096: "64 MiB"}  # of a square f32 matrix
CELLS = [(side, source, target) for side in SIDES for source, target in MOVES]

Times = dict[tuple[int, str, str], float]


def whole(side: int) -> Array:
    return (np.arange(side * side, dtype="i4") % 1021).astype("f4").reshape(side, side)


def part(matrix: Array, placement: str, rank: int) -> Array:
    if placement == "P":
        return matrix * 0.5
    return matrix if placement == "R" else np.split(matrix, 2, int(placement[1]))[rank].copy()


def median_microseconds(run: Callable[[], object], calls: int) -> float:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1e6)
    return statistics.median(times)


def pirogue_turn(options: Options) -> Times:
    times: dict[tuple[int, str, str], list[float]] = {cell: [] for cell in CELLS}
    names = "|".join(f"{source}_to_{target}" for source, target in MOVES)
    for side in SIDES:
        command = [
            str(options.bin / "bench_reshard"),
            f"--benchmark_filter=^({names})/bytes:{4 * side * side}/",
            "--benchmark_min_time=0.005",
            f"--benchmark_repetitions={1 if side > 512 else 7}",
            "--benchmark_format=json",
        ]
        for entry in json.loads(subprocess.check_output(command))["benchmarks"]:
            if entry.get("error_occurred"):
                sys.exit(f"{entry['name']}: {entry['error_message']}")
            source, target = entry["name"].split("/")[0].split("_to_")
            if entry["run_type"] == "iteration":
                times[side, source, target].append(entry["real_time"])
    return {cell: statistics.median(samples) for cell, samples in times.items()}


def mpi_turn(options: Options) -> Times:
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2", str(options.bin / "bench_mpi")]
    rows = [line.split() for line in subprocess.check_output(command, text=True).splitlines()]
    by_hand = {(int(row[0]), row[2]): float(row[-1]) for row in rows if row[1:2] == ["KiB"]}
    return {cell: by_hand[cell[0] ** 2 // 256, "->".join(cell[1:])] for cell in CELLS}


def jax_engine() -> Callable[[], Times]:
    """One compiled call makes many moves, so that calling it does not count."""
    os.environ.update(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2")
    import jax
    from jax import lax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    mesh = Mesh(np.array(jax.devices()), ("p",))
    stacked: Any = PartitionSpec("p")  # each device's part, one under the other
    collectives = {
        ("S0", "R"): partial(lax.all_gather, axis_name="p", axis=0, tiled=True),
        ("S1", "R"): partial(lax.all_gather, axis_name="p", axis=1, tiled=True),
        ("S0", "S1"): partial(lax.all_to_all, axis_name="p", split_axis=1, concat_axis=0, tiled=True),
        ("P", "R"): partial(lax.psum, axis_name="p"),
        ("P", "S0"): partial(lax.psum_scatter, axis_name="p", tiled=True),
    }

    def timer(side: int, source: str, target: str, count: int) -> Callable[[], float]:
        matrix = whole(side)
        given, wanted = (np.concatenate([part(matrix, p, rank) for rank in (0, 1)]) for p in (source, target))
        operands = [jax.device_put(given, NamedSharding(mesh, stacked)) for _ in range(count)]
        moves = partial(jax.tree.map, lambda x: collectives[source, target](jax.nn.relu(x)))
        call = jax.jit(jax.shard_map(moves, mesh=mesh, in_specs=stacked, out_specs=stacked, check_vma=False))
        if not np.array_equal(call(operands)[0], wanted):
            sys.exit(f"JAX gives another {target} from {source}")
        return (
            lambda: median_microseconds(lambda: jax.block_until_ready(call(operands)), 3 if side > 512 else 9)
            / count
        )

    counts = {32: [32], 512: [1, 8], 4096: [1]}
    timers = {cell: [timer(*cell, count) for count in counts[cell[0]]] for cell in CELLS}
    return lambda: {cell: min(run() for run in settings) for cell, settings in timers.items()}


def serve_dtensor(rank: int, store: Path, pipe: Connection) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    logging.disable(logging.WARNING)  # that it has no all-to-all on gloo
    import torch
    from torch import distributed
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    torch.set_num_threads(1)
    distributed.init_process_group("gloo", init_method=store.as_uri(), rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    placements = {"S0": Shard(0), "S1": Shard(1), "R": Replicate(), "P": Partial()}

    def timed(side: int, source: str, target: str) -> float:
        matrix = whole(side)
        earlier = torch.from_numpy(part(matrix, source, rank))
        fresh = torch.empty_like(earlier)
        operand = DTensor.from_local(fresh, mesh, [placements[source]])

        def move() -> Any:
            torch.clamp_min(earlier, 0, out=fresh)
            return operand.redistribute(mesh, [placements[target]]).to_local()

        if not np.array_equal(move().numpy(), part(matrix, target, rank)):
            sys.exit(f"DTensor gives another {target} from {source}")
        return median_microseconds(move, 3 if side > 512 else 9)

    pipe.send(None)
    while pipe.recv():
        pipe.send({cell: timed(*cell) for cell in CELLS})


def dtensor_engine(stack: ExitStack) -> Callable[[], Times]:
    """Must come before JAX starts its threads, since it forks."""
    store, pipes = scratch_folder(stack) / "store", []
    for rank in (0, 1):
        pipe, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(
            target=serve_dtensor, args=(rank, store, theirs)
        )
        process.start()
        theirs.close()
        stack.callback(process.kill)
        pipes.append(pipe)
    for pipe in pipes:
        pipe.recv()

    def turn() -> Times:
        for pipe in pipes:
            pipe.send(True)
        first, second = (pipe.recv() for pipe in pipes)
        return {cell: max(first[cell], second[cell]) for cell in CELLS}

    return turn
