"""Runs a section of gpu-bench, then the same work in PyTorch, and prints rows for the GPU check's table."""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

COPY_AIM = 0.85
EAGER_AIM = 2.0
GRAPH_AIM = 1.1


@dataclass
class Measure:
    microseconds: float
    moved_bytes: int


def run_ours(program: list[str], section: str, folder: str, small: bool) -> dict[str, Measure]:
    command = [*program, section, folder, *(["--small"] if small else [])]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    rows = (line.split("\t") for line in lines)
    return {name: Measure(float(time), int(moved)) for name, time, moved in rows}


def print_row(name: str, verdict: str, ours: float, details: list[str]) -> None:
    print(f"ROW\t{name}\t{verdict}\t{ours:.1f} us; {'; '.join(details)}", flush=True)


def against(peer: str, theirs: float, ours: Measure) -> str:
    return f"{theirs / ours.microseconds:.2f}x {peer} ({theirs:.1f} us)"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=["kernels", "gpt2", "reshards"])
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
            for name, eager, graph, error, allowed in peer.gpt2(Path(folder)):
                mine = ours[name].microseconds
                verdict = "met" if eager >= EAGER_AIM * mine and graph >= GRAPH_AIM * mine else "missed"
                details = [against("eager", eager, ours[name]), against("CUDA graph", graph, ours[name])]
                details.append(f"logits within {error:.1e}")
                agreed &= error <= allowed
                print_row(f"GPT-2 {name}", verdict if error <= allowed else "WRONG", mine, details)
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
