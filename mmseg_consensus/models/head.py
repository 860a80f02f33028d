"""What `NAHead` and `CFHead` share: reading several maps, two forms, and the tiled loss."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.models.losses import CrossEntropyLoss
from mmseg.utils import SampleList
from torch import Tensor

from ..errors import UserError
from ..ops.loss import upsampled_cross_entropy
from ..ops.tensors import widen
from .dice import ClassDiceLoss
from .forms import runs_fast, stock
from .recompute import recompute

_EPS = torch.finfo(torch.float32).eps  # MMSeg adds it to each divisor


class ConsensusHead(BaseDecodeHead):
    """A decode head on one feature map, or on several that are upsampled to the first.

    Args:
        in_channels: One width, or a list with one for each map.
        channels: The head's width.
        dice_weight: Adds this much of `ClassDiceLoss` on the prediction.
        fast: Take the fast form wherever it equals the plain one.
        with_cp: Recompute the head in the backward pass, in place of keeping its activations.
        **kwargs: `BaseDecodeHead`'s arguments.
    """

    def __init__(
        self,
        in_channels: int | Sequence[int],
        channels: int,
        *,
        dice_weight: float = 0.0,
        fast: bool = True,
        with_cp: bool = False,
        **kwargs: Any,
    ) -> None:
        if not isinstance(in_channels, int):
            kwargs.setdefault('in_index', tuple(range(len(in_channels))))
            if kwargs.setdefault('input_transform', 'resize_concat') != 'resize_concat':
                raise ValueError("Several feature maps need input_transform='resize_concat'.")
        kwargs.setdefault('norm_cfg', dict(type='BN'))
        super().__init__(in_channels, channels, **kwargs)
        self.widths = [in_channels] if isinstance(in_channels, int) else list(in_channels)
        self.dice = ClassDiceLoss(dice_weight) if dice_weight else None
        self.fast = fast
        self.with_cp = with_cp

    def block(self, inputs: int, outputs: int, kernel: int = 1, groups: int = 1) -> ConvModule:
        """Convolution, norm and activation."""
        return ConvModule(
            inputs,
            outputs,
            kernel,
            padding=kernel // 2,
            groups=groups,
            conv_cfg=self.conv_cfg,
            norm_cfg=self.norm_cfg,
            act_cfg=self.act_cfg,
        )

    def select(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The backbone's maps that `in_index` names."""
        indices = [self.in_index] if isinstance(self.in_index, int) else list(self.in_index)
        given = [int(x.shape[1]) for x in inputs]
        if [given[i] for i in indices if -len(given) <= i < len(given)] != self.widths:
            raise UserError(
                f'{type(self).__name__} has in_channels={self.widths} at in_index={indices}, '
                f"but the backbone's maps have the widths {given}."
            )
        return [inputs[i] for i in indices]

    def concat(self, maps: Sequence[Tensor]) -> Tensor:
        """The maps side by side, each upsampled to the first."""
        first, *others = maps
        resized = [
            F.interpolate(x, first.shape[2:], mode='bilinear', align_corners=self.align_corners)
            for x in others
        ]
        return torch.cat([first, *resized], dim=1)

    def plain_outputs(self, maps: list[Tensor]) -> tuple[Tensor, ...]:
        """The head's definition: every supervised map of logits, the prediction first."""
        raise NotImplementedError

    def fast_outputs(self, maps: list[Tensor]) -> tuple[Tensor, ...]:
        """The same result as `plain_outputs`, as long as there is no `obstacle`."""
        return self.plain_outputs(maps)

    def obstacle(self) -> str | None:
        """What keeps the fast form from equalling the plain one, if anything."""
        return None

    def outputs(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Either form's result for the backbone's maps. This is the part to compile."""
        maps = self.select(inputs)
        return self.fast_outputs(maps) if runs_fast(self) else self.plain_outputs(maps)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """(B, classes, h, w) logits, at the size of the first selected map."""
        return self.outputs(inputs)[0]

    def for_training(self, method: Callable, inputs: Sequence[Tensor]) -> Any:
        return recompute(self, method, inputs) if self.with_cp else method(inputs)

    def loss(
        self, inputs: Sequence[Tensor], batch_data_samples: SampleList, train_cfg: dict | None
    ) -> dict[str, Tensor]:
        return self.prediction_losses(self.for_training(self.forward, inputs), batch_data_samples)

    def prediction_losses(self, logits: Tensor, samples: SampleList) -> dict[str, Tensor]:
        """Those of `loss_decode`, and the Dice loss."""
        losses = self.loss_by_feat(logits, samples)
        if self.dice is not None:
            labels = self._stack_batch_gt(samples).squeeze(1)
            logits = F.interpolate(
                widen(logits).contiguous(),  # a softmax over a few interleaved classes is slow
                labels.shape[1:],
                mode='bilinear',
                align_corners=self.align_corners,
            )
            losses[self.dice.loss_name] = self.dice(logits, labels, ignore_index=self.ignore_index)
        return losses

    def loss_by_feat(self, seg_logits: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        """MMSeg's losses and accuracy. Plain cross-entropy takes the tiled path."""
        criterion = self.loss_decode
        if (
            self.sampler is not None
            or not stock(criterion, CrossEntropyLoss)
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
