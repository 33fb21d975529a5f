"""SmolLM2 in 16, 8 and 4 bits, against llama.cpp built for this machine."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

from .. import llama_cpp_engine, ours, race, report
from ..options import CACHE, ROOT, Options, SkipError
from ..race import Array, Engine

MODELS = {"135M": CACHE / "smollm2", "360M": CACHE / "smollm2-360m"}
PAIRS = {"bf16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}
# How many texts, how many tokens each has in the cache, and how many it adds.
CASES = {
    "one token": (1, 128, 1),
    "a prompt of 128": (1, 0, 128),
    "one after 2,000": (1, 2000, 1),
    "8 texts": (8, 128, 1),
}
JUDGED_TOKENS = 500


def divergence(wanted: Array, found: Array) -> float:
    """The mean over the rows of KL(wanted || found), for logits."""
    p, q = (torch.from_numpy(logits).double().log_softmax(-1) for logits in (wanted, found))
    return float((p.exp() * (p - q)).sum(-1).mean())


class Contest:
    def __init__(self, folder: Path, options: Options, stack: ExitStack) -> None:
        self.folder, self.options, self.scratch = folder, options, ours.scratch_folder(stack)
        self.ids = np.array(AutoTokenizer.from_pretrained(folder).encode((ROOT / "LICENSE").read_text()))
        self.judged = self.ids[None, :JUDGED_TOKENS]
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        with torch.no_grad():
            self.exact = model(torch.from_numpy(self.judged)).logits[0].numpy()

    def their_file(self, kind: str) -> Path:
        return llama_cpp_engine.model_file(self.folder, kind, self.scratch)

    def llama(self, form: str) -> list[str | Path]:
        return [
            self.options.bin / "llama",
            "--model",
            self.folder,
            "--weights",
            form,
            "--threads",
            str(self.options.threads),
        ]

    def their_quality(self, kind: str) -> list[str]:
        path = self.their_file(kind)
        logits = llama_cpp_engine.all_logits(path, self.judged, self.options.threads)
        return [f"{divergence(self.exact, logits):.2g}", report.figure(path.stat().st_size / 1e6)]

    def our_quality(self, form: str) -> list[str]:
        path, ids = self.scratch / f"{form}.pirb", self.scratch / "ids.npy"
        np.save(ids, self.judged)
        subprocess.run([*self.llama(form), "--save", path], check=True)
        run: list[str | Path] = [self.options.bin / "pir-run", path, "--input", ids, "--output", self.scratch]
        subprocess.run(run, check=True, capture_output=True)
        found = divergence(self.exact, np.load(self.scratch / "logits.npy")[0])
        timed = ["time", "-f", "%M", *self.llama(form), "--ids", "1,2,3,4,5,6,7,8"]
        peak = int(subprocess.run(timed, check=True, capture_output=True).stderr.split()[-1]) * 1024
        return [f"{found:.2g}", report.figure(path.stat().st_size / 1e6), report.figure(peak / 1e6)]

    def speeds(self, form: str, case: str) -> list[Engine]:
        texts, cached, added = CASES[case]
        ids = np.resize(self.ids, (texts, cached + added))
        inputs = [np.ascontiguousarray(part) for part in np.split(ids, [cached], axis=1)]
        options = self.options
        with ExitStack() as stack:
            engines = [
                llama_cpp_engine.engine(
                    self.their_file(PAIRS[form]), inputs[0], inputs[1], options.threads, stack
                )
            ]
            for mesh in ("tp=1", "tp=2") if case == "one token" else ("tp=1",):
                command: list[str | Path] = [
                    options.bin / "timed-generating",
                    self.folder,
                    form,
                    mesh,
                    str(options.threads),
                ]
                engines.append(ours.served("Pirogue", command, inputs, stack))
                if not divergence(engines[0].outputs[0], engines[-1].outputs[0]) < (
                    2 if form == "int4" else 0.05
                ):
                    sys.exit(f"{form}, {case}, {mesh}: the logits differ")
            if case == "one token":
                size = (self.scratch / f"{form}.pirb").stat().st_size
                engines.append(ours.limit("memory", "limit_read_512_mib", "bytes", size, options))
            race.race(engines, options.rounds)
        return engines


def measure(options: Options) -> str:
    models = {
        name: folder
        for name, folder in MODELS.items()
        if folder.exists() and name in (options.only or MODELS)
    }
    if not models:
        raise SkipError(f"{MODELS['135M']} is absent")
    logging.disable_progress_bar()
    speeds, qualities = [], []
    for name, folder in models.items():
        with ExitStack() as stack:
            contest = Contest(folder, options, stack)
            for form, kind in PAIRS.items():
                label = f"{name}, {form} against {kind}"
                qualities.append([label, *contest.our_quality(form), *contest.their_quality(kind)])
                races = [contest.speeds(form, case) for case in CASES]
                cells = [
                    f"{report.figure(own.median)}, {report.ratio(theirs.median / own.median)}"
                    for theirs, own, *_ in races
                ]
                _, own, split, limit = races[0]
                speeds.append(
                    [label, *cells, report.figure(split.median), f"{limit.median / own.median:.0%}"]
                )
            qualities.append([f"{name}, Q4_K_M", "", "", "", *contest.their_quality("Q4_K_M")])
    return "\n\n".join(
        [
            report.table(
                ["ms, and speed against llama.cpp", *CASES, "one token, tp=2", "share of memory's limit"],
                speeds,
            ),
            report.table(
                ["", "KL divergence", "file, MB", "peak, MB", "llama.cpp's KL divergence", "its file, MB"],
                qualities,
            ),
        ]
    )
