"""Runs a section of gpu-bench, then the same work in PyTorch, and prints rows for the GPU check's table."""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass

import numpy as np

COPY_AIM = 0.85
GRAPH_AIM = 1.2
TRAINING_AIM = 1.0
# The most that a model's result may differ from the peer's, as a share of its largest value.
TOLERANCES = {"f32": 1e-4, "tf32": 1e-2, "f16": 1e-2, "bf16": 5e-2}
# The same for what a step takes off the loss, which is a small difference of large numbers.
GAIN_TOLERANCE = 5e-2


@dataclass
class Measure:
    microseconds: float
    moved_bytes: int


def run_ours(program: list[str], section: str, folder: str, small: bool) -> dict[str, Measure]:
    """Each measure is logged as it comes, so that a later failure does not lose it."""
    command = [*program, section, folder, *(["--small"] if small else [])]
    measures = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or []:
            print(line, end="", flush=True)
            name, time, moved = line.split("\t")
            measures[name] = Measure(float(time), int(moved))
    if process.returncode != 0:
        sys.exit(f"gpu-bench failed with status {process.returncode}")
    return measures


def print_row(name: str, verdict: str, ours: float, details: list[str]) -> None:
    print(f"ROW\t{name}\t{verdict}\t{ours:.1f} us; {'; '.join(details)}", flush=True)


def against(peer: str, theirs: float, ours: Measure) -> str:
    return f"{theirs / ours.microseconds:.2f}x {peer} ({theirs:.1f} us)"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=["kernels", "reshards", "gpt2", "llama", "images", "training"])
    parser.add_argument("program", nargs="+", help="the command that starts gpu-bench")
    parser.add_argument("--small", action="store_true", help="tiny sizes, to try the benchmark itself")
    parser.add_argument("--peer-device", default="cuda", choices=["cuda", "cpu"])
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        ours = run_ours(options.program, options.section, folder, options.small)
        from torch_peer import Peer  # only now, so that it holds no memory on the GPU while ours runs

        peer = Peer(options.peer_device, options.small)
        agreed = True
        if options.section == "kernels":
            copy = ours.pop("copy")
            copy_rate = copy.moved_bytes / copy.microseconds
            print_row("device copy", "-", copy.microseconds, [f"{copy_rate / 1e3:.0f} GB/s"])
            for name, time in peer.kernels():
                share = ours[name].moved_bytes / ours[name].microseconds / copy_rate
                details = [f"{share:.0%} of a copy", against("PyTorch", time, ours[name])]
                print_row(name, "met" if share >= COPY_AIM else "missed", ours[name].microseconds, details)
        elif options.section == "reshards":
            for name, time in peer.reshards():
                print_row(name, "-", ours[name].microseconds, [against("PyTorch by hand", time, ours[name])])
        else:
            for theirs in getattr(peer, options.section)():
                mine, expected = ours[theirs.name], theirs.result.numpy()
                error = (
                    np.abs(np.load(f"{folder}/{theirs.name}.npy") - expected).max() / np.abs(expected).max()
                )
                tolerance = next(TOLERANCES[word] for word in theirs.name.split() if word in TOLERANCES)
                is_right = error <= (GAIN_TOLERANCE if options.section == "training" else tolerance)
                agreed &= bool(is_right)
                aim = TRAINING_AIM if options.section == "training" else GRAPH_AIM
                verdict = "met" if theirs.graph >= aim * mine.microseconds else "missed"
                details = [against("eager", theirs.eager, mine), against("CUDA graph", theirs.graph, mine)]
                details.append(f"within {error:.1e}")
                print_row(theirs.name, verdict if is_right else "WRONG", mine.microseconds, details)
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
