# The binding in python/src. include/pirogue/ says what each call does.

import enum
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy.typing as npt

_Place: TypeAlias = tuple[str, int]
_Path: TypeAlias = str | os.PathLike[str]
_Inputs: TypeAlias = Mapping[str, Tensor | ShardedTensor]

class DType(enum.Enum):
    f32 = 0
    f64 = 1
    f16 = 2
    bf16 = 3
    i64 = 4
    i32 = 5
    i16 = 6
    i8 = 7
    u8 = 8
    bool = 9
    c64 = 10
    c128 = 11

class Device(enum.Enum):
    cpu = 0
    cuda = 1

class Precision(enum.Enum):
    f32 = 0
    tf32 = 1
    f16 = 2
    bf16 = 3

class WeightFormat(enum.Enum):
    bf16 = 0
    f16 = 1
    int8 = 2
    int4 = 3

Order = enum.Enum("Order", ["1f1b", "gpipe"])

class Tensor:
    dtype: DType
    shape: Sequence[int]
    lod: Sequence[Sequence[int]]
    is_selected_rows: bool
    rows: Sequence[int]
    height: int
    is_list: bool
    items: Sequence[Tensor]
    @staticmethod
    def view(array: object, /) -> Tensor | None: ...
    @staticmethod
    def selected_rows(values: Tensor, rows: Sequence[int], height: int, /) -> Tensor: ...
    @staticmethod
    def list(dtype: DType, items: Sequence[Tensor], /) -> Tensor: ...
    def as_bf16(self) -> Tensor: ...
    def with_lod(self, lod: Sequence[Sequence[int]], /) -> Tensor: ...
    def numpy(self) -> npt.NDArray[Any]: ...

class DeviceTensor:
    dtype: DType
    shape: list[int]
    gpu: int
    def __init__(self, tensor: Tensor, gpu: int, /) -> None: ...
    @staticmethod
    def view(array: object, /) -> DeviceTensor | None: ...
    def to_host(self) -> Tensor: ...
    def exported(self) -> Any: ...

class Mesh:
    axes: dict[str, int]
    ranks: list[int]
    name: str
    def __init__(self, axes: Sequence[tuple[str, int]], ranks: Sequence[int], name: str, /) -> None: ...
    @staticmethod
    def parse(text: str, name: str, /) -> Mesh: ...

class ShardedTensor:
    dtype: DType
    shape: list[int]
    mesh: Mesh
    dims: str
    def __init__(self, tensor: Tensor, mesh: Mesh, dims: str, /) -> None: ...
    def local(self, rank: int, /) -> Tensor: ...
    def local_shape(self, rank: int, /) -> list[int]: ...
    def reshard(self, mesh: Mesh, dims: str, /) -> ShardedTensor: ...
    def gather(self) -> Tensor: ...

class Schedule:
    micro_batches: int
    order: Order
    zero: int
    recompute: list[str]

class Program:
    @staticmethod
    def load(path: _Path, /) -> Program: ...
    @staticmethod
    def parse(text: str, source: str, /) -> Program: ...
    def save(self, path: _Path, /) -> None: ...
    def text(self) -> str: ...
    def schedule(self) -> Schedule: ...
    def with_weights(self, path: _Path, /) -> Program: ...
    def with_weight_values(self, values: Mapping[str, Tensor], /) -> Program: ...
    def with_sharding(self, pattern: str, mesh: Mesh, dims: str, /) -> Program: ...
    def with_plan(self, text: str, source: str, /) -> Program: ...
    def with_schedule(self, schedule: Schedule, /) -> Program: ...

class AutoPlan:
    program: Program
    text: str
    seconds: float
    memory: int

class Expr:
    dtype: DType
    shape: list[int]
    def shard(self, mesh: Mesh | None, dims: str, place: _Place, /) -> Expr: ...
    def named(self, name: str, /) -> Expr: ...

class Builder:
    def __init__(self, mesh: Mesh = ..., /) -> None: ...
    def input(self, name: str, dtype: DType, shape: Sequence[int], place: _Place, /) -> Expr: ...
    def parameter(self, name: str, value: Tensor, place: _Place, /) -> Expr: ...
    def later_parameter(self, name: str, dtype: DType, shape: Sequence[int], place: _Place, /) -> Expr: ...
    def state(self, name: str, first: Tensor, place: _Place, /) -> Expr: ...
    def zero_state(self, name: str, dtype: DType, shape: Sequence[int], place: _Place, /) -> Expr: ...
    def op(
        self, name: str, operands: Sequence[Expr | None], attributes: Mapping[str, object], place: _Place, /
    ) -> list[Expr]: ...
    def if_else(
        self,
        condition: Expr,
        then: Callable[[], list[Expr]],
        otherwise: Callable[[], list[Expr]],
        place: _Place,
        /,
    ) -> list[Expr]: ...
    def while_loop(
        self,
        condition: Expr,
        carried: Sequence[Expr],
        body: Callable[[list[Expr]], list[Expr]],
        place: _Place,
        /,
    ) -> list[Expr]: ...
    def set_scope(self, scope: str, /) -> None: ...
    def build(self) -> Program: ...

