"""What every reader returns: pictures, each with a mask file or with shapes."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...errors import UserError
from ..classes import Entry
from ..findings import Findings
from ..pairs import SPLITS, read_text
from .shapes import Shape

SPELLINGS = {name: split for split, names in SPLITS.items() for name in names}
NO_LABELS = 'is a picture with no labels, and is left out'
NO_PICTURE = 'has no picture, and is left out'


@dataclass
class Sample:
    """A picture and its labels.

    Attributes:
        split: 'train', 'val', 'test', or '' where the source does not say.
        labels: The mask, or the file that the shapes are from.
        classes: The class list of a mask, if there is one.
        shapes: In drawing order. `None` for a mask.
        size: The width and height that the shapes were drawn on, if their file says.
        upright: The format draws on pictures after their EXIF turn.
        embedded: Gives the picture's bytes, where they are in no file of their own.
    """

    split: str
    picture: Path
    labels: Path
    classes: tuple[Entry, ...] = ()
    shapes: list[Shape] | None = None
    size: list[int] | None = None
    upright: bool = False
    embedded: Callable[[], bytes] | None = None


@dataclass
class Source:
    """A folder of someone's data. A reader adds the samples and, for shapes, the class names."""

    root: Path
    files: list[Path]
    samples: list[Sample] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    notes: Findings = field(default_factory=Findings)

    def split_of(self, path: Path) -> str:
        """The split that a path names, as `valid/a` and `instances_train2017.json` do."""
        words = re.findall('[a-z]+', path.relative_to(self.root).as_posix().lower())
        return next((SPELLINGS[word] for word in words if word in SPELLINGS), '')

    def containing(self, suffixes: Sequence[str], *words: str) -> Iterator[Path]:
        """The text files that have all the words. Searching is far quicker than parsing."""
        for file in self.files:
            if file.suffix.lower() in suffixes:
                data = file.read_bytes().replace(b'\0', b'')  # the zeros of UTF-16
                if all(word.encode() in data for word in words):
                    yield file


def read_json(path: Path) -> Any:
    return json.loads(read_text(path))


@contextmanager
def reading(where: object, kind: str) -> Iterator[None]:
    """Reports a missing key or a value of the wrong type as a fault of the file."""
    try:
        yield
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, RecursionError) as error:
        cause = f'it has no {error}' if isinstance(error, KeyError) else error
        raise UserError(f'{where} cannot be read as {kind}: {cause}.') from None
