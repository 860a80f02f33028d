"""Choosing a backbone, crop and schedule for a user's folder, as an ordinary config."""

import math
import os
import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import Config, init_default_scope

from ..checkpoints.file import read_checkpoint
from ..checkpoints.sources import CONFIGS, locate
from ..checkpoints.stored_config import stored_model
from ..datasets.checks import Split, check_splits
from ..datasets.configs import state_bits
from ..datasets.depth import BITS
from ..datasets.layout import folder_datasets
from ..datasets.pairs import files_by_name, read_lines
from ..datasets.pictures import KEEP_DEPTH
from ..errors import UserError
from ..files import write_text
from .reading import customise, read_config

NETWORKS = ('nanet', 'cfnet')
_HELD_OUT = 0.15
# Of the readings that keep both FCA and CRA, these did best in the study of docs/sweeps.md.
_READINGS = dict(cra='residual', softmax_axis='classes')


def folder_config(
    network: str,
    data: str | Path | None,
    work_dir: Path,
    *,
    resume: bool = False,
    options: dict[str, Any] | None = None,
) -> Config:
    """A config for `data`. The runner saves it as `config.py`, and a resumed run reads that."""
    saved = work_dir / 'config.py'
    if resume and saved.is_file():
        return customise(read_config(saved), data=data, options=options)
    if data is None:
        raise UserError(f'Give the folder to train {network} on: --data DIR.')
    init_default_scope('mmseg')
    datasets = folder_datasets(data)
    # The runner checks again, once val is held out, and tells what is odd then.
    checked = check_splits(datasets, list(datasets), tell=lambda line: None)['train']
    if 'val' not in datasets:
        datasets.update(_hold_out(datasets['train'], work_dir))
    state_bits(datasets['train'], checked.dataset.metainfo.get(BITS))
    cfg = _choose(network, datasets, checked)
    if network == 'nanet':
        cfg.model.decode_head.update(_readings((options or {}).get('load_from')))
    cfg = customise(cfg, options=options)
    if bits := _bits(cfg):  # `mmseg.apis.inference_model` builds no dataset that could tell it
        load = dict(type='LoadImageFromFile', color_type=KEEP_DEPTH)
        cfg.test_pipeline = [load, dict(type='ToEightBits', bits=bits), *cfg.test_pipeline[1:]]
    if os.environ.get('RANK', '0') == '0':
        print(_describe(network, cfg, checked, saved), flush=True)
    return cfg


def _readings(load_from: str | Path | None) -> dict[str, Any]:
    """How `NAHead` reads Eq. 6 and 10. Weights to fine-tune keep the way that they learnt."""
    if load_from is None:
        return _READINGS
    trained = stored_model(read_checkpoint(locate(load_from))).get('decode_head') or {}
    return {key: trained[key] for key in _READINGS if key in trained}


def _bits(cfg: Config) -> int | None:
    return cfg.train_dataloader.dataset.get('metainfo', {}).get(BITS)


def _hold_out(dataset: dict, work_dir: Path) -> dict[str, dict]:
    """Splits with a fixed seed, and records the names. A recorded split is never replaced."""
    folder = Path(dataset['data_root'], dataset['data_prefix']['img_path'])
    names = sorted(files_by_name(folder))
    if len(names) < 2:
        raise UserError(f'{folder} needs two pictures or more, so that one can be held out.')
    random.Random(0).shuffle(names)
    held = math.ceil(len(names) * _HELD_OUT)
    splits = {}
    for split, part in dict(train=sorted(names[held:]), val=sorted(names[:held])).items():
        path = (work_dir / 'splits' / f'{split}.txt').absolute()
        if path.exists() and read_lines(path) != part and any(work_dir.glob('*.pth')):
            raise UserError(f'{work_dir} holds a run: add --resume, or choose another --work-dir.')
        write_text(path, ''.join(f'{name}\n' for name in part))
        splits[split] = dict(dataset, ann_file=str(path))
    return splits


def class_weights(pixels: np.ndarray) -> list[float]:
    """Inverse square roots of the classes' shares, capped, and scaled to a mean of one a pixel."""
    shares = pixels / pixels.sum()
    weights = shares.clip(shares.max() / 100) ** -0.5
    return (weights / (weights * shares).sum()).round(2).tolist()


