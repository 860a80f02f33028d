"""Small tensor functions that both networks use."""

import torch
import torch.nn.functional as F
from torch import Tensor


def widen(x: Tensor) -> Tensor:
    """`x` in float32 at least."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def per_picture_conv(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A 1x1 convolution whose weight (B, D, C) differs by picture: (B, C, H, W) to (B, D, H, W)."""
    batch, _, height, width = x.shape
    if x.device.type == 'cpu' and not torch.jit.is_tracing() and batch == 1:
        # oneDNN's convolution runs at up to twice the rate of the BLAS product.
        return F.conv2d(x, weight[0, :, :, None, None], bias)
    out = x.flatten(2).transpose(1, 2) @ weight.transpose(1, 2)  # (B, L, D)
    if bias is not None:
        out += bias
    return out.view(batch, height, width, -1).permute(0, 3, 1, 2)
