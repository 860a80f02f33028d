"""Importing the modules that register a user's own heads, backbones and transforms."""

import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import UserError


@contextmanager
def searching(*folders: Path) -> Iterator[None]:
    """Lets `import` look in these folders too. An installed command does not look in its own."""
    added = [str(folder.absolute()) for folder in folders]
    sys.path.extend(added)
    try:
        yield
    finally:
        for folder in added:
            sys.path.remove(folder)


def import_modules(names: str | Sequence[str]) -> None:
    """Imports each module, by its dotted name or its `.py` file. The current folder is searched."""
    for name in [names] if isinstance(names, str) else map(str, names):
        file = Path(name) if name.endswith('.py') else None
        if file and not file.is_file():
            raise UserError(f'--import {name}: there is no such file.')
        try:
            with searching(file.parent if file else Path()):
                module = importlib.import_module(file.stem if file else name)
        except Exception as error:  # a module is a program, and can fail in any way
            raise UserError(f'--import {name} failed: {type(error).__name__}: {error}') from error
        if file and Path(getattr(module, '__file__', None) or '').resolve() != file.resolve():
            raise UserError(f'--import {name}: another module is named {file.stem}. Rename yours.')
