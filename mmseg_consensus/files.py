"""Writing so that a crash, a full disk or a second process cannot spoil what is there."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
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


def _has_locks(folder: Path) -> bool:
    if sys.platform == 'win32':
        return True
    import fcntl

    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


@contextmanager
def locked(path: Path, *, patience: float = -1) -> Iterator[None]:
    """Holds a lock file, on a file system that has locks. Some clusters' have none.

    There filelock would raise, or go by whether the file exists, which outlasts a killed run.
    """
    with FileLock(path, patience) if _has_locks(path.parent) else nullcontext():
        yield


@contextmanager
def sole_writer(folder: Path, *, patience: float = 10) -> Iterator[None]:
    """Holds a folder against other runs. A killed run's loader workers take seconds to let go."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / '.lock', patience=patience))
        except Timeout:
            raise UserError(f'Another process is running in {folder}.') from None
        yield
