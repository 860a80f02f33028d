"""A model as one ONNX graph: resize, windows, the network, and logits back at the picture's size.

The graph has three parts. What comes before and after the network has names that start with
`FRAME`, so that `network_in` can find the network again.

Shapes: B batch, C logits a pixel, (H, W) the picture, n windows along an axis.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .labeller import Labeller
from .setup import NEVER, Setup
from .sizing import Sizing
from .tracing import OPSET, trace

FRAME = 'frame/'
PIXELS, SCORES = 'network_input', 'network_output'
_TRACED = (160, 224)
_WEIGHT_ONE = 2048  # OpenCV's bilinear weights have 11 bits


def _axes(name: str, *axes: int) -> dict[int, str]:
    """Names for the batch axis, and for a map's two axes."""
    return dict(zip((0, *axes), ('batch', f'{name}height', f'{name}width')))


def trace_network(labeller: Labeller, window: Sequence[int] | None = None) -> Any:
    """The network alone, for one window of a fixed size or for any batch of any size."""
    example = torch.zeros(1, 3, *window) if window else torch.zeros(2, 3, *_TRACED)
    free = None if window else {name: _axes(f'{name}_', 2, 3) for name in (PIXELS, SCORES)}
    return trace(labeller.logits, {PIXELS: example}, [SCORES], free, labeller.model)


