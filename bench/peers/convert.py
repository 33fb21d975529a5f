"""Converts a Paddle model to ONNX. It runs in the Python of the Paddle that wrote the model's format.

usage: convert.py PROGRAM WEIGHTS OUTPUT.onnx SHAPE
"""

import sys
from pathlib import Path

import paddle
import paddle2onnx


def freed_of_its_size(program: Path, shape: list[int]) -> Path:
    """A program that declares another image size would have that size built into its pooling windows."""
    description = paddle.base.core.ProgramDesc(program.read_bytes())
    block = description.block(0)
    feeds = [op.output("Out")[0] for op in map(block.op, range(block.op_size())) if op.type() == "feed"]
    declared = max((block.find_var(name.encode()).shape() for name in feeds), key=len)
    if all(size in (-1, wanted) for size, wanted in zip(declared[2:], shape[2:], strict=True)):
        return program
    for variable in block.all_vars():
        if not variable.persistable() and len(variable.shape()) == 4:
            variable.set_shape([*variable.shape()[:2], -1, -1])
    freed = program.with_stem("any-size")
    freed.write_bytes(description.serialize_to_string())
    return freed


def main(program: str, weights: str, output: str, shape: str) -> None:
    if program.endswith(".json"):
        paddle2onnx.export(program, weights, output, opset_version=17, optimize_tool="None")
    else:
        freed = freed_of_its_size(Path(program), [int(size) for size in shape.split("x")])
        paddle2onnx.export(str(freed), weights, output, opset_version=16)


if __name__ == "__main__":
    main(*sys.argv[1:])
