"""Stopping, killing and resuming real training processes."""

import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from mmengine.hooks import Hook
from mmseg.registry import HOOKS

from mmseg_consensus import UserError
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.apis.train import train
from mmseg_consensus.checkpoints.sources import numbered_checkpoints
from mmseg_consensus.datasets import LoadMask
from mmseg_consensus.files import sole_writer

from ..helpers import COMMAND, ROOT, assert_identical, free_port, run, weights

EMA = {'custom_hooks': [dict(type='EMAHook', momentum=0.1)]}
WORKERS = {'train_dataloader.num_workers': 2, 'train_cfg': dict(max_iters=60, val_interval=30)}


def last_step(work_dir):
    saved = numbered_checkpoints(Path(work_dir))
    return int(saved[-1].stem[5:]) if saved else 0


def interrupt(command, number, *, when, delay=0.0):
    """Signals a command's whole process group, as a terminal or a scheduler does."""
    env = os.environ | dict(PYTHON=sys.executable, PYTHONPATH=str(ROOT), PORT=free_port())
    with open('output.txt', 'w') as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, env=env, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 120
        while not when():
            assert process.poll() is None and time.monotonic() < deadline, Path(
                'output.txt'
            ).read_text()
            time.sleep(0.005)
        time.sleep(delay)
        os.killpg(process.pid, number)
        return process.wait(60)
    finally:
        process.kill()


def training():
    return 'Step ' in Path('output.txt').read_text()


def test_killed_at_random_moments_it_ends_bit_identical(config):
    path = config('cfnet', WORKERS | EMA | {'default_hooks.checkpoint.interval': 1})
    train(path, work_dir='unbroken')
    command = [*COMMAND, 'train', path, '--work-dir', 'a run', '--resume']
    rng = random.Random(0)
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        start = last_step('a run')
        code = interrupt(
            command, number, when=lambda s=start: last_step('a run') > s, delay=rng.uniform(0, 0.3)
        )
        assert code == (-number if number == signal.SIGKILL else 128 + number)
        assert 'Traceback' not in Path('output.txt').read_text()
    assert 5 <= last_step('a run') < 60
    run(*command)
    assert_identical(weights('a run/iter_60.pth'), weights('unbroken/iter_60.pth'))
    assert Path('a run/metrics.json').read_text() == Path('unbroken/metrics.json').read_text()
    assert len(list(Path('a run').glob('*iter*'))) == 2  # the last and the best, and no scraps


def test_two_processes_stop_resume_and_score_alike(config):
    path = config(
        'nanet',
        WORKERS | {'default_hooks.checkpoint.interval': 60, 'train_dataloader.num_workers': 1},
    )
    command = [ROOT / 'tools/dist_train.sh', path, 2, '--work-dir']
    run(*command, 'unbroken', env=dict(PORT=free_port()))
    assert interrupt([*command, 'a run'], signal.SIGTERM, when=training) != 0
    assert 0 < last_step('a run') < 60  # saved by the signal, not by the interval
    run(*command, 'a run', '--resume', env=dict(PORT=free_port()))
    assert_identical(weights('a run/iter_60.pth'), weights('unbroken/iter_60.pth'))

    run(
        ROOT / 'tools/dist_test.sh',
        path,
        'a run',
        2,
        '--work-dir',
        'by two',
        env=dict(PORT=free_port()),
    )
    score(path, 'a run', work_dir='by one')  # five pictures: two processes do not share them evenly
    assert (
        len({Path(folder, 'metrics.json').read_text() for folder in ('a run', 'by one', 'by two')})
        == 1
    )


@HOOKS.register_module(force=True)
class Sabotage(Hook):
    def __init__(self, step, what):
        self.step, self.what = step, what

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter == self.step and self.what == 'loss':
            runner.model.decode_head.conv_seg.bias.data[0] = torch.nan
        if runner.iter == self.step and self.what == 'gradient':
            runner.model.decode_head.conv_seg.bias.register_hook(lambda grad: grad * torch.nan)

    def before_val_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter == self.step and self.what == 'signal':
            signal.raise_signal(signal.SIGTERM)


def sabotaged(path, work_dir, step, what, others=()):
    hooks = [*others, dict(type='Sabotage', step=step, what=what)]
    train(path, work_dir=work_dir, cfg_options=dict(custom_hooks=hooks))


@pytest.mark.parametrize(
    ('step', 'what', 'cause'), [(5, 'loss', 'nan at step 6'), (7, 'gradient', 'not finite')]
)
def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(step, what, cause, config):
    with pytest.raises(UserError, match=cause):
        sabotaged(config(), 'run', step, what)
    assert last_step('run') == 4
    assert all(tensor.isfinite().all() for tensor in weights('run/iter_4.pth').values())


def test_a_copy_stopped_in_validation_resumes_by_itself(config, monkeypatch):
    path = config(changes=EMA)
    train(path, work_dir='unbroken')
    with pytest.raises(SystemExit):
        sabotaged(path, 'original', 4, 'signal', EMA['custom_hooks'])
    shutil.copytree('original', 'copy')
    loaded, transform = [], LoadMask.transform
    monkeypatch.setattr(
        LoadMask, 'transform', lambda s, r: loaded.append(r['img_path']) or transform(s, r)
    )
    train(config(changes=EMA | dict(resume=True)), work_dir='copy')
    assert_identical(weights('copy/iter_8.pth'), weights('unbroken/iter_8.pth'))
    assert sum('/train/' in name for name in loaded) == 4 * 4  # nothing from the first four steps
    assert [file.name for file in Path('original').glob('*.pth')] == ['iter_4.pth']


def test_the_logged_score_is_the_averaged_checkpoints(config):
    path = config(changes=EMA | {'train_cfg': dict(max_iters=30, val_interval=15)})
    history = train(path, work_dir='run').history['mIoU']
    checkpoint = torch.load('run/iter_30.pth', weights_only=True)
    assert score('run/iter_30.pth')['mIoU'] == history[30] != history[15]
    key = 'decode_head.conv_seg.weight'
    assert not torch.equal(
        checkpoint['state_dict'][key], checkpoint['ema_state_dict'][f'module.{key}']
    )


def test_a_failed_write_loses_nothing(config):
    path = config()
    with pytest.raises(SystemExit):
        sabotaged(path, 'run', 4, 'signal')
    limit = Path('run/iter_4.pth').stat().st_size // 4

    def full_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    done = run(
        *COMMAND, 'train', path, '--work-dir', 'run', '--resume', check=False, preexec_fn=full_disk
    )
    assert (
        done.returncode == 1
        and 'could not be saved' in done.stderr
        and 'Traceback' not in done.stderr
    )
    assert last_step('run') == 4
    train(path, work_dir='run', resume=True)
    assert json.loads(Path('run/metrics.json').read_text())['mIoU'] > 0


def test_a_used_work_dir_is_refused(config, capsys):
    train(config(), work_dir='run', resume=True)
    assert 'starts afresh' in capsys.readouterr().out
    before = {path: path.read_bytes() for path in Path('run').glob('*.p*')}
    with pytest.raises(UserError, match='--resume'):
        train(config(changes={'train_cfg.max_iters': 2}), work_dir='run')
    with pytest.raises(UserError, match='max_iters is 12, and was 8'):
        train(config(changes={'train_cfg.max_iters': 12}), work_dir='run', resume=True)
    assert before == {path: path.read_bytes() for path in Path('run').glob('*.p*')}
    with (
        sole_writer(Path('run')),
        pytest.raises(UserError, match='Another'),
        sole_writer(Path('run'), patience=0),
    ):
        pass
