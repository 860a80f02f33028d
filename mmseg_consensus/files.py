"""Writing so that a crash, a full disk or a second process cannot spoil what is there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from .errors import UserError


@contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A binary file that takes `path`'s place once it is complete and, if `durable`, on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f'.{path.name}.{os.getpid()}.partial')
    try:
        with partial.open('wb') as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def cache_folder() -> Path:
    """Where we keep what can be computed again."""
    return Path(os.environ.get('XDG_CACHE_HOME') or Path.home() / '.cache', 'mmseg-consensus')


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


@contextmanager
def sole_writer(folder: Path, *, patience: float = 10) -> Iterator[None]:
    """Holds a folder against other runs. A killed run's loader workers take seconds to let go."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / '.lock')
    try:
        with suppress(NotImplementedError):  # some cluster file systems have no locks
            lock.acquire(timeout=patience)
    except Timeout:
        raise UserError(f'Another process is running in {folder}.') from None
    try:
        yield
    finally:
        lock.release()
