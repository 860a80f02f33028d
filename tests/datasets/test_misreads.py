"""Ordinary files that could be misread give the clean result, or a refusal with the cause."""

import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from mmengine import Config
from mmengine.dataset import Compose
from PIL import Image

from mmseg_consensus import UserError, load
from mmseg_consensus.apis.check import check
from mmseg_consensus.apis.predict import predict
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.apis.train import train
from mmseg_consensus.datasets import transforms
from mmseg_consensus.datasets.classes import Entry, classes_text, read_classes
from mmseg_consensus.datasets.pictures import read_bgr

from ..helpers import TINY, assert_identical, weights
from .saving import assert_same, blocks, folder, loaded, photo, put, put_tiff, shuffled_palette

COLOURS = np.array([[60, 16, 152], [132, 41, 246], [110, 193, 228], [254, 221, 58]], np.uint8)
TWO, THREE, FOUR = ([blocks(seed, classes) for seed in range(3)] for classes in (2, 3, 4))


def append(text):
    put('data/classes.txt', Path('data/classes.txt').read_text() + text)


def test_palettes_in_another_order_in_each_file():
    masks = [shuffled_palette(mask, COLOURS[:3], seed) for seed, mask in enumerate(THREE)]
    data = folder('a\nb\nc\n', masks)
    for wanted in (['train', 'val'], ['val']):
        with pytest.raises(UserError, match=r'(?s)palettes differ.*#3c1098 +\| +33.33 .*\d.png'):
            loaded(data, wanted=wanted)
    put('data/classes.txt', 'a #3c1098\nb #8429f6\nc #6ec1e4\n')
    assert_same(loaded(data), THREE)


def test_a_palette_that_the_list_only_partly_explains():
    masks = [shuffled_palette(mask, COLOURS[:3], seed=0) for mask in THREE]
    with pytest.raises(UserError, match='#6ec1e4'):
        check(folder('a #3c1098\nb #8429f6\nc\n', masks))


@pytest.mark.parametrize(('mode', 'suffix'), [('L', '.png'), ('1', '.png'), ('L', '.gif')])
def test_black_on_white(mode, suffix):
    masks = [Image.fromarray(255 - 255 * mask).convert(mode) for mask in TWO]
    assert_same(loaded(folder('background #ffffff\ncrack #000000\n', masks, suffix)), TWO)
    put('data/classes.txt', 'background #ffffff\ncrack\n')
    with pytest.raises(UserError, match='#ffffff'):
        check('data')


def test_ids_stay_ids_beside_listed_greys():
    masks = [*TWO[:2], np.zeros_like(TWO[0])]  # alone, val's could be all black, so all crack
    data = folder('background #ffffff\ncrack #000000\n', masks)
    assert_same(loaded(data), masks)
    assert_same(loaded(data, wanted=['val']), masks[2:])


@pytest.mark.parametrize(
    ('classes', 'labels'),
    [
        ('a #000000\nb #808080\nc #ffffff', [0, 1, 2]),
        ('c 255 255 255\na 0 0 0\nb 128 128 128', [1, 2, 0]),
        ('a\nb\n(ignore) #808080', [0, 255, 1]),
    ],
)
def test_listed_greys(classes, labels):
    data = folder(classes, [np.uint8([0, 128, 255])[mask] for mask in THREE])
    assert_same(loaded(data), [np.array(labels)[mask] for mask in THREE])


def test_one_mask_of_0_and_1_among_0_and_255():
    data = folder('background\nthing\n', [TWO[0], TWO[1] * 255, TWO[2] * 255])
    for wanted in (['train'], ['val']):
        with pytest.raises(UserError, match=r'only 0 and 255.*hold 1 \(such as \S+train/0.png'):
            loaded(data, wanted=wanted)
    append('(ignore) #ffffff\n')  # the advice
    assert_same(loaded(data), [TWO[0], TWO[1] * 255, TWO[2] * 255])


def test_255_beside_1_is_ignored():
    masks = [np.uint8([0, 1, 255])[mask] for mask in THREE[:2]] + [TWO[0] * 255]
    assert_same(loaded(folder('background\nthing\n', masks)), masks)


def test_0_and_255_with_an_ignore_line():
    assert_same(loaded(folder('a\nb\n(ignore)\n', [mask * 255 for mask in TWO])), TWO)


