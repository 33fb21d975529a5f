"""Programs of layers, and the heads of common detectors. Those named `old_*` are not checked as PIR."""

from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import nn

from .programs import Tensor, append_op, program


@program(
    "f32 n 4 m 7",
    layers=lambda: [
        nn.Conv2D(4, 6, 3, 2, "SAME", groups=2),
        nn.Conv2D(4, 4, (3, 2), padding=[1, 0, 2, 1], dilation=2, groups=4),
        nn.Conv2DTranspose(4, 2, 3, 2, 1, output_padding=1),
        nn.Conv1D(4, 3, 3),
    ],
)
def convolutions(same: Any, depthwise: Any, transposed: Any, line: Any, x: Tensor) -> Any:
    pools = [F.max_pool2d(x, 3, 2, 1, ceil_mode=True), F.avg_pool2d(x, 3, 2, 1, exclusive=False)]
    pools += [F.adaptive_avg_pool2d(x, (4, 3)), F.adaptive_max_pool2d(x, 2)]
    pads = [F.pad(x, [1, 2, 0, 1], value=0.5), F.pad(x, [2, 1, 1, 2], "reflect")]
    pads += [F.pad(x, [0, 0, 1, 0, 0, 2, 1, 1]), F.pixel_shuffle(x, 2), F.channel_shuffle(x, 2)]
    return [same(x), depthwise(x), transposed(x), line(x[:, :, 0]), *pools, *pads, F.unfold(x, 2)]


@program(
    "f32 n 4 m 5",
    layers=lambda: [
        nn.BatchNorm2D(4),
        nn.GroupNorm(2, 4),
        nn.InstanceNorm2D(4),
        nn.LayerNorm(5),
        nn.PReLU(4),
    ],
)
def norms(batch: Any, group: Any, instance: Any, layer: Any, prelu: Any, x: Tensor) -> Any:
    dropped = F.dropout(x, 0.25, training=False, mode="downscale_in_infer")
    return batch(x), group(x), instance(x), layer(x), prelu(x), dropped


@program("f32 n 2 m 5, f32 n 3 4 2")
def resizing(x: Tensor, grid: Tensor) -> Any:
    size = paddle.shape(x)
    return (
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, scale_factor=[1.5, 0.7], mode="bilinear"),
        F.interpolate(x, [7, 8], mode="bilinear", align_corners=True),
        F.interpolate(x[:, :, :3, :2], size[2:], mode="bilinear"),
        F.interpolate(x, [size[2] * 2, 4], mode="nearest"),
        F.interpolate(x, [4, 9], mode="bicubic"),
        F.grid_sample(x, grid, align_corners=False),
    )


@program(
    "f32 n m 3, i64<5 n",
    layers=lambda: [nn.LSTM(3, 4, 2, "bidirect"), nn.GRU(3, 4), nn.SimpleRNN(3, 4, activation="relu")],
)
def recurrent(lstm: Any, gru: Any, simple: Any, x: Tensor, lengths: Tensor) -> Any:
    out, (hidden, cell) = lstm(x)
    return out, hidden, cell, *gru(x, sequence_length=lengths + 1), simple(x)[0]


@program("f32 n 14 4 4, i32<50 n 2")
def yolo_head(x: Tensor, size: Tensor) -> Any:
    boxes, scores = paddle.vision.ops.yolo_box(x, size + 100, [10, 13, 30, 20], 2, 0.3, 32, scale_x_y=1.05)
    by_class = scores.transpose([0, 2, 1])
    rows, counts = paddle.vision.ops.matrix_nms(boxes, by_class, 0.2, 0.2, 20, 10, background_label=-1)[:2]
    return boxes, scores, rows, counts


@program("f32 1 2 m 8, f32 4 2")
def roi_head(x: Tensor, corners: Tensor) -> Any:
    boxes = paddle.concat([corners.abs(), corners.abs() * 2 + 3], 1)
    pooled = paddle.vision.ops.roi_align(x, boxes, paddle.full([1], 4, "int32"), 2, 0.8)
    return pooled, paddle.vision.ops.nms(boxes, 0.5)


