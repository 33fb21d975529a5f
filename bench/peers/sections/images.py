"""The image models against Paddle Inference, ONNX Runtime and OpenVINO, each at its best settings."""

import statistics
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.metadata import version
from pathlib import Path

from .. import image_engines, report
from ..chart import ratio_chart
from ..models import PUBLISHED, ImageModel, published
from ..options import Options
from ..ours import pirogue
from ..race import TOLERANCE, Array, Engine, difference, error_of, fastest, race

PEERS = {"Paddle": "paddlepaddle", "ONNX Runtime": "onnxruntime", "OpenVINO": "openvino"}
CHART = report.PAGE.with_name("image-models.svg")
# A peer that rounds differently still counts. Pirogue is held to TOLERANCE.
PEER_TOLERANCE = 100 * TOLERANCE

SUMMARIES: dict[str, Callable[[list[float]], float]] = {
    "geometric mean": statistics.geometric_mean,
    "median": statistics.median,
    "worst": min,
}

Times = list[float | None]  # for each peer; None where it cannot run the model


def working(model: ImageModel, makers: list[Callable[[], Engine]], wanted: list[Array]) -> list[Engine]:
    """Those of a peer's settings that run the model and get its outputs."""
    engines = []
    for make in makers:
        try:
            engine = make()
        except Exception as error:  # each peer has its own kinds
            print(f"{model.title}: a peer failed: {' '.join(str(error).split())[:300]}", file=sys.stderr)
            continue
        if (off := difference(engine.outputs, wanted)) <= PEER_TOLERANCE:
            engines.append(engine)
        else:
            print(f"{model.title}: {engine.name} is off by {off:.1e}, and left out", file=sys.stderr)
    return engines


def time_model(model: ImageModel, options: Options) -> tuple[Times, float]:
    threads = options.threads
    feeds = model.feeds(image_engines.paddle_predictor(model, threads, onednn=False).get_input_names())
    converted = [path for path in [model.onnx()] if path]
    old_format = [path for path in model.files()[:1] if path.suffix == ".pdmodel"]
    plain = image_engines.paddle(model, threads, onednn=False)
    makers: list[list[Callable[[], Engine]]] = [
        [lambda: plain, partial(image_engines.paddle, model, threads, onednn=True)],
        [partial(image_engines.onnx_runtime, path, feeds, threads) for path in converted],
        [partial(image_engines.openvino, path, feeds, threads) for path in converted + old_format],
    ]
    settings = [working(model, each, plain.outputs) for each in makers]
    peers = [fastest(each) if each else None for each in settings]
    with ExitStack() as stack:
        ours = pirogue(f"Pirogue on {model.title}", model.folder, list(feeds.values()), options, stack)
        error_of(ours, plain.outputs)
        race([ours, *filter(None, peers)], options.rounds)
    return [engine.median if engine else None for engine in peers], ours.median


def speeds(times: Times, ours: float) -> Times:
    """Against Paddle, and against the faster of the others."""
    others = list(filter(None, times[1:]))
    return [time / ours if time else None for time in (times[0], min(others, default=None))]


def cells(values: Times, write: Callable[[float], str]) -> list[str]:
    return [write(value) if value else "fails" for value in values]


def measure(options: Options) -> str:
    models = [ImageModel(Path(folder).name, Path(folder), shape) for folder, shape in options.paddle]
    models += [published(name, options) for name in options.only or ([] if models else PUBLISHED)]
    results = {}
    for model in models:
        print(f"Timing {model.title}", file=sys.stderr, flush=True)
        results[model] = time_model(model, options)

    rows = [
        [model.title, model.shape.replace("x", "×"), *cells([*times, ours], report.figure)]
        + cells(speeds(times, ours), report.ratio)
        for model, (times, ours) in results.items()
    ]
    # In a shorter run, a peer's fixed cost for a call counts for more than its kernels.
    long = [speeds(times, ours) for times, ours in results.values() if ours >= 1]
    columns = [list(filter(None, column)) for column in zip(*long, strict=True)]
    for name, summary in SUMMARIES.items() if long else ():
        figures = [summary(column) if column else None for column in columns]
        rows.append([f"{name}, from 1 ms up", *[""] * 5, *cells(figures, report.ratio)])
    times = [f"{name} {version(package)}, ms" for name, package in PEERS.items()]
    header = ["model", "input", *times, "Pirogue, ms", "speed against Paddle", "against the faster other"]
    text = report.table(header, rows, labels=2)
    if options.record:
        ratios = {m.title: [t / ours if t else None for t in times] for m, (times, ours) in results.items()}
        title = f"How many times as fast Pirogue is as each peer (f32, {options.threads} threads)"
        CHART.write_text(ratio_chart(title, list(PEERS), ratios))
        text += f"\n\n![{title}]({CHART.name})"
    return text
