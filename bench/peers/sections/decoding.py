"""GPT-2 making one token after another, against PyTorch and the limit of reading memory."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .. import gpt2_engines as gpt2
from .. import report
from ..options import Options
from ..ours import limit, served
from ..race import Array, Engine, error_of, peer, race

PROMPT = 32


def pytorch(ids: Array, options: Options) -> Engine:
    """Like timed-decoding: reads all ids but the last, then appends the last one in each run."""
    model = gpt2.pytorch_model(options)
    import torch
    from transformers import logging

    logging.set_verbosity_error()
    prompt, last = torch.from_numpy(ids[:, :-1]), torch.from_numpy(ids[:, -1:])
    cache = model(prompt, use_cache=True).past_key_values

    def compute() -> list[Any]:
        with torch.inference_mode():
            return [model(last, past_key_values=cache, use_cache=True).logits.reshape(-1)]

    return peer(f"PyTorch {torch.__version__.split('+')[0]} eager", compute)


def measure(options: Options) -> str:
    ids = gpt2.token_ids(PROMPT + 1)
    engines = [pytorch(ids, options)]
    size = 4 * gpt2.product_weights(options)
    best = limit("the weights read at the machine's limit", "limit_read_512_mib", "bytes", size, options)
    with ExitStack() as stack:
        for name, mesh in [("Pirogue", "tp=1"), ("Pirogue, tp=2", "tp=2")]:
            command: list[str | Path] = [options.bin / "timed-decoding", options.gpt2, mesh]
            engines.append(served(name, [*command, str(options.threads)], [ids], stack))
            engines[-1].outputs = [output.reshape(-1) for output in engines[-1].outputs]
            error_of(engines[-1], engines[0].outputs)
        race([*engines, best], options.rounds)
    rows = [
        [
            engine.name,
            report.figure(engine.median),
            report.figure(size / engine.median / 1e6),
            f"{best.median / engine.median:.0%}" if engine is not best else "",
        ]
        for engine in [*engines, best]
    ]
    return report.table(["GPT-2, one token", "time, ms", "weights, GB/s", "share of the limit"], rows)
