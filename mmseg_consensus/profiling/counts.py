"""What a piece of work would ask of a GPU, counted without one.

Tensors on the meta device have shapes and no data, and take the same forms as a GPU's.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch._prims_common import suggest_memory_format
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from .measure import Work, multiply_adds

aten = torch.ops.aten
# These launch nothing, though their schemas do not call them views.
_FREE = (aten._unsafe_view, aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty)
# These take only a shape or a type from their first argument, or only overwrite it.
_UNREAD = (aten.copy_, aten.new_ones, aten.new_zeros, aten.ones_like, aten.zeros_like)
_GATHERS = (aten.gather, aten.index, aten.index_select)


class Counts(NamedTuple):
    """Counts, and not timings. The peak is what the work adds to the tensors held before it."""

    operations: int
    bytes_moved: int
    peak_bytes: int
    multiply_adds: int


def count(work: Work) -> Counts:
    """The counts of the work's second run, when its caches are full."""
    with _Counter():
        products = multiply_adds(work, nn.Module())
    with _Counter() as counter:
        work()
    return Counts(counter.operations, counter.moved, counter.peak, products)


def _tensors(tree: Any) -> Iterator[Tensor]:
    return (x for x in tree_flatten(tree)[0] if isinstance(x, Tensor) and x.is_meta)


def _size(tree: Any) -> int:
    """The bytes of all tensors. A broadcast one counts as what it stores."""
    return sum(min(x.numel() * x.itemsize, x.untyped_storage().nbytes()) for x in _tensors(tree))


def _moved(kind: Any, args: tuple, out: Any) -> int:
    """Each input read once and each output written once, or the part that an index touches."""
    if kind in _UNREAD:
        return _size(args[1:]) + _size(out)
    if kind in _GATHERS:
        return _size(args[1:]) + 2 * _size(out)
    if kind is aten.scatter_add_:
        return _size(args[1:]) + 2 * _size(args[3])
    if kind is aten.nll_loss2d_forward:
        return _size(args[1:]) + 2 * _size(out)
    if kind is aten.nll_loss2d_backward:  # it takes only a shape from the log-probabilities
        return _size((args[0], args[2:], out))
    return _size(args) + _size(out)


def _unmasked(indices: list[Tensor | None]) -> Iterator[Tensor | None]:
    """A mask with no data, as in MMSeg's accuracy, is taken to select everything."""
    for index in indices:
        if index is not None and index.is_meta and index.dtype == torch.bool:
            yield from [index.new_empty(index.numel(), dtype=torch.long)] * index.ndim
        else:
            yield index


class _Counter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations = self.moved = self.peak = 0
        self.held: dict[StorageWeakRef, int] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kind = func.overloadpacket
        runnable = (args[0], list(_unmasked(args[1]))) if kind is aten.index else args
        out = func(*runnable, **kwargs or {})
        if func.is_view or not any(True for _ in _tensors(out)):
            return out
        if kind is aten.convolution and torch.channels_last in map(suggest_memory_format, args[:2]):
            out = out.contiguous(memory_format=torch.channels_last)  # as cuDNN lays it out
        given = {StorageWeakRef(x.untyped_storage()) for x in _tensors((args, kwargs))}
        self.held = {ref: size for ref, size in self.held.items() if not ref.expired()}
        for storage in (x.untyped_storage() for x in _tensors(out)):
            if (ref := StorageWeakRef(storage)) not in given:
                self.held[ref] = storage.nbytes()
        self.peak = max(self.peak, sum(self.held.values()))
        if kind not in _FREE:
            self.operations += 1
            self.moved += _moved(kind, args, out)
        if kind is aten.convolution and args[2] is not None:  # cuDNN's bias is added afterwards
            self.operations += 1
            self.moved += 2 * _size(out)
        return out
