"""Generated scenes, for the demo and for checking an export with no data at hand."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

CLASSES = {
    'sky': '#87bde8',
    'ground': '#5a7d3a',
    'disc': '#e6402f',
    'box': '#f2c53d',
    'triangle': '#7d3cc8',
}
_TINTS = {2: (200, 90, 70), 3: (200, 180, 80), 4: (130, 80, 170)}


def scene(rng: np.random.Generator, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """An RGB picture and its mask. Each kind of shape has a loose family of colours."""
    rows, columns = np.mgrid[:height, :width]
    horizon = height * rng.uniform(0.3, 0.6) + (columns - width / 2) * rng.uniform(-0.2, 0.2)
    mask = (rows > horizon).astype(np.uint8)
    picture = (np.array([[140, 180, 220], [90, 110, 60]]) + rng.normal(0, 15, (2, 3)))[mask]
    for _ in range(rng.integers(2, 5)):
        label, corners = ((2, 32), (3, 4), (4, 3))[rng.integers(3)]
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + np.pi / corners - np.pi / 2
        angles += rng.uniform(-0.3, 0.3) + np.pi / 3 * (corners == 3)
        radius = min(height, width) * rng.uniform(0.14, 0.24)
        centre = rng.uniform(0.15, 0.85, 2) * (width, height)
        outline = centre + radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        inside = cv2.fillPoly(np.zeros_like(mask), [outline.round().astype(np.int32)], (1,)) > 0
        mask[inside], picture[inside] = label, rng.normal(_TINTS[label], 35)
    return (picture + rng.normal(0, 6, picture.shape)).clip(0, 255).astype(np.uint8), mask


def write_scenes(root: Path, *, train: int, val: int, size: tuple[int, int]) -> None:
    write_generated(root, lambda rng: scene(rng, *size), CLASSES, train=train, val=val)


def write_generated(
    root: str | Path, draw: Callable, classes: dict[str, str], *, train: int, val: int
) -> None:
    """A seeded dataset in the folder layout. `draw(rng)` gives a picture and its mask."""
    root, rng = Path(root), np.random.default_rng(0)
    for split, count in dict(train=train, val=val).items():
        for i in range(count):
            for folder, pixels in zip(('images', 'masks'), draw(rng)):
                (root / folder / split).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(root / folder / split / f'{i:04}.png')
    (root / 'classes.txt').write_text(''.join(f'{name} {rgb}\n' for name, rgb in classes.items()))
