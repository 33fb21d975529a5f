"""The part of `paddle.inference` that deployment scripts use, so that they change one import:

    from pirogue import inference

    predictor = inference.create_predictor(inference.Config("inference.pdmodel", "inference.pdiparams"))

A setting that only tunes Paddle is accepted and does nothing. One that asks for something that Pirogue cannot
do raises `pirogue.Error`.
"""

from __future__ import annotations

import copy
import enum
import os
import pathlib
import tempfile
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NoReturn

import numpy as np

from pirogue import _core
from pirogue._error import Error
from pirogue._program import Program, load
from pirogue._session import Session
from pirogue._types import Array, DType, Path
from pirogue._values import Sequences, TensorList, elements_of, to_core

__all__ = [
    "AnalysisConfig",
    "Config",
    "DataType",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "create_predictor",
    "get_num_bytes_of_data_type",
    "get_trt_compile_version",
    "get_trt_runtime_version",
    "get_version",
]


class PrecisionType(enum.Enum):
    """The arithmetic of a model's products."""

    Float32 = "f32"
    Half = "f16"
    Bfloat16 = "bf16"
    Int8 = "int8"


class PlaceType(enum.Enum):
    """A kind of device."""

    UNK = -1
    CPU = 0
    GPU = 1


class DataType(enum.Enum):
    """An element type."""

    FLOAT32 = "f32"
    FLOAT64 = "f64"
    FLOAT16 = "f16"
    BFLOAT16 = "bf16"
    INT64 = "i64"
    INT32 = "i32"
    INT16 = "i16"
    INT8 = "i8"
    UINT8 = "u8"
    BOOL = "bool"


def _accepted(self: object, *arguments: object, **keywords: object) -> None:
    """Only tunes Paddle, and does nothing here."""


def _off(self: object) -> bool:
    """Asks about one of Paddle's own settings, none of which is ever on here."""
    return False


def _refused(what: str) -> Callable[..., NoReturn]:
    def refuse(self: object, *arguments: object, **keywords: object) -> NoReturn:
        """Asks for something that Pirogue cannot do, and raises `pirogue.Error`."""
        raise Error(f"Pirogue has no {what}")

    return refuse


class _PassBuilder:
    append_pass = insert_pass = delete_pass = set_passes = turn_on_debug = _accepted

    def all_passes(self) -> list[str]:
        return []


