"""Data loading that depends only on the seed and a sample's place in the run."""

import itertools
import random
import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from mmengine.dataset import InfiniteSampler
from mmengine.dataset.utils import worker_init_fn
from mmseg.registry import DATA_SAMPLERS
from torch.utils.data import DataLoader, Dataset

from ..datasets.masks import IGNORE

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def derive_seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


def seed_cpu(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


@DATA_SAMPLERS.register_module()
class SeekingSampler(InfiniteSampler):
    """`InfiniteSampler`'s order from any position, as (index, seed for its augmentation).

    It is empty until `seek`, because the original MMEngine starts loading before it resumes.
    """

    position: int | None = None

    def seek(self, position: int, *, seed: int) -> None:
        """Starts at `position`, counted over all processes."""
        self.position, self.seed = position, seed

    def __iter__(self) -> Iterator[tuple[int, int]]:
        if self.position is not None:
            order = enumerate(self._infinite_indices())
            for position, index in itertools.islice(
                order, self.position + self.rank, None, self.world_size
            ):
                yield index, derive_seed(self.seed, 0, position)


def with_repeats(dataset: Any, below: float) -> list[int]:
    """The dataset's indices, with a picture more than once if it holds a rare class.

    A class that a share f < `below` of the pictures holds repeats them sqrt(below / f) times. This
    is the repeat factor of LVIS (Gupta et al., 2019).
    """
    labels = [
        set(dataset.get_data_info(i).get('mask_labels', {}).values()) - {IGNORE}
        for i in range(len(dataset))
    ]
    holders = Counter(label for held in labels for label in held)
    rarest = [min((holders[label] for label in held), default=len(labels)) for held in labels]
    factors = np.sqrt(below * len(labels) / np.array(rarest)).clip(1)
    # Rounding the running total keeps the fractions, which rounding each factor would lose.
    repeats = np.diff(factors.cumsum().round().astype(int), prepend=0)
    return np.repeat(range(len(labels)), repeats).tolist()


class SeededDataset(Dataset):
    """Seeds each sample's augmentation, so that it is the same in any worker and after a resume."""

    def __init__(self, dataset: Any, repeat_below: float = 0.0) -> None:
        self.dataset = dataset
        self.indices = with_repeats(dataset, repeat_below) if repeat_below else range(len(dataset))

    @property
    def metainfo(self) -> dict:
        return self.dataset.metainfo

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, key: int | tuple[int, int]) -> Any:
        if isinstance(key, tuple):
            key, seed = key
            seed_cpu(seed)
        return self.dataset[self.indices[key]]


def _leave_signals_to_parent(worker: int) -> None:
    """Schedulers and Ctrl-C signal every process. A worker that died would stop the last save."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    seed_cpu(torch.initial_seed() % 2**32)


@contextmanager
def batches(loader: DataLoader) -> Iterator[Iterator[Any]]:
    """One pass over a loader, whose workers outlast a stop signal and end with the block."""
    if loader.worker_init_fn is None or getattr(loader.worker_init_fn, 'func', 0) is worker_init_fn:
        loader.worker_init_fn = _leave_signals_to_parent
    iterator = iter(loader)
    try:
        yield iterator
    finally:
        if loader.num_workers:
            iterator._shutdown_workers()  # type: ignore[attr-defined]
