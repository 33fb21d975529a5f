import os
import pathlib
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import pirogue

ROOT = pathlib.Path(__file__).parents[2]


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def published():
    """The path of a published model, or of a file beside them."""

    def path_of(name):
        path = pathlib.Path(os.environ.get("PIROGUE_MODELS", ROOT.parent / "shared/models")) / name
        if not path.exists():
            pytest.skip(f"{path} is absent")
        return path

    return path_of


class Mlp:
    """relu(x @ up) @ down, as a program and in NumPy."""

    def __init__(self):
        random = np.random.default_rng(0)
        self.x, self.up, self.down = (
            random.normal(0, 1, shape).astype("f") for shape in [(7, 64), (64, 96), (96, 5)]
        )
        b = pirogue.Builder()
        hidden = pirogue.ops.relu(b.input("x", "f32", [None, 64]) @ b.parameter("up", self.up))
        y = hidden.named("hidden") @ b.parameter("down", self.down)
        b.output("y", y)
        self.program = b.build()
        b.output("loss", (y * y).mean())
        self.with_loss = b.build()

    def expect(self, y, x=None):
        x = self.x if x is None else x
        np.testing.assert_allclose(
            y, np.maximum(x.astype("d") @ self.up, 0) @ self.down, rtol=1e-4, atol=1e-3
        )


@pytest.fixture
def mlp():
    return Mlp()


@pytest.fixture
def script(tmp_path):
    """Runs Python code in a process of its own, or in several under mpirun."""

    def run(code, processes=0):
        path = tmp_path / "script.py"
        path.write_text("import numpy as np\nimport pirogue\n" + textwrap.dedent(code))
        if processes and not os.environ.get("MPIEXEC"):
            pytest.skip("this build has no MPI")
        launcher = [os.environ["MPIEXEC"], "-n", str(processes)] if processes else []
        return subprocess.run(
            [*launcher, sys.executable, path], capture_output=True, text=True, timeout=200, cwd=tmp_path
        )

    return run
