"""The size at which a network sees a picture. `predict`, `test` and the ONNX graph all ask here.

Sizes are (height, width). They are worked out on tensors, so that a graph can record the same sums.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from mmcv.transforms import TestTimeAug
from mmseg.datasets.transforms import Resize
from torch import Tensor

from ..checkpoints.stored_config import parse_config
from ..datasets.checks import SIZES
from ..datasets.configs import leaves
from ..datasets.pictures import MAX_PIXELS
from ..errors import UserError

# A picture is a smaller copy if even small training pictures have over this many times its sides.
_FAR_SMALLER = 1.75


def _fitting(size: Tensor, box: Tensor) -> Tensor:
    """The factor at which a size just fits a box, with the box turned as the picture is."""
    longer, shorter = (
        side(box, 0, keepdim=True) / side(size, 0, keepdim=True)
        for side in (torch.amax, torch.amin)
    )
    return torch.minimum(longer, shorter)


def _rounded(size: Tensor) -> Tensor:
    return (size + 0.5).long().clamp(min=1)


def _double(values: Sequence[float]) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)


@dataclass(frozen=True)
class Sizing:
    """A pipeline step that gives MMSeg's `Resize`, but for smaller copies and sides under a pixel.

    Attributes:
        box: The size to resize to, whatever the picture's own.
        factor: What to multiply the picture's sides by, where there is no box.
        keep_ratio: Fit inside the new size, and do not stretch to it.
        trained: The `small` and the `median` training picture, as (long side, short side).
    """

    box: Sequence[int] | None = None
    factor: float = 1.0
    keep_ratio: bool = True
    trained: dict[str, Sequence[int]] | None = None

    def __post_init__(self) -> None:
        trained = [self.trained[key] for key in ('small', 'median')] if self.trained else []
        for height, width in (self.box or (1, 1), (self.factor, 1), *trained):
            if not (0 < height < math.inf and 0 < width < math.inf):
                raise ValueError('a size or a scale must be a number above 0')

    def _enlargement(self, size: Tensor) -> Tensor:
        """What brings a smaller copy back to the training pictures' size. For others it is 1."""
        if not self.trained:
            return _double([1])
        small, median = (_fitting(size, _double(self.trained[key])) for key in ('small', 'median'))
        return torch.where(small > _FAR_SMALLER, median, _double([1]))

    def resized(self, size: Tensor) -> Tensor:
        size = size.double()
        factor = self._enlargement(size) * _double([self.factor])
        box = torch.tensor(self.box) if self.box else _rounded(size * factor)
        return _rounded(size * _fitting(size, box.double())) if self.keep_ratio else box

    def is_copy(self, size: Sequence[int]) -> bool:
        return bool(self._enlargement(_double(size)) != 1)

    def __call__(self, results: dict) -> dict:
        size = results['img'].shape[:2]
        height, width = self.resized(torch.tensor(size)).tolist()
        if height * width > MAX_PIXELS:
            raise UserError(
                f'{results.get("img_path", "A picture")} would be resized to {width}x{height}, '
                f'above the limit of {MAX_PIXELS:,} pixels: cut it up, or give a lower --scale.'
            )
        return results if (height, width) == size else Resize(scale=(width, height))(results)

    def copy_note(self, subject: str) -> str:
        """What to tell a user whose pictures were taken for copies. `subject` ends in its verb."""
        return (
            f'{subject} far smaller than the training pictures, and treated as a smaller copy of '
            f'a whole scene. For crops, give --scale {self.factor:g} (`scale=` in Python).'
        )


def _read(step: Any) -> Sizing | None:
    """The `Sizing` that equals a pipeline step, if there is one."""
    if isinstance(step, Sizing):
        return step
    if type(step) is not Resize or (step.backend, step.interpolation) != ('cv2', 'bilinear'):
        return None
    if step.scale:
        return Sizing(box=tuple(step.scale[::-1]), keep_ratio=step.keep_ratio)
    across, down = step.scale_factor
    return Sizing(factor=down, keep_ratio=step.keep_ratio) if across == down else None


def settle(steps: list, trained: dict | None, scale: float | None = None) -> Sizing:
    """Puts a `Sizing` among a test pipeline's built steps, in place of their `Resize` or first.

    Args:
        steps: Those that follow the loading of the picture.
        trained: From `trained_sizes`.
        scale: A factor that the user chose, in place of the whole rule.
    """
    if scale is not None and not 0 < scale < math.inf:
        raise UserError(f'--scale is a factor above 0, not {scale}.')
    place, stored = next(((i, s) for i, s in enumerate(map(_read, steps)) if s), (0, None))
    if not stored and (own := [step for step in steps if 'Resize' in type(step).__name__]):
        if scale:
            raise UserError(f'--scale cannot take the place of {own[0]}: change the config.')
        return Sizing()  # that step decides the size
    sizing = Sizing(factor=scale) if scale else stored or Sizing()
    if trained and not scale and not sizing.box:
        sizing = replace(sizing, trained=trained)
    if stored or sizing != Sizing():
        steps[place : place + bool(stored)] = [sizing]
    return sizing


def settle_dataset(dataset: Any, trained: dict | None, scale: float | None = None) -> Sizing | None:
    """`settle` for a built dataset. With `TestTimeAug`, returns the sizing of the middle view."""
    sizings = []
    for leaf in leaves(dataset):
        steps = getattr(getattr(leaf, 'pipeline', None), 'transforms', [])
        views = [v for step in steps if isinstance(step, TestTimeAug) for v in step.subroutines]
        sizings += [settle(view.transforms, trained, scale) for view in views]
        if steps and not views:
            rest = steps[1:]
            sizings.append(settle(rest, trained, scale))
            steps[1:] = rest
    return sizings[(len(sizings) - 1) // 2] if sizings else None


def trained_sizes(meta: dict) -> dict | None:
    """The sizes of a checkpoint's training pictures, from its `meta`.

    Release 0.1.0 did not record them. Where its folder recipe shrank the pictures, it did so until
    the median had 2**19 pixels, or 2**21 for ResNet-50. Their shape is taken as 4:3. A factor
    that training did not share is the user's own, and says nothing of the pictures.
    """
    if recorded := (meta.get('dataset_meta') or {}).get(SIZES):
        return recorded
    try:
        settings = parse_config(meta['cfg'])
        factor = settings['val_dataloader']['dataset']['pipeline'][1]['scale_factor']
        train, backbone = settings['train_dataloader']['dataset'], settings['model']['backbone']
        ratios = round(0.75 * factor, 4), round(1.5 * factor, 4)
        if not 0 < factor < 1 or train['pipeline'][2]['ratio_range'] != ratios:
            return None
    except (LookupError, SyntaxError, TypeError, ValueError, RecursionError):
        return None
    side = math.sqrt(2**21 if backbone.get('depth') == 50 else 2**19) / factor
    size = [round(side * (4 / 3) ** power) for power in (0.5, -0.5)]
    return dict(small=size, median=size)
