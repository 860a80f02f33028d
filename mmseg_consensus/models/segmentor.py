"""An encoder-decoder that takes from its backbone what a config would have to repeat."""

from typing import Any

from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS


@MODELS.register_module()
class ConsensusSegmentor(EncoderDecoder):
    """`EncoderDecoder` on a backbone that knows its `widths`, `mean` and `std`.

    A head with no `in_channels` gets the widths of the maps that its `in_index` names, or of all.
    A data preprocessor with no `mean` gets the backbone's normalisation.
    """

    def __init__(self, data_preprocessor: dict, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        normalisation = dict(mean=self.backbone.mean, std=self.backbone.std, bgr_to_rgb=True)
        self.data_preprocessor = MODELS.build({**normalisation, **data_preprocessor})

    def _with_widths(self, head: Any) -> Any:
        if isinstance(head, list):
            return [self._with_widths(one) for one in head]
        if head is None or head.get('in_channels') is not None:
            return head
        widths = self.backbone.widths
        index = head.get('in_index', tuple(range(len(widths))))
        chosen = widths[index] if isinstance(index, int) else [widths[i] for i in index]
        return {**head, 'in_index': index, 'in_channels': chosen}

    def _init_decode_head(self, decode_head: dict) -> None:
        super()._init_decode_head(self._with_widths(decode_head))

    def _init_auxiliary_head(self, auxiliary_head: dict | list[dict] | None) -> None:
        super()._init_auxiliary_head(self._with_widths(auxiliary_head))
