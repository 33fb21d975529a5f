"""A case is a folder: a model named `model`, and its inputs and Paddle's outputs for one or more runs."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass
class Run:
    inputs: dict[str, Array]
    lods: dict[str, Array] = field(default_factory=dict)  # one level of offsets, by input
    outputs: list[Array] = field(default_factory=list)


def save_runs(folder: Path, runs: list[Run]) -> None:
    arrays: dict[str, Any] = {}
    for index, run in enumerate(runs):
        arrays |= {f"{index}/input/{name}": value for name, value in run.inputs.items()}
        arrays |= {f"{index}/lod/{name}": value for name, value in run.lods.items()}
        arrays |= {f"{index}/output/{place}": value for place, value in enumerate(run.outputs)}
    np.savez(folder / "runs.npz", **arrays)


def load_runs(folder: Path) -> list[Run]:
    runs: dict[str, Run] = {}
    with np.load(folder / "runs.npz") as arrays:
        for key in arrays.files:
            index, role, name = key.split("/", 2)
            run = runs.setdefault(index, Run({}))
            if role == "output":
                run.outputs.append(arrays[key])
            else:
                (run.inputs if role == "input" else run.lods)[name] = arrays[key]
    return list(runs.values())


def variation(batch: Array) -> float:
    """How far the items of a batch are from the first, relative to the largest value."""
    values = batch.astype(np.float64)
    return float(np.abs(values - values[0]).max() / max(np.abs(values).max(), 1e-30))