@pytest.mark.parametrize('coloured', [False, True])
def test_several_lines_are_ignored(coloured):
    classes = '(ignore) #3c1098\na #8429f6\n(ignore) #6ec1e4\nb #fedd3a\n'
    data = folder(classes, [COLOURS[mask] if coloured else mask for mask in FOUR])
    assert_same(loaded(data), [np.array([255, 0, 255, 1])[mask] for mask in FOUR])


@pytest.mark.parametrize(
    'first',
    ['# my classes', '#classes', 'name,r,g,b', '__ignore__', 'Class Name;Colour', 'id,name'],
)
def test_a_first_line_that_is_no_class(first):
    path = put('classes.txt', f'{first}\nsky,1,2,3\n# a remark\nroad,4,5,6\n')
    assert read_classes(path) == dict(classes=['sky', 'road'], palette=[[1, 2, 3], [4, 5, 6]])


def test_any_name_survives_being_written():
    for names in (['name', '1', '# 2', 'a, b', 'x 1 2', 'café #ff', '#ff0000'], ['1 a', '2 b']):
        path = put('classes.txt', classes_text(list(map(Entry, names))))
        assert read_classes(path)['classes'] == names


def test_reduce_zero_label_may_not_leave_one_class():
    with pytest.raises(UserError, match=r"2.png, leave only the class 'a'.*reduce_zero_label"):
        loaded(folder('a\nb\n', TWO), wanted=['val'], reduce_zero_label=True)


def test_what_is_odd_is_told(capsys):
    data = folder('a\nb\nunseen\n', [*TWO[:2], THREE[0]])
    put('data/masks/train/lone.png', TWO[0])
    put('data/images/val/again.bmp', photo(1))
    put('data/masks/val/again.png', TWO[1])
    train('nanet', data=data, cfg_options=TINY | {'train_cfg': dict(max_iters=1, val_interval=1)})
    for text in (check(data), capsys.readouterr().out):
        assert text.count("'unseen' is a class with no training pixels") == 1
        assert 'lone.png is a mask with no picture' in text
        assert f'again.bmp (= {data.absolute()}/images/train/1.png) is a copy' in text
        assert 'No problems' not in text and 'val/2.png' not in text


def test_faults_of_a_kind_share_a_line_and_colours_a_table():
    colours = np.random.default_rng(0).integers(256, size=(12, 3), dtype=np.uint8)
    data = folder('a\nb\n', [colours[blocks(0, 12)]] * 2)
    for i in range(40):
        put(f'data/images/train/x{i}.png', photo(0))
    with pytest.raises(UserError) as error:
        check(data)
    lines = str(error.value).splitlines()
    assert ['40 in all' in line for line in lines if 'missing' in line] == [True]
    for colour in colours:
        assert len(re.findall(rf'#{bytes(colour).hex()} +\| +8.33 \| +2 ', str(error.value))) == 1


@pytest.mark.parametrize('extra', [0, 1, 2])
def test_a_fourth_band_is_dropped(extra):
    data = folder('a\nb\n', TWO)
    Path('data/images/val/2.png').unlink()
    put_tiff('data/images/val/2.tif', np.dstack([photo(2), photo(9)[..., 0]]), extra=[extra])
    assert_same(loaded(data, 'img'), [photo(i)[..., ::-1] for i in range(3)])
    assert np.array_equal(read_bgr('data/images/val/2.tif'), photo(2)[..., ::-1])


XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="3"/></x:xmpmeta>'
REFUSED = {
    'several pages': lambda p: put(
        p, photo(0), save_all=True, append_images=[Image.new('L', (8, 8))]
    ),
    '32-bit': lambda p: put(p, photo(0)[..., 0].astype(np.int32)),
    'floating-point': lambda p: put(p, photo(0)[..., 0].astype(np.float32)),
    'signed': lambda p: put_tiff(p, photo(0)[..., :1].astype(np.int16), signed=True),
    'bands': lambda p: put_tiff(p, np.dstack([photo(0), photo(1)])[..., :5], extra=[0, 0]),
    'planes': lambda p: put_tiff(p, photo(0).astype(np.uint16) * 257, planar=True),
    'XMP': lambda p: put(p, photo(0), format='JPEG', xmp=XMP),
}


