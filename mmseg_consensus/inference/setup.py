"""A segmentor's settings for prediction as plain data, which PyTorch and ONNX paths both follow.

Sizes are (height, width). The methods work on tensors, so that a graph can record them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import UserError

# In 'whole' mode, a picture of more pixels than this is cut into windows all the same. The limit is
# above Cityscapes at twice its size. `model.test_cfg.tile_above` changes it.
TILE_ABOVE = 2**23 + 2**16
NEVER = 2**62  # a limit that no picture reaches


@dataclass(frozen=True)
class Tiling:
    """Padding, then sliding windows placed as MMSeg places them.

    Attributes:
        tile_above: A padded picture of this many pixels or fewer is one window.
        pad_multiple: Sides are padded to a multiple of this.
        pad_to: Sides are padded to at least this.
    """

    tile_above: int = TILE_ABOVE
    crop_size: Sequence[int] = (1024, 1024)
    stride: Sequence[int] = (768, 768)
    pad_multiple: int = 1
    pad_to: Sequence[int] = (0, 0)

    def __post_init__(self) -> None:
        if not all(0 < self.stride[axis] <= self.crop_size[axis] for axis in (0, 1)):
            raise ValueError('stride must be from 1 to crop_size, since a larger one leaves gaps')

    @classmethod
    def of(cls, model: Any) -> 'Tiling':
        cfg, padding = model.test_cfg or {}, model.data_preprocessor.test_cfg or {}
        mode = cfg.get('mode', 'whole')
        if mode not in ('whole', 'slide'):
            raise UserError(f"model.test_cfg.mode is {mode!r}, not 'whole' or 'slide'.")
        try:
            return cls(
                int(min(cfg.get('tile_above', TILE_ABOVE), NEVER)) if mode == 'whole' else 0,
                tuple(cfg.get('crop_size') or cls.crop_size),
                tuple(cfg.get('stride') or cls.stride),
                padding.get('size_divisor') or 1,
                tuple(padding.get('size') or cls.pad_to),
            )
        except (IndexError, TypeError, ValueError) as error:
            raise UserError(f'model.test_cfg cannot be used: {error}.') from None

    @property
    def pads(self) -> bool:
        return self.pad_multiple > 1 or any(self.pad_to)

    def padded(self, size: Tensor) -> Tensor:
        return torch.maximum(size + -size % self.pad_multiple, torch.tensor(self.pad_to))

    def windows(self, size: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The windows' size, and where they start along each axis."""
        size = self.padded(size)
        cut = torch.minimum(size, torch.tensor(self.crop_size))
        window = torch.where(size[:1] * size[1:] > self.tile_above, cut, size)
        last = size - window
        return window, [
            torch.arange(0, last[axis] + step, step).minimum(last[axis])  # type: ignore[call-overload]
            for axis, step in enumerate(self.stride)
        ]


@dataclass(frozen=True)
class Setup:
    """What goes into the network, and how its logits are read.

    Attributes:
        rgb: Whether the network reads RGB, and not BGR. `mean` and `std` are in its order.
        pad_value: What padding holds, after normalising.
        channels: The number of logits for a pixel.
        threshold: For one channel, the probability above which a pixel has class 1.
    """

    rgb: bool
    mean: Sequence[float]
    std: Sequence[float]
    pad_value: float
    tiling: Tiling
    align_corners: bool
    channels: int
    threshold: float | None

    @classmethod
    def of(cls, model: Any) -> 'Setup':
        pre, heads = model.data_preprocessor, model.decode_head
        head: Any = heads[-1] if isinstance(heads, nn.ModuleList) else heads
        normalises = pre._enable_normalize
        return cls(
            # The two distributions name this differently.
            rgb=any(getattr(pre, f'{start}channel_conversion', False) for start in ('', '_')),
            mean=pre.mean.flatten().tolist() if normalises else [0.0],
            std=pre.std.flatten().tolist() if normalises else [1.0],
            pad_value=pre.pad_val,
            tiling=Tiling.of(model),
            align_corners=model.align_corners,
            channels=head.out_channels,
            threshold=head.threshold if head.out_channels == 1 else None,
        )

    def normalise(self, batch: Tensor, *, rgb: bool) -> Tensor:
        """Pictures, (B, 3, h, w) in the stated order of channels, to the network's input."""
        if rgb != self.rgb and int(batch.shape[1]) == 3:
            batch = batch[:, [2, 1, 0]]
        mean, std = (
            torch.tensor(values, dtype=torch.float32, device=batch.device).view(-1, 1, 1)
            for values in (self.mean, self.std)
        )
        return (batch.float() - mean) / std

    def labels(self, logits: Tensor) -> Tensor:
        """(B, channels, H, W) to class ids, (B, H, W)."""
        if self.threshold is None:
            return logits.max(1).indices
        return (logits[:, 0].sigmoid() > self.threshold).long()

    def probabilities(self, logits: Tensor) -> Tensor:
        """(B, channels, H, W) to (B, classes, H, W)."""
        if self.threshold is None:
            return logits.softmax(1)
        return torch.cat([-logits, logits], dim=1).sigmoid()
