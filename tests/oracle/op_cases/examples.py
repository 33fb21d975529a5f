"""Cases for the ops that have no generator, drawn from the examples that they are declared with.

docs/ops.md has those, and each op's operands and attributes. Paddle is given them in that order.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from checking import ROOT

from .case import GENERATORS, Case, Operand
from .draw import INTEGERS, Draw, Tensor

PAGE = ROOT / "docs" / "ops.md"
OPERAND = re.compile(r"none|(\w+)(\[[^]]*\])(?: in (-?\d+)\.\.(-?\d+))?")


@dataclass(frozen=True)
class Declaration:
    operands: list[str]
    defaults: dict[str, str]  # empty for a required attribute
    examples: list[str]


def declaration_of(op: str) -> Declaration | None:
    entry = re.search(rf"^## {op}\n\n`{op}\((.*?)\)`(.*?)(?=^## |\Z)", PAGE.read_text(), re.M | re.S)
    if entry is None or "```" not in entry[2]:
        return None
    defaults = dict(re.findall(r"^\| `(\w+)` \|[^|]*\| `?(.*?)`? \|$", entry[2], re.M))
    return Declaration(entry[1].split(", "), defaults, entry[2].split("```")[1].strip().splitlines())


def operand_of(draw: Draw, written: re.Match[str]) -> Tensor | None:
    dtype, shape, low, high = written.groups()
    if dtype is None:
        return None
    bounds = (-2, 2) if low is None else (int(low), int(high) - (dtype in INTEGERS))
    return draw.tensor(dtype, json.loads(shape), *bounds)


def use_of(draw: Draw, declared: Declaration) -> Case:
    sizes: dict[str, str] = {}
    example = draw.choice(declared.examples)
    example = re.sub(r"\$\w+", lambda name: sizes.setdefault(name[0], str(draw.randint(1, 4))), example)
    types, _, written = example.partition("{")
    tensors = [operand_of(draw, operand) for operand in OPERAND.finditer(types)]
    operands: list[Operand] = [*tensors, *[None] * (len(declared.operands) - len(tensors))]
    if declared.operands[-1].endswith("*"):
        last = len(declared.operands) - 1
        operands[last:] = [[tensor for tensor in tensors[last:] if tensor is not None]]
    given: dict[str, Any] = json.loads("{" + re.sub(r"(\w+) =", r'"\1":', written or "}"))
    attrs = {
        name: given[name] if name in given else json.loads(text) for name, text in declared.defaults.items()
    }
    return Case(operands, attrs)


def draw_from_examples(op: str) -> bool:
    """Gives the op a generator, if it has none. Says whether it has one now."""
    if op not in GENERATORS and (declared := declaration_of(op)):
        GENERATORS[op] = lambda draw, _: use_of(draw, declared)
    return op in GENERATORS
