"""Saying what is wrong with many files in few lines."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from prettytable import PrettyTable

from ..errors import UserError
from .masks import Code

Pixels = Mapping[str, Mapping[Code, int]]  # each mask's pixels of each code
_NAMED = 3
_ROWS = 300  # more than a class list can hold


def some(names: Sequence[str]) -> str:
    """The first few names, and a count."""
    rest = f' and {len(names) - _NAMED} more ({len(names)} in all)' * (len(names) > _NAMED)
    return ', '.join(names[:_NAMED]) + rest


class Findings:
    """Faults or notes. Those of one cause share a line."""

    def __init__(self) -> None:
        self.names: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, name: object, cause: str = '') -> None:
        """`cause` goes on from the name, and has no detail of it. Without one, `name` says all."""
        self.names[cause][str(name)] = None

    def lines(self) -> list[str]:
        lines = []
        for cause, names in self.names.items():
            if cause:
                lines.append(f'{some(list(names))}{": each" * (len(names) > 1)} {cause}')
            else:
                lines += names
        return lines

    def refuse(self, subject: str, *, then: Sequence[str] = ()) -> None:
        """Raises with every fault, if there is one, and then some lines more."""
        if count := sum(map(len, self.names.values())):
            heading = f'{subject} has {count} problem{"s" * (count > 1)}:'
            raise UserError('\n'.join([heading, *(f'  {line}' for line in self.lines()), *then]))


def describe(code: Code) -> str:
    if code.colour is None:
        return f'value {code.number}'
    return f'colour {tuple(code.colour.to_bytes(3, "big"))}'


def values_table(masks: Pixels, rows: Mapping[Code, str], *, heading: str) -> str:
    """The share of the pixels, and the files, of each row's codes."""
    pixels: Counter[str] = Counter()
    files: dict[str, dict[str, None]] = defaultdict(dict)
    for path, counts in masks.items():
        for code, count in counts.items():
            if code in rows:
                pixels[rows[code]] += count
                files[rows[code]][path] = None
    total = sum(sum(counts.values()) for counts in masks.values())
    looks = {row: code.look for code, row in rows.items()}
    table = PrettyTable([heading, 'as a colour', 'pixels (%)', 'masks', 'such as'], align='l')
    table.align['pixels (%)'] = table.align['masks'] = 'r'
    for row, count in pixels.most_common(_ROWS):
        colour = '' if looks[row] is None else f'#{looks[row]:06x}'
        share = f'{100 * count / total:.2f}'.replace('0.00', '<0.01', count * 20000 < total)
        table.add_row([row, colour, share, len(files[row]), next(iter(files[row]))])
    rest = f'\nand {len(pixels) - _ROWS} rarer ones' * (len(pixels) > _ROWS)
    return table.get_string() + rest
