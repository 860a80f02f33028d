"""Pairing pictures with masks by patterns, such as `{split}/photos/{}_*.jpg`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ...errors import UserError
from ..findings import Findings, some
from ..pictures import is_picture
from .source import NO_LABELS, NO_PICTURE, SPELLINGS, Sample, Source

Key = tuple[str, ...]
_WILD = {'{}': '.+', '*': '.*', '{split}': f'(?:{"|".join(SPELLINGS)})'}
_MOST_WILD = 6  # each one multiplies the ways in which a name can match


class Pattern:
    """`{}` is text that both sides share, `{split}` a split's name, and `*` anything."""

    def __init__(self, text: str) -> None:
        self.text = text
        spelt = re.sub(r'\*+', '*', text.replace('\\', '/').removeprefix('./'))
        self.parts = [part for part in re.split(r'(\{\}|\{split\}|\*)', spelt) if part]
        if '{}' not in self.parts:
            raise UserError(f'The pattern {text} needs a {{}} for the name that a pair shares.')
        if self.parts.count('{}') + self.parts.count('*') > _MOST_WILD:
            raise UserError(f'The pattern {text} has more than {_MOST_WILD} of {{}} and *.')
        self.fixed = sum(len(part) for part in self.parts if part not in _WILD)
        regexes = [_WILD.get(part, re.escape(part)) for part in self.parts]
        self._parts = [re.compile(regex, re.IGNORECASE) for regex in regexes]
        self._rests = [
            re.compile(''.join(regexes[step:]), re.IGNORECASE) for step in range(len(regexes) + 1)
        ]

    def readings(self, name: str, start: int = 0, step: int = 0) -> Iterator[tuple[str, Key]]:
        """Every way to match, as a split and the `{}`s: `{}_*` reads `a_b_c` as `a` or `a_b`."""
        if not self._rests[step].fullmatch(name, start):
            return
        if step == len(self.parts):
            yield '', ()
            return
        part = self.parts[step]
        ends = range(start, len(name) + 1) if part in _WILD else [start + len(part)]
        for end in ends:
            if self._rests[step + 1].fullmatch(name, end) and self._parts[step].fullmatch(
                name, start, end
            ):
                text = name[start:end]
                for split, key in self.readings(name, end, step + 1):
                    split = SPELLINGS[text.lower()] if part == '{split}' else split
                    yield split, (text, *key) if part == '{}' else key


def _sides(source: Source, patterns: list[Pattern]) -> list[dict[Path, dict[Key, str]]]:
    """For each pattern, its files, with the split that goes with each of their possible keys."""
    both_split = all('{split}' in pattern.parts for pattern in patterns)
    sides: list[dict[Path, dict[Key, str]]] = [{}, {}]
    # A file that fits both, as `a_mask.png` fits `{}.png`, goes to the one that says more.
    order = sorted((1, 0), key=lambda side: -patterns[side].fixed)
    for file in (file for file in source.files if is_picture(file.name)):
        name = file.relative_to(source.root).as_posix()
        for side in order:
            readings = patterns[side].readings(name)
            if keys := {(split * both_split, *key): split for split, key in readings}:
                sides[side][file] = keys
                break
        else:
            source.notes.add(file, 'fits neither pattern, and is left out')
    return sides


def read(source: Source, pictures: str, masks: str) -> None:
    patterns = [Pattern(pictures), Pattern(masks)]
    if len({pattern.parts.count('{}') for pattern in patterns}) > 1:
        raise UserError(f'{pictures} and {masks} need the same number of {{}}.')
    sides = _sides(source, patterns)
    for pattern, side in zip(patterns, sides):
        if not side:
            names = [file.relative_to(source.root).as_posix() for file in source.files]
            raise UserError(
                f'No file fits {pattern.text}. A pattern starts inside {source.root}, '
                f'which holds {some(names) or "nothing"}.'
            )
    holders: list[dict[Key, list[Path]]] = [defaultdict(list), defaultdict(list)]
    for side, holder in zip(sides, holders):
        for file, keys in side.items():
            for key in keys:
                holder[key].append(file)

    # Longer keys go first, so that `a_b_1.jpg` takes `a_b_gt.png` and leaves `a_gt.png` be.
    faults = Findings()
    taken: set[Path] = set()
    for key in sorted(holders[0].keys() & holders[1].keys(), key=lambda k: (-len(''.join(k)), k)):
        free = [[file for file in holder[key] if file not in taken] for holder in holders]
        if not all(free):
            continue
        taken.update(*free)
        if len(free[0]) + len(free[1]) > 2:
            clash = ' / '.join(str(file) for files in free for file in files[:2])
            faults.add(clash, 'is more than a pair with the same {}: make the patterns stricter')
        elif min(len(holder[key]) for holder in holders) > 1:  # leftovers, alike by chance
            taken.difference_update(*free)
        else:
            (picture,), (mask,) = free
            source.samples.append(
                Sample(sides[0][picture][key] or sides[1][mask][key], picture, mask)
            )
    faults.refuse(str(source.root))
    for side, note in zip(sides, (NO_LABELS, NO_PICTURE)):
        for file in side:
            if file not in taken:
                source.notes.add(file, note)
