"""Random scaling, turning and cropping in one step, which touches only the pixels that it keeps."""

from collections.abc import Sequence

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from .masks import IGNORE


@TRANSFORMS.register_module()
class RandomWindow(BaseTransform):
    """A crop of the picture at a random scale. What lies outside the picture is ignored.

    The picture and its mask stay aligned. MMSeg's `Resize` shifts a mask by up to half a pixel
    against its picture, which is much for a line three pixels wide.

    Args:
        crop_size: The result's height and width.
        ratio_range: The least and greatest factor on the picture's own size.
        focus: The share of crops that are placed on a pixel of a drawn class.
        class_odds: Each class's odds in that draw, among those in the mask. Equal by default.
        turn: Turn by a random angle too, for pictures that have no up and down.
    """

    def __init__(
        self,
        crop_size: Sequence[int],
        ratio_range: Sequence[float],
        *,
        focus: float = 0.0,
        class_odds: Sequence[float] | None = None,
        turn: bool = False,
    ) -> None:
        self.size = np.array(crop_size[::-1])  # points and sizes are (x, y) from here on
        self.ratio_range, self.focus, self.turn = ratio_range, focus, turn
        self.odds = np.ones(IGNORE) if class_odds is None else np.array(class_odds, float)

    def _class_pixel(self, mask: np.ndarray) -> np.ndarray | None:
        counts = cv2.calcHist([mask], [0], None, [256], [0, 256]).ravel()
        odds = self.odds * (counts[: len(self.odds)] > 0)
        if not odds.any():
            return None
        places = np.flatnonzero(mask == np.random.choice(len(odds), p=odds / odds.sum()))
        return np.array(divmod(np.random.choice(places), mask.shape[1]))[::-1] + 0.5

    def _centre(self, mask: np.ndarray, window: np.ndarray) -> np.ndarray:
        """Where a window of this size lies, in the picture as far as it fits."""
        picture = np.array(mask.shape[::-1])
        room = np.abs(picture - window) / 2
        if np.random.rand() < self.focus and (pixel := self._class_pixel(mask)) is not None:
            centre = pixel + window * np.random.uniform(-0.35, 0.35, 2)
        else:  # anywhere before the clip, or few crops would reach the picture's edges
            centre = np.random.uniform(0, picture)
        return centre.clip(picture / 2 - room, picture / 2 + room)

    def transform(self, results: dict) -> dict:
        ratio = np.exp(np.random.uniform(*np.log(self.ratio_range)))
        centre = self._centre(results['gt_seg_map'], self.size / ratio)
        angle = np.random.uniform(0, 360) if self.turn else 0
        # OpenCV counts from the middle of the first pixel, and not from its corner.
        matrix = cv2.getRotationMatrix2D((centre - 0.5).tolist(), angle, ratio)
        matrix[:, 2] += self.size / 2 - centre
        size = self.size.tolist()
        results['img'] = cv2.warpAffine(results['img'], matrix, size, borderValue=(128, 128, 128))
        for key in results['seg_fields']:
            results[key] = cv2.warpAffine(
                results[key], matrix, size, flags=cv2.INTER_NEAREST, borderValue=(IGNORE,)
            )
        results['img_shape'] = results['img'].shape[:2]
        return results
