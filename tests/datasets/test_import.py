"""`import` gives the labels that each format holds, tells what it leaves out, and loses nothing."""

import base64
import io
import json
import re
import shlex
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmseg_consensus import UserError
from mmseg_consensus.apis import import_ as command
from mmseg_consensus.apis.check import check
from mmseg_consensus.apis.train import train
from mmseg_consensus.cli import main
from mmseg_consensus.datasets.classes import read_classes

from .saving import (
    HEIGHT,
    WIDTH,
    assert_same,
    blocks,
    loaded,
    photo,
    put,
    shuffled_palette,
    with_palette,
)

COLOURS = np.array([[0, 0, 0], [10, 200, 30], [250, 50, 83]], np.uint8)
MASKS = [blocks(seed, 3) for seed in range(4)]
PAIRS = dict(pictures='{}.jpg', masks='{}.png')


@pytest.fixture(autouse=True)
def no_sheet(request, monkeypatch):
    """Drawing takes most of a small import's time."""
    if 'sheet' not in request.node.name:
        monkeypatch.setattr(command, 'draw_contact_sheet', lambda *_: None)


def run(source='src', **options):
    return command.import_(source, out='out', **options)


def classes():
    return read_classes(Path('out/classes.txt'))['classes']


def tree(root):
    return {p.relative_to(root): p.read_bytes() for p in Path(root).rglob('*') if p.is_file()}


def painted(*boxes):
    """A mask from (label, left, top, right, bottom), with the last two outside."""
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    for label, left, top, right, bottom in boxes:
        mask[top:bottom, left:right] = label
    return mask


