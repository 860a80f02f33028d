"""CFNet's head (arXiv 1907.12411). The paper does not describe its classifier: this is FCN's."""

from collections.abc import Sequence
from typing import Any

from mmengine.model import ModuleDict
from mmseg.registry import MODELS
from torch import Tensor

from .fast_heads import cf_obstacle, cf_outputs
from .head import ConsensusHead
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
        **kwargs: `ConsensusHead`'s arguments. `fast` reaches the units too.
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
        self.units = ModuleDict(
            {
                name: build_unit(
                    {'type': name.upper(), **cfg}, self.widths[-1], self.norm_cfg, fast=self.fast
                )
                for name, cfg in dict(ict=ict, cct=cct).items()
                if cfg is not None
            }
        )
        self.bottleneck = self.block(self.in_channels, channels, 3)

    def plain_outputs(self, maps: list[Tensor]) -> tuple[Tensor, ...]:
        """The logits, (B, classes, H, W)."""
        x = self.concat(self.apply_units(maps))
        return (self.cls_seg(self.bottleneck(x)),)

    def apply_units(self, maps: list[Tensor]) -> list[Tensor]:
        """The maps, with the last one transformed by each unit in turn."""
        *finer, last = maps
        for unit in self.units.values():
            last = unit(last)
        return [*finer, last]

    fast_outputs = cf_outputs
    obstacle = cf_obstacle
