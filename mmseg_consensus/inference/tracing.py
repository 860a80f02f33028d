"""Recording a function as an ONNX model, with stand-ins for operations that ONNX lacks."""

import inspect
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..ops.attention import pooling_matrix

OPSET = 17


def _pooled(input: Tensor, output_size: Any) -> Tensor:
    """`adaptive_avg_pool2d`, as in PSPNet and UPerNet. ONNX's pooling has bins of one size only."""
    sizes = (output_size, output_size) if isinstance(output_size, int) else output_size
    if not all(isinstance(size, int) for size in sizes) or tuple(sizes) == (1, 1):
        return F.adaptive_avg_pool2d(input, output_size)
    down, across = (pooling_matrix(input.shape[2 + i], [sizes[i]], input) for i in (0, 1))
    return down @ input @ across.T


def _antialiased(input: Tensor, size: Sequence[int], mode: str) -> Tensor:
    """How a ViT resizes its table of positions, for the traced size only. Torch follows Pillow."""

    def matrix(source: int, target: int) -> Tensor:
        identity = Image.fromarray(np.eye(source, dtype=np.float32))
        resized = identity.resize((source, target), Image.Resampling[mode.upper()])
        return torch.tensor(np.array(resized))

    down, across = (matrix(int(input.shape[2 + i]), int(size[i])) for i in (0, 1))
    return down @ input @ across.T


class _StandIns(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.adaptive_avg_pool2d:
            return _pooled(*args, **kwargs)
        if func is F.interpolate and kwargs.get('antialias') and kwargs.get('size'):
            return _antialiased(args[0], kwargs['size'], kwargs['mode'])
        if func is F.batch_norm and kwargs['weight'] is None and args[1] is not None:
            # With no weights, the exporter needs a width that it cannot always infer.
            kwargs |= dict(weight=torch.ones_like(args[1]), bias=torch.zeros_like(args[1]))
        return func(*args, **kwargs)


class _Function(nn.Module):
    def __init__(self, function: Callable, owner: nn.Module | None) -> None:
        super().__init__()
        self.function, self.owner = function, owner

    def forward(self, *inputs: Tensor) -> Any:
        with _StandIns():
            return self.function(*inputs)


@contextmanager
def _muted() -> Iterator[None]:
    """An export that fails prints its whole graph, from C++."""
    sys.stdout.flush()
    console = os.dup(1)
    try:
        with open(os.devnull, 'wb') as nowhere:
            os.dup2(nowhere.fileno(), 1)
        yield
    finally:
        os.dup2(console, 1)
        os.close(console)


def trace(
    function: Callable,
    inputs: dict[str, Tensor],
    outputs: Sequence[str],
    free: dict[str, dict[int, str]] | None,
    owner: nn.Module | None = None,
) -> Any:
    """A function as an ONNX model. The tracer is used since torch 2.1 has no other exporter."""
    import onnx

    file = io.BytesIO()
    has_choice = 'dynamo' in inspect.signature(torch.onnx.export).parameters
    with warnings.catch_warnings(), torch.no_grad(), _muted():
        warnings.simplefilter('ignore')  # sizes baked in by the tracer are what `export` checks
        torch.onnx.export(
            _Function(function, owner).eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=free,
            opset_version=OPSET,
            **({'dynamo': False} if has_choice else {}),  # type: ignore[arg-type]
        )
    return onnx.load_from_string(file.getvalue())
