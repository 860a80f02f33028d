"""The error for faults that the user can mend."""

from collections.abc import Sequence


class UserError(Exception):
    """Names the file or setting at fault, and the cause. Commands print it with no traceback."""


def listing(items: Sequence[str], *, most: int = 5) -> str:
    """The first few items on indented lines, and a count of the rest."""
    rest = [f'and {len(items) - most} more'] if len(items) > most else []
    return ''.join(f'\n  {item}' for item in [*items[:most], *rest])
