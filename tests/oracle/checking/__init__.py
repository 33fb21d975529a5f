"""What the scripts share: where things are, running a program, and comparing its answer."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[3]
BIN = ROOT / "build" / "bin"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pirogue"
TOLERANCE = 1e-4  # of an output's largest value


class MismatchError(Exception):
    """Pirogue did not give the wanted answer, or gave none."""


def call(program: Path, *arguments: str | Path) -> str:
    """Its standard output, with the line endings as they are."""
    done = subprocess.run([program, *arguments], capture_output=True, check=False)
    if done.returncode != 0:
        cause = done.stderr.decode().strip()
        raise MismatchError(f"{program.name} ended with status {done.returncode}: {cause}")
    return done.stdout.decode()


def pir_run(programs: Path, model: Path, scratch: Path, *options: str | Path) -> list[NDArray[Any]]:
    summary = call(programs / "pir-run", model, *options, "--output", scratch / "out", "--json")
    return [np.load(output["file"]) for output in json.loads(summary)["outputs"]]


def relative_error(found: NDArray[Any], wanted: NDArray[Any]) -> float:
    """The largest difference over the largest wanted value."""
    if found.shape != wanted.shape:
        return float("inf")
    return float(
        np.abs(found.astype(np.promote_types(found.dtype, float)) - wanted).max()
        / max(np.abs(wanted).max(), 1e-30)
    )


def verdict(passed: bool, subject: str) -> bool:
    print(f"{'ok  ' if passed else 'FAIL'}  {subject}", flush=True)
    return passed


def agree(found: NDArray[Any], wanted: NDArray[Any], subject: str) -> bool:
    error = relative_error(found, wanted)
    return verdict(error <= TOLERANCE, f"{subject} differ by {error:.1e} of the largest")


def exit_status(verdicts: list[bool]) -> int:
    print(f"{verdicts.count(True)} passed, {verdicts.count(False)} failed")
    return 0 if all(verdicts) else 1