def encoder(width: int, activation: str) -> Any:
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(width, 2, 2 * width, activation=activation), 2)


@program("f32 n m 8", layers=lambda: [encoder(8, "relu")])
def transformer_encoder(layers: Any, x: Tensor) -> Any:
    return layers(x)


@program(
    "i64<12 n m, i64<2 n m",
    layers=lambda: [
        nn.LayerList([nn.Embedding(12, 8, padding_idx=0), nn.Embedding(16, 8), nn.Embedding(2, 8)]),
        nn.LayerNorm(8),
        encoder(8, "gelu"),
        nn.Linear(8, 8),
    ],
)
def ernie(tables: Any, norm: Any, layers: Any, pooler: Any, ids: Tensor, segments: Tensor) -> Any:
    mask = paddle.unsqueeze((ids == 0).astype("float32") * -1e4, axis=[1, 2])
    ones = paddle.ones_like(ids, dtype="int64")
    positions = paddle.cumsum(ones, axis=1) - ones
    hidden = layers(norm(tables[0](ids) + tables[1](positions) + tables[2](segments)), mask)
    return hidden, paddle.tanh(pooler(hidden[:, 0]))


@program("f32 n m 8, f32 n 3 8", layers=lambda: [nn.TransformerDecoderLayer(8, 2, 16, normalize_before=True)])
def transformer_decoder(layer: Any, target: Tensor, memory: Tensor) -> Any:
    steps = paddle.shape(target)[1]
    return layer(target, memory, paddle.tril(paddle.ones([steps, steps])).astype("bool"))


@program("f32 n m 3, i64<5 n", layers=lambda: [nn.BiRNN(nn.GRUCell(3, 2), nn.GRUCell(3, 2))])
def old_cell_loop(layer: Any, x: Tensor, lengths: Tensor) -> Any:
    """Paddle 3.2 exports this too, but cannot run its own export."""
    return layer(x, sequence_length=lengths + 1)[0]


def suppress(boxes: Tensor, scores: Tensor) -> Any:
    """PaddleDetection's call of multiclass_nms3, which Python's API does not offer."""
    if paddle.framework.in_pir_mode():
        rows, _, counts = paddle._C_ops.multiclass_nms3(boxes, scores, None, 0.4, 30, 12, 0.3, False, 1.0, -1)
        return rows, counts
    helper = paddle.base.layer_helper.LayerHelper("multiclass_nms3")
    kinds = {"Out": "float32", "Index": "int32", "NmsRoisNum": "int32"}
    made = {slot: helper.create_variable_for_type_inference(dtype) for slot, dtype in kinds.items()}
    attrs = {
        "score_threshold": 0.4,
        "nms_top_k": 30,
        "keep_top_k": 12,
        "normalized": False,
        "background_label": -1,
    }
    helper.append_op(
        type="multiclass_nms3", inputs={"BBoxes": boxes, "Scores": scores}, outputs=made, attrs=attrs
    )
    return made["Out"], made["NmsRoisNum"]


@program("f32 n 15 m 4, f32 n 2", layers=lambda: [nn.Conv2D(3, 1, 1, bias_attr=False)])
def anchor_free_head(project: Any, features: Tensor, factors: Tensor) -> Any:
    """Decodes boxes as PP-YOLOE and PicoDet do."""
    height, width = paddle.shape(features)[2], paddle.shape(features)[3]
    ys, xs = paddle.meshgrid(paddle.arange(height) + 0.5, paddle.arange(width) + 0.5)
    centres = paddle.stack([xs, ys], -1).astype("float32").reshape([-1, 2])
    spread = features[:, :12].reshape([-1, 4, 3, height * width]).transpose([0, 2, 3, 1])
    before, after = paddle.split(project(F.softmax(spread, 1)).squeeze(1).abs() * 9, 2, -1)
    across, down = paddle.split(factors.abs() + 1, 2, -1)
    scale = paddle.concat([across, down, across, down], -1).reshape([-1, 1, 4])
    boxes = paddle.concat([centres - before, centres + after], -1) * 8 / scale
    return suppress(boxes, F.sigmoid(features[:, 12:]).flatten(2))