@pytest.mark.parametrize('cause', REFUSED)
def test_checks_and_predict_refuse_alike(cause):
    data = folder('a\nb\n', TWO)
    Path('data/images/val/2.png').unlink()
    path = Path('data/images/val/2.jpg' if cause == 'XMP' else 'data/images/val/2.tif')
    REFUSED[cause](path)
    for read in (lambda: check(data), lambda: read_bgr(path)):
        with pytest.raises(UserError, match=f'{path} .*{cause}'):
            read()


@pytest.mark.parametrize('orientation', range(2, 9))
@pytest.mark.parametrize('suffix', ['.png', '.tif'])
def test_pictures_and_masks_turn_alike(orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    put('data/classes.txt', 'a\nb\nc\n')
    put(f'data/images/0{suffix}', THREE[0] * 100, exif=exif)
    put(f'data/masks/0{suffix}', THREE[0], exif=exif)
    mask = loaded('data')['0']
    assert np.array_equal(loaded('data', 'img')['0'][..., 0], mask * 100)
    assert not np.array_equal(mask, THREE[0])


def deepen(root, bits):
    for path in sorted(root.glob('images/*/*')):
        cv2.imwrite(str(path), cv2.imread(str(path)).astype(np.uint16) << (bits - 8))


@pytest.mark.parametrize('bits', [8, 10, 12, 14, 16])
def test_one_range_serves_every_split(bits):
    data = folder('a\nb\n', TWO)
    put('data/images/val/2.png', photo(2) // 8)  # on its own, it would seem to have fewer bits
    clean = loaded(data, 'img')
    deepen(data, bits)
    assert_same(loaded(data, 'img'), clean)
    assert_same(loaded(data, 'img', ['val']), {'val/2': clean['val/2']})
    assert f'read as {bits}-bit' in check(data)


def test_a_stated_range_clips_hot_pixels_and_refuses_more():
    data = folder('a\nb\n', TWO)
    deepen(data, 12)
    hot = cv2.imread('data/images/train/0.png', cv2.IMREAD_UNCHANGED)
    hot[0, 0] = 65535
    cv2.imwrite('data/images/train/0.png', hot)
    assert 'nearly black' in check(data)
    option = 'train_dataloader.dataset.metainfo.picture_bits'
    assert 'No problems' in check(data, cfg_options={option: 12})
    with pytest.raises(UserError, match='beyond 10 bits'):
        check(data, cfg_options={option: 10})


def test_the_range_is_stored_with_the_model(scenes, monkeypatch):
    data = Path(shutil.copytree(scenes, 'deep'))
    dim = data / 'images/val/0000.png'
    for path in data.glob('images/val/*'):
        put(path, np.asarray(Image.open(path)) // 8)
    shutil.copytree(data, 'flat')
    rgb = np.asarray(Image.open(dim))
    deepen(data, 12)
    options = TINY | {'train_cfg': dict(max_iters=2, val_interval=2)}
    for name in ('flat', 'deep'):
        train('nanet', data=name, work_dir=f'{name}_run', cfg_options=options)
    assert_identical(weights('deep_run/iter_2.pth'), weights('flat_run/iter_2.pth'))
    shutil.rmtree(data / 'images/train')
    tested = score('deep_run', out='deep_out'), score('flat_run', out='flat_out')
    assert tested[0] == tested[1]
    # With a config that states no range, the dim pictures alone would pass for 10-bit ones.
    seen, to_8_bits = set(), transforms.to_8_bits
    monkeypatch.setattr(
        transforms, 'to_8_bits', lambda x, bits: seen.add(bits) or to_8_bits(x, bits)
    )
    score('flat_run/config.py', 'deep_run', data=data)
    assert seen == {12}
    assert np.array_equal(load('deep_run').read(dim), rgb[..., ::-1])
    assert np.array_equal(load('deep_run').read(rgb.astype(np.uint16) * 16), rgb[..., ::-1])
    stock = Compose(Config.fromfile('deep_run/config.py').test_pipeline[:2])
    assert np.array_equal(stock(dict(img_path=str(dim)))['img'], rgb[..., ::-1])

    with pytest.raises(UserError, match=r'0000.png .*stores no range.*--bits'):
        predict('flat_run', [dim])
    predict('flat_run', [dim], bits=12)
    assert np.array_equal(Image.open('results/masks/0000.png'), load('flat_run')(rgb))
