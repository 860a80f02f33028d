"""A model as an ONNX graph, and its check in ONNX Runtime."""

import inspect
import io
import warnings

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..datasets.scenes import scene
from .labeller import Labeller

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


def runtime_agreement(graph: bytes, network: WholePicture) -> float:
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
