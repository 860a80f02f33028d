"""Working through a feature map in bands of rows, so that temporaries stay small and in cache."""

from collections.abc import Callable

import torch
import torch._dynamo
from torch import Tensor

from .tuning import tuning

ROW_MULTIPLE = 16
WHOLE = slice(None)


def capturing() -> bool:
    """Whether a graph is being recorded, in which nothing may be cached or looped by size."""
    return torch.jit.is_tracing() or torch._dynamo.is_compiling()


def row_bands(like: Tensor) -> list[slice]:
    """Bands for a (B, C, H, W) map: cache-sized on a CPU, and large on a GPU to save launches."""
    if capturing():
        return [WHOLE]
    batch, _, height, width = like.shape
    pixels = tuning(like.device).band_pixels
    step = max(pixels // (batch * width * ROW_MULTIPLE), 1) * ROW_MULTIPLE
    if step >= height:
        return [WHOLE]
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]


def map_bands(compute: Callable[[slice], Tensor], bands: list[slice]) -> Tensor:
    """Stacks `compute(rows)` along the height, holding one band's temporaries at a time."""
    first = compute(bands[0])
    if len(bands) == 1:
        return first
    batch, channels, _, width = first.shape
    out = first.new_empty(batch, bands[-1].stop, width, channels).permute(0, 3, 1, 2)
    out[:, :, bands[0]] = first
    del first
    for rows in bands[1:]:
        out[:, :, rows] = compute(rows)
    return out


def take_rows(x: Tensor, rows: slice) -> Tensor:
    """`x[:, :, rows]`, without the full-size copy that a slice costs in the backward pass."""
    return x if rows == WHOLE else x[:, :, rows]
