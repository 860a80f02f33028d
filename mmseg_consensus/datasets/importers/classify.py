"""Choosing the classes of an import: from the source's list, its shapes, or what its masks hold."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from ...errors import UserError
from ..classes import VOID, Entry, as_metainfo
from ..findings import Findings, Pixels, describe, values_table
from ..masks import IGNORE, MAX_CLASSES, SOFT, Code
from ..meaning import in_palettes, interpret, mixed_binary, reordered, void_map
from ..scan import mask_facts, scan
from ..survey import pixels_by_code
from .source import Source

_BACKGROUNDS = ('background', '_background_', '__background__')
_BINARY = (Entry('background'), Entry('foreground'))
_MANY = 32  # values; more may be the blurred edges of a few classes


@dataclass
class Classes:
    """The list to write, the class name of each code for each list read, and what to tell."""

    entries: list[Entry] = field(default_factory=list)
    names: dict[tuple[Entry, ...], dict[Code, str]] = field(default_factory=dict)
    said: list[str] = field(default_factory=list)

    def extend(self, entries: Iterable[Entry]) -> None:
        known = {VOID, *(entry.name for entry in self.entries)}
        for name, colour in entries:
            if name not in known:
                known.add(name)
                # As a colour, a grey such as (1, 1, 1) could be taken for an id in the new masks.
                dark = colour and len(set(colour)) == 1 and 0 < colour[0] < 32
                self.entries.append(Entry(name, None if dark else colour))

    def ids(self) -> dict[str, int]:
        return {entry.name: label for label, entry in enumerate(self.entries)} | {VOID: IGNORE}


def of_shapes(source: Source, given: Sequence[Entry]) -> Classes:
    """The background, then the listed classes in order, then those that only shapes name."""
    used = {shape.name for sample in source.samples for shape in sample.shapes or ()} - {VOID}
    if not used:
        raise UserError(f'{source.root} has no outlines or masks. Boxes alone cannot be imported.')
    listed = [*given, *map(Entry, source.names)]
    if len(set(listed)) >= MAX_CLASSES:
        source.notes.add('Classes with no shapes are left out, since the list is too long.')
        listed = [entry for entry in listed if entry.name in used]
    listed += map(Entry, sorted(used))
    classes = Classes()
    backgrounds = [entry for entry in listed if entry.name.lower() in _BACKGROUNDS]
    classes.extend([*(backgrounds[:1] or _BINARY[:1]), *listed])
    return classes


def _found(codes: Collection[Code]) -> dict[Code, Entry]:
    """A class for each value or colour, in their order, named after it."""
    indexed = in_palettes(codes)
    coloured = [code for code in codes if code.colour is not None and code.grey is None]
    if any(code.number is None for code in coloured) or (coloured and reordered(indexed)):
        return {
            code: Entry(f'value_{code.number}')
            if code.look is None
            else Entry(f'colour_{code.look:06x}', tuple(code.look.to_bytes(3, 'big')))
            for code in sorted(codes, key=lambda code: (code.look or 0, code.number or 0))
        }
    shared = len({code.colour for code in indexed}) < len(indexed) and not reordered(indexed)
    by_index = bool(coloured) or shared
    values = {
        code: (code.number if code.colour is None or (by_index and None not in code) else code.grey)
        or 0
        for code in codes
    }
    # Beside ids, 255 means "ignore". Beside 0 alone, or greys such as 128, it is a class.
    others = sorted(set(values.values()) - {IGNORE})
    ids = len(others) > 1 and (by_index or any(b - a == 1 for a, b in pairwise(others)))
    return {
        code: Entry(
            VOID if ids and value == IGNORE and others[-1] < IGNORE - 1 else f'value_{value}',
            tuple(code.colour.to_bytes(3, 'big')) if code in coloured and code.colour else None,
        )
        for code, value in sorted(values.items(), key=lambda item: item[1])
    }


def _name_codes(masks: Pixels, listed: Sequence[Entry], classes: Classes) -> dict[Code, str]:
    codes = {code for counts in masks.values() for code in counts}
    names: dict[Code, str] = {}
    metainfo = as_metainfo(listed)
    if metainfo['classes']:
        table = interpret(codes, metainfo, label_map=void_map(metainfo))
        if len(table) == len(codes) == 1 or set(table.values()) - {0, IGNORE}:
            by_label = dict(enumerate(metainfo['classes'])) | {IGNORE: VOID}
            names = {code: by_label[label] for code, label in table.items()}
            classes.extend(listed)
    fits = bool(names)
    if found := {code: entry for code, entry in _found(codes).items() if code not in names}:
        classes.extend(found.values())
        names |= {code: entry.name for code, entry in found.items()}
        rows = {
            code: f'{describe(code)}: ignored' if entry.name == VOID else entry.name
            for code, entry in found.items()
        }
        why = 'The class list lacks these' if fits else 'There is no class list'
        if listed and not fits:
            why = f'The class list ({", ".join(metainfo["classes"])}) does not fit the masks'
        classes.said += [
            f'{why}, so classes are named after what the masks hold. '
            f'Rename them in classes.txt, and keep their order. Name one {VOID} to ignore it.',
            values_table(masks, rows, heading='found'),
            *[f'If the masks have soft edges: {SOFT}.'] * (len(set(rows.values())) > _MANY),
        ]
    ids = classes.ids()
    table = {code: ids[name] for code, name in names.items()}
    fault = mixed_binary(masks, table, metainfo if fits else as_metainfo(classes.entries))
    if fault and len(classes.entries) == 2:
        raise UserError(
            f'{fault}. If both are the foreground, add --threshold 0. To ignore 255, add '
            f'--classes FILE, with the two names and then the line `{VOID} #ffffff`.'
        )
    return names


def of_masks(source: Source, threshold: float | None) -> Classes:
    classes, faults = Classes(), Findings()
    groups: dict[tuple[Entry, ...], list[str]] = {}
    for sample in sorted(source.samples, key=lambda sample: sample.split != 'train'):
        groups.setdefault(sample.classes, []).append(str(sample.labels))
    for listed, paths in groups.items():
        masks: Pixels = {paths[0]: {Code(0, None): 1, Code(255, None): 1}}
        entries = listed
        if threshold is None:
            facts = scan(paths, mask_facts)
            for path, mask in zip(paths, facts):
                if 'problem' in mask:
                    faults.add(path, mask['problem'])
            faults.refuse(str(source.root))
            masks = pixels_by_code(paths, facts)
        else:
            entries = tuple(entry for entry in listed if entry.name != VOID) or _BINARY
            if len(entries) != 2:
                raise UserError(f'--threshold makes two classes, and the list has {len(entries)}.')
        classes.names[listed] = _name_codes(masks, entries, classes)
    return classes
