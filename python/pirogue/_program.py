from __future__ import annotations

import html
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np

from pirogue import _core
from pirogue._error import Error
from pirogue._report import Report
from pirogue._types import (
    Mesh,
    MeshLike,
    Path,
    TensorType,
    bytes_of,
    choose,
    core_dtype,
    core_mesh,
    core_shape,
    dtype_of,
    mesh_of,
    names_of,
)
from pirogue._values import Sequences, to_core

Precision: TypeAlias = Literal["f32", "tf32", "f16", "bf16"]
WeightFormat: TypeAlias = Literal["bf16", "f16", "int8", "int4"]
Order: TypeAlias = Literal["1f1b", "gpipe"]


def _named_types(types: list[tuple[str, _core.TensorType]]) -> dict[str, TensorType]:
    return {name: TensorType(dtype_of(one.dtype), tuple(one.shape)) for name, one in types}


class Program:
    """A tensor program with its meshes, annotations and weights. `load`, `parse` and `Builder` make one.

    A copy, and a session that has been made of it, share its weights and are not changed by later edits.
    """

    def __init__(self, core: _core.Program) -> None:
        self._core = core  # an edit replaces it, so other threads can go on with the one that they have

    @property
    def _info(self) -> _core.ProgramInfo:
        return _core.describe(self._core, {})

    def copy(self) -> Program:
        """One that can be edited apart."""
        return Program(self._core)

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> Program:
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise Error("a Program cannot be pickled; save it, and give the other process its path")

    @property
    def inputs(self) -> dict[str, TensorType]:
        """The type of each input, in the program's order."""
        return _named_types(self._info.inputs)

    @property
    def outputs(self) -> dict[str, TensorType]:
        """The type of each output, in the order in which a run gives them."""
        return _named_types(self._info.outputs)

    @property
    def parameters(self) -> dict[str, TensorType]:
        """The type of each weight."""
        return _named_types(self._info.parameters)

    @property
    def parameter_bytes(self) -> int:
        """The size of the weights."""
        return self._info.parameter_bytes

    @property
    def op_counts(self) -> dict[str, int]:
        """How many ops it has of each kind."""
        return self._info.op_counts

    @property
    def meshes(self) -> list[Mesh]:
        """Those that it declares."""
        return [mesh_of(mesh) for mesh in self._info.meshes]

    def output_types(self, inputs: Mapping[str, Any]) -> dict[str, TensorType]:
        """The outputs' types for these inputs, each an array or a tuple of sizes. Nothing is run."""
        return _named_types(_core.describe(self._core, self._input_types(inputs)).outputs)

    def text(self) -> str:
        """The text form."""
        return self._core.text()

    def save(self, path: Path) -> None:
        """Writes the form that the extension names: .pir, or .pirb with the weights."""
        self._core.save(path)

    def load_weights(self, weights: Path | Mapping[str, Any]) -> None:
        """Gives the parameters values: arrays by name, a file or folder as `--params` takes it, or "random".

        Arrays are copied, and files are mapped. "random" fills only the parameters that have no value.
        """
        if isinstance(weights, Mapping):
            dtypes = {name: one.dtype for name, one in self.parameters.items()}
            values = {
                name: to_core(f"the weight '{name}'", value, dtypes.get(name), copy=True)
                for name, value in weights.items()
            }
            self._core = self._core.with_weight_values(values)
        elif weights == "random":
            self._core = _core.with_random_weights(self._core)
        else:
            self._core = self._core.with_weights(weights)

    def add_mesh(self, mesh: MeshLike) -> None:
        """Declares a mesh, on which `shard` and `auto` then work."""
        core = core_mesh(mesh)
        axes = ", ".join(f"{name} = {size}" for name, size in core.axes.items())
        self.apply_plan(f"mesh @{core.name} = [{axes}] ranks {core.ranks}", "the mesh")

    def shard(self, pattern: str, dims: str, mesh: MeshLike | None = None) -> None:
        """Annotates the inputs, parameters and values whose names match the glob `pattern`.

        `dims` is written as in the text form: "[dp, _]". Without a `mesh`, it is on the program's only one,
        or on the one that it names: "@second[tp, _]".
        """
        if not isinstance(dims, str):
            raise Error(f"a sharding is text, as in '[dp, _]', not {dims!r}")
        meshes = self._info.meshes if mesh is None else [core_mesh(mesh)]
        if not meshes:
            raise Error(f"the program has no mesh on which to shard '{pattern}'; give one, as in mesh='dp=2'")
        named = re.match(r"\s*@(\w+)", dims)
        fitting = [one for one in meshes if named is None or one.name == named[1]]
        if len(fitting) != 1:
            raise Error(f"'{dims}' must name one of the meshes {', '.join('@' + one.name for one in meshes)}")
        self._core = self._core.with_sharding(pattern, fitting[0], dims[named.end() if named else 0 :])

    def apply_plan(self, text: str, source: str = "<plan>") -> None:
        """Adds the meshes, annotations and schedule of a plan's text. `source` names it in errors."""
        self._core = self._core.with_plan(text, source)

    def set_schedule(
        self,
        *,
        micro_batches: int | None = None,
        order: Order | None = None,
        zero: int | None = None,
        recompute: str | Iterable[str] | None = None,
    ) -> None:
        """Replaces those parts of its schedule that are given. None of them changes the result."""
        schedule = self._core.schedule()
        if micro_batches is not None:
            schedule.micro_batches = micro_batches
        if order is not None:
            schedule.order = choose(_core.Order, "the schedule", order)
        if zero is not None:
            schedule.zero = zero
        if recompute is not None:
            schedule.recompute = names_of(recompute)
        self._core = self._core.with_schedule(schedule)

    def narrow_weights(self, weights: WeightFormat, *, now: bool = False) -> Program:
        """A new program, with the weights of its products and embeddings in that format.

        A session narrows them as it reads them. Ask for it `now` if the program is to be saved.
        """
        return Program(_core.narrow_weights(self._core, choose(_core.WeightFormat, "weights", weights), now))

    def minimize(
        self,
        loss: str,
        optimizer: str = "adam",
        *,
        train: str | Iterable[str] = (),
        clip_norm: float = 0,
        learning_rate_input: str = "",
    ) -> Program:
        """A new program, of which each run is one training step on the output `loss`.

        `optimizer` is written as for `--optimizer`: "sgd", or "adamw:lr=1e-4,weight_decay=0.1". `train` has
        globs for the parameters to train, by default all; each becomes a state of its name. `clip_norm`
        bounds the gradients' global norm. `learning_rate_input` names a new input that gives each step's
        rate.
        """
        if not isinstance(optimizer, str):
            raise Error(f"an optimizer is text, as in 'adam:lr=0.01', not {optimizer!r}")
        return Program(
            _core.minimize(self._core, loss, optimizer, names_of(train), clip_norm, learning_rate_input)
        )

    def auto(
        self,
        mesh: MeshLike | int = 0,
        inputs: Mapping[str, Any] | None = None,
        *,
        stages: int = 0,
        memory_limit: int | str = 0,
        cluster: Path = "",
    ) -> Plan:
        """Searches for the sharding that runs soonest, on a mesh, a number of ranks, or its own mesh.

        `inputs` has an array or a tuple of sizes for each input whose sizes vary. `stages` cuts it into a
        pipeline, `memory_limit` is for each rank, and `cluster` is a file that describes the machines.
        """
        shapes = {name: one.shape for name, one in self._input_types(inputs).items()}
        found = _core.auto_plan(
            self._core,
            int(mesh) if isinstance(mesh, int | np.integer) else core_mesh(mesh),
            shapes,
            bytes_of("memory_limit", memory_limit),
            os.fspath(cluster),
            stages,
        )
        return Plan(Program(found.program), found.text, found.seconds, found.memory)

    def report(self, inputs: Mapping[str, Any] | None = None, *, precision: Precision = "f32") -> Report:
        """Its shardings and moves for these inputs, each an array or a tuple of sizes.

        It needs no weights.
        """
        options = _core.CompileOptions()
        options.precision = choose(_core.Precision, "precision", precision)
        return Report(_core.ShardedProgram(self._core, self._input_types(inputs), options))

    def rank_program(self, rank: int, inputs: Mapping[str, Any] | None = None) -> Program:
        """What one rank runs for these inputs, with only its shards of the weights."""
        return Program(self.report(inputs)._core.rank_program(rank))

    def _input_types(self, inputs: Mapping[str, Any] | None) -> dict[str, _core.TensorType]:
        declared, types = self.inputs, {}
        for name, given in (inputs or {}).items():
            if name not in declared:
                raise Error(f"there is no input '{name}'; there are: {', '.join(declared)}")
            # Data of one dim cannot be a shape, unless the input has one dim too.
            is_shape = isinstance(given, tuple) or (
                isinstance(given, list) and np.ndim(given) == 1 != len(declared[name].shape)
            )
            shape = given if is_shape else np.shape(given)
            types[name] = _core.TensorType(
                core_dtype(declared[name].dtype),
                core_shape(shape),
                given.lod if isinstance(given, Sequences) else [],
            )
        return types

    def __repr__(self) -> str:
        return self._info.text().rstrip()

    def _repr_html_(self) -> str:
        summary = f"<pre>{html.escape(repr(self))}</pre>"
        if not self.meshes:
            return summary
        try:
            return summary + self.report()._repr_html_()
        except Error as error:
            return f"{summary}<p>To draw it, call <code>report(inputs)</code>: {html.escape(str(error))}</p>"


@dataclass(frozen=True)
class Plan:
    """What `Program.auto` has found."""

    program: Program
    """With the mesh, and the plan's annotations beside its own."""
    text: str
    """As `Program.apply_plan` and `--plan` read it."""
    seconds: float
    """The predicted time of a run."""
    memory: int
    """The predicted bytes on the fullest rank."""


def load(path: Path) -> Program:
    """Reads a .pir, a .pirb, or a Paddle model's file, folder or prefix, with the weights beside it."""
    return Program(_core.Program.load(path))


def parse(text: str, source: str = "<text>") -> Program:
    """Reads the text form. `source` names it in errors."""
    return Program(_core.Program.parse(text, source))
