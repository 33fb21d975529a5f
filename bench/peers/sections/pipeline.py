"""GPT-2 as two stages of one thread each, against one thread, and a picture of its traced schedule."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .. import chart, report
from ..options import ROOT, Options

MICRO_BATCHES = 8
TEXTS, TOKENS = 16, 128
IDEAL = 2 * MICRO_BATCHES / (MICRO_BATCHES + 1)
TRAINING = ["--minimize", "loss"]


class Runner:
    def __init__(self, folder: Path, options: Options) -> None:
        self.folder, self.bin = folder, options.bin
        save: list[str | Path] = ["--model", options.gpt2, "--with-loss", "--save", folder / "net.pirb"]
        subprocess.run([self.bin / "gpt2", *save], check=True)
        calibrate: list[str | Path] = ["--calibrate", "--ranks", "2", "-o", folder / "cluster"]
        subprocess.run([self.bin / "pir-opt", *calibrate], check=True)

    def stages(self, micro_batches: int = MICRO_BATCHES) -> list[str]:
        cluster = str(self.folder / "cluster")
        return [*f"--auto --ranks 2 --stages 2 --micro-batches {micro_batches} --cluster".split(), cluster]

    def run(self, flags: list[str], texts: int = TEXTS, threads: int = 2) -> Any:
        text = np.random.default_rng(0).integers(0, 50000, (texts, TOKENS + 1))
        np.savez(self.folder / "data.npz", ids=text[:, :-1], labels=text[:, 1:])
        command: list[str | Path] = [
            self.bin / "pir-run",
            self.folder / "net.pirb",
            "--input",
            self.folder / "data.npz",
        ]
        done = subprocess.run(
            [*command, *flags, "--json", "--threads", str(threads)],
            capture_output=True,
            text=True,
            check=False,
        )
        return json.loads(done.stdout) if done.returncode == 0 else sys.exit(done.stderr)


def speed_row(name: str, runner: Runner, flags: list[str], rounds: int) -> list[str]:
    flags = [*flags, "--steps", "3"]
    engines = [(flags, 1), ([*flags, "--micro-batches", str(MICRO_BATCHES)], 1), (flags + runner.stages(), 2)]
    turns = [[runner.run(own, threads=threads) for own, threads in engines] for _ in range(rounds)]
    losses = [summary["history"]["loss"] for summary in turns[0]]
    if not np.allclose(losses, losses[0], rtol=1e-3):
        sys.exit(f"{name}: the losses differ: {losses}")
    whole, parts, staged = (statistics.median(turn[at]["step_ms"] for turn in turns) for at in range(3))
    speed = min(whole, parts) / staged
    return [name, *map(report.figure, (whole, parts, staged)), report.ratio(speed), f"{speed / IDEAL:.0%}"]


def memory_row(order: str, runner: Runner, counts: list[int]) -> list[str]:
    """Each micro-batch is one text."""
    runs = [runner.run([*TRAINING, *runner.stages(count), "--schedule", order], count) for count in counts]
    return [order, *(report.figure(max(run["memory_bytes"]) / 1e6) for run in runs)]


def picture(runner: Runner) -> str:
    trace = runner.folder / "trace.json"
    runner.run([*TRAINING, *runner.stages(), "--bench", "1", "--trace", str(trace)])
    tracks: dict[str, list[chart.Bar]] = {}
    for event in json.loads(trace.read_text())["traceEvents"]:
        if event.get("cat") != "compute":
            continue
        bars = tracks.setdefault(f"rank {event['tid'] - 1}", [])
        start, end = event["ts"] / 1e6, (event["ts"] + event["dur"]) / 1e6
        batch = re.search(r"\.mb(\d+)", event["args"]["value"])
        # An op with no micro-batch in its name, such as the packing of a weight, goes with the one before.
        label = batch[1] if batch else bars[-1].label if bars else "0"
        label = "step" if event["name"] == "adam_step" else label
        bars.append(chart.Bar(start, end, label))
    return chart.timeline("A training step of GPT-2: two stages, and 8 micro-batches under 1F1B", tracks)


def measure(options: Options) -> str:
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(Path(folder), options)
        work = {"the loss": [], "a step of Adam": TRAINING}
        speeds = [speed_row(name, runner, flags, options.rounds) for name, flags in work.items()]
        counts = [4, 8, 16]
        memory = [memory_row(order, runner, counts) for order in ("1f1b", "gpipe")]
        if options.record:
            (ROOT / "docs" / "schedule.svg").write_text(picture(runner))
    header = [f"GPT-2, {TEXTS}×{TOKENS} tokens, ms", "one thread", "in 8 micro-batches", "two stages"]
    return "\n\n".join(
        [
            report.table([*header, "speed", f"of the ideal {IDEAL:.2f}×"], speeds),
            report.table(
                ["a step's fullest rank, MB", *(f"{count} micro-batches" for count in counts)], memory
            ),
        ]
    )
