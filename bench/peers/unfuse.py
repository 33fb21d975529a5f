"""Writes a convolution's fused bias and ReLU as ops of their own, since today's peers ignore them.

It runs in Paddle 2's Python, and rewrites the file. usage: unfuse.py PROGRAM
"""

import sys
from pathlib import Path

import paddle


def main(path: Path) -> None:
    paddle.enable_static()
    program = paddle.static.Program.parse_from_string(path.read_bytes())
    block = program.global_block()
    for index, op in reversed(list(enumerate(block.ops))):
        if op.type != "conv2d" or "Bias" not in op.input_names or not op.input("Bias"):
            continue
        if op.attr("fuse_activation") != "relu":
            sys.exit(f"{path}: op {index} has a bias, but no ReLU")
        bias, result = block.var(op.input("Bias")[0]), block.var(op.output("Output")[0])
        plain, shifted = (
            block.create_var(name=f"{result.name}.{step}", dtype="float32", shape=result.shape)
            for step in ("plain", "shifted")
        )
        op.desc.remove_input("Bias")
        op.desc.set_output("Output", [plain.name])
        op._set_attr("fuse_activation", "")
        block._insert_op(
            index + 1,
            type="elementwise_add",
            inputs={"X": plain, "Y": bias},
            outputs={"Out": shifted},
            attrs={"axis": 1},
        )
        block._insert_op(index + 2, type="relu", inputs={"X": shifted}, outputs={"Out": result})
    path.write_bytes(program.desc.serialize_to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
