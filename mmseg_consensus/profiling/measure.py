"""Time, peak memory and multiply-adds of a piece of work."""

import itertools
import os
import statistics
import time
from collections.abc import Callable, Sequence

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from ..models import ICT

Work = Callable[[], object]


def seconds(works: Sequence[Work], device: torch.device, *, budget: float = 2) -> list[float]:
    """Each work's median time. They take turns, after a warm-up, for three rounds or `budget`."""

    def once(work: Work) -> float:
        start = time.perf_counter()
        work()
        if device.type == 'cuda':
            torch.cuda.synchronize(device)
        return time.perf_counter() - start

    for work in works:
        once(work)
    rounds: list[list[float]] = []
    while len(rounds) < 3 or sum(map(sum, rounds)) < budget:
        rounds.append([once(work) for work in works])
    return [statistics.median(times) for times in zip(*rounds)]


def peak_bytes(work: Work, device: torch.device) -> int:
    """The most that the work adds to torch's allocator, above what was held before it."""
    if device.type == 'cuda':
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return torch.cuda.max_memory_allocated(device) - before
    os.environ.setdefault('KINETO_LOG_LEVEL', '6')  # silent
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        work()
    events = [e for e in profile.kineto_results.events() if e.name() == '[memory]']  # type: ignore[union-attr]
    events.sort(key=lambda e: e.start_ns() if hasattr(e, 'start_ns') else e.start_us())
    return max(itertools.accumulate(e.nbytes() for e in events), default=0)


def multiply_adds(work: Work, module: nn.Module) -> int:
    """Those of the convolutions, matrix products, LSTMs and ICT windows that the work runs."""
    extra = []
    counter = FlopCounterMode(display=False)
    before = {}

    def enter(layer: nn.Module, _: tuple) -> None:
        before[layer] = counter.get_total_flops()

    def leave(layer: nn.Module, args: tuple, _: object) -> None:
        if isinstance(layer, ICT):
            extra.append(args[0][:, 0].numel() * layer.width * layer.window**2)
        else:  # torch counts an LSTM's products on some back ends, and not on others
            weights = sum(p.numel() for p in layer.parameters() if p.ndim == 2)
            counted = (counter.get_total_flops() - before[layer]) // 2
            extra.append(args[0][..., 0].numel() * weights - counted)

    layers = [m for m in module.modules() if isinstance(m, ICT | nn.LSTM)]
    handles = [m.register_forward_pre_hook(enter) for m in layers]
    handles += [m.register_forward_hook(leave) for m in layers]
    with counter:
        if tracker := getattr(counter, 'mod_tracker', None):
            tracker.__exit__()  # it hooks every layer, which would set the fast forms aside
        work()
    for handle in handles:
        handle.remove()
    return counter.get_total_flops() // 2 + sum(extra)
