"""Pictures of what the papers' modules attend to."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from ..datasets.pictures import read_bgr
from ..errors import UserError
from ..inference.labeller import TILE_ABOVE
from ..inference.segmenter import load
from ..models import CCT, ICT, NAHead
from ..visualization.attention import attention_figure, module_panels
from ..visualization.drawing import legend, overlay, save_figure

_MOST_CLASSES = 9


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
    panels = [
        panel for m, given in inputs.items() for panel in module_panels(m, given, where, classes)
    ]

    step = max(max(height, width) // 900, 1)
    rgb = cv2.cvtColor(bgr[::step, ::step], cv2.COLOR_BGR2RGB)
    pictures = {
        Path(picture).name: rgb,
        f'prediction: {classes[shown[0]]} at {x},{y}': overlay(
            rgb, labels[::step, ::step].copy(), segmenter.palette
        ),
    }
    strip = legend(sorted(largest), segmenter.classes, segmenter.palette, 1500)
    save_figure(attention_figure(pictures, panels, strip, where), out)
    return f'Wrote {out}'
