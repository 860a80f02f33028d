"""Upsampling, cross-entropy and accuracy in one tiled pass that keeps no full-size logits.

A tile fits a CPU's cache. On a GPU it is a few whole pictures.

Shapes: B batch, C classes, (h, w) the logits' size, (H, W) the labels'.
"""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from .axis_map import AxisMap, Block, expand, tile_shape
from .bilinear import Axis
from .tensors import widen
from .tuning import tuning

# Given a (B, rows, C, columns) tile and its labels, it returns the tile's gradient.
_Score = Callable[[Tensor, Tensor], Tensor]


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

    Each tile's gradient is worked out at once, and shrunk to the logits' size.

    Returns:
        Sums over the labelled pixels: the weighted loss (differentiable once), the class weights,
        the pixels whose label has the top logit, and the pixels.
    """
    logits, sums = widen(logits), []
    stock_kernels = tuning(logits.device).stock_kernels
    softmax = _softmax_fused if stock_kernels else _softmax_in_place

    def score(tile: Tensor, target: Tensor) -> Tensor:
        counted = target != ignore_index
        labelled, target = counted.to(tile.dtype), target * counted
        weight = labelled if class_weight is None else class_weight[target] * labelled
        tile, margin, total = softmax(tile, target, weight)
        loss, correct = total.log_().sub_(margin).mul_(weight), margin.eq_(0).mul_(labelled)
        sums.append(torch.stack([term.sum() for term in (loss, weight, correct, labelled)]))
        return tile.scatter_add_(2, target, -weight)

    with torch.no_grad():
        grad = (_by_pictures if stock_kernels else _by_tiles)(logits, labels, score, align_corners)
        loss, weight, correct, count = torch.stack(sums).sum(0)
    # Zero in value, and `grad` in gradient.
    carrier = (logits * grad).sum()
    return loss + (carrier - carrier.detach()), weight, correct, count


def _by_tiles(logits: Tensor, labels: Tensor, score: _Score, align_corners: bool) -> Tensor:
    """The logits' gradient, with small matrices to resize each tile."""
    batch, classes = logits.shape[:2]
    down, across = (
        _blocks(Axis(source, target, align_corners), size, logits.dtype, logits.device)
        for source, target, size in zip(
            logits.shape[2:], labels.shape[1:], tile_shape(batch * classes, logits.device)
        )
    )
    grad = torch.zeros_like(logits)
    with torch.autocast(logits.device.type, enabled=False):
        for rows in down:
            band = logits[:, :, rows.source].transpose(1, 2).contiguous()
            band_grad = torch.zeros_like(band)  # (B, source rows, C, w)
            for columns in across:
                tile = expand(band[..., columns.source], rows, columns)
                tile = score(tile, labels[:, rows.target, None, columns.target])
                shrunk = rows.matrix.T.expand(batch, -1, -1) @ tile.flatten(2)
                shrunk = shrunk.unflatten(2, (classes, -1)) @ columns.matrix
                band_grad[..., columns.source] += shrunk
                del tile  # before the next is made
            grad[:, :, rows.source] += band_grad.transpose(1, 2)
    return grad


def _by_pictures(logits: Tensor, labels: Tensor, score: _Score, align_corners: bool) -> Tensor:
    """The logits' gradient, with torch's kernels to resize a few pictures at a time."""
    size = labels.shape[1:]

    def gradient(part: Tensor, target: Tensor) -> Tensor:
        tile = F.interpolate(part.contiguous(), size, mode='bilinear', align_corners=align_corners)
        tile = score(tile.flatten(2)[:, None], target.flatten(1)[:, None, None])  # (b, 1, C, H * W)
        return torch.ops.aten.upsample_bilinear2d_backward(
            tile.view(*part.shape[:2], *size), size, part.shape, align_corners
        )

    step = max(tuning(logits.device).tile_values // (logits.shape[1] * size.numel()), 1)
    return torch.cat(list(map(gradient, logits.split(step), labels.split(step))))


def _softmax_in_place(tile: Tensor, target: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    """The softmax times `weight`, the label's logit less the top one, and sum(exp(logit - top))."""
    margin = tile.sub_(tile.amax(2, keepdim=True)).gather(2, target)
    total = tile.exp_().sum(2, keepdim=True)
    return tile.mul_(weight / total), margin, total


def _softmax_fused(tile: Tensor, target: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
    """The same, in three fewer passes over memory and with a second tile."""
    top, best = tile.max(2, keepdim=True)
    margin, tile = tile.gather(2, target).sub_(top), tile.softmax(2)
    total = tile.gather(2, best).reciprocal_()  # the label's own share might underflow
    return tile.mul_(weight), margin, total
