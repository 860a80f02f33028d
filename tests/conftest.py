import os

import pytest
import torch
from mmengine import Config, init_default_scope

from mmseg_consensus.apis.train import train
from mmseg_consensus.datasets.scenes import write_scenes

from .helpers import TINY, TINY_CFNET


@pytest.fixture(scope='session', autouse=True)
def private_home(tmp_path_factory):
    os.environ['XDG_CACHE_HOME'] = str(tmp_path_factory.mktemp('cache'))
    # One thread, here and in every command started, so that runs can be compared bit for bit.
    os.environ['OMP_NUM_THREADS'] = '1'
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    init_default_scope('mmseg')
    torch.manual_seed(0)


@pytest.fixture(scope='session')
def scenes(tmp_path_factory):
    root = tmp_path_factory.mktemp('data') / 'my scenes'
    write_scenes(root, train=12, val=5, size=(64, 96))
    return root


@pytest.fixture(scope='session')
def runs(scenes, tmp_path_factory):
    """A finished work dir for each network."""
    root = tmp_path_factory.mktemp('runs')
    longer = {
        'train_cfg': dict(max_iters=40, val_interval=20),
        'default_hooks.checkpoint.interval': 20,
    }
    for network, options in dict(nanet=TINY, cfnet=TINY_CFNET).items():
        train(network, data=scenes, work_dir=root / network, cfg_options=options | longer)
    return {network: root / network for network in ('nanet', 'cfnet')}


@pytest.fixture
def config(runs, tmp_path):
    """Writes a run's config again, with changes, as a user would."""

    def write(network='nanet', changes=None):
        cfg = Config.fromfile(runs[network] / 'config.py')
        cfg.merge_from_dict(
            {key: TINY[key] for key in ('train_cfg', 'default_hooks.checkpoint.interval')}
        )
        cfg.merge_from_dict(changes or {})
        cfg.pop('work_dir')
        path = tmp_path / f'{network}_config.py'
        cfg.dump(path)
        return path

    return write
