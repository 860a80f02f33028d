"""A network in 8-bit integers, as ONNX's QuantizeLinear and DequantizeLinear around its layers.

Activations are unsigned, with one range each. Weights are signed, with a scale for each channel.
ONNX Runtime's own quantiser keeps every activation of every picture to find a percentile, which
takes gigabytes a picture, so the ranges are measured here.
"""

import math
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .graph import PIXELS, SCORES, as_model
from .onnx_file import open_session, parts_of, session_options
from .setup import Setup

# Without VNNI, an x86 CPU adds pairs of products in 16 bits, and saturates. Since 2 * 255 * 64
# fits, such weights give the same sums on every CPU.
WEIGHT_LIMIT = 64
_TAIL = 1e-4  # the share of an activation's values that may be clipped, at each end
_SAMPLES = 2**16  # of each activation, from each picture
_SIDE = 640  # of a window to calibrate on, at most, since all of its activations are held at once


class _Activation(NamedTuple):
    shape: tuple[int, ...]
    low: float
    high: float


def calibration_window(
    picture: Tensor, setup: Setup, fixed: Sequence[int] | None, rng: np.random.Generator
) -> np.ndarray:
    """A random part of a prepared picture, as the network's input. A `fixed` size is kept to."""
    size = torch.tensor(picture.shape[1:])
    window = fixed or setup.tiling.windows(size.clamp(max=_SIDE))[0].tolist()
    top, left = (rng.integers(max(side - part, 0) + 1) for side, part in zip(size.tolist(), window))
    x = picture[None, :, top : top + window[0], left : left + window[1]]
    return (
        F.interpolate(setup.normalise(x, rgb=False), window, mode='bilinear').contiguous().numpy()
    )


def _folded(network: Any) -> Any:
    """The network with its constants worked out, so that each layer has its own weights."""
    import onnx
    from onnxruntime import GraphOptimizationLevel

    with tempfile.TemporaryDirectory() as scratch:
        options = session_options()
        options.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_BASIC  # plain ONNX
        options.optimized_model_filepath = str(Path(scratch, 'folded.onnx'))
        open_session(network, options, disabled_optimizers=['MatMulAddFusion'])  # keeps MatMuls
        return onnx.load(options.optimized_model_filepath).graph


def _measure(graph: Any, names: list[str], batches: Iterable[np.ndarray]) -> dict[str, _Activation]:
    """The shape and range of each named tensor that holds floats."""
    import onnx

    probe = as_model(graph)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name != SCORES)
    session, rng = open_session(probe), np.random.default_rng(0)
    samples = defaultdict(list)
    shapes: dict[str, tuple[int, ...]] = {}
    for batch in batches:
        for name, x in zip(names, session.run(names, {PIXELS: batch})):
            if x.dtype == np.float32 and x.size:
                shapes[name] = max(x.shape, shapes.get(name, ()))
                samples[name].append(x.ravel()[rng.integers(x.size, size=min(x.size, _SAMPLES))])
    return {
        name: _Activation(shapes[name], *np.quantile(np.concatenate(parts), (_TAIL, 1 - _TAIL)))
        for name, parts in samples.items()
    }


def _groups(conv: Any) -> int:
    return next((setting.i for setting in conv.attribute if setting.name == 'group'), 1)


