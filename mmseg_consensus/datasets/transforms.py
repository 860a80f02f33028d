"""Pipeline steps for pictures: loading them, and augmenting those that differ in size."""

import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.datasets.transforms import Resize
from mmseg.registry import TRANSFORMS

from ..errors import UserError
from .depth import BITS, to_8_bits
from .pictures import decode_picture


@TRANSFORMS.register_module()
class LoadPicture(BaseTransform):
    """Stands in for `LoadImageFromFile`, with the range that the checks gave each sample."""

    def __init__(self, to_float32: bool = False) -> None:
        self.dtype = np.float32 if to_float32 else np.uint8

    def transform(self, results: dict) -> dict:
        path = results['img_path']
        try:
            picture = to_8_bits(decode_picture(path), results.get(BITS))
        except (OSError, ValueError) as error:
            raise UserError(f'{path} has changed since it was checked: {error}') from None
        shape = picture.shape[:2]
        results.update(img=picture.astype(self.dtype, copy=False), img_shape=shape, ori_shape=shape)
        return results


@TRANSFORMS.register_module()
class ToEightBits(BaseTransform):
    """Scales 16-bit pictures where no dataset is built, as in `mmseg.apis.inference_model`."""

    def __init__(self, bits: int) -> None:
        self.bits = bits

    def transform(self, results: dict) -> dict:
        results['img'] = to_8_bits(results['img'], self.bits)
        return results


@TRANSFORMS.register_module()
class RandomRescale(BaseTransform):
    """Resizes by a random factor of the picture's own size. `RandomResize` needs a fixed size."""

    def __init__(self, ratio_range: tuple[float, float]) -> None:
        self.ratio_range = ratio_range

    def transform(self, results: dict) -> dict:
        ratio = np.random.uniform(*self.ratio_range)
        height, width = (max(round(side * ratio), 1) for side in results['img'].shape[:2])
        return Resize(scale=(width, height))(results)
