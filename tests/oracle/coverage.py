"""Exports each public function and layer of Paddle in both formats, and compares the results.

With --record, writes docs/coverage.md. Fails if any call runs and disagrees.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from checking import BIN, CACHE, ROOT, MismatchError
from paddle_cases.case import Run, load_runs
from paddle_models import ORACLE, error_of

PAGE = ROOT / "docs" / "coverage.md"
AGREES, REFUSED, DISAGREES = "agrees", "refused", "disagrees"
# Their results are whatever the memory held.
UNDEFINED = {"paddle.empty", "paddle.empty_like"}


def make_cases(python: str, folder: Path) -> None:
    if not (folder / "made").exists():
        command = [python, "-m", "paddle_cases.enumerate", str(folder)]
        subprocess.run(
            command, cwd=ORACLE, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True, check=True
        )
        (folder / "made").touch()


def in_one_form(call: str, outputs: list[np.ndarray]) -> list[np.ndarray]:
    """Eigenvalues have no order, and eigen- and singular vectors no sign, so they are multiplied out."""
    if call == "paddle.linalg.svd":
        return [outputs[0] * outputs[1] @ outputs[2], outputs[1], *map(np.abs, outputs)]

    if call in ("paddle.linalg.eig", "paddle.linalg.eigh", "paddle.linalg.eigvals"):
        ordered = outputs[0][np.argsort(np.round(outputs[0], 3))]
        return [ordered, *(v * outputs[0] @ np.linalg.inv(v) for v in outputs[1:])]
    return outputs


def compare(found: list[np.ndarray], runs: list[Run], call: str) -> None:
    """Where Paddle's two runs differ, the output is random, and only its type and shape are compared."""
    if len(found) != len(runs[0].outputs):
        raise MismatchError(f"{len(found)} outputs, not {len(runs[0].outputs)}")
    forms = [in_one_form(call, outputs) for outputs in (found, runs[0].outputs, runs[1].outputs)]
    for ours, theirs, again in zip(*forms, strict=True):
        if call in UNDEFINED or theirs.tobytes() != again.tobytes():
            error_of([np.zeros_like(ours)], [np.zeros_like(theirs)])
            continue
        error_of([np.isfinite(ours)], [np.isfinite(theirs)])
        error_of(*([np.nan_to_num(each, nan=0, posinf=1, neginf=-1)] for each in (ours, theirs)))


def verdict_of(case: Path, programs: Path) -> tuple[str, str]:
    runs = load_runs(case)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for key, value in runs[0].inputs.items():
            np.save(scratch / f"{key}.npy", value)
        result = subprocess.run(
            [programs / "run-inputs", case, scratch], capture_output=True, text=True, check=False
        )
        if result.returncode != 0:
            return REFUSED if result.returncode > 0 else DISAGREES, result.stderr.strip()
        try:
            count = len(list(scratch.glob("output*.npy")))
            compare([np.load(scratch / f"output{i}.npy") for i in range(count)], runs, case.name)
        except MismatchError as error:
            return DISAGREES, str(error)
    return AGREES, ""


def page_of(verdicts: dict[str, dict[str, str]]) -> str:
    """`verdicts` is by call, and then by format."""
    lines = PAGE.read_text().partition("\n| ")[0].splitlines()
    lines += ["| module | PIR | legacy | refused |", "|---|---:|---:|---|"]
    modules = {call.rpartition(".")[0]: None for call in verdicts}
    for module in [*sorted(modules), "all"]:
        own = {call: forms for call, forms in verdicts.items() if module in ("all", call.rpartition(".")[0])}
        cells = []
        for form in ("pir", "legacy"):
            counts = Counter(forms[form] for forms in own.values() if form in forms)
            cells.append(f"{counts[AGREES]} of {counts.total()}")
        refused = []
        for call, forms in own.items():
            failing = [form for form, verdict in forms.items() if verdict != AGREES]
            if failing and module != "all":
                refused.append(
                    f"`{call.rpartition('.')[2]}`"
                    + ("" if len(failing) == len(forms) else f" ({failing[0]})")
                )
        lines.append(f"| {module} | {' | '.join(cells)} | {', '.join(refused)} |")
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=BIN)
    parser.add_argument("--paddle2", default=str(CACHE / "oracle-paddle2" / "bin" / "python"))
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--verbose", action="store_true", help="say why each call is refused")
    options = parser.parse_args()
    pythons = {"pir": sys.executable, "legacy": options.paddle2}
    folders = [CACHE / "paddle-cases" / "calls" / form for form in pythons]
    with ThreadPoolExecutor() as pool:
        list(pool.map(make_cases, pythons.values(), folders))
    verdicts: dict[str, dict[str, str]] = {}
    for case in sorted(
        (path.parent for folder in folders for path in folder.glob("*/runs.npz")), key=lambda p: p.name
    ):
        verdict, reason = verdict_of(case, options.bin)
        verdicts.setdefault(case.name, {})[case.parent.name] = verdict
        if verdict == DISAGREES or (verdict == REFUSED and options.verbose):
            print(case.parent.name, case.name, verdict, textwrap.shorten(re.sub(r"^.*/", "", reason), 200))
    counts = Counter(verdict for forms in verdicts.values() for verdict in forms.values())
    print(f"{counts[AGREES]} of {counts.total()} exports agree with Paddle, and {counts[DISAGREES]} disagree")
    if counts[DISAGREES] or not counts[AGREES]:
        return 1
    if options.record:
        PAGE.write_text(page_of(verdicts))
    return 0


if __name__ == "__main__":
    sys.exit(main())
