"""An ordinary config for a user's folder, from the choices that `plan.py` makes for it."""

import os
from pathlib import Path
from typing import Any

from mmengine import Config, init_default_scope

from ..checkpoints.sources import CONFIGS
from ..datasets.checks import check_splits
from ..datasets.configs import state_bits
from ..datasets.depth import BITS
from ..datasets.held_out import SHARE, hold_out
from ..datasets.layout import folder_datasets
from ..datasets.pictures import KEEP_DEPTH
from ..datasets.traits import measure
from ..errors import UserError
from .description import describe
from .networks import backbone_cost, backbone_name, network_config
from .plan import FOCUS, REPEAT_BELOW, Plan, budget
from .reading import customise, read_config

_HEADS = dict(nanet='NAHead', cfnet='CFHead')


def folder_config(
    network: str,
    data: str | Path | None,
    work_dir: Path,
    *,
    backbone: str | None = None,
    resume: bool = False,
    options: dict[str, Any] | None = None,
) -> Config:
    """A config for `data`. The runner saves it as `config.py`, and a resumed run reads that."""
    saved = work_dir / 'config.py'
    if resume and saved.is_file():
        cfg = customise(read_config(saved), data=data, options=options)
        _check_same_network(cfg, network, backbone, work_dir)
        return cfg
    if data is None:
        raise UserError(f'Give the folder to train {network} on: --data DIR.')
    init_default_scope('mmseg')
    datasets = folder_datasets(data)
    options = options or {}
    settings, reason = network_config(network, backbone, options.get('load_from'))
    cost = backbone_cost(settings['model'], options)
    # The runner checks again, once val is held out, and tells what is odd then.
    checked = check_splits(datasets, list(datasets), tell=lambda line: None)['train']
    if 'val' not in datasets:
        datasets.update(hold_out(datasets['train'], work_dir))
    state_bits(datasets['train'], checked.dataset.metainfo.get(BITS))
    plan = Plan(measure(checked), budget(), cost=cost)
    _fit_model(settings['model'], plan)
    _add_data(settings, datasets, plan)
    _add_schedule(settings, plan)
    chosen = Config(settings)
    cfg = customise(chosen, options=options)
    if bits := _bits(cfg):  # `mmseg.apis.inference_model` builds no dataset that could tell it
        load = dict(type='LoadImageFromFile', color_type=KEEP_DEPTH)
        cfg.test_pipeline = [load, dict(type='ToEightBits', bits=bits), *cfg.test_pipeline[1:]]
    if os.environ.get('RANK', '0') == '0':
        choices = describe(chosen, cfg, dict(plan.reasons, Backbone=reason))
        last = f'Config:   {saved} (edit it, and train from it)'
        print(_data_line(plan, cfg), *choices, last, sep='\n', flush=True)
    return cfg


def _check_same_network(cfg: Config, network: str, backbone: str | None, work_dir: Path) -> None:
    head, own = cfg.model.decode_head.type, backbone_name(cfg.model)
    if head in _HEADS.values() and (head != _HEADS[network] or backbone not in (None, own)):
        raise UserError(
            f'{work_dir} holds a run of {head} on {own}, which cannot resume as {network} on '
            f'{backbone or own}. Choose another --work-dir.'
        )


def _bits(cfg: Config) -> int | None:
    return cfg.train_dataloader.dataset.get('metainfo', {}).get(BITS)


def _fit_model(model: dict, plan: Plan) -> None:
    model['data_preprocessor']['size'] = plan.crop
    head, backbone = model['decode_head'], model['backbone']
    for one in filter(None, (head, model.get('auxiliary_head'))):
        one['num_classes'] = len(plan.traits.classes)
        one.pop('out_channels', None)
    head['dice_weight'] = 1.0
    if head.get('cct') is not None:
        head['cct']['grid'] = (plan.crop[0] // 32, plan.crop[1] // 32)
    if backbone['type'] == 'ConsensusTimm':
        backbone['frozen_stages'] = plan.budget.frozen_stages


def _add_data(cfg: dict, datasets: dict[str, dict], plan: Plan) -> None:
    picture, mask, pack = (
        {'type': t} for t in ('LoadImageFromFile', 'LoadAnnotations', 'PackSegInputs')
    )
    window = dict(
        type='RandomWindow',
        crop_size=plan.crop,
        ratio_range=(round(plan.factor * 0.7, 4), round(plan.factor * 1.35, 4)),
        focus=FOCUS,
        class_odds=plan.class_odds,
        turn=plan.turn,
    )
    flip = dict(type='RandomFlip', prob=0.5 * plan.flip)
    augment = [window, flip, dict(type='PhotoMetricDistortion')]
    resize = [dict(type='Resize', scale_factor=plan.factor, keep_ratio=True)] * (plan.factor != 1)
    cfg['test_pipeline'] = [picture, *resize, mask, pack]  # for `mmseg.apis.inference_model`
    cfg.update(Config.fromfile(CONFIGS / '_base_' / 'tta.py').to_dict())
    scales, flips = cfg['tta_pipeline'][1]['transforms'][:2]
    scales[:] = [dict(scales[0], scale_factor=round(plan.factor * r, 4)) for r in (0.75, 1, 1.25)]
    del flips[2 if plan.flip else 1 :]

    workers = min((os.cpu_count() or 1) // 2, 8) if plan.budget.device == 'a GPU' else 0
    cfg['train_dataloader'] = dict(
        num_workers=workers,
        sampler=dict(type='InfiniteSampler', shuffle=True),
        dataset=dict(datasets['train'], pipeline=[picture, mask, *augment, pack]),
    )
    for split in ('val', 'test'):
        cfg[f'{split}_evaluator'] = dict(type='IoUMetric', iou_metrics=['mIoU', 'mDice'])
        cfg[f'{split}_dataloader'] = dict(
            batch_size=1,
            num_workers=min(workers, 2),
            sampler=dict(type='DefaultSampler', shuffle=False),
            dataset=dict(datasets.get(split, datasets['val']), pipeline=cfg['test_pipeline']),
        )


def _add_schedule(cfg: dict, plan: Plan) -> None:
    del cfg['optimizer']
    cfg['train_cfg'] = dict(
        type='ConsensusTrainLoop',
        max_iters=plan.steps,
        val_interval=None,
        repeat_below=REPEAT_BELOW,
    )
    cfg['val_cfg'] = dict(type='PreviewValLoop', pictures=plan.preview)
    cfg['default_hooks']['norms'] = dict(type='FreezeNormsHook')
    cfg['default_hooks']['checkpoint'].update(interval=min(plan.steps // 5, 1000), max_keep_ckpts=1)
    cfg.update(total_batch_size=plan.batch, amp=plan.budget.amp, randomness=dict(seed=0))


def _data_line(plan: Plan, cfg: Config) -> str:
    held_out = cfg.val_dataloader.dataset.get('ann_file')
    return (
        f'Data:     {plan.traits.pictures} pictures, {len(plan.traits.classes)} classes'
        + (f'; 16-bit pictures are read as {_bits(cfg)}-bit data' if _bits(cfg) else '')
        + (f'; {SHARE:.0%} are held out, and listed in {held_out}' if held_out else '')
    )
