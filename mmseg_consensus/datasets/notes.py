"""What a user should know about data that can be trained on all the same."""

import os
from collections.abc import Sequence

import numpy as np

from .findings import Findings
from .pairs import files_by_name
from .survey import Part


def note_absent_classes(classes: Sequence[str], pixels: np.ndarray, notes: Findings) -> None:
    for name, count in zip(classes, pixels):
        if not count:
            notes.add(repr(name), 'is a class with no training pixels, which cannot be learnt')


def note_lone_masks(part: Part, notes: Findings) -> None:
    dataset = part.dataset
    picture_dir, mask_dir = (dataset.data_prefix.get(key) for key in ('img_path', 'seg_map_path'))
    if not (part.masks and picture_dir and mask_dir) or os.path.samefile(picture_dir, mask_dir):
        return
    pictures = files_by_name(picture_dir, dataset.img_suffix)
    used = {pair['seg_map_path'] for pair in part.pairs}
    for name, files in files_by_name(mask_dir, dataset.seg_map_suffix).items():
        if name not in pictures and files[0] not in used:
            notes.add(files[0], 'is a mask with no picture, and is not used')


def note_copies(parts: Sequence[Part], notes: Findings) -> None:
    """Pictures of the other splits that have exactly the pixels of one in train."""
    trained: dict[str, str] = {}
    for part in sorted(parts, key=lambda part: part.split != 'train'):
        for pair, picture in zip(part.pairs, part.pictures):
            if 'digest' in picture and part.split == 'train':
                trained.setdefault(picture['digest'], pair['img_path'])
            elif original := trained.get(picture.get('digest', '')):
                cause = f'is a copy of a training picture, so {part.split} will flatter the model'
                notes.add(f'{pair["img_path"]} (= {original})', cause)
