"""COCO JSON, with polygons and run-length masks. pycocotools decides which pixels they cover."""

import os
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from ...errors import UserError
from ..classes import VOID
from ..pictures import is_picture
from .shapes import BOX_ONLY, Patch, Shape, Size, blank, box, window
from .source import NO_PICTURE, Sample, Source, read_json, reading

TITLE = 'COCO JSON'


def find(source: Source) -> list[Path]:
    return list(source.containing(['.json'], '"images"', '"annotations"', '"categories"'))


def _polygons(parts: list[np.ndarray], size: Size) -> Patch:
    from pycocotools import mask as rle

    area, _ = window(np.concatenate(parts), size)
    inside = blank(area)
    corner = area[1].start, area[0].start
    outlines = [(part - corner).ravel().tolist() for part in parts if len(part) > 2]
    if outlines and inside.size:
        inside = rle.decode(rle.merge(rle.frPyObjects(outlines, *inside.shape)))
    return area, inside > 0


def _lengths(counts: str | list[int]) -> np.ndarray:
    """As text, a run is a signed number, 5 bits a character, to add to the last run but one."""
    if isinstance(counts, list):
        return np.array(counts, np.int64)
    digits = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - ord('0')
    last = digits & 32 == 0
    starts = np.flatnonzero(np.roll(last, 1))
    places = np.arange(len(digits)) - np.repeat(starts, np.diff(starts, append=len(digits)))
    signed = (digits & 31) - 32 * (last & (digits & 16 > 0))
    lengths = np.add.reduceat(signed << 5 * places, starts)
    lengths[1::2], lengths[2::2] = lengths[1::2].cumsum(), lengths[2::2].cumsum()
    return lengths


def _runs(runs: dict, size: Size) -> Patch:
    from pycocotools import mask as rle

    if list(runs['size']) != [size[1], size[0]]:
        raise ValueError('has a run-length mask of another size than its picture')
    lengths = _lengths(runs['counts'])
    if lengths.sum() != size[0] * size[1] or lengths.min() < 0:  # pycocotools would not notice
        raise ValueError('has runs that do not add up to its picture')
    if isinstance(runs['counts'], list):
        runs = rle.frPyObjects(runs, size[1], size[0])
    whole = rle.decode(runs)
    corners = np.reshape(rle.toBbox(runs), (2, 2)).cumsum(0)
    area, _ = window(corners, size)
    return area, whole[area] > 0


def _add_shape(sample: Sample, annotation: dict, name: str, where: str, source: Source) -> None:
    assert sample.shapes is not None
    outline = annotation.get('segmentation')
    if isinstance(outline, dict):
        runs = dict(size=outline['size'], counts=outline['counts'])
        sample.shapes.append(Shape(name, where, partial(_runs, runs)))
    elif outline and any(outline):
        parts = outline if isinstance(outline[0], list) else [outline]
        points = [np.array(part, float).reshape(-1, 2) for part in parts]
        sample.shapes.append(Shape(name, where, partial(_polygons, points)))
    else:
        corners = np.array(annotation['bbox'], float).reshape(2, 2).cumsum(0)
        sample.shapes.insert(0, Shape(VOID, where, partial(box, corners)))
        source.notes.add(f'{where} of {sample.labels}', BOX_ONLY)


def _picture(name: str, file: Path, endings: dict[str, list[Path]], source: Source) -> Path | None:
    """The picture whose path ends most like `name`. Among several, the split's, or the nearest."""
    parts = name.replace('\\', '/').split('/')
    tails = ('/'.join(parts[start:]) for start in range(len(parts)))
    found = next((endings[tail] for tail in tails if tail in endings), [])
    if len(found) < 2:
        return found[0] if found else None

    def nearness(path: Path) -> tuple[bool, bool, int, bool]:
        same_split = source.split_of(path.parent) == source.split_of(file)
        shared = len(os.path.commonpath([path, file]))
        return path == file.parent.joinpath(*parts), same_split, shared, 'images' in path.parts

    best, second = sorted(found, key=nearness, reverse=True)[:2]
    if nearness(best) == nearness(second):
        raise UserError(f'{file} names {name}, which may be {best} or {second}: keep one.')
    return best


def read(source: Source, files: list[Path]) -> None:
    # COCO itself keeps keypoints and stuff in other files, for the same pictures.
    chosen = [file for file in files if file.name.startswith('instances_')] or files
    for file in sorted(set(files) - set(chosen)):
        source.notes.add(file, 'is not read: to import it, give it as the source')
    endings = defaultdict(list)
    for path in source.files:
        parts = path.relative_to(source.root).parts
        for start in range(len(parts) * is_picture(path.name)):
            endings['/'.join(parts[start:])].append(path)
    for file in sorted(chosen, key=lambda file: source.split_of(file) != 'train'):
        with reading(file, TITLE):
            data = read_json(file)
            if not data['annotations']:
                source.notes.add(file, 'has no annotations, so its pictures are left out')
                continue
            names = {category['id']: str(category['name']) for category in data['categories']}
            source.names += [names[key] for key in sorted(names)]
            samples: dict[object, Sample] = {}
            for image in data['images']:
                if image['id'] in samples:
                    raise ValueError(f'two images have the id {image["id"]}')
                picture = _picture(image['file_name'], file, endings, source)
                size = [int(image['width']), int(image['height'])] if image.get('width') else None
                sample = Sample(source.split_of(file), picture or Path(), file, (), [], size)
                samples[image['id']] = sample
                if picture:
                    source.samples.append(sample)
                else:
                    source.notes.add(f'{image["file_name"]} in {file}', NO_PICTURE)
            for place, annotation in enumerate(data['annotations']):
                where = f'annotation {annotation.get("id", place)}'
                with reading(f'{file}, {where},', 'a shape'):
                    for key, known in (('image_id', samples), ('category_id', names)):
                        if annotation[key] not in known:
                            raise ValueError(f'its {key} {annotation[key]!r} is not listed')
                    name = names[annotation['category_id']]
                    _add_shape(samples[annotation['image_id']], annotation, name, where, source)
