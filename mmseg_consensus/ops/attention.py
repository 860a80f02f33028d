"""NANet's pyramid pooling (Eq. 2), and the fast form of its softmax (Eq. 6).

Shapes: B batch, C channels, N classes, L = H * W pixels, S pooled samples.
"""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from .bands import capturing
from .tensors import widen


def _bins(length: int, sizes: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    cell, size = torch.tensor([(i, s) for s in sizes for i in range(s)], device=device).T
    first, end = cell * length // size, ((cell + 1) * length + size - 1) // size
    index = torch.arange(length, device=device)
    inside = ((index >= first[:, None]) & (index < end[:, None])).to(dtype)
    return inside / inside.sum(1, keepdim=True)


_cached_bins = functools.lru_cache(maxsize=256)(torch.inference_mode(False)(_bins))


def pooling_matrix(length: int, sizes: Sequence[int], like: Tensor) -> Tensor:
    """Adaptive average pooling to each size along one axis, as a (sum of sizes, length) matrix."""
    return (_bins if capturing() else _cached_bins)(length, tuple(sizes), like.dtype, like.device)


def pyramid_pool(x: Tensor, sizes: Sequence[int]) -> Tensor:
    """Eq. 2: (B, C, H, W) to (B, S, C), in one pass over `x`. With no sizes, every pixel."""
    if not sizes:
        return x.flatten(2).transpose(1, 2)
    batch, channels, height, width = x.shape
    rows = pooling_matrix(height, sizes, x).expand(batch, -1, -1) @ x.permute(0, 2, 3, 1).flatten(2)
    rows = rows.view(batch, -1, width, channels)  # (B, sum of sizes, W, C)
    levels = zip(pooling_matrix(width, sizes, x).split(list(sizes)), rows.split(list(sizes), dim=1))
    return torch.cat([(bins @ level).flatten(1, 2) for bins, level in levels], dim=1)


def spatial_weights(scores: Tensor, axis: str) -> Tensor:
    """Eq. 6 on (B, N, H, W) scores. `axis` is one of `NAHead`'s `softmax_axis` values."""
    scores = widen(scores)
    if axis == 'classes':
        return scores.permute(0, 2, 3, 1).softmax(dim=3).permute(0, 3, 1, 2)
    # Written out because softmax over a channels-last map's pixels would transpose it.
    weights = (scores - scores.detach().amax((2, 3), keepdim=True)).exp_()
    if axis == 'pixels-unscaled':
        return weights / weights.sum((2, 3), keepdim=True)
    return weights / (weights.mean((2, 3), keepdim=True) * scores.shape[1])
