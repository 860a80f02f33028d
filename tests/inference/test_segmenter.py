"""A loaded model: the sizes at which it sees pictures, its probabilities, and threads."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine import Config
from mmseg.datasets.transforms import Resize
from PIL import Image

from mmseg_consensus import UserError, load
from mmseg_consensus.apis.predict import predict
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.checkpoints.file import read_checkpoint, write_checkpoint
from mmseg_consensus.checkpoints.sources import locate
from mmseg_consensus.checkpoints.stored_config import parse_config
from mmseg_consensus.inference.sizing import settle

from ..helpers import ROOT
from .saved import picture, resize, saved, stock

SLIDE = dict(mode='slide', crop_size=(48, 64), stride=(30, 45))


def seen(model, height, width):
    return tuple(model.prepare(np.zeros((height, width, 3), np.uint8)).shape[1:])


@pytest.mark.parametrize('keep_ratio', [True, False])
@pytest.mark.parametrize(
    'rule', [dict(scale=(120, 67)), dict(scale_factor=0.35), dict(scale_factor=1.5)]
)
def test_sizes_are_stock_sizes(rule, keep_ratio):
    step = Resize(**rule, keep_ratio=keep_ratio)
    sizing = settle([step], None)
    for size in np.random.default_rng(0).integers(5, 300, size=(200, 2)):
        expected = step(dict(img=np.zeros(size, np.uint8)))['img'].shape
        assert tuple(sizing.resized(torch.tensor(size)).tolist()) == expected


def test_a_far_smaller_picture_is_a_copy_and_a_larger_one_keeps_its_scale():
    sizes = dict(small=[900, 600], median=[1200, 800])
    saved(steps=[resize(scale_factor=0.1)], meta=dict(picture_sizes=sizes))
    model = load('model.pth')
    assert seen(model, 800, 1200) == seen(model, 200, 300) == (80, 120)
    assert seen(model, 300, 200) == (120, 80)
    assert seen(model, 500, 700) == (50, 70) and seen(model, 2000, 3000) == (200, 300)
    assert seen(load('model.pth', scale=0.1), 200, 300) == (20, 30)
    with pytest.raises(UserError, match='--scale'):
        load('model.pth', scale=0)

    Image.fromarray(picture(200, 300)).save('copy.png')
    assert 'smaller copy' in predict('model.pth', ['copy.png'])
    assert 'smaller copy' not in predict('model.pth', ['copy.png'], scale=0.1)


def test_another_kind_of_resize_is_left_in_charge():
    sizes = dict(small=[900, 600], median=[1200, 800])
    saved(steps=[dict(type='ResizeToMultiple', size_divisor=32)], meta=dict(picture_sizes=sizes))
    assert seen(load('model.pth'), 60, 90) == (64, 96)
    with pytest.raises(UserError, match=r'--scale.*ResizeToMultiple'):
        load('model.pth', scale=2)


@pytest.mark.parametrize('edited', [False, True])
def test_a_checkpoint_with_no_sizes_is_judged_by_its_recipe(edited):
    path = ROOT / 'tests/released/format-1/nanet/iter_4.pth'
    checkpoint = read_checkpoint(path)
    cfg = Config(parse_config(checkpoint['meta']['cfg']))
    for loader in (cfg.val_dataloader, cfg.test_dataloader):  # as for 20-megapixel photos
        loader.dataset.pipeline = [*loader.dataset.pipeline]
        loader.dataset.pipeline.insert(1, resize(scale_factor=0.16))
    if not edited:
        cfg.train_dataloader.dataset.pipeline[2].ratio_range = (0.12, 0.24)
    checkpoint['meta']['cfg'] = cfg.pretty_text
    write_checkpoint(checkpoint, Path('model.pth'))
    model = load('model.pth')
    assert seen(model, 3648, 5472) == (584, 876)
    expected = 58 * 77 if edited else 584 * 876
    assert np.prod(seen(model, 360, 480)) == pytest.approx(expected, rel=0.05)


def test_training_records_the_sizes_that_test_and_predict_follow(runs, scenes, capsys):
    meta = read_checkpoint(locate(runs['nanet']))['meta']
    assert meta['dataset_meta']['picture_sizes']['median'] == [96, 64]
    shutil.copytree(scenes, 'small')
    for path in Path('small').glob('*/val/*.png'):
        Image.open(path).resize((36, 24), Image.Resampling.NEAREST).save(path)
    score(runs['nanet'], data='small', out='scored')
    assert '5 of 5 pictures are far smaller' in capsys.readouterr().out
    predict(runs['nanet'], ['small/images/val'])
    assert np.array_equal(Image.open('scored/0000.png'), Image.open('results/masks/0000.png'))
    assert seen(load(runs['nanet']), 24, 36) == seen(load(runs['nanet']), 64, 96)


@pytest.mark.parametrize('head', [{}, dict(out_channels=1, threshold=0.4)], ids=['two', 'one'])
def test_probabilities_and_confidence_are_stock_ones(head):
    model = saved(steps=[resize(scale_factor=0.5)], test_cfg=SLIDE, classes=2, head=head)
    rgb = picture(150, 290)  # several tiles each way
    expected = stock(model, rgb)
    scores, labels = expected.seg_logits.data, expected.pred_sem_seg.data.long().view(1, 150, 290)
    scores = torch.cat([1 - scores, scores]) if head else scores.softmax(0)
    np.testing.assert_allclose(load('model.pth').probabilities(rgb), scores, atol=1e-4)

    Image.fromarray(rgb).save('a.png')
    predict('model.pth', ['a.png'], confidence=True)
    mask, sure = (np.asarray(Image.open(f'results/{x}/a.png')) for x in ('masks', 'confidence'))
    same = mask == labels[0].numpy()
    assert same.mean() > 0.999
    assert np.abs(sure - 255 * scores.gather(0, labels)[0].numpy())[same].max() < 0.55


def test_threads_may_share_a_model():
    saved(steps=[resize(scale_factor=1.2)], data_preprocessor=dict(test_cfg=dict(size_divisor=32)))
    model, pictures = load('model.pth'), [picture(40 + i, 90 - i, i) for i in range(24)]
    alone = list(map(model, pictures))
    with ThreadPoolExecutor(8) as pool:
        assert all(map(np.array_equal, pool.map(model, pictures * 3), alone * 3))


def test_a_picture_one_pixel_high_is_labelled():
    saved(steps=[resize(scale=(120, 80))])
    assert load('model.pth')(picture(1, 2000)).shape == (1, 2000)
