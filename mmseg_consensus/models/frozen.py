"""A frozen backbone that remembers its maps, so that comparing heads costs only the heads."""

import hashlib
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor

from ..files import atomic, cache_folder


def _digest(*tensors: Tensor, salt: str) -> str:
    digest = hashlib.sha256(salt.encode())
    for tensor in tensors:
        digest.update(tensor.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()[:32]


@MODELS.register_module()
class FrozenBackbone(BaseModule):
    """Runs a backbone once for each distinct input of a training run, and keeps its maps on disk.

    Runs with the same backbone and weights share the files. It pays only where inputs repeat:
    whole pictures and flips, but no random crops or colours. A model that has not been trained in
    this process, as in `predict` or `profile`, reads and writes nothing.

    Args:
        backbone: Its config. It stays in evaluation mode, in float32, and learns nothing.
        limit_gb: Past this much in the cache, new maps are computed and not kept.
    """

    def __init__(self, backbone: dict, *, limit_gb: float = 8) -> None:
        super().__init__()
        self.backbone = MODELS.build(backbone).requires_grad_(False)
        self.backbone.eval()
        self.settings = repr(backbone)
        self.limit_gb = limit_gb
        self._folder: Path | None = None
        self._versions: list[int] = []
        self._room = 0.0

    def train(self, mode: bool = True) -> 'FrozenBackbone':
        self.training = mode
        return self

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        if self.training:
            self._follow_weights()
        if self._folder is None:
            return self._compute(x)
        pictures = [self._recall(picture, self._folder) for picture in x.split(1)]
        return tuple(torch.cat(maps).to(x.device).permute(0, 3, 1, 2) for maps in zip(*pictures))

    def _follow_weights(self) -> None:
        """Names the folder after the weights, and again whenever they are written to."""
        state = [*self.backbone.parameters(), *self.backbone.buffers()]
        if self._versions != (versions := [tensor._version for tensor in state]):
            root = cache_folder() / 'features'
            self._folder, self._versions = root / _digest(*state, salt=self.settings), versions
            used = sum(file.stat().st_size for file in root.glob('*/*.safetensors'))
            self._room = self.limit_gb * 1e9 - used

    @torch.no_grad()
    def _compute(self, x: Tensor) -> tuple[Tensor, ...]:
        with torch.autocast(x.device.type, enabled=False):
            return tuple(self.backbone(x))

    def _recall(self, picture: Tensor, folder: Path) -> list[Tensor]:
        """One picture's maps on the CPU, each (1, H, W, C)."""
        path = folder / f'{_digest(picture, salt=str(picture.shape))}.safetensors'
        with suppress(OSError, safetensors.SafetensorError):  # absent, or cut short by a crash
            stored = safetensors.torch.load_file(path)
            return [stored[str(i)] for i in range(len(stored))]
        maps = [x.permute(0, 2, 3, 1).contiguous().cpu() for x in self._compute(picture)]
        content = safetensors.torch.save({str(i): x for i, x in enumerate(maps)})
        self._room -= len(content)
        if self._room >= 0:
            with suppress(OSError), atomic(path, durable=False) as file:  # costs only time
                file.write(content)
        return maps
