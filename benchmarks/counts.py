"""Rows that are counted on the meta device, in a GPU's forms. They are counts, and not timings."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from mmseg.models import FCNHead
from torch import Tensor

from mmseg_consensus.inference.folding import inference_copy
from mmseg_consensus.inference.optimise import use_channels_last
from mmseg_consensus.models import CFHead
from mmseg_consensus.profiling.counts import Counts, count
from mmseg_consensus.profiling.measure import Work
from tests.helpers import samples

from .common import NANET, OCRNET, Setting, backward

META = Setting(torch.device('meta'), 1)


class Case(NamedTuple):
    name: str
    ours: Work
    peer: Work
    training: bool = False


def _networks(classes: int) -> tuple[Any, Any]:
    stages = {f'model.decode_head.{i}.num_classes': classes for i in (0, 1)}
    with META.device:
        ours = META.network(NANET, {'model.decode_head.num_classes': classes})[0]
        return ours, META.network(OCRNET, stages)[0]


def _maps(batch: int, size: tuple[int, int], layout: torch.memory_format) -> list[Tensor]:
    """HRNet-W48's output, laid out as the backbone that makes it is."""
    shapes = [(batch, 48 << i, size[0] // (4 << i), size[1] // (4 << i)) for i in range(4)]
    return [META.randn(*s).contiguous(memory_format=layout).requires_grad_() for s in shapes]


def head_training(batch: int, size: tuple[int, int], classes: int) -> Case:
    def step(model: Any, maps: list[Tensor]) -> None:
        losses = model._decode_head_forward_train(maps, truth)
        backward(model.parse_losses(losses)[0], model.decode_head, *maps)

    ours, peer = _networks(classes)
    use_channels_last(ours)
    truth = samples(META.labels(batch, size, classes))
    return Case(
        '`NAHead` training step, {}x{}x{}, {} classes'.format(batch, *size, classes),
        partial(step, ours.train(), _maps(batch, size, torch.channels_last)),
        partial(step, peer.train(), _maps(batch, size, torch.contiguous_format)),
        training=True,
    )


def head_inference(size: tuple[int, int], *, folded_peer: bool = False) -> Case:
    ours, peer = (model.decode_head for model in _networks(19))
    first, second = map(inference_copy, peer) if folded_peer else peer
    return Case(
        '`NAHead` inference, {}x{}{}'.format(*size, ", the peer's BN folded too" * folded_peer),
        partial(inference_copy(ours), _maps(1, size, torch.channels_last)),
        partial(lambda x: second(x, first(x)), _maps(1, size, torch.contiguous_format)),
    )


def loss(batch: int, size: tuple[int, int], classes: int) -> Case:
    def step(head: Any) -> None:
        backward(head.loss_by_feat(logits, truth)['loss_ce'], logits)

    logits = META.randn(batch, classes, size[0] // 4, size[1] // 4, grad=True)
    truth = samples(META.labels(batch, size, classes))
    ours, peer = (
        partial(step, kind(in_channels=1, channels=1, num_classes=classes))
        for kind in (CFHead, FCNHead)
    )
    name = 'Loss and accuracy, {}x{}x{}, {} classes'.format(batch, *size, classes)
    return Case(name, ours, peer, training=True)


def counted(row: Case) -> tuple[Counts, Counts]:
    """Ours, and the peer's."""
    with torch.set_grad_enabled(row.training):
        return count(row.ours), count(row.peer)


def table() -> Iterator[str]:
    yield 'Counted on the meta device in float32, and not timed. Each cell is ours; the peer.\n'
    yield '| Work | Operations | Moved (GB) | Peak (MB) | Multiply-adds (G) |'
    yield '|---|---:|---:|---:|---:|'
    for row in (
        head_training(1, (512, 1024), 19),  # one GPU's share of the paper's batch
        head_training(2, (512, 512), 150),
        head_inference((1024, 2048)),
        head_inference((1024, 2048), folded_peer=True),
        loss(2, (512, 1024), 19),
        loss(2, (512, 512), 150),
    ):
        formats = (1, 0), (1e9, 2), (1e6, 0), (1e9, 0)
        cells = [
            f'{ours / unit:.{digits}f}; {peer / unit:.{digits}f}'
            for ours, peer, (unit, digits) in zip(*counted(row), formats)
        ]
        yield f'| {row.name} | {" | ".join(cells)} |'
