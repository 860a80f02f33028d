"""Pictures of what the papers' modules attend to."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from ..errors import UserError
from ..models import CCT, ICT, NAHead
from ..models.labeller import TILE_ABOVE
from .drawing import legend, overlay, plain, save_figure
from .segmenter import load, read_bgr

_MOST_CLASSES = 9


class Panel(NamedTuple):
    title: str
    values: np.ndarray
    on_picture: bool = True  # a map over the picture, or a matrix of its own
    signed: bool = False


def _cell(x: Tensor, where: tuple[float, float]) -> tuple[int, int]:
    return int(where[1] * x.shape[2]), int(where[0] * x.shape[3])


def _panels(
    module: nn.Module, x: Tensor, where: tuple[float, float], classes: dict[int, str]
) -> Iterator[Panel]:
    if isinstance(module, CCT):
        weights = module.weights_at(x, *_cell(x, where))[0]
        yield Panel("CCT: the point's weight on each position", weights.cpu().numpy(), signed=True)
    elif isinstance(module, ICT):
        row, column = _cell(x, where)
        theta = module.local_net(module.reduce(x))[0, :, row, column].view(module.window, -1)
        title = f"ICT: the point's window, on a {x.shape[2]}x{x.shape[3]} map"
        yield Panel(title, theta.cpu().numpy(), on_picture=False, signed=True)
    elif isinstance(module, NAHead):
        attention = module.attend(x)  # type: ignore[arg-type]
        for label, name in classes.items():
            yield Panel(f'FCA: {name}', attention.weights[0, label].cpu().numpy())
        if attention.relations is not None:
            yield Panel('CRA: channel relations', attention.relations[0].cpu().numpy(), False)


@torch.no_grad()
def explain(
    model: str | Path,
    picture: str | Path,
    *,
    point: tuple[int, int] | None = None,
    out: str | Path = 'explain.png',
    device: str | None = None,
) -> str:
    """Draws CCT's and ICT's weights for `point` (x, y), and NANet's attention for each class."""
    out = Path(out)
    if out.resolve() == Path(picture).resolve() or out.suffix not in (
        '.png',
        '.jpg',
        '.pdf',
        '.svg',
    ):
        raise UserError(f'--out {out} must be a .png, .jpg, .pdf or .svg, and not the input.')
    bgr = read_bgr(picture)
    height, width = bgr.shape[:2]
    x, y = point or (width // 2, height // 2)
    if not (0 <= x < width and 0 <= y < height):
        raise UserError(f'The point {x},{y} is outside {picture}, which is {width}x{height}.')
    segmenter = load(model, device=device)
    prepared = segmenter.prepare(bgr)
    if prepared[0].numel() > TILE_ABOVE:
        raise UserError(f'{picture} is too large to see whole ({TILE_ABOVE:,} pixels): crop it.')
    labels = segmenter.label_bgr(bgr)
    present = np.unique(labels, return_counts=True)
    largest = present[0][np.argsort(-present[1])].tolist()
    shown = list(dict.fromkeys([int(labels[y, x]), *largest]))[:_MOST_CLASSES]

    inputs: dict[nn.Module, Tensor] = {}
    for module in segmenter.labeller.model.modules():
        if isinstance(module, CCT | ICT | NAHead):
            module.register_forward_pre_hook(lambda m, args: inputs.update({m: args[0]}))
    segmenter.labeller.logits(segmenter.labeller.normalise(prepared))
    if not inputs:
        raise UserError(f'{model} has no NAHead, ICT or CCT to explain.')
    where = (x + 0.5) / width, (y + 0.5) / height
    classes = {label: segmenter.classes[label] for label in shown}
    panels = [panel for m, given in inputs.items() for panel in _panels(m, given, where, classes)]

    step = max(max(height, width) // 900, 1)
    rgb = cv2.cvtColor(bgr[::step, ::step], cv2.COLOR_BGR2RGB)
    pictures = {
        Path(picture).name: rgb,
        f'prediction: {classes[shown[0]]} at {x},{y}': overlay(
            rgb, labels[::step, ::step].copy(), segmenter.palette
        ),
    }
    strip = legend(sorted(largest), segmenter.classes, segmenter.palette, 1500)
    save_figure(_figure(pictures, panels, strip, where), out)
    return f'Wrote {out}'


def _figure(
    pictures: dict[str, np.ndarray],
    panels: list[Panel],
    strip: np.ndarray,
    where: tuple[float, float],
) -> Figure:
    rgb = next(iter(pictures.values()))
    rows = math.ceil((len(pictures) + len(panels)) / 4)
    aspect = min(max(rgb.shape[0] / rgb.shape[1], 0.4), 1.5)
    heights = [3.2 * aspect + 0.4] * rows + [16 * strip.shape[0] / strip.shape[1]]
    figure = Figure((16, sum(heights) + 0.2), layout='constrained')
    grid = figure.add_gridspec(rows + 1, 4, height_ratios=heights)
    extent = (0, rgb.shape[1], rgb.shape[0], 0)
    for i, panel in enumerate([*(Panel(*item) for item in pictures.items()), *panels]):
        axes = figure.add_subplot(grid[i // 4, i % 4])
        axes.set_title(plain(panel.title), fontsize=10)
        if i < len(pictures):
            axes.imshow(panel.values, extent=extent)
        else:
            top = float(np.abs(panel.values).max())
            image = axes.imshow(
                panel.values,
                'RdBu_r' if panel.signed else 'magma',
                vmin=-top if panel.signed else 0,
                vmax=top,
                extent=extent if panel.on_picture else None,
            )
            figure.colorbar(image, shrink=0.8)
            if panel.on_picture:
                axes.imshow(rgb.mean(2), 'gray', alpha=0.25, extent=extent)
        if panel.on_picture:
            axes.plot(where[0] * extent[1], where[1] * extent[2], '+', color='lime', ms=14, mew=2)
            axes.set_axis_off()
    axes = figure.add_subplot(grid[-1, :])
    axes.imshow(strip)
    axes.set_axis_off()
    return figure
