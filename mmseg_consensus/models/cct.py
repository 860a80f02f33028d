"""CFNet's Category Consensus Transform (arXiv 1907.12411, section 3.3).

The paper's last 1x1 convolution has one output for each position, which ties it to one input size.
We keep its weight as a table on the training grid, and resample that for any other size.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..ops.consensus import category_transform, resample_table
from .global_nets import build_global_net
from .unit import ConsensusUnit


@MODELS.register_module()
class CCT(ConsensusUnit):
    """Rebuilds each position from all the others, with weights that a global network predicts.

    Args:
        in_channels: The input's width.
        grid: The input's height and width in training. At that size, this is the paper's unit.
        global_net: 'bilstm', 'conv1x1', 'global_conv', 'large_kernel' or 'stacked_conv' (Table 3).
        hidden_channels: LSTM units a direction (256), or the convolutions' width (32).
        **kwargs: `ConsensusUnit`'s arguments.
    """

    _abbr_ = 'cct'

    def __init__(
        self,
        in_channels: int,
        *,
        grid: Sequence[int] = (64, 64),
        global_net: str = 'bilstm',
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

    def transform(self, features: Tensor) -> Tensor:
        hidden = self.global_net(features)
        return category_transform(features, hidden, self.table, self.table_bias, gain=self.gain)

    def weights_at(self, x: Tensor, row: int, column: int) -> Tensor:
        """Phi for one position of the unit's input `x`: its weight on every position, (B, H, W)."""
        state = self.global_net(self.reduce(x))[:, :, row, column]  # (B, D)
        table, bias = (resample_table(t, x.shape[2:])[0] for t in (self.table, self.table_bias))
        return torch.einsum('bd,dhw->bhw', state, table) + bias
