"""The recipe's rules: each choice and its reason, from a dataset's traits and a budget."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from ..datasets.traits import Traits

# Heads classify every fourth pixel, and need about three such cells across an object.
THICKNESS = 13
_MOST_ENLARGED = 4
_MOST_PIXELS = 2**23  # enlarging stops where a picture would have to be tiled
_PASSES, _LEAST_STEPS = 40, 300
FOCUS, REPEAT_BELOW = 0.67, 0.3


@dataclass(frozen=True)
class Budget:
    """What a device can afford, with a backbone of ConvNeXt-T's size.

    Attributes:
        crop: The largest crop's short and long side.
        picture: The pixels that a picture of large objects is shrunk to.
        preview: The pixels that each validation before the last may take.
        frozen_stages: The stages of a timm backbone that are not trained.
    """

    device: str
    batch: int
    crop: tuple[int, int]
    steps: int
    picture: int
    preview: int
    frozen_stages: int
    amp: bool


def budget() -> Budget:
    if torch.cuda.is_available():
        return Budget('a GPU', 16, (512, 512), 20000, 2**20, 2**30, 0, amp=True)
    if getattr(torch.cpu, '_is_avx512_bf16_supported', bool)():
        return Budget('a CPU with bfloat16', 4, (256, 320), 1600, 2**17, 2**23, 2, amp=True)
    return Budget('a CPU', 4, (256, 320), 700, 2**17, 2**23, 2, amp=False)


class Plan:
    """Each choice is an attribute, and `reasons` says why it was made.

    Args:
        cost: The backbone's size, as a share of ConvNeXt-T's.
    """

    def __init__(self, traits: Traits, budget: Budget, *, cost: float) -> None:
        self.traits, self.budget = traits, budget
        self.reasons: dict[str, str] = {}
        self.factor = self._factor()
        self.size = [side * self.factor for side in traits.size]
        self.crop, self.batch = self._crop()
        self.class_odds = self._sampling()
        self.turn, self.flip = self._augmentation()
        self.steps = self._steps(cost)
        self.preview = max(round(budget.preview / math.prod(self.size)), 1)

    def _factor(self) -> float:
        """One factor for all pictures keeps their relative scale, and lets a huge one be tiled."""
        traits, area = self.traits, math.prod(self.traits.size)
        # Each class counts alike in the score, and loses to its outline as one over its thickness.
        objects = np.delete(traits.thickness, traits.shares.argmax())
        objects = objects[objects > 0]
        thickness = 1 / np.mean(1 / objects) if len(objects) else math.inf
        least = min(math.sqrt(self.budget.picture / area), 1)
        most = np.clip(math.sqrt(_MOST_PIXELS / area), 1, _MOST_ENLARGED)
        factor = float(f'{np.clip(THICKNESS / thickness, least, most):.2g}')
        factor = 1.0 if 0.9 <= factor <= 1.1 else factor
        if factor > 1:
            verdict = f'and the network needs about {THICKNESS}'
        elif factor < 1:
            verdict = 'so smaller pictures lose little, and a crop sees more'
        else:
            verdict = 'and the pictures are best left as they are'
        found = f'are {thickness:.1f} pixels thick' if len(objects) else 'fill whole pictures'
        self.reasons['Scale'] = f'objects {found}, {verdict}'
        return factor

    def _crop(self) -> tuple[tuple[int, int], int]:
        height, width = self.size
        limits = self.budget.crop[:: 1 if width >= height else -1]
        rows, columns = (
            int(np.clip(round(side / 32) * 32, 64, limit)) for side, limit in zip(self.size, limits)
        )
        small = rows * columns <= math.prod(limits) / 2
        self.reasons['Crops'] = (
            f'the most that {self.budget.device} affords'
            if (rows, columns) == limits
            else f'the scaled pictures are about {height:.0f}x{width:.0f}'
        )
        return (rows, columns), self.budget.batch * (2 if small else 1)

    def _sampling(self) -> list[float]:
        """The odds of placing a crop on each class: the inverse square root of its share."""
        traits = self.traits
        rarest = np.where(traits.shares > 0, traits.shares, np.inf).argmin()
        self.reasons['Sampling'] = (
            f'the rarest, {traits.classes[rarest]!r}, has {traits.shares[rarest]:.2%} of the '
            f'pixels, and is in {traits.presence[rarest]:.0%} of the pictures'
        )
        self.reasons['Loss'] = 'Dice counts each class once, and class weights fatten thin objects'
        shares = traits.shares.clip(traits.shares.max() / 400)
        return ((shares.max() / shares) ** 0.5).round(2).tolist()

    def _augmentation(self) -> tuple[bool, bool]:
        traits = self.traits
        if traits.sided:
            reason = '{!r} and {!r} look like mirror images'.format(*traits.sided)
        elif traits.upright:
            reason = 'the pictures may have an up and a down'
        else:
            reason = 'neither the pictures nor the masks show an up and a down'
        self.reasons['Augment'] = reason
        return not (traits.upright or traits.sided), not traits.sided

    def _steps(self, cost: float) -> int:
        crops = self.traits.pictures * max(math.prod(self.size) / math.prod(self.crop), 1)
        full_step = self.budget.batch * math.prod(self.budget.crop)
        work = max(cost, 0.4) * self.batch * math.prod(self.crop) / full_step
        most = self.budget.steps / max(work, 0.25)  # a step has fixed costs too
        wanted = max(crops * _PASSES / self.batch, _LEAST_STEPS)
        steps = max(int(min(wanted, most)) // 50 * 50, 50)
        passes = f'{steps * self.batch / crops:.1f} passes over the pictures'
        self.reasons['Length'] = (
            f'{passes} are enough'
            if wanted <= most
            else f'the budget of {self.budget.device} gives {passes}; --minutes N changes it'
        )
        return steps
