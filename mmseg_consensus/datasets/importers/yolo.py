"""YOLO segmentation labels: `labels/a.txt` for `images/a.jpg`, a polygon a line."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import yaml

from ...errors import UserError
from ..classes import VOID
from ..pairs import SPLITS, read_lines, read_text
from ..pictures import is_picture
from .shapes import BOX_ONLY, Patch, Shape, Size, blank, box, window
from .source import NO_LABELS, NO_PICTURE, SPELLINGS, Sample, Source, reading

TITLE = 'YOLO labels'


def _labels_of(picture: Path) -> Path:
    parts = list(picture.with_suffix('.txt').parts)
    if 'images' in parts:
        parts[len(parts) - 1 - parts[::-1].index('images')] = 'labels'
    return Path(*parts)


def find(source: Source) -> list[Path]:
    texts = {file for file in source.files if file.suffix == '.txt' and 'labels' in file.parts}
    pictures = (file for file in source.files if is_picture(file.name)) if texts else ()
    return [labels for labels in map(_labels_of, pictures) if labels in texts]


def _polygon(points: np.ndarray, size: Size) -> Patch:
    """Filled between whole pixels with its edge, as Ultralytics does for training."""
    area, seen = window((points * size).astype(np.int32), size)
    inside = blank(area)
    if inside.size:
        cv2.fillPoly(inside, [seen.astype(np.int32)], (1,))
    return area, inside > 0


def _box(numbers: np.ndarray, size: Size) -> Patch:
    centre, sides = numbers * size
    return box(np.array([centre - sides / 2, centre + sides / 2]), size)


def _shapes(path: Path, names: dict[int, str], source: Source) -> list[Shape]:
    shapes: list[Shape] = []
    for number, line in enumerate(read_lines(path), 1):
        if not line:
            continue
        where = f'line {number}'
        with reading(f'{path}, {where},', 'a class and its x y pairs'):
            label, *numbers = map(float, line.split())
            if label % 1 or label < 0 or (names and label not in names):
                raise ValueError(f'class {label:g} has no name')
            if len(numbers) % 2 or len(numbers) < 4:
                raise ValueError(f'it has {len(numbers)} numbers after the class')
            points = np.reshape(numbers, (-1, 2))
            if not (np.abs(points - 0.5) < 1).all():
                raise ValueError("they must be shares of the picture's sides, from 0 to 1")
        if len(points) == 2:
            shapes.insert(0, Shape(VOID, where, partial(_box, points)))
            source.notes.add(f'{where} of {path}', BOX_ONLY)
        else:
            name = names.get(int(label), f'class_{label:g}')
            shapes.append(Shape(name, where, partial(_polygon, points)))
    return shapes


def _locate(name: str, folder: Path, known: set[Path]) -> Path | None:
    """Paths are often those of the machine that wrote them, so leading folders may be dropped."""
    parts = name.replace('\\', '/').strip('/').split('/')
    tails = (folder.joinpath(*parts[start:]) for start in range(len(parts)))
    return next((path for path in tails if path in known), None)


def _listed(settings: dict, file: Path, source: Source) -> Iterator[tuple[str, Path]]:
    """The split and the folder or picture of each entry. An entry may be a list of pictures."""
    known = {path for found in source.files for path in (found, *found.parents)}
    for key, entries in settings.items():
        if key in SPELLINGS and entries:
            for entry in [entries] if isinstance(entries, str) else entries:
                path = _locate(f'{settings.get("path") or "."}/{entry}', file.parent, known)
                names = read_lines(path) if path and path.is_file() else [str(path or entry)]
                for name in filter(None, names):
                    found = path if path and path.is_dir() else _locate(name, file.parent, known)
                    if found:
                        yield SPELLINGS[key], found
                    else:
                        source.notes.add(f'{name} in {file}', 'is missing, and is left out')


def _settings(source: Source) -> tuple[dict[int, str], dict[Path, set[str]]]:
    """The classes' names, and the splits of folders and pictures, as far as they are given."""
    files = list(source.containing(['.yaml', '.yml'], 'names:'))
    if len(files) > 1:
        raise UserError(f'{files[0]} and {files[1]} both list classes: give one as the source.')
    if not files:
        lists = [file for file in source.files if file.name in ('classes.txt', 'obj.names')]
        return dict(enumerate(filter(None, read_lines(lists[0]))) if lists else ()), {}
    with reading(files[0], "YOLO's settings"):
        try:  # every value stays text, so that a class named `no` is not False
            settings = yaml.load(read_text(files[0]), yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise ValueError(error) from None
        if 'kpt_shape' in settings:
            raise ValueError('its labels are poses, not outlines')
        names = settings['names']
        names = dict(enumerate(names)) if isinstance(names, list) else names
        splits: dict[Path, set[str]] = {}
        for split, path in _listed(settings, files[0], source):
            splits.setdefault(path, set()).add(split)
        return dict(sorted((int(key), str(name)) for key, name in names.items())), splits


def read(source: Source, found: list[Path]) -> None:
    names, splits = _settings(source)
    labelled, folders = set(found), {path.parent for path in found}
    for picture in (file for file in source.files if is_picture(file.name)):
        labels = _labels_of(picture)
        given = {split for path in (picture, *picture.parents) for split in splits.get(path, ())}
        if labels.parent not in folders:
            source.notes.add(picture, NO_LABELS)
        elif splits and not given:
            source.notes.add(picture, 'is in no split of the settings, and is left out')
        else:
            if labels not in labelled:
                source.notes.add(picture, 'has no label file, so it is all background, as in YOLO')
            shapes = _shapes(labels, names, source) if labels in labelled else []
            for split in [name for name in SPLITS if name in given] or [
                source.split_of(labels.parent)
            ]:
                source.samples.append(Sample(split, picture, labels, (), shapes, upright=True))
    for file in source.files:
        lone = file.suffix == '.txt' and file not in labelled and file.name != 'classes.txt'
        if lone and 'labels' in file.relative_to(source.root).parts:
            source.notes.add(file, NO_PICTURE)
    used = {shape.name for sample in source.samples for shape in sample.shapes or ()}
    source.names += names.values() or sorted(used, key=lambda name: (len(name), name))
