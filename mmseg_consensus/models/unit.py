"""The residual wrapper around both of CFNet's transforms (arXiv 1907.12411, Figure 2)."""

from typing import Any

from mmcv.cnn import ConvModule
from mmengine.model import ModuleDict
from mmseg.registry import MODELS
from torch import Tensor, nn

from .recompute import recompute


class ConsensusUnit(nn.Module):
    """Reduce, transform, expand, add. A new unit is the identity.

    Args:
        in_channels: The input's width, C.
        reduction: The transform works on C / `reduction` channels.
        norm_cfg: The norm layers; BN by default.
        fast: Take the transform's fast form wherever it equals the plain one.
    """

    def __init__(
        self,
        in_channels: int,
        *,
        reduction: int = 4,
        norm_cfg: dict | None = None,
        fast: bool = True,
    ) -> None:
        super().__init__()
        self.norm_cfg = norm_cfg or dict(type='BN')
        self.fast = fast
        self.width = max(in_channels // reduction, 1)
        self.reduce = ConvModule(in_channels, self.width, 1, norm_cfg=self.norm_cfg)
        self.expand = ConvModule(self.width, in_channels, 1, norm_cfg=self.norm_cfg, act_cfg=None)

    def init_weights(self) -> None:
        """Runs after a host backbone's own initialisation, and undoes what that did to the unit."""
        for module in self.modules():
            if isinstance(module, ConvModule):
                module.init_weights()
        nn.init.zeros_(self.expand.norm.weight)

    def transform(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return x + self.expand(self.transform(self.reduce(x)))


def build_unit(
    cfg: dict[str, Any], in_channels: int, norm_cfg: dict | None, *, fast: bool = True
) -> nn.Module:
    """Builds `ICT`, `CCT` or another plugin, such as `NonLocal2d`, in its host's norm and form."""
    unit = MODELS.build({'norm_cfg': norm_cfg, **cfg, 'in_channels': in_channels})
    if isinstance(unit, ConsensusUnit) and not fast:
        unit.fast = False
    return unit


class StageUnits(ModuleDict):
    """A backbone's `stage_plugins`, built for the width that each stage has."""

    def __init__(
        self, plugins: dict[str, dict | None] | None, widths: dict[int, int], norm_cfg: dict
    ) -> None:
        super().__init__()
        self.stages: dict[str, int] = {}
        for name, entry in (plugins or {}).items():
            if entry is None:
                continue
            cfg = dict(entry)
            stage = cfg.pop('stage', None)
            if stage not in widths:
                raise ValueError(
                    f'{name} needs a stage from {min(widths)} to {max(widths)}, not {stage}.'
                )
            self.stages[name] = stage
            self[name] = build_unit(cfg, widths[stage], norm_cfg)

    def forward(self, stage: int, x: Tensor, with_cp: bool = False) -> Tensor:
        """The stage's map after its units, in their order."""
        for name, unit in self.items():
            if self.stages[name] == stage:
                x = recompute(unit, unit, x) if with_cp and x.requires_grad else unit(x)
        return x
