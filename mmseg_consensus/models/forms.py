"""Choosing between a module's two forms.

The plain form is the definition, and the one to read or change. The fast form gives the same
result by taking layers apart and reordering products, which holds only for the methods and the
kinds of layer that it was worked out from. So each call checks those first.
"""

import functools
import hashlib
import inspect
import re
from collections.abc import Iterable
from types import CodeType
from typing import Any

import torch
import torch._dynamo
from mmcv.cnn import ConvModule
from mmengine.dist import get_world_size
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..console import say, warn

_HOOKS = ('_forward_hooks', '_forward_pre_hooks', '_backward_hooks', '_backward_pre_hooks')
_ELEMENTWISE = (nn.Identity, nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.PReLU, nn.ELU, nn.GELU, nn.SiLU)
_NORMS = (_BatchNorm, nn.SyncBatchNorm, nn.GroupNorm)


def runs_fast(module: Any) -> bool:
    """Whether a head or unit takes its fast form. It says why not, unless `fast` is off."""
    if torch._dynamo.is_compiling() and hasattr(module, 'compiled_fast'):
        return module.compiled_fast
    return _checked(module)


def settle_forms(model: nn.Module) -> None:
    """Chooses each form for a compiler, whose graph the check would otherwise break."""
    for module in model.modules():
        if hasattr(module, 'obstacle'):
            module.compiled_fast = _checked(module)


def warn_of_breaks(model: nn.Module) -> None:
    """Says so if norms will exchange statistics, which a compiler cannot trace."""
    norms = sum(isinstance(m, nn.SyncBatchNorm) and m.training for m in model.modules())
    if norms and get_world_size() > 1:
        warn(
            f"--compile breaks the graph at each of the model's {norms} SyncBN layers, so it may "
            'gain little or nothing. Time some steps without it.'
        )


@torch._dynamo.disable
def _checked(module: Any) -> bool:
    if not module.fast:
        return False
    obstacle = module.obstacle()
    if obstacle is not None and obstacle != getattr(module, '_obstacle_said', None):
        module._obstacle_said = obstacle
        say(f'{type(module).__name__} runs in its plain form, since {obstacle}.')
    return obstacle is None


def overrides(module: object, owner: type, *methods: str) -> bool:
    """Whether a subclass, or the module itself, has replaced one of `owner`'s methods."""
    return any(
        getattr(getattr(module, name), '__func__', None) is not getattr(owner, name)
        for name in methods
    )


def hooked(layer: nn.Module) -> bool:
    """Whether anything but its class's `forward` runs when the layer is called."""
    return 'forward' in vars(layer) or any(
        getattr(layer, name) or getattr(nn.modules.module, f'_global{name}') for name in _HOOKS
    )


def stock(layer: nn.Module, *kinds: type[nn.Module]) -> bool:
    """Whether calling the layer runs the `forward` of one of these classes, and nothing else."""
    return any(type(layer).forward is kind.forward for kind in kinds) and not hooked(layer)


def ordinary_conv(conv: Any, *, pointwise: bool = True) -> bool:
    """Whether a layer is a dense convolution that keeps the map's size: 1x1, or any odd square."""
    if type(conv) is not nn.Conv2d or hooked(conv):
        return False
    side = 1 if pointwise else int(conv.weight.shape[2]) | 1
    return (
        tuple(map(int, conv.weight.shape[2:])) == (side, side)
        and conv.padding == (side // 2, side // 2)
        and conv.stride == conv.dilation == (1, 1)
        and (conv.groups, conv.padding_mode) == (1, 'zeros')
    )


def ordinary_block(block: Any, *, pointwise: bool = True) -> bool:
    """Whether a layer is an ordinary convolution, then at most a norm and an activation."""
    return (
        stock(block, ConvModule)
        and block.order == ('conv', 'norm', 'act')
        and not block.with_explicit_padding
        and ordinary_conv(block.conv, pointwise=pointwise)
        and (not block.with_norm or stock(block.norm, nn.Identity, *_NORMS))
        and (not block.with_activation or stock(block.activate, *_ELEMENTWISE))
    )


def changed_method(module: object, fingerprints: dict[str, str]) -> str | None:
    """Names the first method that a subclass overrides, or whose source has been edited."""
    for name, expected in fingerprints.items():
        if fingerprint(getattr(module, name)) != expected:
            return f'its method {name} has changed'
    return None


def changed_layer(checks: Iterable[tuple[str, bool]]) -> str | None:
    """Names the first layer that fails its check."""
    return next((f'{name} has changed or has a hook' for name, fits in checks if not fits), None)


def fingerprint(method: object) -> str | None:
    """Identifies a method's source, less its docstring, comments and white space."""
    code = getattr(method, '__code__', None)
    return code and _fingerprint(code)


@functools.cache
def _fingerprint(code: CodeType) -> str | None:
    try:
        source = inspect.getsource(code)
    except OSError:  # typed at a prompt
        return None
    return hashlib.sha256(re.sub(r'(?s:""".*?""")|#.*|\s', '', source).encode()).hexdigest()[:8]
