"""Every shipped config, and `--cfg-options`."""

import functools
import re

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from mmseg_consensus import UserError
from mmseg_consensus.apis.profile import profile
from mmseg_consensus.config.reading import build_model, customise, find_config, read_config
from mmseg_consensus.datasets.checks import check_splits
from mmseg_consensus.datasets.configs import leaves, split_datasets
from mmseg_consensus.engine.eval_loops import check_class_count
from mmseg_consensus.engine.train_loop import batch_size_per_process
from mmseg_consensus.models import CCT, ICT
from mmseg_consensus.profiling.parts import parts

from .. import literal
from ..helpers import ROOT, segmentor
from ..miniatures import miniature

NANET, CFNET = 'nanet_hr48_512x1024_160k_cityscapes', 'cfnet_r101-d8_769x769_80k_cityscapes'
NAMES = sorted(
    p.stem for d in ('nanet', 'cfnet', 'baselines') for p in (ROOT / 'configs' / d).glob('*.py')
)
shipped = functools.cache(read_config)


def skeleton(cfg):
    with torch.device('meta'):  # shapes only
        return build_model(cfg)


@pytest.mark.parametrize('name', NAMES)
def test_config_builds_and_reads_its_dataset(name, tmp_path):
    cfg = customise(shipped(name), data=miniature(name, tmp_path))
    model, datasets = skeleton(cfg), split_datasets(cfg)
    splits = check_splits(datasets, ['train', 'val'])
    check_class_count(model, splits['train'].dataset)
    classes, crop = model.num_classes, model.data_preprocessor.size
    assert f'_{crop[0]}x{crop[1]}_' in name
    assert [
        step.crop_size for step in leaves(datasets['train'])[0].pipeline if 'crop_size' in step
    ] == [crop]
    for split in splits.values():
        labels = split.dataset[1]['data_samples'].gt_sem_seg.data
        assert ((labels < classes) | (labels == 255)).all() and (labels < classes).any()
    for unit in model.modules():
        if isinstance(unit, CCT):
            stride = 8 if '-d8' in name else 32
            assert list(unit.table.shape[2:]) == [-(-side // stride) for side in crop]
    assert cfg.train_dataloader.batch_size is None
    for_a_cpu = '_r18_' in name or '_convnext-t_' in name
    assert cfg.total_batch_size % (4 if for_a_cpu else 8) == 0
    datasets['val'].pipeline = cfg.tta_pipeline
    views = check_splits(datasets, ['val'])['val'].dataset[0]['inputs']
    assert len(views) == 6 if '_convnext-t_' in name else len(views) >= 10


def size(module):
    return sum(p.numel() for p in module.parameters())


def test_nanet_has_the_reported_size():
    head = skeleton(shipped(NANET)).decode_head
    assert size(head) == pytest.approx(5.38e6, rel=0.01)
    with_pyconv = skeleton(customise(shipped(NANET), options={'model.decode_head.pyconv': True}))
    assert size(with_pyconv.decode_head) - size(head) == pytest.approx(0.5e6, abs=0.1e6)


def test_cfnet_has_one_of_each_unit():
    units = [
        (name, type(m))
        for name, m in skeleton(shipped(CFNET)).named_modules()
        if isinstance(m, ICT | CCT)
    ]
    assert units == [('backbone.units.ict', ICT), ('decode_head.units.cct', CCT)]


def test_the_ocrnet_baseline_is_stock_ocrnet():
    stock = 'mmseg::ocrnet/ocrnet_hr48_4xb2-160k_cityscapes-512x1024.py'
    ours, theirs = (
        skeleton(read_config(name)) for name in ('ocrnet_hr48_512x1024_160k_cityscapes', stock)
    )
    assert repr(ours) == repr(theirs)


def test_total_batch_size():
    assert [batch_size_per_process(None, 8, count) for count in (1, 2, 4, 8)] == [8, 4, 2, 1]
    assert batch_size_per_process(2, 8, 3) == 2
    with pytest.raises(UserError, match='among 3 processes'):
        batch_size_per_process(None, 8, 3)


def test_configs_are_found_by_name():
    assert find_config(f'configs/nanet/{NANET}.py') == find_config(NANET)
    with pytest.raises(UserError, match=f'Did you mean {NANET}'):
        find_config(NANET[:-1])
    with pytest.raises(UserError):
        find_config(f'my_configs/{NANET}.py')


@pytest.mark.parametrize(
    ('key', 'live'),
    [
        ('optim_wraper.optimizer.lr', 'optim_wrapper.optimizer.lr'),
        ('optimizer.lr', 'optim_wrapper.optimizer.lr'),
        ('optim_wrapper.optimizer.lrr', 'optim_wrapper.optimizer.lr'),
        ('test_cfg.mod', 'model.test_cfg.mode'),
        ('test_cfg.mode', 'model.test_cfg.mode'),
        ('model.test_cfg.mod', 'model.test_cfg.mode'),
        ('norm_cfg.type', 'model.backbone.norm_cfg.type'),
        ('data_root', 'train_dataloader.dataset.data_root'),
        ('model.decode_head.pool_size', 'model.decode_head.pool_sizes'),
        ('train_dataloader.batchsize', 'train_dataloader.batch_size'),
        ('train_cfg.max_iter', 'train_cfg.max_iters'),
        ('default_hooks.checkpoint.max_keep', 'default_hooks.checkpoint.max_keep_ckpts'),
        ('default_hooks.checkpont.interval', 'default_hooks.checkpoint.interval'),
        ('val_evaluator.ignore_idx', 'val_evaluator.ignore_index'),
        ('seed', 'randomness.seed'),
    ],
)
def test_dead_keys_are_refused(key, live):
    with pytest.raises(UserError, match=rf'Did you mean (.* )?{re.escape(live)}[ ?]'):
        customise(shipped(NANET), options={key: 1})


def test_real_new_keys_are_taken():
    options = {
        'model.decode_head.cra': False,
        'model.backbone.with_cp': True,
        'model.test_cfg.stride': (3, 3),
        'optim_wrapper.optimizer.nesterov': True,
        'optim_wrapper.accumulative_counts': 2,
        'optim_wrapper.paramwise_cfg.custom_keys.head.lr_mult': 10,
        'train_dataloader.pin_memory': True,
        'train_dataloader.dataset.indices': 4,
        'train_dataloader.dataset.pipeline.3.crop_size': (8, 8),
        'randomness.seed': 1,
        'find_unused_parameters': True,
        'custom_hooks': [dict(type='EMAHook')],
        'default_hooks.checkpoint.save_last': False,
        'val_dataloader.num_workers': 0,
    }
    cfg = customise(shipped(NANET), options=options)
    assert cfg.optim_wrapper.optimizer.nesterov and cfg.randomness.seed == 1
    assert (cfg.val_dataloader.num_workers, cfg.test_dataloader.num_workers) == (0, 4)


@pytest.mark.parametrize('network', ['nanet', 'cfnet'])
def test_profile_counts_the_literal_form(network):
    model = segmentor(
        network,
        head=dict(cct=dict(grid=(2, 2), global_net='conv1x1')) if network == 'cfnet' else {},
    )
    head = next(
        part for part in parts(model, (128, 160), torch.device('cpu')) if part.name == 'head'
    )
    features = model.extract_feat(torch.randn(1, 3, 128, 160))
    oracle = literal.na_head
    if network == 'cfnet':
        oracle = functools.partial(literal.cf_head, global_kind='conv1x1')
    with FlopCounterMode(display=False) as counter:
        oracle(model.decode_head, features)
    assert (head.literal, head.parameters) == (
        counter.get_total_flops() // 2,
        size(model.decode_head),
    )


def test_profile_prints_each_unit():
    table = profile('cfnet_r18_320x384_4k_camvid', size=(64, 64))
    assert re.findall(r'^\| +(?:of which )?(\w+)', table, re.M) == [
        'part',
        'backbone',
        'ICT',
        'head',
        'CCT',
        'whole',
    ]


def test_profile_takes_a_stock_head_with_several_outputs():
    table = profile('mmseg::danet/danet_r50-d8_4xb2-40k_cityscapes-512x1024.py', size=(32, 32))
    assert re.search(r'head +\| +23\.9\d', table)  # the NANet paper's Table 2 has 23.94 M
