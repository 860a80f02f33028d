"""What the papers' modules attend to in a picture, and what they add to a model's score."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
import torch
from prettytable import PrettyTable
from torch import Tensor, nn

from ..config.reading import scoring_config
from ..datasets.configs import split_datasets, state_bits
from ..engine.knockouts import knockouts
from ..engine.scoring import dataset_for
from ..errors import UserError
from ..inference.onnx_file import is_onnx
from ..inference.segmenter import Segmenter, load
from ..inference.setup import TILE_ABOVE
from ..visualization.attention import attention_figure, module_panels, watched
from ..visualization.drawing import overlay, overlay_legend, save_figure

_MOST_CLASSES = 9
_FORMATS = ('.png', '.jpg', '.pdf', '.svg')
_NOTHING = '{} has no NAHead, ICT or CCT to explain.'


def explain(
    model: str | Path,
    picture: str | Path | None = None,
    *,
    data: str | Path | None = None,
    point: tuple[int, int] | None = None,
    out: str | Path | None = None,
    imports: Sequence[str] = (),
    config: str | Path | None = None,
    device: str | None = None,
    bits: int | None = None,
    scale: float | None = None,
) -> str:
    """Draws the modules' weights for a picture. With `data`, or no picture, scores the knock-outs.

    Args:
        point: The (x, y) whose weights are drawn for ICT and CCT.
    """
    if picture is None and (point or out):
        raise UserError('--point and --out are for a picture: give one after the model.')
    if is_onnx(model):
        raise UserError(f'{model} has no modules to look into: give the checkpoint.')
    segmenter = load(model, imports=imports, config=config, device=device, bits=bits, scale=scale)
    parts = []
    if picture is not None:
        parts.append(_draw(segmenter, model, picture, point, Path(out or 'explain.png')))
    if picture is None or data is not None:
        parts.append(_score(segmenter, model, data))
    return '\n'.join(parts)


def _score(segmenter: Segmenter, model: str | Path, data: str | Path | None) -> str:
    datasets = split_datasets(scoring_config(segmenter.cfg, model, data=data))
    if 'val' in datasets:
        state_bits(datasets['val'], segmenter.bits)
    dataset = dataset_for(segmenter, model, datasets, 'val')
    scores = knockouts(segmenter, dataset)
    if scores is None:
        raise UserError(_NOTHING.format(model))
    table = PrettyTable(['knocked out', 'mIoU', 'change'], align='r')
    table.align['knocked out'] = 'l'
    for name, score in scores.items():
        table.add_row([name, f'{score:.2f}', f'{score - scores["Nothing"]:+.2f}'])
    return (
        f'On {len(dataset)} val pictures, with each output replaced by its mean over them:\n'
        f'{table.get_string()}'
    )


@torch.no_grad()
def _draw(
    segmenter: Segmenter,
    model: str | Path,
    picture: str | Path,
    point: tuple[int, int] | None,
    out: Path,
) -> str:
    if out.resolve() == Path(picture).resolve() or out.suffix not in _FORMATS:
        raise UserError(f'--out {out} must be a .png, .jpg, .pdf or .svg, and not the input.')
    bgr = segmenter.read(picture)
    height, width = bgr.shape[:2]
    x, y = point or (width // 2, height // 2)
    if not (0 <= x < width and 0 <= y < height):
        raise UserError(f'The point {x},{y} is outside {picture}, which is {width}x{height}.')
    prepared = segmenter.prepare(bgr, picture)
    if prepared[0].numel() > TILE_ABOVE:
        raise UserError(f'{picture} is too large to see whole ({TILE_ABOVE:,} pixels): crop it.')
    labels = segmenter.label_bgr(bgr, picture)
    present = np.unique(labels, return_counts=True)
    largest = present[0][np.argsort(-present[1])].tolist()
    shown = list(dict.fromkeys([int(labels[y, x]), *largest]))[:_MOST_CLASSES]

    layers = watched(segmenter.labeller.model)
    inputs: dict[nn.Module, Tensor] = {}
    with ExitStack() as stack:
        for layer in layers:
            hook = layer.register_forward_pre_hook(lambda m, args: inputs.update({m: args[0]}))
            stack.enter_context(hook)
        whole = segmenter.labeller.model.data_preprocessor(dict(inputs=[prepared]))['inputs']
        segmenter.labeller.model(whole[:, :, : prepared.shape[1], : prepared.shape[2]])  # unpadded
    if not inputs:
        raise UserError(_NOTHING.format(model))
    where = (x + 0.5) / width, (y + 0.5) / height
    classes = {label: segmenter.classes[label] for label in shown}
    panels = [
        panel
        for m, given in inputs.items()
        for panel in module_panels(m, layers[m], given, where, classes)
    ]

    step = max(max(height, width) // 900, 1)
    rgb = cv2.cvtColor(bgr[::step, ::step], cv2.COLOR_BGR2RGB)
    pictures = {
        Path(picture).name: rgb,
        f'prediction: {classes[shown[0]]} at {x},{y}': overlay(
            rgb, labels[::step, ::step].copy(), segmenter.palette
        ),
    }
    strip = overlay_legend(sorted(largest), segmenter.classes, segmenter.palette, 1500)
    save_figure(attention_figure(pictures, panels, strip, where), out)
    copy = segmenter.sizing.is_copy((height, width))
    return f'Wrote {out}' + (f'\n{segmenter.sizing.copy_note(f"{picture} is")}' if copy else '')
