"""What `NAHead` and `CFHead` share: reading several feature maps, and the tiled loss."""

from collections.abc import Sequence
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.models.losses import CrossEntropyLoss
from mmseg.utils import SampleList
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..ops.bands import WHOLE, row_bands
from ..ops.concat_conv import ConcatConv
from ..ops.loss import upsampled_cross_entropy
from ..ops.tensors import per_picture_conv
from .layers import recompute

_EPS = torch.finfo(torch.float32).eps  # MMSeg adds it to each divisor


class ConsensusHead(BaseDecodeHead):
    """A decode head on one feature map, or on several that are upsampled to the first.

    Args:
        in_channels: One width, or a list with one for each map.
        channels: The head's width.
        with_cp: Recompute the head in the backward pass, in place of keeping its activations.
        **kwargs: `BaseDecodeHead`'s arguments.
    """

    def __init__(
        self,
        in_channels: int | Sequence[int],
        channels: int,
        *,
        with_cp: bool = False,
        **kwargs: Any,
    ) -> None:
        if not isinstance(in_channels, int):
            kwargs.setdefault('in_index', tuple(range(len(in_channels))))
            if kwargs.setdefault('input_transform', 'resize_concat') != 'resize_concat':
                raise ValueError("Several feature maps need input_transform='resize_concat'.")
        if kwargs.get('conv_cfg') is not None:
            raise ValueError('conv_cfg is not supported: the fast forms need plain convolutions.')
        kwargs.setdefault('norm_cfg', dict(type='BN'))
        super().__init__(in_channels, channels, **kwargs)
        self.with_cp = with_cp

    def block(self, inputs: int, outputs: int, kernel: int = 1, groups: int = 1) -> ConvModule:
        """Convolution, norm and activation."""
        return ConvModule(
            inputs,
            outputs,
            kernel,
            padding=kernel // 2,
            groups=groups,
            norm_cfg=self.norm_cfg,
            act_cfg=self.act_cfg,
        )

    def select(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        indices = [self.in_index] if isinstance(self.in_index, int) else self.in_index
        return [inputs[i] for i in indices]

    def concat_conv(self, conv: nn.Conv2d, maps: Sequence[Tensor]) -> ConcatConv:
        return ConcatConv(maps, conv.weight, conv.bias, align_corners=self.align_corners)

    def bands(self, like: Tensor) -> list[slice]:
        """Bands of rows, or the whole map where a norm or autograd has to see all of it."""
        local = all(
            not m.with_norm or isinstance(m.norm, _BatchNorm | nn.Identity)
            for m in self.modules()
            if isinstance(m, ConvModule)
        )
        whole = self.training or torch.is_grad_enabled() or not local
        return [WHOLE] if whole else row_bands(like)

    def cls_seg(self, feat: Tensor) -> Tensor:
        """Dropout and the classifier. Channels are dropped from the weights, to spare a copy."""
        if self.dropout is None or not self.training:
            return self.conv_seg(feat)
        kept = self.dropout(self.conv_seg.weight.new_ones(len(feat), feat.shape[1], 1, 1))
        weight = self.conv_seg.weight.flatten(1) * kept.view(len(feat), 1, -1)  # (B, classes, C)
        return per_picture_conv(feat, weight, self.conv_seg.bias)

    def outputs(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Every supervised map of logits, the prediction first. This is the part to compile."""
        raise NotImplementedError

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """(B, classes, h, w) logits, at the size of the first selected map."""
        return self.outputs(inputs)[0]

    def training_outputs(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return recompute(self, self.outputs, inputs) if self.with_cp else self.outputs(inputs)

    def loss(
        self, inputs: Sequence[Tensor], batch_data_samples: SampleList, train_cfg: dict | None
    ) -> dict[str, Tensor]:
        return self.loss_by_feat(self.training_outputs(inputs)[0], batch_data_samples)

    def loss_by_feat(self, seg_logits: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        """MMSeg's losses and accuracy. Plain cross-entropy takes the tiled path."""
        criterion = self.loss_decode
        if (
            self.sampler is not None
            or type(criterion) is not CrossEntropyLoss
            or criterion.use_sigmoid
            or criterion.use_mask
            or criterion.reduction != 'mean'
        ):
            # Some of MMSeg's losses call `view`, which a channels-last map does not allow.
            return super().loss_by_feat(seg_logits.contiguous(), batch_data_samples)
        labels = self._stack_batch_gt(batch_data_samples).squeeze(1)
        class_weight = criterion.class_weight
        if class_weight is not None:
            if len(class_weight) != self.num_classes:
                raise ValueError(
                    f'{len(class_weight)} class weights for {self.num_classes} classes'
                )
            dtype = torch.promote_types(seg_logits.dtype, torch.float32)
            class_weight = seg_logits.new_tensor(class_weight, dtype=dtype)
        total, weight, correct, count = upsampled_cross_entropy(
            seg_logits,
            labels,
            class_weight=class_weight,
            ignore_index=self.ignore_index,
            align_corners=self.align_corners,
        )
        divisor = weight if criterion.avg_non_ignore or class_weight is not None else labels.numel()
        return {
            criterion.loss_name: criterion.loss_weight * total / (divisor + _EPS),
            'acc_seg': (100 * (correct + _EPS) / (count + _EPS)).view(1),
        }
