"""A Dice loss that counts each class once, as the mean Dice and mIoU scores do.

Stock `DiceLoss` pools all classes of a picture into one ratio, which the large ones decide.

Shapes: B batch, C classes, (H, W) the labels' size.
"""

from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..ops.tensors import widen


@MODELS.register_module()
class ClassDiceLoss(nn.Module):
    """One minus the soft Dice over the batch, averaged over the classes that its labels hold."""

    def __init__(self, loss_weight: float = 1.0, loss_name: str = 'loss_class_dice') -> None:
        super().__init__()
        self.loss_weight, self.loss_name = loss_weight, loss_name

    def forward(
        self, logits: Tensor, labels: Tensor, weight: Any = None, ignore_index: int = 255
    ) -> Tensor:
        """The loss of (B, C, H, W) logits on (B, H, W) labels. `weight` is a pixel sampler's."""
        logits = widen(logits)
        if logits.shape[1] == 1:  # one sigmoid channel stands for two classes
            logits = torch.cat([torch.zeros_like(logits), logits], dim=1)
        counted = (labels != ignore_index)[:, None]  # (B, 1, H, W)
        labels = labels[:, None] * counted
        counted = counted.to(logits.dtype) * (1 if weight is None else weight[:, None])
        probabilities = logits.softmax(dim=1) * counted

        def by_class(values: Tensor) -> Tensor:
            total = values.new_zeros(logits.shape[1])
            return total.index_add(0, labels.flatten(), values.flatten())

        overlap, true = by_class(probabilities.gather(1, labels)), by_class(counted)
        dice = (2 * overlap + 1) / (probabilities.sum((0, 2, 3)) + true + 1)  # (C,)
        present = true > 0
        return self.loss_weight * ((1 - dice) * present).sum() / present.sum().clamp(min=1)
