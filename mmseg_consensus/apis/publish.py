"""Turning a run into a small checkpoint and its entry in a model index."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from mmengine import Config
from torch.nn.modules.batchnorm import _BatchNorm

from ..checkpoints.file import read_checkpoint, write_checkpoint
from ..checkpoints.sources import INDEX, checksum, locate, read_index
from ..checkpoints.stored_config import parse_config
from ..config.imports import import_modules
from ..config.reading import build_model, config_for
from ..datasets.configs import leaves, nodes
from ..datasets.held_out import TRAINED_ON, is_held_out
from ..errors import UserError
from ..files import atomic, write_text
from .test import test

_RUN_ONLY = ('work_dir', 'launcher', 'resume')


def _without_local_paths(settings: dict[str, Any]) -> dict[str, Any]:
    for node in nodes(settings):
        for key, value in node.items():
            if isinstance(value, str) and os.path.isabs(value):
                folder = 'splits/' if key == 'ann_file' and is_held_out(node) else ''
                node[key] = ('data/' if key == 'data_root' else folder) + Path(value).name
    return {key: value for key, value in settings.items() if key not in _RUN_ONLY}


def _config_file(settings: dict[str, Any], run: Path, out: Path, name: str) -> Path:
    """The config under `out/configs` that the run used unchanged, else a new file."""
    for dumped in run.glob('*.py'):
        for candidate in out.glob(f'configs/*/{dumped.name}'):
            original = Config.fromfile(candidate).to_dict()
            keys = original.keys() - {*_RUN_ONLY, 'visualizer'}  # the runner renames that
            if all(settings.get(key) == original[key] for key in keys):
                return candidate
    write_text(out / 'zoo' / f'{name}.py', Config(settings).pretty_text)
    return out / 'zoo' / f'{name}.py'


def _recipe(settings: dict[str, Any], meta: dict) -> dict[str, Any]:
    optimizer = settings['optim_wrapper']['optimizer']
    return {
        'Iterations': meta['iter'],
        'Batch Size': meta.get('batch_size', settings.get('total_batch_size')),
        'Crop Size': list(settings['model']['data_preprocessor'].get('size') or ()),
        'Optimizer': f'{optimizer["type"]}, learning rate {optimizer["lr"]}',
        'Mixed Precision': bool(settings.get('amp')),
        'Seed': meta['seed'],
    }


def publish(
    work_dir: str | Path,
    *,
    name: str | None = None,
    out: str | Path = '.',
    url: str | None = None,
    licence: str | None = None,
    data: str | Path | None = None,
    imports: Sequence[str] = (),
    config: str | Path | None = None,
) -> str:
    """Writes `zoo/NAME.pth` in float16, scores that file on val, and adds it to the index."""
    import_modules(imports)
    out, source = Path(out), locate(work_dir)
    name = name or source.resolve().parent.name
    if not re.fullmatch(r'\w[\w.+-]*', name):
        raise UserError(
            f'{name!r} cannot name a model: give --name, in letters, digits and - _ . +'
        )
    index, target = out / INDEX, out / 'zoo' / f'{name}.pth'
    entries = read_index(index) if index.exists() else []
    if target.exists():
        raise UserError(f'{target} is already published: delete it, or choose another --name.')

    checkpoint = read_checkpoint(source)
    meta, cfg = checkpoint['meta'], config_for(checkpoint, source, config)
    if 'cfg' not in meta:
        raise UserError(f'{source} holds no record of its training, which a zoo entry needs.')
    modules = build_model(cfg).named_modules()
    norms = tuple(f'{key}.' for key, module in modules if isinstance(module, _BatchNorm))
    weights = {
        key: (
            value.half() if value.is_floating_point() and not key.startswith(norms) else value
        ).contiguous()
        for key, value in checkpoint['state_dict'].items()
    }
    settings = _without_local_paths(parse_config(meta['cfg']))
    kept = dict(
        cfg=Config(settings).pretty_text, dataset_meta=meta['dataset_meta'], licence=licence
    )
    if TRAINED_ON in meta:
        kept[TRAINED_ON] = meta[TRAINED_ON]
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, target.name)
        # Scored with the run's own paths, which the published file leaves out.
        write_checkpoint(dict(meta=dict(kept, cfg=meta['cfg']), state_dict=weights), draft)
        scores = test(draft, config_file=config, data=data, split='val', work_dir=scratch)
    write_checkpoint(dict(meta=kept, state_dict=weights), target)

    dataset = leaves(settings['val_dataloader']['dataset'])[0]
    own_folder = dataset['type'] == 'FolderDataset'
    title = (
        Path(dataset['data_root']).name if own_folder else dataset['type'].removesuffix('Dataset')
    )
    entry = {
        'Name': name,
        'Config': _config_file(settings, source.parent, out, name).relative_to(out).as_posix(),
        'Weights': url or target.relative_to(out).as_posix(),
        'Metadata': {
            'SHA256': checksum(target),
            'License': licence or 'not stated',
            'Training Data': title,
            **_recipe(settings, meta),
        },
        'Results': [
            {'Task': 'Semantic Segmentation', 'Dataset': f'{title} val', 'Metrics': scores}
        ],
    }
    document = (yaml.safe_load(index.read_bytes()) if index.exists() else None) or {}
    document['Models'] = [other for other in entries if other['Name'] != name] + [entry]
    with atomic(index.resolve()) as file:
        yaml.safe_dump(document, file, sort_keys=False, encoding='utf-8')
    size = target.stat().st_size / 1e6
    return (
        f'Published {target} ({size:.1f} MB, mIoU {scores["mIoU"]:.2f}), and listed it in {index}'
    )
