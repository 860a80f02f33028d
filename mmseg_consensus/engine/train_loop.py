"""An iteration-based loop that stops safely and resumes exactly."""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine import dist
from mmengine.runner import IterBasedTrainLoop, Runner
from mmseg.registry import LOOPS

from ..console import Progress, log_swap, say
from ..errors import UserError
from .loading import STOP_SIGNALS, SeededDataset, batches, derive_seed, seed_cpu

VALIDATIONS = 5


def batch_size_per_process(own: int | None, total: int | None, processes: int) -> int:
    """A user's own `train_dataloader.batch_size`, or a share of the recipe's total."""
    if own is not None:
        return own
    if total is None:
        raise UserError('The config needs total_batch_size, or train_dataloader.batch_size.')
    if total % processes:
        raise UserError(
            f"The recipe's total_batch_size, {total}, cannot be shared among {processes} "
            'processes. Use a count that divides it, or set train_dataloader.batch_size.'
        )
    return total // processes


@contextmanager
def _norm_needs_two() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if 'more than 1 value per channel' not in str(error):
            raise
        raise UserError(
            'The model pools a map to one pixel before a BN, which cannot train on one picture. '
            'Give each process two pictures or more, in total_batch_size or '
            'train_dataloader.batch_size.'
        ) from None


@LOOPS.register_module()
class ConsensusTrainLoop(IterBasedTrainLoop):
    """Takes `IterBasedTrainLoop`'s arguments. It needs `ConsensusRunner`.

    Every step is seeded by its number, so that a checkpoint needs no random state.

    Args:
        val_interval: The steps between validations. `None` gives five, whatever `max_iters` is.
        repeat_below: Pictures of a class that a smaller share of them holds are drawn more often.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: dict,
        max_iters: int,
        *,
        val_interval: int | None = 1000,
        repeat_below: float = 0.0,
        **kwargs: Any,
    ) -> None:
        sampler = dataloader['sampler']
        if sampler['type'] not in ('InfiniteSampler', 'DefaultSampler') or dataloader.get(
            'batch_sampler'
        ):
            raise UserError('train_dataloader needs InfiniteSampler: no other resumes exactly.')
        dataloader = dict(
            dataloader,
            dataset=SeededDataset(dataloader['dataset'], repeat_below),
            sampler=dict(type='SeekingSampler', shuffle=sampler.get('shuffle', True)),
            persistent_workers=False,  # `batches` ends them
        )
        log_swap(sampler['type'], 'SeekingSampler')
        val_interval = val_interval or math.ceil(max_iters / VALIDATIONS)
        super().__init__(runner, dataloader, max_iters, val_interval=val_interval, **kwargs)
        self.dataloader_iterator = None
        self.stop_signal = 0

    def run(self) -> torch.nn.Module:
        runner = self.runner
        runner.call_hook('before_train')
        runner.call_hook('before_train_epoch')
        shared = [runner.seed]
        dist.broadcast_object_list(shared)
        self.seed = shared[0]
        total = self.dataloader.batch_size * runner.world_size
        self.dataloader.sampler.seek(self._iter * total, seed=self.seed)
        say(f'Training for {self._max_iters} steps of {total} pictures, in {runner.work_dir}')
        progress = Progress('Step', self._max_iters, done=self._iter)
        losses = []
        with self._deferred_signals(), batches(self.dataloader) as data:
            if self._iter:  # the run may have died between its save and its validation
                self._validate_if_due()
            while self._iter < self._max_iters and not self.stop_training:
                runner.model.train()
                losses.append(self.run_iter(next(data)))
                if progress.due() or (progress.warming_up and len(losses) == 5):
                    progress.report(self._iter, f', loss {sum(losses) / len(losses):.3f}')
                    losses.clear()
                self._validate_if_due()
        runner.call_hook('after_train_epoch')
        runner.call_hook('after_train')
        return runner.model

    def run_iter(self, data_batch: Any) -> float:
        runner = self.runner
        seed = derive_seed(self.seed, 1, self._iter, runner.rank)
        seed_cpu(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(seed)
        runner.call_hook('before_train_iter', batch_idx=self._iter, data_batch=data_batch)
        with _norm_needs_two():
            outputs = runner.model.train_step(data_batch, optim_wrapper=runner.optim_wrapper)
        # One exchange settles both, so that all processes stop at the same step.
        state = torch.tensor([outputs['loss'].item(), bool(self.stop_signal)])
        dist.all_reduce(state)
        if not state[0].isfinite():
            raise UserError(
                f'The loss is {state[0]} at step {self._iter + 1}, so training has stopped. '
                f'Earlier checkpoints in {runner.work_dir} are kept. Try a lower learning rate.'
            )
        loss = state[0].item() / runner.world_size
        runner.history['loss'].append(loss)
        runner.call_hook(
            'after_train_iter', batch_idx=self._iter, data_batch=data_batch, outputs=outputs
        )
        self._iter += 1
        if (
            state[1]
            and runner.optim_wrapper._inner_count % runner.optim_wrapper._accumulative_counts == 0
        ):
            self.save_and_exit()
        return loss

    def _validate_if_due(self) -> None:
        self._decide_current_val_interval()
        due = self._iter % self.val_interval == 0 or self._iter == self._max_iters
        if due and self.runner.val_loop is not None and self._iter >= self.val_begin:
            self.runner.val_loop.run()

    def save_and_exit(self) -> None:
        hook = self.runner.checkpoint_hook
        if hook is not None:
            hook.save(self.runner, self._iter, dict(epoch=self._epoch, iter=self._iter))
            say(f'Stopped, and saved step {self._iter}. Add --resume to carry on.')
        dist.barrier()
        raise SystemExit(128 + (self.stop_signal or signal.SIGTERM))

    @contextmanager
    def _deferred_signals(self) -> Iterator[None]:
        def note(number: int, frame: object) -> None:
            self.stop_signal = number

        previous = {number: signal.signal(number, note) for number in STOP_SIGNALS}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
