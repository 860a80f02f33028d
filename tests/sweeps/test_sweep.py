"""Sweeps, from the shipped specs to killed and failed runs."""

import csv
import json
import os
import shutil
import signal
import statistics
from pathlib import Path

import pytest
import torch
from mmengine.dataset import pseudo_collate
from PIL import Image, ImageOps

from mmseg_consensus import UserError
from mmseg_consensus.apis.sweep import sweep
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.config.reading import build_model
from mmseg_consensus.datasets.checks import check_splits
from mmseg_consensus.datasets.configs import split_datasets
from mmseg_consensus.datasets.scenes import write_scenes
from mmseg_consensus.engine.eval_loops import check_class_count
from mmseg_consensus.sweeps.launch import slots
from mmseg_consensus.sweeps.spec import read_variants

from ..engine.test_runs import interrupt
from ..helpers import COMMAND, ROOT
from ..miniatures import miniature

SPECS = sorted(path.stem for path in (ROOT / 'configs/sweeps').glob('*net_*.py'))


def spec(base, **settings):
    Path('spec.py').write_text(
        ''.join(f'{k} = {v!r}\n' for k, v in dict(base=str(base), **settings).items())
    )
    return 'spec.py'


def results():
    with open('sweep/results.csv', encoding='utf-8-sig', newline='') as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize('name', SPECS)
def test_shipped_sweeps_run_on_resnet_18(name):
    base = f'{name[:5]}_r18_320x384_4k_camvid'
    table = sweep(
        name, base=base, dry_run=True, cfg_options={'model.data_preprocessor.size': (64, 64)}
    )
    assert len(table.splitlines()) >= 6


@pytest.mark.parametrize(
    ('name', 'rows'), [('camvid_cfnet', 4), ('camvid_nanet', 3), ('clothing', 10)]
)
def test_each_variant_of_the_studies_takes_a_step(name, rows, tmp_path):
    """In this process: the tests below cover launching."""
    data, options = miniature('camvid', tmp_path), {}
    if name == 'clothing':
        data, options = tmp_path / 'clothing', {'model.data_preprocessor.size': (64, 64)}
        write_scenes(data, train=2, val=1, size=(64, 64))
        (data / 'classes.txt').write_text('\n'.join('abcdefghijklmnopqrst'))
    variants = read_variants(name, base=None, data=data, options=options)
    assert len(variants) == rows
    splits = check_splits(split_datasets(variants[0].cfg), ['train', 'val'])
    batch = pseudo_collate([splits['train'].dataset[i] for i in (0, 1)])
    for variant in variants:
        model = build_model(variant.cfg).train()
        check_class_count(model, splits['val'].dataset)
        model.parse_losses(model(**model.data_preprocessor(batch, True), mode='loss'))[0].backward()
        assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)


@pytest.mark.parametrize(
    ('variant', 'cause'),
    [
        ({'model.decode_head.pool_sizes': [1, 3, 6, 8]}, "'a' and 'b' come out identical"),
        ({'model.decode_head.cr': False}, "variant 'b'.*Did you mean model.decode_head.cra"),
        ({'model.decode_head.softmax_axis': 'x'}, "variant 'b'.*softmax_axis"),
        ({'model.decode_head.num_classes': 3}, 'num_classes is 3'),
    ],
)
def test_nothing_trains_if_a_variant_is_wrong(variant, cause, config):
    with pytest.raises(UserError, match=cause):
        sweep(spec(config(), variants=dict(a={}, b=variant)), work_dir='sweep')
    assert not Path('sweep').exists()


