"""Linear maps along one axis: resizing, cropping, flipping and averaging windows, composed.

Everything that MMSeg does between a head's logits and the label map is linear and separable. So
any tile of the result is `rows @ logits @ columns`, for two small matrices.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .bilinear import Axis
from .tuning import tuning


class Block(NamedTuple):
    """Target samples `target` are `matrix @ x[source]`. A slice spares gathering a copy."""

    target: slice
    source: slice | Tensor
    matrix: Tensor


class AxisMap(NamedTuple):
    """Target sample i is `sum(weight[i] * x[index[i]])`. Both are (target samples, taps)."""

    source: Tensor
    weight: Tensor

    @classmethod
    def resize(cls, axis: Axis) -> 'AxisMap':
        position = axis.positions(torch.arange(axis.target, dtype=torch.float64))
        low, fraction = position.long(), position.frac()
        source = torch.stack([low, (low + 1).clamp(max=axis.source - 1)], dim=1)
        return cls(source, torch.stack([1 - fraction, fraction], dim=1))

    def slide(self, starts: Sequence[int], *, source_length: int) -> 'AxisMap':
        """Places this map at each of the sorted starts, and averages where they overlap.

        The new source is the windows' sources laid end to end, each `source_length` long.
        """
        origin, size = torch.tensor(starts), len(self.source)
        target = torch.arange(starts[-1] + size)
        first = torch.searchsorted(origin + size, target, right=True)[:, None]
        count = torch.searchsorted(origin, target, right=True)[:, None] - first
        layer = torch.arange(int(count.max()))
        window = first + torch.minimum(layer, count - 1)  # (target, layers)
        local = target[:, None] - origin[window]
        source = self.source[local] + (window * source_length)[..., None]
        weight = self.weight[local] * ((layer < count).double() / count)[..., None]
        return AxisMap(source.flatten(1), weight.flatten(1))

    def crop(self, length: int) -> 'AxisMap':
        return AxisMap(self.source[:length], self.weight[:length])

    def flip(self) -> 'AxisMap':
        return AxisMap(self.source.flip(0), self.weight.flip(0))

    def then(self, after: 'AxisMap') -> 'AxisMap':
        weight = self.weight[after.source] * after.weight[..., None]
        return AxisMap(self.source[after.source].flatten(1), weight.flatten(1))

    def blocks(self, size: int, *, dtype: torch.dtype, device: torch.device) -> list[Block]:
        """The map as dense matrices that each make `size` target samples."""
        blocks = []
        for number, (source, weight) in enumerate(
            zip(self.source.split(size), self.weight.split(size))
        ):
            used, column = source.unique(return_inverse=True)
            matrix = weight.new_zeros(len(source), len(used)).scatter_add_(1, column, weight)
            target = slice(number * size, number * size + len(source))
            span = slice(int(used[0]), int(used[-1]) + 1)
            read = span if span.stop - span.start == len(used) else used.to(device)
            blocks.append(Block(target, read, matrix.to(device, dtype)))
        return blocks


def tile_shape(values_per_pixel: int, device: torch.device) -> tuple[int, int]:
    """Rows and columns of a tile: within a CPU's cache, or large enough to fill a GPU."""
    pixels, side = tuning(device).tile_values // values_per_pixel, tuning(device).tile_side
    return min(max(pixels // side, 16), side), side if pixels < 2 * side**2 else 2 * side


def expand(source: Tensor, rows: Block, columns: Block) -> Tensor:
    """One tile: (B, source rows, C, source columns) to (B, rows, C, columns).

    With classes between the two axes, each is one product, and class reductions vectorise.
    """
    batch, _, classes, _ = source.shape
    wide = source @ columns.matrix.T
    return (rows.matrix.expand(batch, -1, -1) @ wide.flatten(2)).unflatten(2, (classes, -1))
