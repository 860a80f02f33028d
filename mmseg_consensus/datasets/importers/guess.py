"""Proposing patterns for a folder in no known format. The user reads them before they are run."""

import re
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import product
from pathlib import Path

from ...errors import UserError
from ..pictures import is_picture, open_picture
from . import patterns
from .source import SPELLINGS, Source

_MASK_WORD = re.compile(r'mask|label|annot|truth|manual|(?<![a-z])(gt|ann|seg)', re.IGNORECASE)
_OPENED = 40


def _tokens(text: str) -> list[str]:
    return re.findall(r'[^\W_]+|.', text)


def _a_mask(root: Path, files: list[Path]) -> Path | None:
    """A file that its path calls a mask, else one of few colours."""
    named = [file for file in files if _MASK_WORD.search(file.relative_to(root).as_posix())]
    if 0 < len(named) < len(files):
        return named[0]
    for file in files[: _OPENED // 2] + files[:: len(files) * 2 // _OPENED + 1]:
        with suppress(ValueError):
            if file.suffix.lower() not in ('.jpg', '.jpeg') and open_picture(file)[0].getcolors(40):
                return file
    return None


def _template(own: Path, other: Path, *, loose: bool) -> str:
    """`own` with `{}` for what it shares with `other`, and, if `loose`, `*` for the rest."""

    def folder(name: str) -> str:
        found = re.fullmatch(
            rf'(.*?)(?<![a-z])({"|".join(SPELLINGS)})(annot|[^a-z].*|)', name, re.I
        )
        if found:
            return f'{found[1]}{{split}}{found[3]}'
        return '{}' if name in other.parent.parts else name

    first, second = sorted([own.stem, other.stem])
    match = SequenceMatcher(None, _tokens(first), _tokens(second), False).find_longest_match()
    shared = ''.join(_tokens(first)[match.a : match.a + match.size]).strip('_-. ') or own.stem
    before, _, after = own.stem.partition(shared)
    tail = f'{after[:1]}*' if after else '.*'
    name = f'{before}{{}}{tail if loose else after + own.suffix}'
    return '/'.join([*map(folder, own.parent.parts), name])


def guess(source: Source) -> tuple[str, str, Source] | None:
    """The patterns for pictures and masks that pair the most files, with what they pair."""
    files = [file for file in source.files if is_picture(file.name)]
    found = _a_mask(source.root, files)
    if found is None:
        return None
    mask = found.relative_to(source.root)
    words, marked = set(_tokens(mask.stem)), len(_MASK_WORD.findall(mask.as_posix()))

    def likeness(path: Path) -> tuple[bool, int, int, int]:
        plainer = not marked or len(_MASK_WORD.findall(path.as_posix())) < marked
        own = set(_tokens(path.stem))
        folders = len(set(path.parent.parts) & set(mask.parent.parts))
        return plainer, len(own & words) - len(own - words), folders, -len(path.name)

    others = [file.relative_to(source.root) for file in files if file != found]
    picture = max(others, key=likeness, default=mask)
    tried = []
    for loose_picture, loose_mask in product((False, True), repeat=2):
        pictures = _template(picture, mask, loose=loose_picture)
        masks = _template(mask, picture, loose=loose_mask)
        trial = Source(source.root, source.files)
        with suppress(UserError):
            patterns.read(trial, pictures, masks)
            tried += [(pictures, masks, trial)] * bool(trial.samples)
    return max(tried, key=lambda attempt: len(attempt[2].samples), default=None)
