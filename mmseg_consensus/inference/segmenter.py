"""A trained model as a function from a picture to its label map."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine import Config, DefaultScope
from mmengine.dataset import Compose
from mmengine.device import get_device
from torch import nn

from ..checkpoints.file import read_checkpoint
from ..checkpoints.sources import locate
from ..checkpoints.weights import load_weights
from ..config.differences import warn_of_differences
from ..config.imports import import_modules
from ..config.reading import build_model, config_for
from ..datasets.checks import SIZES
from ..datasets.classes import default_colour
from ..datasets.configs import leaves, without_annotations
from ..datasets.depth import BITS, DEPTHS
from ..datasets.pictures import Picture, read_bgr
from ..errors import UserError
from .labeller import Labeller, Tile
from .onnx_file import Metadata, OnnxLabeller, is_onnx, read_onnx
from .sizing import settle, trained_sizes
from .stock_labeller import StockLabeller

_MOST_PROBABILITIES = 2**30  # 4 GB
_UNNAMED = 'A picture'


class Segmenter:
    """Call it on a path, a PIL image or an RGB array, and get an (H, W) array of class ids.

    It resizes and windows as `test` does, so its label maps are those that `test` scores. Threads
    may share one.

    Args:
        meta: The training data's metainfo.
        scale: A factor to resize every picture by, in place of the model's rule.

    Attributes:
        classes: The class names, by id.
        palette: Their RGB colours.
        bits: How many bits the data in a 16-bit picture has, if that is known.
    """

    def __init__(
        self,
        model: nn.Module | OnnxLabeller,
        cfg: Config,
        meta: dict,
        *,
        amp: bool = False,
        compile: bool = False,
        scale: float | None = None,
    ) -> None:
        self.labeller: Any
        if isinstance(model, OnnxLabeller):
            self.labeller, count = model, len(model.metadata.classes)
            steps: list = [model.metadata.resize]
        else:
            self.labeller = (
                Labeller(model, amp=amp, compile=compile)
                if Labeller.supports(model)
                else StockLabeller(model, amp=amp)
            )
            count, steps = self.labeller.model.num_classes, _test_steps(cfg)
        self.sizing = settle(steps, meta.get(SIZES), scale)
        self.resize = Compose(steps)
        self.cfg, self.bits = cfg, meta.get(BITS)
        if self.bits is not None and not (isinstance(self.bits, int) and self.bits in DEPTHS):
            raise UserError(f'A picture has 8 to 16 bits, not {self.bits!r}.')
        self.classes = list(map(str, meta.get('classes') or range(count)))
        palette = meta.get('palette')
        known = isinstance(palette, list | tuple) and len(palette) == len(self.classes)
        self.palette = list(meta['palette']) if known else list(map(default_colour, range(count)))

    @classmethod
    def of_onnx(
        cls, labeller: OnnxLabeller, *, bits: int | None = None, scale: float | None = None
    ) -> 'Segmenter':
        stored = labeller.metadata
        meta = dict(classes=stored.classes, palette=stored.palette)
        meta |= {BITS: stored.picture_bits if bits is None else bits}  # type: ignore[dict-item]
        return cls(labeller, Config({}), meta, scale=scale)

    def metadata(self) -> Metadata:
        """What an ONNX file of this model needs, for `of_onnx` to give the same answers."""
        whole = all(step is self.sizing for step in self.resize.transforms)
        resize = self.sizing if whole else None
        return Metadata(self.classes, self.palette, self.bits, resize, self.labeller.setup)

    def __call__(self, picture: Picture) -> np.ndarray:
        return self.label_bgr(*self._read_and_tell(picture))

    def probabilities(self, picture: Picture) -> np.ndarray:
        """Each class's probability at each pixel, as float32 (classes, H, W)."""
        bgr, name = self._read_and_tell(picture)
        shape = len(self.classes), *bgr.shape[:2]
        if math.prod(shape) > _MOST_PROBABILITIES:
            raise UserError(
                f'{name} would have more than {_MOST_PROBABILITIES:,} probabilities, the limit: '
                'cut it up, or use `predict --confidence`.'
            )
        result = np.empty(shape, np.float32)
        for tile in self._tiles(bgr, name):
            result[(slice(None), *tile.where)] = tile.probabilities.cpu().numpy()
        return result

    def read(self, picture: Picture) -> np.ndarray:
        """The picture as the model's training saw its own: uint8 BGR, (H, W, 3)."""
        return read_bgr(picture, bits=self.bits)

    def prepare(self, bgr: np.ndarray, name: str | Path = _UNNAMED) -> torch.Tensor:
        """The picture after the stored resize, as (3, h, w) BGR."""
        shape = bgr.shape[:2]
        resized = self.resize(dict(img=bgr, img_shape=shape, ori_shape=shape, img_path=name))['img']
        return torch.from_numpy(resized).permute(2, 0, 1)

    def label_bgr(self, bgr: np.ndarray, name: str | Path = _UNNAMED) -> np.ndarray:
        with labelling(name):
            labels = self.labeller([self.prepare(bgr, name)], [dict(ori_shape=bgr.shape[:2])])
        return labels.cpu().numpy()

    def label_with_confidence(
        self, bgr: np.ndarray, name: str | Path = _UNNAMED
    ) -> tuple[np.ndarray, np.ndarray]:
        """The labels, and the probability of each one as uint8, where 255 is certain."""
        labels = np.empty(bgr.shape[:2], np.uint8 if len(self.classes) <= 256 else np.int32)
        confidence = np.empty(bgr.shape[:2], np.uint8)
        for tile in self._tiles(bgr, name):
            chosen = tile.probabilities.gather(0, tile.labels[None].long())[0]
            labels[tile.where] = tile.labels.cpu().numpy()
            confidence[tile.where] = chosen.mul(255).round().cpu().numpy()
        return labels, confidence

    def _tiles(self, bgr: np.ndarray, name: str | Path) -> Iterator[Tile]:
        with labelling(name):
            yield from self.labeller.tiles(self.prepare(bgr, name), dict(ori_shape=bgr.shape[:2]))

    def _read_and_tell(self, picture: Picture) -> tuple[np.ndarray, str | Path]:
        bgr = self.read(picture)
        if self.sizing.is_copy(bgr.shape[:2]):
            warnings.warn(self.sizing.copy_note(f'{_UNNAMED} is'), stacklevel=3)
        return bgr, picture if isinstance(picture, str | Path) else _UNNAMED


