"""CSV whose text stays text when a spreadsheet opens it."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_WORDS = re.compile(r'(?!(true|false)$|[a-z]{3,9}[-/ ]\d+$)[^\W\d_]', re.IGNORECASE)
_FILE_NAME = re.compile(r'\w.*\.[a-z]{2}\w+$', re.IGNORECASE)


def as_text(text: str) -> str:
    """Marks what would be read as a formula, like '+ICT', or a value, like '1,3' or 'TRUE'."""
    return text if _WORDS.match(text) or _FILE_NAME.match(text) else f"'{text}"


def csv_bytes(rows: Iterable[Sequence[str | int]]) -> bytes:
    """Text is quoted, for locales that split at semicolons. The first mark tells Excel of UTF-8."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue().encode('utf-8-sig', 'backslashreplace')
