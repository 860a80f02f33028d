"""MMEngine's runner, with guards around starting, saving and resuming."""

import contextlib
import copy
import itertools
import os
import subprocess
from pathlib import Path
from typing import Any

import torch
from mmengine import Config, dist
from mmengine.device import get_device
from mmengine.logging import MMLogger
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from mmengine.runner import BaseLoop, Runner
from mmseg.registry import RUNNERS
from torch import nn

from ..checkpoints.file import write_checkpoint
from ..checkpoints.pretrained import checked_pretraining
from ..checkpoints.weights import load_weights, unwrap
from ..console import calm, log_swap, say
from ..datasets.checks import check_splits
from ..datasets.configs import split_datasets
from ..datasets.held_out import TRAINED_ON, fingerprints, is_held_out
from ..errors import UserError, building_model
from ..files import sole_writer, write_text
from ..inference.optimise import compile_core, use_channels_last
from .allocator import keep_freed_memory
from .amp import with_amp
from .checkpoint_hook import AtomicCheckpointHook
from .eval_loops import check_class_count, check_class_order
from .start import Start, check_changes, checkpoint_to_resume, from_first_process, read_start
from .timing import size_schedule
from .train_loop import batch_size_per_process

_RUNS = itertools.count()
_LOOPS = {
    'train_cfg': ('IterBasedTrainLoop', 'ConsensusTrainLoop'),
    'val_cfg': ('ValLoop', 'ConsensusValLoop'),
    'test_cfg': ('TestLoop', 'ConsensusTestLoop'),
}


def _guarded(cfg: dict, stock: str, ours: str, swapped: dict[str, str]) -> dict:
    """A loop's or hook's config, with our type in place of the stock one."""
    if cfg.get('type', stock) != stock:
        return cfg
    swapped[stock] = ours
    return {**cfg, 'type': ours}


