"""A network's parts, with the parameters and multiply-adds of each."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmengine import Config
from torch import Tensor, nn

from ..checkpoints.weights import unit_prefixes
from ..inference.folding import inference_copy
from ..inference.optimise import channels_last
from ..models import CCT, CFHead, NAHead
from ..models.forms import runs_fast
from .measure import Work, multiply_adds


class Part(NamedTuple):
    """A part of a network, with its multiply-adds as the paper writes it and as we run it."""

    name: str
    parameters: int
    literal: int
    executed: int
    work: Work


def _weights(*modules: nn.Module | None) -> int:
    layers = [layer for module in filter(None, modules) for layer in module.modules()]
    return sum(layer.weight.numel() for layer in layers if isinstance(layer, nn.Conv2d))


def _literal_head(head: NAHead | CFHead, pixels: int) -> int:
    """Multiply-adds on the upsampled concatenation, without the head's units."""
    if isinstance(head, CFHead):
        return pixels * _weights(head.bottleneck, head.conv_seg)
    if not head.with_context:
        return pixels * _weights(head)
    classes, width = head.num_classes, head.attention_channels
    on_classes = _weights(*(getattr(head, f'pc{i}', None) for i in (1, 2, 3, 4)))
    samples = sum(size**2 for size in head.pool_sizes) or pixels
    total = pixels * (_weights(head) - on_classes) + classes * on_classes
    total += samples * classes * head.channels + 2 * pixels * classes * width  # Eq. 3, 5 and 7
    return total + head.with_cra * width**2 * (classes + pixels)  # Eq. 8 and 10


def _literal_extra(unit: nn.Module, x: Tensor) -> int:
    """What building CCT's N x N matrix would add."""
    if not (isinstance(unit, CCT) and runs_fast(unit)):
        return 0
    positions, depth = x[0, 0].numel(), unit.table.shape[1]
    return positions**2 * (depth + unit.width) - positions * unit.width * (2 * depth + 1)


def _run_head(head: nn.Module, features: Sequence[Tensor]) -> Tensor:
    first, *later = head if isinstance(head, nn.ModuleList) else [head]
    return functools.reduce(lambda out, stage: stage(features, out), later, first(features))


def _tuned(model: Any, device: torch.device) -> Any:
    """Any network gets the folding and the layout that ours get, so that latencies compare."""
    fast: Any = channels_last(inference_copy(model).to(device))
    try:
        _run_head(fast.decode_head, fast.extract_feat(torch.zeros(1, 3, 64, 64, device=device)))
    except (AssertionError, RuntimeError):  # such as from a `view` that the layout does not allow
        return inference_copy(model).to(device)
    return fast


@torch.no_grad()
def parts(model: Any, size: Sequence[int], device: torch.device) -> list[Part]:
    """The backbone, the head, each one's units, and last the whole network, for one picture."""
    fast = _tuned(model, device)
    x = torch.randn(1, 3, *size, device=device)
    inputs: dict[str, Tensor] = {}
    handles = [
        fast.get_submodule(name).register_forward_pre_hook(
            lambda _, args, name=name: inputs.update({name: args[0]})
        )
        for name in (prefix[:-1] for prefix in unit_prefixes(fast))
    ]
    features = fast.extract_feat(x)
    logits = _run_head(fast.decode_head, features)
    for handle in handles:
        handle.remove()

    def part(name: str, work: Work, *owned: str, extra: int = 0) -> Part:
        work = torch.no_grad()(work)
        executed = multiply_adds(work, fast)
        count = sum(p.numel() for key, p in model.named_parameters() if key.startswith(owned))
        return Part(name, count, executed + extra, executed, work)

    units: dict[str, list[Part]] = dict(backbone=[], decode_head=[])
    for name, given in inputs.items():
        unit = fast.get_submodule(name)
        label = f'  of which {type(unit).__name__} ({name.partition(".")[2]})'
        work = functools.partial(unit, given)
        units[name.split('.')[0]].append(
            part(label, work, f'{name}.', extra=_literal_extra(unit, given))
        )
    extra = {owner: sum(p.literal - p.executed for p in found) for owner, found in units.items()}
    backbone = part(
        'backbone', lambda: fast.extract_feat(x), 'backbone.', 'neck.', extra=extra['backbone']
    )
    head = part(
        'head',
        lambda: _run_head(fast.decode_head, features),
        'decode_head.',
        extra=extra['decode_head'],
    )
    if isinstance(fast.decode_head, NAHead | CFHead) and runs_fast(fast.decode_head):
        hosted = sum(p.literal for p in units['decode_head'])
        head = head._replace(literal=_literal_head(fast.decode_head, logits[0, 0].numel()) + hosted)
    whole = Part(
        'whole',
        backbone.parameters + head.parameters,
        backbone.literal + head.literal,
        backbone.executed + head.executed,
        torch.no_grad()(lambda: _run_head(fast.decode_head, fast.extract_feat(x))),
    )
    return [backbone, *units['backbone'], head, *units['decode_head'], whole]


def crop_size(cfg: Config) -> tuple[int, int]:
    height, width = cfg.model.get('data_preprocessor', {}).get('size') or (512, 512)
    return height, width