class Config:
    """Names a model, and says how to run it.

    It takes the files of the program and of its weights, or a folder, or a folder and the files' prefix.
    """

    Precision = PrecisionType
    Float32, Half, Bfloat16, Int8 = PrecisionType

    def __init__(self, model: Path | Config = "", params: Path = "") -> None:
        self._model = self._params = ""
        self._contents: tuple[bytes, bytes] | None = None
        self._device: Literal["cpu", "cuda"] = "cpu"
        self._gpu_precision = self._cpu_precision = PrecisionType.Float32
        self._threads = 0
        if isinstance(model, Config):
            vars(self).update(vars(model))
        else:
            self.set_model(model, params)

    def set_model(self, model: Path, params: Path = "") -> None:
        """Takes what the constructor does."""
        self._model, self._params, self._contents = os.fspath(model), os.fspath(params), None

    def set_prog_file(self, path: Path) -> None:
        """Names the program's file."""
        self.set_model(path, self._params)

    def set_params_file(self, path: Path) -> None:
        """Names the weights' file."""
        self.set_model(self._model, path)

    def set_model_buffer(self, program: bytes, program_size: int, params: bytes, params_size: int) -> None:
        """Gives the contents of both files."""
        self._contents = bytes(program[:program_size]), bytes(params[:params_size])

    def model_from_memory(self) -> bool:
        """Whether `set_model_buffer` gave the model."""
        return self._contents is not None

    def model_dir(self) -> str:
        """The folder, if one was named."""
        return self._model if os.path.isdir(self._model) else ""

    def prog_file(self) -> str:
        """The program's file, if one was named."""
        return "" if self.model_dir() else self._model

    def params_file(self) -> str:
        """The weights' file, if one was named."""
        return "" if self.model_dir() else self._params

    def enable_use_gpu(
        self,
        memory_pool_init_size_mb: int = 0,
        device_id: int = 0,
        precision_mode: PrecisionType = PrecisionType.Float32,
    ) -> None:
        """Runs on the first GPU that the process sees."""
        if device_id != 0:
            raise Error(f"a predictor runs on the first GPU; set CUDA_VISIBLE_DEVICES={device_id}")
        precision_mode = PrecisionType[precision_mode.name]  # it may be Paddle's own
        if precision_mode is PrecisionType.Int8:
            raise Error("Pirogue has no int8 precision; `pirogue.Session` takes weights='int8'")
        self._device, self._gpu_precision = "cuda", precision_mode

    def disable_gpu(self) -> None:
        """Runs on the CPU, as it does at first."""
        self._device = "cpu"

    def use_gpu(self) -> bool:
        """Whether it runs on a GPU."""
        return self._device == "cuda"

    def gpu_device_id(self) -> int:
        """Always 0: CUDA_VISIBLE_DEVICES chooses the GPU."""
        return 0

    def set_cpu_math_library_num_threads(self, threads: int) -> None:
        """Sets the threads of each predictor, up to one a core, which is the default."""
        self._threads = min(max(threads, 1), len(os.sched_getaffinity(0)))

    def cpu_math_library_num_threads(self) -> int:
        """The threads of each predictor."""
        return self._threads or len(os.sched_getaffinity(0))

    def enable_mkldnn_bfloat16(self) -> None:
        """Does a CPU's products in bf16."""
        self._cpu_precision = PrecisionType.Bfloat16

    enable_onednn_bfloat16 = enable_mkldnn_bfloat16

    def pass_builder(self) -> _PassBuilder:
        """Takes changes to Paddle's passes, which do nothing here."""
        return _PassBuilder()

    def summary(self) -> str:
        """The settings that have an effect."""
        threads = self.cpu_math_library_num_threads()
        return f"{self._model} {self._params}: {self._precision()} on {self._device}, {threads} threads"

    delete_pass = disable_glog_info = enable_memory_optim = set_optim_cache_dir = use_optimized_model = (
        _accepted
    )
    enable_mkldnn = disable_mkldnn = set_mkldnn_cache_capacity = set_mkldnn_op = enable_mkldnn_int8 = (
        _accepted
    )
    enable_onednn = disable_onednn = set_onednn_cache_capacity = set_onednn_op = enable_onednn_int8 = (
        _accepted
    )
    disable_mkldnn_fc_passes = disable_onednn_fc_passes = set_bfloat16_op = disable_onnxruntime = _accepted
    switch_ir_optim = switch_ir_debug = switch_specify_input_names = switch_use_feed_fetch_ops = _accepted
    enable_new_ir = enable_new_executor = set_optimization_level = enable_cudnn = exp_enable_use_cutlass = (
        _accepted
    )

    enable_low_precision_io = exp_disable_mixed_precision_ops = enable_custom_passes = _accepted
    exp_disable_tensorrt_ops = enable_tensorrt_memory_optim = _accepted

    ir_optim = mkldnn_enabled = onednn_enabled = new_ir_enabled = glog_info_disabled = _off
    tensorrt_engine_enabled = onnxruntime_enabled = lite_engine_enabled = use_xpu = _off
    use_feed_fetch_ops_enabled = specify_input_name = memory_pool_init_size_mb = _off

    enable_tensorrt_engine = set_trt_dynamic_shape_info = _refused(
        "TensorRT engine; enable_use_gpu runs on its own CUDA kernels"
    )
    enable_tuned_tensorrt_dynamic_shape = collect_shape_range_info = _refused(
        "TensorRT engine, and needs no ranges of shapes"
    )
    enable_xpu = set_xpu_config = enable_npu = enable_mlu = enable_ipu = enable_custom_device = _refused(
        "devices but CPUs and NVIDIA GPUs"
    )
    enable_lite_engine = enable_onnxruntime = enable_openvino_engine = enable_cinn = _refused(
        "other engine inside it"
    )
    enable_profile = _refused("report at exit; `pirogue.Session.profile` gives a profile")
    enable_save_optim_model = _refused("optimised model to save; `pirogue.Program.save` writes a .pirb")

    def _precision(self) -> Any:
        return (self._gpu_precision if self.use_gpu() else self._cpu_precision).value

    def _load(self) -> Program:
        if self._contents is not None:
            # The weights are mapped, and so outlast their file's name.
            with tempfile.TemporaryDirectory() as folder:
                model = pathlib.Path(
                    folder, "model.json" if self._contents[0].startswith(b"{") else "model.pdmodel"
                )
                model.write_bytes(self._contents[0])
                if self._contents[1]:
                    model.with_suffix(".pdiparams").write_bytes(self._contents[1])
                return load(model)
        if not self._model:
            raise Error("the Config names no model")
        if self.model_dir():
            return load(os.path.join(self._model, self._params))
        program = load(self._model)
        if self._params and program.parameters:
            program.load_weights(pathlib.Path(self._params))
        return program


AnalysisConfig = Config


