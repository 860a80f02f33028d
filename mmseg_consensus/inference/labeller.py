"""Label maps from a segmentor, equal to MMSeg's `predict`, with no full-size logits."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmseg.models import EncoderDecoder, SegDataPreProcessor
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn

from ..models.forms import hooked, overrides, stock
from ..ops.axis_map import AxisMap, Block, tile_shape
from ..ops.bilinear import Axis
from ..ops.labels import View, label_map
from .folding import inference_copy
from .optimise import compile_core, half_precision

# In 'whole' mode, a picture of more pixels than this is cut into windows all the same. The limit is
# above Cityscapes at twice its size. `model.test_cfg.tile_above` changes it.
TILE_ABOVE = 2**23 + 2**16
TILING = dict(crop_size=(1024, 1024), stride=(768, 768))

# The segmentor's methods that `Labeller` stands in for.
_REPLACED = (
    *('val_step', 'test_step', 'forward', 'predict', 'inference'),
    *('whole_inference', 'slide_inference', 'postprocess_result'),
)


class Windows(NamedTuple):
    """Sliding windows along one axis, placed as MMSeg places them."""

    starts: tuple[int, ...]
    size: int

    @classmethod
    def cover(cls, length: int, size: int, stride: int) -> 'Windows':
        last = max(length - size, 0)
        return cls((*range(0, last, stride), last), min(size, length))


class Labeller:
    """Wraps a folded copy of an encoder-decoder. Later changes to the model are not followed."""

    def __init__(self, model: nn.Module, *, amp: bool = False, compile: bool = False) -> None:
        self.model: Any = inference_copy(model)
        self.device = next(model.parameters()).device
        self.amp = amp
        unpadded: Any = copy.copy(self.model.data_preprocessor)
        unpadded.test_cfg = None  # windows are padded later
        self.unpadded: Callable[[dict], dict] = unpadded
        if compile:
            compile_core(self.model)

    @staticmethod
    def supports(model: nn.Module) -> bool:
        """Whether the model predicts as stock `EncoderDecoder` does, from `encode_decode` on."""
        return (
            isinstance(model, EncoderDecoder)
            and not overrides(model, EncoderDecoder, *_REPLACED)
            and not hooked(model)
            and stock(model.data_preprocessor, SegDataPreProcessor)
        )

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Tensor], metas: Sequence[dict]) -> Tensor:
        """The (H, W) labels at the original size, from one view of a picture or several.

        Args:
            pictures: Each view as the test pipeline gives it: (3, h, w), BGR, not normalised.
            metas: Each view's `ori_shape`, and its `flip` and `flip_direction` if any.
        """
        heads = self.model.decode_head
        head: Any = heads[-1] if isinstance(heads, nn.ModuleList) else heads
        views = [self._view(picture, meta) for picture, meta in zip(pictures, metas)]
        threshold = head.threshold if head.out_channels == 1 else None
        return label_map(views, classes=head.out_channels, threshold=threshold)

    def normalise(self, picture: Tensor) -> Tensor:
        """(3, h, w) BGR to the network's input, (1, 3, h, w)."""
        return self.unpadded(dict(inputs=[picture]))['inputs']

    def logits(self, batch: Tensor) -> Tensor:
        """Logits for a normalised batch, at the head's own size where the head allows it."""
        head = self.model.decode_head
        plain = (
            isinstance(head, BaseDecodeHead)
            and not overrides(head, BaseDecodeHead, 'predict', 'predict_by_feat')
            and not overrides(self.model, EncoderDecoder, 'encode_decode')
        )
        with torch.autocast(self.device.type, half_precision(self.device), enabled=self.amp):
            if plain:
                return head(self.model.extract_feat(batch))
            return self.model.encode_decode(batch, [dict(img_shape=batch.shape[2:])] * len(batch))

    def window_logits(
        self, picture: Tensor, corners: Sequence[tuple[int, int]], size: tuple[int, int]
    ) -> Tensor:
        """Logits for windows of a picture, in one batch. Only the windows are ever made float."""
        windows = []
        for top, left in corners:
            x = self.normalise(picture[:, top : top + size[0], left : left + size[1]])
            padding = (0, size[1] - x.shape[3], 0, size[0] - x.shape[2])
            windows.append(F.pad(x, padding, value=self.model.data_preprocessor.pad_val))
        return self.logits(torch.cat(windows))

    def _windows(self, shape: Sequence[int]) -> list[Windows]:
        padding = self.model.data_preprocessor.test_cfg or {}
        multiple = padding.get('size_divisor') or 1
        shape = [
            max(-(-length // multiple) * multiple, least)
            for length, least in zip(shape, padding.get('size') or (0, 0))
        ]
        cfg = self.model.test_cfg or {}
        mode = cfg.get('mode', 'whole')
        if mode not in ('whole', 'slide'):
            raise ValueError(f"model.test_cfg.mode is {mode!r}, not 'whole' or 'slide'")
        if mode == 'whole':
            if shape[0] * shape[1] <= cfg.get('tile_above', TILE_ABOVE):
                return [Windows((0,), length) for length in shape]
            cfg = {**TILING, **cfg}
        if any(stride > size for size, stride in zip(cfg['crop_size'], cfg['stride'])):
            raise ValueError('model.test_cfg.stride is larger than crop_size, which leaves gaps')
        return [Windows.cover(*axis) for axis in zip(shape, cfg['crop_size'], cfg['stride'])]

    def _view(self, picture: Tensor, meta: dict) -> View:
        down, across = self._windows(picture.shape[1:])
        budget = 2**18 if self.device.type == 'cpu' else 2**22
        batch_size = max(budget // (down.size * across.size), 1)

        def window_row(number: int) -> Tensor:
            """The logits of one row of windows, side by side: (1, h, C, windows * w)."""
            parts: list[Tensor] = []
            for i in range(0, len(across.starts), batch_size):
                corners = [
                    (down.starts[number], left) for left in across.starts[i : i + batch_size]
                ]
                logits = self.window_logits(picture, corners, (down.size, across.size))
                parts.extend(logits.transpose(1, 2))
            return torch.cat(parts, dim=2)[None] if len(parts) > 1 else parts[0][None]

        mosaic = _Mosaic(window_row)
        _, height, classes, width = mosaic.shape
        flipped = meta.get('flip_direction') if meta.get('flip') else None
        blocks = [
            _blocks(
                Axis(source, windows.size, self.model.align_corners),
                windows.starts,
                Axis(length, int(original), self.model.align_corners),
                flipped in (direction, 'diagonal'),
                tile,
                torch.promote_types(mosaic.dtype, torch.float32),
                self.device,
            )
            for source, windows, length, original, direction, tile in zip(
                (height, width // len(across.starts)),
                (down, across),
                picture.shape[1:],
                meta['ori_shape'],
                ('vertical', 'horizontal'),
                tile_shape(classes, self.device),
            )
        ]
        return View(mosaic, *blocks)


class _Mosaic:
    """All windows' logits as one map, of which only the rows of windows in use are held."""

    def __init__(self, window_row: Callable[[int], Tensor]) -> None:
        self.window_row = window_row
        self.held = {0: window_row(0)}
        first = self.held[0]
        self.shape, self.dtype, self.device = first.shape, first.dtype, first.device

    def __call__(self, rows: slice | Tensor) -> Tensor:
        if isinstance(rows, slice):
            rows = torch.arange(rows.start, rows.stop, device=self.device)
        numbers, local = rows // self.shape[1], rows % self.shape[1]
        needed = numbers.unique().tolist()
        self.held = {number: self.held[number] for number in needed if number in self.held}
        for number in needed:
            if number not in self.held:
                self.held[number] = self.window_row(number)
        return torch.cat([self.held[n].index_select(1, local[numbers == n]) for n in needed], dim=1)


@functools.lru_cache(maxsize=128)
def _blocks(
    upsample: Axis,
    starts: tuple[int, ...],
    restore: Axis,
    flip: bool,
    tile: int,
    dtype: torch.dtype,
    device: torch.device,
) -> list[Block]:
    """MMSeg's steps along one axis: upsample, average windows, unpad, flip, resize again."""
    path = AxisMap.resize(upsample).slide(starts, source_length=upsample.source)
    path = path.crop(restore.source)
    path = path.flip() if flip else path
    return path.then(AxisMap.resize(restore)).blocks(tile, dtype=dtype, device=device)