def _choose(network: str, datasets: dict[str, dict], train: Split) -> Config:
    gpu = torch.cuda.is_available()
    cfg = Config.fromfile(CONFIGS / '_base_' / 'models' / f'{network}_r18.py').to_dict()
    cfg.update(Config.fromfile(CONFIGS / '_base_' / 'tta.py').to_dict())
    classes = len(train.dataset.metainfo['classes'])
    width, height = np.median(train.sizes, axis=0)

    # One factor for all pictures keeps their relative scale, and lets a huge one be tiled.
    factor = round(min(math.sqrt((2**21 if gpu else 2**19) / (width * height)), 1.0), 2) or 0.01
    limits = (512, 512) if gpu else (256, 320)
    crop = tuple(
        int(np.clip(side * factor // 32 * 32, 64, limit))
        for side, limit in zip((height, width), limits)
    )
    batch = 16 if gpu else 4
    crops = len(train.sizes) * max(width * height * factor**2 / (crop[0] * crop[1]), 1)
    steps = int(
        np.clip(
            round(crops * (100 if gpu else 12) / batch, -2),
            *((1000, 40000) if gpu else (400, 4000)),
        )
    )

    model = cfg['model']
    model['data_preprocessor']['size'] = crop
    weights = class_weights(train.pixels[:classes])
    for head in filter(None, (model['decode_head'], model.get('auxiliary_head'))):
        head['num_classes'] = classes
        head.setdefault('loss_decode', dict(type='CrossEntropyLoss'))['class_weight'] = weights
    if network == 'cfnet':
        model['decode_head']['cct']['grid'] = (crop[0] // 32, crop[1] // 32)
    if gpu:
        model['backbone'].update(depth=50)
        model['backbone']['init_cfg']['checkpoint'] = 'hf://timm/resnet50.a1_in1k'
        model['decode_head'].update(in_channels=[256, 512, 1024, 2048], channels=256)
        if network == 'cfnet':
            model['auxiliary_head'].update(in_channels=1024)

    picture, mask, pack = (
        {'type': t} for t in ('LoadImageFromFile', 'LoadAnnotations', 'PackSegInputs')
    )
    augment = [
        dict(type='RandomRescale', ratio_range=(round(0.75 * factor, 4), round(1.5 * factor, 4))),
        dict(type='RandomCrop', crop_size=crop),
        dict(type='RandomFlip', prob=0.5),
        dict(type='PhotoMetricDistortion'),
    ]
    resize = [dict(type='Resize', scale_factor=factor, keep_ratio=True)] if factor < 1 else []
    cfg['test_pipeline'] = [picture, *resize, mask, pack]  # for `mmseg.apis.inference_model`
    for step in cfg['tta_pipeline'][1]['transforms'][0]:
        step['scale_factor'] *= factor
    cfg['train_dataloader'] = dict(
        num_workers=min((os.cpu_count() or 1) // 2, 8) if gpu else 0,
        sampler=dict(type='InfiniteSampler', shuffle=True),
        dataset=dict(datasets['train'], pipeline=[picture, mask, *augment, pack]),
    )
    for split in ('val', 'test'):
        cfg[f'{split}_evaluator'] = dict(type='IoUMetric')
        cfg[f'{split}_dataloader'] = dict(
            batch_size=1,
            num_workers=2 if gpu else 0,
            sampler=dict(type='DefaultSampler', shuffle=False),
            dataset=dict(datasets.get(split, datasets['val']), pipeline=cfg['test_pipeline']),
        )
    del cfg['optimizer']
    cfg['train_cfg'].update(max_iters=steps, val_interval=steps // 5)
    cfg['default_hooks']['checkpoint'].update(interval=min(steps // 5, 1000), max_keep_ckpts=1)
    native_bf16 = getattr(torch.cpu, '_is_avx512_bf16_supported', bool)()
    cfg.update(total_batch_size=batch, amp=gpu or native_bf16, randomness=dict(seed=0))
    return Config(cfg)


def _describe(network: str, cfg: Config, train: Split, saved: Path) -> str:
    crop = cfg.model.data_preprocessor.size
    factor = cfg.val_dataloader.dataset.pipeline[1].get('scale_factor', 1)
    batch = cfg.train_dataloader.get('batch_size') or cfg.total_batch_size
    held_out = cfg.val_dataloader.dataset.get('ann_file')
    return (
        f'Data:     {len(train.sizes)} pictures, {cfg.model.decode_head.num_classes} classes'
        + (f'; 16-bit pictures are read as {_bits(cfg)}-bit data' if _bits(cfg) else '')
        + (f'; {_HELD_OUT:.0%} are held out, and listed in {held_out}' if held_out else '')
        + f'\nModel:    {network} on ResNet-{cfg.model.backbone.depth}, with class weights\n'
        f'Crops:    {crop[0]}x{crop[1]}, from pictures at {factor:.0%} of their size\n'
        f'Schedule: {cfg.train_cfg.max_iters} steps of {batch} crops, '
        f'{cfg.optim_wrapper.optimizer.type} at {cfg.optim_wrapper.optimizer.lr}, '
        f'{"mixed precision" if cfg.amp else "float32"}\n'
        f'Config:   {saved} (edit it, and train from it)'
    )
