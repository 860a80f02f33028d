"""Bilinear resizing along one axis, as `F.interpolate` places its samples."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from .bands import ROW_MULTIPLE, capturing

TILE = ROW_MULTIPLE


class Axis(NamedTuple):
    """A resize from `source` samples to `target` samples."""

    source: int
    target: int
    align_corners: bool

    @property
    def step(self) -> tuple[int, int]:
        """The distance between target samples, in source samples, as a fraction."""
        if self.align_corners:
            return self.source - 1, max(self.target - 1, 1)
        return self.source, self.target

    def positions(self, index: Tensor) -> Tensor:
        """Where in the source each target sample lies."""
        rise, run = self.step
        half = 0.0 if self.align_corners else 0.5
        return ((index + half) * rise / run - half).clamp(min=0).clamp(max=self.source - 1)

    def reach(self, start: int, stop: int) -> slice:
        """The source samples that target samples `start` to `stop` read."""
        first, last = self.positions(torch.tensor([start, stop - 1], dtype=torch.float64)).tolist()
        return slice(int(first), min(int(last) + 2, self.source))


def _tiles(
    axis: Axis, start: int, stop: int, taps: int, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    arange = functools.partial(
        torch.arange, dtype=torch.promote_types(dtype, torch.float32), device=device
    )
    count = (stop - start + TILE - 1) // TILE
    target = arange(count * TILE).view(-1, TILE, 1, 1) + arange(taps) + (start - taps // 2)
    position = axis.positions(target)  # (T, TILE, 1, taps)
    rise, run = axis.step
    span = (TILE + taps - 2) * rise // run + 3
    source = position[:, :1, :, :1].floor() + arange(span).view(-1, 1)  # (T, 1, span, 1)
    inside = (target >= 0) & (target < axis.target)  # a convolution pads with zeros
    weight = (1 - (position - source).abs()).clamp(min=0) * inside  # (T, TILE, span, taps)
    return source.flatten().long().clamp(max=axis.source - 1), weight.flatten(2).to(dtype)


_cached_tiles = functools.lru_cache(maxsize=1024)(torch.inference_mode(False)(_tiles))


def tiles(axis: Axis, start: int, stop: int, *, taps: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """Resize-then-shift for each tap of a convolution, as T small dense matrices.

    One matrix for the whole axis would grow with the square of its length. Each tile makes TILE
    target samples from the `span` source samples near them.

    Returns:
        The source samples to gather, (T * span,), and the matrices, (T, TILE, span * taps).
    """
    build = _tiles if capturing() else _cached_tiles
    return build(axis, start, stop, taps, like.dtype, like.device)
