"""Reading a video's frames, and telling a damaged file from one that only miscounts them.

A container's frame count is no evidence. It is often the duration times a nominal rate, and so too
high with longer audio, a variable rate or a trimmed start.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from ..errors import UserError

SUFFIXES = ('.avi', '.m4v', '.mkv', '.mov', '.mp4', '.mpeg', '.mpg', '.webm', '.wmv')
_MATROSKA, _ASF = b'\x1a\x45\xdf\xa3', b'\x30\x26\xb2\x75'
_SEGMENT, _ASF_DATA = b'\x18\x53\x80\x67', b'\x36\x26\xb2\x75'
_MP4_BOXES = b'ftyp moov mdat moof free skip wide uuid meta styp sidx'.split()
_RETRIES = 1000  # frames past one that cannot be read
_TAIL = 4096  # bytes


def is_video(path: str | Path) -> bool:
    return str(path).lower().endswith(SUFFIXES)


def _chunk_length(head: bytes) -> int:
    """The stated length of the top-level chunk that starts with these 24 bytes, or 0 if unknown."""
    if head[:4] == b'RIFF':
        return 8 + int.from_bytes(head[4:8], 'little')
    if head[:4] in (_ASF, _ASF_DATA):
        return int.from_bytes(head[16:24], 'little')
    if head[:4] in (_MATROSKA, _SEGMENT):
        width = 9 - head[4].bit_length()  # its leading zeros say how many bytes the number has
        ones = 2 ** (7 * width) - 1
        length = int.from_bytes(head[4 : 4 + width], 'big') & ones
        return 0 if length == ones else 4 + width + length  # a live recording has all ones
    if head[4:8] in _MP4_BOXES:
        length = int.from_bytes(head[:4], 'big')
        return int.from_bytes(head[8:16], 'big') if length == 1 else length
    return 0


def _is_cut(file: BinaryIO) -> bool:
    """Whether the file ends before its container says that it does."""
    size, end = file.seek(0, os.SEEK_END), 0
    while end < size:
        file.seek(end)
        if not (length := _chunk_length(file.read(24).ljust(24, b'\0'))):
            return False
        end += length
    return end > size


def _ends_blank(file: BinaryIO) -> bool:
    """As an unfinished download does, whose space was set aside at the start."""
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL, 0))
    return not any(file.read())


class Video:
    """Iterate for BGR frames. Damage is raised after the last frame that can be read.

    Attributes:
        estimate: The number of frames by the container, or 0.
        rate: Frames a second.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.capture = path, cv2.VideoCapture(str(path))
        self.estimate = max(int(self.capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self.rate = self.capture.get(cv2.CAP_PROP_FPS) or 25

    def __iter__(self) -> Iterator[np.ndarray]:
        count = 0
        while (frame := self.capture.read()[1]) is not None:
            yield frame
            count += 1
        if not count:
            raise UserError(f'{self.path} cannot be read as a video.')
        missing = min(self.estimate - count, _RETRIES)
        with self.path.open('rb') as file:
            if _is_cut(file) or (missing > 0 and _ends_blank(file)):
                raise UserError(f'{self.path} is damaged: it is cut short, after {count} frames.')
        if any(self.capture.grab() for _ in range(missing)):
            raise UserError(f'{self.path} is damaged: the frame after its first {count} is broken.')