@program("f32 n m 3, f32 n m 4")
def query_head(logits: Tensor, boxes: Tensor) -> Any:
    """Picks boxes as RT-DETR does."""
    scores, index = paddle.topk(F.sigmoid(logits).flatten(1), 5)
    images = paddle.arange(paddle.shape(scores)[0]).astype("int64").unsqueeze(-1).tile([1, 5])
    picked = paddle.gather_nd(boxes, paddle.stack([images, index // 3], -1))
    rows = paddle.concat([(index % 3).unsqueeze(-1).astype("float32"), scores.unsqueeze(-1), picked], -1)
    return rows.reshape([-1, 6]), paddle.to_tensor(5, "int32").tile([paddle.shape(rows)[0]])


@program("f32 n 2 4 4, f32 n 12 4 4, f32 1 2 m 8")
def two_stage_head(features: Tensor, deltas: Tensor, level: Tensor) -> Any:
    """Proposes regions image by image and pools them level by level, as Faster R-CNN does."""
    corners = paddle.arange(48, dtype="float32").reshape([4, 4, 3, 1]).tile([1, 1, 1, 2])
    anchors = paddle.concat([corners * 0.5, corners * 1.2 + 6], -1)
    pooled = []
    for i in range(paddle.shape(features)[0]):
        scores = paddle.concat([features[i : i + 1], features[i : i + 1, :1] * 0.7], 1)
        rois, _, count = paddle.vision.ops.generate_proposals(
            scores,
            deltas[i : i + 1] * 0.2,
            paddle.full([1, 2], 64.0),
            anchors,
            paddle.ones_like(anchors),
            20,
            6,
            return_rois_num=True,
        )
        parts, order, counts = paddle.vision.ops.distribute_fpn_proposals(rois, 2, 3, 3, 20, rois_num=count)
        low = paddle.vision.ops.roi_align(level, parts[0], counts[0], 2, 0.125)
        high = paddle.vision.ops.roi_align(level, parts[1], counts[1], 2, 0.06)
        pooled.append(paddle.gather(paddle.concat([low, high]), order.flatten()))
    return paddle.concat(pooled)


@program("f32 n 4 m 6, f32 4, f32 24 3, i64<24 n 1")
def old_ops(x: Tensor, y: Tensor, w: Tensor, ids: Tensor) -> Any:
    """What Paddle 1 wrote."""
    rows = x.transpose([0, 2, 1, 3])
    image = {"X": x}
    resize: dict[str, Any] = {"align_corners": False, "align_mode": 0}
    return (
        append_op("elementwise_mul", {"X": x, "Y": y}, axis=1),
        append_op("elementwise_sub", {"X": y, "Y": x}, axis=1),
        append_op("mul", {"X": rows, "Y": w}, x_num_col_dims=2),
        append_op("mul", {"X": x, "Y": w.reshape([3, 2, 4, 3])}, x_num_col_dims=3, y_num_col_dims=2),
        append_op("matmul", {"X": x, "Y": x}, transpose_X=True, alpha=0.5),
        append_op("fc", {"Input": rows, "W": w, "Bias": w[0]}, in_num_col_dims=2, activation_type="relu"),
        append_op("flatten2", image, "Out XShape", axis=2),
        append_op("flatten2", image, "Out XShape", axis=0),
        append_op("expand", image, expand_times=[1, 2, 1, 1]),
        append_op("top_k", image, "Out Indices", k=2),
        append_op("reduce_max", image, dim=[1], reduce_all=True, keep_dim=True),
        append_op("norm", image, "Out Norm", axis=1),
        append_op("shuffle_channel", image, group=2),
        append_op("affine_channel", {"X": x, "Scale": y, "Bias": -y}, data_layout="NCHW"),
        append_op("bilinear_interp", image, scale=1.7, interp_method="bilinear", **resize),
        append_op("nearest_interp", image, out_h=4, out_w=9, interp_method="nearest", **resize),
        append_op("lookup_table", {"Ids": ids, "W": w}),
        x[:, 0, 0, 0]
        + append_op("fill_constant_batch_size_like", {"Input": x}, shape=[-1], value=2.5, dtype=5),
    )
