"""Roboflow's PNG masks: in each split's folder, `a.jpg`, `a_mask.png` and `_classes.csv`."""

import csv
from pathlib import Path

from ..classes import Entry
from ..pairs import read_lines
from ..pictures import is_picture
from .source import NO_LABELS, NO_PICTURE, Sample, Source, reading

TITLE = "Roboflow's PNG masks"
_TAIL = '_mask.png'


def find(source: Source) -> list[Path]:
    folders = {file.parent for file in source.files if file.name.endswith(_TAIL)}
    return [file for file in source.files if file.name == '_classes.csv' and file.parent in folders]


def _classes(path: Path) -> tuple[Entry, ...]:
    with reading(path, 'lines of `pixel value, class` below a heading'):
        rows = list(csv.reader(filter(None, read_lines(path)), skipinitialspace=True))
        names = {int(value): ','.join(name).strip(', \xa0') for value, *name in rows[1:]}
        if sorted(names) != list(range(len(rows) - 1)) or '' in names.values():
            raise ValueError('its values must run from 0 with no gap, each with a name')
        return tuple(Entry(names[value]) for value in sorted(names))


def read(source: Source, lists: list[Path]) -> None:
    classes = {path.parent: _classes(path) for path in lists}
    files = [file for file in source.files if file.parent in classes and is_picture(file.name)]
    masks = {file for file in files if file.name.endswith(_TAIL)}
    for picture in files:
        mask = picture.with_name(picture.stem + _TAIL)
        if mask in masks:
            split = source.split_of(picture.parent)
            source.samples.append(Sample(split, picture, mask, classes[picture.parent]))
        elif picture not in masks:
            source.notes.add(picture, NO_LABELS)
    for mask in sorted(masks - {sample.labels for sample in source.samples}):
        source.notes.add(mask, NO_PICTURE)
