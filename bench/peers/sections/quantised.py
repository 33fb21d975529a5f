"""A model from quantisation-aware training, beside the same model without its quantisers."""

import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from .. import report
from ..options import Options, SkipError
from ..ours import pirogue, scratch_folder
from ..race import race

MODEL, SHAPE = "ultralight_ocr_x_graph", (1, 3, 32, 100)
# Its first result is its last operand, rounded.
QUANTISER = re.compile(r"^  (%[^, ]+).* = legacy\.fake_\w+\((?:.*, )?(%[^, ]+)\) \{.*$", re.MULTILINE)


def measure(options: Options) -> str:
    if not (options.models / MODEL).is_dir():
        raise SkipError(f"there is no {options.models / MODEL}")
    convert: list[str | Path] = [options.bin / "pir-opt", "--passes", "none"]
    quantised = subprocess.check_output([*convert, options.models / MODEL], text=True)
    original = re.sub(
        r"^  set_state.*$", "", QUANTISER.sub(r"\1 = assign(\2)", quantised), flags=re.MULTILINE
    )
    image = np.random.default_rng(0).uniform(-1, 1, SHAPE).astype("f4")
    with ExitStack() as stack:
        folder, engines = scratch_folder(stack), []
        for name, text in ("original", original), ("quantised", quantised):
            program, saved = folder / f"{name}.pir", folder / f"{name}.pirb"
            program.write_text(text)
            subprocess.run([*convert, program, "--params", "random", "-o", saved], check=True)
            engines.append(pirogue(name, saved, [image], options, stack))
        race(engines, options.rounds)
    plain, rounding = (engine.median for engine in engines)
    row = [
        "an OCR recogniser *",
        report.figure(plain),
        report.figure(rounding),
        report.ratio(rounding / plain),
    ]
    return report.table(["model", "without its quantisers, ms", "with them, ms", "ratio"], [row])
