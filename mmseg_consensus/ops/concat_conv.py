"""A convolution over upsampled, concatenated feature maps that never builds the concatenation.

A 1x1 convolution commutes with bilinear upsampling, and a k x k one is k * k shifted 1x1s. So a
coarse map is projected at its own size, once for each tap, then shifted and upsampled one axis at
a time. Fine maps gain nothing from that, and are convolved directly.

Shapes: B batch, C output channels, (H, W) the first map's size, (h, w) a coarser map's.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .bands import WHOLE, take_rows
from .bilinear import Axis, tiles
from .tuning import tuning

# Up to here, rearranging the kernel costs more than projecting saves.
_FEW_PIXELS = 200


class ConcatConv:
    """`conv2d(cat([upsample(x) for x in maps]), weight, bias, padding='same')`, in bands."""

    def __init__(
        self, maps: Sequence[Tensor], weight: Tensor, bias: Tensor | None, *, align_corners: bool
    ) -> None:
        self.height, self.width = maps[0].shape[2:]
        self.taps = int(weight.shape[-1])
        self.bias = bias
        self.tuning = tuning(weight.device)
        self.align_corners = align_corners
        self.first = maps[0].contiguous(memory_format=torch.channels_last)
        self.fine: list[Tensor] = []
        self.coarse: list[tuple[Tensor, Tensor, Tensor | None]] = []
        kernels = weight.split([int(x.shape[1]) for x in maps], dim=1)
        direct = [kernels[0]]
        for x, kernel in zip(maps[1:], kernels[1:]):
            x = x.contiguous(memory_format=torch.channels_last)
            if self._worth_projecting(x):
                per_tap = kernel.permute(2, 3, 0, 1).flatten(0, 2)  # (k * k * C, channels of x)
                tap_bias = None
                if self.bias is not None and self.tuning.merge_biases:
                    # The centre tap never meets the padding, and upsampling keeps a constant.
                    others = self.taps**2 // 2 * len(self.bias)
                    tap_bias, self.bias = F.pad(self.bias, (others, others)), None
                self.coarse.append((x, per_tap[:, :, None, None], tap_bias))
            else:
                self.fine.append(x)
                direct.append(kernel)
        self.kernel = torch.cat(direct, dim=1) if self.coarse else weight

    def output(self, rows: slice = WHOLE) -> Tensor:
        """The output's given rows, (B, C, rows, W)."""
        out = self._direct(rows)
        for x, kernel, bias in self.coarse:
            out += self._upsample(x, rows, kernel, bias)
        return out

    def _worth_projecting(self, x: Tensor) -> bool:
        ratio = x.shape[3] / self.width
        saved = x.shape[1] * self.taps**2 * (1 - ratio**2)
        moved = (self.taps * ratio) ** 2 + self.taps * ratio + 1
        pixels = x.shape[0] * self.height * self.width
        return bool(pixels > _FEW_PIXELS and saved > self.tuning.move_cost * moved)

    def _direct(self, rows: slice) -> Tensor:
        halo = self.taps // 2
        read = rows
        if rows != WHOLE:
            read = slice(max(rows.start - halo, 0), min(rows.stop + halo, self.height))
        x = take_rows(self.first, read)
        if self.fine:
            x = torch.cat([x, *(self._upsample(fine, read) for fine in self.fine)], dim=1)
        if rows == WHOLE or not halo:
            return F.conv2d(x, self.kernel, self.bias, padding=halo)
        x = F.pad(x, (0, 0, halo - (rows.start - read.start), halo - (read.stop - rows.stop)))
        return F.conv2d(x, self.kernel, self.bias, padding=(0, halo))

    def _upsample(
        self, x: Tensor, rows: slice, kernel: Tensor | None = None, bias: Tensor | None = None
    ) -> Tensor:
        """The given rows of `x` upsampled, and convolved if there is a kernel."""
        if kernel is None and rows == WHOLE and self.tuning.stock_kernels:
            size = self.height, self.width
            resized = F.interpolate(x, size, mode='bilinear', align_corners=self.align_corners)
            return resized.to(x.dtype)  # autocast resizes in float32
        taps = 1 if kernel is None else self.taps
        down = Axis(x.shape[2], self.height, self.align_corners)
        across = Axis(x.shape[3], self.width, self.align_corners)
        start, stop = (0, self.height) if rows == WHOLE else (rows.start, rows.stop)
        read = WHOLE if rows == WHOLE else down.reach(start - taps // 2, stop + taps // 2)
        x = take_rows(x, read)
        batch, channels, h, w = x.shape  # read later, it would cost an int8 graph a transpose
        if kernel is not None:
            x, channels = F.conv2d(x, kernel, bias), kernel.shape[0] // taps**2

        # Gathering whole rows of a matrix is a plain copy, so each transpose is made on the ids.
        index, matrices = tiles(across, 0, self.width, taps=taps, like=x)
        ids = torch.arange(batch * h * w * taps, device=x.device).view(batch * h, w, taps)
        x = x.permute(0, 2, 3, 1).reshape(-1, taps * channels)  # (B * h * w * ky, kx * C)
        x = x.index_select(0, ids.transpose(1, 2)[:, :, index].flatten())
        x = matrices @ x.view(-1, matrices.shape[0], matrices.shape[2], channels)
        x = x.view(batch * h, -1)  # (B * h, ky * W * C), with W rounded up to whole tiles
        padded_width = matrices.shape[0] * matrices.shape[1]

        index, matrices = tiles(down, start, stop, taps=taps, like=x)
        if read != WHOLE:
            index = (index - read.start).clamp(0, h - 1)
        ids = torch.arange(batch * h, device=x.device).view(batch, h)
        x = x.index_select(0, ids[:, index].flatten())
        x = matrices @ x.view(batch, matrices.shape[0], matrices.shape[2], -1)
        x = x.view(batch, -1, padded_width, channels)  # (B, rows, W, C), both rounded up
        if torch.jit.is_tracing() or x.shape[1:3] != (stop - start, self.width):
            x = x[:, : stop - start, : self.width]
        return x.permute(0, 3, 1, 2)
