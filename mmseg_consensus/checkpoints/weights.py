"""Putting a checkpoint's weights into a model, with no silent gaps."""

import math
import re
from pathlib import Path

from mmengine.model import BaseTTAModel, is_model_wrapper
from torch import Tensor, nn

from ..console import say
from ..errors import UserError, listing
from ..models.unit import ConsensusUnit
from ..ops.consensus import resample_table

_CLASSIFIER = re.compile(r'\.(conv_seg|conv_cate)\.(weight|bias)$')


def unwrap(model: nn.Module) -> nn.Module:
    """The segmentor inside distributed and test-time wrappers."""
    while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
        model = model.get_submodule('module')
    return model


def unit_prefixes(model: nn.Module) -> tuple[str, ...]:
    """The key prefixes of the plugins, which weights from a plain network cannot have."""
    prefixes = []
    for name, module in model.named_modules():
        if isinstance(module, ConsensusUnit) or name.split('.')[-2:-1] == ['units']:
            prefixes.append(f'{name}.')
        for i in (1, 2, 3):
            prefixes += [f'{name}.{n}.' for n in getattr(module, f'after_conv{i}_plugin_names', ())]
    return tuple(dict.fromkeys(prefixes))


def load_weights(model: nn.Module, checkpoint: dict, path: Path, *, purpose: str) -> None:
    """Loads every weight, or raises.

    Args:
        purpose: 'resume' needs an exact fit. 'test' passes over the auxiliary head. 'fine-tune'
            may also replace classifiers or a whole head, add units and resample CCT's table.
    """
    own = model.state_dict()
    given = {key.removeprefix('module.'): value for key, value in checkpoint['state_dict'].items()}
    if not all(isinstance(value, Tensor) for value in given.values()):
        raise UserError(f'{path} is not a checkpoint: its state_dict holds more than tensors.')
    if purpose == 'test':
        given = {
            key: value for key, value in given.items() if not key.startswith('auxiliary_head.')
        }
        given.update(
            {key: value for key, value in own.items() if key.startswith('auxiliary_head.')}
        )
    notes = _adapt(model, own, given) if purpose == 'fine-tune' else []
    given.update(
        {k: v for k, v in own.items() if k.endswith('num_batches_tracked') and k not in given}
    )

    faults = [f'{key} is missing' for key in own if key not in given]
    for key, value in given.items():
        if key not in own:
            faults.append(f'{key} is not in the model')
        elif value.shape != own[key].shape:
            faults.append(
                f'{key} is {tuple(value.shape)}, and {tuple(own[key].shape)} in the model'
            )
        elif not value.isfinite().all():
            faults.append(f'{key} is not finite')
    if faults:
        raise UserError(f'{path} does not fit the model:{listing(faults)}')
    model.load_state_dict(given)
    if purpose == 'fine-tune':
        say(f'Fine-tuning from {path}{listing(notes, most=len(notes))}')


def _adapt(model: nn.Module, own: dict[str, Tensor], given: dict[str, Tensor]) -> list[str]:
    """Fills `given` with the model's own start where fine-tuning allows it, and says where."""
    notes = []

    def under(state: dict[str, Tensor], prefix: str) -> set[str]:
        return {key for key in state if key.startswith(prefix)}

    def start_afresh(prefix: str, note: str) -> None:
        for key in under(given, prefix):
            del given[key]
        given.update({key: own[key] for key in under(own, prefix)})
        notes.append(f'{prefix.rstrip(".")}: {note}')

    for head in ('decode_head.', 'auxiliary_head.'):
        ours, theirs = (
            {key for key in under(state, head) if '.units.' not in key} for state in (own, given)
        )
        another_kind = ours - theirs and theirs - ours
        if another_kind or (head == 'auxiliary_head.' and bool(ours) != bool(theirs)):
            start_afresh(head, 'new, since the checkpoint has no such head' if ours else 'dropped')
    for prefix in unit_prefixes(model):
        if not under(given, prefix):
            start_afresh(prefix, 'a new unit')
    for key in sorted(own.keys() & given.keys()):
        old, new = given[key].shape, own[key].shape
        if old == new:
            continue
        if _CLASSIFIER.search(key) and old[1:] == new[1:]:
            start_afresh(key.rpartition('.')[0] + '.', f'new, for {new[0]} classes, not {old[0]}')
        elif key.endswith(('.table', '.table_bias')) and old[:2] == new[:2]:
            # CCT's gain follows its grid, so the table makes up for the change.
            scale = math.sqrt(old[2:].numel() / new[2:].numel())
            given[key] = resample_table(given[key].float(), new[2:]) * scale
            notes.append(f'{key}: resampled from {old[2]}x{old[3]} to {new[2]}x{new[3]}')
    return notes
