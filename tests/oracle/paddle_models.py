"""Checks Pirogue against Paddle on whole models. docs/paddle-models.md describes the suites.

Paddle's exports and answers are cached, and made again when the code that makes them changes.
"""

import argparse
import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from checking import BIN, CACHE, ROOT, TOLERANCE, MismatchError, call, pir_run, relative_error
from paddle_cases.case import Array, Run, load_runs, variation
from paddle_cases.keep import keep

ORACLE = Path(__file__).parent
UNCHECKED = {
    "pplcnet_x0_25_textline": "which has no licence",
    "ultralight_ocr_x_graph": "whose roundings flip: Paddle's two predictors differ by 3% on it",
}
# How much an image model's outputs must differ within a batch, so that agreement means something.
LEAST_VARIATION = 100 * TOLERANCE

# One model for each architecture, and for each variant that changes more than a depth or a width.
ARCHITECTURES = """LeNet alexnet densenet121 googlenet inception_v3 mobilenet_v1 mobilenet_v2
    mobilenet_v3_small mobilenet_v3_large resnet18 resnet50 resnext50_32x4d wide_resnet50_2
    shufflenet_v2_x0_25 shufflenet_v2_swish squeezenet1_0 squeezenet1_1 vgg11"""
OTHER_SIZES = """densenet161 densenet169 densenet201 densenet264 resnet34 resnet101 resnet152 resnext50_64x4d
    resnext101_32x4d resnext101_64x4d resnext152_32x4d resnext152_64x4d wide_resnet101_2 shufflenet_v2_x0_33
    shufflenet_v2_x0_5 shufflenet_v2_x1_0 shufflenet_v2_x1_5 shufflenet_v2_x2_0 vgg13 vgg16 vgg19"""
# The files of paddle_cases/ on which each suite's cases depend.
SOURCES = {
    "published": ["published", "pictures", "weights"],
    "programs": ["programs", "small_ops", "small_formulas", "small_networks", "small_rarer", "export"],
    "vision": ["vision", "pictures", "export"],
}


@dataclass(frozen=True)
class Case:
    suite: str
    form: str  # "legacy" or "pir"
    name: str

    @property
    def folder(self) -> Path:
        return CACHE / "paddle-cases" / self.suite / self.form / self.name


def list_cases(options: argparse.Namespace) -> Iterator[Case]:
    if options.models.is_dir():
        for folder in sorted(path for path in options.models.iterdir() if path.is_dir()):
            if folder.name in UNCHECKED:
                print(f"SKIPPED {folder.name}, {UNCHECKED[folder.name]}")
                continue
            yield Case("published", "pir" if any(folder.glob("*.json")) else "legacy", folder.name)
    else:
        print(f"SKIPPED the published models: there is no {options.models}")
    names = {"vision": f"{ARCHITECTURES} {OTHER_SIZES if options.all_sizes else ''}"}
    if options.suite in (None, "programs"):
        listing = [sys.executable, "-m", "paddle_cases"]
        names["programs"] = subprocess.check_output(listing, cwd=ORACLE, stderr=subprocess.DEVNULL, text=True)
    for suite, text in names.items():
        for name in text.split():
            forms = ["legacy"] if name.startswith("old_") else ["legacy", "pir"]
            yield from (Case(suite, form, name) for form in forms)


def make_cases(cases: list[Case], options: argparse.Namespace) -> None:
    """Has Paddle 2.6 make the legacy cases and Paddle 3 the others, where the cache lacks them."""
    for suite, form in sorted({(case.suite, case.form) for case in cases}):
        python = options.paddle2 if form == "legacy" else sys.executable
        files = [ORACLE / "paddle_cases" / f"{name}.py" for name in ["case", "predictor", *SOURCES[suite]]]
        ask_version = [python, "-c", "from importlib.metadata import version; print(version('paddlepaddle'))"]
        recipe = subprocess.check_output(ask_version) + b"".join(file.read_bytes() for file in files)
        stamp = f"made-{hashlib.sha256(recipe).hexdigest()[:16]}"
        stale = [c for c in cases if (c.suite, c.form) == (suite, form) and not (c.folder / stamp).exists()]
        if not stale:
            continue
        print(f"Paddle is making {len(stale)} {form} cases of the suite {suite}", flush=True)
        for case in stale:
            (case.folder / "runs.npz").unlink(missing_ok=True)
        names = [str(options.models / c.name) if suite == "published" else c.name for c in stale]
        command = [python, "-m", "paddle_cases", suite, str(stale[0].folder.parent), *names]
        subprocess.run(command, cwd=ORACLE, capture_output=True, check=False)
        for case in stale:
            if (case.folder / "runs.npz").exists():
                (case.folder / stamp).touch()


