"""Building datasets whose every file has been checked. All faults are reported at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..console import warn
from ..errors import UserError
from .classes import VOID
from .configs import leaves
from .depth import BITS, DEPTHS, bits_for
from .findings import Findings, Pixels, describe, some, values_table
from .folder import FolderDataset
from .importers import import_advice
from .masks import IGNORE, SOFT, Code
from .meaning import in_palettes, interpret, mixed_binary, reordered, settled
from .notes import note_absent_classes, note_copies, note_lone_masks
from .survey import Part, misfit, survey

SIZES = 'picture_sizes'  # the key of a dataset's metainfo, and so of a checkpoint, for `_typical`


@dataclass
class Split:
    """A checked dataset, its pixels by label, its pictures' (width, height), and its parts."""

    dataset: Any = None
    pixels: np.ndarray = field(default_factory=lambda: np.zeros(IGNORE + 1, np.int64))
    sizes: list[list[int]] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)


def check_splits(
    datasets: dict[str, dict], wanted: Sequence[str], *, tell: Callable[[str], None] = warn
) -> dict[str, Split]:
    """Builds and checks the wanted splits.

    Args:
        datasets: Every split's dataset config. The others are read only where the wanted ones
            leave open what a mask's values mean, or the range of 16-bit pictures.
        wanted: The splits to build.
        tell: Gets each line about what is odd, but no fault.
    """
    faults, notes = Findings(), Findings()
    splits, parts = {}, []
    for name in wanted:
        dataset, found = survey(name, datasets[name], faults)
        splits[name] = Split(dataset, parts=found)
        parts += found
    stated = _stated_bits([*(datasets[name] for name in wanted), *datasets.values()])
    known = list(parts)
    if parts and not (_masks_settled(parts) and (stated or not _peaks(parts))):
        for name in sorted(datasets.keys() - set(wanted)):
            known += survey(name, datasets[name], Findings())[1]

    for part in parts:
        _check_files(part, splits[part.split], faults)
        note_lone_masks(part, notes)
    bits = _settle_range(parts, stated, _peaks(known), faults, notes)
    if labelled := [part for part in parts if part.pixels]:
        _label(labelled, _pixels(known), splits, faults)
    faults.refuse('The data', then=[*notes.lines(), *_import_advice(parts)])

    for part in parts:
        part.dataset.load_data_list = part.pairs.copy
        part.dataset.full_init()
        del part.dataset.load_data_list
    train = splits.get('train', Split())
    for split in splits.values():
        split.dataset.full_init()
        if bits:
            split.dataset._metainfo[BITS] = bits
        if train.sizes:
            split.dataset._metainfo[SIZES] = _typical(train.sizes)
    if train.pixels.any():
        note_absent_classes(train.dataset.metainfo['classes'], train.pixels, notes)
    note_copies(parts, notes)
    for line in notes.lines():
        tell(line)
    return splits


def _typical(sizes: list[list[int]]) -> dict[str, list[int]]:
    """The long and short side of the median picture, and of one that only 5% are smaller than."""
    small, median = np.quantile(np.sort(sizes)[:, ::-1], (0.05, 0.5), axis=0, method='lower')
    return dict(small=small.tolist(), median=median.tolist())


def _pixels(parts: Sequence[Part]) -> Pixels:
    return {path: counts for part in parts for path, counts in part.pixels.items()}


def _codes(masks: Pixels) -> set[Code]:
    return {code for counts in masks.values() for code in counts}


def _masks_settled(parts: Sequence[Part]) -> bool:
    codes = _codes(_pixels(parts))
    return not codes or settled(codes, parts[0].dataset.metainfo)


def _check_files(part: Part, split: Split, faults: Findings) -> None:
    for pair, picture in zip(part.pairs, part.pictures):
        if files := pair.get('namesakes'):
            faults.add(' / '.join(files), 'is a set of files of the same name: keep one')
        if 'problem' in picture:
            faults.add(pair['img_path'], picture['problem'])
        else:
            split.sizes.append(picture['size'])
    for pair, picture, mask in zip(part.pairs, part.pictures, part.masks):
        if 'problem' in mask:
            faults.add(pair['seg_map_path'], f'is a mask that {mask["problem"]}')
        elif 'problem' not in picture and (fault := misfit(picture, mask)):
            faults.add(pair['seg_map_path'] + fault[0], fault[1])


def _stated_bits(datasets: Sequence[dict]) -> int | None:
    stated = [(leaf.get('metainfo') or {}).get(BITS) for cfg in datasets for leaf in leaves(cfg)]
    bits = next((bits for bits in stated if bits is not None), None)
    if bits is not None and not (isinstance(bits, int) and bits in DEPTHS):
        raise UserError(f'{BITS} is a whole number from 8 to 16, not {bits!r}.')
    return bits