class CompileOptions:
    threads: int
    reference_kernels: bool
    device: Device
    precision: Precision
    timeout: float
    cache_bytes: int

class Model:
    plans_compiled: int
    def __init__(self, program: Program, options: CompileOptions, /) -> None: ...

class Job:
    rank: int
    size: int
    @staticmethod
    def launched(timeout_seconds: float, /) -> Job | None: ...
    def compile(self, program: Program, options: CompileOptions, /) -> Model: ...
    def sharded(self, local: Tensor, shape: Sequence[int], mesh: Mesh, dims: str, /) -> ShardedTensor: ...
    def abort(self, cause: str, is_bad_input: bool, /) -> NoReturn: ...

class Session:
    def __init__(self, model: Model, input_dtypes: Mapping[str, DType], /) -> None: ...
    def run(self, inputs: dict[str, Any], /) -> list[Any]: ...
    def run_sharded(self, inputs: _Inputs, /) -> list[ShardedTensor]: ...
    def run_on_device(
        self, inputs: Mapping[str, Tensor | DeviceTensor], stream: int, /
    ) -> list[DeviceTensor]: ...
    def prepare(self, inputs: _Inputs, /) -> None: ...
    def state_names(self) -> list[str]: ...
    def state(self, name: str, /) -> Tensor: ...
    def set_state(self, name: str, value: Tensor, /) -> None: ...
    def save_state(self, path: _Path, /) -> None: ...
    def load_state(self, path: _Path, /) -> None: ...
    def finish_interrupted_runs(self) -> None: ...
    def reset_state(self) -> None: ...
    def set_seed(self, seed: int, /) -> None: ...
    def bytes_received(self) -> list[int]: ...
    def memory_bytes(self) -> list[int]: ...

class TensorType:
    dtype: DType
    shape: list[int]
    def __init__(self, dtype: DType, shape: Sequence[int], lod: Sequence[Sequence[int]], /) -> None: ...

class ProgramInfo:
    inputs: list[tuple[str, TensorType]]
    outputs: list[tuple[str, TensorType]]
    parameters: list[tuple[str, TensorType]]
    parameter_bytes: int
    op_counts: dict[str, int]
    meshes: list[Mesh]
    ranks: int
    def text(self) -> str: ...

class ShardedProgram:
    def __init__(
        self, program: Program, inputs: Mapping[str, TensorType], options: CompileOptions, /
    ) -> None: ...
    def bytes_received(self) -> list[int]: ...
    def report_text(self) -> str: ...
    def report_json(self) -> str: ...
    def report_html(self) -> str: ...
    def explanation(self) -> str: ...
    def rank_program(self, rank: int, /) -> Program: ...

class CheckResult:
    passed: bool
    max_abs_error: float
    message: str
    notes: list[str]

class RankTimes:
    compute_ms: float
    communication_ms: float
    waiting_ms: float
    other_ms: float

class Cost:
    calls: float
    ms: float
    waiting_ms: float
    flops: float
    bytes: float
    share_of_limit: float | None

class KindCost:
    name: str
    cost: Cost

class OpCost:
    rank: int
    kind: str
    value: str
    location: str
    cost: Cost

class Profile:
    run_ms: float
    ranks: list[RankTimes]
    kinds: list[KindCost]
    ops: list[OpCost]
    def text(self) -> str: ...

class Recording:
    def profile(self) -> Profile: ...
    def trace(self) -> str: ...

def version() -> str: ...
def read_safetensors(path: _Path, /) -> dict[str, Tensor]: ...
def describe(program: Program, inputs: Mapping[str, TensorType], /) -> ProgramInfo: ...
def narrow_weights(program: Program, format: WeightFormat, now: bool, /) -> Program: ...
def with_random_weights(program: Program, /) -> Program: ...
def minimize(
    program: Program, loss: str, optimizer: str, train: Sequence[str], clip_norm: float, rate_input: str, /
) -> Program: ...
def auto_plan(
    program: Program,
    mesh: int | Mesh,
    shapes: Mapping[str, Sequence[int]],
    memory_limit: int,
    cluster: str,
    stages: int,
    /,
) -> AutoPlan: ...
def record(session: Session, inputs: _Inputs, runs: int, /) -> Recording: ...
def check(
    model: Model, fresh: Session, inputs: _Inputs, tolerance: float | None, seed: int, steps: int, /
) -> CheckResult: ...
