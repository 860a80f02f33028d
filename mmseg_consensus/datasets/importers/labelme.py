"""LabelMe JSON: a file of shapes for each picture. They are drawn with Pillow, as LabelMe does."""

import base64
import io
import os
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..classes import LABELME_VOID, VOID, read_entries
from ..pictures import is_picture
from .shapes import Patch, Shape, Size, blank, window
from .source import NO_LABELS, NO_PICTURE, Sample, Source, read_json, reading

TITLE = 'LabelMe JSON'
_LINE_WIDTH, _POINT_RADIUS = 10, 5  # those of LabelMe's own export
_KINDS = ('polygon', 'oriented_rectangle', 'rectangle', 'circle', 'point', 'line', 'linestrip')


def find(source: Source) -> list[Path]:
    return list(source.containing(['.json'], '"shapes"', '"imagePath"'))


def _drawn(kind: str, points: np.ndarray, size: Size) -> Patch:
    if kind in ('circle', 'point'):
        radius = np.linalg.norm(points[1] - points[0]) if kind == 'circle' else _POINT_RADIUS
        points = points[0] + [[-radius] * 2, [radius] * 2]
    area, points = window(points, size, margin=_LINE_WIDTH)
    canvas = Image.fromarray(blank(area)).copy()
    draw, corners = ImageDraw.Draw(canvas), [*points.min(0), *points.max(0)]
    if kind in ('circle', 'point'):
        draw.ellipse(corners, 1, 1)
    elif kind == 'rectangle':
        draw.rectangle(corners, 1, 1)
    elif kind in ('line', 'linestrip'):
        draw.line(points.ravel().tolist(), 1, _LINE_WIDTH)
    elif len(points) > 2:
        draw.polygon(points.ravel().tolist(), 1, 1)
    return area, np.asarray(canvas) > 0


def _pasted(png: str, points: np.ndarray, size: Size) -> Patch:
    """A `mask` shape is a small PNG, whose corner is at the first point."""
    area, seen = window(points, size)
    canvas = Image.fromarray(blank(area)).copy()
    left, top = (points[0].astype(int) - (points[0] - seen[0]).round().astype(int)).tolist()
    canvas.paste(Image.open(io.BytesIO(base64.b64decode(png))).convert('L'), (left, top))
    return area, np.asarray(canvas) > 0


def _shape(shape: dict, where: str) -> Shape:
    name = VOID if shape['label'] == LABELME_VOID else str(shape['label'])
    kind = shape.get('shape_type') or 'polygon'
    points = np.array(shape['points'], float).reshape(-1, 2)
    if kind == 'mask':
        return Shape(name, where, partial(_pasted, shape['mask'], points))
    if kind not in _KINDS:
        raise ValueError(f'{where} is a {kind!r}, which is not drawn')
    return Shape(name, where, partial(_drawn, kind, points))


def _embedded(file: Path) -> bytes:
    return base64.b64decode(read_json(file)['imageData'])


def read(source: Source, files: list[Path]) -> None:
    pictures = {file for file in source.files if is_picture(file.name)}
    by_stem = {picture.with_suffix(''): picture for picture in sorted(pictures)}
    for file in files:
        with reading(file, TITLE):
            data = read_json(file)
            named = Path(os.path.normpath(file.parent / data['imagePath'].replace('\\', '/')))
            # A pair that was renamed or moved keeps its old `imagePath`.
            beside = by_stem.get(file.with_suffix(''))
            stale = named not in pictures or (beside and named.stem != file.stem)
            picture = beside if stale else named
            sample = Sample(source.split_of(file.parent), picture or file, file, upright=True)
            sample.shapes = [_shape(s, f'shape {n}') for n, s in enumerate(data['shapes'], 1)]
            if data.get('imageWidth'):
                sample.size = [int(data['imageWidth']), int(data['imageHeight'])]
            if not picture and data.get('imageData'):
                sample.picture = file.with_suffix(
                    named.suffix if is_picture(named.name) else '.png'
                )
                sample.embedded = partial(_embedded, file)
        if picture or sample.embedded:
            source.samples.append(sample)
        else:
            source.notes.add(file, NO_PICTURE)
    for picture in sorted(pictures - {sample.picture for sample in source.samples}):
        source.notes.add(picture, NO_LABELS)
    for file in source.files:
        if file.name == 'labels.txt':
            source.names += [entry.name for entry in read_entries(file)]