class _Rewriter:
    """Builds the quantised graph, a node at a time."""

    def __init__(self, weights: dict[str, np.ndarray], seen: dict[str, _Activation]) -> None:
        self.weights, self.seen = weights, seen
        self.nodes: list[Any] = []
        self.rounded: dict[str, str] = {}  # each activation's name once it has been through 8 bits
        self.steps: dict[str, float] = {}

    def _add(self, kind: str, name: str, *inputs: str | np.ndarray, **attributes: int) -> str:
        from onnx import helper

        names = [x if isinstance(x, str) else f'{name}/{i}' for i, x in enumerate(inputs)]
        self.weights.update({n: x for n, x in zip(names, inputs) if not isinstance(x, str)})
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))  # type: ignore[arg-type]
        return name

    def activation(self, name: str, *, like: str | None = None) -> str:
        if name not in self.rounded:
            seen = self.seen[like or name]
            self.seen[name] = seen._replace(shape=self.seen[name].shape)
            low, high = min(seen.low, 0), max(seen.high, 0)
            step = self.steps[name] = (high - low) / 255 or 1.0
            grid = np.array(step, np.float32), np.array(round(-low / step), np.uint8)
            integers = self._add('QuantizeLinear', f'{name}/uint8', name, *grid)
            self.rounded[name] = self._add('DequantizeLinear', f'{name}/rounded', integers, *grid)
        return self.rounded[name]

    def _widened(self, source: str, spare: int, name: str) -> str:
        """A rounded activation, with more channels."""
        integers, pads = f'{source}/uint8', np.array([0, 0, 0, 0, 0, spare, 0, 0], np.int64)
        wide = self._add('Pad', f'{name}/padded', integers, pads)
        return self._add('DequantizeLinear', f'{name}/wide', wide, f'{integers}/1', f'{integers}/2')

    def layer(self, node: Any) -> None:
        """Gives a convolution or a matrix product integer inputs, weights and bias."""
        source, name = node.input[0], node.output[0]
        node.input[0] = self.activation(source)
        weight, axis = self.weights[node.input[1]], int(node.op_type == 'MatMul')
        if node.op_type == 'Conv' and (spare := -weight.shape[1] % 4) and _groups(node) == 1:
            # The quick kernels take channels in fours, which a picture's three are not.
            weight = np.pad(weight, [(0, 0), (0, spare), (0, 0), (0, 0)])
            node.input[0] = self._widened(source, spare, name)
        others = tuple(i for i in range(weight.ndim) if i != axis)
        bias = self.weights[node.input[2]] if len(node.input) > 2 else np.zeros(1, np.float32)
        least = np.abs(bias) / self.steps[source] / 2**30 + 1e-12  # so that the bias fits 32 bits
        step = np.maximum(np.abs(weight).max(others) / WEIGHT_LIMIT, least).astype(np.float32)
        parts: list[tuple] = [(weight / np.expand_dims(step, others), step, np.int8)]
        bias_step = step * np.float32(self.steps[source])
        parts += [(bias / bias_step, bias_step, np.int32)] * (len(node.input) > 2)
        for i, (values, scale, kind) in enumerate(parts, 1):
            constants = values.round().astype(kind), scale, np.zeros(len(scale), kind)
            node.input[i] = self._add('DequantizeLinear', f'{name}/{i}', *constants, axis=axis)


def _worth_quantising(node: Any, weight: np.ndarray, shape: tuple[int, ...], classes: int) -> bool:
    """Classifiers, depthwise filters and layers on a few vectors cost little, and are sensitive."""
    if node.op_type == 'MatMul':
        return weight.ndim == 2 and weight.shape[1] != classes and math.prod(shape[:-1]) > classes
    return weight.ndim == 4 and len(weight) != classes and weight.shape[1] > 1 and shape[3] > 1


def quantise(network: Any, batches: Iterable[np.ndarray], *, classes: int) -> Any:
    """The network in int8, with ranges from normalised batches.

    Convolutions hand integers on, through the ReLUs, sums and poolings between them. Matrix
    products give floats, so norms, GELUs and a transformer's residual stream keep their precision.
    """
    from onnx import NodeProto, helper, numpy_helper

    graph = _folded(network)
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)

    def result(node: Any) -> str:
        """The node's output, after the ReLU that alone reads it."""
        after = readers[node.output[0]]
        return (after[0] if [x.op_type for x in after] == ['Relu'] else node).output[0]

    layers = {
        node.output[0]: node
        for node in graph.node
        if node.op_type in ('Conv', 'MatMul') and all(name in weights for name in node.input[1:])
    }
    between = [node for node in graph.node if node.op_type in ('Add', 'MaxPool')]
    names = [node.input[0] for node in layers.values()]
    names += [result(node) for node in (*layers.values(), *between)]
    seen = _measure(graph, list(dict.fromkeys(names)), batches)

    new = _Rewriter(weights, seen)
    integer: dict[str, str | None] = {}  # results of integer kernels, and whose range they share
    for node in graph.node:
        out, inputs = result(node), list(node.input)
        for i, name in enumerate(inputs):
            node.input[i] = new.rounded[name] if name in integer else name
        if node.output[0] in layers and inputs[0] in seen:
            if _worth_quantising(node, weights[inputs[1]], seen[inputs[0]].shape, classes):
                node.input[0] = inputs[0]
                new.layer(node)
                integer.update({out: None} if node.op_type == 'Conv' else {})
        elif node.op_type in ('Add', 'MaxPool') and all(name in new.rounded for name in inputs):
            node.input[:] = [new.rounded[name] for name in inputs]
            integer[out] = inputs[0] if node.op_type == 'MaxPool' else None
        new.nodes.append(node)
        if node.output[0] in integer:
            new.activation(node.output[0], like=integer[node.output[0]])

    read = {
        name
        for node in new.nodes
        for part in parts_of(node)  # a branch may read weights too
        if isinstance(part, NodeProto)
        for name in part.input
    }
    used = [numpy_helper.from_array(x, name) for name, x in weights.items() if name in read]
    return as_model(helper.make_graph(new.nodes, 'network', graph.input, graph.output, used))
