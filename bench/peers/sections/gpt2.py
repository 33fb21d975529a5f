"""GPT-2 on 128 tokens against PyTorch, JAX and the limit of multiply-adds."""

from contextlib import ExitStack

from .. import gpt2_engines as gpt2
from .. import report
from ..options import Options
from ..ours import limit, pirogue
from ..race import error_of, race


def measure(options: Options) -> str:
    ids = gpt2.token_ids()
    peers = [
        gpt2.pytorch("MKL", gpt2.pytorch_model(options), ids),
        gpt2.pytorch("oneDNN, weights packed", gpt2.with_packed_weights(gpt2.pytorch_model(options)), ids),
        gpt2.jax(ids, options),
    ]
    flops = 2 * gpt2.TOKENS * gpt2.product_weights(options)
    best = limit("the products at the machine's limit", "limit_multiply_add", "flops", flops, options)
    with ExitStack() as stack:
        ours = pirogue("Pirogue", gpt2.saved_program("tp=1", options, stack), [ids], options, stack)
        errors = [error_of(engine, peers[0].outputs) for engine in [*peers, ours]]
        race([*peers, ours, best], options.rounds)
    rows = [
        [
            engine.name,
            report.figure(engine.median),
            report.ratio(engine.median / ours.median),
            f"{best.median / engine.median:.0%}",
            f"{error:.0e}",
        ]
        for engine, error in zip([*peers, ours], errors, strict=True)
    ]
    rows.append([best.name, report.figure(best.median), "", "", ""])
    header = [f"GPT-2, {gpt2.TOKENS} tokens", "time, ms", "Pirogue's speed against it", "share of the limit"]
    return report.table([*header, "error"], rows)
