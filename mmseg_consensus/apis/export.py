"""Export to ONNX, checked in ONNX Runtime against `predict`."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine import Config
from mmengine.dataset import Compose
from mmengine.logging import MMLogger

from ..checkpoints.file import read_checkpoint
from ..checkpoints.sources import locate
from ..checkpoints.stored_config import parse_config
from ..config.reading import scoring_config
from ..console import calm
from ..datasets.configs import split_datasets
from ..datasets.pictures import MAX_PIXELS
from ..datasets.scenes import scene
from ..engine.scoring import dataset_for, layout, portable, score
from ..errors import UserError
from ..inference.graph import Frame, trace_network
from ..inference.int8 import calibration_window, quantise
from ..inference.labeller import Labeller
from ..inference.onnx_file import (
    Metadata,
    OnnxLabeller,
    is_onnx,
    open_session,
    require_onnx,
    write_onnx,
)
from ..inference.segmenter import Segmenter, load
from ..inference.setup import NEVER, Tiling
from ..inference.sizing import Sizing

AGREEMENT = 0.999
MOST_LOST = 0.5  # mIoU, to int8
_CALIBRATION_PICTURES = 32
_MOST_GROWTH = 12  # of the trial picture's sides


def _bare(segmenter: Segmenter) -> Segmenter:
    """The same network on pictures as they are given: no resize, padding or windows."""
    bare = copy.copy(segmenter)
    bare.sizing, bare.resize, bare.labeller = Sizing(), Compose([]), copy.copy(segmenter.labeller)
    bare.labeller.setup = replace(bare.labeller.setup, tiling=Tiling(tile_above=NEVER))
    return bare


def _trial_shapes(frame: Frame) -> list[tuple[int, ...]]:
    """A wide picture, large enough for a model's own windows, and a batch of small tall ones."""
    if frame.size:
        return [(1, *frame.size)]
    tiling = frame.setup.tiling
    growth = max((tiling.tile_above / (201 * 333)) ** 0.5, tiling.crop_size[1] / 333) * 1.1
    growth = min((growth if tiling.tile_above <= 2**21 else 1) / frame.sizing.factor, _MOST_GROWTH)
    return [(1, max(round(201 * growth), 1), max(round(333 * growth), 1)), (2, 96, 71)]


def _agreement(graph: Any, frame: Frame, segmenter: Segmenter) -> float:
    """The worst share of pixels at which the whole graph gives what `predict` does.

    Confidence is compared too, since labels can agree by being flat.
    """
    session, rng, shares = open_session(graph), np.random.default_rng(0), []
    for batch, height, width in _trial_shapes(frame):
        drawn = [scene(rng, min(height, 512), min(width, 512))[0] for _ in range(batch)]
        image = np.stack([cv2.resize(rgb, (width, height)) for rgb in drawn])
        labels, logits = map(torch.from_numpy, session.run(None, dict(image=image)))
        confidence = 255 * frame.setup.probabilities(logits).gather(1, labels[:, None])[:, 0]
        for i, rgb in enumerate(image):
            expected, sure = segmenter.label_with_confidence(rgb[..., ::-1].copy())
            same = (labels[i].numpy() == expected) & (abs(confidence[i].numpy() - sure) < 2)
            shares.append(float(same.mean()))
    return min(shares)


