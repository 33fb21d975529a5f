"""What every section is told, and where things are."""

import os
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "pirogue"


@dataclass(frozen=True)
class Options:
    threads: int
    rounds: int
    bin: Path  # Pirogue's programs
    gpt2: Path  # GPT-2's files
    models: Path  # the published Paddle models
    only: list[str]  # the image models to time; all if empty
    paddle: list[list[str]]  # other image models, each a folder and a shape
    record: bool


class SkipError(Exception):
    """Says what a section lacks to run."""
