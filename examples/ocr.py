"""Reads the level lines of text in a picture, with a PP-OCR detector and recogniser. It needs Pillow."""

import argparse
import pathlib
from collections.abc import Iterator

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageOps

import pirogue

Box = tuple[float, float, float, float]  # left, top, right, bottom
Floats = npt.NDArray[np.floating]

# These are PaddleOCR's defaults.
LONGEST_SIDE = 960
TEXT_THRESHOLD = 0.3
BOX_THRESHOLD = 0.6
UNCLIP_RATIO = 1.5


def channels_of(picture: Image.Image, width: int, height: int) -> Floats:
    """As the models take it: a batch of one, in blue, green and red from 0 to 1."""
    pixels = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR), np.float32)
    return pixels.transpose(2, 0, 1)[None, ::-1] / 255


def regions(mask: npt.NDArray[np.bool_]) -> Iterator[npt.NDArray[np.int64]]:
    """The rows and columns of each connected region."""
    left = {(row, column) for row, column in np.argwhere(mask).tolist()}
    while left:
        region = [left.pop()]
        for row, column in region:
            neighbours = left & {(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)}
            left -= neighbours
            region += neighbours
        yield np.array(region).T


def find_lines(detector: pirogue.Session, picture: Image.Image) -> list[Box]:
    scale = min(1, LONGEST_SIDE / max(picture.size))
    width, height = (max(32, round(side * scale / 32) * 32) for side in picture.size)
    mean, deviation = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))
    (scores,) = detector.run({"x": (channels_of(picture, width, height) - mean) / deviation})
    across, down = picture.width / width, picture.height / height
    boxes = []
    for rows, columns in regions(scores[0, 0] > TEXT_THRESHOLD):
        wide, high = np.ptp(columns) + 1, np.ptp(rows) + 1
        if min(wide, high) < 3 or scores[0, 0, rows, columns].mean() < BOX_THRESHOLD:
            continue
        margin = UNCLIP_RATIO * wide * high / (2 * (wide + high))  # the detector marks only a line's core
        left, top = max(columns.min() - margin, 0), max(rows.min() - margin, 0)
        right, bottom = min(columns.max() + 1 + margin, width), min(rows.max() + 1 + margin, height)
        boxes.append((left * across, top * down, right * across, bottom * down))
    return sorted(boxes, key=lambda box: box[1])


def read_line(recogniser: pirogue.Session, line: Image.Image, alphabet: list[str]) -> str:
    height = recogniser.program.inputs["x"].shape[2]
    width = max(round(line.width * height / line.height), height)
    (scores,) = recogniser.run({"x": channels_of(line, width, height) * 2 - 1})
    best = scores[0].argmax(axis=1)
    # A character lasts for some steps, and a blank parts two that are alike.
    return "".join(alphabet[index] for index in best[np.diff(best, prepend=-1) != 0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture")
    parser.add_argument("--detector", required=True, help="a Paddle model's folder")
    parser.add_argument("--recogniser", required=True, help="a Paddle model's folder")
    parser.add_argument(
        "--alphabet", required=True, type=pathlib.Path, help="the recogniser's, a character a line"
    )
    options = parser.parse_args()
    try:
        picture = ImageOps.exif_transpose(Image.open(options.picture)).convert("RGBA")
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
        lines = options.alphabet.read_text(encoding="utf-8-sig").split("\n")
        alphabet = ["", *(line.strip(" \t") or " " for line in lines if line), " "]
        detector, recogniser = pirogue.Session(options.detector), pirogue.Session(options.recogniser)
        (classes,) = {output.shape[-1] for output in recogniser.program.outputs.values()}
        if classes not in (len(alphabet) - 1, len(alphabet)):  # some recognisers know no space
            parser.error(f"the recogniser has {classes} classes, which {options.alphabet} does not fit")
        for box in find_lines(detector, picture):
            print(read_line(recogniser, picture.crop(box), alphabet))
    except (OSError, UnicodeError, pirogue.Error) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
