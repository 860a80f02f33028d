"""Mixed precision for training: bfloat16 on CPUs and recent GPUs, else float16 with scaling."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from mmengine.optim import OptimWrapper
from mmseg.registry import OPTIM_WRAPPERS
from torch import nn

from ..errors import UserError
from ..inference.optimise import half_precision


@OPTIM_WRAPPERS.register_module()
class BFloat16OptimWrapper(OptimWrapper):
    """bfloat16 needs no loss scaling. MMEngine's `AmpOptimWrapper` refuses to run on a CPU."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        device = next(model.parameters()).device
        with super().optim_context(model), torch.autocast(device.type, torch.bfloat16):
            yield


def with_amp(optim_wrapper: dict, device: torch.device) -> dict:
    """An optimiser wrapper's config, turned to mixed precision."""
    kind = optim_wrapper.get('type', 'OptimWrapper')
    if kind in ('AmpOptimWrapper', 'BFloat16OptimWrapper'):
        return optim_wrapper
    if kind != 'OptimWrapper':
        raise UserError(f'--amp needs optim_wrapper.type=OptimWrapper, not {kind}.')
    if half_precision(device) is torch.bfloat16:
        return {**optim_wrapper, 'type': 'BFloat16OptimWrapper'}
    return {**optim_wrapper, 'type': 'AmpOptimWrapper', 'dtype': 'float16', 'loss_scale': 'dynamic'}
