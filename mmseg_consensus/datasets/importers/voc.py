"""VOC-style folders: `JPEGImages` beside `SegmentationClass`, as CVAT and LabelMe export them."""

import re
from collections import defaultdict
from pathlib import Path

from ...errors import UserError
from ..classes import Entry, read_entries
from ..pairs import files_by_name, read_lines
from ..pictures import is_picture
from .source import NO_LABELS, NO_PICTURE, Sample, Source

TITLE = 'VOC-style masks'
_MASKS = ('SegmentationClass', 'SegmentationClassPNG')  # the second is from older LabelMe
_LABEL = re.compile(r'(.+?):(?:(\d+),\s*(\d+),\s*(\d+))?:[^:]*:[^:]*')  # name:r,g,b:parts:actions


def find(source: Source) -> list[Path]:
    folders = {file.parent for file in source.files if is_picture(file.name)}
    above = {parent for folder in folders for parent in (folder, *folder.parents)}
    return sorted(f for f in above if f.name in _MASKS and source.root in f.parents)


def _labelmap(path: Path) -> list[Entry]:
    entries = []
    for number, line in enumerate(read_lines(path), 1):
        if line and not line.startswith('#'):
            match = _LABEL.fullmatch(line)
            colour = tuple(map(int, match.groups()[1:])) if match and match[2] else None
            if not match or max(colour or [0]) > 255:
                raise UserError(f'{path}, line {number}: a line is name:r,g,b:parts:actions.')
            entries.append(Entry(match[1], colour))
    return entries


def _classes(root: Path) -> tuple[Entry, ...]:
    readers = {'labelmap.txt': _labelmap, 'class_names.txt': read_entries}
    lists = (read(root / name) for name, read in readers.items() if (root / name).is_file())
    return tuple(next(lists, ()))


def read(source: Source, folders: list[Path]) -> None:
    for folder in folders:
        root = folder.parent
        if not (root / 'JPEGImages').is_dir():
            raise UserError(f'{root / "JPEGImages"} is missing: put the pictures there.')
        pictures, masks = files_by_name(root / 'JPEGImages'), files_by_name(folder)
        classes = _classes(root)
        listed = defaultdict(set)  # a list such as trainval.txt or default.txt gives the split ''
        for path in sorted(root.glob('ImageSets/Segmentation/[!.]*.txt')):
            for name in filter(None, read_lines(path)):
                listed[name].add(source.split_of(source.root / path.name) or source.split_of(root))
        for name in sorted(pictures.keys() | masks.keys() | listed.keys()):
            picture, mask = pictures.get(name, []), masks.get(name, [])
            if len(picture) > 1 or len(mask) > 1:
                twins = max(picture, mask, key=len)
                raise UserError(f'{" and ".join(twins)} have the same name: keep one.')
            if not picture:
                source.notes.add(mask[0] if mask else f'{name} in ImageSets', NO_PICTURE)
            elif not mask:
                source.notes.add(picture[0], NO_LABELS)
            elif listed and name not in listed:
                source.notes.add(mask[0], 'is in no list of ImageSets, and is left out')
            else:
                for split in sorted(listed.get(name, set()) - {''}) or [source.split_of(root)]:
                    source.samples.append(Sample(split, Path(picture[0]), Path(mask[0]), classes))