def _peaks(parts: Sequence[Part]) -> list[int]:
    return [picture['peak'] for part in parts for picture in part.pictures if 'peak' in picture]


def _settle_range(
    parts: Sequence[Part], stated: int | None, peaks: list[int], faults: Findings, notes: Findings
) -> int | None:
    """How many bits the data in 16-bit pictures has: as stated, else as the brightest needs."""
    if not _peaks(parts):
        return stated
    bits = stated or bits_for(max(peaks))
    option = f'--cfg-options {parts[0].split}_dataloader.dataset.metainfo.{BITS}=N'
    if not stated:
        notes.add(f'16-bit pictures are read as {bits}-bit data. To change that: {option}')
    for part in parts:
        for pair, picture in zip(part.pairs, part.pictures):
            if 'peak' not in picture:
                continue
            pair[BITS] = bits
            if picture['bulk'] >> bits:
                faults.add(pair['img_path'], f'holds values beyond {bits} bits: set {option}')
            elif not picture['peak'] >> (bits - 4):
                notes.add(pair['img_path'], f'is nearly black when read as {bits}-bit data')
    return bits


def _label(
    parts: Sequence[Part], known: Pixels, splits: dict[str, Split], faults: Findings
) -> None:
    """Gives each pair its `mask_labels`, and adds it to its split's totals."""
    codes, unknown = _codes(known), set()
    for part in parts:
        metainfo = part.dataset.metainfo
        table = interpret(codes, metainfo, label_map=dict(part.pairs[0].get('label_map') or {}))
        own = part.dataset.ignore_index
        if len(metainfo['classes']) <= own < IGNORE:
            table[Code(own, None)] = own
        unknown |= _codes(part.pixels) - table.keys()
        for pair in part.pairs:
            counts = part.pixels.get(pair['seg_map_path'], {})
            pair['mask_labels'] = {code: table[code] for code in counts if code in table}
            for code, label in pair['mask_labels'].items():
                splits[part.split].pixels[label] += counts[code]
        if fault := mixed_binary(known, table, metainfo):
            faults.add(
                f'{fault}. Save all masks the same way or, to ignore 255, '
                f'add {_ignoring(part, "#ffffff", "[255, 255, 255]")}'
            )
    if unknown:
        faults.add(_unknown(parts, unknown, shuffled=reordered(in_palettes(codes))))
        return
    for part in parts:
        pixels = splits[part.split].pixels
        if pixels[IGNORE] == pixels.sum():
            faults.add(part.dataset.data_prefix['seg_map_path'], 'holds nothing but ignore labels')
    left = {label for label in table.values() if label < len(metainfo['classes'])}
    reduce_zero = metainfo.get('reduce_zero_label')
    if len(left) == 1 and (reduce_zero or 'train' in splits):
        cause = (
            'reduce_zero_label=True ignores value 0. Set it to False, and list the background'
            if reduce_zero
            else f'they hold {some(sorted(set(map(describe, codes))))}'
        )
        faults.add(
            f'The masks, such as {next(iter(parts[0].pixels))}, leave only the class '
            f'{metainfo["classes"][left.pop()]!r}, so any model would score 100: {cause}'
        )


def _ignoring(part: Part, colour: str, rgb: str) -> str:
    if isinstance(part.dataset, FolderDataset):
        return f'the line `{VOID} {colour}` at the end of classes.txt'
    return f"`void_colours=[{rgb}]` to the dataset's metainfo"


def _unknown(parts: Sequence[Part], unknown: set[Code], *, shuffled: bool) -> str:
    dataset = parts[0].dataset
    where = 'classes.txt' if isinstance(dataset, FolderDataset) else "the dataset's metainfo"
    indexed = () if shuffled else set(in_palettes(unknown))
    rows = {c: describe(c) + f' at index {c.number}' * (c in indexed) for c in unknown}
    return (
        f'The masks hold what none of the {len(dataset.metainfo["classes"])} classes has. '
        + 'Their palettes differ in order, so only the colours count. ' * shuffled
        + f'In {where}, list a class for each id from 0, or give every class its colour in the '
        f'masks. To ignore one, add {_ignoring(parts[0], "#rrggbb", "[r, g, b]")}.\n'
        + values_table(_pixels(parts), rows, heading='unknown')
    )


def _import_advice(parts: Sequence[Part]) -> list[str]:
    """For a folder that looks like ours, but has JPEG masks or masks of other names."""
    for part in parts:
        problems = {mask.get('problem', '') for mask in part.masks}
        foreign = problems == {'is missing'} or any(SOFT in problem for problem in problems)
        if foreign and isinstance(part.dataset, FolderDataset):
            return [import_advice(Path(part.dataset.data_root))]
    return []
