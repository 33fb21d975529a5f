"""Programs of Fourier transforms, linear algebra, quantised layers, and Paddle 1's sequences and R-CNN."""

from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.nn.quant.format import LinearDequanter, LinearQuanter

from .programs import Tensor, append_op, program


@program("f32 n 67, f32 2 m")
def spectra(x: Tensor, y: Tensor) -> Any:
    """67 is a prime."""
    frames = paddle.signal.stft(x, 16, 4)
    return (
        paddle.as_real(paddle.fft.fft(x)),
        paddle.fft.irfft2(paddle.fft.rfft2(y, norm="ortho").conj()),
        frames.abs(),
        paddle.signal.istft(frames, 16, 4),
    )


@program("f32 2 4 3, f32 2 4 2")
def factors(x: Tensor, y: Tensor) -> Any:
    """Vectors whose signs are open are multiplied out."""
    square = x.transpose([0, 2, 1]) @ x + paddle.eye(3)
    values, vectors = paddle.linalg.eigh(square)
    lower = paddle.linalg.cholesky(square)
    return (
        *paddle.linalg.qr(x),
        *paddle.linalg.lu_unpack(*paddle.linalg.lu(x)),
        paddle.linalg.pinv(x),
        vectors * values.sqrt().unsqueeze(1) @ vectors.transpose([0, 2, 1]),
        paddle.linalg.cholesky_solve(y[:, :3], lower),
        paddle.linalg.slogdet(square),
        paddle.linalg.lstsq(x, y, driver="gelsd")[0],
    )


@program("i64<4 m, f32 m 2")
def counts(ids: Tensor, x: Tensor) -> Any:
    return (
        *paddle.unique(ids, True, True, True),
        paddle.unique_consecutive(ids, return_counts=True)[1],
        paddle.bincount(ids, x[:, 0]),
        paddle.histogram(x, 3),
        paddle.geometric.segment_mean(x, ids.sort()),
        paddle.isclose(x, x.flip([1]), atol=0.7),
    )


@program(
    "f32 4 3",
    layers=lambda: [LinearQuanter([1.5], [0.0], -1), LinearDequanter([1.0, 2.0, 3.0], [0.0] * 3, 1)],
)
def quantised_layers(quantise: Any, restore: Any, x: Tensor) -> Any:
    return restore(quantise(x))


def integers(kind: str, inputs: dict[str, Any], outputs: str = "Out", **attrs: Any) -> Tensor:
    result = append_op(kind, inputs, outputs, **attrs)
    result.desc.set_dtype(paddle.int64)
    return result


def sequence_ops(x: Tensor, w: Tensor, tokens: Tensor) -> list[Tensor]:
    """x is three sequences of rows of 6."""
    weights = {"Weight": w[:2], "Bias": w[2:3]}
    column = append_op("mul", {"X": x, "Y": w[:6, :1]})
    padded = append_op("sequence_pad", {"X": x, "PadValue": w[0, :1]}, "Out Length", padded_length=-1)
    return [
        append_op(
            "gru", {"Input": x} | weights, "Hidden BatchGate BatchResetHiddenPrev BatchHidden", is_test=True
        ),
        append_op(
            "gru",
            {"Input": x, "H0": w[:3, :2]} | weights,
            "Hidden BatchGate BatchResetHiddenPrev BatchHidden",
            is_test=True,
            is_reverse=True,
            origin_mode=True,
        ),
        integers("crf_decoding", {"Emission": x, "Transition": w[:8]}, "ViterbiPath"),
        append_op("sequence_conv", {"X": x, "Filter": w[:, :2]}, contextLength=3, contextStart=-1),
        append_op("sequence_expand", {"X": w[:3], "Y": x}, ref_level=0),
        append_op("sequence_expand", {"X": column, "Y": x}),
        append_op(
            "sequence_pool",
            {"X": append_op("sequence_expand_as", {"X": w[:3], "Y": x})},
            "Out MaxIndex",
            pooltype="SUM",
        ),
        append_op("sequence_reverse", {"X": append_op("sequence_concat", {"X": [x, x * 2]})}, "Y"),
        append_op("sequence_reverse", {"X": append_op("sequence_reshape", {"X": x}, new_dim=3)}, "Y"),
        append_op("sequence_softmax", {"X": column}),
        padded,
        integers("ctc_align", {"Input": tokens}, "Output", blank=0, merge_repeated=True),
        integers("sequence_erase", {"X": tokens}, tokens=[1]),
    ]


