"""What `--resume` applies, refuses and starts from, and which checkpoint a work dir stands for."""

import json
import shutil
from pathlib import Path

import pytest

from mmseg_consensus import UserError
from mmseg_consensus.apis.publish import publish
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.apis.train import train
from mmseg_consensus.checkpoints.sources import locate

from ..helpers import COMMAND, TINY, assert_identical, run, weights

KEEP_BOTH = {'default_hooks.checkpoint.max_keep_ckpts': 2}


@pytest.fixture
def halfway(config):
    """A config, whose run in `run` has lost its second half to `unbroken.pth`."""
    path = config(changes=KEEP_BOTH)
    train(path, work_dir='run')
    Path('run/iter_8.pth').rename('unbroken.pth')
    return path


def test_a_change_is_applied_or_refused_by_name(halfway, scenes, capsys):
    for key, value in {
        'optim_wrapper.optimizer.lr': 0.5,
        'optim_wrapper.optimizer.weight_decay': 0.3,
        'param_scheduler.1.power': 2,
        'randomness.seed': 7,
    }.items():
        with pytest.raises(UserError, match=f'{key} is {value}, and was'):
            train(halfway, work_dir='run', resume=True, cfg_options={key: value})

    shutil.copytree(scenes, 'data')
    first, second, *rest = Path('data/classes.txt').read_text().splitlines()
    Path('data/classes.txt').write_text('\n'.join([second, first, *rest]))
    with pytest.raises(UserError, match="class 0 as 'sky', and the dataset as 'ground'"):
        train(halfway, work_dir='run', resume=True, data='data')

    key = 'optim_wrapper.clip_grad.max_norm'
    capsys.readouterr()
    train(halfway, work_dir='run', resume=True, cfg_options={key: 0.01})
    assert f'from here on:\n  {key} is 0.01, and was 3 in training\nR' in capsys.readouterr().out
    with pytest.raises(AssertionError):
        assert_identical(weights('run/iter_8.pth'), weights('unbroken.pth'))


def test_load_from_is_resumed_only_if_it_is_the_same_run(halfway, scenes):
    named = dict(resume=True, cfg_options=dict(load_from='run/iter_4.pth'))
    train(halfway, work_dir='same', **named)
    assert_identical(weights('same/iter_8.pth'), weights('unbroken.pth'))
    assert not Path('same/iter_4.pth').exists()
    shutil.copytree(scenes, 'other data')
    train(halfway, work_dir='other', data='other data', **named)
    assert Path('other/iter_4.pth').exists()  # it trained from the first step


def test_a_run_by_epochs_and_dice(config, capsys):
    changes = {
        'train_cfg': dict(_delete_=True, by_epoch=True, max_epochs=3),
        'train_dataloader.sampler.type': 'DefaultSampler',
        'param_scheduler': None,
        'default_hooks.checkpoint': dict(by_epoch=True, interval=1, save_best='mDice'),
        'val_evaluator.iou_metrics': ['mDice'],
    }
    train(config(changes=changes), work_dir='run')
    assert locate('run').match('best_mDice_epoch_*.pth')
    assert f'Best checkpoint: {locate("run").absolute()}' in capsys.readouterr().out
    assert json.loads(Path('run/metrics.json').read_text())['mDice'] > 0
    locate('run').unlink()
    assert locate('run').name == 'epoch_3.pth'
    log = next(Path('run').rglob('*.log')).read_text()
    assert all(f'stands in for {stock}.' in log for stock in ('CheckpointHook', 'IoUMetric'))


def test_scoring_leaves_the_runs_own_scores(halfway):
    before = Path('run/metrics.json').read_text()
    score(f'run/{halfway.name}', 'run/iter_4.pth')
    assert (
        Path('run/metrics.json').read_text() == before != Path('run/test/metrics.json').read_text()
    )


def test_a_pooled_head_cannot_train_on_one_picture(config):
    head = dict(type='PSPHead', in_channels=64, channels=8, num_classes=5, norm_cfg=dict(type='BN'))
    changes = {'model.decode_head': dict(head, _delete_=True), 'total_batch_size': 1}
    with pytest.raises(UserError, match='two pictures or more'):
        train(config(changes=changes), work_dir='run')


def test_a_config_with_only_an_mmseg_base():
    Path('mine.py').write_text("_base_ = ['mmseg::_base_/models/fast_scnn.py']")
    assert 'whole' in run(*COMMAND, 'profile', 'mine.py', '--size', '64x64').stdout


def unsplit(scenes, folder, part):
    for kind in ('images', 'masks'):
        shutil.copytree(scenes / kind / part, f'{folder}/{kind}')
    shutil.copy(scenes / 'classes.txt', folder)


def test_a_run_on_an_unsplit_folder_can_move_and_be_published(scenes, capsys):
    def scored(*args, **options):
        capsys.readouterr()
        return score(*args, **options)['mIoU'], capsys.readouterr().out.splitlines()[-1]

    unsplit(scenes, 'data', 'train')
    train('nanet', data='data', work_dir='first', cfg_options=TINY | KEEP_BOTH)
    Path('first').rename('run')
    expected = json.loads(Path('run/metrics.json').read_text())['mIoU']
    mean, line = scored('run')
    assert mean == expected and line.startswith('On the 2 pictures of') and 'run/splits' in line

    Path('data').rename('moved')
    Path('run/iter_8.pth').rename('unbroken.pth')
    train('nanet', data='moved', work_dir='run', resume=True)
    assert_identical(weights('run/iter_8.pth'), weights('unbroken.pth'))
    publish('run', name='mine', data='moved')
    shutil.rmtree('run')
    mean, line = scored('mine', data='moved')
    assert mean == pytest.approx(expected, abs=0.2) and line.startswith('On the 2 pictures of')

    unsplit(scenes, 'other', 'val')  # other pictures, of the same names
    assert scored('mine', data='other')[1].startswith('On the 5 pictures of')
    assert f'On the 5 pictures of {scenes}/images/val:' in scored('mine', data=scenes)[1]
