"""An encoder-decoder that takes from its backbone what a config would have to repeat."""

import functools
from typing import Any

import torch
from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS

_IMAGENET = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375])


@MODELS.register_module()
class ConsensusSegmentor(EncoderDecoder):
    """`EncoderDecoder`, on any backbone, with two settings that may be left out.

    A head with no `in_channels` gets the widths of the maps that its `in_index` names, or of all.
    A data preprocessor with no `mean` gets the backbone's own normalisation, or else ImageNet's.
    """

    def __init__(self, data_preprocessor: dict, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        normalisation = getattr(self.backbone, 'normalisation', _IMAGENET)
        order = dict(bgr_to_rgb=not data_preprocessor.get('rgb_to_bgr'))
        self.data_preprocessor = MODELS.build({**normalisation, **order, **data_preprocessor})

    @functools.cached_property
    def widths(self) -> list[int]:
        """Those of the maps that the heads get, from a trial run."""
        self.eval()  # which moves no running statistics
        with torch.no_grad():
            maps = self.extract_feat(torch.zeros(1, 3, 64, 64))
        self.train()
        return [x.shape[1] for x in maps]

    def _with_widths(self, head: Any) -> Any:
        if isinstance(head, list):
            return [self._with_widths(one) for one in head]
        if head is None or head.get('in_channels') is not None:
            return head
        widths = self.widths
        index = head.get('in_index', tuple(range(len(widths))))
        chosen = widths[index] if isinstance(index, int) else [widths[i] for i in index]
        return {**head, 'in_index': index, 'in_channels': chosen}

    def _init_decode_head(self, decode_head: dict) -> None:
        super()._init_decode_head(self._with_widths(decode_head))

    def _init_auxiliary_head(self, auxiliary_head: dict | list[dict] | None) -> None:
        super()._init_auxiliary_head(self._with_widths(auxiliary_head))