@program("f32 6 6, f32 18 6, i64<3 6 1")
def old_sequences(x: Tensor, w: Tensor, tokens: Tensor) -> Any:
    offsets = [0, 3, 4, 6]
    windows = append_op(
        "im2sequence", {"X": w.reshape([2, 2, 9, 3])[:, :, :3]}, kernels=[2, 2], paddings=[0, 1, 0, 0]
    )
    return [
        *sequence_ops(
            append_op("lod_reset", {"X": x}, target_lod=offsets),
            w,
            integers("lod_reset", {"X": tokens}, target_lod=offsets),
        ),
        append_op("sequence_reverse", {"X": windows}, "Y"),
    ]


@program("f32 3 3 6, f32 18 6, i64<3 3 3, i64<3 3")
def old_sequences_of_given_lengths(x: Tensor, w: Tensor, tokens: Tensor, lengths: Tensor) -> Any:
    lengths += 1
    rows = append_op("sequence_unpad", {"X": x, "Length": lengths})
    return [
        *sequence_ops(rows, w, integers("sequence_unpad", {"X": tokens, "Length": lengths})),
        integers("crf_decoding", {"Emission": x, "Transition": w[:8], "Length": lengths}, "ViterbiPath"),
    ]


def proposals(features: Tensor, size: float, info: Tensor) -> tuple[Tensor, Tensor]:
    attrs: dict[str, Any] = {"anchor_sizes": [size], "aspect_ratios": [0.5, 2.0], "stride": [8.0, 8.0]}
    anchors = append_op(
        "anchor_generator", {"Input": features}, "Anchors Variances", variances=[1.0] * 4, **attrs
    )
    inputs = {"Scores": F.sigmoid(features[:, :2]), "BboxDeltas": features[:, 2:] * 0.2, "ImInfo": info}
    inputs |= {"Anchors": anchors, "Variances": paddle.ones_like(anchors)}
    attrs = {"pre_nms_topN": 12, "post_nms_topN": 5, "nms_thresh": 0.5, "min_size": 4.0, "eta": 1.0}
    boxes = append_op("generate_proposals", inputs, "RpnRois RpnRoiProbs", **attrs)
    return boxes, boxes.block.var(boxes.op.output("RpnRoiProbs")[0])


@program("f32 2 10 3 4", layers=lambda: [nn.Conv2D(10, 10, 1)])
def old_proposals(head: Any, x: Tensor) -> Any:
    info = paddle.to_tensor([[24.0, 32.0, 2.0], [20.0, 30.0, 0.8]])
    fine, coarse = proposals(x, 8.0, info), proposals(head(x), 16.0, info)
    boxes, scores = [fine[0], coarse[0]], [fine[1], coarse[1]]
    best = append_op(
        "collect_fpn_proposals",
        {"MultiLevelRois": boxes, "MultiLevelScores": scores},
        "FpnRois",
        post_nms_topN=9,
    )
    attrs = {
        "fixed_sizes": [2.0],
        "fixed_ratios": [2.0],
        "densities": [2],
        "variances": [0.1] * 4,
        "clip": False,
    }
    image = paddle.zeros([1, 1, 12, 20])
    return (
        append_op("box_clip", {"Input": best, "ImInfo": info}, "Output"),
        append_op(
            "roi_pool", {"X": x[:, :1], "ROIs": best}, "Out Argmax", pooled_height=2, spatial_scale=0.125
        ),
        append_op(
            "density_prior_box", {"Input": x, "Image": image}, "Boxes Variances", flatten_to_2d=True, **attrs
        ),
    )
