"""NANet's head: "Nested attention network", doi 10.1007/s40747-024-01520-1.

The paper leaves the layer list and the scale of Eq. 6 open; docs/nanet.md gives our readings.

Shapes: B batch, C `channels`, K `attention_channels`, N classes, (H, W) the first map's size.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from mmseg.utils import SampleList
from torch import Tensor, nn

from ..ops.attention import channel_relations, class_context, spatial_weights
from ..ops.bands import map_bands, take_rows
from ..ops.tensors import per_picture_conv
from .head import ConsensusHead
from .layers import finish, recompute

SOFTMAX_AXES = ('pixels', 'pixels-unscaled', 'classes')


class Attention(NamedTuple):
    """The head's state after Eq. 9."""

    pixels: Tensor  # f_pix, (B, C, H, W)
    regions: Tensor  # f_cate, (B, N, H, W)
    weights: Tensor  # Eq. 6, (B, N, H, W)
    values: Tensor  # f_2, (B, K, N)
    relations: Tensor | None  # Eq. 9, (B, K, K)


class PyConv(nn.ModuleList):
    """Table 8's stand-in for pyramid pooling: four kernel sizes side by side.

    It convolves the first `channels` channels and passes the rest on, which gives the cost that
    the paper reports.
    """

    def __init__(self, channels: int, block: Callable[..., nn.Module]) -> None:
        shapes = ((3, 1), (5, 4), (7, 8), (9, 16))
        super().__init__(
            block(channels, channels // 4, kernel, groups) for kernel, groups in shapes
        )
        self.channels = channels

    def forward(self, x: Tensor) -> Tensor:
        convolved = [branch(x[:, : self.channels]) for branch in self]
        return torch.cat([*convolved, x[:, self.channels :]], dim=1)


@MODELS.register_module()
class NAHead(ConsensusHead):
    """Category context ensemble (CCE), then nested attention (FCA and CRA).

    Args:
        in_channels: One width, or a list with one for each map.
        channels: The width of f_pix.
        lite: Use the text's layers, all 1x1, in place of those that give the reported size.
        attention_channels: The width of f_0 to f_4. Half of `channels`, or all of it if `lite`.
        category_channels: The hidden width of the f_cate branch. The input's width by default.
        pool_sizes: Eq. 2's output sizes. `None` or `()` uses every pixel.
        pyconv: Replace the pooling by a pyramid convolution (Table 8).
        cra: Apply channel relation attention (Table 9).
        softmax_axis: Eq. 6. 'pixels' is the paper's axis times L / N, which keeps the output's
            scale at any picture size; 'pixels-unscaled' is as printed; 'classes' is as in OCR.
        category_loss_weight: Eq. 12's mu.
        **kwargs: `ConsensusHead`'s arguments. `dropout_ratio` defaults to 0 if `lite`.
    """

    def __init__(
        self,
        in_channels: int | Sequence[int],
        channels: int = 512,
        *,
        lite: bool = False,
        attention_channels: int | None = None,
        category_channels: int | None = None,
        pool_sizes: Sequence[int] | None = (1, 3, 6, 8),
        pyconv: bool = False,
        cra: bool = True,
        softmax_axis: str = 'pixels',
        category_loss_weight: float = 0.4,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault('dropout_ratio', 0.0 if lite else 0.1)
        classifiers = [dict(name='conv_seg'), dict(name='conv_cate')]
        kwargs.setdefault('init_cfg', dict(type='Normal', std=0.01, override=classifiers))
        super().__init__(in_channels, channels, **kwargs)
        if softmax_axis not in SOFTMAX_AXES:
            raise ValueError(f'softmax_axis is {softmax_axis!r}, not one of {SOFTMAX_AXES}.')
        if lite and (self.dropout is not None or category_channels):
            raise ValueError('lite=True has no dropout and no hidden layer for category_channels.')
        if pyconv and channels % 128:
            raise ValueError(f'pyconv=True needs a multiple of 128 channels, not {channels}.')
        if pool_sizes and min(pool_sizes) < 1:
            raise ValueError(f'pool_sizes must be positive, not {pool_sizes}.')
        self.lite = lite
        self.pool_sizes = () if pyconv else tuple(pool_sizes or ())
        self.softmax_axis = softmax_axis
        self.category_loss_weight = category_loss_weight
        width = attention_channels or (channels if lite else channels // 2)
        self.attention_channels = width
        hidden = category_channels or self.in_channels

        def project(depth: int) -> nn.Sequential:
            widths = [channels] if lite else [channels, width][:depth]
            return nn.Sequential(*(self.block(inputs, width) for inputs in widths))

        self.pixel = self.block(self.in_channels, channels, 1 if lite else 3)
        self.conv_cate = nn.Conv2d(hidden, self.out_channels, 1)
        self.pc0, self.pc1, self.pc2 = project(2), project(2), project(1)
        self.pc3 = project(2) if cra else None
        self.pc4 = project(1) if cra else None
        self.pyconv = PyConv(channels // 2, self.block) if pyconv else None
        if lite:
            self.conv_seg = nn.Conv2d(width + channels, self.out_channels, 1)
        else:
            self.category = self.block(self.in_channels, hidden)
            self.restore = self.block(width, channels)
            self.fuse = self.block(2 * channels, channels)

    def attend(self, inputs: Sequence[Tensor]) -> Attention:
        """Eq. 1 to 9."""
        maps = self.select(inputs)
        bands = self.bands(maps[0])
        regions = self._regions(maps, bands)
        conv = self.concat_conv(self.pixel.conv, maps)
        pixels = map_bands(lambda rows: finish(self.pixel, conv(rows)), bands)

        sampled = pixels if self.pyconv is None else self.pyconv(pixels)
        # One sigmoid channel stands for two classes.
        both = torch.cat([-regions, regions], dim=1) if self.out_channels == 1 else regions
        context = class_context(sampled, both, self.pool_sizes)[..., None]  # (B, C, N, 1)

        keys = self.pc1(context)[..., 0].transpose(1, 2)  # (B, N, K)
        keys = keys * int(keys.shape[2]) ** -0.5
        scores = map_bands(
            lambda rows: per_picture_conv(self.pc0(take_rows(pixels, rows)), keys), bands
        )
        relations = None
        if self.pc3 is not None and self.pc4 is not None:
            relations = channel_relations(self.pc3(context)[..., 0], self.pc4(context)[..., 0])
        weights = spatial_weights(scores, self.softmax_axis)
        return Attention(pixels, regions, weights, self.pc2(context)[..., 0], relations)

    def _regions(self, maps: Sequence[Tensor], bands: list[slice]) -> Tensor:
        """f_cate, as logits."""
        if self.lite:
            return map_bands(self.concat_conv(self.conv_cate, maps), bands)
        conv = self.concat_conv(self.category.conv, maps)

        def classify(x: Tensor) -> Tensor:
            return self.conv_cate(finish(self.category, x))

        # The widest activation of the head is cheaper to normalise twice than to keep.
        return map_bands(lambda rows: recompute(self.category, classify, conv(rows)), bands)

    def outputs(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """The prediction and f_cate, both (B, N, H, W)."""
        pixels, regions, weights, values, relations = self.attend(inputs)
        # Eq. 7, Eq. 10 and the next convolution are all linear. Applied to the N class vectors
        # before these are spread over the pixels, they cost next to nothing.
        if relations is not None:
            values = relations.transpose(1, 2) @ values
        if self.lite:
            to_context, to_pixels = self.conv_seg.weight.split([values.shape[1], self.channels], 1)
            logits = F.conv2d(pixels, to_pixels, self.conv_seg.bias)
            return logits + per_picture_conv(weights, to_context.flatten(1) @ values), regions

        values = self.restore.conv.weight.flatten(1) @ values  # (B, C, N)
        # Eq. 11's concatenation is split over the convolution that reads it.
        to_context, to_pixels = (w.contiguous() for w in self.fuse.conv.weight.chunk(2, dim=1))

        def classify(rows: slice) -> Tensor:
            context = per_picture_conv(take_rows(weights, rows), values, self.restore.conv.bias)
            fused = F.conv2d(finish(self.restore, context), to_context, self.fuse.conv.bias)
            fused += F.conv2d(take_rows(pixels, rows), to_pixels)
            return self.cls_seg(finish(self.fuse, fused))

        return map_bands(classify, self.bands(pixels)), regions

    def loss(
        self, inputs: Sequence[Tensor], batch_data_samples: SampleList, train_cfg: dict | None
    ) -> dict[str, Tensor]:
        """Eq. 12: the same losses on the prediction and, weighted, on f_cate."""
        logits, regions = self.training_outputs(inputs)
        losses = self.loss_by_feat(logits, batch_data_samples)
        for name, value in self.loss_by_feat(regions, batch_data_samples).items():
            losses[f'cate.{name}'] = (
                value if name == 'acc_seg' else self.category_loss_weight * value
            )
        return losses
