"""The error for faults that the user can mend."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class UserError(Exception):
    """Names the file or setting at fault, and the cause. Commands print it with no traceback."""


@contextmanager
def building_model() -> Iterator[None]:
    """Reports what a layer raises about its arguments as a fault of the config."""
    try:
        yield
    except (AssertionError, KeyError, TypeError, ValueError) as error:
        cause = str(error)
        if unknown := re.search(r'(\w+) is not in the \S+ registry', cause):
            cause = (
                f'{unknown[1]} is not registered. If it is yours, name its module in the '
                "config's custom_imports, or with --import MODULE."
            )
        elif cause.endswith('Not implemented yet.'):  # all that the stock ResNet's block says
            cause = (
                'the stock ResNet-18 and 34 take no `plugins` or `dcn`. For ICT and CCT, use '
                "type='ConsensusResNet' with `stage_plugins`."
            )
        raise UserError(f"The config's model cannot be built: {cause}") from error


def listing(items: Sequence[str], *, most: int = 5) -> str:
    """The first few items on indented lines, and a count of the rest."""
    rest = [f'and {len(items) - most} more'] if len(items) > most else []
    return ''.join(f'\n  {item}' for item in [*items[:most], *rest])
