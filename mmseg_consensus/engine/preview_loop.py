"""Validation that leaves a short run its time for training."""

from typing import Any

import numpy as np
from mmengine.runner import BaseLoop, Runner
from mmseg.registry import LOOPS

from .eval_loops import ConsensusValLoop


@LOOPS.register_module()
class PreviewValLoop(ConsensusValLoop):
    """Scores a spread of val's pictures while the run goes on, and all of them at its end.

    A preview is on the curve, but cannot make a checkpoint the best one.

    Args:
        pictures: A preview's size. A val split of under twice as many is always scored whole.
        **kwargs: `ConsensusValLoop`'s arguments.
    """

    def __init__(self, runner: Runner, dataloader: dict, pictures: int, **kwargs: Any) -> None:
        super().__init__(runner, dataloader, **kwargs)
        self.whole = self.preview = self.dataloader
        dataset = self.whole.dataset
        if 2 * pictures <= len(dataset):
            spread = np.linspace(0, len(dataset), pictures, endpoint=False).astype(int)
            subset = dataset.get_subset(spread.tolist())
            self.preview = runner.build_dataloader(
                dict(dataloader, dataset=subset, persistent_workers=False), seed=runner.seed
            )

    def run(self) -> dict[str, float]:
        runner = self.runner
        early = isinstance(runner._train_loop, BaseLoop) and runner.iter < runner.max_iters
        self.dataloader = self.preview if early else self.whole
        return super().run()

    def finish(self, metrics: dict[str, float], label: str) -> dict[str, float]:
        if self.partial:
            label += f', on {len(self.preview.dataset)} of {len(self.whole.dataset)} pictures'
        return super().finish(metrics, label)

    @property
    def partial(self) -> bool:
        """Whether the last run was a preview."""
        return self.dataloader is not self.whole
