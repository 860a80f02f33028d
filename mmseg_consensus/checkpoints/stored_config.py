"""The config inside a checkpoint, read as data: it is parsed, never executed."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmengine import Config
from mmseg import registry

from ..datasets.configs import nodes, state_bits
from ..datasets.depth import BITS
from ..datasets.held_out import use_lists_in
from ..errors import UserError
from ..models.timm_backbone import is_timm_name

# All that testing and predicting need. Hooks, imports and the rest of a config are never used.
_KEPT = ('model', 'val_dataloader', 'test_dataloader', 'tta_pipeline')
# Settings that make a layer open another file, or the registry import a module.
_DROPPED = ('_scope_', 'init_cfg', 'pretrained', 'loss_decode', 'train_cfg', 'backend_args')
_PATHS = ('data_root', 'ann_file', 'img_path', 'seg_map_path', 'img_suffix', 'seg_map_suffix')
# The backbones that call timm, and the setting that names the model.
_TIMM = {'ConsensusTimm': 'name', 'TIMMBackbone': 'model_name'}
_TIMM_FILES = ('checkpoint_path', 'pretrained_cfg', 'pretrained_cfg_overlay', 'cache_dir')
_GIVE_CONFIG = 'Name a config that you trust with --config FILE (`config=` in Python).'
_REGISTRIES = (registry.MODELS, registry.DATASETS, registry.TRANSFORMS)


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Call(func=ast.Name(id='dict'), args=[], keywords=keywords):
            return {keyword.arg: _literal(keyword.value) for keyword in keywords}
        case ast.Call(func=ast.Name(id='dict'), args=[ast.Dict() as mapping], keywords=[]):
            return _literal(mapping)
        case ast.Dict(keys=keys, values=values):
            return {_literal(key): _literal(value) for key, value in zip(keys, values) if key}
        case ast.List(elts=items):
            return [_literal(item) for item in items]
        case ast.Tuple(elts=items):
            return tuple(_literal(item) for item in items)
        case ast.Name(id='inf' | 'nan' as name):
            return float(name)
    return ast.literal_eval(node)


def parse_config(text: str) -> dict[str, Any]:
    """The settings in a dumped config. Raises ValueError or SyntaxError on anything else."""
    settings = {}
    for statement in ast.parse(text).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                settings[name] = _literal(value)
            case _:
                raise ValueError(f'line {statement.lineno} is not a setting')
    return settings


def stored_settings(checkpoint: dict) -> dict[str, Any]:
    """The settings of its training, to read and not to build. Empty if there are none."""
    try:
        return parse_config(checkpoint['meta']['cfg'])
    except (KeyError, SyntaxError, TypeError, ValueError, RecursionError):
        return {}


def _registered(name: object) -> bool:
    """Unlike `Registry.get`, this never imports what a dotted name points at."""
    return isinstance(name, str) and any(
        name in table.module_dict or name in table.root.module_dict for table in _REGISTRIES
    )


def _references(value: Any) -> Iterator[str]:
    """Strings that a registered class might import or open, such as `resize_type='os.system'`."""
    if isinstance(value, dict):
        name = _TIMM.get(str(value.get('type')))
        if name and not is_timm_name(value.get(name)):  # such as 'hf-hub:owner/repository'
            yield str(value.get(name))
        value = [
            item
            for key, item in value.items()
            if key not in ('classes', name) and not (key in _PATHS and isinstance(item, str))
        ]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _references(item)
    elif isinstance(value, str) and '.' in value:
        yield value


def _trained_with(settings: dict[str, Any]) -> str:
    """A hint at the modules that the stored config imported, other than this package."""
    match settings.get('custom_imports'):
        case {'imports': list(names)} if own := [n for n in names if n != 'mmseg_consensus']:
            return f' It was trained with {", ".join(map(repr, own))}.'
    return ''


def stored_config(checkpoint: dict, path: Path) -> Config:
    """A config that rebuilds the checkpoint's model and tests it."""
    try:
        settings = parse_config(checkpoint['meta']['cfg'])
        kept = {key: settings[key] for key in _KEPT if settings.get(key)}
        for head in nodes(kept['model']):
            head.pop('sampler', None)
    except KeyError:
        raise UserError(f'{path} holds no config. {_GIVE_CONFIG}') from None
    except (SyntaxError, TypeError, ValueError, RecursionError) as error:
        raise UserError(
            f'{path} holds a config that is not plain data: {error}. {_GIVE_CONFIG}'
        ) from None
    for key in {'val_dataloader', 'test_dataloader'} & kept.keys():
        kept[key] = dict(dataset=kept[key]['dataset'])
    for node in nodes(kept):
        for key in _DROPPED:
            node.pop(key, None)
        if str(node.get('type')) in _TIMM:
            node['pretrained'] = False
            for key in _TIMM_FILES:
                node.pop(key, None)
        if 'type' in node and not _registered(node['type']):
            raise UserError(
                f'{path} names the type {node["type"]!r}, which is not registered. A checkpoint '
                'imports nothing by itself: add --import MODULE for the module that defines it '
                f'(`imports=` in Python), or --config FILE.{_trained_with(settings)}'
            )
    if text := next(_references(kept), None):
        raise UserError(
            f'{path} holds a config that is not plain data: it refers to {text!r}. {_GIVE_CONFIG}'
        )
    use_lists_in(path.parent, kept)
    for split in ('val', 'test'):
        if loader := kept.get(f'{split}_dataloader'):
            state_bits(loader['dataset'], (checkpoint['meta'].get('dataset_meta') or {}).get(BITS))
            loader.update(batch_size=1, num_workers=2)
            loader.update(sampler=dict(type='DefaultSampler', shuffle=False))
            kept[f'{split}_cfg'] = dict(type=f'{split.title()}Loop')
            kept[f'{split}_evaluator'] = dict(type='IoUMetric', iou_metrics=['mIoU', 'mDice'])
    hooks = dict(visualization=dict(type='SegVisualizationHook'))
    visualizer = dict(type='SegLocalVisualizer', vis_backends=[dict(type='LocalVisBackend')])
    kept.update(default_scope='mmseg', default_hooks=hooks, visualizer=visualizer)
    return Config(
        dict(kept, tta_model=dict(type='SegTTAModel'), log_processor=dict(by_epoch=False))
    )
