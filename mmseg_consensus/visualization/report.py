"""A run's pictures: its curves, its confusion matrix and its worst predictions."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..datasets.depth import BITS
from ..datasets.pictures import read_bgr
from ..inference.labeller import Labeller
from .drawing import colour, legend, plain, save_figure, save_grid


def draw_curves(history: dict, path: Path) -> None:
    figure = Figure((10, 3.6), layout='constrained')
    left, right = figure.subplots(1, 2)
    if losses := history['loss']:
        groups = np.array_split(np.arange(len(losses)), min(len(losses), 200))
        left.plot(
            [g.mean() + 1 for g in groups], [np.mean(losses[g[0] : g[-1] + 1]) for g in groups]
        )
    right.plot(list(history['mIoU']), list(history['mIoU'].values()), marker='o')
    for axes, title in ((left, 'Training loss'), (right, 'Validation mIoU (%)')):
        axes.set(title=title, xlabel='step')
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
    save_figure(figure, path)


def draw_confusion(counts: np.ndarray, classes: list[str], path: Path) -> None:
    shares = 100 * counts / counts.sum(1, keepdims=True).clip(1)
    side = min(3.5 + 0.3 * len(classes), 16)
    figure = Figure((side + 1, side), layout='constrained')
    axes = figure.subplots()
    figure.colorbar(
        axes.imshow(shares, 'Blues', vmin=0, vmax=100), label="% of the true class's pixels"
    )
    if len(classes) <= 80:  # more names would overlap, so ids are shown
        names = [plain(name[:24]) for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
        axes.set_yticks(range(len(names)), names, fontsize=8)
    if len(classes) <= 25:
        for row, column in np.argwhere(shares > 0.5):
            share = shares[row, column]
            ink = 'white' if share > 55 else 'black'
            axes.text(column, row, f'{share:.0f}', color=ink, ha='center', va='center', fontsize=8)
    axes.set(xlabel='predicted', ylabel='true')
    save_figure(figure, path)


def draw_worst(labeller: Labeller, dataset: Any, indices: list[int], path: Path) -> None:
    classes, palette = dataset.metainfo['classes'], dataset.metainfo['palette']
    rows = []
    present: set[int] = set()
    for index in indices:
        item = dataset[index]
        sample = item['data_samples']
        truth = sample.gt_sem_seg.data[0].byte().numpy()
        predicted = labeller([item['inputs']], [sample.metainfo]).cpu().numpy()
        labelled = truth < len(classes)
        wrong = (predicted != truth)[labelled].sum() / max(labelled.sum(), 1)
        present.update(np.unique(predicted), np.unique(truth[labelled]))
        step = max(max(truth.shape) // 800, 1)
        bgr = read_bgr(sample.img_path, bits=dataset.metainfo.get(BITS))
        rows.append(
            {
                Path(sample.img_path).name: bgr[::step, ::step, ::-1].copy(),
                'truth (white is ignored)': colour(truth[::step, ::step], palette),
                f'prediction: {wrong:.1%} wrong': colour(predicted[::step, ::step], palette),
            }
        )
    save_grid(rows, legend(sorted(present), classes, palette, 1100), path)