class Tensor:
    """One of a predictor's inputs or outputs."""

    def __init__(self, name: str, dtype: DType, shape: Sequence[int]) -> None:
        self._name, self._dtype, self._shape = name, dtype, list(shape)
        self._value: Any = None
        self._lod: list[list[int]] = []

    def name(self) -> str:
        """Its name in the model."""
        return self._name

    def reshape(self, shape: Iterable[int]) -> None:
        """Announces a shape. The array that is then given has the last word."""
        self._shape = list(shape)

    def copy_from_cpu(self, data: Any) -> None:
        """Gives an input a copy of an array."""
        self._set(elements_of(to_core(f"the input '{self._name}'", data, self._dtype, copy=True)))

    def share_external_data(self, data: Any) -> None:
        """Gives an input an array that each run reads where it lies."""
        self._set(data)

    def copy_to_cpu(self) -> Array:
        """A copy of its elements."""
        if self._value is None:
            raise Error(f"'{self._name}' has no value yet")
        return np.array(self._value)

    def shape(self) -> list[int]:
        """That of its value, or until it has one, the model's."""
        return list(self._shape)

    def type(self) -> DataType:
        """Its element type."""
        return DataType(self._dtype.name)

    def set_lod(self, lod: Iterable[Iterable[int]]) -> None:
        """Gives an input sequence offsets, outermost level first."""
        self._lod = [list(level) for level in lod]

    def lod(self) -> list[list[int]]:
        """Its sequence offsets."""
        return copy.deepcopy(self._lod)

    def _set(self, value: Any) -> None:
        self._value = value
        self._shape = [len(value)] if isinstance(value, TensorList) else list(np.shape(value))


class Predictor:
    """Runs a model. Its handles hold one set of inputs and outputs, so give each thread a `clone`."""

    def __init__(self, config: Config | Session) -> None:
        """Takes a `Config`, or a `pirogue.Session`, which may be sharded."""
        if isinstance(config, Config):
            config = Session(
                config._load(), device=config._device, precision=config._precision(), threads=config._threads
            )
        if not isinstance(config, Session):
            raise Error(f"a predictor is made of a Config, not of {config!r}")
        self._session = config
        program = config.program
        self._inputs = {name: Tensor(name, *one) for name, one in program.inputs.items()}
        self._output_names = [name for name, _ in program._info.outputs]
        self._outputs = {name: Tensor(name, *one) for name, one in program.outputs.items()}

    def get_input_names(self) -> list[str]:
        """In the model's order."""
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        """In the model's order."""
        return list(self._output_names)

    def get_input_handle(self, name: str) -> Tensor:
        """Where an input is put before `run`."""
        return self._handle(self._inputs, "input", name)

    def get_output_handle(self, name: str) -> Tensor:
        """Where an output is after each `run`."""
        return self._handle(self._outputs, "output", name)

    get_input_tensor = get_input_handle
    get_output_tensor = get_output_handle

    def run(self, inputs: Sequence[Any] | None = None) -> Any:
        """Runs on what the input handles hold.

        Given a list of arrays, it runs on those, and returns NumPy arrays.
        """
        if inputs is not None:
            if len(inputs) != len(self._inputs):
                raise Error(
                    f"the model has the inputs {list(self._inputs)}, but {len(inputs)} arrays are given"
                )
            return self._session.run(dict(zip(self._inputs, inputs, strict=True)))
        given = {
            name: Sequences(one._value, one._lod) if one._lod else one._value
            for name, one in self._inputs.items()
            if one._value is not None
        }
        for name, value in zip(self._output_names, self._session.run(given), strict=True):
            self._outputs[name]._set(value)
            self._outputs[name]._lod = value.lod if isinstance(value, Sequences) else []
        return True

    zero_copy_run = run

    def clone(self) -> Predictor:
        """Another predictor, with handles of its own, that shares the weights."""
        return Predictor(self._session.clone())

    clear_intermediate_tensor = try_shrink_memory = _accepted

    def _handle(self, handles: dict[str, Tensor], kind: str, name: str) -> Tensor:
        if name not in handles:
            raise Error(f"there is no {kind} '{name}'; there are: {', '.join(handles)}")
        return handles[name]


class PredictorPool:
    """Predictors of one model, one for each thread."""

    def __init__(self, config: Config, size: int = 1) -> None:
        first = Predictor(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int) -> Predictor:
        """The predictor of that number."""
        if not 0 <= index < len(self._predictors):
            raise Error(f"the pool has {len(self._predictors)} predictors, and none with the number {index}")
        return self._predictors[index]

    retrive = retrieve  # as Paddle 2 spells it


def create_predictor(config: Config) -> Predictor:
    """Loads the model that `config` names."""
    return Predictor(config)


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    """The size of an element."""
    return 2 if dtype is DataType.BFLOAT16 else DType[dtype.value].dtype.itemsize


def get_trt_compile_version() -> tuple[int, int, int]:
    """Zeros, as in a Paddle without TensorRT."""
    return 0, 0, 0


get_trt_runtime_version = get_trt_compile_version


def get_version() -> str:
    """That of Pirogue."""
    return f"version: {_core.version()}\n"
