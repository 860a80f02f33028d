"""The folder that `predict` writes. A file there is replaced only while it is as we wrote it."""

import csv
import hashlib
import json
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np

from ..checkpoints.sources import checksum
from ..files import atomic
from .drawing import Palette, mask_png, overlay, overlay_legend
from .spreadsheet import as_text, csv_bytes

# A line of JSON for each file written: its name and checksum. Release 0.1.0 left it empty.
RECORD = '.mmseg-consensus-results'
_AREAS = 'areas.csv'


def _pixels_by_class(labels: np.ndarray, classes: int) -> list[int]:
    """OpenCV counts in float32, which is exact only up to 2**24."""
    parts = np.array_split(labels.ravel(), labels.size // 2**24 + 1)
    counts = [cv2.calcHist([x[None]], [0], None, [256], [0, 256]).astype(int) for x in parts]
    return np.sum(counts, axis=0).ravel()[:classes].tolist()


class Results:
    """Masks, overlays, confidence maps and `areas.csv`, each named by its path in the folder.

    Attributes:
        spared: The files that were left alone, since they are not as we wrote them.
    """

    def __init__(self, folder: Path, classes: Sequence[str], palette: Palette) -> None:
        self.folder, self.classes, self.palette = folder, classes, palette
        self.bgr_palette = [rgb[::-1] for rgb in palette]
        self.spared: list[str] = []
        self.areas: dict[str, list[int]] = {}
        self.written: dict[str, str] = {}
        self.recording = threading.Lock()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / RECORD).touch()
        for line in (folder / RECORD).read_bytes().splitlines():
            with suppress(TypeError, ValueError):  # the line of a run that was killed
                self.written.update([json.loads(line)])

    def _record(self, name: str, digest: str) -> None:
        if self.written.get(name) != digest:
            self.written[name] = digest
            with self.recording, (self.folder / RECORD).open('a') as file:
                file.write('\n' + json.dumps([name, digest]))

    def _is_ours(self, name: str, new: str | None = None) -> bool:
        """Whether the file is as we wrote it, or has the checksum of what would replace it."""
        path = self.folder / name
        return path.is_file() and checksum(path) in (self.written.get(name), new)

    def _may_write(self, name: str, new: str | None = None) -> bool:
        if os.path.lexists(self.folder / name) and not self._is_ours(name, new):
            self.spared.append(name)
            return False
        return True

    def _write(self, name: str, content: bytes) -> None:
        digest = hashlib.sha256(content).hexdigest()
        if self._may_write(name, digest):
            with atomic(self.folder / name, durable=False) as file:
                file.write(content)
            self._record(name, digest)

    def _remove(self, name: str) -> None:
        if self._may_write(name):
            (self.folder / name).unlink(missing_ok=True)

    def painted(self, bgr: np.ndarray, labels: np.ndarray, shown: Sequence[int]) -> np.ndarray:
        strip = overlay_legend(shown, self.classes, self.bgr_palette, bgr.shape[1])
        return np.vstack([overlay(bgr, labels, self.bgr_palette), strip])

    def save_maps(
        self, name: str, row: str, labels: np.ndarray, confidence: np.ndarray | None
    ) -> None:
        """A mask, its areas and its confidence map. With no new map, an older one would mislead."""
        self._write(f'masks/{name}.png', mask_png(labels, self.palette))
        self.areas[as_text(row)] = _pixels_by_class(labels, len(self.classes))
        if confidence is not None:
            self._write(f'confidence/{name}.png', cv2.imencode('.png', confidence)[1].tobytes())
        elif self._is_ours(f'confidence/{name}.png'):
            self._remove(f'confidence/{name}.png')

    def save_picture(
        self,
        name: str,
        row: str,
        bgr: np.ndarray,
        labels: np.ndarray,
        confidence: np.ndarray | None,
    ) -> None:
        self.save_maps(name, row, labels, confidence)
        present = np.flatnonzero(self.areas[as_text(row)]).tolist()
        painted = self.painted(bgr, labels, present)
        suffix = '.jpg' if max(painted.shape) <= 65500 else '.png'  # JPEG's limit
        self._write(f'overlays/{name}{suffix}', cv2.imencode(suffix, painted)[1].tobytes())

    @contextmanager
    def overlay_video(self, name: str) -> Iterator[Path]:
        """Where to write a video's overlay. What is there at the end takes its place."""
        name = f'overlays/{name}.mp4'
        target = self.folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f'.{target.stem}.{os.getpid()}.partial.mp4')
        try:
            yield partial
            if partial.exists() and self._may_write(name, digest := checksum(partial)):
                partial.replace(target)
                self._record(name, digest)
        finally:
            partial.unlink(missing_ok=True)

    def remove_frames(self, name: str, first: int) -> None:
        """Those of a longer video that had this name."""
        for part in ('masks', 'confidence'):
            for path in sorted((self.folder / part / name).glob('[0-9]' * 6 + '.png')):
                if int(path.stem) >= first:
                    self._remove(f'{part}/{name}/{path.name}')
                    self.areas[as_text(f'{name}/{path.name}')] = []

    def save_areas(self) -> None:
        """Rows from earlier runs with the same classes are kept, as their masks are."""
        heading, earlier = ['file', *map(as_text, self.classes)], {}
        if self._is_ours(_AREAS):
            with (self.folder / _AREAS).open(encoding='utf-8-sig', newline='') as file:
                rows = csv.reader(file)
                if next(rows) == heading:
                    earlier = {row[0]: list(map(int, row[1:])) for row in rows}
        areas = sorted((earlier | self.areas).items())
        table: list[list] = [[name, *counts] for name, counts in areas if counts]
        self._write(_AREAS, csv_bytes([heading, *table]))
