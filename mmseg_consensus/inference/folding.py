"""Folding each BN into the convolution before it, for prediction."""

import copy
import itertools
from collections.abc import Iterator

from mmcv.cnn import ConvModule
from mmseg.models.backbones import HRNet, ResNet
from mmseg.models.backbones.resnet import BasicBlock, Bottleneck
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.fusion import fuse_conv_bn_weights

from .optimise import use_channels_last


def inference_copy(model: nn.Module) -> nn.Module:
    """A disposable copy for prediction, with each BN folded into its convolution.

    Make one for each evaluation: weight averaging swaps weights in ways that a cache would miss.
    """
    # The copy shares its tensors with the model, until folding replaces them.
    shared = {id(t): nn.Parameter(t.data, requires_grad=False) for t in model.parameters()}
    model = copy.deepcopy(model, shared)
    model.eval()
    for module in list(model.modules()):
        for method in ('forward', 'outputs'):  # compiled methods are bound to the original
            vars(module).pop(method, None)
        for conv, name in _conv_norm_pairs(module):
            norm = getattr(module, name)
            if type(conv) is nn.Conv2d and isinstance(norm, _BatchNorm):
                if norm.running_mean is None or norm.running_var is None:
                    continue
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight,
                    conv.bias,
                    norm.running_mean,
                    norm.running_var,
                    norm.eps,
                    norm.weight,
                    norm.bias,
                )
                setattr(module, name, nn.Identity())
    use_channels_last(model)
    return model


def _conv_norm_pairs(module: nn.Module) -> Iterator[tuple[nn.Module, str]]:
    """Each child, with the name of the one that alone reads it, in modules whose wiring we know."""
    if isinstance(module, ConvModule):
        if (
            module.with_norm
            and module.order[:2] == ('conv', 'norm')
            and not module.with_spectral_norm
        ):
            yield module.conv, module.norm_name
    elif type(module) is nn.Sequential:
        for (_, first), (name, _) in itertools.pairwise(list(module._modules.items())):
            if first is not None:
                yield first, name
    elif isinstance(module, BasicBlock | Bottleneck | HRNet | ResNet):
        for i in (1, 2, 3):
            if hasattr(module, f'norm{i}_name'):
                yield getattr(module, f'conv{i}'), getattr(module, f'norm{i}_name')
