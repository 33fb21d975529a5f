"""Inputs in which trained models find something: drawn text and drawn faces, as batches in [-1, 1]."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from .case import Array

WORDS = ["Bonjour", "river 42", "Pirogue", "sharded", "TENSOR", "paddle on", "7 ranks"]


def to_batch(images: list[Image.Image], rng: np.random.Generator) -> Array:
    pixels = np.stack([np.asarray(image) for image in images]).transpose(0, 3, 1, 2) / 127.5 - 1
    # Noise keeps scores from tying.
    return np.ascontiguousarray(pixels + rng.normal(0, 0.02, pixels.shape), dtype=np.float32)


def text(rng: np.random.Generator, batch: int, height: int, width: int) -> Array:
    """Lines of dark text on a light ground. Every other picture is upside down."""
    images = []
    line = min(height, 40)
    font = ImageFont.load_default(line * 0.6)
    for index in range(batch):
        image = Image.new("RGB", (width, height), tuple(rng.integers(190, 256, 3).tolist()))
        for top in range(0, height - line + 1, line):
            words = " ".join(rng.choice(WORDS, 2))
            ImageDraw.Draw(image).text((int(rng.integers(2, 12)), top + line // 8), words, (20, 20, 30), font)
        images.append(image.rotate(180 * (index % 2)))
    return to_batch(images, rng)


def faces(rng: np.random.Generator, batch: int, height: int, width: int) -> Array:
    images = []
    for _ in range(batch):
        image = Image.new("RGB", (width, height), tuple(rng.integers(40, 160, 3).tolist()))
        size = min(height, width) * rng.uniform(0.28, 0.42)
        x, y = width * rng.uniform(0.45, 0.55), height * rng.uniform(0.45, 0.55)
        # Hair, skin, brows, eyes, nose and mouth: the centre and radii of each, and its colour.
        parts = [(0.0, -0.2, 0.9, 1, (40, 30, 25)), (0.0, 0.05, 0.78, 0.98, (220, 170, 140))]
        for side in (-0.33, 0.33):
            parts += [(side, -0.33, 0.2, 0.04, (60, 40, 30)), (side, -0.15, 0.15, 0.08, (50, 40, 40))]
        parts += [(0, 0.25, 0.13, 0.07, (170, 115, 95)), (0, 0.55, 0.28, 0.08, (150, 70, 70))]
        for dx, dy, rx, ry, colour in parts:
            box = (x + (dx - rx) * size, y + (dy - ry) * size, x + (dx + rx) * size, y + (dy + ry) * size)
            ImageDraw.Draw(image).ellipse(box, colour)
        images.append(image.filter(ImageFilter.GaussianBlur(size / 30)))
    return to_batch(images, rng)


def blobs(rng: np.random.Generator, batch: int, height: int, width: int) -> Array:
    """Smooth colour fields, each with a cast of its own, so that pictures differ even after a global pool."""
    coarse = rng.integers(0, 128, (batch, 5, 5, 3)) + rng.integers(0, 128, (batch, 1, 1, 3))
    return to_batch([Image.fromarray(one.astype(np.uint8)).resize((width, height)) for one in coarse], rng)