def corners(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


def pairs(masks, suffix='.png'):
    for i, mask in enumerate(masks):
        put(f'src/{i}.jpg', photo(i))
        put(f'src/{i}{suffix}', mask)


@pytest.mark.parametrize('tool', ['cvat', 'labelme'])
def test_voc(tool):
    root = Path('src/VOC')
    for i, mask in enumerate(MASKS):
        put(root / f'JPEGImages/{i}.jpg', photo(i))
        saved = COLOURS[mask] if tool == 'cvat' else with_palette(mask, COLOURS // 2)
        put(root / f'SegmentationClass/{i}.png', saved)
    put(root / 'JPEGImages/bare.jpg', photo(9))
    for name, text in dict(train='0\n1\n', val='2\n', trainval='0\n1\n2\n').items():
        put(root / f'ImageSets/Segmentation/{name}.txt', text)
    if tool == 'cvat':
        text = '# label:color_rgb:parts:actions\nsky:0,0,0::\na: b:10,200,30::\nc:250,50,83:x,y:\n'
        put(root / 'labelmap.txt', text)
    else:
        put(root / 'class_names.txt', 'sky\na: b\nc')
    report = run()
    assert_same(loaded('out'), dict(zip(['train/0', 'train/1', 'val/2'], MASKS)))
    assert classes() == ['sky', 'a: b', 'c']
    assert 'bare.jpg is a picture with no labels' in report and '3.png is in no list' in report


def test_roboflow_lists_are_joined_by_name():
    for i, (split, names) in enumerate(dict(train='b17', valid='b71').items()):
        rows = ''.join(f'\n{value}, {name}' for value, name in enumerate(names))
        put(f'src/{split}/_classes.csv', f'Pixel Value, Class{rows}')
        put(f'src/{split}/a.rf.1.jpg', photo(i))
        put(f'src/{split}/a.rf.1_mask.png', MASKS[i])
    run()
    assert classes() == ['b', '1', '7']
    assert_same(loaded('out'), {'train/a.rf.1': MASKS[0], 'val/a.rf.1': -MASKS[1].astype(int) % 3})


def coco(path, *annotations, name='a.jpg'):
    data = dict(
        images=[dict(id=5, file_name=name, width=WIDTH, height=HEIGHT)],
        categories=[dict(id=90, name='dog'), dict(id=1, name='cat')],
        annotations=[dict(id=i, image_id=5, category_id=1) | a for i, a in enumerate(annotations)],
    )
    put(path, json.dumps(data))


def test_coco():
    from pycocotools import mask as rle

    for i, split in enumerate(('train', 'val')):
        put(f'src/{split}2017/a.jpg', photo(i))
    coco(
        'src/annotations/instances_train2017.json',
        dict(segmentation=[corners(12, 4, 14, 6)], category_id=90),
        dict(segmentation=[corners(10, 2, 20, 9), corners(28, 20, 40, 30)]),
        dict(segmentation=[], bbox=[15, 7, 8, 5]),
        dict(segmentation=[[1, 1, 5, 5]]),
    )
    runs = [len(list(run)) for _, run in groupby([False, *(MASKS[0] == 1).ravel('F')])]
    packed = rle.encode(np.asfortranarray(MASKS[0] == 2, np.uint8))['counts'].decode()
    coco(
        'src/annotations/instances_val2017.json',
        dict(segmentation=dict(size=[HEIGHT, WIDTH], counts=[runs[0] - 1, *runs[1:]]), iscrowd=1),
        dict(segmentation=dict(size=[HEIGHT, WIDTH], counts=packed), category_id=90),
    )
    report = run()
    shapes = (255, 15, 7, 23, 12), (1, 10, 2, 20, 9), (1, 28, 20, 32, 24), (2, 12, 4, 14, 6)
    assert_same(loaded('out'), {'train/a': painted(*shapes), 'val/a': MASKS[0]})
    assert tree('out/images')[Path('val/a.jpg')] == Path('src/val2017/a.jpg').read_bytes()
    assert classes() == ['background', 'cat', 'dog']
    for note in ('0 lay wholly under', '2 has a box but no outline', '3 covers no pixel'):
        assert re.search(f'annotation {note[0]} of .*train2017.json{note[1:]}', report)


def test_coco_polygons_cover_what_pycocotools_gives_for_the_whole_picture():
    from pycocotools import mask as rle

    outline = np.random.default_rng(0).uniform(6, 36, 14).tolist()
    put('src/a.jpg', photo(0))
    coco('src/all.json', dict(segmentation=[outline]), name='C:\\export\\a.jpg')
    coco('src/other.json', dict(segmentation=[corners(0, 0, 9, 9)]))
    with pytest.raises(UserError, match='labelled twice'):
        run()
    run('src/all.json')
    assert_same(loaded('out'), [rle.decode(rle.frPyObjects([outline], HEIGHT, WIDTH))[..., 0]])


@pytest.mark.parametrize(
    ('annotation', 'cause'),
    [
        (dict(segmentation=[corners(0, 0, 9, 9)], category_id=2), 'annotation 0.*category_id 2'),
        (dict(segmentation=[[0, 0, 1e9, 0, 5, 5]]), 'far outside'),
        (dict(segmentation=[[0, 0, 1]]), 'annotation 0'),
        (dict(segmentation=dict(size=[HEIGHT, WIDTH], counts=[5, 5])), 'do not add up'),
        (dict(segmentation=dict(size=[HEIGHT, WIDTH], counts='55')), 'do not add up'),
        (dict(segmentation=dict(size=[9, 9], counts=[80, 1])), 'another size'),
        (dict(bbox=[0, 0, 9, 9]), 'Boxes alone'),
    ],
)
def test_bad_coco_writes_nothing(annotation, cause):
    put('src/a.jpg', photo(0))
    coco('src/a.json', annotation)
    with pytest.raises(UserError, match=cause):
        run()
    assert [path.name for path in Path().iterdir()] == ['src']


def yolo_line(label, *box):
    shares = (np.reshape(corners(*box), (4, 2)) + 0.5) / (WIDTH, HEIGHT)
    return ' '.join(map(str, [label, *shares.ravel()])) + '\n'


@pytest.mark.parametrize(
    'settings',
    [
        'path: /gone/data\ntrain: images/a\nval: [images/b]\nnames:\n  0: no\n  1: crack',
        "train: ../images/a\nval: list.txt\ntest:\nnames: ['no', 'crack']",
    ],
)
def test_yolo(settings):
    put('src/data.yaml', settings)
    put('src/list.txt', 'data/images/b/2.jpg\n')
    for i, split in enumerate('aab'):
        put(f'src/images/{split}/{i}.jpg', photo(i))
    put('src/labels/a/0.txt', yolo_line(1, 2, 3, 9, 7) + yolo_line(0, 8, 6, 31, 23))
    put('src/labels/b/2.txt', yolo_line(1, 0, 0, 4, 4))
    put('src/labels/b/lone.txt', yolo_line(1, 0, 0, 4, 4))
    report = run()
    expected = painted((2, 2, 3, 10, 8), (1, 8, 6, 32, 24)), painted(), painted((2, 0, 0, 5, 5))
    assert_same(loaded('out'), dict(zip(['train/0', 'train/1', 'val/2'], expected)))
    assert classes() == ['background', 'no', 'crack']
    assert '1.jpg has no label file' in report and 'lone.txt has no picture' in report
    for line, cause in {'2 0 0 1 0 1 1': 'class 2 has no name', '0 0 0 30 0 9 9': 'shares'}.items():
        put('src/labels/b/2.txt', line)
        with pytest.raises(UserError, match=f'2.txt, line 1.*{cause}'):
            run()


def encoded(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, 'PNG')
    return base64.b64encode(file.getvalue()).decode()


def labelme(path, picture, *shapes, **more):
    keys = ('label', 'shape_type', 'points', 'mask')
    data = dict(imagePath=picture, shapes=[dict(zip(keys, shape)) for shape in shapes])
    put(path, json.dumps(data | more))


def test_labelme():
    put('src/photos/a.jpg', photo(0))
    stamp = np.eye(3, dtype=np.uint8)
    labelme(
        'src/json/a.json',
        '..\\photos\\a.jpg',
        ('路', 'rectangle', [[9, 7], [2, 3]]),
        ('__ignore__', 'polygon', [[20, 0], [25, 0], [25, 4], [20, 4]]),
        ('b', 'mask', [[12, 15], [14, 17]], encoded(stamp)),
    )
    labelme(
        'src/json/b.json',
        'gone.png',
        ('b', 'circle', [[16, 12], [16, 20]]),
        imageData=encoded(photo(1)),
    )
    run()
    found, expected = loaded('out'), painted((2, 2, 3, 10, 8), (255, 20, 0, 26, 5))
    expected[15:18, 12:15] = stamp
    assert classes() == ['background', 'b', '路']
    assert np.array_equal(found['train/photos/a'], expected)
    distance = np.hypot(*(np.mgrid[:HEIGHT, :WIDTH].T - (12, 16)).T)
    assert (
        found['train/json/b'][distance < 8].all() and not found['train/json/b'][distance > 9].any()
    )
    assert np.array_equal(loaded('out', 'img')['train/json/b'], photo(1)[..., ::-1])


def test_shapes_lie_on_a_picture_that_exif_turns_over():
    exif = Image.Exif()
    exif[0x0112] = 3
    put('src/a.png', photo(0), exif=exif)
    labelme(
        'src/a.json',
        'a.png',
        ('b', 'rectangle', [[0, 0], [4, 4]]),
        ('__ignore__', 'point', [[99, 0]]),
    )
    run()
    assert_same(loaded('out'), [painted((1, 0, 0, 5, 5))])
    assert_same(loaded('out', 'img'), [photo(0)[::-1, ::-1, ::-1]])


def test_patterns():
    names = [
        'Training/x/photos/a',
        'Training/y/photos/a',
        'Training/y/photos/a_b',
        'testing/x/photos/a',
    ]
    for i, name in enumerate(names):
        put(f'src/{name}_2020_{i}.JPG', photo(i))
        put(f'src/{name.replace("photos", "labels")}_gt.png', MASKS[i])
    put('src/Training/x/photos/bare_1.jpg', photo(9))
    options = dict(pictures='{split}/{}/photos/{}_*.jpg', masks='{split}/{}/labels/{}_gt.png')
    assert 'bare_1.jpg is a picture with no labels' in run(**options)
    written = ['train/x/photos/a', 'train/y/photos/a', 'train/y/photos/a_b', 'test/a']
    assert_same(loaded('out'), {f'{name}_2020_{i}': MASKS[i] for i, name in enumerate(written)})
    put('src/testing/x/photos/a_again.jpg', photo(9))
    with pytest.raises(UserError, match=r'a_again.jpg.*more than a pair'):
        run(**options)
    with pytest.raises(UserError, match=r'No file fits \{\}.bmp'):
        run(pictures='{}.bmp', masks='{}.png')


@pytest.mark.parametrize(
    ('save', 'labels', 'names'),
    [
        (lambda m, i: np.uint8([0, 128, 255])[m], [0, 1, 2], 'value_0 value_128 value_255'),
        (lambda m, i: np.uint8([0, 1, 255])[m], [0, 1, 255], 'value_0 value_1'),
        (lambda m, i: np.uint16([0, 900, 300])[m], [0, 2, 1], 'value_0 value_300 value_900'),
        (
            lambda m, i: shuffled_palette(m, COLOURS, i) if i else COLOURS[m],
            [0, 1, 2],
            'colour_000000 colour_0ac81e colour_fa3253',
        ),
    ],
)
@pytest.mark.parametrize('listed', ['', 'a #123456\nb #654321\nc #abcdef\n'])
def test_classes_are_found_in_the_masks(save, labels, names, listed):
    pairs([save(mask, i) for i, mask in enumerate(MASKS)])
    if listed and 255 not in labels:
        put('src/classes.txt', listed)
    report = run(**PAIRS)
    assert classes() == names.split()
    assert_same(loaded('out'), [np.array(labels)[mask] for mask in MASKS])
    for name in names.split():
        assert any(line.startswith(f'| {name} ') and '33.33' in line for line in report.split('\n'))


def test_a_stray_colour_joins_the_listed_classes():
    pairs([COLOURS[mask] for mask in MASKS])
    run(**PAIRS, classes=put('mine.txt', 'red #fa3253\nblack #000000\n'))
    assert classes() == ['red', 'black', 'colour_0ac81e']
    assert_same(loaded('out'), [np.array([1, 2, 0])[mask] for mask in MASKS])


def test_threshold_mends_mixed_binary_masks():
    masks = [blocks(seed, 2) for seed in range(3)]
    pairs([masks[0], masks[1] * 255, masks[2] * 255])
    with pytest.raises(UserError, match=r'0.png.*--threshold 0'):
        run(**PAIRS)
    run(**PAIRS, threshold=0)
    assert_same(loaded('out'), masks)


@pytest.mark.parametrize(
    ('picture', 'mask'),
    [
        ('images/{}.jpg', 'masks/{}.jpg'),
        ('images/{}.jpg', 'masks/{}_segmentation.png'),
        ('{}.bmp', '{}.png'),
        ('{}.png', '{}_mask.png'),
        ('training/images/{}_training.tif', 'training/1st_manual/{}_manual1.gif'),
        ('train/img_{}.png', 'trainannot/gt_{}.png'),
    ],
)
def test_the_printed_command_works(picture, mask):
    source, masks = Path("Tom's $data"), [blocks(seed, 2) for seed in range(3)]
    for i, labels in enumerate(masks):
        put(source / picture.format(i), photo(i))
        put(source / mask.format(i), labels * 255)
    if picture.startswith('images'):
        put(source / 'classes.txt', 'a\nb\n')
    advice = []
    for attempt in (lambda: check(source), lambda: train('nanet', data=source)):
        with pytest.raises(UserError, match='3 pairs') as error:
            attempt()
        advice.append(shlex.split(str(error.value).splitlines()[-1]))
    assert advice[0] == advice[1]
    main(advice[0][1:])
    assert_same(loaded(f'{source}_imported'), masks)


def test_twice_gives_the_same_folder_and_sheet():
    pairs(MASKS)
    source = tree('src')
    assert 'No problems found' in run(**PAIRS)
    first = tree('out')
    run(**PAIRS)
    assert tree('out') == first and tree('src') == source
    assert np.asarray(Image.open('out/contact-sheet.png').convert('L')).std() > 30


@pytest.mark.parametrize('change', ['classes.txt', 'masks/train/0.png'])
def test_a_users_changes_are_never_lost(change):
    pairs(MASKS)
    run(**PAIRS, threshold=1)
    run(**PAIRS)  # an untouched import is replaced
    assert_same(loaded('out'), MASKS)
    put(f'out/{change}', 'x\ny\nz\n' if change == 'classes.txt' else MASKS[1])
    mine = tree('out')
    assert 'your changes to it are kept' in run(**PAIRS)
    with pytest.raises(UserError, match='changed since'):
        run(**PAIRS, threshold=1)
    assert tree('out') == mine


def test_out_may_hold_nothing_else_and_lie_outside_the_source():
    pairs(MASKS)
    put('out/images/mine.png', photo(0))
    before = tree('.')
    for out, cause in {'out': 'not imported', 'src/new': 'overlaps', '.': 'overlaps'}.items():
        with pytest.raises(UserError, match=cause):
            command.import_('src', out=out, **PAIRS)
    assert tree('.') == before
