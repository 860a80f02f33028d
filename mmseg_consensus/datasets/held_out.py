"""The val split of a folder that has none: choosing it, and finding it again wherever the run goes.

The work dir lists both parts by name. A checkpoint knows its training pictures by their pixels,
which also tells the run's own folder from another one with the same names.
"""

import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..files import write_text
from .checks import Split
from .configs import expected_paths, leaves, split_datasets
from .layout import folder_datasets
from .pairs import files_by_name, read_lines
from .scan import picture_facts, scan

SHARE = 0.15
TRAINED_ON = 'trained_on'  # the key of a checkpoint's meta, for `fingerprints`
_LISTS, _DIGITS = 'splits', 12


def hold_out(dataset: dict, work_dir: Path) -> dict[str, dict]:
    """Splits with a fixed seed, and records the names. A recorded split is never replaced."""
    folder = expected_paths(dataset)['pictures']
    names = sorted(files_by_name(folder))
    if len(names) < 2:
        raise UserError(f'{folder} needs two pictures or more, so that one can be held out.')
    random.Random(0).shuffle(names)
    held = math.ceil(len(names) * SHARE)
    splits = {}
    for split, part in dict(train=sorted(names[held:]), val=sorted(names[:held])).items():
        path = (work_dir / _LISTS / f'{split}.txt').absolute()
        if path.exists() and read_lines(path) != part and any(work_dir.glob('*.pth')):
            raise UserError(f'{work_dir} holds a run: add --resume, or choose another --work-dir.')
        write_text(path, ''.join(f'{name}\n' for name in part))
        splits[split] = dict(dataset, ann_file=str(path))
    return splits


def is_held_out(leaf: dict) -> bool:
    """Whether a dataset config reads one of `hold_out`'s lists."""
    listed = Path(leaf.get('ann_file') or '')
    return leaf.get('type') == 'FolderDataset' and listed.parent.name == _LISTS


def held_out(datasets: dict[str, dict]) -> Iterator[tuple[str, dict]]:
    for split, dataset in datasets.items():
        yield from ((split, leaf) for leaf in leaves(dataset) if is_held_out(leaf))


def use_lists_in(work_dir: Path, cfg: Any) -> None:
    """Points a config at the lists beside it, since its work dir may have moved."""
    for _, leaf in held_out(split_datasets(cfg)):
        own = work_dir / _LISTS / Path(leaf['ann_file']).name
        if Path(leaf['ann_file']).is_absolute() and own.is_file():
            leaf['ann_file'] = str(own.absolute())


def fingerprints(train: Split) -> list[str]:
    pictures = (picture for part in train.parts for picture in part.pictures)
    return [picture['digest'][:_DIGITS] for picture in pictures if 'digest' in picture]


def follow_split(datasets: dict[str, dict], meta: dict, *, other_data: bool) -> None:
    """Fits a run's splits to the folder that they now name, where its lists cannot be used.

    A folder with splits of its own gives those. In any other, val is what the run did not train on.

    Args:
        meta: The checkpoint's.
        other_data: Whether the user named the folder, which may then not be the run's own.
    """
    for split, leaf in held_out(datasets):
        listed = expected_paths(leaf)['list of names']
        if listed.is_file() and not other_data:
            continue
        found = folder_datasets(leaf['data_root'])
        nearest = found.get(split) or found.get('val') or found['train']
        leaf['data_prefix'] = nearest['data_prefix']
        files = files_by_name(expected_paths(leaf)['pictures'])
        if 'val' in found or not files:
            del leaf['ann_file']
        elif TRAINED_ON in meta:
            del leaf['ann_file']
            leaf['names'] = _by_pixels(files, set(meta[TRAINED_ON]), train=split == 'train')
        elif listed.is_file() and not files.keys() >= set(filter(None, read_lines(listed))):
            del leaf['ann_file']


def _by_pixels(files: dict[str, list[str]], trained_on: set[str], *, train: bool) -> list[str]:
    facts = scan([paths[0] for paths in files.values()], picture_facts)
    seen = {n for n, one in zip(files, facts) if one.get('digest', '')[:_DIGITS] in trained_on}
    if not train and len(seen) == len(files):
        raise UserError('The model was trained on every picture of this folder: none can score it.')
    return sorted((seen or files) if train else files.keys() - seen)
