"""What each of the papers' modules adds to a trained model: its val mIoU without that module.

A module is knocked out by replacing its output with that output's mean over the val pictures.
Zeroing it would also shift the input of every later layer, and overstate its worth.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from ..checkpoints.weights import unit_prefixes
from ..console import Progress
from ..inference.segmenter import Segmenter
from ..models import NAHead
from .metric import ExactIoUMetric

Hooks = dict[nn.Module, Callable[[nn.Module, tuple, Tensor], Tensor | None]]


class _Mean:
    """The running mean of a layer's output, or of what a residual unit adds to its input.

    Args:
        over: The axes to average, the batch's first.
    """

    def __init__(self, over: tuple[int, ...], *, residual: bool = False) -> None:
        self.over, self.residual = over, residual
        self.total: Any = 0
        self.count = 0

    def record(self, layer: nn.Module, inputs: tuple, output: Tensor) -> None:
        part = output - inputs[0] if self.residual else output
        self.total += len(part) * part.double().mean(self.over, keepdim=True)
        self.count += len(part)

    def replace(self, layer: nn.Module, inputs: tuple, output: Tensor) -> Tensor:
        rest = inputs[0] if self.residual else torch.zeros_like(output)
        return rest + (self.total / self.count).to(output)


def _means(model: nn.Module) -> Iterator[tuple[str, dict[nn.Module, _Mean]]]:
    """Each knock-out's name, and the layers that it replaces."""
    units = {}
    for prefix in unit_prefixes(model):
        unit = model.get_submodule(prefix[:-1])
        units[unit] = _Mean((0, 2, 3), residual=True)
        yield f'{type(unit).__name__} ({prefix[:-1]})', {unit: units[unit]}
    if len(units) > 1:
        yield 'All of these', units
    head = model.decode_head
    if isinstance(head, NAHead) and head.with_context:
        context = {head.taps['f_cnt']: _Mean((0,))}
        attention = {head.taps['f_sa']: _Mean((0, 2, 3))}
        yield 'CCE (one context for all pictures)', context
        yield 'FCA (the same attention at every pixel)', attention
        if head.with_cra:
            yield 'CRA (one matrix for all pictures)', {head.taps['f_ca']: _Mean((0,))}
        yield 'CCE, FCA and CRA', context | attention


def knockouts(segmenter: Segmenter, dataset: Any) -> dict[str, float] | None:
    """The mIoU with nothing knocked out, then with each module. `None` if the model has none."""
    model = segmenter.labeller.model
    means = dict(_means(model))
    if not means:
        return None
    recording: Hooks = {layer: m.record for group in means.values() for layer, m in group.items()}
    passes = {'Nothing': recording}
    for name, group in means.items():
        passes[name] = {layer: mean.replace for layer, mean in group.items()}
    if isinstance(head := model.decode_head, NAHead):
        passes['All but f_cate'] = {head: lambda _, inputs, __: head.outputs(*inputs)[1]}

    progress = Progress('Scoring', len(passes) * len(dataset))
    scores: dict[str, float] = {}
    for name, hooks in passes.items():
        metric = ExactIoUMetric()
        metric.dataset_meta = dataset.metainfo
        with ExitStack() as stack:
            for layer, hook in hooks.items():
                stack.enter_context(layer.register_forward_hook(hook))
            for i in range(len(dataset)):
                item = dataset[i]
                sample = item['data_samples']
                labels = segmenter.labeller([item['inputs']], [sample.metainfo])
                metric.process({}, [dict(sample.to_dict(), pred_sem_seg=dict(data=labels))])
                if progress.due():
                    progress.report(len(scores) * len(dataset) + i + 1)
        scores[name] = metric.compute_metrics(metric.results)['mIoU']
    return scores
