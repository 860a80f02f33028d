"""Label maps from a network, equal to MMSeg's `predict`, with no full-size logits."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmseg.models import EncoderDecoder, SegDataPreProcessor
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn

from ..models.forms import hooked, overrides, stock
from ..ops.axis_map import AxisMap, Block, expand, tile_shape
from ..ops.bilinear import Axis
from ..ops.labels import View, label_map
from ..ops.tensors import widen
from .folding import inference_copy
from .optimise import compile_core, half_precision
from .setup import Setup

# The segmentor's methods that `Labeller` stands in for.
_REPLACED = (
    *('val_step', 'test_step', 'forward', 'predict', 'inference'),
    *('whole_inference', 'slide_inference', 'postprocess_result'),
)


class Tile(NamedTuple):
    """A part of a picture: where it lies, its labels (h, w) and probabilities (classes, h, w)."""

    where: tuple[slice, slice]
    labels: Tensor
    probabilities: Tensor


class _Windows(NamedTuple):
    """The windows along one axis."""

    starts: tuple[int, ...]
    size: int


class WindowLabeller:
    """All that lies around a network. A call changes nothing, so threads may share one.

    Attributes:
        batch_pixels: Small windows run in batches of up to this many pixels.
    """

    setup: Setup
    device: torch.device
    batch_pixels: int

    def logits(self, batch: Tensor) -> Tensor:
        """The network itself: a normalised batch to logits of any size, (B, C, h, w)."""
        raise NotImplementedError

    @torch.no_grad()
    def __call__(self, pictures: Sequence[Tensor], metas: Sequence[dict]) -> Tensor:
        """The (H, W) labels at the original size, from one view of a picture or several.

        Args:
            pictures: Each view as the test pipeline gives it: (3, h, w), BGR, not normalised.
            metas: Each view's `ori_shape`, and its `flip` and `flip_direction` if any.
        """
        views = [self._view(picture, meta) for picture, meta in zip(pictures, metas)]
        return label_map(views, classes=self.setup.channels, threshold=self.setup.threshold)

    @torch.no_grad()
    def tiles(self, picture: Tensor, meta: dict) -> Iterator[Tile]:
        """The same labels for one view, with their probabilities, a tile at a time."""
        view = self._view(picture, meta)
        for rows in view.down:
            band = widen(view.fetch(rows.source))
            if band.isnan().any():
                raise FloatingPointError('the network gave NaN logits')
            for columns in view.across:
                logits = expand(band[..., columns.source], rows, columns).transpose(1, 2)
                labels, probabilities = self.setup.labels(logits), self.setup.probabilities(logits)
                yield Tile((rows.target, columns.target), labels[0], probabilities[0])

    def normalise(self, picture: Tensor) -> Tensor:
        """(3, h, w) BGR to the network's input, (1, 3, h, w)."""
        return self.setup.normalise(picture[None].to(self.device), rgb=False)

    def window_logits(
        self, picture: Tensor, corners: Sequence[tuple[int, int]], size: tuple[int, int]
    ) -> Tensor:
        """Logits for windows of a picture, in one batch. Only the windows are ever made float."""
        windows = []
        for top, left in corners:
            x = self.normalise(picture[:, top : top + size[0], left : left + size[1]])
            padding = (0, size[1] - x.shape[3], 0, size[0] - x.shape[2])
            windows.append(F.pad(x, padding, value=self.setup.pad_value))
        return self.logits(torch.cat(windows))

    def _view(self, picture: Tensor, meta: dict) -> View:
        size, corners = self.setup.tiling.windows(torch.tensor(picture.shape[1:]))
        down, across = (_Windows(tuple(x.tolist()), int(n)) for x, n in zip(corners, size))
        batch_size = max(self.batch_pixels // (down.size * across.size), 1)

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
                Axis(source, windows.size, self.setup.align_corners),
                windows.starts,
                Axis(length, int(original), self.setup.align_corners),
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


class Labeller(WindowLabeller):
    """Wraps a folded copy of an encoder-decoder. Later changes to the model are not followed."""

    def __init__(self, model: nn.Module, *, amp: bool = False, compile: bool = False) -> None:
        self.model: Any = inference_copy(model)
        self.setup = Setup.of(self.model)
        self.device = next(model.parameters()).device
        self.batch_pixels = 2**18 if self.device.type == 'cpu' else 2**22
        self.amp = amp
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
