"""Reading masks as people save them: ids of any depth, 0/255, grey as RGB, or colours.

A file is first decoded into codes, which say what a pixel holds and not what it means. The meaning
is decided once for a whole dataset, in `meaning.py`.
"""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS
from PIL import Image, ImageOps

from ..errors import UserError
from .pictures import open_picture

IGNORE = 255
MAX_CLASSES = 255
GREY, WHITE = 0x010101, 0xFFFFFF
SOFT = 'for two classes, `mmseg-consensus import --threshold 127` makes clean masks'


class Code(NamedTuple):
    """A pixel's stored number, its colour as 0xRRGGBB, or both for a palette PNG."""

    number: int | None
    colour: int | None

    @property
    def grey(self) -> int | None:
        return None if self.colour is None or self.colour % GREY else self.colour & 255

    @property
    def look(self) -> int | None:
        """The colour that a viewer shows, which for a plain 8-bit number is a grey."""
        if self.colour is None and self.number in range(256):
            return (self.number or 0) * GREY
        return self.colour


class Mask(NamedTuple):
    """A decoded file, turned upright. `codes` and `counts` follow the sorted `values`."""

    pixels: np.ndarray
    values: np.ndarray
    codes: list[Code]
    counts: list[int]
    orientation: int

    def relabel(self, table: dict[Code, int]) -> np.ndarray:
        labels = np.array([table[code] for code in self.codes], np.uint8)
        if self.pixels.dtype != np.uint8:
            return labels[np.searchsorted(self.values, self.pixels)]
        lookup = np.zeros(256, np.uint8)
        lookup[self.values] = labels
        return cv2.LUT(self.pixels, lookup)


def pack(rgb: object) -> np.ndarray:
    channels = np.asarray(rgb)[..., :3].astype(np.int32)
    return channels[..., 0] << 16 | channels[..., 1] << 8 | channels[..., 2]


def decode(path: str | Path, *, threshold: float | None = None) -> Mask:
    """Raises ValueError, with the cause, if the file cannot be a mask.

    Args:
        threshold: Makes pixels whose brightest channel is above it 255, and the others 0.
    """
    picture, _, orientation = open_picture(path)
    if picture.format == 'JPEG' and threshold is None:
        raise ValueError(f'is a JPEG, whose compression alters labels: {SOFT}')
    if orientation != 1:
        picture = ImageOps.exif_transpose(picture)
    if picture.mode in ('LA', 'RGBA') and len(set(picture.getchannel('A').getextrema())) > 1:
        raise ValueError('is partly transparent, which names no class: save it without alpha')
    if picture.mode in ('1', 'LA'):
        picture = picture.convert('L')
    if threshold is not None:
        grey = picture.mode != 'P' and len(picture.getbands()) == 1
        level = np.asarray(picture) if grey else np.asarray(picture.convert('RGB')).max(2)
        picture = Image.fromarray((level > threshold) * np.uint8(255))
    coloured = len(picture.getbands()) > 1
    pixels = pack(picture.convert('RGB')) if coloured else np.asarray(picture)
    if picture.mode in ('L', 'P'):
        histogram = np.array(picture.histogram())
        values = histogram.nonzero()[0]
        counts = histogram[values]
    else:
        values, counts = np.unique(pixels, return_counts=True)
    if len(values) > 4096 or (values % 1).any():
        raise ValueError('has too many values, or fractional ones, to be a mask')
    if coloured:
        codes = [Code(None, int(value)) for value in values]
    elif picture.mode == 'P':
        palette = pack(np.reshape(((picture.getpalette() or []) + [0] * 768)[:768], (256, 3)))
        codes = [Code(int(value), int(palette[value])) for value in values]
    else:
        codes = [Code(int(value), None) for value in values]
    return Mask(pixels, values, codes, counts.tolist(), orientation)


@TRANSFORMS.register_module()
class LoadMask(BaseTransform):
    """Stands in for `LoadAnnotations`, with the `mask_labels` that the checks gave each sample."""

    def transform(self, results: dict) -> dict:
        path = results['seg_map_path']
        try:
            results['gt_seg_map'] = decode(path).relabel(results['mask_labels'])
        except (ValueError, KeyError) as error:
            raise UserError(f'{path} has changed since it was checked: {error}') from None
        results['seg_fields'].append('gt_seg_map')
        return results
