"""Turning a time budget into a number of steps, by timing a throwaway copy of the model."""

import copy
import math
import time
from collections.abc import Callable
from typing import Any

import torch
from mmengine import dist
from mmengine.dataset import pseudo_collate
from mmengine.optim import build_optim_wrapper
from torch import nn

from ..checkpoints.weights import unwrap
from ..console import say
from ..errors import UserError
from ..inference.labeller import Labeller
from .train_loop import VALIDATIONS

_MARGIN = 0.95  # for saving checkpoints
_WORST = 6  # the pictures that the report labels again
_LEAST_STEPS = 50


def _seconds(job: Callable[[], Any], times: int) -> float:
    """The median of some runs, after one to warm up."""
    marks = []
    for _ in range(times + 1):
        job()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        marks.append(time.monotonic())
    return torch.tensor(marks, dtype=torch.float64).diff().median().item()


def step_seconds(model: nn.Module, optim_wrapper: dict, loader: dict) -> float:
    """A training step's time. Loading counts unless workers do it meanwhile."""
    model = copy.deepcopy(model).train()
    optimiser = build_optim_wrapper(model, copy.deepcopy(optim_wrapper))
    dataset, size = loader['dataset'], loader['batch_size']

    def load() -> dict:
        return pseudo_collate([dataset[i] for i in torch.randint(len(dataset), (size,)).tolist()])

    batch = load()
    step = _seconds(lambda: model.train_step(copy.deepcopy(batch), optimiser), 5)  # type: ignore[operator]
    loading, workers = _seconds(load, 3), loader.get('num_workers')
    return max(step, loading / workers) if workers else step + loading


@torch.no_grad()
def picture_seconds(model: nn.Module, dataset: Any) -> float:
    """The time to label one val picture."""
    batch, plain = pseudo_collate([dataset[len(dataset) // 2]]), copy.deepcopy(model).eval()
    if not Labeller.supports(plain):
        return _seconds(lambda: plain.val_step(copy.deepcopy(batch)), 1)  # type: ignore[operator]
    labeller = Labeller(plain)
    return _seconds(lambda: labeller(batch['inputs'], [batch['data_samples'][0].metainfo]), 1)


def pictures_to_score(train_cfg: dict, val_cfg: dict, total: int) -> int:
    """Over all of a run's validations."""
    interval = train_cfg.get('val_interval', 1000)
    validations = math.ceil(train_cfg['max_iters'] / interval) if interval else VALIDATIONS
    preview = val_cfg.get('pictures', total)
    return total + (validations - 1) * (preview if 2 * preview <= total else total)


def steps_within(deadline: float, *, step: float, scoring: float) -> int:
    """The same number in every process: the first one's."""
    left = (deadline - time.monotonic()) * _MARGIN
    shared = [int((left - scoring) / step), step, scoring]
    dist.broadcast_object_list(shared)
    steps, step, scoring = shared
    if steps < _LEAST_STEPS:
        raise UserError(
            f'--minutes leaves time for fewer than {_LEAST_STEPS} steps: a step takes '
            f'{step:.2f} s, and validation takes {scoring:.0f} s in all.'
        )
    return int(steps)


def stretch(train_cfg: dict, schedulers: list[dict] | dict | None, steps: int) -> None:
    """Makes a schedule end at `steps`. A warm-up keeps its length, and validation its count."""
    old = train_cfg['max_iters']
    train_cfg['max_iters'] = steps
    if interval := train_cfg.get('val_interval', 1000):
        train_cfg['val_interval'] = math.ceil(interval * steps / old)
    for scheduler in [schedulers] if isinstance(schedulers, dict) else schedulers or ():
        if scheduler.get('end') == old:
            scheduler['end'] = steps
        begin, end = scheduler.get('begin', 0), scheduler.get('end', steps)
        if begin >= steps or end > steps or {'milestones', 'T_max', 'step_size'} & set(scheduler):
            raise UserError(
                f'--minutes gives {steps} steps, which {scheduler["type"]} in param_scheduler '
                'cannot follow. Set train_cfg.max_iters and the scheduler yourself.'
            )


def size_schedule(runner: Any, deadline: float) -> None:
    """Sets the steps of a runner whose data is checked, and whose loops are not yet built."""
    if 'max_iters' not in runner.cfg.train_cfg:
        raise UserError('--minutes needs a schedule in steps, with train_cfg.max_iters.')
    model, scoring = unwrap(runner.model), 0.0
    with torch.random.fork_rng():  # the run equals one that is given the same steps outright
        step = step_seconds(model, runner.optim_wrapper, runner._train_dataloader)
        if runner._val_dataloader:
            dataset = runner._val_dataloader['dataset']
            pictures = pictures_to_score(runner._train_loop, runner._val_loop, len(dataset))
            scoring = picture_seconds(model, dataset) * (pictures / runner.world_size + _WORST)
    steps = steps_within(deadline, step=step, scoring=scoring)
    say(f'--minutes sets the length to {steps} steps of {step:.2f} s, beside validation.')
    stretch(runner.cfg.train_cfg, runner.cfg.get('param_scheduler'), steps)
    runner._train_loop = {**runner.cfg.train_cfg, 'type': runner._train_loop['type']}
    runner._train_loop.pop('by_epoch', None)
    runner.param_schedulers = runner.cfg.get('param_scheduler')
