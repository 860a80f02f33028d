"""Comparing the settings that are about to run with those that a checkpoint was trained with.

Weights are checked as they load. That cannot catch a switch that has none, such as `softmax_axis`.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..checkpoints.stored_config import stored_settings
from ..console import warn
from ..errors import listing
from .signatures import defaults

# These bear on training, speed or the test protocol, and not on what the network computes.
_HARMLESS = {
    *('_scope_', 'auxiliary_head', 'category_loss_weight', 'drop_path_rate', 'dropout_ratio'),
    *('fast', 'frozen_stages', 'ignore_index', 'init_cfg', 'loss_decode', 'norm_eval'),
    *('pretrained', 'requires_grad', 'sampler', 'seg_pad_val', 'size', 'test_cfg', 'train_cfg'),
    *('with_cp', 'zero_init_residual'),
}


def differences(
    trained: Any, given: Any, path: Sequence[str] = (), *, ignore: set[str]
) -> Iterator[str]:
    """A line for each setting that differs, which begins with its key."""
    if isinstance(trained, dict) and isinstance(given, dict):
        if path:
            trained, given = ({**defaults(list(path), node), **node} for node in (trained, given))
        for key in sorted((trained.keys() | given.keys()) - ignore, key=str):
            inner = [*path, str(key)]
            yield from differences(trained.get(key), given.get(key), inner, ignore=ignore)
    elif _nested(trained) and _nested(given) and len(trained) == len(given):
        for i, pair in enumerate(zip(trained, given)):
            yield from differences(*pair, [*path, str(i)], ignore=ignore)
    elif _spelling(trained) != _spelling(given):
        yield f'{".".join(path)} is {given!r}, and was {trained!r} in training'


def _nested(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, dict) for item in value)


def _spelling(value: Any) -> Any:
    """Equal for values that mean the same."""
    if isinstance(value, list | tuple):
        return [_spelling(item) for item in value]
    return 'BN' if value == 'SyncBN' else value


def warn_of_differences(model: dict, checkpoint: dict, path: Path) -> None:
    """Says which of a model's settings are not those stored in the checkpoint, if it has any."""
    trained = stored_settings(checkpoint).get('model')
    if trained and (found := list(differences(trained, model, ['model'], ignore=_HARMLESS))):
        warn(f'{path} was trained with other settings:{listing(found, most=20)}')
