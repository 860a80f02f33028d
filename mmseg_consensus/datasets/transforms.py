"""Augmentation for folders whose pictures differ in size."""

import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.datasets.transforms import Resize
from mmseg.registry import TRANSFORMS


@TRANSFORMS.register_module()
class RandomRescale(BaseTransform):
    """Resizes by a random factor of the picture's own size. `RandomResize` needs a fixed size."""

    def __init__(self, ratio_range: tuple[float, float]) -> None:
        self.ratio_range = ratio_range

    def transform(self, results: dict) -> dict:
        ratio = np.random.uniform(*self.ratio_range)
        height, width = (max(round(side * ratio), 1) for side in results['img'].shape[:2])
        return Resize(scale=(width, height))(results)
