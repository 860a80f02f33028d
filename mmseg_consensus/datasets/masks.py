"""Reading masks as people save them: ids of any depth, 0/255, grey as RGB, or colours.

A file is first decoded into codes, which say what a pixel holds and not what it means. The meaning
is decided once for a whole dataset, by `interpret`.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS
from PIL import ImageOps

from ..errors import UserError
from .pictures import open_picture

IGNORE = 255
MAX_CLASSES = 255


class Code(NamedTuple):
    """A pixel's stored number, its colour as 0xRRGGBB, or both for a palette PNG."""

    number: int | None
    colour: int | None

    @property
    def grey(self) -> int | None:
        return None if self.colour is None or self.colour % 0x010101 else self.colour & 255

    def __str__(self) -> str:
        if self.number is not None or self.grey is not None:
            return f'value {self.grey if self.number is None else self.number}'
        return f'colour {tuple((self.colour or 0).to_bytes(3, "big"))}'


class Mask(NamedTuple):
    """A decoded file, turned upright. `codes` and `counts` follow the sorted `values`."""

    pixels: np.ndarray
    values: np.ndarray
    codes: list[Code]
    counts: list[int]
    orientation: int


def _pack(rgb: object) -> np.ndarray:
    channels = np.asarray(rgb)[..., :3].astype(np.int32)
    return channels[..., 0] << 16 | channels[..., 1] << 8 | channels[..., 2]


def decode(path: str) -> Mask:
    """Raises ValueError, with the cause, if the file cannot be a mask."""
    picture, _, orientation = open_picture(path)
    if picture.format == 'JPEG':
        raise ValueError('is a JPEG, whose compression alters labels: save masks as PNG')
    if orientation != 1:
        picture = ImageOps.exif_transpose(picture)
    if picture.mode in ('LA', 'RGBA') and len(set(picture.getchannel('A').getextrema())) > 1:
        raise ValueError('is partly transparent, which names no class: save it without alpha')
    if picture.mode in ('1', 'LA'):
        picture = picture.convert('L')
    coloured = len(picture.getbands()) > 1
    pixels = _pack(picture.convert('RGB')) if coloured else np.asarray(picture)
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
        palette = _pack(np.reshape(((picture.getpalette() or []) + [0] * 768)[:768], (256, 3)))
        codes = [Code(int(value), int(palette[value])) for value in values]
    else:
        codes = [Code(int(value), None) for value in values]
    return Mask(pixels, values, codes, counts.tolist(), orientation)


def interpret(
    codes: Collection[Code], metainfo: dict, *, label_map: dict[int, int]
) -> dict[Code, int]:
    """The label of each code that has one, given all the codes of a dataset.

    Args:
        codes: Every code in the dataset's masks.
        metainfo: The dataset's `classes`, `palette`, `reduce_zero_label` and `void_colour`.
        label_map: Stored ids that stand for other ids.
    """
    classes, reduce_zero = len(metainfo['classes']), metainfo.get('reduce_zero_label')
    colours = _pack(metainfo['palette']).tolist()
    uses = Counter(colours)
    by_colour = {colour: label for label, colour in enumerate(colours) if uses[colour] == 1}
    if 'void_colour' in metainfo:
        by_colour[int(_pack(metainfo['void_colour']))] = IGNORE

    table: dict[Code, int] = {}
    numbers = {code: code.number for code in codes if code.number is not None}
    rgb = [code for code in codes if code.number is None]
    if all(code.colour in by_colour for code in rgb) or any(code.grey is None for code in rgb):
        table.update({code: by_colour[code.colour] for code in rgb if code.colour in by_colour})
    else:
        numbers.update({code: code.grey or 0 for code in rgb})

    # Editors and optimisers renumber a palette, so colours that explain it outrank its numbers.
    indexed = [code for code in numbers if None not in code and code.number != IGNORE]
    greys = {code.grey for code in indexed}
    if len({code.colour for code in indexed}) > 1:
        if all(code.colour in by_colour for code in indexed):
            table.update({code: by_colour[code.colour or 0] for code in indexed})
        elif greys <= {*range(classes + 1), IGNORE} and (classes == 2 or greys - {0, IGNORE}):
            numbers.update({code: code.grey or 0 for code in indexed})
    numbers = {code: number for code, number in numbers.items() if code not in table}

    if classes == 2 and not (reduce_zero or label_map):  # with no 1 anywhere, 255 is the foreground
        label_map = {} if 1 in (*numbers.values(), *table.values()) else {IGNORE: 1}
    for code, number in numbers.items():
        if reduce_zero and number != IGNORE:
            number = IGNORE if number == 0 else number - 1
        number = label_map.get(number, number)
        if number == IGNORE or 0 <= number < classes:
            table[code] = number
    return table


@TRANSFORMS.register_module()
class LoadMask(BaseTransform):
    """Stands in for `LoadAnnotations`, with the `mask_labels` that the checks gave each sample."""

    def transform(self, results: dict) -> dict:
        path = results['seg_map_path']
        try:
            mask = decode(path)
            labels = np.array([results['mask_labels'][code] for code in mask.codes], np.uint8)
        except (ValueError, KeyError) as error:
            raise UserError(f'{path} has changed since it was checked: {error}') from None
        if mask.pixels.dtype == np.uint8:
            table = np.zeros(256, np.uint8)
            table[mask.values] = labels
            results['gt_seg_map'] = cv2.LUT(mask.pixels, table)
        else:
            results['gt_seg_map'] = labels[np.searchsorted(mask.values, mask.pixels)]
        results['seg_fields'].append('gt_seg_map')
        return results
