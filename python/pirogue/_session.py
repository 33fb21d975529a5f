from __future__ import annotations

import contextlib
import copy
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np

from pirogue import _core, _options
from pirogue._error import Error
from pirogue._job import Job
from pirogue._program import Order, Precision, Program, WeightFormat, load
from pirogue._results import CheckResult, Profile
from pirogue._tensors import DeviceTensor, ShardedTensor, wrap
from pirogue._types import Array, MeshLike, Path, bytes_of, choose, core_dtype, dtype_of
from pirogue._values import core_input, from_core, resolved, to_core

_RANDOM_KEY = "pirogue.random_key"


class _Process:
    """Stands for this process, until it is the child of a fork.

    To ask the system would add a tenth to a call.
    """

    current = object()


os.register_at_fork(after_in_child=lambda: setattr(_Process, "current", object()))


def _has_states(core: _core.Session) -> bool:
    return any(name != _RANDOM_KEY for name in core.state_names())


def _shapes_of(inputs: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(np.shape(value)) for name, value in inputs.items()}


class Session:
    """Runs a program, and holds its working memory and its states.

    An input is a NumPy array, anything that gives one or speaks DLPack, or a `ShardedTensor`. It is read
    where it lies if it is contiguous and has the input's element type, and is otherwise converted, if that
    loses no more than rounding. Outputs are the caller's: no later run changes them, and they outlast the
    session.

    Threads that share a session take turns. To run side by side, give each a `clone`. A run releases the GIL,
    and Ctrl-C stops it between two ops. A run that updates states first finishes, unless Ctrl-C comes again.
    """

    def __init__(
        self,
        program: Program | Path,
        *,
        params: _options.Weights | Iterable[_options.Weights] = (),
        mesh: MeshLike | None = None,
        shard: Mapping[str, str] | None = None,
        plan: Path | None = None,
        auto: bool = False,
        ranks: int = 0,
        stages: int = 0,
        memory_limit: int | str = 0,
        cluster: Path = "",
        input_shapes: Mapping[str, Iterable[int]] | None = None,
        minimize: str | None = None,
        optimizer: str | None = None,
        train: str | Iterable[str] = (),
        clip_norm: float = 0,
        zero: int | None = None,
        recompute: str | Iterable[str] | None = None,
        micro_batches: int | None = None,
        schedule: Order | None = None,
        weights: WeightFormat | None = None,
        device: Literal["cpu", "cuda"] = "cpu",
        precision: Precision = "f32",
        reference_kernels: bool = False,
        threads: int = 0,
        timeout: float = 600,
        cache_bytes: int | str | None = None,
        seed: int = 0,
        load_state: Path | None = None,
        no_mpi: bool = False,
    ) -> None:
        """Takes a program or its path, and the options of `pir-run` as keywords.

        `program` is left as it is.

        params: weights, as `Program.load_weights` takes them, or a list of such.
        mesh, shard, plan: a mesh such as "dp=2,tp=2", shardings by glob such as {"x": "[dp, _]"}, and a
            plan's file.
        auto, ranks, stages, memory_limit, cluster: search for the sharding, as `Program.auto` does.
        input_shapes: those to search for, by name. By default they are those of the first run.
        minimize, optimizer, train, clip_norm: make each run a training step, as `Program.minimize` does.
        zero, recompute, micro_batches, schedule: as `Program.set_schedule` takes them.
        weights: the format in which the weights of products and embeddings are held.
        device, precision: what runs it, and in which arithmetic its f32 products are done.
        reference_kernels: run the plain kernels, and fuse nothing.
        threads: the total over all ranks; by default one a core.
        timeout: the seconds for which a rank waits for another; 0 is for ever.
        cache_bytes: about how much is kept of what was compiled for other input shapes.
        seed: of the random ops that have no seed of their own.
        load_state: a checkpoint to start from.
        no_mpi: run the ranks as threads, even under mpirun.
        """
        if minimize is None:
            _options.refuse_without("minimize", optimizer=optimizer, train=train, clip_norm=clip_norm)
        if not auto:
            _options.refuse_without(
                "auto=True",
                ranks=ranks,
                stages=stages,
                memory_limit=memory_limit,
                cluster=cluster,
                input_shapes=input_shapes,
            )
        if ranks and mesh is not None:
            raise Error("ranks chooses a mesh, so give either it or mesh")
        if not isinstance(shard, Mapping | None):
            raise Error(f"shard has a sharding for each glob, as in {{'x': '[dp, _]'}}, not {shard!r}")
        self._options = _options.compile_options(
            device=choose(_core.Device, "device", device),
            precision=choose(_core.Precision, "precision", precision),
            reference_kernels=bool(reference_kernels),
            threads=threads,
            timeout=timeout,
            cache_bytes=None if cache_bytes is None else bytes_of("cache_bytes", cache_bytes),
        )

        program = program.copy() if isinstance(program, Program) else load(program)
        _options.add_weights(program, params)
        if mesh is not None:
            _options.add_mesh(program, mesh)
        if plan is not None:
            _options.add_plan(program, plan)
        if minimize is not None:
            # A state takes its sharding from what is annotated by now.
            shard = _options.shard_what_is_there(program, shard or {})
            program = program.minimize(minimize, optimizer or "adam", train=train, clip_norm=clip_norm)
        for pattern, dims in (shard or {}).items():
            program.shard(pattern, dims)
        if weights is not None:
            program = program.narrow_weights(weights)
        if "set_state" not in program.op_counts:
            _options.refuse_without("minimize, or a program that trains", zero=zero)
        if "grad" not in program.op_counts:
            _options.refuse_without("minimize, or a program that takes gradients", recompute=recompute)
        if not (ranks or stages or program.meshes):
            _options.refuse_without("mesh or ranks", auto=auto)
        if (zero, recompute, micro_batches, schedule) != (None, None, None, None):
            program.set_schedule(micro_batches=micro_batches, order=schedule, zero=zero, recompute=recompute)

        self._program = program
        self._search: dict[str, Any] | None = (
            {
                "mesh": ranks or (0 if program.meshes else stages),
                "stages": stages,
                "memory_limit": bytes_of("memory_limit", memory_limit),
                "cluster": cluster,
            }
            if auto
            else None
        )
        self._dtypes = {name: core_dtype(one.dtype) for name, one in program.inputs.items()}
        self._seed, self._first_states, self._no_mpi = _options.checked_seed(seed), load_state, no_mpi
        self._job: Job | None = None
        self._model: _core.Model | None = None
        self._begin_life()
        if not auto or input_shapes or all(-1 not in one.shape for one in program.inputs.values()):
            self._start({name: tuple(shape) for name, shape in (input_shapes or {}).items()})

    @property
    def program(self) -> Program:
        """The program as it runs, with all that the options have done to it."""
        return self._program.copy()

    @property
    def plans_compiled(self) -> int:
        """How many executables it and its clones have compiled: one for each new set of input shapes."""
        return 0 if self._model is None else self._model.plans_compiled

    def run(self, inputs: Mapping[str, Any] | None = None) -> list[Any]:
        """Takes the inputs by name, and returns the outputs as NumPy arrays, in the order of
        `program.outputs`.

        An output with sequence offsets is a `Sequences`, and others may be `SelectedRows` or a `TensorList`.
        """
        given = inputs if type(inputs) is dict else self._by_name(inputs)
        if self._process is not _Process.current:
            self._adopt_after_fork()
        with self._lock:
            self._is_fresh = False
            return (self._core or self._start(_shapes_of(given))).run(given)

    def run_sharded(self, inputs: Mapping[str, Any] | None = None) -> list[ShardedTensor]:
        """Like `run`, with each output left as the ranks hold it."""
        with self._in_use(inputs) as core:
            return [wrap(ShardedTensor, one) for one in core.run_sharded(self._core_inputs(inputs))]

    def run_on_device(self, inputs: Mapping[str, Any] | None = None, stream: int = 0) -> list[DeviceTensor]:
        """Like `run` on CUDA, with the outputs left on the GPU.

        An input may be any contiguous DLPack tensor on one.

        It first waits for the work on the CUDA `stream`, and the outputs are complete when it returns.
        """
        tensors = {
            name: _core.DeviceTensor.view(resolved(value)) or core_input(name, value, self._dtypes.get(name))
            for name, value in self._by_name(inputs).items()
        }
        with self._in_use(inputs) as core:
            return [wrap(DeviceTensor, one) for one in core.run_on_device(tensors, stream)]

    def prepare(self, inputs: Mapping[str, Any] | None = None) -> None:
        """Compiles for these inputs' shapes now, so that the first run does not have to."""
        with self._in_use(inputs, changes=False) as core:
            core.prepare(self._core_inputs(inputs))

    def check(
        self, inputs: Mapping[str, Any] | None = None, *, steps: int = 1, tolerance: float | None = None
    ) -> CheckResult:
        """Compares the program's first `steps` runs with those of one rank on the plain kernels, as `--check`
        does.

        They are runs of another session, so this one's states stay as they are.
        """
        if steps < 1:
            raise Error(f"steps must be 1 or more, not {steps}")
        with self._in_use(inputs, changes=False):
            model = self._model
        assert model is not None
        result = _core.check(
            model, _core.Session(model, self._dtypes), self._core_inputs(inputs), tolerance, self._seed, steps
        )
        return CheckResult(result.passed, result.max_abs_error, result.message, result.notes)

    def profile(self, inputs: Mapping[str, Any] | None = None, *, runs: int = 5) -> Profile:
        """Warms up, and then times each op in some runs. They change the states as any other run does."""
        with self._in_use(inputs) as core:
            return Profile(_core.record(core, self._core_inputs(inputs), runs))

    def clone(self) -> Session:
        """Another session, with states and threads of its own, that shares the weights and what is compiled.

        It starts with a copy of this one's states. Each has `threads` threads, so divide the cores among
        them.
        """
        with self._in_use(changes=False) as core:
            clone = copy.copy(self)
            clone._begin_life()
            theirs = clone._start({})
            for name in [] if self._is_fresh else core.state_names():
                theirs.set_state(name, core.state(name))
            clone._is_fresh, clone._has_states = self._is_fresh, self._has_states
        return clone

    def state_names(self) -> list[str]:
        """Those of the values that stay between runs, such as trained parameters."""
        with self._in_use(changes=False) as core:
            return core.state_names()

    def state(self, name: str) -> Array:
        """A copy of a state, as a global array."""
        with self._in_use(changes=False) as core:
            value: Array = from_core(core.state(name)).copy()
        return value

    def set_state(self, name: str, value: Any) -> None:
        """Sets a state.

        A name that starts with "extra." needs none: it is just kept, and saved with the others.
        """
        with self._in_use() as core:
            declared = (
                dtype_of(core.state(name).dtype)
                if name in core.state_names() and not name.startswith("extra.")
                else None
            )
            core.set_state(name, to_core(f"the state '{name}'", value, declared))
            self._has_states = True

    def save_state(self, path: Path) -> None:
        """Writes every state as one .safetensors file, which loads on any mesh.

        It appears whole or not at all.
        """
        with self._in_use(changes=False) as core:
            core.save_state(path)

    def load_state(self, path: Path) -> None:
        """Goes on from a file that `save_state` or `--save-state` wrote."""
        with self._in_use() as core:
            core.load_state(path)
            self._has_states = _has_states(core)

    def reset_state(self) -> None:
        """Sets every state back to the program's first value, and starts the random numbers again."""
        with self._in_use() as core:
            core.reset_state()
            self._is_fresh = True

    def set_seed(self, seed: int) -> None:
        """Starts the random numbers again from `seed`. The processes of a job must give the same."""
        with self._in_use() as core:
            core.set_seed(_options.checked_seed(seed))
            self._seed = seed

    def bytes_received(self) -> list[int]:
        """What each rank received from the others in the last run."""
        with self._in_use(changes=False) as core:
            return core.bytes_received()

    def memory_bytes(self) -> list[int]:
        """What each rank holds after a run: its weights, states, inputs, outputs and working memory."""
        with self._in_use(changes=False) as core:
            return core.memory_bytes()

    def _begin_life(self) -> None:
        self._process = _Process.current
        self._lock = threading.RLock()
        self._core: _core.Session | None = None
        self._has_states = False
        self._is_fresh = True  # its states are as they started

    def _start(self, shapes: Mapping[str, tuple[int, ...]]) -> _core.Session:
        if self._search is not None:
            if any(-1 in one.shape and name not in shapes for name, one in self._program.inputs.items()):
                raise Error(
                    "auto=True needs the inputs' sizes: run once before this call, or give input_shapes"
                )
            self._program = self._program.auto(inputs=shapes, **self._search).program
            self._search = None
        if self._model is None:
            self._job = None if self._no_mpi or self._program._info.ranks == 1 else Job.launched()
            make = _core.Model if self._job is None else self._job._core.compile
            self._model = make(self._program._core, self._options)
        core = _core.Session(self._model, self._dtypes)
        core.set_seed(self._seed)
        if self._first_states is not None:
            core.load_state(self._first_states)
            self._first_states, self._is_fresh = None, False
        self._has_states = _has_states(core)
        if self._has_states:
            core.finish_interrupted_runs()
        self._core = core
        return core

    def _adopt_after_fork(self) -> None:
        if self._job is not None or self._options.device is not _core.Device.cpu:
            raise Error("a session on CUDA or MPI cannot be used after a fork; make it in the new process")
        if self._has_states and not self._is_fresh:
            raise Error(
                "this session's states have stayed in the process that forked; make a session in the "
                "new process, and pass them with save_state and load_state"
            )
        self._model = None  # a thread that is gone may have been compiling
        self._begin_life()

    @contextlib.contextmanager
    def _in_use(
        self, inputs: Mapping[str, Any] | None = None, changes: bool = True
    ) -> Iterator[_core.Session]:
        if self._process is not _Process.current:
            self._adopt_after_fork()
        with self._lock:
            self._is_fresh &= not changes
            yield self._core or self._start(_shapes_of(self._by_name(inputs)))

    def _by_name(self, inputs: Mapping[str, Any] | None) -> dict[str, Any]:
        if inputs is not None and not isinstance(inputs, Mapping):
            example = ", ".join(f"{name!r}: ..." for name in self._dtypes)
            raise Error(f"give the inputs by name, as in {{{example}}}, not as {type(inputs).__name__}")
        return dict(inputs or {})

    def _core_inputs(self, inputs: Mapping[str, Any] | None) -> dict[str, Any]:
        return {
            name: core_input(name, value, self._dtypes.get(name))
            for name, value in self._by_name(inputs).items()
        }
