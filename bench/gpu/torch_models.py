"""The models of language.cpp and images.cpp, on the same weights, in as few PyTorch calls as will do."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.nn import functional

Layer = Callable[[torch.Tensor], torch.Tensor]
Shape = tuple[int, ...]


def uniform(device: str, seed: int, shape: Shape, middle: float = 0, spread: float = 1) -> torch.Tensor:
    bits = (torch.arange(math.prod(shape), device=device) + seed * 0x3C6EF372) & 0xFFFFFFFF
    for _ in range(2):
        bits = ((bits ^ (bits >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
    return (middle + ((bits >> 8).float() / 2**23 - 1) * spread).reshape(shape)


class Generated:
    """Numbers its weights in the order in which they are asked for."""

    def __init__(self, device: str, dtype: torch.dtype) -> None:
        self.device, self.dtype, self.made = device, dtype, 0

    def exact(self, shape: Shape, middle: float, spread: float) -> torch.Tensor:
        self.made += 1
        return uniform(self.device, self.made - 1, shape, middle, spread)

    def weight(self, shape: Shape, middle: float = 0, spread: float = 1 / 32) -> torch.Tensor:
        return self.exact(shape, middle, spread).to(self.dtype)


class Gpt2(Generated):
    """With a cache of fixed size. It is quicker than transformers' model."""

    def __init__(self, device: str, dtype: torch.dtype, small: bool) -> None:
        super().__init__(device, dtype)
        layers, self.heads, width, words = (1, 2, 16, 211) if small else (12, 12, 768, 50257)
        self.words, self.places = self.weight((words, width)), self.weight((1024, width))
        wide = 4 * width
        shapes = [(width,), (width, 3 * width), (width, width), (width,), (width, wide), (wide, width)]
        self.blocks = [[self.layer(shape) for shape in shapes] for _ in range(layers)]
        self.last_norm = self.layer((width,))
        self.cache = self.words.new_zeros((layers, 2, 1, self.heads, 1024, width // self.heads))

    def layer(self, shape: Shape) -> tuple[torch.Tensor, torch.Tensor]:
        weight = self.weight(shape, 1 if len(shape) == 1 else 0)
        return weight.t().contiguous(), self.weight(shape[-1:])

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

    def parameters(self) -> list[torch.Tensor]:
        layers = [*(layer for block in self.blocks for layer in block), self.last_norm]
        return [self.words, self.places, *(tensor for layer in layers for tensor in layer)]

    def loss(self, ids: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        x = functional.embedding(ids, self.words) + self.places[: ids.shape[1]]
        for ln_1, qkv, merge, ln_2, up, down in self.blocks:
            projected = functional.linear(functional.layer_norm(x, x.shape[2:], *ln_1), *qkv)
            q, k, v = projected.view(*ids.shape, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + functional.linear(mixed.transpose(1, 2).reshape(x.shape), *merge)
            hidden = functional.linear(functional.layer_norm(x, x.shape[2:], *ln_2), *up)
            x = x + functional.linear(functional.gelu(hidden, approximate="tanh"), *down)
        logits = functional.linear(functional.layer_norm(x, x.shape[2:], *self.last_norm), self.words)
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


@dataclass
class LlamaSizes:
    name: str
    prompt: int
    words: int
    width: int
    mlp_width: int
    layers: int
    heads: int
    key_heads: int
    head_size: int


TINY_LLAMA = LlamaSizes("Llama tiny", 17, 211, 64, 96, 1, 4, 2, 16)
LLAMAS = [
    LlamaSizes("Llama 135M", 2048, 49152, 576, 1536, 30, 9, 3, 64),
    LlamaSizes("Llama 1B", 2048, 128256, 2048, 8192, 16, 32, 8, 64),
]


class Llama(Generated):
    """Products of one input are joined, products add the residuals, and the angles are a table."""

    def __init__(self, device: str, sizes: LlamaSizes) -> None:
        super().__init__(device, torch.bfloat16)
        self.sizes, size, longest = sizes, sizes.head_size, 2 * sizes.prompt
        self.words = self.weight((sizes.words, sizes.width))
        self.blocks = [self.block() for _ in range(sizes.layers)]
        self.last_norm = self.weight((sizes.width,), 1)
        self.cache = self.words.new_zeros((sizes.layers, 2, 1, sizes.key_heads, longest, size))
        steps = torch.tensor([1e5 ** (-2 * pair / size) for pair in range(size // 2)], device=device)
        angles = torch.arange(longest, device=device)[:, None, None] * torch.cat([-steps, steps])
        self.cosines, self.sines = angles.cos().to(self.dtype), angles.sin().to(self.dtype)

    def block(self) -> list[torch.Tensor]:
        sizes, width = self.sizes, self.sizes.width
        queries, keys = sizes.heads * sizes.head_size, sizes.key_heads * sizes.head_size
        return [
            self.weight((width,), 1),
            torch.cat([self.weight((rows, width)) for rows in (queries, keys, keys)]),
            self.weight((width, queries)),
            self.weight((width,), 1),
            torch.cat([self.weight((sizes.mlp_width, width)) for _ in range(2)]),
            self.weight((width, sizes.mlp_width)),
        ]

    def logits(self, ids: torch.Tensor, position: int) -> torch.Tensor:
        heads, size, end = self.sizes.heads, self.sizes.head_size, position + len(ids)
        turning = heads + self.sizes.key_heads
        cosines, sines = self.cosines[position:end], self.sines[position:end]
        x = functional.embedding(ids, self.words)

        def norm(x: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
            return functional.rms_norm(x, scale.shape, scale, 1e-5)

        for (norm_1, qkv, merge, norm_2, gate_up, down), cache in zip(self.blocks, self.cache, strict=True):
            parts = functional.linear(norm(x, norm_1), qkv).view(len(ids), -1, size)
            turned = parts[:, :turning]
            turned = torch.addcmul(turned * cosines, turned.roll(size // 2, 2), sines).transpose(0, 1)
            cache[0, 0, :, position:end] = turned[heads:]
            cache[1, 0, :, position:end] = parts[:, turning:].transpose(0, 1)
            keys, values = cache[:, :, :, :end]
            mixed = functional.scaled_dot_product_attention(
                turned[None, :heads], keys, values, is_causal=position == 0, enable_gqa=True
            )
            x.addmm_(mixed[0].transpose(0, 1).reshape(len(ids), -1), merge.t())
            gate, up = functional.linear(norm(x, norm_2), gate_up).chunk(2, 1)
            x.addmm_(functional.silu(gate).mul_(up), down.t())
        return functional.linear(norm(x[-1:], self.last_norm), self.words)


class Classifier(Generated):
    """The channels are last, batch norms are folded into the filters, and what can works in place."""

    BRANCH_GAIN, LINEAR_GAIN = 0.25, 0.75

    def __init__(self, device: str, dtype: torch.dtype, small: bool) -> None:
        super().__init__(device, dtype)
        self.small = small

    def narrowed(self, channels: int) -> int:
        return channels // 8 if self.small and channels > 3 else channels

    def layer(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        stride: int = 1,
        depthwise: bool = False,
        gain: float = 1,
    ) -> Layer:
        inputs, outputs = 1 if depthwise else self.narrowed(inputs), self.narrowed(outputs)
        weights = self.exact((outputs, inputs, kernel, kernel), 0, math.sqrt(6 / (inputs * kernel**2)))
        ranges = [(0, 0.125), (1, 0.125), (gain, gain / 8), (0, 0.125)]
        mean, variance, scale, shift = (self.exact((outputs,), *one) for one in ranges)
        factor = scale * (variance + 1e-5).rsqrt()
        weights = (weights * factor[:, None, None, None]).to(self.dtype, memory_format=torch.channels_last)
        bias, groups = (shift - mean * factor).to(self.dtype), outputs if depthwise else 1
        return lambda x: functional.conv2d(x, weights, bias, stride, kernel // 2, groups=groups)

    def network(self, layers: list[Layer], channels: int) -> Layer:
        weights = self.weight((self.narrowed(channels), 1000)).t().contiguous()
        bias = self.weight((1000,), 0, 0.125)

        def run(x: torch.Tensor) -> torch.Tensor:
            x = x.to(self.dtype, memory_format=torch.channels_last)
            for layer in layers:
                x = layer(x)
            return functional.linear(x.mean((2, 3)), weights, bias)

        return run


def resnet50(device: str, dtype: torch.dtype, small: bool) -> Layer:
    net = Classifier(device, dtype, small)

    def bottleneck(inputs: int, inner: int, stride: int, is_first: bool) -> Layer:
        shortcut = net.layer(inputs, 4 * inner, 1, stride) if is_first else None
        narrow, middle = net.layer(inputs, inner, 1), net.layer(inner, inner, 3, stride)
        widen = net.layer(inner, 4 * inner, 1, gain=net.BRANCH_GAIN)
        return lambda x: widen(middle(narrow(x).relu_()).relu_()).add_(shortcut(x) if shortcut else x).relu_()

    layers = [net.layer(3, 64, 7, 2), lambda x: functional.max_pool2d(x.relu_(), 3, 2, 1)]
    channels = 64
    for inner, blocks, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for block in range(1 if small else blocks):
            layers.append(bottleneck(channels, inner, stride if block == 0 else 1, block == 0))
            channels = 4 * inner
    return net.network(layers, channels)


def mobilenet_v2(device: str, dtype: torch.dtype, small: bool) -> Layer:
    net = Classifier(device, dtype, small)

    def with_relu6(layer: Layer) -> Layer:
        return lambda x: layer(x).clamp_(0, 6)

    def inverted(inputs: int, outputs: int, stride: int, is_first: bool) -> Layer:
        wide = inputs if outputs == 16 else 6 * inputs
        expand = with_relu6(net.layer(inputs, wide, 1)) if wide != inputs else lambda x: x
        filtered = with_relu6(net.layer(wide, wide, 3, stride, depthwise=True))
        project = net.layer(wide, outputs, 1, gain=net.LINEAR_GAIN if is_first else net.BRANCH_GAIN)
        if is_first:
            return lambda x: project(filtered(expand(x)))
        return lambda x: project(filtered(expand(x))).add_(x)

    layers, channels = [with_relu6(net.layer(3, 32, 3, 2))], 32
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for outputs, blocks, stride in stages:
        for block in range(1 if small else blocks):
            layers.append(inverted(channels, outputs, stride if block == 0 else 1, block == 0))
            channels = outputs
    return net.network([*layers, with_relu6(net.layer(channels, 1280, 1))], 1280)
