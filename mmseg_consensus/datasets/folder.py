"""A user's own folder: pictures, masks and `classes.txt`."""

import colorsys
import re
from pathlib import Path
from typing import Any

from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS

from ..errors import UserError
from .masks import MAX_CLASSES
from .pairs import list_pairs, read_lines

VOID = '(ignore)'  # a last line of this name gives an id and a colour to ignore
_GAP = r'[\s,;:=]+'
_COLOUR = re.compile(
    rf'{_GAP}(?:#(?P<hex>[0-9a-f]{{6}})|(?:rgb)?[(\["]?(\d+){_GAP}(\d+){_GAP}(\d+)[)\]"]?)$',
    re.IGNORECASE,
)
_NUMBERED = re.compile(rf'(\d+)[.)]?{_GAP}(.+)')


def default_colour(label: int) -> list[int]:
    """Black for class 0, then hues that keep apart."""
    shade = colorsys.hsv_to_rgb(label * 0.618034 % 1, (0.6, 0.9)[label % 2], 1 - label // 8 % 3 / 4)
    return [round(255 * channel) if label else 0 for channel in shade]


def read_classes(path: Path) -> dict[str, Any]:
    """`classes` and `palette` from a name a line, each optionally with `#rrggbb` or `R G B`."""
    if not path.is_file():
        raise UserError(f'{path} is missing. It lists the classes, a name a line, from id 0.')
    classes: list[str] = []
    palette = []
    for number, line in enumerate(read_lines(path), 1):
        name = line.strip(',;\t ')
        if not name:
            continue
        colour = default_colour(len(classes))
        if match := _COLOUR.search(name):
            name = name[: match.start()]
            colour = [
                *(bytes.fromhex(match['hex']) if match['hex'] else map(int, match.groups()[1:]))
            ]
        if max(colour) > 255 or re.search(r'\s#\w*$|\d[\s,;]+\d+$', name):
            raise UserError(f'{path}, line {number}: a colour is #rrggbb, or R G B from 0 to 255.')
        if name in classes:
            raise UserError(f'{path}, line {number}: {name!r} is listed twice.')
        classes.append(name.strip('"'))
        palette.append(colour)
        if len(classes) - name.endswith(VOID) > MAX_CLASSES:
            raise UserError(f'{path} lists more than {MAX_CLASSES} classes, the limit.')
    numbered = [match for name in classes if (match := _NUMBERED.fullmatch(name))]
    if len(numbered) == len(classes):
        if [int(match[1]) for match in numbered] != list(range(len(classes))):
            raise UserError(
                f"{path}: a class's id is its place in the list, so number from 0 in order."
            )
        classes = [match[2] for match in numbered]
    void: dict[str, Any] = {}
    if VOID in classes[:-1]:
        raise UserError(f'{path}: {VOID} must be the last line.')
    if VOID in classes:
        classes.pop()
        void = dict(void_id=len(classes), void_colour=palette.pop())
    if len(classes) < 2:
        raise UserError(f'{path} needs two classes or more. The background counts as one.')
    return dict(classes=classes, palette=palette, **void)


@DATASETS.register_module()
class FolderDataset(BaseSegDataset):
    """Pictures and masks of the same names, whose classes are in `data_root/classes.txt`."""

    def __init__(self, data_root: str, metainfo: dict | None = None, **kwargs: Any) -> None:
        metainfo = {**read_classes(Path(data_root, 'classes.txt')), **(metainfo or {})}
        super().__init__(data_root=data_root, metainfo=metainfo, **kwargs)

    def load_data_list(self) -> list[dict]:
        return list_pairs(self)
