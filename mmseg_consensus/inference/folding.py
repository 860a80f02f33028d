"""Folding each BN into the convolution before it, for prediction."""

import copy
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from mmcv.cnn import ConvModule
from mmseg.models.backbones import HRNet, ResNet
from mmseg.models.backbones.resnet import BasicBlock, Bottleneck
from mmseg.models.utils import Upsample
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.fusion import fuse_conv_bn_weights

from ..models import ConsensusResNet
from ..models.forms import hooked, overrides, stock
from .optimise import uncompile, use_channels_last

# In these, `conv1` is read by the first norm and by nothing else, and so on.
_NUMBERED = (BasicBlock, Bottleneck, ConsensusResNet, HRNet, ResNet)


def inference_copy(model: nn.Module) -> nn.Module:
    """A disposable copy for prediction, with each BN folded into its convolution.

    Make one for each evaluation: weight averaging swaps weights in ways that a cache would miss.
    """
    # The copy shares its tensors with the model, until folding replaces them.
    shared = {id(t): nn.Parameter(t.data, requires_grad=False) for t in model.parameters()}
    model = copy.deepcopy(model, shared)
    model.eval()
    uncompile(model)
    uses = Counter(layer for _, layer in model.named_modules(remove_duplicate=False))
    for module in list(model.modules()):
        for conv, name in _conv_norm_pairs(module):
            norm = getattr(module, name)
            if uses[conv] == uses[module] and _foldable(conv, norm):  # no other module reads it
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight,
                    conv.bias,
                    norm.running_mean,
                    norm.running_var,
                    norm.eps,
                    norm.weight,
                    norm.bias,
                )
                setattr(module, name, nn.Identity().eval())
        for name, layer in module._modules.items():
            module._modules[name] = _for_any_size(layer)
    use_channels_last(model)
    return model


def _for_any_size(layer: Any) -> Any:
    """MMSeg's `Upsample`, as in HRNet, would tie a traced graph to one size. Torch's does not."""
    if type(layer) is Upsample and not hooked(layer) and layer.scale_factor in (2, 4, 8, 16, 32):
        return nn.Upsample(None, layer.scale_factor, layer.mode, layer.align_corners)
    return layer


def _foldable(conv: nn.Module, norm: Any) -> bool:
    return (
        type(conv) is nn.Conv2d
        and not hooked(conv)
        and isinstance(norm, _BatchNorm)
        and stock(norm, _BatchNorm, nn.SyncBatchNorm)
        and norm.running_mean is not None
    )


def _conv_norm_pairs(module: Any) -> Iterator[tuple[Any, str]]:
    """Each child, with the name of the one that alone reads it, in modules whose wiring we know.

    A subclass with its own `forward`, such as ResNeSt's block, may be wired in any way.
    """
    if not overrides(module, ConvModule, 'forward'):
        if module.with_norm and module.order[:2] == ('conv', 'norm'):
            yield module.conv, module.norm_name
    elif not overrides(module, nn.Sequential, 'forward'):
        for (_, first), (name, _) in itertools.pairwise(list(module._modules.items())):
            yield first, name
    elif not all(overrides(module, kind, 'forward') for kind in _NUMBERED):
        for i in (1, 2, 3):
            if hasattr(module, f'norm{i}_name'):
                yield getattr(module, f'conv{i}'), getattr(module, f'norm{i}_name')
