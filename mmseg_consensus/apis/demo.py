"""Both networks trained from scratch on generated scenes, with no download."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from ..datasets.scenes import write_scenes
from ..inference.segmenter import load
from ..visualization.drawing import colour, legend, save_grid
from .train import train

_SMALL = {
    'model.backbone': dict(init_cfg=None, stem_channels=24, base_channels=24),
    'model.decode_head': dict(channels=48),
    'optim_wrapper.paramwise_cfg': None,
    'optim_wrapper.optimizer.lr': 0.004,
    'total_batch_size': 8,
    'train_cfg': dict(max_iters=1000, val_interval=500),
    'default_hooks.checkpoint.interval': 500,
    'amp': False,
}
_NETWORKS = {
    'NANet': {'model.decode_head.category_channels': 32},
    'CFNet': {'model.decode_head.cct.hidden_channels': 32},
}


def demo(work_dir: str | Path = 'work_dirs/demo') -> str:
    """Returns a summary. A second call carries on, or finds the training done."""
    work_dir = Path(work_dir)
    data = work_dir / 'scenes'
    if not (data / 'classes.txt').exists():
        write_scenes(data, train=600, val=40, size=(64, 96))
    models, lines = {}, ['']
    for name, options in _NETWORKS.items():
        run = work_dir / name.lower()
        print(f'\n{name}', flush=True)
        train(
            name.lower(),
            data=data,
            backbone='resnet18',
            work_dir=run,
            resume=run.exists(),
            cfg_options=_SMALL | options,
        )
        models[name] = load(run)
        lines.append(f'{name} mIoU: {json.loads((run / "metrics.json").read_text())["mIoU"]:.1f}')

    classes, palette = models['NANet'].classes, models['NANet'].palette
    rows = []
    for path in sorted((data / 'images' / 'val').iterdir())[:4]:
        truth = np.asarray(Image.open(data / 'masks' / 'val' / path.name))
        row = {'picture': np.asarray(Image.open(path)), 'truth': colour(truth, palette)}
        rows.append(row | {name: colour(model(path), palette) for name, model in models.items()})
    save_grid(rows, legend(range(len(classes)), classes, palette, 1400), work_dir / 'results.png')
    return '\n'.join([*lines, f'Picture: {work_dir / "results.png"}'])
