"""The size and cost of each part of a network, ours or stock."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.device import get_device
from prettytable import PrettyTable

from ..config.imports import import_modules
from ..config.reading import build_model, customise, read_config
from ..profiling.measure import peak_bytes, seconds
from ..profiling.parts import crop_size, parts


def profile(
    config: str | Path,
    *,
    imports: Sequence[str] = (),
    size: tuple[int, int] | None = None,
    device: str | None = None,
    cfg_options: dict[str, Any] | None = None,
) -> str:
    """A table for inference on one picture, with BN folded. The auxiliary head is left out."""
    import_modules(imports)
    cfg = customise(read_config(config), options=cfg_options)
    size, where = size or crop_size(cfg), torch.device(device or get_device())
    found = parts(build_model(cfg), size, where)
    columns = ['parameters (M)', 'literal (G)', 'executed (G)', 'latency (ms)', 'memory (MB)']
    table = PrettyTable(['part', *columns], align='r')
    table.align['part'] = 'l'
    for part, time in zip(found, seconds([part.work for part in found], where)):
        counts = part.parameters / 1e6, part.literal / 1e9, part.executed / 1e9
        memory = peak_bytes(part.work, where) / 1e6
        table.add_row(
            [part.name, *(f'{n:.2f}' for n in counts), f'{time * 1e3:.1f}', f'{memory:.0f}']
        )
    return (
        f'One {size[0]}x{size[1]} picture on {where}, float32, {torch.get_num_threads()} threads. '
        f'G is 10^9 multiply-adds.\n{table.get_string()}'
    )
