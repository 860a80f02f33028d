"""The launch scripts, and our configs in stock MMSeg's own tools."""

import json
import os
import sys
from pathlib import Path

import mmseg
import numpy as np
import pytest
from PIL import Image

from mmseg_consensus.apis.test import test as score
from mmseg_consensus.apis.train import train
from mmseg_consensus.cli import build_parser

from ..helpers import COMMAND, ROOT, free_port, run
from ..miniatures import miniature

STOCK = Path(mmseg.__file__).parent / '.mim' / 'tools'
CITYSCAPES = ROOT / 'configs/nanet/nanet_hr48_512x1024_160k_cityscapes.py'


def test_the_paper_config_on_two_processes(tmp_path):
    data = miniature('cityscapes', tmp_path / 'my data')
    sizes = [f'{split}_dataloader.dataset.pipeline.1.scale=(128,64)' for split in ('val', 'test')]
    done = run(
        *(ROOT / 'tools/dist_train.sh', CITYSCAPES, 2, '--data', data, '--work-dir', 'my run'),
        *('--cfg-options', 'model.pretrained=None', 'train_cfg.max_iters=2', *sizes),
        'model.data_preprocessor.size=(64,64)',
        'train_dataloader.dataset.pipeline.2.scale=(128,64)',
        'train_dataloader.dataset.pipeline.3.crop_size=(64,64)',
        env=dict(PORT=free_port()),
    )
    assert '2 steps of 8 pictures' in done.stdout and 'Validation at step 2' in done.stdout
    assert len(json.loads(Path('my run/metrics.json').read_text())['IoU']) == 19


def test_cityscapes_output_and_score_agree_with_the_official_scripts(tmp_path):
    official = pytest.importorskip('cityscapesscripts.evaluation.evalPixelLevelSemanticLabeling')

    data = miniature('cityscapes', tmp_path)
    name = 'nanet_hr48_512x1024_160k_cityscapes-trainval'
    pipeline = {
        f'{split}_dataloader.dataset.pipeline.1.scale': (128, 64) for split in ('val', 'test')
    }
    model = {
        'model.pretrained': None,
        'model.backbone': dict(
            _delete_=True, type='ResNet', depth=18, stem_channels=8, base_channels=8
        ),
        'model.decode_head': dict(in_channels=[8, 16, 32, 64], channels=8),
        'model.data_preprocessor.size': (64, 64),
    }
    crops = {
        f'train_dataloader.dataset.datasets.{i}.pipeline.{step}': value
        for i in (0, 1)
        for step, value in (('2.scale', (128, 64)), ('3.crop_size', (64, 64)))
    }
    options = pipeline | model
    runner = train(
        name, data=data, work_dir='run', cfg_options=options | crops | {'train_cfg.max_iters': 20}
    )
    assert len(runner.train_dataloader.dataset) == 6
    score(name, 'run', data=data, out='server', cfg_options=options)
    assert len(list(Path('server').glob('berlin_*_leftImg8bit.png'))) == 3

    ours = score(name, 'run', data=data, split='val', cfg_options=options)
    on_val = {'test_dataloader.dataset.data_prefix.img_path': 'leftImg8bit/val'}
    score(name, 'run', data=data, out='val', cfg_options=options | on_val)
    predictions = sorted(Path('val').glob('*.png'))
    assert len(np.unique(Image.open(predictions[0]))) > 1
    official.args.evalInstLevelScore = official.args.JSONOutput = False
    official.args.quiet, official.args.exportFile = True, str(tmp_path / 'official.json')
    truths = sorted(data.glob('gtFine/val/*/*_labelIds.png'))
    theirs = official.evaluateImgLists(
        *(list(map(str, p)) for p in (predictions, truths)), official.args
    )
    assert ours['mIoU'] == pytest.approx(100 * theirs['averageScoreClasses'], abs=0.005)


def test_slurm_script(config, tmp_path):
    srun = tmp_path / 'srun'  # starts two tasks on this machine
    srun.write_text(
        '#!/bin/bash\necho "$@" > srun.txt; shift 2; while [[ $1 == --* ]]; do shift; done\n'
        'export SLURM_NTASKS=2; SLURM_PROCID=1 "$@" & SLURM_PROCID=0 "$@" && wait $!\n'
    )
    srun.chmod(0o755)
    env = dict(
        PATH=f'{tmp_path}:{os.environ["PATH"]}',
        GPUS='2',
        MASTER_ADDR='127.0.0.1',
        MASTER_PORT=free_port(),
    )
    run(ROOT / 'tools/slurm_train.sh', 'queue', 'job', config(), '--work-dir', 'my run', env=env)
    assert '-p queue --job-name=job' in Path('srun.txt').read_text()
    assert Path('my run/iter_8.pth').exists()


def test_an_error_stops_every_process(config):
    path = config(changes={'total_batch_size': 3})
    done = run(ROOT / 'tools/dist_train.sh', path, 2, env=dict(PORT=free_port()), check=False)
    assert done.returncode and 'cannot be shared among 2 processes' in done.stderr


def test_stock_tools(config, runs):
    path = config('cfnet')
    run(sys.executable, STOCK / 'train.py', path, '--work-dir', 'run')
    run(sys.executable, STOCK / 'test.py', path, 'run/iter_8.pth', '--work-dir', 'stock', '--tta')
    score(path, 'run/iter_8.pth', tta=True, work_dir='ours')
    score(
        path, 'run/iter_8.pth', tta=True, work_dir='logits', cfg_options={'test_cfg.logits': True}
    )
    stock, ours, by_logits = (
        json.loads(Path(f, 'metrics.json').read_text()) for f in ('stock', 'ours', 'logits')
    )
    assert stock == ours and ours['mIoU'] == pytest.approx(by_logits['mIoU'], abs=0.02)
    wrong = run(sys.executable, STOCK / 'test.py', path, runs['nanet'] / 'iter_40.pth', check=False)
    assert wrong.returncode and 'does not fit the model' in wrong.stderr


def test_output_is_calm(config):
    done = run(*COMMAND, 'train', config())
    assert (
        done.stderr == ''
        and done.stdout.startswith('Training for 8 steps')
        and ' left\n' in done.stdout
    )
    failed = run(*COMMAND, 'test', 'nowhere', check=False)
    assert failed.returncode == 1 and len(failed.stderr.splitlines()) == 1


def test_each_help_has_an_example_that_parses():
    parser = build_parser()
    for name, command in parser._subparsers._group_actions[0].choices.items():
        example = command.format_help().rpartition('example:\n')[2].split()
        assert parser.parse_args(example[1:]).command == name