def _taps(source: Tensor, target: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The two source samples that each target sample reads, each with its weight."""
    step = source.double() / target.double()
    position = ((torch.arange(target[0]).double() + 0.5) * step - 0.5).float()  # type: ignore[call-overload]
    low = position.floor()
    weight = ((position - low) * _WEIGHT_ONE).round().int()[:, None]
    first, second = ((low.long() + i).clamp(min=0).minimum(source - 1) for i in (0, 1))
    return [(first, _WEIGHT_ONE - weight), (second, weight)]


def _resize(image: Tensor, size: Tensor, resized: Tensor) -> Tensor:
    """`cv2.resize` on (B, H, W, 3), with its integer rounding.

    ONNX's own `Resize` gives another grey level in a tenth of the pixels, which int8 magnifies.
    """

    def shift(x: Tensor, bits: int) -> Tensor:
        return x.div(2**bits, rounding_mode='trunc')

    down, across = (_taps(size[i : i + 1], resized[i : i + 1]) for i in (0, 1))
    x = image.int()
    left, right = (x.index_select(2, index) * weight for index, weight in across)
    x = shift(left + right, 4)
    top, bottom = (shift(x.index_select(1, i) * weight[..., None], 16) for i, weight in down)
    return shift(top + bottom + 2, 2)


class Frame:
    """What `predict` does around the network, in operations that a tracer can record.

    Args:
        size: The only size of picture that the graph takes, if it is fixed.
    """

    def __init__(self, sizing: Sizing, setup: Setup, size: Sequence[int] | None = None) -> None:
        self.sizing, self.setup, self.size = sizing, setup, size
        self.fixed = self._plan(torch.tensor(size)) if size else None
        self.window = self.fixed[2].tolist() if self.fixed else None
        self.tiled = self._may_tile()

    def _may_tile(self) -> bool:
        """Whether any picture can need several windows. If none can, the graph has no loop."""
        tiling, box = self.setup.tiling, self.sizing.box
        if self.fixed:
            starts = self.fixed[3]
        elif box:
            starts = [x for size in (box, box[::-1]) for x in tiling.windows(torch.tensor(size))[1]]
        else:
            return tiling.tile_above < NEVER
        return max(map(len, starts)) > 1

    def _plan(self, size: Tensor) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
        """The picture's size, its size once resized, the windows' size and their starts."""
        resized = size if self.sizing == Sizing() else self.sizing.resized(size)
        return size, resized, *self.setup.tiling.windows(resized)

    def before(self, image: Tensor) -> Tensor:
        """uint8 RGB (B, H, W, 3) to the network's input, with a first axis of windows if tiled."""
        size, resized, window, starts = self.fixed or self._plan(torch._shape_as_tensor(image)[1:3])
        x = image if self.sizing == Sizing() else _resize(image, size, resized)
        x = self.setup.normalise(x.float().permute(0, 3, 1, 2), rgb=True)
        if self.setup.tiling.pads:
            spare = self.setup.tiling.padded(resized) - resized
            x = F.pad(x, [0, spare[1], 0, spare[0]], value=self.setup.pad_value)  # type: ignore[list-item]
        if not self.tiled:
            return x
        for axis in (1, 0):
            index = starts[axis][:, None] + torch.arange(window[axis])  # type: ignore[call-overload]
            x = x[:, :, :, index] if axis else x[:, :, index]
        return x.permute(2, 4, 0, 1, 3, 5).flatten(0, 1)  # (n * n, B, 3, window)

    def after(self, image: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The network's output for `before(image)`, to labels (B, H, W) and logits (B, C, H, W)."""
        size, resized, window, starts = self.fixed or self._plan(torch._shape_as_tensor(image)[1:3])
        source = scores.shape[-2:]
        if self.sizing == Sizing() and not (self.tiled or self.setup.tiling.pads):
            logits = self._stretch(scores, (size[0], size[1]))
            return self.setup.labels(logits), logits
        if self.tiled:  # side by side, as one map
            scores = scores.view(starts[0].shape[0], -1, *scores.shape[1:])
            scores = scores.permute(2, 3, 0, 4, 1, 5).flatten(4, 5).flatten(2, 3)
        down, across = (
            self._matrix(source[i], window[i], starts[i], resized[i], size[i]) for i in (0, 1)
        )
        logits = down.T @ (scores @ across)
        return self.setup.labels(logits), logits

    def _stretch(self, x: Tensor, size: Any) -> Tensor:
        return F.interpolate(x, size, mode='bilinear', align_corners=self.setup.align_corners)

    def _matrix(self, source: Any, window: Any, starts: Tensor, resized: Any, size: Any) -> Tensor:
        """One axis's upsampling, averaging, unpadding and resizing back: (n * source, size).

        So the logits are never held at the size of the windows, or of an enlarged picture.
        """

        def stretch(x: Tensor, length: Any) -> Tensor:
            return self._stretch(x[None, None], (x.shape[0], length))[0, 0]

        index = torch.arange(source)
        upsample = stretch((index[:, None] == index).float(), window)  # (source, window)
        local = torch.arange(resized) - starts[:, None]  # (n, resized)
        inside = ((local >= 0) & (local < window)).float()
        placed = upsample[:, local.clamp(min=0).minimum(window - 1)] * (inside / inside.sum(0))
        return stretch(placed.transpose(0, 1).flatten(0, 1), size)

    def around(self, network: Any) -> Any:
        """The whole model, from `image` to `labels` and `logits`."""
        from onnx import TensorProto, compose, helper

        image = torch.zeros(1, *(self.size or _TRACED), 3, dtype=torch.uint8)
        windows = self.before(image)
        dims = network.graph.output[0].type.tensor_type.shape.dim[2:]
        source = [dim.dim_value or 8 for dim in dims]
        scores = torch.zeros(*windows.shape[:-3], self.setup.channels, *source)
        free = dict(image=_axes('', 1, 2))
        first = trace(self.before, dict(image=image), ['out'], None if self.size else free)
        free['scores'] = {axis: f'scores_{axis}' for axis in range(scores.ndim)}
        if self.size:
            del free['image']
        last = trace(self.after, dict(image=image, scores=scores), ['labels', 'logits'], free)

        def link(source: str, target: str) -> Any:
            return helper.make_node('Identity', [source], [target], f'{FRAME}{source}>{target}')

        before, after = f'{FRAME}before/', f'{FRAME}after/'
        first, last = map(compose.add_prefix_graph, (first.graph, last.graph), (before, after))
        pixels, logits, weights = f'{before}out', f'{after}scores', [*first.initializer]
        if self.tiled:
            scan = dict(name=f'{FRAME}windows', body=network.graph, num_scan_inputs=1)
            middle = [helper.make_node('Scan', [pixels], [logits], **scan)]
        else:
            middle = [link(pixels, PIXELS), *network.graph.node, link(SCORES, logits)]
            weights += network.graph.initializer
        nodes = [link('image', f'{part}image') for part in (before, after)]
        nodes += [*first.node, *middle, *last.node]
        nodes += [link(f'{after}{name}', name) for name in ('labels', 'logits')]

        axes: list = [1, *self.size] if self.size else [*_axes('', 1, 2).values()]
        batch, *size = axes
        describe = helper.make_tensor_value_info
        graph = helper.make_graph(
            nodes,
            'segmenter',
            [describe('image', TensorProto.UINT8, [batch, *size, 3])],
            [
                describe('labels', TensorProto.INT64, [batch, *size]),
                describe('logits', TensorProto.FLOAT, [batch, self.setup.channels, *size]),
            ],
            [*weights, *last.initializer],
        )
        return as_model(graph)


def as_model(graph: Any) -> Any:
    from onnx import helper

    opsets = [helper.make_opsetid('', OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8, producer_name=__package__)


def network_in(graph: Any, window: Sequence[int] | None) -> Any:
    """The network that `Frame.around` was given, as a model of its own."""
    from onnx import TensorProto, helper

    for node in graph.node:
        if node.name == f'{FRAME}windows':
            graph = helper.get_node_attr_value(node, 'body')
    nodes, weights = (
        [part for part in parts if not part.name.startswith(FRAME)]
        for parts in (graph.node, graph.initializer)
    )
    shape: list = [1, 3, *window] if window else ['batch', 3, 'height', 'width']
    pixels = helper.make_tensor_value_info(PIXELS, TensorProto.FLOAT, shape)
    scores = helper.make_tensor_value_info(SCORES, TensorProto.FLOAT, [None] * 4)
    return as_model(helper.make_graph(nodes, 'network', [pixels], [scores], weights))
