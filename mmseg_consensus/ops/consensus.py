"""CFNet's two transforms, without the unfolded copies or the N x N matrix.

Shapes: B batch, C channels, D the global network's width, N = H * W positions, r the window.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .bands import capturing
from .tensors import per_picture_conv, widen


def _shifts(padded: Tensor, window: int) -> Iterator[Tensor]:
    """The r * r shifted views of a padded map, in the order of `F.unfold`."""
    for top in range(window):
        for left in range(window):
            # Ends are counted from the back, so that an exported graph takes any size.
            yield padded[:, :, top : top + 1 - window or None, left : left + 1 - window or None]


def _weighted_sum(features: Tensor, theta: Tensor) -> Tensor:
    window = math.isqrt(int(theta.shape[1]))
    out = torch.zeros_like(features)
    for tap, view in enumerate(_shifts(F.pad(features, [window // 2] * 4), window)):
        out.addcmul_(view, theta[:, tap : tap + 1])
    return out


class _WeightedSum(torch.autograd.Function):
    """Autograd would allocate a padded map of zeros for each of the r * r views."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, theta: Tensor) -> Tensor:
        ctx.save_for_backward(features, theta)
        return _weighted_sum(features, theta)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        features, theta = ctx.saved_tensors
        window = math.isqrt(theta.shape[1])
        padded = F.pad(features, [window // 2] * 4)
        grad = torch.empty_like(features).copy_(grad)  # in the features' memory layout
        grad_padded, product = torch.zeros_like(padded), torch.empty_like(features)
        grad_theta = []
        views = zip(_shifts(padded, window), _shifts(grad_padded, window))
        for tap, (view, grad_view) in enumerate(views):
            grad_view.addcmul_(grad, theta[:, tap : tap + 1])
            grad_theta.append(torch.mul(grad, view, out=product).sum(1))
        return F.pad(grad_padded, [-(window // 2)] * 4), torch.stack(grad_theta, dim=1)


def instance_transform(features: Tensor, theta: Tensor) -> Tensor:
    """Eq. 2: each position's r x r window of (B, C, H, W), weighted by theta (B, r * r, H, W)."""
    combine = _weighted_sum if capturing() else _WeightedSum.apply
    return combine(widen(features), widen(theta) / int(theta.shape[1])).to(features.dtype)


def resample_table(table: Tensor, size: Sequence[int]) -> Tensor:
    """CCT's per-position weights, (1, D, grid height, grid width), on a map of another size."""
    if not torch.jit.is_tracing() and table.shape[2:] == tuple(size):
        return table
    return F.interpolate(table, size, mode='bilinear', align_corners=False)


def category_transform(
    features: Tensor, hidden: Tensor, weight: Tensor, bias: Tensor, *, gain: float
) -> Tensor:
    """Eq. 9 and 10 times `gain`, in time linear in N: E (W H2 + b) = (E W) H2 + E b.

    Args:
        features: E, (B, C, H, W).
        hidden: H2, the global network's state, (B, D, H, W).
        weight: W, the last 1x1 convolution, with its N outputs laid on a grid: (1, D, h, w).
        bias: b, (1, 1, h, w).
    """
    batch, channels, height, width = features.shape
    with torch.autocast(features.device.type, enabled=False):  # sums of N terms need float32
        flat = widen(features).flatten(2).flatten(0, 1)  # (B * C, N)
        mixing, offset = (
            (flat @ resample_table(table, (height, width)).flatten(2)[0].T) * gain / flat.shape[1]
            for table in (weight, bias)
        )
    out = per_picture_conv(hidden, mixing.view(batch, channels, -1))
    out += offset.view(batch, channels, 1, 1)
    return out
