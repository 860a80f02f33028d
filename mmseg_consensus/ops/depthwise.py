"""A depthwise convolution whose weights' gradient is quick on a CPU.

That gradient is itself a depthwise convolution: of the input, with the output's gradient as the
kernel. oneDNN runs it several times as fast as its own backward kernel.

Shapes: B batch, C channels, (H, W) the map's size, k the kernel's side.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class _Depthwise(torch.autograd.Function):
    """(B, C, H, W) by a (C, 1, k, k) weight of odd k, to a map of the same size."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return F.conv2d(x, weight, bias, padding=weight.shape[2] // 2, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None]:
        x, weight = ctx.saved_tensors
        batch, channels, height, width = x.shape
        padding, grad = weight.shape[2] // 2, grad.to(weight.dtype)
        grad_x = None
        if ctx.needs_input_grad[0]:
            grad_x = F.conv2d(grad, weight.flip(2, 3), padding=padding, groups=channels)
        grad_weight = F.conv2d(
            x.to(weight.dtype).reshape(1, batch * channels, height, width),
            grad.reshape(batch * channels, 1, height, width),
            padding=padding,
            groups=batch * channels,
        )  # (1, B * C, k, k)
        grad_bias = grad.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None
        return grad_x, grad_weight.view(batch, *weight.shape).sum(0), grad_bias


class DepthwiseConv2d(nn.Conv2d):
    """`Conv2d`, with the quick gradient wherever a CPU is to train it."""

    def forward(self, x: Tensor) -> Tensor:
        if x.device.type == 'cpu' and torch.is_grad_enabled() and self.weight.requires_grad:
            return _Depthwise.apply(x, self.weight, self.bias)
        return super().forward(x)


def use_quick_depthwise(model: nn.Module) -> None:
    """Makes each large depthwise convolution that keeps its map's size a `DepthwiseConv2d`."""
    for conv in model.modules():
        if type(conv) is nn.Conv2d and conv.groups == conv.in_channels == conv.out_channels:
            half = conv.kernel_size[0] // 2
            same = (conv.kernel_size, conv.padding) == ((2 * half + 1,) * 2, (half, half))
            plain = conv.stride == conv.dilation == (1, 1) and conv.padding_mode == 'zeros'
            if same and plain and half > 1:
                conv.__class__ = DepthwiseConv2d
