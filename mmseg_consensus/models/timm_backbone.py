"""A backbone from timm, of which a config gives only the name.

Stock `TIMMBackbone` downloads as it is built, passes any setting on to timm, and leaves the maps'
layout and the input's size to the user.
"""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import build_norm_layer
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..errors import UserError
from ..ops.depthwise import use_quick_depthwise
from .unit import StageUnits

INSTALL_TIMM = 'pip install timm'
# What frees a transformer from its pretraining's picture size: ViT and its kin, then Swin.
_ANY_SIZE: Any = (dict(dynamic_img_size=True), dict(strict_img_size=False, always_partition=True))


def is_timm_name(name: object) -> bool:
    """Whether this is `architecture` or `architecture.tag`, and so no path, URL or hub address."""
    return isinstance(name, str) and bool(re.fullmatch(r'\w+(\.[\w-]+)?', name))


def _create(name: str, **options: Any) -> Any:
    try:
        import timm
    except ImportError:
        raise UserError(f'The backbone {name} needs the `timm` extra: {INSTALL_TIMM}') from None
    if not (is_timm_name(name) and timm.is_model(name)):
        raise UserError(f'timm has no model {name!r}. `timm.list_pretrained()` lists its names.')
    try:
        settings = timm.get_pretrained_cfg(name)
        for any_size in _ANY_SIZE if settings and settings.fixed_input_size else ():
            with contextlib.suppress(TypeError):  # timm cannot say which options a model takes
                return timm.create_model(name, features_only=True, **any_size, **options)
        return timm.create_model(name, features_only=True, **options)
    except RuntimeError as error:  # an unknown tag, or a model with no feature maps
        raise UserError(f'timm cannot give the feature maps of {name}: {error}') from None


@MODELS.register_module()
class ConsensusTimm(BaseModule):
    """The last four feature maps of a timm model, each behind a norm, as (B, C, H, W).

    The input is stretched to a size that the model takes whole, so that every map covers all of it.

    Args:
        name: timm's name, with or without a tag, such as 'convnext_tiny.fb_in22k'.
        pretrained: `True` for timm's weights, a file of them, or `False`. Only `init_weights`
            reads them, so building the backbone fetches nothing.
        frozen_stages: The weights that this stage's map depends on are not trained.
        stage_plugins: Named units, as for `ConsensusResNet`. A unit transforms its stage's map on
            the way to the head, and timm's later stages read the map as it was.
        norm_cfg: The norms on the maps and in the units; BN by default.

    Attributes:
        stages: The maps' numbers. The last is stage 4, however many there are.
        normalisation: The pretraining's `mean` and `std`, for RGB from 0 to 255.
        lr_mult: A learning rate for timm's weights, as a share of the one for new layers.
    """

    def __init__(
        self,
        name: str,
        *,
        pretrained: bool | str = True,
        frozen_stages: int = 0,
        stage_plugins: dict[str, dict | None] | None = None,
        norm_cfg: dict | None = None,
    ) -> None:
        super().__init__()
        self.name, self.pretrained = name, pretrained
        self.net = _create(name)
        use_quick_depthwise(self.net)
        widths = self.net.feature_info.channels()[-4:]
        self.stages = range(5 - len(widths), 5)
        self.normalisation = {
            key: [255 * value for value in self.net.pretrained_cfg[key]] for key in ('mean', 'std')
        }
        # A layer behind a BN bears larger steps than one in a LayerNorm network does.
        self.lr_mult = 0.25 if any(isinstance(m, _BatchNorm) for m in self.net.modules()) else 0.05
        norm_cfg = norm_cfg or dict(type='BN')
        # With no weights of its own, a norm on a frozen map needs no gradient from the head.
        self.norms = nn.ModuleList(
            build_norm_layer({**norm_cfg, 'affine': False}, width)[1] for width in widths
        )
        self.units = StageUnits(stage_plugins, dict(zip(self.stages, widths)), norm_cfg)

        self.net.eval()  # the trial runs below must not move any running statistics
        self.stride = self.net.feature_info.reduction()[-1]
        self.tile = None if self._takes_any_size() else self.net.pretrained_cfg['input_size'][1:]
        if frozen_stages:
            self._freeze(frozen_stages)
        self.net.train()

    def init_weights(self) -> None:
        if self.pretrained:
            file = None if self.pretrained is True else dict(file=self.pretrained)
            try:
                trained = _create(self.name, pretrained=True, pretrained_cfg_overlay=file)
            except Exception as error:  # timm, the hub's client and torch each have their own
                raise UserError(
                    f'The weights of {self.name} could not be loaded: {error}\nGive a file of '
                    'them, or False for none, in model.backbone.pretrained.'
                ) from None
            self.net.load_state_dict(trained.state_dict())

    @torch.no_grad()
    def _takes_any_size(self) -> bool:
        try:
            self.net(torch.zeros(1, 3, 2 * self.stride, 3 * self.stride))
        except (AssertionError, RuntimeError):
            return False
        return True

    @torch.enable_grad()
    def _freeze(self, stage: int) -> None:
        if stage not in range(1, 5):
            raise ValueError(f'frozen_stages is from 0 to 4, not {stage}.')
        if stage not in self.stages:
            return
        maps = self._maps(torch.zeros(1, 3, *self.tile or (2 * self.stride, 3 * self.stride)))
        weights = [weight for weight in self.net.parameters() if weight.requires_grad]
        total = maps[self.stages.index(stage)].sum()
        for weight, grad in zip(weights, torch.autograd.grad(total, weights, allow_unused=True)):
            weight.requires_grad = grad is None

    def _maps(self, x: Tensor) -> list[Tensor]:
        maps = self.net(x)[-4:]
        if getattr(self.net, 'output_fmt', 'NCHW') == 'NHWC':
            maps = [x.permute(0, 3, 1, 2) for x in maps]
        return maps

    def _tiled_maps(self, x: Tensor, tile: Sequence[int]) -> list[Tensor]:
        """For a model that takes one size only: its maps of each tile, put side by side."""
        rows, columns = x.shape[2] // tile[0], x.shape[3] // tile[1]
        tiles = torch.cat([part for row in x.split(tile[0], 2) for part in row.split(tile[1], 3)])
        return [
            torch.cat([torch.cat(row.chunk(columns), 3) for row in maps.chunk(rows)], 2)
            for maps in self._maps(tiles)
        ]

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """The maps, finest first, each after its stage's units."""
        steps = self.tile or (self.stride, self.stride)
        size = [(side + step - 1) // step * step for side, step in zip(x.shape[2:], steps)]
        x = F.interpolate(x, size, mode='bilinear', align_corners=False)
        maps = self._tiled_maps(x, self.tile) if self.tile else self._maps(x)
        return tuple(
            self.units(stage, norm(x)) for stage, norm, x in zip(self.stages, self.norms, maps)
        )
