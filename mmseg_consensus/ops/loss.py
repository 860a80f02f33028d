"""Upsampling, cross-entropy and accuracy in one tiled pass that never holds full-size logits.

Shapes: B batch, C classes, (h, w) the logits' size, (H, W) the labels'.
"""

import functools

import torch
from torch import Tensor

from .axis_map import AxisMap, Block, expand, tile_shape
from .bilinear import Axis
from .tensors import widen


@functools.lru_cache(maxsize=64)
def _blocks(axis: Axis, size: int, dtype: torch.dtype, device: torch.device) -> list[Block]:
    return AxisMap.resize(axis).blocks(size, dtype=dtype, device=device)


def upsampled_cross_entropy(
    logits: Tensor,
    labels: Tensor,
    *,
    class_weight: Tensor | None,
    ignore_index: int,
    align_corners: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Cross-entropy of (B, C, h, w) logits, upsampled to (B, H, W) labels.

    Each tile's gradient is worked out while the tile is in cache, and shrunk to the logits' size.

    Returns:
        Sums over the labelled pixels: the weighted loss (differentiable once), the class weights,
        the pixels whose label has the top logit, and the pixels.
    """
    logits = widen(logits)
    batch, classes = logits.shape[:2]
    down, across = (
        _blocks(Axis(source, target, align_corners), size, logits.dtype, logits.device)
        for source, target, size in zip(
            logits.shape[2:], labels.shape[1:], tile_shape(batch * classes, logits.device)
        )
    )
    with torch.no_grad(), torch.autocast(logits.device.type, enabled=False):
        grad = torch.zeros_like(logits)
        sums = []
        for rows in down:
            band = logits[:, :, rows.source].transpose(1, 2).contiguous()
            band_grad = torch.zeros_like(band)  # (B, source rows, C, w)
            for columns in across:
                tile = expand(band[..., columns.source], rows, columns)
                target = labels[:, rows.target, None, columns.target]
                sums.append(_loss_and_gradient(tile, target, class_weight, ignore_index))
                shrunk = rows.matrix.T.expand(batch, -1, -1) @ tile.flatten(2)
                shrunk = shrunk.unflatten(2, (classes, -1)) @ columns.matrix
                band_grad[..., columns.source] += shrunk
                del tile  # before the next is made
            grad[:, :, rows.source] += band_grad.transpose(1, 2)
        loss, weight, correct, count = torch.stack(sums).sum(0)
    # Zero in value, and `grad` in gradient.
    carrier = (logits * grad).sum()
    return loss + (carrier - carrier.detach()), weight, correct, count


def _loss_and_gradient(
    tile: Tensor, target: Tensor, class_weight: Tensor | None, ignore_index: int
) -> Tensor:
    """The four sums for one (B, rows, C, columns) tile, which is overwritten by its gradient."""
    counted = target != ignore_index
    labelled, target = counted.to(tile.dtype), target * counted
    weight = labelled if class_weight is None else class_weight[target] * labelled
    margin = tile.sub_(tile.amax(2, keepdim=True)).gather(2, target)
    total = tile.exp_().sum(2, keepdim=True)
    tile.mul_(weight / total).scatter_add_(2, target, -weight)
    terms = [total.log_().sub_(margin).mul_(weight), weight, margin.eq_(0).mul_(labelled), labelled]
    return torch.stack([term.sum() for term in terms])
