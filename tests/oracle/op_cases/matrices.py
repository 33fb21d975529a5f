"""Ops whose operands must be more than random: matrices with an inverse, sorted lists and graphs."""

from typing import Any

import numpy as np

from .case import Case, cases_of, kernels
from .draw import INDICES, WIDE_FLOATS, Draw, Tensor, listed


def regular_matrices(draw: Draw, dtype: str, batch: list[int], side: int) -> Tensor:
    """One element of each row outweighs the rest, and is seldom on the diagonal, so rows must be swapped."""
    matrices = draw.tensor(dtype, [*batch, side, side], -1, 1)
    matrices.values[..., np.arange(side), draw.sample(range(side), side)] += draw.one(-side, side) * 2
    return matrices


@cases_of("inverse det slogdet solve matrix_power")
def linear_system(draw: Draw, op: str) -> Case:
    dtype, batch, side = draw.choice(WIDE_FLOATS), draw.ints(draw.randint(0, 2), 1, 2), draw.randint(1, 5)
    matrices = regular_matrices(draw, dtype, batch, side)
    if op == "solve":
        return Case([matrices, draw.tensor(dtype, [*batch, side, draw.randint(1, 3)])])
    return Case([matrices], {"n": draw.randint(-2, 3)} if op == "matrix_power" else {})


@cases_of("cholesky")
def cholesky(draw: Draw, op: str) -> Case:
    root = regular_matrices(
        draw, draw.choice(WIDE_FLOATS), draw.ints(draw.randint(0, 1), 1, 2), draw.randint(1, 3)
    )
    return Case([Tensor(root.dtype, root.values @ root.values.swapaxes(-1, -2))], {"upper": draw.flag()})


@cases_of("lu qr svd svdvals lstsq")
def factorization(draw: Draw, op: str) -> Case:
    """Paddle's singular vectors have other signs, so they are left out."""
    rows, columns = draw.ints(2, 1, 3)
    x = regular_matrices(draw, "f64", draw.one([], [2]), min(rows, columns))
    whole = draw.tensor("f64", [*x.shape[:-2], rows, columns], -1, 1)
    whole.values[..., : x.shape[-1], : x.shape[-1]] = x.values
    if op == "svd":
        return Case([whole], {"full_matrices": draw.flag()}, lambda x: [None, kernels.svd(x, False)[1], None])
    if op == "lstsq":
        right = draw.tensor("f64", [*whole.shape[:-1], draw.randint(1, 2)])
        return Case([whole, right], {"rcond": 1e-6, "driver": draw.one("gelsd", "gelss")})
    attrs: dict[str, dict[str, Any]] = {
        "lu": {"pivot": True},
        "qr": {"mode": draw.one("reduced", "complete")},
    }
    return Case([whole], attrs.get(op, {}))


@cases_of("eigh eigvalsh")
def hermitian(draw: Draw, op: str) -> Case:
    side, triangle = draw.randint(1, 3), draw.one("L", "U")
    x = draw.tensor(draw.one("f64", "c128"), [side, side])
    return Case(
        [x], {"UPLO" if op == "eigh" else "uplo": triangle}, lambda x: [kernels.eigh(x, triangle)[0], None]
    )


@cases_of("searchsorted")
def searchsorted(draw: Draw, op: str) -> Case:
    dtype, batch = draw.choice(WIDE_FLOATS + INDICES), draw.ints(draw.randint(0, 1), 1, 3)
    ascending = draw.tensor(dtype, [*draw.one([], batch), draw.randint(1, 9)])
    ascending.values.sort()
    values = draw.tensor(dtype, [*batch, draw.randint(1, 5)], -4, 4)
    return Case([ascending, values], {"out_int32": draw.flag(), "right": draw.flag()})


@cases_of("kthvalue")
def kthvalue(draw: Draw, op: str) -> Case:
    """Which of equal elements Paddle takes is a matter of chance."""
    shape = draw.shape(1, 3, empty=False)
    axis = draw.axis(len(shape))
    attrs = {"k": draw.randint(1, shape[axis]), "axis": axis, "keepdim": draw.flag()}
    return Case([draw.distinct(draw.choice(WIDE_FLOATS), shape)], attrs)


@cases_of("send_u_recv send_ue_recv")
def messages(draw: Draw, op: str) -> Case:
    nodes, edges, width = draw.ints(3, 1, 4)
    index = draw.choice(INDICES)
    ends = [listed(draw.ints(edges, 0, nodes - 1), index) for _ in range(2)]
    x, y = draw.tensor("f32", [nodes, width]), draw.tensor("f32", [edges, draw.one(1, width)])
    attrs = {"reduce_op": draw.one("SUM", "MEAN", "MIN", "MAX"), "out_size": [draw.one(0, nodes + 1)]}
    if op == "send_u_recv":
        return Case([x, *ends], attrs)
    return Case([x, y, *ends], {"message_op": draw.one("ADD", "MUL")} | attrs)
