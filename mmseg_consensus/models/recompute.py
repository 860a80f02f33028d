"""Trading time for memory in the backward pass."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint

from ..ops.bands import capturing


def recompute(owner: nn.Module, function: Callable[..., Any], *inputs: Any) -> Any:
    """`function(*inputs)`, with its activations rebuilt for the backward pass rather than kept."""
    if not torch.is_grad_enabled() or capturing():  # a compiler makes this choice for itself
        return function(*inputs)
    return checkpoint(
        function,
        *inputs,
        use_reentrant=False,
        context_fn=lambda: (nullcontext(), _statistics_held(owner)),
    )


@contextmanager
def _statistics_held(owner: nn.Module) -> Iterator[None]:
    """Stops a second pass over a batch from counting twice in BN's running statistics."""
    norms = [m for m in owner.modules() if isinstance(m, _BatchNorm)]
    kept = [dict(norm.named_buffers()) for norm in norms]
    for norm, buffers in zip(norms, kept):
        for name, buffer in buffers.items():
            setattr(norm, name, buffer.clone())
    try:
        yield
    finally:
        for norm, buffers in zip(norms, kept):
            for name, buffer in buffers.items():
                setattr(norm, name, buffer)
