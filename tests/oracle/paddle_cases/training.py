"""Saves training programs, each with its forward program, its inputs and Paddle's losses: FOLDER STEPS.

tests/tools/paddle_training is the `convolutions` of these.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import nn, optimizer


@dataclass(frozen=True)
class Task:
    network: Callable[[], Callable[[Any], Any]]  # gives logits for ten classes
    shape: tuple[int, ...]  # of the input: ids if it has two dims
    optimizer: Callable[[], Any]
    options: str  # the same optimiser, for --minimize
    dtype: str = "float32"


def convolutions() -> Any:
    return nn.Sequential(
        nn.Conv2D(3, 4, 3, padding=1, bias_attr=False),
        nn.BatchNorm2D(4),
        nn.ReLU(),
        nn.MaxPool2D(2),
        nn.Conv2D(4, 4, 3, stride=2, groups=2),
        nn.Hardswish(),
        nn.AdaptiveAvgPool2D(1),
        nn.Flatten(),
        nn.Linear(4, 10),
    )


def transformer() -> Any:
    table, head = nn.Embedding(50, 16, padding_idx=3), nn.Linear(32, 10)
    layer = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, activation="gelu")

    def forward(ids: Any) -> Any:
        x = layer(table(ids))
        return head(paddle.concat([x[:, 0], x.mean(1) * x[:, -1].detach()], 1))

    return forward


def sparse_rows() -> Any:
    table = nn.Embedding(50, 10, sparse=True)
    return lambda ids: (table(ids) * table(ids[:, :1]) + table(ids)).sum(1)


def mobilenet(rate: float, dtype: str) -> Task:
    return Task(
        lambda: paddle.vision.models.mobilenet_v1(scale=0.25, num_classes=10),
        (4, 3, 128, 128),
        lambda: optimizer.Momentum(rate, 0.875, use_nesterov=True, weight_decay=0.015625),
        f"--optimizer momentum:lr={rate},momentum=0.875,nesterov,weight_decay=0.015625",
        dtype,
    )


TASKS = {
    "convolutions": Task(
        convolutions,
        (4, 3, 10, 10),
        lambda: optimizer.AdamW(0.02, grad_clip=nn.ClipGradByGlobalNorm(0.1)),
        "--optimizer adamw:lr=0.02 --clip-norm 0.1",
    ),
    "transformer": Task(
        transformer,
        (4, 6),
        lambda: optimizer.Adam(0.005, weight_decay=0.1),
        "--optimizer adam:lr=0.005,weight_decay=0.1",
    ),
    "sparse_rows": Task(sparse_rows, (4, 6), lambda: optimizer.SGD(0.1), "--optimizer sgd:lr=0.1"),
    # At random weights, the effect of a ReLU that rounding flips grows with the rate. In f32 at 1e-5, even
    # our two sets of kernels part by 7e-3. So that rate is checked in f64.
    "mobilenet": mobilenet(1e-6, "float32"),
    "mobilenet_f64": mobilenet(1e-5, "float64"),
}


def save(task: Task, folder: Path, steps: int) -> None:
    random = np.random.default_rng(0)
    x = (
        random.integers(0, 50, task.shape)
        if len(task.shape) == 2
        else random.standard_normal(task.shape).astype(task.dtype)
    )
    feed = {"x": x, "y": random.integers(0, 10, (task.shape[0], 1))}
    paddle.seed(0)
    paddle.set_default_dtype(task.dtype)
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        inputs = [paddle.static.data(name, value.shape, str(value.dtype)) for name, value in feed.items()]
        loss = nn.functional.cross_entropy(task.network()(inputs[0]), inputs[1])
        copies = paddle.base.libpaddle.pir.IrMapping()
        forward = main.clone(copies)
        task.optimizer().minimize(loss)
    with paddle.static.program_guard(forward):
        paddle._pir_ops.fetch(copies.look_up(loss), "loss", 0)
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(startup)
    folder.mkdir()
    paddle.static.save(main, str(folder / "train"))
    paddle.static.save(forward, str(folder / "forward"))
    np.savez(folder / "feed.npz", x=feed["x"], y=feed["y"])
    losses = [float(executor.run(main, feed=feed, fetch_list=[loss])[0]) for _ in range(steps)]
    split = f"x=[dp{',_' * (len(task.shape) - 1)}]"
    (folder / "expected.json").write_text(
        json.dumps({"losses": losses, "options": task.options.split(), "split": split})
    )


if __name__ == "__main__":
    paddle.enable_static()
    for name, one in TASKS.items():
        save(one, Path(sys.argv[1]) / name, int(sys.argv[2]))
