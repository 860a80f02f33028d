"""MMSeg's ResNet with units after whole stages, where CFNet puts them.

Stock `plugins=` goes inside every block of a stage, and refuses ResNet-18 and 34.
"""

from typing import Any

from mmseg.models.backbones import ResNet
from mmseg.registry import MODELS
from torch import Tensor

from .unit import StageUnits


@MODELS.register_module()
class ConsensusResNet(ResNet):
    """A ResNet that keeps the stock parameter names, so that stock checkpoints load.

    Args:
        depth: 18, 34, 50, 101 or 152.
        stage_plugins: Named units, as in `dict(ict=dict(type='ICT', stage=3, window=5))`. Stage 0
            is the stem. Units on one stage run in order, and an entry of `None` is left out.
        **kwargs: `ResNet`'s arguments.
    """

    def __init__(
        self, depth: int, *, stage_plugins: dict[str, dict | None] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(depth, **kwargs)
        widths = [self.stem_channels]
        widths += [self.base_channels * 2**i * self.block.expansion for i in range(self.num_stages)]
        self.units = StageUnits(stage_plugins, dict(enumerate(widths)), self.norm_cfg)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """The maps of `out_indices`, each after its stage's units."""
        x = self.stem(x) if self.deep_stem else self.relu(self.norm1(self.conv1(x)))
        x = self.units(0, self.maxpool(x), self.with_cp)
        outs = []
        for i, name in enumerate(self.res_layers):
            x = self.units(i + 1, getattr(self, name)(x), self.with_cp)
            if i in self.out_indices:
                outs.append(x)
        return tuple(outs)
