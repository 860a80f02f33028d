"""CFNet's Category Consensus Transform (arXiv 1907.12411, section 3.3).

The paper's last 1x1 convolution has one output for each position, which ties it to one input size.
We keep its weight as a table on the training grid, and resample that for any other size.

Shapes: B batch, C the reduced width, D the global network's, N = H * W positions.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..errors import UserError
from ..ops.consensus import category_transform, resample_table
from ..ops.tensors import widen
from .forms import changed_method, runs_fast
from .global_nets import build_global_net
from .unit import ConsensusUnit


@MODELS.register_module()
class CCT(ConsensusUnit):
    """Rebuilds each position from all the others, with weights that a global network predicts.

    Args:
        in_channels: The input's width.
        grid: The input's height and width in training. The table is resampled for any other.
        global_net: 'bilstm', 'conv1x1', 'global_conv', 'large_kernel' or 'stacked_conv' (Table 3).
            Or `dict(type=...)` for a registered module: see `build_global_net`.
        hidden_channels: LSTM units a direction (256), or the convolutions' width (32).
        **kwargs: `ConsensusUnit`'s arguments.
    """

    _abbr_ = 'cct'

    def __init__(
        self,
        in_channels: int,
        *,
        grid: Sequence[int] = (64, 64),
        global_net: str | dict = 'bilstm',
        hidden_channels: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, **kwargs)
        height, width = grid
        self.global_net, depth = build_global_net(
            global_net, self.width, hidden_channels, (height, width), self.norm_cfg
        )
        self.table = nn.Parameter(torch.empty(1, depth, height, width))
        self.table_bias = nn.Parameter(torch.empty(1, 1, height, width))
        # Eq. 10's mean of N random terms would start below the epsilon of the BN that follows. A
        # large table would cure that too, but behind a BN large weights hardly move.
        self.gain = 10 * math.sqrt(height * width)
        self.init_weights()

    def init_weights(self) -> None:
        super().init_weights()
        nn.init.normal_(self.table, std=0.01)
        nn.init.zeros_(self.table_bias)

    def transform(self, e: Tensor) -> Tensor:
        h_2 = self.global_net(e)  # Eq. 3 to 8: (B, D, H, W)
        if int(h_2.shape[1]) != self.table.shape[1]:
            raise UserError(
                f"CCT's global_net gives {h_2.shape[1]} channels, and not {self.table.shape[1]}: "
                'give it an `out_channels` attribute that says so.'
            )
        if runs_fast(self):
            return category_transform(e, h_2, self.table, self.table_bias, gain=self.gain)
        return self.aggregate(e, self.phi(h_2, e.shape[2:]))

    def phi(self, h_2: Tensor, size: Sequence[int]) -> Tensor:
        """The last 1x1 convolution, (B, N, H, W): a weight for each position of a map of `size`."""
        weight = resample_table(self.table, size).flatten(2).transpose(1, 2)  # (1, N, D)
        bias = resample_table(self.table_bias, size).view(1, -1, 1)  # (1, N, 1)
        batch, _, height, width = h_2.shape
        return (weight @ h_2.flatten(2) + bias).view(batch, -1, height, width)

    def aggregate(self, e: Tensor, phi: Tensor) -> Tensor:
        """F, (B, C, H, W): the mean over all positions of E, weighted by phi, times the gain."""
        with torch.autocast(e.device.type, enabled=False):  # sums of N terms need float32
            f = widen(e).flatten(2) @ widen(phi).flatten(2)  # Eq. 9: (B, C, N)
        return f.view_as(e) * self.gain / phi.shape[1]  # Eq. 10

    def obstacle(self) -> str | None:
        """What keeps `category_transform` from equalling `phi` and `aggregate`, if anything."""
        return changed_method(self, dict(phi='f4e0db22', aggregate='4a035e4e'))

    def weights_at(self, x: Tensor, row: int, column: int) -> Tensor:
        """Phi for one position of the unit's input `x`: its weight on every position, (B, H, W)."""
        h_2 = self.global_net(self.reduce(x))
        if runs_fast(self):  # phi is then pointwise, and the N x N matrix is spared
            h_2, row, column = h_2[:, :, row, column, None, None], 0, 0
        return self.phi(h_2, x.shape[2:])[:, :, row, column].view(-1, *x.shape[2:])
