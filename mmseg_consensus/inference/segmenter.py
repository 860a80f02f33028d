"""A trained model as a function from a picture to its label map."""

from collections.abc import Sequence
from pathlib import Path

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
from ..datasets.classes import default_colour
from ..datasets.configs import leaves, without_annotations
from ..datasets.depth import BITS, DEPTHS
from ..datasets.pictures import Picture, read_bgr
from ..errors import UserError
from .labeller import Labeller
from .stock_labeller import StockLabeller


class Segmenter:
    """Call it on a path, a PIL image or an RGB array, and get an (H, W) array of class ids.

    It resizes and windows as `test` does, so its label maps are those that `test` scores.

    Attributes:
        classes: The class names, by id.
        palette: Their RGB colours.
        bits: How many bits the data in a 16-bit picture has, if that is known.
    """

    def __init__(
        self, model: nn.Module, cfg: Config, meta: dict, *, amp: bool, compile: bool
    ) -> None:
        self.labeller = (
            Labeller(model, amp=amp, compile=compile)
            if Labeller.supports(model)
            else StockLabeller(model, amp=amp)
        )
        self.cfg, self.bits = cfg, meta.get(BITS)
        if self.bits is not None and not (isinstance(self.bits, int) and self.bits in DEPTHS):
            raise UserError(f'A picture has 8 to 16 bits, not {self.bits!r}.')
        count = self.labeller.model.num_classes
        self.classes = list(meta.get('classes') or map(str, range(count)))
        palette = meta.get('palette')
        known = isinstance(palette, list | tuple) and len(palette) == len(self.classes)
        self.palette = list(meta['palette']) if known else list(map(default_colour, range(count)))
        loader = cfg.get('test_dataloader') or cfg.get('val_dataloader')
        steps = without_annotations(leaves(loader.dataset)[0].pipeline)[1:-1] if loader else []
        with DefaultScope.overwrite_default_scope('mmseg'):
            self.resize = Compose(steps)

    def read(self, picture: Picture) -> np.ndarray:
        """The picture as the model's training saw its own: uint8 BGR, (H, W, 3)."""
        return read_bgr(picture, bits=self.bits)

    def prepare(self, bgr: np.ndarray) -> torch.Tensor:
        """The picture after the stored resize, as (3, h, w) BGR."""
        shape = bgr.shape[:2]
        resized = self.resize(dict(img=bgr, img_shape=shape, ori_shape=shape))['img']
        return torch.from_numpy(resized).permute(2, 0, 1)

    def label_bgr(self, bgr: np.ndarray) -> np.ndarray:
        return self.labeller([self.prepare(bgr)], [dict(ori_shape=bgr.shape[:2])]).cpu().numpy()

    def __call__(self, picture: Picture) -> np.ndarray:
        return self.label_bgr(self.read(picture))


def load(
    model: str | Path,
    *,
    imports: str | Sequence[str] = (),
    config: str | Path | None = None,
    device: str | None = None,
    amp: bool = False,
    compile: bool = False,
    bits: int | None = None,
) -> Segmenter:
    """Loads a work dir, a checkpoint, a URL or a model zoo name.

    Args:
        imports: Modules to import first, which register the model's own types.
        config: A config file to use in place of the one that the checkpoint stores.
        device: A torch device. A GPU by default, where there is one.
        amp: Run in mixed precision.
        compile: Compile the backbone and head, which pays off over many pictures of one size.
        bits: How many bits the data in 16-bit pictures has. By default, as in training.
    """
    import_modules(imports)
    path = locate(model)
    checkpoint = read_checkpoint(path)
    cfg = config_for(checkpoint, path, config)
    network = build_model(cfg)
    load_weights(network, checkpoint, path, purpose='test')
    warn_of_differences(cfg.model, checkpoint, path)
    try:
        network.to(device or get_device())
    except (AssertionError, RuntimeError) as error:
        raise UserError(f'The device {device} cannot be used: {error}') from None
    meta = checkpoint['meta'].get('dataset_meta') or {}
    if bits is not None:
        meta = {**meta, BITS: bits}
    return Segmenter(network, cfg, meta, amp=amp, compile=compile)
