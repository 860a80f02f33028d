"""Matching pictures with their masks, whatever their suffixes' spelling."""

import json
import os
from collections import defaultdict
from pathlib import Path

from mmseg.datasets import BaseSegDataset

from ..errors import UserError
from .meaning import void_map
from .pictures import is_picture, walk

SPLITS = dict(
    train=('train', 'training'), val=('val', 'valid', 'validation'), test=('test', 'testing')
)


def read_text(path: str | Path) -> str:
    """A text file in any Unicode encoding."""
    data = Path(path).read_bytes()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise UserError(f'{path} is not Unicode text: save it as UTF-8.') from None


def read_lines(path: str | Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines()]


def files_by_name(folder: str | Path, suffix: str = '') -> dict[str, list[str]]:
    """A folder's pictures by name. Of a suffix such as `_leftImg8bit.png`, the tail must match."""
    tail = suffix.rpartition('.')[0]
    found = defaultdict(list)
    for file in walk(folder):
        stem = file.rpartition('.')[0]
        if is_picture(file) and stem.endswith(tail):
            found[stem.removesuffix(tail)].append(os.path.join(folder, file))
    return dict(found)


def list_pairs(dataset: BaseSegDataset, names: list[str] | None = None) -> list[dict]:
    """`BaseSegDataset.load_data_list`, for every picture suffix in any case.

    A missing file keeps its expected path, and an ambiguous one gets `namesakes`, for the checks.
    """
    picture_dir, mask_dir = (dataset.data_prefix.get(key) for key in ('img_path', 'seg_map_path'))
    pictures = files_by_name(picture_dir, dataset.img_suffix)
    masks = files_by_name(mask_dir, dataset.seg_map_suffix) if mask_dir else {}
    if mask_dir and os.path.samefile(picture_dir, mask_dir):
        for name, files in masks.items():
            masks[name] = [file for file in files if file.endswith(dataset.seg_map_suffix)]
        taken = {file for files in masks.values() for file in files}
        left = {name: [f for f in files if f not in taken] for name, files in pictures.items()}
        pictures = {name: files for name, files in left.items() if files}
    listed = dataset.ann_file and not os.path.isdir(dataset.ann_file)
    label_map = {**void_map(dataset.metainfo), **(dataset.label_map or {})} or None
    pairs = []
    for name in filter(None, read_lines(dataset.ann_file) if listed else names or pictures):
        pair = dict(label_map=label_map, reduce_zero_label=dataset.reduce_zero_label, seg_fields=[])
        for key, found, folder, suffix in (
            ('img_path', pictures, picture_dir, dataset.img_suffix),
            ('seg_map_path', masks, mask_dir, dataset.seg_map_suffix),
        ):
            if folder:
                files = found.get(name) or [os.path.join(folder, name + suffix)]
                pair[key] = files[0]
                if len(files) > 1:
                    pair['namesakes'] = files
        pairs.append(pair)
    return pairs if listed else sorted(pairs, key=lambda pair: pair['img_path'])
