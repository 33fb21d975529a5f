"""Random shapes and tensors. Floats are sixteenths, which every element type holds exactly."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

T = TypeVar("T")
Shape = list[int]

WIDE_FLOATS = ["f32", "f32", "f64"]
FLOATS = [*WIDE_FLOATS, "f32", "f16", "bf16"]
INDICES = ["i64", "i32"]
INTEGERS = [*INDICES, "i16", "i8", "u8"]
REALS = FLOATS + INTEGERS
NUMBERS = [*REALS, "c64", "c128"]
ALL = [*NUMBERS, "bool"]


@dataclass
class Tensor:
    dtype: str
    values: npt.NDArray[Any]
    lod: list[int] = field(default_factory=list)
    # Of selected rows.
    rows: list[int] | None = None
    height: int = 0

    @property
    def shape(self) -> Shape:
        return list(self.values.shape)


class Draw(random.Random):
    def __init__(self, op: str, seed: int, number: int) -> None:
        super().__init__(f"{op} {seed} {number}")

    def one(self, *options: T) -> T:
        return self.choice(options)

    def flag(self) -> bool:
        return self.random() < 0.5

    def ints(self, count: int, low: int, high: int) -> list[int]:
        return [self.randint(low, high) for _ in range(count)]

    def shape(self, least_rank: int = 0, most_rank: int = 3, empty: bool = True) -> Shape:
        shape = self.ints(self.randint(least_rank, most_rank), 1, 4)
        if shape and empty and self.random() < 0.1:
            shape[self.randrange(len(shape))] = 0
        return shape

    def broadcastable(self, shape: Shape) -> Shape:
        kept = shape[self.one(0, self.randint(0, len(shape))) :]
        return [self.one(size, size, 1) for size in kept]

    def axis(self, rank: int) -> int:
        return self.randrange(-max(rank, 1), max(rank, 1))

    def axes(self, rank: int, least: int = 0, negative: bool = True) -> list[int]:
        axes = self.sample(range(rank), self.randint(min(least, rank), rank))
        return [axis - rank if negative and self.flag() else axis for axis in axes]

    def tensor(self, dtype: str, shape: Sequence[int], low: float = -3, high: float = 3) -> Tensor:
        """Values from `low` through `high`."""
        count = math.prod(shape)
        if dtype == "bool":
            values = np.array(self.ints(count, 0, 1), dtype=bool)
        elif dtype in INTEGERS:
            least = max(math.ceil(low), 0) if dtype == "u8" else math.ceil(low)
            values = np.array(self.ints(count, least, math.floor(high)), dtype=np.int64)
        else:
            values = np.array(self.ints(count, round(low * 16), round(high * 16))) / 16
        if dtype in ("c64", "c128"):
            values = values + 1j * self.tensor("f64", [count], low, high).values
        return Tensor(dtype, values.reshape(shape))

    def distinct(self, dtype: str, shape: Sequence[int], step: float = 1) -> Tensor:
        """Positive multiples of `step`, no two alike, for where Paddle leaves the order of ties open."""
        count = math.prod(shape)
        return Tensor(dtype, np.array(self.sample(range(1, count + 1), count)).reshape(shape) * step)

    def with_specials(self, tensor: Tensor, *specials: float) -> Tensor:
        """Now and then, puts NaN or the infinities, or else `specials`, among floats."""
        if tensor.dtype in FLOATS and self.random() < 0.25:
            for at in range(tensor.values.size):
                if self.random() < 0.3:
                    tensor.values.flat[at] = self.choice(specials or (math.nan, math.inf, -math.inf))
        return tensor


def listed(values: Sequence[int], dtype: str = "i32") -> Tensor:
    return Tensor(dtype, np.array(values, dtype=np.int64))
