"""The models of paddle.vision.models, with weights under which their outputs depend on their inputs."""

from pathlib import Path
from typing import Any

import numpy as np
import paddle

from . import pictures
from .case import Array, Run
from .export import Wrapper, export

# The smallest side that an architecture takes, where 64 is too small.
SIDES = {"alexnet": 224, "googlenet": 224, "inception_v3": 107, "LeNet": 28}


def initialise(model: Any, pixels: Array, rng: np.random.Generator) -> None:
    """He's initialisation, and batch norms that have seen `pixels`, as a trained model's have seen data."""
    for layer in model.sublayers():
        kind = type(layer).__name__
        if kind in ("Conv2D", "Linear"):
            shape = layer.weight.shape
            fan_in = shape[0] if kind == "Linear" else np.prod(shape[1:])
            layer.weight.set_value((rng.random(shape, np.float32) - 0.5) * float(np.sqrt(24 / fan_in)))
        elif kind.startswith("BatchNorm"):
            layer.weight.set_value(rng.uniform(0.4, 0.8, layer.weight.shape).astype(np.float32))
            layer._momentum = 0.0
        if getattr(layer, "bias", None) is not None:
            centre = 0.5 if kind.startswith("BatchNorm") else 0.0
            layer.bias.set_value(rng.normal(centre, 0.1, layer.bias.shape).astype(np.float32))
    if any(type(layer).__name__.startswith("BatchNorm") for layer in model.sublayers()):
        with paddle.no_grad():
            model(paddle.to_tensor(pixels))


def classify(model: Any, pixels: Any) -> Any:
    return model(pixels)


def make(name: str, folder: Path) -> list[Run]:
    rng = np.random.default_rng(2)
    paddle.seed(2)
    side = SIDES.get(name, 64)
    pixels = pictures.blobs(rng, 5, side, side)[:, : 1 if name == "LeNet" else 3].copy()
    model = getattr(paddle.vision.models, name)()
    initialise(model, pixels, rng)
    return export(Wrapper(classify, [model]), [[pixels[:4]], [pixels[4:]]], folder)