@contextmanager
def _exporting(model: str | Path, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the exporter and the runtime have many error types
        raise UserError(f'{model} does not export: {str(error)[:300]}{advice}') from error


def _datasets(segmenter: Segmenter, model: str | Path, data: str | Path | None) -> dict[str, dict]:
    """The model's splits. A stored config leaves out train, which is read from its text."""
    cfg = segmenter.cfg.to_dict()
    if not cfg.get('train_dataloader'):
        stored = parse_config(read_checkpoint(locate(model))['meta'].get('cfg', ''))
        if (loader := stored.get('train_dataloader')) and (train := layout(loader['dataset'])):
            cfg['train_dataloader'] = dict(dataset=train)
    return split_datasets(scoring_config(Config(cfg), model, data=data))


def _int8(network: Any, metadata: Metadata, train: Any, val: Any) -> tuple[Any, str]:
    """The quantised network and both scores, unless it loses too much."""
    rng, count = np.random.default_rng(0), min(len(train), _CALIBRATION_PICTURES)
    pictures = (train[int(i)]['inputs'] for i in np.linspace(0, len(train) - 1, count))
    windows = (calibration_window(x, metadata.setup, metadata.window, rng) for x in pictures)
    small = quantise(network, windows, classes=metadata.setup.channels)
    lines, scores = [f'Calibrated on {count} training pictures. On {len(val)} val pictures:'], []
    for name, graph in dict(float32=network, int8=small).items():
        report, seconds = score(Segmenter.of_onnx(OnnxLabeller(graph, metadata)), val)
        scores.append(report['scores']['mIoU'])
        lines.append(f'  {name:8} mIoU {scores[-1]:.2f}, {seconds * 1e3:.0f} ms a picture')
    if not (lost := round(scores[0] - scores[1], 2)) <= MOST_LOST:
        lines.append(f'Nothing was written: int8 loses {lost:.2f} mIoU, above {MOST_LOST}.')
        raise UserError('\n'.join(lines))
    return small, '\n'.join(lines)


def _refuse_what_no_graph_holds(segmenter: Segmenter, model: str | Path, *, bare: bool) -> None:
    if not isinstance(segmenter.labeller, Labeller):
        raise UserError(
            f'{model} cannot be exported: its segmentor or data preprocessor has its own way to '
            'predict, which the graph would leave out.'
        )
    others = [step for step in segmenter.resize.transforms if step is not segmenter.sizing]
    if others and not bare:
        raise UserError(
            f'{model} is tested with {others[0]}, which the graph cannot hold. For the network '
            'alone, in float32, give --bare, and take that step yourself.'
        )


def export(
    model: str | Path,
    *,
    out: str | Path = 'model.onnx',
    logits: bool = False,
    bare: bool = False,
    size: tuple[int, int] | None = None,
    scale: float | None = None,
    int8: bool = False,
    data: str | Path | None = None,
    imports: Sequence[str] = (),
    config: str | Path | None = None,
) -> str:
    """Writes the file only if ONNX Runtime agrees with `predict`.

    Args:
        logits: Add the full-size logits as a second output.
        bare: Leave out the resize, the padding and the windows.
        size: The (height, width) of the one picture that the graph takes. By default, any.
        scale: Resize by this factor, in place of the model's own rule.
        int8: Quantise, with the train and val splits of `data` or of the model's own dataset.
    """
    require_onnx()
    if Path(out).suffix != '.onnx':
        raise UserError(f'{out} should end in .onnx.')
    if is_onnx(model):
        raise UserError(f'{model} is exported already: give the checkpoint that it came from.')
    if data is not None and not int8:
        raise UserError('--data is for calibrating and scoring --int8: give both, or neither.')
    if size and not (min(size) > 0 and size[0] * size[1] <= MAX_PIXELS):
        raise UserError(f'--size has 1 to {MAX_PIXELS:,} pixels, not {size[0]}x{size[1]}.')
    calm(MMLogger.get_current_instance())
    segmenter = load(model, imports=imports, config=config, device='cpu', scale=scale)
    _refuse_what_no_graph_holds(segmenter, model, bare=bare and not int8)
    splits = []
    if int8:  # before the slow work, since the data may be missing
        datasets = _datasets(segmenter, model, data)
        splits.append(dataset_for(segmenter, model, copy.deepcopy(datasets), 'train', masks=False))
        splits.append(dataset_for(segmenter, model, datasets, 'val'))
    expected = _bare(segmenter) if bare else segmenter
    frame = Frame(expected.sizing, expected.labeller.setup, size)
    metadata = replace(
        segmenter.metadata(),
        bare=bare,
        size=size,
        window=frame.window,
        precision='int8' if int8 else 'float32',
        splits=portable(split_datasets(segmenter.cfg.to_dict())),
    )

    advice = '' if size else '\nA network that is tied to one size, such as Swin, needs --size HxW.'

    def checked(network: Any, reference: Segmenter) -> tuple[Any, float]:
        with _exporting(model, advice):
            graph = frame.around(network)
            share = _agreement(graph, frame, reference)
        if share < AGREEMENT:
            raise UserError(
                f'{out} was not written: ONNX Runtime agrees on only {share:.2%} of pixels.{advice}'
            )
        return graph, share

    with _exporting(model, advice):
        network = trace_network(segmenter.labeller, frame.window)
    graph, share = checked(network, expected)
    lines = [f'Wrote {out}.']
    if int8:
        network, scores = _int8(network, metadata, *splits)
        loaded = Segmenter.of_onnx(OnnxLabeller(network, metadata))
        graph, share = checked(network, _bare(loaded) if bare else loaded)
        lines.insert(0, scores)
    if not logits:
        del graph.graph.output[1]
    write_onnx(graph, metadata, Path(out))

    reference = 'the bare network' if bare else '`predict`' + ' on this file' * int8
    lines[-1] += f' ONNX Runtime agrees with {reference} on {share:.2%} of pixels.'
    shape = f'1, {size[0]}, {size[1]}' if size else 'batch, height, width'
    lines.append(f'Input: image, uint8 RGB ({shape}, 3). Output: labels{", logits" * logits}.')
    if bare:
        lines.append("The resize and the windows are left to you: see the file's metadata.")
    elif segmenter.sizing.trained:
        lines.append(
            'As in `predict`, a picture far smaller than the training ones is enlarged. For crops, '
            f'export with --scale {segmenter.sizing.factor:g}.'
        )
    if segmenter.bits:
        lines.append(f'It was trained on {segmenter.bits}-bit data: give it the top 8 bits.')
    return '\n'.join(lines)
