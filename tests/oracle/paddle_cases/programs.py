"""Small programs, which take ops through Paddle's exporter in the forms that real models give them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from .case import Array, Run
from .export import Function, Wrapper, export

Tensor = Any
PROGRAMS: dict[str, tuple[Function, list[str], Callable[[], list[Any]]]] = {}


def program(inputs: str, layers: Callable[[], list[Any]] = list) -> Callable[[Function], Function]:
    """Registers a function of the `layers` and then of inputs such as "f32 n 4, i64<9 n".

    `n` and `m` are dynamic dims, and "<9" gives integers from 0 to 8.
    """
    specs = inputs.split(", ")

    def register(function: Function) -> Function:
        PROGRAMS[function.__name__] = (function, specs, layers)
        return function

    return register


def append_op(kind: str, inputs: dict[str, Any], outputs: str = "Out", **attrs: Any) -> Tensor:
    """Adds an op to a ProgramDesc, for those that Python's API does not offer. Returns its first output."""
    helper = paddle.base.layer_helper.LayerHelper(kind)
    made = {slot: helper.create_variable_for_type_inference("float32") for slot in outputs.split()}
    helper.append_op(type=kind, inputs=inputs, outputs=made, attrs=attrs)
    return next(iter(made.values()))


def sample(spec: str, sizes: dict[str, int], rng: np.random.Generator) -> Array:
    kind, *dims = spec.split()
    shape = [sizes[dim] if dim in sizes else int(dim) for dim in dims]
    kind, _, limit = kind.partition("<")
    values = rng.integers(0, int(limit), shape) if limit else rng.normal(0, 1, shape)
    return np.asarray(values, {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i64": np.int64}[kind])


def make(name: str, folder: Path) -> list[Run]:
    function, inputs, layers = PROGRAMS[name]
    rng = np.random.default_rng(3)
    with paddle.utils.unique_name.guard():
        wrapper = Wrapper(function, layers())
        for key, weight in wrapper.state_dict().items():
            positive = key.endswith("_variance") or ("norm" in key and key.endswith("weight"))
            values = rng.uniform(0.5, 1.5, weight.shape) if positive else rng.normal(0, 0.3, weight.shape)
            weight.set_value(values.astype(np.float32))
        runs = [{"n": 3, "m": 6}, {"n": 2, "m": 9}]
        made = export(wrapper, [[sample(spec, sizes, rng) for spec in inputs] for sizes in runs], folder)
    if name.startswith("quantised"):
        # Paddle 3's predictor deletes each pair of quantisers, where its layers round.
        for run in made:
            run.outputs = [function(*wrapper.parts, *map(paddle.to_tensor, run.inputs.values())).numpy()]
    return made
