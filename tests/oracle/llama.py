"""Checks examples/llama against transformers, on tiny generated models and on SmolLM2's real weights.

With --keep it writes the tiny models, and transformers' logits for them, to tests/examples/llama_models.
"""

import argparse
import json
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from safetensors.numpy import save_file
from tokenizers import Regex, Tokenizer, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from checking import BIN, CACHE, ROOT, agree, call, exit_status, pir_run, verdict
from gpt2 import TEXTS, mixed_texts

KEPT = ROOT / "tests" / "examples" / "llama_models"
NEW_TOKENS = 12
PROMPT = "The river was too shallow for the steamer, so in 1887 we"
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

TINY = {
    "model_type": "llama",
    "vocab_size": 37,
    "hidden_size": 24,
    "intermediate_size": 38,
    "num_hidden_layers": 2,
    "eos_token_id": None,
}
# The scaling shows within a few tokens only if the original texts are as short:
# of the four pairs here, one is left alone, one is blended and two are slowed.
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 50.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
ONE_LAYER = {"num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 1}
# By name: the settings, the element type of the files, and the size at which they are cut.
TINY_MODELS: dict[str, tuple[dict[str, Any], torch.dtype, str]] = {
    "grouped": (
        {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 8, "rope_parameters": LLAMA3_ROPE},
        torch.bfloat16,
        "16KB",
    ),
    "tied": (
        {
            "num_attention_heads": 6,
            "num_key_value_heads": 3,
            "tie_word_embeddings": True,
            "rms_norm_eps": 0.01,
        },
        torch.float16,
        "1GB",
    ),
    "one_key_head": (
        {
            "num_attention_heads": 4,
            "num_key_value_heads": 1,
            "num_hidden_layers": 1,
            "rope_parameters": {"rope_type": "linear", "rope_theta": 100.0, "factor": 2.0},
        },
        torch.float32,
        "1GB",
    ),
    "qwen2": ({"model_type": "qwen2", **ONE_LAYER}, torch.bfloat16, "1GB"),
    "qwen3": ({"model_type": "qwen3", "head_dim": 8, **ONE_LAYER}, torch.bfloat16, "1GB"),
    "ernie": (
        {"model_type": "ernie4_5", "head_dim": 8, "use_bias": True, "pad_token_id": None, **ONE_LAYER},
        torch.bfloat16,
        "1GB",
    ),
}
TINY_MESHES = ["tp=1", "tp=2", "tp=3", "tp=8", "dp=2,tp=2"]
REAL_MESHES = ["tp=1", "tp=2", "tp=3"]


@dataclass(frozen=True)
class Expected:
    ids: npt.NDArray[np.int64]
    logits: npt.NDArray[np.float32]
    generated: list[int]  # the first row of `ids`, and the tokens that follow it


def make_tiny_model(name: str, folder: Path) -> None:
    settings, dtype, shard_size = TINY_MODELS[name]
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**(TINY | settings)))
    with torch.no_grad():
        for parameter in model.parameters():  # large, so that attention is far from uniform
            parameter.uniform_(*((0.5, 1.5) if parameter.dim() == 1 else (-0.5, 0.5)))
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    (folder / "generation_config.json").unlink(missing_ok=True)


def ask_transformers(folder: Path, ids: npt.NDArray[np.int64]) -> Expected:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    batch = torch.from_numpy(ids)
    with torch.no_grad():
        logits = model(batch).logits.numpy()
        tokens = model.generate(
            batch[:1], attention_mask=torch.ones_like(batch[:1]), max_new_tokens=NEW_TOKENS, do_sample=False
        )[0].tolist()
    return Expected(ids, logits, tokens[:-1] if tokens[-1] == model.config.eos_token_id else tokens)


def tiny_case(name: str, folder: Path) -> Expected:
    make_tiny_model(name, folder)
    return ask_transformers(folder, np.random.default_rng(0).integers(0, 37, (3, 11), dtype=np.int64))