def test_a_killed_sweep_carries_on_and_reports_a_failure(config):
    variants = {
        'base': {},
        '=1+1 | x': {'model.decode_head.cra': False},
        'explodes': {'optim_wrapper.optimizer.lr': 1e30},
    }
    path = spec(config(), variants=variants, seeds=[0, 1], paper={'base': 80.5})

    def finished():
        return sorted(Path('sweep').rglob('metrics.json'))

    interrupt(
        [*COMMAND, 'sweep', path, '--work-dir', 'sweep', '--jobs', '2'],
        signal.SIGKILL,
        when=finished,
    )
    first = finished()[0]
    written = first.stat().st_mtime_ns
    with pytest.raises(UserError, match='explodes, seed 1: see'):
        sweep(path, work_dir='sweep', jobs=2)
    assert first.stat().st_mtime_ns == written

    scores = [json.loads(file.read_text())['mIoU'] for file in finished() if 'base-' in str(file)]
    base, formula, failed = results()
    assert float(base['mIoU']) == pytest.approx(statistics.mean(scores), abs=0.006)
    assert (
        float(base['std']) == pytest.approx(statistics.stdev(scores), abs=0.006)
        and scores[0] != scores[1]
    )
    assert float(formula['difference']) == pytest.approx(
        float(formula['mIoU']) - float(base['mIoU']), abs=0.011
    )
    assert (formula['variant'], base["paper's mIoU"], failed['failed']) == (
        "'=1+1 | x",
        '80.5',
        '2',
    )
    assert r'| =1+1 \| x |' in Path('sweep/results.md').read_text()

    # A changed config is a new run, here on two processes, and the old results stay.
    sweep(
        spec(config(), variants=dict(base={'train_cfg.max_iters': 2})),
        work_dir='sweep',
        processes=2,
    )
    assert len(finished()) == 5 and results()[0]['runs'] == '1'


def test_a_sweep_fine_tunes_from_a_training_checkpoint(config, runs):
    common = {'load_from': str(runs['nanet'] / 'iter_40.pth')}
    sweep(spec(config(), common=common, variants=dict(base={})), work_dir='sweep')
    assert 'Fine-tuning from' in next(Path('sweep').rglob('output.log')).read_text()


def test_changed_masks_get_new_runs_and_finished_runs_keep_only_weights(config, scenes):
    shutil.copytree(scenes, 'data')
    path, mask = spec(config(), variants=dict(base={})), Path('data/masks/train/0003.png')
    original = mask.read_bytes()
    sweep(path, work_dir='sweep', data='data')
    first = results()[0]['mIoU']
    (checkpoint,) = Path('sweep').rglob('*.pth')
    assert 'optimizer' not in torch.load(checkpoint, weights_only=True)
    assert score(checkpoint.parent, split='val')['mIoU'] == float(first)

    ImageOps.flip(Image.open(mask)).save(mask)  # the same pixels of each class
    sweep(path, work_dir='sweep', data='data')
    assert results()[0]['mIoU'] != first
    mask.write_bytes(original)
    sweep(path, work_dir='sweep', data='data')
    assert results()[0]['mIoU'] == first and len(list(Path('sweep').rglob('metrics.json'))) == 2


def test_runs_are_spread_over_the_gpus():
    shares = slots(['0', '1', '4', '5', '7'], processes=2, jobs=1)
    assert [share['CUDA_VISIBLE_DEVICES'] for share in shares] == ['0,1', '4,5']


def test_a_slurm_run_saves_and_requeues_at_its_time_limit(config, tmp_path, monkeypatch):
    pytest.importorskip('submitit')
    scripts = dict(  # a cluster of one, which warns each process of the job once training starts
        sbatch='cp "$1" submitted.sh; export SLURM_JOB_ID=$$ SUBMITIT_EXECUTOR=slurm\n'
        '(sleep 1; setsid bash -c "trap : USR2; . submitted.sh" & job=$!\n'
        ' until grep -rqs "Step " sweep --include output.log; do sleep 0.05; done\n'
        ' kill -USR2 -- -$job) > job.txt 2>&1 & echo "Submitted batch job $$"',
        srun='while [[ $1 == --* ]]; do [[ $1 == --unbuffered ]] || shift; shift; done; exec "$@"',
        sacct='echo "JobID|State|NodeList"',
        scontrol='echo "$1" > scontrol.txt; (sleep 1; bash submitted.sh) > job.txt 2>&1 &',
    )
    for name, script in scripts.items():
        (tmp_path / name).write_text(f'#!/bin/bash\n{script}\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv('PATH', f'{tmp_path}:{os.environ["PATH"]}')
    base = config(changes={'train_cfg': dict(max_iters=40, val_interval=40)})
    sweep(spec(base, grid={'model.decode_head.cra': [False]}), work_dir='sweep', slurm='queue')
    assert '#SBATCH --partition=queue' in Path('submitted.sh').read_text()
    assert Path('scontrol.txt').read_text() == 'requeue\n'
    log = next(Path('sweep').rglob('output.log')).read_text()
    assert 'Stopped, and saved step' in log and 'Resuming from' in log
    assert [(row['variant'], row['runs']) for row in results()] == [('cra=False', '1')]
