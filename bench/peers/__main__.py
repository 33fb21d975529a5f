"""Times Pirogue beside its peers, turn by turn, and prints the tables of docs/performance.md.

Fails if two engines' outputs differ.
"""

import argparse
import ctypes
import importlib
import multiprocessing
import os
import pkgutil
import sys
import warnings
from pathlib import Path

from . import report, sections
from .options import CACHE, ROOT, Options, SkipError


def keep_freed_memory() -> None:
    """Stops glibc from unmapping large blocks, which would cost the peers page faults in every run."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 2**31 - 1)
    libc.mallopt(mmap_max, 0)


def turn_off_telemetry() -> None:
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_OFFLINE="1")
    # OpenVINO reports its own import, unless this package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def run_section(name: str, options: Options) -> None:
    turn_off_telemetry()
    keep_freed_memory()
    warnings.simplefilter("ignore")
    try:
        text = importlib.import_module(f"{sections.__name__}.{name}").measure(options)
    except SkipError as reason:
        print(f"SKIPPED {name}: {reason}\n", flush=True)
        return
    print(f"{text}\n", flush=True)
    if options.record:
        report.record(name, text)


def parse_options() -> tuple[list[str], Options]:
    known = [module.name for module in pkgutil.iter_modules(sections.__path__)]
    parser = argparse.ArgumentParser(prog="./dev bench --peers", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"all, or some of: {' '.join(known)}")
    parser.add_argument("--record", action="store_true", help="also rewrite docs/performance.md")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--bin", type=Path, default=ROOT / "build" / "bin")
    parser.add_argument("--gpt2", type=Path, default=CACHE / "gpt2", help="the folder of GPT-2's files")
    parser.add_argument("--models", type=Path, default=ROOT.parent / "shared" / "models")
    parser.add_argument("--only", nargs="+", default=[], metavar="MODEL", help="only these image models")
    parser.add_argument(
        "--paddle",
        nargs=2,
        action="append",
        default=[],
        metavar=("FOLDER", "SHAPE"),
        help="time your own image model, on a shape such as 1x3x48x192",
    )
    values = vars(parser.parse_args())
    names, options = values.pop("sections"), Options(**values)
    if unknown := set(names) - set(known):
        parser.error(f"there is no section {unknown.pop()}; there are: {' '.join(known)}")
    if options.rounds < 1 or options.threads < 1:
        parser.error("--rounds and --threads must be at least 1")
    if options.record and (options.only or options.paddle):
        parser.error("--record needs the whole table, so it goes with neither --only nor --paddle")
    return names or (["images"] if options.only or options.paddle else known), options


def main() -> int:
    names, options = parse_options()
    print(f"{report.processor_name()}, {options.threads} threads, {options.rounds} rounds\n", flush=True)
    failed = []
    for name in names:
        # A process each, since the peers' thread pools and OpenMP libraries do not go away.
        process = multiprocessing.get_context("fork").Process(target=run_section, args=(name, options))
        process.start()
        process.join()
        if process.exitcode != 0:
            failed.append(name)
    if failed:
        print(f"Failed: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
