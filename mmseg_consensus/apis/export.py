"""Export to ONNX, checked in ONNX Runtime."""

import importlib.util
import inspect
import io
import json
import warnings
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..datasets.scenes import scene
from ..errors import UserError
from ..files import atomic
from ..models.labeller import Labeller
from .segmenter import Segmenter, load

AGREEMENT = 0.999
_TRACED = (2, 160, 224)
_CHECKED = ((1, 201, 333), (3, 96, 71))


class WholePicture(nn.Module):
    """uint8 RGB, (B, H, W, 3), to labels (B, H, W) and logits (B, classes, H, W)."""

    def __init__(self, labeller: Labeller) -> None:
        super().__init__()
        self.model, self.logits = labeller.model, labeller.logits
        # The preprocessor is affine, so black and the three primaries define it.
        probes = torch.tensor([[0, 0, 0, 255], [0, 0, 255, 0], [0, 255, 0, 0]])[:, None]  # BGR
        black, primaries = labeller.normalise(probes)[0, :, 0].T.split([1, 3])
        self.matrix, self.offset = (primaries - black) / 255, black

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        x = (image.float() @ self.matrix + self.offset).permute(0, 3, 1, 2)
        logits = F.interpolate(
            self.logits(x), x.shape[2:], mode='bilinear', align_corners=self.model.align_corners
        )
        if self.model.out_channels == 1:
            return (logits[:, 0].sigmoid() > self.model.decode_head.threshold).long(), logits
        return logits.argmax(1), logits


def _pictures(batch: int, height: int, width: int) -> np.ndarray:
    rng = np.random.default_rng(height)
    return np.stack([scene(rng, height, width)[0] for _ in range(batch)])


def to_onnx(network: WholePicture) -> bytes:
    """The graph with both outputs. The tracer is used since torch 2.1 has no other exporter."""
    file = io.BytesIO()
    sizes = {0: 'batch', 1: 'height', 2: 'width'}
    tracer = (
        {'dynamo': False} if 'dynamo' in inspect.signature(torch.onnx.export).parameters else {}
    )
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter('ignore')  # sizes baked in by the tracer are what `export` checks
        torch.onnx.export(
            network.eval(),
            (torch.from_numpy(_pictures(*_TRACED)),),
            file,  # type: ignore[arg-type]
            input_names=['image'],
            output_names=['labels', 'logits'],
            dynamic_axes=dict(
                image=sizes, labels=sizes, logits={0: 'batch', 2: 'height', 3: 'width'}
            ),
            opset_version=17,
            **tracer,  # type: ignore[arg-type]
        )
    return file.getvalue()


def _agreement(graph: bytes, network: WholePicture) -> float:
    """The worst share of equal labels. Logits are compared too: labels can agree by being flat."""
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    session = onnxruntime.InferenceSession(graph, providers=['CPUExecutionProvider'])
    shares = []
    for shape in _CHECKED:
        image = _pictures(*shape)
        labels, logits = session.run(None, dict(image=image))
        with torch.no_grad():
            true_labels, true_logits = (x.numpy() for x in network(torch.from_numpy(image)))
        close = np.abs(logits - true_logits).max(1) <= 0.01 * np.abs(true_logits).max()
        shares.append(float(((labels == true_labels) & close).mean()))
    return min(shares)


def _resize_note(model: Segmenter) -> str:
    steps = [step for step in model.resize.transforms if hasattr(step, 'scale_factor')]
    if not steps:
        return 'none'
    scale, factor = steps[0].scale, steps[0].scale_factor
    return f'to fit {scale[0]}x{scale[1]}' if scale else f'by a factor of {factor[0]}'


def export(model: str | Path, *, out: str | Path = 'model.onnx', logits: bool = False) -> str:
    """Writes the file only if ONNX Runtime agrees with PyTorch at two other sizes."""
    if not all(map(importlib.util.find_spec, ('onnx', 'onnxruntime'))):
        raise UserError('Export needs the `export` extra: pip install onnx onnxruntime')
    import onnx

    if Path(out).suffix != '.onnx':
        raise UserError(f'{out} should end in .onnx.')
    segmenter = load(model, device='cpu')
    network = WholePicture(segmenter.labeller)
    try:
        graph = to_onnx(network)
        agreement = _agreement(graph, network)
    except Exception as error:  # the exporter and the runtime have many error types
        raise UserError(f'{model} does not export at any size: {str(error)[:300]}') from error
    if agreement < AGREEMENT:
        raise UserError(
            f'{out} was not written: ONNX Runtime agrees on only {agreement:.2%} of pixels.'
        )
    proto = onnx.load_from_string(graph)
    if not logits:
        del proto.graph.output[1]
    resize = _resize_note(segmenter)
    onnx.helper.set_model_props(
        proto,
        dict(
            classes=json.dumps(segmenter.classes),
            palette=json.dumps(segmenter.palette),
            resize=resize,
        ),
    )
    with atomic(Path(out)) as file:
        file.write(proto.SerializeToString())
    note = (
        ''
        if resize == 'none'
        else f'\nThe model was scored on pictures resized {resize}: do the same.'
    )
    return (
        f'Wrote {out}. ONNX Runtime agrees on {agreement:.2%} of pixels, at two other sizes.\n'
        'Input: image, uint8 RGB (batch, height, width, 3). '
        f'Output: labels{", logits" * logits}.{note}'
    )
