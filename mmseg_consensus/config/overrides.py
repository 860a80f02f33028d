"""Applying `--cfg-options`, and refusing keys that nothing would read."""

import copy
import difflib
import inspect
from collections.abc import Iterator
from typing import Any

from mmengine import Config
from mmengine.runner import LogProcessor, Runner
from mmengine.utils.dl_utils import set_multi_processing
from torch.utils.data import DataLoader

from ..errors import UserError
from .signatures import arguments, readers

_RUNNER = set(inspect.signature(Runner).parameters) - {'cfg', 'data_preprocessor'}
_TOP_LEVEL = _RUNNER | {
    *('activation_checkpointing', 'amp', 'compile', 'efficient_conv_bn_eval'),
    *('find_unused_parameters', 'model_wrapper_cfg', 'runner_type', 'sync_bn'),
    *('total_batch_size', 'tta_model', 'tta_pipeline'),
}
# The readers of dicts that have no `type`, by the dict's own key.
_UNTYPED = {
    **dict.fromkeys(
        [f'{split}_dataloader' for split in ('train', 'val', 'test')],
        (arguments(DataLoader) or set()) | {'num_batch_per_epoch', 'disable_subprocess_warning'},
    ),
    'auto_scale_lr': {'enable', 'base_batch_size'},
    'data_prefix': {'img_path', 'seg_map_path'},
    'env_cfg': {'cudnn_benchmark', 'mp_cfg', 'dist_cfg', 'resource_limit'},
    'log_processor': arguments(LogProcessor),
    'mp_cfg': arguments(set_multi_processing),
    'randomness': arguments(Runner.set_randomness),
    'test_cfg': {'mode', 'crop_size', 'stride', 'tile_above', 'size', 'size_divisor'},
}
# Arguments that a builder takes out before it calls the class.
_BUILDERS = {
    'norm_cfg': {'requires_grad'},
    'optim_wrapper': {'paramwise_cfg', 'constructor'},
    'param_scheduler': {'convert_to_iter_based'},
    'default_hooks': {'priority'},
    'custom_hooks': {'priority'},
    'stage_plugins': {'stage'},
}


def _children(node: Any) -> dict[str, Any]:
    if isinstance(node, list | tuple):
        return {str(i): item for i, item in enumerate(node)}
    return node if isinstance(node, dict) else {}


def _readable(path: list[str], node: Any) -> set[str] | None:
    """The keys that the reader of the dict at `path` takes, or `None` if we cannot tell."""
    if not path:
        return _TOP_LEVEL
    if not isinstance(node, dict):
        return None
    classes = readers(path, node)
    if classes is None:
        return _UNTYPED.get(path[-1])
    found = [arguments(target) for target in classes]
    if not found or None in found:
        return None
    # A hook or plugin sits one level below the key that names its builder.
    return {'type'}.union(*filter(None, found), *(_BUILDERS.get(key, ()) for key in path[-2:]))


def _live_keys(node: Any, path: list[str]) -> Iterator[tuple[str, Any]]:
    """Every dotted key that is read, with its value if it is set."""
    children, readable = _children(node), _readable(path, node)
    for key in sorted(children if readable is None else readable):
        yield '.'.join([*path, key]), children.get(key)
        yield from _live_keys(children.get(key), [*path, key])


def _refuse(key: str, before: dict, *, stem: str) -> UserError:
    live = dict(_live_keys({'randomness': {}, **before}, []))
    top, _, rest = key.partition('.')
    hints = []
    if top in before and top not in _TOP_LEVEL:  # a variable: find where the file used it
        uses = [
            k
            for k, v in live.items()
            if v is not None and (k.endswith(f'.{top}') or v == before[top])
        ]
        hints = [f'{use}.{rest}' if rest else use for use in uses]
    if not hints:
        depth = key.count('.') + 1

        def likeness(candidate: str) -> tuple[float, bool, int]:
            tail = '.'.join(candidate.split('.')[-depth:])
            ratio = difflib.SequenceMatcher(None, key, tail).ratio()
            return ratio, live[candidate] is not None, -candidate.count('.')

        best = max(live, key=likeness)
        hints = [best] if likeness(best)[0] > 0.6 else []
    hint = f' Did you mean {" or ".join(hints[:4])}?' if hints else ''
    return UserError(f'Setting {key} would do nothing: {stem} is not read.{hint}')


def _expand(options: dict[str, Any]) -> Iterator[str]:
    for key, value in options.items():
        yield key
        if isinstance(value, dict):
            yield from _expand({f'{key}.{k}': v for k, v in value.items() if k != '_delete_'})


def apply_overrides(cfg: Config, options: dict[str, Any]) -> None:
    """Merges dotted keys into `cfg`. A key may be new, if its reader takes it."""
    before = cfg.to_dict()
    for key in _expand(options):  # MMEngine refuses to set a key below one that is `None`
        node = cfg._cfg_dict
        for part in key.split('.')[:-1]:
            if isinstance(node, dict) and node.get(part, ...) is None:
                node[part] = {}
            node = _children(node).get(part)
    try:
        cfg.merge_from_dict(copy.deepcopy(options))
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f'Setting {", ".join(options)} failed: {error}') from None
    after = cfg.to_dict()
    for key in _expand(options):
        parts, old, new = key.split('.'), before, after
        for depth, part in enumerate(parts):
            known = part in _children(old) and depth > 0
            readable = _readable(parts[:depth], new)
            if readable is None:  # all we can catch is a near miss
                near = not isinstance(_children(new).get(part), dict) or depth < len(parts) - 1
                dead = near and bool(difflib.get_close_matches(part, _children(old), cutoff=0.85))
            else:
                dead = part not in readable
            if dead and not known:
                raise _refuse(key, before, stem='.'.join(parts[: depth + 1]))
            old, new = _children(old).get(part), _children(new).get(part)
