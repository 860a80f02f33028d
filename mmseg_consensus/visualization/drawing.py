"""Colouring label maps, and saving pictures."""

import functools
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib import get_data_path
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from ..files import atomic

Palette = Sequence[Sequence[int]]


def _table(palette: Palette) -> np.ndarray:
    """A colour for each of 256 labels. Those without a class, such as 'ignore', are white."""
    table = np.full((256, 3), 255, np.uint8)
    table[: len(palette)] = palette
    return table


def colour(labels: np.ndarray, palette: Palette) -> np.ndarray:
    return cv2.applyColorMap(labels.astype(np.uint8, copy=False), _table(palette)[:, None])


def overlay(rgb: np.ndarray, labels: np.ndarray, palette: Palette) -> np.ndarray:
    """The picture, tinted. A black class, such as the background, is left as it is."""
    painted = colour(labels, palette)
    cv2.addWeighted(rgb, 0.5, painted, 0.5, 0, dst=painted)
    black = (_table(palette).max(1) == 0).astype(np.uint8)
    if black.any():
        cv2.copyTo(rgb, cv2.LUT(labels.astype(np.uint8, copy=False), black), painted)
    return painted


@functools.lru_cache(maxsize=8)
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(get_data_path(), 'fonts/ttf/DejaVuSans.ttf').as_posix(), size)


@functools.lru_cache(maxsize=512)
def _entry(name: str, rgb: tuple[int, ...], size: int) -> np.ndarray:
    """One class's swatch and name."""
    entry = Image.new(
        'RGB', (round(_font(size).getlength(name)) + 5 * size // 2, 3 * size // 2), 'white'
    )
    draw = ImageDraw.Draw(entry)
    draw.rectangle((size // 2, size // 4, 3 * size // 2, 5 * size // 4), rgb, 'grey')
    draw.text((7 * size // 4, size // 6), name, 'black', _font(size))
    return np.asarray(entry)


def legend(
    labels: Iterable[int], classes: Sequence[str], palette: Palette, width: int
) -> np.ndarray:
    """An RGB strip that names the given classes, in as many lines as they need."""
    size = max(width // 160, 6) * 2
    lines: list[np.ndarray] = []
    left = width
    for label in labels:
        entry = _entry(classes[label], tuple(palette[label]), size)[:, :width]
        if left + entry.shape[1] > width:
            lines.append(np.full((len(entry), width, 3), 255, np.uint8))
            left = 0
        lines[-1][:, left : left + entry.shape[1]] = entry
        left += entry.shape[1]
    return np.vstack(lines)


def overlay_legend(
    labels: Iterable[int], classes: Sequence[str], palette: Palette, width: int
) -> np.ndarray:
    names = [name + ' (not painted)' * (not any(rgb)) for name, rgb in zip(classes, palette)]
    return legend(labels, names, palette, width)


def mask_png(labels: np.ndarray, palette: Palette) -> bytes:
    """A PNG of class ids that viewers show in the palette's colours."""
    mask = Image.fromarray(labels)
    mask.putpalette(_table(palette).tobytes())
    file = io.BytesIO()
    mask.save(file, 'PNG', compress_level=1)
    return file.getvalue()


def plain(text: str) -> str:
    """Text that Matplotlib will not read as a formula."""
    return text.replace('$', r'\$')


def save_figure(figure: Figure, path: Path) -> None:
    with atomic(path) as file:
        figure.savefig(file, format=path.suffix[1:] or 'png', dpi=110)


def save_grid(rows: Sequence[dict[str, np.ndarray]], strip: np.ndarray, path: Path) -> None:
    """Rows of titled RGB pictures, above a legend."""
    columns = len(rows[0])
    shapes = [next(iter(row.values())).shape for row in rows]
    heights = [3.4 * min(shape[0] / shape[1], 1.5) + 0.3 for shape in shapes]
    heights.append(3.4 * columns * strip.shape[0] / strip.shape[1])
    figure = Figure((3.4 * columns, sum(heights) + 0.2), layout='constrained')
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
    panels = [(grid[-1, :], '', strip)]
    for i, row in enumerate(rows):
        panels += [(grid[i, j], title, picture) for j, (title, picture) in enumerate(row.items())]
    for cell, title, picture in panels:
        axes = figure.add_subplot(cell)
        step = max(max(picture.shape) // 1500, 1)
        axes.imshow(picture[::step, ::step])
        axes.set_title(plain(title), fontsize=9)
        axes.set_axis_off()
    save_figure(figure, path)
