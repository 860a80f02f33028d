"""Finding and opening picture files."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..errors import UserError

SUFFIXES = ('.jpg', '.jpeg', '.jfif', '.png', '.bmp', '.tif', '.tiff', '.webp', '.ppm', '.pgm')
# Picture formats that MMSeg's loader cannot be relied on to read. They are reported, not skipped.
UNREAD_SUFFIXES = ('.avif', '.gif', '.heic', '.heif', '.jp2', '.jxl')
MAX_PIXELS = 170_000_000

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


def open_picture(path: str | Path, *, draft: bool = False) -> tuple[Image.Image, list[int], int]:
    """Decodes a whole file. A `draft` may be smaller than the picture, and is quicker.

    Returns:
        The picture as stored, its stored width and height, and its EXIF orientation (1 is upright).

    Raises:
        ValueError: with the cause, if the file cannot be used.
    """
    if str(path).lower().endswith(UNREAD_SUFFIXES):
        raise ValueError('is in a format that is not read: convert it to PNG or JPEG')
    too_large = f'has more than {MAX_PIXELS:,} pixels, the limit: cut it up'
    try:
        with Image.open(path) as picture:
            size = list(picture.size)
            if size[0] * size[1] > MAX_PIXELS:
                raise ValueError(too_large)
            if draft:
                picture.draft(None, (1, 1))
            picture.load()
            orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    except Image.UnidentifiedImageError:
        raise ValueError('is not a picture, or is damaged') from None
    except (OSError, SyntaxError) as error:
        raise ValueError(f'cannot be read: {getattr(error, "strerror", None) or error}') from None
    return picture, size, orientation if orientation in range(1, 9) else 1


Picture = str | Path | np.ndarray | Image.Image


def read_bgr(picture: Picture) -> np.ndarray:
    """A picture as MMSeg's loader gives it: upright, (H, W, 3), uint8, BGR."""
    if isinstance(picture, str | Path):
        try:
            open_picture(picture, draft=True)  # OpenCV would fill a truncated file with grey
        except ValueError as error:
            raise UserError(f'{picture} {error}.') from None
        decoded = cv2.imdecode(np.fromfile(picture, np.uint8), cv2.IMREAD_COLOR)
        if decoded is None:
            raise UserError(
                f'{picture} is in a format that is not read: convert it to PNG or JPEG.'
            )
        return decoded
    if isinstance(picture, Image.Image):
        deep = picture.mode.startswith(('I', 'F'))  # converting would clip these
        picture = np.asarray(picture if deep else ImageOps.exif_transpose(picture).convert('RGB'))
    if picture.dtype != np.uint8 or picture.shape[2:] not in ((), (3,)) or picture.ndim < 2:
        raise UserError(f'A picture is uint8 RGB, (H, W, 3), not {picture.dtype} {picture.shape}.')
    if not 0 < picture.shape[0] * picture.shape[1] <= MAX_PIXELS:
        raise UserError(f'A picture has 1 to {MAX_PIXELS:,} pixels, not {picture.shape[:2]}.')
    return cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR if picture.ndim == 2 else cv2.COLOR_RGB2BGR)
