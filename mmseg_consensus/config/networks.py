"""The model part of a folder recipe: a network on a named backbone, or on a checkpoint's."""

import copy
import importlib.util
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmseg.registry import MODELS

from ..checkpoints.file import read_checkpoint
from ..checkpoints.sources import CONFIGS, locate
from ..checkpoints.stored_config import stored_config
from ..errors import UserError, building_model
from ..models.timm_backbone import INSTALL_TIMM

NETWORKS = ('nanet', 'cfnet')
_RESNETS = {f'resnet{depth}': depth for depth in (18, 34, 50, 101, 152)}
_WITH_UNITS = ('ConsensusResNet', 'ConsensusTimm')
_CONVNEXT_T = 27.8e6  # parameters


def network_config(
    network: str, backbone: str | None, load_from: str | Path | None
) -> tuple[dict[str, Any], str]:
    """A config with no data and no class count, and the reason for its backbone."""
    cfg = Config.fromfile(CONFIGS / '_base_' / 'models' / f'{network}_timm.py').to_dict()
    model, (trained, path) = cfg['model'], _trained_model(load_from)
    if torch.cuda.is_available():
        model['decode_head']['channels'] = 256
    if trained:
        if backbone is not None:
            raise UserError(f'The backbone is that of {path}, in load_from: leave out --backbone.')
        _inherit(model, trained)
        reason = f'it is the backbone of {path.name}'
    elif backbone is not None:
        _name_backbone(model, backbone)
        reason = 'you named it'
    elif load_from is None and importlib.util.find_spec('timm'):
        reason = 'it is the default; --backbone NAME changes it'
    else:
        _name_backbone(model, 'resnet50' if torch.cuda.is_available() else 'resnet18')
        reason = (
            f'{path.name} names no backbone; --backbone NAME does'
            if load_from
            else f'timm is not installed; `{INSTALL_TIMM}` gives the more accurate ConvNeXt-T'
        )
    if model['backbone']['type'] != 'ConsensusTimm':
        cfg['optim_wrapper']['optimizer']['lr'] = 0.01
        cfg['optim_wrapper']['paramwise_cfg'] = dict(custom_keys=dict(backbone=dict(lr_mult=0.2)))
    return cfg, reason


def _trained_model(load_from: str | Path | None) -> tuple[dict, Path]:
    if load_from is None:
        return {}, Path()
    path = locate(load_from)
    checkpoint = read_checkpoint(path)
    has_config = 'cfg' in checkpoint['meta']
    return stored_config(checkpoint, path).to_dict()['model'] if has_config else {}, path


def _name_backbone(model: dict, name: str) -> None:
    """Our ResNets go by timm's names with no tag, and take timm's weights."""
    if name in _RESNETS:
        weights = dict(type='Pretrained', checkpoint=f'hf://timm/{name}.a1_in1k')
        del model['backbone']['name']
        model['backbone'].update(type='ConsensusResNet', depth=_RESNETS[name], init_cfg=weights)
    else:
        model['backbone']['name'] = name


def _inherit(model: dict, trained: dict) -> None:
    """Takes the backbone, the normalisation, and the heads if they are of this network."""
    units = model['backbone'].get('stage_plugins')
    model['backbone'] = trained['backbone']
    if 'neck' in trained:
        model['neck'] = trained['neck']
    stated = trained.get('data_preprocessor') or {}
    model['data_preprocessor'].update(
        {key: stated[key] for key in ('mean', 'std', 'bgr_to_rgb') if key in stated}
    )
    head = trained['decode_head']
    if isinstance(head, dict) and head['type'] == model['decode_head']['type']:
        model['decode_head'] = head
        auxiliary = trained.get('auxiliary_head') or {}
        if 'auxiliary_head' in model and auxiliary.get('type') == 'CFHead':
            model['auxiliary_head'].update(auxiliary)
    elif units and model['backbone']['type'] in _WITH_UNITS:
        model['backbone']['stage_plugins'] = units
    elif units:
        model['decode_head']['ict'] = {}


def backbone_name(model: dict) -> str:
    backbone = model['backbone']
    if backbone['type'] == 'ConsensusResNet':
        return f'resnet{backbone["depth"]}'
    return backbone.get('name', backbone['type'])


def backbone_cost(model: dict, options: dict[str, Any]) -> float:
    """The backbone's size beside ConvNeXt-T's, which stands in for the time that it takes."""
    cfg = Config(dict(model=copy.deepcopy(model)))
    cfg.merge_from_dict({k: v for k, v in options.items() if k.startswith('model.backbone')})
    with building_model():
        weights = MODELS.build(cfg.model.backbone).named_parameters()
    return sum(w.numel() for key, w in weights if not key.startswith('units.')) / _CONVNEXT_T
