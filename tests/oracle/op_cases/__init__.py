"""Random uses of each op. Importing a family adds its generators to GENERATORS."""

from . import (
    creation,
    detection,
    elementwise,
    image,
    indexing,
    matrices,
    movement,
    rarer,
    reduction,
    sequence,
)
from .case import GENERATORS

__all__ = [
    "GENERATORS",
    "creation",
    "detection",
    "elementwise",
    "image",
    "indexing",
    "matrices",
    "movement",
    "rarer",
    "reduction",
    "sequence",
]
