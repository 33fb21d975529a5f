"""The five reshards between two thread ranks, against Open MPI by hand, JAX and DTensor."""

import shutil
import statistics
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from .. import report
from ..options import Options, SkipError
from ..reshard_engines import CELLS, SIDES, Times, dtensor_engine, jax_engine, mpi_turn, pirogue_turn

PEERS = ("Open MPI", "JAX", "DTensor")


def measure(options: Options) -> str:
    if not shutil.which("mpirun") or not (options.bin / "bench_mpi").exists():
        raise SkipError("this build has no MPI")
    turns: dict[str, list[Times]] = {"Pirogue": []}
    with ExitStack() as stack:
        engines: dict[str, Callable[[], Times]] = {
            "DTensor": dtensor_engine(stack),
            "JAX": jax_engine(),
            "Open MPI": partial(mpi_turn, options),
        }
        # A peer's turn takes long, and is itself a median. So each has one, and Pirogue one after each.
        for name, turn in engines.items():
            turns[name] = [turn()]
            turns["Pirogue"].append(pirogue_turn(options))
    columns = [*PEERS, "Pirogue"]
    rows, speeds = [], []
    for cell in CELLS:
        times = {name: statistics.median(turn[cell] for turn in turns[name]) for name in columns}
        speeds.append(min(times[name] for name in PEERS) / times["Pirogue"])
        side, source, target = cell
        rows.append(
            [SIDES[side], f"{source}→{target}", *map(report.figure, times.values()), report.ratio(speeds[-1])]
        )
    rows.append(
        ["geometric mean", *[""] * (1 + len(columns)), report.ratio(statistics.geometric_mean(speeds))]
    )
    return report.table(["size", "move, µs", *columns, "against the fastest"], rows, labels=2)
