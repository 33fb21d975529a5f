"""A step of AdamW against PyTorch's fused one: one process on all threads, and two data-parallel ranks."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from .. import report, training_models
from ..options import Options

Command = list[str | Path]
# As `keep_freed_memory` does for the peers in this process. It costs memory, so PyTorch also runs without it.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**31 - 1), "MALLOC_MMAP_MAX_": "0"}


@dataclass(frozen=True)
class Turn:
    milliseconds: float
    megabytes: float
    losses: list[float]


def take_turn(commands: list[Command], settings: dict[str, str]) -> Turn:
    """Runs the processes side by side, and reports on the first."""
    environment = os.environ | settings | {"GLOO_SOCKET_IFNAME": "lo"}
    started = [
        subprocess.Popen(
            ["time", "-f", "%M", *command],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            text=True,
        )
        for command in commands
    ]
    output, remarks = [process.communicate() for process in started][0]  # noqa: RUF015
    if any(process.returncode != 0 for process in started):
        sys.exit(f"{commands[0]} failed: {remarks}")
    summary = json.loads(output)
    return Turn(summary["median_ms"], int(remarks.split()[-1]) * 1024 / 1e6, summary["history"]["loss"])


def language_model(folder: Path, options: Options, small: bool) -> Command:
    if small:
        torch.manual_seed(0)
        config = GPT2Config(
            vocab_size=256, n_positions=64, n_embd=128, n_layer=4, n_head=4, bos_token_id=0, eos_token_id=0
        )
        GPT2LMHeadModel(config).save_pretrained(folder / "model")
    else:
        (folder / "model").symlink_to(options.gpt2)
    text = np.random.default_rng(0).integers(0, 256, (4, 65))
    np.savez(folder / "data.npz", ids=text[:, :-1], labels=text[:, 1:])
    subprocess.run(
        [options.bin / "gpt2", "--model", folder / "model", "--with-loss", "--save", folder / "net.pirb"],
        check=True,
    )
    return [folder / "net.pirb"]


def image_model(folder: Path) -> Command:
    random = np.random.default_rng(0)
    x = random.standard_normal((16, 3, 224, 224), np.float32)
    np.savez(folder / "data.npz", x=x, labels=random.integers(0, 1000, len(x)))
    program = training_models.ProgramWriter(training_models.resnet18(), x.shape)
    (folder / "net.pir").write_text(program.text)
    np.savez(folder / "weights.npz", **program.weights)
    return [folder / "net.pir", "--params", folder / "weights.npz"]


def row(name: str, folder: Path, options: Options) -> list[str]:
    is_image = name.startswith("ResNet")
    program = (
        image_model(folder) if is_image else language_model(folder, options, not name.startswith("GPT-2"))
    )
    runs = training_models.TIMED_STEPS * (20 if name.startswith("4 layers") else 1)
    step = f"--minimize loss --optimizer adamw:lr=1e-4 --steps 2 --bench {runs} --json"
    step += f" --threads {options.threads}"
    ours: Command = [options.bin / "pir-run", *program, "--input", folder / "data.npz", *step.split()]
    theirs: Command = [sys.executable, training_models.__file__, folder]
    alone: Command = [*theirs, str(options.threads), "1", "0"]
    engines: list[tuple[list[Command], dict[str, str]]] = [
        ([alone], {}),
        ([alone], KEEP_FREED_MEMORY),
        ([ours], {}),
        ([[*theirs, str(max(options.threads // 2, 1)), "2", rank] for rank in "01"], KEEP_FREED_MEMORY),
        ([[*ours, "--mesh", "dp=2", "--shard", "x=[dp,_,_,_]" if is_image else "ids=[dp,_]"]], {}),
    ]
    turns: list[list[Turn]] = [[] for _ in engines]
    for _ in range(options.rounds):
        (folder / "meeting").unlink(missing_ok=True)
        for own, engine in zip(turns, engines, strict=True):
            own.append(take_turn(*engine))
    # A process of DDP has only the loss of its own rows.
    if not all(np.allclose(turns[index][0].losses, turns[0][0].losses, atol=2e-3) for index in (2, 4)):
        sys.exit(f"{name}: the losses differ: {[own[0].losses for own in turns]}")
    plain, kept, one, ddp, two = (statistics.median(turn.milliseconds for turn in own) for own in turns)
    memory = [min(turn.megabytes for turn in turns[0] + turns[1]), max(turn.megabytes for turn in turns[2])]
    best = min(plain, kept)
    figures = [*map(report.figure, (best, one)), report.ratio(best / one), *map(report.figure, memory)]
    return [name, *figures, *map(report.figure, (ddp, two)), report.ratio(ddp / two)]


def measure(options: Options) -> str:
    rows = []
    for name in ("GPT-2, 4×64 tokens", "ResNet-18, batch 16", "4 layers, 128 wide, 4×64 tokens"):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(row(name, Path(folder), options))
    header = ["a step, ms", "PyTorch", "Pirogue", "speed", "PyTorch's peak, MB", "Pirogue's, MB"]
    return report.table([*header, "DDP, 2 processes", "Pirogue, 2 ranks", "speed"], rows)
