"""Putting an import in its place, where nothing that a user made or changed may be lost."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...errors import UserError

_MARKER = '.mmseg-consensus-import'  # digests of the source's path and of what was written
_PARTS = ('classes.txt', 'images', 'masks')


def check_target(source: Path, out: Path) -> None:
    real_source, real_out = source.resolve(), out.resolve()
    if real_out.is_relative_to(real_source) or real_source.is_relative_to(real_out):
        raise UserError(
            f'--out {out} overlaps the source, which is left untouched: choose a folder beside it.'
        )
    if out.exists() and not (out / _MARKER).exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f'{out} holds files that were not imported: choose another --out.')


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for part in _PARTS:
        for path in sorted([folder / part, *(folder / part).rglob('*')]):
            if path.is_file() and path.name != '.DS_Store':
                digest.update(os.fsencode(path.relative_to(folder).as_posix()))
                digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


@contextmanager
def draft_for(out: Path) -> Iterator[Path]:
    """A hidden folder beside `out`, which is gone afterwards."""
    real = out.resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f'.{real.name}.', dir=real.parent) as draft:
        yield Path(draft)


def install(draft: Path, source: Path, out: Path) -> str:
    """Moves a finished import into `out`, and says what it did."""
    origin, written = hashlib.sha256(os.fsencode(source.resolve())).hexdigest(), _digest(draft)
    marker = out / _MARKER
    if marker.exists() and any((out / part).exists() for part in _PARTS):
        old_origin, _, old = marker.read_text().partition(' ')
        changed = _digest(out) != old
        if old == written:
            return (
                f'{out} already holds this import{", and your changes to it are kept" * changed}.'
            )
        if changed or old_origin != origin:
            what = 'an import that has been changed since' if changed else "another source's import"
            raise UserError(f'{out} holds {what}: choose another --out.')
        for part in _PARTS:
            shutil.move(out / part, draft / f'old {part}')
    out.mkdir(exist_ok=True)
    for part in _PARTS:
        shutil.move(draft / part, out / part)
    marker.write_text(f'{origin} {written}')
    return f'Wrote {out}.'
