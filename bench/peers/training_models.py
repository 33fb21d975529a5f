"""The networks that are trained, as PyTorch modules and as Pirogue programs with the same weights.

As a script it times PyTorch's steps: FOLDER THREADS PROCESSES RANK.
"""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

TIMED_STEPS = 5
WARM_STEPS = 3


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.main = nn.Sequential(
            *normed(inputs, outputs, 3, stride), nn.ReLU(), *normed(outputs, outputs, 3, 1)
        )
        self.side = nn.Sequential(*(normed(inputs, outputs, 1, stride) if stride > 1 else []))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.main(x) + self.side(x))


def normed(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)]


def resnet18() -> nn.Sequential:
    torch.manual_seed(0)
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [*normed(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    return nn.Sequential(
        *stem, *map(Block, widths, widths[1:]), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)
    )


class ProgramWriter:
    """Writes `resnet18` in the text form."""

    def __init__(self, network: nn.Sequential, shape: tuple[int, ...]) -> None:
        self.lines: list[str] = []
        self.weights: dict[str, Any] = {}
        logits = self.layer(network, self.op(f'data() {{name = "x"}} : f32{list(shape)}'))
        labels = self.op(f'data() {{name = "labels"}} : i64[{shape[0]}]')
        self.lines.append(f"%softmax, %losses = cross_entropy_with_softmax({logits}, {labels})")
        self.lines.append(f'fetch({self.op("mean(%losses)")}) {{name = "loss"}}')
        self.text = "program {\n" + "\n".join(self.lines) + "\n}\n"

    def op(self, text: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def weight(self, value: Any) -> str:
        name = f"w{len(self.weights)}"
        self.weights[name] = value.detach().numpy()
        return self.op(f'parameter() {{name = "{name}"}} : f32{list(value.shape)}')

    def layer(self, layer: Any, x: str) -> str:
        if isinstance(layer, nn.Sequential):
            for part in layer:
                x = self.layer(part, x)
            return x
        if isinstance(layer, Block):
            return self.op(
                f"relu({self.op(f'add({self.layer(layer.main, x)}, {self.layer(layer.side, x)})')})"
            )
        if isinstance(layer, nn.Conv2d):
            window = f"{{strides = {list(layer.stride)}, paddings = {list(layer.padding)}}}"
            return self.op(f"conv2d({x}, {self.weight(layer.weight)}) {window}")
        if isinstance(layer, nn.BatchNorm2d):
            terms = map(self.weight, (layer.running_mean, layer.running_var, layer.weight, layer.bias))
            return self.op(f"batch_norm({x}, {', '.join(terms)}) {{is_test = false}}")
        if isinstance(layer, nn.Linear):
            product = self.op(f"matmul({x}, {self.weight(layer.weight)}) {{transpose_y = true}}")
            return self.op(f"add({product}, {self.weight(layer.bias)})")
        plain = {
            nn.ReLU: "relu({})",
            nn.MaxPool2d: "pool2d({}) {{kernel_size = [3, 3], strides = [2, 2], paddings = [1, 1]}}",
            nn.AdaptiveAvgPool2d: "mean({}) {{axis = [2, 3]}}",
            nn.Flatten: "assign({})",
        }
        return self.op(plain[type(layer)].format(x))


def time_pytorch(folder: Path, threads: int, processes: int, rank: int) -> None:
    torch.set_num_threads(threads)
    data = np.load(folder / "data.npz")
    is_image = "x" in data
    x, labels = (
        torch.from_numpy(data[name]).chunk(processes)[rank] for name in ("x" if is_image else "ids", "labels")
    )
    model: Any
    if is_image:
        model, x = resnet18(), x.contiguous(memory_format=torch.channels_last)
        model = model.to(memory_format=torch.channels_last)
    else:
        from transformers import GPT2LMHeadModel  # noqa: PLC0415  its memory would count for images too

        model = GPT2LMHeadModel.from_pretrained(folder / "model", use_cache=False).eval()  # no dropout
    if processes > 1:
        torch.distributed.init_process_group(
            "gloo", f"file://{folder}/meeting", world_size=processes, rank=rank
        )
        model = nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=True, broadcast_buffers=False
        )
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, weight_decay=0.01, fused=True)
    times: list[float] = []
    losses = []
    while len(times) < WARM_STEPS + TIMED_STEPS or sum(times[WARM_STEPS:]) < 1000:
        start = time.perf_counter()
        optimizer.zero_grad()
        logits = model(x) if is_image else model(x).logits.flatten(0, 1)
        loss = nn.functional.cross_entropy(logits, labels.flatten())
        torch.autograd.backward(loss)
        optimizer.step()
        times.append((time.perf_counter() - start) * 1000)
        losses.append(loss.item())
    print(json.dumps({"median_ms": statistics.median(times[WARM_STEPS:]), "history": {"loss": losses[:2]}}))


if __name__ == "__main__":
    time_pytorch(Path(sys.argv[1]), *map(int, sys.argv[2:]))