@RUNNERS.register_module()
class ConsensusRunner(Runner):
    """Runs any MMSeg config, with our loops and checkpoint hook in place of the stock ones.

    It reads two more top-level settings: `total_batch_size` and `amp`.
    """

    _resume: bool
    _start: Start | None = None
    deadline: float | None = None  # by `time.monotonic`; a new run is sized to end by then
    optim_wrapper: Any

    @classmethod
    def from_cfg(cls, cfg: Config) -> 'ConsensusRunner':
        cfg = copy.deepcopy(cfg)
        # MMEngine prints the config five times as it starts, and formatting it is slow.
        object.__setattr__(cfg, '_format_python_code', False)
        return super().from_cfg(cfg)

    def __init__(self, **kwargs: Any) -> None:
        swapped: dict[str, str] = {}
        for key, types in _LOOPS.items():
            loop = kwargs.get(key)
            # With no type, MMEngine picks the loop by `by_epoch`.
            if isinstance(loop, dict) and not loop.get('by_epoch'):
                loop = {k: v for k, v in loop.items() if k != 'by_epoch'}
                kwargs[key] = _guarded(loop, *types, swapped)
        hooks = dict(kwargs.get('default_hooks') or {})
        if (checkpoint := hooks.get('checkpoint', dict(interval=1))) is not None:
            hooks['checkpoint'] = _guarded(
                checkpoint, 'CheckpointHook', 'AtomicCheckpointHook', swapped
            )
        # Loggers and visualisers are global by name: a second run in one process needs its own.
        kwargs['experiment_name'] = f'{kwargs.get("experiment_name") or "run"}{next(_RUNS) or ""}'
        if isinstance(kwargs.get('visualizer'), dict):
            kwargs['visualizer'].pop('name', None)
        self.data_meta: dict[str, Any] = {}
        self.history: dict[str, Any] = dict(loss=[], mIoU={})
        super().__init__(**{**kwargs, 'default_hooks': hooks})
        for stock, ours in swapped.items():
            log_swap(stock, ours)

    @property
    def checkpoint_hook(self) -> AtomicCheckpointHook | None:
        return next((hook for hook in self.hooks if isinstance(hook, AtomicCheckpointHook)), None)

    def setup_env(self, env_cfg: dict) -> None:
        if self.distributed and get_device() == 'cpu' and not dist.is_distributed():
            if self.launcher == 'slurm':
                _rendezvous_from_slurm()
            torch.distributed.init_process_group('gloo')  # MMEngine would ask for a GPU
        super().setup_env(env_cfg)

    def build_logger(self, log_level: int | str = 'INFO', **kwargs: Any) -> MMLogger:
        logger = super().build_logger(log_level, **kwargs)
        if log_level != 'DEBUG':
            calm(logger)
        return logger

    def build_model(self, model: nn.Module | dict) -> nn.Module:
        with building_model():
            return super().build_model(model)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        use_channels_last(model)
        if not self.distributed or get_device() != 'cpu':
            return super().wrap_model(model_wrapper_cfg, model)
        return MMDistributedDataParallel(
            module=revert_sync_batchnorm(model),  # SyncBN needs GPUs
            broadcast_buffers=False,
            find_unused_parameters=self.cfg.get('find_unused_parameters', False),
        )

    def dump_config(self) -> None:
        """MMEngine calls this before we know whether the work dir is ours to write in."""

    def train(self) -> nn.Module:
        with sole_writer(Path(self.work_dir)) if self.rank == 0 else contextlib.nullcontext():
            self._choose_start()
            self._prepare()
            return super().train()

    def _choose_start(self) -> None:
        saved = self.checkpoint_hook.saved(self) if self.checkpoint_hook else []
        self._start = from_first_process(
            lambda: checkpoint_to_resume(self.cfg, saved, resume=self._resume)
        )
        self._resume = self._start is not None
        if self._start is not None:
            check_changes(self.cfg, self._start)

    def _prepare(self) -> None:
        if isinstance(self._train_loop, dict):
            self._prepare_data()
        if get_device() == 'cpu':
            keep_freed_memory()
        if self.cfg.get('amp'):
            self.optim_wrapper = with_amp(self.optim_wrapper, torch.device(get_device()))
        if self.deadline is not None and not self._resume:
            size_schedule(self, self.deadline)

    def _save_config(self) -> None:
        source = Path(self.cfg.filename or 'config.py')
        dumped = Path(self.work_dir, source.name).with_suffix('.py')
        if self.rank == 0 and not (self.cfg.filename and dumped.resolve() == source.resolve()):
            write_text(dumped, Config(dict(self.cfg.to_dict(), resume=False)).pretty_text)

    def _prepare_data(self) -> None:
        """Settles the batch size, and checks both splits at once."""
        loaders = dict(train=dict(self._train_dataloader))
        if self._val_dataloader:
            loaders['val'] = dict(self._val_dataloader)
        loaders['train']['batch_size'] = batch_size_per_process(
            loaders['train'].get('batch_size'), self.cfg.get('total_batch_size'), self.world_size
        )
        datasets = split_datasets(self.cfg)
        splits = check_splits(datasets, list(loaders))
        if is_held_out(datasets['train']):
            self.data_meta[TRAINED_ON] = fingerprints(splits['train'])
        for name, split in splits.items():
            check_class_count(self.model, split.dataset)
            setattr(self, f'_{name}_dataloader', dict(loaders[name], dataset=split.dataset))

    def _init_model_weights(self) -> None:
        with checked_pretraining(unwrap(self.model), skip=bool(self._resume or self._load_from)):
            super()._init_model_weights()

    def _maybe_compile(self, target: str) -> None:
        if options := self.cfg.get('compile'):
            compile_core(unwrap(self.model), **(options if isinstance(options, dict) else {}))

    def load_or_resume(self) -> None:
        if self._start is not None and not self._has_loaded:
            self._resume_from(*self._start)
            self._start = None  # frees its tensors
        elif self._load_from is not None and not self._has_loaded:
            self.load_checkpoint(self._load_from)
        if isinstance(self._train_loop, BaseLoop):  # training, and past every refusal
            self._save_config()

    def _load(self, path: Path, checkpoint: dict, purpose: str) -> None:
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        load_weights(unwrap(self.model), checkpoint, path, purpose=purpose)
        self._has_loaded = True

    def load_checkpoint(self, filename: str | Path) -> dict:
        start = from_first_process(lambda: read_start(filename))
        self._load(*start, 'fine-tune')
        return start.checkpoint

    def resume(self, filename: str | Path) -> None:
        start = from_first_process(lambda: read_start(filename))
        check_changes(self.cfg, start)
        self._resume_from(*start)

    def _resume_from(self, filename: Path, checkpoint: dict) -> None:
        self._load(filename, checkpoint, 'resume')
        if 'optimizer' not in checkpoint:
            raise UserError(f'{filename} has no optimiser state. Start from it with load_from.')
        meta, dataset = checkpoint['meta'], self.train_dataloader.dataset
        check_class_order(meta.get('dataset_meta', {}).get('classes') or (), dataset, filename)
        self.train_loop._epoch, self.train_loop._iter = meta['epoch'], meta['iter']
        self.set_randomness(**{**self._randomness_cfg, 'seed': meta['seed']})
        self.optim_wrapper.load_state_dict(checkpoint['optimizer'])
        for scheduler, state in zip(
            self.param_schedulers or (), checkpoint.get('param_schedulers', ())
        ):
            if state.get('end') != scheduler.end:  # `check_changes` needs a readable stored config
                raise UserError(
                    f'{filename} is from a schedule that ends at step {state.get("end")}, not '
                    f'{scheduler.end}. Resume with the same settings, '
                    'or start from it with load_from.'
                )
            scheduler.load_state_dict(state)
        self.history = meta.get('history', self.history)
        say(f'Resuming from {filename}')

    @dist.master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        *,
        save_optimizer: bool = True,
        save_param_scheduler: bool = True,
        meta: dict | None = None,
    ) -> None:
        """MMEngine's layout, in plain data only."""
        meta = dict(
            dict(epoch=self.epoch, iter=self.iter) | (meta or {}),
            cfg=self.cfg.pretty_text,
            seed=self.seed,
            batch_size=self.train_dataloader.batch_size * self.world_size,
            dataset_meta=self.train_dataloader.dataset.metainfo,
            history=self.history,
            **self.data_meta,
        )
        checkpoint: dict[str, Any] = dict(
            meta=meta,
            state_dict=unwrap(self.model).state_dict(),
            # Stock tools expect this key. The real one holds objects.
            message_hub=dict(log_scalars={}, runtime_info=dict(cfg=meta['cfg']), resumed_keys={}),
        )
        if save_optimizer:
            checkpoint['optimizer'] = self.optim_wrapper.state_dict()
        if save_param_scheduler and self.param_schedulers:
            checkpoint['param_schedulers'] = [s.state_dict() for s in self.param_schedulers]
        self.call_hook('before_save_checkpoint', checkpoint=checkpoint)
        write_checkpoint(checkpoint, Path(out_dir, filename))


def _rendezvous_from_slurm() -> None:
    environ = os.environ
    environ.update(RANK=environ['SLURM_PROCID'], WORLD_SIZE=environ['SLURM_NTASKS'])
    environ.setdefault('MASTER_PORT', '29500')
    if 'MASTER_ADDR' not in environ:
        command = ['scontrol', 'show', 'hostname', environ['SLURM_NODELIST']]
        environ['MASTER_ADDR'] = subprocess.check_output(command, text=True).split()[0]
