"""Ways to run a model faster that leave its function as it is."""

import torch
from torch import nn

from ..models.forms import settle_forms, warn_of_breaks
from ..models.head import ConsensusHead


def channels_last(model: nn.Module) -> nn.Module:
    """Lays out every convolution for speed, in place."""
    convs = [m for m in model.modules() if isinstance(m, nn.Conv2d)]
    for conv in () if any(map(_unsafe, convs)) else convs:
        conv.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model


def use_channels_last(model: nn.Module) -> None:
    """Only for a model with our heads, since some others call `view`."""
    if any(isinstance(m, ConsensusHead) for m in model.modules()):
        channels_last(model)


def _unsafe(conv: nn.Conv2d) -> bool:
    """In channels-last, oneDNN overruns a buffer in the weight gradient of such a convolution."""
    strided = conv.kernel_size == (1, 1) and conv.stride != (1, 1)
    return strided and conv.in_channels < 16 and conv.weight.requires_grad


def compile_core(model: nn.Module, **options: object) -> None:
    """Compiles the backbone and our heads. Data samples, losses and optimisers stay outside."""
    settle_forms(model)
    warn_of_breaks(model)
    targets = [(model.backbone, 'forward')]
    targets += [(m, 'outputs') for m in model.modules() if isinstance(m, ConsensusHead)]
    for module, method in targets:
        setattr(module, method, torch.compile(getattr(module, method), **options))  # type: ignore[call-overload]


def uncompile(model: nn.Module) -> None:
    """Undoes `compile_core`. In a copy of a model, compiled methods still run the original."""
    for module in model.modules():
        vars(module).pop('compiled_fast', None)
        for method in ('forward', 'outputs'):
            if hasattr(vars(module).get(method), '_torchdynamo_orig_callable'):
                delattr(module, method)


def half_precision(device: torch.device) -> torch.dtype:
    """bfloat16 where the device has it, else float16."""
    old_gpu = device.type == 'cuda' and torch.cuda.get_device_capability(device)[0] < 8
    return torch.float16 if old_gpu else torch.bfloat16
