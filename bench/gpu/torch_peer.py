"""The work that gpu-bench times, in PyTorch."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch.nn import functional
from torch_models import LLAMAS, TINY_LLAMA, Gpt2, Llama, mobilenet_v2, resnet50, uniform

Work = Callable[[], object]
CALLS_IN_A_ROUND = 20
MOVES_IN_A_RUN = 8
IMAGE_SEED = 1000
DTYPES = {"f32": torch.float32, "tf32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


@dataclass
class Timing:
    """A whole model's run."""

    name: str
    eager: float
    graph: float
    result: torch.Tensor


class Peer:
    def __init__(self, device: str, small: bool) -> None:
        self.device, self.small, self.on_gpu = device, small, device == "cuda"
        count = torch.cuda.device_count() if self.on_gpu else 0
        self.ranks = [f"cuda:{rank % count}" if self.on_gpu else "cpu" for rank in range(2)]
        torch.set_grad_enabled(False)
        torch.backends.cudnn.benchmark = True
        self.allow_tf32(False)

    @staticmethod
    def allow_tf32(allowed: bool) -> None:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed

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

    def timed(self, name: str, given: torch.Tensor, model: Callable[[torch.Tensor], torch.Tensor]) -> Timing:
        """As in ours, a run starts and ends on the host. `given` is pinned only if it is small."""
        fed = given.to(self.device)
        result = torch.zeros(model(fed).shape, pin_memory=self.on_gpu)
        is_pinned = self.on_gpu and given.numel() < 1 << 16
        given = given.pin_memory() if is_pinned else given

        def feed() -> None:
            fed.copy_(given, non_blocking=True)

        def step() -> None:
            if is_pinned:
                feed()
            result.copy_(model(fed).float(), non_blocking=True)

        def median(work: Work) -> float:
            steps = [work] if is_pinned else [feed, work]
            return self.median_microseconds(lambda: [one() for one in steps], 21)

        eager = median(step)
        return Timing(name, eager, median(self.as_graph(step)), result)

    def text(self, name: str, model: Gpt2 | Llama, length: int) -> Iterator[Timing]:
        yield self.timed(f"{name} prompt", torch.arange(length), lambda ids: model.logits(ids, 0))
        yield self.timed(f"{name} token", torch.tensor([length]), lambda ids: model.logits(ids, length))

    def gpt2(self) -> Iterator[Timing]:
        for precision in ["f32", "bf16"]:
            model = Gpt2(self.device, DTYPES[precision], self.small)
            yield from self.text(f"GPT-2 {precision}", model, 8 if self.small else 128)

    def training_step(self, precision: str) -> Timing:
        """With the fused optimiser, and in bf16 under autocast, which keeps the weights in f32."""
        self.allow_tf32(precision == "tf32")
        model = Gpt2(self.device, torch.float32, self.small)
        weights = [weight.requires_grad_() for weight in model.parameters()]
        optimizer = torch.optim.AdamW(weights, lr=1e-4, fused=True, capturable=self.on_gpu)
        batch, length = (2, 8) if self.small else (8, 512)
        places = torch.arange(batch * length).view(batch, length)
        losses: list[torch.Tensor] = []

        def step(tokens: torch.Tensor) -> torch.Tensor:
            optimizer.zero_grad()
            with (
                torch.enable_grad(),
                torch.autocast(self.device, torch.bfloat16, precision == "bf16", cache_enabled=False),
            ):
                loss = model.loss(tokens[0], tokens[1])
            loss.backward()
            optimizer.step()
            if len(losses) < 2:
                losses.append(loss.detach().float().cpu().reshape(1))
            return loss.detach().reshape(1)

        timing = self.timed(
            f"GPT-2 {precision} step", torch.stack([places, places + 1]) * 7919 % len(model.words), step
        )
        timing.result = losses[0] - losses[1]
        return timing

    def training(self) -> Iterator[Timing]:
        yield from map(self.training_step, ["f32", "tf32", "bf16"])

    def llama(self) -> Iterator[Timing]:
        for sizes in [TINY_LLAMA] if self.small else LLAMAS:
            yield from self.text(f"{sizes.name} bf16", Llama(self.device, sizes), sizes.prompt)

    def images(self) -> Iterator[Timing]:
        side = 32 if self.small else 224
        for name, build in [("ResNet-50", resnet50), ("MobileNetV2", mobilenet_v2)]:
            for precision in ["f16"] if self.small else ["f32", "tf32", "f16"]:
                self.allow_tf32(precision == "tf32")
                model = build(self.device, DTYPES[precision], self.small)
                for batch in [1] if self.small else [1, 32]:
                    image = uniform("cpu", IMAGE_SEED, (batch, 3, side, side))
                    yield self.timed(f"{name} {precision} x{batch}", image, model)
