"""An optimiser whose rate follows the backbone, and whose step is one fused call for each rate."""

from typing import Any

import torch
from mmengine.device import get_device
from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper
from mmseg.registry import OPTIM_WRAPPER_CONSTRUCTORS
from torch import nn

from ..checkpoints.weights import unwrap


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class ConsensusOptimConstructor(DefaultOptimWrapperConstructor):
    """Reads MMEngine's `paramwise_cfg`. Unless that names the backbone, its `lr_mult` applies."""

    optimizer_cfg: dict
    paramwise_cfg: dict

    def __call__(self, model: nn.Module) -> OptimWrapper:
        keys = dict(self.paramwise_cfg.get('custom_keys') or {})
        lr_mult = getattr(unwrap(model).backbone, 'lr_mult', None)
        if lr_mult and 'backbone' not in keys:
            keys.setdefault('backbone.net', dict(lr_mult=lr_mult))
        self.paramwise_cfg = {**self.paramwise_cfg, 'custom_keys': keys}
        can_fuse = get_device() == 'cuda' or (get_device() == 'cpu' and torch.__version__ >= '2.4')
        optimizer = self.optimizer_cfg
        if can_fuse and optimizer['type'] in ('Adam', 'AdamW') and not optimizer.get('foreach'):
            self.optimizer_cfg = {'fused': True, **optimizer}
        return super().__call__(model)

    def add_params(
        self, params: list[dict], module: nn.Module, prefix: str = '', **kwargs: Any
    ) -> None:
        """MMEngine makes a group of each tensor. Those with equal settings are joined."""
        super().add_params(params, module, prefix, **kwargs)
        if not prefix:
            joined: dict[str, dict] = {}
            for group in params:
                tensors = group.pop('params')
                joined.setdefault(repr(group), {**group, 'params': []})['params'] += tensors
            params[:] = joined.values()
