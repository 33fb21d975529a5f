"""Recurrent ops, and ops on sequences."""

from itertools import accumulate
from typing import Any

import paddle

from .case import PADDLE_TYPES, Case, cases_of, kernels
from .draw import INDICES, WIDE_FLOATS, Draw, listed

GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


@cases_of("rnn")
def rnn(draw: Draw, op: str) -> Case:
    dtype, mode, steps = draw.choice(WIDE_FLOATS), draw.choice(list(GATES)), draw.randint(1, 4)
    batch, inputs, hidden, layers, directions = draw.ints(5, 1, 2)
    cells, width = layers * directions, GATES[mode] * hidden
    shapes = [
        [width, size]
        for cell in range(cells)
        for size in (inputs if cell < directions else hidden * directions, hidden)
    ]
    weights = [draw.tensor(dtype, shape, -1, 1) for shape in shapes + [[width]] * (2 * cells)]
    first_h, first_c = (draw.tensor(dtype, [cells, batch, hidden], -1, 1) for _ in range(2))
    lengths = draw.one(None, listed(draw.ints(batch, 1, steps)))
    attrs: dict[str, Any] = {
        "dropout_prob": 0.0,
        "is_bidirec": directions == 2,
        "input_size": inputs,
        "hidden_size": hidden,
    }
    attrs |= {"num_layers": layers, "mode": mode, "seed": 0, "is_test": True}

    def run(x: Any, h: Any, c: Any, length: Any, parameters: Any) -> Any:
        states = [h] if c is None else [h, c]
        out, _, last = kernels.rnn(x, states, parameters, length, paddle.zeros([1], "uint8"), *attrs.values())
        return out, last

    x = draw.tensor(dtype, [steps, batch, inputs])
    return Case([x, first_h, first_c if mode == "LSTM" else None, lengths, weights], attrs, run)


@cases_of("lstm")
def lstm(draw: Draw, op: str) -> Case:
    dtype, hidden, peepholes = draw.choice(WIDE_FLOATS), draw.randint(1, 2), draw.flag()
    lengths = draw.ints(draw.randint(1, 3), 1, 3)
    x = draw.tensor(dtype, [sum(lengths), 4 * hidden])
    x.lod = [0, *accumulate(lengths)]
    has_states = draw.flag()
    states = [draw.tensor(dtype, [len(lengths), hidden]) if has_states else None for _ in range(2)]
    weights = [
        draw.tensor(dtype, shape, -1, 1)
        for shape in ([hidden, 4 * hidden], [1, (7 if peepholes else 4) * hidden])
    ]
    attrs = {
        "use_peepholes": peepholes,
        "is_reverse": draw.flag(),
        "is_test": False,
        "gate_activation": "sigmoid",
    }
    attrs |= {
        "cell_activation": draw.one("tanh", "relu"),
        "candidate_activation": draw.one("tanh", "identity"),
    }
    return Case([x, *states, *weights], attrs, lambda *tensors: kernels.lstm(*tensors, *attrs.values())[:2])


@cases_of("sequence_pool")
def sequence_pool(draw: Draw, op: str) -> Case:
    lengths = [draw.randint(1, 3), *draw.ints(draw.randint(0, 3), 0, 3)]
    x = draw.tensor("f32", [sum(lengths), draw.randint(1, 3)])
    x.lod = [0, *accumulate(lengths)]
    kind = draw.one("AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST")
    return Case([x], {"is_test": True, "pooltype": kind, "pad_value": draw.one(0.0, 2.5)})


@cases_of("viterbi_decode")
def viterbi_decode(draw: Draw, op: str) -> Case:
    dtype, batch, steps, tags = (
        draw.choice(WIDE_FLOATS),
        draw.randint(1, 3),
        draw.randint(1, 4),
        draw.randint(3, 4),
    )
    operands = [draw.tensor(dtype, [batch, steps, tags]), draw.tensor(dtype, [tags, tags])]
    return Case([*operands, listed(draw.ints(batch, 1, steps), "i64")], {"include_bos_eos_tag": draw.flag()})


@cases_of("sequence_mask")
def sequence_mask(draw: Draw, op: str) -> Case:
    lengths = draw.tensor(draw.choice(INDICES), draw.shape(1, 2, empty=False), 0, 5)
    longest, dtype = draw.one(-1, 2, 6), draw.one("i64", "i32", "f32", "bool")
    attrs = {"max_len": longest, "out_dtype": dtype}
    return Case([lengths], attrs, lambda x: kernels.sequence_mask(x, longest, PADDLE_TYPES[dtype]))
