"""Programs of the ops that Pirogue writes with others, and of those that quantisers and optimisers leave."""

from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import nn

from .programs import Tensor, append_op, program


@program("f32 n 4, f32 n 4, i64<4 3")
def rarer_arithmetic(x: Tensor, y: Tensor, index: Tensor) -> Any:
    mixed = [paddle.lerp(x, y, 0.3), paddle.heaviside(x, y), *paddle.broadcast_tensors([x[:1], y[:, :1]])]
    norms = [paddle.dist(x, y, 3), paddle.linalg.norm(x, "fro", [0, 1]), paddle.renorm(x, 2, 0, 1.5)]
    ordered = [*paddle.kthvalue(x, 2), paddle.searchsorted(x.sort(), y), paddle.logcumsumexp(x, 1)]
    return [*mixed, *norms, *ordered, paddle.equal_all(x, y), paddle.index_add(x, index, 1, y[:, :3])]


@program("f32 2 3 3, f32 3 4, f32 4")
def matrices(x: Tensor, y: Tensor, v: Tensor) -> Any:
    regular = x + 4 * paddle.eye(3).flip([0])
    solved = [paddle.inverse(regular), paddle.linalg.det(regular), paddle.linalg.solve(regular, x)]
    diagonals = [paddle.diag(v, 1), paddle.diag(y), paddle.diagonal(x, 1, 1, 2), paddle.trace(y, -1)]
    products = [paddle.mv(y, v), paddle.kron(y, x[0]), paddle.linalg.multi_dot([x[0], y, v])]
    return [*solved, *diagonals, *products, paddle.cross(x, regular, 2), paddle.linalg.matrix_power(x, 3)]


@program("f32 n 4, f32 n 4, i64<4 n")
def losses(x: Tensor, y: Tensor, labels: Tensor) -> Any:
    chances, wanted = F.sigmoid(x), F.softmax(y)
    binary = [F.binary_cross_entropy(chances, wanted), F.binary_cross_entropy_with_logits(x, wanted)]
    others = [
        F.smooth_l1_loss(x, y),
        F.kl_div(x, wanted, "sum"),
        F.nll_loss(x, labels),
        F.label_smooth(wanted),
    ]
    return [*binary, *others, F.log_loss(chances[:, :1], wanted[:, :1])]


@program("f32 n 4 4 m 4, f32 2 2 3", layers=lambda: [nn.Conv3D(4, 2, (3, 2, 2), (1, 2, 1), 1, groups=2)])
def videos(convolution: Any, x: Tensor, theta: Tensor) -> Any:
    pools = [F.max_pool3d(x, 2), F.avg_pool3d(x, 3, 2, 1), F.adaptive_avg_pool3d(x, 2)]
    framed = paddle.signal.frame(x[0, 0, :, 0].reshape([16]), 4, 3)
    windows = [
        framed,
        paddle.signal.overlap_add(framed, 2),
        F.fold(x[0, :, :, 0].reshape([4, 4, 4]), [3, 3], 2),
    ]
    return [convolution(x), *pools, *windows, F.temporal_shift(x[0], 2), F.affine_grid(theta, [2, 1, 3, 2])]


@program("f32 1 2 m 2 2", layers=lambda: [nn.Conv3DTranspose(2, 2, (3, 1, 2), (2, 1, 1), (1, 0, 0))])
def volumes(transposed: Any, x: Tensor) -> Any:
    largest, places = F.max_pool3d(x[:, :, :4].reshape([1, 2, 4, 2, 2]), 2, return_mask=True)
    return (
        transposed(x),
        places,
        F.max_unpool3d(largest, places, 2),
        F.interpolate(x, scale_factor=1.5, mode="trilinear", data_format="NCDHW"),
        F.interpolate(x[:, :, :, 0, 0], size=[7], mode="linear", align_corners=True, data_format="NCW"),
    )


@program("f32 4 2, i64<4 m, i64<4 m, i64<2 m 1 2")
def graphs(x: Tensor, sources: Tensor, destinations: Tensor, beams: Tensor) -> Any:
    edges = paddle.geometric.send_uv(x, x * x, sources, destinations, "mul")
    return (
        paddle.geometric.send_u_recv(x, sources, destinations, "mean"),
        paddle.geometric.send_ue_recv(x, edges, sources, destinations, "add", "max", 5),
        F.gather_tree(beams * 3 + sources.reshape([-1, 1, 1]), beams),
    )


@program("f32 n 3 4, f32 3")
def old_quantised(x: Tensor, y: Tensor) -> Any:
    """The ranges are below the largest values, so that some are clipped."""
    ranges = y.abs() + 0.7
    stored = {"X": x, "InScale": ranges[:1]}
    found = []
    for ties in (0, 1):
        for kind in ("quantize", "quantize_dequantize"):
            found += [
                append_op(f"fake_{kind}_abs_max", {"X": x}, "Out OutScale", round_type=ties, bit_length=6),
                append_op(f"fake_{kind}_moving_average_abs_max", stored, "Out OutScale", is_test=True),
            ]
        found.append(
            append_op(
                "fake_channel_wise_quantize_dequantize_abs_max", {"X": x}, "Out OutScale", quant_axis=ties
            )
        )
        linear = {"X": x, "Scale": ranges if ties else ranges[:1], "ZeroPoint": y * 0}
        axis = 1 if ties else -1
        codes = append_op("quantize_linear", linear, "Y", quant_axis=axis, round_type=ties, is_test=True)
        found += [codes, append_op("dequantize_linear", linear | {"X": codes}, "Y", quant_axis=axis)]
    return [
        *found,
        append_op("fake_quantize_range_abs_max", stored, "Out OutScale", is_test=True),
        append_op("fake_dequantize_max_abs", {"X": x, "Scale": ranges[:1]}, max_range=31.0),
        append_op("fake_channel_wise_dequantize_max_abs", {"X": x, "Scales": [ranges]}, quant_axis=1),
        append_op(
            "fake_channel_wise_dequantize_max_abs",
            {"X": x, "Scales": [ranges, ranges[1:2]]},
            quant_bits=[8, 6],
        ),
    ]


@program("f32 n 2 3 4, f32 2 2 3 3, f32 2")
def old_fused_convolutions(x: Tensor, w: Tensor, bias: Tensor) -> Any:
    def fused(activation: str, residual: bool = False) -> Tensor:
        # oneDNN would reuse the first op's kernel for all that read the same names.
        inputs = {"Input": x * 1, "Filter": w, "Bias": bias} | ({"ResidualData": x * 2} if residual else {})
        attrs: dict[str, Any] = {"fuse_activation": activation, "fuse_residual_connection": residual}
        attrs |= {"fuse_alpha": 0.3 if activation == "leaky_relu" else 0.0, "use_mkldnn": True}
        return append_op("fused_conv2d", inputs, "Output", paddings=[1, 1], **attrs) * 1

    return [fused(name) for name in ("", "relu", "sigmoid", "tanh", "leaky_relu")] + [fused("relu", True)]
