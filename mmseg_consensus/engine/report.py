"""What a finished run leaves beside its checkpoints: scores and pictures."""

from pathlib import Path

import numpy as np

from ..checkpoints.file import read_checkpoint
from ..checkpoints.weights import load_weights, unwrap
from ..console import say
from ..files import write_text
from ..inference.labeller import Labeller
from ..visualization.report import draw_confusion, draw_curves, draw_worst
from . import ConsensusRunner
from .eval_loops import metrics_json
from .metric import class_table


def write_report(runner: ConsensusRunner) -> None:
    """Reports on the best checkpoint, or on the last where the config keeps no best."""
    folder, hook = Path(runner.work_dir), runner.checkpoint_hook
    draw_curves(runner.history, folder / 'curves.png')
    if hook is None or not hook.saved(runner):
        return
    best = hook.best(runner)
    path = best or hook.saved(runner)[-1]
    checkpoint = read_checkpoint(path)
    report = checkpoint['meta'].get('report') or getattr(runner.val_loop, 'report', None)
    if report is None:
        say(f'Checkpoint: {path}')
        return
    say(class_table(report))
    write_text(folder / 'metrics.json', metrics_json(report))
    dataset = runner.val_dataloader.dataset
    draw_confusion(
        np.array(report['confusion']), dataset.metainfo['classes'], folder / 'confusion.png'
    )
    model = unwrap(runner.model)
    if Labeller.supports(model):
        load_weights(model, checkpoint, path, purpose='test')
        draw_worst(Labeller(model), dataset, report['worst'], folder / 'worst.png')
    scores = ', '.join(f'{name} {score:.2f}' for name, score in report['scores'].items())
    say(f'{"Best" if best else "Last"} checkpoint: {path} ({scores})')
    say(f'Beside it: metrics.json, {", ".join(sorted(p.name for p in folder.glob("*.png")))}')
