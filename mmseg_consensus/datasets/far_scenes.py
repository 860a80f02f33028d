"""Generated scenes that cannot be labelled without far context.

Each has a lamp at one end and a grey disc at the other. The lamp is red or blue, and the disc's
class is the lamp's colour. Nothing near the disc tells which, so a network that sees less than
`GAP` pixels around it can only guess.
"""

from pathlib import Path

import cv2
import numpy as np

from .scenes import write_generated

CLASSES = {
    'ground': '#3c3c3c',
    'red lamp': '#e63c3c',
    'blue lamp': '#3c5ae6',
    'disc under red': '#f0b4a0',
    'disc under blue': '#a0c8f0',
}
DISCS = (3, 4)
SIZE = (16, 64)
GAP = 24  # between the lamp and the disc, at the least
_RADIUS = 6


def far_scene(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An RGB picture and its mask. Either end may have the lamp."""
    height, width = SIZE
    end = (width - GAP) // 2
    blue = int(rng.integers(2))
    mask = np.zeros(SIZE, np.uint8)
    for label, left in zip(rng.permutation([1 + blue, DISCS[blue]]), (0, width - end)):
        x, y = rng.integers(_RADIUS, (end - _RADIUS, height - _RADIUS))
        cv2.circle(mask, (int(left + x), int(y)), _RADIUS, (int(label),), cv2.FILLED)
    colours = np.array([[60, 60, 60], [230, 60, 60], [60, 90, 230], [200] * 3, [200] * 3])
    picture = colours[mask] + rng.normal(0, 10, (height, width, 3))
    return picture.clip(0, 255).astype(np.uint8), mask


def write_far_scenes(root: str | Path, *, train: int = 1000, val: int = 200) -> None:
    """The scenes as a folder to train on."""
    write_generated(root, far_scene, CLASSES, train=train, val=val)
