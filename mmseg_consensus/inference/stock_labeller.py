"""Label maps through MMSeg's own `test_step`, for a segmentor that `Labeller` cannot equal."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from .labeller import Tile
from .optimise import half_precision


class StockLabeller:
    """Called as `Labeller` is, on one view. It holds full-size logits, and tiles nothing."""

    def __init__(self, model: nn.Module, *, amp: bool = False) -> None:
        self.model: Any = model
        self.device = next(model.parameters()).device
        self.amp = amp

    def __call__(self, pictures: Sequence[Tensor], metas: Sequence[dict]) -> Tensor:
        (picture,), (meta,) = pictures, metas
        return self._labels(self._predict(picture, meta))

    def tiles(self, picture: Tensor, meta: dict) -> Iterator[Tile]:
        sample = self._predict(picture, meta)
        if 'seg_logits' not in sample:
            raise ValueError('the segmentor gives no logits, and so no probabilities')
        scores = sample.seg_logits.data.float()  # a single channel has been through its sigmoid
        probabilities = scores.softmax(0) if len(scores) > 1 else torch.cat([1 - scores, scores])
        yield Tile((slice(None), slice(None)), self._labels(sample), probabilities)

    @torch.no_grad()
    def _predict(self, picture: Tensor, meta: dict) -> SegDataSample:
        sample = SegDataSample(metainfo={'img_shape': tuple(picture.shape[1:]), **meta})
        with torch.autocast(self.device.type, half_precision(self.device), enabled=self.amp):
            (sample,) = self.model.test_step(dict(inputs=[picture], data_samples=[sample]))
        if 'seg_logits' in sample and sample.seg_logits.data.isnan().any():
            raise FloatingPointError('the network gave NaN logits')
        return sample

    def _labels(self, sample: SegDataSample) -> Tensor:
        labels = sample.pred_sem_seg.data.reshape(sample.pred_sem_seg.shape)
        return labels.to(torch.uint8 if self.model.num_classes <= 256 else torch.int32)
