"""CFNet's Instance Consensus Transform (arXiv 1907.12411, section 3.2).

The paper gives the local network's kernels but not its width, norm or padding: see docs/cfnet.md.

Shapes: B batch, C the reduced width, (H, W) the map's size, r the window.
"""

from typing import Any

import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..ops.consensus import instance_transform
from .forms import changed_method, runs_fast
from .unit import ConsensusUnit


@MODELS.register_module()
class ICT(ConsensusUnit):
    """Rebuilds each position from its window, with weights that a local network predicts.

    Args:
        in_channels: The input's width.
        window: The paper's r; any odd number.
        **kwargs: `ConsensusUnit`'s arguments.
    """

    _abbr_ = 'ict'

    def __init__(self, in_channels: int, *, window: int = 5, **kwargs: Any) -> None:
        super().__init__(in_channels, **kwargs)
        if window < 1 or window % 2 == 0:
            raise ValueError(f"ICT's window must be odd and positive, not {window}.")
        self.window = window
        self.local_net = nn.Sequential(
            ConvModule(self.width, self.width, window, padding=window // 2, norm_cfg=self.norm_cfg),
            ConvModule(self.width, window**2, 1, act_cfg=None),
        )
        self.init_weights()

    def transform(self, p: Tensor) -> Tensor:
        theta = self.local_net(p)  # (B, r * r, H, W)
        return instance_transform(p, theta) if runs_fast(self) else self.aggregate(p, theta)

    def aggregate(self, p: Tensor, theta: Tensor) -> Tensor:
        """Q, (B, C, H, W): the mean over each position's window of P, weighted by theta."""
        batch, channels, height, width = p.shape
        windows = F.unfold(p, self.window, padding=self.window // 2)
        windows = windows.view(batch, channels, -1, height, width)  # (B, C, r * r, H, W)
        return (theta[:, None] * windows).mean(dim=2)  # Eq. 1 and 2

    def obstacle(self) -> str | None:
        """What keeps `instance_transform` from equalling `aggregate`, if anything."""
        return changed_method(self, dict(aggregate='c3cc9a1b'))
