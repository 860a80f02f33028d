"""CFNet's Instance Consensus Transform (arXiv 1907.12411, section 3.2).

The paper gives the local network's kernels but not its width, norm or padding: see docs/cfnet.md.
"""

from typing import Any

from mmcv.cnn import ConvModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..ops.consensus import instance_transform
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

    def transform(self, features: Tensor) -> Tensor:
        return instance_transform(features, self.local_net(features))
