"""Runs and trains a tensor program on many ranks as if on one.

    program = pirogue.load("model/")
    session = pirogue.Session(program, mesh="p=2", shard={"x": "[_, _, p, _]"})
    (y,) = session.run({"x": image})

`pirogue.ops` has the functions with which a `Builder` writes a program, and `pirogue.inference` stands in for
`paddle.inference`.
"""

from pirogue import _core, inference, ops
from pirogue._builder import Builder, Expr
from pirogue._error import Error
from pirogue._job import Job
from pirogue._program import Plan, Program, load, parse
from pirogue._report import Report
from pirogue._results import CheckResult, Cost, Profile, RankTimes
from pirogue._session import Session
from pirogue._tensors import DeviceTensor, ShardedTensor
from pirogue._types import DType, Mesh, TensorType
from pirogue._values import SelectedRows, Sequences, TensorList, read_safetensors
from pirogue.ops import grad

__version__: str = _core.version()

__all__ = [
    "Builder",
    "CheckResult",
    "Cost",
    "DType",
    "DeviceTensor",
    "Error",
    "Expr",
    "Job",
    "Mesh",
    "Plan",
    "Profile",
    "Program",
    "RankTimes",
    "Report",
    "SelectedRows",
    "Sequences",
    "Session",
    "ShardedTensor",
    "TensorList",
    "TensorType",
    "grad",
    "inference",
    "load",
    "ops",
    "parse",
    "read_safetensors",
]
