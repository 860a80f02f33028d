"""CFNet's head (arXiv 1907.12411). The paper does not describe its classifier: this is FCN's."""

from collections.abc import Sequence
from typing import Any

from mmengine.model import ModuleDict
from mmseg.registry import MODELS
from torch import Tensor

from ..ops.bands import map_bands
from .head import ConsensusHead
from .layers import finish
from .unit import build_unit


@MODELS.register_module()
class CFHead(ConsensusHead):
    """ICT, CCT, then a 3x3 block, dropout and a 1x1 classifier. With no units, the FCN baseline.

    Given several feature maps, the units transform the last, and the classifier reads them all.

    Args:
        in_channels: One width, or a list with one for each map.
        channels: The classifier's width.
        ict: `ICT`'s arguments, or `None` for no unit.
        cct: `CCT`'s arguments, or `None`. A `type` puts another plugin here, such as `NonLocal2d`.
        **kwargs: `ConsensusHead`'s arguments.
    """

    def __init__(
        self,
        in_channels: int | Sequence[int],
        channels: int = 512,
        *,
        ict: dict | None = None,
        cct: dict | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, channels, **kwargs)
        width = in_channels if isinstance(in_channels, int) else in_channels[-1]
        self.units = ModuleDict(
            {
                name: build_unit({'type': name.upper(), **cfg}, width, self.norm_cfg)
                for name, cfg in dict(ict=ict, cct=cct).items()
                if cfg is not None
            }
        )
        self.bottleneck = self.block(self.in_channels, channels, 3)

    def outputs(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        maps = self.select(inputs)
        for unit in self.units.values():
            maps[-1] = unit(maps[-1])
        conv = self.concat_conv(self.bottleneck.conv, maps)
        bands = self.bands(maps[0])
        return (map_bands(lambda rows: self.cls_seg(finish(self.bottleneck, conv(rows))), bands),)
