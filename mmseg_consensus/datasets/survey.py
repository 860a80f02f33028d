"""Building a dataset lazily, with our loaders for the stock ones, and scanning its files."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS

from ..console import log_swap
from ..errors import UserError
from .configs import expected_paths, leaves, nodes
from .findings import Findings
from .masks import MAX_CLASSES, Code
from .pairs import list_pairs
from .scan import header_facts, mask_facts, picture_facts, scan

_SWAPS = dict(LoadPicture='LoadImageFromFile', LoadMask='LoadAnnotations')


def pixels_by_code(paths: list[str], masks: list[dict]) -> dict[str, dict[Code, int]]:
    """From the facts of scanned masks. Those that could not be read are left out."""
    return {
        path: {Code(*code): count for code, count in zip(mask['codes'], mask['counts'])}
        for path, mask in zip(paths, masks)
        if 'codes' in mask
    }


@dataclass
class Part:
    """One plain dataset of a split, with what the scan found for each of its pairs."""

    split: str
    dataset: BaseSegDataset
    pairs: list[dict]
    pictures: list[dict]
    masks: list[dict]

    @cached_property
    def pixels(self) -> dict[str, dict[Code, int]]:
        return pixels_by_code([pair.get('seg_map_path', '') for pair in self.pairs], self.masks)

    def content(self) -> list:
        """Equal for two parts with the same pictures and labels, wherever their files lie."""
        pixels = [facts.get('digest') for facts in (*self.pictures, *self.masks)]
        return [pixels, [list(pair.get('mask_labels', {}).values()) for pair in self.pairs]]


def survey(split: str, cfg: dict, faults: Findings) -> tuple[Any, list[Part]]:
    """The dataset and its parts. Remote files and custom loaders are left be."""
    cfg = copy.deepcopy(cfg)
    steps = [node for node in nodes(cfg) if 'type' in node]
    loaders = [step for step in steps if step['type'] == 'LoadImageFromFile']
    annotations = [step for step in steps if step['type'] == 'LoadAnnotations']
    remote = any(
        leaf.get('backend_args') or '://' in str(leaf.get('data_root')) for leaf in leaves(cfg)
    )
    if remote or not loaders:
        return DATASETS.build(cfg), []

    for leaf in leaves(cfg):
        paths = expected_paths(leaf)
        if missing := [path for path in paths.values() if not path.exists()]:
            layout = ''.join(f'\n      {path}  ({what})' for what, path in paths.items())
            faults.add(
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
    options = {key for step in loaders for key, value in step.items() if value is not None}
    own_decoder = bool(options - {'type', 'to_float32'})
    for step in () if own_decoder else loaders:
        to_float32 = bool(step.get('to_float32'))
        step.clear()
        step.update(type='LoadPicture', to_float32=to_float32)
    for ours, theirs in _SWAPS.items():
        if any(step['type'] == ours for step in steps):
            log_swap(theirs, ours)
    built = DATASETS.build(cfg)

    parts = []
    for dataset in leaves(built):
        if not 0 < len(dataset.metainfo.get('classes') or ()) <= MAX_CLASSES:
            raise UserError(f"The {split} dataset's metainfo needs 1 to {MAX_CLASSES} classes.")
        stock = type(dataset).load_data_list is BaseSegDataset.load_data_list
        pairs = list_pairs(dataset) if stock else dataset.load_data_list()
        if not pairs:
            faults.add(dataset.ann_file or dataset.data_prefix['img_path'], 'has no pictures')
            continue
        facts = header_facts if own_decoder else picture_facts
        pictures = scan([pair['img_path'] for pair in pairs], facts)
        masks = scan([pair['seg_map_path'] for pair in pairs], mask_facts) if annotations else []
        parts.append(Part(split, dataset, pairs, pictures, masks))
    return built, parts


def turn_shows(picture: dict) -> bool:
    """Whether a mask's size tells if it was drawn before or after the picture's EXIF turn."""
    return picture['orientation'] > 4 and picture['size'][0] != picture['size'][1]


def misfit(picture: dict, mask: dict) -> tuple[str, str] | None:
    """Why a mask may not lie on its picture once both are upright: a detail, and the cause."""
    drawn_upright = turn_shows(picture) and mask['size'] == picture['size']
    if picture['orientation'] != mask['orientation'] and not drawn_upright:
        return '', (
            'may not line up with its picture, as an EXIF rotation turns only one of them: '
            'save both upright, without the orientation tag'
        )
    if mask['size'] != picture['size']:
        sizes = ' ({}x{} and {}x{})'.format(*picture['size'], *mask['size'])
        return sizes, 'is not the size of its picture, which is given first'
    return None
