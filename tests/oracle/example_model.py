"""Exports the small classifier of the tutorial, and compares pir-run's answer on it with Paddle's.

With --keep, the export replaces examples/paddle_cnn.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import paddle
from paddle import nn

from checking import BIN, ROOT, agree, pir_run


def export(folder: Path) -> nn.Layer:
    """Its weights are as Paddle initialises them: it is not trained."""
    paddle.seed(0)
    net = nn.Sequential(
        nn.Conv2D(3, 8, 3, padding=1),
        nn.ReLU(),
        nn.Conv2D(8, 8, 3, padding=1),
        nn.ReLU(),
        nn.AdaptiveAvgPool2D(1),
        nn.Flatten(),
        nn.Linear(8, 10),
        nn.Softmax(),
    )
    net.eval()
    image = paddle.static.InputSpec([None, 3, None, None], "float32", "x")
    paddle.jit.save(net, str(folder / "inference"), input_spec=[image])
    return net


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--keep", action="store_true", help="rewrite examples/paddle_cnn, if the answers agree"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        x = np.random.default_rng(0).uniform(-1, 1, (2, 3, 32, 40)).astype(np.float32)
        expected = export(folder)(paddle.to_tensor(x)).numpy()
        np.save(folder / "x.npy", x)
        if not agree(pir_run(BIN, folder, folder, "--input", folder / "x.npy")[0], expected, "the scores"):
            return 1
        if options.keep:
            for name in ("inference.json", "inference.pdiparams"):
                shutil.copyfile(folder / name, ROOT / "examples/paddle_cnn" / name)
    return 0


if __name__ == "__main__":
    sys.exit(main())
