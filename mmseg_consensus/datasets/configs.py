"""Walking and editing the dataset part of a config."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .depth import BITS


def nodes(cfg: Any) -> Iterator[dict]:
    """Every dict in a config, outermost first."""
    if isinstance(cfg, dict):
        yield cfg
        cfg = list(cfg.values())
    if isinstance(cfg, list | tuple):
        for value in cfg:
            yield from nodes(value)


def leaves(dataset: Any) -> list[Any]:
    """The plain datasets inside MMEngine's wrappers, for a config or a built dataset."""
    fields = dataset if isinstance(dataset, dict) else vars(dataset)
    if 'datasets' in fields:
        return [leaf for part in fields['datasets'] for leaf in leaves(part)]
    return leaves(fields['dataset']) if 'dataset' in fields else [dataset]


def split_datasets(cfg: Any) -> dict[str, dict]:
    """The dataset config of each split that a config has."""
    loaders = {split: cfg.get(f'{split}_dataloader') for split in ('train', 'val', 'test')}
    return {split: loader['dataset'] for split, loader in loaders.items() if loader}


def expected_paths(leaf: dict) -> dict[str, Path]:
    """The folders and lists that a dataset config reads, by what they hold."""
    prefix = leaf.get('data_prefix') or {}
    parts = {
        'pictures': prefix.get('img_path'),
        'masks': prefix.get('seg_map_path'),
        'list of names': leaf.get('ann_file'),
    }
    return {what: Path(leaf.get('data_root') or '', part) for what, part in parts.items() if part}


def state_bits(dataset: dict, bits: int | None) -> None:
    """Makes a dataset config read its 16-bit pictures with a range that is already decided."""
    for leaf in leaves(dataset) if bits else ():
        leaf['metainfo'] = {**(leaf.get('metainfo') or {}), BITS: bits}


def inherit_bits(dataset: Any, trained: dict) -> None:
    """Gives a dataset config the range in a model's metainfo, unless it states its own."""
    for leaf in leaves(dataset) if isinstance(dataset, dict) else ():
        if BITS not in (leaf.get('metainfo') or {}):
            state_bits(leaf, trained.get(BITS))


def drop_masks(dataset: dict) -> None:
    """Makes a dataset config read pictures only."""
    for leaf in leaves(dataset):
        leaf['data_prefix'].pop('seg_map_path', None)
        leaf['pipeline'] = without_annotations(leaf['pipeline'])


def without_annotations(steps: list) -> list:
    kept: list = []
    for step in steps:
        if isinstance(step, list):  # one stage of `TestTimeAug`
            if stage := without_annotations(step):
                kept.append(stage)
        elif 'transforms' in step:
            kept.append({**step, 'transforms': without_annotations(step['transforms'])})
        elif step['type'] != 'LoadAnnotations':
            kept.append(step)
    return kept
