"""Where a run starts: afresh, from `load_from`, or from a checkpoint that it may resume."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mmengine import Config, dist

from ..checkpoints.file import read_checkpoint
from ..checkpoints.sources import locate
from ..checkpoints.stored_config import stored_settings
from ..config.differences import differences
from ..console import say
from ..errors import UserError, listing

T = TypeVar('T')
# The checkpoint's state would overwrite a change to these, or depends on them.
_FIXED = (
    *('optim_wrapper.optimizer', 'optim_wrapper.paramwise_cfg', 'optim_wrapper.constructor'),
    *('auto_scale_lr', 'param_scheduler', 'randomness.seed'),
    *('train_cfg.max_iters', 'train_cfg.max_epochs'),
)
_IDENTITY = (*_FIXED, 'model', 'train_dataloader.dataset', 'total_batch_size')
# These only say how a run was started.
_IGNORED = {'_scope_', 'init_cfg', 'launcher', 'load_from', 'pretrained', 'resume', 'work_dir'}


class Start(NamedTuple):
    path: Path
    checkpoint: dict


def from_first_process(job: Callable[[], T]) -> T:
    """The first process's result or error, in every process. Other nodes may lack its files."""
    outcome: list[Any] = [None]
    if dist.is_main_process():
        try:
            outcome = [job()]
        except UserError as error:
            outcome = [error]
    dist.broadcast_object_list(outcome)
    if isinstance(outcome[0], UserError):
        raise outcome[0]
    return outcome[0]


def read_start(source: str | Path) -> Start:
    path = locate(source)
    return Start(path, read_checkpoint(path))


def _changes(cfg: Config, checkpoint: dict) -> list[str]:
    """Each begins with the setting's key. There are none if the checkpoint stores no config."""
    stored = stored_settings(checkpoint)
    return list(differences(stored, cfg.to_dict(), ignore=_IGNORED)) if stored else []


def _is_own(cfg: Config, checkpoint: dict) -> bool:
    """Whether a checkpoint can be resumed, and is of this model, data and schedule."""
    complete = 'optimizer' in checkpoint and stored_settings(checkpoint)
    return bool(complete) and not any(c.startswith(_IDENTITY) for c in _changes(cfg, checkpoint))


def checkpoint_to_resume(cfg: Config, saved: list[Path], *, resume: bool) -> Start | None:
    """The last of the work dir's `saved` checkpoints, or else a `load_from` of the same run."""
    used = saved or sorted(Path(cfg.work_dir).glob('*.pth'))
    if used and not resume:
        raise UserError(
            f'{cfg.work_dir} already holds a run ({used[-1].name}). '
            'Add --resume to carry it on, or choose another --work-dir.'
        )
    if not resume:
        return None
    if saved:
        return read_start(saved[-1])
    if not cfg.get('load_from'):
        say(f'{cfg.work_dir} has nothing to resume, so the run starts afresh.')
        return None
    named = read_start(cfg.load_from)  # MMEngine's way to name the checkpoint to resume
    if _is_own(cfg, named.checkpoint):
        return named
    say(f'{cfg.work_dir} has nothing to resume, and {named.path} is from another run.')
    return None


def check_changes(cfg: Config, start: Start) -> None:
    """Refuses the changed settings that resuming would drop, and names those that it applies."""
    changes = _changes(cfg, start.checkpoint)
    if dropped := [change for change in changes if change.startswith(_FIXED)]:
        raise UserError(
            f'{start.path} cannot be resumed with these changes:{listing(dropped, most=20)}\n'
            'Undo them, or start a new run from it with load_from and another --work-dir.'
        )
    if changes:
        say(f'These changes apply from here on:{listing(changes, most=20)}')
