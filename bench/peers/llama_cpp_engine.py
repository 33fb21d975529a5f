"""llama.cpp as an engine, through its C interface, and the files that it reads."""

import ctypes
import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gguf
import llama_cpp as api
import numpy as np
import torch
from safetensors.torch import load_file

from .race import Array, Engine, fastest, peer

KINDS = {"Q8_0": 7, "Q4_0": 2, "Q4_K_M": 15}  # llama_ftype
QUIET = api.llama_log_callback(lambda *_: None)


def write_bf16(folder: Path, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    heads, key_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in load_file(folder / "model.safetensors").items():
        own, weight = names.get_name(name, try_suffixes=(".weight",)), stored
        if "q_proj" in name or "k_proj" in name:  # it turns neighbours, where the model turns halves
            halves = weight.reshape(heads if "q_proj" in name else key_heads, 2, -1, weight.shape[1])
            weight = halves.transpose(1, 2).reshape(weight.shape)
        if weight.dim() == 1:
            writer.add_tensor(own, weight.float().numpy())
        else:
            bits = weight.to(torch.bfloat16).contiguous().view(torch.uint8).numpy()
            writer.add_tensor(own, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def model_file(folder: Path, kind: str, scratch: Path) -> Path:
    api.llama_log_set(QUIET, None)
    api.llama_backend_init()
    source, path = scratch / "BF16.gguf", scratch / f"{kind}.gguf"
    if not source.exists():
        write_bf16(folder, source)
    if not path.exists():
        settings = api.llama_model_quantize_default_params()
        settings.ftype = KINDS[kind]
        if api.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(settings)) != 0:
            sys.exit(f"llama.cpp could not make {kind}")
    return path


class Context:
    def __init__(
        self, path: Path, shape: tuple[int, int], threads: int, flash: bool, stack: ExitStack
    ) -> None:
        model = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
        stack.callback(api.llama_model_free, model)
        settings = api.llama_context_default_params()
        settings.n_seq_max, settings.n_ctx = shape[0], shape[0] * (shape[1] + 1)
        settings.n_batch = settings.n_ctx + 512
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = int(flash)
        self.context = api.llama_init_from_model(model, settings)
        stack.callback(api.llama_free, self.context)
        self.words = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))
        self.stack = stack

    def batch(self, ids: Array, position: int, all_logits: bool = False) -> Any:
        batch = api.llama_batch_init(ids.size, 0, 1)
        self.stack.callback(api.llama_batch_free, batch)
        batch.n_tokens = ids.size
        for at, ((text, place), token) in enumerate(np.ndenumerate(ids)):
            batch.token[at], batch.pos[at], batch.n_seq_id[at] = int(token), position + place, 1
            batch.seq_id[at][0], batch.logits[at] = text, all_logits or place + 1 == ids.shape[1]
        return batch

    def decode(self, batch: Any, position: int, rows: int) -> Array:
        api.llama_memory_seq_rm(api.llama_get_memory(self.context), -1, position, -1)
        if api.llama_decode(self.context, batch) != 0:
            sys.exit("llama.cpp could not decode")
        return np.ctypeslib.as_array(api.llama_get_logits(self.context), (rows, self.words))


def all_logits(path: Path, ids: Array, threads: int) -> Array:
    with ExitStack() as stack:
        context = Context(path, (1, ids.size), threads, False, stack)
        return context.decode(context.batch(ids, 0, True), 0, ids.size).copy()


def engine(path: Path, earlier: Array, recent: Array, threads: int, stack: ExitStack) -> Engine:
    """At the better of its two kinds of attention."""

    def with_flash(flash: bool) -> Engine:
        texts, position = earlier.shape
        context = Context(path, (texts, position + recent.shape[1]), threads, flash, stack)
        if position > 0:
            context.decode(context.batch(earlier, 0), 0, texts)
        batch = context.batch(recent, position)
        return peer("llama.cpp", lambda: [context.decode(batch, position, texts)])

    return fastest([with_flash(False), with_flash(True)])
