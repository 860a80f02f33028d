"""MMSeg's ResNet with units after whole stages, where CFNet puts them.

Stock `plugins=` goes inside every block of a stage, and refuses ResNet-18 and 34.
"""

from typing import Any

from mmengine.model import ModuleDict
from mmseg.models.backbones import ResNet
from mmseg.registry import MODELS
from torch import Tensor

from .recompute import recompute
from .unit import build_unit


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
        self.units = ModuleDict()
        self.unit_stages: dict[str, int] = {}
        for name, entry in (stage_plugins or {}).items():
            if entry is None:
                continue
            cfg = dict(entry)
            stage = cfg.pop('stage', None)
            if stage not in range(len(widths)):
                raise ValueError(f'{name} needs a stage from 0 to {self.num_stages}, not {stage}.')
            self.unit_stages[name] = stage
            self.units[name] = build_unit(cfg, widths[stage], self.norm_cfg)

    def _apply_units(self, stage: int, x: Tensor) -> Tensor:
        for name, unit in self.units.items():
            if self.unit_stages[name] == stage:
                x = recompute(unit, unit, x) if self.with_cp and x.requires_grad else unit(x)
        return x

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """The maps of `out_indices`, each after its stage's units."""
        x = self.stem(x) if self.deep_stem else self.relu(self.norm1(self.conv1(x)))
        x = self._apply_units(0, self.maxpool(x))
        outs = []
        for i, name in enumerate(self.res_layers):
            x = self._apply_units(i + 1, getattr(self, name)(x))
            if i in self.out_indices:
                outs.append(x)
        return tuple(outs)
