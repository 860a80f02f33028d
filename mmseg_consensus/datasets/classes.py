"""`classes.txt`: a name a line, from id 0, each with an optional colour."""

import colorsys
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import UserError
from .masks import MAX_CLASSES
from .pairs import read_lines

VOID = '(ignore)'  # a line of this name gives an id and a colour to ignore
LABELME_VOID = '__ignore__'  # LabelMe lists it first, and numbers the next line 0
_GAP = r'[\s,;:=|]+'
_COLOUR = re.compile(
    rf'{_GAP}(?:"?#(?P<hex>[0-9a-f]{{6}})|(?:rgb)?[(\["]?(\d+){_GAP}(\d+){_GAP}(\d+)[)\]]?)"?$',
    re.IGNORECASE,
)
_STRAY_COLOUR = re.compile(r'^#[0-9a-fA-F]{6}\b|\s#\w*$|\d[\s,;]+\d+$|([,;\t][\d.]+){3}')
_QUOTED_CELL = re.compile(r'(?<=[,;\t])"(\d+)"')
_NUMBERED = re.compile(rf'(\d+)[.)]?{_GAP}(.+)')
_COMMENT = re.compile(r'#(?![0-9a-f]{6}\b|\d)', re.IGNORECASE)
_COLUMNS = re.compile(
    r'(name|label|colou?r|value|id|code)s?|class(es|names?)?|categor(y|ies)|index|pixel|hex|rgb'
    r'|[rgb]|red|green|blue|sep'
)


class Entry(NamedTuple):
    """A line of a class list."""

    name: str
    colour: tuple[int, ...] | None = None


def default_colour(label: int) -> list[int]:
    """Black for class 0, then hues that keep apart."""
    shade = colorsys.hsv_to_rgb(label * 0.618034 % 1, (0.6, 0.9)[label % 2], 1 - label // 8 % 3 / 4)
    return [round(255 * channel) if label else 0 for channel in shade]


def _is_heading(line: str, where: str, *, first: bool) -> bool:
    """Whether a line names columns, as `name,r,g,b` does."""
    words = re.findall(r'[^\W_]+', line.lower())
    if not words or not all(map(_COLUMNS.fullmatch, words)):
        return False
    if len(words) > 2 or re.search(r'[,;:=|\t]', line):
        if not first:
            raise UserError(f'{where} is a heading: start the lines above it with #.')
        return True
    if first and not set(words) <= {'red', 'green', 'blue', 'r', 'g', 'b'}:
        raise UserError(
            f'{where}: {line!r} may be a heading or class 0. '
            f'Delete the line, or give the class a colour, as in `{line} #000000`.'
        )
    return False


def _entry(line: str, where: str) -> Entry:
    name, colour = _QUOTED_CELL.sub(r'\1', line), None
    if match := _COLOUR.search(name):
        name = name[: match.start()]
        colour = tuple(
            bytes.fromhex(match['hex']) if match['hex'] else map(int, match.groups()[1:])
        )
    fourth = colour and re.search(r'\D[,;\t]\d+$', name)  # as in name,r,g,b,alpha
    if max(colour or [0]) > 255 or fourth or _STRAY_COLOUR.search(name):
        raise UserError(f'{where}: a colour follows its name, as #rrggbb or R G B from 0 to 255.')
    return Entry(name, colour)


def read_entries(path: Path) -> list[Entry]:
    """The lines that take an id. Comments, a heading and LabelMe's `__ignore__` take none."""
    found: dict[str, Entry] = {}
    for number, text in enumerate(read_lines(path), 1):
        line, where = text.strip(',;\t '), f'{path}, line {number}'
        if not line.strip('",;') or _COMMENT.match(line):
            continue
        if _is_heading(line, where, first=not found):
            continue
        entry = _entry(line.rstrip(':'), where)
        if found or entry.name != LABELME_VOID:
            found[where] = entry
        if len(found) > 2 * MAX_CLASSES:
            raise UserError(f'{path} lists more than {MAX_CLASSES} classes, the limit.')
    numbered = [_NUMBERED.fullmatch(entry.name) for entry in found.values()]
    ids = [int(match[1]) for match in numbered if match]
    in_order = ids == list(range(len(ids)))
    if len(ids) == len(found) and not in_order:
        raise UserError(
            f"{path}: a class's id is its place in the list, so number from 0 in order."
        )
    if len(ids) > 1 and in_order and not numbered[0]:
        raise UserError(f'{next(iter(found))} has no number, as the others do: start it with #.')
    entries: list[Entry] = []
    for (where, entry), match in zip(found.items(), numbered):
        name = (match[2] if match and len(ids) == len(found) else entry.name).strip('"')
        name = VOID if name == LABELME_VOID else name
        if name != VOID and any(name == other.name for other in entries):
            raise UserError(f'{where}: {name!r} is listed twice.')
        entries.append(Entry(name, entry.colour))
    return entries


def as_metainfo(entries: Sequence[Entry]) -> dict[str, Any]:
    """`classes` and `palette`, with the `void_ids` and `void_colours` of lines to ignore."""
    metainfo: dict[str, Any] = dict(classes=[], palette=[])
    for place, entry in enumerate(entries):
        colour = list(entry.colour or default_colour(place))
        if entry.name == VOID:
            metainfo.setdefault('void_ids', []).append(place)
            metainfo.setdefault('void_colours', []).append(colour)
        else:
            metainfo['classes'].append(entry.name)
            metainfo['palette'].append(colour)
    return metainfo


def read_classes(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f'{path} is missing. It lists the classes, a name a line, from id 0.')
    metainfo = as_metainfo(read_entries(path))
    if len(metainfo['classes']) > MAX_CLASSES:
        raise UserError(f'{path} lists more than {MAX_CLASSES} classes, the limit.')
    if len(metainfo['classes']) < 2:
        raise UserError(f'{path} needs two classes or more. The background counts as one.')
    return metainfo


def classes_text(entries: Sequence[Entry]) -> str:
    """The file for a list. A name that could pass for a number or a comment is quoted."""
    lines = []
    for place, (name, colour) in enumerate(entries):
        plain = name == VOID or re.fullmatch(r'[^\W\d]\w*([ /-][^\W\d]\w*)*', name)
        rgb = bytes(colour or default_colour(place)).hex()
        lines.append(f'{name} #{rgb}\n' if plain else f'"{name}" #{rgb}\n')
    return ''.join(lines)
