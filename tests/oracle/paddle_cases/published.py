"""Inputs for the published models in ../shared/models. Those with dynamic dims get two sizes."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import paddle

from . import pictures, weights
from .case import Array, Run, variation
from .predictor import Predictor

Painter = Callable[[np.random.Generator, int, int, int], Array]

# The painter, then the batch, height and width of each run.
IMAGE_MODELS: dict[str, tuple[Painter, list[tuple[int, int, int]]]] = {
    "ppocr_v2_cls": (pictures.text, [(7, 48, 192), (1, 32, 100)]),
    "ppocr_v3_det": (pictures.text, [(4, 96, 160), (1, 160, 224)]),
    "ppocr_v2_rec_french": (pictures.text, [(4, 32, 100), (1, 32, 100)]),
    "gesture_mobilenet": (pictures.faces, [(4, 224, 224), (1, 224, 224)]),
    "mtcnn_pnet": (pictures.faces, [(4, 12, 12), (1, 40, 52)]),
    "mtcnn_onet": (pictures.faces, [(4, 48, 48), (1, 48, 48)]),
    "blazeface": (pictures.faces, [(4, 128, 128), (1, 96, 160)]),
    "ppocr_v5_det_graph": (pictures.text, [(4, 64, 96), (1, 128, 96)]),
    "ppocr_v5_rec_graph": (pictures.text, [(4, 48, 96), (1, 48, 160)]),
    "ppocr_v4_rec_graph": (pictures.text, [(4, 48, 96), (1, 48, 160)]),
    "slanet_pir_graph": (pictures.blobs, [(4, 64, 64), (1, 96, 128)]),
    "slanet_graph": (pictures.blobs, [(4, 64, 64), (1, 96, 128)]),
    "resnet50_graph": (pictures.blobs, [(4, 224, 224), (1, 224, 224)]),
    "bisenet_graph": (pictures.blobs, [(4, 64, 64), (1, 96, 128)]),
    "mobilefacenet_graph": (pictures.faces, [(4, 112, 112), (1, 112, 112)]),
    "se_resnext50_graph": (pictures.blobs, [(4, 224, 224), (1, 224, 224)]),
    "slim_int8_mobilenet_v1_graph": (pictures.blobs, [(4, 224, 224), (1, 224, 224)]),
    "uvdoc_graph": (pictures.text, [(4, 64, 96), (1, 128, 96)]),
    "watermeter_seg_graph": (pictures.blobs, [(4, 64, 64), (1, 96, 128)]),
}


def runs_for(name: str, inputs: list[str]) -> list[Run]:
    rng = np.random.default_rng(1)
    if name in IMAGE_MODELS:
        paint, sizes = IMAGE_MODELS[name]
        return [Run({inputs[0]: paint(rng, *size)}) for size in sizes]
    if name == "red_cells_det_graph":
        originals = [np.full((batch, 2), 608, np.int32) for batch in (4, 1)]
        return [Run({"image": pictures.blobs(rng, len(each), 96, 96), "im_size": each}) for each in originals]
    if name == "pptsm_graph":
        clips = [pictures.blobs(rng, 8 * batch, 224, 224).reshape(batch, 8, 3, 224, 224) for batch in (2, 1)]
        return [Run({inputs[0]: each}) for each in clips]
    if name == "smoke3d_graph":
        camera = {"trans_cam_to_img": np.array([[[700, 0, 60], [0, 700, 40], [0, 0, 1]]], np.float32)}
        camera["down_ratios"] = np.full((1, 2), 4, np.float32)
        return [Run(camera | {"images": pictures.blobs(rng, 1, *size)}) for size in ((96, 128), (64, 160))]
    if name == "fit_a_line":
        return [Run({"x": rng.normal(0, 1, (batch, 13)).astype(np.float32)}) for batch in (4, 1)]
    if name == "ifelse_pir":
        return [Run({"0": np.array(a, np.int64), "1": np.array(b, np.int64)}) for a, b in ((1, 5), (0, 7))]
    if name == "rumor_lstm":
        lods = [np.array([0, 20, 23, 40]), np.array([0, 9])]
        return [Run({"words": rng.integers(0, 4410, (lod[-1], 1))}, {"words": lod}) for lod in lods]
    if name == "serving_lac_graph":
        lods = [np.array([0, 20, 23, 40]), np.array([0, 9])]
        return [Run({"word": rng.integers(0, 20940, (lod[-1], 1))}, {"word": lod}) for lod in lods]
    if name == "sketch2wireframe_graph":
        infos = [np.array([[*size, 1]], np.float32) for size in ((128, 160), (96, 128))]
        images = [pictures.blobs(rng, 1, *map(int, info[0, :2])) for info in infos]
        return [Run({"image": x, "im_info": i, "im_shape": i}) for x, i in zip(images, infos, strict=True)]
    if name == "lac_graph":
        lengths = [np.array([16, 9, 12]), np.array([7])]
        return [Run({"token_ids": rng.integers(0, 58224, (len(n), n.max())), "length": n}) for n in lengths]
    raise KeyError(f"no inputs are defined for {name}")


def add_weights(name: str, folder: Path, program: Path) -> None:
    """Raises the filters' gain until the input shows in the output.

    The last steps are small, since a little more makes a model so chaotic that Paddle disagrees with itself
    when the input changes in its last bit.
    """
    parameters = (weights.pir_parameters if program.suffix == ".json" else weights.legacy_parameters)(program)
    path = folder / "params" if program.name == "__model__" else program.with_suffix(".pdiparams")
    gain = 0.9
    while gain < 4:
        weights.write_weights(path, parameters, gain)
        predictor = Predictor(folder)
        least = min(map(variation, predictor.answer(runs_for(name, predictor.input_names())[0]).outputs))
        if least > 0.03:
            return
        gain *= 1.2 if least < 1e-5 else 1.06 if least < 5e-4 else 1.02
    raise RuntimeError(f"no gain makes the outputs of {name} vary")


def name_fused_convolutions(path: Path) -> None:
    """Under the name conv2d, Paddle 2.6 ignores the bias and activation that earlier releases fused."""
    program = paddle.base.core.ProgramDesc(path.read_bytes())
    for op in map(program.block(0).op, range(program.block(0).op_size())):
        if op.type() == "conv2d" and "Bias" in op.input_names() and op.input("Bias"):
            op.set_type("fused_conv2d")
            path.write_bytes(program.serialize_to_string())


def make(source: Path, folder: Path) -> list[Run]:
    for file in source.iterdir():
        shutil.copyfile(file, folder / file.name)
    for program in folder.glob("*.pdmodel"):
        name_fused_convolutions(program)
    if source.name.endswith("_graph"):
        add_weights(source.name, folder, next(folder.iterdir()))
    predictor = Predictor(folder)
    runs = [predictor.answer(run) for run in runs_for(source.name, predictor.input_names())]
    for program in source.glob("*.pdmodel"):
        shutil.copyfile(program, folder / program.name)
    return runs