def keep() -> None:
    shutil.rmtree(KEPT, ignore_errors=True)
    for name in TINY_MODELS:
        expected = tiny_case(name, KEPT / name)
        save_file({"ids": expected.ids, "logits": expected.logits}, KEPT / name / "expected.safetensors")


def check_mesh(programs: Path, model: Path, mesh: str, expected: Expected, scratch: Path) -> list[bool]:
    llama = (programs / "llama", "--model", model, "--mesh", mesh)
    program, ids = scratch / "llama.pirb", scratch / "ids.npy"
    np.save(ids, expected.ids)
    call(*llama, "--save", program)
    logits = pir_run(programs, program, scratch, "--input", ids)[0]
    printed = call(*llama, "--ids", ",".join(map(str, expected.ids[0])), "--tokens", str(NEW_TOKENS))
    return [
        agree(logits, expected.logits, f"{model.name} {mesh}: logits"),
        verdict(
            [int(word) for word in printed.split()] == expected.generated,
            f"{model.name} {mesh}: {NEW_TOKENS} greedy tokens, with the cache",
        ),
    ]


def check_tokenizers(programs: Path, model: Path, scratch: Path) -> list[bool]:
    """The model's own tokenizer, and the same with Llama 3's rules."""
    texts = [*TEXTS, "<|im_start|>user\n12345 DON'T.\n\n x<|im_end|>", *mixed_texts(2)]
    folder = scratch / "tokenizer"
    folder.mkdir()
    config = json.loads((model / "config.json").read_text()) | {"vocab_size": 10**6}
    (folder / "config.json").write_text(json.dumps(config))
    results = []
    for rules in ("its own", "Llama 3's"):
        tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
        words = pre_tokenizers.ByteLevel.alphabet()  # SmolLM2 lacks a few bytes
        if rules != "its own":
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
                [
                    pre_tokenizers.Split(Regex(LLAMA3_WORDS), "isolated"),
                    pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
                ]
            )
            opening = processors.TemplateProcessing(
                single="<|im_start|> $A", special_tokens=[("<|im_start|>", 1)]
            )
            tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), opening])
            tokenizer.model.ignore_merges = True
            # Each word becomes a token, so that any other cut gives other ids.
            words += [word for text in texts for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(text)]
        content = json.loads(tokenizer.to_str())
        for word in words:
            content["model"]["vocab"].setdefault(word, len(content["model"]["vocab"]))
        (folder / "tokenizer.json").write_text(json.dumps(content))
        tokenizer = Tokenizer.from_str(json.dumps(content))
        llama = (programs / "llama", "--model", folder, "--tokens", "0", "--print-ids", "--prompt")
        wrong = [
            text for text in texts if list(map(int, call(*llama, text).split())) != tokenizer.encode(text).ids
        ]
        subject = f"tokenizer, with {rules} rules: {len(texts)} texts"
        results.append(verdict(not wrong, subject + "".join(f"\n  {text!r}" for text in wrong)))
    return results


def check_real_model(programs: Path, model: Path, scratch: Path) -> list[bool]:
    tokenizer = AutoTokenizer.from_pretrained(model)
    expected = ask_transformers(model, np.array([tokenizer.encode(PROMPT)], dtype=np.int64))
    text = call(programs / "llama", "--model", model, "--prompt", PROMPT, "--tokens", str(NEW_TOKENS))
    results = [verdict(text == tokenizer.decode(expected.generated) + "\n", f"text: {text!r}")]
    for mesh in REAL_MESHES:
        results += check_mesh(programs, model, mesh, expected, scratch)
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=BIN)
    parser.add_argument("--model", type=Path, default=CACHE / "smollm2")
    parser.add_argument("--keep", action="store_true")
    options = parser.parse_args()
    if options.keep:
        keep()
        return 0
    results = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name in TINY_MODELS:
            expected = tiny_case(name, scratch / name)
            for mesh in TINY_MESHES:
                results += check_mesh(options.bin, scratch / name, mesh, expected, scratch)
        results += check_tokenizers(options.bin, options.model, scratch)
        results += check_real_model(options.bin, options.model, scratch)
    return exit_status(results)


if __name__ == "__main__":
    sys.exit(main())
