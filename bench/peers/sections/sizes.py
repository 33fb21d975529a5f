"""The OCR models on sizes that they have not seen."""

import importlib
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from .. import report
from ..image_engines import paddle_predictor
from ..models import ImageModel, published
from ..options import ROOT, Options
from ..ours import scratch_folder
from ..race import TOLERANCE, Array, difference

SIZES = 10  # and one before them that is not timed, for which the weights are packed
RUNS = 4  # of each size: the first, and the warm ones
# The heights and widths to draw from.
MODELS = {
    "ppocr_v3_det": (range(256, 641, 32), range(256, 641, 32)),
    "ppocr_v5_rec_graph": (range(48, 49), range(160, 641)),
    "ppocr_v2_rec_french": (range(32, 33), range(100, 641)),
}


def images(heights: range, widths: range) -> list[Array]:
    """Drawn text. In noise a detector finds nothing, and its largest output is no scale for errors."""
    sys.path.append(str(ROOT / "tests" / "oracle"))
    pictures = importlib.import_module("paddle_cases.pictures")
    random = np.random.default_rng(0)
    sizes = [(height, width) for height in heights for width in widths]
    chosen = random.choice(len(sizes), SIZES + 1, replace=False)
    return [pictures.text(random, 1, *sizes[index]) for index in chosen]


def our_times(model: ImageModel, folder: Path, runs: int, options: Options) -> Array:
    """By size and run, in a new process."""
    command = [options.bin / "timed-sizes", folder, model.folder, options.threads, runs]
    lines = subprocess.check_output([str(word) for word in command], text=True).splitlines()
    return np.array([line.split() for line in lines[1:]], dtype=float)


def paddle_stream(
    model: ImageModel, stream: list[Array], options: Options, onednn: bool
) -> tuple[float, list[Array]]:
    """The mean milliseconds of a size, for a new predictor, and the outputs."""
    predictor = paddle_predictor(model, options.threads, onednn)
    feed = predictor.get_input_handle(predictor.get_input_names()[0])
    times, outputs = [], []
    for image in stream:
        start = time.perf_counter()
        feed.copy_from_cpu(image)
        predictor.run()
        outputs.append(predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu())
        times.append((time.perf_counter() - start) * 1000)
    return statistics.mean(times[1:]), outputs


def row(name: str, options: Options, stack: ExitStack) -> list[str]:
    model, stream, folder = published(name, options), images(*MODELS[name]), scratch_folder(stack)
    for place, image in enumerate(stream):
        np.save(folder / f"input{place}.npy", image)
    # Paddle takes so long that it has one turn in each setting, between ours.
    repeated, streamed, paddle = [], [], []
    for number in range(max(options.rounds, 2)):
        repeated.append(our_times(model, folder, RUNS, options))
        streamed.append(float(our_times(model, folder, 1, options).mean()))
        if number < 2:
            milliseconds, wanted = paddle_stream(model, stream, options, onednn=number == 0)
            paddle.append(milliseconds)
            error = difference([np.load(folder / f"output{i}.npy") for i in range(len(stream))], wanted)
            if not error <= TOLERANCE:
                sys.exit(f"{model.title} is off by {error:.1e}")
    times = np.median(repeated, axis=0)
    first, warm = times[:, 0], np.median(times[:, 1:], axis=1)
    ours = statistics.median(streamed)
    return [
        model.title,
        *(report.figure(float(np.median(column))) for column in (first, warm)),
        *(report.ratio(float(pick(first / warm))) for pick in (np.median, np.max)),
        *(report.figure(value) for value in (ours, min(paddle))),
        report.ratio(min(paddle) / ours),
    ]


def measure(options: Options) -> str:
    with ExitStack() as stack:
        rows = [row(name, options, stack) for name in MODELS]
    header = ["model", "new size, ms", "warm, ms", "new over warm", "at worst"]
    return report.table([*header, "stream, ms a size", "Paddle's", "speed against Paddle"], rows)
