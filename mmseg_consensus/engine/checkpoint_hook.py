"""A checkpoint hook that writes first and prunes afterwards.

It takes its state from the folder, and stores no paths, so that a copied work dir is its own.
"""

from pathlib import Path

from mmengine.dist import master_only
from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from ..checkpoints.file import read_checkpoint
from ..checkpoints.sources import numbered_checkpoints
from ..errors import UserError
from ..files import write_text


@HOOKS.register_module()
class AtomicCheckpointHook(CheckpointHook):
    """Takes `CheckpointHook`'s arguments. It needs `ConsensusRunner`, and a local `out_dir`."""

    def folder(self, runner: Runner) -> Path:
        work_dir = Path(runner.work_dir)
        return work_dir if self.out_dir is None else Path(self.out_dir, work_dir.name)

    def saved(self, runner: Runner) -> list[Path]:
        """The checkpoints to resume from, oldest first."""
        return numbered_checkpoints(self.folder(runner), self.filename_tmpl)

    def _best_template(self, key: str) -> str:
        return f'best_{key}_{self.filename_tmpl}'.replace('/', '_')

    def best(self, runner: Runner) -> Path | None:
        """The best checkpoint by the first of `save_best`'s scores, if there is one."""
        key = self.key_indicators[0] if self.save_best else 'auto'
        found = numbered_checkpoints(self.folder(runner), self._best_template(key))
        return found[-1] if found else None

    @master_only  # another process could take the file that the first is writing
    def before_train(self, runner: Runner) -> None:
        for partial in self.folder(runner).glob('.*.partial'):  # left by a kill during a save
            partial.unlink(missing_ok=True)

    @master_only
    def save(self, runner: Runner, step: int, meta: dict) -> None:
        path = self.folder(runner) / self.filename_tmpl.format(step)
        runner.save_checkpoint(
            str(path.parent),
            path.name,
            save_optimizer=self.save_optimizer,
            save_param_scheduler=self.save_param_scheduler,
            meta=meta,
        )
        self.last_ckpt = str(path)
        write_text(Path(runner.work_dir, 'last_checkpoint'), str(path))  # for other tools
        if self.max_keep_ckpts > 0:
            saved = self.saved(runner)
            for old in saved[: saved.index(path) + 1][: -self.max_keep_ckpts]:
                old.unlink()

    _save_checkpoint_with_step = save

    @master_only
    def _save_best_checkpoint(self, runner: Runner, metrics: dict) -> None:
        if not self.save_best or getattr(runner.val_loop, 'partial', False):
            return
        if 'auto' in self.key_indicators:
            self._init_rule(self.rules, [next(iter(metrics))])
        for key in self.key_indicators:
            if key not in metrics:
                raise UserError(f'save_best is {key!r}, but val gives only {", ".join(metrics)}.')
            template = self._best_template(key)
            earlier = numbered_checkpoints(self.folder(runner), template)
            best = read_checkpoint(earlier[-1])['meta'].get('best_score') if earlier else None
            if isinstance(best, float) and not self.is_better_than[key](metrics[key], best):
                keep = earlier[-1]
            else:
                step = runner.epoch if self.by_epoch else runner.iter
                keep = self.folder(runner) / template.format(step)
                meta = dict(epoch=runner.epoch, iter=runner.iter, best_score=float(metrics[key]))
                runner.save_checkpoint(
                    str(keep.parent),
                    keep.name,
                    save_optimizer=False,
                    save_param_scheduler=False,
                    meta=dict(meta, report=getattr(runner.val_loop, 'report', None)),
                )
                self.best_ckpt_path = str(keep)
            for old in set(earlier) - {keep}:
                old.unlink()
