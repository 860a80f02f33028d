"""Small tensor functions that both networks use."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .tuning import tuning


def widen(x: Tensor) -> Tensor:
    """`x` in float32 at least."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def per_picture_conv(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A 1x1 convolution whose weight (B, D, C) differs by picture: (B, C, H, W) to (B, D, H, W)."""
    batch, _, height, width = x.shape
    if x.device.type == 'cpu' and not torch.jit.is_tracing() and batch == 1:
        # oneDNN's convolution runs at up to twice the rate of the BLAS product.
        return F.conv2d(x, weight[0, :, :, None, None], bias)
    x = x.flatten(2).transpose(1, 2)  # (B, L, C)
    if bias is not None and tuning(x.device).merge_biases and x.shape[2] < len(bias):
        x = F.pad(x, (0, 1), value=1)  # the bias is the weight of a channel of ones
        weight, bias = torch.cat([weight, bias.expand(batch, -1)[..., None]], dim=2), None
    out = x @ weight.transpose(1, 2)  # (B, L, D)
    if bias is not None:
        out += bias
    return out.view(batch, height, width, -1).permute(0, 3, 1, 2)
