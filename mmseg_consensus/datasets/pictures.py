"""Finding and decoding picture files. Every command gets its pixels from `decode_picture`."""

import os
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence

from ..errors import UserError
from .depth import to_8_bits

SUFFIXES = ('.jpg', '.jpeg', '.jfif', '.png', '.bmp', '.tif', '.tiff', '.webp', '.ppm', '.pgm')
# Picture formats that MMSeg's loader cannot be relied on to read. They are reported, not skipped.
UNREAD_SUFFIXES = ('.avif', '.gif', '.heic', '.heif', '.jp2', '.jxl')
MAX_PIXELS = 170_000_000
KEEP_DEPTH = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
_TAG = ExifTags.Base
_ODD_BANDS = 'save it as grey or RGB, with 8 or 16 unsigned bits a band'

warnings.filterwarnings('ignore', category=Image.DecompressionBombWarning)  # we have our own limit


def walk(folder: str | Path) -> Iterator[str]:
    """The files under a folder, relative to it and sorted, less those that systems leave behind."""

    def stray(name: str) -> bool:
        return name.startswith('.') or name in ('__MACOSX', '@eaDir', '$RECYCLE.BIN')

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        folders[:] = sorted(name for name in folders if not stray(name))
        prefix = os.path.relpath(parent, folder)
        for name in sorted(names):
            if not stray(name):
                yield name if prefix == '.' else f'{prefix}/{name}'


def is_picture(name: str) -> bool:
    return name.lower().endswith(SUFFIXES + UNREAD_SUFFIXES)


def _tiff_tag(picture: Image.Image, tag: int, default: object = None) -> Any:
    return getattr(picture, 'tag_v2', {}).get(tag, default)


def _has_pages(picture: Image.Image) -> bool:
    """A phone's JPEG may carry a depth map, and a TIFF its overviews. Those are not pages."""
    if picture.format == 'MPO' or not getattr(picture, 'is_animated', False):
        return False
    frames = islice(ImageSequence.Iterator(picture), 1, None)
    found = any(not _tiff_tag(frame, _TAG.NewSubfileType, 0) & 0b101 for frame in frames)
    picture.seek(0)
    return found


def _orientation(picture: Image.Image) -> int:
    """The EXIF orientation. Pillow also follows one in XMP, which OpenCV and browsers do not."""
    followed = picture.getexif().get(_TAG.Orientation, 1)
    if followed not in range(2, 9):
        return 1
    exif = Image.Exif()
    exif.load(picture.info.get('exif', b''))
    if followed != _tiff_tag(picture, _TAG.Orientation, exif.get(_TAG.Orientation)):
        raise ValueError(
            'has a rotation in XMP or text but not in EXIF, which only some programs follow: '
            'save it upright, without its metadata'
        )
    return followed


def open_picture(path: str | Path, *, draft: bool = False) -> tuple[Image.Image, list[int], int]:
    """Reads a whole file with Pillow. A `draft` may be smaller than the picture, and is quicker.

    Returns:
        The picture before its EXIF turn, its width and height after it, and the turn (1 is none).

    Raises:
        ValueError: with the cause, if the file cannot be used.
    """
    too_large = f'has more than {MAX_PIXELS:,} pixels, the limit: cut it up'
    try:
        with open(path, 'rb') as file:  # given a name, Pillow scrambles a turned grey TIFF
            picture = Image.open(file)
            size = list(picture.size)
            if size[0] * size[1] > MAX_PIXELS:
                raise ValueError(too_large)
            if _has_pages(picture):
                raise ValueError('has several pages or frames: save each as a file of its own')
            if draft:
                picture.draft(None, (1, 1))
            orientation = _orientation(picture)
            picture.load()
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    except Image.UnidentifiedImageError:
        if str(path).lower().endswith(('.tif', '.tiff')):
            raise ValueError(f'is damaged, or has bands that are not read: {_ODD_BANDS}') from None
        raise ValueError('is not a picture, or is damaged') from None
    except (OSError, SyntaxError, EOFError, TypeError) as error:  # Pillow raises all of these
        cause = getattr(error, 'strerror', None) or 'it is truncated or damaged'
        raise ValueError(f'cannot be read: {cause}') from None
    if picture.format == 'TIFF':  # Pillow has turned it
        return picture, list(picture.size), 1
    return picture, size[:: -1 if orientation > 4 else 1], orientation


