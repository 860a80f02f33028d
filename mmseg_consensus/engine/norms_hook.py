"""Ending a run with the statistics that the model will be used with."""

from typing import Any

from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS
from torch.nn.modules.batchnorm import _BatchNorm


@HOOKS.register_module()
class FreezeNormsHook(Hook):
    """Fixes every BN's statistics for the end of a run, while all weights go on learning.

    With a few crops in a batch, the running statistics are mostly those of the last batches, and
    the scores swing with them. This way the weights adapt to the statistics that are saved.

    Args:
        share: The part of the steps that run with fixed statistics.
    """

    def __init__(self, share: float = 0.25) -> None:
        self.share = share

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        first = runner.max_iters - int(runner.max_iters * self.share)
        if runner.iter < first:
            return
        for norm in runner.model.modules():
            if isinstance(norm, _BatchNorm):
                norm.eval()
                if runner.iter == first:  # without SyncBN, each process has its own statistics
                    for buffer in norm.buffers():
                        dist.broadcast(buffer)
