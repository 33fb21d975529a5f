"""The work of bench/gpu/kernels.cpp and programs.cpp, in PyTorch."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

Work = Callable[[], object]
CALLS_IN_A_ROUND = 20
MOVES_IN_A_RUN = 8


class Gpt2:
    """GPT-2 as few PyTorch calls, with a cache of fixed size. It is quicker than transformers' model."""

    def __init__(self, device: str, dtype: torch.dtype, small: bool) -> None:
        layers, self.heads, width, words = (1, 2, 16, 211) if small else (12, 12, 768, 50257)
        self.device, self.dtype, self.made = device, dtype, 0
        self.words, self.places = self.generated((words, width)), self.generated((1024, width))
        shapes = [
            (width,),
            (width, 3 * width),
            (width, width),
            (width,),
            (width, 4 * width),
            (4 * width, width),
        ]
        self.blocks = [[self.layer(shape) for shape in shapes] for _ in range(layers)]
        self.last_norm = self.layer((width,))
        self.cache = self.words.new_zeros((layers, 2, 1, self.heads, 1024, width // self.heads))

    def generated(self, shape: tuple[int, ...], middle: float = 0) -> torch.Tensor:
        bits = (torch.arange(math.prod(shape), device=self.device) + self.made * 0x3C6EF372) & 0xFFFFFFFF
        for _ in range(2):
            bits = ((bits ^ (bits >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
        self.made += 1
        return (middle + ((bits >> 16).float() - 32768) / 2**20).reshape(shape).to(self.dtype)

    def layer(self, shape: tuple[int, ...]) -> tuple[torch.Tensor, torch.Tensor]:
        weight = self.generated(shape, 1 if len(shape) == 1 else 0)
        return weight.t(), self.generated(shape[-1:])

    def logits(self, ids: torch.Tensor, position: int) -> torch.Tensor:
        end = position + len(ids)
        x = functional.embedding(ids, self.words) + self.places[position:end]
        for (ln_1, qkv, merge, ln_2, up, down), cache in zip(self.blocks, self.cache, strict=True):
            projected = functional.linear(functional.layer_norm(x, x.shape[1:], *ln_1), *qkv)
            parts = projected.view(1, len(ids), 3, self.heads, -1).permute(2, 0, 3, 1, 4)
            cache[:, :, :, position:end] = parts[1:]
            keys, values = cache[:, :, :, :end]
            mixed = functional.scaled_dot_product_attention(parts[0], keys, values, is_causal=position == 0)
            x = x + functional.linear(mixed[0].transpose(0, 1).reshape(x.shape), *merge)
            hidden = functional.linear(functional.layer_norm(x, x.shape[1:], *ln_2), *up)
            x = x + functional.linear(functional.gelu(hidden, approximate="tanh"), *down)
        return functional.linear(functional.layer_norm(x[-1:], x.shape[1:], *self.last_norm), self.words)


class Peer:
    def __init__(self, device: str, small: bool) -> None:
        self.device, self.small, self.on_gpu = device, small, device == "cuda"
        count = torch.cuda.device_count() if self.on_gpu else 0
        self.ranks = [f"cuda:{rank % count}" if self.on_gpu else "cpu" for rank in range(2)]
        torch.set_grad_enabled(False)
        torch.set_float32_matmul_precision("highest")

    def median_microseconds(self, work: Work, rounds: int, repeats: int = 1) -> float:
        devices = set(self.ranks) if self.on_gpu else set()
        times = []
        for _ in range(3 + rounds):
            start = time.perf_counter()
            for _ in range(repeats):
                work()
            for device in devices:
                torch.cuda.synchronize(device)
            times.append((time.perf_counter() - start) * 1e6 / repeats)
        return statistics.median(times[3:])

    def as_graph(self, work: Work) -> Work:
        """`work` must have run before. On a CPU there are no graphs."""
        if not self.on_gpu:
            return work
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        replay: Work = graph.replay
        return replay

    def kernels(self) -> Iterator[tuple[str, float]]:
        rows, columns = (32, 16) if self.small else (16384, 4096)
        x, y, z = (torch.rand(rows, columns, device=self.device) for _ in range(3))
        row = x[0].clone()
        ids = torch.arange(rows, device=self.device) * 7919 % rows
        labels = torch.arange(rows * columns, device=self.device) * 7919 % rows
        shard = rows // 4
        cases: dict[str, Work] = {
            "add": lambda: x + y,
            "add a row": lambda: x + row,
            "gelu": lambda: functional.gelu(x, approximate="tanh"),
            "cast to bf16": x.bfloat16,
            "sum of rows": lambda: x.sum(1),
            "sum of columns": lambda: x.sum(0),
            "softmax": lambda: x.softmax(1),
            "layer_norm": lambda: functional.layer_norm(x, row.shape, row, row),
            "embedding": lambda: functional.embedding(ids, x),
            "transpose": lambda: x.t().contiguous(),
            "concat": lambda: torch.cat([x, y], 1),
            "add_n": lambda: (x + y).add_(z),
            "roll": lambda: x.roll(3, 1),
            "strided_slice": lambda: x.flip(1),
            "fill_diagonal_tensor": lambda: x.diagonal_scatter(row),
            "shard_index": lambda: torch.where(labels // shard == 1, labels - shard, -1),
        }
        for name, work in cases.items():
            yield name, self.median_microseconds(work, 7, CALLS_IN_A_ROUND)

    def moves(self, kind: str, side: int) -> Work:
        """Each rank copies or adds straight from the other's tensor."""
        source, target = kind.split(">")
        half = side // 2
        shapes = {"S0": (half, side), "S1": (side, half), "R": (side, side), "P": (side, side)}
        calls: list[Work] = []
        for _ in range(MOVES_IN_A_RUN):
            held = [torch.zeros(shapes[source], device=device) for device in self.ranks]
            for rank, device in enumerate(self.ranks):
                wanted = slice(None) if target == "R" else slice(rank * half, (rank + 1) * half)
                parts = [tensor[:, wanted] if target == "S1" else tensor[wanted] for tensor in held]
                result = torch.zeros(shapes[target], device=device)
                calls.append(partial(self.assemble, source, parts, result))
        return lambda: [call() for call in calls]

    @staticmethod
    def assemble(source: str, parts: list[torch.Tensor], result: torch.Tensor) -> None:
        here = [part.to(result.device) for part in parts]
        if source == "P":
            torch.add(*here, out=result)
        else:
            torch.cat(here, 0 if source == "S0" else 1, out=result)

    def reshards(self) -> Iterator[tuple[str, float]]:
        for side in [32] if self.small else [32, 512, 4096]:
            for kind in ["S0>R", "S1>R", "S0>S1", "P>R", "P>S0"]:
                work = self.moves(kind, side)
                best = self.median_microseconds(work, 21)
                if self.ranks[0] == self.ranks[1]:
                    best = min(best, self.median_microseconds(self.as_graph(work), 21))
                yield f"{kind} {side * side // 256} KiB", best / MOVES_IN_A_RUN

    def gpt2_step(self, model: Gpt2, ids: list[int], position: int) -> tuple[float, float, torch.Tensor]:
        """The eager time, the graph's time, and the logits. As in ours, both start and end on the host."""
        given = torch.tensor(ids, pin_memory=self.on_gpu)
        logits = torch.zeros(1, len(model.words), pin_memory=self.on_gpu)

        def step() -> None:
            result = model.logits(given.to(self.device, non_blocking=True), position)
            logits.copy_(result.float(), non_blocking=True)

        eager = self.median_microseconds(step, 51)
        return eager, self.median_microseconds(self.as_graph(step), 51), logits

    def gpt2(self, folder: Path) -> Iterator[tuple[str, float, float, float, float]]:
        """For each step: its name, the two times, the error of our logits, and the most it may be."""
        length = 8 if self.small else 128
        for precision, dtype, allowed in [("f32", torch.float32, 1e-4), ("bf16", torch.bfloat16, 5e-2)]:
            model = Gpt2(self.device, dtype, self.small)
            for stage, ids, position in [("prefill", list(range(length)), 0), ("decode", [length], length)]:
                name = f"{stage} {precision}"
                eager, graph, logits = self.gpt2_step(model, ids, position)
                ours = torch.from_numpy(np.load(folder / f"{name}.npy"))
                yield name, eager, graph, float((ours - logits).abs().max() / logits.abs().max()), allowed
