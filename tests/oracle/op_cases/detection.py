"""The ops that turn a detector's output into boxes."""

import math
from typing import Any

from .case import Case, cases_of
from .draw import WIDE_FLOATS, Draw, Shape, Tensor, listed


def boxes(draw: Draw, dtype: str, shape: Shape, scale: float = 1) -> Tensor:
    """Boxes that often overlap."""
    made = draw.tensor(dtype, [*shape, 4], 0, 0.5)
    made.values[..., 2:] += made.values[..., :2] + 0.125
    made.values *= scale
    return made


def rotated_boxes(draw: Draw, shape: Shape, scale: float) -> Tensor:
    """As four corners, in either direction."""
    centre, side = (
        draw.tensor("c64", [*shape, 1], 0, 0.5).values,
        draw.tensor("c64", [*shape, 1], 0.125, 0.5).values,
    )
    corners = scale * (centre + side * [1 + 0.5j, -1 + 0.5j, -1 - 0.5j, 1 - 0.5j][:: draw.one(1, -1)])
    return Tensor("f32", corners.view(float))


def scores(draw: Draw, dtype: str, shape: Shape) -> Tensor:
    return draw.distinct(dtype, shape, 2 ** -math.ceil(math.log2(math.prod(shape))))


@cases_of("prior_box")
def prior_box(draw: Draw, op: str) -> Case:
    least, step = draw.one([2.0], [1.0, 3.0]), draw.one(0.0, 2.5)
    attrs: dict[str, Any] = {"min_sizes": least, "max_sizes": draw.one([], [size + 2 for size in least])}
    attrs |= {"aspect_ratios": draw.one([1.0], [2.0], [0.5, 2.0]), "variances": [0.125, 0.125, 0.25, 0.25]}
    attrs |= {"flip": draw.flag(), "clip": draw.flag(), "step_w": step, "step_h": step * 2}
    attrs |= {"offset": draw.one(0.5, 0.25), "min_max_aspect_ratios_order": draw.flag()}
    return Case(
        [draw.tensor("f32", [1, 1, *draw.ints(2, *sizes)], 0, 0) for sizes in ((1, 2), (4, 6))], attrs
    )


@cases_of("box_coder")
def box_coder(draw: Draw, op: str) -> Case:
    dtype, encodes, shape = draw.choice(WIDE_FLOATS), draw.flag(), draw.ints(2, 1, 3)
    axis = 0 if encodes else draw.randint(0, 1)
    priors, variance = boxes(draw, dtype, [shape[1 - axis]], 4), draw.one([], [0.125, 0.125, 0.25, 0.5])
    if dtype == "f64":
        variance = []  # Paddle would read these floats as doubles
    spread = None if variance or draw.flag() else draw.tensor(dtype, priors.shape, 0.25, 1)
    targets = boxes(draw, dtype, shape[:1], 4) if encodes else draw.tensor(dtype, [*shape, 4], -1, 1)
    attrs = {
        "code_type": "encode_center_size" if encodes else "decode_center_size",
        "box_normalized": draw.flag(),
    }
    return Case([priors, spread, targets], attrs | {"axis": axis, "variance": variance})


@cases_of("yolo_box")
def yolo_box(draw: Draw, op: str) -> Case:
    (batch, anchors, classes), aware = draw.ints(3, 1, 2), draw.flag()
    x = draw.tensor("f32", [batch, anchors * (5 + classes + aware), *draw.ints(2, 1, 3)], -2, 2)
    attrs = {
        "anchors": draw.ints(2 * anchors, 5, 30),
        "class_num": classes,
        "conf_thresh": draw.one(0.01, 0.4),
    }
    attrs |= {"downsample_ratio": draw.one(8, 32), "clip_bbox": draw.flag(), "scale_x_y": draw.one(1.0, 1.25)}
    return Case(
        [x, draw.tensor("i32", [batch, 2], 4, 9)], attrs | {"iou_aware": aware, "iou_aware_factor": 0.25}
    )


@cases_of("nms")
def nms(draw: Draw, op: str) -> Case:
    return Case(
        [boxes(draw, draw.choice(WIDE_FLOATS), [draw.randint(1, 9)])],
        {"threshold": draw.one(0.11, 0.31, 1.0)},
    )


@cases_of("multiclass_nms3 matrix_nms")
def multiclass_nms(draw: Draw, op: str) -> Case:
    batch, count, classes, normalized = (
        draw.randint(1, 2),
        draw.randint(1, 6),
        draw.randint(2, 3),
        draw.flag(),
    )
    scale, background = 1 if normalized else 16, draw.one(0, -1)
    operands: list[Tensor | None] = [
        boxes(draw, "f32", [batch, count], scale),
        scores(draw, "f32", [batch, classes, count]),
    ]
    attrs = {
        "score_threshold": draw.one(0.1, 0.4, 0.4, 1.0),
        "nms_top_k": draw.one(-1, 3),
        "keep_top_k": draw.one(-1, 2, 5),
    }
    if op == "matrix_nms":
        attrs |= {"post_threshold": draw.one(0.0, 0.3), "use_gaussian": draw.flag(), "gaussian_sigma": 2.0}
        return Case(operands, attrs | {"background_label": background, "normalized": normalized})
    operands.append(None)
    if draw.random() < 0.2:
        operands[0] = rotated_boxes(draw, [batch, count], scale)
    elif draw.random() < 0.3:
        counts = draw.ints(batch, 1, 4)
        operands = [
            boxes(draw, "f32", [sum(counts), classes], scale),
            scores(draw, "f32", [sum(counts), classes]),
            listed(counts),
        ]
    attrs |= {
        "nms_threshold": draw.one(0.11, 0.31, 0.71),
        "normalized": normalized,
        "nms_eta": draw.one(1.0, 0.6),
    }
    return Case(operands, attrs | {"background_label": background})


@cases_of("generate_proposals")
def generate_proposals(draw: Draw, op: str) -> Case:
    batch, anchors, *size = draw.ints(4, 1, 2)
    operands = [
        scores(draw, "f32", [batch, anchors, *size]),
        draw.tensor("f32", [batch, 4 * anchors, *size], -1, 1),
    ]
    operands += [draw.tensor("f32", [batch, 2], 8, 16), boxes(draw, "f32", [*size, anchors], 16)]
    operands.append(draw.tensor("f32", [*size, anchors, 4], 0.25, 1))
    attrs = {
        "pre_nms_top_n": draw.one(3, 99),
        "post_nms_top_n": draw.one(2, 99),
        "nms_thresh": draw.one(0.11, 0.71),
    }
    return Case(
        operands,
        attrs | {"min_size": draw.one(0.1, 4.1), "eta": draw.one(1.0, 0.6), "pixel_offset": draw.flag()},
    )


@cases_of("distribute_fpn_proposals")
def distribute_fpn_proposals(draw: Draw, op: str) -> Case:
    counts = draw.ints(draw.randint(1, 2), 1, 4)
    attrs = {
        "min_level": 2,
        "max_level": draw.randint(3, 5),
        "refer_level": 3,
        "refer_scale": draw.one(7, 13),
        "pixel_offset": draw.flag(),
    }
    return Case([boxes(draw, draw.choice(WIDE_FLOATS), [sum(counts)], 48), listed(counts)], attrs)
