"""Checks GPT-2 on the real weights: its tokens, logits and text against transformers, and its moves."""

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
import torch
from transformers import AutoTokenizer, GPT2LMHeadModel

from checking import BIN, CACHE, agree, call, exit_status, pir_run, verdict

MESHES = ["tp=1", "tp=2", "tp=3", "tp=5", "dp=2,tp=2"]
NEW_TOKENS = 20
PROMPT = "The river was too shallow for the steamer, so we"
# Cut into three rows, which two data-parallel ranks share unevenly.
PASSAGE = """A pirogue is a narrow boat, often cut from a single trunk. It draws so little water that it can
cross a flooded field, and one person can drag it over a sandbar. Ours was 14 feet long, red outside and white
inside, and it leaked at both ends. Fishers on the open coast build far larger ones."""
TEXTS = [
    PASSAGE,
    "I'm sure they'll say we've DON'T it's 'tis O'Reilly'd",
    "  two  spaces   and\ttabs\t\tand\n\nblank lines \n \r\n end  ",
    "3.14159 1,000,000 2nd ½ Ⅻ ٣٤ x²",
    "naïve café e\u0301 Straße Ελλάδα Москва 東京タワー 서울 नमस्ते مرحبا",
    "👩‍👩‍👧 🇫🇷 ©™ — “quoted” no\u00a0break\u3000wide\u0085\u2028\x1c\u200b.",
    'for (int i = 0; i < n; ++i) { s += "\\n"; } // --flag=[a,b]',
    "one<|endoftext|> two <|endoftext|>",
    "a" * 300,
]


@dataclass(frozen=True)
class Expected:
    ids: npt.NDArray[np.int64]
    logits: npt.NDArray[np.float32]
    generated: list[int]
    text: str
    layers: int


@dataclass(frozen=True)
class Pirogue:
    programs: Path
    model: Path

    def gpt2(self, *arguments: str | Path) -> str:
        return call(self.programs / "gpt2", "--model", self.model, *arguments)

    def ids(self, prompt: str, *arguments: str) -> list[int]:
        return [int(word) for word in self.gpt2("--prompt", prompt, "--print-ids", *arguments).split()]


def mixed_texts(count: int) -> Iterator[str]:
    """Scraps of the texts above in a random order, so that every kind of character meets every other."""
    generator = random.Random(0)
    pool = "".join(TEXTS[1:-1])
    for _ in range(count):
        starts = [generator.randrange(len(pool)) for _ in range(500)]
        yield "".join(pool[start : start + generator.randint(1, 4)] for start in starts)


def ask_transformers(folder: Path) -> Expected:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = GPT2LMHeadModel.from_pretrained(folder).eval()
    ids = np.array(tokenizer.encode(PASSAGE)[:63], dtype=np.int64).reshape(3, -1)
    with torch.no_grad():
        logits = model(torch.from_numpy(ids)).logits.numpy()
        prompt = tokenizer(PROMPT, return_tensors="pt")
        tokens = model.generate(**prompt, max_new_tokens=NEW_TOKENS, do_sample=False)[0].tolist()
    text = tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
    return Expected(ids, logits, tokens, text, model.config.n_layer)


def check_tokenizer(pirogue: Pirogue) -> bool:
    tokenizer = AutoTokenizer.from_pretrained(pirogue.model, model_max_length=sys.maxsize)
    texts = [*TEXTS, *mixed_texts(10)]
    wrong = [text for text in texts if pirogue.ids(text, "--tokens", "0") != tokenizer.encode(text)]
    return verdict(not wrong, f"tokenizer: {len(texts)} texts" + "".join(f"\n  {text!r}" for text in wrong))


def check_communication(pirogue: Pirogue, mesh: str, program: Path, ids: Path, layers: int) -> bool:
    report = json.loads(call(pirogue.programs / "pir-opt", program, "--input", ids, "--report", "json"))
    # Each value is named for its part of the model: "embed.embedding", "h.3.matmul".
    moves = [(move["kind"], move["axes"], move["value"]) for move in report["collectives"]]
    parts = (
        ["embed.", *(f"h.{layer}." for layer in range(layers) for _ in range(2))] if mesh != "tp=1" else []
    )
    passed = len(moves) == len(parts) and all(
        kind == "all_reduce" and axes == ["tp"] and value.startswith(part)
        for (kind, axes, value), part in zip(moves, parts, strict=True)
    )
    summary = "two all-reduces a layer, one for the embedding, and no other move" if parts else "no moves"
    return verdict(passed, f"{mesh}: {summary}" + ("" if passed else f", but there are {moves}"))


def check_mesh(pirogue: Pirogue, mesh: str, expected: Expected, scratch: Path) -> list[bool]:
    program, ids = scratch / "gpt2.pirb", scratch / "ids.npy"
    np.save(ids, expected.ids)
    generated = pirogue.ids(PROMPT, "--mesh", mesh, "--tokens", str(NEW_TOKENS), "--save", str(program))
    logits = pir_run(pirogue.programs, program, scratch, "--input", ids)[0]
    return [
        agree(logits, expected.logits, f"{mesh}: logits"),
        verdict(generated == expected.generated, f"{mesh}: {NEW_TOKENS} greedy tokens"),
        check_communication(pirogue, mesh, program, ids, expected.layers),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=BIN)
    parser.add_argument("--model", type=Path, default=CACHE / "gpt2")
    parser.add_argument("--mesh", action="append", help=f"by default: {' '.join(MESHES)}")
    options = parser.parse_args()
    pirogue = Pirogue(options.bin, options.model)
    expected = ask_transformers(options.model)
    text = pirogue.gpt2("--prompt", PROMPT, "--tokens", str(NEW_TOKENS))
    results = [check_tokenizer(pirogue), verdict(text == expected.text + "\n", f"text: {text!r}")]
    with tempfile.TemporaryDirectory() as scratch:
        for mesh in options.mesh or MESHES:
            results += check_mesh(pirogue, mesh, expected, Path(scratch))
    return exit_status(results)


if __name__ == "__main__":
    sys.exit(main())
