"""GPT-2 in PyTorch, in JAX and in Pirogue."""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from .options import Options
from .ours import scratch_folder
from .race import Array, Engine, peer

TOKENS = 128


def token_ids(count: int = TOKENS) -> Array:
    return np.random.default_rng(0).integers(0, 50257, (1, count))


def config(options: Options) -> Any:
    return json.loads((options.gpt2 / "config.json").read_text())


def product_weights(options: Options) -> int:
    """How many weights multiply each token: those of the blocks' four products, and of the logits'."""
    sizes = config(options)
    return int(sizes["n_embd"] * (12 * sizes["n_layer"] * sizes["n_embd"] + sizes["vocab_size"]))


def saved_program(mesh: str, options: Options, stack: ExitStack) -> Path:
    program = scratch_folder(stack) / "gpt2.pirb"
    save: list[str | Path] = ["--model", options.gpt2, "--mesh", mesh, "--save", program]
    subprocess.run([options.bin / "gpt2", *save], check=True)
    return program


def pytorch_model(options: Options) -> Any:
    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"  # huge pages for large tensors
    import torch
    from transformers import GPT2LMHeadModel, logging

    logging.disable_progress_bar()
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    # The same GELU as the model's own, in one kernel where that takes eight.
    model = GPT2LMHeadModel.from_pretrained(
        options.gpt2, attn_implementation="sdpa", activation_function="gelu_pytorch_tanh"
    )
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()  # aligned, and out of the mapped file
    return model.eval()


def with_packed_weights(model: Any) -> Any:
    import torch
    from torch.utils.mkldnn import MkldnnLinear

    def packed(weight: Any, bias: Any) -> Any:
        linear = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
        linear.weight, linear.bias = torch.nn.Parameter(weight.contiguous()), bias
        return MkldnnLinear(linear, torch.float32)

    for block in model.transformer.h:
        for owner, name in [
            (block.attn, "c_attn"),
            (block.attn, "c_proj"),
            (block.mlp, "c_fc"),
            (block.mlp, "c_proj"),
        ]:
            layer = getattr(owner, name)
            setattr(owner, name, packed(layer.weight.t(), layer.bias))
    model.lm_head = packed(model.lm_head.weight, None)
    return model


def pytorch(name: str, model: Any, ids: Array) -> Engine:
    import torch

    def compute() -> list[Any]:
        with torch.inference_mode():
            return [model(torch.from_numpy(ids), use_cache=False).logits]

    return peer(f"PyTorch {torch.__version__.split('+')[0]} eager, {name}", compute)


def jax(ids: Array, options: Options) -> Engine:
    os.environ.update(JAX_PLATFORMS="cpu", NPROC=str(options.threads))  # XLA sizes its pool by NPROC
    import jax
    from safetensors.numpy import load_file

    sizes = config(options)
    files = load_file(options.gpt2 / "model.safetensors")
    weights = {name: jax.numpy.asarray(value) for name, value in files.items() if value.ndim <= 2}
    weights["head"] = jax.numpy.asarray(np.ascontiguousarray(files["wte.weight"].T))

    def forward(weights: Any, ids: Any) -> Any:
        def linear(x: Any, name: str) -> Any:
            return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

        def norm(x: Any, name: str) -> Any:
            x = jax.nn.standardize(x, epsilon=sizes["layer_norm_epsilon"])
            return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

        x = weights["wte.weight"][ids] + weights["wpe.weight"][: len(ids)]
        for block in (f"h.{layer}" for layer in range(sizes["n_layer"])):
            qkv = linear(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
            q, k, v = qkv.reshape(len(ids), 3, sizes["n_head"], -1).swapaxes(0, 1)
            mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
            x += linear(mixed.reshape(x.shape), f"{block}.attn.c_proj")
            hidden = jax.nn.gelu(linear(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc"))
            x += linear(hidden, f"{block}.mlp.c_proj")
        return (norm(x, "ln_f") @ weights["head"])[None]

    compiled, tokens = jax.jit(forward), jax.numpy.asarray(ids[0])
    return peer(f"JAX {jax.__version__}, jit", lambda: [compiled(weights, tokens).block_until_ready()])
