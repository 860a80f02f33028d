"""Building datasets whose every file has been checked. All faults are reported at once."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS

from ..errors import UserError, listing
from .configs import expected_paths, leaves, nodes
from .folder import VOID, FolderDataset
from .masks import IGNORE, MAX_CLASSES, Code, interpret
from .pairs import list_pairs
from .scan import mask_facts, picture_facts, scan


@dataclass
class Split:
    """A checked dataset, its pixels for each label, and its pictures' widths and heights."""

    dataset: Any = None
    pixels: np.ndarray = field(default_factory=lambda: np.zeros(IGNORE + 1, np.int64))
    sizes: list[list[int]] = field(default_factory=list)


@dataclass
class _Part:
    """One plain dataset of a split, with what the scan found."""

    split: str
    dataset: BaseSegDataset
    pairs: list[dict]
    pictures: list[dict]
    masks: list[dict]

    def codes(self) -> set[Code]:
        return {Code(*code) for mask in self.masks for code in mask.get('codes', ())}


def check_splits(
    datasets: dict[str, dict], wanted: Sequence[str], *, most: int = 50
) -> dict[str, Split]:
    """Builds and checks the wanted splits.

    Args:
        datasets: Every split's dataset config. The others are read only to settle what 255 means.
        wanted: The splits to build.
        most: How many faults to list.
    """
    problems: list[str] = []
    splits, parts = {}, []
    for name in wanted:
        dataset, found = _survey(name, datasets[name], problems)
        splits[name] = Split(dataset)
        parts += found
    codes = {code for part in parts for code in part.codes()}
    if parts and len(parts[0].dataset.metainfo['classes']) == 2 and not _has_one(codes):
        for name in sorted(datasets.keys() - set(wanted)):
            codes.update(*(part.codes() for part in _survey(name, datasets[name], [])[1]))
    for part in parts:
        problems += _label(part, codes, splits[part.split])
    for name in {part.split for part in parts if part.masks}:
        if splits[name].pixels[IGNORE] == splits[name].pixels.sum() > 0:
            folder = next(p for p in parts if p.split == name).dataset.data_prefix['seg_map_path']
            problems.append(f'{folder} holds nothing but ignore labels')
    if problems:
        problems = list(dict.fromkeys(problems))
        count = f'{len(problems)} problem{"s" * (len(problems) > 1)}'
        raise UserError(f'The data has {count}:{listing(problems, most=most)}')
    for part in parts:
        part.dataset.load_data_list = part.pairs.copy
        part.dataset.full_init()
        del part.dataset.load_data_list
    for split in splits.values():
        split.dataset.full_init()
    return splits


def _has_one(codes: Iterable[Code]) -> bool:
    return any(1 in (code.number, code.grey) for code in codes)


def _survey(split: str, cfg: dict, problems: list[str]) -> tuple[Any, list[_Part]]:
    """Builds a dataset lazily and scans its files. Remote files and custom loaders are left be."""
    cfg = copy.deepcopy(cfg)
    steps = [node for node in nodes(cfg) if 'type' in node]
    annotations = [step for step in steps if step['type'] == 'LoadAnnotations']
    remote = any(
        leaf.get('backend_args') or '://' in str(leaf.get('data_root')) for leaf in leaves(cfg)
    )
    if remote or not any(step['type'] == 'LoadImageFromFile' for step in steps):
        return DATASETS.build(cfg), []

    for leaf in leaves(cfg):
        paths = expected_paths(leaf)
        if missing := [path for path in paths.values() if not path.exists()]:
            layout = ''.join(f'\n      {path}  ({what})' for what, path in paths.items())
            problems.append(
                f'{missing[0]} is missing. --data DIR stands for {leaf.get("data_root")}, '
                f'and the {split} split expects:{layout}'
            )
            return None, []
    for node in steps:
        if node is cfg or {'dataset', 'datasets', 'data_prefix'} & node.keys():
            node['lazy_init'] = True
        if any(step.get('reduce_zero_label') for step in annotations) and 'data_prefix' in node:
            node.setdefault('reduce_zero_label', True)
    for step in annotations:
        step.clear()
        step['type'] = 'LoadMask'
    built = DATASETS.build(cfg)

    parts = []
    for dataset in leaves(built):
        if not 0 < len(dataset.metainfo.get('classes') or ()) <= MAX_CLASSES:
            raise UserError(f"The {split} dataset's metainfo needs 1 to {MAX_CLASSES} classes.")
        stock = type(dataset).load_data_list is BaseSegDataset.load_data_list
        pairs = list_pairs(dataset) if stock else dataset.load_data_list()
        if not pairs:
            problems.append(
                f'{dataset.ann_file or dataset.data_prefix["img_path"]} has no pictures'
            )
            continue
        pictures = scan([pair['img_path'] for pair in pairs], picture_facts)
        masks = scan([pair['seg_map_path'] for pair in pairs], mask_facts) if annotations else []
        parts.append(_Part(split, dataset, pairs, pictures, masks))
    return built, parts


def _label(part: _Part, codes: set[Code], split: Split) -> list[str]:
    """Gives each pair its `mask_labels`, adds it to the split's totals, and lists its faults."""
    metainfo = part.dataset.metainfo
    label_map = dict(part.pairs[0].get('label_map') or {})
    table = interpret(codes, metainfo, label_map=label_map)
    own = part.dataset.ignore_index
    if len(metainfo['classes']) <= own < IGNORE:
        table[Code(own, None)] = own
    problems = [pair['problem'] for pair in part.pairs if 'problem' in pair]
    for pair, picture in zip(part.pairs, part.pictures):
        if 'problem' in picture:
            problems.append(f'{pair["img_path"]} {picture["problem"]}')
        else:
            split.sizes.append(picture['size'][:: -1 if picture['orientation'] > 4 else 1])
    for pair, picture, mask in zip(part.pairs, part.pictures, part.masks):
        path = pair['seg_map_path']
        if 'problem' in mask:
            problems.append(f'{path}, the mask of {pair["img_path"]}, {mask["problem"]}')
            continue
        if 'problem' not in picture and (cause := _misfit(picture, mask)):
            problems.append(f'{pair["img_path"]} and {path} {cause}')
        held = [Code(*code) for code in mask['codes']]
        if unknown := [code for code in held if code not in table]:
            names = ', '.join(map(str, unknown[:3])) + ', ...' * (len(unknown) > 3)
            known = f'none of the {len(metainfo["classes"])} classes has'
            if isinstance(part.dataset, FolderDataset):
                known += f': list it in classes.txt, as a class or as {VOID}'
            problems.append(f'{path} holds {names}, which {known} (ids start at 0; 255 is ignored)')
            continue
        pair['mask_labels'] = {code: table[code] for code in held}
        np.add.at(split.pixels, list(pair['mask_labels'].values()), mask['counts'])
    return problems


def _misfit(picture: dict, mask: dict) -> str | None:
    """Why a mask may not lie on its picture, once the loader has turned both upright."""
    stored = picture['size']
    upright = stored[::-1] if picture['orientation'] > 4 else stored
    # A mask of the turned size was drawn on the upright picture. Otherwise nothing tells.
    drawn_upright = upright != stored and mask['size'] == upright
    if picture['orientation'] != mask['orientation'] and not drawn_upright:
        return (
            'may not line up: an EXIF rotation turns only one of them. '
            'Save both upright, without the orientation tag'
        )
    if mask['size'] != upright:
        return 'differ in size: {}x{} and {}x{}'.format(*upright, *mask['size'])
    return None
