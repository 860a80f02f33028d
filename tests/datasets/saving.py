"""Small inputs, and what training reads from a folder."""

import struct
from pathlib import Path

import numpy as np
from PIL import Image

from mmseg_consensus.datasets.checks import check_splits
from mmseg_consensus.datasets.layout import folder_datasets

HEIGHT, WIDTH = 24, 32


def photo(seed):
    return np.random.default_rng(seed).integers(256, size=(HEIGHT, WIDTH, 3), dtype=np.uint8)


def blocks(seed, classes):
    """A mask that holds every class."""
    cells = np.random.default_rng(seed).permutation(12).reshape(3, 4) % classes
    return np.kron(cells, np.ones((8, 8))).astype(np.uint8)


def put(path, content, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, 'utf-8')
    else:
        image = content if isinstance(content, Image.Image) else Image.fromarray(content)
        image.save(path, **options)
    return path


def with_palette(indices, palette):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.asarray(palette, np.uint8).tobytes())
    return image


def shuffled_palette(mask, colours, seed):
    order = np.random.default_rng(seed).permutation(len(colours))
    return with_palette(np.argsort(order)[mask], np.asarray(colours)[order])


def put_tiff(path, pixels, *, extra=(), signed=False, planar=False):
    """An uncompressed TIFF, of kinds that Pillow does not write."""
    height, width, bands = pixels.shape
    data = (pixels.transpose(2, 0, 1) if planar else pixels).tobytes()
    strips = bands if planar else 1
    length = len(data) // strips
    tags = {
        256: [width],
        257: [height],
        258: [8 * pixels.itemsize] * bands,
        259: [1],
        262: [1 + (bands > 2)],
        273: [8 + length * strip for strip in range(strips)],
        277: [bands],
        278: [height],
        279: [length] * strips,
        284: [1 + planar],
        **({338: extra} if extra else {}),
        339: [1 + signed] * bands,
    }
    directory, tail = struct.pack('<H', len(tags)), b''
    for tag, values in tags.items():
        packed = struct.pack(f'<{len(values)}H', *values)
        if len(packed) > 4:
            offset = len(data) + 14 + 12 * len(tags) + len(tail)
            packed, tail = struct.pack('<I', offset), tail + packed
        directory += struct.pack('<HHI', tag, 3, len(values)) + packed.ljust(4, b'\0')
    header = b'II*\0' + struct.pack('<I', 8 + len(data))
    Path(path).write_bytes(header + data + directory + bytes(4) + tail)


def folder(classes, masks, suffix='.png'):
    """Our layout in `data`. The last mask is val's."""
    put('data/classes.txt', classes)
    for i, mask in enumerate(masks):
        split = 'val' if i == len(masks) - 1 else 'train'
        put(f'data/images/{split}/{i}.png', photo(i))
        put(f'data/masks/{split}/{i}{suffix}', mask)
    return Path('data')


def loaded(root, key='gt_seg_map', wanted=None, **changes):
    """What training gets for each picture, by its path in `images`, with no suffix."""
    datasets = {name: cfg | changes for name, cfg in folder_datasets(root).items()}
    images = Path(root, 'images').absolute()
    return {
        Path(item['img_path']).relative_to(images).with_suffix('').as_posix(): item[key]
        for split in check_splits(datasets, wanted or list(datasets), tell=len).values()
        for item in map(split.dataset.__getitem__, range(len(split.dataset)))
    }


def assert_same(found, expected):
    if isinstance(expected, list):
        found, expected = dict(enumerate(found.values())), dict(enumerate(expected))
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], str(name))
