"""What the benchmark's rows are made of."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from mmengine import Config
from torch import Tensor

from mmseg_consensus.config.reading import build_model, customise, read_config
from mmseg_consensus.profiling.measure import Work
from tests.helpers import randomise

NANET = 'nanet_hr48_512x1024_160k_cityscapes'
OCRNET = 'ocrnet_hr48_512x1024_160k_cityscapes'  # a test shows that this is stock OCRNet-HR48


class Row(NamedTuple):
    """Works that are timed in turn, so that a peer is timed once for all that share it.

    Attributes:
        ours: Our works, by the name of their line in the table.
        tuned: The peer with the easy optimisations that we give ourselves.
    """

    ours: Mapping[str, Work]
    peer: Work
    tuned: Work | None = None
    training: bool = False
    in_torch: bool = True  # memory outside torch's allocator is not seen


class Setting(NamedTuple):
    device: torch.device
    scale: float

    def size(self, height: int, width: int) -> tuple[int, int]:
        return max(round(height * self.scale), 2), max(round(width * self.scale), 2)

    def randn(self, *shape: int, grad: bool = False) -> Tensor:
        return torch.randn(*shape, device=self.device, requires_grad=grad)

    def labels(self, batch: int, size: tuple[int, int], classes: int) -> Tensor:
        labels = torch.randint(classes, (batch, *size), device=self.device)
        labels[:, : size[0] // 10] = 255
        return labels

    def network(self, name: str, options: dict[str, Any] | None = None) -> tuple[Any, Config]:
        cfg = customise(read_config(name), options=options)
        return randomise(build_model(cfg)).to(self.device), cfg


def backward(out: Tensor, *owners: Any) -> None:
    """The backward pass. Gradients are dropped, so that each call does the same work."""
    leaves = [t for o in owners for t in ([o] if torch.is_tensor(o) else o.parameters())]
    torch.autograd.grad(out, leaves, torch.ones_like(out))


def agree(ours: Tensor, expected: Tensor) -> None:
    if ours.is_floating_point():
        # The looser bound is for a GPU's TF32 convolutions.
        bound = 1e-4 if ours.device.type == 'cpu' else 2e-2
        same = (ours - expected).abs().max() <= bound * expected.abs().max()
    else:
        same = (ours.to(expected) == expected).float().mean() >= 0.999
    if not same:
        raise AssertionError('The fast form does not match the plain one.')
