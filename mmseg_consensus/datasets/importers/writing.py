"""Writing samples in our folder layout, with index masks."""

import os
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from ...errors import UserError
from ..classes import VOID, Entry, classes_text
from ..findings import Findings
from ..masks import IGNORE, decode
from ..pairs import SPLITS
from ..pictures import checked_picture
from ..survey import misfit, turn_shows
from .classify import Classes
from .shapes import paint
from .source import Sample, Source


class _Fault(Exception):
    """A file's name, and the cause."""


def settle_splits(source: Source) -> None:
    """Puts what has no split in train. So goes the first split of a source that has no train."""
    given = {sample.split for sample in source.samples}
    first = '' if given & {'', 'train'} else next(split for split in SPLITS if split in given)
    if first:
        source.notes.add(
            f'The source has no train split, so its {first} split is written as train.'
        )
    for sample in source.samples:
        if sample.split == first:
            if not first and 'train' in given:
                source.notes.add(sample.picture, 'is in no split, and goes to train')
            sample.split = 'train'


def _names(samples: list[Sample]) -> list[str]:
    """Each picture's split and its path below the split's common folder, so that none clash."""
    roots = {
        split: os.path.commonpath([s.picture.parent for s in samples if s.split == split])
        for split in {sample.split for sample in samples}
    }
    whole = [f'{s.split}/{s.picture.relative_to(roots[s.split]).as_posix()}' for s in samples]
    uses = Counter(name.rpartition('.')[0] for name in whole)
    names = [name if uses[stem := name.rpartition('.')[0]] > 1 else stem for name in whole]
    first: dict[str, Sample] = {}
    for name, sample in zip(names, samples):
        if (other := first.setdefault(name, sample)) is not sample:
            raise UserError(
                f'{sample.picture} is labelled twice, in {other.labels} and {sample.labels}: '
                'keep one, or give one file as the source.'
            )
    return names


def _copy_picture(sample: Sample, target: Path) -> dict:
    try:
        if sample.embedded:
            target.write_bytes(sample.embedded())
        pixels, orientation = checked_picture(target if sample.embedded else sample.picture)
    except ValueError as error:
        raise _Fault(sample.picture, str(error)) from None
    facts = dict(size=list(pixels.shape[1::-1]), orientation=orientation)
    if orientation != 1 and not turn_shows(facts):  # nothing would tell how the mask lies on it
        target.unlink(missing_ok=True)
        target.with_suffix('.png').write_bytes(cv2.imencode('.png', pixels)[1].tobytes())
    elif not sample.embedded:
        shutil.copyfile(sample.picture, target)
    return facts


def _write(
    folder: Path,
    classes: Classes,
    ids: dict[str, int],
    threshold: float | None,
    sample: Sample,
    name: str,
) -> tuple[bool, list[tuple[str, str]]] | _Fault:
    """Whether the mask has pixels to ignore, and notes on its shapes."""
    picture_path = folder / 'images' / f'{name}{sample.picture.suffix}'
    mask_path = folder / 'masks' / f'{name}.png'
    for path in (picture_path, mask_path):
        path.parent.mkdir(parents=True, exist_ok=True)
    notes: list[tuple[str, str]] = []
    where = f'{sample.labels} (for {sample.picture.name})'
    try:
        picture = _copy_picture(sample, picture_path)
        if sample.shapes is None:
            mask = decode(sample.labels, threshold=threshold)
            names = classes.names[sample.classes]
            labels = mask.relabel({code: ids[names[code]] for code in mask.codes})
            size, orientation = list(labels.shape[::-1]), mask.orientation
        else:
            size = sample.size or picture['size']
            orientation = picture['orientation'] if sample.upright else 1
        if fault := misfit(picture, dict(size=size, orientation=orientation)):
            return _Fault(where + fault[0], fault[1])
        if sample.shapes is not None:
            labels, notes = paint(sample.shapes, ids, size)
    except _Fault as fault_of_picture:
        return fault_of_picture
    except (IndexError, OSError, TypeError, ValueError) as error:
        if getattr(error, 'errno', None):  # a full disk is no fault of the file
            raise
        return _Fault(where, str(error))
    Image.fromarray(labels).save(mask_path, compress_level=3)
    return bool(np.any(labels == IGNORE)), [
        (f'{at} of {sample.labels}', note) for at, note in notes
    ]


def write_folder(source: Source, classes: Classes, folder: Path, threshold: float | None) -> None:
    """Raises with every fault, by the source's own file names."""
    write = partial(_write, folder, classes, classes.ids(), threshold)
    faults, ignores = Findings(), False
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        results = pool.map(write, source.samples, _names(source.samples))
        for result in tqdm(results, 'Importing', len(source.samples), False, delay=2, disable=None):
            if isinstance(result, _Fault):
                faults.add(*result.args)
                continue
            ignores |= result[0]
            for note in result[1]:
                source.notes.add(*note)
    finally:
        pool.shutdown(cancel_futures=True)
    faults.refuse(str(source.root))
    # With two classes, 255 could pass for the foreground unless the list says what it is.
    void = [Entry(VOID, (255, 255, 255))] * (ignores and len(classes.entries) == 2)
    (folder / 'classes.txt').write_bytes(classes_text([*classes.entries, *void]).encode())