def error_of(found: list[Array], wanted: list[Array]) -> float:
    """The largest error, relative to each output's largest value. Integers and flags must be equal."""
    if len(found) != len(wanted):
        raise MismatchError(f"{len(found)} outputs, not {len(wanted)}")
    worst = 0.0
    for place, (ours, theirs) in enumerate(zip(found, wanted, strict=True)):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            raise MismatchError(
                f"output {place} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
            )
        if np.array_equal(ours, theirs):
            continue
        error = relative_error(ours, theirs)
        if theirs.dtype.kind not in "fc" or not error <= TOLERANCE:
            raise MismatchError(f"output {place} is off by {error:.2g} of its largest value")
        worst = max(worst, error)
    return worst


class Checker:
    def __init__(self, case: Case, programs: Path, scratch: Path) -> None:
        if not (case.folder / "runs.npz").exists():
            raise MismatchError(f"Paddle could not make the case; see {case.folder}/error.txt")
        self.case, self.programs, self.scratch = case, programs, scratch
        self.runs = load_runs(case.folder)
        for index, run in enumerate(self.runs):
            (scratch / str(index)).mkdir()
            for name, value in (run.inputs | {f"{key}.lod": lod for key, lod in run.lods.items()}).items():
                np.save(scratch / str(index) / f"{name}.npy", value)

    def in_one_process(self) -> float:
        folders = [self.scratch / str(index) for index in range(len(self.runs))]
        call(self.programs / "run-inputs", self.case.folder, *folders)
        errors = []
        for folder, run in zip(folders, self.runs, strict=True):
            count = len(list(folder.glob("output*.npy")))
            errors.append(error_of([np.load(folder / f"output{i}.npy") for i in range(count)], run.outputs))
        return max(errors)

    def pir_run(self, model: Path, *options: str) -> list[Array]:
        """The outputs for the first run's inputs."""
        inputs = [f"--input={name}={self.scratch / '0' / name}.npy" for name in self.runs[0].inputs]
        inputs += [f"--lod={name}={self.scratch / '0' / name}.lod.npy" for name in self.runs[0].lods]
        return pir_run(self.programs, model, self.scratch, *inputs, *options)

    def sharded(self, mesh: str, *shards: str) -> float:
        options = ["--check", "--mesh", mesh, *(f"--shard={shard}" for shard in shards)]
        return error_of(self.pir_run(self.case.folder, *options), self.runs[0].outputs)

    def convert(self) -> None:
        binary = self.scratch / "model.pirb"
        call(self.programs / "pir-opt", self.case.folder, "--passes", "none", "-o", binary)
        before, after = self.pir_run(self.case.folder), self.pir_run(binary)
        if len(before) != len(after) or not all(map(np.array_equal, before, after)):
            raise MismatchError("the outputs change after conversion to .pirb")

    def check(self) -> dict[str, float]:
        errors = {"one rank": self.in_one_process()}
        first = self.runs[0]
        name, value = max(first.inputs.items(), key=lambda item: item[1].ndim)
        if self.case.suite != "programs" and value.ndim > 0:
            if value.ndim == 4 and len(value) > 1:
                require_variation(first)
            # A batch of one image is split by its rows.
            dims = ["_"] * value.ndim
            dims[0 if len(value) > 1 or value.ndim < 4 else 2] = "p"
            errors["split over 3"] = self.sharded("p=3", f"{name}=[{','.join(dims)}]")
            self.convert()
        if self.case.name == "ppocr_v2_cls":
            errors["batch 7 over 2"] = self.sharded("dp=2", "x=[dp,_,_,_]")
            errors["channels over 2"] = self.sharded("tp=2", "conv*_weights=[tp,_,_,_]")
        return errors


def require_variation(run: Run) -> None:
    for place, output in enumerate(run.outputs):
        if variation(output) < LEAST_VARIATION:
            raise MismatchError(f"Paddle's output {place} hardly varies over the batch, so it proves little")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases of these names")
    parser.add_argument("--suite", choices=list(SOURCES))
    parser.add_argument("--all-sizes", action="store_true", help="every depth and width of the vision models")
    parser.add_argument("--bin", type=Path, default=BIN)
    parser.add_argument(
        "--models", type=lambda text: Path(text).resolve(), default=ROOT.parent / "shared/models"
    )
    parser.add_argument("--paddle2", default=str(CACHE / "oracle-paddle2" / "bin" / "python"))
    parser.add_argument("--keep", action="store_true", help="copy the small programs into the tests")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    cases = [c for c in list_cases(options) if options.suite in (None, c.suite)]
    cases = [c for c in cases if not options.names or c.name in options.names]
    make_cases(cases, options)
    failures = 0
    for case in cases:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                errors = Checker(case, options.bin, Path(scratch)).check()
                verdict = "ok    " + ", ".join(f"{what} {error:.1e}" for what, error in errors.items())
            except MismatchError as error:
                failures += 1
                verdict = f"FAIL  {error}"
        print(f"{case.suite:10}{case.form:7}{case.name:30}{verdict}", flush=True)
        if options.keep and case.suite == "programs":
            keep(case.folder, ROOT / "tests" / "frontend" / "paddle_programs" / f"{case.name}.{case.form}")
    print(f"{len(cases) - failures} of {len(cases)} cases agree with Paddle")
    return 1 if failures or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
