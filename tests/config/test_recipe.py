"""The folder recipe: what it reads from the data, and how long it runs."""

import json
import re
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmengine import Config

from mmseg_consensus import UserError
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.apis.train import train
from mmseg_consensus.checkpoints.sources import locate
from mmseg_consensus.config.recipe import folder_config
from mmseg_consensus.engine import timing

from ..helpers import TINY, assert_identical, weights


def recipe(draw, size=(120, 160), classes=('rest', 'thing'), network='nanet'):
    """The config for 16 masks that `draw` paints, with noise for pictures."""
    rng = np.random.default_rng(0)
    for folder in ('images', 'masks'):
        Path('data', folder).mkdir(parents=True)
    Path('data/classes.txt').write_text('\n'.join(classes))
    for i in range(16):
        mask = np.zeros(size, np.uint8)
        draw(mask, rng)
        cv2.imwrite(f'data/masks/{i}.png', mask)
        cv2.imwrite(f'data/images/{i}.jpg', rng.integers(256, size=(*size, 3), dtype=np.uint8))
    return folder_config(network, 'data', Path('run'), backbone='resnet18')


def step(cfg, kind):
    steps = [*cfg.train_dataloader.dataset.pipeline, *cfg.test_pipeline]
    return next((one for one in steps if one['type'] == kind), None)


def bars(width):
    def draw(mask, rng):
        left = rng.integers(1, mask.shape[1] - width)
        mask[:, left : left + width] = 1

    return draw


@pytest.mark.parametrize(
    ('width', 'size', 'factor'),
    [
        (1, (120, 160), 4),  # no more than fourfold
        (5, (120, 160), 2.6),  # to 13 pixels
        (40, (120, 160), 1),  # a small picture is not shrunk
        (26, (900, 1200), 0.5),  # a large one is, but not to below 13 pixels
        (400, (900, 1200), 0.35),
    ],
)
def test_the_scale_follows_the_objects_thickness(width, size, factor, capsys):
    cfg = recipe(bars(width), size)
    assert (step(cfg, 'Resize') or dict(scale_factor=1))['scale_factor'] == factor
    least, most = step(cfg, 'RandomWindow')['ratio_range']
    assert least < factor < most
    assert f'objects are {width}.0 pixels thick' in capsys.readouterr().out


def ground(mask, rng):
    mask[rng.integers(70, 90) :] = 1


def hands(mask, rng):
    top = rng.integers(100)
    mask[top : top + 20, 20:40], mask[top : top + 20, 120:140] = 1, 2


@pytest.mark.parametrize(
    ('draw', 'turn', 'flip'), [(bars(20), True, 0.5), (ground, False, 0.5), (hands, False, 0)]
)
def test_augmentation_keeps_an_up_and_a_left_that_matter(draw, turn, flip):
    cfg = recipe(draw, classes=('rest', 'one', 'other'))
    assert (step(cfg, 'RandomWindow')['turn'], step(cfg, 'RandomFlip')['prob']) == (turn, flip)
    assert len(cfg.tta_pipeline[1]['transforms'][1]) == (2 if flip else 1)


def test_a_gpu_gets_the_same_rules_and_a_larger_budget(monkeypatch):
    cpu = recipe(bars(5), (600, 800), network='cfnet')
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: True)
    gpu = folder_config('cfnet', 'data', Path('run'), backbone='resnet18')
    assert step(gpu, 'Resize') == step(cpu, 'Resize')
    assert gpu.model.data_preprocessor.size == (512, 512)
    assert gpu.model.decode_head.cct.grid == (16, 16)
    assert gpu.total_batch_size > cpu.total_batch_size


def test_without_timm_the_backbone_is_a_resnet(scenes, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, 'timm', None)
    assert folder_config('nanet', scenes, Path('run')).model.backbone.type == 'ConsensusResNet'
    assert 'pip install timm' in capsys.readouterr().out
    with pytest.raises(UserError, match='needs the `timm` extra'):
        folder_config('nanet', scenes, Path('run'), backbone='convnext_tiny')


@pytest.mark.parametrize('network', ['nanet', 'cfnet'])
def test_fine_tuning_from_the_zoo(network, scenes):
    options = {'load_from': 'nanet-r18-camvid', 'train_cfg.max_iters': 1, 'amp': False}
    train(network, data=scenes, work_dir='run', cfg_options=options)
    tuned, start = weights('run/iter_1.pth'), weights(locate('nanet-r18-camvid'))
    key = 'backbone.layer3.0.conv1.weight'
    assert (tuned[key] - start[key]).abs().max() < 1e-3


def test_validation_keeps_five_points(scenes, capsys):
    options = TINY | {'train_cfg': dict(max_iters=14)}
    train('nanet', data=scenes, work_dir='run', cfg_options=options)
    steps = re.findall(r'Validation at step (\d+)', capsys.readouterr().out)
    assert steps == ['3', '6', '9', '12', '14']


def test_a_preview_never_gives_the_runs_score(scenes, capsys):
    train('nanet', data=scenes, work_dir='run', cfg_options=TINY | {'val_cfg.pictures': 2})
    assert 'at step 4, on 2 of 5 pictures' in capsys.readouterr().out
    assert locate('run').name == 'best_mIoU_iter_8.pth'
    written = json.loads(Path('run/metrics.json').read_text())
    assert written['mDice'] == score('run', split='val')['mDice']


def test_a_run_ends_with_fixed_statistics(scenes):
    every_step = {'default_hooks.checkpoint': dict(interval=1, max_keep_ckpts=4)}
    options = {k: v for k, v in TINY.items() if not k.startswith('default_hooks')} | every_step
    train('nanet', data=scenes, work_dir='run', cfg_options=options)
    before, frozen, last = (weights(f'run/iter_{step}.pth') for step in (5, 6, 8))
    for key in last:
        if key.endswith('running_mean'):
            assert not before[key].equal(frozen[key]) and frozen[key].equal(last[key])
    assert not frozen['decode_head.fuse.bn.weight'].equal(last['decode_head.fuse.bn.weight'])


def test_minutes_are_saved_as_steps(scenes, monkeypatch):
    def slow(job, times):  # as if each job took an hour
        job()
        return 3600

    monkeypatch.setattr(timing, '_seconds', slow)
    options = TINY | {'train_cfg': dict(max_iters=8), 'default_hooks.checkpoint.interval': 50}
    with pytest.raises(UserError, match='fewer than 50 steps'):
        train('nanet', data=scenes, work_dir='run', minutes=1, cfg_options=options)
    # Of 140 hours, 5% is spare, 31 pictures are labelled, and a step with its loading takes two.
    train('nanet', data=scenes, work_dir='run', minutes=140.1 * 60, cfg_options=options)
    assert Config.fromfile('run/config.py').train_cfg.max_iters == 51
    train('run/config.py', work_dir='plain')
    assert_identical(weights('run/iter_51.pth'), weights('plain/iter_51.pth'))


@pytest.mark.parametrize(
    'change', [dict(config='cfnet'), dict(config='nanet', backbone='resnet50')]
)
def test_a_run_resumes_only_as_its_own_network(change, runs):
    with pytest.raises(UserError, match='holds a run of NAHead on resnet18'):
        train(**change, work_dir=runs['nanet'], resume=True)
