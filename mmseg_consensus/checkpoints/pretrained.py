"""`init_weights` with pretrained files loaded safely, and checked to cover their module.

Backbones such as Swin convert keys as they load, so we let each load for itself, through a scheme
of ours in MMEngine's loader, and watch which of its weights arrive.
"""

import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmengine.runner.checkpoint import CheckpointLoader
from torch import nn

from ..errors import UserError, listing
from ..models import ConsensusTimm
from .file import read_checkpoint
from .sources import locate
from .weights import unit_prefixes

_SCHEME = 'consensus://'
# What segmentation adds to a classifier: Swin's output norms, and deformable offsets.
_ADDED = re.compile(r'^norm\d\.|\.conv_offset\.')


@CheckpointLoader.register_scheme(prefixes=[_SCHEME, 'hf://'], force=True)
def load_from_anywhere(source: str, map_location: Any = None) -> dict:
    return read_checkpoint(locate(source.removeprefix(_SCHEME)))


def _record(
    arrived: set[str], name: str, layer: nn.Module, state: dict, prefix: str, *_: Any
) -> None:
    for key, weight in layer.named_parameters(recurse=False):
        if prefix + key in state and state[prefix + key].shape == weight.shape:
            arrived.add(f'{name}.{key}'.lstrip('.'))


@contextmanager
def checked_pretraining(model: nn.Module, *, skip: bool) -> Iterator[None]:
    """Wraps `model.init_weights()`. With `skip`, nothing is fetched: a checkpoint will follow."""
    watched, handles = [], []
    for owner, module in model.named_modules():
        if skip and isinstance(module, ConsensusTimm):
            module.pretrained = False
        init = getattr(module, 'init_cfg', None)
        for cfg in init if isinstance(init, list) else [init]:
            if not cfg or not str(cfg.get('type')).startswith('Pretrained'):
                continue
            if skip:
                module.init_cfg = module.pretrained = None  # type: ignore[assignment]
                continue
            arrived: set[str] = set()
            watched.append((owner or 'the model', module, cfg['checkpoint'], arrived))
            cfg['checkpoint'] = _SCHEME + str(cfg['checkpoint'])
            for name, layer in module.named_modules():
                hook = functools.partial(_record, arrived, name)
                handles.append(layer._register_load_state_dict_pre_hook(hook, with_module=True))
    yield
    for handle in handles:
        handle.remove()
    for owner, module, source, arrived in watched:
        new = unit_prefixes(module)
        missed = [
            key
            for key, _ in module.named_parameters()
            if key not in arrived and not key.startswith(new) and not _ADDED.search(key)
        ]
        if missed:
            raise UserError(f'{source} has no weights that fit these in {owner}:{listing(missed)}')
