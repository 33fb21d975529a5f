"""Two ranks of one thread each against one rank on one thread."""

from contextlib import ExitStack

from .. import gpt2_engines as gpt2
from .. import report
from ..models import published
from ..options import Options
from ..ours import pirogue
from ..race import Engine, error_of, race


def row(title: str, engines: list[Engine], options: Options) -> list[str]:
    one, _, split = engines
    error_of(split, one.outputs)
    race(engines, options.rounds)
    return [title, *(report.figure(e.median) for e in engines), report.ratio(one.median / split.median)]


def measure(options: Options) -> str:
    detector = published("ppocr_v3_det", options)
    with ExitStack() as stack:
        ids = [gpt2.token_ids()]
        whole, split = (gpt2.saved_program(mesh, options, stack) for mesh in ("tp=1", "tp=2"))
        runs = [(whole, 1), (whole, 2), (split, 2)]
        engines = [pirogue("GPT-2", program, ids, options, stack, threads) for program, threads in runs]
        rows = [row(f"GPT-2 on {gpt2.TOKENS} tokens, tp=2", engines, options)]
    with ExitStack() as stack:
        image = [detector.image()]
        engines = [
            pirogue(detector.title, detector.folder, image, options, stack, threads, sharding)
            for threads, sharding in [(1, []), (2, []), (2, ["sp=2", "x", "[_,_,sp,_]"])]
        ]
        rows.append(row(f"{detector.title}, {detector.shape.replace('x', '×')}, by height", engines, options))
    header = ["work, and its split", "one thread, ms", "one rank, two threads, ms", "two ranks, ms"]
    return report.table([*header, "two ranks against one thread"], rows)
