"""Export to ONNX, checked in ONNX Runtime."""

import importlib.util
import json
from collections.abc import Sequence
from pathlib import Path

from ..datasets.depth import BITS
from ..errors import UserError
from ..files import atomic
from ..inference.graph import WholePicture, runtime_agreement, to_onnx
from ..inference.labeller import Labeller
from ..inference.segmenter import Segmenter, load

AGREEMENT = 0.999


def _resize_note(model: Segmenter) -> str:
    steps = [step for step in model.resize.transforms if hasattr(step, 'scale_factor')]
    if not steps:
        return 'none'
    scale, factor = steps[0].scale, steps[0].scale_factor
    return f'to fit {scale[0]}x{scale[1]}' if scale else f'by a factor of {factor[0]}'


def export(
    model: str | Path,
    *,
    out: str | Path = 'model.onnx',
    logits: bool = False,
    imports: Sequence[str] = (),
    config: str | Path | None = None,
) -> str:
    """Writes the file only if ONNX Runtime agrees with PyTorch at two other sizes."""
    if not all(map(importlib.util.find_spec, ('onnx', 'onnxruntime'))):
        raise UserError('Export needs the `export` extra: pip install onnx onnxruntime')
    import onnx

    if Path(out).suffix != '.onnx':
        raise UserError(f'{out} should end in .onnx.')
    segmenter = load(model, imports=imports, config=config, device='cpu')
    if not isinstance(segmenter.labeller, Labeller):
        raise UserError(
            f'{model} cannot be exported: its segmentor or data preprocessor has its own way to '
            'predict, which the graph would leave out.'
        )
    network = WholePicture(segmenter.labeller)
    try:
        graph = to_onnx(network)
        agreement = runtime_agreement(graph, network)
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
            **({BITS: str(segmenter.bits)} if segmenter.bits else {}),
        ),
    )
    with atomic(Path(out)) as file:
        file.write(proto.SerializeToString())
    note = (
        ''
        if resize == 'none'
        else f'\nThe model was scored on pictures resized {resize}: do the same.'
    )
    if segmenter.bits:
        note += f'\nIt was trained on {segmenter.bits}-bit data: give it the top 8 of those bits.'
    return (
        f'Wrote {out}. ONNX Runtime agrees on {agreement:.2%} of pixels, at two other sizes.\n'
        'Input: image, uint8 RGB (batch, height, width, 3). '
        f'Output: labels{", logits" * logits}.{note}'
    )
