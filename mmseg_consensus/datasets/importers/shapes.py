"""Painting shapes into a mask. Each is drawn in a window of its own size, not the picture's."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..masks import IGNORE

Size = Sequence[int]  # width, height
Window = tuple[slice, slice]
Patch = tuple[Window, np.ndarray]
BOX_ONLY = 'has a box but no outline, so the box is ignored in training and scoring'


class Shape(NamedTuple):
    """A class's name, the shape's place in its file, and its pixels on a picture of some size."""

    name: str
    where: str
    cover: Callable[[Size], Patch]


def window(points: np.ndarray, size: Size, margin: float = 1) -> tuple[Window, np.ndarray]:
    """The part of a picture around some (x, y), and the points as seen from its corner."""
    if not (np.abs(points) <= 10 * max(size) + 1000).all():
        raise ValueError('has a point that is far outside its picture, or is not a number')
    left, top = np.floor(points.min(0) - margin).clip(0, size).astype(int).tolist()
    right, bottom = np.ceil(points.max(0) + margin + 1).clip(0, size).astype(int).tolist()
    return (slice(top, bottom), slice(left, right)), points - (left, top)


def blank(area: Window) -> np.ndarray:
    return np.zeros([side.stop - side.start for side in area], np.uint8)


def box(corners: np.ndarray, size: Size) -> Patch:
    area, _ = window(corners - [[0, 0], [1, 1]], size, margin=0)
    return area, blank(area) == 0


def paint(
    shapes: Sequence[Shape], ids: Mapping[str, int], size: Size
) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """A mask with later shapes on top, and a place and a note for shapes that would be lost."""
    mask = np.zeros((size[1], size[0]), np.uint8)
    notes = []
    drawn = []
    for shape in shapes:
        area, inside = shape.cover(size)
        label = ids[shape.name]
        if inside.any():
            mask[area][inside] = label
            drawn.append((shape, label, area, np.packbits(inside)))
        else:
            notes.append((shape.where, 'covers no pixel of its picture, and is left out'))
    for shape, label, area, packed in drawn:
        under = mask[area]
        inside = np.unpackbits(packed, count=under.size).reshape(under.shape) > 0
        if label != IGNORE and label not in under[inside]:
            under[inside] = label
            notes.append((shape.where, 'lay wholly under other shapes, and is drawn on top'))
    return mask, notes
