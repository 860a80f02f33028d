"""Nodes that share no folder, file systems with no locks, and machines with no internet."""

import errno
import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from mmengine.runner.checkpoint import get_external_models

from mmseg_consensus.apis.train import train
from mmseg_consensus.checkpoints.sources import locate

from ..helpers import COMMAND, ROOT, assert_identical, free_port, run, weights


def on_two_nodes(*arguments):
    """Each node has its own current folder, and so its own work dir. Returns what they print."""
    env = os.environ | dict(PYTHON=sys.executable, NNODES='2', PORT=free_port())
    command = list(map(str, [ROOT / 'tools/dist_train.sh', *arguments, '--work-dir', 'run']))
    nodes = []
    for rank in '01':
        Path(rank).mkdir(exist_ok=True)
        with open(f'{rank}.txt', 'w') as log:
            own = env | dict(NODE_RANK=rank)
            nodes.append(subprocess.Popen(command, cwd=rank, env=own, stdout=log, stderr=log))
    try:
        codes = [node.wait(200) for node in nodes]
    finally:
        for node in nodes:
            node.terminate()
    printed = [Path(f'{rank}.txt').read_text() for rank in '01']
    assert codes == [0, 0], printed
    return printed


def test_nodes_that_share_no_folder_validate_and_resume(config):
    path = config(changes={'default_hooks.checkpoint.max_keep_ckpts': 2})
    Path('1/run').mkdir(parents=True)
    Path('1/run/.config.py.1.partial').touch()  # as if the first process were writing it
    first, second = on_two_nodes(path, 1)
    assert 'Validation at step 4' in first and 'Warning' not in first + second
    assert Path('1/run/.config.py.1.partial').exists() and not list(Path('1').rglob('*.pth'))
    Path('0/run/iter_8.pth').rename('unbroken.pth')
    assert 'Resuming from' in on_two_nodes(path, 1, '--resume')[0]
    assert_identical(weights('0/run/iter_8.pth'), weights('unbroken.pth'))


@pytest.mark.parametrize('code', ['ENOLCK', 'EOPNOTSUPP', 'ENOSYS'])
def test_a_file_system_with_no_locks(code, config, monkeypatch):
    def flock(*args):
        raise OSError(getattr(errno, code), code)

    monkeypatch.setattr(fcntl, 'flock', flock)
    Path('run').mkdir()
    Path('run/.lock').touch()  # a killed run's
    train(config(changes={'train_cfg.max_iters': 1}), work_dir='run', resume=True)
    assert Path('run/iter_1.pth').exists()


def test_openmmlab_weights_are_found_offline(tmp_path, monkeypatch):
    monkeypatch.setenv('TORCH_HOME', str(tmp_path / 'torch'))
    monkeypatch.setenv('MMENGINE_HOME', str(tmp_path / 'home'))
    monkeypatch.setattr(torch.hub, 'download_url_to_file', lambda *_: pytest.fail('it downloads'))
    url = get_external_models()['msra/hrnetv2_w48']
    cached, own = tmp_path / 'torch/hub/checkpoints' / Path(url).name, tmp_path / 'home/mine.pth'
    for file in (cached, own):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    (tmp_path / 'home/open_mmlab.json').write_text(json.dumps(dict(a='mine.pth', b=str(own))))
    assert locate('open-mmlab://msra/hrnetv2_w48') == locate(url) == cached
    assert locate('open-mmlab://a') == locate('open-mmlab://b') == own


def test_a_renamed_private_method_of_mmengine_stops_the_import():
    script = 'import mmengine.runner as r; del r.Runner._maybe_compile; import mmseg_consensus'
    done = run(sys.executable, '-c', script, check=False)
    assert 'ImportError: This MMEngine has no Runner._maybe_compile' in done.stderr


def test_an_mmcv_that_mmseg_refuses():
    Path('mmseg').mkdir()  # as mmsegmentation 1.2.2 is beside mmcv 2.2.0
    Path('mmseg/__init__.py').write_text("assert 0, 'MMCV==2.2.0 is used but incompatible'")
    done = run(*COMMAND, 'zoo', check=False)
    assert done.returncode == 1 and done.stderr.startswith('error: MMSegmentation does not fit')
    assert 'mmcv>=2.1.0,<2.2.0' in done.stderr


TWO_SPEEDS = """
import os, pathlib, sys
from mmseg_consensus.cli import main
from mmseg_consensus.engine import timing

timing.step_seconds = lambda *_: 3600 / (1 + int(os.environ['RANK']))
main(sys.argv[1:])
threads = [path.read_text() for path in pathlib.Path('/proc/self/task').glob('*/comm')]
assert not any('gloo' in name for name in threads), threads
"""


def test_processes_agree_on_minutes_and_leave_no_thread_to_abort_the_exit(config):
    Path('script.py').write_text(TWO_SPEEDS)
    path = config(changes={'default_hooks.checkpoint.interval': 50, 'train_cfg.val_interval': 8})
    launch = ['-m', 'torch.distributed.run', '--master_port', free_port(), '--nproc_per_node', 2]
    options = ['--launcher', 'pytorch', '--work-dir', 'run', '--minutes', 53 * 60]
    run(sys.executable, *launch, 'script.py', 'train', path, *options)
    assert Path('run/last_checkpoint').read_text().endswith('iter_50.pth')  # 95% of 53 hours
