"""Generated weights for a program that comes without any."""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from .case import Array


@dataclass
class Parameter:
    shape: list[int]
    role: str = "plain"  # or "factor", which stays near 1, or "table"


def legacy_parameters(path: Path) -> dict[str, Parameter]:
    program = paddle.base.core.ProgramDesc(path.read_bytes())
    persistable = [v for v in program.block(0).all_vars() if v.persistable()]
    found = {v.name(): Parameter(v.shape()) for v in persistable if v.name() not in ("feed", "fetch")}
    blocks = [program.block(index) for index in range(program.num_blocks())]
    for op in (block.op(index) for block in blocks for index in range(block.op_size())):
        for slot in op.input_names():
            for name in set(op.input(slot)) & set(found):
                if slot in ("Scale", "InScale", "Variance") or op.type() == "elementwise_mul":
                    found[name].role = "factor"
                elif op.type().startswith("lookup_table"):
                    found[name].role = "table"
    return found


def pir_ops(region: Any) -> Iterator[Any]:
    for op in region["blocks"][0]["ops"]:
        yield op
        for inner in op.get("regions", []):
            yield from pir_ops(inner)


def pir_parameters(path: Path) -> dict[str, Parameter]:
    ops = list(pir_ops(json.loads(path.read_text())["program"]["regions"][0]))
    places = {"1.batch_norm_": (2, 3), "1.layer_norm": (1,), "1.multiply": (0, 1)}
    factors = {op["I"][place]["%"] for op in ops for place in places.get(op["#"], ())}
    return {
        op["A"][3]: Parameter(op["O"]["TT"]["D"][1], "factor" if op["O"]["%"] in factors else "plain")
        for op in ops
        if op["#"] == "p"
    }


def generate(parameter: Parameter, gain: float, rng: np.random.Generator) -> Array:
    shape = parameter.shape
    if parameter.role == "factor":
        return rng.uniform(0.8, 1.2, shape)
    if parameter.role == "table" or len(shape) < 2:
        return rng.normal(0, 1 if parameter.role == "table" else 0.05, shape)
    if len(shape) == 2:
        return rng.normal(0, 1 / np.sqrt(shape[0]), shape)
    return rng.normal(0, gain / np.sqrt(np.prod(shape[1:])), shape)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def write_weights(path: Path, parameters: dict[str, Parameter], gain: float) -> None:
    """Writes a combined file of f32 tensors. `gain` scales the filters of convolutions."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for name in sorted(parameters):
            description = b"\x08\x05" + b"".join(b"\x10" + varint(dim) for dim in parameters[name].shape)
            file.write(struct.pack("<IQIi", 0, 0, 0, len(description)) + description)
            file.write(generate(parameters[name], gain, rng).astype("<f4").tobytes())