def _test_steps(cfg: Config) -> list:
    """The test pipeline's built steps, between loading and packing."""
    loader = cfg.get('test_dataloader') or cfg.get('val_dataloader')
    steps = without_annotations(leaves(loader.dataset)[0].pipeline)[1:-1] if loader else []
    with DefaultScope.overwrite_default_scope('mmseg'):
        return Compose(steps).transforms


@contextmanager
def labelling(name: str | Path) -> Iterator[None]:
    """Reports what a step or the network raises on one picture as that picture's fault."""
    try:
        yield
    except (FloatingPointError, RuntimeError, ValueError, cv2.error) as error:
        raise UserError(f'{name} cannot be labelled: {str(error).strip(". ")}.') from error


def load(
    model: str | Path,
    *,
    imports: str | Sequence[str] = (),
    config: str | Path | None = None,
    device: str | None = None,
    amp: bool = False,
    compile: bool = False,
    bits: int | None = None,
    scale: float | None = None,
) -> Segmenter:
    """Loads a work dir, a checkpoint, an ONNX file from `export`, a URL or a model zoo name.

    Args:
        imports: Modules to import first, which register the model's own types.
        config: A config file to use in place of the one that the checkpoint stores.
        device: A torch device. A GPU by default, where there is one.
        amp: Run in mixed precision.
        compile: Compile the backbone and head, which pays off over many pictures of one size.
        bits: How many bits the data in 16-bit pictures has. By default, as in training.
        scale: Resize every picture by this factor, in place of the model's own rule.
    """
    import_modules(imports)
    path = locate(model)
    if is_onnx(path):
        if config or amp or compile or device not in (None, 'cpu'):
            raise UserError(
                f'{path} runs as it is, on the CPU: --config, --device, --amp and --compile are '
                'for checkpoints.'
            )
        return Segmenter.of_onnx(read_onnx(path), bits=bits, scale=scale)
    checkpoint = read_checkpoint(path)
    cfg = config_for(checkpoint, path, config)
    network = build_model(cfg)
    load_weights(network, checkpoint, path, purpose='test')
    warn_of_differences(cfg.model, checkpoint, path)
    try:
        network.to(device or get_device())
    except (AssertionError, RuntimeError) as error:
        raise UserError(f'The device {device} cannot be used: {error}') from None
    meta = dict(checkpoint['meta'].get('dataset_meta') or {})
    meta[SIZES] = trained_sizes(checkpoint['meta'])
    if bits is not None:
        meta[BITS] = bits
    return Segmenter(network, cfg, meta, amp=amp, compile=compile, scale=scale)
