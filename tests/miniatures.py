"""A few generated pictures in each public dataset's real layout."""

import numpy as np
from PIL import Image


def _write(picture, mask, values, size=(48, 64), mode='L'):
    rng = np.random.default_rng(len(str(picture)) + sum(picture.name.encode()))
    labels = np.kron(rng.choice(values, (size[0] // 8, size[1] // 8)), np.ones((8, 8))).astype(
        np.uint8
    )
    for path in (picture, mask):
        path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.stack([labels * 13, labels * 50, labels * 7], axis=2)).save(picture)
    image = Image.fromarray(labels)
    if mode == 'P':
        image.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    image.save(mask)
    return labels


def _names(path, names):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(''.join(f'{name}\n' for name in names))


def cityscapes(root):
    ids = np.zeros(256, np.uint8)
    ids[:19] = [7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33]
    for split, city in dict(train='aachen', val='lindau', test='berlin').items():
        for i in range(3):
            name = f'{split}/{city}/{city}_{i:06}_000019'
            mask = root / f'gtFine/{name}_gtFine_labelTrainIds.png'
            values = [255] if split == 'test' else [*range(19), 255]
            labels = _write(root / f'leftImg8bit/{name}_leftImg8bit.png', mask, values, (64, 128))
            for kind in ('labelIds', 'instanceIds', 'color'):
                Image.fromarray(ids[labels]).save(root / f'gtFine/{name}_gtFine_{kind}.png')


def ade20k(root):
    for split in ('training', 'validation'):
        for i, values in enumerate([range(151), [0, 150], [0]]):
            _write(
                root / f'images/{split}/ADE_{i}.jpg',
                root / f'annotations/{split}/ADE_{i}.png',
                values,
            )


def voc12aug(root):
    for split, folder in dict(train='', val='', aug='Aug').items():
        names = [f'2007_{split}{i}' for i in range(2)]
        _names(root / f'ImageSets/Segmentation/{split}.txt', names)
        for name, values in zip(names, ([0, 255], [*range(21), 255])):
            mask = root / f'SegmentationClass{folder}/{name}.png'
            _write(root / f'JPEGImages/{name}.jpg', mask, values, mode='L' if folder else 'P')


def coco_stuff10k(root):
    for split in ('train2014', 'test2014'):
        for i in range(2):
            mask = root / f'annotations/{split}/COCO_{i}_labelTrainIds.png'
            _write(root / f'images/{split}/COCO_{i}.jpg', mask, range(172))


def pascal_context(root):
    for split in ('train', 'val'):
        names = [f'2008_{split}{i}' for i in range(2)]
        _names(root / f'ImageSets/SegmentationContext/{split}.txt', names)
        for name in names:
            _write(
                root / f'JPEGImages/{name}.jpg',
                root / f'SegmentationClassContext/{name}.png',
                range(60),
            )


def camvid(root):
    for split in ('train', 'val', 'test'):
        for i, suffix in enumerate(('png', 'jpg')):
            _write(
                root / f'{split}/0001TP_{i}.{suffix}',
                root / f'{split}annot/0001TP_{i}.png',
                range(12),
            )


def miniature(config_name, root):
    """Writes the dataset that a config's name ends with, and returns its folder."""
    name = config_name.rpartition('_')[2].removesuffix('-trainval').replace('-', '_')
    if not (root / name).exists():
        globals()[name](root / name)
    return root / name
