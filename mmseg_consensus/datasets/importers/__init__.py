"""Reading data as other tools save it. A format is a module with `TITLE`, `find` and `read`."""

import shlex
from collections import Counter
from itertools import count
from pathlib import Path
from types import ModuleType

from ...errors import UserError
from ..pictures import walk
from . import coco, labelme, patterns, roboflow, voc, yolo
from .guess import guess
from .source import Source

FORMATS: dict[str, ModuleType] = dict(
    voc=voc, roboflow=roboflow, coco=coco, yolo=yolo, labelme=labelme
)
_SETTINGS = ('.json', '.yaml', '.yml')


def open_source(path: Path, *, out: Path | None = None) -> Source:
    """A folder's files. Given one JSON or YAML file, its folder's, less the others of that kind."""
    if path.is_dir():
        return Source(path, [path / name for name in walk(path)])
    if not path.is_file() or path.suffix.lower() not in _SETTINGS:
        raise UserError(
            f"{path} is not a folder, a COCO JSON file or YOLO's YAML. Unpack archives."
        )
    root = path.parent.parent if path.parent.name == 'annotations' else path.parent
    files = [file for file in open_source(root).files if out not in file.parents]
    return Source(root, [f for f in files if f == path or f.suffix.lower() not in _SETTINGS])


def _recognised(source: Source) -> dict[str, list[Path]]:
    return {name: found for name, reader in FORMATS.items() if (found := reader.find(source))}


def _advice(source: Source, path: Path, out: Path, formats: list[str]) -> str:
    def command(*options: str) -> str:
        words = ['mmseg-consensus', 'import', str(path), '--out', str(out), *options]
        return f'\n  {shlex.join(words)}'

    if formats:
        titles = ' and '.join(FORMATS[name].TITLE for name in formats)
        commands = [command(*['--format', name] * (len(formats) > 1)) for name in formats]
        return f'It holds {titles}. To convert it:{"".join(commands)}'
    kinds = Counter(file.suffix.lower() or 'other' for file in source.files).most_common(5)
    holds = ', '.join(f'{number} {suffix}' for suffix, number in kinds) or 'no'
    if guessed := guess(source):
        pictures, masks, paired = guessed
        first = paired.samples[0]
        soft = ['--threshold', '127'] * (first.labels.suffix.lower() in ('.jpg', '.jpeg'))
        example = ' with '.join(
            str(p.relative_to(source.root)) for p in (first.picture, first.labels)
        )
        return (
            f'It holds {holds} files. These patterns make {len(paired.samples)} pairs, such as '
            f'{example}. To convert it:{command("--pictures", pictures, "--masks", masks, *soft)}'
        )
    return (
        f'It holds {holds} files, in no known format. To convert it, put your own patterns in:'
        + command('--pictures', 'photos/{}.jpg', '--masks', 'labels/{}.png')
    )


def import_advice(root: Path) -> str:
    """What a folder holds, and the command that brings it into our layout."""
    source = open_source(root)
    real = root.resolve()
    # Data often lies where it cannot be written, so the import goes here unless that is inside it.
    place = real.parent if Path.cwd().is_relative_to(real) else Path()
    outs = (place / f'{real.name}_imported{number if number > 1 else ""}' for number in count(1))
    out = next(out for out in outs if not out.exists())
    return _advice(source, root, out, list(_recognised(source)))


def read_source(
    path: Path, out: Path, *, format: str | None, pictures: str | None, masks: str | None
) -> tuple[str, Source]:
    """What the data is, in words, and its samples."""
    if (pictures is None) != (masks is None) or (pictures and format):
        raise UserError('Give --pictures and --masks together, and then no --format.')
    source = open_source(path, out=out)
    if pictures is not None and masks is not None:
        patterns.read(source, pictures, masks)
        return 'masks, paired by pattern', source
    found = _recognised(source)
    chosen = [name for name in found if format in (None, name)]
    if len(chosen) != 1:
        problem = 'more than one format' if chosen else f'no {format or "known"} format'
        raise UserError(f'{path} is in {problem}. {_advice(source, path, out, list(found))}')
    reader = FORMATS[chosen[0]]
    reader.read(source, found[chosen[0]])
    return reader.TITLE, source
