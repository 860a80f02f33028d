"""From a head's logits to a label map and its counts, a tile at a time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .axis_map import Block, expand
from .tensors import widen


class View(NamedTuple):
    """One pass of the network over a picture, and the way from its logits to the label map.

    `fetch(source rows)` returns those rows of the logits, as (1, rows, C, w).
    """

    fetch: Callable[[slice | Tensor], Tensor]
    down: Sequence[Block]
    across: Sequence[Block]


def label_map(views: Sequence[View], *, classes: int, threshold: float | None = None) -> Tensor:
    """The (H, W) labels: by one view's logits, or by the mean probabilities of several.

    `threshold` is for heads with one output channel. Labels are uint8 where the classes fit.

    Raises:
        FloatingPointError: if a logit is NaN.
    """
    first = views[0]
    like = first.down[0].matrix
    size = first.down[-1].target.stop, first.across[-1].target.stop
    labels = like.new_empty(size, dtype=torch.uint8 if classes <= 256 else torch.int32)
    rank = torch.arange(classes, 0, -1).to(like).view(-1, 1)
    checksum = like.new_zeros(())
    for i, rows in enumerate(first.down):
        bands = [widen(view.fetch(view.down[i].source)) for view in views]
        checksum += sum(band.sum() for band in bands)
        for j, columns in enumerate(first.across):
            scores = (
                expand(band[..., view.across[j].source], view.down[i], view.across[j])[0]
                for view, band in zip(views, bands)
            )  # each (rows, C, columns)
            if threshold is not None:
                tile = sum(x.sigmoid_()[:, 0] for x in scores) / len(views) > threshold
            else:
                x = (
                    next(scores)
                    if len(views) == 1
                    else torch.as_tensor(sum(map(_softmax_, scores)))
                )
                # The first maximum, as argmax gives it, but by reductions that vectorise.
                tile = classes - x.eq_(x.amax(1, keepdim=True)).mul_(rank).amax(1)
            labels[rows.target, columns.target] = tile
    if checksum.isnan():
        raise FloatingPointError('the network gave NaN logits')
    return labels


def _softmax_(x: Tensor) -> Tensor:
    x.sub_(x.amax(1, keepdim=True)).exp_()
    return x.div_(x.sum(1, keepdim=True))


def confusion_matrix(
    predicted: Tensor, truth: Tensor, *, classes: int, ignore_index: int
) -> Tensor:
    """Exact pixel counts as (true class, predicted class), in int64.

    Raises:
        ValueError: if a true label is neither a class nor `ignore_index`.
    """
    lowest, highest = map(int, truth.aminmax())
    lowest = min(lowest, 0)
    levels = max(classes, highest + 1) - lowest
    counts = torch.zeros(levels * classes, dtype=torch.int64, device=predicted.device)
    chunk = 2**18 if predicted.device.type == 'cpu' else 2**26
    for guess, label in zip(predicted.flatten().split(chunk), truth.flatten().split(chunk)):
        pair = guess.to(torch.int32, copy=True).add_(label.to(guess.device).int(), alpha=classes)
        counts += pair.sub_(lowest * classes).bincount(minlength=len(counts))
    values = torch.arange(lowest, lowest + levels, device=counts.device)  # each row's true label
    counts = counts.view(levels, classes) * (values != ignore_index)[:, None]
    known = (values >= 0) & (values < classes)
    if unknown := values[counts.any(1) & ~known].tolist():
        raise ValueError(f'label {unknown[0]} is out of range for {classes} classes')
    return counts[known]
