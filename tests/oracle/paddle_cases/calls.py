"""A case for each public function and layer of Paddle, from the first call in its documentation."""

import contextlib
import doctest
import importlib
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import paddle

from .case import Array, Run
from .export import Function, Wrapper, export

MODULES = """paddle paddle.nn paddle.nn.functional paddle.linalg paddle.fft paddle.signal paddle.vision.ops
    paddle.geometric paddle.audio.features paddle.audio.functional paddle.incubate.nn.functional"""


def public_calls() -> Iterator[str]:
    """An in-place form, such as `add_`, exports as the plain one does."""
    for path in MODULES.split():
        module = importlib.import_module(path)
        for name in sorted(set(module.__all__)):
            item = getattr(module, name, None)
            is_layer = inspect.isclass(item) and issubclass(item, paddle.nn.Layer)
            if (is_layer or inspect.isroutine(item)) and not name.endswith("_"):
                yield f"{path}.{name}"


@dataclass
class Call(BaseException):
    """Raised to leave the example as soon as it has made its call."""

    arguments: Any
    keywords: Any


def stop(*arguments: Any, **keywords: Any) -> None:
    raise Call(arguments, keywords)


def first_call(module: Any, name: str) -> Call:
    """For a layer, its first argument is the layer."""
    item = getattr(module, name)
    examples = doctest.DocTestParser().get_examples(re.sub("# *doctest:.*", "", inspect.getdoc(item) or ""))
    scope = {"paddle": paddle, "np": np}
    paddle.seed(1)
    np.random.seed(1)
    # An example may call the function by another of its names.
    names: dict[str, Any] = {alias: stop for alias, other in vars(module).items() if other is item}
    with (
        mock.patch.object(item, "forward", stop)
        if inspect.isclass(item)
        else mock.patch.multiple(module, **names)
    ):
        try:
            for example in examples:
                with contextlib.suppress(Exception):  # such as choosing a GPU
                    exec(example.source, scope)
        except Call as call:
            return call
    raise LookupError("no example calls it")


def is_tensor(value: Any) -> bool:
    return isinstance(value, paddle.Tensor)


def eager_outputs(forward: Function, layers: list[Any], sample: list[Array]) -> list[Array]:
    return [result.numpy() for result in forward(*layers, *map(paddle.to_tensor, sample))]


def make(path: str, folder: Path) -> list[Run]:
    """The tensors among the call's arguments become inputs."""
    module_path, _, name = path.rpartition(".")
    module = importlib.import_module(module_path)
    call = first_call(module, name)
    is_layer = inspect.isclass(getattr(module, name))
    function = call.arguments[0] if is_layer else getattr(module, name)
    nest = [list(call.arguments[is_layer:]), call.keywords]
    leaves = paddle.utils.flatten(nest)
    places = [place for place, leaf in enumerate(leaves) if is_tensor(leaf)]

    def forward(*given: Any) -> Any:
        inputs = dict(zip(places, given[is_layer:], strict=False))
        filled = [inputs.get(place, leaf) for place, leaf in enumerate(leaves)]
        arguments, keywords = paddle.utils.pack_sequence_as(nest, filled)
        results = paddle.utils.flatten([function(*arguments, **keywords)])
        tensors = [result for result in results if hasattr(result, "shape")]
        return tensors if places or not tensors else [*tensors, given[-1] * 2]

    # Paddle exports no program without an input, which must be used.
    sample = [leaves[place].numpy() for place in places] or [np.zeros(1, np.float32)]
    if module_path == "paddle.audio.features":
        # The examples' pure tone leaves most frequencies to the rounding of f32, whose logarithm they take.
        sample[0] = sample[0] + np.random.normal(0, 0.01, sample[0].shape).astype(sample[0].dtype)
    wrapper = Wrapper(paddle.jit.not_to_static(forward), [function] * is_layer)
    try:
        runs = export(wrapper, [sample, sample], folder)
    except Exception:
        if not list(folder.glob("model.*")):
            raise
        # Paddle's predictor takes and gives no complex numbers, but such an export stands.
        inputs = {f"x{place}": value for place, value in enumerate(sample)}
        runs = [Run(inputs, {}, eager_outputs(forward, [function] * is_layer, sample)) for _ in range(2)]
        if not any(map(np.iscomplexobj, [*sample, *runs[0].outputs])):
            raise
    if not runs[0].outputs:
        raise LookupError("it gives no tensor")
    return runs
