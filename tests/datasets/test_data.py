"""Datasets as users really save them give the same labels, or a message that names the cause."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from mmseg.registry import DATASETS
from PIL import Image

from mmseg_consensus import UserError
from mmseg_consensus.apis.check import check
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.apis.train import train
from mmseg_consensus.config.reading import customise, read_config
from mmseg_consensus.datasets import scan
from mmseg_consensus.datasets.checks import check_splits
from mmseg_consensus.datasets.classes import read_classes
from mmseg_consensus.datasets.layout import folder_datasets

from ..helpers import TINY
from ..miniatures import miniature
from .saving import with_palette

PALETTE = np.array(
    [[135, 189, 232], [90, 125, 58], [230, 64, 47], [242, 197, 61], [125, 60, 200]], np.uint8
)


@pytest.fixture
def data(scenes, tmp_path):
    return Path(shutil.copytree(scenes, tmp_path / 'data'))


def resave(root, convert, suffix='.png'):
    for path in sorted(root.glob('masks/*/*')):
        image = convert(np.asarray(Image.open(path)))
        path.unlink()
        image.save(path.with_suffix(suffix))


def labels(root, split='val', **changes):
    datasets = {name: cfg | changes for name, cfg in folder_datasets(root).items()}
    dataset = check_splits(datasets, [split])[split].dataset
    return np.stack([dataset[i]['gt_seg_map'] for i in range(len(dataset))])


def rename_pictures(root):
    for path, suffix in zip(
        sorted(root.glob('images/val/*')), ('.JPG', '.jpeg', '.PNG', '.Tif', '.bmp')
    ):
        path.rename(path.with_suffix(suffix))
    for stray in ('.DS_Store', 'Thumbs.db', '._0000.png', '__MACOSX/0000.png', '0000.json'):
        (root / 'images/val' / stray).parent.mkdir(exist_ok=True)
        (root / 'images/val' / stray).write_text('not a picture')


def tagged(path, orientation, transpose=None):
    image, exif = Image.open(path), Image.Exif()
    exif[0x0112] = orientation
    (image.copy() if transpose is None else image.transpose(transpose)).save(path, exif=exif)


WAYS = {
    'grey as RGB': lambda root: resave(root, lambda m: Image.fromarray(m).convert('RGB')),
    'colours': lambda root: resave(root, lambda m: Image.fromarray(PALETTE[m])),
    'RGBA': lambda root: resave(root, lambda m: Image.fromarray(PALETTE[m]).convert('RGBA')),
    'palette': lambda root: resave(root, lambda m: with_palette(m, PALETTE[::-1] // 2)),
    'renumbered palette': lambda root: resave(root, lambda m: with_palette(4 - m, PALETTE[::-1])),
    'renumbered greys': lambda root: resave(
        root, lambda m: with_palette(4 - m, [[i] * 3 for i in range(5)][::-1])
    ),
    '16 bits': lambda root: resave(root, lambda m: Image.fromarray(m.astype(np.uint16))),
    'TIFF': lambda root: resave(root, lambda m: Image.fromarray(m.astype(np.int32)), '.TIF'),
    'GIF': lambda root: resave(root, lambda m: with_palette(m, PALETTE), '.gif'),
    'suffixes and strays': rename_pictures,
    'drawn upright': lambda root: tagged(
        root / 'images/val/0001.png', 6, Image.Transpose.ROTATE_90
    ),
}


@pytest.mark.parametrize('way', WAYS)
def test_same_scores_however_it_is_saved(way, data, scenes, runs):
    WAYS[way](data)
    assert np.array_equal(labels(data), labels(scenes))
    assert score(runs['nanet'], data=data) == score(runs['nanet'], data=scenes)


@pytest.mark.parametrize(
    'convert',
    [
        lambda m: Image.fromarray(m * 255),
        lambda m: Image.fromarray(m * 255).convert('RGB'),
        lambda m: Image.fromarray(m > 0),
        lambda m: with_palette(1 - m, [[255] * 3, [0] * 3]),
    ],
)
def test_binary_masks(convert, data):
    (data / 'classes.txt').write_text('background\nthing\n')
    resave(data, lambda m: Image.fromarray((m > 1).astype(np.uint8)))
    clean = labels(data)
    resave(data, convert)
    assert np.array_equal(labels(data), clean) and clean.max() == 1
    # Stock datasets get the same reading.
    assert np.array_equal(labels(data, type='BaseSegDataset', metainfo=dict(classes='ab')), clean)


@pytest.mark.parametrize('coloured', [False, True])
def test_a_last_line_can_be_ignored(coloured, data):
    expected = np.where(labels(data) == 4, 255, labels(data))
    (data / 'classes.txt').write_text(
        (data / 'classes.txt').read_text().replace('triangle', '(ignore)')
    )
    if coloured:
        WAYS['colours'](data)
    assert np.array_equal(labels(data), expected) and expected.max() == 255


def test_all_faults_are_listed_at_once(data):
    (data / 'masks/train/0000.png').unlink()
    picture = data / 'images/train/0001.png'
    picture.write_bytes(picture.read_bytes()[:3000])
    Image.new('L', (96, 64), 9).save(data / 'masks/train/0002.png')
    Image.fromarray(np.full((64, 96), 257, np.uint16)).save(data / 'masks/train/0003.png')
    Image.new('RGB', (96, 64), (1, 2, 3)).save(data / 'masks/train/0004.png')
    Image.new('L', (50, 64)).save(data / 'masks/train/0005.png')
    tagged(data / 'images/train/0006.png', 3)
    tagged(data / 'images/train/0007.png', 6)
    shutil.copy(data / 'images/train/0008.png', data / 'images/train/0008.jpg')
    Image.new('L', (96, 64)).save(data / 'masks/train/0009.png', 'JPEG')
    with pytest.raises(UserError) as error:
        train('nanet', data=data, cfg_options=TINY)
    for file, cause in [
        ('masks/train/0000.png', 'is missing'),
        ('images/train/0001.png', 'truncated'),
        ('masks/train/0002.png', 'value 9'),
        ('masks/train/0003.png', 'value 257'),
        ('masks/train/0004.png', 'colour (1, 2, 3)'),
        ('masks/train/0005.png', '96x64 and 50x64'),
        ('masks/train/0006.png', 'EXIF'),
        ('masks/train/0007.png', 'EXIF'),
        ('images/train/0008.jpg', 'same name'),
        ('masks/train/0009.png', 'JPEG'),
    ]:
        assert any(file in line and cause in line for line in str(error.value).splitlines()), file
    assert '8 problems' in str(error.value)  # the unknown values are one


def test_a_split_of_nothing_but_ignore(data):
    for path in data.glob('masks/val/*'):
        Image.new('L', (96, 64), 255).save(path)
    with pytest.raises(UserError, match='masks/val holds nothing but ignore'):
        check(data)


def test_empty_and_missing_folders(data):
    for path in data.glob('images/val/*'):
        path.unlink()
    with pytest.raises(UserError, match='images/val has no pictures'):
        check(data)
    with pytest.raises(
        UserError, match=r'(?s)nowhere/train is missing.*nowhere/trainannot  \(masks\)'
    ):
        train('nanet_r18_320x384_4k_camvid', data='nowhere')


def test_class_count_must_match(config):
    with pytest.raises(UserError, match='num_classes is 7, but the dataset has 5'):
        train(config(changes={'model.decode_head.num_classes': 7}))


def test_check_prints_shares_and_rereads_only_what_changed(data, monkeypatch):
    share = 100 * (labels(data, 'train') == 2).mean()
    assert f'{share:.2f}' in next(line for line in check(data).splitlines() if 'disc' in line)
    read, decode = [], scan.decode
    monkeypatch.setattr(scan, 'decode', lambda path: read.append(Path(path).name) or decode(path))
    Image.new('L', (96, 64), 255).save(data / 'masks/val/0003.png')  # one all-ignore mask is fine
    check(data)
    assert read == ['0003.png']


@pytest.mark.parametrize(
    'name', ['512x512_160k_ade20k', '512x512_40k_voc12aug', '360x480_100e_camvid']
)
def test_standard_datasets_read_as_stock_reads_them(name, tmp_path):
    cfg = customise(
        read_config(f'nanet_hr48_{name}'), data=miniature(name, tmp_path)
    ).val_dataloader.dataset
    ours, stock = check_splits(dict(val=cfg), ['val'])['val'].dataset, DATASETS.build(cfg)
    assert len(ours) == len(stock)
    for i in range(len(ours)):
        assert np.array_equal(*(d[i]['data_samples'].gt_sem_seg.data for d in (ours, stock)))


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig', 'utf-16'])
@pytest.mark.parametrize(
    'colour',
    [' #0A141e', ' 10 20 30', ',10,20,30', '\t(10, 20, 30)', ': 10;20;30', ',"10","20","30"'],
)
def test_classes_file(encoding, colour):
    Path('classes.txt').write_text(f'café table{colour}\r\nclass 2 \r\n\r\n', encoding, newline='')
    found = read_classes(Path('classes.txt'))
    assert (found['classes'], found['palette'][0]) == (['café table', 'class 2'], [10, 20, 30])


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        (b'a\nb\na', 'line 3'),
        (b'a 1 2 300\nb', 'line 1'),
        (b'a\nb #12', 'line 2'),
        (b'1 a\n2 b', 'from 0'),
        (b'caf\xe9\nb', 'UTF-8'),
        (b'a', 'two classes'),
        (b'Title\nname,r,g,b\na,1,2,3', 'line 2 is a heading'),
        (b'a,1,2,3,255\nb,4,5,6,255', 'line 1: a colour'),
        (b'a,1,2,3,note\nb,4,5,6,note', 'line 1: a colour'),
        (b'name\na\nb', 'line 1.*heading'),
        (b'My list\n0 a\n1 b', 'line 1 has no number'),
        (b'#ff0000 a\nb\nc', 'line 1: a colour follows'),
        (b'\n'.join(b'c%d' % i for i in range(256)), 'more than 255'),
    ],
)
def test_bad_classes_file(content, cause):
    Path('classes.txt').write_bytes(content)
    with pytest.raises(UserError, match=f'classes.txt.*{cause}'):
        read_classes(Path('classes.txt'))
