from __future__ import annotations

import atexit
import functools
import sys
from typing import Any, NoReturn

from pirogue import _core
from pirogue._error import Error
from pirogue._tensors import ShardedTensor, wrap
from pirogue._types import MeshLike, ShapeLike, core_mesh, core_shape
from pirogue._values import to_core


class Job:
    """The processes of an MPI job, each of which is one rank.

    Every process makes the same calls in the same order, on the job and on its sessions and sharded tensors.
    An exception that one of them does not catch ends them all.
    """

    def __init__(self, core: _core.Job) -> None:
        self._core = core

    @staticmethod
    def launched() -> Job | None:
        """The job that mpirun or srun started this process in, or None without a launcher."""
        return _join()

    @property
    def rank(self) -> int:
        """That of this process."""
        return self._core.rank

    @property
    def size(self) -> int:
        """The number of processes."""
        return self._core.size

    def sharded(self, local: Any, shape: ShapeLike, mesh: MeshLike, dims: str) -> ShardedTensor:
        """A tensor of the global `shape`, of which each process gives only its own piece."""
        piece = to_core("the piece", local, copy=True)
        return wrap(ShardedTensor, self._core.sharded(piece, core_shape(shape), core_mesh(mesh), dims))

    def abort(self, error: BaseException) -> NoReturn:
        """Ends every process, and prints the job's first failure once. One process may call it alone."""
        sys.stdout.flush()
        if isinstance(error, Error):
            self._core.abort(str(error), error.kind == "bad_input")
        self._core.abort(f"{type(error).__name__}: {error}", False)


@functools.cache  # a process can start MPI only once
def _join() -> Job | None:
    core = _core.Job.launched(_core.CompileOptions().timeout)
    if core is None:
        return None
    job = Job(core)
    atexit.register(_leave, job)
    return job


def _leave(job: Job) -> None:
    uncaught = getattr(sys, "last_value", None)
    if uncaught is not None:
        job.abort(uncaught)
