"""What the tools' options do to a program, in the order in which the tools apply them."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from pirogue import _core
from pirogue._error import Error
from pirogue._program import Program
from pirogue._types import Mesh, MeshLike, Path

Weights: TypeAlias = Path | Mapping[str, Any]


def refuse_without(needed: str, **options: object) -> None:
    for name, value in options.items():
        if value:
            raise Error(f"{name} needs {needed}")


def compile_options(**given: Any) -> _core.CompileOptions:
    """None leaves an option at its default."""
    options = _core.CompileOptions()
    for name, value in given.items():
        try:
            if value is not None:
                setattr(options, name, value)
        except TypeError:
            raise Error(f"{name} must be {type(getattr(options, name)).__name__}, not {value!r}") from None
    return options


def checked_seed(seed: int) -> int:
    if not isinstance(seed, int | np.integer) or not 0 <= int(seed) < 2**64:
        raise Error(f"a seed must be an integer from 0 to 2**64 - 1, not {seed!r}")
    return int(seed)


def add_weights(program: Program, params: Weights | Iterable[Weights]) -> None:
    sources = [params] if isinstance(params, str | os.PathLike | Mapping) else list(params or ())
    for source in sorted(sources, key=lambda source: source == "random"):
        program.load_weights(source)


def add_mesh(program: Program, mesh: MeshLike) -> None:
    wanted, declared = mesh if isinstance(mesh, Mesh) else Mesh(mesh), program.meshes
    if not declared:
        program.add_mesh(wanted)
    elif [list(one.axes.items()) for one in declared] != [list(wanted.axes.items())]:
        raise Error(f"mesh is for a program with no mesh, but this one declares @{declared[0].name}")


def add_plan(program: Program, path: Path) -> None:
    try:
        text = pathlib.Path(path).read_text(encoding="utf-8")
    except (OSError, UnicodeError) as error:
        raise Error(f"{path}: {error}", location=os.fspath(path)) from None
    program.apply_plan(text, os.fspath(path))


def shard_what_is_there(program: Program, shard: Mapping[str, str]) -> dict[str, str]:
    """Gives the annotations that failed, which may be for the values of a training step."""
    rest = {}
    for pattern, dims in shard.items():
        try:
            program.shard(pattern, dims)
        except Error:
            rest[pattern] = dims
    return rest
