"""What a recipe needs to know of a dataset, measured on a spread of its pictures and masks."""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from .checks import Split
from .masks import IGNORE

_MOST_PICTURES, _MOST_PIXELS, _LEAST_PICTURES = 200, 2**27, 10


@dataclass
class Traits:
    """Lengths are in pixels of the pictures as they are saved.

    Attributes:
        size: The median height and width.
        shares: Each class's share of the labelled pixels.
        presence: The share of the pictures that hold each class.
        thickness: Each class's area over half its outline, which for a line is its width.
        upright: Whether the pictures may have an up and a down.
        sided: Two classes that mirror each other, such as a left and a right hand, if any do.
    """

    classes: list[str]
    pictures: int
    size: tuple[float, float]
    shares: np.ndarray
    presence: np.ndarray
    thickness: np.ndarray
    upright: bool
    sided: tuple[str, str] | None


def _histogram(labels: np.ndarray, where: np.ndarray | None = None) -> np.ndarray:
    chosen = None if where is None else where.view(np.uint8)
    return cv2.calcHist([labels], [0], chosen, [256], [0, 256]).ravel().astype(float)


def _outline(mask: np.ndarray) -> np.ndarray:
    """For each label, the sides of its pixels that touch another label."""
    pairs = ((mask[1:], mask[:-1]), (mask[:, 1:], mask[:, :-1]))
    sides = [_histogram(side, a != b) for a, b in pairs if a.size for side in (a, b)]
    return sum(sides, np.zeros(256))


def _centres(mask: np.ndarray) -> np.ndarray:
    """(2, 256): each label's mean row and column, from -0.5 to 0.5. NaN where it is absent."""
    small = cv2.resize(mask, (96, 96), interpolation=cv2.INTER_NEAREST_EXACT).ravel()
    places = (np.indices((96, 96)).reshape(2, -1) + 0.5) / 96 - 0.5
    counts = np.bincount(small, minlength=256)
    sums = np.stack([np.bincount(small, place, 256) for place in places])
    return sums / np.where(counts, counts, np.nan)


def _lean(values: np.ndarray) -> float:
    """The mean of the values that are not NaN, or 0 if chance could have put it there."""
    values = values[~np.isnan(values)]
    clear = len(values) > 2 and abs(values.mean()) > 3 * values.std(ddof=1) / len(values) ** 0.5
    return float(values.mean()) if clear else 0.0


def _mirrored(names: list[str], columns: list[float], shares: np.ndarray) -> tuple[str, str] | None:
    for left, right in itertools.permutations(range(len(names)), 2):
        apart = columns[left] < -0.02 and abs(columns[left] + columns[right]) < columns[right] / 2
        if apart and 2 / 3 < shares[left] / shares[right] < 3 / 2:
            return names[left], names[right]
    return None


def measure(train: Split) -> Traits:
    """Reads the training split, whose pipeline only loads each picture and its mask."""
    names = list(train.dataset.metainfo['classes'])
    width, height = np.median(train.sizes, axis=0)
    total = len(train.sizes)
    count = min(
        int(np.clip(_MOST_PIXELS / (width * height), _LEAST_PICTURES, _MOST_PICTURES)), total
    )
    areas, outlines, centres, light = [], [], [], []
    for index in np.linspace(0, total - 1, count).round().astype(int).tolist():
        sample = train.dataset[index]
        mask = sample['gt_seg_map']
        areas.append(_histogram(mask))
        outlines.append(_outline(mask))
        centres.append(_centres(mask))
        top, bottom = cv2.resize(sample['img'], (1, 2), interpolation=cv2.INTER_AREA)[:, 0] / 255
        light.append(top - bottom)

    known = slice(len(names))
    area, outline = np.sum(areas, 0)[known], np.sum(outlines, 0)[known]
    shares = train.pixels[known] / train.pixels[:IGNORE].sum()
    rows, columns = (
        [_lean(one) for one in axis[known]] for axis in np.transpose(centres, (1, 2, 0))
    )
    leans = np.abs([*rows, *map(_lean, np.transpose(light))])
    return Traits(
        classes=names,
        pictures=total,
        size=(height, width),
        shares=shares,
        presence=(np.array(areas)[:, known] > 0).mean(0),
        thickness=2 * area / np.where(outline, outline, np.nan),
        upright=count < _LEAST_PICTURES or leans.max() > 0.03,
        sided=_mirrored(names, columns, shares),
    )
