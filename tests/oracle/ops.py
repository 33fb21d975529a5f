"""Compares each op with Paddle's CPU kernel, over generated attributes, shapes and element types.

Paddle's answers go to a file, one case a line, which the C++ test `PaddleAnswers` replays.
With --keep, a few small cases of each op become its part of the sample that the tests check without Paddle.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TextIO

from checking import ROOT
from op_cases import GENERATORS
from op_cases.case import answer
from op_cases.draw import Draw
from op_cases.examples import draw_from_examples

SAMPLE = ROOT / "tests" / "kernels" / "ops" / "paddle_answers.txt"
SAMPLE_BYTES_PER_OP = 1700
SAMPLE_LEAST_CASES = 2
REFUSED = "!"


def write_answers(op: str, seed: int, numbers: range, out: TextIO) -> None:
    """One line for each case: the answer, or why Paddle gave none."""
    for number in numbers:
        case = GENERATORS[op](Draw(op, seed, number), op)
        try:
            line = answer(op, case)
        except Exception as error:  # Paddle raises every kind
            line = REFUSED + " ".join(str(error).split())[:160]
        print(line, file=out, flush=True)


def ask_paddle(op: str, seed: int, count: int) -> list[str]:
    """Asks in a child process, and in another if a case crashes it, as some empty tensors do."""
    lines: list[str] = []
    while len(lines) < count:
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
            child = os.fork()
            if child == 0:
                os.dup2(log.fileno(), sys.stderr.fileno())
                try:
                    write_answers(op, seed, range(len(lines), count), out)
                except Exception as error:
                    print(f"{op}: {error!r}", flush=True)
                    os._exit(1)
                os._exit(0)
            _, status = os.waitpid(child, 0)
            out.seek(0)
            lines += out.read().splitlines()
        if os.WIFSIGNALED(status):
            lines.append(f"{REFUSED}Paddle crashed")
        elif status != 0:
            sys.exit(f"the cases of {op} could not be made")
    return lines


def sample_of(answers: list[str]) -> list[str]:
    """The cases that fit an op's share, in the order drawn; failing that, the shortest that are not empty."""
    kept: list[str] = []
    for line in dict.fromkeys(answers):
        if len(line) <= min(SAMPLE_BYTES_PER_OP // 2, SAMPLE_BYTES_PER_OP - sum(map(len, kept))):
            kept.append(line)
    full = [line for line in sorted(answers, key=len) if not line.split(" -> ")[1].count(">[]")]
    return list(dict.fromkeys(kept + full[:SAMPLE_LEAST_CASES]))


def read_sample() -> dict[str, list[str]]:
    sample: dict[str, list[str]] = {}
    for line in SAMPLE.read_text().splitlines()[1:]:
        sample.setdefault(line.partition("(")[0], []).append(line)
    return sample


def write_sample(sample: dict[str, list[str]]) -> None:
    header = "// Paddle's answers, written by `tests/oracle/ops.py --keep`.\n"
    SAMPLE.write_text(header + "".join(f"{line}\n" for op in sorted(sample) for line in sample[op]))


def replay(program: Path, cases: Path) -> bool:
    command = [str(program), "--gtest_filter=PaddleAnswers.Agree*", "--gtest_brief=1"]
    return (
        subprocess.run(command, env={**os.environ, "PIROGUE_OP_CASES": str(cases)}, check=False).returncode
        == 0
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", nargs="+", default=[], help="the ops to check; all by default")
    parser.add_argument("--cases", type=int, default=100, help="how many to draw for each op")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--build", type=Path, default=ROOT / "build", help="the folder with tests/kernels_tests"
    )
    parser.add_argument("--output", type=Path, help="leave the cases in this file")
    parser.add_argument(
        "--keep", action="store_true", help="rewrite those ops in the sample, if every case agrees"
    )
    parser.add_argument("--verbose", action="store_true", help="say why Paddle refused cases")
    options = parser.parse_args()
    sample = read_sample()
    ops = options.ops or sorted({*GENERATORS, *sample})
    if unknown := [op for op in ops if not draw_from_examples(op)]:
        parser.error(f"there is no generator, and no example in docs/ops.md, for {', '.join(unknown)}")

    answers: dict[str, list[str]] = {}
    for op in ops:
        lines = ask_paddle(op, options.seed, options.cases)
        answers[op] = [line for line in lines if not line.startswith(REFUSED)]
        reasons = {line[:50]: line for line in lines if line.startswith(REFUSED)}
        if reasons and (options.verbose or not answers[op]):
            print(f"{op}: {len(answers[op])} answers", *reasons.values(), sep="\n  ", flush=True)
    total = sum(map(len, answers.values()))
    refused = len(answers) * options.cases - total
    print(
        f"{total} cases of {len(answers)} ops; Paddle refused or has no kernel for {refused} more", flush=True
    )

    with tempfile.TemporaryDirectory() as folder:
        cases = options.output or Path(folder) / "cases.txt"
        cases.write_text("".join(f"{line}\n" for lines in answers.values() for line in lines))
        if not replay(options.build / "tests" / "kernels_tests", cases) or not all(answers.values()):
            return 1
    if options.keep:
        write_sample(sample | {op: sample_of(lines) for op, lines in answers.items()})
    return 0


if __name__ == "__main__":
    sys.exit(main())
