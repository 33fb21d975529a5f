"""Checks ten training steps of GPT-2 and SmolLM2 against PyTorch, and of Paddle's programs against Paddle."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from checking import BIN, CACHE, MismatchError, call, exit_status, verdict

STEPS = 10
TOLERANCE = 1e-3
MESHES = ["dp=1", "dp=3", "dp=2,tp=2"]


def follows(wanted: list[float], subject: str, *arguments: str | Path) -> bool:
    try:
        summary = call(BIN / "pir-run", *arguments, "--steps", str(STEPS), "--json")
    except MismatchError as error:
        return verdict(False, f"{subject}: {error}")
    error_seen = float(np.abs(np.array(json.loads(summary)["history"]["loss"]) - wanted).max())
    text = (
        f"{subject}: the loss goes from {wanted[0]:.4f} to {wanted[-1]:.4f}, and is off by {error_seen:.1e}"
    )
    return verdict(error_seen <= TOLERANCE, text)


def pytorch_losses(folder: Path, data: Path) -> list[float]:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()  # no dropout
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, weight_decay=0.01, fused=True)
    ids, labels = (torch.from_numpy(np.load(data)[name]) for name in ("ids", "labels"))
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(ids).logits.flatten(0, 1), labels.flatten())
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    return losses


def language_models(scratch: Path) -> Iterator[bool]:
    text = np.random.default_rng(0).integers(0, 40000, (4, 17))
    data, program = scratch / "data.npz", scratch / "model.pirb"
    np.savez(data, ids=text[:, :-1], labels=text[:, 1:])
    for example, name in (("gpt2", "gpt2"), ("llama", "smollm2")):
        wanted = pytorch_losses(CACHE / name, data)
        for mesh in MESHES:
            call(BIN / example, "--model", CACHE / name, "--mesh", mesh, "--with-loss", "--save", program)
            step = ["--minimize", "loss", "--optimizer", "adamw:lr=1e-4"]
            yield follows(wanted, f"{name} on {mesh}", program, "--input", data, *step)


def paddle_programs(scratch: Path) -> Iterator[bool]:
    # Apart, since Paddle and PyTorch each bring an OpenMP.
    command = [sys.executable, "-m", "paddle_cases.training", str(scratch), str(STEPS)]
    subprocess.run(command, cwd=Path(__file__).parent, check=True)
    for path in sorted(scratch.glob("*/expected.json")):
        expected, folder = json.loads(path.read_text()), path.parent
        ways: dict[str, list[str | Path]] = {"as saved": [folder / "train.json"]}
        ways["by --minimize"] = [folder / "forward.json", "--minimize", "loss", *expected["options"]]
        for way, program in ways.items():
            for mesh in (
                [],
                ["--mesh", "dp=3", "--shard", expected["split"]],
                ["--auto", "--mesh", "dp=2,tp=2"],
            ):
                subject = f"{folder.name} {way} {' '.join(mesh)}"
                yield follows(expected["losses"], subject, *program, "--input", folder / "feed.npz", *mesh)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["language", "paddle"])
    only = parser.parse_known_args()[0].only
    with tempfile.TemporaryDirectory() as scratch:
        verdicts = list(paddle_programs(Path(scratch))) if only != "language" else []
        verdicts += language_models(Path(scratch)) if only != "paddle" else []
    return exit_status(verdicts)


if __name__ == "__main__":
    sys.exit(main())
