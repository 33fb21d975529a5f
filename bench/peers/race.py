"""Engines that stay loaded and take turns, so that a drift in the machine's speed hits all alike."""

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

TOLERANCE = 1e-4  # of the largest output
# A turn holds as many runs as fit in this, so that a small model is timed warm.
TURN_MILLISECONDS = 200
# Long enough for spinning threads to go to sleep, even those of Intel's OpenMP.
PAUSE_SECONDS = 0.25

Array = npt.NDArray[Any]


@dataclass
class Engine:
    name: str
    outputs: list[Array]
    turn: Callable[[], float]  # returns the milliseconds of one run
    pause: float = PAUSE_SECONDS  # after a turn
    turns: list[float] = field(default_factory=list)

    def take_turn(self) -> float:
        milliseconds = self.turn()
        time.sleep(self.pause)
        return milliseconds

    @property
    def median(self) -> float:
        return statistics.median(self.turns)


def peer(name: str, compute: Callable[[], Sequence[Any]], pause: float = PAUSE_SECONDS) -> Engine:
    """An engine in this process. `compute` returns its outputs, which NumPy must be able to read."""

    def turn() -> float:
        times: list[float] = []
        while sum(times) < TURN_MILLISECONDS:
            start = time.perf_counter()
            compute()
            times.append((time.perf_counter() - start) * 1000)
        return statistics.median(times)

    outputs = [np.array(output) for output in compute()]
    compute()  # some engines settle their memory only in the second run
    return Engine(name, outputs, turn, pause)


def difference(found: list[Array], wanted: list[Array]) -> float:
    """The largest error over an output's largest value; for labels, which may tie, the share that differ."""
    if [output.shape for output in found] != [output.shape for output in wanted]:
        return float("inf")
    errors = [0.0]
    for ours, theirs in zip(found, wanted, strict=True):
        if theirs.size and theirs.dtype.kind == "f":
            errors.append(float(np.abs(ours - theirs).max() / max(np.abs(theirs).max(), 1e-30)))
        elif theirs.size:
            errors.append(float(np.mean(ours != theirs)))
    return float(np.max(errors))  # unlike the built-in, it keeps a NaN


def error_of(engine: Engine, wanted: list[Array]) -> float:
    """Ends the section if the engine's outputs are not those wanted."""
    error = difference(engine.outputs, wanted)
    if not error <= TOLERANCE:
        sys.exit(f"{engine.name} is off by {error:.1e}")
    return error


def fastest(settings: list[Engine]) -> Engine:
    """The best of one peer's settings, after a turn each that does not count."""
    return settings[0] if len(settings) == 1 else min(settings, key=Engine.take_turn)


def race(engines: list[Engine], rounds: int) -> None:
    """Gives each engine `rounds` turns, starting each round one engine later."""
    time.sleep(PAUSE_SECONDS)
    for number in range(rounds):
        first = number % len(engines)
        for engine in engines[first:] + engines[:first]:
            engine.turns.append(engine.take_turn())