def decode_picture(path: str | Path) -> np.ndarray:
    """Upright BGR, (H, W, 3), of uint8 or uint16. A fourth band is dropped, alpha or not."""
    with open(path, 'rb') as file:
        header = Image.open(file)
        depth = max(_tiff_tag(header, _TAG.BitsPerSample, (8,)))
        bands = _tiff_tag(header, _TAG.SamplesPerPixel, 1)
        if bands > 4:
            raise ValueError(f'has more than four bands: {_ODD_BANDS}')
        if depth > 16 or 2 in _tiff_tag(header, _TAG.SampleFormat, ()):
            raise ValueError(f'holds signed, 32-bit or floating-point values: {_ODD_BANDS}')
        if depth > 8 and bands > 1 and _tiff_tag(header, _TAG.PlanarConfiguration) == 2:
            raise ValueError('keeps its 16-bit bands in planes: save it interleaved by pixel')
        if depth == 8 and _tiff_tag(header, _TAG.ExtraSamples) == (2,):
            # OpenCV would multiply the colours by this band.
            return cv2.cvtColor(np.asarray(header.convert('RGB')), cv2.COLOR_RGB2BGR)
        file.seek(0)
        pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), KEEP_DEPTH)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise ValueError('is in a format that is not read: convert it to PNG')
    return pixels


def checked_picture(path: str | Path) -> tuple[np.ndarray, int]:
    """A file's pixels and EXIF orientation, or a ValueError with the cause."""
    if str(path).lower().endswith(UNREAD_SUFFIXES):
        raise ValueError('is in a format that is not read: convert it to PNG')
    _, size, orientation = open_picture(path, draft=True)  # OpenCV fills a cut JPEG with grey
    pixels = decode_picture(path)
    if list(pixels.shape[1::-1]) != size:
        raise ValueError(
            'has a rotation that only some programs follow: save it upright, without its metadata'
        )
    return pixels, orientation


Picture = str | Path | np.ndarray | Image.Image


def _in_memory(picture: np.ndarray | Image.Image) -> np.ndarray:
    if isinstance(picture, Image.Image):
        if _tiff_tag(picture, _TAG.BitsPerSample, ())[:3] == (16, 16, 16):
            raise ValueError("has lost its low 8 bits in Pillow: give the file's path")
        upright = ImageOps.exif_transpose(picture)
        deep = picture.mode.startswith(('I', 'F'))  # converting would clip these
        picture = np.asarray(upright if deep else upright.convert('RGB'))
    known = picture.dtype in (np.uint8, np.uint16)
    if not known or picture.shape[2:] not in ((), (3,)) or picture.ndim < 2:
        raise ValueError(f'is uint8 RGB or uint16, (H, W, 3), not {picture.dtype} {picture.shape}')
    if not 0 < picture.shape[0] * picture.shape[1] <= MAX_PIXELS:
        raise ValueError(f'has 1 to {MAX_PIXELS:,} pixels, not {picture.shape[:2]}')
    return cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR if picture.ndim == 2 else cv2.COLOR_RGB2BGR)


def read_bgr(picture: Picture, *, bits: int | None = None) -> np.ndarray:
    """A picture as training sees it: upright, (H, W, 3), uint8, BGR.

    Args:
        bits: How many bits the data in a 16-bit picture has.
    """
    name = picture if isinstance(picture, str | Path) else 'A picture'
    try:
        if isinstance(picture, str | Path):
            return to_8_bits(checked_picture(picture)[0], bits)
        return to_8_bits(_in_memory(picture), bits)
    except ValueError as error:
        raise UserError(f'{name} {error}.') from None
